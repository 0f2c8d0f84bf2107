//! Measures the time from an empty machine to a compiled kernel on CUDA 12.8.

use std::path::Path;
use std::process::Command;

use cudascout_testkit::fixtures::{PATHFINDER_ALONE, UV};
use cudascout_testkit::{Run, online_command, scratch, write};

use super::measure::{once, side_by_side};
use crate::{Result, release_binary};

const ROUNDS: usize = 3;
const OURS: &str = "$cudascout install 12.8; $cudascout run -- nvcc -c k.cu";
const MICROMAMBA: &str =
    "micromamba create --yes --override-channels -c conda-forge -n cuda cuda-nvcc cuda-version=12.8
    micromamba run -n cuda nvcc -c k.cu";

pub fn run() -> Result {
    let cudascout = release_binary()?;
    // Each run has data and cache folders of its own, so that no cache is warm, and all that it writes is counted.
    let fresh = |folder: &Path, installer: &Path, script: &str| {
        write(folder.join("k.cu"), "__global__ void kernel() {}");
        let mut shell = online_command("bash");
        shell.args(["-ec", &format!("PATH=$0:$PATH; {script}")]).arg(installer.join("bin"));
        shell
            .current_dir(folder)
            .env("cudascout", &cudascout)
            .env("MAMBA_ROOT_PREFIX", folder.join("mamba"));
        shell.envs(["XDG_DATA_HOME", "XDG_CACHE_HOME"].map(|name| (name, folder.join(name))));
        shell
    };
    let (pip, uv) = (PATHFINDER_ALONE.prefix(), UV.prefix());
    let tools = [
        ("cudascout, with pip", &pip, OURS),
        ("cudascout, with uv", &uv, OURS),
        ("micromamba", &pip, MICROMAMBA),
    ];

    let mut costs = tools.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for ((_, installer, script), costs) in tools.iter().zip(&mut costs) {
            let folder = scratch();
            let cost = once(&mut fresh(folder.path(), installer, script), 0)?;
            costs.push((cost.wall, mebibytes(folder.path())?));
        }
    }
    println!("| Tool | Time | Disk |\n|---|--:|--:|");
    for ((title, ..), mut costs) in tools.into_iter().zip(costs) {
        costs.sort();
        let (time, disk) = costs[ROUNDS / 2];
        println!("| {title} | {:.1} s | {disk} MiB |", time.as_secs_f64());
    }

    let folder = scratch();
    Run::ok(&mut fresh(
        folder.path(),
        &pip,
        "$cudascout install 12.8; $cudascout pin 12.8; $cudascout install",
    ));
    let again = |arguments: &[&str]| {
        let mut command = online_command(&cudascout);
        command
            .current_dir(folder.path())
            .env("XDG_DATA_HOME", folder.path().join("XDG_DATA_HOME"))
            .args(arguments);
        command
    };
    let [named, locked] = side_by_side(
        10,
        [
            (&mut again(&["install", "12.8", "--no-project"]), 0),
            (&mut again(&["install", "--locked"]), 0),
        ],
    )?;
    println!(
        "\nWith everything in place: {:.0} ms, and {:.0} ms in a project",
        named.millis(),
        locked.millis()
    );
    Ok(())
}

/// Returns a folder's size in MiB. `du` counts a hard-linked file once.
pub fn mebibytes(folder: &Path) -> Result<u64> {
    let counted = Run::ok(Command::new("du").arg("-sm").arg(folder));
    Ok(counted.split_whitespace().next().unwrap_or_default().parse()?)
}
