//! Caching C and C++ files that are compiled with gcc and clang.

use std::fs;

use cudascout_testkit::fixtures::{self, WHEELS_13};
use cudascout_testkit::{Run, write};

use super::oracle::Nvcc;

fn hits(compiler: &Nvcc) -> u64 {
    compiler.stats()["hits"].as_u64().unwrap()
}

fn side_files_and_precompiled_headers(compiler: &Nvcc) {
    write(compiler.bench.path("k.cpp"), "#include \"h.h\"\nint f() { return V; }");
    write(compiler.bench.path("h.h"), "#define V 1");
    for (flags, side_file) in
        [("-MD -MP -MQ '$a b'", "k.d"), ("-MMD -MT ./k.o", "k.d"), ("-g -gsplit-dwarf", "k.dwo")]
    {
        let script = format!(
            "\"$0\" -c k.cpp {flags}; mv k.o plain.o; mv {side_file} plain
            for call in 1 2; do nvcc -c k.cpp {flags}; cmp k.o plain.o; cmp {side_file} plain; rm k.o {side_file}; done"
        );
        let before = hits(compiler);
        Run::ok(&mut compiler.wrapped("", &script));
        assert_eq!(hits(compiler), before + 1, "{flags}");
    }
    for _ in 0..2 {
        Run::ok(&mut compiler.wrapped("", "nvcc -c k.cpp --coverage; rm k.gcno"));
    }

    // The output is not `/dev/stdout`, since ld removes its output first, and as root it would
    // remove that symlink.
    let streams = "nvcc -c k.cpp -include <(echo 'int piped;'); nm k.o | grep -q piped
        nvcc -shared k.cpp -o /proc/self/fd/1 > k.so; nm k.so | grep -q _Z1fv";
    Run::ok(&mut compiler.wrapped("", streams));
    for output in ["one.o", "two.o"] {
        let call = format!("-c k.cpp -g -grecord-gcc-switches -o {output}");
        Run::ok(&mut compiler.wrapped(
            "",
            &format!("nvcc {call}; mv {output} ours; \"$0\" {call}; cmp ours {output}"),
        ));
    }

    // The precompiled header defines `V` differently from `h.h`, so the output shows which one was
    // used.
    write(compiler.bench.path("h.h"), "#ifndef V\n#define V 1\n#endif");
    write(compiler.bench.path("other.h"), "#define V 2");
    compiler.assert_as_plain("", "-c k.cpp -include h.h");
    Run::ok(&mut compiler.wrapped("", "nvcc -c -x c++-header other.h -o h.h.gch"));
    compiler.assert_as_plain("", "-c k.cpp -include h.h");
    assert_eq!(
        compiler.uncached(),
        ["special-output", "unknown-flag", "precompiled-header", "language"]
    );
}

#[test]
fn gcc_leaves_the_same_files() {
    side_files_and_precompiled_headers(&Nvcc::host("g++"));
}

#[test]
fn the_driver_decides_the_language_of_a_c_file() {
    for (driver, variable) in [("gcc", "C_INCLUDE_PATH"), ("g++", "CPLUS_INCLUDE_PATH")] {
        let compiler = Nvcc::host(driver);
        write(compiler.bench.path("k.c"), "#include <v.h>\nint f(void) { return V; }");
        for (folder, value) in [("late", 1), ("early", 2)] {
            write(compiler.bench.path(folder).join("v.h"), format!("#define V {value}"));
            compiler.assert_as_plain_after(&format!("export {variable}=early:late"), "", "-c k.c");
        }
        assert_eq!(compiler.stats()["misses"], 2);
    }
}

