//! Measures how time and memory grow with ten times the usual number of packages, toolkits or
//! kernels, on fake machines.

use std::process::Command;

use cudascout_testkit::{Machine, WHOLE_PTX};

use super::measure::{Cost, side_by_side};
use crate::{Result, release_binary};

const ROUNDS: usize = 3;

pub fn run() -> Result {
    let cudascout = release_binary()?;
    let cost = |machine: &Machine, arguments: &str, status| -> Result<Cost> {
        let mut command: Command = machine.command(&cudascout.to_string_lossy());
        command.args(arguments.split(' ')).current_dir(machine.root());
        Ok(side_by_side(ROUNDS, [(&mut command, status)])?[0])
    };
    let compile = "compile src --emit ptx --arch 80 -o out";

    println!(
        "| Of | Command | Usual | Ten times that | Time grows | Memory grows |\n|---|---|--:|--:|--:|--:|"
    );
    let uncached = |count| kernels(count).var("CUDASCOUT_CACHE_SIZE", "0");
    type Case<'a> = (&'a str, usize, fn(usize) -> Machine, &'a [(&'a str, i32)]);
    let cases: [Case; 4] = [
        ("packages", 1000, packages, &[("list", 0), ("doctor --quick", 0)]),
        (
            "toolkits",
            10,
            toolkits,
            &[("list", 0), ("find lib cudnn", 1), ("home", 0), ("doctor --quick", 0)],
        ),
        ("kernels, cached", 100, kernels, &[(compile, 0)]),
        ("kernels, with an nvcc that only copies", 100, uncached, &[(compile, 0)]),
    ];
    for (what, usual, make, commands) in cases {
        let machines = [usual, usual * 10].map(make);
        for (arguments, status) in commands {
            let (small, large) =
                (cost(&machines[0], arguments, *status)?, cost(&machines[1], arguments, *status)?);
            let [before, after] = [small, large]
                .map(|cost| format!("{:.0} ms, {:.0} MiB", cost.millis(), cost.peak_mib));
            println!(
                "| {usual} {what} | `{}` | {before} | {after} | {:.1}× | {:.1}× |",
                arguments.split(" src").next().unwrap_or_default(),
                large.millis() / small.millis(),
                large.peak_mib / small.peak_mib,
            );
        }
    }
    Ok(())
}

fn packages(count: usize) -> Machine {
    let site = Machine::site("/venv");
    (0..count).fold(Machine::linux().active_wheels("13.0"), |machine, index| {
        machine.wheel(
            &site,
            &format!("package_{index}-1.0"),
            &format!("package_{index}"),
            "__init__.py",
        )
    })
}

fn toolkits(count: usize) -> Machine {
    (0..count).fold(Machine::linux(), |machine, minor| {
        machine.toolkit(&format!("/usr/local/cuda-12.{minor}"), &format!("12.{minor}"))
    })
}

fn kernels(count: usize) -> Machine {
    let machine = Machine::linux().toolkit("/opt/cuda", "12.4").copying_nvcc("/opt/cuda");
    (0..count).fold(machine, |machine, index| {
        machine.file(&format!("/src/k{index}.cu"), index.to_string() + WHOLE_PTX)
    })
}
