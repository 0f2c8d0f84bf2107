//! Builds and tests the Python package.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use cudascout_testkit::fixtures::{self, PYTHON_TOOLS};
use cudascout_testkit::{Run, cross, online_command, scratch, workspace};

use crate::{Result, run, target_folder};

/// Builds the wheel with a Cargo profile. Returns its path, and a folder that it is installed in.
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

pub fn test(full: bool, repeats: bool, filter: Option<&str>) -> Result {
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
    let unwanted = [("not full", full), ("not repeats", repeats)];
    let unwanted = unwanted.iter().filter(|(_, wanted)| !wanted).map(|(mark, _)| *mark);
    pytest.args(["-m", &Vec::from_iter(unwanted).join(" and ")]);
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

/// Builds the package for Windows, and runs one script under Wine with conda-forge's Python.
pub fn test_on_windows() -> Result {
    let mut build = cross::cargo("build", cross::WINDOWS);
    run(build.args(["--package", "cudascout-python"]).env("PYO3_NO_PYTHON", "1"))?;
    let site = scratch();
    let (built, package) =
        (cross::target_folder().join(cross::WINDOWS), site.path().join("cudascout"));
    Run::ok(Command::new("cp").arg("-r").arg(workspace().join("python/cudascout")).arg(&package));
    fs::copy(built.join("debug/_native.dll"), package.join("_native.pyd"))?;

    let mut python = cross::wine();
    python.arg(fixtures::WINDOWS_PYTHON.prefix().join("python.exe"));
    let path = format!("{};{}", site.path().display(), fixtures::WINDOWS_13.prefix().display());
    python.arg(workspace().join("python/tests/on_windows.py")).env("PYTHONPATH", path);
    println!(
        "{}",
        Run::ok(python.env("CUDASCOUT_DIR", format!("Z:{}/data", site.path().display())))
    );
    Ok(())
}

fn tool(module: &str) -> Command {
    let mut command = online_command(PYTHON_TOOLS.python());
    command.current_dir(workspace()).args(["-m", module]);
    command
}
