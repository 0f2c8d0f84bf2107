//! Real installs, on a machine with no CUDA and no conda.

use std::path::PathBuf;
use std::process::Command;

use cudascout_testkit::fixtures::{self, PATHFINDER_ALONE};
use cudascout_testkit::{Run, assert_says, write};

use crate::support::Workbench;

/// Returns a `cudascout` command with only pip and the system's own programs on `PATH`.
fn without_conda(bench: &Workbench, arguments: &str) -> Command {
    let folders = [PATHFINDER_ALONE.prefix().join("bin"), "/usr/bin".into(), "/bin".into()];
    let mut command = bench.cudascout(arguments);
    command.env("PATH", std::env::join_paths(folders).unwrap());
    command
}

mod pip {
    use super::*;

    #[test]
    #[ignore = "fetches wheels"]
    fn pip_installs_a_toolkit_that_compiles_and_uv_adds_to_it() {
        let bench = Workbench::new(&[]);
        Run::ok(&mut without_conda(&bench, "install 13.0.2"));
        let with_uv =
            std::env::join_paths([fixtures::UV.prefix().join("bin"), "/usr/bin".into()]).unwrap();
        Run::ok(
            bench.cudascout("install --with nvfatbin").env("PATH", with_uv).env("UV_NO_CACHE", "1"),
        );
        assert_eq!(
            bench.shell("", "nvcc version.cu -lnvfatbin; ./a.out"),
            "runtime 13000, headers 13000"
        );
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_python_that_has_pip_only_for_its_venvs_can_install() {
        let bench = Workbench::new(&[]);
        Run::ok(bench.command("python3").args(["-m", "venv", "--without-pip", "no-pip"]));
        Run::ok(bench.cudascout("install 13.0.2").env("PATH", bench.path("no-pip/bin")));
        assert_says(bench.shell("", "nvcc --version"), "release 13.0");
    }
}

mod full {
    use cudascout_testkit::fixtures::{BUILD_TOOLS, WHEELS_12_4};
    use cudascout_testkit::{bare_command, files_below};

    use super::*;
    use crate::compile::cargo::{PRINTS_RUNTIME, Package};

    /// Pins a release, installs it, and builds a program in three ways.
    fn builds_in_a_project(name: &'static str, pin: &str, version: u32) -> Package {
        let build =
            r#"Kernels::new().file("version.cu").define("NO_MAIN", None).library("version")?"#;
        let package = Package::new(name, &[], build, PRINTS_RUNTIME);
        let bench = &package.bench;
        Run::ok(&mut bench.cudascout(&format!("pin {pin}")));
        Run::ok(&mut without_conda(bench, "install"));

        let script = "nvcc version.cu; ./a.out; cmake -G Ninja -S cmake -B out >&2; cmake --build out --target with_kernel >&2; out/with_kernel";
        assert_eq!(
            bench.shell("", script),
            format!("runtime {version}, headers {version}\n").repeat(2).trim_end()
        );
        write(
            bench.path(".cargo/config.toml"),
            "[env]\nCUDASCOUT_PROJECT = { value = \".\", relative = true }",
        );
        assert_eq!(Run::ok(package.cargo("run").env("CUDASCOUT_ARCH", "80")), version.to_string());
        package
    }

    #[test]
    #[ignore = "installs a toolkit"]
    fn cuda_12_4_builds_and_its_lock_gives_the_same_bytes_elsewhere() {
        let bench = &builds_in_a_project("locked_12_4", "12.4", 12040).bench;
        let first = PathBuf::from(Run::ok(&mut bench.cudascout("install --locked")));
        let second = PathBuf::from(Run::ok(
            without_conda(bench, "install --locked").env("CUDASCOUT_DIR", bench.path("other")),
        ));
        let compiler = |root: &PathBuf| {
            ["2/bin", "2/nvvm", "2/targets"].map(|folder| files_below(&root.join(folder))).concat()
        };
        let (ours, theirs) = (compiler(&first), compiler(&second));
        assert!(ours.len() == theirs.len() && ours.len() > 1000 && first != second);
        for (ours, theirs) in ours.iter().zip(&theirs) {
            assert!(std::fs::read(ours).ok() == std::fs::read(theirs).ok(), "{}", ours.display());
        }
    }

    #[test]
    #[ignore = "installs a toolkit"]
    fn cuda_13_0_builds_and_is_locked_for_three_platforms_and_conda_adds_cuobjdump() {
        let bench = &builds_in_a_project("locked_13_0", "13.0", 13000).bench;
        let lock = std::fs::read_to_string(bench.path("cudascout.lock")).unwrap();
        assert_eq!(lock.matches("\"nvidia-cuda-nvcc\"").count(), 3, "{lock}");
        Run::ok(&mut without_conda(bench, "install --with cuobjdump"));
        assert_says(bench.shell("", "cuobjdump -sass a.out"), "twice");
    }

