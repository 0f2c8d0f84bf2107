//! The ways of learning where CUDA might be, one to a file, and the order they are asked in.

mod conda;
mod driver;
mod hpc_sdk;
mod loader;
mod managed;
pub mod nix;
mod nvcc;
mod path_files;
mod place;
pub mod python;
mod python_need;
mod reads;
mod variables;
mod venv;
mod well_known;
mod wheels;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use cudascout_base::files::Identity;
use cudascout_base::{
    Error, PathProblem, Reason, Result, Source, Step, System, Trail, Verdict, Via, distinct, files,
    vars,
};
use cudascout_catalog as catalog;

pub use self::conda::is_environment as is_conda_environment;
pub use self::managed::{layers as managed_layers, locked_root};
pub use self::path_files::{AddedFolder, added_by_path_files};
pub use self::place::layouts_around_library;
use self::python::Python;
pub use self::python::is_tool_environment;
pub use self::python_need::PythonNeed;
use self::reads::Reads;
pub use self::venv::VenvSettings;
pub use self::wheels::site_packages_of;
use crate::settings::{Options, Settings};
use crate::site::{Layout, Site};

type Finder = fn(&Search, &mut Leads);

/// The order for most requests.
const ORDER: &[Finder] = &[
    variables::library_path,
    wheels::find,
    conda::find,
    nix::find,
    variables::roots,
    nvcc::from_variables,
    nvcc::on_path,
    loader::find,
    managed::find,
    well_known::find,
];

/// For compiling, `NVCC` and `CUDACXX` come first. The wheels of a Python that is merely on `PATH`
/// come after the nvcc on `PATH`, so that they do not beat a toolkit from `module load`.
const ORDER_TO_COMPILE: &[Finder] = &[
    nvcc::from_variables,
    variables::library_path,
    wheels::of_chosen_environment,
    conda::find,
    nix::find,
    variables::roots,
    nvcc::on_path,
    wheels::of_python_on_path,
    loader::find,
    managed::find,
    well_known::find,
];

/// A locked toolkit is the same for everyone, so it borrows from nothing that merely happens to be here.
const ORDER_WHEN_LOCKED: &[Finder] = &[managed::locked, wheels::of_named_environment];

/// The lists of each source, and the home folder, which a path may start with as `~`.
fn all_reads() -> impl Iterator<Item = &'static Reads> {
    const READS: &[Reads] = &[
        variables::LIBRARY_PATH,
        variables::ROOTS,
        python::READS,
        conda::READS,
        nvcc::READS,
        loader::READS,
        managed::READS,
        well_known::READS,
        Reads { live: &["HOME", "USERPROFILE"], ..Reads::NOTHING },
    ];
    READS.iter().chain(&nix::READS)
}

/// See [`Reads::recorded`].
pub fn recorded_variables() -> Vec<&'static str> {
    distinct(all_reads().flat_map(|reads| reads.recorded).copied())
}

/// See [`Reads::pointers`]. Those of components, such as `CUDNN_PATH`, count too.
pub fn pointer_variables() -> impl Iterator<Item = &'static str> {
    let of_components = catalog::components().filter_map(|component| component.variable);
    all_reads().flat_map(|reads| reads.pointers).copied().chain(of_components)
}

/// What one source found.
pub struct Leads {
    system: Arc<System>,
    pub sites: Vec<Arc<Site>>,
    pub trail: Trail,
}

impl Leads {
    fn add(&mut self, source: Source, via: &Via, layout: Layout) {
        self.sites.push(Arc::new(Site::new(&self.system, source, via.clone(), layout)));
    }

    fn note_empty(&mut self, source: Source, reason: Reason) {
        self.trail.push(Step::new(Verdict::Empty, source, reason));
    }

    /// Says so if a file that the source reads is too large for that.
    fn check_size(&mut self, source: Source, path: &Path) {
        if let Err(error) = files::check_size(path, files::LARGEST_TEXT) {
            self.trail
                .push(Step::new(Verdict::Warning, source, Reason::Defect(error.into())).at(path));
        }
    }

    fn warn(&mut self, source: Source, name: &'static str, path: &Path, problem: PathProblem) {
        let reason = Reason::BadVariable { name, problem };
        self.trail.push(Step::new(Verdict::Warning, source, reason).at(path));
    }
}

/// One request's view of the machine. Each source is asked when it is first needed.
pub struct Search {
    /// The machine as the sources see it: with only the variables that they declare, and under a
    /// home, as those were when it was made.
    pub system: Arc<System>,
    /// The machine as it is.
    pub actual: System,
    pub is_replay: bool,
    pub settings: Settings,
    sources: Vec<(Finder, OnceLock<Leads>)>,
    python: OnceLock<(Option<Python>, Trail)>,
    components: OnceLock<Leads>,
    driver: OnceLock<Leads>,
}

