//! Tests of `cudascout compile` with real nvcc, which also cover `cudascout-compile` and the cache.

pub mod cargo;
mod output;

use std::fs;
use std::process::Command;

use cudascout_testkit::fixtures::{self, Fixture};
use cudascout_testkit::{Machine, Run, assert_says, write};

use crate::support::Workbench;
use crate::{json, run};

/// Creates a project with two sources. Only `uses.cu` includes a header, which is in the second of
/// two include folders.
fn project(fixture: &'static Fixture) -> Workbench {
    let bench = Workbench::new(&[fixture]);
    write(
        bench.path("src/uses.cu"),
        "#include \"value.h\"\n__global__ void uses(int *out) { *out = VALUE; }\n",
    );
    write(bench.path("src/alone.cu"), "__global__ void alone(int *out) { *out = 7; }\n");
    write(bench.path("second/value.h"), "#define VALUE 1001\n");
    fs::create_dir(bench.path("first")).unwrap();
    // A folder named `gcc` must not be mistaken for the host compiler.
    fs::create_dir(bench.path("gcc")).unwrap();
    bench
}

fn compile(bench: &Workbench, more: &str) -> Command {
    let arch = if more.contains("--arch") { "" } else { "--arch sm_80 " };
    bench.cudascout(
        format!("compile src --json --explain --emit ptx -I first -I second -o out {arch}{more}")
            .trim(),
    )
}

/// Runs `command`. Returns the stems of the files that were not cached, and the standard error.
#[track_caller]
fn recompiled(command: &mut Command) -> (String, String) {
    let run = Run::of(command);
    assert_eq!(run.status, Some(0), "{run:?}");
    let outputs = json(&run)["outputs"].as_array().unwrap().clone();
    let stem = |output: &serde_json::Value| {
        output["input"].as_str().unwrap().rsplit('/').next().unwrap().replace(".cu", "")
    };
    (
        outputs
            .iter()
            .filter(|output| output["cached"] == false)
            .map(stem)
            .collect::<Vec<_>>()
            .join(" "),
        run.stderr,
    )
}

/// Asserts that `command` recompiles exactly `files`, prints `reason`, and then recompiles nothing
/// when it is run again.
#[track_caller]
fn assert_recompiles(command: &mut Command, files: &str, reason: &str) {
    let (recompiled_files, said) = recompiled(command);
    assert_eq!(recompiled_files, files, "{command:?}\n{said}");
    assert_says(said, reason);
    assert_eq!(recompiled(command).0, "", "the same build, again");
}

fn read(bench: &Workbench, name: &str) -> String {
    fs::read_to_string(bench.path(name)).unwrap()
}

fn executable(bench: &Workbench, name: &str, body: &str) {
    write(bench.path(name), format!("#!/bin/sh\n{body}\n"));
    Run::ok(Command::new("chmod").arg("+x").arg(bench.path(name)));
}

#[test]
fn mistakes_are_told_before_a_toolkit_is_looked_for() {
    let machine = Machine::linux().file("/k.cu", "").folder("/empty");
    for (arguments, status, expected_text) in [
        ("/k.cu --arch sm80x", 2, "unknown architecture `sm80x`"),
        ("/empty", 2, "there are no files to compile; /empty has no .cu file"),
        ("/gone.cu", 1, "cannot read /gone.cu: No such file"),
        ("/k.cu", 1, "no CUDA was found"),
    ] {
        let refused = run(&machine, &format!("compile --emit ptx -o /out {arguments}"));
        assert_eq!(refused.status, Some(status), "{arguments}");
        assert_says(refused.stderr, expected_text);
        assert!(!machine.path("/out").exists());
    }
}

mod pip {
    use super::*;
    use fixtures::WHEELS_13;

