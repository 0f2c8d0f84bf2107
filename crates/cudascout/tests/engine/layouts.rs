//! Tests that CUDA is found in each of the folder layouts that installers and packages use.

use cudascout::{Arch, Os};
use cudascout_testkit::{Machine, assert_says};

const SITE: &str = "/venv/lib/python3.12/site-packages";
const PROGRAM_FILES_CUDA: &str = "/Program Files/NVIDIA GPU Computing Toolkit/CUDA";

fn version(machine: &Machine, what: &str) -> String {
    machine.found(what).version().unwrap().to_string()
}

#[test]
#[cfg(unix)]
fn nvidias_linux_toolkit() {
    let (root, target) = ("/usr/local/cuda-13.1", "/usr/local/cuda-13.1/targets/x86_64-linux");
    let machine = Machine::linux()
        .toolkit_in(root, &format!("{target}/include"), &format!("{target}/lib"), "13.1")
        .link(&format!("{root}/include"), "targets/x86_64-linux/include")
        .link(&format!("{root}/lib64"), "targets/x86_64-linux/lib")
        .files(root, "extras/CUPTI/lib64/libcupti.so.13 extras/CUPTI/include/cupti.h")
        .files(root, "compute-sanitizer/compute-sanitizer")
        .link("/usr/local/cuda", "cuda-13.1");

    assert_eq!(machine.anchor(), "system /usr/local/cuda 13.1");
    assert_eq!(machine.request().survey().unwrap().installations().len(), 1);
    assert_eq!(machine.find("lib cudart"), "/usr/local/cuda/lib64/libcudart.so.13");
    assert_eq!(machine.find("header cccl"), "/usr/local/cuda/include/cccl");
    assert_eq!(machine.find("lib nvvm"), "/usr/local/cuda/nvvm/lib64/libnvvm.so.4");
    assert_eq!(machine.find("header nvvm"), "/usr/local/cuda/nvvm/include");
    assert_eq!(machine.find("lib cupti"), "/usr/local/cuda/extras/CUPTI/lib64/libcupti.so.13");
    assert_eq!(machine.find("header cupti"), "/usr/local/cuda/extras/CUPTI/include");
    assert_eq!(machine.find("tool cicc"), "/usr/local/cuda/nvvm/bin/cicc");
    assert_says(machine.find("tool compute-sanitizer"), "cuda/compute-sanitizer/compute-sanitizer");
    assert_eq!(version(&machine, "tool nvcc"), "13.1");
}

#[test]
#[cfg(unix)]
fn an_absolute_link_stays_below_the_sysroot() {
    let machine = Machine::linux()
        .toolkit("/srv/cuda-12.4", "12.4")
        .link("/etc/alternatives/cuda", "/srv/cuda-12.4")
        .link("/usr/local/cuda", "/etc/alternatives/cuda");
    assert_eq!(machine.find("tool nvcc"), "/srv/cuda-12.4/bin/nvcc");
}

#[test]
fn arm_servers_and_jetson() {
    for name in ["sbsa-linux", "aarch64-linux"] {
        let target = format!("/usr/local/cuda/targets/{name}");
        let (include, lib) = (format!("{target}/include"), format!("{target}/lib"));
        let machine = Machine::of(Os::Linux, Arch::Aarch64).toolkit_in(
            "/usr/local/cuda",
            &include,
            &lib,
            "12.6",
        );
        assert_eq!(machine.find("header cudart"), include);
        assert_eq!(machine.find("static cudadevrt"), format!("{lib}/libcudadevrt.a"));
    }
}

#[test]
fn cuda_12_wheels() {
    let machine = Machine::linux().active_wheels("12.9").wheel(
        SITE,
        "nvidia_cublas_cu12-12.9.1.4",
        "nvidia/cublas",
        "lib/libcublas.so.12 include/cublas.h",
    );
    assert_eq!(machine.anchor(), "wheels /venv 12.9");
    assert_eq!(machine.find("lib nvvm"), format!("{SITE}/nvidia/cuda_nvcc/nvvm/lib64/libnvvm.so"));
    assert_eq!(machine.find("header cublas"), format!("{SITE}/nvidia/cublas/include"));
    assert_eq!(version(&machine, "header cublas"), "12.9.1.4");
    assert_eq!(version(&machine, "tool ptxas"), "12.9.99");
    assert_eq!(
        machine.select().anchor().components(),
        ["cudart", "ptxas", "crt", "nvvm", "nvrtc", "cublas"]
    );
    assert_says(machine.miss("tool nvcc"), "help: add it: cudascout install");
}

