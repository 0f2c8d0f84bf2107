//! Checks a project's Python environment: whether it is the environment being checked, whether its
//! interpreter exists, and whether its packages match the pinned CUDA version.

use std::path::Path;

use cudascout_base::{Version, files};
use cudascout_engine::{PythonNeed, VenvSettings};

use crate::finding::{Code, Finding};
use crate::fix::Fix;
use crate::machine::Machine;
use crate::severity::Severity;

const VENV_FOLDER: &str = ".venv";

/// Reports a `.venv` in or above the current directory that is not the environment being checked.
pub fn check(machine: &Machine) -> Option<Finding> {
    if machine.survey.options().python.is_some() || machine.system.sysroot().is_some() {
        return None;
    }
    let here = std::env::current_dir().ok()?;
    let is_environment = |folder: &&Path| VenvSettings::exist_in(&folder.join(VENV_FOLDER));
    let project = here.ancestors().find(is_environment)?;
    let venv = project.join(VENV_FOLDER);
    let checked = machine.environment();
    if checked
        .is_some_and(|python| files::real_or_same(&python.prefix) == files::real_or_same(&venv))
    {
        return None;
    }
    let message = format!("{} is not active, and was not checked", venv.display());
    let fix = Fix::CheckEnvironment(if project == here { VENV_FOLDER.into() } else { venv });
    let max_severity = if checked.is_some() { Severity::Info } else { Severity::Warning };
    Some(Code::EnvironmentUnchecked.warning(message).fix(fix).at_most(max_severity))
}

/// Reports an environment whose interpreter is a dangling symlink, as it is once the base Python
/// has been upgraded or removed.
pub fn lost_interpreter(machine: &Machine) -> Option<Finding> {
    let link = machine.environment()?.prefix.join("bin/python3");
    (link.is_symlink() && machine.system.real_path(&link).is_err() && !link.exists()).then(|| {
        let message = format!("{} leads to a Python that is no longer there", link.display());
        Code::FileDamaged.error(message).advice("create the Python environment again")
    })
}

/// Warns if the project pins another CUDA major than its Python packages need. Code built with that
/// toolkit would share a process with those packages, and PyTorch refuses to build it.
pub fn pin_against_packages(machine: &Machine) -> Option<Finding> {
    let toolkit = machine.survey.toolkit().ok()?;
    let (PythonNeed { package, major }, pin) = (toolkit.python_need()?, &toolkit.project()?.cuda);
    (pin.allows(Some(Version::new(&[major]))) == Some(false)).then(|| {
        let finding = Code::MixedVersions.warning(format!(
            "the project pins CUDA {pin}, but {package} is built for CUDA {major}"
        ));
        finding.advice(format_args!(
            "run `cudascout pin {major}`, or install a build of {package} for CUDA {pin}"
        ))
    })
}
