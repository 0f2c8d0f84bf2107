//! A package's requirement, as in a `Requires-Dist` line.

use std::fmt;

use cudascout_base::{Arch, Os, Platform, Version};
use pep508_rs::pep440_rs::{self, Operator, VersionSpecifiers};
use pep508_rs::{ExtraName, MarkerEnvironment, MarkerEnvironmentBuilder, MarkerTree, VersionOrUrl};

/// The parser recurses into each bracket. No real requirement is nearly this long.
const LONGEST: usize = 1000;
/// What a name may contain besides letters and digits.
const PUNCTUATION: [char; 3] = ['-', '_', '.'];

/// A package's name with extras, version bounds and a marker. A URL, a path or an option is never
/// kept, so none can reach an installer's command line.
#[derive(Clone, Debug, PartialEq)]
pub struct Requirement {
    /// As pip normalises it: `nvidia-cublas-cu12`.
    pub name: String,
    /// The names in square brackets.
    pub extras: Vec<String>,
    bounds: VersionSpecifiers,
    marker: MarkerTree,
}

impl Requirement {
    /// Reads a requirement such as `torch>=2.8; sys_platform == "linux"`. One with a URL is refused.
    pub fn parse(text: &str) -> Option<Self> {
        Self::parse_any(text).and_then(|(requirement, has_url)| (!has_url).then_some(requirement))
    }

    /// Reads any requirement. `torch @ https://…` counts as `torch` without bounds.
    pub fn parse_ignoring_url(text: &str) -> Option<Self> {
        Self::parse_any(text).map(|(requirement, _)| requirement)
    }

    fn parse_any(text: &str) -> Option<(Self, bool)> {
        // The parser panics at a name or an extra that ends in punctuation, as in `torch->=2`.
        let names = text.split(['<', '>', '=', '!', '~', '(', ';', '@']).next()?;
        let mut names =
            names.split(|c: char| !c.is_ascii_alphanumeric() && !PUNCTUATION.contains(&c));
        if text.len() > LONGEST || names.any(|name| name.ends_with(PUNCTUATION)) {
            return None;
        }
        // It also panics at some text that is not ASCII. Only a URL or a quoted string may have any.
        let text = text.trim().replace(|c: char| !c.is_ascii(), "?");
        let parsed: pep508_rs::Requirement = text.parse().ok()?;
        let (bounds, has_url) = match parsed.version_or_url {
            Some(VersionOrUrl::VersionSpecifier(bounds)) => (bounds, false),
            url => (VersionSpecifiers::empty(), url.is_some()),
        };
        let extras = parsed.extras.iter().map(ToString::to_string).collect();
        Some((
            Self { name: parsed.name.to_string(), extras, bounds, marker: parsed.marker },
            has_url,
        ))
    }

    /// The package that a requirement names, even if it has a URL.
    pub fn name_in(text: &str) -> Option<String> {
        normalized(
            text.trim()
                .split(|c: char| !c.is_alphanumeric() && !PUNCTUATION.contains(&c))
                .next()?,
        )
    }

    /// Whether it applies when the package is installed with this extra, or with none.
    pub fn applies(&self, environment: &MarkerEnvironment, extra: Option<&str>) -> bool {
        let extra = extra.and_then(|name| name.parse::<ExtraName>().ok());
        self.marker.evaluate(environment, extra.as_slice())
    }

    /// Whether it allows a version. A pre-release counts as its release, and what is no version is allowed.
    pub fn allows(&self, version: &str) -> bool {
        let Ok(version) = version.parse::<pep440_rs::Version>() else { return true };
        self.bounds.contains(&version)
            || version.any_prerelease() && self.bounds.contains(&version.only_release())
    }

    /// Whether it allows any version whose first number is `major`.
    pub fn allows_major(&self, major: u32) -> bool {
        self.floor().is_some_and(|floor| floor.major() == major)
            || (0..100).any(|minor| self.allows(&format!("{major}.{minor}")))
    }

    /// Whether it allows any version of a release such as 2.8.
    pub fn allows_release(&self, release: Version) -> bool {
        self.floor().is_some_and(|floor| floor.release() == release)
            || self.allows(&release.to_string())
    }

    /// Combines two requirements on one package, as an installer does.
    pub fn and(self, other: Self) -> Self {
        let bounds = self.bounds.iter().chain(other.bounds.iter()).cloned().collect();
        Self { bounds, ..self }
    }

    /// The oldest version that it allows.
    pub fn floor(&self) -> Option<Version> {
        use Operator::{Equal, EqualStar, GreaterThan, GreaterThanEqual, TildeEqual};
        let is_lower = |operator| {
            [Equal, EqualStar, TildeEqual, GreaterThanEqual, GreaterThan].contains(operator)
        };
        let lower = self.bounds.iter().filter(|bound| is_lower(bound.operator()));
        lower.filter_map(|bound| Version::find_in(&bound.version().to_string())).max()
    }

