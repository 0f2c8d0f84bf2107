//! The C++ compiler that nvcc hands host code to.

mod glibc;
mod managed;
pub mod msvc;
mod unfit;

use std::path::{Path, PathBuf};

use cudascout_base::{Os, System, Version, files, storage};
use cudascout_catalog::{self as catalog, Kind};
use cudascout_engine::Toolkit;

pub use self::managed::ManagedGcc;
pub use self::unfit::{CompilerPackage, Unfit};

/// Holds the compiler that `cudascout env` chose, to tell it from one that the user did.
pub const CHOSEN: &str = "CUDASCOUT_HOST_COMPILER";
/// The variables that name a host compiler, to nvcc and to CMake.
pub const VARIABLES: [&str; 2] = ["NVCC_CCBIN", "CUDAHOSTCXX"];
/// The flags that nvcc puts before its arguments.
pub const FLAGS: &str = "NVCC_PREPEND_FLAGS";

const OLDEST_GCC: u32 = 6;
const OLDEST_CLANG: u32 = 7;

/// A compiler, and what it is.
#[derive(Clone, Debug, PartialEq)]
struct HostCompiler {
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
    /// The one that nvcc finds by itself fits, or nothing is known against it.
    Default,
    /// The user named this one.
    Stated(PathBuf),
    /// The default does not fit, and this one does.
    Substitute {
        /// The compiler that fits.
        path: PathBuf,
        /// Why the default does not.
        reason: Unfit,
    },
    /// Nothing that is installed fits.
    Unsupported {
        /// Why the default does not.
        reason: Unfit,
        /// The package of one that does.
        package: CompilerPackage,
    },
}

/// Why none of the system's compilers serves, and which would.
pub struct Lack {
    /// What is wrong with the one that nvcc would use.
    pub reason: Unfit,
    /// The newest major version of gcc that nvcc accepts.
    pub newest_gcc: u32,
}

/// The newest compilers that a toolkit's `crt/host_config.h` accepts.
#[derive(Debug, PartialEq)]
struct Limits {
    gcc: u32,
    clang: Option<u32>,
}

impl Lack {
    /// That of a project which needs a gcc of its own, whatever the system has.
    pub fn of_project(toolkit: &Toolkit) -> Option<Self> {
        Some(Self { reason: Unfit::NotTheProjects, newest_gcc: Limits::of(toolkit)?.gcc })
    }
}

impl HostChoice {
    /// The choice for a toolkit that was selected for building.
    pub fn of(toolkit: &Toolkit) -> Self {
        let (system, choice) = (toolkit.system(), Self::of_system(toolkit));
        let locked = toolkit.locked().and_then(|lock| ManagedGcc::of(&lock.gcc, system).ok()?);
        let is_asked_for = toolkit.project().is_some_and(|project| project.needs.gcc().is_some());
        if let Some(gcc) =
            locked.as_ref().filter(|_| is_asked_for && !matches!(choice, Self::Stated(_)))
        {
            return match gcc.folder.exists() {
                true => {
                    Self::Substitute { path: gcc.program("g++"), reason: Unfit::NotTheProjects }
                }
                false => Self::Unsupported {
                    reason: Unfit::NotTheProjects,
                    package: CompilerPackage::Managed(None),
                },
            };
        }
        let installed = locked.into_iter().chain(ManagedGcc::all(system));
        let mut installed = installed.filter(|gcc| gcc.folder.exists()).peekable();
        let mut managed = || {
            installed.peek()?;
            let Lack { reason, newest_gcc } = choice.lack(toolkit)?;
            let path = installed.find(|gcc| gcc.major <= newest_gcc)?.program("g++");
            Some(Self::Substitute { path, reason })
        };
        managed().unwrap_or(choice)
    }

