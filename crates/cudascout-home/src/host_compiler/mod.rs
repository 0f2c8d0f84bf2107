//! Choosing the *host compiler*: the C++ compiler to which nvcc hands the CPU part of the code.

mod ccbin;
mod glibc;
mod incompatibility;
mod managed;
pub mod msvc;

use std::path::{Path, PathBuf};

use cudascout_base::{Os, System, Version, files, storage};
use cudascout_catalog::{self as catalog, Kind};
use cudascout_engine::Toolkit;

pub use self::ccbin::HostCompiler;
pub use self::incompatibility::{CompilerPackage, Incompatibility};
pub use self::managed::ManagedGcc;

/// The variable that records the compiler that `cudascout env` chose, to tell it from a compiler
/// that the user named.
pub const CHOSEN: &str = "CUDASCOUT_HOST_COMPILER";
/// The variables that name a host compiler: one for nvcc, and one for CMake.
pub const VARIABLES: [&str; 2] = ["NVCC_CCBIN", "CUDAHOSTCXX"];
/// The variable with flags that nvcc inserts before its command-line arguments.
pub const FLAGS: &str = "NVCC_PREPEND_FLAGS";

const OLDEST_GCC: u32 = 6;
const OLDEST_CLANG: u32 = 7;

/// A compiler whose family and major version are known.
#[derive(Clone, Debug, PartialEq)]
struct KnownCompiler {
    path: PathBuf,
    family: Family,
    major: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Family {
    Gcc,
    Clang,
}

/// Which compiler nvcc should use.
#[derive(Clone, Debug, PartialEq)]
pub enum HostChoice {
    /// The compiler that nvcc finds by itself is supported, or is not known to be unsupported.
    Default,
    /// The user named this compiler in an environment variable.
    UserChosen(PathBuf),
    /// nvcc's default compiler cannot be used, and another installed compiler can.
    Substitute {
        /// The compiler to use.
        path: PathBuf,
        /// Why the default compiler cannot be used.
        reason: Incompatibility,
    },
    /// No installed compiler can be used.
    Unsupported {
        /// Why the default compiler cannot be used.
        reason: Incompatibility,
        /// Where to get a supported compiler.
        package: CompilerPackage,
    },
}

/// Why cudascout has to install a gcc, and which versions nvcc would accept.
pub struct GccNeed {
    /// What is wrong with the compiler that nvcc would use otherwise.
    pub reason: Incompatibility,
    /// The newest major version of gcc that nvcc accepts.
    pub newest_gcc: u32,
}

/// The newest major versions of gcc and clang that a toolkit's `crt/host_config.h` accepts.
#[derive(Debug, PartialEq)]
struct Limits {
    gcc: u32,
    clang: Option<u32>,
}

impl GccNeed {
    /// Returns the need of a project that lists `gcc` in its `cudascout.toml`, and so gets one
    /// whatever the system has.
    pub fn of_project(toolkit: &Toolkit) -> Option<Self> {
        Some(Self {
            reason: Incompatibility::ProjectListsGcc,
            newest_gcc: Limits::of(toolkit)?.gcc,
        })
    }
}

impl HostChoice {
    /// Chooses the host compiler for a toolkit that was selected for building. The candidates are
    /// the system's compilers and those that cudascout installed.
    pub fn of(toolkit: &Toolkit) -> Self {
        let (system, choice) = (toolkit.system(), Self::of_system(toolkit));
        let locked = toolkit.locked().and_then(|lock| ManagedGcc::of(&lock.gcc, system).ok()?);
        let is_asked_for = toolkit.project().is_some_and(|project| project.needs.gcc().is_some());
        if let Some(gcc) = &locked
            && is_asked_for
            && !matches!(choice, Self::UserChosen(_))
        {
            let reason = Incompatibility::ProjectListsGcc;
            return if gcc.folder.exists() {
                Self::Substitute { path: gcc.program("g++"), reason }
            } else {
                Self::Unsupported { reason, package: CompilerPackage::Managed(None) }
            };
        }
        let installed = locked.into_iter().chain(ManagedGcc::all(system));
        let mut installed = installed.filter(|gcc| gcc.folder.exists()).peekable();
        let mut managed = || {
            installed.peek()?;
            let GccNeed { reason, newest_gcc } = choice.gcc_need(toolkit)?;
            let path = installed.find(|gcc| gcc.major <= newest_gcc)?.program("g++");
            Some(Self::Substitute { path, reason })
        };
        managed().unwrap_or(choice)
    }

