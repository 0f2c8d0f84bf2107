//! Importing the packages, with a real Python and the mock driver.

use std::process::Command;

use cudascout_testkit::fleet::{self, mock};
use cudascout_testkit::{Machine, Run, assert_says, bare_command};

use crate::doctor::{codes, finding};
use crate::why::build;
use crate::{CUDASCOUT, json};

/// A real environment in `/project/.venv`, with a package `gpu` that links the driver.
struct Environment {
    machine: Machine,
    site: String,
}

impl Environment {
    fn new(code: &str) -> Self {
        let host = fleet::RTX_4090;
        let machine =
            Machine::linux().file("/driver/libcuda.so.1", mock::library(&host.driver, host.gpus));
        Run::ok(
            Command::new("python3")
                .args(["-m", "venv", "--without-pip"])
                .arg(machine.path("/project/.venv")),
        );
        let python = std::fs::read_dir(machine.path("/project/.venv/lib"))
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .file_name();
        let site = format!("/project/.venv/lib/{}/site-packages", python.display());
        let machine = machine
            .wheel(&site, "gpu-1.0", "gpu", "__init__.py core.so")
            .file(&format!("{site}/gpu/__init__.py"), code);
        build(&machine, &format!("{site}/gpu/core.so"), "", "/driver/libcuda.so.1");
        Self { machine, site }
    }

    /// Returns a `cudascout` command with these arguments, to run in the project's folder.
    fn command(&self, arguments: &str) -> Command {
        let mut command = bare_command(CUDASCOUT);
        command
            .current_dir(self.machine.path("/project"))
            .env("LD_LIBRARY_PATH", self.machine.path("/driver"));
        command.env("CUDASCOUT_DIR", self.machine.path("/data")).args(arguments.split(' '));
        command
    }

    fn doctor(&self) -> Run {
        Run::of(
            self.command("doctor --json").env("VIRTUAL_ENV", self.machine.path("/project/.venv")),
        )
    }
}

#[test]
fn an_import_that_works_is_a_proof_and_takes_nothing_from_the_current_directory() {
    let mut environment = Environment::new("import colorsys, os; assert not os.listdir()");
    environment.machine = environment.machine.file("/project/colorsys.py", "raise SystemExit(1)");
    let checked = environment.doctor();
    assert_eq!(codes(&checked), "");
    assert_says(&json(&checked)["proved"], "Python imports gpu");
}

#[test]
fn each_way_for_an_import_to_fail_is_explained() {
    for (code, expected, expected_text) in [
        (
            "import ctypes; ctypes.CDLL('libabsent.so.3')",
            "library-missing",
            "needs libabsent.so.3, which is not on this machine",
        ),
        (
            "import ctypes; ctypes.CDLL('libnvidia-encode.so.1')",
            "library-missing",
            "this library is part of the driver",
        ),
        ("import ctypes; ctypes.CDLL('libcufft.so.12')", "library-missing", "cufft"),
        ("import einops", "package-missing", "install the package that has the module einops"),
        (
            "raise RuntimeError('this needs\\n  numpy<2')",
            "import-failed",
            "fails with RuntimeError: this needs numpy<2",
        ),
        ("import gpu.absent", "import-failed", "No module named 'gpu.absent'"),
        ("import os; os.abort()", "import-failed", "crashes Python"),
    ] {
        let checked = Environment::new(code).doctor();
        assert_eq!(codes(&checked), format!("error {expected}"), "{code}");
        assert_says(checked.stdout, expected_text);
    }
}

