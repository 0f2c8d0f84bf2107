//! Real projects from their registries, built through cudascout's cache, ccache and sccache.
//!
//! It prints Markdown tables for `docs/performance.md`. It fails if cudascout misses where it should hit, or if
//! `CUDASCOUT_VERIFY` finds a difference, and asserts nothing about time.

mod extensions;
mod one_file;
mod site;
mod worktrees;

use cudascout_testkit::write;

use self::site::{Build, Cache, Site};
use crate::Result;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Work {
    /// Install the PyTorch extension causal-conv1d twice with pip and with uv, and from another
    /// environment
    CausalConv1d,
    /// Install the PyTorch extension torchsort twice with pip and with uv, and from another
    /// environment
    Torchsort,
    /// Install the PyTorch extension torch-discounted-cumsum twice with pip and with uv, and from
    /// another environment
    DiscountedCumsum,
    /// Build some of ggml's files with CMake, in one worktree and then in another
    Ggml,
    /// Build some of XGBoost's files, which use Thrust, with CMake, in one worktree and then in
    /// another
    Xgboost,
    /// Build candle-kernels with Cargo and the crate's own build script
    Candle,
    /// Time a first build of a PyTorch extension's CUDA file with and without `--only-arch 86`
    OnlyArch,
    /// Time the rebuild after an edit inside a kernel, in a file that includes PyTorch's headers
    Edit,
    /// Time the compile of a C++ file that includes PyTorch's headers, with an empty cache
    ColdCxx,
}

/// Builds each project through cudascout's cache, and with `peers` also through ccache and sccache.
pub fn run(works: &[Work], peers: bool) -> Result {
    let caches: &[_] = if peers {
        &[Cache::Cudascout, Cache::Ccache, Cache::Sccache]
    } else {
        &[Cache::Cudascout]
    };
    for work in works {
        match work {
            Work::CausalConv1d => extensions::CAUSAL_CONV1D.measure(caches)?,
            Work::Torchsort => extensions::TORCHSORT.measure(caches)?,
            Work::DiscountedCumsum => extensions::DISCOUNTED_CUMSUM.measure(caches)?,
            Work::Ggml => worktrees::GGML.measure(caches)?,
            Work::Xgboost => worktrees::XGBOOST.measure(caches)?,
            Work::Candle => verify_candle()?,
            Work::OnlyArch => one_file::only_arch()?,
            Work::Edit => one_file::edit(caches)?,
            Work::ColdCxx => one_file::cold_cxx(caches)?,
        }
    }
    Ok(())
}

/// Builds each project as two users who share only a remote cache. The second has its own home
/// folder, checkout and copy of the toolkit, and must get only hits.
pub fn run_for_team(works: &[Work]) -> Result {
    println!("| Project | Compiles | First account | Second account |\n|---|--:|--:|--:|");
    for work in works {
        let site = &Site::for_team()?;
        let (name, [first, second]) = match work {
            Work::CausalConv1d => extensions::CAUSAL_CONV1D.build_on_each_side(site)?,
            Work::Torchsort => extensions::TORCHSORT.build_on_each_side(site)?,
            Work::DiscountedCumsum => extensions::DISCOUNTED_CUMSUM.build_on_each_side(site)?,
            Work::Ggml => worktrees::GGML.build_on_each_side(site)?,
            Work::Xgboost => worktrees::XGBOOST.build_on_each_side(site)?,
            Work::Candle => {
                let build = |side| build_candle(site, side, "--portable", "");
                ("candle-kernels==0.11.1", [build("a")?, build("b")?])
            }
            Work::OnlyArch | Work::Edit | Work::ColdCxx => continue,
        };
        second.check_all_hit().map_err(|error| format!("{name}: {error}"))?;
        let [first_time, second_time] = [first, second].map(|build| build.whole_seconds);
        println!("| {name} | {} | {first_time:.0} s | {second_time:.1} s |", second.hits);
    }
    Ok(())
}

fn verify_candle() -> Result {
    let build = build_candle(&Site::new(Cache::Cudascout)?, "a", "--cache", "CUDASCOUT_VERIFY=1")?;
    if build.misses == 0 {
        return Err("no compile of candle-kernels went through the cache".into());
    }
    println!(
        "\ncandle-kernels 0.11.1: {} compiles equal to the plain compiler's",
        build.hits + build.misses
    );
    Ok(())
}

fn build_candle(site: &Site, side: &str, options: &str, variables: &str) -> Result<Build> {
    let manifest = "[workspace]\n[package]\nname = \"app\"\nedition = \"2021\"\n\
        [dependencies]\ncandle-kernels = \"=0.11.1\"\n";
    write(site.path(side).join("Cargo.toml"), manifest);
    write(site.path(side).join("src/lib.rs"), "");
    let script = format!("{variables} CUDA_COMPUTE_CAP=80 cargo build --target-dir target");
    site.build(side, &site.toolkit(side), options, &script)
}
