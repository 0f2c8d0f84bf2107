//! The driver's library: whether there is one, whether it is sound, and whether programs get it.

use std::path::Path;

use cudascout_base::{Defect, Error, Os, Reason, Version, files};
use cudascout_binary::{Binary, Candidate, Loader};

use crate::driver::{self, stub_in_reach};
use crate::finding::{Code, Finding};
use crate::fix::Fix;
use crate::machine::Machine;
use crate::severity::Severity;

const WSL: &str = "/usr/lib/wsl";

pub fn check(machine: &Machine) -> Vec<Finding> {
    let loader = Loader::new(&machine.system);
    // Programs ask for either name on Linux, and the two can lead to different files.
    let names: &[_] = if machine.system.target().os() == Os::Windows {
        &["nvcuda.dll"]
    } else {
        &["libcuda.so.1", "libcuda.so"]
    };
    let winners: Vec<_> = names.iter().filter_map(|name| loader.resolve(name)).collect();
    let stub = winners.iter().find_map(|file| stub_in_reach(Code::DriverStub, file));
    let junk = loader
        .resolve(names[0])
        .and_then(|file| Some(damaged(&file.path, &Binary::open(&file.path).err()?)));

    let fault = junk.or_else(|| match machine.survey.driver() {
        Err(miss) => Some(why_none(machine, &loader, &miss)),
        Ok(found) if loader.resolve(names[0]).is_none() => {
            // Under the right name, a program may have its own path to it, as those that Nix builds do.
            let severity =
                if found.path().ends_with(names[0]) { Severity::Warning } else { Severity::Error };
            Some(driver::out_of_reach(found.path()).at_most(severity))
        }
        Ok(_) => None,
    });
    stub.into_iter().chain(linux_driver_under_wsl(machine, &loader, &winners).or(fault)).collect()
}

/// Tells a driver that is there but unusable from none at all.
fn why_none(machine: &Machine, loader: &Loader<'_>, miss: &Error) -> Finding {
    let unusable = miss.trail().steps().iter().find_map(|step| match step.cause() {
        Reason::Defect(defect) if *defect != Defect::Stub => Some(damaged(step.path()?, defect)),
        _ => None,
    });
    let unlinked = || {
        let folders = loader.first_folders().chain(loader.default_folders());
        let mut files = folders.flat_map(|folder| files::versioned(&folder.path, "libcuda.so."));
        let (file, _) = files.find(|(file, _)| is_real_library(machine, file))?;
        Some(driver::out_of_reach(&file))
    };
    unusable.or_else(unlinked).unwrap_or_else(|| driver::missing(machine))
}

fn damaged(path: &Path, defect: &Defect) -> Finding {
    let advice = match defect {
        // A container's runtime mounts each file over an empty one, which `docker commit` keeps.
        Defect::Empty => {
            "if an image holds this file, remove it there; otherwise install the driver again"
        }
        Defect::Foreign(_) => "install the driver for this machine's architecture",
        _ => "install the driver again",
    };
    Code::FileDamaged.error(format!("the driver in {} {defect}", path.display())).advice(advice)
}

fn is_real_library(machine: &Machine, path: &Path) -> bool {
    let real = machine.system.reachable(path.to_owned());
    Binary::open_for(&real, machine.system.target()).is_ok_and(|library| !library.is_stub_at(&real))
}

/// Only Windows' driver works there. Even a Linux one that does not win is harmful, since Windows'
/// loads the PTX compiler that comes with it.
fn linux_driver_under_wsl(
    machine: &Machine,
    loader: &Loader<'_>,
    winners: &[Candidate],
) -> Option<Finding> {
    let system = &machine.system;
    let size = |path: &Path| Some(system.real_path(path).ok()?.metadata().ok()?.len());
    let windows = system.rooted(WSL).join("lib/libcuda.so.1");
    let (windows_size, wsl) = (size(&windows)?, system.real_path(&system.rooted(WSL)).ok()?);
    // People link and copy Windows' driver to other folders, which is harmless.
    let is_linux_driver = |path: &Path| {
        let Ok(real) = system.real_path(path) else { return false };
        let is_versioned =
            Version::within(files::name_of(&real)).is_some_and(|version| version.major() > 1);
        !real.starts_with(&wsl)
            && is_real_library(machine, path)
            && (is_versioned || size(path) != Some(windows_size))
    };
    let winner = winners.iter().find(|file| is_linux_driver(&file.path)).cloned();
    let severity = if winner.is_some() { Severity::Error } else { Severity::Warning };
    let file = winner
        .or_else(|| loader.candidates("libcuda.so.1").find(|file| is_linux_driver(&file.path)))?;
    let path = file.path.display();
    let message = format!(
        "{path} is a Linux driver, which cannot work under WSL, and gets in the way of {}",
        windows.display()
    );
    let fix =
        Fix::Advice(format!("remove the Linux driver: the packages that `dpkg -S {path}` names"));
    Some(Code::DriverMismatch.error(message).fix(fix).at_most(severity))
}
