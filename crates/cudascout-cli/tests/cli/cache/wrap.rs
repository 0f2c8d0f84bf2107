//! `cudascout wrap`: one call of nvcc, through the cache.

use std::fs;

use cudascout_testkit::{Machine, Run, assert_says, fixtures, write};

use super::oracle::{Nvcc, gencodes, with_fault};
use crate::{json, run};

#[test]
fn what_is_no_compile_gets_nvccs_own_streams_and_status() {
    let machine = Machine::linux().script("/bin/nvcc", "echo \"$@\"; echo said >&2; exit 3");
    for arguments in ["--version", "-E k.cu --json", "a.o b.o -o app", "-c k.cu --unknown-flag"] {
        let Run { status, stdout, stderr } = run(&machine, &format!("wrap /bin/nvcc {arguments}"));
        assert_eq!((status, stdout.trim(), stderr.trim()), (Some(3), arguments, "said"));
    }
    let stats = run(&machine, "cache stats").stdout;
    assert_says(
        &stats,
        "not cached    4\n     3  not-a-compile: it is a link or a query, such as `--version`, and not a compile\n     1  unknown-flag: the flag --unknown-flag is not understood",
    );
    assert_eq!(run(&machine, "wrap /gone/nvcc --version").status, Some(127));
}

#[test]
fn a_toolkit_whose_steps_are_not_recognised_does_the_work_itself() {
    let machine = Machine::linux().file("/k.cu", "").script(
        "/bin/nvcc",
        "case $1 in --dryrun) echo '#$ /bin/novel /tmp/tmpxft_00000001_k.ii' >&2;; *) echo made > $4;; esac",
    );
    for _ in 0..2 {
        assert_eq!(run(&machine, "wrap /bin/nvcc -c /k.cu -o /k.o").status, Some(0));
        fs::remove_file(machine.path("/k.o")).unwrap();
    }
    assert_says(
        run(&machine, "cache stats").stdout,
        "2  unknown-steps: nvcc's steps for it are not recognised",
    );
}

#[test]
fn the_option_the_variable_and_the_project_each_put_the_stand_in_first() {
    let machine =
        Machine::linux().toolkit("/opt/cuda", "12.4").file("/app/cudascout.toml", "cache = true");
    let nvcc = |machine: &Machine, options: &str| {
        let set = json(&run(machine, &format!("env --json {options}")))["set"].clone();
        assert_eq!(format!("{}/bin/nvcc", set["CUDA_HOME"].as_str().unwrap()), set["NVCC"]);
        set["NVCC"].as_str().unwrap().ends_with("-cached/bin/nvcc")
    };
    assert_eq!(
        ["", "--cache", "--project /app"].map(|options| nvcc(&machine, options)),
        [false, true, true]
    );
    let machine = machine.var("CUDASCOUT_CACHE", "off");
    assert_eq!(["--cache", "--project /app"].map(|options| nvcc(&machine, options)), [true, false]);
    let machine = machine.var("CUDASCOUT_CACHE", "1");
    assert!(nvcc(&machine, ""));

    let machine = machine.without("/opt/cuda");
    run(&machine, "prune");
    let homes = fs::read_dir(machine.path("/data/homes-v1")).unwrap().flatten();
    assert!(homes.into_iter().all(|home| !home.file_name().to_string_lossy().starts_with("cuda1")));
}

mod pip {
    use fixtures::WHEELS_13;

    use super::*;

