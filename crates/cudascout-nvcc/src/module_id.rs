//! The module ID: the string that cudafe++ and cicc put into the names of a source's private
//! symbols.
//!
//! It consists of a hash of the source's real path, the source's name, and its first external
//! symbol, as in `_22c487c7_4_k_cu__Z1kPi`. Without such a symbol, it ends with another hash and
//! the process ID of the tool that made it, as in `_22c487c7_4_k_cu_3e025cf2_3796`.

use crate::byte_search::is_identifier_byte;

/// Returns whether any name in `code` looks like a module ID.
pub fn is_in(code: &[u8]) -> bool {
    starts_of_ids(code).next().is_some()
}

/// Returns whether any name in `code` looks like a module ID that contains a process ID.
pub fn has_process_id(code: &[u8]) -> bool {
    starts_of_ids(code).any(|start| {
        let name =
            code[start..].split(|byte| !is_identifier_byte(*byte)).next().unwrap_or_default();
        memchr::memchr_iter(b'_', name)
            .skip(1)
            .any(|at| strip_hash_and_number(&name[at..]).is_some())
    })
}

fn starts_of_ids(code: &[u8]) -> impl Iterator<Item = usize> {
    let is_start =
        |&at: &usize| strip_hash_and_number(&code[at..]).is_some_and(|rest| rest.starts_with(b"_"));
    memchr::memchr_iter(b'_', code).filter(is_start)
}

/// Strips a prefix of the form `_22c487c7_4` (eight hex digits and a number) and returns the rest.
fn strip_hash_and_number(code: &[u8]) -> Option<&[u8]> {
    let (hash, rest) = code.strip_prefix(b"_")?.split_at_checked(8)?;
    let rest = rest.strip_prefix(b"_")?;
    if !hash.iter().all(u8::is_ascii_hexdigit) {
        return None;
    }
    let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (digits > 0).then_some(&rest[digits..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_seen_within_a_mangled_name() {
        for (text, expected) in [
            ("_ZN30_INTERNAL_22c487c7_4_k_cu__Z1kPi3ownE", (true, false)),
            ("_22c487c7_4_k_cu_3e025cf2, _3e025cf2_3796", (true, false)),
            ("_ZN42_GLOBAL__N__22c487c7_4_k_cu_3e025cf2_37961cEv", (true, true)),
            ("tmpxft_00000000_00000000-6_k.ptx", (false, false)),
        ] {
            assert_eq!((is_in(text.as_ref()), has_process_id(text.as_ref())), expected, "{text}");
        }
    }
}
