//! `cargo xtask`: the demo, the tests and the benchmarks, each with what it needs fetched.

mod bench;
mod demo;
mod python;

use std::path::PathBuf;
use std::process::{Command, ExitCode};

use clap::Parser;
use cudascout_testkit::{cross, fixtures, workspace};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// List the CUDA here, fetching a small toolkit if there is none, and compile a kernel
    Demo,
    /// Run the tests, with real toolkits from pip
    Test {
        /// Add the tests that need more than pip: conda-forge, Nix, Debian, Wine and qemu
        #[arg(long)]
        full: bool,
        /// Add the tests on PyTorch, which fetch 6 GB
        #[arg(long)]
        torch: bool,
        /// Add the large Python stacks, which fetch up to 6 GB each, one at a time
        #[arg(long)]
        stacks: bool,
        /// Run only the tests whose names hold this
        filter: Option<String>,
    },
    /// Measure cudascout beside its peers
    Bench {
        #[arg(value_enum)]
        suite: bench::Suite,
    },
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Demo => demo::run(),
        Task::Test { full, torch, stacks, filter } => test(full, torch, stacks, filter.as_deref()),
        Task::Bench { suite } => suite.run(),
    };
    outcome
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Tests that fetch something are `#[ignore]`d, in a module named for how much they need.
fn test(full: bool, torch: bool, stacks: bool, filter: Option<&str>) -> Result {
    let mut command = cargo(&["test", "--no-fail-fast", "--", "--include-ignored"]);
    let modules = [("full::", full), ("torch::", torch), ("large::", stacks)];
    for (module, _) in modules.iter().filter(|(_, wanted)| !wanted) {
        command.args(["--skip", module]);
    }
    let rust = run(command.args(filter));
    let python = python::test(full, filter);
    let windows = if full { test_windows(filter) } else { Ok(()) };
    rust.and(python).and(windows)
}

fn test_windows(filter: Option<&str>) -> Result {
    // pip cannot run under Wine.
    for wheels in [fixtures::WINDOWS_12, fixtures::WINDOWS_13] {
        wheels.prefix();
    }
    cudascout_testkit::fleet::mock::compile_for_windows();
    if filter.is_none() {
        let mut clippy = cross::cargo("clippy", cross::MSVC);
        run(clippy.args(["--workspace", "--all-targets", "--", "--deny", "warnings"]))?;
    }
    if filter.is_none_or(|filter| "python_on_windows".contains(filter)) {
        python::test_on_windows()?;
    }
    run(cross::cargo("test", cross::WINDOWS)
        .args(["--no-fail-fast", "--", "--include-ignored"])
        .args(filter))
}

fn cargo(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(workspace()).args(arguments);
    command
}

fn run(command: &mut Command) -> Result {
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("{} failed ({status})", command.get_program().display()).into()),
        Err(error) => {
            Err(format!("cannot start {}: {error}", command.get_program().display()).into())
        }
    }
}

/// Builds the command as users get it.
fn release_binary() -> Result<PathBuf> {
    run(&mut cargo(&["build", "--release", "--package", "cudascout-cli"]))?;
    // Installing copies it. A file that the linker wrote through memory is slower to map.
    let (built, installed) =
        (target_folder()?.join("release/cudascout"), target_folder()?.join("cudascout"));
    std::fs::write(&installed, std::fs::read(&built)?)?;
    std::fs::set_permissions(&installed, built.metadata()?.permissions())?;
    Ok(installed)
}

fn target_folder() -> Result<PathBuf> {
    let xtask = std::env::current_exe()?;
    Ok(xtask.ancestors().nth(2).ok_or("xtask is not in a target folder")?.to_owned())
}
