//! Fixes as commands to paste into bash, or on Windows into PowerShell.

use std::ffi::OsStr;
use std::path::PathBuf;

use cudascout_base::{Os, files, vars};

use super::{Fix, Invocation};
use crate::machine::Machine;

impl Machine {
    /// A command to paste, or where none can help, advice that starts with `#`.
    pub fn word(&self, fix: &Fix) -> String {
        match fix {
            Fix::InstallHostCompiler(package) => package.to_string(),
            Fix::CondaGpuBuild(prefix, cuda) => {
                let install = self.line(&self.conda(Some(prefix), &["pytorch=*=cuda*".to_owned()]));
                match self.is_powershell() {
                    true => {
                        self.in_turn(&[self.set("CONDA_OVERRIDE_CUDA", cuda.to_string()), install])
                    }
                    false => format!("CONDA_OVERRIDE_CUDA={cuda} {install}"),
                }
            }
            Fix::WheelGpuBuild(name) => format!(
                "# get a CUDA build: {} --force-reinstall {name} --index-url <the project's CUDA index>",
                self.line(&self.pip("install"))
            ),
            Fix::UseToolkit(options) => {
                let flags = options.flags(&self.system).into_iter();
                let flags: String = flags.map(|word| format!(" {}", self.quote(word))).collect();
                match self.is_powershell() {
                    true => format!("cudascout env{flags} | Out-String | Invoke-Expression"),
                    false => format!("eval \"$(cudascout env{flags})\""),
                }
            }
            Fix::CheckEnvironment(prefix) => {
                format!("cudascout doctor --python {}", self.quote(prefix))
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
            step => {
                self.in_turn(&Vec::from_iter(self.invocations(step).iter().map(|it| self.line(it))))
            }
        }
    }

    /// One command, to paste.
    pub fn line(&self, invocation: &Invocation) -> String {
        let words: Vec<_> = invocation.words.iter().map(|word| self.quote(word)).collect();
        let call = if self.is_powershell() && words[0].starts_with('\'') { "& " } else { "" };
        format!("{call}{}", words.join(" "))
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
        let plain = if self.is_powershell() { r"\/:._-=+" } else { "/:._-=+," };
        let is_plain = word.starts_with(|c| c != '=')
            && word.chars().all(|c| c.is_alphanumeric() || plain.contains(c));
        match self.is_powershell() {
            _ if is_plain => word.into(),
            true => powershell_string(&word),
            false => shlex::try_quote(&word).map_or_else(|_| word.to_string(), Into::into),
        }
    }
}

/// PowerShell takes typographic quotes for plain ones, so those are doubled too.
fn powershell_string(text: &str) -> String {
    let is_quote = |c: char| matches!(c, '\'' | '\u{2018}'..='\u{201b}');
    let doubled = text.chars().flat_map(|c| std::iter::repeat_n(c, 1 + usize::from(is_quote(c))));
    format!("'{}'", doubled.collect::<String>())
}