    #[test]
    #[ignore = "fetches wheels"]
    fn a_change_to_a_source_or_header_recompiles_exactly_its_users() {
        let bench = project(&WHEELS_13);
        let step = |files, reason| assert_recompiles(&mut compile(&bench, ""), files, reason);
        step("alone uses", "it is not in the cache");
        write(bench.path("second/value.h"), "#define VALUE 1001\n");
        write(bench.path("first/unrelated.h"), "");
        step("", "");

        // Edit the header but keep its size and modification time, as `cp -p` could.
        let before = bench.path("second/value.h").metadata().unwrap().modified().unwrap();
        write(bench.path("second/value.h"), "#define VALUE 1002\n");
        fs::File::open(bench.path("second/value.h")).unwrap().set_modified(before).unwrap();
        step("uses", "second/value.h changed");

        write(bench.path("first/value.h"), "#define VALUE 1003\n");
        step("uses", "first/value.h is new");
        write(
            bench.path("src/value.h"),
            "#if __has_include(<optional.h>)\n#define VALUE 1005\n#else\n#define VALUE 1004\n#endif\n",
        );
        step("uses", "src/value.h is new");
        assert_says(read(&bench, "out/uses.ptx"), "1004");
        write(bench.path("second/optional.h"), "");
        step("uses", "second/optional.h is new");
        assert_says(read(&bench, "out/uses.ptx"), "1005");

        fs::remove_file(bench.path("src/value.h")).unwrap();
        step("", "");
        assert_says(read(&bench, "out/uses.ptx"), "1003");
        write(bench.path("src/alone.cu"), "__global__ void alone() {}\n");
        step("alone", "the source changed");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_change_to_flags_architectures_compilers_or_variables_recompiles() {
        let bench = project(&WHEELS_13);
        fs::remove_file(bench.path("src/alone.cu")).unwrap();
        let step = |command: &mut Command, reason| assert_recompiles(command, "uses", reason);
        step(&mut compile(&bench, ""), "it is not in the cache");
        step(&mut compile(&bench, "--arch sm_90"), "the architectures changed");
        step(&mut compile(&bench, "-D NEW"), "the flags changed");
        for flags in ["-lineinfo", "--options-file options"] {
            write(bench.path("options"), "-DFIRST");
            step(compile(&bench, "-D NEW").env("NVCC_APPEND_FLAGS", flags), "the flags changed");
        }
        write(bench.path("options"), "-DSECOND");
        step(
            compile(&bench, "-D NEW").env("NVCC_APPEND_FLAGS", "--options-file options"),
            "the flags changed",
        );

        executable(&bench, "my-g++", "exec g++ \"$@\"");
        step(compile(&bench, "").env("CUDAHOSTCXX", bench.path("my-g++")), "changed");
        executable(&bench, "my-g++", "exec g++ -DOTHER \"$@\"");
        step(compile(&bench, "").env("CUDAHOSTCXX", bench.path("my-g++")), "my-g++ changed");

        let real = WHEELS_13.site_packages().join("nvidia/cu13");
        Run::ok(bench.command("cp").arg("-rs").arg(&real).arg("toolkit"));
        step(&mut compile(&bench, "--toolkit toolkit --arch sm_86"), "changed");
        let patch = "cd toolkit/nvvm/bin; cp cicc copy; echo >> copy; mv copy cicc";
        Run::ok(bench.command("sh").args(["-ec", patch]));
        step(&mut compile(&bench, "--toolkit toolkit --arch sm_86"), "cicc changed");

        fs::rename(bench.path("src/uses.cu"), bench.path("src/moved.cu")).unwrap();
        assert_recompiles(&mut compile(&bench, ""), "moved", "it is not in the cache");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_header_that_is_edited_during_a_build_is_not_cached_as_built() {
        let bench = project(&WHEELS_13);
        fs::remove_file(bench.path("src/alone.cu")).unwrap();
        let edit = format!(
            "[ ! -e {0} ] || case \"$*\" in *uses.cu*) rm {0}; echo '#define VALUE 2002' > second/value.h;; esac",
            bench.path("once").display()
        );
        executable(&bench, "editing-g++", &format!("g++ \"$@\" || exit; {edit}"));
        write(bench.path("once"), "");
        let mut command = compile(&bench, "");
        recompiled(command.env("CUDAHOSTCXX", bench.path("editing-g++")));
        assert_says(read(&bench, "out/uses.ptx"), "1001");
        recompiled(&mut command);
        assert_says(read(&bench, "out/uses.ptx"), "2002");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn macro_includes_moved_links_and_headers_made_meanwhile_are_seen() {
        let bench = project(&WHEELS_13);
        fs::remove_file(bench.path("src/alone.cu")).unwrap();
        write(
            bench.path("src/uses.cu"),
            "#define NAME \"value.h\"\n#include NAME\n#include <third.h>\n#line 1 \"absent.in\"\n__global__ void uses(int *out) { *out = VALUE + THIRD; }\n",
        );
        write(bench.path("v1/third.h"), "#define THIRD 10000\n");
        write(bench.path("v2/third.h"), "#define THIRD 20000\n");
        let point_at = |version| {
            Run::ok(Command::new("ln").args(["-sfn", version]).arg(bench.path("current")))
        };
        let gives = |value| {
            let mut command =
                compile(&bench, &format!("-- -isystem {}", bench.path("current").display()));
            recompiled(command.env("CUDASCOUT_LAUNCHER", bench.path("launcher")));
            assert_says(read(&bench, "out/uses.ptx"), value);
            command
        };
        executable(
            &bench,
            "launcher",
            "\"$@\" && { [ -e first/value.h ] || echo '#define VALUE 2' > first/value.h; }",
        );
        point_at("v1");
        gives("11001");
        gives("10002");
        point_at("v2");
        gives("20002");
        write(bench.path("src/value.h"), "#define VALUE 3\n");
        assert_eq!(recompiled(&mut gives("20003")).0, "");
        Run::ok(&mut compile(&bench, "--arch 90a;100 -I v1"));
        assert_says(read(&bench, "out/uses.ptx"), ".target sm_90\n");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_damaged_full_or_unwritable_cache_only_costs_time() {
        let bench = project(&WHEELS_13);
        write(bench.path("src/alone.cu"), "__global__ void alone() { int unused; }\n");
        for cached in ["alone uses", ""] {
            let (files, said) = recompiled(&mut compile(&bench, ""));
            assert_eq!(files, cached);
            assert_says(said, "variable \"unused\" was declared but never referenced");
        }
        let shell = |script: &str| {
            Run::ok(
                Command::new("sh").args(["-c", script]).current_dir(bench.path("data/kernels-v3")),
            )
        };
        shell("find . -type f -exec truncate -s -9 {} +");
        assert_recompiles(&mut compile(&bench, ""), "alone uses", "was damaged");

        let size = || Run::ok(&mut bench.cudascout("cache size")).parse::<u64>().unwrap();
        let limit = size();
        recompiled(compile(&bench, "-D MORE").env("CUDASCOUT_CACHE_SIZE", limit.to_string()));
        assert!((limit / 4..=limit).contains(&size()), "{} of {limit}", size());

        write(bench.path("a-file"), "");
        assert_eq!(
            recompiled(compile(&bench, "").env("CUDASCOUT_DIR", bench.path("a-file"))).0,
            "alone uses"
        );
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_failure_names_its_cause_and_leaves_no_output() {
        let bench = project(&WHEELS_13);
        let fails = |command: &mut Command, expected_text| {
            let failed = Run::of(command);
            assert_says(json(&failed)["error"]["message"].as_str().unwrap(), expected_text);
            assert_eq!(fs::read_dir(bench.path("out")).map_or(0, Iterator::count), 0);
        };
        fails(&mut compile(&bench, "--arch sm_50"), "does not support the architecture sm_50");
        fails(&mut compile(&bench, "--arch 100,100f"), "cannot build both sm_100 and sm_100f");
        executable(&bench, "killer", "kill -9 $$");
        fails(
            compile(&bench, "").env("CUDASCOUT_LAUNCHER", bench.path("killer")),
            "killed by signal: 9",
        );
        write(bench.path("src/zz.cu"), "__global__ void broken() { nonsense }\n");
        fails(
            &mut compile(&bench, "-j 1"),
            "zz.cu(1): error: identifier \"nonsense\" is undefined",
        );
        write(bench.path("src/zz$(id).cu"), "");
        fails(&mut compile(&bench, ""), "it has the character '$'");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_define_and_a_path_arrive_as_they_are_written() {
        let bench = Workbench::new(&[&WHEELS_13]);
        let text = r#""a,b $(id) `id` \\ \" 'é'""#;
        write(bench.path("my files, é/same.h"), "#include <string_view>\n");
        write(
            bench.path("my src/k 1.cu"),
            format!(
                "\u{feff}#include <same.h>\r\nstatic_assert(std::string_view(TEXT) == {text});\r\n"
            ),
        );
        let mut command = bench.cudascout("compile --emit obj --arch 80 -o out");
        command.arg("my src").args(["-I", "my files, é", "-D", &format!("TEXT={text}")]);
        assert_says(Run::ok(&mut command), "out/k 1.o");
        assert_eq!(recompiled(command.arg("--json")).0, "");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn each_kind_of_output_has_its_architectures_whatever_the_load() {
        let bench = Workbench::new(&[&WHEELS_13]);
        write(bench.path("src/a/k.cu"), "__global__ void a() {}\n");
        write(bench.path("src/b/k.cu"), "__global__ void b() {}\n");
        let build = |emit: &str, jobs: u32| {
            let mut command = bench.cudascout(&format!(
                "compile src --emit {emit} --arch 8.0;9.0+PTX -j {jobs} -o out{jobs}"
            ));
            Run::ok(command.env("CUDASCOUT_CACHE_SIZE", "0"))
                .replace(bench.path("").to_str().unwrap(), "")
        };
        assert_eq!(
            build("cubin", 2),
            "out2/a_k.sm_80.cubin\nout2/a_k.sm_90.cubin\nout2/b_k.sm_80.cubin\nout2/b_k.sm_90.cubin"
        );
        for (emit, file) in [("fatbin", "b_k.fatbin"), ("lib", "libkernels.a")] {
            let [alone, spread] = [1, 4].map(|jobs| {
                build(emit, jobs);
                fs::read(bench.path(&format!("out{jobs}/{file}"))).unwrap()
            });
            assert!(alone == spread, "{file} depends on the number of jobs");
            let listed = bench.shell(
                "",
                &format!("cuobjdump -lelf -lptx out4/{file} | grep -o 'sm_.*' | sort -u"),
            );
            assert_eq!(listed, "sm_80.cubin\nsm_90.cubin\nsm_90.ptx");
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn builds_that_run_at_once_or_are_killed_leave_a_sound_cache() {
        let bench = project(&WHEELS_13);
        let start = |index: u64| {
            let mut command = bench
                .cudascout(&format!("compile src --emit ptx --arch 80 -I second -o out{index}"));
            command.stdout(std::process::Stdio::null()).spawn().unwrap()
        };
        let mut builds: Vec<_> = (0..6).map(start).collect();
        for mut victim in builds.drain(..3) {
            std::thread::sleep(std::time::Duration::from_millis(700));
            victim.kill().unwrap();
            victim.wait().unwrap();
        }
        assert!(builds.into_iter().all(|mut build| build.wait().unwrap().success()));
        assert!(start(0).wait().unwrap().success());
        for index in [0, 3, 4, 5] {
            assert_says(read(&bench, &format!("out{index}/uses.ptx")), "1001");
        }
    }
}
