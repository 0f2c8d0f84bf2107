//! Inputs and machine faults for which a cache could easily give a different result than nvcc.

mod pip {
    use std::fs;
    use std::time::Duration;

    use cudascout_testkit::fixtures::WHEELS_13;
    use cudascout_testkit::{Run, assert_says, write};

    use crate::cache::oracle::{Nvcc, gencodes, with_fault};

    const KERNEL: &str = "__global__ void k(int *p) { *p = V; }\n";

    fn with_source(source: &str) -> Nvcc {
        let nvcc = Nvcc::new(&WHEELS_13);
        write(nvcc.bench.path("k.cu"), source);
        nvcc
    }

    /// Sets up `source` and a toolkit of symlinks in the folder `toolkit`, then runs `script`. In
    /// the script, `own FILE` replaces a symlink with a copy that can be edited.
    fn with_own_toolkit(source: &str, script: &str) -> Nvcc {
        let mut nvcc = with_source(source);
        let real = WHEELS_13.site_packages().join("nvidia/cu13");
        let own = "own() { cp -p toolkit/$1 copy; mv copy toolkit/$1; }";
        Run::ok(&mut nvcc.shell("", &format!("cp -rs {real:?} toolkit; {own}; {script}")));
        nvcc.path = nvcc.bench.path("toolkit/bin/nvcc");
        nvcc
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn an_output_that_was_cut_short_is_not_stored() {
        let nvcc = with_source(KERNEL);
        for (value, tool) in ["ptxas", "cicc", "fatbinary"].into_iter().enumerate() {
            let (fault, arguments) =
                (with_fault(&format!("short:{tool}")), format!("-c k.cu -DV={value}"));
            Run::of(&mut nvcc.wrapped("", &format!("{fault} nvcc {arguments}")));
            nvcc.assert_as_plain("", &arguments);
        }
        assert_eq!(nvcc.uncached(), ["incomplete-output"; 3]);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn an_edit_within_the_same_whole_second_is_seen() {
        let nvcc = with_source(&format!("#include \"v.h\"\n{KERNEL}"));
        let compile =
            format!("{} nvcc -ptx k.cu -o out; grep -o ' 100[0-9];' out", with_fault("seconds"));
        // Each round waits for the start of a second, so that both writes most likely get the same
        // timestamp.
        let round = format!(
            "until date +%N | grep -q ^0; do :; done
            for v in 1001 1002; do echo \"#define V $v\" > v.h; {compile}; done"
        );
        std::thread::sleep(Duration::from_secs(3));
        for _ in 0..3 {
            assert_eq!(Run::ok(&mut nvcc.wrapped("", &round)), " 1001;\n 1002;");
        }
        assert_eq!(nvcc.uncached(), ["file-changed"]);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn two_objects_of_a_source_with_no_external_symbol_link() {
        let nvcc = with_source("#ifdef ON\n__global__ void k() {}\n#endif\n");
        write(nvcc.bench.path("main.cu"), "int main() {}");
        let script =
            "for o in a b; do nvcc -dc k.cu -o k.o; mv k.o $o.o; done; nvcc -dc k.cu -DOTHER -o c.o
            \"$0\" -rdc=true main.cu a.o b.o c.o; ./a.out";
        Run::ok(&mut nvcc.wrapped("", script));
        assert_eq!(nvcc.uncached(), ["unique-module-id"]);
        assert_eq!([(); 2].map(|()| nvcc.work("", "-dc k.cu -DON")[0]), [0, 1]);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_header_that_appears_is_seen_however_it_is_probed() {
        let nvcc = with_source("");
        for (probe, is_cached) in [
            ("#if __has_include( \\\n\"opt.h\")", true),
            ("#define HAVE __has_include\n#if HAVE(\"opt.h\")", true),
            ("#if FROM_FLAG(\"opt.h\")", true),
            ("#define C(a, b) a##b\n#if C(__has_, include)(\"opt.h\")", false),
        ] {
            write(
                nvcc.bench.path("k.cu"),
                format!("{probe}\n#define V 2\n#else\n#define V 1\n#endif\n{KERNEL}"),
            );
            let hits = || nvcc.work("", "-ptx k.cu -DFROM_FLAG=__has_include")[0];
            assert_eq!([hits(), hits()], [0, u64::from(is_cached)], "{probe}");
            write(nvcc.bench.path("opt.h"), "");
            assert_eq!(hits(), 0);
            fs::remove_file(nvcc.bench.path("opt.h")).unwrap();
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn the_flags_that_a_wrapper_takes_from_a_variable_count() {
        let mut nvcc = with_source(KERNEL);
        let scripts = format!(
            "printf '#!/bin/sh\\nexec g++ $HOST_FLAGS \"$@\"' > cxx; printf '#!/bin/sh\\nexec %s $OWN_FLAGS \"$@\"' {:?} > nvcc; chmod +x cxx nvcc",
            nvcc.path
        );
        Run::ok(&mut nvcc.shell("", &scripts));
        for value in [1, 2, 1] {
            nvcc.assert_as_plain_after(
                &format!("export HOST_FLAGS=-DV={value}"),
                "",
                "-ptx k.cu -ccbin $PWD/cxx",
            );
        }
        nvcc.path = nvcc.bench.path("nvcc");
        for value in [1, 2, 1] {
            nvcc.assert_as_plain_after(&format!("export OWN_FLAGS=-DV={value}"), "", "-ptx k.cu");
        }
        assert_eq!(nvcc.stats()["hits"], 2);

        let coverage = "HOST_FLAGS=--coverage nvcc -c k.cu -DV=1 -ccbin $PWD/cxx; rm k.gcno";
        Run::ok(&mut nvcc.wrapped("", &format!("{coverage}; {coverage}")));
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_line_table_has_the_sources_present_size_and_time() {
        let nvcc = with_source(KERNEL);
        for edit in [":", "echo '// More.' >> k.cu", "touch -d '1 day ago' k.cu"] {
            Run::ok(&mut nvcc.shell("", edit));
            nvcc.assert_as_plain("", "-cubin -lineinfo -DV=1 k.cu");
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_header_that_only_the_last_host_compile_includes_counts() {
        let nvcc = with_own_toolkit(KERNEL, "own include/crt/host_runtime.h");
        for edit in [":", "echo 'int added;' >> toolkit/include/crt/host_runtime.h"] {
            Run::ok(&mut nvcc.shell("", edit));
            for flags in ["", "-g"] {
                assert_eq!(nvcc.work("", &format!("-c -DV=1 k.cu {flags}"))[0], 0);
            }
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_program_of_the_same_size_and_time_counts_as_another() {
        let copy_gcc = "mkdir -p gcc/bin gcc/lib; cp $(realpath $(command -v gcc)) gcc/bin/gcc; cp $(command -v as) gcc/bin
            cp -rs /usr/lib/gcc gcc/lib; ln -s /usr/include gcc; cc1plus=$(gcc/bin/gcc -print-prog-name=cc1plus)
            cp --remove-destination $(realpath $cc1plus) $cc1plus; ln -s $cc1plus cc1plus";
        let nvcc = with_own_toolkit(KERNEL, &format!("own bin/ptxas; {copy_gcc}"));
        // Each patch changes a string that the program copies into its output.
        let patches = [
            ("toolkit/bin/ptxas", "s/Cuda compilation tools/Cuda compilation Tools/g"),
            ("cc1plus", "s/GCC: /GCX: /g"),
            ("gcc/bin/as", "s/\\.shstrtab/.shstrtaX/g"),
        ];
        let compile = || nvcc.assert_as_plain_after("PATH=$PWD/gcc/bin:$PATH", "", "-c -DV=1 k.cu");
        std::thread::sleep(Duration::from_secs(3));
        compile();
        compile();
        for (program, patch) in patches {
            let in_place = format!(
                "cp -pL {program} old; LC_ALL=C sed '{patch}' old > {program}; touch -r old {program}; ! cmp -s old {program}"
            );
            Run::ok(&mut nvcc.shell("", &in_place));
            compile();
        }
        assert_eq!((&nvcc.stats()["hits"], &nvcc.stats()["misses"]), (&1.into(), &4.into()));
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn an_error_that_only_one_architectures_headers_have_is_not_hidden() {
        let nvcc =
            with_source("#define half2_storage 1\n#include <cuda_fp8.h>\n__global__ void k() {}\n");
        for gpus in [&[80][..], &[89], &[80, 89]] {
            nvcc.assert_as_plain("", &format!("-c k.cu{}", gencodes(gpus)));
        }
        assert_eq!(nvcc.stats()["misses"], 1);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn an_output_that_is_a_link_or_the_source_is_treated_as_nvcc_does() {
        let nvcc = with_source(KERNEL);
        let written = |compiler: &str, mode: &str, link: &str| {
            let script = format!(
                "echo old > other; rm -f out; {link} other out; {compiler} {mode} -DV=1 k.cu -o out; grep -c ^old other"
            );
            Run::of(&mut nvcc.wrapped("", &script)).stdout
        };
        for mode in ["-c", "-ptx"] {
            nvcc.assert_as_plain("", &format!("{mode} -DV=1 k.cu"));
            for link in ["ln -s", "ln"] {
                assert_eq!(
                    written("nvcc", mode, link),
                    written("\"$0\"", mode, link),
                    "{mode} {link}"
                );
            }
        }
        Run::of(&mut nvcc.wrapped("", "nvcc -c -DV=1 k.cu -o k.cu"));
        assert_eq!(nvcc.uncached(), ["linked-output", "special-output"]);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_file_that_a_variable_asks_for_is_always_written() {
        let nvcc = with_source(KERNEL);
        for name in ["DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES"] {
            Run::ok(&mut nvcc.wrapped(
                "",
                &format!("for _ in 1 2; do {name}=deps nvcc -ptx -DV=1 k.cu; rm deps; done"),
            ));
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn the_debug_information_of_an_uncached_call_has_nvccs_temporary_folder() {
        let nvcc = with_source(KERNEL);
        nvcc.assert_as_plain("", "-c -g -DV=1 -Xcompiler -fno-tree-sink k.cu");
        assert_eq!(nvcc.uncached().len(), 1);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn the_clock_is_never_served_from_the_cache() {
        let nvcc = with_source("#define C(a, b) a##b\n__device__ char day[] = C(__DA, TE__);");
        assert_eq!([(); 2].map(|()| nvcc.work("", "-ptx k.cu")), [[0, 1], [0, 0]]);
        assert_eq!(nvcc.uncached(), ["clock"]);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn on_a_terminal_messages_have_nvccs_colours_and_come_before_the_end() {
        let nvcc = with_source("__global__ void k() { int unused; } int f() {}\n");
        let shown = |line: &str| {
            let mut script = nvcc.bench.command("script");
            script
                .args(["-qec", line, "/dev/null"])
                .envs([("TERM", "xterm"), ("SHELL", "/bin/sh")]);
            Run::of(&mut script).stdout
        };
        let plain = format!("{:?} -c k.cu", nvcc.path);
        let (expected, wrapped) = (shown(&plain), format!("{} wrap {plain}", nvcc.cudascout));
        assert_says(&expected, "\x1b[01;35mwarning");
        nvcc.assert_as_plain("", "-c k.cu");
        assert_eq!([shown(&wrapped), shown(&wrapped)], [&*expected; 2]);
        nvcc.assert_as_plain("", "-c k.cu");
        assert_eq!(nvcc.stats()["hits"], 2);

        // cudascout is killed while ptxas hangs, so the warning shows only if it was printed early.
        let killer = "(until [ -s hung ]; do sleep 0.1; done; sleep 1; kill -9 $(cut -d' ' -f4 /proc/$(cat hung)/stat)) &";
        let fault = with_fault("hang:ptxas");
        assert_says(
            shown(&format!("{killer} {fault} HUNG=$PWD/hung {wrapped} -arch=sm_80")),
            "never referenced",
        );
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_signal_ends_the_running_tool_too() {
        let nvcc = with_source(KERNEL);
        for (signal, flags) in [("TERM", ""), ("TERM", "--keep"), ("KILL", "")] {
            let script = format!(
                "mkdir -p temporary; rm -f hung; {} HUNG=$PWD/hung TMPDIR=$PWD/temporary {} wrap \"$0\" -c -DV=1 k.cu {flags} &
                until [ -s hung ]; do sleep 0.05; done; kill -{signal} $!; wait $! || echo $?
                timeout 60 sh -c 'while grep -qs \"^State:.[RS]\" /proc/$(cat hung)/status; do sleep 0.05; done'; ls -A temporary",
                with_fault("hang:ptxas"),
                nvcc.cudascout
            );
            let printed = Run::ok(&mut nvcc.shell("", &script));
            assert!(
                if signal == "TERM" { printed == "143" } else { printed.starts_with("137") },
                "{printed}"
            );
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn many_paths_on_a_line_and_many_folders_with_computed_includes_are_cached() {
        let paths = "__FILE__,".repeat(1500);
        let includes = String::from_iter(
            (0..100).map(|n| format!("#define H{n} \"h{n}.h\"\n#include H{n}\n")),
        );
        let nvcc = with_source(&format!("{includes}const char *paths[] = {{{paths}}};"));
        for n in 0..100 {
            write(
                nvcc.bench.path(&format!("d{n}/h{n}.h")),
                format!("#define G{n} \"g{n}.h\"\n#include G{n}\n"),
            );
            write(nvcc.bench.path(&format!("d{n}/g{n}.h")), "");
        }
        let folders = String::from_iter((0..100).map(|n| format!(" -I$PWD/d{n}")));
        assert_eq!([(); 2].map(|()| nvcc.work("", &format!("-ptx $PWD/k.cu{folders}"))[0]), [0, 1]);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_flag_that_names_one_of_gccs_own_folders_is_not_taken_for_a_moved_one() {
        let nvcc = with_source(&format!("#include <v.h>\n{KERNEL}"));
        write(nvcc.bench.path("a/v.h"), "#define V 1");
        write(nvcc.bench.path("b/v.h"), "#define V 2");
        for first in ["/usr/include/c++/*/backward", "$PWD/a"] {
            nvcc.assert_as_plain("", &format!("-ptx k.cu -I$(ls -d {first} | tail -1) -I$PWD/b"));
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn quoting_hides_no_path_and_no_flag() {
        let nvcc = with_source(&format!("#include <v.h>\n{KERNEL}"));
        for value in [1, 2] {
            write(nvcc.bench.path(&format!("v {value}/v.h")), format!("#define V {value}"));
            let options = format!(
                "echo \"-I$PWD/v\\ {value} -MD -MF out.d -MT \\\"t {value}\\\"\" > options"
            );
            nvcc.assert_as_plain_after(&options, "", "-ptx k.cu -optf options");
        }
        let listing = r"nvcc -c k.cu '-Iv 1' '-Xcompiler=-Wa\,-al=k.lst'; rm k.lst";
        Run::ok(&mut nvcc.wrapped("", &format!("{listing}; {listing}")));
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_hard_link_that_becomes_a_copy_is_no_longer_passed_over_by_pragma_once() {
        let nvcc = with_source("#include \"a.h\"\n#include \"b.h\"");
        for change in [
            "printf '#pragma once\\nint a;' > a.h; touch -d yesterday a.h; ln a.h b.h",
            "rm b.h; cp a.h b.h",
        ] {
            Run::ok(&mut nvcc.shell("", change));
            nvcc.assert_as_plain("", "-ptx k.cu");
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn messages_about_generated_code_and_about_threads_are_nvccs() {
        let nvcc = with_source("[[deprecated]] __global__ void old() {}");
        for flags in ["-c", "-ptx", "-ptx -t2 -t4"] {
            nvcc.assert_as_plain("", &format!("k.cu {flags}"));
        }
        assert!(nvcc.uncached().is_empty());
    }
}
