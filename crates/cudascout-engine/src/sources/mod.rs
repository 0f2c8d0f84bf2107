//! The *sources* of a search, and the order in which they are tried. A source is one way to find
//! CUDA, such as `CUDA_HOME` or the active conda environment. Each has its own file.

mod conda;
mod detect_layout;
mod driver;
mod hpc_sdk;
mod loader;
mod managed;
pub mod nix;
mod nvcc;
mod path_files;
pub mod python;
mod python_need;
mod reads;
mod variables;
mod venv;
mod well_known;
mod wheels;
mod windows_cudnn;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use cudascout_base::files::Identity;
use cudascout_base::{
    Error, PathProblem, Reason, Result, Source, Step, System, Trail, Verdict, Via, distinct, files,
    vars,
};
use cudascout_catalog as catalog;

pub use self::conda::is_environment as is_conda_environment;
pub use self::detect_layout::layouts_around_library;
pub use self::managed::{layers as managed_layers, locked_root};
pub use self::path_files::{AddedFolder, added_by_path_files};
use self::python::Python;
pub use self::python::is_tool_environment;
pub use self::python_need::PythonNeed;
use self::reads::Reads;
pub use self::venv::VenvSettings;
pub use self::wheels::site_packages_of;
use crate::settings::{Options, Settings};
use crate::site::{Layout, Site};

/// A function that tries one way of finding CUDA, such as conda or `CUDA_HOME`, and adds the
/// folders that it finds to the results.
type Finder = fn(&Search, &mut SourceResults);

/// The ways of finding CUDA, in the order that they are tried, for a request that neither compiles
/// nor has a lock file.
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

/// The ways of finding CUDA, in the order that they are tried for compiling. `NVCC` and `CUDACXX`
/// come first. The wheels of a Python that was only found on `PATH` come after the nvcc on `PATH`,
/// so that they do not override a toolkit from `module load`.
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

/// The ways of finding CUDA for a project with a lock file. Its toolkit must be the same on every
/// machine, so besides that toolkit only a Python environment that was named explicitly is
/// searched.
const ORDER_WHEN_LOCKED: &[Finder] = &[managed::locked, wheels::of_named_environment];

/// Returns the environment variables that each source declares, and those of the user's home
/// folder, which are needed to expand `~`.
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

/// Returns the variables that always get their recorded value when a request is replayed. See
/// [`Reads::recorded`].
pub fn recorded_variables() -> Vec<&'static str> {
    distinct(all_reads().flat_map(|reads| reads.recorded).copied())
}

/// Returns the variables that `cudascout env` may point at a generated `CUDA_HOME`, including
/// components' own, such as `CUDNN_PATH`. See [`Reads::pointers`].
pub fn pointer_variables() -> impl Iterator<Item = &'static str> {
    let of_components = catalog::components().filter_map(|component| component.variable);
    all_reads().flat_map(|reads| reads.pointers).copied().chain(of_components)
}

/// The folders that one way of finding CUDA, such as conda or `CUDA_HOME`, yielded, with notes and
/// warnings about those that it skipped.
pub struct SourceResults {
    system: Arc<System>,
    pub sites: Vec<Arc<Site>>,
    pub trail: Trail,
}

impl SourceResults {
    fn add(&mut self, source: Source, via: &Via, layout: Layout) {
        self.sites.push(Arc::new(Site::new(&self.system, source, via.clone(), layout)));
    }

    fn note_empty(&mut self, source: Source, reason: Reason) {
        self.trail.push(Step::new(Verdict::Empty, source, reason));
    }

    /// Adds a warning if a file that the source needs is too large to be read.
    fn check_size(&mut self, source: Source, path: &Path) {
        if let Err(error) = files::check_size(path, files::MAX_TEXT_SIZE) {
            self.trail
                .push(Step::new(Verdict::Warning, source, Reason::Defect(error.into())).at(path));
        }
    }

    fn warn(&mut self, source: Source, name: &'static str, path: &Path, problem: PathProblem) {
        let reason = Reason::BadVariable { name, problem };
        self.trail.push(Step::new(Verdict::Warning, source, reason).at(path));
    }
}

/// The search for one request. Each source (the variables, conda, `PATH`, and so on) is searched
/// when its results are first needed.
pub struct Search {
    /// The machine as the search sees it: only the environment variables that some way of finding
    /// CUDA declares are visible. When a saved search is repeated, they have their saved values.
    pub system: Arc<System>,
    /// The machine with all of its current environment variables.
    pub actual: System,
    /// Whether this search repeats the one that is saved in a generated `CUDA_HOME`, as it does
    /// inside `cudascout run`.
    pub is_replay: bool,
    pub settings: Settings,
    sources: Vec<(Finder, OnceLock<SourceResults>)>,
    python: OnceLock<(Option<Python>, Trail)>,
    components: OnceLock<SourceResults>,
    driver: OnceLock<SourceResults>,
}

