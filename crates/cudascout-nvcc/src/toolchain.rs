//! An nvcc, and everything besides a command line that decides what it makes.

use std::path::{Path, PathBuf};
use std::process::Command;

use cudascout_base::{Memo, Os, System, files};
use cudascout_engine::prelude::*;
use cudascout_store::Digest;

use crate::cache::{Cache, FOLDER_VARIABLES, Roots, holds, program_stamp};
use crate::call::{Call, FLAG_VARIABLES, Role};

/// What else nvcc, its profile and the host compilers read. The locale changes their messages.
const OTHER_VARIABLES: &str = "NVCC_CCBIN INCLUDES SYSTEM_INCLUDES LIBRARIES CUDAFE_FLAGS \
    PTXAS_FLAGS NVVM_FLAGS OCG_FLAGS LLVMC_FLAGS NVASM_FLAGS NV_NVVM_VERSION NVVMIR_LIBRARY_DIR \
    NVLINK_FLAGS GCC_EXEC_PREFIX COMPILER_PATH SOURCE_DATE_EPOCH NIX_CFLAGS_COMPILE \
    INCLUDE CL _CL_ LANG LANGUAGE LC_ALL LC_CTYPE LC_MESSAGES";

/// Text from the specs that are built into gcc's driver. clang and wrappers do not contain it.
const GCC_SPEC: &str = "%(invoke_as)";

pub struct Toolchain {
    pub nvcc: PathBuf,
    /// With the variables that nvcc gets.
    pub system: System,
    /// A program to run nvcc through, such as sccache.
    pub launcher: Option<PathBuf>,
    /// A hash of its files' sizes and times.
    identity: String,
    hosts: Memo<PathBuf, String>,
}

impl Toolchain {
    /// `files` are those that nvcc is known to consist of, before it has named its programs.
    pub fn new(nvcc: PathBuf, files: &[PathBuf], system: System) -> Self {
        let stamps = files.iter().flat_map(|file| file.metadata());
        let identity = stamps.fold(Digest::default(), |digest, file| digest.stamp(&file)).hex();
        Self { nvcc, launcher: launcher(&system), system, identity, hosts: Memo::default() }
    }

    pub fn command(&self) -> Command {
        self.system.command(&self.nvcc)
    }

    pub fn through_launcher(&self) -> Command {
        let mut command = self.system.command(self.launcher.as_ref().unwrap_or(&self.nvcc));
        command.args(self.launcher.as_ref().map(|_| &self.nvcc));
        command
    }

    /// The parts of a call's key that come from the toolchain, each with its name in messages.
    pub fn identity(
        &self,
        call: &Call,
        roots: &Roots,
        cache: &Cache,
    ) -> Vec<(&'static str, String)> {
        let system = &self.system;
        let plain = FLAG_VARIABLES.into_iter().chain(OTHER_VARIABLES.split(' '));
        let mut values: Vec<_> =
            plain.map(|name| system.var(name).unwrap_or_default().to_owned()).collect();
        for name in FOLDER_VARIABLES {
            let folders =
                system.entries(name).into_iter().map(|entry| roots.hide(&entry.to_string_lossy()));
            values.push(system.join_paths(folders));
        }
        let host = self.host_compiler(call.values(Role::HostCompiler).last().map(Path::new));
        vec![
            ("nvcc", self.identity.clone()),
            ("the host compiler", self.hosts.get(host.clone(), || self.identify(&host, cache))),
            (
                "a variable that nvcc reads",
                values.iter().fold(Digest::default(), Digest::text).hex(),
            ),
        ]
    }

    /// The program that nvcc will hand host code to, if it is given `named`.
    pub fn host_compiler(&self, named: Option<&Path>) -> PathBuf {
        let default = if self.system.host().os() == Os::Windows { "cl" } else { "gcc" };
        let named = named.map(Path::to_owned).or_else(|| self.system.path_var("NVCC_CCBIN"));
        if let Some(folder) = named.as_ref().filter(|named| named.is_dir()) {
            return folder.join(self.system.program_name(default));
        }
        let named = named.unwrap_or(default.into());
        self.system.on_path(&named).unwrap_or(named)
    }

    /// A wrapper stays the same while the compiler behind it changes, so it is asked for its version.
    fn identify(&self, host: &Path, cache: &Cache) -> String {
        let ask = || self.system.command(host).arg("--version").output().ok();
        let banner = (!is_gcc_itself(host, cache)).then(ask).flatten();
        program_stamp(host)
            .text(files::real_or_same(host))
            .bytes(&banner.map(|said| said.stdout).unwrap_or_default())
            .hex()
    }
}

/// Whether a program is gcc, and not clang or a wrapper of that name. The answer is noted in `cache`.
pub fn is_gcc_itself(program: &Path, cache: &Cache) -> bool {
    let subject = format!("{} {} is gcc", program.display(), program_stamp(program).hex());
    cache.note(&subject).and_then(|note| note.parse().ok()).unwrap_or_else(|| {
        let is_gcc = files::read(program).is_ok_and(|bytes| holds(&bytes, GCC_SPEC));
        cache.set_note(&subject, &is_gcc.to_string());
        is_gcc
    })
}

/// A wrapper of rustc need not know nvcc, so only sccache is taken from there.
fn launcher(system: &System) -> Option<PathBuf> {
    let is_sccache =
        |wrapper: &PathBuf| files::name_of(wrapper).trim_end_matches(".exe") == "sccache";
    system
        .path_var("CUDASCOUT_LAUNCHER")
        .or_else(|| system.path_var("RUSTC_WRAPPER").filter(is_sccache))
}
