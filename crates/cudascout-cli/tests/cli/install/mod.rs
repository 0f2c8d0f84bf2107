//! `install` and `uninstall`.

pub mod attach;
pub mod github_action;
pub mod gpus;
mod output;
pub mod real;
pub mod store;
pub mod users_files;

use std::fs;

use cudascout_testkit::{Machine, assert_says};

use crate::{json, run};

/// Returns a machine with a fake `uv`, which logs its requirements and "downloads" the wheels of
/// one release. A fake `python3` plays rattler, and does that for conda's packages.
pub fn with_index(release: &str) -> Machine {
    let extras = ["nvcc", "nvvm", "crt", "cudart", "cccl", "nvrtc", "cublas", "cufft", "profiler"];
    let machine = (Machine::linux().wheels("/index", release).conda("/channel", release))
        .wheel("/index", "nvidia_cuda_cccl-1.0", "nvidia/cccl", "include/cuda/std/version")
        .wheel(
            "/index",
            &format!("nvidia_cuda_profiler_api-{release}.1"),
            "nvidia/cuda_profiler_api",
            "include/cuda_profiler_api.h",
        )
        .file(
            &format!("/index/cuda_toolkit-{release}.2.dist-info/METADATA"),
            extras.map(|extra| format!("Provides-Extra: {extra}\n")).concat(),
        );
    let root = machine.root().display();
    let uv = format!(
        r#"PATH=/usr/bin:/bin; while [ $1 != --target ]; do shift; done; to=$2; shift 2; mkdir -p "$to"
        case $* in *py-rattler*) exit;; *" -r "*) set -- $(cat "$3");; esac; echo "$@" >> {root}/log
        cp -r {root}/index/. "$to"
        for name in $(ls {root}/more 2>/dev/null); do case $* in *$name*) cp -r {root}/more/$name/. "$to";; esac; done
        [ ! -e {root}/sabotage ] || . {root}/sabotage"#
    );
    let rattler = format!(
        r#"PATH=/usr/bin:/bin; case $7 in
        solve) specs=$(cat); echo $specs >> {root}/conda-log; echo "${{specs%%[!a-z-]*}} 1 0 noarch conda 0";;
        download) read name rest; from={root}/more/$name; [ -e $from ] || from={root}/channel
            mkdir "${{10}}"; cp -r $from "${{10}}/0"; echo '[{{"depends": [], "placeholders": {{}}}}]';;
        esac"#
    );
    machine.script("/bin/uv", &uv).script("/bin/python3", &rattler).var("PATH", "/bin")
}

/// Adds a wheel to the fake index. The fake `uv` installs it when `component` is requested.
fn offering(machine: Machine, component: &str, files: &str) -> Machine {
    machine.wheel(
        &format!("/more/{component}"),
        &format!("nvidia_{component}-1.0"),
        &format!("nvidia/{component}"),
        files,
    )
}

/// Asserts that a command fails and suggests `hint`, and that it succeeds after `hint` was run.
/// Returns its standard output from that second run.
#[track_caller]
fn after_its_hint(machine: &Machine, arguments: &str, hint: &str) -> String {
    assert_says(run(machine, arguments).stderr, &format!(": cudascout {hint}\n"));
    let installed = run(machine, &hint.replace('\'', ""));
    assert_eq!(installed.status, Some(0), "{installed:?}");
    let again = run(machine, arguments);
    assert_eq!(again.status, Some(0), "{again:?}");
    again.stdout
}

fn conda_log(machine: &Machine) -> String {
    fs::read_to_string(machine.path("/conda-log")).unwrap_or_default()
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
    assert_eq!(log(&machine), ["cuda-toolkit[cccl,crt,cudart,nvcc,nvrtc,nvvm,profiler]==13.0.*"]);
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
        (with_index("13.5"), "]==13.*"),
    ] {
        assert_eq!(run(&machine, "install").status, Some(0));
        assert!(log(&machine)[0].ends_with(pin), "{:?}", log(&machine));
    }
}

