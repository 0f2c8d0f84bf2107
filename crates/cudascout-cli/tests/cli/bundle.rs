//! Bundles of real programs, started where nothing of CUDA is left.

use std::path::Path;
use std::process::Command;

use cudascout_testkit::fixtures::{self, Fixture};
use cudascout_testkit::{
    Machine, Run, assert_says, bare_command, files_below, shared_library, write,
};
use serde_json::Value;

use crate::build_systems::Workbench;
use crate::{CUDASCOUT, json, run};

/// Writes `/app`, which calls `function` and links these libraries of the machine.
pub fn link_program(machine: &Machine, function: &str, libraries: &[&str]) {
    write(
        machine.path("/app.c"),
        format!("int {function}(); int main() {{ return {function}(); }}"),
    );
    let mut cc = Command::new("cc");
    cc.current_dir(machine.root()).args([
        "app.c",
        "-o",
        "app",
        "-Wl,--no-as-needed,--allow-shlib-undefined",
    ]);
    Run::ok(cc.args(libraries.iter().map(|library| machine.path(library))));
}

/// A toolkit whose cuRAND is real code, and `/app`, which calls it.
fn small_machine() -> Machine {
    let machine = Machine::linux()
        .toolkit("/opt/cuda", "12.4")
        .file("/opt/cuda/EULA.txt", "NVIDIA License Agreement")
        .file("/opt/cuda/lib64/LICENSE", "MIT, for NVIDIA GPUs");
    shared_library(
        &machine.path("/opt/cuda/lib64/libcurand.so.10"),
        "int curandGo() { return 7; }",
        &[],
    );
    link_program(&machine, "curandGo", &["/opt/cuda/lib64/libcurand.so.10"]);
    machine
}

fn names_below(folder: &Path) -> String {
    let name = |file: &std::path::PathBuf| file.strip_prefix(folder).unwrap().display().to_string();
    Vec::from_iter(files_below(folder).iter().map(name)).join(" ")
}

#[track_caller]
fn assert_refused(machine: &Machine, arguments: &str, words: &str) {
    let before = names_below(machine.root());
    let refused = run(machine, &format!("bundle {arguments}"));
    assert_ne!(refused.status, Some(0), "{refused:?}");
    assert_says(refused.stderr, words);
    assert_eq!(names_below(machine.root()), before);
}

#[test]
fn the_same_input_gives_the_same_bytes_and_an_earlier_bundle_is_replaced() {
    let machine = small_machine().folder("/second");
    let original = std::fs::read(machine.path("/app")).unwrap();
    for arguments in ["/app -o /first --with cublas", "/app -o /first", "/app /app -o /second"] {
        assert_eq!(run(&machine, &format!("bundle {arguments}")).status, Some(0));
    }
    assert_eq!(
        names_below(&machine.path("/first")),
        "bin/app bundle.json lib/libcurand.so.10 licenses/curand/EULA.txt"
    );
    // A program that is bundled already needs no second change.
    run(&machine, "bundle /first/bin/app -o /third");
    for other in ["second", "third"] {
        Run::ok(Command::new("diff").args(["-r", "first", other]).current_dir(machine.root()));
    }
    assert!(std::fs::read(machine.path("/app")).unwrap() == original);
    assert_eq!(Run::of(&mut bare_command(machine.path("/first/bin/app"))).status, Some(7));
}

#[test]
fn a_program_starts_however_it_was_linked_and_also_once_it_is_stripped() {
    let machine = small_machine();
    for flags in [
        "-no-pie",
        "-s",
        "-Wl,-z,now,-rpath,/mine",
        "-fuse-ld=gold",
        "-Wl,-z,max-page-size=0x200000",
    ] {
        let script = format!("cc app.c -o app {flags} opt/cuda/lib64/libcurand.so.10");
        Run::ok(Command::new("sh").args(["-c", &script]).current_dir(machine.root()));
        assert_eq!(run(&machine, "bundle /app -o /out").status, Some(0), "{flags}");
        let program = machine.path("/out/bin/app");
        assert_eq!(Run::of(&mut bare_command(&program)).status, Some(7), "{flags}");
        let listed = Run::of(Command::new("readelf").arg("-dlW").arg(&program));
        assert_eq!(listed.stderr, "");
        assert_says(
            listed.stdout,
            if flags.contains("mine") {
                "rpath: [$ORIGIN/../lib:/mine]"
            } else {
                "rpath: [$ORIGIN/../lib]"
            },
        );
        Run::ok(Command::new("strip").arg(&program));
        assert_eq!(Run::of(&mut bare_command(&program)).status, Some(7), "{flags}, stripped");
    }
}

