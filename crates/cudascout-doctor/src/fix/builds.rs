//! Fixes that reinstall or rebuild a package, or replace it with its build for another CUDA.

use cudascout_base::{Os, Version};
use cudascout_catalog::compat::pytorch::{self, CudaVariant};
use cudascout_catalog::{self as catalog, Kind, PythonPackage};
use cudascout_hardware::Gpu;

use super::Fix;
use crate::machine::Machine;
use crate::python::{Distribution, Origin};

impl Fix {
    /// Returns the fix that installs a package's build for a CUDA major, with a cuDNN that supports
    /// the GPUs.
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

    /// Returns the fix that installs the newest PyTorch that runs on the GPUs and the driver.
    /// Installed companions, such as torchvision, get their matching versions.
    pub(crate) fn fitting_torch(machine: &Machine) -> Option<Self> {
        let (hardware, platform) = (&machine.hardware, machine.system.target());
        let builds = CudaVariant::newest_for(
            &hardware.compute_capabilities(),
            hardware.driver,
            platform.arch(),
        )?;
        let last = builds.last_torch();
        if last.is_none() && platform.os() == Os::Linux && machine.distribution("torch").is_none() {
            return Some(Self::InstallWheels(vec!["torch".to_owned()]));
        }
        // The explicit bound replaces a project's own bounds on torch, which could rule out this
        // older build.
        let torch = last.map_or("torch".to_owned(), |last| {
            format!("torch<{}.{}", last.major(), last.minor().unwrap_or(0) + 1)
        });
        let companions = machine
            .distributions()
            .iter()
            .map(|package| &package.name)
            .filter(|name| pytorch::is_companion(name));
        let companions = companions.map(|name| {
            last.and_then(|last| pytorch::companion_for(name, last)).unwrap_or(name.clone())
        });
        Some(Self::PyTorch {
            cuda: builds.cuda(),
            wheels: [torch].into_iter().chain(companions).collect(),
        })
    }

    /// Returns the fix that rebuilds a package, from its local folder or else from its source
    /// distribution on the index.
    pub(crate) fn rebuild(package: &Distribution, with_rpath: bool) -> Self {
        let Distribution { name, version, .. } = package;
        let source = match package.origin() {
            Origin::Folder { path, is_editable: true } => vec!["-e".into(), path.into()],
            Origin::Folder { path, .. } => vec![path.into()],
            Origin::Index | Origin::Url => {
                let public_version = version.split('+').next().unwrap_or(version);
                ["--no-binary", name, &format!("{name}=={public_version}")].map(Into::into).to_vec()
            }
            Origin::Loose => return Self::rebuild_by_hand(with_rpath),
        };
        Self::Rebuild { package: name.clone(), source, with_rpath }
    }

    /// Returns the fix that restores a package's files. The same name and version are requested
    /// only if the package came from an index, since any other build may differ.
    pub(crate) fn reinstall(package: &Distribution) -> Self {
        match package.origin() {
            Origin::Index => Self::ReinstallWheel(format!("{}=={}", package.name, package.version)),
            Origin::Url => Self::Advice(format!(
                "install {} again, from the file or the repository that it came from",
                package.name
            )),
            Origin::Folder { .. } | Origin::Loose => Self::rebuild(package, false),
        }
    }

    /// Returns the advice to rebuild code whose build command is not known.
    pub(crate) fn rebuild_by_hand(with_rpath: bool) -> Self {
        let flag = if with_rpath { " --rpath" } else { "" };
        Self::Advice(format!(
            "build it again, with `cudascout run{flag} --` before your build command"
        ))
    }

    /// Returns the fix that uninstalls NVIDIA's wheels of a CUDA major. If they stayed, they could
    /// be selected as the toolkit, or share files with the wheels of the new major.
    pub(crate) fn remove_wheels_of(machine: &Machine, major: Option<u32>) -> Option<Self> {
        let is_of_major = |name: &&String| {
            catalog::component_of_wheel(name)
                .is_some_and(|(_, wheel_major)| Some(wheel_major) == major)
        };
        let names = Vec::from_iter(
            machine
                .distributions()
                .iter()
                .map(|installed| &installed.name)
                .filter(is_of_major)
                .cloned(),
        );
        (!names.is_empty()).then_some(Self::RemoveWheels(names))
    }

    /// Returns the fix that replaces a package with a build for this hardware, if one is known.
    /// `major` is the installed build's CUDA major, if that is why it cannot run.
    pub(crate) fn fitting_build(
        machine: &Machine,
        package: &str,
        major: Option<u32>,
    ) -> Option<Self> {
        let hardware = &machine.hardware;
        if machine.conda_prefix().is_some() || hardware.gpus.iter().any(Gpu::is_tegra) {
            return None;
        }
        let (old_wheels, mut old) = (Self::remove_wheels_of(machine, major), Vec::new());

        let new = if package == "torch" {
            Self::fitting_torch(machine)?
        } else {
            let (known, major) = (catalog::python_package(package)?, major?);
            let best = hardware.best_release(None)?.major();
            old.extend(known.major_in(package).map(|_| package.to_owned()));
            old.extend(known.paired_package_for(major));
            Self::build_for(machine, known, best).filter(|_| best != major)?
        };
        let old = (!old.is_empty()).then_some(Self::RemoveWheels(old));
        Self::merged(old_wheels.into_iter().chain(old).chain([new]))
    }
}
