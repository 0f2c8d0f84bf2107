//! The settings of a search, combined from the request, the environment variables and the project
//! file.

mod options;
mod project;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use cudascout_base::{Error, Requirement, Result, System, Via, files, vars};
use cudascout_catalog::{self as catalog, Entry, Kind};

pub use self::options::{Options, Setting};
pub use self::project::folder as project_folder;
use crate::project::{LockedPlatform, Project};

/// Whether a search for CUDA was started by a program or by the user's command. This decides how
/// its options combine with the environment variables.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Requester {
    /// A program or a build script. Its requirements add to those in the user's variables.
    #[default]
    Program,
    /// The user, on the command line. An option replaces the matching variable and the project
    /// file's value.
    Command,
}

/// A request combined with the user's environment variables and the project file.
#[derive(Clone)]
pub struct Settings {
    pub cuda: Requirement,
    pub needs: Vec<Entry>,
    /// The only folders to search, from `--toolkit` or `CUDASCOUT_TOOLKIT`.
    pub pin: Option<Given<Vec<PathBuf>>>,
    pub python: Option<Given<PathBuf>>,
    /// Whether to prefer an installation that has or can borrow an nvcc, without requiring one.
    pub prefers_compiler: bool,
    pub requester: Requester,
    pub project: Option<Project>,
    /// The packages that the project's lock file restricts the search to, or the error that makes
    /// the lock file unusable.
    pub lock: Option<Result<LockedPlatform>>,
    /// The settings from the command's options and the environment variables only. The values from
    /// `cudascout.toml` are left out, since a later search reads that file again.
    pub stated: Options,
}

impl Settings {
    /// Combines `options` with the user's environment variables and the project file.
    pub fn new(
        options: &Options,
        prefers_compiler: bool,
        requester: Requester,
        system: &System,
    ) -> Result<Self> {
        let mut cuda = options.cuda.clone();
        if let Some(text) = system.text_var(vars::CUDA) {
            let from_variable =
                text.parse().map_err(|error: Error| error.prefixed_with(vars::CUDA))?;
            if cuda.excludes(&from_variable) {
                return Err(Error::not_found(format!(
                    "CUDA {cuda} is required, but {} is {from_variable}",
                    vars::CUDA
                ))
                .with_help(format!("unset {}", vars::CUDA)));
            }
            cuda.intersect(&from_variable);
        }
        let mut needs = catalog::lookup_needs(&options.need.join(","))?;
        let listed = system.text_var(vars::NEED).unwrap_or_default();
        needs.extend(
            catalog::lookup_needs(&listed).map_err(|error| error.prefixed_with(vars::NEED))?,
        );
        needs.sort_by_key(|need| need.key());
        needs.dedup();

        let pin = match options.toolkit.as_slice() {
            [] => system
                .var(vars::TOOLKIT)
                .map(|list| (system.parse_user_paths(list), Via::Variable(vars::TOOLKIT))),
            pin => Some((
                pin.iter().map(|path| files::absolute(path)).collect(),
                Via::Flag(Setting::Toolkit.flag()),
            )),
        };
        let pin = pin.filter(|pin| !pin.0.is_empty()).map(|(value, via)| Given { value, via });
        let python = given_python(options, system)?;
        let (project, lock, stated) = Default::default();
        let mut settings =
            Self { cuda, needs, pin, python, prefers_compiler, requester, project, lock, stated };
        let folder = project::folder(options, system)?;
        settings.stated = Options { project: folder.clone(), ..settings.options(system) };
        if let Some(folder) = folder {
            settings.apply_project(Project::read(&folder, system)?, system)?;
        }
        Ok(settings)
    }

    /// Returns options that would give these settings on `system` without relying on `CUDASCOUT_*`
    /// variables.
    pub fn options(&self, system: &System) -> Options {
        Options {
            cuda: self.cuda.clone(),
            need: self.needs.iter().map(|need| need.need_name().to_owned()).collect(),
            toolkit: self.pin.iter().flat_map(|pin| pin.value.clone()).collect(),
            python: self.python.as_ref().map(|python| python.value.clone()),
            target: system.is_cross().then(|| system.target()),
            sysroot: system.sysroot().map(Path::to_owned),
            project: self.stated.project.clone(),
        }
    }

    /// Formats a setting the way this request's user would have to give it: as `--cuda 12` on the
    /// command line, or as `CUDASCOUT_CUDA=12` for a program such as Cargo, which has no such
    /// option.
    pub fn format_setting(&self, setting: Setting, value: impl Display) -> String {
        match setting.variable() {
            Some(variable) if self.requester == Requester::Program => format!("{variable}={value}"),
            _ => format!("{} {value}", setting.flag()),
        }
    }

    pub fn compiles(&self) -> bool {
        self.prefers_compiler || self.needs.contains(&catalog::entry(Kind::Tool, "nvcc"))
    }
}

/// A setting's value, such as a toolkit folder, and the flag or variable that gave it, such as
/// `--toolkit`.
#[derive(Clone)]
pub struct Given<T> {
    pub value: T,
    pub via: Via,
}

fn given_python(options: &Options, system: &System) -> Result<Option<Given<PathBuf>>> {
    let (path, via) = match (&options.python, system.path_var(vars::PYTHON)) {
        (Some(path), _) => (path.clone(), Via::Flag(Setting::Python.flag())),
        (None, Some(path)) => (path, Via::Variable(vars::PYTHON)),
        (None, None) => return Ok(None),
    };
    let value = match system.on_path(&path) {
        Some(program) => program,
        None if path.is_absolute() || options.python.is_some() => {
            let program = path.with_file_name(system.program_name(files::name_of(&path)));
            files::absolute(if !path.exists() && program.exists() { &program } else { &path })
        }
        None => {
            return Err(Error::invalid(format!("{} ({via}) is a relative path", path.display())));
        }
    };
    Ok(Some(Given { value, via }))
}