    /// What keeps this choice from working, if a gcc from `cudascout install` would mend that.
    pub fn lack(&self, toolkit: &Toolkit) -> Option<Lack> {
        let system = Some(toolkit.system()).filter(|system| !system.is_cross())?;
        let newest_gcc = Limits::of(toolkit)?.gcc;
        let reason = match self {
            Self::Stated(_) => return None,
            Self::Unsupported { reason, .. } => reason.clone(),
            // Distributions package C++ apart from gcc.
            Self::Default if systems_own(system, "g++").next().is_none() => {
                Unfit::Absent("g++".to_owned())
            }
            _ => Unfit::Glibc(glibc::clash(
                system,
                toolkit.pick(catalog::entry(Kind::Header, "crt"))?.path(),
            )?),
        };
        Some(Lack { reason, newest_gcc })
    }

    /// The choice among the compilers that cudascout did not install.
    pub fn of_system(toolkit: &Toolkit) -> Self {
        let system = toolkit.system();
        if let Some(stated) = stated(system) {
            return Self::Stated(stated);
        }
        let is_cross = system.is_cross();
        let prefix =
            if is_cross { format!("{}-", system.target().triplet()) } else { String::new() };
        // nvcc runs `gcc` even for C++.
        let name = format!("{prefix}{}", if is_cross { "g++" } else { "gcc" });
        let default = systems_own(system, &name).next();
        let Some(limits) = Limits::of(toolkit) else { return Self::Default };

        let reason = match default.as_deref().map(|path| HostCompiler::identify(system, path)) {
            Some(Some(default)) if !limits.allow(&default) => limits.too_new(default),
            Some(_) if is_cross => {
                let reason = Unfit::OtherTarget(system.target());
                return Self::Substitute { path: default.unwrap_or_default(), reason };
            }
            Some(_) => return Self::Default,
            None => Unfit::Absent(name),
        };
        let gcc = (OLDEST_GCC..=limits.gcc)
            .rev()
            .flat_map(|n| ["-", ""].map(|dash| format!("{prefix}g++{dash}{n}")));
        let clang =
            (OLDEST_CLANG..=limits.clang.unwrap_or(0)).rev().map(|n| format!("clang++-{n}"));
        let plain =
            [format!("{prefix}g++"), format!("{}-conda-linux-gnu-g++", system.target().arch())];
        let names =
            gcc.chain(plain).chain(clang.chain(["clang++".to_owned()]).filter(|_| !is_cross));
        let on_path = names.flat_map(|name| systems_own(system, &name));
        let installed = named_in_profile(toolkit).filter(|_| !is_cross).into_iter().chain(on_path);
        let mut installed = installed.filter_map(|path| HostCompiler::identify(system, &path));
        match installed.find(|compiler| limits.allow(compiler)) {
            Some(compiler) => Self::Substitute { path: compiler.path, reason },
            None => Self::Unsupported { reason, package: CompilerPackage::of(toolkit, limits.gcc) },
        }
    }

    /// Why the compiler that the user named does not fit, if it does not.
    pub fn objection_to_stated(&self, toolkit: &Toolkit) -> Option<Unfit> {
        let Self::Stated(path) = self else { return None };
        let program = toolkit.system().on_path(path);
        let compiler =
            HostCompiler::identify(toolkit.system(), program.as_deref().unwrap_or(path))?;
        Limits::of(toolkit)
            .filter(|limits| !limits.allow(&compiler))
            .map(|limits| limits.too_new(compiler))
    }

    /// The compiler to name to nvcc, if any.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Stated(path) | Self::Substitute { path, .. } => Some(path),
            _ => None,
        }
    }
}

/// The programs of this name on `PATH`, less those that `cudascout env` put there.
fn systems_own(system: &System, name: &str) -> impl Iterator<Item = PathBuf> + use<> {
    system
        .programs(name)
        .filter(|path| !storage::is_in_compiler(path) && !storage::is_host_stand_in(path))
}

