//! Tests that the search finds the same wheels that the Python interpreter would import.

use cudascout_testkit::{Machine, assert_says};

/// Returns a machine with a Python in `/py`, and wheels in the per-user `site-packages`.
fn with_user_wheels() -> Machine {
    Machine::linux()
        .files("/py", "bin/python3")
        .folder(&Machine::site("/py"))
        .wheels(&Machine::site("/home/me/.local"), "12.4")
        .var("HOME", "/home/me")
        .var("PATH", "/py/bin")
}

#[test]
fn a_named_python_beats_the_activated_one() {
    let machine = Machine::linux()
        .active_wheels("13.0")
        .venv("/other")
        .wheels(&Machine::site("/other"), "12.4");
    for named in ["/other", "/other/bin", "/other/bin/python3"] {
        assert_eq!(
            machine.anchor_of(machine.request().python(machine.path(named))),
            "wheels /other 12.4"
        );
    }
    assert_eq!(machine.var("CUDASCOUT_PYTHON", "/other").anchor(), "wheels /other 12.4");
}

#[test]
fn pythonpath_counts_and_comes_first() {
    let machine = Machine::linux()
        .active_wheels("12.8")
        .wheels("/deps", "12.4")
        .var("PYTHONPATH", "/nothing:/deps");
    assert_eq!(machine.anchor(), "wheels /deps 12.4");
    assert_eq!(machine.found("lib cudart").via(), "PYTHONPATH");
}

#[test]
fn the_user_site_counts_where_the_interpreter_would_use_it() {
    assert_says(with_user_wheels().anchor(), "wheels /home/me/.local/");
    assert_says(
        with_user_wheels().var("PYTHONNOUSERSITE", "1").miss("lib cudart"),
        "no CUDA was found",
    );
    let in_venv = with_user_wheels().venv("/venv").var("VIRTUAL_ENV", "/venv");
    assert_says(
        in_venv.miss("lib cudart"),
        "/venv/lib/python3.12/site-packages: has none of NVIDIA's wheels",
    );
}

#[test]
fn a_venv_sees_its_base_only_when_made_so() {
    let machine = Machine::linux()
        .wheels(&Machine::site("/py"), "12.4")
        .venv("/venv")
        .var("VIRTUAL_ENV", "/venv");
    let settings = |sees| {
        let home = machine.path("/py/bin");
        format!("\u{feff}home = {}\r\ninclude-system-site-packages = {sees}\r\n", home.display())
    };
    let (blind, seeing) = (settings(false), settings(true));
    let machine = machine.file("/venv/pyvenv.cfg", blind);
    assert_says(machine.miss("lib cudart"), "no CUDA was found");
    assert_eq!(machine.file("/venv/pyvenv.cfg", seeing).anchor(), "wheels /py 12.4");
}

#[test]
#[cfg(unix)]
fn debians_python_has_its_own_version_of_dist_packages() {
    let machine = Machine::linux()
        .script("/usr/bin/python3.11", "")
        .link("/usr/bin/python3", "python3.11")
        .folder("/usr/lib/python3.11")
        .folder("/usr/lib/python3.12")
        .wheels("/usr/local/lib/python3.11/dist-packages", "12.4")
        .wheels("/usr/local/lib/python3.12/dist-packages", "12.8")
        .var("PATH", "/usr/bin");
    assert_eq!(machine.anchor(), "wheels /usr 12.4");
}

#[test]
fn pyenvs_shims_lead_to_the_chosen_version() {
    let machine = Machine::linux()
        .files("/pyenv", "shims/python3")
        .wheels(&Machine::site("/pyenv/versions/3.12.9"), "12.1")
        .wheels(&Machine::site("/pyenv/versions/3.12.10"), "12.2")
        .wheels(&Machine::site("/pyenv/versions/ml"), "12.3")
        .file("/pyenv/version", "3.12.9\n")
        .var("PATH", "/pyenv/shims");
    assert_eq!(machine.anchor(), "wheels /pyenv/versions/3.12.9 12.1");
    let machine = machine.file("/app/.python-version", "3.12\r\n").var("PWD", "/app/src");
    assert_eq!(machine.anchor(), "wheels /pyenv/versions/3.12.10 12.2");
    let machine = machine.var("PYENV_VERSION", "ml");
    assert_eq!(machine.anchor(), "wheels /pyenv/versions/ml 12.3");
    assert_says(
        machine.var("PYENV_VERSION", "../versions/ml").miss("lib cudart"),
        "no CUDA was found",
    );
}

#[test]
fn an_unactivated_conda_environment_is_found_by_its_interpreter() {
    let machine = Machine::linux()
        .conda("/env", "12.6")
        .files("/env", "bin/python3")
        .folder(&Machine::site("/env"));
    assert_eq!(
        machine.anchor_of(machine.request().python(machine.path("/env/bin/python3"))),
        "conda /env 12.6"
    );
}

#[test]
fn wheels_in_a_conda_environment_come_before_its_packages() {
    let machine = Machine::linux()
        .conda("/env", "12.6")
        .wheels(&Machine::site("/env"), "12.4")
        .var("CONDA_PREFIX", "/env");
    assert_eq!(machine.anchor(), "wheels /env 12.4");
    assert_eq!(machine.find("tool nvcc"), "/env/bin/nvcc");
}

#[test]
fn the_user_site_on_windows() {
    let site = "/AppData/Python/Python312/site-packages";
    let machine = Machine::windows()
        .files("/Python", "python.exe python312.dll")
        .wheel(
            site,
            "nvidia_cuda_runtime_cu12-12.9.79",
            "nvidia/cuda_runtime",
            "bin/cudart64_12.dll",
        )
        .var("APPDATA", "/AppData")
        .var("Path", "/Windows;/Python");
    #[cfg(unix)]
    let machine = machine.script("/Python/python.exe", "");
    assert_eq!(machine.anchor(), format!("wheels {site} 12.9"));
}
