//! `install` and the default architectures, on machines with GPUs.

use cudascout_testkit::fleet::{self, Host};
use cudascout_testkit::{Machine, Run, assert_says};

use crate::install::{log, with_index};
use crate::run;

#[test]
fn install_picks_the_newest_release_for_the_gpu_and_the_driver() {
    for (host, release) in [
        (fleet::V100, "12.9"),
        (fleet::GTX_1080, "12.2"),
        (fleet::WORKSTATION, "12.9"),
        (fleet::RTX_4090, "13.0"),
        (fleet::WSL2, "12.6"),
        (fleet::CONTAINER_COMPAT_MOUNTED, "13.0"),
    ] {
        let machine = host.install_on(with_index(release));
        let installed = run(&machine, "install");
        assert!(
            log(&machine)[0].ends_with(&format!("=={release}.*")),
            "{}: {installed:?}",
            host.name
        );
    }
}

#[test]
fn install_passes_over_a_selected_toolkit_that_cannot_serve_the_gpu() {
    for (host, selected, release) in [
        (fleet::V100, "13.0", "12.9"),
        (fleet::RTX_5090, "12.6", "12.9"),
        (fleet::RTX_4090, "12.6", "12.6"),
    ] {
        let machine = host.install_on(with_index(release).runtime("/opt/cuda", selected));
        run(&machine, "install");
        assert!(log(&machine)[0].ends_with(&format!("=={release}.*")), "{}", host.name);
    }
}

#[test]
fn a_release_that_is_asked_for_is_installed_with_a_warning() {
    let installed = run(&fleet::V100.install_on(with_index("13.0")), "install 13.0");
    assert_eq!(installed.status, Some(0));
    assert_says(
        installed.stderr,
        "CUDA 13.0 has dropped Volta and cannot run on Tesla V100-SXM2-16GB (sm_70); `cudascout install 12.9` suits",
    );
}

/// Returns `host` with a toolkit whose nvcc supports the architectures in `known`, and logs its
/// arguments.
fn with_nvcc(host: Host, release: &str, known: &str) -> Machine {
    let machine =
        Machine::linux().toolkit("/opt/cuda", release).copying_nvcc("/opt/cuda").file("/k.cu", "");
    let copying = std::fs::read_to_string(machine.path("/opt/cuda/bin/nvcc")).unwrap();
    let logging = format!(
        "echo \"$@\" >>{}\n{}",
        machine.path("/log").display(),
        copying.replace("sm_80 sm_90", known)
    );
    host.install_on(machine.script("/opt/cuda/bin/nvcc", &logging))
}

/// Compiles a kernel. Returns the architectures that were passed to nvcc, and the command's result.
fn compile(machine: &Machine, more: &str) -> (String, Run) {
    let compiled = run(machine, &format!("compile /k.cu -o /out {more}"));
    let calls = log(machine).into_iter().filter(|call| !call.starts_with("--dryrun"));
    let calls = Vec::from_iter(calls).join(" ");
    let codes = calls.split(' ').filter_map(|arg| Some(arg.split_once(",code=")?.1));
    (codes.collect::<Vec<_>>().join(" "), compiled)
}

#[test]
fn the_default_is_the_visible_gpus_and_one_that_nvcc_cannot_serve_is_named() {
    const CUDA_13: &str = "sm_75 sm_80 sm_86 sm_89 sm_90";
    let workstation = || with_nvcc(fleet::WORKSTATION, "12.6", "sm_61 sm_89");
    for (machine, expected, warning) in [
        (workstation(), "sm_61 sm_89", ""),
        (workstation().var("CUDA_VISIBLE_DEVICES", "1"), "sm_61", ""),
        (with_nvcc(fleet::JETSON_THOR, "12.9", "sm_101 sm_103"), "sm_101", ""),
        (
            with_nvcc(fleet::WORKSTATION, "13.0", CUDA_13),
            "sm_89",
            "cannot build for NVIDIA GeForce GTX 1080",
        ),
        (
            with_nvcc(fleet::V100, "13.0", CUDA_13),
            "sm_80 sm_86 sm_89 compute_90 sm_90",
            "will not run there; CUDA 12.9 can",
        ),
        (with_nvcc(fleet::RTX_5090, "12.6", CUDA_13), "compute_90", "gets only PTX"),
        (with_nvcc(fleet::A100, "13.0", CUDA_13), "sm_80", "needs driver 580 or later"),
    ] {
        let (codes, compiled) = compile(&machine, "--emit fatbin");
        assert_eq!(
            (&*codes, compiled.stderr.is_empty()),
            (expected, warning.is_empty()),
            "{compiled:?}"
        );
        assert_says(compiled.stderr, warning);
    }
    let (_, native) =
        compile(&with_nvcc(fleet::V100, "13.0", CUDA_13), "--emit fatbin --arch native");
    assert_says(native.stderr, "`native` was asked for, but this nvcc cannot build for Tesla V100");
}

#[test]
fn an_nvcc_before_11_1_is_not_asked_for_its_architectures() {
    let machine = with_nvcc(fleet::T4, "11.0", "");
    assert_eq!(compile(&machine, "--emit fatbin --arch 7.5;8.0 -j 2").0, "sm_75 sm_80");
    assert!(
        !log(&machine).join(" ").contains("--list-gpu-code")
            && !log(&machine).join(" ").contains("--threads")
    );
}

mod pip {
    use cudascout_testkit::fixtures::WHEELS_13;
    use cudascout_testkit::write;

    use super::*;
    use crate::compile::cargo::Package;

    /// A build script takes no `--sysroot`, so it finds the mock GPU only through `PATH`.
    #[test]
    #[ignore = "fetches wheels"]
    fn a_build_script_warns_of_a_gpu_that_it_cannot_serve_and_of_too_old_a_driver() {
        let package = Package::new(
            "warned",
            &[&WHEELS_13],
            r#"Kernels::new().file("k.cu").ptx()?"#,
            "fn main() {}",
        );
        write(package.bench.path("k.cu"), "__global__ void kernel() {}");
        let machine = fleet::GTX_1080.machine();
        let script =
            format!("PATH=$PATH:{} {} build", machine.path("/usr/bin").display(), env!("CARGO"));
        let mut cargo = package.bench.command("sh");
        let built = Run::of(
            cargo
                .args(["-c", &script])
                .env("CARGO_TARGET_DIR", crate::compile::cargo::shared_target()),
        );
        assert_eq!(built.status, Some(0), "{built:?}");
        assert_says(&built.stderr, "this nvcc cannot build for NVIDIA GeForce GTX 1080 (sm_61)");
        assert_says(&built.stderr, "CUDA 13.0 needs driver 580 or later, not 535.183.01");
    }
}
