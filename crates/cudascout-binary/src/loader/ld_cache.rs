//! glibc's `ld.so.cache`: the libraries that `ldconfig` saw, in the loader's order.

use std::path::Path;

use cudascout_base::{Arch, files};

const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const HEADER_SIZE: usize = 48;
const ENTRY_SIZE: usize = 24;

const OLD_MAGIC: &[u8] = b"ld.so-1.7.0";
const OLD_HEADER_SIZE: usize = 16;
const OLD_ENTRY_SIZE: usize = 12;

#[derive(Default)]
pub struct LdCache(Vec<u8>);

/// One library that `ld.so.cache` lists.
#[derive(Debug, PartialEq)]
pub struct Cached<'a> {
    pub name: &'a str,
    pub path: &'a str,
}

impl LdCache {
    pub fn read(path: &Path) -> Option<Self> {
        files::read_whole(path, files::MAX_TEXT_SIZE).ok().map(Self)
    }

    /// Returns the entries for `arch` whose name `wanted` accepts. A damaged cache yields the
    /// entries that can still be read.
    ///
    /// `wanted` gets the bytes from the start of the name to the end of the cache, so it can only
    /// test a prefix. Finding the end of each name would cost more than that test.
    pub fn entries(
        &self,
        arch: Arch,
        wanted: impl Fn(&[u8]) -> bool,
    ) -> impl Iterator<Item = Cached<'_>> {
        let arch_flags = match arch {
            Arch::X86_64 => 0x0303,
            _ => 0x0a03,
        };
        let (entries, entry_size, strings) = self.tables().unwrap_or((&[], ENTRY_SIZE, &[]));
        let string = move |offset: usize| {
            std::ffi::CStr::from_bytes_until_nul(strings.get(offset..)?).ok()?.to_str().ok()
        };
        entries.chunks_exact(entry_size).filter_map(move |entry| {
            number(entry, 0).filter(|flags| *flags == arch_flags)?;
            let name = number(entry, 4).filter(|at| strings.get(*at..).is_some_and(&wanted))?;
            Some(Cached { name: string(name)?, path: string(number(entry, 8)?)? })
        })
    }

    /// Returns the entry table, the size of one entry, and the bytes that string offsets refer to.
    fn tables(&self) -> Option<(&[u8], usize, &[u8])> {
        let mut cache = self.0.as_slice();
        if cache.starts_with(OLD_MAGIC) {
            let end = OLD_HEADER_SIZE + number(cache, 12)?.checked_mul(OLD_ENTRY_SIZE)?;
            match cache.get(end.next_multiple_of(8)..).filter(|rest| rest.starts_with(MAGIC)) {
                Some(newer) => cache = newer,
                None => {
                    return Some((cache.get(OLD_HEADER_SIZE..end)?, OLD_ENTRY_SIZE, &cache[end..]));
                }
            }
        }
        let count = number(cache.strip_prefix(MAGIC)?, 0)?;
        Some((cache.get(HEADER_SIZE..)?.get(..count.checked_mul(ENTRY_SIZE)?)?, ENTRY_SIZE, cache))
    }
}

fn number(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?) as usize)
}

#[cfg(all(test, target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]
mod tests {
    use std::process::Command;

    use super::*;

    fn ldconfig(arguments: &[&str]) -> String {
        let output = Command::new("/sbin/ldconfig").args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[test]
    fn each_format_reads_as_ldconfig_prints_it() {
        let scratch = cudascout_testkit::scratch();
        for format in ["new", "compat", "old"] {
            let path = scratch.path().join(format);
            ldconfig(&["-X", "-i", "-c", format, "-C", path.to_str().unwrap()]);
            let printed = ldconfig(&["-p", "-C", path.to_str().unwrap()]);
            let expected: Vec<_> = (printed.lines().filter(|line| line.contains("x86-64")))
                .filter_map(|line| line.trim().split_once(" (").zip(line.split_once(" => ")))
                .map(|((name, _), (_, path))| Cached { name, path })
                .collect();

            let cache = LdCache::read(&path).unwrap();
            assert!(!expected.is_empty());
            assert_eq!(
                cache.entries(Arch::X86_64, |_| true).collect::<Vec<_>>(),
                expected,
                "{format}"
            );
        }
    }

    #[test]
    fn a_cache_cut_short_gives_only_true_entries() {
        let whole = LdCache::read(Path::new("/etc/ld.so.cache")).unwrap();
        let all: Vec<_> = whole.entries(Arch::X86_64, |_| true).collect();
        for length in (0..whole.0.len()).step_by(997) {
            let cut = LdCache(whole.0[..length].to_vec());
            assert!(cut.entries(Arch::X86_64, |_| true).all(|entry| all.contains(&entry)));
        }
    }
}
