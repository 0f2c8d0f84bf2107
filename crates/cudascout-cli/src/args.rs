//! The subcommands and their arguments. The doc comments on them are the `--help` text.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::styling::{AnsiColor, Styles};
use clap::{Args, Parser, Subcommand, ValueHint};

use crate::options::GlobalOptions;

const STYLES: Styles = Styles::styled()
    .header(AnsiColor::Green.on_default().bold())
    .usage(AnsiColor::Green.on_default().bold())
    .literal(AnsiColor::Cyan.on_default().bold())
    .placeholder(AnsiColor::Cyan.on_default());

/// Find the CUDA on this machine, and pick one set of parts that belong together
#[derive(Parser)]
#[command(name = "cudascout", bin_name = "cudascout", version, styles = STYLES, args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub options: GlobalOptions,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List the driver and every installation, and mark the selected one (the default)
    List {
        /// Also show each place that was tried
        #[arg(long)]
        explain: bool,
        /// List the releases that `install` can get instead
        #[arg(long, conflicts_with = "explain")]
        available: bool,
    },
    /// Print the path of a library, a set of headers or a tool
    Find(Find),
    /// Load libraries and their dependencies, and show which files were loaded
    Load {
        /// Libraries, such as nvrtc or cusolver
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
    /// Print the path of the toolkit's home: a folder laid out like /usr/local/cuda
    Home,
    /// Print the variables that `run` sets: eval "$(cudascout env)"
    Env {
        /// bash, zsh, fish, powershell, cmd, github, cmake, dotenv or nix [default: bash; on Windows, powershell]
        #[arg(long)]
        shell: Option<String>,
        #[command(flatten)]
        build_options: BuildOptions,
    },
    /// Run a command so that every tool in it uses the toolkit
    Run(Run),
    /// Run one compiler command through the cache and the scheduler, as a compiler launcher
    Wrap {
        /// nvcc, gcc or clang, and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "COMPILER ARG", value_hint = ValueHint::CommandWithArguments)]
        command: Vec<OsString>,
    },
    /// Install a toolkit with a working nvcc, without root. In a project, install and lock its toolkit
    Install(Install),
    /// Write cudascout.toml, which says what CUDA a project needs
    Pin(Pin),
    /// Add components to the project, then lock and install them
    Add {
        /// Components or gcc, optionally with versions: cublas, 'cudnn>=9.8,<10'
        #[arg(required = true, value_name = "NEED")]
        needs: Vec<String>,
    },
    /// Remove components from the project, its lock file and its toolkit
    Remove {
        /// The components to remove
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
    /// Update cudascout.lock to match cudascout.toml, without installing
    Lock {
        /// Change nothing, and fail if the lock is missing or out of date
        #[arg(long)]
        check: bool,
    },
    /// Lock and install the newest packages that the project allows
    Update {
        /// The components to update [default: all, and CUDA itself]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
    },
    /// Make a Python environment see the toolkit however it is started, as in Jupyter
    Attach,
    /// Undo `attach`
    Detach,
    /// Remove the homes, toolkits and packages that no project or environment uses
    Prune {
        /// Only list what would be removed
        #[arg(long)]
        dry_run: bool,
    },
    /// Remove a toolkit that `install` installed
    Uninstall {
        /// The toolkit's CUDA release, such as 13.0
        version: String,
    },
    /// Compile CUDA sources, in parallel and through the cache
    Compile(Compile),
    /// Show which CUDA libraries a file will load, and what would go wrong
    Why {
        /// A program, a library, a wheel, a folder, or the name of an installed Python package
        #[arg(value_name = "FILE|DIR|PACKAGE")]
        path: PathBuf,
        #[command(flatten)]
        assumed: AssumedHardware,
    },
    /// Check the driver, the variables, the toolkits and the Python environment
    Doctor(Doctor),
    /// Make programs or wheels run on a machine that has only a driver
    Bundle(Bundle),
    /// Show or empty the cache of compiled kernels
    Cache {
        #[command(subcommand)]
        action: CacheAction,
    },
    /// Run the relay: the process that sends a build's requests to the remote cache
    #[command(hide = true)]
    Relay {
        /// Listen on this socket for any compile, and exit when idle
        #[arg(long, value_name = "SOCKET")]
        shared: Option<PathBuf>,
    },
    /// Print a completion script for a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Run {
    /// Let programs that link to the driver start on a machine without one, by using a stub
    #[arg(long)]
    pub driver_stub: bool,
    #[command(flatten)]
    pub build_options: BuildOptions,
    /// Write a page that shows where the build's time went. Implies --cache
    #[arg(long, value_name = "FILE.html", value_hint = ValueHint::FilePath)]
    pub timings: Option<PathBuf>,
    /// The program and its arguments. Its output is unchanged, even with --json
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

#[derive(Args, Clone)]
pub struct BuildOptions {
    /// Run nvcc, gcc and clang through the cache and the scheduler [env: CUDASCOUT_CACHE]
    #[arg(long)]
    pub cache: bool,
    /// Compile with fixed folder names, so that other checkouts get cache hits. Implies --cache
    /// [env: CUDASCOUT_PORTABLE]
    #[arg(long)]
    pub portable: bool,
    /// Compile only what these GPUs need, such as 86 or native. Implies --cache [env: CUDASCOUT_ONLY_ARCH]
    #[arg(long, value_name = "LIST")]
    pub only_arch: Option<String>,
    /// Add the toolkit to the RUNPATH of linked files, so that they start in any shell
    #[arg(long)]
    pub rpath: bool,
}

impl BuildOptions {
    /// Returns whether any of these options turns the cache on.
    pub fn ask_for_cache(&self) -> bool {
        self.cache || self.portable || self.only_arch.is_some()
    }
}

#[derive(Args)]
pub struct Install {
    /// The CUDA release: 13, 13.0 or 13.0.2 [default: the selected toolkit's, else the newest for
    /// the GPU and driver]
    pub version: Option<String>,
    /// Components beyond the compiler, the runtime, CCCL and NVRTC; outside a project also `all`
    #[arg(long, value_name = "COMPONENT,...", value_delimiter = ',')]
    pub with: Vec<String>,
    /// Install exactly what cudascout.lock names, or fail and change nothing
    #[arg(long, conflicts_with_all = ["version", "with", "no_project"])]
    pub locked: bool,
    /// Only list what would be fetched and written
    #[arg(long)]
    pub dry_run: bool,
    /// Only download the packages, for a later `install --offline`
    #[arg(long, conflicts_with = "dry_run")]
    pub download_only: bool,
}

#[derive(Args)]
pub struct Pin {
    /// The CUDA releases to allow: 12.8, 13.0.2 or '>=12.4,<13' [default: the current pin, else
    /// what `install` would choose]
    pub version: Option<String>,
    /// Components that the project needs
    #[arg(long, value_name = "COMPONENT,...", value_delimiter = ',')]
    pub with: Vec<String>,
    /// The GPUs to compile for, such as 80,8.6+PTX or ampere
    #[arg(long, value_name = "LIST")]
    pub arch: Vec<String>,
}

#[derive(Args)]
pub struct Bundle {
    /// Linux or Windows programs, or Linux wheels. The originals are not changed
    #[arg(required = true, value_name = "PROGRAM|WHEEL")]
    pub programs: Vec<PathBuf>,
    /// The folder to make, or to put the new wheels in. An earlier result there is replaced
    #[arg(short, long, value_name = "DIR")]
    pub out_dir: PathBuf,
    /// More libraries: CUDA's by name, such as nvrtc, or your own by path
    #[arg(long, value_name = "NAME,...|PATH")]
    pub with: Vec<String>,
    /// Libraries to leave out: CUDA's that are only opened at run time, or others by file name
    #[arg(long, value_name = "NAME,...")]
    pub without: Vec<String>,
}

#[derive(Args)]
pub struct Doctor {
    /// Do not import packages, or compile or run a kernel
    #[arg(long)]
    pub quick: bool,
    /// Show the installs that fix the problems, ask, run them, and check again
    #[arg(long)]
    pub fix: bool,
    /// With --fix, do not ask
    #[arg(long, short, requires = "fix")]
    pub yes: bool,
    /// Print Markdown for a bug report, without your name, home folder or host name
    #[arg(long, conflicts_with_all = ["fix", "json"])]
    pub report: bool,
    #[command(flatten)]
    pub assumed: AssumedHardware,
    /// Run as the child process in which `doctor` tries to load a library
    #[arg(long, hide = true)]
    pub probe: Option<String>,
}

#[derive(Clone, Copy, Subcommand)]
pub enum CacheAction {
    /// Print the cache's folder
    Dir,
    /// Print the cache's size in bytes
    Size,
    /// Show the hits, the time saved, and why calls were not cached
    Stats {
        /// Reset the counters afterwards. Cached results are kept
        #[arg(long)]
        zero: bool,
    },
    /// Empty the cache. Homes and installed toolkits are kept
    Clean,
}

#[derive(Args)]
pub struct Compile {
    /// Sources, or folders of .cu files
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// The kind of output
    #[arg(long, ignore_case = true)]
    pub emit: Emit,
    /// The GPUs to compile for, such as 80, 8.6+PTX, sm_90a, ampere or native [env: CUDASCOUT_ARCH]
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    pub arch: Vec<String>,
    /// A folder to add to the include path
    #[arg(short = 'I', value_name = "DIR")]
    pub includes: Vec<PathBuf>,
    /// A macro: NAME or NAME=VALUE
    #[arg(short = 'D', value_name = "DEF")]
    pub defines: Vec<String>,
    /// How many cores to use [default: all]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<std::num::NonZeroUsize>,
    /// The folder to write to
    #[arg(short, long, value_name = "DIR")]
    pub out_dir: PathBuf,
    /// Explain each cache miss [env: CUDASCOUT_EXPLAIN]
    #[arg(long)]
    pub explain: bool,
    /// More arguments for nvcc
    #[arg(last = true, value_name = "NVCC_FLAGS")]
    pub flags: Vec<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Emit {
    /// PTX for the oldest architecture
    Ptx,
    /// A cubin for each architecture
    Cubin,
    /// A fat binary
    Fatbin,
    /// An object file
    Obj,
    /// One static library of all the sources, named `kernels`
    Lib,
}

#[derive(Args)]
pub struct AssumedHardware {
    /// Check against these GPUs, such as V100, 'RTX 5090', 8.6 or sm_120
    #[arg(long, value_name = "ARCH")]
    pub gpu: Option<String>,
    /// Check against this driver, such as 570.86.15, or 12.4 as nvidia-smi prints it
    #[arg(long, value_name = "VERSION")]
    pub driver: Option<String>,
}

#[derive(Args)]
pub struct Find {
    /// The kind of file: lib, header, tool, static or bitcode
    pub kind: String,
    /// What to find, such as cublas, nvcc or libcudart.so.12
    pub name: String,
    /// Print every copy on the machine, the selected one first
    #[arg(long)]
    pub all: bool,
    /// Also show each place that was tried, and why it was selected or skipped
    #[arg(long)]
    pub explain: bool,
}
