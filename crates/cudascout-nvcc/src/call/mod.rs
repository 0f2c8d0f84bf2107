//! One command line of nvcc, as far as it is understood.

mod flags;
mod host_flags;
mod read;

use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};

use cudascout_action::core_count;
use cudascout_base::files;

pub use self::flags::Role;
use self::flags::Word;
pub use self::host_flags::asks_for_debug_information;
pub use self::read::{FLAG_VARIABLES, HOST_FLAG_VARIABLES, TOOL_FLAG_VARIABLES};
use crate::uncached::Uncached;

/// One setting that a call makes. `-Ia,b` is two of them.
#[derive(Debug)]
pub struct Flag {
    /// What it means to the cache.
    pub role: Role,
    /// Its name, as in `I` or `gencode`.
    pub name: String,
    /// Its value, which for a switch is empty.
    pub value: String,
}

/// An argument as it was typed, with its value if that is the next argument.
pub(crate) struct TypedArg {
    pub role: Role,
    pub spelling: Vec<String>,
    /// The places in [`Call::flags`] of the settings that it makes.
    pub flags: Range<usize>,
}

/// A command line, with the flags of its variables and of its files of options.
#[derive(Default)]
pub struct Call {
    /// The command line itself, less the program.
    pub args: Vec<OsString>,
    pub(crate) flags: Vec<Flag>,
    pub(crate) typed: Vec<TypedArg>,
    /// The first thing in it that is not understood.
    obstacle: Option<Uncached>,
}

impl Call {
    /// Whether it turns source into code, however that is done.
    pub fn is_compile(&self) -> bool {
        let is_stream = |path: &str| {
            path == "-"
                || path.starts_with("/dev/") && !path.starts_with("/dev/shm/")
                || Path::new(path).metadata().is_ok_and(|file| !file.is_file())
        };
        self.has(Role::Mode) && !self.has(Role::Query) && !self.values(Role::Source).any(is_stream)
    }

    /// Whether it makes one file from one source, and all that its flags read and write is known.
    pub(crate) fn check(&self) -> Result<(), Uncached> {
        self.obstacle.clone().map_or(Ok(()), Err)?;
        // How it combines with a named output, or with a Make rule, is left to nvcc.
        if self.has(Role::OutputFolder) && (self.has(Role::Output) || self.has(Role::Rule)) {
            return Err(Uncached::Flag("--output-directory".to_owned()));
        }
        for role in [Role::Mode, Role::OutputFolder, Role::Output, Role::RuleFile, Role::RuleTarget]
        {
            // CMake has both `-c` and `-ptx`, but no flag twice.
            let mut given = self.flags.iter().filter(|flag| flag.role == role);
            if let Some(second) = given.nth(if role == Role::Mode { 2 } else { 1 }) {
                return Err(Uncached::Flag(format!("-{}", second.name)));
            }
        }
        if self.values(Role::Source).count() != 1 {
            return Err(Uncached::Sources);
        }
        let written = [self.output()].into_iter().chain(self.rule().map(|rule| rule.file));
        written.into_iter().try_for_each(|path| self.check_output(&path))
    }

    /// Some of nvcc's programs write through a link and others replace it, so that is left to them.
    fn check_output(&self, path: &Path) -> Result<(), Uncached> {
        let Ok(old) = path.symlink_metadata() else {
            return if path == Path::new("-") { Err(Uncached::Output) } else { Ok(()) };
        };
        #[cfg(unix)]
        let has_other_names = std::os::unix::fs::MetadataExt::nlink(&old) > 1;
        #[cfg(not(unix))]
        let has_other_names = false;
        if old.is_symlink() || old.is_file() && has_other_names {
            Err(Uncached::OutputIsLink)
        } else if !old.is_file() || files::real_or_same(path) == files::real_or_same(self.source())
        {
            Err(Uncached::Output)
        } else {
            Ok(())
        }
    }

