//! `cudascout wrap`: one call of nvcc, through the cache.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use cudascout_testkit::fixtures::{self, Fixture};
use cudascout_testkit::{Machine, Run, assert_says, write};
use serde_json::Value;

use crate::build_systems::Workbench;
use crate::{CUDASCOUT, json, run};

/// A toolkit's nvcc, which can be run plainly or wrapped.
pub struct Nvcc {
    pub bench: Workbench,
    pub path: PathBuf,
}

/// All that a call leaves behind.
#[derive(PartialEq)]
struct Effects {
    status: Option<i32>,
    printed: [String; 2],
    rule: Option<String>,
    output: Option<Vec<u8>>,
}

impl Nvcc {
    pub fn new(fixture: &'static Fixture) -> Self {
        let bench = Workbench::new(&[fixture]);
        let path = PathBuf::from(Run::ok(&mut bench.cudascout("home"))).join("bin/nvcc");
        Self { bench, path }
    }

    /// A shell line in `folder`, in which `nvcc` is wrapped.
    pub fn wrapped(&self, folder: &str, line: &str) -> Command {
        self.shell(folder, &format!("nvcc() {{ {CUDASCOUT} wrap \"$0\" \"$@\"; }}; {line}"))
    }

    fn shell(&self, folder: &str, script: &str) -> Command {
        let mut shell = self.bench.command("bash");
        shell.args(["-ec", script]).arg(&self.path).current_dir(self.bench.path(folder));
        shell
    }

    /// Runs `nvcc ARGUMENTS -o out` in both ways. The Make rule, if any, must be `out.d`.
    #[track_caller]
    pub fn assert_as_plain(&self, folder: &str, arguments: &str) {
        self.assert_as_plain_after(":", folder, arguments);
    }

    /// The same, after a shell command.
    #[track_caller]
    pub fn assert_as_plain_after(&self, first: &str, folder: &str, arguments: &str) {
        let effects = |mut command: Command| {
            let Run { status, stdout, stderr } = Run::of(&mut command);
            let take = |name: &str| {
                let path = self.bench.path(folder).join(name);
                fs::read(&path).ok().inspect(|_| fs::remove_file(&path).unwrap())
            };
            let rule = take("out.d").map(|rule| String::from_utf8(rule).unwrap());
            Effects {
                status,
                printed: [stdout, stderr],
                rule,
                output: take("out").map(without_process_number),
            }
        };
        let ours = effects(self.wrapped(folder, &format!("{first}; nvcc {arguments} -o out")));
        let plain = effects(self.shell(folder, &format!("{first}; \"$0\" {arguments} -o out")));
        assert_eq!(
            (ours.status, &ours.printed, &ours.rule),
            (plain.status, &plain.printed, &plain.rule),
            "{arguments}"
        );
        assert!(ours.output == plain.output, "another output in {folder} for {arguments}");
    }

    pub fn stats(&self) -> Value {
        json(&Run::of(&mut self.bench.cudascout("cache stats --json")))
    }

    /// Checks a call against plain nvcc. Gives its hits, and the runs of cudafe++, cicc and ptxas.
    #[track_caller]
    pub fn work(&self, folder: &str, arguments: &str) -> [u64; 2] {
        let before = self.stats();
        self.assert_as_plain(folder, arguments);
        let after = self.stats();
        ["hits", "steps_run"]
            .map(|name| after[name].as_u64().unwrap() - before[name].as_u64().unwrap())
    }
}

/// nvcc leaves the name of a temporary file in each object.
fn without_process_number(mut bytes: Vec<u8>) -> Vec<u8> {
    for at in 0..bytes.len() {
        if bytes[at..].starts_with(b"tmpxft_") {
            bytes[at + 7..at + 15].fill(b'0');
        }
    }
    bytes
}

