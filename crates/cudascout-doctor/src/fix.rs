//! What would mend a fault. `wording.rs` turns a fix into a command.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cudascout_base::{Requirement, Version, Via, distinct};
use cudascout_catalog::compat::{self, PyTorchLine};
use cudascout_catalog::{self as catalog, Entry, Kind, Package, Registry};
use cudascout_engine::prelude::*;
use cudascout_engine::{Installation, Options, Request, Toolkit};
use cudascout_hardware::Gpu;
use cudascout_home::host_compiler::CompilerPackage;

use crate::machine::Machine;

/// One thing to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Fix {
    /// Install packages, all of one registry.
    Install(Vec<Package>),
    /// The same, though an older version may be installed.
    Upgrade(Vec<Package>),
    /// Install a wheel's files again.
    Reinstall {
        /// The wheel.
        name: String,
        /// The version that is installed.
        version: String,
        /// The wheels to remove first.
        rivals: Vec<String>,
    },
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
    /// Replace PyTorch with the build from one of its own indexes.
    PyTorch(&'static PyTorchLine),
    /// Apply the environment of the toolkit that these options select.
    UseToolkit(Box<Options>),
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
    /// Whether it is worded as a command to paste.
    pub fn is_command(&self) -> bool {
        !matches!(self, Self::Advice(_) | Self::WheelGpuBuild(_))
    }

    /// Installs the package that holds a part.
    pub(crate) fn install(
        machine: &Machine,
        entry: Entry,
        release: Option<Version>,
    ) -> Option<Self> {
        Some(Self::Install(vec![machine.package_for(entry, release)?]))
    }

    /// Puts the selected toolkit, or that of another major, within a program's reach.
    pub(crate) fn use_toolkit(machine: &Machine, major: Option<u32>) -> Self {
        let selected = machine.release().map(|release| release.major());
        match major.filter(|major| Some(*major) != selected) {
            Some(major) => Self::use_release(machine, Version::new(&[major])),
            None => Self::UseToolkit(Box::new(options_to_paste(machine))),
        }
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

    /// Moves to a toolkit that suits the hardware, and installs one if there is none. Whoever has
    /// an nvcc now gets one again.
    pub(crate) fn fitting_toolkit(machine: &Machine) -> Option<Self> {
        let has_nvcc = |toolkit: &Toolkit| toolkit.for_building().tool("nvcc").is_ok();
        let needs_nvcc = machine.survey.toolkit().is_ok_and(has_nvcc);
        Self::other_toolkit(machine, |other| !needs_nvcc || other.tool("nvcc").is_ok()).or_else(
            || {
                // Wheels are built for servers, and a pin would hide what is installed.
                if machine.hardware.gpus.iter().any(Gpu::is_tegra)
                    || !machine.survey.options().toolkit.is_empty()
                {
                    return None;
                }
                let major =
                    machine.release().map(|release| release.major()).filter(|_| !needs_nvcc);
                let release = machine.hardware.best_release(major)?;
                let nvcc =
                    catalog::package_for(catalog::entry(Kind::Tool, "nvcc"), Some(release), false)?;
                if needs_nvcc && nvcc.registry != Registry::PyPi {
                    return Some(Self::Install(vec![nvcc]));
                }
                let install = Self::InstallToolkit { release: Some(release), with: Vec::new() };
                Some(Self::Steps(vec![install, Self::use_release(machine, release)]))
            },
        )
    }

    /// Replaces a package with a build that suits the hardware, if it is known where to get one.
    pub(crate) fn fitting_build(machine: &Machine, package: &str) -> Option<Self> {
        let line = compat::pytorch_line_for(&machine.hardware.numbers(), machine.hardware.driver);
        line.filter(|_| package == "torch" && machine.conda_prefix().is_none()).map(Self::PyTorch)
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
