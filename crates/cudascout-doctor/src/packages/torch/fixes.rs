//! Bringing an extension and PyTorch together again, by moving one or the other.

use cudascout_base::Os;
use cudascout_catalog::compat::pytorch::{self, Line};
use cudascout_inspect::torch::cuda_in_version;
use cudascout_wheel::Requirement;

use super::Torch;
use super::built_for::BuiltFor;
use crate::fix::Fix;
use crate::machine::Machine;
use crate::python::{Distribution, Origin};
use crate::why::Reader;

impl Torch<'_> {
    pub(super) fn fix_for(
        &self,
        machine: &Machine,
        package: &Distribution,
        built_for: &BuiltFor,
    ) -> Fix {
        let is_companion = pytorch::is_companion(&package.name);
        let moved = match package.origin() {
            Origin::Folder { .. } | Origin::Loose => return Fix::rebuild(package, false),
            // An environment has one PyTorch, so a companion follows any other fix that moves it.
            Origin::Index if is_companion => {
                self.any_move(machine).or_else(|| self.move_companion(package))
            }
            Origin::Index | Origin::Url => self.move_to_pin_of(machine, package),
        };
        moved.unwrap_or_else(|| {
            let ours = self.version.release();
            let other = built_for.torch.filter(|theirs| theirs.release() != ours);
            let or_other = other.map(|theirs| format!(", or use torch {theirs}")).unwrap_or_default();
            Fix::Advice(format!(
                "get a build of {} for torch {ours}{or_other}. If its sources are on the index, this builds one: {}",
                package.name,
                machine.word(&Fix::rebuild(package, false)),
            ))
        })
    }

    /// The fix that replaces this PyTorch, because it cannot run here or because an extension pins another.
    fn any_move(&self, machine: &Machine) -> Option<Fix> {
        if let Some(cuda) = self.cuda.filter(|cuda| machine.rules_out(cuda.major())) {
            return Fix::fitting_build(machine, "torch", Some(cuda.major()));
        }
        let can_lead = |package: &&&Distribution| {
            !pytorch::is_companion(&package.name) && !package.origin().is_users_build()
        };
        extensions(machine)
            .iter()
            .filter(can_lead)
            .find_map(|package| self.move_to_pin_of(machine, package))
    }

    /// Installs the version of a companion that goes with this PyTorch, from where that came.
    fn move_companion(&self, package: &Distribution) -> Option<Fix> {
        let wanted = pytorch::companion_for(&package.name, self.version)?;
        // An installer leaves a version alone that it takes to fit.
        let is_taken_to_fit =
            Requirement::parse(&wanted)?.allows(&package.version) || self.package.is_from_conda();
        let remove = (is_taken_to_fit && !package.is_from_conda())
            .then(|| Fix::RemoveWheels(vec![package.name.clone()]));
        let wheels = vec![wanted, format!("torch=={}", self.version)];
        let install = if self.package.is_from_conda() {
            Fix::InstallConda(vec![package.name.clone()])
        } else if self.is_from_pypi() {
            Fix::InstallWheels(wheels)
        } else {
            // A build of someone's own, as in NVIDIA's images, names no index.
            return cuda_in_version(&self.package.version)
                .map(|cuda| Fix::PyTorch { cuda, wheels });
        };
        Fix::merged(remove.into_iter().chain([install]))
    }

    /// Installs the PyTorch that a package pins, if that runs here and every other package can stay or follow.
    fn move_to_pin_of(&self, machine: &Machine, package: &Distribution) -> Option<Fix> {
        let pin = package
            .requirement_on("torch")
            .filter(|pin| pin.is_pin() && self.is_excluded_by(package))?;
        let (wanted, hardware) = (pin.floor()?, &machine.hardware);
        let line = Line::on_pypi(wanted).filter(|_| self.os == Os::Linux && self.is_from_pypi())?;
        if !line.runs_on(&hardware.numbers(), hardware.driver, machine.system.target().arch()) {
            return None;
        }
        let (extensions, mut wheels) = (extensions(machine), vec![pin.to_string()]);
        for other in machine.distributions().iter().filter(|other| other.name != package.name) {
            let requirement = other.requirement_on("torch");
            let is_allowed =
                requirement.is_none_or(|requirement| requirement.allows(&wanted.to_string()));
            // An extension without a pin may have been built for the PyTorch that is there now.
            let is_tied = extensions.iter().any(|it| it.name == other.name)
                && !requirement.is_some_and(Requirement::is_pin);
            if pytorch::is_companion(&other.name) || !is_allowed || is_tied {
                wheels.push(pytorch::companion_for(&other.name, wanted)?);
            }
        }
        let old_major =
            self.cuda.map(|cuda| cuda.major()).filter(|major| *major != line.cuda().major());
        Fix::merged(
            Fix::remove_wheels_of(machine, old_major)
                .into_iter()
                .chain([Fix::InstallWheels(wheels)]),
        )
    }

    /// Other indexes add to the version, as in `2.8.0+cu126`.
    fn is_from_pypi(&self) -> bool {
        !self.package.is_from_conda() && self.package.version == self.version.to_string()
    }
}

/// The installed packages that link PyTorch.
fn extensions(machine: &Machine) -> Vec<&Distribution> {
    let reader = Reader::new(machine);
    let links_torch =
        |package: &&Distribution| package.libraries().iter().any(|file| reader.links_torch(file));
    machine
        .distributions()
        .iter()
        .filter(|package| package.name != "torch" && !package.is_nvidias())
        .filter(links_torch)
        .collect()
}
