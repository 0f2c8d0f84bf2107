//! The ways of learning where CUDA might be, one to a file, and the order they are asked in.

mod conda;
mod driver;
mod hpc_sdk;
mod loader;
mod managed;
pub mod nix;
mod nvcc;
mod place;
pub mod python;
mod variables;
mod well_known;
mod wheels;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use cudascout_base::files::Identity;
use cudascout_base::prelude::*;
use cudascout_base::{Error, Result, Source, Step, System, Trail, Verdict, vars};

pub use self::managed::layers as managed_layers;
pub use self::place::layouts_around_library;
use self::python::Python;
pub use self::wheels::site_packages_of;
use crate::settings::Settings;
use crate::site::{Layout, Site};

type Finder = fn(&Search, &mut Findings);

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

/// A named compiler comes first, and forgotten wheels do not beat `module load`.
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

/// What one source found.
pub struct Findings {
    system: Arc<System>,
    pub sites: Vec<Arc<Site>>,
    pub trail: Trail,
}

impl Findings {
    fn add(&mut self, source: Source, via: &str, layout: Layout) {
        self.sites.push(Arc::new(Site::new(&self.system, source, via, layout)));
    }

    fn note_empty(&mut self, source: Source, reason: impl Into<String>) {
        self.trail.push(Step::new(Verdict::Empty, source, reason));
    }

    fn warn(&mut self, source: Source, path: &Path, reason: String) {
        self.trail.push(Step::new(Verdict::Warning, source, reason).at(path));
    }
}

/// One request's view of the machine. Each source is asked when it is first needed.
pub struct Search {
    pub system: Arc<System>,
    /// The machine as it is, if `system` is how it was before a home was applied.
    actual: Option<System>,
    pub settings: Settings,
    sources: Vec<(Finder, OnceLock<Findings>)>,
    python: OnceLock<(Option<Python>, Trail)>,
    components: OnceLock<Findings>,
    driver: OnceLock<Findings>,
}

impl Search {
    pub fn new(system: System, settings: Settings, actual: Option<System>) -> Result<Self> {
        if let Some(sysroot) = system.sysroot().filter(|sysroot| !sysroot.is_dir()) {
            return Err(Error::invalid(format!(
                "the sysroot {} is not a folder",
                sysroot.display()
            )));
        }
        let order = if settings.compiles() { ORDER_TO_COMPILE } else { ORDER };
        let mut search = Self {
            system: Arc::new(system),
            actual,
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
    pub fn findings(&self) -> impl Iterator<Item = &Findings> {
        self.sources.iter().enumerate().map(|(index, (finder, findings))| {
            findings.get_or_init(|| {
                let mut findings = self.ask(*finder);
                let earlier = self.sources[..index].iter().filter_map(|(_, earlier)| earlier.get());
                self.drop_known(&mut findings.sites, earlier.flat_map(|earlier| &earlier.sites));
                findings
            })
        })
    }

    /// Every site, in order: those of the sources, then those of the components' own variables.
    pub fn sites(&self) -> impl Iterator<Item = &Arc<Site>> {
        let own = std::iter::once_with(|| self.components());
        self.findings().chain(own).flat_map(|findings| &findings.sites)
    }

    /// The sites that variables such as `CUDNN_PATH` name.
    pub fn components(&self) -> &Findings {
        self.components.get_or_init(|| self.ask(variables::of_components))
    }

    pub fn driver(&self) -> &Findings {
        self.driver.get_or_init(|| self.ask(driver::find))
    }

    pub fn is_replay(&self) -> bool {
        self.actual.is_some()
    }

    pub fn actual_system(&self) -> &System {
        self.actual.as_ref().unwrap_or(&self.system)
    }

    /// The version that pyenv's shims led to, which may depend on the current directory.
    pub fn pyenv_version(&self) -> Option<&std::ffi::OsStr> {
        let python = self.python().0.as_ref()?;
        Path::new(&python.via).parent()?.ends_with("shims").then(|| python.prefix.file_name())?
    }

    pub fn python(&self) -> &(Option<Python>, Trail) {
        self.python.get_or_init(|| Python::of_environment(&self.system))
    }

    /// `PYTHONPATH`, unless the running interpreter has taken in as much of it as it will.
    pub fn python_path(&self) -> Vec<PathBuf> {
        match (self.system.interpreter(), &self.settings.python) {
            (Some(_), None) => Vec::new(),
            _ => self.system.search_path(vars::PYTHONPATH),
        }
    }

    fn ask(&self, finder: Finder) -> Findings {
        let system = Arc::clone(&self.system);
        let mut findings = Findings { system, sites: Vec::new(), trail: Trail::default() };
        finder(self, &mut findings);
        findings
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