#[test]
fn bad_input_is_refused_and_nothing_is_written() {
    let machine = small_machine().file("/script", "#!/bin/sh\n").file("/full/notes.txt", "mine");
    assert_refused(&machine, "/script -o /out", "/script is not");
    assert_refused(&machine, "/opt/cuda/lib64/libcurand.so.10 -o /out", "is not a program");
    assert_refused(&machine, "/absent -o /out", "cannot read /absent");
    assert_refused(&machine, "/app -o /full", "such as notes.txt");
    assert_refused(&machine, "/app -o /script", "is not a folder");
    assert_refused(&machine, "/app -o /out --with cuda", "part of the driver");
    assert_refused(&machine, "/app -o /out --with cudnn", "cudnn");
    run(&machine, "bundle /app -o /out");
    assert_refused(&machine, "/out/bin/app -o /out", "holds /out/bin/app");
    assert_refused(&machine, "/app /out/bin/app -o /other", "has the same name as /app");
    write(machine.path("/out/lib/mine.so"), "");
    assert_refused(&machine, "/app -o /out", "such as lib/mine.so");

    for name in ["libcudart.so.12", "libnvrtc.so.13", "libcurand.so.10", "libcudnn.so.9"] {
        shared_library(
            &machine.path("/elsewhere").join(name),
            "int curandNew() { return 0; }",
            &[],
        );
    }
    for (libraries, words) in [
        (
            &["/elsewhere/libcudart.so.12", "/elsewhere/libnvrtc.so.13"][..],
            "(for app) is of CUDA 12, and libnvrtc.so.13",
        ),
        (&["/elsewhere/libcudnn.so.9"], "app needs libcudnn.so.9"),
        (
            &["/elsewhere/libcurand.so.10"],
            "app needs curandNew, which /opt/cuda/lib64/libcurand.so.10 lacks",
        ),
    ] {
        link_program(&machine, "curandNew", libraries);
        assert_refused(&machine, "/app -o /new", words);
    }
}

#[test]
fn the_driver_stays_out_and_a_library_of_the_users_own_is_named_or_taken_along() {
    let machine = small_machine();
    let curand = machine.path("/opt/cuda/lib64/libcurand.so.10");
    shared_library(&machine.path("/opt/cuda/lib64/stubs/libcuda.so.1"), "", &[]);
    shared_library(&machine.path("/opt/cuda/lib64/libnvfatbin.so.12"), "", &[]);
    let source = "int curandGo(); int mine() { return curandGo(); }";
    shared_library(&machine.path("/libmine.so"), source, &[curand.as_ref()]);
    link_program(&machine, "mine", &["/libmine.so", "/opt/cuda/lib64/stubs/libcuda.so.1"]);
    let mut with_real_system = bare_command(CUDASCOUT);
    with_real_system.current_dir(machine.root()).args([
        "bundle",
        "app",
        "-o",
        "out",
        "--toolkit",
        "opt/cuda",
    ]);
    assert_says(
        Run::of(&mut with_real_system).stderr,
        "error: app needs libmine.so, which was not found",
    );
    assert_says(
        Run::of(with_real_system.env("LD_LIBRARY_PATH", machine.root())).stderr,
        "warning: app needs libmine.so, which is neither",
    );

    let made = run(&machine, "bundle /app -o /out --with /libmine.so --with nvfatbin");
    assert_says(&made.stderr, "does not list libnvfatbin.so.12 as redistributable");
    assert!(!made.stderr.contains("libmine") && !made.stdout.contains("libcuda.so"), "{made:?}");
    assert_eq!(
        names_below(&machine.path("/out/lib")),
        "libcurand.so.10 libmine.so libnvfatbin.so libnvfatbin.so.12"
    );
    let mut program = bare_command(machine.path("/out/bin/app"));
    assert_eq!(
        Run::of(program.env("LD_LIBRARY_PATH", machine.path("/opt/cuda/lib64/stubs"))).status,
        Some(7)
    );
}

