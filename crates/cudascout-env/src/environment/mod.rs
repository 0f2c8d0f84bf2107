//! The environment variables of `env` and `run`. Each submodule sets one group of them.

mod cache;
mod cmake;
mod compilers;
mod frameworks;
mod rebuilds;
mod search_paths;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use cudascout_base::{Error, Os, Result, Source, System, Version, storage, vars};
use cudascout_catalog::{self as catalog, Kind};
use cudascout_engine::{Setting, Toolkit};

use crate::home::Home;
use crate::shell::Shell;

/// The environment variables that point every build tool at one toolkit's [`Home`].
///
/// In lists such as `PATH`, the user's own entries are kept, and those of any other home are
/// replaced. Applying the variables a second time changes nothing.
#[derive(Clone, Debug)]
pub struct Environment {
    home: Home,
    /// The new value of each variable. `None` unsets the variable.
    changes: BTreeMap<&'static str, Option<OsString>>,
    notes: Vec<String>,
    warnings: Vec<String>,
}

impl Environment {
    /// Creates the toolkit's home, and works out the new variables from the environment that the
    /// toolkit was selected in.
    pub fn new(toolkit: &Toolkit) -> Result<Self> {
        Self::for_home(Home::new(toolkit)?, toolkit)
    }

    fn for_home(home: Home, toolkit: &Toolkit) -> Result<Self> {
        // glibc's loader splits `LD_LIBRARY_PATH` at `;` as well as at `:`.
        let is_in_path = |separator: &char| home.path().to_string_lossy().contains(*separator);
        if let Some(separator) =
            [toolkit.system().path_separator(), ';'].into_iter().find(is_in_path)
        {
            let message = format!(
                "cannot put {} on a search path, because it contains the separator `{separator}`",
                home.path().display()
            );
            return Err(Error::unsupported(message)
                .with_help(format!("set {} to another folder", vars::DIR)));
        }
        let mut environment =
            Self { home, changes: BTreeMap::new(), notes: Vec::new(), warnings: Vec::new() };
        environment.point_at_home();
        environment.set_xla_flag();
        environment.set_compiler();
        environment.set_host_compiler();
        environment.set_architectures();
        environment.set_cudarc_version();
        environment.set_wheel_caches();
        let note_users_file = |path: &PathBuf| {
            format!(
                "{} is your own addition or edit, so it is kept instead of the toolkit's copy",
                path.display()
            )
        };
        environment.notes.extend(environment.home.0.users_files().iter().map(note_users_file));
        environment.warnings.extend(major_mismatch_warning(toolkit));
        // A script under `run --rpath` or `--driver-stub` may call `run` again, and the nested call
        // must keep those modes.
        if toolkit
            .system()
            .search_path("LD_RUN_PATH")
            .iter()
            .any(|entry| storage::home_containing(entry).is_some())
        {
            environment = environment.with_rpath();
        }
        let is_stubs =
            |entry: &PathBuf| entry.ends_with("stubs") && storage::home_containing(entry).is_some();
        if toolkit.system().search_path("LD_LIBRARY_PATH").iter().any(is_stubs) {
            return environment.with_driver_stub();
        }
        Ok(environment)
    }

    /// Lets programs that link to the driver start on a machine without one. Each call into the
    /// driver then fails with `CUDA_ERROR_STUB_LIBRARY`. If a real driver is installed, it is used
    /// instead.
    pub fn with_driver_stub(mut self) -> Result<Self> {
        if let Some(driver) = self.driver() {
            self.notes
                .push(format!("the driver in {} is used, not the stub", driver.path().display()));
            return Ok(self);
        }
        let stubs = self.home.0.stub_folder()?;
        self.append("LD_LIBRARY_PATH", &stubs);
        Ok(self)
    }

    /// Makes GNU ld add the home to the `RUNPATH` of what it links, unless the build sets its own
    /// rpath. Such a program starts without these variables, for as long as the home exists.
    pub fn with_rpath(mut self) -> Self {
        match self.system().target().os() {
            Os::Linux => self.prepend("LD_RUN_PATH", [self.home.0.load_folder()]),
            _ => self.warnings.push(
                "only Linux has an rpath; `cudascout bundle` puts the DLLs beside a program"
                    .to_owned(),
            ),
        }
        self
    }

    /// Returns the home that the variables point at.
    pub fn home(&self) -> &Home {
        &self.home
    }

