//! Formats fixes as commands to paste into bash, or on Windows into PowerShell.

use std::ffi::OsStr;
use std::path::PathBuf;

use cudascout_base::{Os, files, vars};

use super::{Fix, Invocation};
use crate::machine::Machine;

impl Machine {
    /// Returns a fix as a shell command, or as a `#` comment with advice if no command can help.
    pub fn shell_command(&self, fix: &Fix) -> String {
        match fix {
            Fix::InstallHostCompiler(package) => package.to_string(),
            Fix::CondaGpuBuild(prefix, cuda) => {
                let install =
                    self.shell_line(&self.conda(Some(prefix), &["pytorch=*=cuda*".to_owned()]));
                if self.is_powershell() {
                    self.join_commands(&[
                        self.set("CONDA_OVERRIDE_CUDA", cuda.to_string()),
                        install,
                    ])
                } else {
                    format!("CONDA_OVERRIDE_CUDA={cuda} {install}")
                }
            }
            Fix::WheelGpuBuild(name) => format!(
                "# get a CUDA build: {} --force-reinstall {name} --index-url <the project's CUDA \
                 index>",
                self.shell_line(&self.pip("install"))
            ),
            Fix::UseToolkit(options) => {
                let flags = options.flags(&self.system).into_iter();
                let flags: String = flags.map(|arg| format!(" {}", self.quote(arg))).collect();
                if self.is_powershell() {
                    format!("cudascout env{flags} | Out-String | Invoke-Expression")
                } else {
                    format!("eval \"$(cudascout env{flags})\"")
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
            Fix::Steps(steps) => self.join_commands(
                &steps.iter().map(|step| self.shell_command(step)).collect::<Vec<_>>(),
            ),
            Fix::Advice(advice) => format!("# {advice}"),
            step => self.join_commands(&Vec::from_iter(
                self.invocations(step).iter().map(|it| self.shell_line(it)),
            )),
        }
    }

    /// Returns a program and its arguments as one quoted shell command.
    pub fn shell_line(&self, invocation: &Invocation) -> String {
        let args: Vec<_> = invocation.argv.iter().map(|arg| self.quote(arg)).collect();
        let call = if self.is_powershell() && args[0].starts_with('\'') { "& " } else { "" };
        format!("{call}{}", args.join(" "))
    }

    fn is_powershell(&self) -> bool {
        self.system.host().os() == Os::Windows
    }

    /// Joins commands so that they run in order. The PowerShell that ships with Windows has no
    /// `&&`.
    fn join_commands(&self, commands: &[String]) -> String {
        commands.join(if self.is_powershell() { "; " } else { " && " })
    }

    fn set(&self, name: &str, value: impl AsRef<OsStr>) -> String {
        if self.is_powershell() {
            format!("$env:{name} = {}", powershell_string(&value.as_ref().to_string_lossy()))
        } else {
            format!("export {name}={}", self.quote(value))
        }
    }

    fn unset(&self, names: &[&str]) -> String {
        if self.is_powershell() {
            self.join_commands(
                &names.iter().map(|name| format!("$env:{name} = $null")).collect::<Vec<_>>(),
            )
        } else {
            format!("unset {}", names.join(" "))
        }
    }

    fn drop_from_path(&self, name: &str, folders: &[PathBuf]) -> String {
        // CMake separates the folders in a variable such as `CUDAToolkit_ROOT` with `;` on every
        // platform.
        let separator =
            if vars::ROOTS.contains(&name) { ';' } else { self.system.path_separator() };
        let list = self.system.var(name).unwrap_or_default().to_string_lossy();
        let is_dropped = |entry: &str| {
            let path = self.system.parse_user_path(entry.as_ref()).unwrap_or_default();
            folders.contains(&path) || folders.contains(&files::absolute(&path))
        };
        match list.split(separator).filter(|entry| !is_dropped(entry)).collect::<Vec<_>>() {
            rest if rest.iter().all(|entry| entry.is_empty()) => self.unset(&[name]),
            rest => self.set(name, rest.join(&separator.to_string())),
        }
    }

    fn quote(&self, arg: impl AsRef<OsStr>) -> String {
        let arg = arg.as_ref().to_string_lossy();
        let safe_punctuation = if self.is_powershell() { r"\/:._-=+" } else { "/:._-=+," };
        let is_plain = arg.starts_with(|c| c != '=')
            && arg.chars().all(|c| c.is_alphanumeric() || safe_punctuation.contains(c));
        if is_plain {
            arg.into()
        } else if self.is_powershell() {
            powershell_string(&arg)
        } else {
            shlex::try_quote(&arg).map_or_else(|_| arg.to_string(), Into::into)
        }
    }
}

/// Quotes `text` for PowerShell. Typographic single quotes are doubled too, since PowerShell treats
/// them as plain ones.
fn powershell_string(text: &str) -> String {
    let is_quote = |c: char| matches!(c, '\'' | '\u{2018}'..='\u{201b}');
    let doubled = text.chars().flat_map(|c| std::iter::repeat_n(c, 1 + usize::from(is_quote(c))));
    format!("'{}'", doubled.collect::<String>())
}
