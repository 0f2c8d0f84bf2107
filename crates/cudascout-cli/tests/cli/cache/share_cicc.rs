//! Checks that reusing cicc's output for sm_80 on sm_86 and sm_89 gives nvcc's code, on each
//! compiler for which cudascout does that.

use std::collections::BTreeSet;
use std::fs;

use cudascout_testkit::fixtures::{self, Fixture};
use cudascout_testkit::{Run, write};

use super::oracle::{Nvcc, gencodes};

/// A source with maths of each precision, atomics, warp functions, and symbols whose names cicc
/// generates.
const VARIED: &str = r#"#include <cuda_fp16.h>
#include <cassert>
__global__ void varied(float *f, double *d, __half2 *h, int *n) {
    int i = threadIdx.x;
    f[i] = copysignf(fminf(fabsf(f[i]), fabsf(f[i + 1])), f[i] * f[i + 1]) + tanhf(f[2]) / expf(f[3]);
    d[i] = pow(d[i], sin(d[1])) + __shfl_down_sync(~0u, d[2], 1);
    h[i] = __hmax2(__hfma2(h[i], h[1], h[2]), h2exp(h[3]));
    atomicAdd(n, __reduce_add_sync(~0u, n[i] / n[1]));
}
template <class F> __global__ void apply(char *p, F f) {
    __shared__ struct { char x; } tile[32];
    static int calls;
    const int order[] = {3, 1, 2, 0};
    assert(p);
    tile[threadIdx.x].x = p[order[calls++]];
    p[f()] = tile[1].x;
}
void launch() { apply<<<1, 1>>>(nullptr, [] __device__ { return 1; }); }
"#;

/// The functions that compile to different code after sm_80, and `sincospif`, whose PTX looks like
/// theirs.
const DIFFERENT: [&str; 6] =
    ["sinpif", "cospif", "tgammaf", "__vabsdiffu2", "__vsadu2", "sincospif"];
/// A declaration that contains one of these strings is skipped: it is a type, a template or part of
/// the CUDA runtime.
const NO_PLAIN_FUNCTION: [&str; 6] = ["template", "struct", "cuda", "__nv_", "...", "="];

/// C++ helpers that call any function with arguments of the types that it takes.
const CALLER: &str = r#"#include <utility>
#ifdef __CUDA_ARCH__
#define ON_GPU(...) __VA_ARGS__
#else
#define ON_GPU(...)
#endif
template <class T> __device__ T argument(char *p, int i) { return ((T *)p)[i]; }
template <class R, class... A, size_t... I>
__device__ __forceinline__ void call(R (*f)(A...), char *p, std::index_sequence<I...>) {
    if constexpr (std::is_void_v<R>) f(argument<A>(p, I)...); else *(R *)p = f(argument<A>(p, I)...);
}
template <class R, class... A> __device__ __forceinline__ void call(R (*f)(A...), char *p) {
    call(f, p, std::index_sequence_for<A...>{});
}
"#;

/// Returns the name of each built-in device function that the toolkit's headers declare, with a
/// kernel that calls it.
fn kernels_for_the_library(nvcc: &Nvcc) -> Vec<(String, String)> {
    write(nvcc.bench.path("empty.cu"), "");
    let headers = Run::ok(&mut nvcc.shell("", "\"$0\" -E -arch=sm_80 empty.cu"));
    let (mut declarations, mut is_toolkits) = (String::new(), false);
    for line in headers.lines() {
        if line.starts_with("# ") {
            is_toolkits = !line.contains("\"/usr/");
        } else if is_toolkits {
            declarations.extend([line, " "]);
        }
    }
    let kernel = |declaration: &str| {
        let (start, rest) = declaration.rsplit_once("device_builtin))")?.1.split_once('(')?;
        let ((result, name), (parameters, _)) =
            (start.trim().rsplit_once(' ')?, rest.split_once(')')?);
        let takes_numbers = ["float", "double", "int"].iter().any(|name| parameters.contains(name));
        let call = format!("ON_GPU(call(({result} (*)({parameters})){name}, p));");
        (takes_numbers
            && !start.contains('*')
            && !NO_PLAIN_FUNCTION
                .iter()
                .any(|word| declaration.replace("cudart_builtin", "").contains(word)))
        .then(|| (name.to_owned(), format!("__global__ void use_{name}(char *p) {{ {call} }}\n")))
    };
    let kernels: BTreeSet<_> = declarations.split(';').filter_map(kernel).collect();
    let mut kernels = Vec::from_iter(kernels);
    kernels.dedup_by(|one, other| one.0 == other.0);
    kernels
}

