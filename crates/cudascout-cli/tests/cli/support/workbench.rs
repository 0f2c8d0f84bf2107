//! A scratch folder with real toolkits, in which a test runs commands as a user would.

use std::path::{Path, PathBuf};
use std::process::Command;

use cudascout_testkit::fixtures::{self, BUILD_TOOLS, Fixture};
use cudascout_testkit::{Run, online_command, scratch};

use crate::CUDASCOUT;

/// A copy of the projects, and a data folder of its own.
pub struct Workbench {
    folder: cudascout_testkit::TempDir,
    /// The variables that activate its toolkits.
    environments: Vec<(&'static str, PathBuf)>,
}

impl Workbench {
    pub fn new(fixtures: &[&'static Fixture]) -> Self {
        let folder = scratch();
        let projects = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/projects/.");
        Run::ok(Command::new("cp").arg("-r").arg(projects).arg(folder.path()));
        let environments = fixtures.iter().map(|fixture| (fixture.variable(), fixture.prefix()));
        Self { folder, environments: environments.collect() }
    }

    /// With the fixtures as one environment in its folder `toolkit`.
    pub fn with_own_copy(fixtures: &[&'static Fixture]) -> Self {
        let bench = Self::new(&[]);
        let copy = bench.path("toolkit");
        fixtures.iter().for_each(|fixture| fixture.copy_into(&copy));
        Self { environments: vec![(fixtures[0].variable(), copy)], ..bench }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `cudascout`, with the fixtures as the only CUDA.
    pub fn cudascout(&self, arguments: &str) -> Command {
        let mut command = self.command(CUDASCOUT);
        command.arg("--sysroot").arg(fixtures::empty()).args(arguments.split(' '));
        command
    }

    /// A shell that runs `fix` as a user would paste it, and then `cudascout` with the real sysroot.
    pub fn pasted(&self, fix: &str, arguments: &str) -> Command {
        let script = format!("PATH=$0:$PATH; {{ {fix}\n}} >&2; cudascout {arguments}");
        let mut command = self.command("bash");
        command.args(["-ec", &script]).arg(Path::new(CUDASCOUT).parent().unwrap());
        command
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = online_command(program);
        command.current_dir(self.folder.path()).env("CUDASCOUT_DIR", self.path("data"));
        command.envs(self.environments.clone());
        command
    }

    #[track_caller]
    pub fn shell(&self, options: &str, script: &str) -> String {
        let script = format!("PATH=$PATH:$0; {script}");
        let mut command = self.cudascout(format!("run {options}").trim());
        Run::ok(command.args(["--", "bash", "-ec", &script]).arg(BUILD_TOOLS.prefix().join("bin")))
    }
}