impl Search {
    pub fn new(actual: System, replayed: Option<&System>, settings: Settings) -> Result<Self> {
        let declared = all_reads().flat_map(|reads| reads.recorded.iter().chain(reads.live));
        let system = replayed
            .unwrap_or(&actual)
            .with_only_vars(declared.copied().chain(pointer_variables()));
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
            let mut pinned = search.run_finder(|_, _| ());
            variables::pin(&mut pinned, pin)?;
            search.sources = vec![(|_, _| (), pinned.into())];
        }
        Ok(search)
    }

    /// Returns each source's results in search order. A source is searched only when the iterator
    /// reaches it.
    pub fn source_results(&self) -> impl Iterator<Item = &SourceResults> {
        self.sources.iter().enumerate().map(|(index, (finder, results))| {
            results.get_or_init(|| {
                let mut results = self.run_finder(*finder);
                let earlier = self.sources[..index].iter().filter_map(|(_, earlier)| earlier.get());
                self.remove_duplicates(
                    &mut results.sites,
                    earlier.flat_map(|earlier| &earlier.sites),
                );
                results
            })
        })
    }

    /// Returns every place that holds CUDA: first those from the sources, then those from variables
    /// such as `CUDNN_PATH`.
    pub fn sites(&self) -> impl Iterator<Item = &Arc<Site>> {
        let own = std::iter::once_with(|| self.components());
        self.source_results().chain(own).flat_map(|results| &results.sites)
    }

    /// Returns the places named by components' own variables, such as `CUDNN_PATH`.
    pub fn components(&self) -> &SourceResults {
        self.components.get_or_init(|| self.run_finder(variables::of_components))
    }

    pub fn driver(&self) -> &SourceResults {
        self.driver.get_or_init(|| self.run_finder(driver::find))
    }

    /// Returns options that would repeat this search.
    pub fn options(&self) -> Options {
        self.settings.options(&self.system)
    }

    /// Returns the Python version that pyenv's shim resolved to, if the Python came from one. It
    /// may depend on the current directory.
    pub fn pyenv_version(&self) -> Option<&std::ffi::OsStr> {
        let python = self.python().0.as_ref()?;
        let Via::Path(program) = &python.via else { return None };
        if program.parent()?.ends_with("shims") { python.prefix.file_name() } else { None }
    }

    pub fn python(&self) -> &(Option<Python>, Trail) {
        self.python.get_or_init(|| Python::of_environment(&self.system))
    }

    pub fn is_python_chosen_by_user(&self) -> bool {
        let Some(python) = &self.python().0 else { return false };
        let is_same_environment = |other: &Python| {
            files::real_or_same(&other.prefix) == files::real_or_same(&python.prefix)
        };
        let is_active = Python::of_environment(&self.system)
            .0
            .is_some_and(|active| !active.is_only_on_path && is_same_environment(&active));
        let Some(named) = &self.settings.python else { return is_active };
        // `cudascout run` passes the project's Python environment on in `CUDASCOUT_PYTHON`. That
        // does not make it the user's own choice.
        let is_from_project =
            self.settings.project.as_ref().and_then(|project| project.python.as_ref())
                == Some(&named.value);
        is_active || matches!(named.via, Via::Flag(_)) || !is_from_project
    }

    /// Returns the CUDA major that the Python environment's packages need. When compiling, a Python
    /// that was only found on `PATH` is ignored.
    pub fn python_need(&self) -> Option<PythonNeed> {
        let python = self
            .python()
            .0
            .as_ref()
            .filter(|python| !(python.is_only_on_path && self.settings.compiles()))?;
        PythonNeed::in_sites(&Vec::from_iter(
            python.package_folders.iter().map(|(site, _)| site.as_path()),
        ))
    }

    /// Returns the folders in `PYTHONPATH`. The list is empty if the running interpreter is
    /// searched, since its `sys.path` already has those that it uses.
    pub fn python_path(&self) -> Vec<PathBuf> {
        match (self.system.interpreter(), &self.settings.python) {
            (Some(_), None) => Vec::new(),
            _ => self.system.search_path(vars::PYTHONPATH),
        }
    }

    fn run_finder(&self, finder: Finder) -> SourceResults {
        let system = Arc::clone(&self.system);
        let mut results = SourceResults { system, sites: Vec::new(), trail: Trail::default() };
        finder(self, &mut results);
        results
    }

    /// Removes from `sites` the places that were already found, so that each place is credited to
    /// the first source that found it.
    fn remove_duplicates<'a>(
        &self,
        sites: &mut Vec<Arc<Site>>,
        earlier: impl Iterator<Item = &'a Arc<Site>>,
    ) {
        let earlier: Vec<_> = earlier.collect();
        if sites.is_empty() || sites.len() + earlier.len() == 1 {
            return;
        }
        let real_trees = |site: &Arc<Site>| -> Vec<Identity> {
            let trees =
                site.layout.trees.iter().map(|tree| self.system.openable_path(tree.clone()));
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
