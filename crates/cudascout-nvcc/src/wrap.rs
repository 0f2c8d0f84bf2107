//! Standing in for nvcc in any build.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitStatus};

use cudascout_action::{Parallelism, interrupt};
use cudascout_base::prelude::Variables;
use cudascout_base::{Result, System, files, storage, vars};

use crate::call::Call;
use crate::compiler::{Compiler, Job, Stale};
use crate::console::Console;
use crate::toolchain::Toolchain;
use crate::uncached::Uncached;

/// What became of a call.
pub enum Wrapped {
    /// It is over, and its messages have been printed.
    Done(ExitStatus),
    /// It is no compile. The caller runs this in its own place, with its own streams.
    Passed(Command),
}

/// Does what `nvcc` would with `args`. `on_stale` hears of a source that has to be compiled.
pub fn wrap(
    nvcc: &Path,
    args: &[OsString],
    system: &System,
    on_stale: &dyn Fn(&Path, &Stale),
) -> Result<Wrapped> {
    let nvcc = storage::plain_nvcc(system.on_path(nvcc).unwrap_or_else(|| files::absolute(nvcc)));
    let is_off = system.text_var(vars::CACHE).is_some() && !system.is_on(vars::CACHE);
    // A launcher or a script may well start the stand-in again.
    let system = system.clone().without_var(vars::WRAPPER);
    let call = Call::read(args, &system);
    let parallelism = call.threads().map_or(Parallelism::Spare, Parallelism::AtMost);
    let compiler = Compiler::new(Toolchain::new(nvcc, system), parallelism)?;
    if is_off || !call.is_compile() {
        if !is_off {
            compiler.count_uncached(&call, &Uncached::NotACompile);
        }
        let mut command = compiler.toolchain.command();
        command.args(args);
        return Ok(Wrapped::Passed(command));
    }

    let (console, on_stale) =
        (Console::of_process(), |stale: &Stale| on_stale(call.source(), stale));
    let job = Job { console: Some(&console), wants_inputs: false, ..Job::new(&call, &on_stale) };
    let compiled = interrupt::deferred_during(move || {
        let compiled = compiler.compile(&job);
        // Its temporary files must go before a signal ends the process.
        drop(compiler);
        compiled
    })?;
    console.finish(&compiled.printed);
    Ok(Wrapped::Done(compiled.status))
}
