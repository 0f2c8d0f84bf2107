//! Fixes as commands to paste, for the tool that the environment was made with, and for bash or on
//! Windows PowerShell.

use std::ffi::OsStr;
use std::path::PathBuf;

use cudascout_base::{Os, files, vars};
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
                    false => self.in_turn(&[self.pip("uninstall", &rivals.join(" ")), install]),
                }
            }
            Fix::InstallToolkit { release, with } => {
                let release = release.map(|release| format!(" {release}")).unwrap_or_default();
                let flag = if with.is_empty() { "" } else { " --with " };
                format!("cudascout install{release}{flag}{}", with.join(","))
            }
            Fix::InstallHostCompiler(package) => package.to_string(),
            Fix::CondaGpuBuild(prefix, cuda) => {
                let install = format!(
                    "conda install -p {} -c conda-forge 'pytorch=*=cuda*'",
                    self.quote(prefix)
                );
                match self.is_powershell() {
                    true => {
                        self.in_turn(&[self.set("CONDA_OVERRIDE_CUDA", cuda.to_string()), install])
                    }
                    false => format!("CONDA_OVERRIDE_CUDA={cuda} {install}"),
                }
            }
            Fix::PyTorch(line) => self
                .pip("install", &format!("--force-reinstall torch --index-url {}", line.index())),
            Fix::WheelGpuBuild(name) => {
                let arguments =
                    format!("--force-reinstall {name} --index-url <the project's CUDA index>");
                format!("# get a CUDA build: {}", self.pip("install", &arguments))
            }
            Fix::UseToolkit(options) => {
                let flags = options.flags(&self.system).into_iter();
                let flags: String = flags.map(|word| format!(" {}", self.quote(word))).collect();
                match self.is_powershell() {
                    true => format!("cudascout env{flags} | Out-String | Invoke-Expression"),
                    false => format!("eval \"$(cudascout env{flags})\""),
                }
            }
            Fix::Set(name, value) => self.set(name, value),
            Fix::Unset(names) => self.unset(names),
            Fix::Preload(library) => self.set("LD_PRELOAD", library),
            Fix::AddToLibraryPath(folder) => {
                self.set("LD_LIBRARY_PATH", folder) + "${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
            }
            Fix::DropFromPath(name, folders) => self.drop_from_path(name, folders),
            Fix::Steps(steps) => {
                self.in_turn(&steps.iter().map(|step| self.word(step)).collect::<Vec<_>>())
            }
            Fix::Advice(advice) => format!("# {advice}"),
        }
    }

    fn is_powershell(&self) -> bool {
        self.system.host().os() == Os::Windows
    }

    /// Windows' own PowerShell has no `&&`.
    fn in_turn(&self, commands: &[String]) -> String {
        commands.join(if self.is_powershell() { "; " } else { " && " })
    }

    fn set(&self, name: &str, value: impl AsRef<OsStr>) -> String {
        match self.is_powershell() {
            true => {
                format!("$env:{name} = {}", powershell_string(&value.as_ref().to_string_lossy()))
            }
            false => format!("export {name}={}", self.quote(value)),
        }
    }

    fn unset(&self, names: &[&str]) -> String {
        match self.is_powershell() {
            true => self.in_turn(
                &names.iter().map(|name| format!("$env:{name} = $null")).collect::<Vec<_>>(),
            ),
            false => format!("unset {}", names.join(" ")),
        }
    }

    fn drop_from_path(&self, name: &str, folders: &[PathBuf]) -> String {
        // CMake's lists of roots have `;` on every platform.
        let separator =
            if vars::ROOTS.contains(&name) { ';' } else { self.system.path_separator() };
        let list = self.system.var(name).unwrap_or_default().to_string_lossy();
        let is_dropped = |entry: &str| {
            let path = self.system.typed_path(entry.as_ref()).unwrap_or_default();
            folders.contains(&path) || folders.contains(&files::absolute(&path))
        };
        match list.split(separator).filter(|entry| !is_dropped(entry)).collect::<Vec<_>>() {
            rest if rest.iter().all(|entry| entry.is_empty()) => self.unset(&[name]),
            rest => self.set(name, rest.join(&separator.to_string())),
        }
    }

    fn quote(&self, word: impl AsRef<OsStr>) -> String {
        let word = word.as_ref().to_string_lossy();
        let is_plain = word.chars().all(|c| c.is_alphanumeric() || r"\/:._-".contains(c));
        match self.is_powershell() {
            true if is_plain => word.into(),
            true => powershell_string(&word),
            false => shlex::try_quote(&word).map_or_else(|_| word.to_string(), Into::into),
        }
    }

    /// conda needs no flag to upgrade.
    fn install(&self, packages: &[Package], pip_flags: &str) -> String {
        let names = packages.iter().map(Package::to_string).collect::<Vec<_>>().join(" ");
        if packages.iter().all(|package| package.registry == Registry::PyPi) {
            return self.pip("install", &format!("{pip_flags}{names}"));
        }
        let prefix = self.conda_prefix().map(|prefix| format!("-p {} ", self.quote(prefix)));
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
            return format!("uv pip {action} --python {} {arguments}", self.quote(prefix));
        }
        let programs = ["bin/python3", "Scripts/python.exe", "python.exe"]
            .map(|name| files::join(prefix, name));
        let python = programs
            .iter()
            .find(|program| program.exists())
            .map_or("python3".to_owned(), |program| self.quote(program));
        let call = if self.is_powershell() && python.starts_with('\'') { "& " } else { "" };
        format!(
            "{call}{python} -m pip {action} {}{arguments}",
            if action == "uninstall" { "-y " } else { "" }
        )
    }
}

/// PowerShell takes typographic quotes for plain ones, so those are doubled too.
fn powershell_string(text: &str) -> String {
    let is_quote = |c: char| matches!(c, '\'' | '\u{2018}'..='\u{201b}');
    let doubled = text.chars().flat_map(|c| std::iter::repeat_n(c, 1 + usize::from(is_quote(c))));
    format!("'{}'", doubled.collect::<String>())
}
