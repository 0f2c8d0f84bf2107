//! Uses the files of a release as a new user would: outside the checkout, and without Rust.

use std::path::{Path, PathBuf};
use std::process::Command;

use cudascout_testkit::fixtures::{ARM_13, RELEASE_TOOLS, UV, WINDOWS_13};
use cudascout_testkit::{
    Run, assert_says, cross, files_below, online_command, scratch, workspace, write,
};

use super::Platform;
use crate::Result;

pub fn run(platform: Platform, dist: &Path) -> Result {
    let (unpacked, archive) = (scratch(), dist.join(platform.archive_name()));
    let program = unpacked.path().join(platform.program_name());
    match platform {
        Platform::Linux => return install_in_each_way(dist),
        Platform::LinuxArm => {
            crate::run(Command::new("tar").arg("-xf").arg(archive).current_dir(&unpacked))?;
            let mut qemu = online_command(cross::QEMU[0]);
            qemu.args(&cross::QEMU[1..]).arg(program).arg("--toolkit").arg(ARM_13.prefix());
            assert_says(Run::ok(qemu.args(["load", "cudart"])), "libcudart.so.13");
        }
        Platform::Windows => {
            let mut unzip = Command::new("python3");
            crate::run(unzip.args(["-m", "zipfile", "-e"]).arg(archive).arg(unpacked.path()))?;
            let mut wine = cross::wine();
            wine.arg(program).arg(format!("--toolkit=Z:{}", WINDOWS_13.prefix().display()));
            assert_says(Run::ok(wine.args(["load", "nvrtc"])), "nvrtc64_130_0.dll");
        }
    }
    println!("{}: loads a CUDA library", platform.archive_name());
    Ok(())
}

/// With each installer, the command must install a toolkit, run a cached build, and bundle it.
fn install_in_each_way(dist: &Path) -> Result {
    let is_for_here = |file: &PathBuf| file.to_string_lossy().ends_with("_x86_64.whl");
    let wheel = files_below(dist).into_iter().find(is_for_here).ok_or("there is no wheel")?;
    for (installer, install) in [
        (
            "install.sh",
            r#"CUDASCOUT_DOWNLOAD_URL=file://$DIST CUDASCOUT_PREFIX=$PWD sh <"$DIST/install.sh""#,
        ),
        ("pipx", r#"PIPX_HOME=$PWD/pipx PIPX_BIN_DIR=$PWD/bin "$PIPX" install "$WHEEL""#),
        ("uvx", r#"mkdir bin; cp uvx.sh bin/cudascout; chmod +x bin/cudascout"#),
    ] {
        let folder = scratch();
        write(
            folder.path().join("uvx.sh"),
            "#!/bin/sh\nexec \"$UVX\" -q --from \"$WHEEL\" cudascout \"$@\"",
        );
        let script = format!(
            "{{ {install}; }} >&2; command -v cargo && exit 1; mkdir app; cd app; sh \"$0\""
        );
        let mut shell = online_command("sh");
        shell.args(["-ec", &script]).current_dir(folder.path());
        shell.arg(workspace().join("crates/cudascout-cli/tests/projects/journey.sh"));
        shell.env("PATH", format!("{}/bin:/usr/bin:/bin", folder.path().display()));
        shell.envs([
            ("DIST", dist.to_owned()),
            ("WHEEL", wheel.clone()),
            ("PIPX", RELEASE_TOOLS.prefix().join("bin/pipx")),
            ("UVX", UV.prefix().join("bin/uvx")),
            ("CUDASCOUT_DIR", folder.path().join("data")),
        ]);
        assert_eq!(Run::ok(&mut shell), "13000", "{installer}");
        println!("{installer}: installs a toolkit, and runs a cached build");
    }
    Ok(())
}
