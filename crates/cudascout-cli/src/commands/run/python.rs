//! Works out which Python environment a command will use, which may not be the active one.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cudascout_base::{System, files, vars};
use cudascout_catalog::arch;
use cudascout_engine::{PythonNeed, VenvSettings, is_conda_environment};
use cudascout_env::Environment;

/// Returns `system` with the command's Python environment activated, so that the search finds that
/// environment's packages.
pub fn with_environment_of(command: &[OsString], system: System) -> System {
    let program = Path::new(&command[0]);
    let name = files::name_of(program);
    let environment = if program.file_stem().is_some_and(|stem| stem == "uv") {
        uv_environment(&command[1..], &system)
    } else if ["python", "pip"].iter().any(|start| name.starts_with(start))
        && program.components().count() > 1
    {
        // A path such as `.venv/bin/python` implies its environment. Other programs in that folder,
        // such as Ninja, do not: they may just have been installed there.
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

/// Returns whether building a PyTorch extension in this command would fail, because no
/// architectures are set and there is no GPU to detect them from.
pub fn lacks_architectures(command: &[OsString], environment: &Environment) -> bool {
    let (toolkit, program) = (environment.home().toolkit(), files::name_of(command[0].as_ref()));
    let is_set = |name| {
        toolkit.system().text_var(name).is_some()
            || environment.vars().any(|(variable, _)| variable == name)
    };
    ["python", "pip", "uv"].iter().any(|start| program.starts_with(start))
        && !arch::VARIABLES.into_iter().any(is_set)
        && toolkit.tool("nvcc").is_ok()
        && toolkit.lib("cuda").is_err()
        && toolkit.python_need().is_some_and(|need| need.package == PythonNeed::TORCH)
}

/// Returns the environment that a uv command will use. Project commands use the project's, and `uv
/// pip` uses the nearest `.venv` if no environment is active.
fn uv_environment(arguments: &[OsString], system: &System) -> Option<PathBuf> {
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
        if is_active {
            return None;
        }
        start
            .ancestors()
            .map(|folder| folder.join(".venv"))
            .find(|prefix| VenvSettings::exist_in(prefix))
    };

    let mut projects =
        start.ancestors().filter(|folder| folder.join("pyproject.toml").exists()).peekable();
    match *action {
        "tool" | "build" => None,
        _ if ["--active", "--isolated", "--system"].iter().any(|flag| args.contains(flag)) => None,
        _ if *action == "pip" || args.contains(&"--no-project") || projects.peek().is_none() => {
            nearest()
        }
        // The members of a workspace share the environment beside its `uv.lock`.
        _ => {
            let nearest_project = *projects.peek()?;
            let root =
                projects.find(|folder| folder.join("uv.lock").exists()).unwrap_or(nearest_project);
            Some(root.join(system.path_var("UV_PROJECT_ENVIRONMENT").unwrap_or(".venv".into())))
        }
    }
}

/// Returns only uv's own arguments. In `uv run train.py --project x`, those from `train.py` on
/// belong to the script. An argument that follows an option is taken as its value, unless it ends
/// in `.py`.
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
