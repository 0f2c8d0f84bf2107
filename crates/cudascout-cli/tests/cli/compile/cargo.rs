//! Tests of `cudascout-build`, with real Cargo and real toolkits.

use std::path::PathBuf;
use std::process::Command;

use cudascout_testkit::fixtures::{self, Fixture};
use cudascout_testkit::{Run, assert_says, bare_command, workspace, write};

use crate::support::Workbench;

/// Returns the Cargo target folder that all the tests share, so that `cudascout-build` is compiled
/// only once. Cargo locks it during each build.
pub fn shared_target() -> PathBuf {
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("cargo")
}

/// A Cargo package in a test's own workbench, beside a copy of the sample projects. Its name must
/// be unique, since the target folder is shared.
pub struct Package {
    pub bench: Workbench,
    name: &'static str,
}

impl Package {
    /// Creates the package. `build` is the body of the build script's `main`, and `main` is the
    /// whole of `src/main.rs`.
    pub fn new(name: &'static str, fixtures: &[&'static Fixture], build: &str, main: &str) -> Self {
        let bench = Workbench::new(fixtures);
        let dependency = format!(
            "cudascout-build = {{ path = {:?} }}",
            workspace().join("crates/cudascout-build")
        );
        write(
            bench.path("Cargo.toml"),
            format!(
                "[package]\nname = \"{name}\"\nedition = \"2024\"\n[build-dependencies]\n{dependency}\n[workspace]\n"
            ),
        );
        std::fs::copy(workspace().join("examples/Cargo.lock"), bench.path("Cargo.lock")).unwrap();
        write(
            bench.path("build.rs"),
            format!("use cudascout_build::*;\nfn main() -> Result<()> {{ {build}; Ok(()) }}\n"),
        );
        write(bench.path("src/main.rs"), main);
        Self { bench, name }
    }

    pub fn cargo(&self, arguments: &str) -> Command {
        let mut command = self.bench.command(env!("CARGO"));
        command.env("CARGO_TARGET_DIR", shared_target()).args(arguments.split(' '));
        command
    }

    /// Returns a command that runs the built program directly, without Cargo.
    fn program(&self) -> Command {
        bare_command(shared_target().join("debug").join(self.name))
    }

    /// Builds the package, and returns whether Cargo ran its build script.
    fn reruns(&self) -> bool {
        let built = Run::of(&mut self.cargo("build -v"));
        assert_eq!(built.status, Some(0), "{built:?}");
        built.stderr.lines().any(|line| {
            line.contains("Running")
                && line.contains(self.name)
                && line.ends_with("build-script-build`")
        })
    }
}

pub const PRINTS_RUNTIME: &str = r#"
    unsafe extern "C" { safe fn cudaRuntimeGetVersion(version: &mut i32) -> i32; }
    fn main() { let mut version = 0; cudaRuntimeGetVersion(&mut version); println!("{version}"); }"#;

fn the_examples_build_and_run(fixture: &'static Fixture, release: &str) {
    // The wheel test and the conda test build the same program in the shared target folder, so they
    // must not overlap.
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _guard = ONE_AT_A_TIME.lock();
    let package = Package::new("kernels", &[fixture], "", "");
    let cargo = |arguments| {
        let mut command = package.cargo(arguments);
        Run::ok(command.current_dir(workspace().join("examples")))
    };
    let printed = cargo("run --locked --package kernels");
    assert_says(&printed, &format!("CUDA runtime {release}"));
    assert_says(cargo("test --locked --doc --package cudart-sys"), "1 passed");

    // With a GPU, the example checks its kernels itself, and is built for that GPU alone.
    if !printed.contains("the right results") {
        assert_says(&printed, "there is no device");
        let program = package.program().get_program().display().to_string();
        let listed = package.bench.shell(
            "",
            &format!("cuobjdump -lelf -lptx {program} | grep -o 'sm_.*' | sort -u | xargs"),
        );
        assert_eq!(listed, "sm_80.cubin sm_86.cubin sm_89.cubin sm_90.cubin sm_90.ptx");
    }
}

mod pip {
    use super::*;
    use fixtures::{OLD_NVJITLINK, WHEELS_12, WHEELS_13, WHEELS_BOTH};

