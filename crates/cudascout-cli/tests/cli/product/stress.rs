//! Crowds, kills, full disks, and files that are not what they seem.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use cudascout_testkit::{Machine, Run, WHOLE_PTX, assert_says, files_below, write};

use crate::{CUDASCOUT, json, run};

pub const COMPILE: &str = "compile /src --emit ptx --arch 80 -o /out";

pub fn machine(sources: usize) -> Machine {
    let machine = Machine::linux()
        .active_wheels("13.0")
        .copying_nvcc(&format!("{}/nvidia/cu13", Machine::site("/venv")));
    (0..sources).fold(machine, |machine, index| {
        machine
            .file(&format!("/src/k{index}.cu"), format!("kernel {index}\n").repeat(500) + WHOLE_PTX)
    })
}

#[track_caller]
fn assert_is_whole(machine: &Machine, out: &str) {
    let (sources, outputs) = (files_below(&machine.path("/src")), files_below(&machine.path(out)));
    assert_eq!(sources.len(), outputs.len(), "{outputs:?}");
    for (source, output) in sources.iter().zip(outputs) {
        assert_eq!(fs::read(source).unwrap(), fs::read(output).unwrap());
    }
}

/// The command, as a shell starts it after `setup`.
pub fn after(setup: &str, machine: &Machine, arguments: &str) -> Run {
    let plain = machine.command(CUDASCOUT);
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell
        .args(["-c", &format!("{setup}; exec /usr/bin/timeout 60 \"$@\""), "sh", CUDASCOUT])
        .args(plain.get_args());
    Run::of(shell.args(arguments.replace(" /", " ").split(' ')).current_dir(machine.root()))
}

#[test]
fn of_sixteen_builds_on_one_small_cache_the_survivors_are_right_and_the_rest_need_no_cleaning() {
    let machine = machine(12).var("CUDASCOUT_CACHE_SIZE", "30K");
    let start = |index: u32| {
        let mut command = machine.command(CUDASCOUT);
        command.args(format!("compile src --emit ptx --arch 80 -o out{index}").split(' '));
        command.current_dir(machine.root()).stdout(Stdio::null()).spawn().unwrap()
    };
    let mut builds: Vec<_> = (0..16).map(start).collect();
    let random = std::iter::successors(Some(0xC0DA_u64), |last| Some(last * 48271 % 0x7fff_ffff));
    let mut killed = Vec::new();
    for number in random.take(8) {
        std::thread::sleep(Duration::from_millis(number % 400));
        let victim = (number / 400 % 16) as usize;
        builds[victim].kill().unwrap();
        killed.push(victim);
    }
    for (index, mut build) in builds.into_iter().enumerate() {
        let is_success = build.wait().unwrap().success();
        assert!(is_success || killed.contains(&index));
        assert!(is_success || start(index as u32).wait().unwrap().success());
        assert_is_whole(&machine, &format!("/out{index}"));
    }
}

#[test]
fn a_full_disk_is_named_and_leaves_nothing_behind() {
    let machine = machine(2);
    for (blocks, arguments) in [(0, "home"), (1, COMPILE)] {
        let full = after(&format!("trap '' XFSZ; ulimit -f {blocks}"), &machine, arguments);
        assert_eq!(full.status, Some(1), "{full:?}");
        assert_says(full.stderr, "File too large");
        assert_eq!(run(&machine, arguments).status, Some(0));
    }
    assert_is_whole(&machine, "/out");
    assert_says(after("exec >/dev/full", &machine, "list").stderr, "No space left");
}

#[test]
fn without_a_home_folder_to_write_in_only_home_fails() {
    let machine = machine(1);
    // Not even root can write there.
    for setup in ["unset CUDASCOUT_DIR", "unset CUDASCOUT_DIR; export HOME=/proc"] {
        for arguments in ["list", "find lib cudart", "doctor --quick", COMPILE] {
            let run = after(setup, &machine, arguments);
            assert!(!run.stderr.contains("error") && run.status == Some(0), "{run:?}");
        }
        assert_says(after(setup, &machine, "home").stderr, "CUDASCOUT_DIR");
    }
}

