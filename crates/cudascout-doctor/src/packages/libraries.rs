//! Chooses the libraries of a package that get loaded, and checks that they can be.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use cudascout_base::files;
use cudascout_inspect::file_names::is_for_other_python;
use cudascout_inspect::is_part_of_glibc;
use cudascout_inspect::torch::release_in;
use cudascout_wheel::normalized;

use super::torch::{Mismatch, Torch};
use crate::driver;
use crate::finding::{Code, Finding, short_list};
use crate::fix::Fix;
use crate::machine::Machine;
use crate::python::{Distribution, Startup};
use crate::severity::Severity;
use crate::why::{
    FileReport, PackageFacts, Reader, builds_for_torch, chosen_builds, without_gpu_tag,
};

/// The result of checking that a Python package's shared libraries can be loaded.
#[derive(Default)]
pub struct Libraries {
    /// Whether any of the libraries uses CUDA.
    pub uses_cuda: bool,
    /// Whether any of the libraries is a PyTorch extension.
    pub links_torch: bool,
    /// How the libraries conflict with the installed PyTorch, if they do.
    pub mismatch: Option<Mismatch>,
    /// The CUDA major that the libraries link against.
    pub major: Option<u32>,
    pub findings: Vec<Finding>,
}

/// Checks the package's libraries that use CUDA or PyTorch. If there are any, the other extension
/// modules that its import loads are checked too.
pub fn read(
    machine: &Machine,
    package: &Distribution,
    torch: Option<&Torch<'_>>,
    reader: &mut Reader<'_>,
) -> Libraries {
    let all = package.libraries();
    let variable =
        package.catalog_entry().and_then(|known| machine.system.text_var(known.build_variable?));
    let release = variable.and_then(|digits| release_in(digits.trim())).or(machine.release());
    let mut roots = builds_for_torch(
        chosen_builds(all.to_vec(), release),
        package.code_root(),
        torch.map(|torch| torch.version),
    );
    roots.retain(|file| reader.uses_cuda(file) || reader.links_torch(file));
    if roots.is_empty() {
        return Libraries::default();
    }

    let python = machine.python_version();
    let startup = Startup::of(package, python);
    roots.retain(|file| !is_for_other_python(files::name_of(file), python));
    let uses_cuda = roots.iter().any(|file| reader.uses_cuda(file));
    let links_torch = package.name != "torch" && roots.iter().any(|file| reader.links_torch(file));
    let others =
        Vec::from_iter(startup.extensions.iter().filter(|file| !roots.contains(file)).cloned());
    roots.extend(others);

    let required =
        package.requirements().filter_map(|requirement| machine.distribution(&requirement.name));
    let facts = PackageFacts {
        is_after_torch: links_torch
            || package.requires("torch")
            || startup.imports.contains("torch")
            || startup.may_import_torch,
        is_dependency: package.catalog_entry().is_none() && machine.is_dependency(package),
        dependency_libraries: required
            .filter(|other| !other.is_cuda_component())
            .flat_map(Distribution::libraries)
            .cloned()
            .collect(),
        imported: startup.extensions,
    };
    let reports = reader.read_package(&roots, all, facts);
    let mismatch =
        torch.filter(|_| links_torch).and_then(|torch| torch.mismatch_of(Some(package), reports));
    let mut findings = Vec::from_iter(missing_for_every_build(machine, reports));
    findings.extend(for_other_python(machine, package, &startup.for_other_python));
    findings.extend(absent_imports(machine, package, &startup.imports));
    let has_loadable_file =
        reports.iter().any(|report| report.missing_libraries().all(|library| library.is_cuda));
    findings.extend(reader.take_findings());
    // If none of the package's files can be loaded, a missing library is not optional, so one of
    // the notes becomes a warning.
    if !has_loadable_file && findings.iter().all(|finding| finding.severity == Severity::Info) {
        let missing = findings
            .iter_mut()
            .filter(|finding| finding.code == Code::LibraryMissing && finding.component.is_none());
        missing
            .filter(|finding| !finding.library.as_deref().is_some_and(is_part_of_glibc))
            .take(1)
            .for_each(|finding| finding.severity = Severity::Warning);
    }
    Libraries { uses_cuda, links_torch, mismatch, major: reader.major(), findings }
}

/// Reports a missing library that every GPU-specific build of a file needs, as `sm80/ops.so` and
/// `sm90/ops.so` may. The package fails whichever build it picks at run time.
fn missing_for_every_build(machine: &Machine, reports: &[FileReport]) -> Option<Finding> {
    let mut builds = BTreeMap::<_, Vec<&FileReport>>::new();
    for report in reports {
        if let Some(untagged) = without_gpu_tag(&report.path) {
            builds.entry(untagged).or_default().push(report);
        }
    }
    builds.values().filter(|builds| builds.len() > 1).find_map(|builds| {
        let is_missing_for_all = |name: &&str| {
            builds.iter().all(|build| build.missing_libraries().any(|other| other.name == *name))
        };
        let name = builds[0]
            .missing_libraries()
            .filter(|library| !library.is_cuda)
            .map(|library| library.name.as_str())
            .find(is_missing_for_all)?;
        let message = format!(
            "each build of {} needs {name}, which was not found",
            files::name_of(&builds[0].path)
        );
        let advice = driver::advice_for_driver_library(machine, name)
            .unwrap_or(format!("install the system's package that has {name}"));
        Some(Finding {
            library: Some(name.to_owned()),
            ..Code::LibraryMissing.error(message).advice(advice)
        })
    })
}

/// Reports required packages that `package` always imports, but that are not installed. PyTorch has
/// a check of its own.
fn absent_imports(
    machine: &Machine,
    package: &Distribution,
    imports: &BTreeSet<String>,
) -> Option<Finding> {
    let is_absent =
        |module: &&String| {
            machine.survey.site_packages().iter().all(|site| {
                !site.join(module).exists() && !site.join(format!("{module}.py")).exists()
            })
        };
    let required = imports
        .iter()
        .filter(|module| *module != "torch")
        .filter_map(|module| Some((module, package.requirement_on(&normalized(module)?)?)));
    let absent = required.filter(|(module, requirement)| {
        machine.distribution(&requirement.name).is_none() && is_absent(module)
    });
    let absent = Vec::from_iter(absent.map(|(_, requirement)| requirement.to_string()));
    let message = format!("it imports {}, and that is not installed", short_list(&absent));
    (!absent.is_empty())
        .then(|| Code::PackageMissing.error(message).fix(Fix::InstallWheels(absent)))
}

/// Reports imported extension `modules` that were built only for another Python version.
fn for_other_python(
    machine: &Machine,
    package: &Distribution,
    modules: &[PathBuf],
) -> Option<Finding> {
    let names = Vec::from_iter(modules.iter().map(|module| files::name_of(module)));
    let python = machine.python_version().filter(|_| !names.is_empty())?.release();
    let fix = Fix::reinstall(package);
    Some(
        Code::AbiMismatch
            .error(format!(
                "it has the extension module {}, but no build of that for Python {python}",
                short_list(&names)
            ))
            .fix(fix),
    )
}
