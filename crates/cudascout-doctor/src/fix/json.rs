//! The `action` and `targets` of a fix in the JSON output. The names are stable, and
//! `docs/doctor.md` lists them.

use super::Fix;

impl Fix {
    /// Returns the kind of step, such as `install` or `rebuild`.
    pub fn action(&self) -> &'static str {
        match self {
            Self::InstallWheels(_) | Self::InstallConda(_) | Self::InstallHostCompiler(_) => {
                "install"
            }
            Self::UpgradeWheels(_) => "upgrade",
            Self::RemoveWheels(_) => "uninstall",
            Self::ReinstallWheel(_) | Self::PyTorch { .. } | Self::CondaGpuBuild(..) => "reinstall",
            Self::InstallToolkit { .. } => "install-toolkit",
            Self::Rebuild { .. } => "rebuild",
            Self::Attach(_) => "attach",
            Self::UseToolkit(_) => "use-toolkit",
            Self::CheckEnvironment(_) => "check",
            Self::Set(..)
            | Self::Unset(_)
            | Self::Preload(_)
            | Self::AddToLibraryPath(_)
            | Self::DropFromPath(..) => "variable",
            Self::WheelGpuBuild(_) | Self::Advice(_) | Self::Steps(_) => "advice",
        }
    }

    /// Returns the requirements, components or environment variables that the step acts on.
    pub fn targets(&self) -> Vec<&str> {
        match self {
            Self::InstallWheels(names)
            | Self::UpgradeWheels(names)
            | Self::RemoveWheels(names)
            | Self::PyTorch { wheels: names, .. }
            | Self::InstallConda(names) => names.iter().map(String::as_str).collect(),
            Self::ReinstallWheel(name)
            | Self::WheelGpuBuild(name)
            | Self::Rebuild { package: name, .. } => vec![name],
            Self::CondaGpuBuild(..) => vec!["pytorch"],
            Self::InstallToolkit { with: names, .. } | Self::Unset(names) => names.clone(),
            Self::Set(name, _) | Self::DropFromPath(name, _) => vec![name],
            Self::Preload(_) => vec!["LD_PRELOAD"],
            Self::AddToLibraryPath(_) => vec!["LD_LIBRARY_PATH"],
            _ => Vec::new(),
        }
    }
}
