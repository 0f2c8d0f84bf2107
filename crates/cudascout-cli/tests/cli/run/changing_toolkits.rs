//! Which toolkit a build gets when the project's pin changes, or when the Python environment's
//! packages are for another CUDA release.

use std::fs;

use cudascout_testkit::{Machine, Run, assert_says};

use crate::{CUDASCOUT, json, run};

fn two_toolkits() -> Machine {
    Machine::linux().toolkit("/opt/cuda-12.8", "12.8").toolkit("/opt/cuda-13.0", "13.0")
}

fn in_app(machine: &Machine, arguments: &str) -> Run {
    Run::of(machine.command(CUDASCOUT).current_dir(machine.path("/app")).args(arguments.split(' ')))
}

#[test]
fn the_major_is_the_one_that_the_environments_packages_need() {
    let site = Machine::site("/venv");
    for (file, text, release) in [
        ("cupy_cuda12x-13.6.0.dist-info/RECORD", "", "12.8"),
        ("jax_cuda13_plugin-0.8.0.dist-info/RECORD", "", "13.0"),
        ("torch/version.py", "__version__ = '2.9.0'\ncuda: Optional[str] = '12.6'\n", "12.8"),
        ("torch/version.py", "cuda = None\n", "13.0"),
        ("cupy_cuda11x-13.6.0.dist-info/RECORD", "", "13.0"),
    ] {
        let machine = two_toolkits()
            .venv("/venv")
            .var("VIRTUAL_ENV", "/venv")
            .file(&format!("{site}/{file}"), text);
        assert_eq!(json(&run(&machine, "find tool nvcc --json"))["cuda"], release, "{file}");
        assert_eq!(json(&run(&machine, "find tool nvcc --cuda 13 --json"))["cuda"], "13.0");
    }
}

#[test]
fn run_takes_the_environment_that_its_command_will() {
    let machine = (two_toolkits().venv("/app/.venv").file("/app/pyproject.toml", ""))
        .file(&format!("{}/cupy_cuda12x-13.6.0.dist-info/RECORD", Machine::site("/app/.venv")), "")
        .script("/app/.venv/bin/ninja", "echo $CUDA_HOME")
        .script("/app/.venv/bin/python3", "echo $CUDA_HOME")
        .script("/bin/uv", "echo $CUDA_HOME")
        .var("PATH", "/bin");
    for (command, home) in [
        ("uv run nvcc", "/cuda12-"),
        ("uv run --frozen train.py --project other", "/cuda12-"),
        ("uv run --project /other python", "/cuda13-"),
        ("uv pip list", "/cuda12-"),
        (".venv/bin/python3", "/cuda12-"),
        (".venv/bin/ninja", "/cuda13-"),
        ("uv tool run x", "/cuda13-"),
    ] {
        assert_says(in_app(&machine, &format!("run -- {command}")).stdout, home);
    }
}

#[test]
fn a_pin_that_pytorch_would_refuse_is_named_and_so_is_a_missing_arch() {
    let machine = (two_toolkits()
        .venv("/venv")
        .var("VIRTUAL_ENV", "/venv")
        .file("/app/cudascout.toml", "cuda = 12.8"))
    .file(&format!("{}/torch/version.py", Machine::site("/venv")), "cuda = '13.2'")
    .script("/bin/python", "")
    .var("PATH", "/bin");
    let said = in_app(&machine, "run -- python").stderr;
    assert_says(
        &said,
        "torch is for CUDA 13, but the selected toolkit is 12.8; to use CUDA 13, run `cudascout pin 13`",
    );
    assert_says(&said, "cudascout pin --arch");
    assert_says(
        in_app(&machine, "doctor --quick").stdout,
        "the project pins CUDA 12.8, but torch is built for CUDA 13",
    );
    in_app(&machine, "pin 13 --arch 8.6+PTX,90");
    assert_eq!(
        fs::read_to_string(machine.path("/app/cudascout.toml")).unwrap(),
        "cuda = \"13\"\narch = [\"8.6+PTX\", \"90\"]\n"
    );
    assert_eq!(in_app(&machine, "run -- python").stderr, "");
}

