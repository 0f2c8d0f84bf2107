//! `cargo xtask`: the demo, the tests, the benchmarks and the release. Each fetches what it needs.

mod bench;
mod demo;
mod dist;
mod python;
mod real;
mod stacks;
mod wheels;

use std::path::PathBuf;
use std::process::{Command, ExitCode};

use clap::{Parser, ValueEnum};
use cudascout_testkit::{cross, fixtures, workspace};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// List this machine's CUDA, fetching a small toolkit if there is none, and compile a kernel
    Demo,
    /// Run the tests, with real toolkits from pip
    Test(Tests),
    /// Build real projects through the cache, check the results, and time the compilers
    Real {
        /// The projects to build [default: all]
        #[arg(value_enum)]
        works: Vec<real::Work>,
        /// Measure only cudascout's cache, and not ccache and sccache
        #[arg(long)]
        no_peers: bool,
        /// Build each project once for each of two accounts that share only a remote cache
        #[arg(long, conflicts_with = "no_peers")]
        team: bool,
    },
    /// Install popular GPU packages, and compare what `doctor` says of each with its real import
    Stacks(stacks::Arguments),
    /// Bundle, install and call real wheels; and compare `why` on published ones with their import
    Wheels(wheels::Arguments),
    /// Build the programs, wheels, install script and man pages of a release, and try them
    Dist(dist::Arguments),
    /// Time cudascout against similar tools, such as cuda-pathfinder, ccache and sccache
    Bench {
        #[arg(value_enum)]
        suite: bench::Suite,
    },
}

#[derive(clap::Args)]
struct Tests {
    /// Add the tests that need more than pip: conda-forge, Nix, Debian, Wine and qemu
    #[arg(long)]
    full: bool,
    /// Add the slow tests, which CI has no time for, and those of the Windows build
    #[arg(long, requires = "full")]
    slow: bool,
    /// Add the tests on PyTorch, which fetch 6 GB
    #[arg(long)]
    torch: bool,
    /// Add the tests on large Python GPU packages, which fetch up to 6 GB each, one at a time
    #[arg(long)]
    stacks: bool,
    /// Run only the tests whose names contain this text
    filter: Option<String>,
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Demo => demo::run(),
        Task::Test(tests) => test(tests),
        Task::Real { works, no_peers, team } => {
            let works = if works.is_empty() { real::Work::value_variants() } else { &works };
            if team { real::run_for_team(works) } else { real::run(works, !no_peers) }
        }
        Task::Stacks(arguments) => stacks::run(&arguments),
        Task::Wheels(arguments) => wheels::run(&arguments),
        Task::Dist(arguments) => dist::build(&arguments),
        Task::Bench { suite } => suite.run(),
    };
    outcome
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Runs the tests. Those that download something are `#[ignore]`d, and the name of their module,
/// such as `full` or `torch`, says which option enables them.
fn test(Tests { full, slow, torch, stacks, filter }: Tests) -> Result {
    let filter = filter.as_deref();
    let mut command = cargo(&["test", "--no-fail-fast", "--", "--include-ignored"]);
    // Use one more thread than there are cores, since some test is always waiting for a download.
    let threads = std::thread::available_parallelism()?.get() + 1;
    command.arg(format!("--test-threads={threads}"));
    let modules = [("full::", full), ("repeats::", slow), ("torch::", torch), ("large::", stacks)];
    for (module, _) in modules.iter().filter(|(_, wanted)| !wanted) {
        command.args(["--skip", module]);
    }
    // A test that is asked for by name runs, however slow it is.
    for test in include_str!("slow_tests.txt").lines().filter(|_| !slow && filter.is_none()) {
        command.args(["--skip", test]);
    }
    let rust = run(command.args(filter));
    // pytest uses one core, so the Windows tests run beside it.
    std::thread::scope(|scope| {
        let windows = full.then(|| scope.spawn(|| test_windows(slow, filter)));
        let python = python::test(full, slow, filter);
        let windows = windows.map_or(Ok(()), |thread| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        rust.and(python).and(windows)
    })
}

/// Runs Clippy for Windows, which shows that the code compiles with the oldest Rust. With `slow`,
/// also runs the tests under Wine.
fn test_windows(slow: bool, filter: Option<&str>) -> Result {
    if filter.is_none() {
        let mut clippy = cross::cargo("clippy", cross::MSVC);
        run(clippy.args(["--workspace", "--all-targets", "--", "--deny", "warnings"]))?;
    }
    if !slow {
        return Ok(());
    }
    // Fetch the fixtures now, because pip cannot run under Wine.
    for wheels in [fixtures::WINDOWS_12, fixtures::WINDOWS_13] {
        wheels.prefix();
    }
    cudascout_testkit::fleet::mock::compile_for_windows();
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

/// Builds the release binary, and returns the path of a copy of it.
fn release_binary() -> Result<PathBuf> {
    run(&mut cargo(&["build", "--release", "--package", "cudascout-cli"]))?;
    // Copy the binary, as an install would. A file that the linker wrote through a memory mapping
    // is slower to load.
    let (built, installed) =
        (target_folder()?.join("release/cudascout"), target_folder()?.join("cudascout"));
    // Unlink the old copy first, because a relay process from an earlier benchmark may still be
    // running it.
    _ = std::fs::remove_file(&installed);
    std::fs::write(&installed, std::fs::read(&built)?)?;
    std::fs::set_permissions(&installed, built.metadata()?.permissions())?;
    Ok(installed)
}

fn target_folder() -> Result<PathBuf> {
    let xtask = std::env::current_exe()?;
    Ok(xtask.ancestors().nth(2).ok_or("xtask is not in a target folder")?.to_owned())
}
