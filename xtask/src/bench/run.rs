use cudascout_testkit::fixtures::{WHEELS_12, WHEELS_13};
use cudascout_testkit::{bare_command, scratch};

use super::measure::{once, side_by_side};
use crate::{Result, release_binary};

const ROUNDS: usize = 15;

pub fn run() -> Result {
    let cudascout = release_binary()?;
    println!("| Toolkit | Making the home | `run -- true` adds |\n|---|--:|--:|");
    for (title, wheels) in [
        ("CUDA 13.0, every wheel", WHEELS_13),
        ("CUDA 12.6, every wheel, cuDNN and NCCL", WHEELS_12),
    ] {
        let data = scratch();
        let mut run = bare_command(&cudascout);
        run.args(["run", "--", "true"]).env("VIRTUAL_ENV", wheels.prefix());

        let fresh = (0..ROUNDS)
            .map(|round| once(run.env("CUDASCOUT_DIR", data.path().join(round.to_string())), 0));
        let mut fresh = fresh.collect::<Result<Vec<_>>>()?;
        fresh.sort_by_key(|cost| cost.wall);
        let [with, without] =
            side_by_side(ROUNDS, [(&mut run, 0), (&mut bare_command("/bin/true"), 0)])?;
        println!(
            "| {title} | {:.0} ms | {:.1} ms |",
            fresh[ROUNDS / 2].millis(),
            with.millis() - without.millis()
        );
    }
    Ok(())
}