impl Search {
    pub fn new(actual: System, replayed: Option<&System>, settings: Settings) -> Result<Self> {
        let declared = all_reads().flat_map(|reads| reads.recorded.iter().chain(reads.live));
        let system =
            replayed.unwrap_or(&actual).keeping(declared.copied().chain(pointer_variables()));
        if let Some(sysroot) = system.sysroot().filter(|sysroot| !sysroot.is_dir()) {
            return Err(Error::invalid(format!(
                "the sysroot {} is not a folder",
                sysroot.display()
            )));
        }
        let order = match settings.lock {
            Some(_) => ORDER_WHEN_LOCKED,
            None if settings.compiles() => ORDER_TO_COMPILE,
            None => ORDER,
        };
        let mut search = Self {
            system: Arc::new(system),
            actual,
            is_replay: replayed.is_some(),
            settings,
            sources: order.iter().map(|finder| (*finder, OnceLock::new())).collect(),
            python: OnceLock::new(),
            components: OnceLock::new(),
            driver: OnceLock::new(),
        };
        if let Some(named) = &search.settings.python {
            search.python = (Some(Python::named(&search.system, named)?), Trail::default()).into();
        }
        if let Some(pin) = &search.settings.pin {
            let mut pinned = search.ask(|_, _| ());
            variables::pin(&mut pinned, pin)?;
            search.sources = vec![(|_, _| (), pinned.into())];
        }
        Ok(search)
    }

    /// What each source finds, in order.
    pub fn leads(&self) -> impl Iterator<Item = &Leads> {
        self.sources.iter().enumerate().map(|(index, (finder, leads))| {
            leads.get_or_init(|| {
                let mut leads = self.ask(*finder);
                let earlier = self.sources[..index].iter().filter_map(|(_, earlier)| earlier.get());
                self.drop_known(&mut leads.sites, earlier.flat_map(|earlier| &earlier.sites));
                leads
            })
        })
    }

    /// Every site, in order: those of the sources, then those of the components' own variables.
    pub fn sites(&self) -> impl Iterator<Item = &Arc<Site>> {
        let own = std::iter::once_with(|| self.components());
        self.leads().chain(own).flat_map(|leads| &leads.sites)
    }

    /// The sites that variables such as `CUDNN_PATH` name.
    pub fn components(&self) -> &Leads {
        self.components.get_or_init(|| self.ask(variables::of_components))
    }

    pub fn driver(&self) -> &Leads {
        self.driver.get_or_init(|| self.ask(driver::find))
    }

    /// The options that would make this search.
    pub fn options(&self) -> Options {
        self.settings.options(&self.system)
    }

    /// The version that pyenv's shims led to, which may depend on the current directory.
    pub fn pyenv_version(&self) -> Option<&std::ffi::OsStr> {
        let python = self.python().0.as_ref()?;
        let Via::Path(program) = &python.via else { return None };
        program.parent()?.ends_with("shims").then(|| python.prefix.file_name())?
    }

    pub fn python(&self) -> &(Option<Python>, Trail) {
        self.python.get_or_init(|| Python::of_environment(&self.system))
    }

    pub fn is_python_chosen_by_user(&self) -> bool {
        let Some(python) = &self.python().0 else { return false };
        let is_it = |other: &Python| {
            files::real_or_same(&other.prefix) == files::real_or_same(&python.prefix)
        };
        let is_active = Python::of_environment(&self.system)
            .0
            .is_some_and(|active| !active.is_incidental && is_it(&active));
        let Some(named) = &self.settings.python else { return is_active };
        // `run` hands a project's environment on in a variable, which does not make it the user's choice.
        let is_projects =
            self.settings.project.as_ref().and_then(|project| project.python.as_ref())
                == Some(&named.value);
        is_active || matches!(named.via, Via::Flag(_)) || !is_projects
    }

    /// What the packages of the Python environment need. For compiling, a Python that is merely on `PATH` has no say.
    pub fn python_need(&self) -> Option<PythonNeed> {
        let python = self
            .python()
            .0
            .as_ref()
            .filter(|python| !(python.is_incidental && self.settings.compiles()))?;
        PythonNeed::in_sites(&Vec::from_iter(python.sites.iter().map(|(site, _)| site.as_path())))
    }

    /// `PYTHONPATH`, unless the running interpreter has taken in as much of it as it will.
    pub fn python_path(&self) -> Vec<PathBuf> {
        match (self.system.interpreter(), &self.settings.python) {
            (Some(_), None) => Vec::new(),
            _ => self.system.search_path(vars::PYTHONPATH),
        }
    }

    fn ask(&self, finder: Finder) -> Leads {
        let system = Arc::clone(&self.system);
        let mut leads = Leads { system, sites: Vec::new(), trail: Trail::default() };
        finder(self, &mut leads);
        leads
    }

    /// A place that several sources lead to belongs to the first.
    fn drop_known<'a>(
        &self,
        sites: &mut Vec<Arc<Site>>,
        earlier: impl Iterator<Item = &'a Arc<Site>>,
    ) {
        let earlier: Vec<_> = earlier.collect();
        if sites.is_empty() || sites.len() + earlier.len() == 1 {
            return;
        }
        let real_trees = |site: &Arc<Site>| -> Vec<Identity> {
            let trees = site.layout.trees.iter().map(|tree| self.system.reachable(tree.clone()));
            trees.filter_map(|tree| Some(Identity::of(&tree, &tree.metadata().ok()?))).collect()
        };
        let mut known: std::collections::HashSet<_> =
            earlier.into_iter().flat_map(real_trees).collect();
        sites.retain(|site| {
            let before = known.len();
            known.extend(real_trees(site));
            known.len() > before
        });
    }
}