    #[test]
    #[ignore = "installs a toolkit"]
    fn a_bare_install_completes_cuda_12_wheels_and_brings_a_gcc_where_none_fits() {
        let bench = Workbench::new(&[&WHEELS_12_4]);
        // `bare` has every program except compilers and binutils. `new` has a gcc that claims to be
        // version 16, which is too new for nvcc.
        let hide = r#"mkdir bare new; for program in /usr/bin/*; do
            case ${program##*/} in *gcc* | *g++* | *c++* | cc | *clang* | cpp* | as | ld* | ar | ranlib) ;; *) ln -s "$program" bare;; esac; done
            for name in gcc g++ cc c++; do
                printf '#!/bin/sh\n[ "$1" != -dumpversion ] || exec echo 16\nPATH=/usr/bin exec %s -U__GNUC__ -D__GNUC__=16 "$@"' $name > new/$name
            done; chmod +x new/*"#;
        Run::ok(bench.command("sh").args(["-ec", hide]));
        let with = |compilers: &[&str], arguments: &str| {
            let tools = [WHEELS_12_4.prefix().join("bin"), BUILD_TOOLS.prefix().join("bin")];
            let folders = compilers.iter().map(|folder| bench.path(folder)).chain(tools);
            let mut command = bench.cudascout(arguments);
            command.env("PATH", std::env::join_paths(folders).unwrap());
            command
        };
        assert_says(
            Run::of(&mut with(&["new", "bare"], "run -- nvcc")).stderr,
            "add it: cudascout install\n",
        );
        assert_says(
            Run::of(&mut with(&["new", "bare"], "install")).stderr,
            "is gcc 16, and this nvcc supports gcc up to 13, so nvcc will use",
        );
        assert!(!bench.path("data/toolkits-v1/12.4/1/nvidia/cublas").exists());

        // `arc4random` needs a newer glibc than the sysroot of the gcc that cudascout installed.
        let part = "#include <cstdlib>\n#include <stdexcept>\nint part() try { throw std::runtime_error(\"\"); } catch (...) { return arc4random() * 0; }";
        write(bench.path("part.cpp"), part);
        Run::ok(bench.command("g++").args(["-c", "part.cpp"]));
        let cmake =
            "rm -rf out; cmake -G Ninja -S cmake -B out; cmake --build out --target with_kernel";
        for (compilers, objects) in [(&["new", "bare"][..], "part.o"), (&["bare"], "")] {
            Run::ok(
                with(compilers, "run -- sh -ec").arg(format!("nvcc version.cu {objects}; {cmake}")),
            );
            for program in ["a.out", "out/with_kernel"] {
                assert_eq!(
                    Run::ok(&mut bare_command(bench.path(program))),
                    "runtime 12040, headers 12040"
                );
            }
        }
    }
}

mod large {
    use cudascout_catalog::{self as catalog, Kind};

    use super::*;

    #[test]
    #[ignore = "installs every tool"]
    fn each_tool_that_install_offers_starts() {
        let (bench, release) = (Workbench::new(&[]), "13.0".parse().ok());
        let tools = catalog::entries().filter(|entry| {
            entry.kind == Kind::Tool && catalog::package_for(*entry, release, false).is_some()
        });
        let names = Vec::from_iter(tools.map(|tool| tool.name));
        Run::ok(&mut bench.cudascout(&format!("install 13.0 --with {}", names.join(","))));
        let failures = names.iter().filter_map(|name| {
            let arguments = match *name {
                "compute-sanitizer" => "/bin/echo started",
                "cicc" | "cu++filt" => "--help",
                _ => "--version",
            };
            let path = Run::ok(&mut bench.cudascout(&format!("find tool {name}")));
            let run = Run::of(&mut bench.cudascout(&format!("run -- {path} {arguments}")));
            (run.status != Some(0) && !run.stdout.contains("started\n"))
                .then(|| format!("{name}: {run:?}"))
        });
        assert_eq!(Vec::from_iter(failures), [""; 0]);
    }

    #[test]
    #[ignore = "builds pycuda"]
    fn pycuda_builds_from_its_sdist_after_a_bare_install() {
        let bench = Workbench::new(&[]);
        let script = format!(
            "python3 -m venv env; . env/bin/activate; pip install -q numpy 'cuda-toolkit[cudart,curand,nvrtc]==12.4.1'; {0} install
            {0} run -- pip install --no-cache-dir --no-binary pycuda pycuda
            {0} run --driver-stub -- python -c 'import pycuda.driver; print(pycuda.driver.get_version())'",
            crate::CUDASCOUT
        );
        assert_says(Run::ok(bench.command("bash").args(["-ec", &script])), "(12, 4, 0)");
    }
}
