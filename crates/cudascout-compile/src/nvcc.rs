//! The nvcc of a home, and the flags that it is given.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use cudascout_action::{Printed, is_kill};
use cudascout_base::Context;
use cudascout_base::files::absolute;
use cudascout_base::{Error, ErrorKind, Os, Result, System, Version, distinct, storage};
use cudascout_catalog::{self as catalog, Group, Kind, Tie, compat};
use cudascout_home::Home;
use cudascout_home::host_compiler::names_host_compiler;
use cudascout_nvcc::{FOLDER_VARIABLES, Toolchain};

use crate::FileOptions;
use crate::host::Host;
use crate::targets::{Ask, Local, Support};

pub struct Nvcc {
    pub home: Home,
    release: Option<Version>,
    pub host: Host,
    pub toolchain: Toolchain,
    /// The programs and files that the compilers consist of.
    pub files: Vec<PathBuf>,
}

impl Nvcc {
    pub fn new(home: Home) -> Result<Self> {
        let toolkit = home.toolkit().clone();
        let system = toolkit.system();
        let real = toolkit.tool("nvcc")?;
        let path = home.nvcc().unwrap_or_else(|| real.path().to_owned());
        let host = Host::of(&toolkit)?;

        let members = catalog::entries().filter(|entry| {
            entry.tie == Tie::Member(Group::Compiler) && entry.kind != Kind::Header
        });
        let mut files: Vec<_> =
            members.filter_map(|entry| Some(toolkit.pick(entry)?.path().to_owned())).collect();
        files.push(real.path().with_file_name("nvcc.profile"));
        files.retain(|file| file.exists());

        let own_system =
            FOLDER_VARIABLES.into_iter().chain(["INCLUDE"]).fold(system.clone(), without_homes);
        let toolchain = Toolchain::new(path, own_system).consisting_of(files.clone());
        let program = toolchain.host_compiler(host.program.as_deref());
        program.metadata().cannot("start the host compiler", &program)?;
        files.push(program);
        Ok(Self { release: real.own_release(), host, toolchain, files, home })
    }

    pub fn system(&self) -> &System {
        self.home.toolkit().system()
    }

    pub fn support<'a>(&'a self, ask: Ask<'a>) -> Result<Support<'a>> {
        let release = self.release;
        // `--list-gpu-code` came with CUDA 11.1.
        let numbers =
            match release.filter(|_| self.is_older_than([11, 1])).and_then(compat::release) {
                Some(known) => known.targets(),
                None => {
                    let listed = self.list_gpus()?;
                    distinct(
                        listed
                            .split_whitespace()
                            .filter_map(|code| code.strip_prefix("sm_")?.parse().ok()),
                    )
                }
            };
        let local = Local {
            system: self.system(),
            driver: self.home.toolkit().pick(catalog::entry(Kind::Lib, "cuda")),
            ask,
            device_query: self
                .toolchain
                .program
                .with_file_name(self.system().program_name("__nvcc_device_query")),
            asked: OnceCell::new(),
        };
        Ok(Support { local, numbers, release })
    }

    /// Whether it has `--threads`.
    pub fn has_threads(&self) -> bool {
        !self.is_older_than([11, 2])
    }

    fn is_older_than(&self, release: [u32; 2]) -> bool {
        self.release.is_some_and(|ours| ours < Version::new(&release))
    }

    /// The flags for `options`. A default gives way to a raw flag for the same thing.
    pub fn flags(&self, options: &FileOptions) -> Result<Vec<OsString>> {
        let raw = |starts: &[&str]| {
            options.flags.iter().any(|flag| starts.iter().any(|start| flag.starts_with(start)))
        };
        let mut flags = self.host_flags(options);
        if !raw(&["-O", "--optimize"]) {
            flags.push("-O3".into());
        }
        if !raw(&["-std", "--std"]) {
            let standard = options.std.as_deref().unwrap_or("17").trim().to_ascii_lowercase();
            flags.push(format!("-std=c++{}", standard.trim_start_matches("c++")).into());
        }
        for (name, value) in &options.defines {
            let value =
                value.as_ref().map(|value| format!("={}", self.escape(value))).unwrap_or_default();
            flags.push(format!("-D{}{value}", self.escape(name)).into());
        }
        for folder in &options.includes {
            flags.push(self.include_flag(&absolute(folder))?);
        }
        flags.extend(options.flags.iter().map(Into::into));
        // A launcher, or Debian's wrapper, starts the real nvcc, which knows nothing of the home.
        flags.push(self.include_flag(&self.home.path().join("include"))?);
        for cccl in self.home.include_folders().into_iter().skip(1) {
            flags.extend(["-isystem".into(), cccl.into()]);
        }
        Ok(flags)
    }

