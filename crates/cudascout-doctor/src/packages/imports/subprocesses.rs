//! Running the imports, each in a process of its own, a few at a time.

use std::num::NonZero;
use std::sync::{Mutex, OnceLock};

use crate::packages::Audit;
use crate::probe::{ImportReport, Importer, ProbeFailure};
use crate::python::Distribution;

/// The most imports that run in parallel. Importing a large package takes a gigabyte or two.
const MAX_PARALLEL_IMPORTS: usize = 4;
const TORCH: &str = "torch";

/// The result of importing one package.
pub struct Outcome<'a> {
    pub package: &'a Distribution,
    pub modules: Vec<String>,
    pub report: Result<ImportReport, ProbeFailure>,
    /// Whether the import failed, but works if PyTorch is imported first.
    pub needs_torch_first: bool,
}

impl Outcome<'_> {
    pub fn succeeded(&self) -> bool {
        self.report.as_ref().is_ok_and(|report| report.errors.is_empty())
    }
}

pub fn import_all<'a>(
    importer: &Importer<'_>,
    audit: &Audit<'a>,
    has_torch: bool,
) -> Vec<Outcome<'a>> {
    let is_extension =
        |package: &Distribution| audit.extensions.iter().any(|it| it.name == package.name);
    let packages = audit
        .cuda_packages
        .iter()
        .filter(|package| !is_extension(package))
        .chain(&audit.extensions);
    let mut jobs = Vec::new();
    for package in packages {
        let mut modules = package.top_modules();
        // An extension module outside any package has no Python code that could import PyTorch
        // first.
        let is_bare = is_extension(package)
            && modules.iter().all(|module| !package.path_of(&module.replace('.', "/")).is_dir());
        if !modules.is_empty() {
            if is_bare {
                modules.insert(0, TORCH.to_owned());
            }
            jobs.push((*package, modules, OnceLock::new()));
        }
    }

    let pending =
        Mutex::new(Vec::from_iter(jobs.iter().map(|(_, modules, result)| (modules, result))));
    let work = || {
        for (modules, result) in
            std::iter::from_fn(|| pending.lock().expect("no import panics").pop())
        {
            result.get_or_init(|| import(importer, modules, has_torch));
        }
    };
    let workers =
        std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_PARALLEL_IMPORTS);
    std::thread::scope(|scope| (0..workers).for_each(|_| _ = scope.spawn(work)));
    drop(pending);

    let outcomes = jobs.into_iter().filter_map(|(package, modules, result)| {
        let (report, needs_torch_first) = result.into_inner()?;
        Some(Outcome { package, modules, report, needs_torch_first })
    });
    outcomes.collect()
}

/// Imports `modules` in a child process. Also returns whether the import failed to load a library,
/// but works after `import torch`.
fn import(
    importer: &Importer<'_>,
    modules: &[String],
    has_torch: bool,
) -> (Result<ImportReport, ProbeFailure>, bool) {
    let report = importer.import(modules);
    let lacks_library = report.as_ref().is_ok_and(|report| report.loader_error().is_some());
    let works_after_torch = || {
        importer
            .import(&[&[TORCH.to_owned()], modules].concat())
            .is_ok_and(|again| again.errors.is_empty())
    };
    let needs_torch_first =
        has_torch && lacks_library && modules[0] != TORCH && works_after_torch();
    (report, needs_torch_first)
}
