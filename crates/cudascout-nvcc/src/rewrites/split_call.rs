//! Turns a call of nvcc that has several sources, or that also links, into a compile of each source
//! and a link of the objects. Each compile can then be cached.
//!
//! **Why it is right.** nvcc does the same: it compiles its sources in turn, stops at the first
//! that fails, and links temporary objects in place of the sources. It is checked that the compiles
//! are the same: their `--dryrun` steps must equal those of the whole call, except for the names of
//! temporary files.

use std::ffi::OsString;
use std::path::Path;

use crate::call::{Call, Driver, Role};
use crate::plan::TEMPORARY_PREFIX;
use crate::toolchain::Toolchain;

/// The kinds of flag, such as `-o`, that are not passed on unchanged when one command is split into
/// separate compiles and a link.
const PER_PART_ROLES: [Role; 4] = [Role::Source, Role::Output, Role::Mode, Role::Language];

pub struct Parts {
    pub compiles: Vec<Call>,
    pub link: Option<Call>,
}

/// Returns whether this is an nvcc call with several sources, or one that both compiles and links.
pub fn applies_to(call: &Call) -> bool {
    let sources = call.values(Role::Source).filter(|input| call.is_source_code(input.as_ref()));
    call.driver == Driver::Nvcc && sources.count() > usize::from(!links(call))
}

/// Splits a call into one compile per source and an optional link, with the objects for the link in
/// `folder`. Returns `None` unless the parts are sure to do what the call does.
pub fn split(call: &Call, toolchain: &Toolchain, folder: &Path) -> Option<Parts> {
    let is_all_on_command_line = call
        .raw_args
        .iter()
        .all(|arg| arg.is_on_command_line || !PER_PART_ROLES.contains(&arg.role));
    // When it links, nvcc writes one dependency file for all the sources, and names a `.dwo` file
    // after the program.
    let has_side_files = call.has(Role::Depfile) && links(call) || call.has(Role::SplitDebug);
    if !call.is_understood() || !is_all_on_command_line || has_side_files {
        return None;
    }
    let read = |args: Vec<&str>| {
        Call::read(&Vec::from_iter(args.into_iter().map(OsString::from)), &toolchain.system)
    };
    let (mut compiles, mut link) = (Vec::new(), Vec::new());
    for raw_arg in call.command_line().filter(|raw_arg| raw_arg.role != Role::Language) {
        let input = &raw_arg.spelling[0];
        if raw_arg.role != Role::Source || !call.is_source_code(input.as_ref()) {
            link.extend_from_slice(&raw_arg.spelling);
        } else if links(call) {
            let stem = Path::new(input).file_stem()?.to_str()?;
            let name = format!("{TEMPORARY_PREFIX}00000000_00000000-{}_{stem}.o", compiles.len());
            let object = folder.join(name).into_os_string().into_string().ok()?;
            let flags = call.without(&[Role::Source, Role::Output, Role::Mode]);
            compiles.push(read([&flags[..], &["-c", input, "-o", &object]].concat()));
            link.push(object);
        } else {
            compiles.push(read([&call.without(&[Role::Source])[..], &[input]].concat()));
        }
    }

    let steps_of = |call| Some(compiling_steps(&toolchain.dry_run(call, folder).ok()?));
    let of_parts = compiles.iter().map(steps_of).collect::<Option<Vec<_>>>()?;
    let link = links(call).then(|| read(link.iter().map(String::as_str).collect()));
    (of_parts.concat() == steps_of(call)?).then_some(Parts { compiles, link })
}

fn links(call: &Call) -> bool {
    !call.has(Role::Mode) || call.is_device_link()
}

/// Returns the commands in `nvcc --dryrun` output up to the first link, without the arguments that
/// name temporary files.
fn compiling_steps(dry_run: &str) -> Vec<Vec<String>> {
    let lines = dry_run.lines().filter_map(|line| line.strip_prefix("#$ "));
    let commands = lines.map(|line| shlex::split(line).unwrap_or_else(|| vec![line.to_owned()]));
    let is_step = |args: &Vec<String>| {
        args.first().is_some_and(|first| first != "rm" && !first.contains('='))
    };
    // Without a device link, the host link comes first. Only that step has `-Wl,--start-group`.
    let is_link = |args: &Vec<String>| {
        args[0].ends_with("nvlink") || args.iter().any(|arg| arg == "-Wl,--start-group")
    };
    let compiling = commands.filter(is_step).take_while(|args| !is_link(args));
    compiling
        .map(|args| args.into_iter().filter(|arg| !arg.contains(TEMPORARY_PREFIX)).collect())
        .collect()
}
