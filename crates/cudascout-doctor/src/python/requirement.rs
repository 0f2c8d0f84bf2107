//! A `Requires-Dist`. Only what is plainly a name with extras and bounds is read, so that no URL,
//! path or option can reach an installer.

use std::fmt;

use cudascout_base::Version;
use cudascout_base::prelude::*;

#[derive(Clone, Debug, PartialEq)]
pub struct Requirement {
    pub name: String,
    pub extras: Vec<String>,
    /// Each operator, with its version.
    bounds: Vec<(&'static str, String)>,
    /// When it applies. Empty for always.
    pub marker: String,
}

/// The longer first, since `>=` starts with `>`.
const OPERATORS: [&str; 7] = ["==", "!=", "~=", "<=", ">=", "<", ">"];

impl Requirement {
    pub fn parse(text: &str) -> Option<Self> {
        let (text, marker) = text.split_once(';').unwrap_or((text, ""));
        let (name, bounds) =
            text.split_at(text.find(|c| "<>=!~(".contains(c)).unwrap_or(text.len()));
        let (name, extras) = match name.split_once('[') {
            Some((name, extras)) => {
                (name, extras.trim().strip_suffix(']')?.split(',').map(normalized).collect())
            }
            None => (name, Some(Vec::new())),
        };
        let bound = |text: &str| {
            let text = text.trim();
            let operator = OPERATORS.into_iter().find(|operator| text.starts_with(operator))?;
            let version = text[operator.len()..].trim();
            is_version(version).then(|| (operator, version.to_owned()))
        };
        let bounds = bounds.trim().trim_matches(['(', ')']).split_terminator(',');
        Some(Self {
            name: normalized(name)?,
            extras: extras?,
            bounds: bounds.map(bound).collect::<Option<_>>()?,
            marker: marker.trim().to_owned(),
        })
    }

    /// The oldest version that it allows.
    pub fn floor(&self) -> Option<Version> {
        let lower =
            self.bounds.iter().filter(|(operator, _)| ["==", "~=", ">=", ">"].contains(operator));
        lower.filter_map(|(_, version)| Version::within(version)).max()
    }

    /// Whether it names the one version that it was tested with, and not the first that works.
    pub fn is_pin(&self) -> bool {
        self.bounds.iter().any(|(operator, _)| *operator == "==")
    }
}

/// It is shown without its marker, as an argument for an installer.
impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if !self.extras.is_empty() {
            write!(f, "[{}]", self.extras.join(","))?;
        }
        let bounds = self.bounds.iter().map(|(operator, version)| format!("{operator}{version}"));
        f.write_str(&bounds.collect::<Vec<_>>().join(","))
    }
}

/// A name of a package or an extra as pip writes it, if it is a valid one.
pub fn normalized(name: &str) -> Option<String> {
    let name = name.trim().to_ascii_lowercase().replace(['_', '.'], "-");
    let is_valid = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    is_valid.then_some(name)
}

/// Whether a name has a word such as `cuda`, `cuda12x` or `cu13`.
pub fn names_cuda(name: &str) -> bool {
    name.split(|c: char| !c.is_alphabetic()).any(|word| word == "cu" || word == "cuda")
}

pub fn is_version(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || ".*+!_-".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_gives_one_argument_and_a_floor() {
        for (text, argument, floor) in [
            ("nvidia-cudnn-cu12<10.0,>=9.8; extra == 'x'", "nvidia-cudnn-cu12<10.0,>=9.8", "9.8"),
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
    fn what_is_more_than_a_name_is_not_read() {
        for text in [
            "a @ https://example.org/a.whl",
            "--index-url=x",
            "./a",
            "a==1 --pre",
            "a[b c]",
            "a[b",
            "",
        ] {
            assert_eq!(Requirement::parse(text), None, "{text}");
        }
    }
}
