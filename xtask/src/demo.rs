use cudascout::Request;
use cudascout_testkit::fixtures;

use crate::{Result, cargo};

pub fn run() -> Result {
    // Keep the demo's downloads in the checkout, out of the user's data folder.
    let folder = fixtures::folder().join("demo");
    let has_cuda = Request::new().need("nvrtc").need("nvcc").find().is_ok();
    let data = (!has_cuda).then_some(("CUDASCOUT_DIR", &folder));
    let step = |title: &str, arguments: &[&str]| {
        println!("\n== {title}");
        // Build as a separate step, so that Cargo shows its progress during the slow first build.
        let target = arguments.split(|word| *word == "--").next().unwrap_or_default();
        crate::run(cargo(&["build"]).args(target).envs(data))?;
        crate::run(cargo(&["run", "--quiet"]).args(arguments).envs(data))
    };
    let cudascout = |arguments: &str| {
        let args: Vec<_> =
            ["--package", "cudascout-cli", "--"].into_iter().chain(arguments.split(' ')).collect();
        step(&format!("cudascout {arguments}"), &args)
    };
    if !has_cuda {
        cudascout("install 13.0")?;
    }
    cudascout("list")?;
    cudascout("load nvrtc --need nvrtc")?;
    step("a kernel, compiled by NVRTC", &["--package", "cudascout", "--example", "nvrtc"])?;
    step(
        "a crate with kernels, compiled by nvcc",
        &["--manifest-path", "examples/kernels/Cargo.toml"],
    )
}
