//! Measures the cost of a second project and of an added component, and what `attach` adds to
//! Python's startup.

use std::path::Path;
use std::process::Command;

use cudascout_testkit::fixtures::UV;
use cudascout_testkit::{Run, bare_command, online_command, scratch};

use super::install::mebibytes;
use super::measure::{once, side_by_side};
use crate::{Result, release_binary};

pub fn run() -> Result {
    let (program, folder) = (release_binary()?, scratch());
    let at = |name: &str| folder.path().join(name);
    let shell = |script: &str| {
        let mut shell = online_command("bash");
        shell.args(["-ec", &format!("PATH=$0:$1:$PATH; {script}")]).current_dir(folder.path());
        shell.arg(program.parent().unwrap_or(&program)).arg(UV.prefix().join("bin"));
        shell.env("CUDASCOUT_DIR", at("data")).env("UV_CACHE_DIR", at("uv"));
        shell
    };
    let data = at("data");
    let row = |title: &str, command: &mut Command| -> Result {
        let before = mebibytes(&data)?;
        let cost = once(command, 0)?;
        println!(
            "| {title} | {:.2} s | {} MiB |",
            cost.wall.as_secs_f64(),
            mebibytes(&data)? - before
        );
        Ok(())
    };
    Run::ok(&mut shell(
        "mkdir first; cd first; cudascout pin 13.0; cudascout add cublas; cudascout home; cp -r . ../second; cp -r . ../third",
    ));
    println!("| Step | Time | More disk |\n|---|--:|--:|");
    row(
        "A second project on the same lock: its first `run`",
        &mut shell("cd second; cudascout run -- true"),
    )?;
    Run::ok(&mut shell("rm -r data/locked-v1"));
    row(
        "Making its toolkit anew from the store",
        &mut shell("cd second; cudascout install --locked --offline"),
    )?;
    row("`add cufft` in a third", &mut shell("cd third; cudascout add cufft"))?;
    let size_of = |script| -> Result<u64> {
        Ok(Run::ok(&mut shell(script))
            .lines()
            .last()
            .and_then(|line| line.split('\t').next())
            .unwrap_or_default()
            .parse()?)
    };
    println!(
        "\nThe toolkit has {} MiB, its headers {} MiB, and cuFFT with nvJitLink {} MiB",
        size_of("cd first; du -sm \"$(cudascout install)\"")?,
        size_of("cd first; du -sm \"$(cudascout home)/include\"")?,
        size_of(
            "cd third; du -smc \"$(cudascout install)\"/1/nvidia/cu13/lib/lib{cufft,nvJitLink}*"
        )?,
    );

    Run::ok(&mut shell(
        "uv venv plain; uv venv attached; cd first; cudascout attach --python ../attached",
    ));
    let python = |name: &str| start_of(&at(name));
    let [plain, attached] =
        side_by_side(100, [(&mut python("plain"), 0), (&mut python("attached"), 0)])?;
    println!(
        "\nPython starts in {:.1} ms, and in {:.1} ms when it is attached",
        plain.millis(),
        attached.millis()
    );
    Ok(())
}

fn start_of(environment: &Path) -> Command {
    let mut python = bare_command(environment.join("bin/python"));
    python.args(["-c", "pass"]);
    python
}
