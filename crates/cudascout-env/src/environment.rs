use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use cudascout_base::{Error, Os, Result, Source, System, Version, storage, vars};
use cudascout_catalog::{self as catalog, Kind, arch};
use cudascout_engine::prelude::*;
use cudascout_engine::{Request, Setting, Toolkit};
use cudascout_home::host_compiler::{self, HostChoice};

use crate::home::Home;
use crate::shell::Shell;

const XLA_FLAG: &str = "--xla_gpu_cuda_data_dir=";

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

    /// The same, with the cache and the scheduler in front of nvcc. `cudascout` is the command that
    /// provides them, with any words that must come before its arguments. Only Linux has this.
    pub fn with_cache(toolkit: &Toolkit, cudascout: &[OsString]) -> Result<Self> {
        let home = Home::new(toolkit)?;
        let lack = match home.0.nvcc() {
            None => Some("the toolkit has no nvcc"),
            Some(_) => (toolkit.system().host().os() != Os::Linux).then_some("it needs Linux"),
        };
        if let Some(lack) = lack {
            let mut environment = Self::around(home, toolkit)?;
            environment.warnings.push(format!("the cache is not used: {lack}"));
            return Ok(environment);
        }
        let words: Option<Vec<_>> = cudascout.iter().map(|word| word.to_str()).collect();
        let wrapper =
            words.and_then(|words| shlex::try_join(words.into_iter().chain(["wrap"])).ok());
        let unfit = || Error::unsupported(format!("a script cannot start {cudascout:?}"));

        let mut environment = Self::around(Home(home.0.cached()?), toolkit)?;
        environment.set(vars::WRAPPER, wrapper.ok_or_else(unfit)?);
        environment.set(vars::CACHE, "1");
        Ok(environment)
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
        let hiding = |path: &PathBuf| {
            format!("{} is your own, and stays in place of the toolkit's", path.display())
        };
        environment.notes.extend(environment.home.0.users_files().iter().map(hiding));
        environment.warnings.extend(other_major_than_packages(toolkit));
        // A script under `run --driver-stub` may well call `run` again.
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

    /// Puts `ours` first in a path list, in place of the entries of any home.
    fn prepend(&mut self, name: &'static str, ours: impl IntoIterator<Item = PathBuf>) {
        let system = self.system();
        let theirs = system.var(name).into_iter().flat_map(|list| system.split_paths(list));
        let is_ours =
            |entry: &Path| storage::home_around(entry).is_some() || storage::is_in_compiler(entry);
        let theirs = theirs.filter(|entry| !is_ours(Path::new(entry)));
        let list = system.join_paths(ours.into_iter().chain(theirs.map(PathBuf::from)));
        self.set(name, list);
    }

    fn append(&mut self, name: &'static str, folder: &Path) {
        let list = self.changes.get(name).cloned().flatten().unwrap_or_default();
        if !self.system().split_paths(&list).any(|entry| entry == folder) {
            let list = self.system().join_paths([list.as_os_str(), folder.as_os_str()]);
            self.set(name, list);
        }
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
        self.prepend("PATH", [home.path().join("bin")]);
        if self.system().target().os() == Os::Windows {
            self.prepend(vars::CUDA_LIBRARY_PATH, [home.link_folder()]);
            self.prepend("LIB", [home.link_folder()]);
            return self.prepend("INCLUDE", home.include_folders());
        }
        self.prepend(vars::CUDA_LIBRARY_PATH, [home.path().to_owned()]);
        self.prepend("CPATH", [home.path().join("include")]);
        self.prepend("LIBRARY_PATH", [home.link_folder()].into_iter().chain(home.stub_folder()));
        self.prepend("PKG_CONFIG_PATH", [home.link_folder().join("pkgconfig")]);
        self.prepend("LD_LIBRARY_PATH", [home.load_folder()]);
        // As on NixOS, the driver may be in a known folder that the loader does not search.
        let unreached = self.driver().filter(|driver| driver.source() == Source::System);
        if let Some(folder) = unreached.as_ref().and_then(|driver| driver.path().parent()) {
            self.append("LD_LIBRARY_PATH", folder);
        }
    }

    fn set_xla_flag(&mut self) {
        let flags = self.system().var("XLA_FLAGS").unwrap_or_default().to_string_lossy();
        // A value that is no flag names a file of flags, which is the user's to edit.
        if !flags.trim().is_empty() && !flags.trim_start().starts_with('-') {
            return;
        }
        let Some(home) = self.home.path().to_str() else { return };
        let quoted = match home.contains([' ', '\t', '\n', '"', '\'']) {
            true => format!("\"{}\"", home.replace('\\', "\\\\").replace('"', "\\\"")),
            false => home.to_owned(),
        };
        let flags = format!("{} {XLA_FLAG}{quoted}", without_flag(&flags, XLA_FLAG));
        self.set("XLA_FLAGS", flags.trim_start());
    }

    /// The project's GPUs, as CMake and PyTorch take them, unless the user has named any.
    fn set_architectures(&mut self) {
        let Some(project) = self.home.toolkit().project() else { return };
        if arch::VARIABLES.iter().all(|name| self.system().text_var(name).is_none()) {
            for (name, list) in arch::for_build_systems(&project.arch) {
                self.set(name, list);
            }
        }
    }

    fn set_compiler(&mut self) {
        if let Some(nvcc) = self.home.0.nvcc() {
            return vars::COMPILERS.into_iter().for_each(|name| self.set(name, &nvcc));
        }
        let is_in_home = |path: &PathBuf| storage::home_around(path).is_some();
        for name in vars::COMPILERS {
            if self.system().path_var(name).is_some_and(|nvcc| is_in_home(&nvcc)) {
                self.changes.insert(name, None);
            }
        }
        let named = vars::COMPILERS.iter().filter_map(|name| self.system().path_var(name));
        let Some(other) =
            named.chain(self.system().programs("nvcc")).find(|nvcc| !is_in_home(nvcc))
        else {
            return;
        };
        let release = self.home.toolkit().cuda();
        let theirs =
            Request::new().system(System::new(self.system().host())).toolkit(&other).find();
        if release.is_some() && theirs.is_ok_and(|theirs| theirs.cuda() == release) {
            return;
        }
        let hint = self.home.toolkit().install_hint(catalog::entry(Kind::Tool, "nvcc"));
        self.warnings.push(format!(
            "the selected CUDA {} has no compiler, so builds would use {} of another release; \
             select a toolkit that has one with `--need nvcc`, or {}",
            release.map_or("toolkit".to_owned(), |release| release.to_string()),
            other.display(),
            hint.unwrap_or_default(),
        ));
    }

    fn set_host_compiler(&mut self) {
        let toolkit = self.home.toolkit().clone();
        let choice = if self.home.0.nvcc().is_some() {
            HostChoice::of(&toolkit)
        } else {
            HostChoice::Default
        };
        self.forget_earlier_host_compiler();
        match &choice {
            HostChoice::Substitute { path, reason } => {
                self.notes.push(format!("{reason}, so the host compiler is {}", path.display()));
                self.set(host_compiler::CHOSEN, path);
                // Last, so that it supplies `c++` and `ar` only where the system has none.
                if let Some(programs) = path.parent().filter(|_| storage::is_in_compiler(path)) {
                    self.append("PATH", programs);
                }
            }
            HostChoice::Unsupported { reason, package } => {
                self.warnings.push(format!("{reason}; install one that fits: {package}"));
            }
            _ => {}
        }
        // The tools take no quotes or `~`.
        for name in host_compiler::VARIABLES {
            let tidy = self
                .system()
                .path_var(name)
                .filter(|tidy| Some(tidy.as_os_str()) != self.system().var(name));
            tidy.into_iter().for_each(|tidy| self.set(name, tidy));
        }
        let Some(compiler) = choice.path() else { return };
        // `CUDAHOSTCXX` outranks even CMake's command line, so the user's choice is not copied there.
        let is_stated = matches!(choice, HostChoice::Stated(_));
        for name in
            host_compiler::VARIABLES.into_iter().filter(|name| !is_stated || *name == "NVCC_CCBIN")
        {
            if self.current(name).is_none() {
                self.set(name, compiler);
            }
        }
        // Before CUDA 12.6, nvcc read only its flags.
        let nvcc = toolkit.pick(catalog::entry(Kind::Tool, "nvcc")).and_then(|nvcc| nvcc.cuda());
        let flags = self.current(host_compiler::FLAGS).unwrap_or_default();
        if nvcc < Some(Version::new(&[12, 6])) && !host_compiler::names_host_compiler(&flags) {
            self.set(
                host_compiler::FLAGS,
                format!("{flags} {}", ccbin_flag(compiler)).trim_start(),
            );
        }
    }

    /// The choice for another home's toolkit may not suit this one.
    fn forget_earlier_host_compiler(&mut self) {
        let Some(earlier) = self.system().path_var(host_compiler::CHOSEN) else { return };
        for name in host_compiler::VARIABLES.into_iter().chain([host_compiler::CHOSEN]) {
            if self.system().path_var(name).as_ref() == Some(&earlier) {
                self.changes.insert(name, None);
            }
        }
        let flags = self.current(host_compiler::FLAGS).unwrap_or_default();
        if let Some(rest) = flags.strip_suffix(&ccbin_flag(&earlier)).map(str::trim_end) {
            self.changes.insert(host_compiler::FLAGS, (!rest.is_empty()).then(|| rest.into()));
        }
    }

    /// The variable with the changes so far.
    fn current(&self, name: &str) -> Option<String> {
        let value = self.changes.get(name).map_or(self.system().var(name), Option::as_deref);
        value.map(|value| value.to_string_lossy().into_owned())
    }
}