#[test]
fn a_data_folder_that_cannot_be_written_serves_the_homes_that_it_has() {
    let machine = machine(1);
    let home = run(&machine, "home").stdout;
    run(&machine, "home --cuda 12");
    // Not even root can write past this limit.
    for arguments in ["home", "home --need nvcc"] {
        let limited = after("trap '' XFSZ; ulimit -f 0", &machine, arguments);
        assert_eq!(machine.unroot(&limited.stdout), home, "{limited:?}");
    }
}

#[test]
fn a_fifo_in_place_of_any_file_blocks_nothing() {
    let machine = machine(1).ld_cache(&[]);
    assert_eq!(run(&machine, COMPILE).status, Some(0));
    let is_own = |file: &&std::path::PathBuf| !file.is_symlink() && !file.ends_with("gcc");
    for file in files_below(machine.root())
        .iter()
        .filter(is_own)
        .filter(|file| file.extension().is_none_or(|end| end != "pc"))
    {
        let aside = machine.path("/aside");
        if fs::rename(file, &aside).is_err() {
            continue;
        }
        Run::ok(Command::new("mkfifo").arg(file));
        for arguments in ["doctor --quick", "why /venv", COMPILE] {
            let run = after(":", &machine, arguments);
            assert!(matches!(run.status, Some(0..=2)), "{file:?}, {arguments}: {run:?}");
        }
        fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::rename(aside, file)).unwrap();
    }
}

#[test]
fn values_and_files_as_people_write_them_give_the_clean_result() {
    let venv = "/my [v]env*";
    let site = Machine::site(venv);
    let machine =
        Machine::linux().toolkit("/usr/local/cuda", "13.0").venv(venv).wheels(&site, "12.8");
    for file in files_below(&machine.path(venv)) {
        if let Some(text) =
            fs::read_to_string(&file).ok().filter(|text| !text.starts_with(['#', '\x7f', '!']))
        {
            write(file, format!("\u{feff}{}", text.replace("\r\n", "\n").replace('\n', "\r\n")));
        }
    }
    for (python, cuda) in [
        ("\"/my [v]env*/\"", "cu128"),
        (" /my [v]env*/bin ", "12.8.1"),
        ("/my [v]env*/bin/python3", "'v12.8'"),
    ] {
        let mut command = machine.command(CUDASCOUT);
        command.env(
            "CUDASCOUT_PYTHON",
            python.replacen('/', &format!("{}/", machine.root().display()), 1),
        );
        let found = json(&Run::of(
            command.env("CUDASCOUT_CUDA", cuda).args(["find", "header", "cudart", "--json"]),
        ));
        assert_eq!(
            (&found["version"], &found["source"]),
            (&"12.8.99".into(), &"wheels".into()),
            "{found}"
        );
    }
}

#[test]
fn options_and_the_host_compiler_take_quotes_and_a_tilde() {
    let machine = machine(1).var("HOME", "/me").var("NVCC_CCBIN", "'~/g++'").script("/me/g++", "");
    assert_eq!(run(&machine, "compile /src --emit ptx --out-dir=~/out").stdout, "/me/out/k0.ptx\n");
    assert_eq!(json(&run(&machine, "env --json"))["set"]["NVCC_CCBIN"], "/me/g++");
    assert_eq!(
        run(&machine, "doctor --quick --need \"cudart,nvcc\" --driver '580'").status,
        Some(0)
    );
}

#[test]
fn install_takes_nothing_from_the_current_directory() {
    let machine = Machine::linux().script("/bin/uv", "pwd >&2; exit 1").var("PATH", "/bin");
    let run =
        Run::of(machine.command(CUDASCOUT).args(["install", "13"]).current_dir(machine.root()));
    assert_says(machine.unroot(run.stderr), "\n/data/tools-v1\n");
}