#[test]
fn cuda_13_wheels_and_those_of_a_major_not_yet_released() {
    for (release, tree) in [("13.0", "cu13"), ("14.2", "cu14")] {
        let machine = Machine::linux().active_wheels(release);
        assert_eq!(machine.anchor(), format!("wheels /venv {release}"));
        assert_eq!(machine.find("tool nvcc"), format!("{SITE}/nvidia/{tree}/bin/nvcc"));
        assert_eq!(machine.find("lib nvvm"), format!("{SITE}/nvidia/{tree}/lib/libnvvm.so.4"));
        assert_eq!(machine.find("tool cicc"), format!("{SITE}/nvidia/{tree}/nvvm/bin/cicc"));
    }
}

#[test]
fn cuda_11_and_12_wheels_share_folders() {
    let machine = Machine::linux()
        .venv("/venv")
        .var("VIRTUAL_ENV", "/venv")
        .wheel(
            SITE,
            "nvidia_cuda_runtime_cu11-11.8.89",
            "nvidia/cuda_runtime",
            "lib/libcudart.so.11.0",
        )
        .wheel(
            SITE,
            "nvidia_cuda_runtime_cu12-12.1.105",
            "nvidia/cuda_runtime",
            "lib/libcudart.so.12",
        );
    assert_eq!(machine.anchor(), "wheels /venv 12.1");
    assert_eq!(machine.anchor_of(machine.request().cuda("11").unwrap()), "wheels /venv 11.8");
}

#[test]
fn separately_packaged_wheels() {
    let wheels = [
        (
            "nvidia_cublasmp_cu13-0.5.1",
            "nvidia/cublasmp/cu13",
            "lib/libcublasmp.so.0",
            "lib cublasmp",
        ),
        ("nvidia_cudss_cu13-0.7.1", "nvidia/cu13", "lib/libcudss.so.0", "lib cudss"),
        ("nvidia_nccl_cu13-2.28.3", "nvidia/nccl", "lib/libnccl_device.bc", "bitcode nccl_device"),
        ("cutensor_cu13-2.3.1", "cutensor", "lib/libcutensor.so.2", "lib cutensor"),
        ("custatevec_cu13-1.10.0", "cuquantum", "lib/libcustatevec.so.1", "lib custatevec"),
        ("nvpl_fft-0.5.0", "nvpl", "lib/libnvpl_fftw.so.0", "lib nvpl_fftw"),
        ("tensorrt_cu13_libs-10.13.3", "tensorrt_libs", "libnvinfer.so.10", "lib nvinfer"),
        (
            "nvidia_cutlass-4.2.0",
            "cutlass_library/source",
            "include/cute/tensor.hpp",
            "header cute",
        ),
    ];
    for (wheel, folder, file, what) in wheels {
        let machine = Machine::linux().active_wheels("13.0").wheel(SITE, wheel, folder, file);
        assert!(format!("{SITE}/{folder}/{file}").starts_with(&machine.find(what)), "{what}");
        assert!(wheel.ends_with(&format!("-{}", version(&machine, what))), "{what}");
    }
}