    /// Returns why this choice does not work, if a gcc from `cudascout install` would fix that.
    pub fn gcc_need(&self, toolkit: &Toolkit) -> Option<GccNeed> {
        let system = toolkit.system();
        if system.is_cross() {
            return None;
        }
        let newest_gcc = Limits::of(toolkit)?.gcc;
        let reason = match self {
            Self::UserChosen(_) => return None,
            Self::Unsupported { reason, .. } => reason.clone(),
            // Linux distributions package g++ separately, so gcc may be there without it.
            Self::Default if system_programs(system, "g++").next().is_none() => {
                Incompatibility::Absent("g++".to_owned())
            }
            _ => Incompatibility::Glibc(glibc::clash(
                system,
                toolkit.pick(catalog::entry(Kind::Header, "crt"))?.path(),
            )?),
        };
        Some(GccNeed { reason, newest_gcc })
    }

    /// Chooses among the system's compilers, ignoring those that cudascout installed.
    pub fn of_system(toolkit: &Toolkit) -> Self {
        let system = toolkit.system();
        if let Some(stated) = named_by_user(system) {
            return Self::UserChosen(stated);
        }
        let is_cross = system.is_cross();
        let prefix =
            if is_cross { format!("{}-", system.target().triplet()) } else { String::new() };
        // nvcc runs `gcc` even for C++.
        let name = format!("{prefix}{}", if is_cross { "g++" } else { "gcc" });
        let default = system_programs(system, &name).next();
        let Some(limits) = Limits::of(toolkit) else { return Self::Default };

        let reason = match default.as_deref().map(|path| KnownCompiler::identify(system, path)) {
            Some(Some(default)) if !limits.allow(&default) => limits.too_new(default),
            Some(_) if is_cross => {
                let reason = Incompatibility::OtherTarget(system.target());
                return Self::Substitute { path: default.unwrap_or_default(), reason };
            }
            Some(_) => return Self::Default,
            None => Incompatibility::Absent(name),
        };
        let gcc = (OLDEST_GCC..=limits.gcc)
            .rev()
            .flat_map(|n| ["-", ""].map(|dash| format!("{prefix}g++{dash}{n}")));
        let clang =
            (OLDEST_CLANG..=limits.clang.unwrap_or(0)).rev().map(|n| format!("clang++-{n}"));
        let unversioned =
            [format!("{prefix}g++"), format!("{}-conda-linux-gnu-g++", system.target().arch())];
        let clang = clang.chain(["clang++".to_owned()]).filter(|_| !is_cross);
        let on_path =
            gcc.chain(unversioned).chain(clang).flat_map(|name| system_programs(system, &name));
        let in_profile = if is_cross { None } else { named_in_profile(toolkit) };
        let installed = in_profile.into_iter().chain(on_path);
        let mut installed = installed.filter_map(|path| KnownCompiler::identify(system, &path));
        match installed.find(|compiler| limits.allow(compiler)) {
            Some(compiler) => Self::Substitute { path: compiler.path, reason },
            None => Self::Unsupported { reason, package: CompilerPackage::of(toolkit, limits.gcc) },
        }
    }

    /// Returns why nvcc does not support the compiler that the user named. Returns `None` if it
    /// does, or if the user named none.
    pub fn user_choice_incompatibility(&self, toolkit: &Toolkit) -> Option<Incompatibility> {
        let Self::UserChosen(path) = self else { return None };
        let program = toolkit.system().on_path(path);
        let compiler =
            KnownCompiler::identify(toolkit.system(), program.as_deref().unwrap_or(path))?;
        Limits::of(toolkit)
            .filter(|limits| !limits.allow(&compiler))
            .map(|limits| limits.too_new(compiler))
    }

    /// Returns the compiler to pass to nvcc, or `None` to leave nvcc to its default.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::UserChosen(path) | Self::Substitute { path, .. } => Some(path),
            _ => None,
        }
    }
}

/// Returns the programs called `name` on `PATH`, except those that `cudascout env` put there.
fn system_programs(system: &System, name: &str) -> impl Iterator<Item = PathBuf> + use<> {
    system
        .programs(name)
        .filter(|path| !storage::is_in_compiler(path) && !storage::is_host_wrapper(path))
}

/// Returns the compiler that `nvcc.profile` names in `compiler-bindir`, as nixpkgs' does.
fn named_in_profile(toolkit: &Toolkit) -> Option<PathBuf> {
    let nvcc = toolkit.pick(catalog::entry(Kind::Tool, "nvcc"))?;
    let profile = files::read_text(&nvcc.path().with_file_name("nvcc.profile"))?;
    let mut settings = profile.lines().filter_map(|line| line.split_once('='));
    let named = Path::new(settings.rfind(|(name, _)| name.trim() == "compiler-bindir")?.1.trim());
    Some(if named.is_dir() { named.join("g++") } else { named.to_owned() })
}

