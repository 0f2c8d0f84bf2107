//! Checks what the installed packages need of CUDA, going by their binaries, their declared
//! requirements, and the catalog's table of well-known packages.

mod components;
mod cpu_builds;
mod declared;
pub mod imports;
mod libraries;
mod preloads;
mod torch;
mod weigh;

use std::path::Path;

use cudascout_base::{Error, Result, files};
use cudascout_binary::compiler_release;
use cudascout_catalog as catalog;
use cudascout_inspect::torch::is_torch_library;
use cudascout_install::Preload;
use cudascout_wheel::{Requirement, normalized};

use self::declared::Declared;
pub use self::preloads::finds_wheels_itself;
use self::torch::Extension;
pub use self::torch::Torch;
use crate::demands::{Demands, Subject};
use crate::finding::{self, Code, Finding};
use crate::fix::Fix;
use crate::machine::Machine;
use crate::python::Distribution;
use crate::why::{self, Explanation, Reader};

/// The findings about a set of Python packages, and which of them use CUDA or PyTorch.
#[derive(Default)]
pub struct Audit<'a> {
    pub findings: Vec<Finding>,
    /// The packages that use CUDA.
    pub cuda_packages: Vec<&'a Distribution>,
    /// The packages that link PyTorch.
    pub extensions: Vec<&'a Distribution>,
    /// The CUDA components that each package declares.
    pub declarations: Vec<Declared<'a>>,
}

/// Rewrites the fixes for missing components to use the packages' own requirements, such as
/// `cupy-cuda12x[ctk]`, in place of bare wheel names.
pub fn use_declared_requirements(findings: &mut [Finding], declarations: &[Declared<'_>]) {
    for finding in findings.iter_mut().filter(|finding| finding.is_missing_component()) {
        let steps = finding.fix.take().into_iter().flat_map(Fix::into_steps);
        finding.fix = Fix::merged(steps.map(|step| with_declared_requirements(step, declarations)));
    }
}

/// Checks every package of the environment.
pub fn check<'a>(machine: &'a Machine, demands: &mut Demands) -> Audit<'a> {
    let mut reader = Reader::new(machine);
    reader.lists_gpu_code = false;
    let mut audit = audit(machine, machine.distributions().iter().collect(), &mut reader, demands);
    audit.findings.extend(cpu_builds::cpu_conda_package(machine));
    audit
}

/// Returns the libraries that `attach` must preload, for the packages that would not find a CUDA
/// library on the loader's search path.
pub fn preloads(machine: &Machine) -> Vec<Preload> {
    let mut reader = Reader::new(machine);
    reader.lists_gpu_code = false;
    let torch = Torch::installed(machine);
    let for_package = |package| {
        let findings =
            libraries::read(machine, package, torch.as_ref(), &mut reader).findings.into_iter();
        preloads::for_package(
            machine,
            package,
            &Vec::from_iter(findings.filter_map(|finding| finding.unreachable_copy)),
        )
    };
    machine
        .distributions()
        .iter()
        .filter(|package| !package.is_cuda_component())
        .flat_map(for_package)
        .collect()
}

/// Explains a program, a library, a fat binary, or each binary below a folder.
pub fn why(machine: &Machine, path: &Path) -> Result<Explanation> {
    let mut explanation = why::read_path(machine, path)?;
    let Some(torch) = Torch::installed(machine) else { return Ok(explanation) };
    let links_this_torch = |file: &&why::FileReport| {
        let is_from_this_torch = |library: &why::Dependency| {
            is_torch_library(&library.name)
                && library
                    .path
                    .as_ref()
                    .is_some_and(|path| path.starts_with(torch.package.code_root()))
        };
        !file.path.starts_with(torch.package.path_of("torch"))
            && file.libraries.iter().any(is_from_this_torch)
    };
    let Some(extension) = explanation.files.iter().find(links_this_torch) else {
        return Ok(explanation);
    };
    let package = machine
        .distributions()
        .iter()
        .find(|package| package.libraries().contains(&extension.path));
    if let Some(mismatch) = torch.mismatch_of(package, &explanation.files) {
        let extension =
            package.map_or(Extension::File(files::name_of(&extension.path)), Extension::Package);
        let finding = torch.finding(machine, extension, &mismatch);
        explanation.findings.retain(|finding| !mismatch.is_cause_of(finding));
        explanation.findings = finding::sorted([explanation.findings, vec![finding]].concat());
    }
    Ok(explanation)
}

/// Explains an installed package and its dependencies. `name` is the package's name, or the name
/// that it is imported by.
pub fn why_package(machine: &Machine, name: &str) -> Result<Explanation> {
    let has_folder = |package: &&Distribution| {
        package.code_files().any(|file| file.strip_prefix(name) == Some("/__init__.py"))
    };
    let named = normalized(name).and_then(|name| machine.distribution(&name));
    let package =
        named.or_else(|| machine.distributions().iter().find(has_folder)).ok_or_else(|| {
            let place =
                machine.python.as_ref().map(|python| format!(" in {}", python.prefix.display()));
            Error::not_found(format!(
                "{name} is neither a file nor a package{}",
                place.unwrap_or_default()
            ))
        })?;
    let (mut reader, mut demands) = (Reader::new(machine), Demands::default());
    let Audit { mut findings, cuda_packages, declarations, .. } =
        audit(machine, with_dependencies(machine, package), &mut reader, &mut demands);
    use_declared_requirements(&mut findings, &declarations);
    findings.extend(demands.findings(machine));
    if package.is_cuda_component() {
        let libraries = package.libraries();
        reader.read_many(libraries, libraries);
    } else if cuda_packages.is_empty() {
        findings.push(
            Code::Unchecked.info(format!(
                "no use of CUDA was found in {}, or in what it requires",
                package.name
            )),
        );
    }
    Ok(reader.finish(findings))
}

