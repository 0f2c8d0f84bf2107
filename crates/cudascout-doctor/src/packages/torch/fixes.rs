//! Fixes for an extension that does not match PyTorch: change the version of one or the other.

use cudascout_base::Os;
use cudascout_catalog::compat::pytorch::{self, CudaVariant};
use cudascout_inspect::torch::cuda_in_version;
use cudascout_wheel::Requirement;

use super::Torch;
use super::built_for::BuiltFor;
use crate::fix::Fix;
use crate::machine::Machine;
use crate::python::{Distribution, Origin};
use crate::why::Reader;

impl Torch<'_> {
    /// Returns the fix for a package that was built for another PyTorch.
    pub(super) fn fix_for(
        &self,
        machine: &Machine,
        package: &Distribution,
        built_for: &BuiltFor,
    ) -> Fix {
        let is_companion = pytorch::is_companion(&package.name);
        let replacement = match package.origin() {
            Origin::Folder { .. } | Origin::Loose => return Fix::rebuild(package, false),
            // An environment has only one PyTorch. So if another fix replaces it, a companion such
            // as torchvision gets that same fix.
            Origin::Index if is_companion => {
                self.replace_torch(machine).or_else(|| self.install_matching_companion(package))
            }
            Origin::Index | Origin::Url => self.install_torch_pinned_by(machine, package),
        };
        replacement.unwrap_or_else(|| {
            let installed = self.version.release();
            let other = built_for.torch.filter(|version| version.release() != installed);
            let or_other =
                other.map(|version| format!(", or use torch {version}")).unwrap_or_default();
            Fix::Advice(format!(
                "get a build of {} for torch {installed}{or_other}. If its sources are on the \
                 package index, this builds one: {}",
                package.name,
                machine.shell_command(&Fix::rebuild(package, false)),
            ))
        })
    }

    /// Returns the fix that replaces this PyTorch, if it cannot run here or an extension pins
    /// another version.
    fn replace_torch(&self, machine: &Machine) -> Option<Fix> {
        if let Some(cuda) = self.cuda.filter(|cuda| machine.cannot_run_cuda(cuda.major())) {
            return Fix::fitting_build(machine, "torch", Some(cuda.major()));
        }
        let may_choose_torch = |package: &&&Distribution| {
            !pytorch::is_companion(&package.name) && !package.origin().is_local_build()
        };
        extensions(machine)
            .iter()
            .filter(may_choose_torch)
            .find_map(|package| self.install_torch_pinned_by(machine, package))
    }

    /// Returns the fix that installs the version of a companion, such as torchvision, that matches
    /// this PyTorch. It comes from the same index or channel as PyTorch did.
    fn install_matching_companion(&self, package: &Distribution) -> Option<Fix> {
        let wanted = pytorch::companion_for(&package.name, self.version)?;
        // An installer keeps a version that already meets the requirement, so that is removed
        // first.
        let would_be_kept =
            Requirement::parse(&wanted)?.allows(&package.version) || self.package.is_from_conda();
        let remove = (would_be_kept && !package.is_from_conda())
            .then(|| Fix::RemoveWheels(vec![package.name.clone()]));
        let wheels = vec![wanted, format!("torch=={}", self.version)];
        let install = if self.package.is_from_conda() {
            Fix::InstallConda(vec![package.name.clone()])
        } else if self.is_from_pypi() {
            Fix::InstallWheels(wheels)
        } else {
            // A custom build, as in NVIDIA's images, has no `+cu126` that names an index, and gets
            // no fix.
            return cuda_in_version(&self.package.version)
                .map(|cuda| Fix::PyTorch { cuda, wheels });
        };
        Fix::merged(remove.into_iter().chain([install]))
    }

    /// Returns the fix that installs the PyTorch version that `package` pins. Returns `None` unless
    /// that version runs here, and every other package works with it or has a version that does.
    fn install_torch_pinned_by(&self, machine: &Machine, package: &Distribution) -> Option<Fix> {
        let pin = package
            .requirement_on("torch")
            .filter(|pin| pin.is_pin() && self.is_excluded_by(package))?;
        let (wanted, hardware) = (pin.floor()?, &machine.hardware);
        if self.os != Os::Linux || !self.is_from_pypi() {
            return None;
        }
        let variant = CudaVariant::on_pypi(wanted)?;
        if !variant.runs_on(
            &hardware.compute_capabilities(),
            hardware.driver,
            machine.system.target().arch(),
        ) {
            return None;
        }
        let (extensions, mut wheels) = (extensions(machine), vec![pin.to_string()]);
        for other in machine.distributions().iter().filter(|other| other.name != package.name) {
            let requirement = other.requirement_on("torch");
            let is_allowed =
                requirement.is_none_or(|requirement| requirement.allows(&wanted.to_string()));
            // An extension without a pin may have been built for the PyTorch that is there now.
            let needs_current_torch = extensions.iter().any(|it| it.name == other.name)
                && !requirement.is_some_and(Requirement::is_pin);
            if pytorch::is_companion(&other.name) || !is_allowed || needs_current_torch {
                wheels.push(pytorch::companion_for(&other.name, wanted)?);
            }
        }
        let old_major =
            self.cuda.map(|cuda| cuda.major()).filter(|major| *major != variant.cuda().major());
        Fix::merged(
            Fix::remove_wheels_of(machine, old_major)
                .into_iter()
                .chain([Fix::InstallWheels(wheels)]),
        )
    }

    /// Returns whether this PyTorch is from PyPI. Other indexes add a suffix, as in `2.8.0+cu126`.
    fn is_from_pypi(&self) -> bool {
        !self.package.is_from_conda() && self.package.version == self.version.to_string()
    }
}

/// Returns the installed packages that link PyTorch.
fn extensions(machine: &Machine) -> Vec<&Distribution> {
    let reader = Reader::new(machine);
    let links_torch =
        |package: &&Distribution| package.libraries().iter().any(|file| reader.links_torch(file));
    machine
        .distributions()
        .iter()
        .filter(|package| package.name != "torch" && !package.is_cuda_component())
        .filter(links_torch)
        .collect()
}
