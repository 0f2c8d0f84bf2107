use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use crate::Error;

const MAX_NUMBERS: usize = 4;

/// One to four numbers: a CUDA release (`12.4`) or a component's version (`12.4.5.8`).
///
/// A version is only as precise as the files that it was read from, so the minor may be absent.
///
/// ```
/// use cudascout::Version;
///
/// let version: Version = "12.10.1".parse()?;
/// assert_eq!((version.major(), version.minor()), (12, Some(10)));
/// assert!(version > "12.9".parse()?);
/// # Ok::<(), cudascout::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    numbers: [u32; MAX_NUMBERS],
    len: usize,
    widths: Widths,
}

/// How many digits each number is printed with, to keep the leading zeros of driver versions such
/// as `535.261.03`. Comparisons and hashes ignore the widths.
#[derive(Clone, Copy, Default, Eq)]
struct Widths([u8; MAX_NUMBERS]);

impl PartialEq for Widths {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Ord for Widths {
    fn cmp(&self, _: &Self) -> Ordering {
        Ordering::Equal
    }
}

impl PartialOrd for Widths {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Widths {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Version {
    /// Returns the first number: 12 for `12.4`.
    pub fn major(&self) -> u32 {
        self.numbers[0]
    }

    /// Returns the second number, if it is known: 4 for `12.4`.
    pub fn minor(&self) -> Option<u32> {
        self.numbers().get(1).copied()
    }

    /// Returns all the numbers. There is always at least one.
    pub fn numbers(&self) -> &[u32] {
        &self.numbers[..self.len]
    }
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse_exact(text.trim())
            .ok_or_else(|| Error::invalid(format!("`{text}` is not a version such as 12.4")))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (number, width)) in self.numbers().iter().zip(self.widths.0).enumerate() {
            let dot = if index == 0 { "" } else { "." };
            write!(f, "{dot}{number:0width$}", width = usize::from(width))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Constructors, lenient parsing, and comparisons of partly known versions.
///
/// These methods are for cudascout's own crates, and are not part of the public API.
#[doc(hidden)]
impl Version {
    /// Creates a version from these numbers. Any after the fourth are ignored.
    pub fn new(numbers: &[u32]) -> Self {
        let len = numbers.len().clamp(1, MAX_NUMBERS);
        let numbers = std::array::from_fn(|index| numbers.get(index).copied().unwrap_or(0));
        Self { numbers, len, widths: Widths::default() }
    }

    /// Decodes CUDA's integer form of a version, in which 12040 is 12.4.
    pub fn of_cuda_number(number: u32) -> Self {
        Self::new(&[number / 1000, number % 1000 / 10])
    }

    /// Returns only the major and the minor: `12.4` for `12.4.5.8`.
    pub fn release(&self) -> Self {
        Self::new(&self.numbers()[..self.len.min(2)])
    }

    /// Returns whether the majors are equal, and the minors too if both are known. `12` agrees with
    /// `12.4.1`.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.numbers().iter().zip(other.numbers()).take(2).all(|(ours, theirs)| ours == theirs)
    }

    /// Returns whether the shorter version is a prefix of the longer, as `12.4` is of `12.4.1`.
    pub fn shares_prefix_with(&self, other: &Self) -> bool {
        self.numbers().iter().zip(other.numbers()).all(|(ours, theirs)| ours == theirs)
    }

    /// Parses text that consists only of numbers separated by dots.
    pub fn parse_exact(text: &str) -> Option<Self> {
        let mut version = Self { len: 0, ..Self::new(&[]) };
        for digits in text.split('.') {
            if version.len == MAX_NUMBERS || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
                return None;
            }
            version.numbers[version.len] = digits.parse().ok()?;
            if digits.len() > 1 && digits.starts_with('0') {
                version.widths.0[version.len] = digits.len().try_into().ok()?;
            }
            version.len += 1;
        }
        Some(version)
    }

    /// Parses the first version that appears in `text`, as in `cuda-12.4` or `2.26.2.post1`.
    pub fn find_in(text: &str) -> Option<Self> {
        let text = text.trim_start_matches(|c: char| !c.is_ascii_digit());
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        Self::parse_exact(text[..end].trim_end_matches('.'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_driver_version_keeps_its_leading_zero() {
        assert_eq!(Version::parse_exact("535.261.03").unwrap().to_string(), "535.261.03");
        assert_eq!(Version::parse_exact("535.261.03"), Version::parse_exact("535.261.3"));
    }

    #[test]
    fn a_version_is_found_inside_a_name() {
        for (text, version) in [("cuda-12.4", "12.4"), ("2.26.2.post1", "2.26.2"), ("v9.1", "9.1")]
        {
            assert_eq!(Version::find_in(text), Version::parse_exact(version));
        }
        assert_eq!(Version::find_in("cuda"), None);
    }

    #[test]
    fn anything_but_dotted_numbers_is_refused() {
        for text in ["", "12.", ".4", "+12", "12.4a", "1.2.3.4.5", "99999999999"] {
            assert_eq!(Version::parse_exact(text), None, "{text}");
        }
    }
}