#[test]
fn the_users_libraries_keep_their_names_and_lose_their_way_to_the_toolkit() {
    let machine = small_machine();
    let opens = |function, name| {
        format!(
            "void *dlopen(const char *, int); int {function}() {{ return !dlopen(\"{name}\", 2); }}"
        )
    };
    let decoy = "void abort(); __attribute__((constructor)) void start() { abort(); }";
    shared_library(&machine.path("/gone/libcurand.so"), decoy, &[]);
    for tags in ["--enable-new-dtags", "--disable-new-dtags"] {
        let rpath = format!("-Wl,{tags},-rpath,{}", machine.path("/gone").display());
        shared_library(
            &machine.path("/libmine.so.1"),
            &opens("mine", "libcurand.so"),
            &[rpath.as_ref()],
        );
        std::fs::copy(machine.path("/libmine.so.1"), machine.path("/plug-in.so")).unwrap();
        link_program(&machine, "mine", &["/libmine.so.1"]);
        assert_says(
            run(&machine, "bundle /app -o /out --with /plug-in.so").stderr,
            "plug-in.so mentions curand",
        );
        run(&machine, "bundle /app -o /out --with /plug-in.so --with curand");
        assert!(machine.path("/out/lib/plug-in.so").exists());
        Run::ok(&mut bare_command(machine.path("/out/bin/app")));
    }
    assert_refused(
        &machine,
        "/app -o /new --with /plug-in.so --with /libmine.so.1",
        "and so is /plug-in.so",
    );

    shared_library(&machine.path("/libmine.so.1"), "", &[]);
    let mut bundle = bare_command(CUDASCOUT);
    bundle.current_dir(machine.root()).args([
        "bundle",
        "app",
        "-o",
        "new",
        "--with",
        "./libmine.so.1",
    ]);
    assert_says(Run::of(&mut bundle).stderr, "app needs mine, which");
}

#[test]
fn a_library_that_is_opened_by_name_is_held_declined_or_asked_about() {
    let machine = small_machine();
    let source = r#"void *dlopen(const char *, int); int puts(const char *);
        int main() { puts("no cublasCreate_v2"); return !dlopen("libcurand.so.10", 2) + !dlopen("libcudnn.so.9", 2); }"#;
    write(machine.path("/app.c"), source);
    Run::ok(Command::new("cc").args(["app.c", "-o", "app"]).current_dir(machine.root()));
    assert_refused(&machine, "/app -o /out", "leave it out with `--without cudnn`");
    assert_says(run(&machine, "bundle /app -o /out --without cudnn").stderr, "add `--with cublas`");
    assert_eq!(Run::of(&mut bare_command(machine.path("/out/bin/app"))).status, Some(1));
}

/// A real program, what it must print, and the stems of the libraries that its bundle must hold.
struct Case {
    build: &'static str,
    prints: &'static str,
    holds: &'static str,
}

const RUNTIME: Case = Case { build: "cc version.c -lcudart", prints: "runtime", holds: "cudart" };
const NVRTC: Case = Case {
    build: "cc bundled/nvrtc.c -lnvrtc",
    prints: ".entry kernel",
    holds: "nvrtc-builtins nvrtc",
};
const SOLVER: Case = Case {
    build: "cc bundled/solver.c -lcusolver -lcublas",
    prints: "cuSOLVER 1",
    holds: "cublas cublasLt cusolver cusparse nvJitLink",
};

fn stems(record: &Value) -> String {
    let paths = record["libraries"]
        .as_array()
        .unwrap()
        .iter()
        .map(|library| library["path"].as_str().unwrap());
    Vec::from_iter(paths.map(|path| path["lib/lib".len()..].split(".so").next().unwrap())).join(" ")
}

