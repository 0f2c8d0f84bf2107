//! What a project needs besides the compiler: components, perhaps of certain versions, and its own gcc.

use std::collections::BTreeMap;
use std::fmt;

use cudascout_base::{Error, Result, Version};
use cudascout_catalog::{self as catalog, Entry};

/// The longer of two that start alike comes first.
const OPERATORS: [&str; 9] = ["==", "!=", "~=", ">=", "<=", ">", "<", "=", "@"];

/// One need, such as `cublas`, `cudnn>=9.8,<10` or `gcc==13`.
#[derive(Clone, Debug, PartialEq)]
pub struct Need {
    /// `None` stands for gcc.
    pub part: Option<Entry>,
    /// The versions that will do.
    pub versions: Versions,
}

/// Bounds on a package's version. Each compares as far as it is written, so `==9` and `<=9` allow 9.10.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Versions(Vec<(&'static str, Version)>);

/// All the needs of a project, or those that a lock was made for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Needs {
    /// The components, sorted and each once.
    pub parts: Vec<Entry>,
    /// By [`Need::name`]: the bounds of each component that has any, and those of gcc if it is needed.
    versions: BTreeMap<&'static str, Versions>,
}

impl Need {
    /// The name of the need for a host compiler from conda-forge.
    pub const GCC: &str = "gcc";

    /// Reads a list with commas or blanks between its needs, as in `cublas cudnn >= 9.8, < 10`.
    pub fn parse_list(list: &str) -> Result<Vec<Self>> {
        let is_separator = |c: char| c.is_whitespace() || ",;\"'".contains(c);
        let word_at = |text: &str| {
            text.find(|c| is_separator(c) || "=!~<>@".contains(c)).unwrap_or(text.len())
        };
        let (mut needs, mut rest) = (Vec::<Self>::new(), list.trim_start_matches(is_separator));
        while !rest.is_empty() {
            let operator = OPERATORS.into_iter().find(|operator| rest.starts_with(operator));
            let start = rest[operator.map_or(0, str::len)..].trim_start();
            let (word, after) = start.split_at(word_at(start));
            let malformed = || {
                Error::invalid(format!("`{}` is not a list of needs", list.trim())).with_help(
                    "write it like `cublas`, `cudnn==9.8` or `cudnn>=9.8,<10`".to_owned(),
                )
            };
            match (operator, needs.last_mut()) {
                (Some(operator), Some(need)) => {
                    let version =
                        Version::exact(word.trim_end_matches(".*")).ok_or_else(malformed)?;
                    need.versions.0.push((
                        if ["=", "@"].contains(&operator) { "==" } else { operator },
                        version,
                    ));
                }
                (None, _) if !word.is_empty() => needs.push(Self::named(word)?),
                _ => return Err(malformed()),
            }
            rest = after.trim_start_matches(is_separator);
        }
        Ok(needs)
    }

    /// The word for it, without its versions.
    pub fn name(&self) -> &'static str {
        self.part.map_or(Self::GCC, Entry::need_name)
    }

    fn named(name: &str) -> Result<Self> {
        let is_gcc = [Self::GCC, "g++"].iter().any(|own| name.eq_ignore_ascii_case(own));
        let part = if is_gcc { None } else { Some(catalog::lookup_need(name)?) };
        Ok(Self { part, versions: Versions::default() })
    }
}

