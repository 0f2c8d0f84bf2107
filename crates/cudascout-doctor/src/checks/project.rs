//! A project's Python environment: whether it was the one that was checked, can start, and suits the pin.

use std::path::Path;

use cudascout_base::{Version, files};
use cudascout_engine::{PythonNeed, VenvSettings};

use crate::finding::{Code, Finding};
use crate::fix::Fix;
use crate::machine::Machine;
use crate::severity::Severity;

const FOLDER: &str = ".venv";

pub fn check(machine: &Machine) -> Option<Finding> {
    if machine.survey.options().python.is_some() || machine.system.sysroot().is_some() {
        return None;
    }
    let here = std::env::current_dir().ok()?;
    let is_environment = |folder: &&Path| VenvSettings::are_in(&folder.join(FOLDER));
    let project = here.ancestors().find(is_environment)?;
    let venv = project.join(FOLDER);
    let checked = machine.environment();
    if checked
        .is_some_and(|python| files::real_or_same(&python.prefix) == files::real_or_same(&venv))
    {
        return None;
    }
    let message = format!("{} is not active, and was not checked", venv.display());
    let fix = Fix::CheckEnvironment(if project == here { FOLDER.into() } else { venv });
    let worst = if checked.is_some() { Severity::Info } else { Severity::Warning };
    Some(Code::EnvironmentUnchecked.warning(message).fix(fix).at_most(worst))
}

/// An environment's interpreter is a link, which leads nowhere once its Python has been upgraded or removed.
pub fn lost_interpreter(machine: &Machine) -> Option<Finding> {
    let link = machine.environment()?.prefix.join("bin/python3");
    (link.is_symlink() && machine.system.real_path(&link).is_err() && !link.exists()).then(|| {
        let message = format!("{} leads to a Python that is no longer there", link.display());
        Code::FileDamaged.error(message).advice("make the environment again")
    })
}

/// What is built with the pinned toolkit would be loaded beside these packages, and PyTorch refuses to build it.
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
