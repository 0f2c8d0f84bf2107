//! Replacing a package with its build for another CUDA.

use cudascout_base::Version;
use cudascout_catalog::{self as catalog, Kind, PythonPackage, compat};
use cudascout_engine::prelude::*;
use cudascout_hardware::Gpu;

use super::Fix;
use crate::machine::Machine;

impl Fix {
    /// Installs a package's build for a CUDA major, with a cuDNN that suits the GPUs.
    pub(crate) fn build_for(
        machine: &Machine,
        package: &PythonPackage,
        major: u32,
    ) -> Option<Self> {
        let cudnn = machine.package_for(catalog::entry(Kind::Lib, "cudnn"), Version::new(&[major]));
        let pin = cudnn.filter(|cudnn| package.brings_cudnn && cudnn.series.is_some());
        let build = Self::InstallWheels(vec![package.build_for(major)?.to_owned()]);
        Self::merged([build].into_iter().chain(pin.as_ref().map(Self::add)))
    }

    /// Replaces a package with a build that suits the hardware, if it is known where to get one.
    /// `major` is that of the installed build, where it is the major that cannot run.
    pub(crate) fn fitting_build(
        machine: &Machine,
        package: &str,
        major: Option<u32>,
    ) -> Option<Self> {
        let hardware = &machine.hardware;
        if machine.conda_prefix().is_some() || hardware.gpus.iter().any(Gpu::is_tegra) {
            return None;
        }
        // Left in place, the old build's wheels would be selected, or share files with the new ones.
        let is_of_old_build = |name: &&String| {
            catalog::component_of_wheel(name).is_some_and(|(_, theirs)| Some(theirs) == major)
        };
        let installed = machine.distributions().iter().map(|installed| &installed.name);
        let mut old: Vec<_> = installed.filter(is_of_old_build).cloned().collect();

        let new = if package == "torch" {
            Self::PyTorch(compat::pytorch_line_for(&hardware.numbers(), hardware.driver)?)
        } else {
            let (known, major) = (catalog::python_package(package)?, major?);
            let best = hardware.best_release(None)?.major();
            old.extend(known.major_in(package).map(|_| package.to_owned()));
            old.extend(known.twin_for(major));
            Self::build_for(machine, known, best).filter(|_| best != major)?
        };
        Self::merged((!old.is_empty()).then_some(Self::RemoveWheels(old)).into_iter().chain([new]))
    }
}
