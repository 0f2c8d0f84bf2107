//! `cargo xtask dist`: builds the files of a release in `target/dist`, and tries each of them.
//!
//! All are built on x86-64 Linux with the oldest supported Rust. Zig links the Linux ones against
//! glibc 2.17, and MinGW links the Windows ones. cargo-dist is not used, since it needs the address
//! of a hosted repository, and this one has none yet.

mod check;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::ValueEnum;
use cudascout_testkit::fixtures::RELEASE_TOOLS;
use cudascout_testkit::{Run, cross, files_below, scratch, workspace};

use crate::{Result, cargo, run, target_folder};

const DOCUMENTS: [&str; 4] = ["README.md", "CHANGELOG.md", "LICENSE-APACHE", "LICENSE-MIT"];

#[derive(clap::Args)]
pub struct Arguments {
    /// [default: all]
    #[arg(value_enum)]
    platforms: Vec<Platform>,
    /// Where the files will be published [default: the install script looks in its own folder]
    #[arg(long)]
    url: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Platform {
    Linux,
    LinuxArm,
    Windows,
}

impl Platform {
    fn triple(self) -> &'static str {
        match self {
            Self::Linux => "x86_64-unknown-linux-gnu",
            Self::LinuxArm => cross::ARM,
            Self::Windows => cross::WINDOWS,
        }
    }

    fn program_name(self) -> &'static str {
        if self == Self::Windows { "cudascout.exe" } else { "cudascout" }
    }

    fn archive_name(self) -> String {
        let format = if self == Self::Windows { "zip" } else { "tar.gz" };
        format!("cudascout-{}.{format}", self.triple())
    }
}

pub fn build(Arguments { platforms, url }: &Arguments) -> Result {
    let platforms = if platforms.is_empty() { Platform::value_variants() } else { platforms };
    let dist = target_folder()?.join("dist");
    _ = fs::remove_dir_all(&dist);
    fs::create_dir_all(&dist)?;
    let man_pages = scratch();
    run(cargo(&["run", "--quiet", "--example", "man-pages", "--"]).arg(man_pages.path()))?;

    for &platform in platforms {
        pack(platform, &build_program(platform)?, man_pages.path(), &dist)?;
        run(maturin_build(platform).arg("--out").arg(&dist))?;
    }
    write_install_script(&dist, url.as_deref().unwrap_or_default())?;
    platforms.iter().try_for_each(|platform| check::run(*platform, &dist))
}

/// maturin links with Zig, and refuses a file that needs a newer glibc than the wheel's tag allows.
fn maturin_build(platform: Platform) -> Command {
    let mut command = cross::with_rust(RELEASE_TOOLS.python(), platform.triple());
    command.args([
        "-m",
        "maturin",
        "build",
        "--release",
        "--locked",
        "--target",
        platform.triple(),
    ]);
    if platform != Platform::Windows {
        command.args(["--zig", "--compatibility", "manylinux2014"]);
        command.env("CARGO_ZIGBUILD_PYTHON_PATH", RELEASE_TOOLS.python());
        // The tests link for Arm with gcc, and maturin would keep that linker.
        command.env_remove(cross::target_variable(cross::ARM, "LINKER"));
    }
    // Panic messages have the paths of source files, which should not name the builder's folders.
    let home = std::env::home_dir().unwrap_or_default();
    let remapped = [(home, "~"), (workspace(), "cudascout")]
        .map(|(from, to)| format!("--remap-path-prefix={}={to}", from.display()));
    // Cargo ignores the general flags for a target that has its own, as Windows has.
    let variable = cross::target_variable(platform.triple(), "RUSTFLAGS");
    let own = command.get_envs().find(|(name, _)| **name == *variable).and_then(|it| it.1);
    let flags = format!("{} {}", own.unwrap_or_default().display(), remapped.join(" "));
    command.env(variable, flags);
    command
}

/// Builds the program through maturin too, so that it gets the same linker and the same check.
fn build_program(platform: Platform) -> Result<PathBuf> {
    let (mut build, unused_wheel) = (maturin_build(platform), scratch());
    build.args(["--manifest-path", "crates/cudascout-cli/Cargo.toml"]);
    run(build.arg("--out").arg(unused_wheel.path()))?;
    let folder = cross::target_folder().join(platform.triple()).join("release");
    Ok(folder.join(platform.program_name()))
}

fn pack(platform: Platform, program: &Path, man_pages: &Path, dist: &Path) -> Result {
    let (contents, archive) = (scratch(), dist.join(platform.archive_name()));
    let mut copy = Command::new("cp");
    run(copy.current_dir(workspace()).args(DOCUMENTS).arg(program).arg(contents.path()))?;
    let mut pack = if platform == Platform::Windows {
        let mut zip = Command::new("python3");
        zip.args(["-m", "zipfile", "--create"]);
        zip
    } else {
        run(Command::new("cp").arg("-r").arg(man_pages).arg(contents.path().join("man")))?;
        let mut tar = Command::new("tar");
        tar.args(["--owner=0", "--group=0", "--mode=a+rX", "--gzip", "--create", "--file"]);
        tar
    };
    run(pack.current_dir(contents.path()).arg(archive).args(names_below(contents.path())))
}

/// Writes `SHA256SUMS`, and the script with the same checksums in it.
fn write_install_script(dist: &Path, url: &str) -> Result {
    let checksums = Run::ok(Command::new("sha256sum").current_dir(dist).args(names_below(dist)));
    let script = include_str!("install.sh").replace("@URL@", &url.replace('\'', "%27"));
    fs::write(dist.join("install.sh"), script.replace("@CHECKSUMS@", &checksums))?;
    Ok(fs::write(dist.join("SHA256SUMS"), checksums + "\n")?)
}

fn names_below(folder: &Path) -> Vec<PathBuf> {
    let name = |file: &PathBuf| Some(file.strip_prefix(folder).ok()?.to_owned());
    files_below(folder).iter().filter_map(name).collect()
}
