//! Times the build of the 11 files that candle-kernels compiles to PTX, with cudascout-build,
//! cudaforge, CMake and sccache.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use cudascout_testkit::fixtures::{self, BUILD_TOOLS, SCCACHE, WHEELS_13};
use cudascout_testkit::{Run, TempDir, bare_command, online_command, scratch, workspace, write};

use super::measure::{Cost, Spread, median, once};
use crate::{Result, release_binary};

pub const FLAGS: &str = "--expt-relaxed-constexpr -std=c++17 -O3 --default-stream=per-thread";

/// The source of the build script that uses cudascout-build. Like cudaforge's, it compiles kernels
/// only when the benchmark runs it directly, with `KERNELS` set to their folder.
const OURS: &str = r#"fn main() -> cudascout_build::Result<()> {
    let Ok(folder) = std::env::var("KERNELS") else { return Ok(()) };
    let kernels = cudascout_build::Kernels::new().dir(folder).flag("--expt-relaxed-constexpr").flag("--default-stream=per-thread");
    let kernels = ["moe_*.cu", "mmvq_gguf.cu", "mmq_*.cu"].into_iter().fold(kernels, cudascout_build::Kernels::exclude);
    kernels.ptx().map(drop)
}"#;

const THEIRS: &str = r#"fn main() -> cudaforge::Result<()> {
    let Ok(folder) = std::env::var("KERNELS") else { return Ok(()) };
    let kernels = cudaforge::KernelBuilder::new().source_dir(folder).exclude(&["moe_*.cu", "mmvq_gguf.cu", "mmq_*.cu"]);
    kernels.arg("--expt-relaxed-constexpr").arg("-std=c++17").arg("-O3").build_ptx().map(drop)
}"#;

struct Bench {
    work: TempDir,
    kernels: PathBuf,
    files: Vec<PathBuf>,
    home: PathBuf,
    cores: usize,
}

/// The time and memory of one build of candle's kernels with each tool.
struct Round {
    floor: Cost,
    ours: Cached,
    cudaforge: Cost,
    cudaforge_on_all_cores: Cost,
    cmake: Cost,
    sccache: Cached,
}

struct Cached {
    cold: Cost,
    warm: Cost,
}

/// Runs the benchmark. The tools take turns, so that a slow spell of the machine affects all of
/// them.
pub fn run() -> Result {
    const ROUNDS: usize = 3;
    let bench = Bench::new()?;
    let [(ours, _), (theirs, _)] = bench.build_scripts()?;
    let rounds = (0..ROUNDS).map(|_| bench.round(&ours, &theirs)).collect::<Result<Vec<_>>>()?;
    let cost = |of: fn(&Round) -> Cost| median(rounds.iter().map(of).collect());

    let (floor, cold) = (cost(|round| round.floor), cost(|round| round.ours.cold));
    let warm = cost(|round| round.ours.warm);
    let (of_floor, gain) = (cold.millis() / floor.millis(), cold.millis() / warm.millis());
    println!("| PTX for sm_80 | Time | CPU |\n|---|--:|--:|");
    row("The floor", floor);
    row(&format!("**cudascout-build, cold**: {of_floor:.2} of the floor"), cold);
    row(&format!("**cudascout-build, into an empty `OUT_DIR`**: {gain:.0}× faster"), warm);
    row("cudaforge", cost(|round| round.cudaforge));
    row("cudaforge, all cores", cost(|round| round.cudaforge_on_all_cores));
    row("CMake with Ninja, less configuring", cost(|round| round.cmake));
    for (title, cost) in
        [("cold", cost(|round| round.sccache.cold)), ("warm", cost(|round| round.sccache.warm))]
    {
        let seconds = cost.wall.as_secs_f64();
        println!("| sccache under Ninja, {title} | {seconds:.2} s | in its server |");
    }
    Ok(())
}

/// Measures the cost of compiling each tool as a build dependency.
pub fn run_dependency() -> Result {
    const ROUNDS: usize = 5;
    let bench = Bench::new()?;
    let rounds = (0..ROUNDS).map(|_| bench.build_scripts()).collect::<Result<Vec<_>>>()?;
    println!("| Compiling the build dependency | CPU | Range |\n|---|--:|--:|");
    for (index, title) in ["cudascout-build", "cudaforge 0.1.6"].into_iter().enumerate() {
        let Spread { least, median, most } =
            rounds.iter().map(|round| round[index].1.cpu.as_secs_f64()).collect();
        println!("| {title} | {median:.1} s | {least:.1} to {most:.1} s |");
    }
    Ok(())
}

