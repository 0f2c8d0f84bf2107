//! Cross-compiles for Windows and Arm, and runs the result under Wine and qemu. The toolchain is
//! conda-forge's build of the oldest Rust that cudascout supports, so that version gets tested too.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::fixtures::{self, OLDEST_RUST};
use crate::{Run, files_below, online_command, scratch, workspace, write};

pub const ARM: &str = "aarch64-unknown-linux-gnu";
pub const WINDOWS: &str = "x86_64-pc-windows-gnu";
/// There is no linker for this target here, so it is only type-checked.
pub const MSVC: &str = "x86_64-pc-windows-msvc";

pub const QEMU: [&str; 3] = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"];

pub fn target_folder() -> PathBuf {
    workspace().join("target/cross")
}

/// Returns a Cargo command for one of the targets, which runs what it builds under emulation.
pub fn cargo(task: &str, target: &str) -> Command {
    let mut command = with_rust(OLDEST_RUST.prefix().join("bin/cargo"), target);
    command.args([task, "--locked", "--target", target]);
    command
}

/// Returns a command for `program`, in an environment where Cargo has the toolchain and the
/// settings for `target`.
pub fn with_rust(program: PathBuf, target: &str) -> Command {
    let mut command = in_toolchain(program);
    command.env("CARGO_TARGET_DIR", target_folder());
    let setting = |name| target_variable(target, name);
    match target {
        ARM => {
            command
                .env(setting("LINKER"), "aarch64-linux-gnu-gcc")
                .env(setting("RUNNER"), QEMU.join(" "));
        }
        WINDOWS => {
            let sysroot = format!("--sysroot={}", windows_std().display());
            command.env(setting("RUSTFLAGS"), &sysroot).env(setting("RUSTDOCFLAGS"), sysroot);
            with_wine(&mut command, &wine_prefix()).env(setting("RUNNER"), "wine");
        }
        _ => {}
    }
    command
}

/// Returns a Wine command. Add the Windows program as its first argument.
pub fn wine() -> Command {
    let mut wine = online_command("wine");
    with_wine(&mut wine, &wine_prefix());
    wine
}

/// Returns the name of Cargo's variable for one target's setting, such as its `LINKER`.
pub fn target_variable(target: &str, setting: &str) -> String {
    format!("CARGO_TARGET_{}_{setting}", target.to_uppercase().replace('-', "_"))
}

fn tool(name: &str) -> Command {
    in_toolchain(OLDEST_RUST.prefix().join("bin").join(name))
}

fn in_toolchain(program: PathBuf) -> Command {
    let bin = OLDEST_RUST.prefix().join("bin");
    let mut command = online_command(program);
    let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
    command.current_dir(workspace()).env("PATH", path).env("RUSTC", bin.join("rustc"));
    command.env("RUSTDOC", bin.join("rustdoc")).env("CARGO", bin.join("cargo"));
    command.env("CARGO_PROFILE_DEV_DEBUG", "0").env(fixtures::FOLDER, fixtures::folder());
    command
}

/// Returns a sysroot with the standard library for MinGW, built from source because conda-forge has
/// none.
fn windows_std() -> PathBuf {
    let source = OLDEST_RUST.prefix().join("lib/rustlib/src/rust/library");
    fixtures::once(
        "windows-std",
        "the standard library of Rust 1.89, optimised and with bitcode for LTO",
        |sysroot| {
            let (lib, build) = (sysroot.join("lib/rustlib").join(WINDOWS).join("lib"), scratch());
            fs::create_dir_all(&lib).unwrap();
            for start_up in ["rsbegin.rs", "rsend.rs"] {
                let mut rustc = tool("rustc");
                rustc.env("RUSTC_BOOTSTRAP", "1").args([
                    "--emit=obj",
                    "--target",
                    WINDOWS,
                    "--out-dir",
                ]);
                Run::ok(rustc.arg(&lib).arg(source.join("rtstartup").join(start_up)));
            }
            let mut cargo = tool("cargo");
            cargo.args([
                "build",
                "--release",
                "--locked",
                "--features=backtrace,panic-unwind",
                "--target",
                WINDOWS,
            ]);
            cargo.env(
                "RUSTFLAGS",
                format!(
                    "-Zforce-unstable-if-unmarked -Cembed-bitcode=yes --sysroot={}",
                    sysroot.display()
                ),
            );
            cargo.env("RUSTC_BOOTSTRAP", "1").env("CARGO_TARGET_DIR", build.path());
            Run::ok(cargo.current_dir(source.join("sysroot")));
            for file in files_below(&build.path().join(WINDOWS).join("release/deps")) {
                if file.extension().is_some_and(|extension| extension == "rlib") {
                    fs::copy(&file, lib.join(file.file_name().unwrap())).unwrap();
                }
            }
        },
    )
}

fn with_wine<'a>(command: &'a mut Command, prefix: &Path) -> &'a mut Command {
    command
        .env("WINEPREFIX", prefix)
        .env("WINEDEBUG", "-all")
        .env("WINEDLLOVERRIDES", "mscoree,mshtml=")
}

fn wine_prefix() -> PathBuf {
    // Rust's standard library needs this DLL, which Wine 8 lacks.
    const RANDOM_BYTES: &str = "unsigned char SystemFunction036(void *bytes, unsigned count);
        __declspec(dllexport) int ProcessPrng(void *bytes, unsigned long long count) {
            return SystemFunction036(bytes, count);
        }";
    fixtures::once("wine", "Windows, with an empty Windows SDK", |prefix| {
        let wine =
            |arguments: &[&str]| Run::ok(with_wine(Command::new("wine").args(arguments), prefix));
        wine(&["wineboot", "--init"]);
        write(prefix.join("random.c"), RANDOM_BYTES);
        let mut gcc = Command::new("x86_64-w64-mingw32-gcc");
        gcc.current_dir(prefix).args(["-shared", "random.c", "-ladvapi32", "-o"]);
        Run::ok(gcc.arg("drive_c/windows/system32/bcryptprimitives.dll"));

        // Visual Studio is only detected if a Windows SDK is installed too.
        fs::create_dir_all(prefix.join("drive_c/sdk/lib/10.0.1/ucrt")).unwrap();
        let key = r"HKLM\SOFTWARE\WOW6432Node\Microsoft\Windows Kits\Installed Roots";
        wine(&["reg", "add", key, "/v", "KitsRoot10", "/d", r"C:\sdk"]);
    })
}
