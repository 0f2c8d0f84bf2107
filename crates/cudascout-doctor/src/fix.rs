//! Commands to paste, for the tool that the environment was made with.

use std::path::Path;

use cudascout_base::{Source, Version, files, vars};
use cudascout_binary::Binary;
use cudascout_catalog::{Entry, Package, package_for};
use cudascout_engine::Toolkit;
use cudascout_engine::prelude::*;

use crate::Machine;
use crate::finding::{Code, Finding};

/// A word as bash needs it, or on Windows PowerShell.
pub fn quote(word: impl AsRef<Path>) -> String {
    let word = word.as_ref().to_string_lossy();
    if cfg!(windows) {
        let is_plain = word.chars().all(|c| c.is_alphanumeric() || r"\/:._-".contains(c));
        return if is_plain { word.into() } else { format!("'{}'", word.replace('\'', "''")) };
    }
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
        let call = if cfg!(windows) && python.starts_with('\'') { "& " } else { "" };
        format!(
            "{call}{python} -m pip {action} {}{arguments}",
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
    let toolkit = machine.survey.toolkit().ok();
    let selected = machine.release().map(|release| release.major());
    let other_major = major.filter(|major| Some(*major) != selected).map(|major| major.to_string());
    // The options that this run was given, so that the fix selects the same.
    let options = toolkit.into_iter().flat_map(Toolkit::options).filter_map(|(variable, value)| {
        let value =
            other_major.clone().filter(|_| variable == vars::CUDA).map_or(value, Into::into);
        let option = variable.trim_start_matches("CUDASCOUT_").to_lowercase();
        (!value.is_empty()).then(|| format!(" --{option} {}", quote(value)))
    });
    format!("eval \"$(cudascout env{})\"", options.collect::<String>())
}

pub fn add_to_path(library: &Path) -> String {
    let folder = library.parent().unwrap_or(library);
    match files::name_of(library).to_ascii_lowercase().ends_with(".dll") {
        true => format!(
            "# add {} to PATH, or in Python call os.add_dll_directory on it",
            folder.display()
        ),
        false => format!(
            "export LD_LIBRARY_PATH={}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}",
            quote(folder)
        ),
    }
}

/// Gives a finding the fix that takes a file's folder out of the loader's reach.
pub fn without_folder(machine: &Machine, finding: Finding, file: &Path, via: &str) -> Finding {
    let folder = file.parent().unwrap_or(file);
    if via != "LD_LIBRARY_PATH" {
        return finding.advice(format_args!(
            "take {} out of {}",
            folder.display(),
            via.replace("ld.so.cache", "ld.so.conf.d, and run ldconfig")
        ));
    }
    let rest = machine.system.split_paths(machine.system.var(via).unwrap_or_default());
    let rest =
        rest.filter(|entry| std::path::absolute(entry).ok().is_none_or(|entry| entry != folder));
    finding.fix(format!("export LD_LIBRARY_PATH={}", quote(machine.system.join_paths(rest))))
}

/// The finding for a stub that the loader would take for a library, if `file` is one.
pub fn stub_in_reach(machine: &Machine, code: Code, file: &Path, via: &str) -> Option<Finding> {
    let message = format!(
        "{} is a stub, which is for linking only, but {via} leads the loader to it",
        file.display()
    );
    let is_stub = Binary::open(file).is_ok_and(|library| library.is_stub_at(file));
    is_stub.then(|| without_folder(machine, code.error(message), file, via))
}
