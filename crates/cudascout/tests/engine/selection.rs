//! Tests of the rules that choose a consistent set of libraries, headers and tools from several
//! installations.

use cudascout::{ErrorKind, Kind};
use cudascout_testkit::{Machine, assert_says};

const SITE: &str = "/venv/lib/python3.12/site-packages";

#[test]
fn the_anchor_is_the_first_installation_that_fits_the_release() {
    let machine = Machine::linux()
        .active_wheels("13.0")
        .toolkit("/opt/cuda-12.2", "12.2")
        .toolkit("/opt/cuda-12.6", "12.6");
    let anchor = |cuda| machine.anchor_of(machine.request().cuda(cuda).unwrap());
    assert_eq!(anchor(">=12"), "wheels /venv 13.0");
    assert_eq!(anchor("12"), "system /opt/cuda-12.6 12.6");
    assert_eq!(anchor("<12.4"), "system /opt/cuda-12.2 12.2");

    let error = machine.unroot(machine.request().cuda("11").unwrap().find().unwrap_err());
    assert_says(&error, "CUDA 11 is required, but only 13.0, 12.6, 12.2 was found");
    assert_says(&error, "/opt/cuda-12.6 (CUDA 12.6): is not CUDA 11");
}

#[test]
fn the_users_variable_narrows_the_programs_requirement() {
    let machine = Machine::linux()
        .active_wheels("13.0")
        .toolkit("/opt/cuda", "12.2")
        .toolkit("/opt/cuda-12.6", "12.6");
    let machine = machine.var("CUDASCOUT_CUDA", "12");
    assert_eq!(
        machine.anchor_of(machine.request().cuda(">=12.4").unwrap()),
        "system /opt/cuda-12.6 12.6"
    );
}

#[test]
fn the_release_comes_from_cudart_then_nvcc_then_nvrtc() {
    let machine = Machine::linux().venv("/venv").var("VIRTUAL_ENV", "/venv").wheel(
        SITE,
        "nvidia_cuda_nvrtc-13.3.1",
        "nvidia/cu13",
        "lib/libnvrtc.so.13",
    );
    assert_eq!(machine.anchor(), "wheels /venv 13.3");
    let machine = machine.wheel(SITE, "nvidia_cuda_nvcc-13.2.1", "nvidia/cu13", "bin/nvcc");
    assert_eq!(machine.anchor(), "wheels /venv 13.2");
    let machine =
        machine.wheel(SITE, "nvidia_cuda_runtime-13.1.1", "nvidia/cu13", "lib/libcudart.so.13");
    assert_eq!(machine.anchor(), "wheels /venv 13.1");
}

#[test]
fn an_unreadable_release_is_a_last_resort_with_a_warning() {
    let machine = Machine::linux()
        .files("/t/lib64", "libcudart.so.12")
        .var("CUDA_PATH", "/t")
        .var("CUDASCOUT_CUDA", ">=12.4");
    assert_says(
        machine.trail("lib cudart"),
        "its release cannot be read, so it may not be CUDA >=12.4",
    );
    assert_eq!(machine.toolkit("/opt/cuda", "12.6").anchor(), "system /opt/cuda 12.6");
}

#[test]
fn add_ons_alone_only_lend_unless_nothing_else_exists() {
    let machine = Machine::linux().venv("/venv").var("VIRTUAL_ENV", "/venv").wheel(
        SITE,
        "nvidia_nccl_cu12-2.21.5",
        "nvidia/nccl",
        "lib/libnccl.so.2",
    );
    assert_eq!(machine.anchor(), "wheels /venv 12");
    assert!(!machine.found("lib nccl").is_borrowed());
    let machine = machine.toolkit("/opt/cuda", "12.4");
    assert_eq!(machine.anchor(), "system /opt/cuda 12.4");
    assert!(machine.found("lib nccl").is_borrowed());
}

#[test]
fn a_component_has_a_version_of_its_own() {
    let machine = Machine::linux().active_wheels("13.2").wheel(
        SITE,
        "nvidia_cublas-13.4.3.1",
        "nvidia/cu13",
        "lib/libcublas.so.13",
    );
    let cublas = machine.found("lib cublas");
    assert_eq!((cublas.version(), cublas.cuda()), ("13.4.3.1".parse().ok(), "13.2".parse().ok()));
}

