use cudascout::Request;
use cudascout_testkit::fixtures;

use crate::{Result, cargo};

pub fn run() -> Result {
    // What the demo fetches stays in the checkout, out of the user's data folder.
    let folder = fixtures::folder().join("demo");
    let step = |title: &str, arguments: &[&str]| {
        println!("\n== {title}");
        crate::run(cargo(&["run", "--quiet"]).args(arguments).env("CUDASCOUT_DIR", &folder))
    };
    let cudascout = |arguments: &str| {
        let words: Vec<_> =
            ["--package", "cudascout-cli", "--"].into_iter().chain(arguments.split(' ')).collect();
        step(&format!("cudascout {arguments}"), &words)
    };
    if Request::new().need("nvrtc").need("nvcc").find().is_err() {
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
