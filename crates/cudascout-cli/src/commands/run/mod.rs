//! `run`. It normally replaces this process with the command. With the cache on, it waits for the
//! command instead, and then reports on the build's compiles.

mod python;
mod summary;
mod timings;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::Command;

use cudascout_base::{Error, ErrorKind, Result, files, vars};
use cudascout_engine::{Lock, Request, Toolkit};
use cudascout_env::Home;
use cudascout_home::cmake;
use cudascout_install::{Install, Layer, LockMode};
use cudascout_nvcc::CallRecord;
use cudascout_store::disk::{self, Staging};

pub use self::python::with_environment_of;
use self::summary::Summary;
use super::environment::{environment, has_cache};
use super::install::{Installer, report};
use crate::Process;
use crate::args::{BuildOptions, Run};
use crate::exec::{self, NOT_FOUND, status_for};
use crate::output::Output;
use crate::remote::Relay;

pub fn run(request: &Request, run: &Run, process: &Process, output: &Output) -> Result<u8> {
    run.timings.as_deref().map(check_timings_path).transpose()?;
    let build_options = BuildOptions {
        cache: run.build_options.cache || run.timings.is_some(),
        ..run.build_options.clone()
    };
    let toolkit = match request.find() {
        Ok(toolkit) if toolkit.locked().is_none() || is_complete(&toolkit) => toolkit,
        found => install_locked(request, found, process, output)?,
    };
    let environment =
        environment(request, &toolkit, &build_options, run.driver_stub, process, output)?;
    let (argv, system) = (&run.command, request.machine()?);
    warn_of_stale_build_folders(argv, environment.home(), output);
    if python::lacks_architectures(argv, &environment) {
        output.note("there is no GPU here, so to build a PyTorch extension, name the architectures to build for: cudascout pin --arch 80,90");
    }
    let mut command = environment.command(&argv[0]);
    // `-v` also applies to the compiles of the build.
    let logging =
        [vars::LOG, vars::LOG_FILE].into_iter().filter_map(|name| Some((name, system.var(name)?)));
    command.envs(logging).args(&argv[1..]);

    // Inside another `run`, the outer one reports on the whole build.
    let is_nested = system.var(vars::JOURNAL).is_some_and(|journal| Path::new(journal).exists());
    let journal = match run.timings {
        Some(_) => Some(Journal::new()?),
        None => (has_cache(&environment) && !is_nested).then(|| Journal::new().ok()).flatten(),
    };
    let relay =
        if has_cache(&environment) { Relay::start(&system, process, output)? } else { None };
    let outcome = match (journal, relay) {
        (None, None) => exec::exec_command(&mut command),
        (journal, relay) => run_and_report(&mut command, journal, relay, run, output),
    };
    outcome.or_else(|error| {
        let status = status_for(&error);
        let lookup_error =
            argv[0].to_str().and_then(|name| environment.home().toolkit().tool(name).err());
        let missing_tool = lookup_error.filter(|missing_tool| {
            status == NOT_FOUND && missing_tool.kind() == ErrorKind::NotFound
        });
        output.fail(&missing_tool.unwrap_or(Error::io("run", Path::new(&argv[0]), error)));
        Ok(status)
    })
}

/// Returns whether a locked toolkit has all of its package folders and a host compiler. This is a
/// quick check; `install` verifies each file.
fn is_complete(toolkit: &Toolkit) -> bool {
    Layer::all_in(toolkit.anchor().root()).iter().all(|layer| layer.0.exists())
        && !cudascout_install::lacks_gcc(toolkit)
}