#[test]
fn an_add_ons_major_comes_from_metadata_else_dependencies_else_neighbours() {
    let machine = || Machine::linux().toolkit("/pin", "12.4").var("CUDA_LIBRARY_PATH", "/pin");
    let by_metadata = machine()
        .active_wheels("12.8")
        .wheel(SITE, "nvidia_nccl_cu13-2.28.3", "nvidia/nccl", "lib/libnccl.so.2")
        .lib(&format!("{SITE}/nvidia/nccl/lib/libnccl.so.2"), &["libcudart.so.12"]);
    let by_dependencies = machine()
        .toolkit("/opt/cuda", "12.8")
        .lib("/opt/cuda/lib64/libnccl.so.2", &["libcudart.so.13"]);
    let by_neighbours =
        machine().toolkit("/opt/cuda", "13.0").files("/opt/cuda/lib64", "libnccl.so.2");
    for machine in [by_metadata, by_dependencies, by_neighbours] {
        assert_says(machine.miss("lib nccl"), "belongs to another CUDA major version");
    }
    let without_major = machine().files("/lone", "libnccl.so.2").var("LD_LIBRARY_PATH", "/lone");
    assert_eq!(without_major.found("lib nccl").cuda(), None);
}

#[test]
fn of_two_wheels_that_claim_one_file_the_one_that_wrote_it_last_decides() {
    let machine = Machine::linux()
        .active_wheels("12.8")
        .wheel(SITE, "nvidia_nccl_cu12-2.21.5", "nvidia/nccl", "lib/libnccl.so.2")
        .lib(&format!("{SITE}/nvidia/nccl/lib/libnccl.so.2"), &["libc.so.6"]);
    let size =
        machine.path(&format!("{SITE}/nvidia/nccl/lib/libnccl.so.2")).metadata().unwrap().len();
    let record = format!("nvidia/nccl/lib/libnccl.so.2,sha256=x,{size}\r\n");
    let machine = machine.file(&format!("{SITE}/nvidia_nccl_cu13-2.28.3.dist-info/RECORD"), record);
    assert_says(machine.miss("lib nccl"), "(CUDA 13): belongs to another CUDA major version");
}

#[test]
fn what_the_anchor_lacks_is_borrowed_from_the_nearest_minor() {
    let machine = ["12.9", "12.5", "12.1", "13.4"].iter().fold(
        Machine::linux().active_wheels("12.4"),
        |machine, release| {
            let root = format!("/opt/cuda-{release}");
            machine.runtime(&root, release).files(&root, "lib64/libcurand.so.10")
        },
    );
    assert_eq!(machine.find("lib curand"), "/opt/cuda-12.5/lib64/libcurand.so.10");
    assert!(machine.found("lib curand").is_borrowed());
    assert!(!machine.found("lib cudart").is_borrowed());
}

#[test]
fn a_miss_names_the_copy_of_another_major_and_the_option_that_selects_it() {
    let machine = Machine::linux().active_wheels("12.4").toolkit("/usr/local/cuda", "13.0");
    let miss = machine.miss("tool nvcc");
    assert_says(&miss, "no nvcc for CUDA 12.4");
    assert_says(
        &miss,
        "/usr/local/cuda/bin/nvcc (CUDA 13.0): belongs to another CUDA major version",
    );
    assert_says(&miss, "`CUDASCOUT_CUDA=13`");
}

#[test]
fn only_a_stated_need_moves_the_anchor_on() {
    let machine = Machine::linux().active_wheels("12.4").toolkit("/usr/local/cuda", "13.0");
    assert_eq!(machine.anchor_of(machine.request().need("nvrtc")), "wheels /venv 12.4");
    assert_eq!(
        machine.anchor_of(machine.request().need("nvrtc").need("cublas")),
        "system /usr/local/cuda 13.0"
    );
    let unmet = machine.request().need("cudnn").find().unwrap_err();
    assert_eq!((unmet.kind(), unmet.message()), (ErrorKind::NotFound, "no CUDA toolkit has cudnn"));
    assert_eq!(unmet.help(), Some("add it: pip install nvidia-cudnn-cu12"));
}

#[test]
fn a_need_that_can_be_borrowed_leaves_the_anchor() {
    let machine = Machine::linux()
        .active_wheels("12.4")
        .toolkit("/usr/local/cuda", "12.8")
        .var("CUDASCOUT_NEED", "cublas, nvcc");
    assert_eq!(machine.anchor(), "wheels /venv 12.4");
}

