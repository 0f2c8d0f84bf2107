//! The cache key of a whole compiler invocation: everything that is known before compiling, such as
//! the flags and the compiler's contents.

use cudascout_action::{Key, Stderr};
use cudascout_base::System;

use super::CachedCall;
use super::device_link::LIBRARY_FOLDERS;
use crate::call::{Call, Driver, Flag, HOST_FLAG_VARIABLES, RawArg, Role, TOOL_FLAG_VARIABLES};
use crate::headers::host_depfile;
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
            .extended_with(&toolchain.key(self.context)?)
            .extended_with(&of_arguments(call, self.folders))
            .extended_with(&of_variables(&toolchain.system, self.folders))
            .extended_with(&self.folders.key())
            .extended_with(&rewrites::key(&rewrites::ALL));
        if call.is_device_link() {
            key = key.with_variables(&toolchain.system, &[LIBRARY_FOLDERS]);
        }
        // The output's name can affect its contents: an object names its `.dwo` file, and LTO code
        // has numbers derived from the object's name.
        let has_lto = call.flags.iter().any(|flag| flag.name == "-flto");
        if has_lto || call.has(Role::SplitDebug) {
            key = key.with("the output's name", [call.output().display()]);
        }
        // With `-grecord-…`, clang copies its whole command line into the debug information.
        if call
            .flags
            .iter()
            .any(|flag| flag.role == Role::HostDebug && flag.value.starts_with("record"))
        {
            key = key.with("the command line", call.args.iter().map(|arg| arg.display()));
        }
        if let Some(depfile) = call.depfile()
            && call.driver == Driver::Host
        {
            key = key.with(
                "the start of the rule's target",
                [host_depfile::leading_dots(&depfile.target)],
            );
        }
        // With `-arch=native`, the output depends on the GPUs that nvcc detects on this run.
        if call.is_for_native_gpus() {
            let planned = self.plan()?;
            let prefixes = ["-D__CUDA_ARCH", "-arch=", "--arch=", "compute_"];
            let args = planned.steps().iter().flat_map(Step::literal_args);
            let gpus = args.filter(|arg| prefixes.iter().any(|prefix| arg.starts_with(prefix)));
            key = key
                .with("this machine's GPUs", gpus)
                .with("nvcc's warnings", [planned.warnings().escape_ascii()]);
        }
        // If `nvcc` is a script it may add any flags. Its `--dryrun` steps show them.
        if call.driver == Driver::Nvcc && toolchain.is_script() {
            let steps = self.plan().map_or(&[][..], Planned::steps);
            key = key.with("the steps of the nvcc script", steps.iter().flat_map(step_command));
        }
        Ok(key)
    }
}

/// Returns a step's arguments and program for the cache key. Temporary files are left out, since
/// their names are stable only for CUDA sources.
fn step_command(step: &Step) -> impl Iterator<Item = &str> {
    step.literal_args().chain([&*step.program])
}

/// Returns the part of the cache key for the arguments. They are kept as written, since a compiler
/// may reject one spelling of a flag and accept another.
fn of_arguments(call: &Call, folders: &Folders) -> Key {
    let spelled = |raw_arg: &RawArg| {
        let mut spelling = raw_arg.spelling.clone();
        let Some(value) = spelling.last_mut() else { return spelling };
        // An `--options-file` argument contains only the file's path. The flags in the file are
        // separate entries of `raw_args`.
        let is_in_this_arg =
            |flag: &&Flag| raw_arg.role != Role::OptionsFile || flag.role == raw_arg.role;
        for flag in call.flags[raw_arg.flags.clone()].iter().filter(is_in_this_arg).rev() {
            if let Some((path, in_key)) = path_in_key(flag, folders)
                && let Some(at) = value.rfind(path)
            {
                value.replace_range(at..at + path.len(), &in_key);
            }
        }
        spelling
    };
    let (architectures, flags): (Vec<_>, Vec<_>) = call
        .raw_args
        .iter()
        .filter(|raw_arg| raw_arg.role != Role::Threads || call.repeats_threads())
        .partition(|raw_arg| raw_arg.role == Role::Architecture);
    Key::default()
        .with("the flags", flags.into_iter().flat_map(spelled))
        .with("the architectures", architectures.into_iter().flat_map(spelled))
}

/// Returns the path in a flag's value, and the string that replaces it in the cache key.
fn path_in_key<'a>(flag: &'a Flag, folders: &Folders) -> Option<(&'a str, String)> {
    let path = match flag.role {
        // These paths do not affect the contents of the output.
        Role::Output
        | Role::OutputFolder
        | Role::DepfilePath
        | Role::DepfileTarget
        | Role::OptionsFile => {
            return Some((&flag.value, String::new()));
        }
        Role::Source | Role::IncludeFolder | Role::SystemFolder | Role::PreInclude => &flag.value,
        Role::PrefixMap => flag.value.split('=').next()?,
        _ => return None,
    };
    // The `\n` keeps this from colliding with a real argument, since a call with a line break in an
    // argument is not cached.
    folders
        .roots
        .containing(path)
        .map(|_| (path, format!("\n{}", folders.roots.to_stored_path(path))))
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
                .map(|folder| folders.roots.to_stored_path(&folder.to_string_lossy()));
            key.with(format!("the variable {name}"), hidden)
        },
    )
}

/// Returns the name and value of the setting that covers the language and colours of compiler
/// messages. Only results with messages depend on it.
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
        of_arguments(&call, &folders).extended_with(&folders.key()).digest()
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
