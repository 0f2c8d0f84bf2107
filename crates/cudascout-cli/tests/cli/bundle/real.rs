//! Bundles of real programs, started where nothing of CUDA is left.

use std::fs;
use std::path::Path;
use std::process::Command;

use cudascout_testkit::fixtures::{self, Fixture};
use cudascout_testkit::{Run, assert_says, bare_command, files_below, shared_library, write};
use serde_json::Value;

use crate::bundle::names_below;
use crate::support::Workbench;
use crate::{CUDASCOUT, json};

/// A program of `projects/bundled`, in C and in Rust.
struct Case {
    name: &'static str,
    links: &'static str,
    prints: &'static str,
    /// The stems of the libraries that its bundle must hold.
    libraries: &'static str,
}

const CASES: [Case; 4] = [
    Case { name: "runtime", links: "-lcudart", prints: "runtime 1", libraries: "cudart" },
    Case {
        name: "nvrtc",
        links: "-lnvrtc",
        prints: ".entry kernel",
        libraries: "nvrtc-builtins nvrtc",
    },
    Case {
        name: "solver",
        links: "-lcusolver -lcublas",
        prints: "cuSOLVER 1",
        libraries: "cublas cublasLt cusolver cusparse nvJitLink",
    },
    Case {
        name: "cudnn",
        links: "-lcudnn",
        prints: "cuDNN 9, a descriptor: 0",
        libraries: "cublasLt cudnn cudnn_adv cudnn_cnn cudnn_engines_precompiled \
                cudnn_engines_runtime_compiled cudnn_graph cudnn_heuristic cudnn_ops nvrtc-builtins nvrtc",
    },
];

fn stems(record: &Value) -> String {
    let paths = record["libraries"]
        .as_array()
        .unwrap()
        .iter()
        .map(|library| library["path"].as_str().unwrap());
    Vec::from_iter(paths.map(|path| path["lib/lib".len()..].split(".so").next().unwrap())).join(" ")
}

/// Starts a bundle's `app` in each way that any must bear. Gives what it prints.
fn start(bench: &Workbench, made: &str) -> String {
    let (folder, decoys) = (bench.path("moved here"), bench.path("decoys"));
    fs::rename(bench.path(made), &folder).unwrap();
    let (program, libraries) = (folder.join("bin/app"), files_below(&folder.join("lib")));
    let printed = Run::ok(Command::new(&program).env_clear());

    // Real libraries of CUDA 12.4 and 12.1 come first. A decoy for any other would end the program.
    for library in &libraries {
        let source = "void abort(); __attribute__((constructor)) void start() { abort(); }";
        shared_library(&decoys.join(library.file_name().unwrap()), source, &[]);
    }
    let older = [
        fixtures::WHEELS_12_4.site_packages().join("nvidia/cuda_runtime/lib"),
        fixtures::WHEELS_12_4.site_packages().join("nvidia/cublas/lib"),
        fixtures::OLD_NVJITLINK.site_packages().join("nvidia/nvjitlink/lib"),
        decoys,
    ];
    let mut traced = Command::new(&program);
    traced.env_clear().env("LD_LIBRARY_PATH", std::env::join_paths(older).unwrap());
    let traced = Run::of(traced.env("LD_DEBUG", "libs"));
    assert_eq!((traced.status, traced.stdout.trim_end()), (Some(0), &*printed));
    for (_, loaded) in traced.stderr.lines().filter_map(|line| line.split_once("calling init: ")) {
        assert!(loaded.starts_with("/lib") || Path::new(loaded).starts_with(&folder), "{loaded}");
    }

    let why = || Run::of(bare_command(CUDASCOUT).arg("why").arg(&program));
    assert_eq!(why().status, Some(0), "{:?}", why());
    for library in libraries.iter().filter(|library| !library.is_symlink()) {
        fs::rename(library, bench.path("aside")).unwrap();
        assert_eq!(why().status, Some(1), "without {}", library.display());
        fs::rename(bench.path("aside"), library).unwrap();
    }
    fs::remove_dir_all(folder).unwrap();
    printed
}

