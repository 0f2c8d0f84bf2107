//! Builds under `run` that need more than a `CUDA_HOME`, and programs that start without `run`.

use cudascout_testkit::fixtures::{self, WHEELS_12, WHEELS_13};
use cudascout_testkit::{Machine, Run, assert_says, bare_command, write};

use crate::support::Workbench;
use crate::{CUDASCOUT, json, run};

#[test]
fn run_without_a_path_finds_what_env_would() {
    let machine = Machine::linux().toolkit("/opt/cuda", "12.4");
    Run::ok(machine.command(CUDASCOUT).env_remove("PATH").args(["run", "--", "ls"]));
}

#[test]
fn cudarc_is_told_the_release_unless_the_user_or_the_project_has_chosen() {
    let told = |machine: &Machine| {
        let mut env = machine.command(CUDASCOUT);
        json(&Run::of(env.args(["env", "--json"]).current_dir(machine.root())))["set"]["CUDARC_CUDA_VERSION"].clone()
    };
    let machine = |release| Machine::linux().toolkit("/opt/cuda", release);
    assert_eq!(told(&machine("12.4")), "12040");
    assert_eq!(told(&machine("13.5")), "13040");
    assert_eq!(
        told(&machine("12.4").var("CUDARC_CUDA_VERSION", "13000").var("CUDASCOUT_CUDARC", "13000")),
        "12040"
    );
    for value in ["12000", ""] {
        assert!(told(&machine("12.4").var("CUDARC_CUDA_VERSION", value)).is_null());
    }
    assert!(told(&machine("12.4").var("CUDASCOUT_CUDARC", "none")).is_null());
    assert_eq!(told(&machine("12.4").file("/Cargo.toml", "# was cuda-12060")), "12040");
    let manifest = r#"cudarc = { features = ["cuda-12060"] }"#;
    assert!(told(&machine("12.4").file("/Cargo.toml", manifest)).is_null());
    assert!(
        told(
            &machine("12.4")
                .file("/Cargo.toml", "[workspace]")
                .file("/crates/a/Cargo.toml", manifest)
        )
        .is_null()
    );
}

#[test]
fn the_compiler_in_nvccs_profile_serves_where_the_one_on_the_path_is_too_new() {
    let limit = "#if __GNUC__ > 14\n#error -- unsupported GNU version!";
    let machine = (Machine::linux()
        .toolkit("/opt/cuda", "12.9")
        .file("/opt/cuda/include/crt/host_config.h", limit))
    .script("/bin/gcc", "echo 15")
    .script("/store/gcc-wrapper/bin/g++", "echo 14")
    .var("PATH", "/bin");
    assert_says(run(&machine, "env").stderr, "install a supported host compiler");
    let profile = format!(
        "TOP = $(_HERE_)/..\ncompiler-bindir = {}\n",
        machine.path("/store/gcc-wrapper/bin").display()
    );
    let said = run(&machine.file("/opt/cuda/bin/nvcc.profile", profile), "env").stderr;
    assert_says(said, "so the host compiler is /store/gcc-wrapper/bin/g++");
}

#[test]
fn the_import_libraries_of_cudnn_tensorrt_and_nvml_are_in_a_windows_home() {
    let machine = (Machine::windows().windows_toolkit("/cuda", "12.6").var("CUDA_PATH", "/cuda"))
        .files("/cuda", "lib/nvinfer_10.dll lib/nvinfer_10.lib include/nvml.h lib/x64/nvml.lib")
        .files(
            "/Program Files/NVIDIA/CUDNN/v9.5",
            "bin/12.6/cudnn64_9.dll lib/11.8/x64/cudnn.lib lib/12.6/x64/cudnn.lib",
        );
    let home = machine.path(run(&machine, "home --target x86_64-windows").stdout.trim());
    for (name, target) in [
        ("cudnn.lib", "v9.5/lib/12.6/x64/cudnn.lib"),
        ("nvinfer.lib", "lib/nvinfer_10.lib"),
        ("nvinfer_10.lib", "lib/nvinfer_10.lib"),
        ("nvml.lib", "lib/x64/nvml.lib"),
    ] {
        assert_says(home.join("lib/x64").join(name).read_link().expect(name).display(), target);
    }
}

mod pip {
    use super::*;
    use crate::compile::cargo::{PRINTS_RUNTIME, Package, shared_target};

    const VERSIONS: &str = "runtime 13000, headers 13000";

