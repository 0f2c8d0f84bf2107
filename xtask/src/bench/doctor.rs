use cudascout_testkit::bare_command;
use cudascout_testkit::fixtures::{TORCH, WHEELS_12};

use super::measure::side_by_side;
use crate::{Result, release_binary};

const ROUNDS: usize = 10;

pub fn run() -> Result {
    let cudascout = release_binary()?;
    let cusolver = WHEELS_12.site_packages().join("nvidia/cusolver/lib/libcusolver.so.11");
    let (mut why, mut ldd, mut doctor) =
        (bare_command(&cudascout), bare_command("ldd"), bare_command(&cudascout));
    why.arg("why").arg(&cusolver).env("VIRTUAL_ENV", WHEELS_12.prefix());
    ldd.arg("-r").arg(&cusolver);
    doctor.args(["doctor", "--quick"]).env("VIRTUAL_ENV", TORCH.prefix());

    let costs = side_by_side(ROUNDS, [(&mut why, 0), (&mut ldd, 0), (&mut doctor, 0)])?;
    let titles =
        ["`why` on cuSOLVER 11.7", "`ldd -r` on the same", "`doctor --quick` on PyTorch 2.16"];
    println!("| Command | Time | Memory |\n|---|--:|--:|");
    for (title, cost) in titles.iter().zip(costs) {
        println!("| {title} | {:.0} ms | {:.0} MiB |", cost.millis(), cost.peak_mib);
    }
    Ok(())
}
