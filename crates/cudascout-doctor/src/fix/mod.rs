//! What would mend a fault, as data.

mod builds;
mod commands;
mod data;
mod projects;
mod wording;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cudascout_base::{Requirement, Version, Via, distinct};
use cudascout_catalog::{self as catalog, Entry, Kind, Package, Registry};
use cudascout_engine::{Installation, Options, Request, Toolkit};
use cudascout_hardware::Gpu;
use cudascout_home::host_compiler::CompilerPackage;

pub use self::commands::Invocation;
use crate::machine::Machine;

/// One thing to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Fix {
    /// Install wheels. Each is a requirement, such as `cupy-cuda12x[ctk]`.
    InstallWheels(Vec<String>),
    /// The same, though an older version may be installed.
    UpgradeWheels(Vec<String>),
    /// Remove the wheels of these names.
    RemoveWheels(Vec<String>),
    /// Install from conda-forge. Each is a spec, such as `cuda-version=12.4`.
    InstallConda(Vec<String>),
    /// Install a wheel's files again. It is a requirement for the version that is installed.
    ReinstallWheel(String),
    /// Run `cudascout install`.
    InstallToolkit {
        /// The release, unless the default will do.
        release: Option<Version>,
        /// More components.
        with: Vec<&'static str>,
    },
    /// Install a C++ compiler.
    InstallHostCompiler(CompilerPackage),
    /// Replace conda's CPU build of PyTorch in this environment with one for this CUDA release.
    CondaGpuBuild(PathBuf, Version),
    /// Replace the CPU build of this wheel with one from its project's own index.
    WheelGpuBuild(String),
    /// Install from one of PyTorch's own indexes.
    PyTorch {
        /// The release that the index is for.
        cuda: Version,
        /// The requirements: PyTorch, and the packages that move with it.
        wheels: Vec<String>,
    },
    /// Build a package again from its sources, under `cudascout run`.
    Rebuild {
        /// Its name.
        package: String,
        /// What tells pip of the sources.
        source: Vec<OsString>,
        /// Whether it is to get a search path to the toolkit.
        with_rpath: bool,
    },
    /// Attach the Python environment to the toolkit that these options select.
    Attach(Box<Options>),
    /// Apply the environment of the toolkit that these options select.
    UseToolkit(Box<Options>),
    /// Run `doctor` on this environment.
    CheckEnvironment(PathBuf),
    /// Give a variable this value.
    Set(&'static str, OsString),
    /// Unset variables.
    Unset(Vec<&'static str>),
    /// Load this library before any other.
    Preload(PathBuf),
    /// Put this folder first on `LD_LIBRARY_PATH`.
    AddToLibraryPath(PathBuf),
    /// Take these folders out of a variable that is a list.
    DropFromPath(&'static str, Vec<PathBuf>),
    /// Do several things, in order.
    Steps(Vec<Fix>),
    /// What no command can do.
    Advice(String),
}

impl Fix {
    /// Several things to do, in order, with the installs of each sort merged into one.
    pub(crate) fn merged(fixes: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut steps = Vec::<Self>::new();
        for step in fixes.into_iter().flat_map(Self::into_steps) {
            if !steps.iter_mut().any(|earlier| earlier.absorb(&step)) {
                steps.push(step);
            }
        }
        // Wheels of two builds may share files, and variables may name what is installed.
        steps.sort_by_key(|step| {
            (
                !matches!(step, Self::RemoveWheels(_)),
                !step.is_installation(),
                matches!(step, Self::Attach(_)),
            )
        });
        if steps.len() > 1 { Some(Self::Steps(steps)) } else { steps.pop() }
    }

    /// Takes in another fix, if one command can do both.
    fn absorb(&mut self, other: &Self) -> bool {
        fn add<T: Clone + PartialEq>(list: &mut Vec<T>, more: &[T]) -> bool {
            let new: Vec<_> = more.iter().filter(|item| !list.contains(item)).cloned().collect();
            list.extend(new);
            true
        }
        match (self, other) {
            (Self::InstallWheels(ours), Self::InstallWheels(theirs))
            | (Self::UpgradeWheels(ours), Self::UpgradeWheels(theirs))
            | (Self::RemoveWheels(ours), Self::RemoveWheels(theirs))
            | (Self::InstallConda(ours), Self::InstallConda(theirs)) => add(ours, theirs),
            (
                Self::InstallToolkit { release, with },
                Self::InstallToolkit { release: other, with: more },
            ) => release == other && add(with, more),
            (Self::PyTorch { cuda, wheels }, Self::PyTorch { cuda: other, wheels: more }) => {
                cuda == other && add(wheels, more)
            }
            (ours, theirs) => ours == theirs,
        }
    }

    /// Its single steps.
    pub fn into_steps(self) -> Vec<Self> {
        match self {
            Self::Steps(steps) => steps.into_iter().flat_map(Self::into_steps).collect(),
            step => vec![step],
        }
    }

    /// Whether it is a step that only a package manager, or cudascout itself, has to take.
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

    /// Installs a package into the environment.
    pub(crate) fn add(package: &Package) -> Self {
        match package.registry {
            Registry::PyPi => Self::InstallWheels(package.words()),
            Registry::CondaForge(_) => Self::InstallConda(package.words()),
        }
    }

    /// The same, though an older version may be installed. conda needs no flag for that.
    pub(crate) fn upgrade(package: &Package) -> Self {
        match Self::add(package) {
            Self::InstallWheels(wheels) => Self::UpgradeWheels(wheels),
            fix => fix,
        }
    }

    /// Installs the package that holds a part. `series` is how its version must start.
    pub(crate) fn install(
        machine: &Machine,
        entry: Entry,
        release: Version,
        series: Option<Version>,
    ) -> Option<Self> {
        let mut package = machine.package_for(entry, release)?;
        let is_within = |ours: &Version| series.is_none_or(|series| series.major() == ours.major());
        package.series = package.series.filter(is_within).or(series);
        let with = Vec::from_iter(catalog::install_name(entry));
        let is_selected = machine.release() == Some(release);
        let install = match package.registry {
            Registry::PyPi if machine.takes_wheels() => return Some(Self::add(&package)),
            Registry::CondaForge(_) if machine.conda_prefix().is_some() => {
                return Some(Self::add(&package));
            }
            Registry::CondaForge(_) if is_selected => Self::complete_toolkit(machine, with),
            _ => Self::InstallToolkit { release: Some(release), with },
        };
        Some(Self::Steps(vec![install, Self::use_release(machine, release)]))
    }

    /// Has `cudascout install` add to the selected toolkit what it lacks, and repair it. The release
    /// is named only if the command would not select the same by itself, or would choose another.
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

    /// Puts the selected toolkit, or that of another major, within a program's reach.
    pub(crate) fn use_toolkit(machine: &Machine, major: Option<u32>) -> Self {
        let selected = machine.release().map(|release| release.major());
        match major.filter(|major| Some(*major) != selected) {
            Some(major) => Self::use_release(machine, Version::new(&[major])),
            None => Self::UseToolkit(Box::new(options_to_paste(machine))),
        }
    }

    /// Makes the selected toolkit serve the environment's Python in any shell, or else in this one.
    pub(crate) fn attach(machine: &Machine) -> Self {
        let options = Box::new(options_to_paste(machine));
        let is_environment = machine.environment().is_some();
        if is_environment { Self::Attach(options) } else { Self::UseToolkit(options) }
    }

    /// Moves to the newest other toolkit that is installed, suits the hardware, and is `wanted`.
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
        let selects_well = |release: &Version| {
            let options =
                Options { cuda: Requirement::exactly(*release), ..machine.survey.options() };
            Request::overriding_variables(options, machine.system.clone())
                .find()
                .is_ok_and(|toolkit| wanted(&toolkit))
        };
        others.filter(suits).find(selects_well).map(|release| Self::use_release(machine, release))
    }

    /// Moves to a toolkit that suits the hardware, and installs one if there is none. One with an nvcc
    /// is preferred for whoever has an nvcc now.
    pub(crate) fn fitting_toolkit(machine: &Machine) -> Option<Self> {
        let has_nvcc = |toolkit: &Toolkit| toolkit.for_building().tool("nvcc").is_ok();
        let needs_nvcc = machine.survey.toolkit().is_ok_and(has_nvcc);
        let is_wanted = |other: &Toolkit| !needs_nvcc || other.tool("nvcc").is_ok();
        if let Some(fix) = Self::other_toolkit(machine, is_wanted) {
            return Some(fix);
        }
        // Wheels are built for servers, and a pin would hide what is installed.
        if machine.hardware.gpus.iter().any(Gpu::is_tegra)
            || !machine.survey.options().toolkit.is_empty()
        {
            return None;
        }
        let major = machine.release().map(|release| release.major());
        let release = machine.hardware.best_release(major.filter(|_| !needs_nvcc))?;
        // A conda environment gets its compiler from conda, but is not moved to another major.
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
            ..options_to_paste(machine)
        }))
    }

    /// Puts a library within the loader's reach.
    pub(crate) fn reach(library: &Path) -> Self {
        let folder = library.parent().unwrap_or(library);
        match library.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("dll")) {
            true => Self::Advice(format!(
                "add {} to PATH, or in Python call os.add_dll_directory on it",
                folder.display()
            )),
            false => Self::AddToLibraryPath(folder.to_owned()),
        }
    }

    /// Takes a library's folder out of the loader's reach.
    pub(crate) fn hide(library: &Path, via: &Via) -> Self {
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

/// The options of this run. A fix is pasted on the machine that was examined, where `/` is its root.
fn options_to_paste(machine: &Machine) -> Options {
    Options { target: None, sysroot: None, ..machine.survey.options() }
}
