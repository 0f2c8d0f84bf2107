//! uv or pip, whichever the user has, and the tools that they fetch for us.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cudascout_base::Context;
use cudascout_base::{Error, ErrorKind, Result, System, storage};
use cudascout_store::disk::{self, Partial};

/// rattler's wheel needs this minor of Python 3.
const OLDEST_MINOR: u32 = 10;
const NEWEST_MINOR: u32 = 19;
const BUNDLED_PIP: &str = include_str!("bundled_pip.py");

/// A command that takes nothing from the current directory, where Python would import from and uv
/// obey a project. What it prints is no result of ours, so that goes to standard error.
pub fn command(system: &System, program: impl AsRef<OsStr>) -> Result<Command> {
    let (mut command, folder) = (system.command(program), storage::tools(system)?);
    disk::create_folder(&folder)?;
    command.current_dir(folder).stdin(Stdio::null()).stdout(io::stderr());
    Ok(command)
}

/// Runs a command to its end. `failure` completes "<program> could not …".
pub fn run(command: &mut Command, failure: &str) -> Result<()> {
    let program = Path::new(command.get_program()).to_owned();
    match command.status().cannot("start", &program)? {
        status if status.success() => Ok(()),
        status => Err(Error::new(
            ErrorKind::Tool,
            format!("{} could not {failure} ({status})", program.display()),
        )),
    }
}

/// What a command prints for `input`. If it fails, the error has what it said.
pub fn ask(command: &mut Command, input: &str) -> Result<String> {
    ask_showing_stderr(command.stderr(Stdio::piped()), input)
}

/// The same, but unless the command was told otherwise, the user sees what it says as it runs.
pub fn ask_showing_stderr(command: &mut Command, input: &str) -> Result<String> {
    let program = Path::new(command.get_program()).to_owned();
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = piped.spawn().cannot("start", &program)?;
    // If it stops early, what it prints says more than the broken pipe.
    _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
    let output = child.wait_with_output().cannot("run", &program)?;
    match String::from_utf8_lossy(&output.stderr).trim() {
        _ if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        "" => Err(Error::new(
            ErrorKind::Tool,
            format!("{} failed ({})", program.display(), output.status),
        )),
        said => Err(Error::new(ErrorKind::Tool, said.trim_start_matches("error: "))),
    }
}

/// `uv pip install` or `pip install`, of wheels alone, into a folder of their own.
pub fn installer(system: &System, folder: &Path) -> Result<Command> {
    let mut installer = match system.programs("uv").next() {
        Some(uv) => {
            let mut uv = command(system, uv)?;
            // A link into uv's cache would let damage to one reach the other.
            uv.args(["pip", "install", "--link-mode=copy"]);
            uv
        }
        None => {
            let mut pip = pip(system)?;
            pip.args(["install", "--no-user", "--no-compile", "--no-warn-conflicts"]);
            pip
        }
    };
    installer.arg("--only-binary=:all:").arg("--target").arg(folder);
    Ok(installer)
}

/// A command that runs pip.
pub fn pip(system: &System) -> Result<Command> {
    let installed = || Some((first_python(system, &["-c", "import pip"])?, ["-m", "pip"]));
    let bundled =
        || Some((first_python(system, &["-c", BUNDLED_PIP, "--version"])?, ["-c", BUNDLED_PIP]));
    let (python, arguments) = installed().or_else(bundled).ok_or_else(|| {
        Error::not_found("neither uv nor a Python with pip or venv is on PATH")
            .with_help("install one of them; it does the download".to_owned())
    })?;
    let mut pip = command(system, python)?;
    // The folder is no environment, whatever the user's settings demand of pip otherwise.
    pip.env("PIP_REQUIRE_VIRTUALENV", "0").env("PIP_ROOT_USER_ACTION", "ignore");
    pip.args(arguments).arg("--disable-pip-version-check");
    Ok(pip)
}

/// A command that runs a Python that is new enough for rattler, with none of the user's packages.
pub fn interpreter(system: &System) -> Result<Command> {
    let is_new_enough = format!("import sys; sys.exit(sys.version_info < (3, {OLDEST_MINOR}))");
    let mut python = match (
        first_python(system, &["-c", &is_new_enough]),
        system.programs("uv").next(),
    ) {
        (Some(python), _) => command(system, python)?,
        (None, Some(uv)) => {
            let mut uv = command(system, uv)?;
            uv.args(["run", "--no-project", "--python", &format!(">=3.{OLDEST_MINOR}"), "python"]);
            uv
        }
        (None, None) => {
            let message = format!(
                "conda-forge's packages take uv or Python 3.{OLDEST_MINOR} to install, and neither is on PATH"
            );
            return Err(Error::not_found(message).with_help("pip install uv".to_owned()));
        }
    };
    python.args(["-I", "-S", "-B"]);
    Ok(python)
}

/// The folder that holds a tool's wheel. It is fetched the first time.
pub fn tool(system: &System, name: &str, version: &str) -> Result<PathBuf> {
    let tools = storage::tools(system)?;
    let folder = tools.join(format!("{name}-{version}-{}", system.host()));
    let _lock = disk::take_over(&tools)?;
    if !folder.exists() {
        let (partial, wheel) = (Partial::within(&tools), format!("{name}=={version}"));
        let mut installer = installer(system, partial.path())?;
        // The installer's own Python may be older than the one that will run the tool.
        installer.args([
            &format!("--python-version=3.{OLDEST_MINOR}"),
            "--quiet",
            "--no-deps",
            &wheel,
        ]);
        run(&mut installer, &format!("install {wheel}"))?;
        partial.publish(&folder)?;
    }
    Ok(folder)
}

/// The first Python on `PATH` that succeeds with these arguments.
fn first_python(system: &System, arguments: &[&str]) -> Option<PathBuf> {
    let versioned = (OLDEST_MINOR..=NEWEST_MINOR).rev().map(|minor| format!("python3.{minor}"));
    let names = ["python3".to_owned(), "python".to_owned()].into_iter().chain(versioned);
    names.flat_map(|name| system.programs(&name)).find(|python| {
        command(system, python).and_then(|mut python| ask(python.args(arguments), "")).is_ok()
    })
}
