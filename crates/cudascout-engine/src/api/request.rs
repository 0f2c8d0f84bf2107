use std::path::Path;
use std::sync::Arc;

use cudascout_base::{Error, Requirement, Result, System, storage, vars};
use cudascout_catalog::{self as catalog, Entry, Kind, Tie};

use super::survey::Survey;
use super::toolkit::Toolkit;
use crate::project::LockedPlatform;
use crate::replay;
use crate::select::{self, Found};
use crate::settings::{Asker, Given, Options, Settings, project_folder};
use crate::sources::Search;

/// What a program wants of CUDA.
///
/// The user's `CUDASCOUT_CUDA` and `CUDASCOUT_NEED` add to it. `CUDASCOUT_TOOLKIT` and
/// `CUDASCOUT_PYTHON` apply unless the request names its own. So does the project file that
/// `CUDASCOUT_PROJECT` names, where no variable says otherwise.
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
    asker: Asker,
    system: Option<System>,
}

impl Request {
    /// A request that any CUDA meets.
    pub fn new() -> Self {
        Self::default()
    }

    /// Allows only these releases: `12`, `12.4` or `>=12.4,<13`. Several calls all apply.
    ///
    /// A release is compared as far as it is written, so `<=12` allows 12.9.
    pub fn cuda(mut self, requirement: &str) -> Result<Self> {
        self.options.cuda.intersect(&requirement.parse()?);
        Ok(self)
    }

    /// Requires a component, such as `cublas` or `nvcc`. Only a need makes the search pass over
    /// an installation for what it lacks. An unknown name is reported by the search.
    pub fn need(mut self, component: impl Into<String>) -> Self {
        self.options.need.push(component.into());
        self
    }

    /// Searches this folder and nothing else, bar the driver. Several calls add up, in order.
    ///
    /// It may be a toolkit's root, a virtual environment, a conda prefix, or a folder in one.
    pub fn toolkit(mut self, folder: impl AsRef<Path>) -> Self {
        self.options.toolkit.push(folder.as_ref().to_owned());
        self
    }

    /// Takes the wheels of this interpreter, or of this environment folder.
    pub fn python(mut self, python: impl AsRef<Path>) -> Self {
        self.options.python = Some(python.as_ref().to_owned());
        self
    }

    /// Selects for compiling: the first installation that can get an nvcc, else the first.
    /// Unlike `need("nvcc")`, it does not fail where there is no compiler.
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

    /// Finds one file. Unlike [`Toolkit::locate`], it finds the driver where there is no toolkit.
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

    /// Loads one library, as [`Toolkit::load`] does. The driver loads where there is no toolkit.
    ///
    /// # Safety
    ///
    /// As for [`Toolkit::load`].
    #[cfg(feature = "load")]
    pub unsafe fn load(&self, name: &str) -> Result<crate::Library> {
        let toolkit = self.toolkit_for(catalog::lookup(Kind::Lib, name)?)?;
        // SAFETY: the caller's promise is the same.
        unsafe { toolkit.load(name) }
    }

    fn search(&self) -> Result<Arc<Search>> {
        let actual = self.machine()?;
        let settings = Settings::new(&self.options, self.compiles, self.asker, &actual)?;
        let pinned_home =
            settings.pin.iter().flat_map(|pin| &pin.value).find_map(|path| storage::home_at(path));
        if let Some(home) = &pinned_home
            && let Some(Given { via, .. }) = settings.pin.as_ref().filter(|pin| pin.value.len() > 1)
        {
            return Err(Error::invalid(format!(
                "{via} names the home {} among other folders; a home can only be pinned alone",
                home.display()
            )));
        }
        let mut options = self.options.clone();
        if pinned_home.is_some() {
            options.toolkit.clear();
        }
        let search = match replay::rewind(&actual, pinned_home, options.python.is_some())? {
            Some((mut before, compiled)) => {
                // Under a home for CUDA 12, asking for `>=12.4` means both; asking for 13 means just 13.
                let recorded = before.text_var(vars::CUDA).and_then(|text| text.parse().ok());
                if recorded.is_some_and(|recorded| options.cuda.excludes(&recorded)) {
                    before = before.without_var(vars::CUDA);
                }
                let settings =
                    Settings::new(&options, self.compiles || compiled, self.asker, &before)?;
                Search::new(actual, Some(&before), settings)?
            }
            None => Search::new(actual, None, settings)?,
        };
        Ok(Arc::new(search))
    }
}

/// What the front ends ask of a [`Request`].
/// These methods serve cudascout's own crates, and are not part of the public API.
#[doc(hidden)]
impl Request {
    /// A request for these options. As in the builder, releases and needs add to the variables'.
    pub fn of(mut options: Options, mut system: System) -> Self {
        system = options.target.take().into_iter().fold(system, System::with_target);
        system = options.sysroot.take().into_iter().fold(system, System::with_sysroot);
        Self { options, system: Some(system), ..Self::default() }
    }

    /// The same, but each option replaces its variable, as on the command line.
    pub fn overriding_variables(options: Options, mut system: System) -> Self {
        // Emptying a variable, unlike unsetting it, also keeps a home's record from restoring it.
        if !options.cuda.is_any() {
            system = system.with_var(vars::CUDA, "");
        }
        if !options.need.is_empty() {
            system = system.with_var(vars::NEED, "");
        }
        Self { asker: Asker::Command, ..Self::of(options, system) }
    }

    /// The toolkit to ask for `entry`.
    pub fn toolkit_for(&self, entry: Entry) -> Result<Toolkit> {
        let search = self.search()?;
        if entry.tie == Tie::Driver {
            return Ok(Toolkit::new(select::driver_alone(&search)));
        }
        select::select(&search)
            .map(Toolkit::new)
            .map_err(|error| error.within(format_args!("no {entry}")))
    }

    /// The folder of the project file, if the request names one.
    pub fn project_folder(&self) -> Result<Option<std::path::PathBuf>> {
        project_folder(&self.options, &self.machine()?)
    }

    /// The packages that the project's lock holds the search to, installed or not.
    pub fn locked(&self) -> Result<Option<LockedPlatform>> {
        self.search()?.settings.lock.clone().transpose()
    }

    /// The releases that its options or the variable allow, whatever the project does.
    pub fn stated_cuda(&self) -> Result<Requirement> {
        Ok(Settings::new(&self.options, false, self.asker, &self.machine()?)?.stated.cuda)
    }

    /// The same request, but for a toolkit that may lack anything.
    pub fn without_needs(&self) -> Result<Request> {
        let options = Options { need: Vec::new(), ..self.options.clone() };
        // A blank list replaces the project's too.
        let system = Some(self.machine()?.with_var(vars::NEED, ","));
        Ok(Self { options, system, ..self.clone() })
    }

    /// The same request, outside any project.
    pub fn without_project(&self) -> Result<Request> {
        let options = Options { project: None, ..self.options.clone() };
        Ok(Self {
            options,
            system: Some(self.machine()?.with_var(vars::PROJECT, "")),
            ..self.clone()
        })
    }

    /// The machine that the request is for.
    pub fn machine(&self) -> Result<System> {
        self.system.clone().map_or_else(System::current, Ok)
    }
}
