//! Compares a wheel's tags with what its files need, and with this machine.

use std::collections::BTreeSet;
use std::path::PathBuf;

use cudascout_base::{Os, Platform, Version};
use cudascout_binary::{Binary, Loader};
use cudascout_inspect::{SystemNeeds, WheelBinary};
use cudascout_wheel::WheelName;

use crate::finding::{Code, Finding};
use crate::machine::Machine;

const OLDER_SYSTEM: &str = "get a wheel for an older system, or build it on this machine";

/// Checks that the manylinux tag is true. Unless `--gpu` or `--driver` describes another machine,
/// it also checks this one's platform, Python, glibc and libstdc++.
pub fn check(
    machine: &Machine,
    name: &WheelName,
    platform: Platform,
    binaries: &[&WheelBinary],
    essential: &BTreeSet<PathBuf>,
) -> Vec<Finding> {
    let needs =
        Vec::from_iter(binaries.iter().map(|it| (it, SystemNeeds::of([it.path.as_path()]))));
    // Reports the file that needs the newest version of a library, if that is newer than `limit`.
    // A file that is not essential gets a warning, since the wheel works without it.
    let needs_newer = |what: &str,
                       version_in: fn(&SystemNeeds) -> Option<Version>,
                       limit: Option<Version>,
                       but: &str| {
        let limit = limit?;
        let versions = needs.iter().filter_map(|(binary, needs)| {
            Some((essential.contains(&binary.path), version_in(needs)?, binary.label()))
        });
        let (is_essential, needed, file) = versions.filter(|it| it.1 > limit).max()?;
        let message = format!("{file} needs {what}{needed}, but {but} {what}{limit}");
        Some(if is_essential {
            Code::VersionMissing.error(message)
        } else {
            Code::VersionMissing.warning(message)
        })
    };
    let glibc = |needs: &SystemNeeds| Some(needs.glibc?.release());

    let false_tag = needs_newer("glibc ", glibc, name.oldest_glibc(), "the wheel's tag allows");
    let advice = "build it in an older manylinux image, or let auditwheel set the tag";
    let mut findings = Vec::from_iter(false_tag.map(|finding| finding.advice(advice)));
    if machine.assumed.is_another_machine() {
        return findings;
    }
    let here = machine.system.target();
    if platform != here {
        let message = format!("it is for {platform}, and this machine is {here}");
        findings.push(Code::AbiMismatch.warning(message));
        return findings;
    }
    findings.extend(for_other_python(machine, name));
    if platform.os() == Os::Linux {
        let (libc, libstdcxx) =
            (defined_by(machine, "libc.so.6"), defined_by(machine, "libstdc++.so.6"));
        let too_old = [
            needs_newer("glibc ", glibc, libc.glibc, "this machine has"),
            needs_newer(
                "libstdc++ GLIBCXX_",
                |it| it.glibcxx,
                libstdcxx.glibcxx,
                "this machine has",
            ),
            needs_newer("libstdc++ CXXABI_", |it| it.cxxabi, libstdcxx.cxxabi, "this machine has"),
            refused_by_installers(name, libc.glibc),
        ];
        findings.extend(too_old.into_iter().flatten().map(|finding| finding.advice(OLDER_SYSTEM)));
    }
    findings
}

/// An installer goes by the tag alone, whatever the files need.
fn refused_by_installers(name: &WheelName, glibc: Option<Version>) -> Option<Finding> {
    let (tag, glibc) = (name.oldest_glibc()?, glibc?);
    let message = format!("its tag asks for glibc {tag}, but this machine has glibc {glibc}");
    (tag > glibc).then(|| Code::VersionMissing.error(message))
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
