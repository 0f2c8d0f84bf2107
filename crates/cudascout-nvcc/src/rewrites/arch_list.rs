//! Preprocesses without the list of architectures, so that one cached run serves every list.
//!
//! nvcc passes the list in the macro `__CUDA_ARCH_LIST__`, which would put it into the cache key of
//! each preprocessor run. Here the macro is defined so that expanding it is an error. If the run
//! fails, as it does for CUB and Thrust, nvcc's original command is run.
//!
//! **Why it is right.** A macro's value can only matter where the macro is expanded or redefined.
//! Expanding it is an error, however its name was built. Redefining it prints a warning that names
//! it.

use cudascout_action::{Action, Arg, Outcome};

pub const NAME: &str = "arch-list 1";

const MACRO: &str = "__CUDA_ARCH_LIST__";
/// The flags that make expanding `__CUDA_ARCH_LIST__` a fatal error: pasting `a` and `+` gives no
/// valid token.
const LIST_IS_AN_ERROR: [&str; 2] = ["-D__CUDA_ARCH_LIST__=a##+", "-Wfatal-errors"];

/// Returns the preprocessor action changed to fail if the source expands `__CUDA_ARCH_LIST__`.
/// Returns `None` unless exactly one argument mentions that macro.
pub fn without_list<'a>(action: &Action<'a>) -> Option<Action<'a>> {
    let names_macro = |arg: &Arg| arg.text().is_some_and(|text| text.contains(MACRO));
    let [index] =
        Vec::from_iter((0..action.args.len()).filter(|&at| names_macro(&action.args[at])))[..]
    else {
        return None;
    };
    let mut rewritten = action.clone();
    rewritten.args.splice(index..=index, LIST_IS_AN_ERROR.map(Arg::from));
    rewritten.extra_key = rewritten.extra_key.extended_with(&super::key(&[NAME]));
    Some(rewritten)
}

pub fn is_applied_to(action: &Action<'_>) -> bool {
    action.args.iter().any(|arg| arg.text() == Some(LIST_IS_AN_ERROR[0]))
}

/// Returns whether a run without the architecture list gave what nvcc's command would: it
/// succeeded, and no message mentions the macro.
pub fn is_usable(outcome: &Outcome) -> bool {
    outcome.status.success() && !outcome.printed.contains(MACRO)
}
