//! The nvcc of a home (a toolkit laid out as one `CUDA_HOME` folder), and the flags to pass to it.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use cudascout_action::{Printed, was_killed};
use cudascout_base::Context;
use cudascout_base::files::absolute;
use cudascout_base::{Error, ErrorKind, Os, Result, System, Version, distinct, storage};
use cudascout_catalog::{self as catalog, Group, Kind, Tie, compat};
use cudascout_home::Home;
use cudascout_home::host_compiler::{HostCompiler, names_host_compiler};
use cudascout_nvcc::{FOLDER_VARIABLES, Toolchain};

use crate::FileOptions;
use crate::targets::{ArchSupport, HardwareQuery, LocalHardware};

pub struct Nvcc {
    pub home: Home,
    release: Option<Version>,
    pub host: HostCompiler,
    pub toolchain: Toolchain,
    /// The files that make up nvcc and the host compiler. A build depends on all of them.
    pub files: Vec<PathBuf>,
}

impl Nvcc {
    pub fn new(home: Home) -> Result<Self> {
        let toolkit = home.toolkit().clone();
        let system = toolkit.system();
        let real = toolkit.tool("nvcc")?;
        let path = home.nvcc().unwrap_or_else(|| real.path().to_owned());
        let host = HostCompiler::of(&toolkit)?;

        let members = catalog::entries().filter(|entry| {
            entry.tie == Tie::Member(Group::Compiler) && entry.kind != Kind::Header
        });
        let mut files: Vec<_> =
            members.filter_map(|entry| Some(toolkit.pick(entry)?.path().to_owned())).collect();
        files.push(real.path().with_file_name("nvcc.profile"));
        files.retain(|file| file.exists());

        let nvcc_system =
            FOLDER_VARIABLES.into_iter().chain(["INCLUDE"]).fold(system.clone(), without_homes);
        let toolchain = Toolchain::new(path, nvcc_system).with_known_files(files.clone());
        let program = toolchain.host_compiler(host.program.as_deref());
        program.metadata().cannot("start the host compiler", &program)?;
        files.push(program);
        Ok(Self { release: real.own_release(), host, toolchain, files, home })
    }

    pub fn system(&self) -> &System {
        self.home.toolkit().system()
    }

    /// Returns the architectures that this nvcc supports, with a way to query the local GPUs.
    pub fn arch_support<'a>(&'a self, ask: HardwareQuery<'a>) -> Result<ArchSupport<'a>> {
        let release = self.release;
        // nvcc has `--list-gpu-code` since CUDA 11.1. For an older release, use the catalog's list.
        let old_release =
            if self.is_older_than([11, 1]) { release.and_then(compat::release) } else { None };
        let numbers = match old_release {
            Some(old_release) => old_release.targets(),
            None => {
                let listed = self.list_gpus()?;
                let codes = listed.split_whitespace();
                distinct(codes.filter_map(|code| code.strip_prefix("sm_")?.parse().ok()))
            }
        };
        let local = LocalHardware {
            system: self.system(),
            driver: self.home.toolkit().pick(catalog::entry(Kind::Lib, "cuda")),
            ask,
            device_query: self
                .toolchain
                .program
                .with_file_name(self.system().program_name("__nvcc_device_query")),
            queried: OnceCell::new(),
        };
        Ok(ArchSupport { local, numbers, release })
    }

    /// Returns whether this nvcc has the `--threads` option.
    pub fn has_threads(&self) -> bool {
        !self.is_older_than([11, 2])
    }

    fn is_older_than(&self, release: [u32; 2]) -> bool {
        self.release.is_some_and(|own_release| own_release < Version::new(&release))
    }

    /// Returns the nvcc flags for `options`. The defaults `-O3` and `-std=c++17` are left out if
    /// the user's raw flags set the same option.
    pub fn flags(&self, options: &FileOptions) -> Result<Vec<OsString>> {
        let has_raw_flag = |prefixes: &[&str]| {
            options.flags.iter().any(|flag| prefixes.iter().any(|prefix| flag.starts_with(prefix)))
        };
        let mut flags = self.host_flags(options);
        if !has_raw_flag(&["-O", "--optimize"]) {
            flags.push("-O3".into());
        }
        if !has_raw_flag(&["-std", "--std"]) {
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
        // Pass the home's include folders explicitly. A launcher, or Debian's wrapper script,
        // starts the real nvcc, which does not know about them.
        flags.push(self.include_flag(&self.home.path().join("include"))?);
        for cccl in self.home.include_folders().into_iter().skip(1) {
            flags.extend(["-isystem".into(), cccl.into()]);
        }
        Ok(flags)
    }

    /// Returns the `-ccbin` flag for the host compiler. It is empty if nvcc's default is used, or
    /// if the user's own flags name a host compiler.
    pub fn host_flags(&self, options: &FileOptions) -> Vec<OsString> {
        let prepended = self.system().text_var("NVCC_PREPEND_FLAGS");
        let mut user_flags = options.flags.iter().chain(&prepended);
        let is_named = user_flags.any(|flags| names_host_compiler(flags));
        match &self.host.program {
            Some(program) if !is_named => vec!["-ccbin".into(), program.into()],
            _ => Vec::new(),
        }
    }

    /// Escapes a macro's name or value for `-D`. nvcc splits the value at commas, and then passes
    /// it to a shell inside double quotes.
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

    /// Returns `path` as a string, or an error if it has a character that nvcc cannot quote in the
    /// shell commands that it builds.
    pub fn check_path(&self, path: &Path) -> Result<String> {
        let text = path.to_string_lossy();
        let forbidden: &[char] = if self.system().host().os() == Os::Windows {
            &['"', '\n']
        } else {
            &['"', '\'', '`', '$', '\\', '\n']
        };
        match text.chars().find(|character| forbidden.contains(character)) {
            Some(character) => Err(Error::invalid(format!(
                "nvcc cannot handle the path {text}: it has the character {character:?}"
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
        messages_or_error(
            run.status,
            &Printed { stdout: run.stdout, stderr: run.stderr },
            "list its architectures",
        )
    }
}

/// Returns everything that nvcc printed or, if it failed, an error that includes that output.
/// `task` completes the message "nvcc failed to …".
pub fn messages_or_error(status: ExitStatus, printed: &Printed, task: &str) -> Result<String> {
    let messages =
        String::from_utf8_lossy(&[&*printed.stdout, &printed.stderr].concat()).into_owned();
    if status.success() {
        return Ok(messages);
    }
    let message = format!("nvcc failed to {task} ({})\n{messages}", describe(status));
    Err(Error::new(ErrorKind::Tool, message.trim_end()))
}

fn describe(status: ExitStatus) -> String {
    match status.code() {
        None => format!("killed by {status}"),
        Some(_) if was_killed(status) => {
            "one of its programs was killed, perhaps for lack of memory".to_owned()
        }
        Some(_) => status.to_string(),
    }
}

/// Removes the folders of homes from the search path in the variable `name`. `cudascout run` adds a
/// home to the include paths, and that must not change the cache keys.
fn without_homes(system: System, name: &str) -> System {
    let kept = system
        .entries(name)
        .into_iter()
        .filter(|entry| storage::home_containing(Path::new(entry)).is_none());
    match system.join_paths(kept) {
        list if list.is_empty() => system.without_var(name),
        list => system.with_var(name, list),
    }
}
