//! The options of a search for CUDA, as plain data. The command, the Rust API and the Python
//! package all fill them in, and they can be turned back into command-line arguments.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use cudascout_base::{Error, Platform, Requirement, Result, System, vars};

/// One of the options of a search for CUDA, such as `--cuda` or `--need`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    /// The allowed CUDA releases.
    Cuda,
    /// The components that the toolkit must have.
    Need,
    /// The folders to search, in place of all the usual places.
    Toolkit,
    /// The Python environment whose wheels are searched.
    Python,
    /// The platform that the libraries must be built for.
    Target,
    /// The folder that is searched in place of `/`.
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

    /// Returns the setting's command-line option, such as `--cuda`.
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

    /// Returns the setting's environment variable, if it has one.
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

/// The options of a search for CUDA, with a value for each [`Setting`]. The default accepts any
/// CUDA.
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
    /// Parses and stores a value that the user typed. `--cuda`, `--need` and `--toolkit` add to
    /// earlier values, and the other settings replace them.
    pub fn add(&mut self, setting: Setting, typed: &OsStr, system: &System) -> Result<()> {
        let text = typed.to_string_lossy();
        let empty = || Error::invalid("a path is empty");
        match setting {
            Setting::Cuda => self.cuda.intersect(&text.parse()?),
            Setting::Need => self.need.push(text.into_owned()),
            Setting::Toolkit => match system.parse_user_paths(typed) {
                folders if folders.is_empty() => return Err(empty()),
                folders => self.toolkit.extend(folders),
            },
            Setting::Python => self.python = Some(system.parse_user_path(typed).ok_or_else(empty)?),
            Setting::Project => {
                self.project = Some(system.parse_user_path(typed).ok_or_else(empty)?)
            }
            Setting::Target => self.target = Some(text.parse()?),
            Setting::Sysroot => {
                self.sysroot = Some(system.parse_user_path(typed).ok_or_else(empty)?)
            }
        }
        Ok(())
    }

    /// Returns a setting's value as text that [`Self::add`] can parse. It is empty if the setting
    /// has no value.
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

    /// Returns the `cudascout` command-line arguments that give these options.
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