/// Returns the folder of candle's kernels, and fetches it on first use.
pub fn candle() -> PathBuf {
    let vendored = fixtures::once("candle", "candle-kernels 0.11.1", |folder| {
        write(folder.join("Cargo.toml"), manifest("fetch", "candle-kernels = \"=0.11.1\""));
        write(folder.join("src/lib.rs"), "");
        Run::ok(online_command(env!("CARGO")).current_dir(folder).arg("vendor"));
    });
    vendored.join("vendor/candle-kernels/src")
}

fn row(title: &str, cost: Cost) {
    println!("| {title} | {:.2} s | {:.1} s |", cost.wall.as_secs_f64(), cost.cpu.as_secs_f64());
}

impl Bench {
    fn new() -> Result<Self> {
        let kernels = candle();
        let mut files: Vec<_> =
            fs::read_dir(&kernels)?.flatten().map(|entry| entry.path()).collect();
        files.retain(|file| {
            file.extension().is_some_and(|end| end == "cu") && !file.ends_with("mmvq_gguf.cu")
        });
        files.sort();

        let work = scratch();
        let mut home = bare_command(release_binary()?);
        home.arg("home")
            .env("VIRTUAL_ENV", WHEELS_13.prefix())
            .env("CUDASCOUT_DIR", work.path().join("peers"));
        let home = Run::ok(&mut home).into();
        Ok(Self { work, kernels, files, home, cores: std::thread::available_parallelism()?.get() })
    }

    fn round(&self, ours: &Path, theirs: &Path) -> Result<Round> {
        Ok(Round {
            floor: self.floor()?,
            ours: self.cold_and_warm(ours)?,
            cudaforge: self.cudaforge(theirs, None)?,
            cudaforge_on_all_cores: self.cudaforge(theirs, Some(self.cores))?,
            cmake: once(&mut self.cmake()?, 0)?,
            sccache: self.sccache()?,
        })
    }

    fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.work.path().join(name);
        _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    /// Returns a command for another build tool. Those cannot find a toolkit in wheels, so they get
    /// cudascout's home as `CUDA_HOME`.
    fn peer(&self, program: impl AsRef<Path>) -> Command {
        let mut command = bare_command(program.as_ref());
        let path = format!(
            "{}/bin:{}/bin:/usr/bin:/bin",
            self.home.display(),
            BUILD_TOOLS.prefix().display()
        );
        command.env("PATH", path).env("CUDA_HOME", &self.home);
        command
            .env("SCCACHE_DIR", self.work.path().join("sccache"))
            .env("SCCACHE_SERVER_UDS", self.work.path().join("socket"));
        command
    }

    fn our_script(&self) -> Result<(PathBuf, Cost)> {
        let path = workspace().join("crates/cudascout-build");
        self.build_script("ours", &format!("cudascout-build = {{ path = {path:?} }}"), OURS)
    }

    fn build_scripts(&self) -> Result<[(PathBuf, Cost); 2]> {
        Ok([self.our_script()?, self.build_script("theirs", "cudaforge = \"=0.1.6\"", THEIRS)?])
    }

    /// Compiles a build script as Cargo does, unoptimised. Returns its path and the cost of
    /// compiling it.
    fn build_script(&self, name: &str, dependency: &str, source: &str) -> Result<(PathBuf, Cost)> {
        let folder = self.folder(name)?;
        write(folder.join("Cargo.toml"), manifest(name, dependency));
        write(folder.join("build.rs"), source);
        write(folder.join("src/lib.rs"), "");
        let cargo = |task| {
            let mut command = online_command(env!("CARGO"));
            // Cargo does not compile crates from a registry incrementally.
            command
                .current_dir(&folder)
                .arg(task)
                .env("CARGO_INCREMENTAL", "0")
                .env("CARGO_TARGET_DIR", "target");
            command
        };
        Run::ok(&mut cargo("fetch"));
        let cost = once(&mut cargo("build"), 0)?;
        let built = fs::read_dir(folder.join("target/debug/build"))?.flatten();
        let own = built.filter(|entry| entry.file_name().to_string_lossy().starts_with(name));
        let script =
            own.map(|entry| entry.path().join("build-script-build")).find(|script| script.exists());
        Ok((script.ok_or("cargo built no build script")?, cost))
    }