#[test]
fn compiling_takes_the_first_anchor_that_can_get_a_compiler_else_the_first() {
    let machine = Machine::linux().active_wheels("12.4").runtime("/opt/cuda", "11.8");
    assert_eq!(machine.anchor_of(machine.request().for_compiling()), "wheels /venv 12.4");
    let machine = machine.toolkit("/opt/cuda-13.0", "13.0");
    assert_eq!(machine.anchor_of(machine.request().for_compiling()), "system /opt/cuda-13.0 13.0");
}

#[test]
fn a_complete_compiler_replaces_a_partial_one_which_serves_when_alone() {
    let machine = Machine::linux().active_wheels("12.4");
    assert_eq!(machine.find("tool ptxas"), format!("{SITE}/nvidia/cuda_nvcc/bin/ptxas"));
    let machine = machine.toolkit("/opt/cuda", "12.6");
    for what in
        ["tool nvcc", "tool ptxas", "tool cicc", "bitcode device", "header crt", "static cudadevrt"]
    {
        assert_says(machine.find(what), "/opt/cuda/");
    }
    assert_says(machine.trail("tool ptxas"), "its compiler group lacks nvcc, cicc, cudadevrt");
}

#[test]
fn a_compiler_of_mismatched_parts_is_no_complete_one() {
    let machine = Machine::linux()
        .active_wheels("13.0")
        .without(&format!("{SITE}/nvidia_cuda_nvcc-13.0.99.dist-info"))
        .wheel(SITE, "nvidia_cuda_nvcc-13.0.88", "nvidia/cu13", "bin/nvcc bin/ptxas")
        .wheel(SITE, "nvidia_nvvm-13.5.79", "nvidia/cu13", "nvvm/bin/cicc");
    assert_says(machine.find("tool nvcc"), SITE);
    let machine = machine.toolkit("/opt/cuda", "13.1");
    assert_eq!(machine.find("tool nvcc"), "/opt/cuda/bin/nvcc");
    assert_says(machine.trail("tool nvcc"), "mixes nvcc 13.0.88 with cicc 13.5.79");
}

#[test]
fn a_gap_in_a_partial_group_is_filled_only_from_its_own_release() {
    let machine = |release| {
        Machine::linux()
            .active_wheels("12.4")
            .runtime("/opt/cuda", release)
            .files("/opt/cuda/lib64", "libcudadevrt.a")
    };
    assert_eq!(machine("12.4").find("static cudadevrt"), "/opt/cuda/lib64/libcudadevrt.a");
    assert_says(
        machine("12.6").miss("static cudadevrt"),
        "is from release 12.6, but the selected parts of the compiler group are from 12.4",
    );
}

#[test]
fn cublas_nvrtc_and_cudnn_each_move_together() {
    let family = "graph ops cnn adv heuristic engines_precompiled engines_runtime_compiled";
    let family: String = family.split(' ').map(|name| format!("libcudnn_{name}.so.9 ")).collect();
    let machine = Machine::linux()
        .runtime("/partial", "12.4")
        .files(
            "/partial",
            "lib64/libcublas.so.12 include/cublas.h lib64/libnvrtc.so.12 lib64/libcudnn.so.9",
        )
        .toolkit("/opt/cuda", "12.6")
        .files("/opt/cuda/lib64", &format!("libcudnn.so.9 {family}"))
        .var("CUDA_PATH", "/partial");
    for what in [
        "lib cublas",
        "lib cublasLt",
        "header cublas",
        "lib nvrtc",
        "lib nvrtc-builtins",
        "lib cudnn",
    ] {
        assert_says(machine.find(what), "/opt/cuda/");
    }
    assert_says(machine.find("lib cudart"), "/partial/");
}

#[test]
fn when_compiling_a_borrowed_compiler_brings_its_headers_and_a_newer_cudart() {
    let machine = |compiler| Machine::linux().active_wheels("12.4").toolkit("/opt/cuda", compiler);
    let compiling =
        |machine: &Machine, what| machine.find_with(machine.request().need("nvcc"), what);

    let newer = machine("12.6");
    assert_says(newer.find("header cudart"), SITE);
    assert_says(newer.find("lib cudart"), SITE);
    assert_eq!(compiling(&newer, "header cudart"), "/opt/cuda/include");
    assert_eq!(compiling(&newer, "lib cudart"), "/opt/cuda/lib64/libcudart.so.12");
    assert_says(compiling(&newer, "lib nvrtc"), SITE);

    let older = machine("12.2");
    assert_eq!(compiling(&older, "header cudart"), "/opt/cuda/include");
    assert_says(compiling(&older, "lib cudart"), SITE);
}

