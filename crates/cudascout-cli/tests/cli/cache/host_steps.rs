//! Checks when nvcc's preprocessing and host compile steps are reused from the cache.

use std::fs;

use cudascout_testkit::fixtures::{self, Fixture};
use cudascout_testkit::{Run, write};

use super::oracle::{Nvcc, gencodes};

/// Checks which host compiler runs each change causes, and compares each object with plain nvcc's.
/// A script in place of `cc1plus` logs a letter per run: `E` for preprocessing, `S` for compiling
/// to assembly without the GPU code, and `c` for nvcc's original compile.
fn host_work_is_reused(fixture: &'static Fixture) {
    let nvcc = Nvcc::new(fixture);
    let logger = r#"#!/bin/sh
case "$*" in
'-E '*cudafe1.cpp*) ;;
'-E '*_00000000_00000000-*) printf E >> log ;;
*/host.s*) printf S >> log ;;
*_00000000_00000000-*) printf c >> log ;;
esac
exec "$(env -u COMPILER_PATH g++ -print-prog-name=cc1plus)" "$@""#;
    write(nvcc.bench.path("cc1plus"), logger);
    write(nvcc.bench.path("wrapper"), "#!/bin/sh\nexec g++ \"$@\"");
    Run::ok(nvcc.bench.command("chmod").args(["+x", "cc1plus", "wrapper"]));
    let runs = |gpus: &[u32], flags: &str| {
        write(nvcc.bench.path("log"), "");
        let arguments = format!("-c my-k.cu -MD {flags}{}", gencodes(gpus));
        nvcc.assert_as_plain_after("export COMPILER_PATH=$PWD", "", &arguments);
        fs::read_to_string(nvcc.bench.path("log")).unwrap()
    };
    let edit = |value: &str, host: &str| {
        let kernel = format!("template <class T> __global__ void k(T *p) {{ *p = {value}; }}");
        let launch = "static struct Early { Early() { k<int><<<1, 1>>>(0); } } early;";
        write(
            nvcc.bench.path("my-k.cu"),
            format!("__global__ void named() {{}}\n{kernel}\n{launch}\n{host}\n"),
        );
    };
    edit("1", "");
    assert_eq!(runs(&[80, 86], ""), "EEES");
    assert_eq!(runs(&[80, 86, 90], ""), "E");
    assert_eq!(runs(&[86], ""), "");
    edit("2", "");
    assert_eq!(runs(&[86], ""), "EE", "an edit within a kernel");
    assert_eq!(runs(&[86], "-O2"), "EES");

    assert_eq!(runs(&[86], "-ccbin $PWD/wrapper"), "EEc");

    // A temporary that only the newest GPU's code has changes the number in a `__T` name in cicc's
    // stub, which must not recompile the host code. The same names in the user's code must stay in
    // the cache key.
    let names: String = (0..100).map(|number| format!("__T{number} ")).collect();
    let host = format!("static_assert(sizeof({names:?}) > 1, \"\");");
    let temporary = "struct S { T t; __device__ ~S() {} }; p[1] = S{*p}.t;";
    edit(&format!("2;\n#if __CUDA_ARCH__ >= 900\n{temporary}\n#endif\n"), &host);
    assert_eq!([runs(&[86], ""), runs(&[86, 90], "")], ["EES", "E"]);

    // The source depends on `__CUDA_ARCH_LIST__` even when it builds that name by token pasting.
    edit("2", "#define ALL(x) __CUDA_ARCH_##x##__\nint gpus[] = {ALL(LIST)};");
    for gpus in [&[80, 86][..], &[86]] {
        assert_eq!(runs(gpus, "").trim_start_matches('E'), "S");
    }
    edit("2", "int warns() {}");
    assert_eq!([runs(&[80, 86], "-w"), runs(&[86], "-w")], ["EEES", ""]);
    assert_eq!([runs(&[80, 86], ""), runs(&[86], "")], ["EEES", "S"]);
    assert_eq!(runs(&[86], "-Xcompiler -Werror"), "EESc");
    assert_eq!(runs(&[86], "-dc -Xcompiler -fPIC,-O3,-w"), "EES");

    // gcc would copy the placeholder for the GPU code into its OpenMP offload code, so nvcc's
    // original compile must run.
    edit("2", "void f() {\n#pragma omp target\n;\n}");
    Run::ok(
        nvcc.wrapped("", "nvcc -c my-k.cu -Xcompiler -fopenmp")
            .env("COMPILER_PATH", nvcc.bench.path("")),
    );
    let object = fs::read(nvcc.bench.path("my-k.o")).unwrap();
    let has_such_code = String::from_utf8_lossy(&object).contains(".gnu.offload_lto_");
    assert_eq!(fs::read_to_string(nvcc.bench.path("log")).unwrap().ends_with("Sc"), has_such_code);

    // OpenMP offload code contains the source's path, so a copy in another folder must not hit.
    let hits = || nvcc.stats()["hits"].as_u64().unwrap();
    let (before, compile) = (hits(), "nvcc -c $PWD/my-k.cu -Xcompiler -fopenmp");
    Run::ok(
        &mut nvcc
            .wrapped("", &format!("{compile}; mkdir copy; cp my-k.cu copy; cd copy; {compile}")),
    );
    assert_eq!(hits() == before, has_such_code);

    edit("2", "int f(int unused) { return 1; }");
    for locale in ["C.UTF-8", "C"] {
        nvcc.assert_as_plain_after(
            &format!("export LC_ALL={locale}"),
            "",
            "-c my-k.cu -Xcompiler -Wall,-Wextra",
        );
    }
    edit("2", r#"asm(".include\t\"data.s\"");"#);
    for value in [1, 2] {
        write(nvcc.bench.path("data.s"), format!(".data; .long {value}\n"));
        runs(&[86], "");
    }
}

mod pip {
    #[test]
    #[ignore = "fetches wheels"]
    fn a_change_of_architectures_spares_the_host_compiler() {
        super::host_work_is_reused(&super::fixtures::WHEELS_13);
    }
}

mod repeats {
    #[test]
    #[ignore = "fetches conda packages"]
    fn a_change_of_architectures_spares_the_host_compiler() {
        super::host_work_is_reused(&super::fixtures::CONDA_12_4);
    }
}