pub fn gencodes(gpus: &[u32]) -> String {
    gpus.iter().map(|gpu| format!(" -gencode arch=compute_{gpu},code=sm_{gpu}")).collect()
}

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
        "not cached    4\n     3  it is a link or a query\n     1  the flag --unknown-flag is not understood",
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
    assert_says(run(&machine, "cache stats").stdout, "2  nvcc's steps for it are not recognised");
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
    assert!(homes.into_iter().all(|home| !home.file_name().to_string_lossy().starts_with("cuda")));
}

/// Maths of each precision, atomics and warp functions, so that cicc has choices to make.
const VARIED: &str = r#"#include <cuda_fp16.h>
__global__ void varied(float *f, double *d, __half2 *h, int *n) {
    int i = threadIdx.x;
    f[i] = copysignf(fminf(fabsf(f[i]), fabsf(f[i + 1])), f[i] * f[i + 1]) + tanhf(f[2]) / expf(f[3]);
    d[i] = pow(d[i], sin(d[1])) + __shfl_down_sync(~0u, d[2], 1);
    h[i] = __hmax2(__hfma2(h[i], h[1], h[2]), h2exp(h[3]));
    atomicAdd(n, __reduce_add_sync(~0u, n[i] / n[1]));
}
"#;

/// Functions of the maths library that ask for the architecture, and get one answer from sm_80 to sm_89.
const MATHS: &str = "tanhf llrintf sin cos tan sinpi cospi j0 j1 y0 y1 tgamma lgamma ilogb";

fn each_function(names: &str) -> String {
    names
        .split(' ')
        .map(|name| format!("__global__ void use_{name}(float *x) {{ *x = {name}(*x + 0.); }}\n"))
        .collect()
}

fn steps_are_cached_and_shared(fixture: &'static Fixture) {
    let nvcc = Nvcc::new(fixture);
    let build = |gpus: &[u32]| nvcc.work("", &format!("-c k.cu -MD{}", gencodes(gpus)));
    write(nvcc.bench.path("k.cu"), VARIED);
    assert_eq!(build(&[80, 86, 89]), [0, 5], "cudafe++, one cicc, and ptxas for each");
    assert_eq!(build(&[80, 86, 89]), [1, 0]);
    assert_eq!(build(&[80, 86, 89, 90]), [0, 2]);
    assert_eq!(build(&[86, 89]), [0, 0]);
    write(nvcc.bench.path("k.cu"), format!("{VARIED}int on_the_host() {{ return 1; }}"));
    assert_eq!(build(&[86, 89]), [0, 2], "cudafe++ and cicc, and no ptxas");

    let ptx = |gpu| nvcc.work("", &format!("-ptx k.cu -arch=sm_{gpu}"));
    write(nvcc.bench.path("k.cu"), each_function(MATHS));
    assert_eq!([80, 86, 89].map(ptx), [[0, 1], [0, 0], [0, 0]]);
    for function in ["sinpif", "cospif", "tgammaf"] {
        write(nvcc.bench.path("k.cu"), each_function(function));
        assert_eq!(nvcc.work("", &format!("-fatbin k.cu{}", gencodes(&[80, 86]))), [0, 4]);
    }
    fp8_keeps_sm_89_apart_only_where_it_is_converted(&nvcc);
}

/// Types and storage whose names cicc makes up, and FP8 that is only moved.
const BESIDE_FP8: &str = r#"#include <cuda_fp8.h>
#include <cassert>
__device__ inline float unused(__nv_fp8_e4m3 x) { return float(x); }
template <class F> __global__ void apply(__nv_fp8_e4m3 *p, F f) {
    __shared__ struct { __nv_fp8_e4m3 x; } tile[32];
    static int calls;
    const int order[] = {3, 1, 2, 0};
    assert(p);
    tile[threadIdx.x].x = p[order[calls++]];
    p[f()] = tile[1].x;
}
void launch() { apply<<<1, 1>>>(nullptr, [] __device__ { return 1; }); }
"#;