mod pip {
    use cudascout_testkit::fixtures::{UV, WHEELS_13};

    use super::*;
    use crate::support::Workbench;

    #[test]
    #[ignore = "fetches wheels"]
    fn a_source_with_a_bom_crlf_and_an_awkward_path_compiles_and_follows_its_header() {
        let bench = Workbench::new(&[&WHEELS_13]);
        for name in [&b"my [k]ernels*"[..], b"caf\xe9"] {
            let folder = bench.path("").join(std::ffi::OsStr::from_bytes(name));
            write(
                folder.join("k.cu"),
                "\u{feff}#include \"v.h\"\r\n__global__ void k(int *o) { *o = V; }\r\n",
            );
            for value in ["1001", "1002"] {
                write(folder.join("v.h"), format!("\u{feff}#define V {value}\r\n"));
                Run::ok(bench.cudascout("compile --emit ptx --arch 80 -o out").arg(&folder));
                assert_says(fs::read_to_string(bench.path("out/k.ptx")).unwrap(), value);
            }
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn an_output_folder_may_have_a_space_or_a_comma() {
        let bench = Workbench::new(&[&WHEELS_13]);
        write(bench.path("k.cu"), "__global__ void k() {}");
        for folder in ["my out", "a,b"] {
            let mut command = bench.cudascout("compile k.cu --emit lib --arch 80;90 -j 2 -o");
            Run::ok(command.arg(folder).env("CUDASCOUT_CACHE_SIZE", "0"));
            assert_eq!(files_below(&bench.path(folder)), [bench.path(folder).join("libkernels.a")]);
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn the_wheels_under_uv_run_with_are_found() {
        let bench = Workbench::new(&[&WHEELS_13]);
        let mut uv = bench.command(UV.prefix().join("bin/uv").to_str().unwrap());
        uv.args(["run", "--no-project", "--with", "nvidia-nvtx-cu12==12.9.79", CUDASCOUT, "list"]);
        let listed = Run::ok(uv.env("UV_CACHE_DIR", bench.path("uv")));
        assert_says(&listed, "*  13.0  wheels");
        assert_says(&listed, "  nvtx\n");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn ctrl_c_leaves_no_compiler_running_and_no_output() {
        let bench = Workbench::new(&[&WHEELS_13]);
        let slow = "__global__ void k(float *x) {\n#pragma unroll\nfor (int i = 0; i < 50000; i++) x[i] = sinf(x[i + 1]); }";
        write(bench.path("k.cu"), slow);
        cudascout_testkit::heed_interrupts();
        let mut command = bench.cudascout("compile k.cu --emit cubin --arch 80 -o out");
        let mut build = command.env("TMPDIR", bench.path("")).process_group(0).spawn().unwrap();
        // Each of nvcc's programs has the temporary folder among its arguments.
        let compilers = || {
            let lines = fs::read_dir("/proc")
                .unwrap()
                .flatten()
                .flat_map(|process| fs::read(process.path().join("cmdline")));
            let lines = lines.map(|line| String::from_utf8_lossy(&line).into_owned());
            lines.filter(|line| line.contains(bench.path("").to_str().unwrap())).collect::<String>()
        };
        let eventually = |condition: &dyn Fn() -> bool| {
            (0..1200).any(|_| {
                std::thread::sleep(Duration::from_millis(50));
                condition()
            })
        };
        assert!(eventually(&|| compilers().contains("cicc")));
        // A terminal signals the whole group.
        Run::ok(Command::new("bash").args(["-c", &format!("kill -INT -- -{}", build.id())]));
        assert_eq!(build.wait().unwrap().code(), None);
        assert!(eventually(&|| compilers().is_empty()), "{}", compilers());

        write(bench.path("k.cu"), "");
        Run::ok(&mut command);
        assert_eq!(files_below(&bench.path("out")), [bench.path("out/k.sm_80.cubin")]);
    }
}
