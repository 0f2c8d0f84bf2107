//! Running uv, pip or Python, whichever the user has, and using them to download the tools that
//! cudascout needs.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cudascout_base::Context;
use cudascout_base::{Error, ErrorKind, Result, System, storage};
use cudascout_store::disk::{self, Partial};

/// The oldest Python 3 minor version that rattler's wheel supports.
const OLDEST_MINOR: u32 = 10;
const NEWEST_MINOR: u32 = 19;
const BUNDLED_PIP: &str = include_str!("bundled_pip.py");

/// Returns a command that runs in cudascout's own tools folder, so that Python imports nothing from
/// the current directory and uv reads no project there. Its standard output goes to standard error,
/// since standard output is for cudascout's results.
pub fn command(system: &System, program: impl AsRef<OsStr>) -> Result<Command> {
    let (mut command, folder) = (system.command(program), storage::tools(system)?);
    disk::create_folder(&folder)?;
    command.current_dir(folder).stdin(Stdio::null()).stdout(io::stderr());
    Ok(command)
}

/// Runs a command and waits for it. `failure` is what the error says the program could not do.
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

/// Runs a command with `input` on its standard input, and returns its standard output. If it fails,
/// the error contains its standard error.
pub fn capture(command: &mut Command, input: &str) -> Result<String> {
    capture_stdout(command.stderr(Stdio::piped()), input)
}

/// Like [`capture`], but leaves standard error as the command has it, so by default the user sees
/// it while the command runs.
pub fn capture_stdout(command: &mut Command, input: &str) -> Result<String> {
    let program = Path::new(command.get_program()).to_owned();
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = piped.spawn().cannot("start", &program)?;
    // A write error is ignored: if the command exits early, its own message explains more than
    // "broken pipe".
    _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
    let output = child.wait_with_output().cannot("run", &program)?;
    match String::from_utf8_lossy(&output.stderr).trim() {
        _ if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        "" => Err(Error::new(
            ErrorKind::Tool,
            format!("{} failed ({})", program.display(), output.status),
        )),
        stderr => Err(Error::new(ErrorKind::Tool, stderr.trim_start_matches("error: "))),
    }
}

/// Returns a `uv pip install` or `pip install` command that installs only wheels, into `folder`.
pub fn installer(system: &System, folder: &Path) -> Result<Command> {
    let mut installer = match system.programs("uv").next() {
        Some(uv) => {
            let mut uv = command(system, uv)?;
            // With links into uv's cache, a change to either copy would damage the other.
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

/// Returns a command that runs pip: an installed one, or else the one that Python bundles for new
/// venvs.
pub fn pip(system: &System) -> Result<Command> {
    let installed = || Some((first_python(system, &["-c", "import pip"])?, ["-m", "pip"]));
    let bundled =
        || Some((first_python(system, &["-c", BUNDLED_PIP, "--version"])?, ["-c", BUNDLED_PIP]));
    let (python, arguments) = installed().or_else(bundled).ok_or_else(|| {
        Error::not_found("neither uv nor a Python with pip or venv is on PATH")
            .with_help("install uv or pip, which cudascout uses to download packages".to_owned())
    })?;
    let mut pip = command(system, python)?;
    // The target folder is not a venv, so pip must not demand one, whatever the user's settings
    // say.
    pip.env("PIP_REQUIRE_VIRTUALENV", "0").env("PIP_ROOT_USER_ACTION", "ignore");
    pip.args(arguments).arg("--disable-pip-version-check");
    Ok(pip)
}

/// Returns a command that runs a Python new enough for rattler, isolated from the user's packages.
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
                "installing conda-forge's packages needs uv or Python 3.{OLDEST_MINOR} or later, \
                 and neither is on PATH"
            );
            return Err(Error::not_found(message).with_help("pip install uv".to_owned()));
        }
    };
    python.args(["-I", "-S", "-B"]);
    Ok(python)
}

/// Returns the folder in which a tool's wheel, such as uv's or rattler's, is unpacked. The wheel is
/// downloaded on first use.
pub fn tool(system: &System, name: &str, version: &str) -> Result<PathBuf> {
    let tools = storage::tools(system)?;
    let folder = tools.join(format!("{name}-{version}-{}", system.host()));
    let _lock = disk::lock_and_clean(&tools)?;
    if !folder.exists() {
        let (partial, wheel) = (Partial::new_in(&tools), format!("{name}=={version}"));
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

/// Returns the first Python on `PATH` that exits successfully with these arguments.
fn first_python(system: &System, arguments: &[&str]) -> Option<PathBuf> {
    let versioned = (OLDEST_MINOR..=NEWEST_MINOR).rev().map(|minor| format!("python3.{minor}"));
    let names = ["python3".to_owned(), "python".to_owned()].into_iter().chain(versioned);
    names.flat_map(|name| system.programs(&name)).find(|python| {
        command(system, python).and_then(|mut python| capture(python.args(arguments), "")).is_ok()
    })
}
