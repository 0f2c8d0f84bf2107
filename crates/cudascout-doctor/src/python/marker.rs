//! The condition of a requirement, such as `sys_platform == "linux" and extra == "cuda"`.

use std::cmp::Ordering;
use std::iter::Peekable;
use std::vec;

use cudascout_base::prelude::*;
use cudascout_base::{Arch, Os, Platform, Version};

use super::requirement::normalized;

/// What a marker can ask about.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub platform: Platform,
    /// The folders of Windows and of Debian do not tell its minor. It then counts as the newest.
    pub python: Option<Version>,
    /// The extra that is being installed, or an empty string.
    pub extra: &'a str,
}

type Words<'a> = Peekable<vec::IntoIter<&'a str>>;

impl Context<'_> {
    /// A marker that cannot be read, or that asks about something else, does not hold.
    pub fn holds(&self, marker: &str) -> bool {
        marker.is_empty() || self.any_of(&mut words(marker).into_iter().peekable()) == Some(true)
    }

    fn any_of(&self, words: &mut Words<'_>) -> Option<bool> {
        let (mut any, mut all) = (false, self.term(words)?);
        while let Some(joint) = words.next_if(|word| *word != ")") {
            let next = self.term(words)?;
            (any, all) = if joint == "or" { (any || all, next) } else { (any, all && next) };
        }
        Some(any || all)
    }

    fn term(&self, words: &mut Words<'_>) -> Option<bool> {
        let variable = words.next()?;
        if variable == "(" {
            let inner = self.any_of(words);
            return words.next().and(inner);
        }
        let (operator, value) = (words.next()?, words.next()?.trim_matches(['"', '\'']));
        let order = match variable {
            "python_version" | "python_full_version" => {
                let (bound, python) =
                    (Version::within(value)?, self.python.filter(|it| it.minor().is_some()));
                python.map_or(Ordering::Greater, |python| python.cmp(&bound.release()))
            }
            "extra" => self.extra.cmp(&normalized(value)?),
            _ => self.text_of(variable)?.cmp(value),
        };
        match operator {
            "==" => Some(order.is_eq()),
            "!=" => Some(order.is_ne()),
            "<" => Some(order.is_lt()),
            "<=" => Some(order.is_le()),
            ">" => Some(order.is_gt()),
            ">=" => Some(order.is_ge()),
            _ => None,
        }
    }

    fn text_of(&self, variable: &str) -> Option<&'static str> {
        let is_x86 = self.platform.arch() == Arch::X86_64;
        let (linux, windows) = match variable {
            "sys_platform" => ("linux", "win32"),
            "platform_system" => ("Linux", "Windows"),
            "os_name" => ("posix", "nt"),
            "platform_machine" if is_x86 => ("x86_64", "AMD64"),
            "platform_machine" => ("aarch64", "ARM64"),
            _ => return None,
        };
        Some(if self.platform.os() == Os::Windows { windows } else { linux })
    }
}

/// The names, operators, brackets and quoted values of a marker.
fn words(marker: &str) -> Vec<&str> {
    let is_operator = |c: char| "<>=!~".contains(c);
    let (mut words, mut rest) = (Vec::new(), marker.trim());
    while let Some(first) = rest.chars().next() {
        let end = match first {
            '"' | '\'' => rest[1..].find(first).map(|at| at + 2),
            _ if is_operator(first) => rest.find(|c| !is_operator(c)),
            _ if first.is_alphabetic() => rest.find(|c: char| !c.is_alphabetic() && c != '_'),
            _ => Some(first.len_utf8()),
        };
        let (word, after) = rest.split_at(end.unwrap_or(rest.len()));
        words.push(word);
        rest = after.trim_start();
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markers_are_read_as_packages_write_them() {
        let (platform, python) = (Platform::new(Os::Linux, Arch::X86_64), Version::exact("3.11"));
        let context = Context { platform, python, extra: "with-cuda" };
        for (marker, holds) in [
            ("", true),
            (r#"sys_platform == "linux" and extra == "with_cuda""#, true),
            ("platform_system=='Linux' and platform_machine != 'x86_64'", false),
            ("(os_name == 'nt' or os_name == 'posix') and extra == 'other'", false),
            ("os_name == 'posix' or os_name == 'nt' and extra == 'other'", true),
            ("python_version >= '3.9'", true),
            ("(python_version <", false),
        ] {
            assert_eq!(context.holds(marker), holds, "{marker}");
        }
        for python in [None, Version::exact("3")] {
            let markers = ["python_version >= '3.9'", "python_version < '3.9'"];
            assert_eq!(markers.map(|it| Context { python, ..context }.holds(it)), [true, false]);
        }
    }
}
