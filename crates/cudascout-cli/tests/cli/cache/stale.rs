//! Checks changes to a compile's inputs that its list of headers does not show.

mod pip {
    use cudascout_testkit::fixtures::WHEELS_13;
    use cudascout_testkit::{Run, assert_says, write};

    use crate::support::Workbench;

    /// Shell functions for the test scripts. `compile` compiles `k.cu` and prints the kernel's
    /// value, and `put FILE TEXT` writes a file.
    const TOOLS: &str = r##"
        compile() { cudascout compile k.cu --emit ptx --arch 80 -o out "$@" >/dev/null; grep -o ' 100[0-9];' out/k.ptx; }
        put() { mkdir -p "$(dirname "$1")"; printf '%s\n' "$2" > "$1"; chmod +x "$1"; }
        put k.cu '__global__ void k(int *p) { *p = V; }'
        include() { sed -i "1i #include \"${1//\\/\\\\}\"" k.cu; }
        meanwhile() {
            put cxx "#!/bin/sh
                g++ \"\$@\" || exit
                case \$* in *k.cu*) [ -e done ] || { touch done; $1; };; esac"
            export NVCC_CCBIN=$PWD/cxx
        }
    "##;

    fn shell(script: &str) -> Run {
        let bench = Workbench::new(&[&WHEELS_13]);
        write(bench.path("script"), format!("{TOOLS}\n{script}"));
        Run::of(&mut bench.pasted(". ./script", "--version"))
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn each_is_seen() {
        for script in [
            "c() { compile -- --options-file $PWD/job@2/o=1; }; put job@2/o=1 -DV=1001; c; put job@2/o=1 -DV=1002; c",
            "c() { compile -- -optf o; }; put o '--options-file p'; put p -DV=1001; c; put p -DV=1002; c",
            "c() { compile -- -Xcompiler '-O2 @o -Wall'; }; put o -DV=1001; c; put o -DV=1002; c",
            "c() { compile -I b -- -include h.h; }; put b/h.h '#define V 1001'; c; put h.h '#define V 1002'; c",
            r##"for v in 1001 1002; do put $v/cxx "#!/bin/sh
                exec g++ -DV=$v \"\$@\""; PATH=$PWD/$v:$PATH compile -- -ccbin cxx; done"##,
            "include h.h; for v in 1001 1002; do put h.h \"#define V $v\"; compile -- -w -Xcompiler -P; done",
            r##"include 'a\b.h'; for v in 1001 1002; do put 'a\b.h' "#define V $v"; compile; done"##,
            "include 'a\tb.h'; for v in 1001 1002; do put 'a\tb.h' \"#define V $v\"; compile; done",
            r#"put k.cu 'asm(".incbin \"data\"");'; for v in 1001 1002; do put data " $v;"
                cudascout compile k.cu --emit obj --arch 80 -o out >/dev/null; grep -ao ' 100[0-9];' out/k.o; done"#,
            "put 1 '#define V 1001'; put 2 '#define V 1002'; ln -s 1 h.h; include h.h; meanwhile 'ln -sf 2 h.h'; compile; compile",
            "put a/h.h '#define V 1001'; put b/h.h '#define V 1002'; include a/h.h; meanwhile 'mv a c; mv b a'; compile; compile",
            "put a/h.h '#define V 1001'; put b/h.h '#define V 1002'; include h.h; meanwhile 'rm a/h.h'; compile -Ia -Ib; compile -Ia -Ib",
        ] {
            let Run { stderr, .. } = shell(script);
            assert_eq!(stderr, " 1001;\n 1002;\n", "{script}");
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn compile_takes_any_source_and_destroys_no_file() {
        let run = shell(
            "put out/.partial-download/mine 1
            flock out cudascout compile k.cu --emit ptx --arch 80 -D V=1 -o out; test -e out/.partial-download/mine
            cudascout compile out/k.ptx --emit cubin --arch 80 -o out; test -s out/k.sm_80.cubin
            cp k.cu K.CU; cudascout compile K.CU --emit ptx --arch 80 -D V=1 -o out
            TARGET=x86_64-unknown-linux-gnu CXX='g++ --sysroot /' compile -D V=1002
            cp k.cu j.ptx; cudascout compile j.ptx --emit ptx -o . -- -x cu || cmp k.cu j.ptx",
        );
        assert_eq!(run.status, Some(0), "{run:?}");
        assert_says(run.stderr, "j.ptx is a source, and would be overwritten");
    }
}
