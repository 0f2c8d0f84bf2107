//! Preprocesses without the list of architectures, so that one run serves every list.
//!
//! nvcc passes the list in the macro `__CUDA_ARCH_LIST__`, which would put it into the key of each run.
//! Here the macro is defined so that expanding it is an error. If the run fails, as it does for CUB and
//! Thrust, nvcc's own command is run.
//!
//! **Why it is right.** A macro's value can only matter where the macro is expanded, or defined again.
//! The first is an error, however its name was built. The second prints a message that names it.

use cudascout_action::{Action, Arg, Outcome};

pub const NAME: &str = "arch-list 1";

const MACRO: &str = "__CUDA_ARCH_LIST__";
/// Pasting `a` and `+` makes no valid token.
const LIST_IS_AN_ERROR: [&str; 2] = ["-D__CUDA_ARCH_LIST__=a##+", "-Wfatal-errors"];

/// The same run of the preprocessor, made to fail if it needs the list.
pub fn without_list<'a>(action: &Action<'a>) -> Option<Action<'a>> {
    let names_it = |arg: &Arg| arg.text().is_some_and(|text| text.contains(MACRO));
    let [place] =
        Vec::from_iter((0..action.args.len()).filter(|&at| names_it(&action.args[at])))[..]
    else {
        return None;
    };
    let mut rewritten = action.clone();
    rewritten.args.splice(place..=place, LIST_IS_AN_ERROR.map(Arg::from));
    rewritten.more_key = rewritten.more_key.and(&super::key(&[NAME]));
    Some(rewritten)
}

pub fn is_applied_to(action: &Action<'_>) -> bool {
    action.args.iter().any(|arg| arg.text() == Some(LIST_IS_AN_ERROR[0]))
}

/// Whether such a run gave what nvcc's own would.
pub fn has_served(outcome: &Outcome) -> bool {
    outcome.status.success() && !outcome.printed.contains(MACRO)
}
