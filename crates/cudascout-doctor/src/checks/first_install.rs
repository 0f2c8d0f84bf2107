//! Suggests what to install into an environment that has no GPU package yet.

use cudascout_base::{Os, distinct};
use cudascout_catalog::{self as catalog, compat};
use cudascout_hardware::{Gpu, list_gpus};

use crate::finding::{Code, Finding};
use crate::fix::Fix;
use crate::machine::Machine;

/// Each framework's display name, its package name in the catalog, and whether it has builds for
/// Windows.
const FRAMEWORKS: [(&str, &str, bool); 2] =
    [("JAX", "jax-cuda12-plugin", false), ("CuPy", "cupy-cuda12x", true)];

pub fn check(machine: &Machine) -> Vec<Finding> {
    let hardware = &machine.hardware;
    let compatible = compat::RELEASES
        .iter()
        .filter(|release| release.has_wheels())
        .map(|release| release.cuda());
    let compatible = Vec::from_iter(
        compatible.filter(|release| hardware.incompatibilities(*release).is_empty()),
    );
    if hardware.gpus.is_empty() {
        return Vec::new();
    }
    let Some((oldest, newest)) = compatible.first().zip(compatible.last()) else {
        return Vec::new();
    };
    let releases =
        Vec::from_iter(distinct([oldest, newest]).iter().map(ToString::to_string)).join(" to ");
    let driver =
        hardware.driver.map(|driver| format!(" with the driver {driver}")).unwrap_or_default();
    let mut findings = vec![
        Code::FittingBuild
            .info(format!("CUDA {releases} suits {}{driver}", list_gpus(&hardware.gpus))),
    ];
    // Nothing is suggested for a Jetson, since the wheels on the usual indexes are built for
    // servers.
    if hardware.gpus.iter().any(Gpu::is_tegra) || !machine.can_install_wheels() {
        return findings;
    }

    let is_windows = machine.system.target().os() == Os::Windows;
    let others = FRAMEWORKS.iter().filter(|(.., has_windows)| *has_windows || !is_windows).map(
        |(name, package, _)| {
            (
                *name,
                catalog::python_package(package)
                    .and_then(|known| Fix::build_for(machine, known, newest.major())),
            )
        },
    );
    for (name, fix) in [("PyTorch", Fix::fitting_torch(machine))].into_iter().chain(others) {
        findings.extend(fix.map(|fix| {
            Code::FittingBuild
                .info(format!("the command below installs a {name} that fits this GPU and driver"))
                .fix(fix)
        }));
    }
    findings
}