    #[test]
    #[ignore = "fetches wheels"]
    fn programs_start_in_a_plain_shell_and_a_configured_folder_builds_in_one() {
        let bench = Workbench::new(&[&WHEELS_13]);
        let lists = "cmake_minimum_required(VERSION 3.24)\nproject(app C CXX CUDA)\nfind_package(CUDAToolkit)\n\
                     configure_file(version.c version.cpp COPYONLY)\nlink_libraries(CUDA::cudart)\n\
                     add_executable(c version.c)\nadd_executable(cpp ${CMAKE_BINARY_DIR}/version.cpp)\nfile(TOUCH empty.cpp)\nadd_executable(cu version.cu empty.cpp)\n\
                     set_target_properties(cu PROPERTIES CUDA_RUNTIME_LIBRARY Shared)";
        write(bench.path("CMakeLists.txt"), lists);
        bench.shell("", "cmake -B by-cmake");
        Run::ok(bare_command("make").arg("-C").arg(bench.path("by-cmake")));
        bench.shell(
            "--rpath",
            &format!("meson setup by-meson meson; ninja -C by-meson plain; make -C make; {CUDASCOUT} run -- nvcc -cudart shared version.cu"),
        );
        for program in
            ["by-cmake/c", "by-cmake/cpp", "by-cmake/cu", "by-meson/plain", "make/plain", "a.out"]
        {
            assert_eq!(Run::ok(&mut bare_command(bench.path(program))), VERSIONS);
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_projects_own_system_headers_beat_the_toolkits() {
        let bench = Workbench::new(&[&WHEELS_13]);
        write(bench.path("own/nvrtc.h"), "#define OWN 1\n");
        for (compiler, file) in [("cc", "own.c"), ("c++", "own.cpp")] {
            write(bench.path(file), "#include <nvrtc.h>\n#include <cuda.h>\nint own = OWN;\n");
            bench.shell("", &format!("{compiler} -isystem own -c {file}"));
        }
        // Another CUDA's headers must rank below nvcc's own when given by `-isystem`, and below the
        // home's when given by `CPATH`.
        write(bench.path("old/cuda_runtime.h"), "#error the old one");
        bench.shell("", "nvcc -isystem old -c version.cu");
        Run::ok(bench.cudascout("run -- cc -c version.c").env("CPATH", bench.path("old")));
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn the_stubs_have_nvml_and_the_profilers_functions() {
        let source = "#include <cudaProfiler.h>\n#include <nvml.h>\n#include <stdio.h>\n\
                      int main() { printf(\"%s %d %d\", nvmlErrorString(9), nvmlInit(), cuProfilerInitialize(0, 0, 0)); }";
        for wheels in [&WHEELS_12, &WHEELS_13] {
            let bench = Workbench::new(&[wheels]);
            write(bench.path("stubs.c"), source);
            assert_eq!(
                bench.shell("--driver-stub", "cc stubs.c -lcuda -lnvidia-ml; ./a.out"),
                "Driver Not Loaded 9 34"
            );
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn cudarc_builds_with_its_default_features() {
        let bench = Workbench::new(&[&WHEELS_13]);
        write(
            bench.path("cudarc/Cargo.toml"),
            "[package]\nname = \"a\"\nedition = \"2024\"\n[dependencies]\ncudarc = \"=0.19.10\"\n[workspace]",
        );
        write(
            bench.path("cudarc/src/main.rs"),
            "fn main() { print!(\"{}\", cudarc::driver::sys::CUDA_VERSION) }",
        );
        assert_eq!(bench.shell("", "cd cudarc; cargo run -q"), "13000");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn asking_for_both_kinds_of_runtime_gets_a_warning() {
        let build = r#"Link::new().libs(["cudart"]).emit()?;
            Kernels::new().file("k.cu").default_arch("80").cudart(Cudart::Static).library("k")?"#;
        let package = Package::new("both_runtimes", &[&WHEELS_13], build, "fn main() {}");
        write(package.bench.path("k.cu"), "");
        assert_says(
            Run::of(&mut package.cargo("build")).stderr,
            "linked both statically and as a shared library",
        );
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn cargo_run_works_in_cargos_new_layout() {
        let package = Package::new(
            "new_layout",
            &[&WHEELS_13],
            r#"Link::new().libs(["cudart"]).emit()?"#,
            PRINTS_RUNTIME,
        );
        let built = package.bench.path("built");
        for target in [&built, &package.bench.path("apart")] {
            let mut cargo = package.cargo("run -Zbuild-dir-new-layout");
            cargo
                .env("RUSTC_BOOTSTRAP", "1")
                .env("CARGO_BUILD_BUILD_DIR", &built)
                .env("CARGO_TARGET_DIR", target);
            write(
                package.bench.path("build.rs"),
                std::fs::read(package.bench.path("build.rs")).unwrap(),
            );
            assert_eq!(Run::ok(&mut cargo), "13000");
        }
        assert!(!built.join("debug/deps").exists());
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn on_nixos_a_program_finds_the_driver() {
        let main = r#"unsafe extern "C" { safe fn cuInit(flags: u32) -> i32; } fn main() { println!("{}", cuInit(0)); }"#;
        let package =
            Package::new("on_nixos", &[&WHEELS_13], r#"Link::new().libs(["cuda"]).emit()?"#, main);
        let driver = package.bench.path("run/opengl-driver/lib");
        let source = "int cuInit() { return 77; }";
        cudascout_testkit::shared_library(&driver.join("libcuda.so.1"), source, &[]);
        Run::ok(package.cargo("build").env("LD_LIBRARY_PATH", &driver));
        assert_eq!(Run::ok(&mut bare_command(shared_target().join("debug/on_nixos"))), "77");
    }
}

mod full {
    use super::*;

    #[test]
    #[ignore = "needs clang"]
    fn clang_compiles_cuda_and_clangd_finds_no_error() {
        let bench = Workbench::new(&[&WHEELS_12, &fixtures::CONDA_12]);
        let built = "clang++-19 --cuda-gpu-arch=sm_80 version.cu -lcudart; ./a.out";
        assert_eq!(bench.shell("", built), "runtime 12060, headers 12060");

        let [settings] = &crate::product::release::examples("bash")[..] else {
            panic!("an example has no test")
        };
        Run::ok(&mut bench.pasted(
            &settings.replace(
                "cudascout",
                &format!("cudascout --sysroot {}", fixtures::empty().display()),
            ),
            "--version",
        ));
        let mut clangd = bare_command("clangd-19");
        let checked = Run::of(
            clangd.current_dir(bench.path("")).args(["--check=version.cu", "--tweaks=none"]),
        );
        assert_says(checked.stderr, "All checks completed, 0 errors");
    }
}