    /// The flag that names the host compiler, unless the user's own flags have one.
    pub fn host_flags(&self, options: &FileOptions) -> Vec<OsString> {
        let outside = self.system().text_var("NVCC_PREPEND_FLAGS");
        let mut theirs = options.flags.iter().chain(&outside);
        let is_named = theirs.any(|flags| names_host_compiler(flags));
        let host = self.host.program.as_ref().filter(|_| !is_named);
        host.map(|host| vec!["-ccbin".into(), host.into()]).unwrap_or_default()
    }

    /// nvcc splits a value at commas, and then hands it to a shell inside double quotes.
    fn escape(&self, value: &str) -> String {
        let has_shell = self.system().host().os() != Os::Windows;
        let escaped = value.chars().map(|character| match character {
            ',' | '"' => format!("\\{character}"),
            '\\' if has_shell => r"\\\\".to_owned(),
            '$' | '`' if has_shell => format!(r"\\{character}"),
            _ => character.to_string(),
        });
        escaped.collect()
    }

    fn include_flag(&self, folder: &Path) -> Result<OsString> {
        let quote = if self.check_path(folder)?.contains(',') { "\"" } else { "" };
        Ok([OsString::from(format!("-I{quote}")), folder.into(), quote.into()]
            .into_iter()
            .collect())
    }

    /// nvcc builds shell commands from paths, and cannot quote all of them.
    pub fn check_path(&self, path: &Path) -> Result<String> {
        let text = path.to_string_lossy();
        let forbidden: &[char] = if self.system().host().os() == Os::Windows {
            &['"', '\n']
        } else {
            &['"', '\'', '`', '$', '\\', '\n']
        };
        match text.chars().find(|character| forbidden.contains(character)) {
            Some(character) => Err(Error::invalid(format!(
                "nvcc cannot take {text}: it has the character {character:?}"
            ))),
            None => Ok(text.into_owned()),
        }
    }

    fn list_gpus(&self) -> Result<String> {
        let toolchain = &self.toolchain;
        let run = toolchain
            .command()
            .arg("--list-gpu-code")
            .output()
            .cannot("start", &toolchain.program)?;
        words_or_failure(
            run.status,
            &Printed { stdout: run.stdout, stderr: run.stderr },
            "list its architectures",
        )
    }
}

/// All that nvcc printed. `task` completes "nvcc failed to …".
pub fn words_or_failure(status: ExitStatus, printed: &Printed, task: &str) -> Result<String> {
    let words = String::from_utf8_lossy(&[&*printed.stdout, &printed.stderr].concat()).into_owned();
    if status.success() {
        return Ok(words);
    }
    let message = format!("nvcc failed to {task} ({})\n{words}", describe(status));
    Err(Error::new(ErrorKind::Tool, message.trim_end()))
}

fn describe(status: ExitStatus) -> String {
    match status.code() {
        None => format!("killed by {status}"),
        Some(_) if is_kill(status) => {
            "one of its programs was killed, perhaps for lack of memory".to_owned()
        }
        Some(_) => status.to_string(),
    }
}

/// Under `cudascout run` the include paths name a home, which must not change the cache's keys.
fn without_homes(system: System, name: &str) -> System {
    let theirs = system
        .entries(name)
        .into_iter()
        .filter(|entry| storage::home_around(Path::new(entry)).is_none());
    match system.join_paths(theirs) {
        list if list.is_empty() => system.without_var(name),
        list => system.with_var(name, list),
    }
}