fn ccbin_flag(compiler: &Path) -> String {
    let path = compiler.display().to_string();
    if path.contains(' ') { format!("-ccbin=\"{path}\"") } else { format!("-ccbin={path}") }
}

/// XLA's flags less `flag` and its value, which may be quoted.
fn without_flag(flags: &str, flag: &str) -> String {
    let Some((before, value)) = flags.split_once(flag) else { return flags.trim().to_owned() };
    let end = match value.chars().next() {
        Some(quote @ ('"' | '\'')) => {
            let mut closings = value.match_indices(quote).skip(1);
            closings.find(|(at, _)| !value[..*at].ends_with('\\')).map(|(at, _)| at + 1)
        }
        _ => value.find(char::is_whitespace),
    };
    without_flag(&format!("{} {}", before.trim(), value[end.unwrap_or(value.len())..].trim()), flag)
}

/// What is built with this toolkit would be loaded beside the packages of the Python environment.
fn other_major_than_packages(toolkit: &Toolkit) -> Option<String> {
    let ours = toolkit.cuda().filter(|_| toolkit.anchor().source() != Source::Wheels)?;
    let wheels = toolkit.trail().steps().iter().filter(|step| step.source() == Source::Wheels);
    let (place, theirs) = wheels
        .filter_map(|step| step.path().zip(step.cuda()))
        .find(|(_, theirs)| theirs.major() != ours.major())?;
    Some(format!(
        "the packages in {} are for CUDA {major}, but the selected toolkit is {ours}; to keep to theirs, add `--cuda {major}`",
        place.display(),
        major = theirs.major()
    ))
}
