//! The add-ons: components such as cuDNN and NCCL, which NVIDIA releases separately from the CUDA
//! Toolkit.

use super::Group::Cudnn;
use super::Tie::{Follower, Member};
use super::Versioning::{Portable, Separate};
use super::declare::{archive, bitcode, component, header, lib};
use super::{Component, Part};

/// The libraries of a complete cuDNN: first those in every release of cuDNN 9, then those of cuDNN
/// 8.
#[rustfmt::skip]
pub const CUDNN_FAMILIES: &[&[&str]] = &[
    &["cudnn", "cudnn_graph", "cudnn_ops", "cudnn_cnn", "cudnn_adv", "cudnn_heuristic",
      "cudnn_engines_precompiled", "cudnn_engines_runtime_compiled"],
    &["cudnn", "cudnn_ops_infer", "cudnn_ops_train", "cudnn_cnn_infer", "cudnn_cnn_train",
      "cudnn_adv_infer", "cudnn_adv_train"],
];

const fn cudnn(name: &'static str) -> Part {
    lib(name).tie(Member(Cudnn))
}

const fn cudnn_archive(name: &'static str) -> Part {
    linux_archive(name).tie(Follower(Cudnn))
}

const fn linux_lib(name: &'static str) -> Part {
    lib(name).linux_only()
}

const fn linux_header(name: &'static str, marker: &'static str) -> Part {
    header(name, marker).linux_only()
}

const fn linux_archive(name: &'static str) -> Part {
    archive(name).linux_only()
}

