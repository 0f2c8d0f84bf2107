//! Times `cudascout bundle` on a program that uses cuSOLVER, against `cp` of the same files.

use std::fs;
use std::process::Command;

use cudascout_testkit::fixtures::WHEELS_12;
use cudascout_testkit::{Run, bare_command, files_below, scratch, write};

use super::measure::{median, once};
use crate::{Result, release_binary};

const ROUNDS: usize = 7;

pub fn run() -> Result {
    let (cudascout, work) = (release_binary()?, scratch());
    let ours = |arguments: &str| {
        let mut command = bare_command(&cudascout);
        command.current_dir(work.path()).env("CUDASCOUT_DIR", work.path().join("data"));
        command.env("VIRTUAL_ENV", WHEELS_12.prefix()).args(arguments.split(' '));
        command
    };
    write(work.path().join("app.c"), "void cusolverDnCreate(); int main() { cusolverDnCreate(); }");
    Run::ok(&mut ours("run -- cc app.c -lcusolver -o app"));
    Run::ok(&mut ours("bundle app -o first"));
    let names = files_below(&work.path().join("first/lib"));
    let mut originals = files_below(&WHEELS_12.site_packages().join("nvidia"));
    originals.retain(|file| names.iter().any(|name| name.file_name() == file.file_name()));
    let bytes: u64 = originals.iter().flat_map(fs::metadata).map(|file| file.len()).sum();

    let (out, mut copy) = (work.path().join("out"), Command::new("cp"));
    copy.args(&originals).arg(work.path().join("app")).arg(&out);
    let mut commands = [("`cudascout bundle`", ours("bundle app -o out")), ("`cp`", copy)];
    let mut costs = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for ((_, command), costs) in commands.iter_mut().zip(&mut costs) {
            _ = fs::remove_dir_all(&out);
            fs::create_dir(&out)?;
            costs.push(once(command, 0)?);
        }
    }
    println!("| {:.2} GB | Time | Memory |\n|---|--:|--:|", bytes as f64 / 1e9);
    for ((title, _), cost) in commands.into_iter().zip(costs.map(median)) {
        println!("| {title} | {:.0} ms | {:.0} MiB |", cost.millis(), cost.peak_mib);
    }
    Ok(())
}
