//! What would mend a fault. `wording.rs` turns a fix into a command.

use std::path::{Path, PathBuf};

use cudascout_base::{Requirement, Version, Via};
use cudascout_catalog::{Entry, Package};
use cudascout_engine::Options;
use cudascout_engine::prelude::*;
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
    /// Apply the environment of the toolkit that these options select.
    UseToolkit(Box<Options>),
    /// Unset variables.
    Unset(Vec<&'static str>),
    /// Load this library before any other.
    Preload(PathBuf),
    /// Put this folder first on `LD_LIBRARY_PATH`.
    AddToLibraryPath(PathBuf),
    /// Take this folder out of a variable that is a list.
    DropFromPath(&'static str, PathBuf),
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
        // The fix is pasted on the machine that was examined, where `/` is its own root.
        let mut options = Options { target: None, sysroot: None, ..machine.survey.options() };
        let selected = machine.release().map(|release| release.major());
        if let Some(major) = major.filter(|major| Some(*major) != selected) {
            options.cuda = Requirement::exactly(Version::new(&[major]));
        }
        Self::UseToolkit(Box::new(options))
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
            Via::Variable(name) => Self::DropFromPath(name, folder.to_owned()),
            Via::LdCache => Self::Advice(format!(
                "take {} out of /etc/ld.so.conf.d, and run ldconfig",
                folder.display()
            )),
            _ => Self::Advice(format!("take {} out of {via}", folder.display())),
        }
    }
}