    #[test]
    #[ignore = "fetches wheels"]
    fn a_second_call_is_as_plain_nvccs_after_a_change_that_is_easy_to_miss() {
        const USES_V: &str = "\n__global__ void k(int *p) { *p = V; }";
        let probing = |test: &str| {
            format!(
                "#define H \"opt.h\"\n#define HAS(x) {test}\n#define V 2\n#else\n#define V 1\n#endif{USES_V}"
            )
        };
        let nvcc = Nvcc::new(&WHEELS_13);
        let cases = [
            (
                format!("#include \"a.h\"\n#include \"b.h\"{USES_V}"),
                "printf '#pragma once\n#define V 1\n' > a.h; cp -p a.h b.h",
                "printf '#undef V\n#define V 2\n' > b.h",
                "-ptx",
            ),
            (probing("\n#if __has_include (H)"), "", "touch opt.h", "-ptx"),
            (probing("\n#if 1 && \\\n__has_include(H)"), "", "touch opt.h", "-ptx"),
            (probing("__has_include(x)\n#if HAS(\"opt.h\")"), "", "touch opt.h", "-ptx"),
            (
                format!("#include <h.h>\n#line 1 \"made.y\"{USES_V}"),
                "mkdir a b; echo '#define V 1' | tee a/h.h > b/h.h; ln -s a current",
                "ln -sfn b current",
                "-ptx -isystem $PWD/current -MD -MF out.d",
            ),
            (
                "extern \"C\" __device__ int __nvvm_reflect(const char *);\n#define V __nvvm_reflect(\"__CUDA_ARCH\")".to_owned() + USES_V,
                "echo 80 > gpu",
                "echo 89 > gpu",
                "-ptx -arch=sm_$(cat gpu)",
            ),
            (format!("#define V 1{USES_V}"), "", "echo wrong > k.cu", "-ptx -t2"),
        ];
        for (index, (source, before, change, flags)) in cases.into_iter().enumerate() {
            let folder = &index.to_string();
            write(nvcc.bench.path(folder).join("k.cu"), source);
            for script in [before, change] {
                Run::ok(&mut nvcc.wrapped(folder, script));
                nvcc.assert_as_plain(folder, &format!("$PWD/k.cu {flags}"));
            }
        }
        let script =
            "echo '__global__ void k(int *p) { for (int i = 0; i < 4; i++) p[i] = i; }' > k.cu
            nvcc -cubin k.cu -o a; OCG_FLAGS=-O0 nvcc -cubin k.cu -o b; cmp -s a b && exit 1
            cat k.cu | nvcc -x cu -ptx /dev/stdin -o piped; grep entry piped
            nvcc -g -c k.cu; ln -s 0 ../linked; cd ../linked; nvcc -g -c k.cu; grep $PWD k.o";
        Run::ok(&mut nvcc.wrapped("0", script));
        let hits = || nvcc.stats()["hits"].as_u64().unwrap();
        let (before, script) = (
            hits(),
            "for to in x y; do mkdir $to; nvcc --ptx --output-directory $to k.cu; done; cmp x/k.ptx y/k.ptx",
        );
        Run::ok(&mut nvcc.wrapped("0", script));
        assert_eq!(hits(), before + 1);
        for folder in ["one", "two"] {
            let source =
                "#include <cstdio>\nvoid f(char *text) { snprintf(text, 256, \"%s\", __FILE__); }";
            write(nvcc.bench.path(folder).join("copied.cu"), source);
            nvcc.assert_as_plain(folder, "-O2 -c $PWD/copied.cu");
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn what_cicc_writes_last_is_nvccs_for_each_gpu_and_folder() {
        // cicc names this source's symbols with a counter and with a hash of its path.
        const SOURCE: &str = "struct A { __device__ virtual int f() { return 1; } };
            __device__ const int &five = 5;
            __managed__ int managed;
            namespace { __device__ int own; }
            __global__ void k(int *p) { *p = (new A)->f() + five + managed + own++; }";
        let nvcc = Nvcc::new(&WHEELS_13);
        for flags in ["-ptx -Ofc=max", "-optix-ir", "-ltoir -dlto"] {
            for (folder, gpu) in [("first", 80), ("other", 80), ("first", 86)] {
                write(nvcc.bench.path(folder).join("k.cu"), SOURCE);
                nvcc.assert_as_plain(folder, &format!("$PWD/k.cu {flags} -arch=sm_{gpu}"));
            }
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn of_several_errors_the_one_that_nvcc_meets_first_is_told() {
        let nvcc = Nvcc::new(&WHEELS_13);
        let too_much = "__shared__ char all[1 << 20]; *p = all[*p];";
        for (on_80, on_90) in
            [(too_much, "undeclared;"), ("undeclared;", "#error no"), ("int unused;", "#error no")]
        {
            let body = format!(
                "\n#if __CUDA_ARCH__ == 800\n{on_80}\n#elif __CUDA_ARCH__ == 900\n{on_90}\n#endif\n"
            );
            write(nvcc.bench.path("k.cu"), format!("__global__ void k(int *p) {{{body}}}"));
            for threads in ["", "--threads=1"] {
                nvcc.assert_as_plain("", &format!("-c k.cu {threads}{}", gencodes(&[80, 90])));
            }
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn ptxas_does_not_wait_for_the_cicc_of_another_architecture() {
        let nvcc = Nvcc::new(&WHEELS_13);
        write(nvcc.bench.path("k.cu"), "__global__ void k(int *out) { *out = 1; }");
        let fault = with_fault("await:cicc tell:ptxas");
        let line = format!("{fault} HUNG=$PWD/ptxas AWAITING=compute_90 nvcc -c k.cu -t2");
        Run::ok(&mut nvcc.wrapped("", &(line + &gencodes(&[80, 90]))));
        assert_eq!(nvcc.stats()["misses"], 1);
    }
}
