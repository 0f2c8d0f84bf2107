//! The command on Windows. `cargo xtask test --full` runs these under Wine.

#![cfg(windows)]

mod msvc;

use cudascout_testkit::{Machine, Run, assert_says, bare_command, files_below, fleet, write};

const CUDASCOUT: &str = env!("CARGO_BIN_EXE_cudascout");

fn machine() -> Machine {
    Machine::windows().windows_toolkit("/my cuda", "13.0").var("cuda_Path", "/my cuda\\")
}

#[test]
fn a_home_needs_no_symbolic_link_and_follows_an_upgrade() {
    let machine = machine();
    let home = std::path::PathBuf::from(Run::ok(machine.command(CUDASCOUT).arg("home")));
    for file in
        ["bin/nvcc.exe", "bin/cudart64_13.dll", "lib/x64/cuda.lib", "include/crt/host_config.h"]
    {
        assert!(home.join(file).is_file(), "{file}");
    }
    assert!(!files_below(&home).iter().any(|file| file.is_symlink()));

    let header = "/my cuda/include/crt/host_config.h";
    let machine = machine.without(header).file(header, "upgraded");
    Run::ok(machine.command(CUDASCOUT).arg("home"));
    assert_eq!(
        std::fs::read_to_string(home.join("include/crt/host_config.h")).unwrap(),
        "upgraded"
    );
}

#[test]
fn run_keeps_the_users_path_in_any_letter_case_and_ends_as_its_command_does() {
    let machine = machine().var("pAtH", "/mine");
    let mut run = machine.command(CUDASCOUT);
    let run = Run::of(run.args(["run", "--", "cmd", "/c", "echo %PATH% & exit 300"]));
    assert_eq!(run.status, Some(300), "{run:?}");
    assert_says(machine.unroot(run.stdout), "/bin;/mine");
}

#[test]
fn run_finds_a_script_as_a_shell_does() {
    let machine = machine().file("/mine/tool.cmd", "@echo got %1").var("PATH", "/mine");
    assert_eq!(Run::ok(machine.command(CUDASCOUT).args(["run", "--", "tool", "word"])), "got word");
}

#[test]
fn a_fix_is_for_powershell_and_an_interpreter_needs_no_extension() {
    let machine =
        Machine::windows().file("/my venv/pyvenv.cfg", "").files("/my venv", "Scripts/python.exe");
    let machine = machine.wheel(
        "/my venv/Lib/site-packages",
        "nvidia_cuda_runtime-13.0.96",
        "nvidia/cu13",
        "bin/cudart64_13.dll",
    );
    let machine = machine.without("/my venv/Lib/site-packages/nvidia/cu13/bin/cudart64_13.dll");
    let mut doctor = machine.command(CUDASCOUT);
    doctor.args(["doctor", "--quick", "--python"]).arg(machine.path("/my venv/Scripts/python"));
    assert_says(
        machine.unroot(Run::of(&mut doctor).stdout),
        "fix: & '/my venv/Scripts/python.exe' -m pip install",
    );
}

#[test]
fn fixes_for_variables_are_powershell_too() {
    let stale = machine()
        .var("CUDA_HOME", "/gone")
        .windows_toolkit("/other", "12.8")
        .var("CUDA_ROOT", "/other");
    let said = Run::of(stale.command(CUDASCOUT).args(["doctor", "--quick"])).stdout;
    assert_says(&said, "fix: $env:CUDA_HOME = $null\n");
    assert_says(&said, "fix: cudascout env | Out-String | Invoke-Expression\n");
}

#[test]
fn cmd_runs_its_script_and_powershells_is_the_default() {
    let machine = machine();
    let home = Run::ok(machine.command(CUDASCOUT).arg("home"));
    let script = Run::ok(machine.command(CUDASCOUT).args(["env", "--shell", "cmd"]));
    write(machine.path("/set.bat"), format!("@echo off\n{script}\necho %CUDA_HOME%\n"));
    assert_eq!(Run::ok(bare_command("cmd").arg("/c").arg(machine.path("/set.bat"))), home);
    assert_says(
        Run::ok(machine.command(CUDASCOUT).arg("env")),
        &format!("$env:CUDA_PATH = '{home}';"),
    );
}

mod pip {
    use cudascout_testkit::fixtures::{self, Fixture, WINDOWS_12, WINDOWS_13};
    use cudascout_testkit::scratch;

    use super::*;

    fn cudascout(wheels: &Fixture, arguments: &str) -> String {
        let (mut command, data) = (bare_command(CUDASCOUT), scratch());
        command.env(wheels.variable(), wheels.prefix()).env("CUDASCOUT_DIR", data.path());
        Run::ok(command.arg("--sysroot").arg(fixtures::empty()).args(arguments.split(' ')))
    }

    fn command(wheels: &Fixture, machine: &Machine, arguments: &str) -> std::process::Command {
        let mut command = machine.command(CUDASCOUT);
        command.env(wheels.variable(), wheels.prefix()).args(arguments.split(' '));
        command
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn each_release_gets_its_verdict_from_the_driver_itself() {
        let old = fleet::WINDOWS.with_driver("560.94", 12060);
        for (host, wheels, verdict) in [
            (fleet::WINDOWS, &WINDOWS_12, "no errors, no warnings"),
            (fleet::WINDOWS, &WINDOWS_13, "no errors, no warnings"),
            (old, &WINDOWS_12, "warning[driver-too-old] CUDA 12.9 writes PTX"),
            (old, &WINDOWS_13, "error[driver-too-old] the selected toolkit is for CUDA 13"),
        ] {
            let checked = Run::of(&mut command(wheels, &host.machine(), "doctor --quick")).stdout;
            assert_says(&checked, &format!("  {} (CUDA", host.driver.version));
            assert_says(&checked, verdict);
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn real_wheels_are_listed_found_and_loaded_and_nvrtc_compiles_a_kernel() {
        for (wheels, release, cudart, builtins) in [
            (&WINDOWS_12, "12.9", r"cuda_runtime\bin\cudart64_12.dll", "nvrtc-builtins64_129.dll"),
            (&WINDOWS_13, "13.0", r"cu13\bin\x86_64\cudart64_13.dll", "nvrtc-builtins64_130.dll"),
        ] {
            assert_says(cudascout(wheels, "list"), &format!("*  {release}  wheels"));
            assert!(cudascout(wheels, "find lib cudart").ends_with(cudart));
            assert!(cudascout(wheels, "find header nvrtc").ends_with(r"\include"));
            let loaded = cudascout(wheels, "load cudart nvrtc");
            assert!(loaded.contains(cudart) && loaded.contains(builtins), "{loaded}");
            let checked = Run::of(&mut command(wheels, &fleet::WINDOWS.machine(), "doctor")).stdout;
            assert_says(&checked, "NVRTC compiles a kernel for sm_89");
            assert_says(&checked, "a kernel runs and gives the correct result");
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn real_nvcc_runs_from_a_home() {
        assert_says(cudascout(&WINDOWS_13, "run -- nvcc --version"), "V13.0.88");
    }
}
