use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

/// The exit status and the output of a finished command.
#[derive(Debug)]
pub struct Run {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let output =
            command.stdin(Stdio::null()).output().unwrap_or_else(|e| panic!("{command:?}: {e}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// Runs a command that must succeed, and returns its standard output without trailing
    /// whitespace.
    #[track_caller]
    pub fn ok(command: &mut Command) -> String {
        let Self { status, stdout, stderr } = Self::of(command);
        assert_eq!(status, Some(0), "{command:?}\n{stdout}\n{stderr}");
        stdout.trim_end().to_owned()
    }
}

/// Returns a command with an almost empty environment, so that it cannot find the real machine's
/// CUDA.
pub fn bare_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear();
    match env::var_os("SystemRoot") {
        Some(windows) if cfg!(windows) => {
            command.env("SystemRoot", windows).env("TEMP", env::temp_dir())
        }
        _ => command.env("PATH", "/usr/bin:/bin"),
    };
    command
}

/// Returns a command that can use the user's package indexes and Rust toolchain, but has none of
/// the variables that locate CUDA.
pub fn online_command(program: impl AsRef<OsStr>) -> Command {
    const PREFIXES: [&str; 5] = ["CUDA", "NVCC", "CONDA_", "VIRTUAL_ENV", "LD_LIBRARY_PATH"];
    let mut command = Command::new(program);
    for (name, _) in env::vars_os() {
        if PREFIXES.iter().any(|start| name.to_string_lossy().starts_with(start)) {
            command.env_remove(name);
        }
    }
    command
}

/// Restores the default action for `SIGINT`, so that it can stop the programs that tests start. In
/// a shell script's background job, the signal starts out ignored.
#[cfg(target_os = "linux")]
pub fn heed_interrupts() {
    // SAFETY: the call installs no handler, and no test has one that it would replace.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
}

/// Runs `body` in a new process with only these variables, because loading a library cannot be
/// undone.
///
/// The new process runs the calling test again, so any code before this call must be repeatable.
#[track_caller]
pub fn in_fresh_process(vars: &[(&str, &Path)], body: impl FnOnce()) {
    const CHILD_MARKER: &str = "CUDASCOUT_TEST_CHILD";
    if env::var_os(CHILD_MARKER).is_some() {
        return body();
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let mut command = bare_command(env::current_exe().unwrap());
    command
        .envs(env::var_os(crate::fixtures::FOLDER).map(|folder| (crate::fixtures::FOLDER, folder)));
    command
        .args([&test, "--exact", "--include-ignored"])
        .env(CHILD_MARKER, "1")
        .envs(vars.iter().copied());
    crate::assert_says(Run::ok(&mut command), "1 passed");
}

/// Compiles C to a real library whose soname is its file name. `link` holds extra linker arguments.
#[track_caller]
pub fn shared_library(path: &Path, source: &str, link: &[&OsStr]) {
    let file = path.with_file_name("source.c");
    crate::write(&file, source);
    let soname = format!("-Wl,-soname,{},--no-as-needed", path.file_name().unwrap().display());
    Run::ok(
        Command::new("cc")
            .args(["-shared", "-fPIC", &soname, "-o"])
            .arg(path)
            .arg(&file)
            .args(link),
    );
    fs::remove_file(file).unwrap();
}