#[test]
#[cfg(target_os = "linux")]
fn a_borrowed_library_must_have_the_symbols_that_its_dependants_need() {
    use cudascout_testkit::shared_library;

    let machine = Machine::linux()
        .runtime("/t", "12.4")
        .runtime("/opt/cuda-12.3", "12.3")
        .runtime("/opt/cuda-12.8", "12.8");
    let [old, new] =
        ["12.3", "12.8"].map(|v| machine.path(&format!("/opt/cuda-{v}/lib64/libnvJitLink.so.12")));
    shared_library(&old, "void __nvJitLinkCreate_12_3(void) {}", &[]);
    shared_library(&new, "void __nvJitLinkCreate_12_4(void) {}", &[]);
    let source = "void __nvJitLinkCreate_12_4(void); void f(void) { __nvJitLinkCreate_12_4(); }";
    shared_library(&machine.path("/t/lib64/libcusparse.so.12"), source, &[new.as_ref()]);

    let machine = machine.var("CUDA_PATH", "/t");
    assert_eq!(machine.find("lib nvJitLink"), "/opt/cuda-12.8/lib64/libnvJitLink.so.12");
    assert_says(
        machine.trail("lib nvJitLink"),
        "lacks __nvJitLinkCreate_12_4, which cusparse needs",
    );

    let machine = machine.var("CUDA_PATH", "/opt/cuda-12.3").var("CUDA_HOME", "/t");
    assert_says(
        machine.miss("lib cusparse"),
        "needs __nvJitLinkCreate_12_4, which the toolkit's nvJitLink lacks",
    );
    assert_eq!(machine.anchor_of(machine.request().need("cusparse")), "variable /t 12.4");
}

#[test]
fn tools_match_the_host_and_libraries_the_target() {
    let machine = Machine::linux()
        .toolkit("/usr/local/cuda", "13.0")
        .building_for("aarch64-linux")
        .runtime("/opt/cuda", "13.0")
        .files("/opt/cuda/lib64", "libcudadevrt.a")
        .target("aarch64-unknown-linux-gnu");
    assert_eq!(machine.anchor(), "system /opt/cuda 13.0");
    assert_eq!(machine.find("tool nvcc"), "/usr/local/cuda/bin/nvcc");
    assert_eq!(machine.find("static cudadevrt"), "/opt/cuda/lib64/libcudadevrt.a");
    assert_says(machine.miss("lib cublas"), "libcublas.so.13: is built for x86_64-linux");
}

#[test]
fn a_broken_or_stub_file_is_passed_over_and_the_trail_says_why() {
    let machine = Machine::linux()
        .runtime("/t", "12.4")
        .file("/t/lib64/libcurand.so.10", "not a library")
        .files("/t/lib64/stubs", "libcurand.so")
        .runtime("/opt/cuda", "12.4")
        .files("/opt/cuda/lib64", "libcurand.so.10")
        .var("CUDA_PATH", "/t")
        .var("LD_LIBRARY_PATH", "/t/lib64/stubs");
    assert_eq!(machine.find("lib curand"), "/opt/cuda/lib64/libcurand.so.10");
    assert_says(machine.trail("lib curand"), "/t/lib64/libcurand.so.10: is not a library");
}

#[test]
fn the_trail_notes_when_the_system_loader_would_pick_another_copy() {
    let machine = Machine::linux().active_wheels("12.4").runtime("/old", "12.1");
    assert!(!machine.trail("lib cudart").contains("the system loader would pick"));
    let trail = machine.var("LD_LIBRARY_PATH", "/old/lib64").trail("lib cudart");
    assert_says(
        trail,
        "/old/lib64/libcudart.so.12: the system loader would pick this libcudart.so.12 instead, by LD_LIBRARY_PATH",
    );
}

#[test]
fn the_driver_never_comes_from_a_toolkit_and_wsls_comes_first() {
    let machine = Machine::linux()
        .toolkit("/t", "12.4")
        .files("/t/lib64", "libcuda.so.1")
        .var("CUDA_PATH", "/t");
    assert_says(machine.miss("lib cuda"), "no NVIDIA driver");
    let machine = machine.files("/usr/lib", "x86_64-linux-gnu/libcuda.so.1 wsl/lib/libcuda.so.1");
    assert_eq!(machine.find("lib cuda"), "/usr/lib/wsl/lib/libcuda.so.1");
}

