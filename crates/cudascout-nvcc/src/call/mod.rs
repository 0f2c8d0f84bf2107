//! A *call*: one invocation of nvcc, gcc or clang, with its command line parsed into flags.

mod depfile;
mod flags;
mod host;
mod host_flags;
mod read;

use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};

use cudascout_action::core_count;
use cudascout_base::files;

pub use self::depfile::Depfile;
use self::flags::ArgKind;
pub use self::flags::Role;
pub use self::host::has_c_or_cxx_extension;
pub use self::host_flags::asks_for_debug_information;
pub use self::read::{HOST_FLAG_VARIABLES, TOOL_FLAG_VARIABLES};
use crate::uncached::Uncached;

/// The compiler that a command line is for: nvcc, or a host compiler such as gcc.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Driver {
    #[default]
    Nvcc,
    /// gcc or clang.
    Host,
}

/// One parsed flag with a single value. The argument `-Ia,b` gives two flags.
#[derive(Debug)]
pub struct Flag {
    /// What the flag means to the cache.
    pub role: Role,
    /// The flag's name, such as `I` or `gencode`.
    pub name: String,
    /// The flag's value. It is empty for a flag that takes none.
    pub value: String,
}

/// An argument as the user wrote it, before it is parsed into [`Flag`]s.
pub(crate) struct RawArg {
    pub role: Role,
    /// The argument, followed by its value if that is a separate argument, as in `["-o", "k.o"]`.
    pub spelling: Vec<String>,
    /// The indices in [`Call::flags`] of the flags that were parsed from this argument.
    pub flags: Range<usize>,
    /// This is `false` for an argument from an environment variable or an options file.
    pub is_on_command_line: bool,
}

/// One invocation of nvcc, gcc or clang. It includes the flags from environment variables such as
/// `NVCC_APPEND_FLAGS`, and from options files.
#[derive(Default)]
pub struct Call {
    /// The command-line arguments, without the program name.
    pub args: Vec<OsString>,
    pub(crate) driver: Driver,
    pub(crate) flags: Vec<Flag>,
    pub(crate) raw_args: Vec<RawArg>,
    /// Why the call cannot be cached, if parsing met a flag, character or environment variable that
    /// is not understood.
    uncached_reason: Option<Uncached>,
}

impl Call {
    /// Returns whether the call compiles a source or links device code. It is `false` for a plain
    /// link, a query such as `--version`, and input from a pipe.
    pub fn is_compile(&self) -> bool {
        let is_source = |path: &str| self.is_source_code(path.as_ref());
        let has_work = self.has(Role::Mode) || self.values(Role::Source).any(is_source);
        has_work && !self.has(Role::Query) && !self.values(Role::Source).any(is_stream)
    }

    /// Returns whether an output or an `-include` file is a device or a pipe, which the cache
    /// cannot read a second time.
    pub(crate) fn uses_stream(&self) -> bool {
        [Role::Output, Role::DepfilePath, Role::PreInclude]
            .into_iter()
            .any(|role| self.values(role).any(is_stream))
    }

    /// Returns whether `input` is a source to compile, rather than an object or library to link.
    pub(crate) fn is_source_code(&self, input: &Path) -> bool {
        self.has(Role::Language)
            || has_c_or_cxx_extension(input)
            || input.extension().is_some_and(|extension| extension == "cu")
    }

    /// Returns whether the call links the device code of objects (`-dlink`).
    pub(crate) fn is_device_link(&self) -> bool {
        self.has_switch(&["dlink", "device-link"])
    }

    /// Returns whether the effects of all the call's flags and environment variables are known.
    pub(crate) fn is_understood(&self) -> bool {
        self.uncached_reason.is_none()
    }

    /// Checks that the call can be cached: it makes one output from one source or from objects, and
    /// every file that its flags read or write is known.
    pub(crate) fn check(&self) -> Result<(), Uncached> {
        self.uncached_reason.clone().map_or(Ok(()), Err)?;
        // How `-odir` combines with `-o` or with a dependency file is left to nvcc.
        if self.has(Role::OutputFolder) && (self.has(Role::Output) || self.has(Role::Depfile)) {
            return Err(Uncached::Flag("--output-directory".to_owned()));
        }
        for role in
            [Role::Mode, Role::OutputFolder, Role::Output, Role::DepfilePath, Role::DepfileTarget]
        {
            // Two mode flags are allowed: CMake passes both `-c` and `-ptx`, and PyTorch passes
            // `-c` twice.
            let mut given = self.flags.iter().filter(|flag| flag.role == role);
            if let Some(second) = given.nth(if role == Role::Mode { 2 } else { 1 }) {
                return Err(Uncached::Flag(format!("-{}", second.name)));
            }
        }
        let mut inputs = self.values(Role::Source);
        let has_expected_inputs = if self.is_device_link() {
            !inputs.any(|input| self.is_source_code(input.as_ref()))
        } else {
            self.has(Role::Mode) && inputs.count() == 1
        };
        if !has_expected_inputs {
            return Err(Uncached::Sources);
        }
        let depfile = self.depfile().map(|depfile| depfile.path);
        let written = [self.output()].into_iter().chain(depfile).chain(self.split_debug_file());
        written.into_iter().try_for_each(|path| self.check_output(&path))
    }

