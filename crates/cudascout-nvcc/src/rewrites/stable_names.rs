//! Gives nvcc's temporary files names that depend only on the source's name.
//!
//! nvcc names them after its process ID, a step counter and the architecture, as in
//! `tmpxft_00001f2a_00000000-7_k.compute_80.ptx`. So no two calls would have a step with the same
//! cache key. Here each step has its own folder, in which the PTX is always
//! `tmpxft_00000000_00000000-6_k.ptx`.
//!
//! **Why it is right.** The names are arbitrary, and differ between any two runs of nvcc. They
//! appear in the output only as a record of where it came from: as the name of an object's source
//! file and, with `-G`, in the command line of ptxas. No other object refers to those. The module
//! ID, which does keep objects apart, uses a process ID that does not come from these names.
//!
//! The step's folder is such a record too. It is called `/tmp` in the line markers of generated
//! source, and through `-fdebug-prefix-map` in debug information. Neither changes the name of any
//! of the user's files.

use std::borrow::Cow;

use cudascout_action::Arg;

use crate::byte_search;
use crate::headers::is_marker;
use crate::plan::{Kind, Plan, TEMPORARY_PREFIX};

pub const NAME: &str = "stable-names 1";

/// The prefix that nvcc's temporary file names get in place of one with a process ID. nvcc gives
/// the host source the number 6, so an object for one GPU records the same name as with plain nvcc.
const PREFIX: &str = "tmpxft_00000000_00000000-6_";
/// The folder in which nvcc puts its temporary files, unless `TMPDIR` is set.
const FOLDER: &str = "/tmp/";

/// Renames the temporary files in all the steps of `plan`.
pub fn apply(plan: &mut Plan) {
    let stem = plan.stem.clone();
    let stable = |name: &str| {
        let ending = ending_of(name, &stem).split('.').filter(|part| !is_architecture(part));
        format!("{PREFIX}{stem}{}", Vec::from_iter(ending).join("."))
    };
    for step in &mut plan.steps {
        // fatbinary reads the code of all the architectures at once, so its inputs get a number to
        // keep their names distinct.
        let input_names = Vec::from_iter(step.inputs.iter().map(|(name, _)| name.clone()));
        let kind = step.kind;
        let rename = |name: &mut String| {
            *name = match input_names.iter().position(|input| input == name) {
                Some(index) if kind == Kind::Fatbinary => format!("{index}-{}", stable(name)),
                _ => stable(name),
            };
        };
        for arg in &mut step.args {
            match arg {
                Arg::InFolder { after: name, .. } => rename(name),
                // cudafe++ and cicc write these bare file names into `#include` lines.
                Arg::Text(name) if name.starts_with(TEMPORARY_PREFIX) => rename(name),
                Arg::Text(_) => {}
            }
        }
        for (name, source) in &mut step.inputs {
            rename(name);
            source.output = stable(&source.output);
        }
        step.outputs.iter_mut().for_each(rename);
        if kind == Kind::HostCompile && step.has_debug_information() {
            // Debug information would name the step's folder.
            let (before, after) = ("-fdebug-prefix-map=".to_owned(), format!("={FOLDER}"));
            step.args.insert(0, Arg::InFolder { before, after });
        }
    }
    plan.result.output = stable(&plan.result.output);
}

/// Returns generated source with the temporary files in its line markers moved to `/tmp`. As a step
/// writes them, the markers name the step's own folder, which differs on each run.
pub fn with_stable_folder(source: &[u8]) -> Cow<'_, [u8]> {
    with_folder(source, FOLDER)
}

/// Returns the flag that makes debug information record `folder` as `/tmp/`.
pub fn prefix_map_for(folder: &str) -> Arg {
    Arg::Text(format!("-fdebug-prefix-map={folder}={FOLDER}"))
}

/// Returns generated source with the temporary files in its line markers moved to `folder`, which
/// must end with `/`.
pub fn with_folder<'a>(source: &'a [u8], folder: &str) -> Cow<'a, [u8]> {
    let (mut stable, mut copied_to) = (Vec::new(), 0);
    for (start, line) in byte_search::lines_with(source, PREFIX).filter(|(_, line)| is_marker(line))
    {
        let name = memchr::memmem::find(line, PREFIX.as_bytes());
        if let Some((quote, name)) = memchr::memchr(b'"', line).zip(name).filter(|(q, n)| q < n) {
            stable.extend_from_slice(&source[copied_to..=start + quote]);
            stable.extend_from_slice(folder.as_bytes());
            copied_to = start + name;
        }
    }
    if copied_to == 0 {
        Cow::Borrowed(source)
    } else {
        Cow::Owned([&stable, &source[copied_to..]].concat())
    }
}

/// Returns what follows the source's stem in a temporary file's name: `.compute_80.ptx` for
/// `tmpxft_00001f2a_00000000-7_k.compute_80.ptx`.
fn ending_of<'a>(name: &'a str, stem: &str) -> &'a str {
    let numbered = name.split_once('-').map_or(name, |(_, rest)| rest);
    let file_name = numbered.split_once('_').map_or(numbered, |(_, rest)| rest);
    file_name.strip_prefix(stem).unwrap_or(file_name)
}

/// Returns whether a part of a temporary file's name is an architecture, such as `compute_80` or
/// `sm_90a`.
pub fn is_architecture(part: &str) -> bool {
    ["compute_", "sm_", "lto_"].iter().any(|start| part.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_marker_gets_the_stable_folder() {
        let lines =
            |folder: &str| format!("# 1 \"{folder}{PREFIX}k.c\" 1\nputs(\"/t/{PREFIX}k.c\");");
        assert_eq!(with_stable_folder(lines("/t/").as_bytes()), lines(FOLDER).as_bytes());
    }
}
