//! The command, run as users run it. Each folder has the tests of one command and its relatives.
//!
//! Tests in a module `pip` or `full` fetch real packages; `cargo xtask test` runs them.

#![cfg(target_os = "linux")]

mod bundle;
mod cache;
mod compile;
mod doctor;
mod find;
mod install;
mod pin;
mod product;
mod remote;
mod run;
mod support;
mod why;

use cudascout_testkit::{Machine, Run};
use serde_json::Value;

const CUDASCOUT: &str = env!("CARGO_BIN_EXE_cudascout");

/// Runs `cudascout` on the machine. Arguments that start with `/` are paths on it.
fn run(machine: &Machine, arguments: &str) -> Run {
    let rooted = |word: &str| if word.starts_with('/') { machine.path(word) } else { word.into() };
    let run = Run::of(machine.command(CUDASCOUT).args(arguments.split_whitespace().map(rooted)));
    Run { stdout: machine.unroot(run.stdout), stderr: machine.unroot(run.stderr), ..run }
}

#[track_caller]
fn json(run: &Run) -> Value {
    let value: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:?}"));
    assert_eq!(value["schema"], 1);
    value
}
