//! The compute capabilities of the local GPUs, asked for in a child process: a driver may crash.

use std::path::Path;
use std::process::Command;

use cudascout_base::System;
use cudascout_engine::prelude::*;

pub fn local(system: &System, device_query: &Path) -> Vec<u32> {
    if system.is_cross() {
        return Vec::new();
    }
    let smi = || {
        ask(system
            .command(system.programs("nvidia-smi").next()?)
            .args(["--query-gpu=compute_cap", "--format=csv,noheader"]))
    };
    ask(&mut system.command(device_query)).or_else(smi).unwrap_or_default()
}

/// Reads `80,86` or lines of `8.6`.
fn ask(command: &mut Command) -> Option<Vec<u32>> {
    let output = command.output().ok().filter(|output| output.status.success())?;
    let text = String::from_utf8_lossy(&output.stdout).replace('.', "");
    let numbers: Vec<_> =
        text.split([',', '\n']).filter_map(|word| word.trim().parse().ok()).collect();
    (!numbers.is_empty()).then_some(numbers)
}