#[test]
fn a_second_install_adds_only_what_is_missing_from_the_same_release() {
    let machine =
        offering(with_index("13.0"), "cublas", "lib/libcublas.so.13 lib/libcublasLt.so.13");
    let machine = offering(machine, "cudnn", "lib/libcudnn.so.9");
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
    cudascout_testkit::heed_interrupts();
    let mut machine = with_index("13.0");
    for sabotage in ["exit 3", "kill -9 $PPID", "kill -INT $PPID"] {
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
fn cuda_12_gets_its_compiler_from_conda_forge_and_the_rest_from_wheels() {
    let machine = with_index("12.4");
    assert_eq!(run(&machine, "install 12.4").status, Some(0));
    assert_eq!(log(&machine), ["cuda-toolkit[nvrtc,profiler]==12.4.*"]);
    assert_eq!(conda_log(&machine), "cuda-nvcc-impl cuda-version=12.4\n");
    // The ptxas in the wheels must not replace the one that conda installed with nvcc.
    assert_eq!(run(&machine, "find tool ptxas").stdout, "/data/toolkits-v1/12.4/2/bin/ptxas\n");
    assert_says(run(&machine, "install 12.4.2").stderr, "conda-forge's newest for this release");
}

#[test]
fn a_cuda_12_environment_gets_a_compiler_and_nothing_that_it_has() {
    let machine = with_index("12.4").active_wheels("12.4");
    assert_eq!(after_its_hint(&machine, "run -- nvcc", "install"), "");
    assert_eq!(log(&machine), ["cuda-toolkit[profiler]==12.4.*"]);
    assert_eq!(json(&run(&machine, "find lib nvrtc --json"))["source"], "wheels");
}

#[test]
fn a_whole_toolkit_needs_nothing() {
    let machine = with_index("12.4").toolkit("/opt/cuda", "12.4");
    assert_eq!(run(&machine, "install --with cublas").stdout, "/opt/cuda\n");
    assert!(log(&machine).is_empty());
}

#[test]
fn cuda_11_says_where_its_compiler_comes_from() {
    let machine = with_index("11.8");
    for arguments in ["install 11.8", "find tool nvcc"] {
        let said = run(&machine, arguments).stderr;
        assert_says(&said, "it comes with NVIDIA's own installer");
        assert!(!said.contains("conda install"), "{said}");
    }
    assert_eq!(conda_log(&machine), "");
}

#[test]
fn each_hint_names_an_install_that_helps() {
    let from_conda = |machine: Machine, package: &str, file: &str| {
        machine.files(
            &format!("/more/{package}"),
            &format!("{file} conda-meta/cuda-version-13.0-h1_3.json"),
        )
    };
    let machine = offering(with_index("13.0"), "cufft", "lib/libcufft.so.12");
    let machine = from_conda(machine, "cuda-cuobjdump", "bin/cuobjdump");
    let machine = from_conda(machine, "libcublas-static", "lib/libcublas_static.a");
    after_its_hint(&machine, "find tool nvcc --cuda 13.0", "install 13.0");
    after_its_hint(&machine, "home --need cufft", "install --with cufft");
    after_its_hint(&machine, "find tool cuobjdump", "install --with cuobjdump");
    after_its_hint(&machine, "find static cublas --cuda 13", "install 13.0 --with cublas_static");
    assert_eq!(
        conda_log(&machine),
        "cuda-cuobjdump cuda-version=13.0\nlibcublas-static cuda-version=13.0\n"
    );

    after_its_hint(&with_index("13.0"), "home", "install");
    after_its_hint(&with_index("12.4"), "home --cuda <12.5", "install --cuda '<12.5'");
    let bounded = run(&with_index("12.4"), "home --cuda 12,<12.5").stderr;
    assert_says(bounded, "cudascout install --cuda '");
    after_its_hint(
        &with_index("13.0").runtime("/opt/cuda", "12.4"),
        "home --cuda 13",
        "install 13",
    );
}

#[test]
fn a_patch_that_was_not_compared_is_said() {
    let machine = Machine::linux().toolkit("/opt/cuda", "13.0");
    assert_says(
        run(&machine, "find tool nvcc --cuda 13.0.1").stderr,
        "of 13.0.1, only 13.0 was compared",
    );
    assert_eq!(run(&machine, "find tool nvcc --cuda 13.0").stderr, "");
}

#[test]
fn doctor_sees_a_damaged_toolkit_and_install_repairs_it() {
    const NVCC_13: &str = "/data/toolkits-v1/13.0/1/nvidia/cu13/bin/nvcc";
    for (release, nvcc, is_listed) in [
        ("13.0", NVCC_13, true),
        ("13.0", NVCC_13, false),
        ("12.4", "/data/toolkits-v1/12.4/2/bin/nvcc", true),
    ] {
        let mut machine = with_index(release);
        run(&machine, &format!("install {release}"));
        if !is_listed {
            // Release 0.1.0 wrote no lists of layers, files or packages.
            machine = machine.without("/data/toolkits-v1/13.0/cudascout-layers");
            machine = ["contents", "packages"].iter().fold(machine, |machine, name| {
                machine.without(&format!("/data/toolkits-v1/13.0/1/cudascout-{name}"))
            });
        }
        let machine = machine.without(nvcc).file(&format!("{nvcc}.mine"), "");
        let (message, fix) =
            crate::doctor::finding(&run(&machine, "doctor --quick --json"), "file-damaged");
        assert_says(message, "gone or changed: nvcc");
        assert_eq!(fix, format!("cudascout install {release}"));

        assert_says(
            run(&machine, &format!("install {release}")).stderr,
            &format!("repaired {nvcc}"),
        );
        assert_eq!(run(&machine, "find tool nvcc").stdout.trim_end(), nvcc);
        assert!(machine.path(&format!("{nvcc}.mine")).exists());
    }
}

#[test]
fn what_cannot_be_installed_is_named() {
    for (arguments, status, expected_text) in [
        ("install latest", 2, "`latest` is not a CUDA version"),
        ("install --with cublass", 2, "did you mean `cublas`?"),
        ("install --with npp", 1, "the wheels of CUDA 13.0.2 have no npp"),
        (
            "install --with cublas_static",
            1,
            "the downloaded packages should contain cublas_static, but do not",
        ),
        ("install --with nvcudla", 1, "it comes with NVIDIA's driver"),
        ("install --with nsys", 1, "it comes with NVIDIA's own installer"),
        ("install --with cudnn==9", 2, "cudascout add 'cudnn==9'"),
        ("install --download-only", 2, "needs a version"),
        ("install 13.0 --offline", 1, "offline mode forbids using the network"),
        ("remove cublas", 1, "`remove` needs a project"),
        ("pin 31.0", 2, "there is no CUDA 31.0"),
        ("pin 13 --arch 860", 2, "--arch"),
        ("install --locked", 1, "--locked needs a project"),
        ("install --target aarch64-linux", 2, "cannot be installed on"),
    ] {
        let refused = run(&with_index("13.0"), arguments);
        assert_eq!(refused.status, Some(status), "{arguments}");
        assert_says(refused.stderr, expected_text);
    }
    assert_says(run(&Machine::linux(), "install").stderr, "neither uv nor a Python with pip");
}
