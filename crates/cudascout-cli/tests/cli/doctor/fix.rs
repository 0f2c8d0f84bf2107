//! What `doctor --fix` runs, and when it runs nothing. The package managers are fakes that only
//! record their arguments.

use std::process::Command;

use cudascout_testkit::{Machine, Run, assert_says, fleet};

use crate::doctor::doctor;
use crate::doctor::packages::{PIP, SITE, causes, cupy, package, venv};
use crate::{CUDASCOUT, json, run};

/// Adds a script at `program` that appends its arguments to `/notes`, and then runs the shell code
/// `then`.
fn noting(machine: Machine, program: &str, then: &str) -> Machine {
    let body = format!("echo \"$*\" >> '{}'; {then}", machine.path("/notes").display());
    machine.script(program, &body)
}

fn notes(machine: &Machine) -> String {
    machine.unroot(std::fs::read_to_string(machine.path("/notes")).unwrap_or_default())
}

#[test]
fn it_changes_nothing_without_a_terminal_or_yes() {
    let machine = noting(cupy(venv(), 12), "/venv/bin/python3", "");
    let asked = run(&machine, "doctor --quick --fix");
    assert_says(&asked.stderr, &format!("the plan:\n  {PIP} install 'cupy-cuda12x[ctk]'"));
    assert_says(&asked.stderr, "nothing was changed");
    assert_eq!((asked.status, notes(&machine)), (Some(1), String::new()));
}

#[test]
fn at_a_terminal_it_asks() {
    const TYPE: &str = "import os, subprocess, sys; keys, terminal = os.openpty(); \
        os.write(keys, sys.argv[1].encode()); subprocess.run(sys.argv[2:], stdin=terminal, timeout=60)";
    for (answer, noted) in [("n\n", ""), ("\n", ""), (" Y\n", "-m pip install cupy-cuda12x[ctk]\n")]
    {
        let machine = noting(cupy(venv(), 12), "/venv/bin/python3", "");
        let ours = machine.command(CUDASCOUT);
        let mut terminal = Command::new("/usr/bin/python3");
        terminal.env_clear().envs(ours.get_envs().filter_map(|(name, value)| Some((name, value?))));
        terminal
            .args(["-c", TYPE, answer, CUDASCOUT])
            .args(ours.get_args())
            .args(["doctor", "--quick", "--fix"]);
        assert_says(Run::of(&mut terminal).stderr, "Run it? [y/N]");
        assert_eq!(notes(&machine), noted, "{answer:?}");
    }
}

#[test]
fn it_installs_with_one_command_and_checks_again() {
    let machine = package(
        cupy(venv(), 12),
        "xgboost-3.2.0",
        &[],
        &["nvidia-nccl-cu12>=2; platform_system == 'Linux'"],
    );
    let machine = (machine.wheels("/new", "12.9"))
        .wheel("/new", "nvidia_nccl_cu12-2.28.3", "nvidia/nccl", "lib/libnccl.so.2")
        .wheel(
            "/new",
            "nvidia_cublas_cu12-12.9.1.4",
            "nvidia/cublas",
            "lib/libcublas.so.12 lib/libcublasLt.so.12",
        );
    let install = format!(
        "/bin/cp -r '{}'/. '{}'",
        machine.path("/new").display(),
        machine.path(SITE).display()
    );
    let machine = noting(machine, "/venv/bin/python3", &install);
    let fixed = run(&machine, "doctor --quick --fix --yes --json");
    assert_eq!(notes(&machine), "-m pip install cupy-cuda12x[ctk] nvidia-nccl-cu12>=2\n");
    assert_eq!((fixed.status, &json(&fixed)["verdict"]["uses_gpu"]), (Some(0), &"yes".into()));
    assert_eq!(json(&fixed)["applied"][0]["action"], "install");
}

