use std::path::Path;
use std::sync::Arc;

use cudascout_base::{Error, Requirement, Result, System, storage, vars};
use cudascout_catalog::{self as catalog, Entry, Kind, Tie};

use super::survey::Survey;
use super::toolkit::Toolkit;
use crate::project::LockedPlatform;
use crate::replay;
use crate::select::{self, Found};
use crate::settings::{Given, Options, Requester, Settings, project_folder};
use crate::sources::Search;

/// A description of the CUDA that a program needs. [`Request::find`] searches the machine for it.
///
/// The user's environment variables apply too. `CUDASCOUT_CUDA` and `CUDASCOUT_NEED` add
/// constraints to the request. `CUDASCOUT_TOOLKIT` and `CUDASCOUT_PYTHON` apply unless the request
/// names its own toolkit or Python. The project file that `CUDASCOUT_PROJECT` names supplies the
/// settings that no variable gives.
///
/// ```
/// match cudascout::Request::new().cuda(">=12.4")?.need("cublas").find() {
///     Ok(toolkit) => println!("{}", toolkit.header("cublas")?.path().display()),
///     Err(error) => println!("{error}"), // what was tried, and what to do
/// }
/// # Ok::<(), cudascout::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Request {
    options: Options,
    compiles: bool,
    requester: Requester,
    system: Option<System>,
}

impl Request {
    /// Creates a request that any CUDA satisfies.
    pub fn new() -> Self {
        Self::default()
    }

    /// Allows only these releases: `12`, `12.4` or `>=12.4,<13`. Several calls all apply.
    ///
    /// Only as many numbers are compared as the bound has, so `<=12` allows 12.9.
    pub fn cuda(mut self, requirement: &str) -> Result<Self> {
        self.options.cuda.intersect(&requirement.parse()?);
        Ok(self)
    }

    /// Requires a component, such as `cublas` or `nvcc`. The search skips an installation that
    /// neither has the component nor can borrow it from another of the same CUDA major. Components
    /// that are not required never cause a skip. An unknown name is reported by the search, not by
    /// this call.
    pub fn need(mut self, component: impl Into<String>) -> Self {
        self.options.need.push(component.into());
        self
    }

    /// Limits the search to this folder. Only the driver is still looked for elsewhere. Several
    /// calls add more folders, which are searched in order.
    ///
    /// The folder may be a toolkit's root, a virtual environment, a conda prefix, or a subfolder of
    /// one of these.
    pub fn toolkit(mut self, folder: impl AsRef<Path>) -> Self {
        self.options.toolkit.push(folder.as_ref().to_owned());
        self
    }

    /// Searches the wheels of this Python interpreter or environment folder, in place of the active
    /// environment's.
    pub fn python(mut self, python: impl AsRef<Path>) -> Self {
        self.options.python = Some(python.as_ref().to_owned());
        self
    }

    /// Prefers the first installation that has an nvcc or can borrow one. Unlike `need("nvcc")`,
    /// this does not fail if there is no compiler: the first matching installation is then
    /// selected.
    pub fn for_compiling(self) -> Self {
        Self { compiles: true, ..self }
    }

    /// Searches this machine in place of [`System::current`].
    pub fn system(self, system: System) -> Self {
        Self { system: Some(system), ..self }
    }

    /// Selects the toolkit. This reads files; it starts no process, and loads and writes nothing.
    pub fn find(&self) -> Result<Toolkit> {
        select::select(&self.search()?).map(Toolkit::new)
    }

    /// Lists every installation on the machine.
    pub fn survey(&self) -> Result<Survey> {
        Ok(Survey::new(self.search()?))
    }

    /// Finds one file. Unlike [`Toolkit::locate`], this can find the driver on a machine that has
    /// no toolkit.
    ///
    /// ```
    /// use cudascout::{ErrorKind, Kind, Request};
    ///
    /// let error = Request::new().locate(Kind::Lib, "cublass").unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::InvalidInput);
    /// assert_eq!(error.help(), Some("did you mean `cublas`?"));
    /// ```
    pub fn locate(&self, kind: Kind, name: &str) -> Result<Found> {
        let entry = catalog::lookup(kind, name)?;
        self.toolkit_for(entry)?.locate_entry(entry)
    }

    /// Loads one library, as [`Toolkit::load`] does. The driver can be loaded even on a machine
    /// that has no toolkit.
    ///
    /// # Safety
    ///
    /// Loading runs the initialisers of the files that were found, which must be sound to run.
    #[cfg(feature = "load")]
    pub unsafe fn load(&self, name: &str) -> Result<crate::Library> {
        let toolkit = self.toolkit_for(catalog::lookup(Kind::Lib, name)?)?;
        // SAFETY: `Toolkit::load` has the same safety contract as this function.
        unsafe { toolkit.load(name) }
    }

