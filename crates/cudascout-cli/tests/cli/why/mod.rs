//! `why`, against real files and the real loader.

pub mod gpu_code;
pub mod loader;
mod output;
mod wheels;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use cudascout_testkit::{Machine, Run, assert_says, bare_command, shared_library};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::doctor::{codes, finding};
use crate::{CUDASCOUT, json, run};

/// Builds a library on the fake machine. `link` holds the linker's arguments, and those that start
/// with `/` are paths on that machine.
pub fn build(machine: &Machine, path: &str, source: &str, link: &str) {
    let rooted = |arg: &str| if arg.starts_with('/') { machine.path(arg) } else { arg.into() };
    let args: Vec<_> = link.split_whitespace().map(rooted).collect();
    let args = args.iter().map(|arg| arg.as_os_str()).chain([OsStr::new("-nostdlib")]);
    shared_library(&machine.path(path), source, &args.collect::<Vec<_>>());
}

/// Asserts that `why` and `ldd -r` agree on the file that each library resolves to, and on the
/// undefined symbols.
fn assert_agrees_with_ldd(file: &Path, vars: &[(&str, &OsStr)]) {
    type Outcome = (BTreeMap<String, Option<PathBuf>>, BTreeSet<String>);
    let real = |path: &str| Path::new(path).canonicalize().ok();
    let printed = Run::of(bare_command("ldd").arg("-r").arg(file).envs(vars.iter().copied()));
    let (mut theirs, mut ours) = (Outcome::default(), Outcome::default());
    for line in printed.stdout.lines().chain(printed.stderr.lines()).map(str::trim) {
        if let Some(rest) = line.strip_prefix("undefined symbol: ") {
            theirs.1.insert(rest.split([',', '\t']).next().unwrap().to_owned());
        } else if let Some((name, rest)) = line.split_once(" => ") {
            // Only a name's first line counts, since a real program stops at a missing library.
            theirs.0.entry(name.to_owned()).or_insert(real(rest.split(" (").next().unwrap()));
        }
    }
    let model = json(&Run::of(
        bare_command(CUDASCOUT).args(["why", "--json"]).arg(file).envs(vars.iter().copied()),
    ));
    for library in
        model["libraries"].as_array().unwrap().iter().filter(|library| library["late"] == false)
    {
        let name = library["name"].as_str().unwrap();
        if !name.starts_with("ld-linux") {
            ours.0.entry(name.to_owned()).or_insert(library["path"].as_str().and_then(real));
        }
    }
    ours.1.extend(
        model["files"][0]["undefined"]
            .as_array()
            .unwrap()
            .iter()
            .map(|name| name.as_str().unwrap().to_owned()),
    );
    if theirs.0.values().any(Option::is_none) {
        // `ldd` goes on after a missing library, unlike a program, so only the missing ones are
        // compared.
        let missing = |outcome: &Outcome| outcome.0.values().any(Option::is_none);
        assert!(missing(&ours), "{}", printed.stdout);
        return assert!(
            ours.0
                .iter()
                .filter(|(_, path)| path.is_none())
                .all(|(name, _)| theirs.0[name].is_none())
        );
    }
    assert_eq!(ours, theirs, "{}", printed.stdout);
}

const FOLDERS: [&str; 4] = ["a", "b", "c", "a/glibc-hwcaps/x86-64-v2"];

/// One copy of a library: its folder, a bit mask of the later libraries that it needs, its search
/// path, whether that is a `RUNPATH`, and whether it defines its function.
type Copy = (usize, u8, Vec<usize>, bool, bool);

