//! The module ID, with which cudafe++ and cicc name what is private to a source.
//!
//! It has a hash of the source's real path, the source's name, and its first external symbol, as in
//! `_22c487c7_4_k_cu__Z1kPi`. If there is no such symbol, it has another hash and the process number of
//! the tool that made it, as in `_22c487c7_4_k_cu_3e025cf2_3796`.

use crate::text::is_word_byte;

/// Whether some name in the text has the shape of a module ID.
pub fn is_in(text: &[u8]) -> bool {
    starts_of_ids(text).next().is_some()
}

/// Whether some name in the text has the shape of a module ID with a process number.
pub fn has_process_number(text: &[u8]) -> bool {
    starts_of_ids(text).any(|start| {
        let name = text[start..].split(|byte| !is_word_byte(*byte)).next().unwrap_or_default();
        memchr::memchr_iter(b'_', name).skip(1).any(|at| number_after_hash(&name[at..]).is_some())
    })
}

fn starts_of_ids(text: &[u8]) -> impl Iterator<Item = usize> {
    let is_start =
        |&at: &usize| number_after_hash(&text[at..]).is_some_and(|rest| rest.starts_with(b"_"));
    memchr::memchr_iter(b'_', text).filter(is_start)
}

/// What follows `_22c487c7_4`.
fn number_after_hash(text: &[u8]) -> Option<&[u8]> {
    let (hash, rest) = text.strip_prefix(b"_")?.split_at_checked(8)?;
    let rest = rest.strip_prefix(b"_").filter(|_| hash.iter().all(u8::is_ascii_hexdigit))?;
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
            assert_eq!(
                (is_in(text.as_ref()), has_process_number(text.as_ref())),
                expected,
                "{text}"
            );
        }
    }
}
