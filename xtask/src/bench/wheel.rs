//! Compares `bundle` on a wheel with `auditwheel repair`, and times `why` on PyTorch's wheel.

use std::path::Path;

use cudascout_testkit::{bare_command, scratch};

use super::measure::{median, once};
use crate::wheels::{Builder, Cuda, Project, download};
use crate::{Result, release_binary};

const ROUNDS: usize = 5;
/// The libraries that a project must exclude by hand when it uses auditwheel.
const EXCLUDED: [&str; 5] = ["libcu*", "libnccl*", "libc10*", "libtorch*", "libcore*"];

pub fn run() -> Result {
    let cudascout = release_binary()?;
    println!("| Wheel | `cudascout bundle` | `auditwheel repair` |\n|---|--:|--:|");
    let small = Project::new(&cudascout, Builder::Cmake, Cuda::V13);
    compare("A small one, from CMake", &small, &small.build()?)?;
    let with_torch = Project::new(&cudascout, Builder::Torch, Cuda::V12);
    compare("xformers 0.0.31", &with_torch, &download("xformers==0.0.31"))?;

    let mut why = bare_command(&cudascout);
    why.arg("why").arg(download("torch==2.16.0")).args(["--gpu", "H100", "--driver", "595"]);
    let cost = median([(); 3].into_iter().map(|()| once(&mut why, 0)).collect::<Result<_>>()?);
    println!("\n`why` on torch 2.16: {:.1} s, {:.0} MiB", cost.wall.as_secs_f64(), cost.peak_mib);
    Ok(())
}

fn compare(title: &str, project: &Project, wheel: &Path) -> Result {
    let output = scratch();
    let (mut ours, mut theirs) = (project.cudascout("bundle -o"), project.command("auditwheel"));
    ours.arg(output.path()).arg(wheel);
    theirs.args(["repair", "-w"]).arg(output.path()).arg(wheel);
    theirs.args(EXCLUDED.map(|pattern| format!("--exclude={pattern}")));
    let mut costs = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        costs[0].push(once(&mut ours, 0)?);
        costs[1].push(once(&mut theirs, 0)?);
    }
    let [ours, theirs] = costs.map(median).map(|cost| {
        format!("{:.2} s, {:.2} s of CPU", cost.wall.as_secs_f64(), cost.cpu.as_secs_f64())
    });
    let mebibytes = wheel.metadata()?.len() as f64 / f64::from(1 << 20);
    println!("| {title}: {mebibytes:.1} MiB | {ours} | {theirs} |");
    Ok(())
}
