//! Measures a cache miss on one file of a PyTorch extension, compared with the plain compiler.

use std::fs;
use std::process::Command;

use cudascout_testkit::fixtures::TORCH;
use cudascout_testkit::{Run, write};

use super::extensions::{CAUSAL_CONV1D, PIP, TORCHSORT, VARIABLES};
use super::site::{Build, Cache, Site};
use crate::Result;

/// The flags that PyTorch's builder passes to both nvcc and the C++ compiler, as shell text.
const TORCH_FLAGS: &str = r#"-std=c++20 -DTORCH_API_INCLUDE_EXTENSION_H -DTORCH_EXTENSION_NAME=ext \
    $("$VIRTUAL_ENV/bin/python" -c 'import sysconfig as s; t = s.get_path("purelib") + "/torch/include"
print(f"-I{t} -I{t}/torch/csrc/api/include -I" + s.get_path("include"))') -I"$CUDA_HOME/include""#;
/// The flags that PyTorch's builder passes only to nvcc.
const NVCC_FLAGS: &str = "--expt-relaxed-constexpr -Xcompiler -fPIC \
    -D__CUDA_NO_{HALF_OPERATORS,HALF_CONVERSIONS,BFLOAT16_CONVERSIONS,HALF2_OPERATORS}__";
const CUDA_SOURCE: &str = "torchsort/isotonic_cuda.cu";
/// A line in the first kernel of [`CUDA_SOURCE`].
const IN_KERNEL: &str = "    const int b = blockIdx.x * blockDim.x + threadIdx.x;";

/// Measures what `--only-arch` saves on a first build of causal-conv1d's CUDA file, which asks for
/// many architectures.
pub fn only_arch() -> Result {
    let mut builds = Vec::new();
    for cache in [Cache::None, Cache::Cudascout] {
        let site = Site::new(cache)?;
        site.install_nvcc("a", &TORCH.prefix())?;
        CAUSAL_CONV1D.pack(&site, &["csrc/causal_conv1d.cpp"])?;
        let script = format!("{VARIABLES} unset CXX; {PIP}");
        builds.push(site.build("a", &TORCH.prefix(), "--only-arch 86", &script)?);
    }
    print_header("A first build");
    print_row("`--only-arch 86`", Cache::Cudascout, builds[1], builds[0]);
    Ok(())
}

/// Measures rebuilds after two edits to torchsort's CUDA file. The second adds a line, which
/// changes `__LINE__` in the host code below it.
pub fn edit(caches: &[Cache]) -> Result {
    let script =
        format!("$TIMER $LAUNCHER nvcc -arch=sm_80 {NVCC_FLAGS} {TORCH_FLAGS} -c {CUDA_SOURCE}");
    let edits = [
        ("Within a line of a kernel", " __syncwarp();"),
        ("A new line in a kernel", "\n__syncthreads();"),
    ];
    let mut plain = None;
    print_header("An edit");
    for &cache in [Cache::None].iter().chain(caches) {
        let site = with_torchsort(cache)?;
        let build = || site.build("a", &TORCH.prefix(), "--cache", &script);
        let (cold, file) = (build()?, site.path("a").join(CUDA_SOURCE));
        let plain = *plain.get_or_insert(cold);
        for (title, added) in edits.iter().filter(|_| cache != Cache::None) {
            let text = fs::read_to_string(&file)?;
            let (before, after) = text.split_once(IN_KERNEL).ok_or("the kernel to edit is gone")?;
            write(&file, [before, IN_KERNEL, added, after].concat());
            print_row(title, cache, build()?, plain);
        }
    }
    Ok(())
}

pub fn cold_cxx(caches: &[Cache]) -> Result {
    let script = format!(
        "$TIMER $LAUNCHER c++ -g -O2 -fPIC -MMD {TORCH_FLAGS} -c torchsort/isotonic_cpu.cpp"
    );
    let build = |cache| with_torchsort(cache)?.build("a", &TORCH.prefix(), "--cache", &script);
    let plain = build(Cache::None)?;
    print_header("A cold file");
    caches
        .iter()
        .try_for_each(|&cache| build(cache).map(|cold| print_row("C++", cache, cold, plain)))
}

fn with_torchsort(cache: Cache) -> Result<Site> {
    let site = Site::new(cache)?;
    site.install_nvcc("a", &TORCH.prefix())?;
    Run::ok(Command::new("cp").arg("-r").args([TORCHSORT.source().join("."), site.path("a")]));
    Ok(site)
}

fn print_header(title: &str) {
    println!(
        "\n| {title} | Cache | CPU | Of the plain compiler's | Clock | Of the plain compiler's |"
    );
    println!("|---|---|--:|--:|--:|--:|");
}

fn print_row(title: &str, cache: Cache, build: Build, plain: Build) {
    let cells = |own: f64, plain: f64| format!("{own:.1} s | {:.2}", own / plain);
    let cpu = if cache == Cache::Sccache {
        " | ".to_owned()
    } else {
        cells(build.cpu_seconds, plain.cpu_seconds)
    };
    println!("| {title} | {cache} | {cpu} | {} |", cells(build.seconds, plain.seconds));
}
