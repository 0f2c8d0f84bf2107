//! Runs in place of nvcc, gcc or clang in any build.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use cudascout_action::{Parallelism, interrupt};
use cudascout_base::{Result, System, files, is_host_compiler, storage, vars};

use crate::call::{Call, Role};
use crate::compiler::{CompileReason, Compiler, Job};
use crate::console::Console;
use crate::journal::{Recorder, Verdict};
use crate::toolchain::{Toolchain, variables};
use crate::uncached::Uncached;

/// Whether [`wrap`] has finished the compile, or the caller must run the real compiler.
pub enum Wrapped {
    /// The compile has finished, and its messages have been printed.
    Done(ExitStatus),
    /// The call bypasses the cache. The caller must run this command in its own place, with the
    /// same stdin, stdout and stderr.
    Passed(Command),
}

/// Does what `program` would do with `args`, using the cache. `program` is treated as nvcc unless
/// it is named like gcc or clang.
///
/// `on_compile` is called for a source that has to be compiled, and `warn` for a problem with the
/// remote cache.
pub fn wrap(
    program: &Path,
    args: &[OsString],
    system: &System,
    on_compile: &dyn Fn(&Path, &CompileReason),
    warn: &dyn Fn(&str),
) -> Result<Wrapped> {
    let is_host = is_host_compiler(files::name_of(program));
    let program = system.on_path(program).unwrap_or_else(|| files::absolute(program));
    let toolchain = if is_host { Toolchain::of_host } else { Toolchain::new };
    let toolchain = toolchain(storage::plain_compiler(program), without_wrappers(system));
    let pass = |args: &[OsString], toolchain: &Toolchain| {
        let mut command = toolchain.command();
        command.args(args);
        Ok(Wrapped::Passed(command))
    };
    if system.bool_var(vars::CACHE) == Some(false) {
        return pass(args, &toolchain);
    }

    let args = &Vec::from_iter(args.iter().map(with_plain_host_compiler));
    let call = if is_host { Call::read_for_host } else { Call::read }(args, &toolchain.system);
    let parallelism = call.threads().map_or(Parallelism::IdleCores, Parallelism::AtMost);
    let compiler = Compiler::new(toolchain, parallelism)?;
    let call = if is_host { call } else { compiler.parse_nvcc_call(args) };
    if let Some(folder) = system.text_var(variables::NVCC_FOLDER)
        && is_host
    {
        // A real nvcc, which the build ran directly, has started this host compiler as one of its
        // steps.
        if call.flags.iter().any(|flag| flag.value == "__CUDACC__") {
            let recorder = Recorder::start(call.source(), system);
            recorder.set_verdict(Verdict::Uncached(Uncached::OtherNvcc(folder).to_string()), 0.0);
            recorder.finish(true);
        }
        return pass(args, &compiler.toolchain);
    }
    if let Some(reason) = reason_to_pass(&call) {
        // Every link of a build goes through the host compiler, so those are left out of the
        // statistics.
        if !is_host || reason != Uncached::NotACompile {
            compiler.count_passed(&call, &reason);
        }
        return pass(&call.args, &compiler.toolchain);
    }

    let console = Console::of_process();
    let job = Job { console: Some(&console), wants_inputs: false, ..Job::new(&call, on_compile) };
    let compiled = interrupt::deferred_during(move || {
        let compiled = compiler.compile_in_parts(&job);
        compiler.take_warnings().iter().for_each(|warning| warn(warning));
        // Dropping the compiler removes its temporary files, before a deferred signal ends the
        // process.
        drop(compiler);
        compiled
    })?;
    console.finish(&compiled.printed);
    Ok(Wrapped::Done(compiled.status))
}

/// Returns why a call must go straight to the compiler with this process's stdin, stdout and
/// stderr, if it must. An unknown flag may need them: with `-run`, nvcc starts the built program.
fn reason_to_pass(call: &Call) -> Option<Uncached> {
    if !call.is_compile() {
        Some(Uncached::NotACompile)
    } else if call.uses_stream() {
        Some(Uncached::Output)
    } else if !call.has(Role::Mode) && !call.is_understood() {
        call.check().err()
    } else {
        None
    }
}

/// Returns the environment with cudascout's wrapper scripts removed from `PATH` and `NVCC_CCBIN`.
/// Otherwise nvcc, a launcher or a script would start cudascout again.
fn without_wrappers(system: &System) -> System {
    let mut plain = system.clone().without_var(vars::WRAPPER);
    let folders = system.entries("PATH");
    let is_wrapper_folder = |folder: &&std::ffi::OsStr| storage::is_host_wrapper(folder.as_ref());
    if folders.iter().any(is_wrapper_folder) {
        let others = folders.into_iter().filter(|folder| !is_wrapper_folder(folder));
        plain = plain.with_var("PATH", system.join_paths(others));
    }
    match system.var("NVCC_CCBIN") {
        Some(named) => plain.with_var("NVCC_CCBIN", storage::plain_compiler(named.into())),
        None => plain,
    }
}

/// If `arg` is the path of cudascout's wrapper script for a host compiler, returns the real
/// compiler's path instead. Builds pass their C++ compiler to nvcc as `-ccbin=PATH` or
/// `-ccbin PATH`.
fn with_plain_host_compiler(arg: &OsString) -> OsString {
    let Some(utf8_arg) = arg.to_str() else { return arg.clone() };
    let flag =
        ["-ccbin=", "--compiler-bindir="].into_iter().find(|flag| utf8_arg.starts_with(flag));
    let (flag, path) = utf8_arg.split_at(flag.map_or(0, str::len));
    if storage::is_host_wrapper(path.as_ref()) {
        format!("{flag}{}", storage::plain_compiler(PathBuf::from(path)).display()).into()
    } else {
        arg.clone()
    }
}