impl Versions {
    /// Whether every version will do.
    pub fn is_any(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a package's version is within them.
    pub fn allows(&self, version: Version) -> bool {
        self.0.iter().all(|(operator, bound)| {
            let (bound, mut own) = (bound.numbers(), version.numbers().to_vec());
            own.resize(bound.len(), 0);
            let series = ..(bound.len() - 1).max(1);
            match *operator {
                "==" => own == bound,
                "!=" => own != bound,
                "~=" => *own >= *bound && own[series] == bound[series],
                ">=" => *own >= *bound,
                "<=" => *own <= *bound,
                ">" => *own > *bound,
                _ => *own < *bound,
            }
        })
    }

    /// The same bounds as conda takes them, which has no `==` before a `*`.
    pub fn for_conda(&self) -> String {
        self.for_wheels().replace("==", "")
    }

    /// The same bounds as pip and uv take them, which compare whole versions.
    pub fn for_wheels(&self) -> String {
        let spelled = self.0.iter().map(|&(operator, version)| {
            let mut next = version.numbers().to_vec();
            next.last_mut().into_iter().for_each(|last| *last = last.saturating_add(1));
            match operator {
                "==" | "!=" => format!("{operator}{version}.*"),
                "~=" if version.minor().is_none() => format!("=={version}.*"),
                "<=" => format!("<{}", Version::new(&next)),
                ">" => format!(">={}", Version::new(&next)),
                _ => format!("{operator}{version}"),
            }
        });
        Vec::from_iter(spelled).join(",")
    }
}

impl Needs {
    /// Adds a need. Its versions replace any that it had, unless it states none.
    pub fn add(&mut self, need: Need) {
        if !need.versions.is_any() {
            self.versions.insert(need.name(), need.versions);
        } else if need.part.is_none() {
            self.versions.entry(Need::GCC).or_default();
        }
        self.parts.extend(need.part);
        self.parts.sort_by_key(|part| part.key());
        self.parts.dedup();
    }

    /// Takes a need away, and gives whether it was there.
    pub fn remove(&mut self, need: &Need) -> bool {
        let was_there = self.all().any(|own| own.name() == need.name());
        self.parts.retain(|part| Some(*part) != need.part);
        self.versions.remove(need.name());
        was_there
    }

    /// Each need, with gcc last.
    pub fn all(&self) -> impl Iterator<Item = Need> {
        let parts = self.parts.iter().copied().map(Some).chain(self.gcc().map(|_| None));
        parts.map(|part| {
            let need = Need { part, versions: Versions::default() };
            Need { versions: self.versions.get(need.name()).cloned().unwrap_or_default(), ..need }
        })
    }

    /// The versions of gcc that will do, if the project needs one of its own.
    pub fn gcc(&self) -> Option<&Versions> {
        self.versions.get(Need::GCC)
    }

    /// Whether only a lock can meet them: a search compares no component's version, and finds no gcc.
    pub fn need_a_lock(&self) -> bool {
        !self.versions.is_empty()
    }

    /// Each need as it is written.
    pub fn texts(&self) -> Vec<String> {
        self.all().map(|need| need.to_string()).collect()
    }
}

impl FromIterator<Need> for Needs {
    fn from_iter<I: IntoIterator<Item = Need>>(all: I) -> Self {
        let mut needs = Self::default();
        all.into_iter().for_each(|need| needs.add(need));
        needs
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bounds =
            self.versions.0.iter().map(|(operator, version)| format!("{operator}{version}"));
        write!(f, "{}{}", self.name(), Vec::from_iter(bounds).join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn needs_are_read_as_people_type_them() {
        for (typed, clean) in [
            ("cuBLAS,cudnn>=9.8,<10", "cublas cudnn>=9.8,<10"),
            (" 'cudnn >= 9.8, < 10' nccl", "cudnn>=9.8,<10 nccl"),
            ("cudnn=9.8 g++@13 nccl==2.27.*", "cudnn==9.8 gcc==13 nccl==2.27"),
        ] {
            let needs = Need::parse_list(typed).unwrap();
            assert_eq!(Vec::from_iter(needs.iter().map(Need::to_string)).join(" "), clean);
        }
        for typed in [">=9", "cudnn>=", "cudnn>=nine", "cudnn=>9", "cudnn!9", "cudnn 9.8"] {
            assert!(Need::parse_list(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn a_bound_compares_as_far_as_it_is_written() {
        let [need] = &Need::parse_list("gcc>11,<=13.2,!=12,==13").unwrap()[..] else { panic!() };
        assert_eq!(need.versions.for_wheels(), ">=12,<13.3,!=12.*,==13.*");
        for (version, is_allowed) in
            [("13", true), ("13.2.9", true), ("13.3", false), ("12.4", false)]
        {
            assert_eq!(need.versions.allows(version.parse().unwrap()), is_allowed, "{version}");
        }
    }
}
