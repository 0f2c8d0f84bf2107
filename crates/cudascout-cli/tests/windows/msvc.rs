//! Building with MSVC, where nvcc and Visual Studio are fakes.

use std::fs;
use std::path::Path;

use cudascout_testkit::{Machine, Run, assert_says, bare_command};

use crate::CUDASCOUT;

const STUDIO: &str = "/Program Files (x86)/Microsoft Visual Studio";

fn with_tool(machine: Machine, path: &str) -> Machine {
    machine.file(
        path,
        fs::read(Path::new(CUDASCOUT).with_file_name("examples").join("fake-tool.exe")).unwrap(),
    )
}

/// A toolkit and Visual Studio, outside a developer shell.
fn machine() -> Machine {
    let tools = [
        "/cuda/bin/nvcc.exe".to_owned(),
        format!("{STUDIO}/Installer/vswhere.exe"),
        format!("{STUDIO}/2022/VC/Tools/MSVC/14.40/bin/HostX64/x64/cl.exe"),
    ];
    let machine = Machine::windows().windows_toolkit("/cuda", "13.0");
    (tools.iter().fold(machine, |machine, path| with_tool(machine, path)))
        .file(
            &format!("{STUDIO}/2022/VC/Auxiliary/Build/Microsoft.VCToolsVersion.default.txt"),
            "14.40\r\n",
        )
        .file("/k.cu", "")
        .var("ProgramFiles(x86)", "/Program Files (x86)")
        .var("CUDA_PATH", "/cuda")
}

/// The arguments that nvcc gets, one to a line.
fn compile(machine: &Machine) -> String {
    let mut command = machine.command(CUDASCOUT);
    command.args(["compile", "k.cu", "--emit", "obj", "-o", "out"]).current_dir(machine.root());
    machine.unroot(fs::read_to_string(Run::ok(&mut command)).unwrap())
}

#[test]
fn cl_is_found_outside_a_developer_shell_and_the_one_on_path_wins() {
    assert_says(compile(&machine()).to_lowercase(), "/bin/hostx64/x64/cl.exe\n");
    let machine = with_tool(machine(), "/shell/cl.exe").var("Path", "/shell");
    assert_says(compile(&machine), "-ccbin\n/shell/cl.exe\n");
}

#[test]
fn without_visual_studio_the_error_says_what_to_install() {
    let machine = machine().var("VCToolsVersion", "0.0");
    let mut command = machine.command(CUDASCOUT);
    let run = Run::of(
        command.args(["compile", "k.cu", "--emit", "ptx", "-o", "out"]).current_dir(machine.root()),
    );
    assert_says(run.stderr, "help: install Visual Studio's Build Tools");
}

#[test]
fn doctor_finds_cl_too() {
    let report = Run::of(machine().command(CUDASCOUT).arg("doctor")).stdout;
    assert_says(report, "nvcc compiles and links a kernel");
    let report =
        Run::of(machine().var("VCToolsVersion", "0.0").command(CUDASCOUT).arg("doctor")).stdout;
    assert_says(report, "install Visual Studio's Build Tools");
}

#[test]
fn the_c_runtime_is_the_one_that_rust_links() {
    assert_says(compile(&machine()), "-Xcompiler=/MD\n");
    let arguments = compile(&machine().var("CARGO_CFG_TARGET_FEATURE", "crt-static,sse2"));
    assert!(arguments.contains("-Xcompiler=/MT\n") && !arguments.contains("/MD"), "{arguments}");
}

#[test]
fn import_libraries_come_from_the_targets_folder() {
    let machine = machine().building_for("aarch64-pc-windows-msvc");
    let machine =
        machine.files("/cuda", "bin/arm64/cudart64_13.dll lib/arm64/cudart.lib lib/arm64/cuda.lib");
    let machine = with_tool(machine, "/build-script.exe");
    for (arch, folder, other) in [("x86_64", "x64", "arm64"), ("aarch64", "arm64", "x64")] {
        let mut script = bare_command(machine.path("/build-script.exe"));
        script.env("TARGET", format!("{arch}-pc-windows-msvc")).env("OUT_DIR", machine.path(arch));
        script
            .env("CUDASCOUT_TOOLKIT", machine.path("/cuda"))
            .env("CUDASCOUT_DIR", machine.path("/data"));
        let printed = machine.unroot(Run::ok(&mut script));
        assert_says(&printed, &format!("cargo::rustc-link-search=native=/cuda/lib/{folder}\n"));
        assert_says(
            &printed,
            "cargo::rustc-link-lib=dylib=cudart\ncargo::rustc-link-lib=dylib=cuda\n",
        );
        assert!(!printed.contains(&format!("/{other}\n")), "{printed}");
    }
}

#[test]
fn run_adds_what_a_developer_shell_would() {
    let machine = machine();
    let mut run = machine.command(CUDASCOUT);
    let printed = Run::ok(run.args(["run", "--", "cmd", "/c", "echo %PATH%+ %INCLUDE%+ %LIB%+"]));
    let printed = machine.unroot(printed).to_lowercase();
    for folder in
        ["14.40/bin/hostx64/x64", "14.40/include", "14.40/lib/x64", "sdk/include/10.0.1/ucrt"]
    {
        assert_says(&printed, folder);
    }
}
