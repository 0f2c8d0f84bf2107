//! A request as plain data, which each front end fills in, and which can be written out again.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use cudascout_base::{Error, Platform, Requirement, Result, System, vars};

/// One thing that a user can ask of a search.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    /// The releases that will do.
    Cuda,
    /// The components that must be there.
    Need,
    /// The only folders to search.
    Toolkit,
    /// The Python environment.
    Python,
    /// The platform of the libraries.
    Target,
    /// The folder that stands for `/`.
    Sysroot,
    /// The folder of the project file.
    Project,
}

impl Setting {
    /// Every setting.
    pub const ALL: [Self; 7] = [
        Self::Cuda,
        Self::Need,
        Self::Toolkit,
        Self::Python,
        Self::Target,
        Self::Sysroot,
        Self::Project,
    ];

    /// Its option on the command line.
    pub fn flag(self) -> &'static str {
        match self {
            Self::Cuda => "--cuda",
            Self::Need => "--need",
            Self::Toolkit => "--toolkit",
            Self::Python => "--python",
            Self::Target => "--target",
            Self::Sysroot => "--sysroot",
            Self::Project => "--project",
        }
    }

    /// Its variable, if it has one.
    pub fn variable(self) -> Option<&'static str> {
        match self {
            Self::Cuda => Some(vars::CUDA),
            Self::Need => Some(vars::NEED),
            Self::Toolkit => Some(vars::TOOLKIT),
            Self::Python => Some(vars::PYTHON),
            Self::Project => Some(vars::PROJECT),
            Self::Target | Self::Sysroot => None,
        }
    }
}

/// A value for each [`Setting`]. The default asks for nothing.
#[derive(Clone, Debug, Default, PartialEq)]
#[allow(missing_docs, reason = "each field is the `Setting` of its name")]
pub struct Options {
    pub cuda: Requirement,
    pub need: Vec<String>,
    pub toolkit: Vec<PathBuf>,
    pub python: Option<PathBuf>,
    pub target: Option<Platform>,
    pub sysroot: Option<PathBuf>,
    pub project: Option<PathBuf>,
}

impl Options {
    /// Takes in a value as the user typed it. Releases and lists add up.
    pub fn add(&mut self, setting: Setting, typed: &OsStr, system: &System) -> Result<()> {
        let text = typed.to_string_lossy();
        let empty = || Error::invalid("a path is empty");
        match setting {
            Setting::Cuda => self.cuda.intersect(&text.parse()?),
            Setting::Need => self.need.push(text.into_owned()),
            Setting::Toolkit => match system.typed_paths(typed) {
                folders if folders.is_empty() => return Err(empty()),
                folders => self.toolkit.extend(folders),
            },
            Setting::Python => self.python = Some(system.typed_path(typed).ok_or_else(empty)?),
            Setting::Project => self.project = Some(system.typed_path(typed).ok_or_else(empty)?),
            Setting::Target => self.target = Some(text.parse()?),
            Setting::Sysroot => self.sysroot = Some(system.typed_path(typed).ok_or_else(empty)?),
        }
        Ok(())
    }

    /// The text that [`Self::add`] would read back. It is empty if nothing is asked for.
    pub fn value(&self, setting: Setting, system: &System) -> OsString {
        match setting {
            Setting::Cuda => self.cuda.to_string().into(),
            Setting::Need => self.need.join(",").into(),
            Setting::Toolkit => system.join_paths(&self.toolkit),
            Setting::Python => self.python.clone().unwrap_or_default().into(),
            Setting::Target => {
                self.target.map(|target| target.to_string()).unwrap_or_default().into()
            }
            Setting::Sysroot => self.sysroot.clone().unwrap_or_default().into(),
            Setting::Project => self.project.clone().unwrap_or_default().into(),
        }
    }

    /// The arguments that ask the command for the same.
    pub fn flags(&self, system: &System) -> Vec<OsString> {
        let values = Setting::ALL.map(|setting| (setting, self.value(setting, system)));
        let stated = values.into_iter().filter(|(_, value)| !value.is_empty());
        stated.flat_map(|(setting, value)| [setting.flag().into(), value]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_setting_survives_being_written_as_flags() {
        let system = System::new("linux-x86_64".parse().unwrap());
        let options = Options {
            project: Some(std::path::absolute("/project").unwrap()),
            cuda: ">=12.4,<13".parse().unwrap(),
            need: vec!["nvcc,cublas".to_owned()],
            toolkit: vec!["/my cuda".into(), "/other".into()],
            python: Some("/venv".into()),
            target: "linux-arm64".parse().ok(),
            sysroot: Some("/root".into()),
        };
        let mut read = Options::default();
        for pair in options.flags(&system).chunks(2) {
            let setting = Setting::ALL.into_iter().find(|setting| pair[0] == setting.flag());
            read.add(setting.unwrap(), &pair[1], &system).unwrap();
        }
        assert_eq!(read, options);
    }
}
