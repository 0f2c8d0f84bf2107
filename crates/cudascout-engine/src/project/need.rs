//! A project's `need` list: the components that it needs besides the compiler, with optional
//! version bounds, and optionally a gcc of its own.

use std::collections::BTreeMap;
use std::fmt;

use cudascout_base::{Error, Result, Version};
use cudascout_catalog::{self as catalog, Entry};

/// The comparison operators. They are tried in order, so `>=` must come before `>`.
const OPERATORS: [&str; 9] = ["==", "!=", "~=", ">=", "<=", ">", "<", "=", "@"];

/// One entry of a project's `need` list, such as `cublas`, `cudnn>=9.8,<10` or `gcc==13`.
#[derive(Clone, Debug, PartialEq)]
pub struct Need {
    /// The needed component, such as cuBLAS, or `None` for gcc.
    pub part: Option<Entry>,
    /// The acceptable versions of the component, such as `>=9.8,<10`.
    pub versions: Versions,
}

/// Bounds on a package's version. Only as many numbers are compared as a bound has, so `==9` and
/// `<=9` both allow 9.10.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Versions(Vec<(&'static str, Version)>);

/// A whole `need` list, from a project file or a lock file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Needs {
    /// The needed components, sorted and without duplicates.
    pub parts: Vec<Entry>,
    /// The version bounds, keyed by [`Need::name`]. A component has an entry only if it has bounds,
    /// and gcc has one whenever it is needed.
    versions: BTreeMap<&'static str, Versions>,
}

impl Need {
    /// The name in a `need` list that asks for a host compiler from conda-forge.
    pub const GCC: &str = "gcc";

    /// Parses a list that is separated by commas or whitespace, as in `cublas cudnn >= 9.8, < 10`.
    pub fn parse_list(list: &str) -> Result<Vec<Self>> {
        let is_separator = |c: char| c.is_whitespace() || ",;\"'".contains(c);
        let word_end = |text: &str| {
            text.find(|c| is_separator(c) || "=!~<>@".contains(c)).unwrap_or(text.len())
        };
        let (mut needs, mut rest) = (Vec::<Self>::new(), list.trim_start_matches(is_separator));
        while !rest.is_empty() {
            let operator = OPERATORS.into_iter().find(|operator| rest.starts_with(operator));
            let start = rest[operator.map_or(0, str::len)..].trim_start();
            let (word, after) = start.split_at(word_end(start));
            let malformed = || {
                Error::invalid(format!("`{}` is not a list of components", list.trim())).with_help(
                    "write it like `cublas`, `cudnn==9.8` or `cudnn>=9.8,<10`".to_owned(),
                )
            };
            match (operator, needs.last_mut()) {
                (Some(operator), Some(need)) => {
                    let version =
                        Version::parse_exact(word.trim_end_matches(".*")).ok_or_else(malformed)?;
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

    /// Returns the name without the version bounds, such as `cudnn` or `gcc`.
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
    /// Returns whether there are no bounds.
    pub fn is_any(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns whether `version` satisfies all the bounds.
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

    /// Formats the bounds for conda, which writes `9.8.*` where pip writes `==9.8.*`.
    pub fn for_conda(&self) -> String {
        self.for_wheels().replace("==", "")
    }

    /// Formats the bounds for pip and uv. They compare whole versions, so `==9` becomes `==9.*` and
    /// `<=9` becomes `<10`.
    pub fn for_wheels(&self) -> String {
        let bounds = self.0.iter().map(|&(operator, version)| {
            let mut next = version.numbers().to_vec();
            if let Some(last) = next.last_mut() {
                *last = last.saturating_add(1);
            }
            match operator {
                "==" | "!=" => format!("{operator}{version}.*"),
                "~=" if version.minor().is_none() => format!("=={version}.*"),
                "<=" => format!("<{}", Version::new(&next)),
                ">" => format!(">={}", Version::new(&next)),
                _ => format!("{operator}{version}"),
            }
        });
        Vec::from_iter(bounds).join(",")
    }
}

impl Needs {
    /// Adds an entry to the list. If it has version bounds, they replace any earlier bounds for the
    /// same name.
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

    /// Removes an entry from the list, and returns whether it was there.
    pub fn remove(&mut self, need: &Need) -> bool {
        let was_there = self.all().any(|own| own.name() == need.name());
        self.parts.retain(|part| Some(*part) != need.part);
        self.versions.remove(need.name());
        was_there
    }

    /// Returns every entry of the list, with gcc last.
    pub fn all(&self) -> impl Iterator<Item = Need> {
        let parts = self.parts.iter().copied().map(Some).chain(self.gcc().map(|_| None));
        parts.map(|part| {
            let need = Need { part, versions: Versions::default() };
            Need { versions: self.versions.get(need.name()).cloned().unwrap_or_default(), ..need }
        })
    }

    /// Returns the acceptable gcc versions, if the project needs a gcc of its own.
    pub fn gcc(&self) -> Option<&Versions> {
        self.versions.get(Need::GCC)
    }

    /// Returns whether the list has version bounds or gcc. These require a lock file, since a
    /// search neither compares components' versions nor looks for gcc.
    pub fn requires_lock(&self) -> bool {
        !self.versions.is_empty()
    }

    /// Returns each entry as text, such as `cudnn>=9.8`.
    pub fn to_strings(&self) -> Vec<String> {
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
