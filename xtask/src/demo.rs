use cudascout::Request;
use cudascout_testkit::fixtures;

use crate::{Result, cargo};

pub fn run() -> Result {
    let has_cuda = Request::new().need("nvrtc").find().is_ok();
    let fetched = (!has_cuda).then(|| ("CUDASCOUT_PYTHON", fixtures::DEMO.prefix()));
    let step = |title: &str, arguments: &[&str]| {
        println!("\n== {title}");
        crate::run(cargo(&["run", "--quiet"]).args(arguments).envs(fetched.clone()))
    };
    step("cudascout list", &["--package", "cudascout-cli", "--", "list"])?;
    step(
        "cudascout load nvrtc",
        &["--package", "cudascout-cli", "--", "--need=nvrtc", "load", "nvrtc"],
    )?;
    step("a kernel, compiled by NVRTC", &["--package", "cudascout", "--example", "nvrtc"])
}
