//! The key of a whole call: all that is known of it before any program runs.

use cudascout_action::{Key, Stderr};
use cudascout_base::System;

use super::CachedCall;
use super::device_link::LIBRARY_FOLDERS;
use crate::call::{Call, Driver, Flag, HOST_FLAG_VARIABLES, Role, TOOL_FLAG_VARIABLES, TypedArg};
use crate::headers::host_rule;
use crate::plan::{Planned, Step};
use crate::rewrites::{self, relocate::Folders};
use crate::steps::COLOURS;
use crate::toolchain::variables;
use crate::uncached::Uncached;

impl CachedCall<'_> {
    pub(super) fn key(&self) -> Result<Key, Uncached> {
        let (call, toolchain) = (self.job.call, &self.compiler.toolchain);
        let sources = call.values(Role::Source).map(|path| self.context.digests.of(path.as_ref()));
        let mut key = Key::default()
            .with("the source", sources.collect::<Result<Vec<_>, _>>()?)
            .and(&toolchain.key(self.context)?)
            .and(&of_arguments(call, self.folders))
            .and(&of_variables(&toolchain.system, self.folders))
            .and(&self.folders.key())
            .and(&rewrites::key(&rewrites::ALL));
        if call.is_device_link() {
            key = key.with_variables(&toolchain.system, &[LIBRARY_FOLDERS]);
        }
        // An object names its `.dwo` file, and IR for a later link has numbers made from the object's name.
        let has_lto = call.flags.iter().any(|flag| flag.name == "-flto");
        if has_lto || call.has(Role::SplitDebug) {
            key = key.with("the output's name", [call.output().display()]);
        }
        // clang then copies its whole command line into the debug information.
        if call
            .flags
            .iter()
            .any(|flag| flag.role == Role::HostDebug && flag.value.starts_with("record"))
        {
            key = key.with("the command line", call.args.iter().map(|arg| arg.display()));
        }
        if let Some(rule) = call.rule().filter(|_| call.driver == Driver::Host) {
            key =
                key.with("the start of the rule's target", [host_rule::leading_dots(&rule.target)]);
        }
        // nvcc finds this machine's GPUs anew for each call.
        if call.is_for_native_gpus() {
            let planned = self.plan()?;
            let starts = ["-D__CUDA_ARCH", "-arch=", "--arch=", "compute_"];
            let args = planned.steps().iter().flat_map(Step::literal_args);
            let gpus = args.filter(|arg| starts.iter().any(|start| arg.starts_with(start)));
            key = key
                .with("this machine's GPUs", gpus)
                .with("nvcc's warnings", [planned.warnings().escape_ascii()]);
        }
        // A script may add flags from anywhere. Its steps show them.
        if call.driver == Driver::Nvcc && toolchain.is_script() {
            let steps = self.plan().map_or(&[][..], Planned::steps);
            key = key.with("the steps of the nvcc script", steps.iter().flat_map(words_of_step));
        }
        Ok(key)
    }
}

/// Only a CUDA source's temporary files have stable names, so none is spelled out.
fn words_of_step(step: &Step) -> impl Iterator<Item = &str> {
    step.literal_args().chain([&*step.program])
}

/// The arguments as they were typed, since a compiler may refuse one spelling and take another.
fn of_arguments(call: &Call, folders: &Folders) -> Key {
    let spelled = |typed: &TypedArg| {
        let mut spelling = typed.spelling.clone();
        let Some(value) = spelling.last_mut() else { return spelling };
        // Only the name of a file of options stands in its argument. Its flags count by themselves.
        let is_own = |flag: &&Flag| typed.role != Role::OptionsFile || flag.role == typed.role;
        for flag in call.flags[typed.flags.clone()].iter().filter(is_own).rev() {
            if let Some((path, in_key)) = path_in_key(flag, folders)
                && let Some(at) = value.rfind(path)
            {
                value.replace_range(at..at + path.len(), &in_key);
            }
        }
        spelling
    };
    let (architectures, flags): (Vec<_>, Vec<_>) = call
        .typed
        .iter()
        .filter(|typed| typed.role != Role::Threads || call.repeats_threads())
        .partition(|typed| typed.role == Role::Architecture);
    Key::default()
        .with("the flags", flags.into_iter().flat_map(spelled))
        .with("the architectures", architectures.into_iter().flat_map(spelled))
}