    /// The values of its flags of one role, in order.
    pub fn values(&self, role: Role) -> impl Iterator<Item = &str> {
        self.flags.iter().filter(move |flag| flag.role == role).map(|flag| &*flag.value)
    }

    /// Whether its device code is to be linked with that of other objects.
    pub(crate) fn has_relocatable_device_code(&self) -> bool {
        self.has_switch(&["dc", "device-c", "rdc", "relocatable-device-code"])
    }

    /// Whether it asks for this machine's GPUs, which nvcc finds out anew for each call.
    pub(crate) fn is_for_native_gpus(&self) -> bool {
        self.values(Role::Architecture).any(|value| value.contains("native"))
    }

    pub(crate) fn has(&self, role: Role) -> bool {
        self.values(role).next().is_some()
    }

    fn has_switch(&self, names: &[&str]) -> bool {
        self.flags.iter().any(|flag| names.contains(&&*flag.name))
    }

    /// Its first source.
    pub fn source(&self) -> &Path {
        Path::new(self.values(Role::Source).next().unwrap_or_default())
    }

    /// The file that it makes.
    pub(crate) fn output(&self) -> PathBuf {
        let stated = self.stated_output_or(self.output_format());
        let is_named_by_nvcc = self.has_switch(&["dlink"]) && !self.has(Role::Output);
        if is_named_by_nvcc { stated.with_file_name("a_dlink.o") } else { stated }
    }

    /// The usual extension of what it makes.
    pub(crate) fn output_format(&self) -> &'static str {
        let modes = [
            ("ptx", "ptx"),
            ("cubin", "cubin"),
            ("fatbin", "fatbin"),
            ("optix-ir", "optixir"),
            ("ltoir", "ltoir"),
        ];
        modes
            .into_iter()
            .find(|(mode, _)| self.has_switch(&[mode]))
            .map_or("o", |(_, extension)| extension)
    }

    fn stated_output_or(&self, extension: &str) -> PathBuf {
        let folder = Path::new(self.values(Role::OutputFolder).next().unwrap_or_default());
        let default = || folder.join(files::name_of(self.source())).with_extension(extension);
        self.values(Role::Output).next().map_or_else(default, PathBuf::from)
    }

    /// The Make rule that it asks for.
    pub(crate) fn rule(&self) -> Option<Rule> {
        let is_whole = self.has_switch(&["MD", "generate-dependencies-with-compile"]);
        let is_own = self.has_switch(&["MMD", "generate-nonsystem-dependencies-with-compile"]);
        let stated = |role| self.values(role).next().map(PathBuf::from);
        (is_whole || is_own).then(|| Rule {
            file: stated(Role::RuleFile).unwrap_or_else(|| self.output().with_extension("d")),
            target: stated(Role::RuleTarget).unwrap_or_else(|| self.stated_output_or("o")),
            lists_system_headers: !is_own,
            has_empty_rules: self.has_switch(&["MP", "generate-dependency-targets"]),
        })
    }

    /// Its own arguments, less the flags of some roles.
    pub(crate) fn without(&self, roles: &[Role]) -> Vec<&str> {
        without(roles, self.args.iter().filter_map(|arg| arg.to_str()))
    }

    /// Whether it has `--threads` twice, which nvcc may warn of.
    pub(crate) fn repeats_threads(&self) -> bool {
        self.values(Role::Threads).count() > 1
    }

    /// How many steps may run at once, if it says.
    pub(crate) fn threads(&self) -> Option<usize> {
        match self.values(Role::Threads).last()?.parse().unwrap_or(1) {
            0 => Some(core_count()),
            count => Some(count),
        }
    }
}

/// Where and how to write the Make rule for an output.
pub struct Rule {
    pub file: PathBuf,
    pub target: PathBuf,
    pub lists_system_headers: bool,
    /// Whether each header gets a rule too, so that Make survives its removal.
    pub has_empty_rules: bool,
}