    /// Returns each variable to change, with its new value. `None` means to unset the variable,
    /// usually because another home's environment set it.
    pub fn vars(&self) -> impl Iterator<Item = (&str, Option<&OsStr>)> {
        self.changes.iter().map(|(name, value)| (*name, value.as_deref()))
    }

    /// Returns messages about choices that the user should know of, such as a different host
    /// compiler.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Returns messages about problems that may make a build fail, and what to do about them.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Sets these variables on `command`.
    pub fn apply<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        self.vars().fold(command, |command, (name, value)| match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        })
    }

    /// Returns a command that runs `program` with these variables. On Windows, as in a shell,
    /// `program` may be a `.cmd` or `.bat` file without its extension.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let (system, program) = (self.system(), program.as_ref());
        let script =
            program.to_str().filter(|_| system.host().os() == Os::Windows).and_then(|name| {
                let folders =
                    [self.home.path().join("bin")].into_iter().chain(system.search_path("PATH"));
                let mut files = folders.flat_map(|folder| {
                    ["exe", "cmd", "bat"]
                        .map(|extension| folder.join(format!("{name}.{extension}")))
                });
                files.find(|file| file.is_file())
            });
        let mut command = Command::new(script.as_deref().map_or(program, Path::as_os_str));
        self.apply(&mut command);
        command
    }

    /// Returns a script that sets these variables in `shell`. Fails if the shell's syntax cannot
    /// express a value.
    pub fn script(&self, shell: Shell) -> Result<Vec<u8>> {
        if shell == Shell::CMake {
            return self.toolchain_file();
        }
        let mut script = Vec::new();
        for (name, value) in self.vars() {
            script.extend(shell.line(name, value)?);
        }
        Ok(script)
    }

    fn system(&self) -> &System {
        self.home.toolkit().system()
    }

    fn driver(&self) -> Option<cudascout::Found> {
        self.home.toolkit().pick(catalog::entry(Kind::Lib, "cuda"))
    }

    fn set(&mut self, name: &'static str, value: impl Into<OsString>) {
        self.changes.insert(name, Some(value.into()));
    }

    fn point_at_home(&mut self) {
        let home = self.home.0.clone();
        for name in vars::ROOTS {
            self.set(name, home.path());
        }
        self.set(vars::REQUEST, home.record());
        // A command-line option may have overridden its environment variable. The variable is
        // updated too, or a nested cudascout would obey the old value.
        let options = home.toolkit().stated_options();
        for setting in Setting::ALL {
            if let Some(name) = setting.variable().filter(|name| self.system().has_var(name)) {
                let value = options.value(setting, self.system());
                self.changes.insert(name, Some(value).filter(|value| !value.is_empty()));
            }
        }
        // An empty `CUDASCOUT_PROJECT` keeps a nested cudascout from finding a project that this
        // one ignored.
        if let Some(project) =
            options.project.clone().or(self.system().has_var(vars::PROJECT).then(PathBuf::new))
        {
            self.set(vars::PROJECT, project);
        }
        self.set_search_paths();
    }

    /// Returns a variable's value, taking the changes so far into account.
    fn current(&self, name: &str) -> Option<String> {
        let value = self.changes.get(name).map_or(self.system().var(name), Option::as_deref);
        value.map(|value| value.to_string_lossy().into_owned())
    }
}

/// Returns a warning if the Python environment's packages are for another CUDA major than the
/// toolkit. What the toolkit builds would be loaded into one process with them.
fn major_mismatch_warning(toolkit: &Toolkit) -> Option<String> {
    let selected = toolkit.cuda().filter(|_| toolkit.anchor().source() != Source::Wheels)?;
    let steps = toolkit.trail().steps().iter().filter(|step| step.source() == Source::Wheels);
    let of_wheels = steps.filter_map(|step| {
        Some((format!("the packages in {} are", step.path()?.display()), step.cuda()?.major()))
    });
    let of_package = toolkit.python_need().map(|need| (format!("{} is", need.package), need.major));
    let (subject, major) =
        of_wheels.chain(of_package).find(|(_, major)| *major != selected.major())?;
    let remedy = match toolkit.project() {
        Some(project) if project.cuda.allows(Some(Version::new(&[major]))) == Some(false) => {
            format!("run `cudascout pin {major}`")
        }
        _ => format!("add `--cuda {major}`"),
    };
    Some(format!(
        "{subject} for CUDA {major}, but the selected toolkit is {selected}; \
         to use CUDA {major}, {remedy}"
    ))
}
