//! What the installed packages need of CUDA: by their files, their requirements, and a small table.

mod cpu_builds;
mod declared;
pub mod imports;
mod libraries;
mod parts;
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
pub use self::preloads::finds_its_own;
use self::torch::Extension;
pub use self::torch::Torch;
use crate::demands::{Demands, Subject};
use crate::finding::{self, Code, Finding};
use crate::fix::Fix;
use crate::machine::Machine;
use crate::python::Distribution;
use crate::why::{self, Explanation, Reader};

/// What was found of some packages.
#[derive(Default)]
pub struct Audit<'a> {
    pub findings: Vec<Finding>,
    /// Those of them that use CUDA.
    pub users: Vec<&'a Distribution>,
    /// Those of them that link PyTorch.
    pub extensions: Vec<&'a Distribution>,
    pub declarations: Vec<Declared<'a>>,
}

/// Makes the fixes for what is missing ask for it as the packages do.
pub fn ask_as_declared(findings: &mut [Finding], declarations: &[Declared<'_>]) {
    for finding in findings.iter_mut().filter(|finding| finding.is_lack()) {
        let steps = finding.fix.take().into_iter().flat_map(Fix::into_steps);
        finding.fix = Fix::merged(steps.map(|step| as_declared(step, declarations)));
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

/// What `attach` must load for the packages that open a CUDA library by name, and would not find it.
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
            &Vec::from_iter(findings.filter_map(|finding| finding.out_of_reach)),
        )
    };
    machine
        .distributions()
        .iter()
        .filter(|package| !package.is_nvidias())
        .flat_map(for_package)
        .collect()
}

/// Explains a program, a library, a fat binary, or each binary below a folder.
pub fn why(machine: &Machine, path: &Path) -> Result<Explanation> {
    let mut explanation = why::read_path(machine, path)?;
    let Some(torch) = Torch::installed(machine) else { return Ok(explanation) };
    let links_this_torch = |file: &&why::FileReport| {
        let is_its = |library: &why::Dependency| {
            is_torch_library(&library.name)
                && library
                    .path
                    .as_ref()
                    .is_some_and(|path| path.starts_with(torch.package.code_root()))
        };
        !file.path.starts_with(torch.package.path_of("torch")) && file.libraries.iter().any(is_its)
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

/// Explains an installed package and those that it requires, by its name or that of its folder.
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
    let Audit { mut findings, users, declarations, .. } =
        audit(machine, with_requirements(machine, package), &mut reader, &mut demands);
    ask_as_declared(&mut findings, &declarations);
    findings.extend(demands.findings(machine));
    if package.is_nvidias() {
        let libraries = package.libraries();
        reader.read_many(libraries, libraries);
    } else if users.is_empty() {
        findings.push(
            Code::Unchecked.info(format!(
                "no use of CUDA was found in {}, or in what it requires",
                package.name
            )),
        );
    }
    Ok(reader.finish(findings))
}

/// A package, and what it requires that is installed. JAX gets its CUDA plug-in by an extra.
fn with_requirements<'a>(machine: &'a Machine, package: &'a Distribution) -> Vec<&'a Distribution> {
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

fn audit<'a>(
    machine: &'a Machine,
    packages: Vec<&'a Distribution>,
    reader: &mut Reader<'_>,
    demands: &mut Demands,
) -> Audit<'a> {
    let (mut audit, torch) = (Audit::default(), Torch::installed(machine));
    for package in packages.into_iter().filter(|package| !package.is_nvidias()) {
        audit.findings.extend(cpu_builds::cpu_wheel(machine, package));
        audit.findings.extend(cpu_builds::without_gpu_package(machine, package));

        let libraries::Libraries {
            use_cuda: has_cuda_files,
            link_torch,
            mismatch,
            major,
            mut findings,
        } = libraries::read(machine, package, torch.as_ref(), reader);
        let mut own = reader.take_demands();
        if link_torch {
            audit.extensions.push(package);
        }
        if let Some((torch, mismatch)) = torch.as_ref().zip(mismatch) {
            findings.retain(|finding| !mismatch.is_cause_of(finding));
            audit.findings.push(torch.finding(machine, Extension::Package(package), &mismatch));
        }
        let declared = Declared::of(machine, package, major);
        findings.extend(parts::check(machine, &declared, &mut own));
        let subject = Subject::Package(package.name.clone());
        let is_declared =
            declared.wheels.iter().any(|wheel| wheel.extra.is_none() || package.known().is_some());
        if let Some(major) = declared.major.filter(|_| is_declared && !has_cuda_files) {
            own.add(major, subject.clone());
        }
        // A build that cannot run here is to be replaced, and not to be completed.
        if declared.major.is_some_and(|major| machine.rules_out(major))
            && (is_declared || has_cuda_files)
        {
            own.add(declared.major.unwrap_or_default(), subject.clone());
            findings.retain(|finding| finding.component.is_none());
        }
        major_of_tools(machine, package).inspect(|major| own.add(*major, subject.clone()));
        demands.absorb(own, &subject);
        let compiles = catalog::runtime_compiler(&package.name).is_some();
        if has_cuda_files || is_declared || compiles || !findings.is_empty() {
            audit.users.push(package);
        }
        audit
            .findings
            .extend(findings.into_iter().filter_map(|it| weigh::for_package(machine, it, package)));
        audit.declarations.push(declared);
    }
    audit
}

/// The CUDA major of a package's own compiler, whose output the driver must load. A package that
/// another has brought may never be used.
fn major_of_tools(machine: &Machine, package: &Distribution) -> Option<u32> {
    let tool = package.known()?.tools.first()?;
    Some(
        (!machine.is_brought(package))
            .then(|| compiler_release(&files::join(&package.site, tool)))??
            .major(),
    )
}

/// Asks for a wheel as the packages do, since their bounds say which versions work.
fn as_declared(step: Fix, declarations: &[Declared<'_>]) -> Fix {
    let Fix::InstallWheels(wheels) = step else { return step };
    let mut asked = Vec::new();
    for wheel in wheels {
        let name = Requirement::parse(&wheel).map(|it| it.name).unwrap_or_default();
        let required = declarations.iter().find_map(|declared| declared.requirement_for(&name));
        let extras = || {
            let mut by_trust =
                declarations.iter().filter(|it| it.package.known().is_some()).chain(declarations);
            by_trust.find_map(|declared| declared.extras_for(&name))
        };
        // A cuDNN pin with a minor version is for an old GPU. The package's extra lacks it, so both are kept.
        let is_for_old_gpu = name.contains("cudnn")
            && Requirement::parse(&wheel).and_then(|it| it.floor()?.minor()).is_some();
        match (required, extras()) {
            (Some(required), _) => asked.push(required),
            (None, Some(extras)) => {
                asked.extend([extras].into_iter().chain(is_for_old_gpu.then_some(wheel)))
            }
            (None, None) => asked.push(wheel),
        }
    }
    Fix::InstallWheels(asked)
}
