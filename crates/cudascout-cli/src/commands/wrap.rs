use std::ffi::OsString;
use std::path::Path;

use cudascout_action::remote::Remote;
use cudascout_base::{Error, Result, System, vars};
use cudascout_nvcc::{CompileReason, Wrapped, wrap};

use crate::Process;
use crate::exec::{exec_command, status_for};
use crate::output::Output;

/// The exit status that shells use for a program killed by `SIGKILL`.
const KILLED: u8 = 137;

pub fn run(
    mut system: System,
    argv: &[OsString],
    process: &Process,
    output: &Output,
) -> Result<u8> {
    // A build may use `wrap` without `run`, in which case no relay is running. Tell the compile how
    // to start one.
    if Remote::is_enabled(&system) {
        let program = process.program.iter().map(|word| word.to_str());
        let argv: Option<Vec<_>> = program.chain([Some("relay")]).collect();
        let command = argv.and_then(|argv| shlex::try_join(argv).ok());
        system = system.with_var(vars::RELAY_COMMAND, command.unwrap_or_default());
    }
    let compiler = Path::new(&argv[0]);
    let explain = |source: &Path, reason: &CompileReason<'_>| {
        if system.is_on(vars::EXPLAIN) {
            output.note(reason.explain(source));
        }
    };
    match wrap(compiler, &argv[1..], &system, &explain, &|warning| output.warn(warning))? {
        Wrapped::Done(status) => {
            Ok(status.code().map_or(KILLED, |code| u8::try_from(code).unwrap_or(u8::MAX)))
        }
        Wrapped::Passed(mut command) => exec_command(&mut command).or_else(|error| {
            let status = status_for(&error);
            output.fail(&Error::io("run", compiler, error));
            Ok(status)
        }),
    }
}
