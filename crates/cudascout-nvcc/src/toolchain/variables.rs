//! The environment variables that can change the compilers' outputs or messages.
//!
//! Those of NVIDIA's programs were found by tracing their calls of `getenv`. A wrapper of the host
//! compiler may read any other variable, so it is asked with `-###` what it runs.

/// The environment variables that add folders to the include path.
pub const FOLDERS: [&str; 3] = ["CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH"];

/// The environment variable in which nvcc passes its own folder to the programs that it starts.
pub const NVCC_FOLDER: &str = "_HERE_";

/// The environment variables that nvcc reads, besides those with flags. Their effect shows in the
/// output of `nvcc --dryrun`.
pub const NVCC: &[&str] = &["NVCC_CCBIN", "CICC_PATH", "NVVMIR_LIBRARY_DIR"];

/// The environment variables that cudafe++, cicc, ptxas and fatbinary read.
pub const TOOLKIT: &[&str] = &[
    "NV_NVVM_VERSION",
    "NVVMCCWIZ",
    "LLVM_OVERRIDE_PRODUCER",
    "EDG_BASE",
    "EDG_MODULES_PATH",
    "USR_INCLUDE",
];

/// The environment variables that gcc, clang and cl read.
pub const HOST_COMPILER: &[&str] = &[
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "C_INCLUDE_PATH",
    "GCC_EXEC_PREFIX",
    "COMPILER_PATH",
    "GCC_ROOT",
    "BINUTILS_ROOT",
    "GCC_COMPARE_DEBUG",
    "GCC_EXTRA_DIAGNOSTIC_OUTPUT",
    "SOURCE_DATE_EPOCH",
    "INCLUDE",
    "CL",
    "_CL_",
];

/// The locale variables. They change only the language and quotation marks of messages, since gcc
/// and clang read a source as UTF-8 in any locale. So a laptop can reuse what CI compiled with
/// `LANG=C`.
pub const LOCALE: &[&str] = &["LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_MESSAGES"];

/// The environment variables that make gcc look for its programs in additional folders.
pub const GCC_SEARCH: [&str; 4] = ["GCC_EXEC_PREFIX", "COMPILER_PATH", "GCC_ROOT", "BINUTILS_ROOT"];

/// The environment variables that change only the colours and links in compiler messages.
pub const COLOURS: &[&str] = &["GCC_COLORS", "GCC_URLS", "TERM_URLS"];
/// The environment variables that change the look of compiler messages only when stderr is a
/// terminal.
pub const TERMINAL: &[&str] =
    &["TERM", "COLORTERM", "COLUMNS", "EDG_COLORS", "NOCOLOR", "NO_COLOR"];
