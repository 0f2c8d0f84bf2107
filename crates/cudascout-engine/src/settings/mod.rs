//! What a search is asked for.

mod options;
mod project;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use cudascout_base::{Error, Requirement, Result, System, Via, files, vars};
use cudascout_catalog::{self as catalog, Entry, Kind};

pub use self::options::{Options, Setting};
pub use self::project::folder as project_folder;
use crate::project::{LockedPlatform, Project};

/// Who is asking.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Asker {
    /// A program or a build script. What it asks for adds to what its user does.
    #[default]
    Program,
    /// The user, on the command line. An option replaces its variable, and the project's key.
    Command,
}

/// A request, with the user's variables and the project applied.
#[derive(Clone)]
pub struct Settings {
    pub cuda: Requirement,
    pub needs: Vec<Entry>,
    pub pin: Option<Given<Vec<PathBuf>>>,
    pub python: Option<Given<PathBuf>>,
    /// The anchor should be one that can get an nvcc, though none is needed outright.
    pub prefers_compiler: bool,
    pub asker: Asker,
    pub project: Option<Project>,
    /// The packages that the project's lock holds the search to, or why it cannot be used.
    pub lock: Option<Result<LockedPlatform>>,
    /// What the options and variables ask for, less the project file's values, which a later search
    /// reads afresh.
    pub stated: Options,
}

impl Settings {
    /// Applies the user's variables to what a program asks for.
    pub fn new(
        options: &Options,
        prefers_compiler: bool,
        asker: Asker,
        system: &System,
    ) -> Result<Self> {
        let mut cuda = options.cuda.clone();
        if let Some(text) = system.text_var(vars::CUDA) {
            let users = text.parse().map_err(|error: Error| error.within(vars::CUDA))?;
            if cuda.excludes(&users) {
                return Err(Error::not_found(format!(
                    "CUDA {cuda} is required, but {} is {users}",
                    vars::CUDA
                ))
                .with_help(format!("unset {}", vars::CUDA)));
            }
            cuda.intersect(&users);
        }
        let mut needs = catalog::lookup_needs(&options.need.join(","))?;
        let listed = system.text_var(vars::NEED).unwrap_or_default();
        needs.extend(catalog::lookup_needs(&listed).map_err(|error| error.within(vars::NEED))?);
        needs.sort_by_key(|need| need.key());
        needs.dedup();

        let pin = match options.toolkit.as_slice() {
            [] => system
                .var(vars::TOOLKIT)
                .map(|list| (system.typed_paths(list), Via::Variable(vars::TOOLKIT))),
            pin => Some((
                pin.iter().map(|path| files::absolute(path)).collect(),
                Via::Flag(Setting::Toolkit.flag()),
            )),
        };
        let pin = pin.filter(|pin| !pin.0.is_empty()).map(|(value, via)| Given { value, via });
        let python = given_python(options, system)?;
        let (project, lock, stated) = Default::default();
        let mut settings =
            Self { cuda, needs, pin, python, prefers_compiler, asker, project, lock, stated };
        let folder = project::folder(options, system)?;
        settings.stated = Options { project: folder.clone(), ..settings.options(system) };
        if let Some(folder) = folder {
            settings.follow(Project::read(&folder, system)?, system)?;
        }
        Ok(settings)
    }

    /// The options that ask for all of this on `system`, with no help from variables.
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

    /// A setting with a value, as the asker's user would give it. Cargo, for one, has no `--cuda`.
    pub fn spell(&self, setting: Setting, value: impl Display) -> String {
        match setting.variable().filter(|_| self.asker == Asker::Program) {
            Some(variable) => format!("{variable}={value}"),
            None => format!("{} {value}", setting.flag()),
        }
    }

    pub fn compiles(&self) -> bool {
        self.prefers_compiler || self.needs.contains(&catalog::entry(Kind::Tool, "nvcc"))
    }
}

/// A value, and the option or variable that gave it.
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
    let program = path.to_str().filter(|_| path.components().count() == 1);
    let value = match program.and_then(|name| system.programs(name).next()) {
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