fn copy() -> impl Strategy<Value = Copy> {
    (
        0..FOLDERS.len(),
        any::<u8>(),
        proptest::collection::vec(0..3usize, 0..4),
        any::<bool>(),
        proptest::bool::weighted(0.85),
    )
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(0x1DD), failure_persistence: None, max_shrink_iters: 20, ..Config::default() })]

    #[test]
    fn the_model_agrees_with_the_loader_on_random_graphs(
        libraries in proptest::collection::vec(proptest::collection::vec(copy(), 2..4), 4),
        library_path in proptest::collection::vec(0..3usize, 0..3),
    ) {
        let machine = Machine::linux();
        let path = |index: usize, copy: &Copy| format!("/{}/lib{index}.so", FOLDERS[copy.0]);
        for (index, copies) in libraries.iter().enumerate().rev() {
            for copy @ (folder, needs, search, is_runpath, defines) in copies {
                let needed = (index + 1..libraries.len()).filter(|later| *later == index + 1 || needs >> later & 1 == 1);
                let calls: String = needed.clone().map(|n| format!("void f{n}(void); void call{index}_{n}(void) {{ f{n}(); }}")).collect();
                let source = format!("{calls} {}", if *defines { format!("void f{index}(void) {{}}") } else { String::new() });
                let up = "../".repeat(FOLDERS[*folder].split('/').count());
                let mut link: Vec<_> = needed.map(|n| path(n, &libraries[n][0])).collect();
                link.extend(search.iter().map(|folder| format!("-Wl,-rpath,$ORIGIN/{up}{}", FOLDERS[*folder])));
                link.push(format!("-Wl,--{}able-new-dtags", if *is_runpath { "en" } else { "dis" }));
                build(&machine, &path(index, copy), &source, &link.join(" "));
            }
        }
        let library_path = std::env::join_paths(library_path.iter().map(|folder| machine.path(FOLDERS[*folder]))).unwrap();
        assert_agrees_with_ldd(&machine.path(&path(0, &libraries[0][0])), &[("LD_LIBRARY_PATH", &library_path)]);
    }
}

/// Returns a machine with a library in `/app` that calls cuBLAS 12.
fn app_needing_cublas() -> Machine {
    let machine = Machine::linux();
    build(&machine, "/real/libcublas.so.12", "void cublasCreate(void) {}", "");
    build(
        &machine,
        "/app/libapp.so",
        "void cublasCreate(void); void go(void) { cublasCreate(); }",
        "/real/libcublas.so.12",
    );
    machine
}

#[test]
fn absent_is_told_from_out_of_reach() {
    let machine = app_needing_cublas().active_wheels("12.4");
    let absent = run(&machine, "why /app/libapp.so --json");
    assert_eq!((absent.status, codes(&absent)), (Some(1), "error library-missing".to_owned()));
    assert_eq!(
        finding(&absent, "library-missing").1,
        "/venv/bin/python3 -m pip install nvidia-cublas-cu12"
    );

    build(
        &machine,
        &format!("{}/nvidia/cublas/lib/libcublas.so.12", Machine::site("/venv")),
        "void cublasCreate(void) {}",
        "",
    );
    let unreachable = run(&machine, "why /app/libapp.so --json");
    assert_eq!(codes(&unreachable), "error library-unreachable");
    let mut cured = machine.command(CUDASCOUT);
    assert_eq!(
        codes(&Run::of(
            cured.args(["run", CUDASCOUT, "why", "--json"]).arg(machine.path("/app/libapp.so"))
        )),
        ""
    );
}

#[test]
fn a_build_for_another_major_names_what_is_there_and_heeds_the_driver() {
    let machine = app_needing_cublas().toolkit("/opt/cuda", "11.8");
    assert_says(
        finding(&run(&machine, "why /app/libapp.so --json"), "library-missing").0,
        "there is only /opt/cuda/lib64/libcublas.so.11",
    );
    let old = run(&machine, "why /app/libapp.so --json --driver 470.82");
    assert_says(finding(&old, "library-missing").1, "driver 470.82 (CUDA 11.4) cannot run CUDA 12");
    assert_says(finding(&old, "driver-too-old").0, "needs driver 525 or later");
}