/// The path in a flag's value, and what stands for it in the key.
fn path_in_key<'a>(flag: &'a Flag, folders: &Folders) -> Option<(&'a str, String)> {
    let path = match flag.role {
        // Where a result goes does not change it.
        Role::Output
        | Role::OutputFolder
        | Role::RuleFile
        | Role::RuleTarget
        | Role::OptionsFile => {
            return Some((&flag.value, String::new()));
        }
        Role::Source | Role::Folder | Role::SystemFolder | Role::PreInclude => &flag.value,
        Role::PrefixMap => flag.value.split('=').next()?,
        _ => return None,
    };
    // A call with a line break in an argument is not cached, so no typed text looks like this.
    folders.roots.containing(path).map(|_| (path, format!("\n{}", folders.roots.hide(path))))
}

fn of_variables(system: &System, folders: &Folders) -> Key {
    let mut of_host = variables::HOST_COMPILER.to_vec();
    of_host.retain(|name| !variables::FOLDERS.contains(name));
    let plain =
        [variables::NVCC, variables::TOOLKIT, &of_host, &HOST_FLAG_VARIABLES, &TOOL_FLAG_VARIABLES];
    variables::FOLDERS.into_iter().fold(
        Key::default().with_variables(system, &plain.concat()),
        |key, name| {
            let hidden = system
                .entries(name)
                .into_iter()
                .map(|folder| folders.roots.hide(&folder.to_string_lossy()));
            key.with(format!("the variable {name}"), hidden)
        },
    )
}

/// The setting that decides how the compilers word and colour their messages.
pub fn colours(system: &System, stderr: Stderr) -> (&'static str, String) {
    let on_terminal = if stderr == Stderr::Terminal { variables::TERMINAL } else { &[] };
    let key = Key::default().with("terminal", [stderr == Stderr::Terminal]);
    (
        COLOURS,
        key.with_variables(system, &[variables::LOCALE, variables::COLOURS, on_terminal].concat())
            .to_string(),
    )
}

#[cfg(all(test, unix))]
mod tests {
    use cudascout_base::distinct;
    use cudascout_testkit::Machine;

    use super::*;
    use crate::toolchain::Toolchain;

    fn key(line: &str) -> cudascout_action::Digest {
        let (args, system) =
            (Vec::from_iter(line.split(' ').map(Into::into)), Machine::linux().system());
        let call = Call::read(&args, &system);
        let folders = Folders::of(&call, &Toolchain::new("/cuda/bin/nvcc".into(), system), true);
        of_arguments(&call, &folders).and(&folders.key()).digest()
    }

    #[test]
    fn each_flag_its_spelling_and_their_order_count() {
        let lines = [
            "-DA -UA",
            "-UA -DA",
            "-DA-UA",
            "-DA -UA -arch=sm_80",
            "-Wall",
            "-Xcompiler -Wall",
            "-I/a/x",
            "-I/a/y",
            "-I/b",
            "-DP=/a",
            "-DP=/b",
            "-Xcompiler -ffile-prefix-map=/a=.",
            "-Xcompiler -ffile-prefix-map=/=.",
        ];
        assert_eq!(
            distinct(lines.map(|flags| key(&format!("-c /a/k.cu {flags}")))).len(),
            lines.len()
        );
    }

    #[test]
    fn the_folders_the_outputs_and_the_threads_do_not() {
        let line =
            |root: &str| format!("-c {root}/k.cu -I{root}/x,{root}/y -o={root}.o -MD -MF {root}.d");
        assert_eq!(key(&line("/a")), key(&format!("-t4 {}", line("/other"))));
    }
}
