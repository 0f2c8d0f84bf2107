//! Tests of finding CUDA that is split over many Nix store paths, in a fake store.

use cudascout_testkit::{Machine, assert_says};

fn store(name: &str) -> String {
    format!("/nix/store/{}-{name}", "0".repeat(32))
}

fn output(machine: Machine, name: &str, files: &str) -> Machine {
    let marker = format!("{}/nix-support/include-in-cudatoolkit-root", store(name));
    machine.file(&marker, "").files(&store(name), files)
}

const CUDART: &str = "cuda12.9-cuda_cudart-12.9.79";
const NVCC: &str = "cuda12.9-cuda_nvcc-12.9.86";
const CUBLAS: &str = "cuda12.9-libcublas-12.9.1.4-lib";

fn shell() -> Machine {
    let machine = Machine::linux().var("IN_NIX_SHELL", "impure");
    let machine = output(
        machine,
        CUDART,
        "lib/libcudart.so.12 lib/stubs/libcuda.so.1 include/cuda_runtime.h",
    );
    let machine = output(machine, NVCC, "bin/nvcc nvvm/lib/libnvvm.so.4");
    output(machine, CUBLAS, "lib/libcublas.so.12 lib/libcublasLt.so.12")
}

#[test]
fn the_input_lists_and_what_they_propagate_make_one_installation() {
    let (machine, dev) = (shell(), store("app-1.0-dev"));
    let propagated =
        format!("{} {}\n", machine.path(&dev).display(), machine.path(&store(CUBLAS)).display());
    let machine = machine
        .file(&format!("{dev}/nix-support/propagated-build-inputs"), propagated)
        .var("buildInputs", &format!("{dev} {}", store(CUDART)))
        .var("nativeBuildInputs", &store(NVCC))
        .toolkit("/usr/local/cuda", "13.0");
    assert_eq!(machine.anchor(), format!("nix {} 12.9", store(CUDART)));
    for what in ["lib cublas", "tool nvcc", "lib nvvm"] {
        assert!(!machine.found(what).is_borrowed(), "{what}");
    }
    assert_eq!(machine.found("lib cublas").version().unwrap().to_string(), "12.9.1.4");
}

#[test]
fn the_compiler_flags_and_path_serve_where_the_lists_are_not_exported() {
    let machine = shell()
        .var("NIX_CFLAGS_COMPILE", &format!("-frandom-seed=x -isystem {}/include", store(CUDART)))
        .var("NIX_LDFLAGS", &format!("-rpath /out/lib -L {}/lib", store(CUBLAS)))
        .var("PATH", &format!("{}/bin", store(NVCC)));
    for what in ["lib cudart", "lib cublas", "tool nvcc"] {
        assert_eq!(machine.found(what).source().as_str(), "nix", "{what}");
    }
}

#[test]
fn two_majors_among_the_inputs_are_two_installations() {
    let newer = "cuda13.0-cuda_cudart-13.0.96";
    let inputs = [CUDART, CUBLAS, newer].map(store).join(" ");
    let machine = output(shell(), newer, "lib/libcudart.so.13").var("buildInputs", &inputs);
    assert_says(machine.miss("lib cublas"), "CUDASCOUT_CUDA=12");
    assert_eq!(machine.select().cuda().unwrap().to_string(), "13.0");
    assert_says(machine.anchor_of(machine.request().cuda("12").unwrap()), " 12.9");
}

#[test]
fn older_names_and_the_unmarked_union_are_found() {
    let older = output(shell(), "libcufft-11.0.2.54-lib", "lib/libcufft.so.11");
    let inputs = ["libcufft-11.0.2.54-lib", "cuda-merged-12.2", "zlib-1.3"].map(store).join(" ");
    let machine = older.toolkit(&store("cuda-merged-12.2"), "12.2").var("buildInputs", &inputs);
    assert_says(machine.anchor(), " 12.2");
    assert_eq!(machine.found("lib cufft").version().unwrap().to_string(), "11.0.2.54");
    assert_eq!(machine.found("lib cublas").version().unwrap().to_string(), "12");
}

#[test]
fn the_driver_is_the_systems_and_never_cudarts_stub() {
    let machine = shell().var("buildInputs", &store(CUDART));
    assert_says(machine.miss("lib cuda"), "no NVIDIA driver");
    let machine = machine.files("/run/opengl-driver/lib", "libcuda.so.1");
    assert_eq!(machine.find("lib cuda"), "/run/opengl-driver/lib/libcuda.so.1");
}

#[test]
fn outside_nix_the_lists_mean_nothing() {
    let machine = shell().var("IN_NIX_SHELL", "").var("buildInputs", &store(CUDART));
    assert_says(machine.miss("lib cudart"), "no CUDA was found");
}
