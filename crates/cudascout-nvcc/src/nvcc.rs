//! Running nvcc, and everything about it that decides what it makes.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use cudascout_base::files::{self, absolute};
use cudascout_base::{Error, ErrorKind, Os, Result, System, Version, distinct, storage};
use cudascout_catalog::{self as catalog, Group, Kind, Tie, compat};
use cudascout_engine::prelude::*;
use cudascout_home::Home;
use cudascout_home::host_compiler::names_host_compiler;
use cudascout_store::Digest;

use crate::FileOptions;
use crate::host::Host;
use crate::targets::{Ask, Local, Support};

/// What nvcc, its profile and the host compilers read.
const VARIABLES: [&str; 17] = [
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "INCLUDES",
    "SYSTEM_INCLUDES",
    "LIBRARIES",
    "CUDAFE_FLAGS",
    "PTXAS_FLAGS",
    "NVLINK_FLAGS",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "GCC_EXEC_PREFIX",
    "COMPILER_PATH",
    "SOURCE_DATE_EPOCH",
    "INCLUDE",
    "CL",
    "_CL_",
];

pub struct Nvcc {
    pub home: Home,
    path: PathBuf,
    release: Option<Version>,
    pub host: Host,
    launcher: Option<PathBuf>,
    variables: Vec<(&'static str, Option<OsString>)>,
    /// The programs and files that the compilers consist of.
    pub files: Vec<PathBuf>,
    /// Its part of each cache key, by what a user would call it.
    pub identity: Vec<(&'static str, String)>,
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

        let default = if system.host().os() == Os::Windows { "cl" } else { "gcc" };
        let named = host.program.as_deref().unwrap_or(Path::new(default));
        let named = if named.is_dir() { &named.join(system.program_name(default)) } else { named };
        let program = named
            .to_str()
            .and_then(|name| system.programs(name).next())
            .unwrap_or(named.to_owned());
        // A wrapper script stays the same while the compiler behind it changes.
        let banner = system
            .command(&program)
            .arg("--version")
            .output()
            .cannot("start the host compiler", &program)?;

        let variables: Vec<_> =
            VARIABLES.into_iter().map(|name| (name, without_homes(system, name))).collect();
        let values = variables.iter().fold(Digest::default(), |digest, (_, value)| {
            digest.text(value.clone().unwrap_or_default())
        });
        let identity = vec![
            ("nvcc", stamps(&files).text(&path).hex()),
            (
                "the host compiler",
                stamps(std::slice::from_ref(&program)).bytes(&banner.stdout).hex(),
            ),
            ("a variable that nvcc reads", values.hex()),
        ];
        files.push(program);
        Ok(Self {
            path,
            release: real.own_release(),
            launcher: launcher(system),
            host,
            variables,
            files,
            identity,
            home,
        })
    }

    pub fn system(&self) -> &System {
        self.home.toolkit().system()
    }

    pub fn has_launcher(&self) -> bool {
        self.launcher.is_some()
    }

    /// The flags and folders that the user's variables add.
    pub fn outside_flags(&self) -> String {
        let values =
            self.variables.iter().filter_map(|(_, value)| Some(value.as_ref()?.to_string_lossy()));
        values.collect::<Vec<_>>().join(" ")
    }

    pub fn support<'a>(&'a self, ask: Ask<'a>) -> Result<Support<'a>> {
        let release = self.release;
        // `--list-gpu-code` came with CUDA 11.1.
        let numbers = match release
            .filter(|_| self.is_older_than([11, 1]))
            .and_then(compat::release)
        {
            Some(known) => known.targets(),
            None => {
                let listed =
                    self.run(self.command(false).arg("--list-gpu-code"), "list its architectures")?;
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
                .path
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

    pub fn command(&self, through_launcher: bool) -> Command {
        let launcher = self.launcher.as_ref().filter(|_| through_launcher);
        let mut command = self.system().command(launcher.unwrap_or(&self.path));
        command.args(launcher.map(|_| &self.path));
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    /// All that nvcc printed. `task` completes "nvcc failed to …".
    pub fn run(&self, command: &mut Command, task: &str) -> Result<String> {
        let output = command
            .stdin(Stdio::null())
            .output()
            .cannot("start", Path::new(command.get_program()))?;
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if output.status.success() {
            return Ok(printed);
        }
        let message = format!("nvcc failed to {task} ({})\n{printed}", describe(output.status));
        Err(Error::new(ErrorKind::Tool, message.trim_end()))
    }
}

fn describe(status: ExitStatus) -> String {
    // A shell reports a child that a signal killed as 128 and the signal's number.
    const KILLED_CHILD: i32 = 128 + 9;
    match status.code() {
        None => format!("killed by {status}"),
        Some(KILLED_CHILD) => {
            "one of its programs was killed, perhaps for lack of memory".to_owned()
        }
        Some(_) => status.to_string(),
    }
}

fn stamps(files: &[PathBuf]) -> Digest {
    files.iter().fold(Digest::default(), |digest, file| {
        let real = files::real_or_same(file);
        real.metadata().iter().fold(digest.text(&real), Digest::stamp)
    })
}

/// Under `cudascout run` the include paths name a home, which must not change the cache's keys.
fn without_homes(system: &System, name: &str) -> Option<OsString> {
    let value = system.var(name)?;
    let theirs =
        system.split_paths(value).filter(|entry| storage::home_around(Path::new(entry)).is_none());
    let value = if matches!(name, "CPATH" | "INCLUDE") {
        system.join_paths(theirs)
    } else {
        value.to_owned()
    };
    (!value.is_empty()).then_some(value)
}

/// A wrapper of rustc need not know nvcc, so only sccache is taken from there.
fn launcher(system: &System) -> Option<PathBuf> {
    let is_sccache =
        |wrapper: &PathBuf| files::name_of(wrapper).trim_end_matches(".exe") == "sccache";
    system
        .path_var("CUDASCOUT_LAUNCHER")
        .or_else(|| system.path_var("RUSTC_WRAPPER").filter(is_sccache))
}
