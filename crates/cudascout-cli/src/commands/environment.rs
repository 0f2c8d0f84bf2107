//! `home`, `env` and `run`.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Command;

use cudascout_base::{Error, ErrorKind, Result};
use cudascout_engine::prelude::*;
use cudascout_engine::{Request, Toolkit};
use cudascout_env::{Environment, Home, Shell};
use cudascout_home::NixSetup;
use serde_json::{Map, json};

use crate::json;
use crate::output::Output;

/// What shells give for a command that they cannot find, and one that they cannot start.
const NOT_FOUND: u8 = 127;
const NOT_STARTED: u8 = 126;

pub fn home(request: &Request, output: &Output) -> Result<()> {
    output.path_result(Home::new(&select(request, output)?)?.path())
}

pub fn env(request: &Request, shell: Option<&str>, output: &Output) -> Result<()> {
    if shell.is_some_and(|shell| shell.trim().eq_ignore_ascii_case("nix")) {
        return for_nix(request, output);
    }
    // `SHELL` is no guide: it names the login shell, which need not be the one that runs a script.
    let usual = if cfg!(windows) { Shell::PowerShell } else { Shell::Bash };
    let shell = shell.map_or(Ok(usual), str::parse)?;
    let environment = Environment::new(&select(request, output)?)?;
    report(&environment, output);
    if !output.is_json {
        return output.bytes(&environment.script(shell)?);
    }
    let (mut set, mut unset) = (Map::new(), Vec::new());
    for (name, value) in environment.vars() {
        match value {
            Some(value) => _ = set.insert(name.to_owned(), json::path(Path::new(value))?.into()),
            None => unset.push(name),
        }
    }
    output.json(json!({ "set": set, "unset": unset }))
}

fn for_nix(request: &Request, output: &Output) -> Result<()> {
    let setup = NixSetup::new(request)?;
    setup.notes.iter().for_each(|note| output.note(note));
    setup.warnings.iter().for_each(|warning| output.warn(warning));
    if !output.is_json {
        return output.bytes(setup.script()?.as_bytes());
    }
    let set: Map<_, _> =
        setup.vars.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    output.json(json!({ "set": set, "unset": [], "cmake_flags": setup.cmake_flags }))
}

pub fn run(
    request: &Request,
    driver_stub: bool,
    words: &[OsString],
    output: &Output,
) -> Result<u8> {
    let mut environment = Environment::new(&select(request, output)?)?;
    if driver_stub {
        environment = environment.with_driver_stub()?;
    }
    report(&environment, output);
    become_command(environment.command(&words[0]).args(&words[1..])).or_else(|error| {
        let status = if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { NOT_STARTED };
        let tool = words[0].to_str().and_then(|name| environment.home().toolkit().tool(name).err());
        let lack = tool.filter(|lack| status == NOT_FOUND && lack.kind() == ErrorKind::NotFound);
        output.fail(&lack.unwrap_or(Error::io("run", Path::new(&words[0]), error)));
        Ok(status)
    })
}

/// Replaces this process, so that signals and the exit status are the command's own.
#[cfg(unix)]
fn become_command(command: &mut Command) -> io::Result<u8> {
    Err(std::os::unix::process::CommandExt::exec(command))
}

#[cfg(not(unix))]
fn become_command(command: &mut Command) -> io::Result<u8> {
    std::process::exit(command.status()?.code().unwrap_or(1))
}

fn select(request: &Request, output: &Output) -> Result<Toolkit> {
    request.find().inspect(|toolkit| output.warnings(toolkit.trail().warnings()))
}

fn report(environment: &Environment, output: &Output) {
    environment.notes().iter().for_each(|note| output.note(note));
    environment.warnings().iter().for_each(|warning| output.warn(warning));
}
