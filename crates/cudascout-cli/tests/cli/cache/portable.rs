//! `--portable`: fixed names for the project, the Python environment and the toolkit.

use std::fs;

use cudascout_testkit::fixtures::{self, Fixture};
use cudascout_testkit::{Run, assert_says, write};

use super::oracle::Nvcc;

/// A source that puts a path into the output in every possible way, from the files of the project,
/// a Python environment and the toolkit.
const SOURCE: &str = r#"#include <cassert>
#include <library.h>
#define HEADER <own.h>
#include HEADER
constexpr unsigned hash(const char *s) { return *s ? *s + 31 * hash(s + 1) : 0; }
constexpr unsigned here = hash(__FILE__);
const char *place(int which) { return which > 1 ? __builtin_FILE() : which ? library() : own(); }
#ifdef __CUDACC__
#include <cuda_fp8.h>
namespace { __global__ void k(unsigned *p) { assert(p); *p = here + max(p[1], p[2]); } }
void launch() { k<<<1, 1>>>(0); }
#endif
"#;

/// Writes a test project in `folder`, with a Python environment beside it in `FOLDER-env`.
fn checkout(nvcc: &Nvcc, folder: &str) {
    let file = |name: &str, text: &str| write(nvcc.bench.path(&format!("{folder}{name}")), text);
    file("/.git", "");
    file("/build/CMakeCache.txt", "");
    file("/k.cu", SOURCE);
    file("/k.cpp", SOURCE);
    file("/include/own.h", "inline const char *own() { return __FILE__; }");
    file("-env/pyvenv.cfg", "");
    file("-env/include/library.h", "inline const char *library() { return __FILE__; }");
}

/// Runs a script in a checkout's build folder, where `$P` is the checkout and `$I` has its include
/// flags.
fn build(nvcc: &Nvcc, folder: &str, script: &str) -> Run {
    let script = format!("P=${{PWD%/build}}; I=\"-I$P/include -isystem $P-env/include\"; {script}");
    let mut run = nvcc.bench.cudascout("run --portable -- bash -ec");
    let run = Run::of(run.arg(&script).current_dir(nvcc.bench.path(folder).join("build")));
    assert_eq!(run.status, Some(0), "{script}\n{}{}", run.stdout, run.stderr);
    run
}

fn two_checkouts_give_the_same_bytes(fixture: &'static Fixture, calls: &[&str]) {
    let nvcc = Nvcc::new(fixture);
    let folders = ["first", "a/longer/path", "uncached"];
    folders.iter().for_each(|folder| checkout(&nvcc, folder));
    for (done, call) in calls.iter().enumerate() {
        let settings = ["", "CUDASCOUT_VERIFY=1", "CUDASCOUT_CACHE_SIZE=0"];
        let outputs = Vec::from_iter(folders.iter().zip(settings).map(|(folder, setting)| {
            build(&nvcc, folder, &format!("{setting} {call} $I -o out"));
            fs::read(nvcc.bench.path(folder).join("build/out")).unwrap()
        }));
        assert_eq!(nvcc.stats()["hits"], done + 1, "{call}");
        assert!(outputs.iter().all(|output| *output == outputs[0]), "{call}");
        let (text, real) = (String::from_utf8_lossy(&outputs[0]), nvcc.bench.path(""));
        assert!(
            text.contains("/cudascout/python/") && !text.contains(real.to_str().unwrap()),
            "{call}"
        );
    }
}

mod pip {
    use fixtures::WHEELS_13;

    use super::*;

