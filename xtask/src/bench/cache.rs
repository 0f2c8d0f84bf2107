//! Times four of candle's kernels, compiled to objects under Ninja, with cudascout, ccache or
//! sccache in front of nvcc.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use cudascout_testkit::fixtures::{BUILD_TOOLS, CCACHE, SCCACHE, WHEELS_13};
use cudascout_testkit::{Run, TempDir, bare_command, heavy_build, scratch, write};

use super::build::{FLAGS, candle};
use super::measure::{Cost, Spread, once};
use crate::{Result, release_binary};

const FILES: [&str; 4] = ["conv", "reduce", "unary", "affine"];
pub const ONE: &[u32] = &[80];
const THREE: &[u32] = &[80, 86, 89];
pub const FOUR: &[u32] = &[80, 86, 89, 90];
const ROUNDS: usize = 3;
const CACHES: [(&str, Tool); 3] =
    [("cudascout", Tool::Cudascout), ("ccache", Tool::Ccache), ("sccache", Tool::Sccache)];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    /// Plain nvcc, with this many `--threads`.
    Nvcc(u32),
    Cudascout,
    Ccache,
    Sccache,
}

pub struct Bench {
    pub work: TempDir,
    pub cudascout: PathBuf,
    /// The names of the kernels to build.
    pub files: Vec<String>,
    /// More variables for every command.
    pub variables: Vec<(&'static str, String)>,
    /// How many compiles run at once.
    pub jobs: usize,
}

pub fn run() -> Result {
    let bench = Bench::new()?;
    println!("| Cold | Plain nvcc | cudascout | Ratio | Range |\n|---|--:|--:|--:|--:|");
    bench.cold("sm_80", ONE, &[1])?;
    bench.cold("sm_80, 86, 89 and 90", FOUR, &[1, 2])?;

    let each = |gpus| -> Result<Vec<f64>> {
        CACHES.iter().map(|&(_, tool)| Ok(wall(&bench.build(tool, "first", gpus)?))).collect()
    };
    let hits = |folder: &dyn Fn(usize) -> String, rounds| -> Result<Vec<f64>> {
        let quick = bench.in_turns(&[Tool::Cudascout, Tool::Ccache], rounds, folder)?;
        Ok([quick, bench.in_turns(&[Tool::Sccache], 1, folder)?].concat())
    };
    let [cold, again, dropped, moved] = bench.with_empty_caches(|| {
        let (cold, again) = (each(FOUR)?, hits(&|_| "first".to_owned(), 45)?);
        Ok([cold, again, each(THREE)?, hits(&|round| format!("other-{round}"), 3)?])
    })?;
    let added = bench.with_empty_caches(|| each(THREE).and_then(|_| each(FOUR)))?;

    println!("\n| Cache | Cold, four | A hit | Another folder | One dropped | A fourth added |");
    println!("|---|--:|--:|--:|--:|--:|");
    for (row, (title, _)) in CACHES.iter().enumerate() {
        let [cold, again, moved, dropped, added] =
            [&cold, &again, &moved, &dropped, &added].map(|all| all[row]);
        println!(
            "| {title} | {cold:.1} s | {again:.3} s | {moved:.3} s | {dropped:.1} s | {added:.1} s |"
        );
    }
    println!();
    run_memory()
}

pub fn wall(cost: &Cost) -> f64 {
    cost.wall.as_secs_f64()
}

pub fn cpu(cost: &Cost) -> f64 {
    cost.cpu.as_secs_f64()
}

pub fn run_memory() -> Result {
    const LIMIT: u64 = 2048;
    let bench = Bench::new()?;
    println!("| {} files at once | Most memory | Time |\n|---|--:|--:|", heavy_build::SLOTS);
    for (title, tool) in [("nvcc", Tool::Nvcc(1)), ("`CUDASCOUT_MEMORY=2G`", Tool::Cudascout)] {
        let (folder, start) = (scratch(), std::time::Instant::now());
        heavy_build::write_into(folder.path());
        let mut make = bench.under_run(tool);
        make.args(["make", "-s", &format!("-j{}", heavy_build::SLOTS)]);
        let peak = heavy_build::peak_mebibytes(
            make.env("CUDASCOUT_MEMORY", format!("{LIMIT}M")),
            folder.path(),
        );
        println!("| {title} | {peak} MiB | {:.0} s |", start.elapsed().as_secs_f64());
    }
    Ok(())
}

/// Copies candle's kernels so that they compile to objects, which is all that ccache and sccache
/// can cache. candle builds only PTX, and its `__CUDA_ARCH__` guards hide most kernels from the
/// host pass, so the copy lets that pass see what the newest GPU sees.
fn copy_for_objects(folder: &Path) -> Result {
    for file in fs::read_dir(candle())?.flatten().filter(|entry| entry.path().is_file()) {
        let text = fs::read_to_string(file.path())?
            .replace("#if __CUDA_ARCH__ < ", "#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < ")
            .replace("#if __CUDA_ARCH__ >= ", "#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= ");
        write(folder.join(file.file_name()), text);
    }
    Ok(())
}

impl Bench {
    pub fn new() -> Result<Self> {
        Ok(Self {
            work: scratch(),
            cudascout: release_binary()?,
            files: FILES.map(str::to_owned).into(),
            variables: Vec::new(),
            jobs: std::thread::available_parallelism()?.get(),
        })
    }