#[test]
fn only_a_change_of_toolkit_or_arch_makes_sources_new_and_gives_uv_another_cache() {
    let machine = (two_toolkits()
        .file("/app/cudascout.toml", "cuda = 13")
        .files("/app", "src/k.cu notes.txt .venv/k.cu"))
    .file("/uv/wheels-v5/download", "")
    .var("UV_CACHE_DIR", "/uv");
    let times = || {
        ["src/k.cu", "notes.txt", ".venv/k.cu"]
            .map(|name| machine.path("/app").join(name).metadata().unwrap().modified().unwrap())
    };
    let cache = |options| {
        json(&in_app(&machine, &format!("env --json{options}")))["set"]["UV_CACHE_DIR"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let mut earlier = (cache(""), times());
    assert!(std::path::Path::new(&earlier.0).join("wheels-v5/download").exists());
    for (pin, options, is_change) in [
        ("--with cublas", "", false),
        ("--arch 80", "", true),
        ("13", " --cuda 12", true),
        ("12", "", false),
    ] {
        in_app(&machine, &format!("pin {pin}"));
        let now = (cache(options), times());
        assert_eq!(
            (now.0 != earlier.0, now.1[0] != earlier.1[0]),
            (is_change, is_change),
            "{pin}{options}"
        );
        assert_eq!(now.1[1..], earlier.1[1..]);
        earlier = now;
    }
}

#[test]
fn a_shell_gets_the_new_arch_of_its_project_but_keeps_the_users_own() {
    let script = format!("eval \"$({CUDASCOUT} env)\"; {CUDASCOUT} pin --arch 90; eval \"$({CUDASCOUT} env)\"; echo is $CUDAARCHS
        CUDAARCHS=75 {CUDASCOUT} run -- /bin/sh -c 'echo is $CUDAARCHS $TORCH_CUDA_ARCH_LIST.'");
    let machine = two_toolkits()
        .file("/app/cudascout.toml", "cuda = 13\narch = [80]")
        .file("/app/script", script);
    assert_says(
        in_app(&machine, "run -- /bin/sh script").stdout,
        "is 90-real;90-virtual\nis 75 .\n",
    );
    assert_says(in_app(&machine, "pin --arch 70").stderr, "CUDA 13 cannot build for sm_70");
}

#[test]
fn a_new_need_gets_a_line_of_its_own_in_a_list_that_has_one_for_each() {
    for end in [",", ""] {
        let machine = two_toolkits().file(
            "/app/cudascout.toml",
            format!("cuda = 13\nneed = [\n  \"nvtx\"{end} # why\n]\n"),
        );
        in_app(&machine, "pin --with nvml");
        let expected = format!("cuda = 13\nneed = [\n  \"nvtx\", # why\n  \"nvml\"{end}\n]\n");
        assert_eq!(fs::read_to_string(machine.path("/app/cudascout.toml")).unwrap(), expected);
    }
}

mod full {
    use cudascout_testkit::fixtures::UV;

    use super::*;
    use crate::support::Workbench;

    const CONFIGURE: &str = "cmake -G Ninja -B by_ninja; cmake -B by_cmake; meson setup by_meson";
    const BUILD: &str = "{ make; ninja -C by_ninja; make -C by_cmake; ninja -C by_meson; cargo build; uv sync --no-editable; } >&2
        ./by_make; by_ninja/compiler; by_cmake/compiler; by_meson/compiler; target/debug/compiler; .venv/bin/by_uv";

    #[test]
    #[ignore = "installs toolkits"]
    fn after_each_change_of_pin_every_build_system_gives_the_new_compilers_program() {
        let bench = Workbench::new(&[]);
        Run::ok(bench.command("sh").args(["-ec", "cp -r pinned/. ."]));
        let uv = format!("PATH=$PATH:{}/bin; unset CARGO_TARGET_DIR", UV.prefix().display());
        let files = ["cudascout.toml", "cudascout.lock"].map(|name| bench.path(name));
        let mut first = None;
        for pin in ["13.2", "13.0", "12.8", "13.2"] {
            match first.as_ref().filter(|_| pin == "13.2") {
                // Restore the project's earlier files, as checking out another branch would.
                Some(texts) => {
                    files.iter().zip(texts).for_each(|(file, text)| fs::write(file, text).unwrap())
                }
                None => ["pin --arch 80 --cuda", "install"].iter().for_each(|command| {
                    _ = Run::ok(&mut bench.cudascout(&format!("{command} {pin}")))
                }),
            }
            if first.is_none() {
                first = Some(files.each_ref().map(|file| fs::read(file).unwrap()));
                bench.shell("", CONFIGURE);
            }
            assert_eq!(bench.shell("", &format!("{uv}; {BUILD}")), [pin; 6].join("\n"));
        }
        assert_says(
            bench.shell("", "make; ninja -C by_ninja"),
            "up to date.\nninja: Entering directory `by_ninja'\nninja: no work to do.",
        );
    }
}
