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

/// The variables that point every tool at one toolkit's [`Home`].
///
/// They keep the user's own entries, and replace those of any other home. Applying them a second
/// time changes nothing.
#[derive(Clone, Debug)]
pub struct Environment {
    home: Home,
    /// `None` unsets a variable.
    changes: BTreeMap<&'static str, Option<OsString>>,
    notes: Vec<String>,
    warnings: Vec<String>,
}

impl Environment {
    /// Makes the toolkit's home, and works out the variables from those that it was selected with.
    pub fn new(toolkit: &Toolkit) -> Result<Self> {
        Self::around(Home::new(toolkit)?, toolkit)
    }

    fn around(home: Home, toolkit: &Toolkit) -> Result<Self> {
        // glibc's loader splits its path at `;` too.
        let is_in_path = |separator: &char| home.path().to_string_lossy().contains(*separator);
        if let Some(separator) =
            [toolkit.system().path_separator(), ';'].into_iter().find(is_in_path)
        {
            let message = format!(
                "a search path cannot hold {}, which has a `{separator}`",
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
        let hiding = |path: &PathBuf| {
            format!("{} is your own, and stays in place of the toolkit's", path.display())
        };
        environment.notes.extend(environment.home.0.users_files().iter().map(hiding));
        environment.warnings.extend(other_major_than_packages(toolkit));
        // A script under `run --rpath` or `--driver-stub` may well call `run` again.
        if toolkit
            .system()
            .search_path("LD_RUN_PATH")
            .iter()
            .any(|entry| storage::home_around(entry).is_some())
        {
            environment = environment.with_rpath();
        }
        let is_stubs =
            |entry: &PathBuf| entry.ends_with("stubs") && storage::home_around(entry).is_some();
        if toolkit.system().search_path("LD_LIBRARY_PATH").iter().any(is_stubs) {
            return environment.with_driver_stub();
        }
        Ok(environment)
    }

    /// Lets programs that link to the driver start where there is none. Each call into the driver
    /// then fails with `CUDA_ERROR_STUB_LIBRARY`. A real driver is never hidden.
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

    /// Makes GNU's linkers put the home in the `RUNPATH` of what they link, unless the build gives one
    /// of its own. Such a program starts without these variables, for as long as the home is there.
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

    /// The home that the variables point at.
    pub fn home(&self) -> &Home {
        &self.home
    }

    /// Each variable to change, and its value. `None` means to unset it, which only undoes what
    /// another home's environment set.
    pub fn vars(&self) -> impl Iterator<Item = (&str, Option<&OsStr>)> {
        self.changes.iter().map(|(name, value)| (*name, value.as_deref()))
    }

    /// Choices that the user should hear of, such as another host compiler.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// What will make a build fail, and what to do about it.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Gives a command these variables.
    pub fn apply<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        self.vars().fold(command, |command, (name, value)| match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        })
    }

    /// A command with these variables. On Windows, as in a shell, it may name a `.cmd` or `.bat`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let (system, program) = (self.system(), program.as_ref());
        let script =
            program.to_str().filter(|_| system.host().os() == Os::Windows).and_then(|name| {
                let folders =
                    [self.home.path().join("bin")].into_iter().chain(system.search_path("PATH"));
                let mut files = folders.flat_map(|folder| {
                    ["exe", "cmd", "bat"].map(|end| folder.join(format!("{name}.{end}")))
                });
                files.find(|file| file.is_file())
            });
        let mut command = Command::new(script.as_deref().map_or(program, Path::as_os_str));
        self.apply(&mut command);
        command
    }

    /// The lines that set these variables in a shell. A value that it cannot express is an error.
    pub fn script(&self, shell: Shell) -> Result<Vec<u8>> {
        if shell == Shell::CMake {
            return self.toolchain_file();
        }
        self.vars().try_fold(Vec::new(), |script, (name, value)| {
            Ok([script, shell.line(name, value)?].concat())
        })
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
        // An option may have overridden its variable, which a nested cudascout would still obey.
        let options = home.toolkit().stated_options();
        for setting in Setting::ALL {
            if let Some(name) = setting.variable().filter(|name| self.system().has_var(name)) {
                let value = options.value(setting, self.system());
                self.changes.insert(name, Some(value).filter(|value| !value.is_empty()));
            }
        }
        // Set to nothing, it keeps a nested cudascout from finding the project that this one passed over.
        if let Some(project) =
            options.project.clone().or(self.system().has_var(vars::PROJECT).then(PathBuf::new))
        {
            self.set(vars::PROJECT, project);
        }
        self.set_search_paths();
    }

    /// The variable with the changes so far.
    fn current(&self, name: &str) -> Option<String> {
        let value = self.changes.get(name).map_or(self.system().var(name), Option::as_deref);
        value.map(|value| value.to_string_lossy().into_owned())
    }
}

/// What is built with this toolkit would be loaded beside the packages of the Python environment.
fn other_major_than_packages(toolkit: &Toolkit) -> Option<String> {
    let ours = toolkit.cuda().filter(|_| toolkit.anchor().source() != Source::Wheels)?;
    let steps = toolkit.trail().steps().iter().filter(|step| step.source() == Source::Wheels);
    let of_wheels = steps.filter_map(|step| {
        Some((format!("the packages in {} are", step.path()?.display()), step.cuda()?.major()))
    });
    let of_package = toolkit.python_need().map(|need| (format!("{} is", need.package), need.major));
    let (subject, major) = of_wheels.chain(of_package).find(|(_, major)| *major != ours.major())?;
    let remedy = match toolkit.project() {
        Some(project) if project.cuda.allows(Some(Version::new(&[major]))) == Some(false) => {
            format!("run `cudascout pin {major}`")
        }
        _ => format!("add `--cuda {major}`"),
    };
    Some(format!(
        "{subject} for CUDA {major}, but the selected toolkit is {ours}; to keep to theirs, {remedy}"
    ))
}
