//! Fixes as commands to paste, for the tool that the environment was made with.

use std::path::Path;

use cudascout_base::files;
use cudascout_catalog::{Package, Registry};
use cudascout_engine::prelude::*;

use crate::fix::Fix;
use crate::machine::Machine;

impl Machine {
    /// A command to paste, or where none can help, advice that starts with `#`.
    pub fn word(&self, fix: &Fix) -> String {
        match fix {
            Fix::Install(packages) => self.install(packages, ""),
            Fix::Upgrade(packages) => self.install(packages, "--upgrade "),
            Fix::Reinstall { name, version, rivals } => {
                let install =
                    self.pip("install", &format!("--force-reinstall --no-deps {name}=={version}"));
                match rivals.is_empty() {
                    true => install,
                    false => format!("{} && {install}", self.pip("uninstall", &rivals.join(" "))),
                }
            }
            Fix::InstallToolkit { release, with } => {
                let release = release.map(|release| format!(" {release}")).unwrap_or_default();
                let flag = if with.is_empty() { "" } else { " --with " };
                format!("cudascout install{release}{flag}{}", with.join(","))
            }
            Fix::InstallHostCompiler(package) => package.to_string(),
            Fix::CondaGpuBuild(prefix, cuda) => format!(
                "CONDA_OVERRIDE_CUDA={cuda} conda install -p {} -c conda-forge 'pytorch=*=cuda*'",
                quote(prefix)
            ),
            Fix::WheelGpuBuild(name) => {
                let arguments =
                    format!("--force-reinstall {name} --index-url <the project's CUDA index>");
                format!("# get a CUDA build: {}", self.pip("install", &arguments))
            }
            Fix::UseToolkit(options) => {
                let flags = options.flags(&self.system).into_iter();
                let flags: String = flags.map(|word| format!(" {}", quote(word))).collect();
                format!("eval \"$(cudascout env{flags})\"")
            }
            Fix::Unset(names) => format!("unset {}", names.join(" ")),
            Fix::Preload(library) => format!("export LD_PRELOAD={}", quote(library)),
            Fix::AddToLibraryPath(folder) => format!(
                "export LD_LIBRARY_PATH={}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}",
                quote(folder)
            ),
            Fix::DropFromPath(name, folder) => {
                let entries = self.system.split_paths(self.system.var(name).unwrap_or_default());
                let rest = entries.filter(|entry| files::absolute(entry.as_ref()) != *folder);
                format!("export {name}={}", quote(self.system.join_paths(rest)))
            }
            Fix::Advice(advice) => format!("# {advice}"),
        }
    }

    /// conda needs no flag to upgrade.
    fn install(&self, packages: &[Package], pip_flags: &str) -> String {
        let names = packages.iter().map(Package::to_string).collect::<Vec<_>>().join(" ");
        if packages.iter().all(|package| package.registry == Registry::PyPi) {
            return self.pip("install", &format!("{pip_flags}{names}"));
        }
        let prefix = self.conda_prefix().map(|prefix| format!("-p {} ", quote(prefix)));
        format!("conda install {}-c conda-forge {names}", prefix.unwrap_or_default())
    }

    /// `action` is pip's: `install`, or `uninstall`.
    fn pip(&self, action: &str, arguments: &str) -> String {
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
}

/// A word as bash needs it, or on Windows PowerShell.
fn quote(word: impl AsRef<Path>) -> String {
    let word = word.as_ref().to_string_lossy();
    if cfg!(windows) {
        let is_plain = word.chars().all(|c| c.is_alphanumeric() || r"\/:._-".contains(c));
        return if is_plain { word.into() } else { format!("'{}'", word.replace('\'', "''")) };
    }
    shlex::try_quote(&word).map_or_else(|_| word.to_string(), Into::into)
}