/// Installs the toolkit that the project's lock file names, and returns it. Without a lock file,
/// returns `found`, the result of the earlier search.
fn install_locked(
    request: &Request,
    found: Result<Toolkit>,
    process: &Process,
    output: &Output,
) -> Result<Toolkit> {
    if !matches!(request.locked(), Ok(Some(_))) {
        return found;
    }
    // If the search failed only because of a component that the user required for this one command,
    // installing the locked toolkit would not help.
    if found.is_err() && request.without_needs()?.find().is_ok_and(|toolkit| is_complete(&toolkit))
    {
        return found;
    }
    output.note(format_args!("installing the toolkit that {} names", Lock::FILE));
    let installed = Installer::new(request, process, output)
        .with(|install| Install { lock_mode: LockMode::Untrusted, ..install }.run())?;
    report(&installed, None, output);
    request.find()
}

/// A temporary file to which each compile of a build appends a record. It is deleted on drop.
struct Journal(Staging);

impl Journal {
    fn new() -> Result<Self> {
        let journal = Self(Staging::new_in(&files::absolute(&std::env::temp_dir()))?);
        disk::write(&journal.path(), b"").map(|()| journal)
    }

    fn path(&self) -> std::path::PathBuf {
        self.0.path().join("journal")
    }
}

fn run_and_report(
    command: &mut Command,
    journal: Option<Journal>,
    relay: Option<Relay>,
    run: &Run,
    output: &Output,
) -> io::Result<u8> {
    command.envs(journal.as_ref().map(|journal| (vars::JOURNAL, journal.path())));
    let status = exec::wait_for_command(command.envs(relay.as_ref().map(Relay::variable)))?;
    let calls = journal.map(|journal| CallRecord::read_all(&journal.path()).unwrap_or_default());
    // If a signal killed the command, the user does not want to wait for uploads.
    let was_killed = status.code().is_none();
    let relay_to_wait_for = relay.filter(|_| !was_killed);
    let traffic = relay_to_wait_for.map(|relay| relay.finish(output));
    let Some(calls) = calls else { return Ok(exec::propagate_status(status)) };

    let summary = Summary::of(&calls, traffic);
    summary.warnings().for_each(|warning| output.warn(warning));
    if io::stderr().is_terminal() && (run.build_options.ask_for_cache() || !calls.is_empty()) {
        output.note(&summary);
    }
    if let Some(path) = &run.timings {
        let page = timings::page(run.command[0].as_ref(), &calls, &summary);
        match disk::write(path, page.as_bytes()) {
            Ok(()) => output.note(format_args!("the timings are in {}", path.display())),
            Err(error) if status.success() => return Ok(output.fail(&error)),
            Err(error) => output.warn(error.message()),
        }
    }
    Ok(exec::propagate_status(status))
}

/// Validates the `--timings` path before a long build starts. Requiring `.html` keeps a slip such
/// as `--timings make all` from overwriting a file.
fn check_timings_path(path: &Path) -> Result<()> {
    let is_html = |extension: &std::ffi::OsStr| {
        extension.eq_ignore_ascii_case("html") || extension.eq_ignore_ascii_case("htm")
    };
    let problem = if !path.extension().is_some_and(is_html) {
        "its name must end with .html"
    } else if !files::absolute(path).parent().is_some_and(Path::is_dir) {
        "its folder does not exist"
    } else if path.is_dir() {
        "it is a folder"
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("--timings: cannot write `{}`: {problem}", path.display())))
}

/// Warns if the command uses a CMake build folder that was configured with another nvcc.
fn warn_of_stale_build_folders(argv: &[OsString], home: &Home, output: &Output) {
    let program = Path::new(&argv[0]).file_stem().unwrap_or_default();
    if !["cmake", "make", "ninja"].iter().any(|name| program == *name)
        || argv.iter().any(|arg| arg == "--fresh")
    {
        return;
    }
    let named = argv[1..].iter().filter_map(|arg| Some(arg.to_str()?.trim_start_matches("-B")));
    for folder in named.chain(["."]).filter(|folder| !folder.is_empty()) {
        if let Some(nvcc) = cmake::stale_nvcc(folder.as_ref(), home.path()) {
            return output.warn(format_args!(
                "CMake still uses {} in `{folder}`; to use the selected nvcc, configure again with `--fresh`",
                nvcc.display()
            ));
        }
    }
}