#[test]
fn windows_wheels() {
    let site = "/venv/Lib/site-packages";
    let machine = Machine::windows()
        .var("virtual_env", "/venv")
        .wheel(
            site,
            "nvidia_cuda_runtime-13.5.76",
            "nvidia/cu13",
            "bin/x86_64/cudart64_13.dll lib/x64/cudadevrt.lib",
        )
        .wheel(site, "nvidia_cuda_nvcc-13.5.37", "nvidia/cu13", "bin/nvcc.exe")
        .wheel(
            site,
            "nvidia_cuda_nvrtc_cu12-12.9.86",
            "nvidia/cuda_nvrtc",
            "bin/nvrtc64_120_0.alt.dll bin/nvrtc64_120_0.dll",
        )
        .wheel(
            site,
            "nvidia_cuda_nvcc_cu12-12.9.86",
            "nvidia/cuda_nvcc",
            "nvvm/bin/nvvm64_40_0.dll",
        );
    assert_eq!(
        machine.find("lib cudart"),
        format!("{site}/nvidia/cu13/bin/x86_64/cudart64_13.dll")
    );
    assert_eq!(
        machine.find("static cudadevrt"),
        format!("{site}/nvidia/cu13/lib/x64/cudadevrt.lib")
    );
    assert_eq!(machine.find("tool nvcc"), format!("{site}/nvidia/cu13/bin/nvcc.exe"));
    assert_says(machine.miss("lib nccl"), "nccl does not exist on x86_64-windows");

    let machine = machine.var("CUDASCOUT_CUDA", "12");
    assert_eq!(
        machine.find("lib nvrtc"),
        format!("{site}/nvidia/cuda_nvrtc/bin/nvrtc64_120_0.dll")
    );
    assert_eq!(
        machine.find("lib nvvm"),
        format!("{site}/nvidia/cuda_nvcc/nvvm/bin/nvvm64_40_0.dll")
    );
}

#[test]
fn conda_with_two_targets() {
    let machine = Machine::linux()
        .conda("/env", "12.6")
        .building_for("aarch64-linux")
        .conda("/env", "12.6")
        .var("CONDA_PREFIX", "/env");
    assert_eq!(machine.find("header cudart"), "/env/targets/x86_64-linux/include");
    assert_eq!(machine.find("tool nvcc"), "/env/bin/nvcc");
    assert_eq!(version(&machine, "tool nvcc"), "12.6.85");
    assert_eq!(
        machine.target("aarch64-linux").find("header cudart"),
        "/env/targets/sbsa-linux/include"
    );
}

#[test]
fn old_conda_with_libdevice_in_lib() {
    let machine = Machine::linux()
        .files(
            "/env",
            "lib/libcudart.so.11.0 lib/libdevice.10.bc conda-meta/cudatoolkit-11.8.0-h1_13.json",
        )
        .var("CONDA_PREFIX", "/env");
    assert_eq!(machine.anchor(), "conda /env 11.8");
    assert_eq!(machine.find("bitcode device"), "/env/lib/libdevice.10.bc");
}

#[test]
fn conda_on_windows() {
    let machine = Machine::windows()
        .files("/env/conda-meta", "cuda-version-13.0-h1_3.json")
        .files("/env/Library", "bin/x64/cudart64_13.dll bin/nvcc.exe lib/cudadevrt.lib")
        .files(
            "/env/Library",
            "include/targets/x64/cccl/cuda/std/version nvvm/libdevice/libdevice.10.bc",
        )
        .var("CONDA_PREFIX", "/env");
    assert_eq!(machine.anchor(), "conda /env 13.0");
    assert_eq!(machine.find("header cccl"), "/env/Library/include/targets/x64/cccl");
    assert_eq!(machine.find("static cudadevrt"), "/env/Library/lib/cudadevrt.lib");
}

fn debian() -> Machine {
    Machine::linux()
        .runtime_headers("/usr/include", "11.8")
        .script("/usr/bin/nvcc", "exec /usr/lib/nvidia-cuda-toolkit/bin/nvcc \"$@\"")
        .files("/usr/lib/nvidia-cuda-toolkit", "bin/nvcc bin/cicc libdevice/libdevice.10.bc")
        .files("/usr/lib/x86_64-linux-gnu", "libcudart.so.11.0 libnvvm.so.4 stubs/libcuda.so")
        .files("/usr/lib/cuda", "include/cuda.h nvvm/libdevice/libdevice.10.bc")
        .folder("/usr/lib/cuda/bin")
}

#[test]
fn debians_packages_however_they_are_reached() {
    for (machine, source) in [
        (debian(), "loader"),
        (debian().ld_cache(&[]), "system"),
        (debian().var("PATH", "/usr/bin"), "path"),
        (debian().var("CUDA_HOME", "/usr/lib/cuda"), "variable"),
    ] {
        assert_eq!(machine.anchor(), format!("{source} /usr 11.8"));
        assert_eq!(machine.find("tool nvcc"), "/usr/bin/nvcc");
        assert_eq!(machine.find("tool cicc"), "/usr/lib/nvidia-cuda-toolkit/bin/cicc");
        assert_eq!(machine.find("lib nvvm"), "/usr/lib/x86_64-linux-gnu/libnvvm.so.4");
        assert_says(machine.find("bitcode device"), "/usr/lib/nvidia-cuda-toolkit/libdevice/");
    }
}