    /// Compares cold builds by cudascout and by nvcc with the best of these `--threads`, in wall
    /// and CPU time. A shared machine's speed drifts, so the tools take turns, and each ratio is
    /// taken within a round.
    fn cold(&self, title: &str, gpus: &[u32], threads: &[u32]) -> Result {
        let build = |tool| self.with_empty_caches(|| self.build(tool, "first", gpus));
        let (mut plain, mut ours) = (vec![Vec::new(); threads.len()], Vec::new());
        for _ in 0..ROUNDS {
            for (&threads, costs) in threads.iter().zip(&mut plain) {
                costs.push(build(Tool::Nvcc(threads))?);
            }
            ours.push(build(Tool::Cudascout)?);
        }
        for (measure, seconds) in [("clock", wall as fn(&Cost) -> f64), ("CPU", cpu)] {
            let middle = |costs: &[Cost]| Spread::from_iter(costs.iter().map(seconds)).median;
            let best = plain.iter().min_by(|one, other| middle(one).total_cmp(&middle(other)));
            let best = best.ok_or("no `--threads` to compare with")?;
            let Spread { least, median: ratio, most } =
                ours.iter().zip(best).map(|(ours, best)| seconds(ours) / seconds(best)).collect();
            let [best, ours] = [middle(best), middle(&ours)];
            println!(
                "| {title}, {measure} | {best:.1} s | {ours:.1} s | {ratio:.2} | {least:.2} to {most:.2} |"
            );
        }
        Ok(())
    }

    /// Returns each tool's median time. Each round builds a fresh copy of the files in
    /// `folder(round)`.
    fn in_turns(
        &self,
        tools: &[Tool],
        rounds: usize,
        folder: &dyn Fn(usize) -> String,
    ) -> Result<Vec<f64>> {
        let mut seconds = vec![Vec::new(); tools.len()];
        for round in 0..rounds {
            for (&tool, seconds) in tools.iter().zip(&mut seconds) {
                seconds.push(wall(&self.build(tool, &folder(round), FOUR)?));
            }
        }
        Ok(seconds.into_iter().map(|seconds| Spread::from_iter(seconds).median).collect())
    }

    pub fn with_empty_caches<T>(&self, builds: impl FnOnce() -> Result<T>) -> Result<T> {
        for cache in ["ccache", "sccache", "data/kernels-v3"] {
            _ = fs::remove_dir_all(self.work.path().join(cache));
        }
        let sccache = SCCACHE.prefix().join("bin/sccache");
        let server = |action| Run::ok(self.under_run(Tool::Sccache).arg(&sccache).arg(action));
        server("--start-server");
        let outcome = builds();
        server("--stop-server");
        outcome
    }

    /// Returns `cudascout run --`. Every tool runs under it, because ccache and sccache cannot find
    /// a toolkit in wheels.
    pub fn under_run(&self, tool: Tool) -> Command {
        let mut command = bare_command(&self.cudascout);
        let folders = [
            ("CUDASCOUT_DIR", "data"),
            ("CCACHE_DIR", "ccache"),
            ("SCCACHE_DIR", "sccache"),
            ("SCCACHE_SERVER_UDS", "socket"),
        ];
        command.envs(folders.map(|(name, path)| (name, self.work.path().join(path))));
        command.env("CCACHE_NOHASHDIR", "1").env("VIRTUAL_ENV", WHEELS_13.prefix());
        command.env("CCACHE_SLOPPINESS", "include_file_ctime,include_file_mtime");
        command.envs(self.variables.clone());
        command.arg("run").args((tool == Tool::Cudascout).then_some("--cache")).arg("--");
        command
    }

    /// Builds a fresh copy of the tree in a folder of this name.
    pub fn build(&self, tool: Tool, folder: &str, gpus: &[u32]) -> Result<Cost> {
        let folder = self.work.path().join(folder);
        _ = fs::remove_dir_all(&folder);
        copy_for_objects(&folder)?;
        // CMake and pip pass absolute source paths. ccache and sccache get relative ones, which
        // suit them best.
        let (compiler, sources) = match tool {
            Tool::Nvcc(threads) => (format!("nvcc --threads {threads}"), &*folder),
            Tool::Cudascout => ("nvcc".to_owned(), &*folder),
            Tool::Ccache => (format!("{}/bin/ccache nvcc", CCACHE.prefix().display()), "".as_ref()),
            Tool::Sccache => {
                (format!("{}/bin/sccache nvcc", SCCACHE.prefix().display()), "".as_ref())
            }
        };
        let codes: String =
            gpus.iter().map(|sm| format!(" -gencode=arch=compute_{sm},code=sm_{sm}")).collect();
        let edge = |name| format!("build {name}.o: nvcc {}.cu\n", sources.join(name).display());
        let rule = format!("rule nvcc\n  command = {compiler} {FLAGS}{codes} -c $in -o $out\n");
        write(folder.join("build.ninja"), rule + &String::from_iter(self.files.iter().map(edge)));
        let mut ninja = self.under_run(tool);
        ninja.arg(BUILD_TOOLS.prefix().join("bin/ninja")).current_dir(folder);
        once(ninja.arg(format!("-j{}", self.jobs)), 0)
    }
}
