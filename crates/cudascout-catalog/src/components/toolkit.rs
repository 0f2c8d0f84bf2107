//! The CUDA Toolkit's own components, and the driver.

use super::Group::{Compiler, Cublas, Nvrtc};
use super::Tie::{CompilerHeaders, Driver, Follower, Member, Runtime};
use super::Versioning::{Own, Portable, Release};
use super::declare::{archive, bitcode, component, header, lib, major_lib, math_archive, tool};
use super::{Component, Kind, Numbering};

/// The tools, headers and libraries that are needed to compile and link a kernel.
pub const COMPILER: &[(Kind, &str)] = &[
    (Kind::Tool, "nvcc"),
    (Kind::Tool, "cicc"),
    (Kind::Tool, "ptxas"),
    (Kind::Bitcode, "device"),
    (Kind::Header, "crt"),
    (Kind::Header, "cudart"),
    (Kind::Static, "cudadevrt"),
];

#[rustfmt::skip]
const RUNTIME_HEADERS: &[&str] = &[
    "cuda*", "builtin_types.h", "channel_descriptor.h", "common_functions.h", "cooperative_groups*",
    "cuComplex.h", "device_atomic_functions.*", "device_double_functions.h", "device_functions.h",
    "device_launch_parameters.h", "device_types.h", "driver_functions.h", "driver_types.h",
    "host_config.h", "host_defines.h", "library_types.h", "math_constants.h", "math_functions.h",
    "mma.h", "nvfunctional", "sm_2*", "sm_3*", "sm_6*", "surface_*", "texture_*", "vector_functions.*",
    "vector_types.h",
];

const ONE_BEHIND: Numbering = Numbering::Major { behind: 1 };