    /// Prepares the search. If a home (a generated `CUDA_HOME`) is named as the toolkit or is in
    /// the environment, the search replays the request that produced it.
    fn search(&self) -> Result<Arc<Search>> {
        let actual = self.machine()?;
        let settings = Settings::new(&self.options, self.compiles, self.requester, &actual)?;
        let pinned_home =
            settings.pin.iter().flat_map(|pin| &pin.value).find_map(|path| storage::home_at(path));
        if let Some(home) = &pinned_home
            && let Some(Given { via, .. }) = settings.pin.as_ref().filter(|pin| pin.value.len() > 1)
        {
            return Err(Error::invalid(format!(
                "{via} names {} among other folders; that is a CUDA_HOME that cudascout generated, \
                 which must be the only folder in the list",
                home.display()
            )));
        }
        let mut options = self.options.clone();
        if pinned_home.is_some() {
            options.toolkit.clear();
        }
        let search = match replay::replayed_system(&actual, pinned_home, options.python.is_some())?
        {
            Some((mut replayed, was_for_compiling)) => {
                // The new request combines with the recorded one unless they contradict each other.
                // Under a home for CUDA 12, `>=12.4` means `12,>=12.4`, but `13` means just 13.
                let recorded = replayed.text_var(vars::CUDA).and_then(|text| text.parse().ok());
                if recorded.is_some_and(|recorded| options.cuda.excludes(&recorded)) {
                    replayed = replayed.without_var(vars::CUDA);
                }
                let settings = Settings::new(
                    &options,
                    self.compiles || was_for_compiling,
                    self.requester,
                    &replayed,
                )?;
                Search::new(actual, Some(&replayed), settings)?
            }
            None => Search::new(actual, None, settings)?,
        };
        Ok(Arc::new(search))
    }
}

/// Constructors and queries for the front ends: the command, build scripts and the Python package.
///
/// These methods are for cudascout's own crates, and are not part of the public API.
#[doc(hidden)]
impl Request {
    /// Creates a request from `options`. As with the builder methods, its CUDA requirement and
    /// components add to those in `CUDASCOUT_CUDA` and `CUDASCOUT_NEED`.
    pub fn of(mut options: Options, mut system: System) -> Self {
        if let Some(target) = options.target.take() {
            system = system.with_target(target);
        }
        if let Some(sysroot) = options.sysroot.take() {
            system = system.with_sysroot(sysroot);
        }
        Self { options, system: Some(system), ..Self::default() }
    }

    /// Creates a request in which each option replaces its environment variable, as on the command
    /// line.
    pub fn overriding_variables(options: Options, mut system: System) -> Self {
        // Set the variable to an empty value: if it were unset, replaying a home's recorded request
        // would restore it.
        if !options.cuda.is_any() {
            system = system.with_var(vars::CUDA, "");
        }
        if !options.need.is_empty() {
            system = system.with_var(vars::NEED, "");
        }
        Self { requester: Requester::Command, ..Self::of(options, system) }
    }

    /// Selects the toolkit in which to look for `entry`. A driver library needs no toolkit, so an
    /// empty one is returned for it.
    pub fn toolkit_for(&self, entry: Entry) -> Result<Toolkit> {
        let search = self.search()?;
        if entry.tie == Tie::Driver {
            return Ok(Toolkit::new(select::driver_only(&search)));
        }
        select::select(&search)
            .map(Toolkit::new)
            .map_err(|error| error.prefixed_with(format_args!("no {entry}")))
    }

    /// Returns the folder of the project file, if the request names one.
    pub fn project_folder(&self) -> Result<Option<std::path::PathBuf>> {
        project_folder(&self.options, &self.machine()?)
    }

    /// Returns the packages that the project's lock file restricts the search to, whether or not
    /// they are installed.
    pub fn locked(&self) -> Result<Option<LockedPlatform>> {
        self.search()?.settings.lock.clone().transpose()
    }

    /// Returns the CUDA requirement from the options and `CUDASCOUT_CUDA`, ignoring the project
    /// file.
    pub fn stated_cuda(&self) -> Result<Requirement> {
        Ok(Settings::new(&self.options, false, self.requester, &self.machine()?)?.stated.cuda)
    }

    /// Returns a copy of the request that requires no components.
    pub fn without_needs(&self) -> Result<Request> {
        let options = Options { need: Vec::new(), ..self.options.clone() };
        // `,` is an empty list that still counts as set, so it overrides the project's `need` too.
        let system = Some(self.machine()?.with_var(vars::NEED, ","));
        Ok(Self { options, system, ..self.clone() })
    }

    /// Returns a copy of the request that ignores any project file.
    pub fn without_project(&self) -> Result<Request> {
        let options = Options { project: None, ..self.options.clone() };
        Ok(Self {
            options,
            system: Some(self.machine()?.with_var(vars::PROJECT, "")),
            ..self.clone()
        })
    }

    /// Returns the machine to search: the one given to [`Self::system`], or else the current one.
    pub fn machine(&self) -> Result<System> {
        self.system.clone().map_or_else(System::current, Ok)
    }
}