fn each_program_outlives(toolkit: &[&'static Fixture]) {
    for Case { name, links, prints, libraries } in CASES {
        let bench = Workbench::with_own_copy(toolkit);
        let build = format!(
            "mkdir c rust; cc bundled/{name}.c {links} -o c/app
            rustc --edition 2024 bundled/{name}.rs {links} -o rust/app"
        );
        bench.shell("", &build);
        for language in ["c", "rust"] {
            let bundle = format!("bundle {language}/app -o {language}/made --json");
            let record = json(&Run::of(&mut bench.cudascout(&bundle)));
            assert_eq!(record["warnings"], serde_json::json!([]), "{name} in {language}");
            assert_eq!(stems(&record), libraries, "{language}");
            assert!(!record["licenses"].as_array().unwrap().is_empty());
        }
        Run::ok(bench.command("rm").args(["-r", "toolkit", "data"]));
        for made in ["c/made", "rust/made"] {
            assert_says(start(&bench, made), prints);
        }
    }
}

mod pip {
    use fixtures::{WHEELS_12, WHEELS_13};

    use super::*;
    use crate::compile::cargo::{PRINTS_RUNTIME, Package, shared_target};

    #[test]
    #[ignore = "fetches wheels"]
    fn from_the_wheels_of_cuda_12() {
        each_program_outlives(&[&WHEELS_12]);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_build_scripts_way_to_the_toolkit_is_lost_and_nvidias_file_is_unchanged() {
        let build = r#"Link::new().libs(["cudart"]).rpath(Rpath::Toolkit).emit()?"#;
        let package = Package::new("bundled", &[&WHEELS_13], build, PRINTS_RUNTIME);
        Run::ok(&mut package.cargo("build"));
        let bench = &package.bench;
        fs::copy(shared_target().join("debug/bundled"), bench.path("app")).unwrap();
        Run::ok(&mut bench.cudascout("bundle app -o out"));
        let cudart = WHEELS_13.site_packages().join("nvidia/cu13/lib/libcudart.so.13");
        Run::ok(bench.command("cmp").arg("out/lib/libcudart.so.13").arg(cudart));
        assert_eq!(start(bench, "out"), "13000");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn the_gpus_and_their_drivers_follow_the_programs_code() {
        let bench = Workbench::new(&[&WHEELS_13]);
        for (flags, needs) in [
            ("-gencode=arch=compute_86,code=sm_86", "580 or later\n  GPU        sm_86, sm_89\n"),
            ("-arch=sm_100", "GPU        sm_100, sm_103, sm_120, sm_121\n"),
        ] {
            bench.shell("", &format!("nvcc {flags} version.cu -o app"));
            assert_says(Run::ok(&mut bench.cudascout("bundle app -o out")), needs);
            assert_eq!(names_below(&bench.path("out/licenses")), "cudart/License.txt");
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_gpu_is_promised_only_if_every_kernel_has_code_for_it() {
        let bench = Workbench::new(&[&WHEELS_13]);
        write(bench.path("ampere.cu"), "__global__ void on_ampere() {}");
        write(bench.path("hopper.cu"), "__global__ void on_hopper() {}");
        write(bench.path("main.cu"), "int main() {}");
        bench.shell(
            "",
            "nvcc -c ampere.cu -gencode=arch=compute_80,code=sm_80
             nvcc -c hopper.cu -gencode=arch=compute_90,code=sm_90 -Xfatbin=-compress-all
             nvcc -c main.cu -gencode=arch=compute_75,code=sm_75
             nvcc main.o ampere.o hopper.o -o both; nvcc main.o ampere.o -o one",
        );
        for (program, complete, partial) in
            [("both", "", "sm_80 sm_86 sm_89 sm_90"), ("one", "sm_80 sm_86 sm_89", "")]
        {
            let bundle = format!("bundle {program} -o out --json");
            let record = json(&Run::of(&mut bench.cudascout(&bundle)));
            let names = |field: &str| {
                let gpus = record[field].as_array().unwrap().iter();
                Vec::from_iter(gpus.map(|gpu| gpu["arch"].as_str().unwrap())).join(" ")
            };
            assert_eq!([names("gpus"), names("partial_gpus")], [complete, partial]);
        }
        // The driver cannot link this anew for a later GPU, since the function has no PTX.
        write(
            bench.path("kernel.cu"),
            "__device__ int get(); __global__ void k(int *p) { *p = get(); }",
        );
        write(bench.path("get.cu"), "__device__ int get() { return 1; } int main() {}");
        bench.shell(
            "",
            "nvcc -dc kernel.cu -arch=sm_80; nvcc -dc get.cu -gencode=arch=compute_80,code=sm_80
             nvcc -arch=sm_80 kernel.o get.o -o linked",
        );
        assert_says(Run::ok(&mut bench.cudascout("bundle linked -o out")), "sm_80, sm_86, sm_89\n");

        for (gpu, kernel) in [("A100", "on_hopper()"), ("H100", "on_ampere()")] {
            let why = Run::ok(bench.command(CUDASCOUT).args(["why", "both", "--gpu", gpu]));
            assert_says(&why, "info[partial-gpu-code]");
            assert_says(&why, kernel);
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn why_sees_that_nvrtc_lacks_its_builtins() {
        let bench = Workbench::new(&[&WHEELS_13]);
        bench.shell("", "cc bundled/nvrtc.c -lnvrtc -o app '-Wl,-rpath,$ORIGIN'; cp $CUDA_HOME/lib64/libnvrtc.so.13 .");
        let why = Run::of(bare_command(CUDASCOUT).arg("why").arg(bench.path("app")));
        assert_eq!(why.status, Some(1));
        assert_says(why.stdout, "opens libnvrtc-builtins.so.13.0 on first use");
    }
}

mod full {
    use cudascout_testkit::cross;

    use super::*;

    #[test]
    #[ignore = "needs Wine"]
    fn a_windows_program_compiles_a_kernel_under_wine() {
        for wheels in [&fixtures::WINDOWS_12, &fixtures::WINDOWS_13] {
            let bench = Workbench::new(&[wheels]);
            let find = |what| {
                Run::ok(&mut bench.cudascout(&format!("find {what} nvrtc --target x86_64-windows")))
            };
            let mut gcc = bench.command("x86_64-w64-mingw32-gcc");
            Run::ok(gcc.args([
                "bundled/nvrtc.c",
                "-o",
                "app.exe",
                "-I",
                &find("header"),
                &find("lib"),
            ]));
            let record = json(&Run::of(&mut bench.cudascout("bundle app.exe -o out --json")));
            assert_eq!(record["libraries"].as_array().unwrap().len(), 2, "{record:#}");
            assert_says(Run::ok(cross::wine().arg(bench.path("out/bin/app.exe"))), ".entry kernel");

            fs::remove_file(bench.path("out/bundle.json")).unwrap();
            fs::remove_file(
                bench.path("out").join(record["libraries"][0]["path"].as_str().unwrap()),
            )
            .unwrap();
            let why =
                Run::of(bare_command(CUDASCOUT).arg("why").arg(bench.path("out/bin/app.exe")));
            assert_says(why.stdout, "opens nvrtc-builtins64_");
        }
    }

    #[test]
    #[ignore = "needs qemu and a cross compiler"]
    fn an_arm_program_starts_under_qemu() {
        let bench = Workbench::new(&[&fixtures::ARM_13]);
        let source = "int cudaRuntimeGetVersion(int *); int main() { int v; cudaRuntimeGetVersion(&v); return v != 13000; }";
        write(bench.path("arm.c"), source);
        let cudart = fixtures::ARM_13.prefix().join("nvidia/cu13/lib/libcudart.so.13");
        Run::ok(bench.command("aarch64-linux-gnu-gcc").args(["arm.c", "-o", "app"]).arg(cudart));
        Run::ok(&mut bench.cudascout("bundle app -o out"));
        Run::ok(bench.command(cross::QEMU[0]).args(&cross::QEMU[1..]).arg("out/bin/app"));
    }
}

mod repeats {
    use super::*;

    #[test]
    #[ignore = "fetches wheels"]
    fn from_the_wheels_of_cuda_13() {
        each_program_outlives(&[&fixtures::WHEELS_13, &fixtures::ADD_ONS_13]);
    }

    #[test]
    #[ignore = "fetches conda packages"]
    fn from_conda() {
        each_program_outlives(&[&fixtures::CONDA_LIBRARIES]);
    }
}
