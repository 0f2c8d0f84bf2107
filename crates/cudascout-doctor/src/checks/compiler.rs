//! Checks that nvcc is complete and all of one release, and that it supports the host compiler.

use cudascout_base::{Source, Version, storage};
use cudascout_catalog::{self as catalog, Group, Kind, Package, Registry, wheel_name};
use cudascout_engine::{Found, Toolkit, site_packages_of};
use cudascout_home::host_compiler::{self, CompilerPackage, HostChoice};

use crate::Machine;
use crate::finding::{Code, Finding};
use crate::fix::Fix;

pub fn check(machine: &Machine) -> Vec<Finding> {
    let Ok(toolkit) = machine.survey.toolkit().map(Toolkit::for_building) else {
        return Vec::new();
    };
    let entry = catalog::entry(Kind::Tool, "nvcc");
    let Some(nvcc) = toolkit.pick(entry) else {
        let fix = match catalog::package_for(entry, toolkit.cuda(), false) {
            None => Some(Fix::Advice(catalog::CUDA_11_COMPILER.to_owned())),
            Some(_) if machine.conda_prefix().is_some() => {
                toolkit.cuda().and_then(|cuda| Fix::install(machine, entry, cuda, None))
            }
            Some(_) => Some(Fix::complete_toolkit(machine, Vec::new())),
        };
        return vec![
            Code::CompilerMissing
                .info("the toolkit has no nvcc, which only building CUDA code needs")
                .fix(fix),
        ];
    };
    check_parts(machine, &toolkit, &nvcc)
        .into_iter()
        .chain(check_host_compiler(machine, &toolkit))
        .collect()
}

/// Reports the compiler's parts, such as cicc, that are missing or not of nvcc's release.
fn check_parts(machine: &Machine, toolkit: &Toolkit, nvcc: &Found) -> Option<Finding> {
    let compiler_parts = Group::Compiler.complete_sets().concat();
    let release_of = |found: &Found| {
        found.version().filter(|version| version.minor().is_some()).map(|version| version.release())
    };
    let nvcc_release = release_of(nvcc)?;
    let problems: Vec<_> = (compiler_parts.iter())
        .filter_map(|entry| match toolkit.pick(*entry) {
            Some(found) => release_of(&found)
                .filter(|part_release| *part_release != nvcc_release)
                .map(|part_release| format!("{entry} is {part_release}")),
            // Only relocatable device code (`-rdc`) needs cudadevrt.
            None => (entry.name != "cudadevrt").then(|| format!("{entry} is missing")),
        })
        .collect();
    let is_wheel = site_packages_of(nvcc.path()).is_some();
    let wheel = |component, release: Version| {
        Some(Package {
            name: wheel_name(component, release.major())?,
            series: Some(release),
            registry: Registry::PyPi,
        })
    };
    if problems.is_empty() {
        let message = format!(
            "{} has no crt/link.stub beside it, so it can compile but not link",
            nvcc.path().display()
        );
        let fix = match nvcc.source() {
            Source::Managed => {
                Some(Fix::Advice(format!("install or pin a later patch of CUDA {nvcc_release}")))
            }
            _ => wheel(nvcc.entry().component, nvcc_release).as_ref().map(Fix::upgrade),
        };
        return lacks_link_stub(nvcc).then(|| Code::CompilerPartsMismatch.error(message).fix(fix));
    }
    // If cuBLAS is installed, a package such as PyTorch has probably pinned the CUDA release, so
    // the fix installs the compiler of that release. Otherwise it keeps nvcc's release.
    let is_pinned_by_others = toolkit.anchor().components().contains(&"cublas");
    let release =
        if is_pinned_by_others { toolkit.cuda().unwrap_or(nvcc_release) } else { nvcc_release };
    let wheels = compiler_parts.iter().filter_map(|entry| wheel(entry.component, release));
    let finding = Code::CompilerPartsMismatch.error(format!(
        "{} is {nvcc_release}, but {}",
        nvcc.path().display(),
        problems.join(", ")
    ));
    let fix = if is_wheel {
        Fix::merged(wheels.map(|wheel| Fix::add(&wheel)))
    } else {
        let from_conda = match machine.conda_prefix() {
            Some(_) => Fix::install(machine, compiler_parts[0], release, None),
            None => None,
        };
        from_conda.or(Some(Fix::InstallToolkit { release: Some(release), with: Vec::new() }))
    };
    Some(finding.fix(fix))
}

/// Returns whether nvcc comes from a wheel without `crt/link.stub`, which linking needs. The first
/// CUDA 13 wheel of nvcc shipped that way.
pub fn lacks_link_stub(nvcc: &Found) -> bool {
    let has = |name| nvcc.path().with_file_name(name).exists();
    site_packages_of(nvcc.path()).is_some() && has("nvcc.profile") && !has("crt")
}

/// Reports a host C++ compiler that is missing, or that the toolkit's nvcc does not support.
fn check_host_compiler(machine: &Machine, toolkit: &Toolkit) -> Option<Finding> {
    let (choice, code) = (HostChoice::of(toolkit), Code::HostCompilerUnsupported);
    match &choice {
        HostChoice::Unsupported { reason, package } => {
            // Switching to a newer installed toolkit is a better fix than installing an old host
            // compiler for an old nvcc.
            let can_compile = |other: &Toolkit| {
                let other = other.for_building();
                other.cuda() > toolkit.cuda()
                    && other.tool("nvcc").is_ok()
                    && !matches!(HostChoice::of(&other), HostChoice::Unsupported { .. })
            };
            // A toolkit from wheels is kept, since the environment's packages were built for it.
            let other = (toolkit.anchor().source() != Source::Wheels)
                .then(|| Fix::other_toolkit(machine, can_compile))
                .flatten();
            Some(code.error(reason.to_string()).fix(other.unwrap_or(match package {
                CompilerPackage::Managed(_) => Fix::complete_toolkit(machine, Vec::new()),
                _ => Fix::InstallHostCompiler(*package),
            })))
        }
        HostChoice::Substitute { path, reason } if !machine.system.is_cross() => {
            // There is nothing to report if `NVCC_CCBIN` names the substitute, or if
            // `cudascout install` added it, since `cudascout run` then uses it.
            let is_applied = machine.system.path_var("NVCC_CCBIN").as_ref() == Some(path)
                || storage::is_in_compiler(path);
            (!is_applied).then(|| {
                code.warning(format!("{reason}; {} is supported", path.display()))
                    .fix(Fix::use_toolkit(machine, None))
            })
        }
        _ => {
            let (reason, path) = (choice.user_choice_incompatibility(toolkit)?, choice.path()?);
            let system = &machine.system;
            let variables_with_path = host_compiler::VARIABLES
                .into_iter()
                .filter(|name| system.path_var(name).as_deref() == Some(path));
            let mut names: Vec<_> = variables_with_path.collect();
            let mut steps = Vec::new();
            match host_compiler::flags_without_compiler(system) {
                Some(rest) if rest.is_empty() => names.push(host_compiler::FLAGS),
                Some(rest) => steps.push(Fix::Set(host_compiler::FLAGS, rest.into())),
                None => {}
            }
            let named_by: Vec<_> =
                names.iter().copied().chain(steps.first().map(|_| host_compiler::FLAGS)).collect();
            steps.extend((!names.is_empty()).then_some(Fix::Unset(names)));
            Some(
                code.error(format!(
                    "{reason}; that host compiler is named by {}",
                    named_by.join(" and ")
                ))
                .fix(Fix::Steps(steps)),
            )
        }
    }
}