fn fp8_keeps_sm_89_apart_only_where_it_is_converted(nvcc: &Nvcc) {
    let steps_run = |source: &str, flags: &str, gpus: &[u32]| {
        write(nvcc.bench.path("k.cu"), source);
        nvcc.work("", &format!("k.cu --threads=1 --extended-lambda {flags}{}", gencodes(gpus)))[1]
    };
    assert_eq!(steps_run(BESIDE_FP8, "-c", &[80, 89]), 4, "one cicc serves both");
    // For sm_80 cicc works the conversion out, and leaves no sign of it in the PTX.
    let folded =
        format!("{BESIDE_FP8}__global__ void k(__nv_fp8_e4m3 *p) {{ *p = __nv_fp8_e4m3(1.f); }}");
    assert_eq!(steps_run(&folded, "-fatbin", &[80, 86, 89]), 5, "sm_89 has its own");
}

mod pip {
    use fixtures::WHEELS_13;

    use super::*;

    #[test]
    #[ignore = "fetches wheels"]
    fn steps_are_cached_and_shared_on_the_newest_release() {
        steps_are_cached_and_shared(&fixtures::NEWEST_COMPILER);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn another_folder_reuses_all_that_its_path_does_not_reach() {
        let nvcc = Nvcc::new(&WHEELS_13);
        let (hit, host_only, all) = ([1, 0], [0, 1], [0, 3]);
        for (name, code, flags, expected) in [
            ("plain", "int f() { int unused; return V; }", "", hit),
            ("unused_assert", "inline void f(int *p) { assert(p); }", "", hit),
            (
                "mapped",
                "const char *f() { return __FILE__; }",
                "-Xcompiler -ffile-prefix-map=$PWD=.",
                hit,
            ),
            ("host_assert", "void f(int *p) { assert(p); }", "", host_only),
            ("device_assert", "__global__ void f(int *p) { assert(p); }", "", host_only),
            (
                "private",
                "namespace { __global__ void f() {} } void g() { f<<<1, 1>>>(); }",
                "",
                host_only,
            ),
            (
                "computed",
                "__global__ void f(char *p) { *p = __FILE__[sizeof __FILE__ - 17]; }",
                "",
                all,
            ),
            ("lines", "", "-lineinfo", all),
        ] {
            let [_, second] = ["first", "other"].map(|folder| {
                let kernel = format!("__global__ void {name}(int *p) {{ *p = V; }}");
                write(
                    nvcc.bench.path(&format!("{folder}/{name}.cu")),
                    format!("#include <cassert>\n#include <v.h>\n{kernel}\n{code}"),
                );
                write(nvcc.bench.path(&format!("{folder}-env/v.h")), "#define V 5");
                nvcc.work(
                    folder,
                    &format!("-c -arch=sm_80 $PWD/{name}.cu -I$PWD-env -MD -MP {flags}"),
                )
            });
            assert_eq!(second, expected, "{name}");
        }

        for folder in ["first", "other"] {
            nvcc.assert_as_plain(folder, "-ptx $PWD/private.cu -I$PWD-env");
            Run::ok(
                &mut nvcc
                    .wrapped(folder, "nvcc -c -g $PWD/plain.cu -I$PWD-env; grep -q $PWD plain.o"),
            );
        }
    }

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
        // Its names are numbered by a counter, and made from the path.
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
            nvcc.assert_as_plain("", &format!("-c k.cu --threads=1{}", gencodes(&[80, 90])));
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
}

mod full {
    use super::*;

    #[test]
    #[ignore = "fetches conda packages"]
    fn steps_are_cached_and_shared_on_12_4() {
        steps_are_cached_and_shared(&fixtures::CONDA_12_4);
    }
}

mod repeats {
    use super::*;

    #[test]
    #[ignore = "fetches wheels and conda packages"]
    fn steps_are_cached_and_shared_on_12_9_and_13_0() {
        [&fixtures::CONDA_12_9, &fixtures::WHEELS_13]
            .into_iter()
            .for_each(steps_are_cached_and_shared);
    }
}
