use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::fmt;
use std::str::FromStr;

use crate::{Error, Version};

/// A constraint on the CUDA release, such as `12`, `12.4` or `>=12.4,<13`. The default allows any
/// release.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Requirement(Vec<Bound>);

/// One comparison, such as `>=12.4`. Only as many numbers are compared as the bound has, so `<=12`
/// allows 12.9.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Bound {
    operator: Operator,
    release: Version,
    /// The full version as the user wrote it, if it had more than a major and a minor, as in
    /// 13.0.1.
    patch: Option<Version>,
}

/// A comparison operator: its symbol, and the orderings that satisfy it.
type Operator = (&'static str, &'static [Ordering]);

const AT_LEAST: Operator = (">=", &[Greater, Equal]);
const EXACTLY: Operator = ("", &[Equal]);
const OPERATORS: [Operator; 5] =
    [AT_LEAST, ("<=", &[Less, Equal]), ("!=", &[Less, Greater]), (">", &[Greater]), ("<", &[Less])];

impl Requirement {
    /// Creates a requirement that allows only this release, or only this major if `release` has no
    /// minor.
    pub fn exactly(release: Version) -> Self {
        Self(vec![Bound { operator: EXACTLY, release, patch: None }])
    }

    /// Returns whether `release` satisfies the requirement, or `None` if the release is not known
    /// precisely enough. For example, a bare `12` may or may not satisfy `>=12.4`.
    pub fn allows(&self, release: Option<Version>) -> Option<bool> {
        let results = || self.0.iter().map(|bound| bound.allows(release?));
        if results().any(|result| result == Some(false)) {
            return Some(false);
        }
        results().all(|result| result.is_some()).then_some(true)
    }

