//! Checks when the cache hits after the sources or the toolkit have moved to another folder.

mod pip {
    use cudascout_testkit::fixtures::WHEELS_13;
    use cudascout_testkit::{Run, write};

    use crate::cache::oracle::Nvcc;

    #[test]
    #[ignore = "fetches wheels"]
    fn another_folder_hits_unless_its_path_can_reach_the_output() {
        let nvcc = Nvcc::new(&WHEELS_13);
        for (name, code, flags, hits) in [
            ("plain", "int f() { return V; }", "-c", 1),
            (
                "mapped",
                "const char *f() { return __FILE__; }",
                "-c -Xcompiler -ffile-prefix-map=$PWD=.",
                1,
            ),
            (
                "half_mapped",
                "const char *f() { return __FILE__; }",
                "-c -Xcompiler -ffile-prefix-map=${PWD%/*}/fir=",
                0,
            ),
            (
                "literal",
                "__global__ void f(char *p) { *p = __FILE__[sizeof __FILE__ - 16]; }",
                "-ptx",
                0,
            ),
            ("builtin", "const char *f() { return __builtin_FILE(); }", "-c", 0),
            ("warning", "int f() { int unused; return V; }", "-ptx", 0),
            (
                "private",
                "namespace { __global__ void f() {} } void g() { f<<<1, 1>>>(); }",
                "-ptx",
                0,
            ),
            ("private_on_host", "namespace { int f() { return 1; } } int (*g)() = f;", "-c", 0),
            ("lines", "", "-cubin -lineinfo", 0),
            ("debug", "", "-c -g", 0),
        ] {
            let [_, second] = ["first", "other"].map(|folder| {
                let kernel = format!("__global__ void {name}(int *p) {{ *p = V; }}");
                write(
                    nvcc.bench.path(&format!("{folder}/{name}.cu")),
                    format!("#include <v.h>\n{kernel}\n{code}"),
                );
                write(nvcc.bench.path(&format!("{folder}-env/v.h")), "#define V 5");
                nvcc.work(folder, &format!("$PWD/{name}.cu -I$PWD-env -MD -MP -MF out.d {flags}"))
            });
            assert_eq!(second[0], hits, "{name}");
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_header_that_is_named_by_its_absolute_path_does_not_move() {
        let nvcc = Nvcc::new(&WHEELS_13);
        let source = format!(
            "#include {:?}\n__global__ void k(int *p) {{ *p = V; }}",
            nvcc.bench.path("first/v.h")
        );
        for (folder, value) in [("first", 1), ("other", 2)] {
            write(nvcc.bench.path(&format!("{folder}/k.cu")), &source);
            write(nvcc.bench.path("other/v.h"), "#define V 1");
            write(nvcc.bench.path("first/v.h"), format!("#define V {value}"));
            nvcc.assert_as_plain(folder, "-ptx $PWD/k.cu");
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_toolkit_that_is_restored_in_its_place_or_elsewhere_hits() {
        let nvcc = Nvcc::new(&WHEELS_13);
        let real = WHEELS_13.site_packages().join("nvidia/cu13");
        Run::ok(&mut nvcc.shell(
            "",
            &format!("tar -C {real:?} -cf cuda.tar bin nvvm include lib/libcudart.so.13"),
        ));
        let source = "#include <cuda_fp16.h>\n#include <cuda/version>\nnamespace { __global__ void k() {} } void f() { k<<<1, 1>>>(); }";
        write(nvcc.bench.path("k.cu"), source);
        for (folder, expected_hits) in [("one", 0), ("one", 1), ("deeper/another", 2)] {
            let restore = format!("rm -rf one; mkdir -p {folder}; tar -C {folder} -xmf cuda.tar");
            Run::ok(&mut nvcc.shell("", &restore));
            let mut build =
                nvcc.bench.cudascout(&format!("run --cache --toolkit {folder} -- nvcc -c -MD"));
            Run::ok(build.arg(nvcc.bench.path("k.cu")).env("CUDASCOUT_VERIFY", "1"));
            assert_eq!(nvcc.stats()["hits"], expected_hits, "{folder}");
        }
        // This header has an `assert`, which would print the toolkit's path.
        write(nvcc.bench.path("k.cu"), "#include <cuda_fp8.h>");
        Run::ok(&mut nvcc.shell("", "cp -r deeper/another one"));
        for folder in ["one", "deeper/another"] {
            Run::ok(
                &mut nvcc
                    .bench
                    .cudascout(&format!("run --cache --toolkit {folder} -- nvcc -ptx k.cu")),
            );
        }
        assert_eq!(nvcc.stats()["hits"], 2);
    }
}
