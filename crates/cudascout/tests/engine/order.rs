//! Tests of the order in which variables, environments and well-known folders are searched.

use cudascout_testkit::{Machine, assert_says};

/// Returns a machine where each search source leads to a different toolkit, each with its own
/// release.
fn machine_with_every_source() -> Machine {
    Machine::linux()
        .toolkit("/pin", "12.0")
        .toolkit("/libraries", "12.1")
        .active_wheels("12.2")
        .conda("/conda", "12.3")
        .toolkit("/root", "12.4")
        .toolkit("/named", "12.5")
        .toolkit("/path", "12.6")
        .toolkit("/loader", "12.7")
        .toolkit("/usr/local/cuda", "12.8")
        .var("CUDASCOUT_TOOLKIT", "/pin")
        .var("CUDA_LIBRARY_PATH", "/libraries/lib64")
        .var("CONDA_PREFIX", "/conda")
        .var("CUDA_HOME", "/root")
        .var("CUDACXX", "/named/bin/nvcc")
        .var("PATH", "/path/bin")
        .var("LD_LIBRARY_PATH", "/loader/lib64")
}

#[test]
fn each_source_yields_to_the_one_before() {
    let mut machine = machine_with_every_source();
    for (variable, anchor) in [
        ("CUDASCOUT_TOOLKIT", "pinned /pin 12.0"),
        ("CUDA_LIBRARY_PATH", "variable /libraries 12.1"),
        ("VIRTUAL_ENV", "wheels /venv 12.2"),
        ("CONDA_PREFIX", "conda /conda 12.3"),
        ("CUDA_HOME", "variable /root 12.4"),
        ("CUDACXX", "variable /named 12.5"),
        ("PATH", "path /path 12.6"),
        ("LD_LIBRARY_PATH", "loader /loader 12.7"),
    ] {
        assert_eq!(machine.anchor(), anchor);
        machine = machine.var(variable, "");
    }
    assert_eq!(machine.anchor(), "system /usr/local/cuda 12.8");
}

#[test]
fn a_pin_hides_everything_but_the_driver() {
    let machine = machine_with_every_source()
        .files("/root/lib64", "libcurand.so.10")
        .files("/usr/lib64", "libcuda.so.1");
    assert_eq!(machine.request().survey().unwrap().installations().len(), 1);
    assert_says(machine.miss("lib curand"), "no curand for CUDA 12.0");
    assert_eq!(machine.find("lib cuda"), "/usr/lib64/libcuda.so.1");
}

#[test]
fn a_pin_may_name_an_environment_or_one_tree_of_wheels() {
    let machine = machine_with_every_source().wheels(&Machine::site("/venv"), "13.1");
    let pinned = |folder: &str| machine.anchor_of(machine.request().toolkit(machine.path(folder)));
    let site = Machine::site("/venv");
    assert_eq!(pinned("/venv"), "pinned /venv 13.1");
    assert_eq!(pinned("/conda"), "pinned /conda 12.3");
    assert_eq!(pinned(&site), format!("pinned {site} 13.1"));
    assert_eq!(pinned(&format!("{site}/nvidia")), format!("pinned {site}/nvidia 13.1"));
    assert_says(pinned(&format!("{site}/nvidia/cuda_runtime")), "cuda_runtime 12.2");
}

#[test]
fn the_root_variables_are_tried_in_turn() {
    let names = [
        "CUDA_TOOLKIT_PATH",
        "CUDA_TOOLKIT_ROOT_DIR",
        "CUDAToolkit_ROOT",
        "CUDA_ROOT",
        "CUDA_HOME",
        "CUDA_PATH",
    ];
    let mut machine = Machine::linux();
    for (index, name) in names.into_iter().enumerate() {
        let root = format!("/opt/{index}");
        machine = machine.runtime(&root, &format!("12.{}", 9 - index)).var(name, &root);
        assert_eq!(machine.found("lib cudart").via(), name);
    }
}

#[test]
fn a_stale_cuda_path_falls_through_to_cuda_home_with_a_warning() {
    let machine = Machine::linux()
        .toolkit("/opt/new", "12.8")
        .var("CUDA_PATH", "/gone")
        .var("CUDA_HOME", "/opt/new");
    assert_eq!(machine.find("header cudart"), "/opt/new/include");
    assert_says(
        machine.trail("header cudart"),
        "warning   variable  /gone: CUDA_PATH is ignored: it does not exist",
    );
}

#[test]
fn within_a_source_the_newest_comes_first_by_number() {
    let machine = Machine::linux()
        .toolkit("/usr/local/cuda-12.9", "12.9")
        .toolkit("/opt/cuda-12.10", "12.10");
    assert_eq!(machine.anchor(), "system /opt/cuda-12.10 12.10");
    let machine = machine
        .toolkit("/a", "12.1")
        .toolkit("/b", "13.0")
        .var("LD_LIBRARY_PATH", "/a/lib64:/b/lib64");
    assert_eq!(machine.anchor(), "loader /b 13.0");
}

