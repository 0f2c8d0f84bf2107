//! A build that uses a lot of memory, and a way to measure how much.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::write;

pub const SLOTS: usize = 16;

/// Writes a Makefile and [`SLOTS`] sources, on each of which cicc uses about 600 MiB.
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

/// Runs a command in `folder`, and returns the peak total memory, in MiB, of the processes that
/// work in or below it. Only anonymous memory counts, so shared program files do not.
pub fn peak_mebibytes(command: &mut Command, folder: &Path) -> u64 {
    // cudascout runs compile steps in a temporary folder, so that must be below `folder` too.
    let mut build = command.current_dir(folder).env("TMPDIR", folder).spawn().unwrap();
    let anonymous_kib = |process: fs::DirEntry| {
        process.path().join("cwd").read_link().ok().filter(|cwd| cwd.starts_with(folder))?;
        let status = fs::read_to_string(process.path().join("status")).ok()?;
        status.split_once("RssAnon:")?.1.split_whitespace().next()?.parse::<u64>().ok()
    };
    let mut peak = 0;
    while build.try_wait().unwrap().is_none() {
        peak = peak.max(fs::read_dir("/proc").unwrap().flatten().filter_map(anonymous_kib).sum());
        std::thread::sleep(Duration::from_millis(25));
    }
    assert!(build.wait().unwrap().success());
    peak >> 10
}