#[test]
fn add_on_packages_below_usr_serve_a_toolkit_in_opt() {
    let machine = Machine::linux()
        .toolkit("/opt/cuda", "12.8")
        .files("/usr", "lib/libcudnn.so.9 include/x86_64-linux-gnu/cudnn.h include/nccl.h")
        .files("/usr/include", "nvshmem_12/nvshmem.h nvshmem_13/nvshmem.h");
    assert_eq!(machine.anchor(), "system /opt/cuda 12.8");
    assert_eq!(machine.find("lib cudnn"), "/usr/lib/libcudnn.so.9");
    assert_eq!(machine.find("header cudnn"), "/usr/include/x86_64-linux-gnu");
    assert_eq!(machine.find("header nccl"), "/usr/include");
    assert_eq!(machine.find("header nvshmem"), "/usr/include/nvshmem_12");
}

#[test]
fn fedoras_packages() {
    let machine = Machine::linux()
        .runtime_headers("/usr/include/cuda", "12.8")
        .files("/usr", "bin/nvcc bin/cicc lib64/libcudart.so.12 share/cuda/libdevice.10.bc");
    assert_eq!(machine.find("header cudart"), "/usr/include/cuda");
    assert_eq!(machine.find("tool cicc"), "/usr/bin/cicc");
    assert_eq!(machine.find("bitcode device"), "/usr/share/cuda/libdevice.10.bc");
}

#[test]
fn the_hpc_sdk_joins_its_matching_trees() {
    let sdk = "/opt/nvidia/hpc_sdk/Linux_x86_64/24.9";
    let installed = || {
        Machine::linux()
            .runtime(&format!("{sdk}/cuda/11.8"), "11.8")
            .runtime(&format!("{sdk}/cuda/12.6"), "12.6")
            .files(sdk, "math_libs/11.8/lib64/libcurand.so.10 math_libs/12.6/lib64/libcurand.so.10")
            .files(sdk, "comm_libs/nccl/lib/libnccl.so.2 compilers/bin/nvcc")
    };
    for (machine, release) in [
        (installed(), "12.6"),
        (installed().var("PATH", &format!("{sdk}/compilers/bin")), "12.6"),
        (installed().var("CUDA_HOME", &format!("{sdk}/cuda/11.8")), "11.8"),
    ] {
        assert_eq!(
            machine.find("lib curand"),
            format!("{sdk}/math_libs/{release}/lib64/libcurand.so.10")
        );
        assert_eq!(machine.find("lib nccl"), format!("{sdk}/comm_libs/nccl/lib/libnccl.so.2"));
        assert!(!machine.found("lib curand").is_borrowed());
    }
}

#[test]
fn a_module_with_a_stub_named_like_the_driver() {
    let machine = Machine::linux()
        .toolkit("/apps/CUDA/12.1.1", "12.1")
        .files("/apps/CUDA/12.1.1", "stubs/lib64/libcuda.so.1")
        .var("CUDA_ROOT", "/apps/CUDA/12.1.1")
        .var("LD_LIBRARY_PATH", "/apps/CUDA/12.1.1/stubs/lib64");
    assert_eq!(machine.anchor(), "variable /apps/CUDA/12.1.1 12.1");
    assert_says(machine.miss("lib cuda"), "stubs/lib64/libcuda.so.1: is a stub");
}

#[test]
fn redistributable_archives_pinned_as_a_list() {
    let machine = Machine::linux()
        .runtime_headers("/r/cuda_cudart/include", "13.0")
        .files("/r", "cuda_cudart/lib/libcudart.so.13.0.96 cuda_cudart/lib/libcudadevrt.a libnvvm/nvvm/bin/cicc")
        .script("/r/cuda_nvcc/bin/nvcc", "echo 'Cuda compilation tools, release 13.0, V13.0.88'")
        .var("CUDASCOUT_TOOLKIT", "/r/cuda_nvcc:/r/cuda_cudart:/r/libnvvm");
    assert_eq!(machine.anchor(), "pinned /r/cuda_nvcc 13.0");
    assert_eq!(version(&machine, "lib cudart"), "13.0.96");
    assert_eq!(machine.find("tool cicc"), "/r/libnvvm/nvvm/bin/cicc");
    assert_eq!(machine.find("static cudadevrt"), "/r/cuda_cudart/lib/libcudadevrt.a");
}