/// Bundles `app`, and checks all that holds for any bundle. Gives its record and what it prints.
fn bundle_and_start(bench: &Workbench, mut bundle: Command) -> (Value, String) {
    let made = Run::of(bundle.args(["app", "-o", "made", "--json"]));
    let record = json(&made);
    assert_eq!(record["warnings"], serde_json::json!([]), "{made:?}");
    assert!(!record["licenses"].as_array().unwrap().is_empty());
    let (folder, decoys) = (bench.path("moved here"), bench.path("older"));
    std::fs::rename(bench.path("made"), &folder).unwrap();
    let (program, libraries) = (folder.join("bin/app"), files_below(&folder.join("lib")));

    // Another copy of any library would end the program, and the loader tells what it loads.
    for library in &libraries {
        let source = "void abort(); __attribute__((constructor)) void start() { abort(); }";
        shared_library(&decoys.join(library.file_name().unwrap()), source, &[]);
    }
    let printed = Run::ok(Command::new(&program).env_clear());
    let traced = Run::of(
        Command::new(&program).env_clear().env("LD_LIBRARY_PATH", decoys).env("LD_DEBUG", "libs"),
    );
    assert_eq!((traced.status, traced.stdout.trim_end()), (Some(0), &*printed));
    assert!(
        !traced.stderr.contains(fixtures::folder().to_str().unwrap())
            && !traced.stderr.contains("homes-v1")
    );

    let why = || Run::of(bare_command(CUDASCOUT).arg("why").arg(&program));
    assert_eq!(why().status, Some(0), "{:?}", why());
    for library in libraries.iter().filter(|library| !library.is_symlink()) {
        std::fs::rename(library, bench.path("aside")).unwrap();
        assert_eq!(why().status, Some(1), "without {}", library.display());
        std::fs::rename(bench.path("aside"), library).unwrap();
    }
    std::fs::remove_dir_all(folder).unwrap();
    (record, printed)
}

fn check(fixture: &'static Fixture, cases: &[Case]) {
    let bench = Workbench::new(&[fixture]);
    for Case { build, prints, holds } in cases {
        bench.shell("", &format!("{build} -o app"));
        let (record, printed) = bundle_and_start(&bench, bench.cudascout("bundle"));
        assert_says(printed, prints);
        assert_eq!(stems(&record), *holds);
    }
}

mod pip {
    use fixtures::{WHEELS_12, WHEELS_13};

    use super::*;
    use crate::cargo::{PRINTS_RUNTIME, Package, shared_target};

    #[test]
    #[ignore = "fetches wheels"]
    fn from_the_wheels_of_cuda_12() {
        check(&WHEELS_12, &[RUNTIME, NVRTC, SOLVER]);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn from_the_wheels_of_cuda_13() {
        check(&WHEELS_13, &[RUNTIME, NVRTC, SOLVER]);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn cudnn_brings_all_that_it_opens() {
        let bench = Workbench::new(&[&WHEELS_12]);
        bench.shell("", "cc bundled/cudnn.c -lcudnn -o app");
        let (record, printed) = bundle_and_start(&bench, bench.cudascout("bundle"));
        assert_eq!(printed, "cuDNN 91002, a descriptor: 0");
        assert_eq!(
            stems(&record),
            "cublasLt cudnn cudnn_adv cudnn_cnn cudnn_engines_precompiled cudnn_engines_runtime_compiled \
             cudnn_graph cudnn_heuristic cudnn_ops nvrtc-builtins nvrtc"
        );
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_rust_program_outlives_its_toolkit_whose_files_are_unchanged() {
        let build = r#"Link::new().libs(["cudart"]).rpath(Rpath::Toolkit).emit()?"#;
        let package = Package::new("bundled", &[&WHEELS_13], build, PRINTS_RUNTIME);
        Run::ok(&mut package.cargo("build"));
        let bench = &package.bench;
        std::fs::copy(shared_target().join("debug/bundled"), bench.path("app")).unwrap();
        assert_eq!(bundle_and_start(bench, bench.cudascout("bundle")).1, "13000");

        let cudart = WHEELS_13.site_packages().join("nvidia/cu13/lib/libcudart.so.13");
        write(bench.path("toolkit/lib/libcudart.so.13"), std::fs::read(&cudart).unwrap());
        Run::ok(&mut bench.cudascout("bundle app -o out --toolkit toolkit"));
        Run::ok(bench.command("rm").args(["-r", "toolkit", "data"]));
        Run::ok(bench.command("cmp").arg("out/lib/libcudart.so.13").arg(cudart));
        assert_eq!(Run::ok(Command::new(bench.path("out/bin/app")).env_clear()), "13000");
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
    #[ignore = "fetches conda packages"]
    fn from_conda() {
        let blas = Case {
            build: "cc -DBLAS_ALONE bundled/solver.c -lcublas",
            prints: "cuBLAS 12",
            holds: "cublas cublasLt",
        };
        check(&fixtures::CONDA_12, &[RUNTIME, NVRTC, blas]);
        check(&fixtures::CONDA_13, &[RUNTIME, NVRTC]);
    }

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

            std::fs::remove_file(bench.path("out/bundle.json")).unwrap();
            std::fs::remove_file(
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
