//! nvcc's parts, and the host compiler.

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
    parts(machine, &toolkit, &nvcc).into_iter().chain(host(machine, &toolkit)).collect()
}

fn parts(machine: &Machine, toolkit: &Toolkit, nvcc: &Found) -> Option<Finding> {
    let set = Group::Compiler.complete_sets().concat();
    let release_of = |found: &Found| {
        found.version().filter(|version| version.minor().is_some()).map(|version| version.release())
    };
    let ours = release_of(nvcc)?;
    let problems: Vec<_> = (set.iter())
        .filter_map(|entry| match toolkit.pick(*entry) {
            Some(found) => release_of(&found)
                .filter(|theirs| *theirs != ours)
                .map(|theirs| format!("{entry} is {theirs}")),
            // Only relocatable device code needs it.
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
                Some(Fix::Advice(format!("install or pin a later patch of CUDA {ours}")))
            }
            _ => wheel(nvcc.entry().component, ours).as_ref().map(Fix::upgrade),
        };
        return lacks_link_stub(nvcc).then(|| Code::CompilerPartsMismatch.error(message).fix(fix));
    }
    // If cuBLAS is there, a package such as PyTorch has probably pinned the release, so the compiler
    // moves to that. Otherwise the other parts move to nvcc's.
    let is_pinned_by_others = toolkit.anchor().components().contains(&"cublas");
    let release = toolkit.cuda().filter(|_| is_pinned_by_others).unwrap_or(ours);
    let wheels = set.iter().filter_map(|entry| wheel(entry.component, release));
    let finding = Code::CompilerPartsMismatch.error(format!(
        "{} is {ours}, but {}",
        nvcc.path().display(),
        problems.join(", ")
    ));
    Some(match is_wheel {
        true => finding.fix(Fix::merged(wheels.map(|wheel| Fix::add(&wheel)))),
        false => finding.fix(
            Fix::install(machine, set[0], release, None)
                .filter(|_| machine.conda_prefix().is_some())
                .or(Some(Fix::InstallToolkit { release: Some(release), with: Vec::new() })),
        ),
    })
}

/// The first CUDA 13 wheel of nvcc shipped without a file that linking needs.
pub fn lacks_link_stub(nvcc: &Found) -> bool {
    let has = |name| nvcc.path().with_file_name(name).exists();
    site_packages_of(nvcc.path()).is_some() && has("nvcc.profile") && !has("crt")
}

fn host(machine: &Machine, toolkit: &Toolkit) -> Option<Finding> {
    let (choice, code) = (HostChoice::of(toolkit), Code::HostCompilerUnsupported);
    match &choice {
        HostChoice::Unsupported { reason, package } => {
            // An old nvcc that is first on `PATH` is better left than served with an old compiler.
            let can_compile = |other: &Toolkit| {
                let other = other.for_building();
                other.cuda() > toolkit.cuda()
                    && other.tool("nvcc").is_ok()
                    && !matches!(HostChoice::of(&other), HostChoice::Unsupported { .. })
            };
            // Wheels are what the environment's packages were built for.
            let other = (toolkit.anchor().source() != Source::Wheels)
                .then(|| Fix::other_toolkit(machine, can_compile))
                .flatten();
            Some(code.error(reason.to_string()).fix(other.unwrap_or(match package {
                CompilerPackage::Managed(_) => Fix::complete_toolkit(machine, Vec::new()),
                _ => Fix::InstallHostCompiler(*package),
            })))
        }
        HostChoice::Substitute { path, reason } if !machine.system.is_cross() => {
            // `cudascout install` added it for this very purpose, and `cudascout run` uses it.
            let is_applied = machine.system.path_var("NVCC_CCBIN").as_ref() == Some(path)
                || storage::is_in_compiler(path);
            (!is_applied).then(|| {
                code.warning(format!("{reason}; {} fits", path.display()))
                    .fix(Fix::use_toolkit(machine, None))
            })
        }
        _ => {
            let (reason, path) = (choice.objection_to_stated(toolkit)?, choice.path()?);
            let system = &machine.system;
            let naming = host_compiler::VARIABLES
                .into_iter()
                .filter(|name| system.path_var(name).as_deref() == Some(path));
            let mut names: Vec<_> = naming.collect();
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
                code.error(format!("{reason}; it is named by {}", named_by.join(" and ")))
                    .fix(Fix::Steps(steps)),
            )
        }
    }
}
