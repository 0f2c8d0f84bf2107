//! Building and testing the Python package.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use cudascout_testkit::fixtures::{self, PYTHON_TOOLS};
use cudascout_testkit::{Run, online_command, workspace};

use crate::{Result, run, target_folder};

/// Builds the wheel with one of Cargo's profiles. Gives it, and a folder that it is installed in.
pub fn wheel(profile: &str) -> Result<(PathBuf, PathBuf)> {
    let folder = target_folder()?.join("python").join(profile);
    _ = fs::remove_dir_all(&folder);
    run(tool("maturin")
        .args(["build", "--quiet", "--locked", "--profile", profile, "--out"])
        .arg(&folder))?;
    let wheel = fs::read_dir(&folder)?.next().ok_or("maturin made no wheel")??.path();
    let site = folder.join("site");
    Run::ok(tool("pip").args(["install", "--target"]).args([&site, &wheel]));
    Ok((wheel, site))
}

pub fn test(full: bool, filter: Option<&str>) -> Result {
    let (wheel, site) = wheel("dev")?;
    if filter.is_none() {
        run(&mut tool("mypy"))?;
        run(tool("mypy.stubtest").arg("cudascout._native").env("PYTHONPATH", &site))?;
    }

    let mut pytest = tool("pytest");
    pytest.env("PYTHONPATH", site).env("WHEEL", wheel);

    let pip = [
        fixtures::WHEELS_12,
        fixtures::WHEELS_13,
        fixtures::WHEELS_BOTH,
        fixtures::PATHFINDER_ALONE,
        fixtures::DEPENDANTS,
        fixtures::UV,
    ];
    for fixture in pip.into_iter().chain(full.then_some(fixtures::CONDA_12)) {
        fixture.prefix();
    }
    pytest.env(fixtures::FOLDER, fixtures::folder()).arg("--quiet");
    if !full {
        pytest.args(["-m", "not full"]);
    }
    if let Some(filter) = filter {
        pytest.args(["-k", filter.trim_end_matches(':').rsplit(':').next().unwrap_or(filter)]);
    }
    const NO_TEST_MATCHES: i32 = 5;
    match pytest.status()?.code() {
        Some(0) => Ok(()),
        Some(NO_TEST_MATCHES) if filter.is_some() => Ok(()),
        _ => Err("the Python tests failed".into()),
    }
}

fn tool(module: &str) -> Command {
    let mut command = online_command(PYTHON_TOOLS.python());
    command.current_dir(workspace()).args(["-m", module]);
    command
}