#[test]
fn the_tree_shows_the_winner_its_setting_and_the_losers() {
    let machine = app_needing_cublas().var("LD_LIBRARY_PATH", "/old:/real");
    build(&machine, "/old/libcublas.so.12", "", "");
    insta::assert_snapshot!(run(&machine, "why /app/libapp.so").stdout, @r"
    /app/libapp.so
    └─ libcublas.so.12  /old/libcublas.so.12  by LD_LIBRARY_PATH
       hides /real/libcublas.so.12  by LD_LIBRARY_PATH

    error[library-shadowed] /old/libcublas.so.12 is found first, by LD_LIBRARY_PATH, and hides /real/libcublas.so.12, which has the symbols that libapp.so needs
      fix: export LD_LIBRARY_PATH=/real${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    error[symbol-missing] libapp.so needs cublasCreate, which /old/libcublas.so.12 lacks
      fix: export LD_LIBRARY_PATH=/real${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    2 errors, no warnings
    ");
    assert_eq!(
        codes(&run(
            &machine.var("LD_PRELOAD", "/real/libcublas.so.12"),
            "why /app/libapp.so --json"
        )),
        ""
    );
}

#[test]
fn a_link_under_another_librarys_name_and_two_majors_in_one_process_are_noticed() {
    let machine = app_needing_cublas().var("LD_LIBRARY_PATH", "/lib13");
    build(&machine, "/lib13/libcublas.so.13", "void cublasCreate(void) {}", "");
    let machine = machine.link("/lib13/libcublas.so.12", "libcublas.so.13");
    assert_eq!(codes(&run(&machine, "why /app/libapp.so --json")), "error soname-mismatch");

    build(&machine, "/app/libboth.so", "", "/real/libcublas.so.12 /lib13/libcublas.so.13");
    assert_eq!(
        codes(&run(&machine.var("LD_LIBRARY_PATH", "/real:/lib13"), "why /app/libboth.so --json")),
        "warning mixed-versions"
    );
}

#[test]
fn companions_that_are_opened_later_are_followed() {
    let machine = Machine::linux().active_wheels("13.0");
    let lib = format!("{}/nvidia/cudnn/lib", Machine::site("/venv"));
    build(&machine, &format!("{lib}/libcudnn.so.8"), "", "");
    build(&machine, &format!("{lib}/libcudnn_ops.so.9"), "", "");
    build(&machine, &format!("{lib}/libcudnn_cnn_infer.so.8"), "", "");
    let explained = run(&machine, &format!("why {lib}/libcudnn.so.8 --json"));
    assert_says(
        finding(&explained, "library-unreachable").0,
        "libcudnn.so.8 opens libcudnn_cnn_infer.so.8 on first use",
    );
    assert_says(finding(&explained, "library-missing").1, "pip install 'nvidia-cudnn-cu12==8.*'");
}

#[test]
fn what_the_interpreter_or_the_package_supplies_is_no_fault() {
    let machine = Machine::linux().file("/site-packages/pkg/__init__.py", "");
    build(&machine, "/site-packages/pkg/lib/libcore.so", "void core(void) {}", "");
    build(&machine, "/site-packages/pkg/global.so", "void global(void) {}", "");
    let calls = |names: &str| {
        names
            .split(' ')
            .map(|name| format!("void {name}(void); void call_{name}(void) {{ {name}(); }}"))
            .collect::<String>()
    };
    build(
        &machine,
        "/site-packages/pkg/ext.so",
        &calls("PyErr_Clear core global"),
        "/site-packages/pkg/lib/libcore.so",
    );
    assert_eq!(codes(&run(&machine, "why /site-packages/pkg/ext.so --json")), "");
    build(&machine, "/site-packages/pkg/ext.so", &calls("PyErr_Clear nowhere"), "");
    assert_says(
        finding(&run(&machine, "why /site-packages/pkg --json"), "symbol-missing").0,
        "needs nowhere, which",
    );
}

#[test]
fn a_fix_keeps_the_selection_and_reaches_libnvvm() {
    let machine = Machine::linux()
        .toolkit("/my cuda", "12.4")
        .lib("/app", &["libnvvm.so.4"])
        .var("CUDASCOUT_TOOLKIT", "/my cuda");
    assert_eq!(
        finding(&run(&machine, "why /app --json"), "library-unreachable").1,
        "eval \"$(cudascout env --toolkit '/my cuda')\""
    );
}

#[test]
fn a_relative_library_path_and_a_hosts_symbols_are_no_fault() {
    let machine = app_needing_cublas().var("LD_LIBRARY_PATH", "real");
    let mut why = machine.command(CUDASCOUT);
    assert_eq!(
        codes(&Run::of(why.current_dir(machine.root()).args(["why", "--json", "app/libapp.so"]))),
        ""
    );

    build(&machine, "/plugged/host", "void serve(void) {}", "");
    build(&machine, "/plugged/libplug.so", "void serve(void); void go(void) { serve(); }", "");
    assert_eq!(codes(&run(&machine, "why /plugged --json")), "");
}

#[test]
fn a_preloaded_library_owns_its_symbols_and_a_linux_library_is_never_part_of_windows() {
    let machine = app_needing_cublas().var("LD_PRELOAD", "/old/libcublas.so.12");
    build(&machine, "/old/libcublas.so.12", "", "");
    let explained = run(&machine, "why /app/libapp.so --json");
    assert_says(finding(&explained, "symbol-missing").0, "which /old/libcublas.so.12 lacks");
    let machine = machine.lib("/other", &["version_shim.dso"]);
    assert_eq!(codes(&run(&machine, "why /other --json")), "error library-missing");
}

#[test]
fn the_other_cxx_abi_is_no_cuda_fault() {
    let machine = Machine::linux()
        .file("/c10.cc", "#include <string>\nvoid fail(std::string) {}")
        .file("/ext.cc", "#include <string>\nvoid fail(std::string); void go() { fail(\"\"); }");
    let script = "g++ -shared -fPIC c10.cc -o libc10.so && g++ -shared -fPIC -D_GLIBCXX_USE_CXX11_ABI=0 ext.cc -Wl,--no-as-needed -L. -lc10 -Wl,-rpath,'$ORIGIN' -o ext.so";
    Run::ok(Command::new("sh").args(["-c", script]).current_dir(machine.root()));
    let explained =
        Run::of(bare_command(CUDASCOUT).args(["why", "--json"]).arg(machine.path("/ext.so")));
    assert_says(finding(&explained, "abi-mismatch").1, "_GLIBCXX_USE_CXX11_ABI=1");
}

#[test]
fn a_windows_extension_cannot_reach_a_dll_through_path() {
    let machine = Machine::windows()
        .files("/cuda/bin", "cudart64_12.dll cublas64_12.dll")
        .var("PATH", "/cuda/bin");
    let machine = machine
        .lib("/app/llama.pyd", &["KERNEL32.dll", "CUBLAS64_12.dll"])
        .lib("/app/main.exe", &["CUBLAS64_12.dll"]);
    assert_eq!(codes(&run(&machine, "why /app/main.exe --json")), "");
    let explained = run(&machine, "why /app/llama.pyd --json");
    assert_says(
        finding(&explained, "library-unreachable").0,
        "/cuda/bin/cublas64_12.dll is on disk",
    );
    assert_says(finding(&explained, "library-unreachable").1, "os.add_dll_directory");
}

#[test]
fn a_file_that_is_no_binary_or_is_cut_short_is_named_and_the_rest_is_still_checked() {
    let machine = app_needing_cublas().file("/app/notes.txt", "text");
    let whole = std::fs::read(machine.path("/app/libapp.so")).unwrap();
    let machine = machine
        .file("/app/libcut.so", &whole[..whole.len() / 2])
        .file("/cut.fatbin", b"\x50\xed\x55\xba\x01\0\x10\0\xff\xff\0\0\0\0\0\0..");
    for (file, expected) in [
        ("/app/notes.txt", "is not a library or a program"),
        ("/app/libcut.so", "is truncated"),
        ("/cut.fatbin", "is truncated"),
        ("/gone", "No such file"),
    ] {
        let refused = run(&machine, &format!("why {file}"));
        assert_eq!(refused.status, Some(1));
        assert_says(refused.stderr, expected);
    }
    assert_eq!(
        codes(&run(&machine, "why /app --json")),
        "error file-damaged, error library-missing"
    );
    assert_says(run(&machine, "why /app --driver 12").stderr, "is not a driver version");
}

mod pip {
    use cudascout_testkit::fixtures::{OLD_NVJITLINK, WHEELS_12, WHEELS_13, WHEELS_BOTH};

    use super::*;
    use crate::support::Workbench;

    #[test]
    #[ignore = "fetches wheels"]
    fn the_model_agrees_with_the_loader_on_nvidias_libraries() {
        let old = OLD_NVJITLINK.site_packages().join("nvidia/nvjitlink/lib");
        for wheels in [WHEELS_12, WHEELS_13] {
            let libraries = Run::ok(
                Command::new("find")
                    .arg(wheels.site_packages().join("nvidia"))
                    .args(["-name", "*.so*"]),
            );
            assert!(libraries.lines().count() > 30);
            for library in libraries.lines() {
                assert_agrees_with_ldd(Path::new(library), &[("LD_LIBRARY_PATH", old.as_os_str())]);
            }
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn an_old_nvjitlink_and_unreachable_builtins_are_found_and_the_fix_works() {
        let old = OLD_NVJITLINK.site_packages().join("nvidia/nvjitlink/lib");
        for (wheels, library, code) in [
            (&WHEELS_12, "cusparse/lib/libcusparse.so.12", "library-shadowed"),
            (&WHEELS_BOTH, "cu13/lib/libnvrtc.so.13", "library-unreachable"),
        ] {
            let bench = Workbench::new(&[wheels]);
            let why = format!(
                "why --json {}",
                wheels.site_packages().join("nvidia").join(library).display()
            );
            let ask = |fix: &str| Run::of(bench.pasted(fix, &why).env("LD_LIBRARY_PATH", &old));
            let (_, fix) = finding(&ask("true"), code);
            assert_eq!(codes(&ask(&fix)), "");
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn gpu_code_agrees_with_cuobjdump_and_is_checked_against_another_machine() {
        let bench = Workbench::new(&[&WHEELS_13]);
        let codes_for = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90a,code=[sm_90a,compute_90a]";
        bench.shell("", &format!("nvcc version.cu {codes_for} -Xfatbin=-compress-all -o packed; nvcc version.cu -arch=compute_86 -Xfatbin=-compress=false -fatbin -o ptx.fatbin"));
        let cusolver = WHEELS_13.site_packages().join("nvidia/cu13/lib/libcusolver.so.12");
        for file in ["packed", "ptx.fatbin", cusolver.to_str().unwrap()] {
            let theirs = bench.shell(
                "",
                &format!("cuobjdump -all -lelf -lptx {file} | grep -o 'sm_.*' | sed 's/f[.]/./'"),
            );
            let listed =
                json(&Run::of(&mut bench.pasted("true", &format!("why --json {file}"))))["files"]
                    [0]["gpu_code"]
                    .take();
            let name = |image: &serde_json::Value| {
                format!(
                    "{}.{}",
                    image["arch"].as_str().unwrap().trim_end_matches('f'),
                    if image["ptx_version"].is_null() { "cubin" } else { "ptx" }
                )
            };
            let ours: BTreeSet<_> = listed.as_array().unwrap().iter().map(name).collect();
            assert_eq!(ours, theirs.lines().map(str::to_owned).collect(), "{file}");
        }
        for (arguments, verdict) in [
            ("packed --gpu 8.6 --driver 580", ""),
            ("packed --gpu sm_120", "error no-gpu-code"),
            ("ptx.fatbin --gpu sm_120 --driver 580", ""),
            ("ptx.fatbin --gpu sm_120 --driver 570", "error driver-too-old"),
            ("ptx.fatbin --gpu sm_80", "error no-gpu-code"),
        ] {
            assert_eq!(
                codes(&Run::of(&mut bench.pasted("true", &format!("why --json {arguments}")))),
                verdict,
                "{arguments}"
            );
        }
    }
}