fn sharing_gives_nvccs_code(fixture: &'static Fixture) {
    let nvcc = Nvcc::new(fixture);
    let steps_run = |source: &str, flags: &str, gpus: &[u32]| {
        write(nvcc.bench.path("k.cu"), source);
        nvcc.work("", &format!("k.cu -w --extended-lambda {flags}{}", gencodes(gpus)))[1]
    };
    let (different, alike): (Vec<_>, Vec<_>) = kernels_for_the_library(&nvcc)
        .into_iter()
        .partition(|(name, _)| DIFFERENT.contains(&&**name));
    assert!(alike.len() > 450 && different.len() == DIFFERENT.len(), "{} functions", alike.len());
    let library =
        String::from_iter([CALLER].into_iter().chain(alike.iter().map(|(_, code)| &**code)));
    // The same PTX gives the same machine code, so only PTX is compared here and ptxas need not
    // run.
    write(nvcc.bench.path("k.cu"), library);
    let as_ptx = gencodes(&[80, 86, 89]).replace("sm_", "compute_");
    assert_eq!(nvcc.work("", &format!("-c k.cu -w{as_ptx}"))[1], 2, "cudafe++, and one cicc");
    for (name, kernel) in different.iter().filter(|(name, _)| name != "sincospif") {
        assert_eq!(steps_run(&format!("{CALLER}{kernel}"), "-c", &[80, 89]), 5, "{name}");
    }
    assert_eq!(steps_run(VARIED, "-c -use_fast_math", &[86, 89]), 4);
}

mod pip {
    use super::*;

    #[test]
    #[ignore = "fetches wheels"]
    fn on_13_0() {
        sharing_gives_nvccs_code(&fixtures::WHEELS_13);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_result_only_goes_up_and_only_with_a_compiler_that_was_compared() {
        let mut nvcc = Nvcc::new(&fixtures::WHEELS_13);
        let work = |nvcc: &Nvcc, gpus: &[u32]| {
            nvcc.work("", &format!("-c k.cu --extended-lambda{}", gencodes(gpus)))
        };
        write(nvcc.bench.path("k.cu"), VARIED);
        assert_eq!(work(&nvcc, &[89]), [0, 3]);
        assert_eq!(work(&nvcc, &[80, 86, 89]), [0, 3], "cicc for sm_80, and two ptxas");
        assert_eq!(work(&nvcc, &[80, 86, 89]), [1, 0]);
        assert_eq!(work(&nvcc, &[80, 86, 89, 90]), [0, 2]);
        assert_eq!(work(&nvcc, &[80, 86]), [0, 0]);

        let reflects = "extern \"C\" __device__ int __nvvm_reflect(const char *);
            __global__ void k(int *p) { *p = __nvvm_reflect(\"__CUDA_ARCH\"); }";
        write(nvcc.bench.path("k.cu"), reflects);
        assert_eq!(work(&nvcc, &[80, 86]), [0, 5]);

        let real = fixtures::WHEELS_13.site_packages().join("nvidia/cu13");
        let patch = format!(
            "cp -rs {real:?} toolkit; cd toolkit/nvvm/bin; cp cicc new; echo >> new; mv new cicc"
        );
        Run::ok(&mut nvcc.shell("", &patch));
        nvcc.path = nvcc.bench.path("toolkit/bin/nvcc");
        fs::write(nvcc.bench.path("k.cu"), "__global__ void k() {}").unwrap();
        assert_eq!(work(&nvcc, &[80, 86]), [0, 5]);
    }
}

mod repeats {
    use fixtures::{CONDA_12, CONDA_12_9, CONDA_13, NEWEST_COMPILER};

    use super::*;

    #[test]
    #[ignore = "fetches wheels and conda packages"]
    fn on_the_other_compilers() {
        [&CONDA_12, &CONDA_12_9, &CONDA_13, &NEWEST_COMPILER]
            .into_iter()
            .for_each(sharing_gives_nvccs_code);
    }

    #[test]
    #[ignore = "fetches conda packages"]
    fn on_12_4() {
        sharing_gives_nvccs_code(&fixtures::CONDA_12_4);
    }
}
