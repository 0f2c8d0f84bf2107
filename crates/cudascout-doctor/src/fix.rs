//! Commands to paste, for the tool that the environment was made with.

use std::path::Path;

use cudascout::internal::catalog::Entry;
use cudascout::internal::{Package, files, package_for};
use cudascout::{Source, Version};

use crate::Machine;

/// A word as a shell needs it.
pub fn quote(word: impl AsRef<Path>) -> String {
    let word = word.as_ref().to_string_lossy();
    shlex::try_quote(&word).map_or_else(|_| word.to_string(), Into::into)
}

impl Machine {
    /// `action` is pip's: `install`, or `uninstall`.
    pub(crate) fn pip(&self, action: &str, arguments: &str) -> String {
        let Some(prefix) = self.survey.python_prefix() else {
            return format!("pip {action} {arguments}");
        };
        let settings = files::read_text(&prefix.join("pyvenv.cfg"), 1 << 16).unwrap_or_default();
        if settings.lines().any(|line| line.split('=').next().is_some_and(|key| key.trim() == "uv"))
        {
            return format!("uv pip {action} --python {} {arguments}", quote(prefix));
        }
        let programs = ["bin/python3", "Scripts/python.exe", "python.exe"]
            .map(|name| files::join(prefix, name));
        let python =
            programs.iter().find(|program| program.exists()).map_or("python3".to_owned(), quote);
        format!(
            "{python} -m pip {action} {}{arguments}",
            if action == "uninstall" { "-y " } else { "" }
        )
    }

    /// The conda environment that CUDA comes from, if it does.
    pub(crate) fn conda_prefix(&self) -> Option<&Path> {
        let anchor = self.survey.toolkit().ok()?.anchor();
        (anchor.source() != Source::Wheels && anchor.root().join("conda-meta").is_dir())
            .then(|| anchor.root())
    }

    pub(crate) fn install(&self, entry: Entry, release: Option<Version>) -> Option<String> {
        Some(match package_for(entry, release, self.conda_prefix().is_some())? {
            Package::Wheel(requirement) => self.pip("install", &requirement),
            Package::Conda(specs) => {
                let prefix = self
                    .conda_prefix()
                    .map(|prefix| format!("-p {} ", quote(prefix)))
                    .unwrap_or_default();
                format!("conda install {prefix}-c conda-forge {specs}")
            }
        })
    }
}

/// The command that puts the toolkit of a major within a program's reach.
pub fn run_with(machine: &Machine, major: Option<u32>) -> String {
    let selected = machine
        .survey
        .toolkit()
        .ok()
        .and_then(|toolkit| toolkit.cuda())
        .map(|release| release.major());
    let option =
        major.filter(|major| Some(*major) != selected).map(|major| format!(" --cuda {major}"));
    format!("eval \"$(cudascout env{})\"", option.unwrap_or_default())
}