    #[test]
    #[ignore = "fetches wheels"]
    fn the_examples_build_and_run_with_wheels() {
        the_examples_build_and_run(&WHEELS_13, "13.0");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn several_calls_may_link_the_same_runtime() {
        for (name, link, cudart) in
            [("twice_shared", "libs", "Shared"), ("twice_static", "static_libs", "Static")]
        {
            // Link with GNU ld, for which the order of libraries matters, unlike for lld.
            let build = format!(
                r#"Link::new().cuda(">=12").cuda("<14").{link}(["cudart"]).emit()?;
                let kernels = Kernels::new().default_arch("80").cudart(Cudart::{cudart});
                assert_eq!(kernels.clone().default_arch("9.0 75").architectures()?, [75, 90]);
                kernels.clone().file("a.cu").library("a")?;
                assert_eq!(kernels.file("b.cu").library("b")?.paths().len(), 1);
                println!("cargo::rustc-link-arg=-fuse-ld=bfd")"#
            );
            let main = r#"unsafe extern "C" { safe fn a() -> i32; safe fn b() -> i32; } fn main() { println!("{}", a() + b()) }"#;
            let package = Package::new(name, &[&WHEELS_13], &build, main);
            for function in ["a", "b"] {
                let source = format!(
                    "extern \"C\" int {function}() {{ int v; cudaRuntimeGetVersion(&v); return v; }}"
                );
                write(package.bench.path(&format!("{function}.cu")), source);
            }
            assert_eq!(Run::ok(&mut package.cargo("run")), "26000");
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn modules_embed_each_kind_and_a_skipped_build_is_never_reused() {
        let build = r#"let kernels = Kernels::new().dir("kernels").default_arch("sm_80").configure("b/k.cu", |file| file.arch("9.0a").define("ONLY_B", "42"));
            kernels.ptx()?; kernels.cubin()?; kernels.module("fat").fatbin()?"#;
        let main = r#"
            mod ptx { include!(concat!(env!("OUT_DIR"), "/ptx.rs")); }
            mod cubin { include!(concat!(env!("OUT_DIR"), "/cubin.rs")); }
            mod fat { include!(concat!(env!("OUT_DIR"), "/fat.rs")); }
            fn main() {
                let target = |ptx: &'static str| ptx.lines().find(|line| line.starts_with(".target"));
                let cubins: Vec<_> = cubin::B_K.iter().map(|(gpu, elf)| (gpu, elf[1] as char)).collect();
                println!("{:?} {:?} {cubins:?} {:x?}", target(ptx::A_K), target(ptx::B_K), fat::A_K.get(..2));
                println!("{} {} {}", env!("CUDASCOUT_CUDA_VERSION"), cfg!(cuda_at_least = "12.8"), cfg!(cuda_at_least = "13.1"));
            }"#;
        let package = Package::new("embeds", &[&WHEELS_13], build, main);
        write(package.bench.path("kernels/a/k.cu"), "__global__ void a() { int unused; }");
        write(
            package.bench.path("kernels/b/k.cu"),
            "static_assert(ONLY_B == 42); __global__ void b() {}",
        );

        for skip in ["DOCS_RS", "CUDASCOUT_SKIP"] {
            let skipped =
                Run::ok(package.cargo("run").env(skip, "1").env("CUDASCOUT_TOOLKIT", "/nowhere"));
            assert_eq!(skipped, "None None [] None\nunknown false false");
            let real = Run::of(&mut package.cargo("run"));
            assert_eq!(
                real.stdout,
                "Some(\".target sm_80\") Some(\".target sm_90a\") [(\"sm_90a\", 'E')] Some([50, ed])\n13.0 true false\n",
                "{real:?}"
            );
            assert_says(real.stderr, "variable \"unused\" was declared but never referenced");
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn the_script_reruns_for_each_input_and_for_nothing_else() {
        let package = Package::new(
            "reruns",
            &[&WHEELS_13],
            r#"Kernels::new().dir("kernels").include("first").include("second").default_arch("80").ptx()?"#,
            "fn main() {}",
        );
        let path = |name| package.bench.path(name);
        write(path("kernels/k.cu"), "#include <value.h>\n");
        write(path("second/value.h"), "");
        write(path("first/other.h"), "");
        for changed in ["kernels/k.cu", "second/value.h", "first/value.h", "kernels/new.cu"] {
            write(
                path(changed),
                if changed == "kernels/k.cu" { "#include <value.h>\n" } else { "// changed\n" },
            );
            assert!(package.reruns(), "{changed}");
            write(path("README"), changed);
            assert!(!package.reruns(), "after {changed}");
        }
        let explained = Run::of(
            package.cargo("build").env("CUDA_COMPUTE_CAP", "90").env("CUDASCOUT_EXPLAIN", "1"),
        );
        assert_says(explained.stderr, "k.cu: the architectures changed");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn device_linking_and_lto_with_a_static_runtime_need_nothing_at_run_time() {
        for (name, setting) in [("linked", "device_link"), ("optimised", "lto")] {
            let build = format!(
                r#"Kernels::new().dir("kernels").file("version.cu").define("NO_MAIN", None).default_arch("80").{setting}().cudart(Cudart::Static).library("k")?"#
            );
            let package = Package::new(
                name,
                &[&WHEELS_13],
                &build,
                "unsafe extern \"C\" { safe fn print_version(); } fn main() { print_version() }",
            );
            write(
                package.bench.path("kernels/calls.cu"),
                "__device__ int other(); __global__ void calls(int *out) { *out = other(); }",
            );
            write(package.bench.path("kernels/other.cu"), "__device__ int other() { return 5; }");
            Run::ok(&mut package.cargo("build"));
            assert_eq!(Run::ok(&mut package.program()), "runtime 13000, headers 13000");
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn cargo_run_and_an_rpath_find_a_whole_chain_past_an_old_nvjitlink() {
        let main = r#"unsafe extern "C" { safe fn cusparseGetProperty(which: i32, value: &mut i32) -> i32; }
            fn main() { let mut minor = 0; cusparseGetProperty(1, &mut minor); println!("{minor}"); }"#;
        let old = OLD_NVJITLINK.site_packages().join("nvidia/nvjitlink/lib");
        let plain =
            Package::new("chain", &[&WHEELS_12], r#"Link::new().libs(["cusparse"]).emit()?"#, main);
        assert_eq!(Run::ok(&mut plain.cargo("run")), "5");
        assert_says(Run::of(&mut plain.program()).stderr, "libcusparse.so.12: cannot open");
        let mut apart = plain.cargo("run");
        apart
            .env("CARGO_BUILD_BUILD_DIR", shared_target())
            .env("CARGO_TARGET_DIR", plain.bench.path("target"));
        assert_eq!(Run::ok(&mut apart), "5");

        let carried = Package::new(
            "carried",
            &[&WHEELS_12],
            r#"Link::new().libs(["cusparse"]).rpath(Rpath::Toolkit).emit()?"#,
            main,
        );
        Run::ok(&mut carried.cargo("build"));
        assert_eq!(Run::ok(carried.program().env("LD_LIBRARY_PATH", old)), "5");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_relative_rpath_finds_libraries_shipped_beside_the_program() {
        let package = Package::new(
            "shipped",
            &[&WHEELS_13],
            r#"Link::new().libs(["cudart"]).rpath(Rpath::Origin("../lib".into())).emit()?"#,
            PRINTS_RUNTIME,
        );
        Run::ok(&mut package.cargo("build"));
        let program = package.program().get_program().display().to_string();
        package.bench.shell("", &format!("mkdir -p app/bin app/lib; cp {program} app/bin; cp $CUDA_HOME/lib64/libcudart.so.13 app/lib"));
        assert_eq!(Run::ok(&mut bare_command(package.bench.path("app/bin/shipped"))), "13000");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn the_driver_links_through_a_stub_that_cargo_run_does_not_load() {
        let main = r#"unsafe extern "C" { safe fn cuInit(flags: u32) -> i32; } fn main() { println!("status {}", cuInit(0)); }"#;
        let package =
            Package::new("driver", &[&WHEELS_13], r#"Link::new().libs(["cuda"]).emit()?"#, main);
        for data in [package.bench.path("data"), package.bench.path("build.rs/unwritable")] {
            Run::ok(package.cargo("build").env("CUDASCOUT_DIR", &data));
            assert_ne!(
                Run::of(package.cargo("run").env("CUDASCOUT_DIR", &data)).stdout,
                "status 34\n"
            );
        }
        let program = package.program().get_program().display().to_string();
        assert_says(package.bench.shell("--driver-stub", &program), "status ");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_requirement_that_moves_the_anchor_warns_and_one_that_is_not_met_says_what_is_there() {
        let requiring = |name, cuda| {
            Package::new(
                name,
                &[&WHEELS_BOTH],
                &format!(r#"Link::new().cuda("{cuda}").libs(["cudart"]).emit()?"#),
                PRINTS_RUNTIME,
            )
        };
        let moved = Run::of(&mut requiring("older", "12").cargo("run"));
        assert_eq!(moved.stdout, "12090\n");
        assert_says(moved.stderr, "requirements select CUDA 12.9");

        let unmet = Run::of(&mut requiring("newer", ">=99").cargo("build")).stderr;
        assert_says(&unmet, "CUDA >=99 is required, but only 13.0, 12.9");
        assert_says(&unmet, "wheels-both (CUDA 13.0): is not CUDA >=99");
    }

    #[test]
    #[ignore = "builds a crate"]
    fn the_directives_are_for_the_target_and_not_the_host() {
        let package = Package::new(
            "directives",
            &[],
            r#"Link::new().cuda(">=12.4").libs(["cudart", "cuda"]).static_libs(["cudadevrt"]).emit()?"#,
            "fn main() {}",
        );
        let built = Run::ok(package.cargo("build --message-format json").env("DOCS_RS", "1"));
        let mut messages =
            built.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
        let script = messages
            .rfind(|message| message["target"]["kind"][0] == "custom-build")
            .unwrap()["filenames"][0]
            .clone();
        let directives = |machine: &cudascout_testkit::Machine, target| {
            let mut command = bare_command(script.as_str().unwrap());
            command.envs([
                ("OUT_DIR", machine.path("/out")),
                ("CUDASCOUT_DIR", machine.path("/data")),
                ("CUDA_PATH", machine.path("/cuda")),
            ]);
            machine.unroot(Run::ok(
                command
                    .env("TARGET", target)
                    .env("CARGO_MANIFEST_LINKS", "x")
                    .env("CUDA_LIBRARY_PATH", machine.path("/mine")),
            ))
        };

        let windows = cudascout_testkit::Machine::windows().windows_toolkit("/cuda", "14.1");
        let printed = directives(&windows, "x86_64-pc-windows-msvc");
        assert_says(&printed, "native=/mine\ncargo::rustc-link-search=native=/cuda/lib/x64\n");
        for line in [
            "link-lib=dylib=cudart\n",
            "link-lib=dylib=cuda\n",
            "metadata=cuda_version=14.1",
            "cuda_major=\"14\"",
            "env-changed=CUDA_PATH",
        ] {
            assert_says(&printed, line);
        }

        let arm = cudascout_testkit::Machine::linux().building_for("aarch64-linux");
        let arm = arm
            .files("/cuda/lib64", "libcudart.so.12 libcudadevrt.a stubs/libcuda.so")
            .folder("/mine/lib64/stubs");
        let printed = directives(&arm, "aarch64-unknown-linux-gnu");
        let searched: Vec<_> = printed
            .lines()
            .filter_map(|line| line.strip_prefix("cargo::rustc-link-search=native="))
            .collect();
        assert!(
            searched.is_sorted_by_key(|folder| folder.ends_with("stubs"))
                && searched.contains(&"/mine/lib64"),
            "{searched:?}"
        );
        assert_says(&printed, "link-lib=dylib:+verbatim=libcudart.so.12");
        assert_says(&printed, "its release cannot be read");
    }
}

mod full {
    use super::*;

    #[test]
    #[ignore = "fetches conda packages"]
    fn the_examples_build_and_run_with_conda() {
        the_examples_build_and_run(&fixtures::CONDA_12, "12.6");
    }
}
