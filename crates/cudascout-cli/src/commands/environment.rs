//! `home`, `env` and `run`.

use std::ffi::OsString;
use std::path::Path;

use cudascout_base::{Error, ErrorKind, Result, vars};
use cudascout_engine::prelude::*;
use cudascout_engine::{Request, Toolkit};
use cudascout_env::{Environment, Home, Shell};
use cudascout_home::{NixSetup, cmake};
use serde_json::{Map, json};

use crate::Process;
use crate::args::Extras;
use crate::exec::{NOT_FOUND, become_command, status_for};
use crate::json;
use crate::output::Output;

pub fn home(request: &Request, output: &Output) -> Result<()> {
    output.path_result(Home::new(&select(request, output)?)?.path())
}

pub fn env(
    request: &Request,
    shell: Option<&str>,
    extras: Extras,
    process: &Process,
    output: &Output,
) -> Result<()> {
    if shell.is_some_and(|shell| shell.trim().eq_ignore_ascii_case("nix")) {
        return for_nix(request, output);
    }
    // `SHELL` is no guide: it names the login shell, which need not be the one that runs a script.
    let usual = if cfg!(windows) { Shell::PowerShell } else { Shell::Bash };
    let shell = shell.map_or(Ok(usual), str::parse)?;
    let environment = environment(&select(request, output)?, extras, process)?;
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
    extras: Extras,
    words: &[OsString],
    process: &Process,
    output: &Output,
) -> Result<u8> {
    let mut environment = environment(&select(request, output)?, extras, process)?;
    if driver_stub {
        environment = environment.with_driver_stub()?;
    }
    report(&environment, output);
    warn_of_stale_build_folders(words, environment.home(), output);
    let mut command = environment.command(&words[0]);
    // `-v` is for the compiles of the build too.
    let system = request.machine()?;
    command.envs(
        [vars::LOG, vars::LOG_FILE].iter().filter_map(|name| Some((name, system.var(name)?))),
    );
    become_command(command.args(&words[1..])).or_else(|error| {
        let status = status_for(&error);
        let tool = words[0].to_str().and_then(|name| environment.home().toolkit().tool(name).err());
        let lack = tool.filter(|lack| status == NOT_FOUND && lack.kind() == ErrorKind::NotFound);
        output.fail(&lack.unwrap_or(Error::io("run", Path::new(&words[0]), error)));
        Ok(status)
    })
}

fn warn_of_stale_build_folders(words: &[OsString], home: &Home, output: &Output) {
    let program = Path::new(&words[0]).file_stem().unwrap_or_default();
    if !["cmake", "make", "ninja"].iter().any(|name| program == *name)
        || words.iter().any(|word| word == "--fresh")
    {
        return;
    }
    let named = words[1..].iter().filter_map(|word| Some(word.to_str()?.trim_start_matches("-B")));
    for folder in named.chain(["."]).filter(|folder| !folder.is_empty()) {
        if let Some(nvcc) = cmake::stale_nvcc(folder.as_ref(), home.path()) {
            return output.warn(format_args!(
                "CMake keeps to {} in `{folder}`; for the nvcc that is selected now, configure it with `--fresh`",
                nvcc.display()
            ));
        }
    }
}

/// The option beats the variable, which beats the project's file.
fn environment(toolkit: &Toolkit, extras: Extras, process: &Process) -> Result<Environment> {
    let system = toolkit.system();
    let by_variable = system.text_var(vars::CACHE).map(|_| system.is_on(vars::CACHE));
    let by_project = || toolkit.project().is_some_and(|project| project.cache);
    let environment = match extras.cache || by_variable.unwrap_or_else(by_project) {
        true => Environment::with_cache(toolkit, &process.program),
        false => Environment::new(toolkit),
    }?;
    Ok(if extras.rpath { environment.with_rpath() } else { environment })
}

fn select(request: &Request, output: &Output) -> Result<Toolkit> {
    request.find().inspect(|toolkit| output.warnings(toolkit.trail().warnings()))
}

fn report(environment: &Environment, output: &Output) {
    environment.notes().iter().for_each(|note| output.note(note));
    environment.warnings().iter().for_each(|warning| output.warn(warning));
}
