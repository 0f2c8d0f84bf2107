//! A build that takes much memory, and a measure of how much.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::write;

pub const SLOTS: usize = 16;

/// Writes a Makefile, and a source for each slot on which cicc takes about 600 MiB.
pub fn write_into(folder: &Path) {
    for number in 0..SLOTS {
        write(
            folder.join(format!("heavy{number}.cu")),
            format!("__device__ char table{number}[32000000] = {{1}};"),
        );
    }
    let rules = "all: $(patsubst %.cu,%.ptx,$(wildcard heavy*.cu))\n%.ptx: %.cu\n\tnvcc -arch=sm_80 -ptx $<\n";
    write(folder.join("Makefile"), rules);
}

/// Runs a command in `folder`. Gives the most MiB that the processes in or below it ever held, less the
/// program files that they share.
pub fn peak_mebibytes(command: &mut Command, folder: &Path) -> u64 {
    // A step that cudascout runs starts in a temporary folder.
    let mut build = command.current_dir(folder).env("TMPDIR", folder).spawn().unwrap();
    let held = |process: fs::DirEntry| {
        process.path().join("cwd").read_link().ok().filter(|cwd| cwd.starts_with(folder))?;
        let status = fs::read_to_string(process.path().join("status")).ok()?;
        status.split_once("RssAnon:")?.1.split_whitespace().next()?.parse::<u64>().ok()
    };
    let mut peak = 0;
    while build.try_wait().unwrap().is_none() {
        peak = peak.max(fs::read_dir("/proc").unwrap().flatten().filter_map(held).sum());
        std::thread::sleep(Duration::from_millis(25));
    }
    assert!(build.wait().unwrap().success());
    peak >> 10
}
