//! Builds the projects of `wheel-projects`, bundles their wheels, and installs and calls those.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use cudascout_testkit::fixtures::{
    self, ADD_ONS_13, CONDA_12, CONDA_13, TORCH, TORCH_ON_12, UV, WHEEL_TOOLS, WHEELS_12, WHEELS_13,
};
use cudascout_testkit::{Run, TempDir, online_command, scratch, workspace};

use super::{Environment, Installer, wheel_in};
use crate::{Result, target_folder};

/// Prints the CUDA major. Fails if a library of CUDA comes from outside the environment.
const CALL: &str = "import probe, sys
print(probe.probe())
loaded = {line.split()[-1] for line in open('/proc/self/maps') if '/libcu' in line or '/libn' in line}
assert all(path.startswith((sys.prefix, '/usr/lib/')) for path in loaded), loaded";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Builder {
    Cmake,
    Maturin,
    Torch,
}

#[derive(Clone, Copy)]
pub enum Cuda {
    V12 = 12,
    V13 = 13,
}

/// Returns the names of the cases that went wrong.
pub fn run(cudascout: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    let mut wrong = Vec::new();
    for builder in [Builder::Cmake, Builder::Maturin, Builder::Torch] {
        for cuda in [Cuda::V12, Cuda::V13] {
            let name = format!("bundle-{builder:?}-{}", cuda as u32).to_lowercase();
            if is_wanted(&name) && !check(&name, &Project::new(cudascout, builder, cuda))? {
                wrong.push(name);
            }
        }
    }
    Ok(wrong)
}

fn check(name: &str, project: &Project) -> Result<bool> {
    let built = project.build()?;
    println!("{name}\n{}", Run::ok(project.cudascout("bundle -o bundled").arg(&built)));
    let wheel = wheel_in(&project.folder.path().join("bundled"));
    // Whatever still leads to the build's toolkit now leads nowhere.
    fs::remove_dir_all(project.folder.path().join("data"))?;

    let mut is_right = true;
    let mut report = |what: &str, run: Run, expected: &str| {
        let passes = run.status == Some(0) && run.stdout.contains(expected);
        println!(
            "  {what}: {}",
            if passes { "right".to_owned() } else { format!("WRONG: {run:?}") }
        );
        is_right &= passes;
    };
    report(
        "twine check",
        Run::of(project.command("twine").args(["check", "--strict"]).arg(&wheel)),
        "PASSED",
    );
    let mut why = project.cudascout("why --gpu A100 --driver 595");
    report("why", Run::of(why.arg(&wheel)), "no errors, no warnings");
    for installer in [Installer::Pip, Installer::Uv] {
        let run = Environment::with(&wheel, installer)?.run(CALL);
        report(&format!("installed by {installer:?}"), run, &format!("{}\n", project.cuda as u32));
    }
    Ok(is_right)
}

/// A copy of one project, and the toolkit to build it with.
pub struct Project {
    cudascout: PathBuf,
    builder: Builder,
    cuda: Cuda,
    folder: TempDir,
}

impl Project {
    pub fn new(cudascout: &Path, builder: Builder, cuda: Cuda) -> Self {
        let (folder, sources) = (scratch(), workspace().join("xtask/wheel-projects/."));
        Run::ok(Command::new("cp").arg("-r").arg(sources).arg(folder.path()));
        Self { cudascout: cudascout.to_owned(), builder, cuda, folder }
    }

    /// Builds its wheel under `cudascout run`.
    pub fn build(&self) -> Result<PathBuf> {
        let mut build = self.cudascout("run -- uv build --wheel --out-dir built");
        if self.builder == Builder::Torch {
            build.arg("--no-build-isolation");
        }
        build
            .envs([("CUDASCOUT_ARCH", "80,90"), ("TORCH_CUDA_ARCH_LIST", "8.0")])
            .env("CARGO_TARGET_DIR", target_folder()?.join("wheels"));
        Run::ok(build.arg(format!("{:?}", self.builder).to_lowercase()));
        Ok(wheel_in(&self.folder.path().join("built")))
    }

    pub fn cudascout(&self, arguments: &str) -> Command {
        let mut command = self.command(&self.cudascout);
        command.args(arguments.split(' '));
        command
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let toolkit = match (self.builder, self.cuda) {
            (Builder::Torch, Cuda::V12) => vec![TORCH_ON_12, CONDA_12],
            (Builder::Torch, Cuda::V13) => vec![TORCH, CONDA_13],
            (_, Cuda::V12) => vec![WHEELS_12, CONDA_12],
            (_, Cuda::V13) => vec![WHEELS_13],
        };
        let mut command = online_command(program);
        if matches!((self.builder, self.cuda), (Builder::Cmake | Builder::Maturin, Cuda::V13)) {
            command.env("NCCL_HOME", ADD_ONS_13.site_packages().join("nvidia/nccl"));
        }
        #[allow(clippy::disallowed_methods, reason = "the builds need the user's compilers")]
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let tools = [UV, WHEEL_TOOLS, fixtures::BUILD_TOOLS].map(|tool| tool.prefix().join("bin"));
        let path = std::env::join_paths(tools.into_iter().chain(std::env::split_paths(&inherited)));
        command.env("PATH", path.expect("no fixture has a colon in its path"));
        command.envs(toolkit.iter().map(|fixture| (fixture.variable(), fixture.prefix())));
        command
            .current_dir(self.folder.path())
            .env("CUDASCOUT_DIR", self.folder.path().join("data"));
        command
    }
}
