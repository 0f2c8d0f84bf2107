//! Gives nvcc's temporary files names that depend only on the source's name.
//!
//! nvcc names them by its process number, by a count of its steps and by the architecture, as in
//! `tmpxft_00001f2a_00000000-7_k.compute_80.ptx`. So no two calls have a step in common. Here each step
//! has a folder of its own, in which its PTX is always `tmpxft_00000000_00000000-6_k.ptx`.
//!
//! **Why it is right.** The names are nvcc's to choose, and differ between any two of its runs. They reach
//! the output only as a record of where it came from: the name of an object's source file and, with `-G`,
//! the command line of ptxas. No other object refers to those. The module ID, which does keep objects
//! apart, gets that from a process number of its own.
//!
//! The step's folder is such a record too. It is called `/tmp` in the line markers of generated source, and
//! through `-fdebug-prefix-map` in debug information. Neither changes the name of any file of the user's.

use std::borrow::Cow;

use cudascout_action::Arg;

use crate::headers::is_marker;
use crate::plan::{Kind, Plan, TEMPORARY};
use crate::text;

pub const NAME: &str = "stable-names 1";

/// nvcc gives the host's source the number 6, so an object for one GPU gets nvcc's own name in it.
const START: &str = "tmpxft_00000000_00000000-6_";
/// Where nvcc has its files, unless `TMPDIR` is set.
const FOLDER: &str = "/tmp/";

pub fn apply(plan: &mut Plan) {
    let stem = plan.stem.clone();
    let stable = |name: &str| {
        let ending = ending_of(name, &stem).split('.').filter(|part| !is_architecture(part));
        format!("{START}{stem}{}", Vec::from_iter(ending).join("."))
    };
    for step in &mut plan.steps {
        // fatbinary reads the code of all the architectures at once, so those names must stay apart.
        let apart = Vec::from_iter(step.inputs.iter().map(|(name, _)| name.clone()));
        let kind = step.kind;
        let rename = |name: &mut String| {
            *name = match apart.iter().position(|input| input == name) {
                Some(place) if kind == Kind::Fatbinary => format!("{place}-{}", stable(name)),
                _ => stable(name),
            };
        };
        for arg in &mut step.args {
            match arg {
                Arg::InFolder { after: name, .. } => rename(name),
                // cudafe++ and cicc write these into `#include` lines.
                Arg::Text(name) if name.starts_with(TEMPORARY) => rename(name),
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

/// Generated source whose line markers put all temporary files in `/tmp`. A step writes the path that it
/// was given into such markers, and that has the step's own folder.
pub fn with_stable_folder(source: &[u8]) -> Cow<'_, [u8]> {
    with_folder(source, FOLDER)
}

/// The flag that gives a folder of temporary files the stable name in debug information.
pub fn prefix_map_for(folder: &str) -> Arg {
    Arg::Text(format!("-fdebug-prefix-map={folder}={FOLDER}"))
}

/// Generated source whose line markers put all temporary files in `folder`, which ends with a `/`.
pub fn with_folder<'a>(source: &'a [u8], folder: &str) -> Cow<'a, [u8]> {
    let (mut stable, mut done) = (Vec::new(), 0);
    for (start, line) in text::lines_with(source, START).filter(|(_, line)| is_marker(line)) {
        let name = memchr::memmem::find(line, START.as_bytes());
        if let Some((quote, name)) = memchr::memchr(b'"', line).zip(name).filter(|(q, n)| q < n) {
            stable.extend_from_slice(&source[done..=start + quote]);
            stable.extend_from_slice(folder.as_bytes());
            done = start + name;
        }
    }
    if done == 0 { Cow::Borrowed(source) } else { Cow::Owned([&stable, &source[done..]].concat()) }
}

/// `.compute_80.ptx` of `tmpxft_00001f2a_00000000-7_k.compute_80.ptx`.
fn ending_of<'a>(name: &'a str, stem: &str) -> &'a str {
    let numbered = name.split_once('-').map_or(name, |(_, rest)| rest);
    let own = numbered.split_once('_').map_or(numbered, |(_, rest)| rest);
    own.strip_prefix(stem).unwrap_or(own)
}

/// Whether a part of a temporary file's name is such as `compute_80` or `sm_90a`.
pub fn is_architecture(part: &str) -> bool {
    ["compute_", "sm_", "lto_"].iter().any(|start| part.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_marker_gets_the_stable_folder() {
        let lines =
            |folder: &str| format!("# 1 \"{folder}{START}k.c\" 1\nputs(\"/t/{START}k.c\");");
        assert_eq!(with_stable_folder(lines("/t/").as_bytes()), lines(FOLDER).as_bytes());
    }
}