#[test]
fn a_release_is_read_from_a_version_file() {
    let json = "{\r\n \"cuda\" : { \"name\" : \"CUDA SDK\", \"version\" : \"12.4.1\" } }";
    for (name, text) in
        [("version.json", json), ("version.txt", "\u{feff}CUDA Version 12.4.131\r\n")]
    {
        let machine = Machine::linux()
            .files("/opt/cuda", "lib64/libcudart.so.12")
            .file(&format!("/opt/cuda/{name}"), text);
        assert_eq!(machine.anchor(), "system /opt/cuda 12.4");
    }
}

#[test]
fn the_windows_toolkit() {
    let machine = Machine::windows()
        .windows_toolkit(&format!("{PROGRAM_FILES_CUDA}/v12.9"), "12.9")
        .windows_toolkit(&format!("{PROGRAM_FILES_CUDA}/v13.4"), "13.4")
        .windows_toolkit("/D/cuda", "11.8")
        .var("CUDA_PATH_V11_8", "/D/cuda")
        .files(
            PROGRAM_FILES_CUDA,
            "v13.4/nvvm/bin/x64/nvvm70.dll v13.4/extras/CUPTI/lib/x64/cupti64_13.dll",
        )
        .files(
            PROGRAM_FILES_CUDA,
            "v12.9/extras/CUPTI/lib64/cupti64_2025.2.1.dll v13.4/bin/compute-sanitizer.bat",
        );
    let find = |cuda, what| {
        machine
            .find_with(machine.request().cuda(cuda).unwrap(), what)
            .replace(PROGRAM_FILES_CUDA, "")
    };
    assert_eq!(machine.anchor(), format!("system {PROGRAM_FILES_CUDA}/v13.4 13.4"));
    assert_eq!(find("13", "lib nvrtc"), "/v13.4/bin/x64/nvrtc64_130_0.dll");
    assert_eq!(find("13", "lib nvvm"), "/v13.4/nvvm/bin/x64/nvvm70.dll");
    assert_eq!(find("13", "lib cupti"), "/v13.4/extras/CUPTI/lib/x64/cupti64_13.dll");
    assert_eq!(find("13", "tool compute-sanitizer"), "/v13.4/bin/compute-sanitizer.bat");
    assert_eq!(find("12", "lib cudart"), "/v12.9/bin/cudart64_12.dll");
    assert_eq!(find("12", "lib cupti"), "/v12.9/extras/CUPTI/lib64/cupti64_2025.2.1.dll");
    assert_eq!(find("11", "static cudart"), "/D/cuda/lib/x64/cudart_static.lib");
}

#[test]
fn windows_on_arm_goes_by_the_machine_field() {
    let machine = Machine::windows()
        .windows_toolkit("/cuda", "13.4")
        .building_for("aarch64-pc-windows-msvc")
        .windows_toolkit("/cuda", "13.4")
        .files("/cuda", "nvvm/bin/nvvm70.dll")
        .var("CUDA_PATH", "/cuda");
    assert_says(machine.miss("lib nvvm"), "nvvm70.dll: is built for aarch64-windows");
    let machine = machine.target("aarch64-pc-windows-msvc");
    assert_eq!(machine.find("lib nvvm"), "/cuda/nvvm/bin/nvvm70.dll");
    assert_eq!(machine.find("lib cudart"), "/cuda/bin/arm64/cudart64_13.dll");
    assert_eq!(machine.find("static cudadevrt"), "/cuda/lib/arm64/cudadevrt.lib");
}

