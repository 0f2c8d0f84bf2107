//! Compares a wheel's tags with what its files need, and with this machine.

use cudascout_base::{Os, Platform, Version};
use cudascout_binary::{Binary, Loader};
use cudascout_inspect::SystemNeeds;
use cudascout_wheel::WheelName;

use crate::finding::{Code, Finding};
use crate::machine::Machine;

/// Checks that the manylinux tag is true. Unless `--gpu` or `--driver` describes another machine,
/// it also checks this one's platform, Python, glibc and libstdc++.
pub fn check(
    machine: &Machine,
    name: &WheelName,
    platform: Platform,
    needs: SystemNeeds,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some((tag, needed)) =
        name.oldest_glibc().zip(needs.glibc).filter(|(tag, needed)| needed.release() > *tag)
    {
        let message = format!("its tag allows glibc {tag}, but its files need glibc {needed}");
        findings.push(
            Code::VersionMissing
                .error(message)
                .advice("build it in an older manylinux image, or let auditwheel set the tag"),
        );
    }
    if machine.assumed.is_another_machine() {
        return findings;
    }
    let here = machine.system.target();
    if platform != here {
        findings.push(
            Code::AbiMismatch.warning(format!("it is for {platform}, and this machine is {here}")),
        );
        return findings;
    }
    findings.extend(for_other_python(machine, name));
    if platform.os() == Os::Linux {
        let (glibc, libstdcxx) =
            (defined_by(machine, "libc.so.6"), defined_by(machine, "libstdc++.so.6"));
        findings.extend(too_old("glibc ", needs.glibc.max(name.oldest_glibc()), glibc.glibc));
        findings.extend(too_old("libstdc++ with GLIBCXX_", needs.glibcxx, libstdcxx.glibcxx));
        findings.extend(too_old("libstdc++ with CXXABI_", needs.cxxabi, libstdcxx.cxxabi));
    }
    findings
}

fn for_other_python(machine: &Machine, name: &WheelName) -> Option<Finding> {
    let (built_for, active) = (name.cpython()?, machine.environment()?.version?.release());
    let fits = if name.abi.starts_with("cp") { built_for == active } else { built_for <= active };
    (!fits).then(|| {
        Code::AbiMismatch
            .warning(format!("it is for Python {built_for}, and the environment has {active}"))
    })
}

/// Returns the newest symbol versions in the copy of a library that this machine's loader finds.
fn defined_by(machine: &Machine, library: &str) -> SystemNeeds {
    let read = || {
        let file = Loader::new(&machine.system).resolve(library)?;
        let versions = Binary::open(&file.path).ok()?.symbol_versions().ok()?;
        Some(SystemNeeds::newest(Vec::from_iter(versions.defined()).into_iter()))
    };
    read().unwrap_or_default()
}

fn too_old(what: &str, needed: Option<Version>, present: Option<Version>) -> Option<Finding> {
    let (needed, present) = needed.zip(present).filter(|(needed, present)| needed > present)?;
    let message = format!("it needs {what}{needed}, and this machine has {what}{present}");
    Some(
        Code::VersionMissing
            .error(message)
            .advice("get a wheel for an older system, or build it on this machine"),
    )
}