#[rustfmt::skip]
pub static COMPONENTS: &[Component] = &[
    component("cudnn", Separate, &[
        cudnn("cudnn").needs(&["cublasLt", "nvrtc"]).opens_later("cudnn_"),
        cudnn("cudnn_graph"), cudnn("cudnn_ops"), cudnn("cudnn_cnn"), cudnn("cudnn_adv"),
        cudnn("cudnn_heuristic"), cudnn("cudnn_ext"), cudnn("cudnn_engines_precompiled"),
        cudnn("cudnn_engines_runtime_compiled"), cudnn("cudnn_engines_tensor_ir"),
        cudnn("cudnn_ops_infer"), cudnn("cudnn_ops_train"), cudnn("cudnn_cnn_infer"),
        cudnn("cudnn_cnn_train"), cudnn("cudnn_adv_infer"), cudnn("cudnn_adv_train"),
        cudnn_archive("cudnn_static"), cudnn_archive("cudnn_graph_static"), cudnn_archive("cudnn_ops_static"),
        cudnn_archive("cudnn_cnn_static"), cudnn_archive("cudnn_adv_static"), cudnn_archive("cudnn_heuristic_static"),
        cudnn_archive("cudnn_engines_precompiled_static"), cudnn_archive("cudnn_engines_runtime_compiled_static"),
        cudnn_archive("cudnn_ops_infer_static"), cudnn_archive("cudnn_ops_train_static"),
        cudnn_archive("cudnn_cnn_infer_static"), cudnn_archive("cudnn_cnn_train_static"),
        cudnn_archive("cudnn_adv_infer_static"), cudnn_archive("cudnn_adv_train_static"),
        header("cudnn", "cudnn.h").claims(&["cudnn*"]).tie(Follower(Cudnn)),
    ])
    .packages(&["nvidia-cudnn"], &["cudnn", "libcudnn"])
    .variable("CUDNN_PATH")
    .macros(&["cudnn_version.h", "cudnn.h"], &["CUDNN_MAJOR", "CUDNN_MINOR", "CUDNN_PATCHLEVEL"]),

    component("nccl", Separate, &[
        linux_lib("nccl"),
        linux_header("nccl", "nccl.h").claims(&["nccl*"]),
        linux_archive("nccl_static"),
        bitcode("nccl_device", "libnccl_device.bc").linux_only(),
    ])
    .packages(&["nvidia-nccl"], &["nccl"])
    .variable("NCCL_HOME")
    .macros(&["nccl.h"], &["NCCL_MAJOR", "NCCL_MINOR", "NCCL_PATCH"]),

    component("nvshmem", Separate, &[
        linux_lib("nvshmem_host"),
        linux_header("nvshmem", "nvshmem.h").claims(&["nvshmem*"]),
        linux_archive("nvshmem_device"),
        bitcode("nvshmem_device", "libnvshmem_device.bc").linux_only(),
    ])
    .packages(&["nvidia-nvshmem"], &["libnvshmem", "libnvshmem3"]),

    component("tensorrt", Separate, &[
        lib("nvinfer"),
        lib("nvinfer_plugin").needs(&["nvinfer"]),
        lib("nvonnxparser").needs(&["nvinfer"]),
        header("tensorrt", "NvInfer.h").claims(&["NvInfer*", "NvOnnx*"]),
        linux_archive("nvinfer_static"),
        linux_archive("nvinfer_plugin_static").needs(&["nvinfer_static"]),
        linux_archive("nvonnxparser_static").needs(&["nvinfer_static"]),
    ])
    .packages(&["tensorrt-libs"], &[])
    .wheel_folder("tensorrt_libs")
    .macros(&["NvInferVersion.h"], &["NV_TENSORRT_MAJOR", "NV_TENSORRT_MINOR", "NV_TENSORRT_PATCH"]),

    component("cublasmp", Separate, &[
        linux_lib("cublasmp").needs(&["cublas", "cublasLt"]),
        linux_header("cublasmp", "cublasmp.h"),
    ])
    .packages(&["nvidia-cublasmp"], &["libcublasmp"]),

    component("cufftMp", Separate, &[
        linux_lib("cufftMp").needs(&["nvshmem_host"]).deep_bind(),
        linux_header("cufftMp", "cufftMp.h"),
    ])
    .packages(&["nvidia-cufftmp"], &["libcufftmp"]),

    component("cusolverMp", Separate, &[
        linux_lib("cusolverMp").needs(&["cublas", "cudart", "cusolver", "nccl"]),
        linux_header("cusolverMp", "cusolverMp.h"),
    ])
    .packages(&["nvidia-cusolvermp"], &["libcusolvermp"]),

    component("mathdx", Separate, &[
        lib("mathdx").needs(&["nvrtc"]),
        header("mathdx", "libmathdx.h"),
        linux_archive("mathdx_static"),
    ])
    .packages(&["nvidia-libmathdx"], &["libmathdx"])
    .macros(&["libmathdx.h"], &["LIBMATHDX_VER_MAJOR", "LIBMATHDX_VER_MINOR", "LIBMATHDX_VER_PATCH"]),

    component("cudss", Separate, &[
        lib("cudss").needs(&["cublas", "cublasLt", "nvrtc"]),
        header("cudss", "cudss.h").claims(&["cudss*"]),
        linux_archive("cudss_static").needs(&["cublas_static"]),
    ])
    .packages(&["nvidia-cudss"], &["libcudss"])
    .macros(&["cudss.h"], &["CUDSS_VERSION_MAJOR", "CUDSS_VERSION_MINOR", "CUDSS_VERSION_PATCH"]),

    component("cusparseLt", Separate, &[
        lib("cusparseLt"),
        header("cusparseLt", "cusparseLt.h"),
        archive("cusparseLt_static"),
    ])
    .packages(&["nvidia-cusparselt"], &["cusparselt"])
    .macros(&["cusparseLt.h"], &["CUSPARSELT_VER_MAJOR", "CUSPARSELT_VER_MINOR", "CUSPARSELT_VER_PATCH"]),

    component("cutensor", Separate, &[
        lib("cutensor").needs(&["cublasLt"]),
        lib("cutensorMg").needs(&["cutensor", "cublasLt"]),
        linux_lib("cutensorMp").needs(&["cutensor", "cublasLt", "cudart", "nccl"]),
        header("cutensor", "cutensor.h").claims(&["cutensor", "cutensorM*"]),
        archive("cutensor_static").needs(&["cublasLt_static"]),
        archive("cutensorMg_static").needs(&["cutensor_static"]),
    ])
    .packages(&["cutensor"], &["cutensor"])
    .wheel_folder("cutensor")
    .macros(&["cutensor.h"], &["CUTENSOR_MAJOR", "CUTENSOR_MINOR", "CUTENSOR_PATCH"]),

    component("cudensitymat", Separate, &[
        linux_lib("cudensitymat").needs(&[
            "cutensornet", "cutensor", "cusolver", "cublasLt", "cublas", "curand", "cusparse", "nvJitLink",
        ]),
        linux_header("cudensitymat", "cudensitymat.h"),
    ])
    .packages(&["cudensitymat"], &["cudensitymat"])
    .wheel_folder("cuquantum"),

    component("cupauliprop", Separate, &[linux_lib("cupauliprop"), linux_header("cupauliprop", "cupauliprop.h")])
        .packages(&["cupauliprop"], &["cupauliprop"])
        .wheel_folder("cuquantum"),

    component("cutensornet", Separate, &[
        linux_lib("cutensornet").needs(&["cutensor", "cublas", "cusolver"]),
        linux_header("cutensornet", "cutensornet.h").claims(&["cutensornet*"]),
        linux_archive("cutensornet_static").needs(&["cutensor_static", "cusolver_static"]),
    ])
    .packages(&["cutensornet"], &["cutensornet"])
    .wheel_folder("cuquantum"),

    component("custabilizer", Separate, &[linux_lib("custabilizer"), linux_header("custabilizer", "custabilizer.h")])
        .packages(&["custabilizer"], &["custabilizer"])
        .wheel_folder("cuquantum"),

    component("custatevec", Separate, &[
        linux_lib("custatevec").needs(&["cublas", "cublasLt"]),
        linux_header("custatevec", "custatevec.h").claims(&["custatevec*"]),
        linux_archive("custatevec_static").needs(&["cublas_static"]),
    ])
    .packages(&["custatevec"], &["custatevec"])
    .wheel_folder("cuquantum"),

    component("nvpl_fftw", Portable, &[linux_lib("nvpl_fftw")])
        .packages(&["nvpl-fft"], &["libnvpl-fft"])
        .wheel_folder("nvpl"),

    component("cutlass", Portable, &[header("cutlass", "cutlass/cutlass.h"), header("cute", "cute/tensor.hpp")])
        .packages(&["nvidia-cutlass"], &["cutlass"])
        .wheel_folder("cutlass_library/source")
        .macros(&["cutlass/version.h"], &["CUTLASS_MAJOR", "CUTLASS_MINOR", "CUTLASS_PATCH"]),
];
