use std::fmt;
use std::path::PathBuf;

use super::Source;

/// The setting or file through which a search found a folder or a library.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Via {
    /// The path was given directly by the calling code, and not by a variable or a flag.
    Caller,
    /// An environment variable, such as `CUDA_PATH`.
    Variable(&'static str),
    /// A command-line option, such as `--toolkit`.
    Flag(&'static str),
    /// The path of a well-known folder, a Python interpreter, or a loaded library.
    Path(PathBuf),
    /// The running interpreter's `sys.path`.
    SysPath,
    /// The file belongs to the selected toolkit, which found it in this way, such as through wheels
    /// or conda.
    Toolkit(Source),
    /// `LD_PRELOAD`, or `/etc/ld.so.preload`.
    Preload,
    /// The `RPATH` of the file with this name.
    Rpath(String),
    /// The `RUNPATH` of the file with this name.
    Runpath(String),
    /// `/etc/ld.so.cache`.
    LdCache,
    /// The default library folders, such as `/usr/lib`, which glibc searches last.
    DefaultFolders,
    /// Windows' `System32` folder.
    System32,
    /// The folder of the program with this name, which Windows tries first.
    FolderOf(String),
    /// The library is requested by its path and not by name, so no search takes place.
    ItsPath,
    /// The library is on no search path, so only a Python package's own code can load it.
    Package,
    /// Importing this Python package has already loaded the library.
    Import(&'static str),
}

impl fmt::Display for Via {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Caller => Ok(()),
            Self::Variable(name) | Self::Flag(name) => f.write_str(name),
            Self::Path(path) => path.display().fmt(f),
            Self::SysPath => f.write_str("sys.path"),
            Self::Toolkit(_) => f.write_str("the toolkit"),
            Self::Preload => f.write_str("LD_PRELOAD"),
            Self::Rpath(file) => write!(f, "the RPATH of {file}"),
            Self::Runpath(file) => write!(f, "the RUNPATH of {file}"),
            Self::LdCache => f.write_str("/etc/ld.so.cache"),
            Self::DefaultFolders => f.write_str("the default folders"),
            Self::System32 => f.write_str("System32"),
            Self::FolderOf(file) => write!(f, "the folder of {file}"),
            Self::ItsPath => f.write_str("its path"),
            Self::Package => f.write_str("its Python package, if that package loads it first"),
            Self::Import(package) => write!(f, "`import {package}`"),
        }
    }
}
