//! Starts cicc in parallel with cudafe++, using the module ID from the source's previous compile.
//!
//! cicc needs nothing from cudafe++ but that ID, which stays the same across most edits.
//!
//! **Why it is right.** The result is used only once cudafe++ has produced the same ID, so cicc had
//! the inputs that nvcc would give it. Otherwise cicc is stopped, and run again with the right ID.

use std::path::Path;

use cudascout_action::{Blob, Cache};
use cudascout_base::files;

use crate::module_id;
use crate::rewrites::fixed_names::FixedNames;

pub const NAME: &str = "early-cicc 1";

/// Returns the module ID from the source's previous compile, if the next one is likely to be the
/// same.
pub fn expected_id(source: &Path, fixed_names: &FixedNames, cache: &Cache) -> Option<Blob> {
    cache.hint(&subject(source, fixed_names)).filter(|id| !id.is_empty()).map(Blob::new)
}

pub fn remember_id(id: &[u8], source: &Path, fixed_names: &FixedNames, cache: &Cache) {
    // An ID that contains a process ID never repeats, so it is not worth remembering.
    let id = if module_id::has_process_id(id) { &[] } else { id };
    cache.remember_hint(&subject(source, fixed_names), &String::from_utf8_lossy(id));
}

fn subject(source: &Path, fixed_names: &FixedNames) -> String {
    format!(
        "the module ID of {}",
        fixed_names.fixed_or_same(&files::absolute(source).to_string_lossy())
    )
}
