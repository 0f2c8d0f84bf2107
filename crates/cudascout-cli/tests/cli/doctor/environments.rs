//! Which Python environment `doctor` checks, and what `--report` says about it.

use cudascout_testkit::{Machine, Run, assert_says, bare_command, fleet};

use crate::doctor::{codes, doctor, finding};
use crate::{CUDASCOUT, json, run};

#[test]
fn the_environment_of_uvx_is_passed_over_on_the_path() {
    let machine = (Machine::linux()
        .venv("/cache/archive-v0/x")
        .venv("/project")
        .wheels(&Machine::site("/project"), "12.9"))
    .var("PATH", "/cache/archive-v0/x/bin:/project/bin");
    assert_eq!(json(&doctor(&machine))["python"]["prefix"], "/project");
}

#[test]
fn a_projects_environment_that_is_not_active_is_named() {
    let machine = Machine::linux().venv("/project/.venv");
    let ask = |arguments: &[&str]| {
        let mut command = bare_command(CUDASCOUT);
        Run::of(
            command
                .current_dir(machine.path("/project"))
                .args(["doctor", "--quick", "--json"])
                .args(arguments),
        )
    };
    let (message, fix) = finding(&ask(&[]), "environment-unchecked");
    assert_says(message, ".venv is not active, and was not checked");
    assert_eq!(fix, "cudascout doctor --python .venv");
    assert!(!codes(&ask(&[])).contains("toolkit-missing"));
    assert!(!ask(&["--python", ".venv"]).stdout.contains("environment-unchecked"));
}

#[test]
fn a_compiler_of_another_major_than_the_packages_is_not_taken_in_silence() {
    let machine = Machine::linux().active_wheels("12.9").toolkit("/opt/cuda", "13.2");
    assert_says(
        run(&machine, "env --need nvcc").stderr,
        "the packages in /venv are for CUDA 12, but the selected toolkit is 13.2",
    );
    assert!(!run(&machine, "env").stderr.contains("the packages in"));
}

#[test]
fn a_report_has_the_facts_and_nothing_personal() {
    let machine = (fleet::RTX_4090.install_on(Machine::linux()).venv("/home/ada/env"))
        .wheels(&Machine::site("/home/ada/env"), "12.9")
        .file("/proc/sys/kernel/hostname", "lab7.example.org\n")
        .var("HOME", "/home/ada/")
        .var("USER", "ada")
        .var("VIRTUAL_ENV", "/home/ada/env")
        .var("CUDA_HOME", "/scratch/lab7/Ada_2/```")
        .var("PIP_INDEX_URL", "https://ada:secret@example.org/simple");
    let report = run(&machine, "doctor --quick --report").stdout;
    for expected_text in [
        "### Checkup",
        "~/env (pip)",
        "RTX 4090",
        "580.105.08",
        "nvidia-cuda-nvrtc-cu12 12.9.99",
        "/scratch/<host>/<user>_2",
        "````text",
    ] {
        assert_says(&report, expected_text);
    }
    ["ada", "lab7", "secret"]
        .iter()
        .for_each(|word| assert!(!report.contains(word), "{word} in {report}"));
}