#[test]
fn cudnns_windows_installer_with_and_without_a_cuda_level() {
    let cudnn = "/Program Files/NVIDIA/CUDNN";
    let toolkit = || Machine::windows().windows_toolkit("/cuda", "12.8").var("CUDA_PATH", "/cuda");
    let machine = toolkit().files(cudnn, "v9.8/bin/cudnn64_9.dll v9.10/bin/cudnn64_9.dll");
    assert_eq!(machine.find("lib cudnn"), format!("{cudnn}/v9.10/bin/cudnn64_9.dll"));

    let machine = toolkit()
        .files(cudnn, "v9.13/bin/13.0/x64/cudnn64_9.dll v9.13/bin/12.9/x64/cudnn64_9.dll")
        .files(cudnn, "v9.13/include/13.0/cudnn.h v9.13/include/12.9/cudnn.h");
    assert_eq!(machine.find("lib cudnn"), format!("{cudnn}/v9.13/bin/12.9/x64/cudnn64_9.dll"));
    assert_eq!(machine.find("header cudnn"), format!("{cudnn}/v9.13/include/12.9"));
}

#[test]
fn nsights_own_installers() {
    let nvidia = "/Program Files/NVIDIA Corporation";
    let machine = Machine::windows()
        .file(&format!("{nvidia}/Nsight Compute 2025.3.1/ncu.bat"), "@echo off")
        .file(&format!("{nvidia}/Nsight Systems 2025.3.2/target-windows-x64/nsys.exe"), "program");
    assert_eq!(machine.find("tool ncu"), format!("{nvidia}/Nsight Compute 2025.3.1/ncu.bat"));
    assert_says(machine.find("tool nsys"), "target-windows-x64/nsys.exe");
}

#[test]
fn nccl_built_from_source_and_a_tensorrt_tarball() {
    let machine = Machine::linux()
        .files("/src/nccl/build", "lib/libnccl.so.2")
        .file(
            "/src/nccl/build/include/nccl.h",
            "#define NCCL_MAJOR 2\n#define NCCL_MINOR 27\n#define NCCL_PATCH 3\n",
        )
        .files("/trt", "lib/libnvinfer.so.10 include/NvInfer.h")
        .var("NCCL_HOME", "/src/nccl")
        .var("LD_LIBRARY_PATH", "/trt/lib");
    assert_eq!(machine.find("lib nccl"), "/src/nccl/build/lib/libnccl.so.2");
    assert_eq!(version(&machine, "lib nccl"), "2.27.3");
    assert_eq!(machine.find("header tensorrt"), "/trt/include");
}

#[test]
fn the_driver_in_each_of_its_known_folders() {
    for (arch, folder) in [
        (Arch::X86_64, "/usr/lib/x86_64-linux-gnu"),
        (Arch::X86_64, "/usr/lib/x86_64-linux-gnu/nvidia/current"),
        (Arch::X86_64, "/usr/lib/wsl/lib"),
        (Arch::X86_64, "/usr/local/nvidia/lib64"),
        (Arch::X86_64, "/run/opengl-driver/lib"),
        (Arch::Aarch64, "/usr/lib/aarch64-linux-gnu/nvidia"),
        (Arch::Aarch64, "/usr/lib/aarch64-linux-gnu/tegra"),
        (Arch::Aarch64, "/opt/nvidia/l4t-gpu-libs/openrm"),
    ] {
        let machine = Machine::of(Os::Linux, arch).files(folder, "libcuda.so.1 libnvidia-ml.so.1");
        assert_eq!(machine.find("lib cuda"), format!("{folder}/libcuda.so.1"));
        assert_eq!(machine.find("lib nvml"), format!("{folder}/libnvidia-ml.so.1"));
    }
    let windows = Machine::windows().files("/Windows/System32", "nvcuda.dll");
    assert_eq!(windows.find("lib cuda"), "/Windows/System32/nvcuda.dll");
}

#[test]
#[cfg(unix)]
fn a_compatibility_driver_counts_only_where_the_loader_is_set_to_it() {
    let machine = Machine::linux()
        .toolkit("/usr/local/cuda", "12.8")
        .files("/usr/local/cuda/compat", "libcuda.so.570.124.06")
        .link("/usr/local/cuda/compat/libcuda.so.1", "libcuda.so.570.124.06");
    assert_says(machine.miss("lib cuda"), "no NVIDIA driver library");
    let machine = machine.ld_cache(&["/usr/local/cuda/compat/libcuda.so.1"]);
    assert_eq!(machine.find("lib cuda"), "/usr/local/cuda/compat/libcuda.so.1");
    assert_eq!(version(&machine, "lib cuda"), "570.124.06");
}