#[test]
fn an_import_settles_whether_a_library_is_within_reach() {
    const LOAD_CORE: &str =
        "import ctypes, os; ctypes.CDLL(os.path.dirname(__file__) + '/core.so')";
    for (first, expected) in [("import helper\n", ""), ("", "error library-unreachable")] {
        let Environment { machine, site } = Environment::new(&format!("{first}{LOAD_CORE}"));
        let runtime = format!("{site}/nvidia/cuda_runtime/lib/libcudart.so.12");
        let machine = machine.wheel(
            &site,
            "nvidia_cuda_runtime_cu12-12.9.79",
            "nvidia/cuda_runtime",
            "lib/libcudart.so.12",
        );
        build(&machine, &runtime, "", "");
        build(&machine, &format!("{site}/gpu/core.so"), "", &runtime);
        let helper = format!("import ctypes; ctypes.CDLL({:?})", machine.path(&runtime));
        let environment =
            Environment { machine: machine.file(&format!("{site}/helper.py"), helper), site };

        let quick = Run::of(&mut environment.command("doctor --quick --json --python .venv"));
        assert_eq!(codes(&quick), "warning library-unreachable");
        assert_eq!(codes(&environment.doctor()), expected);
        if !expected.is_empty() {
            assert_eq!(finding(&environment.doctor(), "library-unreachable").1, "cudascout attach");
            let fixed =
                Run::of(&mut environment.command("doctor --fix --yes --json --python .venv"));
            assert_eq!(codes(&fixed), "", "{fixed:?}");
            assert_says(&json(&fixed)["proved"], "Python imports gpu");
        }
    }
}

#[test]
fn an_environment_that_only_a_project_file_names_is_never_run() {
    let mut environment = Environment::new("");
    let mark = environment.machine.path("/was-run");
    let code = format!("import os; open({mark:?}, 'w')\n");
    environment.machine =
        (environment.machine.file(&format!("{}/run.pth", environment.site), code))
            .file("/project/cudascout.toml", "python = \".venv\"\n");
    let nvrtc = format!("{}/nvidia/cuda_nvrtc/lib/libnvrtc.so.12", environment.site);
    let marks_when_loaded = format!(
        "int creat(const char *, int); __attribute__((constructor)) void f(void) {{ creat({mark:?}, 0600); }}"
    );
    build(&environment.machine, &nvrtc, &marks_when_loaded, "");
    let checked = Run::of(&mut environment.command("doctor --json"));
    assert_says(&checked.stdout, "no compiler was tried");
    assert_says(&json(&checked)["unchecked"], "importing the packages (activate their environment");
    // `cudascout run` passes the project file's environment on in this variable, so the variable
    // must not make that environment trusted.
    Run::of(
        environment
            .command("doctor")
            .env("CUDASCOUT_PYTHON", environment.machine.path("/project/.venv")),
    );
    Run::of(&mut environment.command("doctor --quick --python .venv"));
    assert!(!mark.exists());
    environment.doctor();
    assert!(mark.exists());
}

#[test]
fn a_stray_package_in_a_wheel_is_not_imported_and_a_module_that_is_allowed_to_fail_is_no_error() {
    let Environment { machine, site } =
        Environment::new("try:\n    from . import extra\nexcept ImportError:\n    pass\n");
    let record = "gpu/__init__.py,,\ngpu/core.so,,\ngpu/extra.abi3.so,,\nhopper/__init__.py,,\n";
    let machine = machine
        .file(&format!("{site}/gpu-1.0.dist-info/RECORD"), record)
        .file(&format!("{site}/hopper/__init__.py"), "import absent");
    let source = "char large[99999] = {1}; void gone(void); void go(void) { gone(); }";
    build(&machine, &format!("{site}/gpu/extra.abi3.so"), source, "/driver/libcuda.so.1");
    assert_eq!(codes(&Environment { machine, site }.doctor()), "warning symbol-missing");
}

#[test]
fn an_environment_whose_python_is_gone_is_named() {
    let Environment { machine, site } = Environment::new("");
    let machine =
        machine.without("/project/.venv/bin/python3").link("/project/.venv/bin/python3", "gone");
    assert_eq!(codes(&Environment { machine, site }.doctor()), "error file-damaged");
}