/// Returns a package and all of its installed dependencies. These include the CUDA packages of its
/// extras, since JAX gets its CUDA plug-in that way.
fn with_dependencies<'a>(machine: &'a Machine, package: &'a Distribution) -> Vec<&'a Distribution> {
    let mut pending: Vec<_> =
        package.extras.iter().flat_map(|extra| package.requirements_of(extra)).collect();
    pending.retain(|requirement| requirement.name.contains("cuda"));
    pending.extend(package.requirements());
    let mut packages = vec![package];
    while let Some(requirement) = pending.pop() {
        let is_new = |found: &&Distribution| packages.iter().all(|seen| seen.name != found.name);
        if let Some(found) = machine.distribution(&requirement.name).filter(is_new) {
            pending.extend(found.requirements());
            packages.push(found);
        }
    }
    packages
}

/// Checks each of `packages` except NVIDIA's wheels, and adds their CUDA majors to `demands`.
fn audit<'a>(
    machine: &'a Machine,
    packages: Vec<&'a Distribution>,
    reader: &mut Reader<'_>,
    demands: &mut Demands,
) -> Audit<'a> {
    let (mut audit, torch) = (Audit::default(), Torch::installed(machine));
    for package in packages.into_iter().filter(|package| !package.is_cuda_component()) {
        audit.findings.extend(cpu_builds::cpu_wheel(machine, package));
        audit.findings.extend(cpu_builds::without_gpu_package(machine, package));

        let libraries::Libraries {
            uses_cuda: has_cuda_files,
            links_torch,
            mismatch,
            major,
            mut findings,
        } = libraries::read(machine, package, torch.as_ref(), reader);
        let mut package_demands = reader.take_demands();
        if links_torch {
            audit.extensions.push(package);
        }
        if let Some((torch, mismatch)) = torch.as_ref().zip(mismatch) {
            findings.retain(|finding| !mismatch.is_cause_of(finding));
            audit.findings.push(torch.finding(machine, Extension::Package(package), &mismatch));
        }
        let declared = Declared::of(machine, package, major);
        findings.extend(components::check(machine, &declared, &mut package_demands));
        let subject = Subject::Package(package.name.clone());
        let is_declared = declared
            .wheels
            .iter()
            .any(|wheel| wheel.extra.is_none() || package.catalog_entry().is_some());
        if let Some(major) = declared.major.filter(|_| is_declared && !has_cuda_files) {
            package_demands.add(major, subject.clone());
        }
        // A build that cannot run here must be replaced, so its missing components are not
        // reported.
        if declared.major.is_some_and(|major| machine.cannot_run_cuda(major))
            && (is_declared || has_cuda_files)
        {
            package_demands.add(declared.major.unwrap_or_default(), subject.clone());
            findings.retain(|finding| finding.component.is_none());
        }
        major_of_tools(machine, package)
            .inspect(|major| package_demands.add(*major, subject.clone()));
        demands.merge(package_demands, &subject);
        let compiles = catalog::runtime_compiler(&package.name).is_some();
        if has_cuda_files || is_declared || compiles || !findings.is_empty() {
            audit.cuda_packages.push(package);
        }
        audit
            .findings
            .extend(findings.into_iter().filter_map(|it| weigh::for_package(machine, it, package)));
        audit.declarations.push(declared);
    }
    audit
}

/// Returns the CUDA major of a package's bundled compiler, whose output the driver must load.
/// Returns `None` for another package's dependency, which may never be used.
fn major_of_tools(machine: &Machine, package: &Distribution) -> Option<u32> {
    let tool = package.catalog_entry()?.tools.first()?;
    if machine.is_dependency(package) {
        return None;
    }
    Some(compiler_release(&files::join(&package.site, tool))?.major())
}

/// Rewrites a step that installs wheels to use the packages' own requirements, whose bounds say
/// which versions work.
fn with_declared_requirements(step: Fix, declarations: &[Declared<'_>]) -> Fix {
    let Fix::InstallWheels(wheels) = step else { return step };
    let mut requirements = Vec::new();
    for wheel in wheels {
        let name = Requirement::parse(&wheel).map(|it| it.name).unwrap_or_default();
        let required = declarations.iter().find_map(|declared| declared.requirement_for(&name));
        let extras = || {
            let mut catalog_first = declarations
                .iter()
                .filter(|it| it.package.catalog_entry().is_some())
                .chain(declarations);
            catalog_first.find_map(|declared| declared.extras_for(&name))
        };
        // A cuDNN requirement with a minor version selects the last cuDNN for an old GPU. The
        // package's extra has no such bound, so both requirements are kept.
        let is_for_old_gpu = name.contains("cudnn")
            && Requirement::parse(&wheel).and_then(|it| it.floor()?.minor()).is_some();
        match (required, extras()) {
            (Some(required), _) => requirements.push(required),
            (None, Some(extras)) => {
                requirements.extend([extras].into_iter().chain(is_for_old_gpu.then_some(wheel)))
            }
            (None, None) => requirements.push(wheel),
        }
    }
    Fix::InstallWheels(requirements)
}