/// gcc treats two identical `#pragma once` headers as one file if their modification times agree.
/// PyTorch has eleven such headers.
#[test]
fn equal_headers_with_pragma_once_hit_while_their_times_agree_as_before() {
    let compiler = Nvcc::host("g++");
    write(
        compiler.bench.path("k.cpp"),
        "#include \"a.h\"\n#include \"b.h\"\nint count = __COUNTER__;",
    );
    for name in ["a.h", "b.h"] {
        write(compiler.bench.path(name), "#pragma once\nstatic_assert(__COUNTER__ >= 0);");
    }
    for (a, b, expected) in [(1, 1, 0), (2, 2, 1), (2, 3, 1), (4, 5, 2)] {
        compiler.assert_as_plain_after(
            &format!("touch -d @{a} a.h; touch -d @{b} b.h"),
            "",
            "-c k.cpp",
        );
        assert_eq!(hits(&compiler), expected);
    }
}

#[test]
fn an_error_is_the_compilers_own_and_is_not_counted() {
    let compiler = Nvcc::host("g++");
    for code in ["#include <gone.h>", "int f() { return nothing; }"] {
        write(compiler.bench.path("k.cpp"), code);
        compiler.assert_as_plain("", "-c k.cpp -MD -MF out.d");
    }
    assert_eq!((compiler.uncached().len(), &compiler.stats()["misses"]), (0, &0.into()));
}

/// A script for each build system that compiles one C file and one C++ file, and runs the program.
const BUILDS: [(&str, &str); 4] = [
    ("cmake", "cmake -G Ninja -B out >&2; ninja -C out >&2; out/app"),
    ("meson", "meson setup out >&2; ninja -C out >&2; out/app"),
    ("make", "make -s; ./app"),
    ("named", "make -s; ./app"),
];

fn checkout(nvcc: &Nvcc, folder: &str) {
    for (name, text) in [
        (
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.24)\nproject(app C CXX)\nadd_executable(app main.cpp place.c)",
        ),
        ("meson.build", "project('app', 'c', 'cpp')\nexecutable('app', 'main.cpp', 'place.c')"),
        ("Makefile", "app: main.o place.o\n\t$(CXX) -o $@ $^"),
        (
            "main.cpp",
            "#include <cstdio>\nextern \"C\" const char *place();\nint main() { puts(place()); }",
        ),
        ("place.c", "const char *place(void) { return __FILE__; }"),
    ] {
        write(nvcc.bench.path(folder).join(name), text);
    }
}

mod pip {
    use super::*;

    #[test]
    #[ignore = "fetches wheels"]
    fn each_build_system_hits_in_another_checkout_and_builds_on_without_the_option() {
        let nvcc = Nvcc::new(&WHEELS_13);
        for (name, script) in BUILDS {
            for which in ["first", "second"] {
                let folder = format!("{which}-{name}");
                checkout(&nvcc, &folder);
                let mut run = nvcc.bench.cudascout("run --portable -- bash -ec");
                let tools = fixtures::BUILD_TOOLS.prefix().join("bin");
                run.arg(format!("PATH=$PATH:{tools:?}; {script}"))
                    .current_dir(nvcc.bench.path(&folder));
                let own = [("CC", "/usr/bin/gcc -O1"), ("CXX", "/usr/bin/g++ -O1")];
                let built = Run::of(
                    run.env("CUDASCOUT_EXPLAIN", "1")
                        .envs(own.into_iter().filter(|_| name == "named")),
                );
                assert!(
                    built.stdout.trim().ends_with("place.c")
                        && !built.stderr.contains("bypassed the cache"),
                    "{built:?}"
                );
                for source in ["main.cpp", "place.c"] {
                    assert_eq!(
                        built.stderr.contains(&format!("{source}: ")),
                        which == "first",
                        "{built:?}"
                    );
                }
            }
        }

        let (ninja, before) = (fixtures::BUILD_TOOLS.prefix().join("bin/ninja"), nvcc.stats());
        for folder in ["second-cmake", "second-meson"] {
            let script = format!("touch *.c *.cpp; {ninja:?} -C out >&2; out/app");
            assert!(Run::ok(&mut nvcc.shell(folder, &script)).ends_with("place.c"));
        }
        assert_eq!(nvcc.stats(), before);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_stand_in_hides_no_compiler_that_comes_before_its_own() {
        let nvcc = Nvcc::new(&WHEELS_13);
        let script =
            "mkdir late; printf '#!/bin/sh\\necho mine' > late/gcc; chmod +x late/gcc; gcc";
        let mut run = nvcc.bench.cudascout("run --cache -- sh -ec");
        assert_eq!(Run::ok(run.arg(script).env("PATH", "late:/usr/bin")), "mine");
    }
}

mod full {
    use super::*;

