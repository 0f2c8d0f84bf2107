//! Fixes as data, so that they can be merged, printed as shell commands, or run by `--fix`.

mod builds;
mod commands;
mod json;
mod projects;
mod shell;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cudascout_base::{Requirement, Version, Via, distinct};
use cudascout_catalog::{self as catalog, Entry, Kind, Package, Registry};
use cudascout_engine::{Installation, Options, Request, Toolkit};
use cudascout_hardware::Gpu;
use cudascout_home::host_compiler::CompilerPackage;

pub use self::commands::Invocation;
use crate::machine::Machine;

/// What to do about a finding.
#[derive(Clone, Debug, PartialEq)]
pub enum Fix {
    /// Install wheels. Each is a requirement, such as `cupy-cuda12x[ctk]`.
    InstallWheels(Vec<String>),
    /// Install wheels, upgrading any older version that is installed. Each is a requirement.
    UpgradeWheels(Vec<String>),
    /// Remove the wheels of these names.
    RemoveWheels(Vec<String>),
    /// Install from conda-forge. Each is a spec, such as `cuda-version=12.4`.
    InstallConda(Vec<String>),
    /// Reinstall a wheel. The string is a requirement that pins the installed version.
    ReinstallWheel(String),
    /// Run `cudascout install`.
    InstallToolkit {
        /// The CUDA release to install, or `None` for the one that the command would choose.
        release: Option<Version>,
        /// The components to add, which become `--with`.
        with: Vec<&'static str>,
    },
    /// Install a C++ compiler.
    InstallHostCompiler(CompilerPackage),
    /// Replace conda's CPU build of PyTorch, in the environment at this path, with a build for this
    /// CUDA release.
    CondaGpuBuild(PathBuf, Version),
    /// Replace the CPU build of the named wheel with a CUDA build from its project's own index.
    WheelGpuBuild(String),
    /// Install from one of PyTorch's own indexes.
    PyTorch {
        /// The CUDA release that the index is for.
        cuda: Version,
        /// The requirements: PyTorch, and the packages such as torchvision that must match it.
        wheels: Vec<String>,
    },
    /// Build a package again from its sources, under `cudascout run`.
    Rebuild {
        /// The package's name.
        package: String,
        /// The arguments that name the sources to pip, such as `-e` and a folder.
        source: Vec<OsString>,
        /// Whether to build with `--rpath`, which records the toolkit's folder in the binaries.
        with_rpath: bool,
    },
    /// Run `cudascout attach`, so that the Python environment always uses the toolkit that these
    /// options select.
    Attach(Box<Options>),
    /// Evaluate `cudascout env`, so that this shell uses the toolkit that these options select.
    UseToolkit(Box<Options>),
    /// Run `doctor` on this environment.
    CheckEnvironment(PathBuf),
    /// Set an environment variable to this value.
    Set(&'static str, OsString),
    /// Unset these environment variables.
    Unset(Vec<&'static str>),
    /// Set `LD_PRELOAD` to this library.
    Preload(PathBuf),
    /// Put this folder first on `LD_LIBRARY_PATH`.
    AddToLibraryPath(PathBuf),
    /// Remove these folders from an environment variable that lists paths.
    DropFromPath(&'static str, Vec<PathBuf>),
    /// Apply several fixes, in order.
    Steps(Vec<Fix>),
    /// Advice in words, for what no command can do.
    Advice(String),
}

impl Fix {
    /// Combines fixes into one, merging the installs of each kind into a single command. Returns
    /// `None` if there are no fixes.
    pub(crate) fn merged(fixes: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut steps = Vec::<Self>::new();
        for step in fixes.into_iter().flat_map(Self::into_steps) {
            if !steps.iter_mut().any(|earlier| earlier.try_merge(&step)) {
                steps.push(step);
            }
        }
        // Removals come first, since the old and new wheels may share files. Variables are set
        // last, since they may name what is installed.
        steps.sort_by_key(|step| {
            (
                !matches!(step, Self::RemoveWheels(_)),
                !step.is_installation(),
                matches!(step, Self::Attach(_)),
            )
        });
        if steps.len() > 1 { Some(Self::Steps(steps)) } else { steps.pop() }
    }

    /// Merges `other` into this fix if one command can do both, and returns whether it did.
    fn try_merge(&mut self, other: &Self) -> bool {
        fn add<T: Clone + PartialEq>(list: &mut Vec<T>, more: &[T]) -> bool {
            let new: Vec<_> = more.iter().filter(|item| !list.contains(item)).cloned().collect();
            list.extend(new);
            true
        }
        match (self, other) {
            (Self::InstallWheels(existing), Self::InstallWheels(added))
            | (Self::UpgradeWheels(existing), Self::UpgradeWheels(added))
            | (Self::RemoveWheels(existing), Self::RemoveWheels(added))
            | (Self::InstallConda(existing), Self::InstallConda(added)) => add(existing, added),
            (
                Self::InstallToolkit { release, with },
                Self::InstallToolkit { release: other, with: more },
            ) => release == other && add(with, more),
            (Self::PyTorch { cuda, wheels }, Self::PyTorch { cuda: other, wheels: more }) => {
                cuda == other && add(wheels, more)
            }
            (existing, added) => existing == added,
        }
    }

    /// Flattens the fix into a list of single steps.
    pub fn into_steps(self) -> Vec<Self> {
        match self {
            Self::Steps(steps) => steps.into_iter().flat_map(Self::into_steps).collect(),
            step => vec![step],
        }
    }

    /// Returns whether a package manager, or cudascout itself, can carry out this step. Only such
    /// steps are run by `--fix`.
    pub(crate) fn is_installation(&self) -> bool {
        matches!(
            self,
            Self::InstallWheels(_)
                | Self::UpgradeWheels(_)
                | Self::RemoveWheels(_)
                | Self::ReinstallWheel(_)
                | Self::InstallConda(_)
                | Self::PyTorch { .. }
                | Self::Attach(_)
                | Self::InstallToolkit { .. }
        )
    }

    /// Returns the fix that installs a package into the environment.
    pub(crate) fn add(package: &Package) -> Self {
        match package.registry {
            Registry::PyPi => Self::InstallWheels(package.install_args()),
            Registry::CondaForge(_) => Self::InstallConda(package.install_args()),
        }
    }

    /// Returns the fix that installs a package or upgrades it. conda needs no flag to upgrade.
    pub(crate) fn upgrade(package: &Package) -> Self {
        match Self::add(package) {
            Self::InstallWheels(wheels) => Self::UpgradeWheels(wheels),
            fix => fix,
        }
    }

    /// Returns the fix that installs the package with `entry`, a library, header or tool. `series`
    /// is a prefix that the package's version must have, such as 8 for cuDNN 8.
    pub(crate) fn install(
        machine: &Machine,
        entry: Entry,
        release: Version,
        series: Option<Version>,
    ) -> Option<Self> {
        let mut package = machine.package_for(entry, release)?;
        let is_within =
            |default: &Version| series.is_none_or(|series| series.major() == default.major());
        package.series = package.series.filter(is_within).or(series);
        let with = Vec::from_iter(catalog::install_name(entry));
        let is_selected = machine.release() == Some(release);
        let install = match package.registry {
            Registry::PyPi if machine.can_install_wheels() => return Some(Self::add(&package)),
            Registry::CondaForge(_) if machine.conda_prefix().is_some() => {
                return Some(Self::add(&package));
            }
            Registry::CondaForge(_) if is_selected => Self::complete_toolkit(machine, with),
            _ => Self::InstallToolkit { release: Some(release), with },
        };
        Some(Self::Steps(vec![install, Self::use_release(machine, release)]))
    }

    /// Returns the fix that has `cudascout install` repair the selected toolkit and add what it
    /// lacks. The release is named only if the command would otherwise choose another.
    pub(crate) fn complete_toolkit(machine: &Machine, with: Vec<&'static str>) -> Self {
        let is_implied = machine.survey.toolkit().is_ok_and(|toolkit| {
            let Options { cuda, toolkit: pin, python, .. } = toolkit.stated_options();
            let is_suited =
                toolkit.cuda().is_none_or(|release| machine.hardware.is_served_by(release));
            toolkit.locked().is_some()
                || cuda.is_any() && pin.is_empty() && python.is_none() && is_suited
        });
        Self::InstallToolkit { release: machine.release().filter(|_| !is_implied), with }
    }

    /// Returns the fix that makes the shell use the selected toolkit, or a toolkit of `major` if
    /// that is another CUDA major.
    pub(crate) fn use_toolkit(machine: &Machine, major: Option<u32>) -> Self {
        let selected = machine.release().map(|release| release.major());
        match major.filter(|major| Some(*major) != selected) {
            Some(major) => Self::use_release(machine, Version::new(&[major])),
            None => Self::UseToolkit(Box::new(options_for_fix(machine))),
        }
    }

    /// Returns the fix that attaches the Python environment to the selected toolkit. Without an
    /// environment, the fix sets the current shell's variables instead.
    pub(crate) fn attach(machine: &Machine) -> Self {
        let options = Box::new(options_for_fix(machine));
        let is_environment = machine.environment().is_some();
        if is_environment { Self::Attach(options) } else { Self::UseToolkit(options) }
    }

    /// Returns the fix that switches to the newest other installed toolkit that supports the
    /// hardware and that `wanted` accepts.
    pub(crate) fn other_toolkit(
        machine: &Machine,
        wanted: impl Fn(&Toolkit) -> bool,
    ) -> Option<Self> {
        let releases =
            distinct(machine.survey.installations().iter().filter_map(Installation::cuda));
        let others = releases
            .into_iter()
            .rev()
            .filter(|release| release.minor().is_some() && Some(*release) != machine.release());
        let suits = |release: &Version| machine.hardware.is_served_by(*release);
        let selects_wanted_toolkit = |release: &Version| {
            let options =
                Options { cuda: Requirement::exactly(*release), ..machine.survey.options() };
            Request::overriding_variables(options, machine.system.clone())
                .find()
                .is_ok_and(|toolkit| wanted(&toolkit))
        };
        others
            .filter(suits)
            .find(selects_wanted_toolkit)
            .map(|release| Self::use_release(machine, release))
    }

    /// Returns the fix that switches to a toolkit that supports the hardware, installing one if
    /// necessary. If the current toolkit has an nvcc, the new one must have one too.
    pub(crate) fn fitting_toolkit(machine: &Machine) -> Option<Self> {
        let has_nvcc = |toolkit: &Toolkit| toolkit.for_building().tool("nvcc").is_ok();
        let needs_nvcc = machine.survey.toolkit().is_ok_and(has_nvcc);
        let is_wanted = |other: &Toolkit| !needs_nvcc || other.tool("nvcc").is_ok();
        if let Some(fix) = Self::other_toolkit(machine, is_wanted) {
            return Some(fix);
        }
        // Installing does not help on a Jetson, since the wheels are built for servers. Nor does it
        // with `--toolkit`, which would hide the new installation.
        if machine.hardware.gpus.iter().any(Gpu::is_tegra)
            || !machine.survey.options().toolkit.is_empty()
        {
            return None;
        }
        let major = machine.release().map(|release| release.major());
        let release = machine.hardware.best_release(major.filter(|_| !needs_nvcc))?;
        // In a conda environment, conda installs the new nvcc, but only within the same CUDA major.
        if needs_nvcc && machine.conda_prefix().is_some() && major == Some(release.major()) {
            return catalog::package_for(catalog::entry(Kind::Tool, "nvcc"), Some(release), true)
                .map(|nvcc| Self::add(&nvcc));
        }
        let install = Self::InstallToolkit { release: Some(release), with: Vec::new() };
        Some(Self::Steps(vec![install, Self::use_release(machine, release)]))
    }

    fn use_release(machine: &Machine, release: Version) -> Self {
        Self::UseToolkit(Box::new(Options {
            cuda: Requirement::exactly(release),
            ..options_for_fix(machine)
        }))
    }

    /// Returns the fix that adds a library's folder to the loader's search path.
    pub(crate) fn add_to_search_path(library: &Path) -> Self {
        let folder = library.parent().unwrap_or(library);
        if library.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("dll")) {
            Self::Advice(format!(
                "add {} to PATH, or in Python call os.add_dll_directory on it",
                folder.display()
            ))
        } else {
            Self::AddToLibraryPath(folder.to_owned())
        }
    }

    /// Returns the fix that removes a library's folder from `via`, the setting that leads to it.
    pub(crate) fn remove_from_search_path(library: &Path, via: &Via) -> Self {
        let folder = library.parent().unwrap_or(library);
        match via {
            Via::Variable(name) => Self::DropFromPath(name, vec![folder.to_owned()]),
            Via::LdCache => Self::Advice(format!(
                "take {} out of /etc/ld.so.conf.d, and run ldconfig",
                folder.display()
            )),
            _ => Self::Advice(format!("take {} out of {via}", folder.display())),
        }
    }
}

/// Returns this run's options without target and sysroot. The user runs a fix on the machine that
/// was examined, where neither applies.
fn options_for_fix(machine: &Machine) -> Options {
    Options { target: None, sysroot: None, ..machine.survey.options() }
}
