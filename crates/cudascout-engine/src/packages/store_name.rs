use std::path::Path;

use cudascout_base::{Version, files};

const HASH_LENGTH: usize = 32;

/// The fields of a Nix store path's name, such as `<hash>-cuda12.9-libcublas-12.9.1.4-lib`. Names
/// from older nixpkgs lack the `cuda12.9`.
pub struct StoreName<'a> {
    /// The CUDA release that the package is built for, such as 12.9.
    pub release: Option<Version>,
    /// The package's name, such as `libcublas`.
    pub package: &'a str,
    /// The package's own version.
    pub version: Option<Version>,
    /// The Nix output, such as `lib`. It is `out` if the name has none.
    pub output: &'a str,
}

impl<'a> StoreName<'a> {
    /// Parses the last component of a store path.
    pub fn of(path: &'a Path) -> Self {
        let name = files::name_of(path);
        let name = name
            .split_once('-')
            .filter(|(hash, _)| hash.len() == HASH_LENGTH)
            .map_or(name, |name| name.1);
        let prefixed = name.strip_prefix("cuda").and_then(|rest| rest.split_once('-'));
        let (release, name) =
            match prefixed.map(|(release, rest)| (Version::parse_exact(release), rest)) {
                Some((release @ Some(_), rest)) => (release, rest),
                _ => (None, name),
            };
        let versioned =
            name.match_indices('-').find(|(at, _)| name[at + 1..].starts_with(char::is_numeric));
        let (package, rest) =
            versioned.map_or((name, ""), |(at, _)| (&name[..at], &name[at + 1..]));
        let (version, output) = rest.split_once('-').unwrap_or((rest, "out"));
        Self { release, package, version: Version::parse_exact(version), output }
    }
}