    #[test]
    #[ignore = "needs clang"]
    fn clang_leaves_the_same_files() {
        side_files_and_precompiled_headers(&Nvcc::host("clang++-19"));
    }

    #[test]
    #[ignore = "fetches wheels, and needs clang"]
    fn cmake_can_scan_for_modules_with_a_stand_in_for_clang() {
        let nvcc = Nvcc::new(&WHEELS_13);
        checkout(&nvcc, "app");
        let project = "cmake_minimum_required(VERSION 3.28)\nset(CMAKE_CXX_STANDARD 20)\n\
            project(app C CXX)\nadd_executable(app main.cpp place.c)";
        write(nvcc.bench.path("app/CMakeLists.txt"), project);
        let script = "cd app; CXX=clang++-19 cmake -G Ninja -B out >&2; ninja -C out >&2; ls out/*/app.dir/*.ddi";
        assert!(nvcc.bench.shell("--cache", script).ends_with("main.cpp.o.ddi"));
    }

    #[test]
    #[ignore = "fetches conda packages"]
    fn ccache_under_the_name_of_gcc_does_not_start_the_stand_in_again() {
        let nvcc = Nvcc::new(&WHEELS_13);
        let links = nvcc.bench.path("links");
        fs::create_dir(&links).unwrap();
        std::os::unix::fs::symlink(fixtures::CCACHE.prefix().join("bin/ccache"), links.join("gcc"))
            .unwrap();
        let script = "gcc -c version.c; timeout 60 env -u CUDASCOUT_WRAPPER gcc -c version.c -O1";
        let mut run = nvcc.bench.cudascout("run --cache -- sh -ec");
        run.arg(script).env("PATH", format!("{}:/usr/bin", links.display()));
        Run::ok(run.env("CCACHE_DIR", nvcc.bench.path("ccache")));
    }

    #[test]
    #[ignore = "fetches conda packages"]
    fn ccache_in_front_keeps_the_modes_apart_and_sees_a_new_compiler() {
        let nvcc = Nvcc::new(&WHEELS_13);
        checkout(&nvcc, "app");
        let (ccache, compiler) =
            (fixtures::CCACHE.prefix().join("bin/ccache"), nvcc.bench.path("bin/cc"));
        let place = |options: &str| {
            let mut run = nvcc.bench.cudascout(&format!("run {options} -- bash -ec"));
            run.arg("$CC -c $PWD/place.c; strings place.o | grep -e place.c -e upgraded | head -1");
            run.env("CC", format!("{} {}", ccache.display(), compiler.display()));
            Run::ok(
                run.env("CCACHE_DIR", nvcc.bench.path("ccache"))
                    .current_dir(nvcc.bench.path("app")),
            )
        };
        write(&compiler, "#!/bin/sh\nexec /usr/bin/gcc \"$@\"");
        fs::set_permissions(&compiler, fs::metadata("/bin/sh").unwrap().permissions()).unwrap();
        assert_eq!(place("--portable"), "/cudascout/project/place.c");
        assert_eq!(place("--cache"), nvcc.bench.path("app/place.c").display().to_string());
        write(&compiler, "#!/bin/sh\nexec /usr/bin/gcc \"$@\" -w -D__FILE__='\"upgraded\"'");
        assert_eq!(place("--cache"), "upgraded");
    }
}
