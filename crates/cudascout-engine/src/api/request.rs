use std::path::{Path, PathBuf};
use std::sync::Arc;

use cudascout_base::files::{self, absolute};
use cudascout_base::prelude::*;
use cudascout_base::{Error, Requirement, Result, System, storage, vars};
use cudascout_catalog::{self as catalog, Entry, Kind, Tie};

use super::survey::Survey;
use super::toolkit::{Toolkit, ToolkitExt};
use crate::replay;
use crate::select::{self, Found};
use crate::settings::{Given, Settings};
use crate::sources::Search;

/// What a program wants of CUDA.
///
/// The user's `CUDASCOUT_CUDA` and `CUDASCOUT_NEED` add to it. `CUDASCOUT_TOOLKIT` and
/// `CUDASCOUT_PYTHON` apply unless the request names its own.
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
    cuda: Requirement,
    needs: Vec<String>,
    pin: Vec<PathBuf>,
    python: Option<PathBuf>,
    compiles: bool,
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
        self.cuda.intersect(&requirement.parse()?);
        Ok(self)
    }

    /// Requires a component, such as `cublas` or `nvcc`. Only a need makes the search pass over
    /// an installation for what it lacks. An unknown name is reported by the search.
    pub fn need(mut self, component: impl Into<String>) -> Self {
        self.needs.push(component.into());
        self
    }

    /// Searches this folder and nothing else, bar the driver. Several calls add up, in order.
    ///
    /// It may be a toolkit's root, a virtual environment, a conda prefix, or a folder in one.
    pub fn toolkit(mut self, folder: impl AsRef<Path>) -> Self {
        self.pin.push(folder.as_ref().to_owned());
        self
    }

    /// Takes the wheels of this interpreter, or of this environment folder.
    pub fn python(self, python: impl AsRef<Path>) -> Self {
        Self { python: Some(python.as_ref().to_owned()), ..self }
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
        let settings = self.settings(&actual)?;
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
        let pin = if pinned_home.is_some() { Vec::new() } else { self.pin.clone() };
        let search = match replay::rewind(&actual, pinned_home, self.python.is_some())? {
            Some((mut before, compiled)) => {
                // The request narrows the home's, unless it asks for another release outright.
                let recorded = before.text_var(vars::CUDA).and_then(|text| text.parse().ok());
                if recorded.is_some_and(|recorded| self.cuda.excludes(&recorded)) {
                    before = before.without_var(vars::CUDA);
                }
                let replayed = Self { pin, compiles: self.compiles || compiled, ..self.clone() };
                let settings = replayed.settings(&before)?;
                Search::new(before, settings, Some(actual))?
            }
            None => Search::new(actual, settings, None)?,
        };
        Ok(Arc::new(search))
    }

    fn settings(&self, system: &System) -> Result<Settings> {
        let mut cuda = self.cuda.clone();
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
        let mut needs = parse_needs(&self.needs.join(","))?;
        let listed = system.text_var(vars::NEED).unwrap_or_default();
        needs.extend(parse_needs(&listed).map_err(|error| error.within(vars::NEED))?);
        needs.sort_by_key(|need| need.key());
        needs.dedup();

        let pin = match self.pin.as_slice() {
            [] => system.var(vars::TOOLKIT).map(|list| (system.typed_paths(list), vars::TOOLKIT)),
            pin => Some((pin.iter().map(|path| absolute(path)).collect(), "--toolkit")),
        };
        let pin = pin.filter(|pin| !pin.0.is_empty()).map(|(value, via)| Given { value, via });
        Ok(Settings {
            cuda,
            needs,
            pin,
            python: self.stated_python(system)?,
            prefers_compiler: self.compiles,
        })
    }

    fn stated_python(&self, system: &System) -> Result<Option<Given<PathBuf>>> {
        let (path, via) = match (&self.python, system.path_var(vars::PYTHON)) {
            (Some(path), _) => (path.clone(), "--python"),
            (None, Some(path)) => (path, vars::PYTHON),
            (None, None) => return Ok(None),
        };
        let program = path.to_str().filter(|_| path.components().count() == 1);
        let value = match program.and_then(|name| system.programs(name).next()) {
            Some(program) => program,
            None if path.is_absolute() || self.python.is_some() => {
                let program = path.with_file_name(system.program_name(files::name_of(&path)));
                absolute(if !path.exists() && program.exists() { &program } else { &path })
            }
            None => {
                return Err(Error::invalid(format!(
                    "{} ({via}) is a relative path",
                    path.display()
                )));
            }
        };
        Ok(Some(Given { value, via }))
    }
}

fn parse_needs(list: &str) -> Result<Vec<Entry>> {
    let names =
        list.split([',', ';', ' ', '\t', '\n', '"', '\'']).filter(|name| !name.trim().is_empty());
    names.map(catalog::lookup_need).collect()
}

/// What the front ends ask of a [`Request`].
pub trait RequestExt {
    /// The toolkit to ask for `entry`.
    fn toolkit_for(&self, entry: Entry) -> Result<Toolkit>;

    /// The machine that the request is for.
    fn machine(&self) -> Result<System>;
}

impl RequestExt for Request {
    fn toolkit_for(&self, entry: Entry) -> Result<Toolkit> {
        let search = self.search()?;
        if entry.tie == Tie::Driver {
            return Ok(Toolkit::new(select::driver_alone(&search)));
        }
        select::select(&search)
            .map(Toolkit::new)
            .map_err(|error| error.within(format_args!("no {entry}")))
    }

    fn machine(&self) -> Result<System> {
        self.system.clone().map_or_else(System::current, Ok)
    }
}
