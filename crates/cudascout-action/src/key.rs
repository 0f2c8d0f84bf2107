use std::fmt;

use cudascout_base::System;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;

/// The format version, which is hashed into every key. Change it whenever the meaning of a key
/// changes.
const FORMAT: &str = "cudascout key 3";

/// A cache key: every input that affects a result and is known before the run.
///
/// The key keeps its named parts as text, so that the log can say how two keys differ.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Key {
    parts: Vec<(String, Vec<String>)>,
}

/// The first part in which two keys differ.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    /// The part's name, such as "the flags".
    pub part: String,
    added: Vec<String>,
    removed: Vec<String>,
}

impl Key {
    /// Adds a part. `name` is shown to users in the reason for a miss: "the flags" gives "the flags
    /// changed".
    pub fn with(
        mut self,
        name: impl Into<String>,
        values: impl IntoIterator<Item = impl ToString>,
    ) -> Self {
        self.parts.push((name.into(), values.into_iter().map(|value| value.to_string()).collect()));
        self
    }

    /// Adds a part for each of these environment variables that is set, even if it is empty.
    pub fn with_variables(self, system: &System, names: &[&str]) -> Self {
        names.iter().filter(|name| system.has_var(name)).fold(self, |key, name| {
            let value = system.var(name).unwrap_or_default();
            key.with(format!("the variable {name}"), [value.as_encoded_bytes().escape_ascii()])
        })
    }

    /// Adds all the parts of another key.
    pub fn extended_with(mut self, other: &Self) -> Self {
        self.parts.extend_from_slice(&other.parts);
        self
    }

    /// Returns the key's digest, under which results are stored.
    pub fn digest(&self) -> Digest {
        // JSON quotes each value, so two different lists of parts never give the same string.
        Digest::of(serde_json::json!([FORMAT, self.parts]).to_string())
    }

    /// Returns the first part in which this key differs from `earlier`, if any.
    pub fn difference_from(&self, earlier: &Self) -> Option<Difference> {
        let mut names = self.parts.iter().chain(&earlier.parts).map(|(name, _)| name);
        let part = names.find(|name| self.values(name) != earlier.values(name))?;
        let (now, then) = (self.values(part), earlier.values(part));
        let only_in = |one: &[&String], other: &[&String]| {
            one.iter().filter(|value| !other.contains(value)).map(|&value| value.clone()).collect()
        };
        Some(Difference {
            part: part.clone(),
            added: only_in(&now, &then),
            removed: only_in(&then, &now),
        })
    }

    fn values(&self, name: &str) -> Vec<&String> {
        self.parts.iter().filter(|(part, _)| part == name).flat_map(|(_, values)| values).collect()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts.iter().try_for_each(|(name, values)| write!(f, "\n    {name}: {values:?}"))
    }
}

/// Formats as "the flags changed". `{:#}` also shows the values that were added or removed.
impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} changed", self.part)?;
        match (self.added.join(" "), self.removed.join(" ")) {
            _ if !f.alternate() => Ok(()),
            (added, removed) if added.is_empty() && removed.is_empty() => {
                f.write_str(": the order is different")
            }
            (added, removed) if removed.is_empty() => write!(f, ": `{added}` is new"),
            (added, removed) if added.is_empty() => write!(f, ": `{removed}` is gone"),
            (added, removed) => write!(f, ": `{added}` in place of `{removed}`"),
        }
    }
}

#[cfg(test)]
mod tests {
    use cudascout_base::distinct;

    use super::*;

    fn flags(values: &[&str]) -> Key {
        Key::default().with("the flags", values)
    }

    #[test]
    fn values_never_run_together() {
        let keys = [
            flags(&["a", "b"]),
            flags(&["b", "a"]),
            flags(&["ab"]),
            flags(&["a\",\"b"]),
            flags(&["a"]).with("b", [""; 0]),
        ];
        assert_eq!(distinct(keys.iter().map(Key::digest)).len(), keys.len());
    }

    #[test]
    fn a_difference_names_its_part_and_values() {
        let describe =
            |now: Key| format!("{:#}", now.difference_from(&flags(&["-a", "-b"])).unwrap());
        assert_eq!(describe(flags(&["-a", "-c"])), "the flags changed: `-c` in place of `-b`");
        assert_eq!(describe(flags(&["-b", "-a"])), "the flags changed: the order is different");
        assert_eq!(describe(flags(&["-a", "-b"]).with("LANG", ["C"])), "LANG changed: `C` is new");
    }
}
