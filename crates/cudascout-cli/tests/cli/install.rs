//! `install` and `uninstall`.

use std::fs;

use cudascout_testkit::{Machine, assert_says};

use crate::{json, run};

/// A machine whose `uv` logs its requirements, and "downloads" the wheels of one release.
pub fn with_index(release: &str) -> Machine {
    let machine = Machine::linux().wheels("/index", release).file(
        &format!("/index/cuda_toolkit-{release}.2.dist-info/METADATA"),
        ["nvcc", "nvvm", "crt", "cudart", "cccl", "nvrtc", "cublas"]
            .map(|extra| format!("Provides-Extra: {extra}\n"))
            .concat(),
    );
    let root = machine.root().display();
    let uv = format!(
        "PATH=/usr/bin:/bin; while [ $1 != --target ]; do shift; done; to=$2; shift 2; echo \"$@\" >> {root}/log\n\
         mkdir -p \"$to\"; cp -r {root}/index/. \"$to\"; [ ! -e {root}/sabotage ] || . {root}/sabotage"
    );
    machine.script("/bin/uv", &uv).var("PATH", "/bin")
}

pub fn log(machine: &Machine) -> Vec<String> {
    fs::read_to_string(machine.path("/log"))
        .unwrap_or_default()
        .lines()
        .map(str::to_owned)
        .collect()
}

#[test]
fn an_installed_toolkit_is_found_until_it_is_uninstalled() {
    let machine = with_index("13.0");
    let installed = run(&machine, "install cu130");
    assert_eq!(installed.stdout, "/data/toolkits-v1/13.0\n");
    assert_says(installed.stderr, "https://docs.nvidia.com/cuda/eula/");
    assert_eq!(log(&machine), ["cuda-toolkit[cccl,crt,cudart,nvcc,nvrtc,nvvm]==13.0.*"]);
    assert_eq!(json(&run(&machine, "find tool nvcc --json"))["source"], "managed");

    assert_says(run(&machine, "uninstall 13.0.1").stderr, "installed: 13.0.2");
    assert_eq!(run(&machine, "uninstall 13").status, Some(0));
    assert_eq!(run(&machine, "find tool nvcc").status, Some(1));
}

#[test]
fn with_no_version_it_matches_the_toolkit_else_the_driver_else_is_the_newest() {
    let driver = |machine: Machine| machine.files("/usr/lib64", "libcuda.so.590.44.01");
    for (machine, pin) in [
        (driver(with_index("13.2").runtime("/opt/cuda", "13.2")), "]==13.2.*"),
        (
            driver(with_index("13.1")).link("/usr/lib64/libcuda.so.1", "libcuda.so.590.44.01"),
            "]==13.1.*",
        ),
        (with_index("13.5"), "]"),
    ] {
        assert_eq!(run(&machine, "install").status, Some(0));
        assert!(log(&machine)[0].ends_with(pin), "{:?}", log(&machine));
    }
}

#[test]
fn a_second_install_adds_only_what_is_missing_from_the_same_release() {
    let machine = with_index("13.0");
    for arguments in
        ["install 13.0", "install", "install 13 --with cuBLAS,nvrtc,cudnn", "install --with cublas"]
    {
        assert_eq!(run(&machine, arguments).status, Some(0));
    }
    assert_eq!(log(&machine)[1..], ["nvidia-cudnn-cu13 cuda-toolkit[cublas]==13.0.2"]);
    assert_eq!(json(&run(&machine, "list --json"))["installations"].as_array().unwrap().len(), 1);
}

#[test]
fn a_failed_or_killed_install_shows_nothing_and_the_next_one_tidies_up() {
    let mut machine = with_index("13.0");
    for sabotage in ["exit 3", "kill -9 $PPID"] {
        machine = machine.file("/sabotage", sabotage);
        assert_ne!(run(&machine, "install").status, Some(0));
        assert_eq!(json(&run(&machine, "list --json"))["installations"], serde_json::json!([]));
    }
    let machine = machine.without("/sabotage");
    assert_eq!(run(&machine, "install").status, Some(0));
    assert_eq!(
        fs::read_dir(machine.path("/data/toolkits-v1")).unwrap().count(),
        [".lock", "13.0"].len()
    );
}

#[test]
fn cuda_12_says_that_it_has_no_nvcc() {
    let said = run(&with_index("12.4"), "install 12.4").stderr;
    assert_says(
        said,
        "CUDA 12 wheels have no nvcc; add it: conda install -c conda-forge cuda-nvcc cuda-version=12.4",
    );
}

#[test]
fn what_cannot_be_installed_is_named() {
    for (arguments, status, words) in [
        ("install latest", 2, "`latest` is not a CUDA version"),
        ("install --with cublass", 2, "did you mean `cublas`?"),
        ("install --with nvprof", 1, "the wheels of CUDA 13.0.2 have no nvprof"),
        ("install --target aarch64-linux", 2, "cannot be installed on"),
    ] {
        let refused = run(&with_index("13.0"), arguments);
        assert_eq!(refused.status, Some(status), "{arguments}");
        assert_says(refused.stderr, words);
    }
    assert_says(run(&Machine::linux(), "install").stderr, "neither uv nor a Python with pip");
}

mod pip {
    use cudascout_testkit::{Run, fixtures};

    use crate::build_systems::Workbench;

    #[test]
    #[ignore = "fetches wheels"]
    fn pip_installs_a_toolkit_that_compiles_and_uv_adds_to_it() {
        let bench = Workbench::new(&[]);
        Run::ok(&mut bench.cudascout("install 13.0.2"));
        let with_uv =
            std::env::join_paths([fixtures::UV.prefix().join("bin"), "/usr/bin".into()]).unwrap();
        Run::ok(bench.cudascout("install --with nvfatbin").env("PATH", with_uv));
        assert_eq!(
            bench.shell("", "nvcc version.cu -lnvfatbin; ./a.out"),
            "runtime 13000, headers 13000"
        );
    }
}