/// Returns whether nvcc's `flags` include `-ccbin` or `--compiler-bindir`.
pub fn names_host_compiler(flags: &str) -> bool {
    flags.contains("-ccbin") || flags.contains("--compiler-bindir")
}

/// Returns the value of [`FLAGS`] without its `-ccbin` flag, or `None` if it has no such flag.
pub fn flags_without_compiler(system: &System) -> Option<String> {
    let flags = system.var(FLAGS)?.to_string_lossy();
    if !names_host_compiler(&flags) {
        return None;
    }
    let mut args = shlex::split(&flags)?.into_iter();
    let mut rest = Vec::new();
    while let Some(arg) = args.next() {
        match arg.as_str() {
            "-ccbin" | "--compiler-bindir" => _ = args.next(),
            _ if names_host_compiler(&arg) => {}
            // nvcc understands only double quotes.
            _ if arg.contains(' ') => rest.push(format!("\"{arg}\"")),
            _ => rest.push(arg),
        }
    }
    Some(rest.join(" "))
}

/// Returns the compiler that the user's environment variables name. As in nvcc, the last `-ccbin`
/// in `NVCC_PREPEND_FLAGS` wins over `NVCC_CCBIN`. Activating conda's compiler sets such a flag.
fn named_by_user(system: &System) -> Option<PathBuf> {
    let flags =
        shlex::split(&system.var(FLAGS).unwrap_or_default().to_string_lossy()).unwrap_or_default();
    let flagged = flags.iter().enumerate().filter_map(|(index, flag)| {
        let rest =
            flag.strip_prefix("-ccbin").or_else(|| flag.strip_prefix("--compiler-bindir"))?;
        rest.strip_prefix('=').or(flags.get(index + 1).map(String::as_str)).map(PathBuf::from)
    });
    let mut named = flagged.rev().chain(VARIABLES.iter().filter_map(|name| system.path_var(name)));
    named.find(|path| Some(path) != system.path_var(CHOSEN).as_ref())
}

impl KnownCompiler {
    /// Identifies the compiler at `path`. The version comes from the file name after resolving
    /// symlinks, as in `x86_64-linux-gnu-gcc-12`, or else from running it with `-dumpversion`.
    fn identify(system: &System, path: &Path) -> Option<Self> {
        let real = files::real(path).ok()?;
        let name = files::name_of(&real);
        let family = if name.contains("clang") { Family::Clang } else { Family::Gcc };
        let from_name = name.rsplit_once('-').and_then(|(_, major)| major.parse().ok());
        let from_output = || {
            let output = system.command(path).arg("-dumpversion").output().ok()?;
            Some(Version::find_in(&String::from_utf8_lossy(&output.stdout))?.major())
        };
        Some(Self { path: path.to_owned(), family, major: from_name.or_else(from_output)? })
    }
}

impl Limits {
    fn of(toolkit: &Toolkit) -> Option<Self> {
        if toolkit.system().host().os() != Os::Linux {
            return None;
        }
        let crt = toolkit.pick(catalog::entry(Kind::Header, "crt"))?;
        Self::parse(&files::read_text(&crt.path().join("crt/host_config.h"))?)
    }

    /// Reads the limits from `host_config.h`. Each is in the `#if` just before an `#error`, as in
    /// `#if __GNUC__ > 13`.
    fn parse(header: &str) -> Option<Self> {
        let newest = |error: &str, name: &str| {
            let before = &header[..header.find(error)?];
            let condition = before[before.rfind("#if")?..].split_once(&format!("{name} >"))?.1;
            Version::find_in(condition)?.major().checked_sub(condition.starts_with('=').into())
        };
        let clang = newest("unsupported clang version", "__clang_major__");
        Some(Self { gcc: newest("unsupported GNU version", "__GNUC__")?, clang })
    }

    fn too_new(&self, compiler: KnownCompiler) -> Incompatibility {
        let (family, newest) = match compiler.family {
            Family::Gcc => ("gcc", self.gcc),
            Family::Clang => ("clang", self.clang.unwrap_or_default()),
        };
        Incompatibility::TooNew { path: compiler.path, family, major: compiler.major, newest }
    }

    fn allow(&self, compiler: &KnownCompiler) -> bool {
        match compiler.family {
            Family::Gcc => compiler.major <= self.gcc,
            Family::Clang => self.clang.is_none_or(|newest| compiler.major <= newest),
        }
    }
}