    /// Whether it has an `==` bound.
    pub fn is_pin(&self) -> bool {
        self.bounds
            .iter()
            .any(|bound| matches!(bound.operator(), Operator::Equal | Operator::EqualStar))
    }
}

/// It is shown without its marker, as an argument for an installer.
impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if !self.extras.is_empty() {
            write!(f, "[{}]", self.extras.join(","))?;
        }
        f.write_str(&Vec::from_iter(self.bounds.iter().map(ToString::to_string)).join(","))
    }
}

/// What markers are compared with. A Python whose minor version is not known counts as the newest.
pub fn marker_environment(platform: Platform, python: Option<Version>) -> MarkerEnvironment {
    let minor = python.and_then(|python| python.minor()).unwrap_or(99);
    let (short, full) = (format!("3.{minor}"), format!("3.{minor}.0"));
    let [sys_platform, platform_system, os_name, x86, arm] = match platform.os() {
        Os::Windows => ["win32", "Windows", "nt", "AMD64", "ARM64"],
        _ => ["linux", "Linux", "posix", "x86_64", "aarch64"],
    };
    let builder = MarkerEnvironmentBuilder {
        implementation_name: "cpython",
        implementation_version: &full,
        os_name,
        platform_machine: if platform.arch() == Arch::X86_64 { x86 } else { arm },
        platform_python_implementation: "CPython",
        platform_release: "",
        platform_system,
        platform_version: "",
        python_full_version: &full,
        python_version: &short,
        sys_platform,
    };
    builder.try_into().expect("these versions are dotted numbers")
}

/// A name of a package or an extra as pip writes it, if it is a valid one.
pub fn normalized(name: &str) -> Option<String> {
    let name = name.trim().parse::<pep508_rs::PackageName>().ok()?.to_string();
    (!name.is_empty()).then_some(name)
}

/// Whether the text is a version as Python packages write them (PEP 440).
pub fn is_version(text: &str) -> bool {
    text.parse::<pep440_rs::Version>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_gives_one_argument_and_a_floor() {
        for (text, argument, floor) in [
            ("nvidia-cudnn-cu12<10.0,>=9.8; extra == 'x'", "nvidia-cudnn-cu12>=9.8,<10.0", "9.8"),
            ("Nvidia_NCCL.cu12 (== 2.21.5)", "nvidia-nccl-cu12==2.21.5", "2.21.5"),
            ("cuda-toolkit [cublas, cudart] ==12.*", "cuda-toolkit[cublas,cudart]==12.*", "12"),
            ("nvidia-cufft~=12.0", "nvidia-cufft~=12.0", "12.0"),
        ] {
            let read = Requirement::parse(text).unwrap();
            assert_eq!(
                (&*read.to_string(), &*read.floor().unwrap().to_string()),
                (argument, floor)
            );
        }
    }

    #[test]
    fn markers_are_read_as_packages_write_them() {
        let environment = marker_environment(
            Platform::new(Os::Linux, Arch::X86_64),
            Version::parse_exact("3.11"),
        );
        for (marker, applies) in [
            (r#"sys_platform == "linux" and extra == "with_cuda""#, true),
            ("platform_system=='Linux' and platform_machine not in 'x86_64 AMD64'", false),
            ("(os_name == 'nt' or os_name == 'posix') and extra == 'other'", false),
            ("'3.9' <= python_version and implementation_name == 'cpython'", true),
        ] {
            let requirement = Requirement::parse(&format!("a; {marker}")).unwrap();
            assert_eq!(requirement.applies(&environment, Some("with-cuda")), applies, "{marker}");
        }
    }

    #[test]
    fn a_pin_allows_every_build_of_its_version() {
        let pin = Requirement::parse("torch==2.8.0").unwrap();
        let versions = ["2.8.0", "2.8.0+cu128", "2.8.0a0+5228986.nv25.6", "2.8.1"];
        assert_eq!(versions.map(|version| pin.allows(version)), [true, true, true, false]);
    }

    #[test]
    fn what_is_more_than_a_name_is_not_read() {
        for text in [
            "a @ https://example.org/a.whl",
            "--index-url=x",
            "./a",
            "a==1 --pre",
            "a[b c]",
            "a[b",
            "cuda-\u{fffd}",
            "torch->=2",
            "a; (extra == 'a' or\u{5d0}\u{fffd}\u{fffd}name == 'nt')",
            "a[b_,c]",
            "",
        ] {
            assert_eq!(Requirement::parse(text), None, "{text}");
        }
    }
}
