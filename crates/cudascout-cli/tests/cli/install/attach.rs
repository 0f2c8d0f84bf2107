//! Using a toolkit without `run`: `attach`, `detach`, and the files that `env` writes.

use cudascout_testkit::{Machine, assert_says, files_below};

use crate::doctor::packages::SITE;
use crate::run;

#[test]
fn attach_needs_an_environment_and_detach_keeps_a_file_that_was_edited() {
    assert_says(
        run(&Machine::linux().toolkit("/opt/cuda", "12.4"), "attach").stderr,
        "no Python environment is active",
    );
    let machine = Machine::linux().active_wheels("13.0");
    let before = files_below(&machine.path("/venv"));
    run(&machine, "attach");
    let machine = machine.file(&format!("{SITE}/cudascout-attached.pth"), "# mine");
    assert_says(run(&machine, "attach").stderr, "cudascout-attached.pth, so it stays");
    assert_says(run(&machine, "detach").stderr, "/data/set-aside/1");
    assert_eq!(files_below(&machine.path("/venv")), before);
    assert_eq!(files_below(&machine.path("/data/set-aside")).len(), 1);
    assert_says(run(&machine, "detach").stderr, "nothing to undo");
}

#[test]
fn a_dotenv_file_quotes_what_it_must_and_refuses_what_its_readers_disagree_on() {
    let dotenv = |data| {
        run(
            &Machine::linux().toolkit("/opt/cuda", "12.4").var("CUDASCOUT_DIR", data),
            "env --shell dotenv",
        )
    };
    assert_says(dotenv("/plain").stdout, "\nCUDA_HOME=/plain/homes-v1/cuda12-");
    assert_says(dotenv("/my #1").stdout, "\nCUDA_HOME='/my #1/homes-v1/cuda12-");
    assert_says(dotenv("/${x}").stderr, "the dotenv format cannot express");
}

mod pip {
    use cudascout_testkit::fixtures::{BUILD_TOOLS, WHEELS_13};
    use cudascout_testkit::{Run, bare_command, write};

    use super::*;
    use crate::support::Workbench;

    #[test]
    #[ignore = "fetches wheels"]
    fn cmake_builds_from_a_toolchain_file_in_a_plain_shell() {
        let bench = Workbench::new(&[&WHEELS_13]);
        write(bench.path("cudascout.toml"), "arch = [\"86\"]");
        write(bench.path("cuda.cmake"), Run::ok(&mut bench.cudascout("env --shell cmake")));
        let script = "PATH=$PATH:$0; { cmake -G Ninja -S cmake -B out --toolchain $PWD/cuda.cmake; ninja -C out; } >&2
            out/with_kernel; grep -c sm_86 out/build.ninja";
        let mut shell = bare_command("bash");
        shell
            .current_dir(bench.path(""))
            .args(["-ec", script])
            .arg(BUILD_TOOLS.prefix().join("bin"));
        assert_says(Run::ok(&mut shell), "runtime 13000, headers 13000\n");
    }
}

mod full {
    use cudascout_testkit::fixtures::UV;
    use cudascout_testkit::{Run, bare_command};

    use super::*;
    use crate::support::Workbench;

    /// CTranslate2 opens cuBLAS by this name when it first needs it.
    const OPENS_CUBLAS: &str =
        "import ctypes, ctranslate2; ctypes.CDLL('libcublas.so.12').cublasCreate_v2";
    const ONLY_LOOKS: &str = "import importlib.util, os; importlib.util.find_spec('ctranslate2')
print('cublas' in open('/proc/self/maps').read(), 'LD_LIBRARY_PATH' in os.environ, os.environ.get('CUDA_HOME'))";

    #[test]
    #[ignore = "fetches a Python stack"]
    fn an_attached_python_opens_cublas_for_ctranslate2_until_it_is_detached() {
        let bench = Workbench::new(&[]);
        let uv = |arguments: &str| {
            Run::ok(
                bench
                    .command(UV.prefix().join("bin/uv").to_str().unwrap())
                    .args(arguments.split(' ')),
            )
        };
        let python =
            |code| Run::of(bare_command(bench.path(".venv/bin/python")).args(["-c", code]));
        uv("venv");
        uv("pip install nvidia-cublas-cu12==12.4.5.8");
        Run::ok(&mut bench.cudascout("attach --python .venv"));

        // The next start of Python notices the new package, and attaches again by itself.
        uv("pip install ctranslate2==4.9.4");
        let opened = python(OPENS_CUBLAS);
        assert_eq!((opened.status, &*opened.stderr), (Some(0), ""));
        assert_says(
            python(ONLY_LOOKS).stdout,
            &format!("False False {}", bench.path("data/homes-v1").display()),
        );
        assert!(
            !Run::of(&mut bench.cudascout("doctor --quick --python .venv"))
                .stdout
                .contains("library-unreachable")
        );

        Run::ok(bench.command("cp").args(["-al", ".venv", "copy"]));
        assert_says(
            Run::of(bare_command(bench.path("copy/bin/python")).arg("-c1")).stderr,
            "was moved or copied",
        );

        std::fs::write(
            bench
                .path(".venv/lib")
                .read_dir()
                .unwrap()
                .next()
                .unwrap()
                .unwrap()
                .path()
                .join("site-packages/_cudascout_attached/settings"),
            "set\0\0=\0",
        )
        .unwrap();
        assert_eq!(python("print(1)").stdout, "1\n");
        Run::ok(&mut bench.cudascout("detach --python .venv"));
        assert!(
            !files_below(&bench.path(".venv"))
                .iter()
                .any(|file| file.to_string_lossy().contains("attached"))
        );
        assert_says(python(OPENS_CUBLAS).stderr, "libcublas.so.12: cannot open shared object file");
    }
}