#[test]
fn a_step_that_fails_tells_what_was_done() {
    let machine =
        noting(cupy(venv(), 13), "/venv/bin/python3", "[ $3 = uninstall -o \"$6\" = --dry-run ]");
    let failed = run(&machine, "doctor --quick --fix --yes --gpu V100");
    assert_says(&failed.stderr, "install 'cupy-cuda12x[ctk]'` failed: exit status: 1");
    assert_says(
        &failed.stderr,
        &format!("done before the failed command: `{PIP} uninstall -y cupy-cuda13x`"),
    );
    assert_eq!(failed.status, Some(1));
}

#[test]
fn nothing_is_removed_if_its_replacement_cannot_be_had() {
    let machine = noting(cupy(venv(), 13), "/venv/bin/python3", "[ $3 = uninstall ]");
    assert_says(
        run(&machine, "doctor --quick --fix --yes --gpu V100").stderr,
        "nothing was changed",
    );
    assert!(!notes(&machine).contains("uninstall"));
}

#[test]
fn it_leaves_a_system_python_alone() {
    let machine = cupy(venv(), 12)
        .without("/venv/pyvenv.cfg")
        .var("VIRTUAL_ENV", "")
        .var("PATH", "/venv/bin");
    let machine = noting(machine, "/venv/bin/python3", "");
    assert_says(
        run(&machine, "doctor --quick --fix --yes").stderr,
        "does not change a system Python",
    );
    assert_eq!(notes(&machine), "");
}

#[test]
fn only_plain_requirements_reach_the_command() {
    let requires = [
        "nvidia-nccl-cu12 @ https://example.org/x.whl",
        "nvidia-cublas-cu12>=12 --pre",
        "nvidia-cufft-cu12",
    ];
    let checked = doctor(&package(venv(), "odd-1.0", &[], &requires));
    assert_eq!(
        causes(&checked),
        [format!("error library-missing: {PIP} install nvidia-cufft-cu12")]
    );
}

#[test]
fn each_environment_is_mended_by_its_own_tool() {
    let needing_cufft = |prefix: &str| {
        let site = Machine::site(prefix);
        (fleet::RTX_4090
            .install_on(Machine::linux())
            .venv(prefix)
            .wheel(&site, "app-1.0", "app", "fft.so"))
        .lib(&format!("{site}/app/fft.so"), &["libcufft.so.11"])
        .var("VIRTUAL_ENV", prefix)
    };
    let of_uv =
        |prefix: &str| needing_cufft(prefix).file(&format!("{prefix}/pyvenv.cfg"), "uv = 0.13\n");
    let of_conda = |prefix| needing_cufft(prefix).conda(prefix, "12.6").var("CONDA_PREFIX", prefix);
    let overlay = of_uv("/cache/tmp");
    let settings =
        format!("uv = 0.13\nextends-environment = {}\n", overlay.path("/p/.venv").display());
    for (machine, command) in [
        (of_uv("/p/.venv"), "uv pip install --python /p/.venv nvidia-cufft-cu12"),
        (of_uv("/p/.venv").files("/p", "uv.lock"), "uv add --project /p nvidia-cufft-cu12"),
        (
            overlay
                .file("/cache/tmp/pyvenv.cfg", settings)
                .file("/p/.venv/pyvenv.cfg", "uv = 0.13\n"),
            "uv pip install --python /p/.venv nvidia-cufft-cu12",
        ),
        (of_conda("/env"), "conda install -p /env -c conda-forge libcufft cuda-version=12"),
        (of_conda("/p/.pixi/envs/default"), "pixi add --manifest-path /p libcufft cuda-version=12"),
        (
            needing_cufft("/p/.pixi/envs/default").folder("/p/.pixi/envs/default/conda-meta"),
            "pixi add --manifest-path /p --pypi nvidia-cufft-cu12",
        ),
    ] {
        let (program, arguments) = command.split_once(' ').unwrap();
        let machine = noting(machine, &format!("/tools/{program}"), "").var("PATH", "/tools");
        run(&machine, "doctor --quick --fix --yes");
        assert_eq!(notes(&machine).trim().trim_end_matches(" --yes"), arguments, "{program}");
    }
}