#[test]
fn all_copies_are_listed_with_the_toolkits_own_first() {
    let machine = Machine::linux().toolkit("/opt/cuda", "13.0").toolkit("/opt/cuda-12.4", "12.4");
    let copies = machine.select().locate_all(Kind::Tool, "nvcc").unwrap();
    let paths: Vec<_> = copies.iter().map(|copy| machine.unroot(copy.path().display())).collect();
    assert_eq!(paths, ["/opt/cuda/bin/nvcc", "/opt/cuda-12.4/bin/nvcc"]);
}

#[test]
fn a_toolkit_keeps_its_answers_and_a_new_one_sees_the_change() {
    let machine = Machine::linux().toolkit("/opt/cuda", "12.4");
    let toolkit = machine.select();
    assert!(toolkit.lib("curand").is_err());
    let machine = machine.files("/opt/cuda/lib64", "libcurand.so.10");
    assert!(toolkit.lib("curand").is_err());
    assert!(machine.select().lib("curand").is_ok());
}

#[test]
fn a_toolkit_for_another_os_or_its_leftover_headers_do_not_anchor() {
    let machine = Machine::linux()
        .active_wheels("13.0")
        .runtime_headers("/leftover/include", "11.8")
        .building_for("x86_64-windows")
        .windows_toolkit("/mnt/c/cuda", "12.4")
        .var("CUDA_LIBRARY_PATH", "/leftover:/mnt/c/cuda");
    assert_eq!(machine.anchor(), "wheels /venv 13.0");
    let machine = machine.var("CUDA_LIBRARY_PATH", "").var("CUDA_PATH", "/mnt/c/cuda");
    assert_eq!(machine.target("x86_64-windows").anchor(), "variable /mnt/c/cuda 12.4");
}

#[test]
fn of_two_generations_in_one_folder_the_matching_files_are_taken() {
    let machine = Machine::linux()
        .toolkit("/opt/cuda", "12.4")
        .files("/opt/cuda/lib64", "libnvrtc-builtins.so.12.6")
        .files("/opt/cuda/lib64", "libcudnn.so.9 libcudnn.so.8 libcudnn_ops_infer.so.8");
    assert_eq!(machine.find("lib cudnn"), "/opt/cuda/lib64/libcudnn.so.8");
    assert_eq!(machine.find("lib nvrtc-builtins"), "/opt/cuda/lib64/libnvrtc-builtins.so.12.4");
}

#[test]
fn a_hint_pins_the_release_and_never_names_what_cannot_help() {
    let machine = Machine::linux()
        .active_wheels("13.0")
        .without(&format!("{SITE}/nvidia/cu13/include/crt"))
        .wheel(SITE, "nvidia_nvtx-13.0.85", "nvidia/cu13", "include/nvtx3/nvToolsExt.h")
        .wheel(SITE, "nvidia_cudnn_cu12-9.1.0", "nvidia/cudnn", "lib/libcudnn.so.9");
    assert_says(machine.miss("header crt"), "pip install 'nvidia-cuda-crt==13.0.*'");
    assert_says(machine.request().need("cudnn").find().unwrap_err(), "`CUDASCOUT_CUDA=12`");
    assert!(!machine.miss("lib nvToolsExt").contains("help:"));
    assert!(!Machine::linux().runtime("/opt/cuda", "11.8").miss("lib nvJitLink").contains("help:"));
}

#[test]
fn a_static_runtime_is_borrowed_only_from_the_runtimes_own_release() {
    let machine = Machine::linux()
        .active_wheels("12.4")
        .runtime("/opt/cuda", "12.9")
        .files("/opt/cuda/lib64", "libcudart_static.a");
    assert_says(
        machine.miss("static cudart"),
        "is from CUDA 12.9, but the selected cudart is from CUDA 12.4",
    );
    let machine = machine.toolkit("/opt/cuda-12.2", "12.2");
    assert_says(machine.find_with(machine.request().need("nvcc"), "static cudart"), "cuda-12.2");
}

#[test]
fn linking_takes_the_selected_copies_whatever_a_library_names() {
    let machine = (Machine::linux().runtime("/opt/cuda", "12.4"))
        .files("/opt/cuda/lib64", "libcublasLt.so.11 libcublasLt.so.12")
        .lib("/opt/cuda/lib64/libcublas.so.12", &["libcublasLt.so.11"]);
    let graph = machine.select().graph(machine.found("lib cublas").entry()).unwrap();
    let names: Vec<_> = graph.dependencies_first().iter().map(|node| node.name.as_str()).collect();
    assert_eq!(names, ["libcublasLt.so.12", "libcublas.so.12"]);
}
