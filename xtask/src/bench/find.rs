use std::fs;
use std::path::PathBuf;
use std::process::Command;

use cudascout_testkit::fixtures::{self, WHEELS_13};
use cudascout_testkit::{Run, bare_command, write};

use super::measure::side_by_side;
use crate::{Result, release_binary};

const ROUNDS: usize = 40;
const MANY_PACKAGES: usize = 1000;

/// Each lookup's kind and name, cuda-pathfinder's function for it, and the exit status that both
/// tools must have.
pub const CASES: [(&str, &str, &str, i32); 6] = [
    ("header", "cudart", "find_nvidia_header_directory", 0),
    ("lib", "cudart", "load_nvidia_dynamic_lib", 0),
    ("tool", "nvcc", "find_nvidia_binary_utility", 0),
    ("tool", "nvprof", "find_nvidia_binary_utility", 1),
    ("lib", "cudnn", "load_nvidia_dynamic_lib", 1),
    ("header", "cudnn", "find_nvidia_header_directory", 1),
];

pub fn run() -> Result {
    let cudascout = release_binary()?;
    println!(
        "| Environment | Look-up | cudascout | Memory | cuda-pathfinder | Memory | Faster by |"
    );
    println!("|---|---|--:|--:|--:|--:|--:|");
    for (title, venv) in
        [("CUDA 13 wheels", WHEELS_13.prefix()), ("and 1,000 packages", crowded_venv())]
    {
        for (kind, name, function, status) in CASES {
            let mut ours = bare_command(&cudascout);
            ours.args(["find", kind, name]).env("VIRTUAL_ENV", &venv);
            let mut theirs = bare_command(venv.join("bin/python"));
            theirs.arg("-c").arg(format!(
                "from cuda.pathfinder import {function} as f; raise SystemExit(not f('{name}'))"
            ));

            let [ours, theirs] =
                side_by_side(ROUNDS, [(&mut ours, status), (&mut theirs, status)])?;
            println!(
                "| {title} | {}: `{kind} {name}` | {:.2} ms | {:.1} MiB | {:.0} ms | {:.1} MiB | {:.0}× |",
                if status == 0 { "hit" } else { "miss" },
                ours.millis(),
                ours.peak_mib,
                theirs.millis(),
                theirs.peak_mib,
                theirs.millis() / ours.millis(),
            );
        }
    }
    let [idle] = side_by_side(ROUNDS, [(&mut bare_command("/bin/true"), 0)])?;
    println!("\nA process that does nothing takes {:.2} ms.", idle.millis());
    Ok(())
}

/// Returns an environment with the CUDA 13 wheels among many other packages.
fn crowded_venv() -> PathBuf {
    let wheels = WHEELS_13.prefix();
    let site = WHEELS_13.site_packages();
    fixtures::once("crowded", &format!("wheels-13 and {MANY_PACKAGES} empty packages"), |venv| {
        Run::ok(Command::new("cp").arg("-al").arg(&wheels).arg(venv));
        let site = venv.join(site.strip_prefix(&wheels).unwrap());
        for index in 0..MANY_PACKAGES {
            fs::create_dir(site.join(format!("package_{index}"))).unwrap();
            write(site.join(format!("package_{index}-1.0.dist-info/METADATA")), "Name: package\n");
        }
    })
}