    /// Checks that `path` is missing, or is a regular file other than the source. A symlink or hard
    /// link is rejected, since some compilers write through it and others replace it.
    fn check_output(&self, path: &Path) -> Result<(), Uncached> {
        let Ok(existing) = path.symlink_metadata() else {
            return if path == Path::new("-") { Err(Uncached::Output) } else { Ok(()) };
        };
        #[cfg(unix)]
        let has_hard_links = std::os::unix::fs::MetadataExt::nlink(&existing) > 1;
        #[cfg(not(unix))]
        let has_hard_links = false;
        if existing.is_symlink() || existing.is_file() && has_hard_links {
            Err(Uncached::OutputIsLink)
        } else if !existing.is_file()
            || files::real_or_same(path) == files::real_or_same(self.source())
        {
            Err(Uncached::Output)
        } else {
            Ok(())
        }
    }

    /// Returns the values of the flags with this role, in order.
    pub fn values(&self, role: Role) -> impl Iterator<Item = &str> {
        self.flags.iter().filter(move |flag| flag.role == role).map(|flag| &*flag.value)
    }

    /// Returns whether the device code is compiled to be linked with other objects (`-dc`, `-rdc`).
    pub(crate) fn has_relocatable_device_code(&self) -> bool {
        self.has_switch(&["dc", "device-c", "rdc", "relocatable-device-code"])
    }

    /// Returns whether the call has `-arch=native`, for which nvcc detects the machine's GPUs on
    /// every run.
    pub(crate) fn is_for_native_gpus(&self) -> bool {
        self.values(Role::Architecture).any(|value| value.contains("native"))
    }

    pub(crate) fn has(&self, role: Role) -> bool {
        self.values(role).next().is_some()
    }

    pub(crate) fn has_switch(&self, names: &[&str]) -> bool {
        self.flags.iter().any(|flag| names.contains(&&*flag.name))
    }

    /// Returns the first input file, or an empty path if there is none.
    pub fn source(&self) -> &Path {
        Path::new(self.values(Role::Source).next().unwrap_or_default())
    }

    /// Returns the path of the output file: the value of `-o`, or else the compiler's default.
    pub(crate) fn output(&self) -> PathBuf {
        let stated = self.stated_output_or(self.output_format());
        let is_named_by_nvcc = self.is_device_link() && !self.has(Role::Output);
        if is_named_by_nvcc { stated.with_file_name("a_dlink.o") } else { stated }
    }

    /// Returns the path of the `.dwo` file that `-gsplit-dwarf` writes beside the output.
    pub(crate) fn split_debug_file(&self) -> Option<PathBuf> {
        self.has(Role::SplitDebug).then(|| self.output().with_extension("dwo"))
    }

    /// Returns the usual extension of the output file, such as `o` or `ptx`.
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

    /// Returns the command-line arguments, leaving out the flags with these roles and their values.
    pub(crate) fn without(&self, roles: &[Role]) -> Vec<&str> {
        let kept = self.command_line().filter(|raw_arg| !roles.contains(&raw_arg.role));
        kept.flat_map(|raw_arg| &raw_arg.spelling).map(String::as_str).collect()
    }

    /// Returns the arguments from the command line, leaving out those from environment variables
    /// and options files.
    pub(crate) fn command_line(&self) -> impl Iterator<Item = &RawArg> {
        self.raw_args.iter().filter(|raw_arg| raw_arg.is_on_command_line)
    }

    /// Returns whether `--threads` is given more than once, which nvcc may warn about.
    pub(crate) fn repeats_threads(&self) -> bool {
        self.values(Role::Threads).count() > 1
    }

    /// Returns the value of `--threads`, if given. A value of 0 means the number of cores.
    pub(crate) fn threads(&self) -> Option<usize> {
        match self.values(Role::Threads).last()?.parse().unwrap_or(1) {
            0 => Some(core_count()),
            count => Some(count),
        }
    }
}

/// Returns whether `path` is standard input, a device, a pipe or anything else but a regular file.
fn is_stream(path: &str) -> bool {
    path == "-"
        || path.starts_with("/dev/") && !path.starts_with("/dev/shm/")
        || path.starts_with("/proc/self/fd/")
        || Path::new(path).metadata().is_ok_and(|file| !file.is_file())
}

/// Returns nvcc arguments, leaving out the flags with these roles and their values.
pub fn without<'a>(roles: &[Role], mut args: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut kept = Vec::new();
    while let Some(arg) = args.next() {
        let (role, next) = match flags::classify(arg) {
            ArgKind::WithValue { role, value: None, .. } => (role, args.next()),
            ArgKind::WithValue { role, .. } | ArgKind::Switch(role) => (role, None),
            ArgKind::Unrecognised => (Role::Unknown, None),
        };
        if !roles.contains(&role) {
            kept.push(arg);
            kept.extend(next);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use cudascout_testkit::Machine;

    use super::*;

    fn read(line: &str) -> Call {
        let args: Vec<_> = line.split('|').map(OsString::from).collect();
        Call::read(&args, &Machine::linux().system())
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
        let args = "-t4 -c --threads 2 -Xcompiler -t --threads=0 k.cu".split(' ');
        assert_eq!(without(&[Role::Threads], args), ["-c", "-Xcompiler", "-t", "k.cu"]);
    }
}
