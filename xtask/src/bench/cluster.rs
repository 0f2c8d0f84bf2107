//! Compiles all of candle's kernels to objects for four architectures, running the long steps on
//! remote workers.
//!
//! The workers share this machine's cores, so only the client's CPU time means anything. The times of the
//! steps give an estimate for a real cluster.

use std::fs;

use cudascout_testkit::servers::{Buildbox, Server};
use serde_json::Value;

use super::build::candle;
use super::cache::{Bench, FOUR, Tool, cpu};
use crate::Result;

/// The time that a build's remote steps took, in seconds.
#[derive(Default)]
struct StepTimes {
    on_workers: f64,
    /// The largest sum, over all files, of a file's slowest cicc and slowest ptxas. These run one
    /// after the other.
    longest_chain: f64,
}

pub fn run() -> Result {
    let mut bench = Bench::new()?;
    let names =
        fs::read_dir(candle())?.flatten().map(|entry| entry.file_name().display().to_string());
    bench.files = names.filter_map(|name| Some(name.strip_suffix(".cu")?.to_owned())).collect();
    let objects = |bench: &Bench| -> Result<Vec<_>> {
        let folder = bench.work.path().join("first");
        bench.files.iter().map(|name| Ok(fs::read(folder.join(format!("{name}.o")))?)).collect()
    };
    let local = bench.with_empty_caches(|| bench.build(Tool::Cudascout, "first", FOUR))?;
    let local_objects = objects(&bench)?;

    // Given an existing journal, `run` assumes that it is part of a larger build, and leaves the
    // records there.
    let (server, journal) = (Buildbox::start(bench.jobs), bench.work.path().join("journal"));
    fs::write(&journal, "")?;
    bench.variables = server.variables("first");
    bench.variables.extend([
        ("CUDASCOUT_REMOTE_EXEC", "1".to_owned()),
        ("CUDASCOUT_JOURNAL", journal.display().to_string()),
    ]);
    bench.jobs = 200;
    let remote = bench.with_empty_caches(|| bench.build(Tool::Cudascout, "first", FOUR))?;
    if objects(&bench)? != local_objects {
        return Err("an object differs from the one that was compiled here".into());
    }

    let (local, client) = (cpu(&local), cpu(&remote));
    let StepTimes { on_workers, longest_chain } = step_times(&fs::read_to_string(journal)?)?;
    println!("| {} files | Seconds |\n|---|--:|", bench.files.len());
    println!("| CPU of a local build | {local:.0} |");
    println!("| CPU of the client, with workers | {client:.0}, or {:.2} of that |", client / local);
    println!("| All steps on workers | {on_workers:.0} |");
    println!("| The longest cicc and ptxas in a row | {longest_chain:.0} |");
    Ok(())
}

fn step_times(journal: &str) -> Result<StepTimes> {
    let mut times = StepTimes::default();
    for line in journal.lines() {
        let call: Value = serde_json::from_str(line)?;
        let steps =
            call["steps"].as_array().into_iter().flatten().filter(|step| step["is_remote"] == true);
        let seconds = |step: &Value| step["seconds"].as_f64().unwrap_or_default();
        let longest = |program| {
            steps.clone().filter(|step| step["program"] == program).map(seconds).fold(0.0, f64::max)
        };
        times.longest_chain = times.longest_chain.max(longest("Cicc") + longest("Ptxas"));
        times.on_workers += steps.map(seconds).sum::<f64>();
    }
    Ok(times)
}
