//! The packages to test, each in its own environment.

pub struct Case {
    pub name: &'static str,
    /// The packages to install first, with their dependencies.
    pub install: &'static str,
    /// A package built for another PyTorch, which is installed afterwards without its dependencies.
    pub mismatched: Option<&'static str>,
    /// Python code that fails if the package is broken: an import, and for a few packages a first
    /// call.
    pub check_script: &'static str,
    /// Text that an error or a warning of `doctor` must contain if `check_script` fails. It was
    /// model-labelled, from the traceback.
    pub cause: Option<&'static str>,
    /// Whether cudascout's catalog has an entry for the package.
    pub is_in_catalog: bool,
}

const fn case(name: &'static str, install: &'static str, check_script: &'static str) -> Case {
    Case { name, install, mismatched: None, check_script, cause: None, is_in_catalog: false }
}

/// Returns a case that installs a package built for another PyTorch next to PyTorch 2.16.
const fn mismatched(name: &'static str, package: &'static str, check_script: &'static str) -> Case {
    let install = "torch==2.16.0 numpy pillow tqdm requests";
    Case { mismatched: Some(package), ..case(name, install, check_script).fails("was built for") }
}

impl Case {
    const fn fails(self, cause: &'static str) -> Self {
        Self { cause: Some(cause), ..self }
    }

    const fn in_catalog(self) -> Self {
        Self { is_in_catalog: true, ..self }
    }
}

/// Checks that the NVRTC which spconv's dependency cumm ships can compile an empty program.
const SPCONV_COMPILES: &str = "import ctypes, glob, sysconfig, spconv, cumm.core_cc
nvrtc = ctypes.CDLL(glob.glob(sysconfig.get_path('platlib') + '/cumm*.libs/libnvrtc-[0-9a]*')[0])
program = ctypes.c_void_p()
nvrtc.nvrtcCreateProgram(ctypes.byref(program), b'', b'empty.cu', 0, None, None)
assert nvrtc.nvrtcCompileProgram(program, 0, None) == 0";

#[rustfmt::skip]
pub const CASES: &[Case] = &[
    case("torch", "torch==2.16.0 numpy", "import torch").in_catalog(),
    case("torchvision", "torch==2.16.0 torchvision==0.29.2", "import torchvision").in_catalog(),
    case("torchaudio", "torch==2.16.0 torchaudio==2.11.1 numpy", "import torchaudio").in_catalog(),
    case("torchcodec", "torch==2.16.0 torchcodec==1.0.0 numpy", "import torchcodec").in_catalog(),
    case("xformers", "torch==2.16.0 xformers==0.0.36", "import xformers.ops").in_catalog(),
    case("bitsandbytes", "torch==2.16.0 bitsandbytes==0.50.2", "import bitsandbytes").in_catalog(),
    case("cupy", "cupy-cuda13x[ctk]==14.2.0 cuda-toolkit==13.2.*", "import cupy").in_catalog(),
    case("numba-cuda", "numba-cuda[cu13]==0.30.4 cuda-toolkit==13.2.*", "import numba.cuda").in_catalog(),
    case("torchao", "torch==2.16.0 torchao==0.18.0 numpy", "import torchao"),
    case("gsplat", "torch==2.16.0 gsplat==1.5.3 setuptools", "import gsplat"),
    case("tilelang", "torch==2.16.0 tilelang==0.1.16", "import tilelang"),
    case("faiss", "faiss-gpu-cu12==1.14.1.post1", "import faiss"),
    case("warp", "warp-lang==1.20.1", "import warp"),
    case("taichi", "taichi==1.7.4", "import taichi"),
    case("catboost", "catboost==1.2.10", "import catboost"),
    case("xgboost", "xgboost==3.2.0", "import xgboost"),
    case("spconv", "spconv-cu126==2.3.8", SPCONV_COMPILES),
    case("nvimgcodec", "nvidia-nvimgcodec-cu12==0.9.0.20", "import nvidia.nvimgcodec"),

    case("flashinfer", "torch==2.16.0 flashinfer-python==0.7.6.post1",
        "import flashinfer.jit.cpp_ext as jit; jit.get_cuda_path()").fails("finds no nvcc").in_catalog(),
    case("deepspeed", "torch==2.16.0 deepspeed==0.20.4 setuptools",
        "import deepspeed.ops.op_builder.builder as ops; ops.installed_cuda_version()").fails("finds no nvcc").in_catalog(),
    case("deepgemm", "torch==2.16.0 sgl-deep-gemm==0.2.5 numpy", "import deep_gemm").fails("finds no nvcc").in_catalog(),
    // This package calls `torch.jit.script`, which PyTorch 2.16 lacks.
    case("cuequivariance", "torch==2.14.1 cuequivariance-ops-torch-cu13==0.14.0", "import cuequivariance_ops_torch")
        .fails("libnvrtc.so.13"),
    // The mock driver has no video libraries, as in a container that was given only `compute`.
    case("pynvvideocodec", "pynvvideocodec==3.0.0", "import PyNvVideoCodec").fails("libnvidia-encode.so.1"),

    mismatched("old-torchvision", "torchvision==0.26.0", "import torchvision").in_catalog(),
    mismatched("old-torchaudio", "torchaudio==2.9.1", "import torchaudio").in_catalog(),
    mismatched("cu130-torchaudio", "torchaudio==2.11.0", "import torchaudio").in_catalog(),
    mismatched("old-xformers", "xformers==0.0.32.post2", "import xformers.ops").in_catalog(),
    mismatched("old-torchao", "torchao==0.13.0", "import torchao"),
    mismatched("fbgemm", "fbgemm-gpu==1.9.0", "import fbgemm_gpu"),
    mismatched("sglang-kernel", "sglang-kernel==0.4.10", "import sgl_kernel"),
    mismatched("torchtext", "torchtext==0.18.0", "import torchtext"),
    mismatched("autoawq", "autoawq-kernels==0.0.9", "import torch, awq_ext"),
];