#[test]
fn the_loaders_cache_leads_to_a_whole_toolkit() {
    let machine = Machine::linux()
        .toolkit_in(
            "/sw/t",
            "/sw/t/targets/x86_64-linux/include",
            "/sw/t/targets/x86_64-linux/lib",
            "12.4",
        )
        .ld_cache(&["/sw/t/targets/x86_64-linux/lib/libcudart.so.12"]);
    assert_eq!(machine.find("bitcode device"), "/sw/t/nvvm/libdevice/libdevice.10.bc");
    assert_eq!(machine.found("tool nvcc").via(), "/etc/ld.so.cache");
}

#[test]
fn a_request_that_compiles_puts_a_named_compiler_right_after_the_pin() {
    let machine = machine_with_every_source().var("CUDASCOUT_TOOLKIT", "");
    assert_eq!(machine.anchor_of(machine.request().need("nvcc")), "variable /named 12.5");
    assert_eq!(machine.anchor_of(machine.request().for_compiling()), "variable /named 12.5");
}

#[test]
fn forgotten_wheels_do_not_beat_a_loaded_module_when_compiling() {
    let machine = Machine::linux()
        .venv("/venv")
        .wheels(&Machine::site("/venv"), "13.0")
        .toolkit("/module", "12.4")
        .var("PATH", "/module/bin:/venv/bin");
    assert_eq!(machine.anchor(), "wheels /venv 13.0");
    assert_eq!(machine.anchor_of(machine.request().need("nvcc")), "path /module 12.4");
    let machine = machine.var("VIRTUAL_ENV", "/venv");
    assert_eq!(machine.anchor_of(machine.request().need("nvcc")), "wheels /venv 13.0");
}

#[test]
fn a_components_own_variable_wins_even_under_a_pin_if_its_major_fits() {
    let machine = Machine::linux()
        .toolkit("/pin", "12.4")
        .files("/pin/lib64", "libcudnn.so.9")
        .lib("/cudnn-12/lib/libcudnn.so.9", &["libcublasLt.so.12"])
        .files("/cudnn-12/lib", "libcurand.so.10")
        .lib("/cudnn-13/lib/libcudnn.so.9", &["libcublasLt.so.13"])
        .var("CUDASCOUT_TOOLKIT", "/pin")
        .var("CUDNN_PATH", "/cudnn-12");
    assert_eq!(machine.find("lib cudnn"), "/cudnn-12/lib/libcudnn.so.9");
    assert_says(machine.miss("lib curand"), "no curand");
    assert_eq!(
        machine.var("CUDNN_PATH", "/cudnn-13").find("lib cudnn"),
        "/pin/lib64/libcudnn.so.9"
    );
}

#[test]
fn a_conda_build_takes_libraries_from_the_host_and_the_compiler_from_the_build_prefix() {
    let machine =
        Machine::linux().runtime("/host", "12.6").conda("/build", "12.6").var("PREFIX", "/host");
    assert_says(machine.miss("lib cudart"), "no CUDA was found");
    let machine = machine.var("BUILD_PREFIX", "/build").var("CONDA_PREFIX", "/build");
    assert_eq!(machine.find("lib cudart"), "/host/lib64/libcudart.so.12");
    assert_eq!(machine.find("tool nvcc"), "/build/bin/nvcc");
}

#[test]
#[cfg(unix)]
fn the_nvcc_on_path_is_followed_through_links_and_wrappers_but_not_ccache() {
    let machine = || Machine::linux().toolkit("/sw/real", "12.4");
    let linked = machine().link("/bin1/nvcc", "../sw/real/bin/nvcc").var("PATH", "/bin1");
    let wrapped =
        machine().script("/bin2/nvcc", "exec \"/sw/real/bin/nvcc\" \"$@\"").var("PATH", "/bin2");
    let cached =
        machine().files("/c", "ccache").link("/c/nvcc", "ccache").var("PATH", "/c:/sw/real/bin");
    for machine in [linked, wrapped, cached] {
        assert_eq!(machine.anchor(), "path /sw/real 12.4");
    }
}

#[test]
fn a_compiler_variable_may_be_a_command() {
    for value in ["ccache /sw/t/bin/nvcc", "/sw/t/bin/nvcc -lineinfo", "nvcc"] {
        let machine =
            Machine::linux().toolkit("/sw/t", "12.4").var("NVCC", value).var("PATH", "/sw/t/bin");
        assert_eq!(machine.found("tool nvcc").via(), "NVCC", "{value}");
    }
}

#[test]
fn a_path_into_an_environment_means_its_own_files_before_its_wheels() {
    let machine = || Machine::linux().conda("/env", "12.6").wheels(&Machine::site("/env"), "13.0");
    assert_eq!(machine().var("NVCC", "/env/bin/nvcc").find("tool nvcc"), "/env/bin/nvcc");
    let by_loader = machine().var("LD_LIBRARY_PATH", "/env/targets/x86_64-linux/lib");
    assert_eq!(by_loader.anchor(), "loader /env 12.6");
}

#[test]
fn the_loaders_path_is_parted_at_semicolons_too() {
    let machine = Machine::linux().runtime("/b", "12.4").var("LD_LIBRARY_PATH", "/none;/b/lib64");
    assert_eq!(machine.anchor(), "loader /b 12.4");
}