    /// Returns whether the requirement allows every release.
    pub fn is_any(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the release or major in the requirement's `==` bound, ignoring all other bounds.
    pub fn exact(&self) -> Option<Version> {
        self.0.iter().filter(|bound| bound.operator == EXACTLY).map(|bound| bound.release).max()
    }

    /// Returns [`Self::exact`], unless another bound rules out some of that release or major, as in
    /// `12,<12.5`.
    pub fn exact_if_unrestricted(&self) -> Option<Version> {
        self.exact().filter(|release| self.allows(Some(*release)) == Some(true))
    }

    /// Returns the first version in the requirement that was written with a patch number, such as
    /// 13.0.1. The patch number is ignored when installations are compared.
    pub fn patch(&self) -> Option<Version> {
        self.0.iter().find_map(|bound| bound.patch)
    }

    /// Returns [`Self::exact`], but with the patch number if the user wrote one.
    pub fn exact_with_patch(&self) -> Option<Version> {
        let exact = self.0.iter().filter(|bound| bound.operator == EXACTLY);
        exact
            .map(|bound| match bound.patch {
                Some(full) if bound.release.minor().is_some() => full,
                _ => bound.release,
            })
            .max()
    }

    /// Returns whether no release can satisfy both requirements.
    pub fn excludes(&self, other: &Self) -> bool {
        // If any release satisfies both, then so does a release at or next to one of the bounds. So
        // only those releases need to be tried.
        let releases_near = |bound: &Bound| {
            let (major, minor) = (bound.release.major(), bound.release.minor().unwrap_or(0));
            [
                [major.saturating_sub(1), 0],
                [major, 0],
                [major, minor],
                [major, minor.saturating_add(1)],
                [major + 1, 0],
            ]
        };
        let satisfies_both = |release: [u32; 2]| {
            [self, other].iter().all(|each| each.allows(Some(Version::new(&release))) == Some(true))
        };
        !self.is_any() && !self.0.iter().chain(&other.0).flat_map(releases_near).any(satisfies_both)
    }

    /// Adds the bounds of `other`, so that a release must satisfy both requirements.
    pub fn intersect(&mut self, other: &Self) {
        for bound in &other.0 {
            if !self.0.contains(bound) {
                self.0.push(*bound);
            }
        }
    }
}

impl Bound {
    fn allows(&self, release: Version) -> Option<bool> {
        let permits = |ordering| self.operator.1.contains(&ordering);
        let ordering = match (release.major().cmp(&self.release.major()), self.release.minor()) {
            (Equal, Some(wanted)) => match release.minor() {
                Some(minor) => minor.cmp(&wanted),
                None if wanted == 0 && permits(Equal) == permits(Greater) => Equal,
                None => return None,
            },
            (ordering, _) => ordering,
        };
        Some(permits(ordering))
    }
}

/// Parses a CUDA release in any usual spelling: `12.8`, `v12.8`, `12.8.1`, `12.x`, `cu128`,
/// `cuda-12.8`.
pub fn parse_release(text: &str) -> Option<Version> {
    let text = text.trim_end_matches(".x").trim_end_matches(".*");
    let prefix = ["cuda-", "cuda", "cu", "v"].into_iter().find(|prefix| text.starts_with(prefix));
    let version = Version::parse_exact(&text[prefix.map_or(0, str::len)..])?;
    match *version.numbers() {
        [tag @ 100..=999] if prefix.is_some() => Some(Version::new(&[tag / 10, tag % 10])),
        [major, ..] if major >= 100 => None,
        _ => Some(version.release()),
    }
}

fn parse_bounds(text: &str) -> Option<Vec<Bound>> {
    let mut bounds = Vec::new();
    let mut rest = text.trim_matches([' ', '\t', '\r', '\n', '"', '\'']);
    while !rest.is_empty() {
        let start = rest.find(|c: char| c.is_ascii_alphanumeric())?;
        let end = rest[start..].find([',', ' ']).map_or(rest.len(), |length| start + length);
        let release = parse_release(&rest[start..end])?;
        let patch = Version::find_in(&rest[start..end]).filter(|full| full.numbers().len() > 2);
        let mut add = |operator, release| bounds.push(Bound { operator, release, patch });
        match rest[..start].trim() {
            "" | "=" | "==" => add(EXACTLY, release),
            "~=" | "^" => {
                add(AT_LEAST, release);
                add(EXACTLY, Version::new(&[release.major()]));
            }
            written => add(*OPERATORS.iter().find(|operator| operator.0 == written)?, release),
        }
        rest = rest[end..].trim_start_matches([',', ' ']);
    }
    (!bounds.is_empty()).then_some(bounds)
}

impl FromStr for Requirement {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // Parsed as a list, `13,0` or `13 0` would ask for CUDA 13 and CUDA 0 at once.
        let numbers = Vec::from_iter(text.split([',', ' ']).filter(|part| !part.is_empty()));
        if numbers.len() > 1 && numbers.iter().all(|it| it.chars().all(|c| c.is_ascii_digit())) {
            let help = format!("write a release with a point, as in `{}`", numbers.join("."));
            return Err(Error::invalid(format!("`{text}` is not a CUDA version requirement"))
                .with_help(help));
        }
        parse_bounds(&text.to_ascii_lowercase()).map(Self).ok_or_else(|| {
            Error::invalid(format!("`{text}` is not a CUDA version requirement"))
                .with_help("write it like `12`, `12.4` or `>=12.4,<13`".to_owned())
        })
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let are_bare_majors =
            self.0.iter().all(|it| it.operator == EXACTLY && it.release.minor().is_none());
        for (index, bound) in self.0.iter().enumerate() {
            let comma = if index == 0 { "" } else { "," };
            // `12,13` would be read back as a release with a decimal comma.
            let operator = if index > 0 && are_bare_majors { "==" } else { bound.operator.0 };
            write!(f, "{comma}{operator}{}", bound.release)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(requirement: &str, release: &str) -> Option<bool> {
        requirement.parse::<Requirement>().unwrap().allows(Version::parse_exact(release))
    }

    #[test]
    fn numbers_with_a_comma_or_a_space_between_them_are_a_mistyped_release() {
        for text in ["13,0", "13 0", "13, 0"] {
            let error = text.parse::<Requirement>().unwrap_err();
            assert_eq!(error.help(), Some("write a release with a point, as in `13.0`"));
        }
        let both: Requirement = "v12 v13".parse().unwrap();
        assert_eq!(both.to_string().parse().ok(), Some(both));
    }

    #[test]
    fn bounds_compare_at_their_own_precision() {
        for (requirement, yes, no) in [
            ("12", "12.9", "13.0"),
            ("12.4", "12.4", "12.5"),
            (">=12.4,<13", "12.10", "12.3"),
            (">=12.4,<13", "12.4", "13.0"),
            ("<=12", "12.9", "13.0"),
            (">12", "13.0", "12.9"),
            ("!=12.4", "12.5", "12.4"),
            ("~=12.4", "12.8", "13.4"),
        ] {
            assert_eq!(allows(requirement, yes), Some(true), "{requirement} {yes}");
            assert_eq!(allows(requirement, no), Some(false), "{requirement} {no}");
        }
    }

    #[test]
    fn an_unknown_minor_decides_only_what_it_can() {
        assert_eq!(allows(">=12.4", "13"), Some(true));
        assert_eq!(allows(">=12.0", "12"), Some(true));
        assert_eq!(allows(">=12.4", "11"), Some(false));
        assert_eq!(allows(">=12.4", "12"), None);
        assert_eq!(allows("12", ""), None);
    }

    #[test]
    fn every_usual_spelling_gives_the_clean_requirement() {
        for (typed, clean) in [
            ("cu128", "12.8"),
            ("cu12", "12"),
            ("V12.8", "12.8"),
            ("12.8.1", "12.8"),
            ("cuda-12.8", "12.8"),
            ("==12.*", "12"),
            ("12.x", "12"),
            (" '>= 12.4, < 13' ", ">=12.4,<13"),
            (">=12.4 <13", ">=12.4,<13"),
        ] {
            assert_eq!(typed.parse::<Requirement>().unwrap().to_string(), clean);
        }
    }

    #[test]
    fn malformed_or_ambiguous_text_is_refused() {
        for text in ["", "twelve", "12..4", ">=", "=>12", "128", "12080", "12-13", "é12", "12,>"] {
            assert!(text.parse::<Requirement>().is_err(), "{text}");
        }
    }
}
