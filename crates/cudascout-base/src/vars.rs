//! The names of cudascout's own environment variables, and of common ones from other tools.

/// The allowed CUDA releases, such as `>=12.4,<13`.
pub const CUDA: &str = "CUDASCOUT_CUDA";
/// A list of folders to search for CUDA, in place of all the usual places.
pub const TOOLKIT: &str = "CUDASCOUT_TOOLKIT";
/// The Python interpreter or environment whose wheels are searched.
pub const PYTHON: &str = "CUDASCOUT_PYTHON";
/// The components that the toolkit must have, such as `cublas,nvcc`.
pub const NEED: &str = "CUDASCOUT_NEED";
/// The folder that holds `cudascout.toml`. An empty value means that there is no project.
pub const PROJECT: &str = "CUDASCOUT_PROJECT";
/// The URL of a mirror of conda-forge.
pub const CONDA_MIRROR: &str = "CUDASCOUT_CONDA_MIRROR";
/// The folder for all that cudascout writes: generated `CUDA_HOME` folders, installed toolkits and
/// the cache.
pub const DIR: &str = "CUDASCOUT_DIR";
/// Turns on a message that says why each file is compiled and not taken from the cache.
pub const EXPLAIN: &str = "CUDASCOUT_EXPLAIN";
/// How much to log: `debug` or `trace`.
pub const LOG: &str = "CUDASCOUT_LOG";
/// The file to append the log to, in place of standard error.
pub const LOG_FILE: &str = "CUDASCOUT_LOG_FILE";
/// Makes each cached compile also run without the cache, and fail if the two results differ.
pub const VERIFY: &str = "CUDASCOUT_VERIFY";
/// Makes Cargo build scripts skip their CUDA steps, so that a crate builds without a toolkit.
pub const SKIP: &str = "CUDASCOUT_SKIP";
/// Set by `cudascout env`: the path of a file with the options and variables of its search for
/// CUDA, so that later searches in that shell select the same toolkit.
pub const REQUEST: &str = "CUDASCOUT_REQUEST";

/// The environment variables whose flags nvcc puts before and after its command-line arguments.
pub const NVCC_FLAGS: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];
/// A list of toolkit roots or library folders. Rust's CUDA crates read it too.
pub const CUDA_LIBRARY_PATH: &str = "CUDA_LIBRARY_PATH";
/// The active conda environment.
pub const CONDA_PREFIX: &str = "CONDA_PREFIX";
/// Set at start-up by a Python environment that `cudascout attach` has changed. It has the same
/// value as [`REQUEST`], and shows that variables such as `CUDA_HOME` were set by `attach` and not
/// by `cudascout run`.
pub const ATTACHED: &str = "CUDASCOUT_ATTACHED";
/// The active virtual environment.
pub const VIRTUAL_ENV: &str = "VIRTUAL_ENV";
/// More folders that Python imports from.
pub const PYTHONPATH: &str = "PYTHONPATH";
/// Stops Python from using the per-user `site-packages`.
pub const PYTHONNOUSERSITE: &str = "PYTHONNOUSERSITE";
/// Changes where the per-user `site-packages` is.
pub const PYTHONUSERBASE: &str = "PYTHONUSERBASE";

/// The variables that various build tools read for a toolkit's root, in the order that they are
/// searched.
pub const ROOTS: [&str; 6] = [
    "CUDA_PATH",
    "CUDA_HOME",
    "CUDA_ROOT",
    "CUDAToolkit_ROOT",
    "CUDA_TOOLKIT_ROOT_DIR",
    "CUDA_TOOLKIT_PATH",
];

/// The variables that build tools read for the path of nvcc.
pub const COMPILERS: [&str; 2] = ["NVCC", "CUDACXX"];
/// Sends compiles through cudascout's cache and its scheduler.
pub const CACHE: &str = "CUDASCOUT_CACHE";
/// Set along with [`CACHE`]: the shell-quoted command that runs `cudascout wrap`.
pub const WRAPPER: &str = "CUDASCOUT_WRAPPER";
/// Replaces folder paths with fixed names in compiled output, so that other checkouts can reuse
/// cached results. With `0`, no path is replaced, not even pip's temporary folders.
pub const PORTABLE: &str = "CUDASCOUT_PORTABLE";
/// Set along with [`PORTABLE`]: the project's folder. Where compiled output would contain that
/// folder's path, as in `__FILE__`, it has `/cudascout/project` instead.
pub const PORTABLE_ROOT: &str = "CUDASCOUT_PORTABLE_ROOT";
/// Limits compiles to these GPU architectures, whatever the build asks for.
pub const ONLY_ARCH: &str = "CUDASCOUT_ONLY_ARCH";
/// Set by `cudascout run`: the file to which each compile of the build appends a record of what it
/// did.
pub const JOURNAL: &str = "CUDASCOUT_JOURNAL";
/// ccache's namespace. Results that are cached under one value are not reused under another.
pub const CCACHE_NAMESPACE: &str = "CCACHE_NAMESPACE";
/// Under `--only-arch`, this text and the list of GPUs are added to [`CCACHE_NAMESPACE`], so that
/// ccache does not mix those results with full builds.
pub const ONLY_ARCH_TAG: &str = "cudascout-only-";

/// Forbids network access, both to a remote cache and to package indexes.
pub const OFFLINE: &str = "CUDASCOUT_OFFLINE";
/// The URL of the remote cache. The names of the remote cache's other variables all start with this
/// name.
pub const REMOTE: &str = "CUDASCOUT_REMOTE";
/// Uploads results to the remote cache, besides reading from it.
pub const REMOTE_WRITE: &str = "CUDASCOUT_REMOTE_WRITE";
/// Runs the slow steps of a compile on the workers of the remote cluster.
pub const REMOTE_EXEC: &str = "CUDASCOUT_REMOTE_EXEC";
/// A bearer token for the remote cache.
pub const REMOTE_TOKEN: &str = "CUDASCOUT_REMOTE_TOKEN";
/// Extra headers for each request to the remote cache.
pub const REMOTE_HEADERS: &str = "CUDASCOUT_REMOTE_HEADERS";
/// A file of CA certificates to trust for the remote cache, besides the system's.
pub const REMOTE_CA: &str = "CUDASCOUT_REMOTE_CA";
/// A file with the TLS client certificate for the remote cache.
pub const REMOTE_CERTIFICATE: &str = "CUDASCOUT_REMOTE_CERTIFICATE";
/// A file with the private key of [`REMOTE_CERTIFICATE`], if the key is not in the certificate's
/// file.
pub const REMOTE_KEY: &str = "CUDASCOUT_REMOTE_KEY";
/// The properties that remote workers must have, such as `OSFamily=linux,pool=large`.
pub const REMOTE_PLATFORM: &str = "CUDASCOUT_REMOTE_PLATFORM";
/// The seconds to wait for the remote cache's first answer.
pub const REMOTE_TIMEOUT: &str = "CUDASCOUT_REMOTE_TIMEOUT";
/// Set by `cudascout run`: the folder with the socket of the relay, the process through which a
/// build's compiles reach the remote cache.
pub const RELAY: &str = "CUDASCOUT_RELAY";
/// Set along with [`CACHE`]: the shell-quoted command that starts a relay (the process that talks
/// to the remote cache), for compiles outside `cudascout run`.
pub const RELAY_COMMAND: &str = "CUDASCOUT_RELAY_COMMAND";
