//! Packages that compile while they run.

use cudascout_testkit::{Machine, assert_says};

use super::{torch_venv, with_file};
use crate::doctor::packages::{SITE, causes, package, venv};
use crate::doctor::{codes, doctor, finding};
use crate::why::build;
use crate::{json, run};

const CODE: &str = "runtime-compile-fails";

/// Returns a machine with PyTorch, a C and a C++ compiler, and Ninja.
fn with_tools() -> Machine {
    let machine = torch_venv().files("/venv/bin", "ninja").var("PATH", "/usr/bin");
    machine.script("/usr/bin/gcc", "echo 12").script("/usr/bin/c++", "")
}

/// Adds a toolkit in `/usr/local/cuda` that has everything FlashInfer needs.
fn with_toolkit(machine: Machine) -> Machine {
    machine.toolkit("/usr/local/cuda", "13.0").files(
        "/usr/local/cuda",
        "include/cuda_runtime.h lib64/libcudart.so lib64/stubs/libcuda.so",
    )
}

fn fault(machine: &Machine) -> String {
    finding(&doctor(machine), CODE).0
}

#[test]
fn flashinfer_needs_an_nvcc_where_it_looks_and_of_torchs_major() {
    let machine = package(with_tools(), "flashinfer_python-0.7.6", &[], &["torch"]);
    let checked = doctor(&machine);
    assert_eq!(causes(&checked), [format!("error {CODE}: cudascout attach")]);
    assert_says(
        &json(&checked)["verdict"]["summary"],
        "will not use the GPU: flashinfer-python compiles at first use, and finds no nvcc",
    );

    let machine = with_toolkit(machine);
    assert!(!doctor(&machine).stdout.contains(CODE));
    let machine = machine.toolkit("/opt/old", "11.5").var("PATH", "/opt/old/bin:/usr/bin");
    assert_says(
        fault(&machine),
        "uses /opt/old/bin/nvcc, which is for CUDA 11.5, while torch is for CUDA 13.2",
    );
}

#[test]
fn attaching_mends_that() {
    let machine = package(with_tools(), "flashinfer_python-0.7.6", &[], &["torch"])
        .files(&format!("{SITE}/nvidia/cu13"), "include/cuda_runtime.h");
    assert_eq!(run(&machine, "attach").status, Some(0));
    let checked = doctor(&machine);
    assert!(!checked.stdout.contains(CODE), "{}", checked.stdout);
}

#[test]
fn flashinfer_links_the_driver_by_a_name_that_an_image_may_lack() {
    let machine = with_toolkit(package(with_tools(), "flashinfer_python-0.7.6", &[], &[]));
    let machine = machine
        .without("/usr/local/cuda/lib64/stubs/libcuda.so")
        .without("/usr/lib/x86_64-linux-gnu/libcuda.so");
    assert_says(
        fault(&machine),
        "links with -lcuda, and finds no libcuda.so in /usr/local/cuda/lib64/stubs",
    );
}

#[test]
fn deepgemm_needs_cuobjdump_if_its_library_names_that() {
    let machine = with_toolkit(package(with_tools(), "deep_gemm-2.0", &[("_C.so", &[])], &[]));
    assert!(!doctor(&machine).stdout.contains(CODE));
    build(
        &machine,
        &format!("{SITE}/deep_gemm/_C.so"),
        "const char *tool = \"bin/cuobjdump\";",
        "",
    );
    let (message, fix) = finding(&doctor(&machine), CODE);
    assert_says(message, "runs cuobjdump, which /usr/local/cuda lacks");
    assert_says(fix, "--with cuobjdump && cudascout attach");
}

#[test]
fn deepspeed_may_do_without_and_needs_the_headers_that_torch_includes() {
    let machine = package(with_tools(), "deepspeed-0.20.4", &[], &[]);
    assert_eq!(
        (codes(&doctor(&machine)), json(&doctor(&machine))["verdict"]["uses_gpu"].take()),
        (format!("warning {CODE}"), "maybe".into())
    );
    assert_says(
        doctor(&with_toolkit(machine)).stdout,
        "includes cusparse.h, which /usr/local/cuda lacks",
    );
}

#[test]
fn triton_needs_a_c_compiler_and_pythons_headers() {
    let machine = package(torch_venv(), "triton-3.9.0", &[], &[]);
    assert_says(
        fault(&machine),
        "which `torch.compile` uses, compiles at first use, and finds no C compiler",
    );
    assert_says(fault(&machine.var("CC", "cc-9")), "CC names cc-9, which does not exist");

    let machine = package(with_tools(), "triton-3.9.0", &[], &[])
        .files("/usr", "bin/python3.12 lib/python3.12/os.py");
    let machine =
        machine.without("/venv/bin/python3").link("/venv/bin/python3", "../../usr/bin/python3.12");
    assert_eq!(
        finding(&doctor(&machine), CODE).1,
        "# install Python's headers, as with `apt install python3.12-dev`"
    );
    assert_eq!(codes(&doctor(&machine.files("/usr", "include/python3.12/Python.h"))), "");
}

#[test]
fn an_old_triton_asks_only_the_loaders_cache_for_the_driver() {
    let with_source = |source: &str| {
        let machine = package(with_tools(), "triton-2.1.0", &[], &[])
            .ld_cache(&[])
            .without("/etc/ld.so.cache");
        let machine = machine.var("LD_LIBRARY_PATH", "/usr/lib/x86_64-linux-gnu");
        with_file(machine, "triton-2.1.0", "triton/common/build.py", source)
    };
    assert_says(
        fault(&with_source("def libcuda_dirs(): ldconfig")),
        "asks the loader's cache (`ldconfig -p`) for the driver",
    );
    assert_eq!(codes(&doctor(&with_source("def libcuda_dirs(): ldconfig or LD_LIBRARY_PATH"))), "");
}

#[test]
fn numba_does_not_look_in_every_toolkit() {
    let machine = package(
        venv().toolkit("/opt/cuda", "12.9"),
        "numba_cuda-0.30.4",
        &[],
        &["nvidia-cuda-nvcc-cu12; extra == 'cu12'"],
    );
    assert_says(fault(&machine), "does not look in /opt/cuda/");
    assert!(!doctor(&machine.var("CUDA_HOME", "/opt/cuda")).stdout.contains(CODE));
}

#[test]
fn a_list_of_architectures_that_leaves_out_the_gpu_is_named() {
    for (list, expected) in
        [("9.0", "warning no-gpu-code"), ("8.0;9.0", ""), ("7.5+PTX", ""), ("Ampere", "")]
    {
        assert_eq!(
            codes(&run(
                &torch_venv().var("TORCH_CUDA_ARCH_LIST", list),
                "doctor --quick --json --gpu 8.6"
            )),
            expected,
            "{list}"
        );
    }
}

#[test]
fn a_lock_that_a_killed_build_left_is_named_unless_a_build_holds_it() {
    const LOCK: &str = "/home/.cache/torch_extensions/py312_cu132/fused/lock";
    let machine = torch_venv()
        .file(&format!("{SITE}/torch/utils/cpp_extension.py"), "FileBaton(lock)")
        .file(LOCK, "")
        .var("HOME", "/home");
    assert_says(fault(&machine), LOCK);
    let _building = std::fs::File::open(machine.path(LOCK)).unwrap();
    assert_eq!(codes(&doctor(&machine)), "");
}