#[rustfmt::skip]
pub static COMPONENTS: &[Component] = &[
    component("cudart", Release, &[
        major_lib("cudart").tie(Runtime),
        header("cudart", "cuda_runtime.h").claims(RUNTIME_HEADERS).tie(CompilerHeaders),
        header("cuda", "cuda.h").tie(CompilerHeaders),
        archive("cudart_static").tie(Runtime),
        archive("cudadevrt").tie(Member(Compiler)),
    ])
    .packages(&["nvidia-cuda-runtime"], &["cuda-cudart", "cudatoolkit"])
    .macros(&["cuda_runtime_api.h"], &["CUDART_VERSION"]),

    component("nvcc", Release, &[
        tool("nvcc").tie(Member(Compiler)),
        tool("ptxas").tie(Member(Compiler)),
        tool("nvlink").tie(Member(Compiler)),
        tool("fatbinary").tie(Member(Compiler)),
        tool("cudafe++").tie(Member(Compiler)),
        tool("bin2c").tie(Follower(Compiler)),
        header("nvcc", "fatbinary_section.h").tie(Follower(Compiler)),
    ])
    .packages(&["nvidia-cuda-nvcc"], &["cuda-nvcc", "cuda-nvcc-tools"]),

    component("crt", Release, &[header("crt", "crt/host_config.h").tie(Member(Compiler))])
        .packages(&["nvidia-cuda-crt", "nvidia-cuda-nvcc"], &["cuda-crt", "cuda-nvcc"]),

    component("nvvm", Release, &[
        lib("nvvm").tie(Follower(Compiler)),
        header("nvvm", "nvvm.h").tie(Follower(Compiler)),
        tool("cicc").tie(Member(Compiler)),
        bitcode("device", "libdevice.10.bc").tie(Member(Compiler)),
    ])
    .packages(&["nvidia-nvvm", "nvidia-cuda-nvcc"], &["cuda-nvvm", "cuda-nvvm-tools", "cuda-nvvm-impl"]),

    component("cccl", Own, &[header("cccl", "cuda/std/version").claims(&["cuda", "cub", "thrust", "nv", "cccl"]).tie(CompilerHeaders)])
        .packages(&["nvidia-cuda-cccl"], &["cuda-cccl"]),

    component("nvrtc", Release, &[
        major_lib("nvrtc").opens_later("nvrtc-builtins").tie(Member(Nvrtc)),
        lib("nvrtc-builtins").numbering(Numbering::Release).tie(Member(Nvrtc)),
        header("nvrtc", "nvrtc.h").tie(Follower(Nvrtc)),
        archive("nvrtc_static").needs(&["nvrtc-builtins_static", "nvptxcompiler_static"]).tie(Follower(Nvrtc)),
        archive("nvrtc-builtins_static").tie(Follower(Nvrtc)),
    ])
    .packages(&["nvidia-cuda-nvrtc"], &["cuda-nvrtc"]),

    component("nvptxcompiler", Release, &[
        archive("nvptxcompiler_static").tie(Follower(Compiler)),
        header("nvptxcompiler", "nvPTXCompiler.h").tie(Follower(Compiler)),
    ])
    .packages(&["nvidia-nvptxcompiler", "nvidia-cuda-nvcc"], &["libnvptxcompiler", "cuda-nvcc"]),

    component("nvJitLink", Release, &[
        major_lib("nvJitLink"),
        header("nvjitlink", "nvJitLink.h"),
        archive("nvJitLink_static").needs(&["nvptxcompiler_static"]),
    ])
    .packages(&["nvidia-nvjitlink"], &["libnvjitlink"])
    .since(12),

    component("nvfatbin", Release, &[
        major_lib("nvfatbin"),
        header("nvfatbin", "nvFatbin.h"),
        archive("nvfatbin_static"),
    ])
    .packages(&["nvidia-nvfatbin"], &["libnvfatbin"])
    .wheels_since(12, 4)
    .since(12),

    component("culibos", Release, &[archive("culibos").linux_only()])
        .packages(&["nvidia-cuda-culibos", "nvidia-cuda-runtime"], &["cuda-culibos", "cuda-cudart"]),

    component("cublas", Own, &[
        major_lib("cublas").needs(&["cublasLt"]).tie(Member(Cublas)),
        major_lib("cublasLt").tie(Member(Cublas)),
        major_lib("nvblas").needs(&["cublas", "cublasLt"]).tie(Follower(Cublas)),
        header("cublas", "cublas.h").claims(&["cublas*", "nvblas.h"]).tie(Follower(Cublas)),
        math_archive("cublas_static").needs(&["cublasLt_static", "culibos"]).tie(Follower(Cublas)),
        math_archive("cublasLt_static").tie(Follower(Cublas)),
    ])
    .packages(&["nvidia-cublas"], &["libcublas"])
    .macros(&["cublas_api.h"], &["CUBLAS_VER_MAJOR", "CUBLAS_VER_MINOR", "CUBLAS_VER_PATCH"]),

    component("cufft", Own, &[
        lib("cufft").numbering(ONE_BEHIND),
        lib("cufftw").numbering(ONE_BEHIND).needs(&["cufft"]),
        header("cufft", "cufft.h").claims(&["cufft*", "cudalibxt.h"]),
        math_archive("cufft_static"),
        math_archive("cufft_static_nocallback"),
        math_archive("cufftw_static").needs(&["cufft_static"]),
    ])
    .packages(&["nvidia-cufft"], &["libcufft"])
    .macros(&["cufft.h"], &["CUFFT_VER_MAJOR", "CUFFT_VER_MINOR", "CUFFT_VER_PATCH"]),

    component("curand", Own, &[lib("curand"), header("curand", "curand.h").claims(&["curand*"]), math_archive("curand_static")])
        .packages(&["nvidia-curand"], &["libcurand"])
        .macros(&["curand.h"], &["CURAND_VER_MAJOR", "CURAND_VER_MINOR", "CURAND_VER_PATCH"]),

    component("cusolver", Own, &[
        lib("cusolver").needs(&["nvJitLink", "cusparse", "cublasLt", "cublas"]),
        lib("cusolverMg").needs(&["nvJitLink", "cublasLt", "cublas"]),
        header("cusolver", "cusolverDn.h").claims(&["cusolver*"]),
        math_archive("cusolver_static").needs(&[
            "cusolver_lapack_static", "cusolver_metis_static", "cublas_static", "cusparse_static", "culibos",
        ]),
        math_archive("cusolver_lapack_static"),
        math_archive("cusolver_metis_static"),
    ])
    .packages(&["nvidia-cusolver"], &["libcusolver"])
    .macros(&["cusolver_common.h"], &["CUSOLVER_VER_MAJOR", "CUSOLVER_VER_MINOR", "CUSOLVER_VER_PATCH"]),

    component("cusparse", Own, &[
        lib("cusparse").needs(&["nvJitLink"]),
        header("cusparse", "cusparse.h").claims(&["cusparse*"]),
        math_archive("cusparse_static").needs(&["nvJitLink_static", "culibos"]),
    ])
    .packages(&["nvidia-cusparse"], &["libcusparse"])
    .macros(&["cusparse.h"], &["CUSPARSE_VER_MAJOR", "CUSPARSE_VER_MINOR", "CUSPARSE_VER_PATCH"]),

    component("npp", Own, &[
        major_lib("nppc"),                      math_archive("nppc_static"),
        major_lib("nppial").needs(&["nppc"]),   math_archive("nppial_static").needs(&["nppc_static"]),
        major_lib("nppicc").needs(&["nppc"]),   math_archive("nppicc_static").needs(&["nppc_static"]),
        major_lib("nppidei").needs(&["nppc"]),  math_archive("nppidei_static").needs(&["nppc_static"]),
        major_lib("nppif").needs(&["nppc"]),    math_archive("nppif_static").needs(&["nppc_static"]),
        major_lib("nppig").needs(&["nppc"]),    math_archive("nppig_static").needs(&["nppc_static"]),
        major_lib("nppim").needs(&["nppc"]),    math_archive("nppim_static").needs(&["nppc_static"]),
        major_lib("nppist").needs(&["nppc"]),   math_archive("nppist_static").needs(&["nppc_static"]),
        major_lib("nppisu").needs(&["nppc"]),   math_archive("nppisu_static").needs(&["nppc_static"]),
        major_lib("nppitc").needs(&["nppc"]),   math_archive("nppitc_static").needs(&["nppc_static"]),
        major_lib("npps").needs(&["nppc"]),     math_archive("npps_static").needs(&["nppc_static"]),
        header("npp", "npp.h").claims(&["npp*"]),
    ])
    .packages(&["nvidia-npp"], &["libnpp"])
    .macros(&["npp.h"], &["NPP_VER_MAJOR", "NPP_VER_MINOR", "NPP_VER_PATCH"]),

    component("nvjpeg", Own, &[major_lib("nvjpeg"), header("nvjpeg", "nvjpeg.h"), math_archive("nvjpeg_static")])
        .packages(&["nvidia-nvjpeg"], &["libnvjpeg"])
        .macros(&["nvjpeg.h"], &["NVJPEG_VER_MAJOR", "NVJPEG_VER_MINOR", "NVJPEG_VER_PATCH"]),

    component("cufile", Own, &[
        lib("cufile").linux_only(),
        header("cufile", "cufile.h").linux_only(),
        math_archive("cufile_static"),
        lib("cufile_rdma").linux_only().needs(&["cufile"]),
        math_archive("cufile_rdma_static").needs(&["cufile_static"]),
    ])
    .packages(&["nvidia-cufile"], &["libcufile"])
    .wheels_since(12, 6),

    component("cupti", Release, &[
        major_lib("cupti"),
        header("cupti", "cupti.h").claims(&[
            "cupti*", "nvperf_*", "generated_cuda*", "generated_nvtx*", "cuda_stdint.h", "Openacc", "Openmp",
        ]),
        archive("cupti_static").linux_only(),
        lib("nvperf_host"),
        lib("nvperf_target"),
        archive("nvperf_host_static").linux_only(),
    ])
    .packages(&["nvidia-cuda-cupti"], &["cuda-cupti"]),

    component("cudla", Own, &[lib("cudla"), header("cudla", "cudla.h").claims(&["cudla*"]).linux_only()])
        .packages(&[], &["libcudla"]),

    component("nvtx", Release, &[
        header("nvtx", "nvtx3/nvToolsExt.h").claims(&["nvToolsExt*"]),
        lib("nvToolsExt"),
        lib("nvtx3interop"),
    ])
    .packages(&["nvidia-nvtx"], &["cuda-nvtx"]),

    component("profiler", Release, &[header("profiler", "cuda_profiler_api.h").claims(&["cudaProfiler.h"])])
        .packages(&["nvidia-cuda-profiler-api"], &["cuda-profiler-api"])
        .wheels_since(11, 8),

    component("nvml", Release, &[header("nvml", "nvml.h")])
        .packages(&["nvidia-nvml-dev"], &["cuda-nvml"]),

    component("driver", Portable, &[
        lib("cuda").files("cuda", "nvcuda").tie(Driver),
        lib("nvml").files("nvidia-ml", "nvml").tie(Driver),
        lib("nvcudla").linux_only().tie(Driver),
    ]),

    component("cuobjdump", Release, &[tool("cuobjdump")])
        .packages(&["nvidia-cuda-cuobjdump"], &["cuda-cuobjdump"])
    .wheels_since(13, 2),
    component("nvdisasm", Release, &[tool("nvdisasm")])
        .packages(&["nvidia-cuda-nvdisasm"], &["cuda-nvdisasm"])
    .wheels_since(13, 2),
    component("nvprune", Release, &[tool("nvprune")]).packages(&[], &["cuda-nvprune"]),
    component("cuxxfilt", Release, &[tool("cu++filt")]).packages(&[], &["cuda-cuxxfilt"]),
    component("nvprof", Release, &[tool("nvprof")]).packages(&[], &["cuda-nvprof"]),
    component("cuda-gdb", Release, &[tool("cuda-gdb"), tool("cuda-gdbserver")]).packages(&[], &["cuda-gdb"]),
    component("sanitizer", Release, &[tool("compute-sanitizer")])
        .packages(&["nvidia-cuda-sanitizer-api"], &["cuda-sanitizer-api"]),
    component("nsight-systems", Portable, &[tool("nsys"), tool("nsight-sys")]),
    component("nsight-compute", Portable, &[tool("ncu"), tool("nsight-compute")]).packages(&[], &["nsight-compute"]),
];