/// The words less the flags of some roles, and their values.
pub fn without<'a>(roles: &[Role], mut words: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        let (role, next) = match flags::classify(word) {
            Word::Valued { role, value: None, .. } => (role, words.next()),
            Word::Valued { role, .. } | Word::Switch(role) => (role, None),
            Word::Foreign => (Role::Unknown, None),
        };
        kept.extend([word].into_iter().chain(next).filter(|_| !roles.contains(&role)));
    }
    kept
}

#[cfg(test)]
mod tests {
    use cudascout_testkit::Machine;

    use super::*;

    fn read(line: &str) -> Call {
        let words: Vec<_> = line.split('|').map(OsString::from).collect();
        Call::read(&words, &Machine::linux().system())
    }

    #[test]
    fn the_lines_of_cmake_pytorch_and_cc_are_understood() {
        for line in [
            "-forward-unknown-to-host-compiler|-DA=\"b c\"|-isystem=/i|-O3|-std=c++17|\
             --generate-code=arch=compute_80,code=[sm_80]|-Xcompiler=-fPIC|-Wall|-MD|-MT|k.o|\
             -MF|k.o.d|-x|cu|-c|k.cu|-o|k.o",
            "--generate-dependencies-with-compile|--dependency-output|k.d|-I/i|-c|-c|k.cu|\
             --compiler-options|'-fPIC'|--expt-relaxed-constexpr|--threads|4|-Xptxas|-v,-O3",
            "-ccbin=c++|-Xcompiler|-O0|-Xcompiler|-ffunction-sections|-G|-Xcompiler|-gdwarf-4|\
             -m64|-o|k.o|--device-c|k.cu",
        ] {
            assert_eq!((read(line).check(), read(line).source()), (Ok(()), "k.cu".as_ref()));
        }
    }

    #[test]
    fn a_flag_that_may_read_or_write_another_file_is_named() {
        for (flags, named) in [
            ("--keep", "--keep"),
            ("-time=t.csv", "-time"),
            ("-Xcompiler|-O2 @o.txt -Wall", "@o.txt"),
            ("-Xcompiler=-P", "-P"),
            ("-Xcompiler=-fprofile-use=p", "-fprofile-use"),
            ("-Wp,-include,h.h", "-Wp,-include,h.h"),
            ("-Xcompiler=-Wa\\,@as.opt", "-Wa,@as.opt"),
            ("-Xptxas|--options-file=o", "--options-file"),
            ("--options-file|/gone", "--options-file"),
        ] {
            let call = read(&format!("-c|k.cu|{flags}"));
            assert_eq!(call.check(), Err(Uncached::Flag(named.to_owned())));
        }
    }

    #[cfg(unix)]
    #[test]
    fn an_argument_that_a_shell_would_change_is_not_followed() {
        for flag in ["-DT=$(date)", "-I/a\\ b", "-I/a/\"b\"", "-o|\"k.o\"", "-Xcompiler|-I/a/'b'"] {
            assert_eq!(
                read(&format!("-c|k.cu|{flag}")).check(),
                Err(Uncached::Characters),
                "{flag}"
            );
        }
    }

    #[test]
    fn each_mode_has_nvccs_name_for_its_output() {
        let outputs = ["-c", "-c|-ptx", "-optix-ir", "-ltoir", "-dlink"]
            .map(|mode| read(&format!("{mode}|src/k.cu")).output());
        assert_eq!(
            outputs,
            ["k.o", "k.ptx", "k.optixir", "k.ltoir", "a_dlink.o"].map(PathBuf::from)
        );
    }

    #[test]
    fn threads_go_but_a_value_that_looks_like_them_stays() {
        let words = "-t4 -c --threads 2 -Xcompiler -t --threads=0 k.cu".split(' ');
        assert_eq!(without(&[Role::Threads], words), ["-c", "-Xcompiler", "-t", "k.cu"]);
    }
}
