//! A wheel's file name, which is all that an installer goes by to tell whether the wheel fits.

use std::fmt;
use std::path::Path;

use cudascout_base::{Arch, Error, Os, Platform, Result, Version, files};

use crate::requirement::{is_version, normalized};

/// The glibc that each tag from before PEP 600 stands for.
const OLD_TAGS: [(&str, [u32; 2]); 3] =
    [("manylinux1_", [2, 5]), ("manylinux2010_", [2, 12]), ("manylinux2014_", [2, 17])];

/// Whether a path is named like a wheel, and is not a folder.
pub fn is_wheel(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("whl")) && !path.is_dir()
}

/// The parts of a name such as `app-1.0-cp311-cp311-manylinux_2_28_x86_64.whl`.
#[derive(Clone, Debug)]
pub struct WheelName {
    /// The project, as the file name spells it: with `_` for `-`.
    pub distribution: String,
    /// The project's version.
    pub version: String,
    /// The Python tag, such as `cp311` or `py3`.
    pub python: String,
    /// The ABI tag, such as `abi3`.
    pub abi: String,
    /// The platform tags, with dots between them.
    pub platforms: String,
    file_name: String,
}

impl WheelName {
    /// Reads the name of the file at `path`.
    pub fn of(path: &Path) -> Result<Self> {
        Self::parse(files::name_of(path)).ok_or_else(|| {
            Error::invalid(format!("{} is not named like a wheel", path.display())).with_help(
                "installers need the name NAME-VERSION-PYTHON-ABI-PLATFORM.whl; give the file back the name that it was built with"
                    .to_owned(),
            )
        })
    }

    fn parse(file_name: &str) -> Option<Self> {
        let parts = Vec::from_iter(file_name.strip_suffix(".whl")?.split('-'));
        // A build number may follow the version.
        let ([distribution, version, python, abi, platforms]
        | [distribution, version, _, python, abi, platforms]) = parts[..]
        else {
            return None;
        };
        let is_tag = |tag: &str| {
            !tag.is_empty() && tag.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c))
        };
        let is_valid = normalized(distribution).is_some()
            && is_version(version)
            && [python, abi, platforms].into_iter().all(is_tag);
        is_valid.then(|| Self {
            distribution: distribution.to_owned(),
            version: version.to_owned(),
            python: python.to_owned(),
            abi: abi.to_owned(),
            platforms: platforms.to_owned(),
            file_name: file_name.to_owned(),
        })
    }

    /// Returns the platform that it is for, which is `here` for a wheel of pure Python. It is an
    /// error if that is not Linux with glibc, or Windows.
    pub fn platform_or(&self, here: Platform) -> Result<Platform> {
        let platform = if self.platforms == "any" { Some(here) } else { self.platform() };
        platform.ok_or_else(|| {
            Error::unsupported(format!("{self} is for a platform that CUDA does not run on"))
        })
    }

    fn platform(&self) -> Option<Platform> {
        self.platforms.split('.').find_map(|tag| match tag {
            "win_amd64" => Some(Platform::new(Os::Windows, Arch::X86_64)),
            "win_arm64" => Some(Platform::new(Os::Windows, Arch::Aarch64)),
            _ if !tag.trim_start_matches("many").starts_with("linux") => None,
            _ if tag.ends_with("_x86_64") => Some(Platform::new(Os::Linux, Arch::X86_64)),
            _ if tag.ends_with("_aarch64") => Some(Platform::new(Os::Linux, Arch::Aarch64)),
            _ => None,
        })
    }

    /// The oldest glibc that its manylinux tags let it be installed on.
    pub fn oldest_glibc(&self) -> Option<Version> {
        let glibc_of = |tag: &str| match OLD_TAGS.iter().find(|(old, _)| tag.starts_with(old)) {
            Some((_, glibc)) => Some(Version::new(glibc)),
            None => Version::find_in(&tag.strip_prefix("manylinux_")?.replacen('_', ".", 1)),
        };
        self.platforms.split('.').filter_map(glibc_of).min()
    }

    /// The CPython that it is built for. With the ABI tag `abi3`, later versions will do too.
    pub fn cpython(&self) -> Option<Version> {
        let minor = self.python.split('.').next()?.strip_prefix("cp3")?.parse().ok()?;
        Some(Version::new(&[3, minor]))
    }
}

impl fmt::Display for WheelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file_name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tags_give_the_platform_and_the_oldest_glibc() {
        for (tags, platform, glibc) in [
            ("manylinux_2_28_x86_64.manylinux_2_27_x86_64", Some("x86_64-linux"), Some("2.27")),
            ("manylinux2014_aarch64", Some("aarch64-linux"), Some("2.17")),
            ("linux_x86_64", Some("x86_64-linux"), None),
            ("win_amd64", Some("x86_64-windows"), None),
            ("musllinux_1_2_x86_64", None, None),
            ("macosx_11_0_x86_64", None, None),
        ] {
            let name = WheelName::parse(&format!("a_b-1.0+cu12-7-cp311-abi3-{tags}.whl")).unwrap();
            assert_eq!(name.platform().map(|it| it.to_string()).as_deref(), platform);
            assert_eq!(name.oldest_glibc(), glibc.and_then(Version::parse_exact));
        }
    }
}
