//! Checks that the driver's library exists, is intact, and is the file that programs would load.

use std::path::Path;

use cudascout_base::{Defect, Error, Os, Reason, Version, files};
use cudascout_binary::{Binary, Candidate, Loader};

use crate::driver::{self, stub_on_search_path};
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
    let resolved: Vec<_> = names.iter().filter_map(|name| loader.resolve(name)).collect();
    let stub = resolved.iter().find_map(|file| stub_on_search_path(Code::DriverStub, file));
    let corrupt = loader
        .resolve(names[0])
        .and_then(|file| Some(damaged(&file.path, &Binary::open(&file.path).err()?)));

    let fault = corrupt.or_else(|| match machine.survey.driver() {
        Err(error) => Some(explain_missing_driver(machine, &loader, &error)),
        Ok(found) if loader.resolve(names[0]).is_none() => {
            // If the file has the expected name, a program may still find it through its own
            // `RUNPATH`, as programs built with Nix do.
            let severity =
                if found.path().ends_with(names[0]) { Severity::Warning } else { Severity::Error };
            Some(driver::not_on_search_path(found.path()).at_most(severity))
        }
        Ok(_) => None,
    });
    stub.into_iter().chain(linux_driver_under_wsl(machine, &loader, &resolved).or(fault)).collect()
}

/// Explains why no driver was found: its file is unusable, it lacks the `libcuda.so.1` symlink, or
/// none is installed.
fn explain_missing_driver(machine: &Machine, loader: &Loader<'_>, error: &Error) -> Finding {
    let unusable = error.trail().steps().iter().find_map(|step| match step.cause() {
        Reason::Defect(defect) if *defect != Defect::Stub => Some(damaged(step.path()?, defect)),
        _ => None,
    });
    let unlinked = || {
        let folders = loader.first_folders().chain(loader.default_folders());
        let mut files = folders.flat_map(|folder| files::versioned(&folder.path, "libcuda.so."));
        let (file, _) = files.find(|(file, _)| is_real_library(machine, file))?;
        Some(driver::not_on_search_path(&file))
    };
    unusable.or_else(unlinked).unwrap_or_else(|| driver::missing(machine))
}

fn damaged(path: &Path, defect: &Defect) -> Finding {
    let advice = match defect {
        // A container runtime mounts each driver file over an empty one, and `docker commit` saves
        // that empty file in the image.
        Defect::Empty => {
            "if this empty file is part of a container image, remove it from the image; \
             otherwise install the driver again"
        }
        Defect::Foreign(_) => "install the driver for this machine's architecture",
        _ => "install the driver again",
    };
    Code::FileDamaged.error(format!("the driver in {} {defect}", path.display())).advice(advice)
}

fn is_real_library(machine: &Machine, path: &Path) -> bool {
    let real = machine.system.openable_path(path.to_owned());
    Binary::open_for(&real, machine.system.target()).is_ok_and(|library| !library.is_stub_at(&real))
}

/// Reports a Linux driver that is installed under WSL, where only Windows' driver works.
///
/// The Linux driver does harm even if the loader does not pick it, since Windows' driver then loads
/// the Linux driver's PTX compiler.
fn linux_driver_under_wsl(
    machine: &Machine,
    loader: &Loader<'_>,
    resolved: &[Candidate],
) -> Option<Finding> {
    let system = &machine.system;
    let size = |path: &Path| Some(system.real_path(path).ok()?.metadata().ok()?.len());
    let windows_driver = system.under_sysroot(WSL).join("lib/libcuda.so.1");
    let (windows_size, wsl) =
        (size(&windows_driver)?, system.real_path(&system.under_sysroot(WSL)).ok()?);
    // People symlink or copy Windows' driver to other folders, which is harmless.
    let is_linux_driver = |path: &Path| {
        let Ok(real) = system.real_path(path) else { return false };
        let is_versioned =
            Version::find_in(files::name_of(&real)).is_some_and(|version| version.major() > 1);
        !real.starts_with(&wsl)
            && is_real_library(machine, path)
            && (is_versioned || size(path) != Some(windows_size))
    };
    let loaded = resolved.iter().find(|file| is_linux_driver(&file.path)).cloned();
    let severity = if loaded.is_some() { Severity::Error } else { Severity::Warning };
    let file = loaded
        .or_else(|| loader.candidates("libcuda.so.1").find(|file| is_linux_driver(&file.path)))?;
    let path = file.path.display();
    let message = format!(
        "{path} is a Linux driver, which cannot work under WSL, and gets in the way of {}",
        windows_driver.display()
    );
    let fix =
        Fix::Advice(format!("remove the Linux driver: the packages that `dpkg -S {path}` names"));
    Some(Code::DriverMismatch.error(message).fix(fix).at_most(severity))
}
