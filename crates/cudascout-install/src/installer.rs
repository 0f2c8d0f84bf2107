//! uv or pip, whichever the user has.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use cudascout_base::{Error, ErrorKind, Result, System, storage};
use cudascout_engine::prelude::*;

/// Installs wheels, with their dependencies, into a folder of their own.
pub fn install(system: &System, folder: &Path, requirements: &[String]) -> Result<()> {
    let mut command = find(system)?;
    command.arg("--only-binary=:all:").arg("--target").arg(folder).args(requirements);
    // Standard output is for cudascout's own result.
    let status = command.stdin(Stdio::null()).stdout(io::stderr()).status();
    let program = Path::new(command.get_program());
    match status.cannot("start", program)? {
        status if status.success() => Ok(()),
        status => {
            let message = format!(
                "{} could not install {} ({status})",
                program.display(),
                requirements.join(" ")
            );
            Err(Error::new(ErrorKind::Tool, message))
        }
    }
}

fn find(system: &System) -> Result<Command> {
    let toolkits = storage::toolkits(system)?;
    let command = |program: &Path, arguments: &[&str]| {
        let mut command = system.command(program);
        // Python would import from the current directory, and uv obey a project there.
        command.current_dir(&toolkits);
        // The folder is no environment, whatever the user's settings demand of pip otherwise.
        command.env("PIP_REQUIRE_VIRTUALENV", "0").args(arguments);
        command
    };
    if let Some(uv) = system.programs("uv").next() {
        return Ok(command(&uv, &["pip", "install"]));
    }
    let has_pip = |python: &std::path::PathBuf| {
        command(python, &["-m", "pip", "--version"])
            .output()
            .is_ok_and(|output| output.status.success())
    };
    let python =
        ["python3", "python"].into_iter().flat_map(|name| system.programs(name)).find(has_pip);
    let python = python.ok_or_else(|| {
        Error::not_found("neither uv nor a Python with pip is on PATH")
            .with_help("install one of them; it does the download".to_owned())
    })?;
    let quiet = ["--no-user", "--no-compile", "--no-warn-conflicts", "--disable-pip-version-check"];
    Ok(command(&python, &[&["-m", "pip", "install"][..], &quiet].concat()))
}