    fn ours(&self, script: &Path, arch: &str) -> Result<Command> {
        let mut command = bare_command(script);
        command
            .env("KERNELS", &self.kernels)
            .env("OUT_DIR", self.folder("out")?)
            .env("CUDASCOUT_ARCH", arch);
        command
            .env("TARGET", cudascout::Platform::current()?.to_string())
            .env("VIRTUAL_ENV", WHEELS_13.prefix());
        command.env("CUDASCOUT_DIR", self.folder("data")?);
        Ok(command)
    }

    /// Returns a lower bound for the build: the time of the slowest file, or the total CPU time
    /// divided by the cores, whichever is larger. Each file is timed alone.
    fn floor(&self) -> Result<Cost> {
        let alone = |file: &PathBuf| {
            let mut nvcc = self.peer("nvcc");
            nvcc.args(FLAGS.split(' ')).args(["-ptx", "-arch=sm_80", "-o", "/dev/null"]);
            once(nvcc.arg(file), 0)
        };
        let each = self.files.iter().map(alone).collect::<Result<Vec<_>>>()?;
        let cpu: Duration = each.iter().map(|cost| cost.cpu).sum();
        let longest = each.into_iter().max_by_key(|cost| cost.wall).ok_or("candle has no files")?;
        Ok(Cost { wall: longest.wall.max(cpu / u32::try_from(self.cores)?), cpu, ..longest })
    }

    fn cold_and_warm(&self, script: &Path) -> Result<Cached> {
        let mut command = self.ours(script, "sm_80")?;
        let cold = once(&mut command, 0)?;
        let mut into_empty = || once(command.env("OUT_DIR", self.folder("another-profile")?), 0);
        Ok(Cached { cold, warm: median((0..9).map(|_| into_empty()).collect::<Result<_>>()?) })
    }

    fn cudaforge(&self, script: &Path, threads: Option<usize>) -> Result<Cost> {
        let mut command = self.peer(script);
        command
            .env("KERNELS", &self.kernels)
            .env("OUT_DIR", self.folder("out")?)
            .env("CUDA_COMPUTE_CAP", "80");
        once(command.envs(threads.map(|count| ("CUDAFORGE_THREADS", count.to_string()))), 0)
    }

    fn sccache(&self) -> Result<Cached> {
        let sccache = SCCACHE.prefix().join("bin/sccache");
        self.folder("sccache")?;
        Run::ok(self.peer(&sccache).arg("--start-server"));
        let through =
            || once(&mut self.ninja(&format!("{} nvcc -ptx -arch=sm_80", sccache.display()))?, 0);
        let costs = through().and_then(|cold| Ok(Cached { cold, warm: through()? }));
        Run::ok(self.peer(&sccache).arg("--stop-server"));
        costs
    }

    fn cmake(&self) -> Result<Command> {
        let folder = self.folder("cmake")?;
        let files: String = self.files.iter().map(|file| format!(" {file:?}")).collect();
        let lists = format!(
            "cmake_minimum_required(VERSION 3.24)\nproject(kernels CUDA)\nadd_library(kernels OBJECT{files})\n\
             set_target_properties(kernels PROPERTIES CUDA_PTX_COMPILATION ON CUDA_ARCHITECTURES 80-virtual)\n\
             target_compile_options(kernels PRIVATE {FLAGS})\n"
        );
        write(folder.join("CMakeLists.txt"), lists);
        Run::ok(self.peer("cmake").current_dir(&folder).args(["-G", "Ninja", "."]));
        let mut ninja = self.peer("ninja");
        ninja.current_dir(folder);
        Ok(ninja)
    }

    fn ninja(&self, compiler: &str) -> Result<Command> {
        let folder = self.folder("ninja")?;
        let edges = self
            .files
            .iter()
            .enumerate()
            .map(|(index, file)| format!("build {index}.out: nvcc {}\n", file.display()));
        let rule = format!("rule nvcc\n  command = {compiler} {FLAGS} $in -o $out\n");
        write(folder.join("build.ninja"), rule + &edges.collect::<String>());
        let mut ninja = self.peer("ninja");
        ninja.current_dir(folder);
        Ok(ninja)
    }
}

fn manifest(name: &str, dependency: &str) -> String {
    format!(
        "[package]\nname = \"{name}\"\nedition = \"2024\"\n[build-dependencies]\n{dependency}\n[workspace]\n"
    )
}
