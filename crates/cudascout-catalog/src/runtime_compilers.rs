//! The Python packages that start a compiler at run time, and what their first compile needs. Each
//! entry is based on the package's source code.
//!
//! CuPy and Numba compile inside their own process, so their needs are listed as `parts` in
//! `python_packages.rs`.

/// Something that a package's run-time compile needs, with the places where the package looks for
/// it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CompileNeed {
    /// A host compiler: the program that `variable` names, or else the first of `names` on `PATH`.
    Compiler {
        /// The environment variable that names the compiler, such as `CC`.
        variable: &'static str,
        /// The program names to look for on `PATH`, such as `gcc`.
        names: &'static [&'static str],
    },
    /// `ninja` on `PATH`.
    Ninja,
    /// The interpreter's `Python.h`.
    PythonHeader,
    /// The driver's `libcuda`, in one of the places where Triton looks for it.
    TritonDriver,
    /// `bin/nvcc` in the toolkit root. The root is `CUDA_HOME`, or else `CUDA_PATH`, or else the
    /// folder above the `bin` of the first nvcc on `PATH`, or else `/usr/local/cuda`.
    Nvcc {
        /// The environment variable that overrides the path of nvcc.
        variable: Option<&'static str>,
        /// The oldest CUDA release that the package accepts.
        oldest: [u32; 2],
    },
    /// A program in the toolkit root's `bin`. Only some versions of the package run it: those whose
    /// libraries contain the program's name.
    Tool(&'static str),
    /// A header in the toolkit root's `include`.
    Header {
        /// The header's file name, such as `cublas_v2.h`.
        file: &'static str,
        /// The CUDA component that provides the header.
        component: &'static str,
    },
    /// A library that the package links with `-l`, and the folders of the toolkit root where it
    /// looks besides the linker's default folders.
    Link(&'static str, &'static [&'static str]),
}

/// A Python package that starts a compiler at run time.
pub struct RuntimeCompiler {
    names: &'static [&'static str],
    /// What the package's first compile needs.
    pub needs: &'static [CompileNeed],
    /// Whether the package can use the GPU at all without compiling.
    pub is_optional: bool,
    /// The package that provides the same kernels precompiled, if there is one.
    pub prebuilt: Option<&'static str>,
}

use CompileNeed::{Compiler, Header, Link, Ninja, Nvcc, PythonHeader, Tool, TritonDriver};

const CXX: CompileNeed = Compiler { variable: "CXX", names: &["c++"] };
const RUNTIME_HEADER: CompileNeed = Header { file: "cuda_runtime.h", component: "cudart" };

static RUNTIME_COMPILERS: &[RuntimeCompiler] = &[
    // `torch.compile` builds its GPU kernels with Triton, which bundles its own ptxas and CUDA
    // headers.
    RuntimeCompiler {
        names: &["triton", "pytorch-triton"],
        needs: &[Compiler { variable: "CC", names: &["gcc", "clang"] }, PythonHeader, TritonDriver],
        is_optional: false,
        prebuilt: None,
    },
    RuntimeCompiler {
        names: &["flashinfer-python", "flashinfer"],
        needs: &[
            Nvcc { variable: Some("FLASHINFER_NVCC"), oldest: [12, 0] },
            RUNTIME_HEADER,
            Link("cudart", &["lib64"]),
            Link("cuda", &["lib64", "lib64/stubs"]),
            CXX,
            Ninja,
        ],
        is_optional: false,
        prebuilt: Some("flashinfer-jit-cache"),
    },
    RuntimeCompiler {
        names: &["deep-gemm", "sgl-deep-gemm"],
        needs: &[
            Nvcc { variable: Some("DG_JIT_NVCC_COMPILER"), oldest: [12, 3] },
            Tool("cuobjdump"),
            RUNTIME_HEADER,
            Compiler { variable: "NVCC_CCBIN", names: &["gcc"] },
        ],
        is_optional: false,
        prebuilt: None,
    },
    // DeepSpeed uses PyTorch's extension builder, and PyTorch's headers include those of cuBLAS,
    // cuSPARSE and cuSOLVER.
    RuntimeCompiler {
        names: &["deepspeed"],
        needs: &[
            Nvcc { variable: None, oldest: [11, 0] },
            RUNTIME_HEADER,
            Header { file: "cublas_v2.h", component: "cublas" },
            Header { file: "cusparse.h", component: "cusparse" },
            Header { file: "cusolverDn.h", component: "cusolver" },
            Link("cudart", &["lib64", "lib"]),
            CXX,
            Ninja,
            PythonHeader,
        ],
        is_optional: true,
        prebuilt: None,
    },
];

/// Looks up a package by its name as pip prints it. Returns `None` if it is not known to compile at
/// run time.
pub fn runtime_compiler(package: &str) -> Option<&'static RuntimeCompiler> {
    RUNTIME_COMPILERS.iter().find(|known| known.names.contains(&package))
}
