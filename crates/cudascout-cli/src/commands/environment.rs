//! `home` and `env`, and the variables that `run` shares with `env`.

use std::path::Path;

use cudascout_base::{Error, Result, vars};
use cudascout_catalog::compat::parse_gpus;
use cudascout_engine::{Request, Toolkit};
use cudascout_env::{Environment, Home, Shell};
use cudascout_home::NixSetup;
use cudascout_nvcc::find_project_folder;
use serde_json::{Map, json};

use crate::Process;
use crate::args::BuildOptions;
use crate::output::Output;
use crate::{json, remote};

pub fn home(request: &Request, output: &Output) -> Result<()> {
    let toolkit = request.find()?;
    output.warnings(toolkit.trail().warnings());
    output.path_result(Home::new(&toolkit)?.path())
}

pub fn env(
    request: &Request,
    shell: Option<&str>,
    build_options: &BuildOptions,
    process: &Process,
    output: &Output,
) -> Result<()> {
    if shell.is_some_and(|shell| shell.trim().eq_ignore_ascii_case("nix")) {
        return for_nix(request, output);
    }
    // `SHELL` is ignored: it names the login shell, which need not be the one that runs the script.
    let default_shell = if cfg!(windows) { Shell::PowerShell } else { Shell::Bash };
    let shell = shell.map_or(Ok(default_shell), str::parse)?;
    let environment =
        environment(request, &request.find()?, build_options, false, process, output)?;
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

/// Returns the environment for `run` and `env`, after printing its notes and warnings.
pub(super) fn environment(
    request: &Request,
    toolkit: &Toolkit,
    build_options: &BuildOptions,
    driver_stub: bool,
    process: &Process,
    output: &Output,
) -> Result<Environment> {
    output.warnings(toolkit.trail().warnings());
    let (system, project) = (toolkit.system(), toolkit.project());
    // An option overrides a variable, which overrides the project file.
    let is_portable = build_options.portable
        || system
            .bool_var(vars::PORTABLE)
            .unwrap_or(project.is_some_and(|project| project.portable));
    let only_arch = build_options.only_arch.clone().or(system.text_var(vars::ONLY_ARCH));
    let is_cache_implied = is_portable
        || only_arch.is_some()
        || system.text_var(vars::REMOTE).is_some()
        || project.is_some_and(|project| project.cache);
    let mut environment = match build_options.ask_for_cache()
        || system.bool_var(vars::CACHE).unwrap_or(is_cache_implied)
    {
        true => Environment::with_cache(toolkit, &process.program)?,
        false => Environment::new(toolkit)?,
    };
    if has_cache(&environment) {
        remote::check_settings(system)?;
        if is_portable {
            environment = environment.portable(&find_project_folder(Path::new("."), system));
        }
        if let Some(list) = only_arch {
            let setting =
                if build_options.only_arch.is_some() { "--only-arch" } else { vars::ONLY_ARCH };
            let gpus =
                gpus_in(&list, request, process).map_err(|error| error.prefixed_with(setting))?;
            environment = environment.only_for_gpus(&gpus)?;
            // Inside another `run`, the note has been printed already, unless this command names
            // its own GPUs.
            if build_options.only_arch.is_some() || !system.has_var(vars::JOURNAL) {
                let names = Vec::from_iter(gpus.iter().map(|gpu| format!("sm_{gpu}"))).join(", ");
                output.note(format_args!("this build is only for {names}: do not ship it, and do not reuse its build folder for other GPUs"));
            }
        }
    }
    environment = environment.touch_sources_if_toolkit_changed(Path::new("."));
    if system.is_on(vars::OFFLINE) {
        environment = environment.offline();
    }
    if build_options.rpath {
        environment = environment.with_rpath();
    }
    if driver_stub {
        environment = environment.with_driver_stub()?;
    }
    environment.notes().iter().for_each(|note| output.note(note));
    environment.warnings().iter().for_each(|warning| output.warn(warning));
    Ok(environment)
}

pub(super) fn has_cache(environment: &Environment) -> bool {
    environment.vars().any(|(name, _)| name == vars::WRAPPER)
}

/// Parses the value of `--only-arch`. `native` means this machine's GPUs.
fn gpus_in(list: &str, request: &Request, process: &Process) -> Result<Vec<u32>> {
    if !list.trim().eq_ignore_ascii_case("native") {
        return parse_gpus(list);
    }
    let gpus = process.hardware(request)?.compute_capabilities();
    if gpus.is_empty() {
        let help = "name the GPUs that the build is for, as in 86".to_owned();
        return Err(Error::not_found("`native` needs a GPU, and none was found").with_help(help));
    }
    Ok(gpus)
}