/// The compiler that nvcc's own settings name, as those of nixpkgs do.
fn named_in_profile(toolkit: &Toolkit) -> Option<PathBuf> {
    let nvcc = toolkit.pick(catalog::entry(Kind::Tool, "nvcc"))?;
    let profile = files::read_text(&nvcc.path().with_file_name("nvcc.profile"))?;
    let mut settings = profile.lines().filter_map(|line| line.split_once('='));
    let named = Path::new(settings.rfind(|(name, _)| name.trim() == "compiler-bindir")?.1.trim());
    Some(if named.is_dir() { named.join("g++") } else { named.to_owned() })
}

/// Whether flags for nvcc name a host compiler.
pub fn names_host_compiler(flags: &str) -> bool {
    flags.contains("-ccbin") || flags.contains("--compiler-bindir")
}

/// The value of [`FLAGS`] less the host compiler, if it names one.
pub fn flags_without_compiler(system: &System) -> Option<String> {
    let flags = system.var(FLAGS)?.to_string_lossy();
    let mut words = shlex::split(&flags).filter(|_| names_host_compiler(&flags))?.into_iter();
    let mut rest = Vec::new();
    while let Some(word) = words.next() {
        match word.as_str() {
            "-ccbin" | "--compiler-bindir" => _ = words.next(),
            _ if names_host_compiler(&word) => {}
            // nvcc knows only double quotes.
            _ if word.contains(' ') => rest.push(format!("\"{word}\"")),
            _ => rest.push(word),
        }
    }
    Some(rest.join(" "))
}

/// The compiler that the user's variables name. As in nvcc, the last `-ccbin` among their flags wins
/// over `NVCC_CCBIN`. Activating conda's compiler sets such a flag.
fn stated(system: &System) -> Option<PathBuf> {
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

impl HostCompiler {
    /// Reads the version from the real name, as in `x86_64-linux-gnu-gcc-12`, and else asks.
    fn identify(system: &System, path: &Path) -> Option<Self> {
        let real = files::real(path).ok()?;
        let name = files::name_of(&real);
        let family = if name.contains("clang") { Family::Clang } else { Family::Gcc };
        let named = name.rsplit_once('-').and_then(|(_, major)| major.parse().ok());
        let asked = || {
            let output = system.command(path).arg("-dumpversion").output().ok()?;
            Some(Version::within(&String::from_utf8_lossy(&output.stdout))?.major())
        };
        Some(Self { path: path.to_owned(), family, major: named.or_else(asked)? })
    }
}

impl Limits {
    fn of(toolkit: &Toolkit) -> Option<Self> {
        let crt = (toolkit.system().host().os() == Os::Linux)
            .then(|| toolkit.pick(catalog::entry(Kind::Header, "crt")))??;
        Self::parse(&files::read_text(&crt.path().join("crt/host_config.h"))?)
    }

    /// Each limit is in the condition just before its `#error`.
    fn parse(header: &str) -> Option<Self> {
        let newest = |error: &str, name: &str| {
            let before = &header[..header.find(error)?];
            let condition = before[before.rfind("#if")?..].split_once(&format!("{name} >"))?.1;
            Version::within(condition)?.major().checked_sub(condition.starts_with('=').into())
        };
        let clang = newest("unsupported clang version", "__clang_major__");
        Some(Self { gcc: newest("unsupported GNU version", "__GNUC__")?, clang })
    }

    fn too_new(&self, compiler: HostCompiler) -> Unfit {
        let (family, newest) = match compiler.family {
            Family::Gcc => ("gcc", self.gcc),
            Family::Clang => ("clang", self.clang.unwrap_or_default()),
        };
        Unfit::TooNew { path: compiler.path, family, major: compiler.major, newest }
    }

    fn allow(&self, compiler: &HostCompiler) -> bool {
        match compiler.family {
            Family::Gcc => compiler.major <= self.gcc,
            Family::Clang => self.clang.is_none_or(|newest| compiler.major <= newest),
        }
    }
}