    #[test]
    #[ignore = "fetches wheels"]
    fn two_checkouts_give_the_same_bytes_and_hit() {
        two_checkouts_give_the_same_bytes(
            &WHEELS_13,
            &[
                "nvcc -c $P/k.cu -lineinfo",
                "nvcc -dc ../k.cu -g -G",
                "nvcc -dc -dlto $P/k.cu",
                "nvcc -c $P/k.cpp -g",
                "c++ -c $P/k.cpp -g -O2",
                "c++ -c ../k.cpp -g -gsplit-dwarf -DUNUSED",
            ],
        );
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn another_environment_with_the_same_toolkit_hits() {
        let nvcc = Nvcc::new(&WHEELS_13);
        checkout(&nvcc, "app");
        WHEELS_13.copy_into(&nvcc.bench.path("app/.venv"));
        write(nvcc.bench.path("app/k.cpp"), "#include <cuda_runtime.h>\nint k = CUDART_VERSION;");
        let script =
            "F=\"-c -g -I$CUDA_HOME/include -I$VIRTUAL_ENV/include -Iinclude -I../app-env/include\"
            c++ $F k.cpp; nvcc $F -lineinfo k.cu";
        for environment in [WHEELS_13.prefix(), nvcc.bench.path("app/.venv")] {
            let mut run = nvcc.bench.cudascout("run --portable -- sh -ec");
            Run::ok(
                run.arg(script).env("VIRTUAL_ENV", environment).current_dir(nvcc.bench.path("app")),
            );
        }
        assert_eq!(nvcc.stats()["hits"], 2);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn equal_headers_of_an_environment_count_as_one_whatever_their_times() {
        let nvcc = Nvcc::new(&WHEELS_13);
        // The modification times of the three identical headers, in seconds. Each one that gcc
        // reads increments `__COUNTER__`.
        let installs = [("apart", [1, 2, 2]), ("together", [1, 1, 1]), ("uncached", [3, 3, 4])];
        for (folder, times) in installs {
            checkout(&nvcc, folder);
            for (name, time) in ["a", "b", "c"].iter().zip(times) {
                let header = nvcc.bench.path(&format!("{folder}-env/include/{name}/twin.h"));
                write(&header, "#pragma once\nstatic_assert(__COUNTER__ >= 0, \"\");\n");
                Run::ok(
                    std::process::Command::new("touch").arg(format!("--date=@{time}")).arg(header),
                );
            }
            let source = "#include <a/twin.h>\n#include <b/twin.h>\n#include <c/twin.h>\nstatic_assert(__COUNTER__ == 1, \"\");";
            ["k.cu", "k.cpp"]
                .iter()
                .for_each(|name| write(nvcc.bench.path(folder).join(name), source));
        }
        let script = "nvcc -c $P/k.cu $I -MD -o gpu.o; c++ -c $P/k.cpp $I -g -MD -o cpu.o";
        let settings = ["", "", "export CUDASCOUT_CACHE_SIZE=0;"];
        let outputs =
            Vec::from_iter(installs.iter().zip(settings).map(|((folder, _), setting)| {
                build(&nvcc, folder, &format!("{setting} {script}"));
                ["gpu.o", "cpu.o"]
                    .map(|name| fs::read(nvcc.bench.path(folder).join("build").join(name)).unwrap())
            }));
        assert_eq!(nvcc.stats()["hits"], 2);
        assert!(outputs.iter().all(|output| *output == outputs[0]));

        // Identical headers that each include a file from their own folder are different code.
        for (name, time) in [("a", 1), ("b", 2)] {
            let folder = nvcc.bench.path(&format!("apart-env/include/{name}"));
            write(folder.join("api.h"), "#pragma once\n#include \"own.h\"");
            write(folder.join("own.h"), format!("int {name};"));
            Run::ok(
                std::process::Command::new("touch")
                    .arg(format!("--date=@{time}"))
                    .arg(folder.join("api.h")),
            );
        }
        write(
            nvcc.bench.path("apart/k.cpp"),
            "#include <a/api.h>\n#include <b/api.h>\nint sum = a + b;",
        );
        build(&nvcc, "apart", "c++ -c $P/k.cpp $I");

        // A header in quotes may be found beside the file that includes it, so its modification
        // time still matters.
        for (folder, _) in installs {
            write(
                nvcc.bench.path(folder).join("k.cpp"),
                "#include <a/both.h>\nint n = __COUNTER__;",
            );
            write(
                nvcc.bench.path(&format!("{folder}-env/include/a/both.h")),
                "#include \"twin.h\"\n#include \"../b/twin.h\"",
            );
            build(&nvcc, folder, "CUDASCOUT_VERIFY=1 c++ -c $P/k.cpp $I -MD");
        }
        assert_eq!(nvcc.stats()["hits"], 3);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn diagnostics_and_dependency_files_name_the_real_files() {
        let nvcc = Nvcc::new(&WHEELS_13);
        for folder in ["first", "second"] {
            checkout(&nvcc, folder);
            let code =
                "#include <own.h>\nint on_host(int spare) { int unused; return 1; } // A remark.\n";
            write(nvcc.bench.path(folder).join("w.cu"), code);
            for call in ["nvcc -c $P/w.cu -Xcompiler -Wall,-Wextra", "c++ -c -x c++ $P/w.cu -Wall"]
            {
                let script =
                    |before| format!("{before} {call} $I -MD -MF w.d; tr -s ' \\\\\\n' ' ' < w.d");
                let [ours, plain] =
                    ["", "CUDASCOUT_CACHE=0"].map(|before| build(&nvcc, folder, &script(before)));
                assert_eq!(ours.stderr, plain.stderr);
                assert_says(ours.stderr, &format!("{folder}/w.cu"));
                assert_says(&ours.stdout, &format!("{folder}/include/own.h"));
                assert!(!ours.stdout.contains(" /cudascout/"));
            }
        }
        assert_eq!(nvcc.stats()["hits"], 2);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_path_in_a_macro_or_in_a_file_stays_and_misses() {
        let nvcc = Nvcc::new(&WHEELS_13);
        for (code, flags) in [
            ("const char *f() { return WHERE; }", r#"-DWHERE=\"$P/data\""#),
            ("const char *f() { return \"$P/data\"; }", ""),
            ("const char *f() { return R\"(\n# 1 \"$P/data\"\n)\"; }", ""),
        ] {
            for folder in ["first", "second"] {
                checkout(&nvcc, folder);
                let root = nvcc.bench.path(folder).display().to_string();
                write(format!("{root}/d.cu"), code.replace("$P", &root));
                for compiler in ["nvcc", "c++ -x c++"] {
                    build(
                        &nvcc,
                        folder,
                        &format!("{compiler} -c $P/d.cu {flags}; grep -q $P/data d.o"),
                    );
                }
            }
        }
        assert_eq!(nvcc.stats()["hits"], 0);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn the_project_file_asks_for_it_and_a_call_that_cannot_have_it_is_named() {
        let nvcc = Nvcc::new(&WHEELS_13);
        checkout(&nvcc, "repo");
        write(nvcc.bench.path("repo/app/cudascout.toml"), "portable = true");
        write(nvcc.bench.path("repo/app/p.cu"), "const char *place = __FILE__;");
        let script =
            "c++ -x c++ -c $PWD/p.cu; strings p.o | grep /p.cu; nvcc -ptx -src-in-ptx p.cu";
        let run = Run::of(
            nvcc.bench
                .cudascout("run -- sh -ec")
                .arg(script)
                .current_dir(nvcc.bench.path("repo/app")),
        );
        assert_eq!(run.stdout.trim(), "/cudascout/project/p.cu");
        assert_says(run.stderr, "p.cu could not be made portable: with `-src-in-ptx`");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_file_that_opens_itself_by_its_name_is_left_to_the_plain_compiler() {
        let nvcc = Nvcc::new(&WHEELS_13);
        checkout(&nvcc, "app");
        for code in [
            "#ifndef AGAIN\n#define AGAIN\n#include __FILE__\n#else\nint found;\n#endif",
            "#if __has_include(__FILE__)\nint found;\n#endif",
            r#"int found; asm(".data\n.incbin \"" __FILE__ "\"\n.text");"#,
        ] {
            write(nvcc.bench.path("app/s.cu"), code);
            for compiler in ["nvcc", "c++ -x c++"] {
                let run =
                    build(&nvcc, "app", &format!("{compiler} -c $P/s.cu; nm s.o | grep -q found"));
                assert_says(run.stderr, "s.cu bypassed the cache");
            }
        }
    }
}

mod full {
    use super::*;

    #[test]
    #[ignore = "fetches conda packages, and needs clang"]
    fn on_12_4_and_with_clang() {
        let calls = ["nvcc -c ../k.cu -g -lineinfo", "clang++-19 -c $P/k.cpp -g"];
        two_checkouts_give_the_same_bytes(&fixtures::CONDA_12_4, &calls);
    }

    #[test]
    #[ignore = "needs clang"]
    fn a_builds_own_prefix_map_wins() {
        for name in ["g++", "clang++-19"] {
            let compiler = Nvcc { is_portable: true, ..Nvcc::host(name) };
            write(compiler.bench.path("k.cpp"), "const char *place = __FILE__;");
            let call = "-c -g -gno-record-gcc-switches -ffile-prefix-map=$PWD=/mine $PWD/k.cpp";
            Run::ok(
                &mut compiler.wrapped(
                    "",
                    &format!("nvcc {call}; \"$0\" {call} -o plain.o; cmp k.o plain.o"),
                ),
            );
        }
    }

    /// A script that bind-mounts the project, its Python environment and the toolkit at their fixed
    /// names under `/cudascout`, and runs `$CALL` there.
    const IN_FIXED_FOLDERS: &str = r#"
        mkdir -p root; mount -t tmpfs none root
        for entry in /*; do
            if [ -L $entry ]; then cp -P $entry root; elif [ -d $entry ]; then mkdir root$entry; mount --rbind $entry root$entry; fi
        done
        for pair in project:$P python:$P-env cuda:${CUDA_HOME%-cached}; do
            mkdir -p root/cudascout/${pair%%:*}; mount --bind ${pair#*:} root/cudascout/${pair%%:*}
        done
        export P=/cudascout/project I='-I/cudascout/project/include -isystem /cudascout/python/include'
        export PATH=/cudascout/cuda/bin:/usr/bin:/usr/sbin; unset CPATH CPLUS_INCLUDE_PATH
        chroot root sh -c "cd $P/build; $CALL -o plain"
    "#;

    #[test]
    #[ignore = "fetches wheels, and needs user namespaces"]
    fn the_result_is_that_of_the_plain_compiler_in_folders_of_the_fixed_names() {
        let nvcc = Nvcc::new(&fixtures::WHEELS_13);
        checkout(&nvcc, "app");
        // Without `max`, no toolkit header is in the debug line table, so only the project's source
        // needs its time set to the fixed value.
        write(nvcc.bench.path("app/k.cu"), SOURCE.replace("max(p[1], p[2])", "p[1]"));
        write(nvcc.bench.path("app/build/fixed.sh"), IN_FIXED_FOLDERS);
        for (call, listing) in [
            ("nvcc -fatbin -lineinfo $P/k.cu $I", "cat"),
            ("nvcc -ptx -lineinfo ../k.cu $I", "cat"),
            // An object also has the name of one of nvcc's temporary files.
            ("nvcc -c -lineinfo $P/k.cu $I", "objdump --full-contents --reloc"),
            ("c++ -c -g $P/k.cpp $I -fno-canonical-system-headers -gno-record-gcc-switches", "cat"),
        ] {
            let compare = format!(
                "touch -d @1 ../k.cu; CALL='{call}' P=$P unshare -Urm bash -e fixed.sh; touch ../k.cu; {call} -o ours
                for own in ours plain; do cp $own out; {listing} out > $own.listed; done; diff ours.listed plain.listed"
            );
            build(&nvcc, "app", &compare);
        }
    }
}
