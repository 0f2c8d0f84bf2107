//! Ordinary projects, built unchanged under `cudascout run` with real toolkits.

use std::path::PathBuf;

use cudascout_testkit::fixtures::{self, BUILD_TOOLS};
use cudascout_testkit::{Run, assert_says};

use crate::support::Workbench;

/// Defines a test for each build system, given a toolkit and the version that its runtime reports.
macro_rules! build_systems {
    ($fixture:expr, $version:literal) => {
        build_systems! { $fixture;
            cmake: "--driver-stub", "cmake -G Ninja -S cmake -B out >&2; cmake --build out >&2; out/with_kernel; out/plain"
                => concat!("runtime ", $version, ", headers ", $version, "\nruntime ", $version, ", headers ", $version);
            meson: "", "meson setup out meson >&2; meson compile -C out >&2; out/with_kernel; out/plain"
                => concat!("runtime ", $version, ", headers ", $version, "\nruntime ", $version, ", headers ", $version);
            make: "", "make -sC make; make/plain" => concat!("runtime ", $version, ", headers ", $version);
            nvcc_with_a_shared_runtime: "", "nvcc -cudart shared version.cu; ./a.out"
                => concat!("runtime ", $version, ", headers ", $version);
            pkg_config: "", "flags=$(pkg-config --cflags --libs cudart); env -u CPATH -u LIBRARY_PATH cc version.c $flags; ./a.out"
                => concat!("runtime ", $version, ", headers ", $version);
            the_cc_crate: "", "cd cc; cargo run -q" => concat!("runtime ", $version, ", headers ", $version);
            find_cuda_helper: "--driver-stub", "cd find_cuda_helper; env -u LIBRARY_PATH cargo run -q" => concat!("runtime ", $version);
            cudarc: "--driver-stub", "cd cudarc; env -u LIBRARY_PATH cargo run -q" => concat!("runtime ", $version);
            a_link_to_the_driver: "--driver-stub", "cc -DCUDA_API_PER_THREAD_DEFAULT_STREAM driver.c -lcuda; ./a.out" => "cuInit 34";
            a_nested_run_keeps_the_stub: "--driver-stub", concat!("cc driver.c -lcuda; ", env!("CARGO_BIN_EXE_cudascout"), " run ./a.out") => "cuInit 34";
            the_stub_is_off_the_run_time_path: "", "cc driver.c -lcuda; ldd a.out | grep -c stubs || true" => "0";
        }
    };
    ($fixture:expr; $($name:ident: $options:literal, $script:expr => $printed:expr;)*) => {$(
        #[test]
        #[ignore = "fetches a toolkit"]
        fn $name() {
            assert_eq!(Workbench::new(&[&$fixture]).shell($options, $script), $printed);
        }
    )*};
}

mod pip {
    use super::*;
    use fixtures::{OLD_NVJITLINK, WHEELS_12, WHEELS_13};

    build_systems!(WHEELS_13, 13000);

    #[test]
    #[ignore = "fetches wheels"]
    fn ctypes_loads_cusparse_by_name_past_an_old_nvjitlink() {
        let bench = Workbench::new(&[&WHEELS_12]);
        let mut run = bench.cudascout("run --");
        run.env("LD_LIBRARY_PATH", OLD_NVJITLINK.site_packages().join("nvidia/nvjitlink/lib"));
        let script = "import ctypes; ctypes.CDLL('libcusparse.so.12'); print(open('/proc/self/maps').read())";
        let maps = Run::ok(run.arg(WHEELS_12.python()).args(["-c", script]));
        assert_says(maps, WHEELS_12.site_packages().join("nvidia/nvjitlink").to_str().unwrap());
    }
}

mod full {
    use super::*;
    use fixtures::{CONDA_12, CONDA_13, WHEELS_12_4};

    build_systems!(CONDA_12, 12060);

    #[test]
    #[ignore = "fetches conda packages"]
    fn wheels_and_a_conda_compiler_make_one_home() {
        let bench = Workbench::new(&[&WHEELS_12_4, &CONDA_12]);
        let home = PathBuf::from(Run::ok(&mut bench.cudascout("home")));
        let origin = |name: &str| {
            let original = || cudascout_home::original_headers(&[home.join(name)]).remove(0);
            home.join(name).read_link().unwrap_or_else(|_| original())
        };
        for name in ["lib64/libcublas.so", "lib64/libcublasLt.so.12", "include/cublas_v2.h"] {
            assert!(origin(name).starts_with(WHEELS_12_4.prefix()), "{name}");
        }
        for name in [
            "bin/nvcc",
            "bin/ptxas.real",
            "include/cuda_runtime.h",
            "include/crt/host_config.h",
            "lib64/libcudart.so.12",
        ] {
            assert!(origin(name).starts_with(CONDA_12.prefix()), "{name}");
        }
        assert!(!home.join("lib64/libstdc++.so.6").exists());

        let program = "#include <cublas_v2.h>\n#include <cstdio>\n__global__ void k() {}\n\
            int main() { int minor, runtime; cublasGetProperty(MINOR_VERSION, &minor); \
            cudaRuntimeGetVersion(&runtime); printf(\"%d %d %d\", minor, CUBLAS_VER_MINOR, runtime); }";
        std::fs::write(bench.path("blas.cu"), program).unwrap();
        assert_eq!(bench.shell("", "nvcc -cudart shared blas.cu -lcublas; ./a.out"), "4 4 12060");
    }

    #[test]
    #[ignore = "fetches conda packages"]
    fn the_stub_that_is_made_has_every_function_that_nvidias_has() {
        let bench = Workbench::new(&[&fixtures::WHEELS_13]);
        let functions = "nm -D --defined-only $stub | awk '$3 ~ /^cu[A-Z]/ { print $3 }' | sort";
        let script = format!(
            "stub={}; {functions} > theirs; stub=$CUDA_HOME/lib64/stubs/libcuda.so; {functions} > ours; \
             comm -23 theirs ours | while read name; do ! grep -qw ${{name%_pt??}} $CUDA_HOME/include/cuda*.h || echo $name; done; wc -l < theirs",
            CONDA_13.prefix().join("lib/stubs/libcuda.so").display()
        );
        assert!(bench.shell("", &script).parse::<u32>().unwrap() > 600);
    }
}

mod torch {
    use super::*;

    #[test]
    #[ignore = "fetches PyTorch"]
    fn an_extension_builds_after_a_bare_install() {
        let bench = Workbench::new(&[&fixtures::TORCH]);
        Run::ok(&mut bench.cudascout("install"));
        let script = "TORCH_CUDA_ARCH_LIST=8.0 TORCH_EXTENSIONS_DIR=$PWD/out $VIRTUAL_ENV/bin/python torch/build.py";
        assert_says(bench.shell("", script), "headers 13020");
    }

    #[test]
    #[ignore = "fetches PyTorch"]
    fn plain_python_builds_an_extension_in_an_attached_environment() {
        let bench = Workbench::with_own_copy(&[&fixtures::TORCH]);
        for arguments in ["install", "pin --arch 80", "attach"] {
            Run::ok(&mut bench.cudascout(arguments));
        }
        // PyTorch looks for Ninja on `PATH`.
        let mut python = cudascout_testkit::bare_command(bench.path("toolkit/bin/python"));
        python.env("PATH", format!("{}/bin:/usr/bin:/bin", BUILD_TOOLS.prefix().display()));
        python.env("TORCH_EXTENSIONS_DIR", bench.path("out")).arg(bench.path("torch/build.py"));
        assert_says(Run::ok(&mut python), "headers 13020");
    }
}
