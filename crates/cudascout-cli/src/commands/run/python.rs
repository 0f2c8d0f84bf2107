//! The Python environment that a command will use, if that is not the active one.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cudascout_base::{System, files, vars};
use cudascout_catalog::arch;
use cudascout_engine::{PythonNeed, VenvSettings, is_conda_environment};
use cudascout_env::Environment;

/// The machine with that environment active, so that the search heeds its packages.
pub fn as_seen_by(command: &[OsString], system: System) -> System {
    let program = Path::new(&command[0]);
    let name = files::name_of(program);
    let environment = if program.file_stem().is_some_and(|stem| stem == "uv") {
        of_uv(&command[1..], &system)
    } else if ["python", "pip"].iter().any(|start| name.starts_with(start))
        && program.components().count() > 1
    {
        // Such as `.venv/bin/python`. Any other program there, such as Ninja, may only be a tool that was put there.
        files::absolute(program).ancestors().nth(2).map(Path::to_owned)
    } else {
        None
    };
    match environment {
        Some(prefix) if VenvSettings::exist_in(&prefix) => {
            system.with_var(vars::VIRTUAL_ENV, prefix)
        }
        Some(prefix) if is_conda_environment(&prefix) => {
            system.without_var(vars::VIRTUAL_ENV).with_var(vars::CONDA_PREFIX, prefix)
        }
        _ => system,
    }
}

/// Whether PyTorch's builder would fail in this command, for want of a GPU to take the architecture from.
pub fn lacks_architectures(command: &[OsString], environment: &Environment) -> bool {
    let (toolkit, program) = (environment.home().toolkit(), files::name_of(command[0].as_ref()));
    let is_stated = |name| {
        toolkit.system().text_var(name).is_some() || environment.vars().any(|(own, _)| own == name)
    };
    ["python", "pip", "uv"].iter().any(|start| program.starts_with(start))
        && !arch::VARIABLES.into_iter().any(is_stated)
        && toolkit.tool("nvcc").is_ok()
        && toolkit.lib("cuda").is_err()
        && toolkit.python_need().is_some_and(|need| need.package == PythonNeed::TORCH)
}

/// uv's project commands take the project's environment, and `uv pip` takes the nearest if none is active.
fn of_uv(arguments: &[OsString], system: &System) -> Option<PathBuf> {
    let args = uv_args(Vec::from_iter(arguments.iter().filter_map(|arg| arg.to_str())));
    let value_of = |flag: &str| {
        let joined = args.iter().find_map(|arg| arg.strip_prefix(flag)?.strip_prefix('='));
        joined.or_else(|| args.windows(2).find(|pair| pair[0] == flag).map(|pair| pair[1]))
    };
    let folders = ["--directory", "--project"].into_iter().filter_map(value_of);
    let start =
        files::absolute(&folders.fold(PathBuf::from("."), |start, folder| start.join(folder)));
    let action = args
        .iter()
        .find(|arg| ["run", "sync", "add", "remove", "pip", "tool", "build"].contains(arg))?;
    let is_active =
        [vars::VIRTUAL_ENV, vars::CONDA_PREFIX].iter().any(|name| system.var(name).is_some());
    let nearest = || {
        start
            .ancestors()
            .map(|folder| folder.join(".venv"))
            .find(|prefix| VenvSettings::exist_in(prefix))
            .filter(|_| !is_active)
    };

    let mut projects =
        start.ancestors().filter(|folder| folder.join("pyproject.toml").exists()).peekable();
    match *action {
        "tool" | "build" => None,
        _ if ["--active", "--isolated", "--system"].iter().any(|flag| args.contains(flag)) => None,
        _ if *action == "pip" || args.contains(&"--no-project") || projects.peek().is_none() => {
            nearest()
        }
        // The members of a workspace share the environment beside its lock.
        _ => {
            let own = *projects.peek()?;
            let root = projects.find(|folder| folder.join("uv.lock").exists()).unwrap_or(own);
            Some(root.join(system.path_var("UV_PROJECT_ENVIRONMENT").unwrap_or(".venv".into())))
        }
    }
}

/// In `uv run train.py --project x`, the arguments from `train.py` on are not uv's. An argument
/// after an option may be its value.
fn uv_args(mut args: Vec<&str>) -> Vec<&str> {
    let after_run = args.iter().position(|arg| *arg == "run").map_or(args.len(), |at| at + 1);
    let is_command = |&at: &usize| {
        let may_be_value = args[at - 1].starts_with('-')
            && !args[at - 1].contains('=')
            && !args[at].ends_with(".py");
        args[at] == "--" || !args[at].starts_with('-') && !may_be_value
    };
    args.truncate((after_run..args.len()).find(is_command).unwrap_or(args.len()));
    args
}
