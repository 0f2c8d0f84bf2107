use std::path::Path;

use cudascout_base::{Version, files};

const HASH_LENGTH: usize = 32;

/// What the name `<hash>-cuda12.9-libcublas-12.9.1.4-lib` says. Older names have no `cuda12.9`.
pub struct StoreName<'a> {
    /// The CUDA release, such as 12.9.
    pub release: Option<Version>,
    /// Such as `libcublas`.
    pub package: &'a str,
    /// The package's own version.
    pub version: Option<Version>,
    /// Such as `lib`, or `out` if the name has none.
    pub output: &'a str,
}

impl<'a> StoreName<'a> {
    /// Reads the last part of a store path.
    pub fn of(path: &'a Path) -> Self {
        let name = files::name_of(path);
        let name = name
            .split_once('-')
            .filter(|(hash, _)| hash.len() == HASH_LENGTH)
            .map_or(name, |name| name.1);
        let prefixed = name.strip_prefix("cuda").and_then(|rest| rest.split_once('-'));
        let (release, name) = match prefixed.map(|(release, rest)| (Version::exact(release), rest))
        {
            Some((release @ Some(_), rest)) => (release, rest),
            _ => (None, name),
        };
        let versioned =
            name.match_indices('-').find(|(at, _)| name[at + 1..].starts_with(char::is_numeric));
        let (package, rest) =
            versioned.map_or((name, ""), |(at, _)| (&name[..at], &name[at + 1..]));
        let (version, output) = rest.split_once('-').unwrap_or((rest, "out"));
        Self { release, package, version: Version::exact(version), output }
    }
}
