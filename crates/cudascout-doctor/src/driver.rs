//! The faults of the driver that both `why` and `doctor` tell of.

use cudascout_binary::{Binary, Candidate};
use cudascout_catalog::compat;

use crate::finding::{Code, Finding, Severity};
use crate::fix::Fix;
use crate::machine::Machine;

/// Only a warning, since build machines have none; and of no concern when one is stated.
pub fn missing(machine: &Machine) -> Finding {
    let finding = Code::DriverMissing
        .warning("no NVIDIA driver was found, so code can be built here but not run on a GPU");
    let finding = finding
        .advice("to use a GPU, install NVIDIA's driver; in a container, start it with --gpus all");
    finding.at_most(if machine.assumed.driver.is_some() {
        Severity::Info
    } else {
        Severity::Warning
    })
}

pub fn too_old(machine: &Machine, major: u32, what: &str) -> Option<Finding> {
    let oldest = compat::oldest_driver_for(major)?;
    let driver = machine.driver_version().filter(|driver| driver.major() < oldest)?;
    let older = compat::newest_release_for(driver)
        .map(|release| format!(", or use builds for CUDA {}", release.major()));
    let message =
        format!("{what} is for CUDA {major}, which needs driver {oldest} or later, not {driver}");
    Some(
        Code::DriverTooOld
            .error(message)
            .advice(format_args!("upgrade the driver{}", older.unwrap_or_default())),
    )
}

/// The finding for a stub that the loader would take for a library, if `file` is one.
pub fn stub_in_reach(code: Code, Candidate { path, via }: &Candidate) -> Option<Finding> {
    let message = format!(
        "{} is a stub, which is for linking only, but {via} leads the loader to it",
        path.display()
    );
    let is_stub = Binary::open(path).is_ok_and(|library| library.is_stub_at(path));
    is_stub.then(|| code.error(message).fix(Fix::hide(path, via)))
}
