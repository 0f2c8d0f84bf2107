//! `cargo xtask stacks`: compares what `doctor` says about real packages with whether they work in
//! Python.

#![allow(clippy::disallowed_methods, reason = "uv is given the user's cache")]

mod cases;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use cudascout_testkit::fixtures::{self, UV};
use cudascout_testkit::fleet::{self, mock};
use cudascout_testkit::{Run, TempDir, online_command, write};
use serde_json::Value;

use self::cases::{CASES, Case};
use crate::{Result, release_binary};

#[derive(clap::Args)]
pub struct Arguments {
    /// The cases to run [default: all]
    names: Vec<String>,
    /// Also run `doctor` from this other cudascout binary, and count its correct verdicts
    #[arg(long, value_name = "PROGRAM")]
    compare: Vec<PathBuf>,
}

/// What really happens when Python uses a case's package.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    /// The package works, so `doctor` must report no error and no warning.
    Healthy,
    /// The package fails, so `doctor` must name the cause.
    Fails,
    /// The package is built for another PyTorch but imports anyway, so `doctor` must report no
    /// error.
    Tolerated,
}

pub fn run(Arguments { names, compare }: &Arguments) -> Result {
    let ours = release_binary()?;
    let cases = Vec::from_iter(
        CASES.iter().filter(|case| names.is_empty() || names.iter().any(|name| name == case.name)),
    );
    let (mut counts, mut wrong) = (BTreeMap::<_, [u32; 2]>::new(), Vec::new());
    let mut count = |what: String, is_right: bool| {
        let [right, all] = counts.entry(what).or_default();
        (*right, *all) = (*right + u32::from(is_right), *all + 1);
    };
    for case in &cases {
        let stack = Stack::install(case)?;
        let outcome = match (stack.works(case), case.mismatched) {
            (false, _) => Outcome::Fails,
            (true, None) => Outcome::Healthy,
            (true, Some(_)) => Outcome::Tolerated,
        };
        for program in compare {
            count(
                format!("{}: {outcome:?}", program.display()),
                is_right(case, outcome, &stack.doctor(program, &[])?),
            );
        }
        count(
            format!("doctor --quick: {outcome:?}"),
            is_right(case, outcome, &stack.doctor(&ours, &["--quick"])?),
        );
        let checkup = stack.doctor(&ours, &[])?;
        let is_verdict_correct = is_right(case, outcome, &checkup);
        count(format!("doctor: {outcome:?}"), is_verdict_correct);

        let has_plan = checkup["plan"].as_array().is_some_and(|steps| !steps.is_empty());
        let is_fixed = !has_plan
            || problems(&stack.doctor(&ours, &["--quick", "--fix", "--yes"])?).is_empty()
                && stack.works(case);
        if has_plan {
            count("doctor --fix".to_owned(), is_fixed);
        }
        let fix = if !has_plan {
            ""
        } else if is_fixed {
            "  mended"
        } else {
            "  NOT MENDED"
        };
        let judgement = if is_verdict_correct { "right" } else { "WRONG" };
        println!("{:17} {:10} {judgement}{fix}", case.name, format!("{outcome:?}"));
        problems(&checkup)
            .iter()
            .for_each(|problem| println!("    {}: {}", problem["severity"], problem["message"]));
        wrong.extend((!is_verdict_correct || !is_fixed).then_some(case.name));
    }
    let unknown = cases.iter().filter(|case| !case.is_in_catalog).count();
    println!("\n{} cases, {unknown} of them for packages not in cudascout's catalog", cases.len());
    counts.iter().for_each(|(what, [right, all])| println!("{what}: {right} of {all}"));
    if wrong.is_empty() { Ok(()) } else { Err(format!("wrong for {}", wrong.join(", ")).into()) }
}

fn is_right(case: &Case, outcome: Outcome, checkup: &Value) -> bool {
    let problems = problems(checkup);
    let names_cause = |problem: &&Value| {
        problem["message"]
            .as_str()
            .zip(case.cause)
            .is_some_and(|(text, cause)| text.contains(cause))
    };
    match outcome {
        Outcome::Healthy => problems.is_empty(),
        Outcome::Fails => problems.iter().any(names_cause),
        Outcome::Tolerated => problems.iter().all(|problem| problem["severity"] != "error"),
    }
}

/// Returns the findings that are errors or warnings.
fn problems(checkup: &Value) -> Vec<&Value> {
    checkup["findings"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|finding| finding["severity"] != "info")
        .collect()
}

/// A uv environment, with a mock driver for an RTX 3090 on `LD_LIBRARY_PATH`.
struct Stack(TempDir);

impl Stack {
    fn install(case: &Case) -> Result<Self> {
        let stack = Self(TempDir::new_in(fixtures::folder())?);
        let host = fleet::RTX_3090.with_driver("595.45.04", 13020);
        write(
            stack.0.path().join("driver/libcuda.so.1"),
            mock::library_with_whole_api(&host.driver, host.gpus),
        );
        Run::ok(stack.command("uv").args(["venv", "env", "--python", "3.11"]));
        Run::ok(stack.command("uv").args(["pip", "install"]).args(case.install.split(' ')));
        if let Some(package) = case.mismatched {
            Run::ok(stack.command("uv").args(["pip", "install", "--no-deps", package]));
        }
        Ok(stack)
    }

    fn works(&self, case: &Case) -> bool {
        Run::of(self.command("env/bin/python").args(["-c", case.check_script])).status == Some(0)
    }

    fn doctor(&self, program: &Path, arguments: &[&str]) -> Result<Value> {
        let run = Run::of(
            self.command(program).args(["doctor", "--json", "--no-project"]).args(arguments),
        );
        serde_json::from_str(&run.stdout).map_err(|_| format!("{run:?}").into())
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let (folder, mut command) = (self.0.path(), online_command(program));
        let own = [folder.join("env/bin"), UV.prefix().join("bin")];
        let path = own
            .into_iter()
            .chain(std::env::split_paths(&std::env::var_os("PATH").unwrap()).collect::<Vec<_>>());
        command.current_dir(folder).env("PATH", std::env::join_paths(path).unwrap());
        command
            .env("VIRTUAL_ENV", folder.join("env"))
            .env("LD_LIBRARY_PATH", folder.join("driver"));
        if std::env::var_os("UV_CACHE_DIR").is_none() {
            command.env("UV_CACHE_DIR", fixtures::folder().join("stacks-cache"));
        }
        command.env("CUDASCOUT_DIR", fixtures::folder().join("stacks-data"));
        command
    }
}
