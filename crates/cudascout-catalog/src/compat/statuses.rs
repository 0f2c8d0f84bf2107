//! The error codes that the driver returns when it cannot start, with the cause and the fix of
//! each.

/// A `CUresult` error code from `cuda.h`.
#[derive(Debug)]
pub struct Status {
    /// The numeric code.
    pub code: i32,
    /// The error's name, without the prefix `CUDA_ERROR_`.
    pub name: &'static str,
    /// The explanation that is printed after the error's name.
    pub cause: &'static str,
    /// How to fix the error.
    pub advice: &'static str,
    /// Whether the fix must be applied by root on the Linux host, and so cannot be applied as it
    /// stands in a container or on Windows.
    pub needs_fix_on_host: bool,
}

const fn row(code: i32, name: &'static str, cause: &'static str, advice: &'static str) -> Status {
    Status { code, name, cause, advice, needs_fix_on_host: false }
}

const fn host(code: i32, name: &'static str, cause: &'static str, advice: &'static str) -> Status {
    Status { needs_fix_on_host: true, ..row(code, name, cause, advice) }
}

/// The errors that `cuda.h` lists for `cuInit`, and others that are known to occur when a GPU is
/// started.
#[rustfmt::skip]
pub static STATUSES: &[Status] = &[
    host(1, "INVALID_VALUE",
        "libcuda refused a valid call, so it is not a working driver",
        "install the driver again"),
    row(2, "OUT_OF_MEMORY",
        "the driver ran out of memory or of address space",
        "free memory on the GPU, lift any `ulimit -v`, or show fewer GPUs with CUDA_VISIBLE_DEVICES"),
    host(3, "NOT_INITIALIZED",
        "the kernel module could not set the GPU up",
        "read `dmesg | grep NVRM`; if it names HMM, load nvidia_uvm with uvm_disable_hmm=1"),
    host(4, "DEINITIALIZED",
        "the driver is shutting down",
        "try again; if the error persists, reboot"),
    row(34, "STUB_LIBRARY",
        "this libcuda is a stub, which is for linking only",
        "take the stub's folder off the loader's path"),
    host(36, "CALL_REQUIRES_NEWER_DRIVER",
        "the kernel module is too old for this libcuda",
        "upgrade the driver"),
    row(46, "DEVICE_UNAVAILABLE",
        "another process has exclusive use of the GPU, or its compute mode forbids use",
        "stop that process, or have root run `nvidia-smi -c DEFAULT`"),
    row(100, "NO_DEVICE",
        "the driver sees no GPU",
        "see whether `nvidia-smi -L` lists one"),
    row(101, "INVALID_DEVICE",
        "one of the selected GPUs cannot be used",
        "name each GPU once in CUDA_VISIBLE_DEVICES, and see whether `nvidia-smi -L` reports a failed one"),
    host(102, "DEVICE_NOT_LICENSED",
        "this virtual GPU has no licence",
        "give the nvidia-gridd service its token, and restart it"),
    row(214, "ECC_UNCORRECTABLE",
        "the GPU's memory has an error that cannot be corrected",
        "have root reset the GPU with `nvidia-smi -r`"),
    row(221, "JIT_COMPILER_NOT_FOUND",
        "the driver's PTX compiler, libnvidia-ptxjitcompiler, is missing",
        "install that part of the driver; in a container, add `compute` to NVIDIA_DRIVER_CAPABILITIES"),
    row(222, "UNSUPPORTED_PTX_VERSION",
        "the PTX version is newer than the driver supports",
        "upgrade the driver"),
    row(223, "JIT_COMPILATION_DISABLED",
        "compiling PTX is switched off",
        "unset CUDA_DISABLE_PTX_JIT and CUDA_DISABLE_JIT"),
    row(304, "OPERATING_SYSTEM",
        "a system call failed, as it does in a sandbox",
        "allow the driver's calls and devices in the seccomp, Landlock or AppArmor profile"),
    row(500, "NOT_FOUND",
        "a part of the driver is missing, as in an old container runtime under WSL",
        "upgrade the NVIDIA Container Toolkit to 1.14.4, or Docker Desktop to 4.31"),
    row(800, "NOT_PERMITTED",
        "this user may not open the GPU",
        "give the user access to /dev/nvidia*, usually by the group `video`"),
    row(801, "NOT_SUPPORTED",
        "this user or this virtual GPU is not allowed to run CUDA",
        "on a Jetson, join the groups `video` and `render`; on a virtual GPU, use a profile with CUDA"),
    host(802, "SYSTEM_NOT_READY",
        "a service that the GPUs need is not running, usually Fabric Manager",
        "install nvidia-fabricmanager of exactly the driver's version, and run `sudo systemctl start nvidia-fabricmanager`"),
    host(803, "SYSTEM_DRIVER_MISMATCH",
        "libcuda does not match the kernel module",
        "reboot, so that the new module is loaded"),
    row(804, "COMPAT_NOT_SUPPORTED_ON_DEVICE",
        "libcuda is newer than the kernel module, which only data-centre GPUs and Jetsons allow",
        "reboot if the driver was just upgraded; otherwise remove the cuda-compat package"),
    row(805, "MPS_CONNECTION_FAILED",
        "the MPS daemon cannot be reached",
        "start it with `nvidia-cuda-mps-control -d` as this user, or correct CUDA_MPS_PIPE_DIRECTORY"),
    row(806, "MPS_RPC_FAILURE",
        "a call to the MPS server failed",
        "restart MPS: `echo quit | nvidia-cuda-mps-control; nvidia-cuda-mps-control -d`"),
    row(807, "MPS_SERVER_NOT_READY",
        "the MPS server is recovering from a failure",
        "wait until its clients have ended, and try again"),
    row(808, "MPS_MAX_CLIENTS_REACHED",
        "the MPS server has as many clients as it can take",
        "stop some of the MPS clients"),
    row(809, "MPS_MAX_CONNECTIONS_REACHED",
        "the MPS server has no connection to the GPU left",
        "lower CUDA_DEVICE_MAX_CONNECTIONS in the MPS clients"),
    row(810, "MPS_CLIENT_TERMINATED",
        "the MPS server ended this client",
        "start the program again"),
    row(919, "FABRIC_NOT_READY",
        "Fabric Manager has not finished setting the GPUs up",
        "try again, or raise CUDA_FABRIC_INIT_TIMEOUT_MS"),
    host(999, "UNKNOWN",
        "the nvidia_uvm kernel module is absent or stuck, as after a suspend",
        "stop every program that uses the GPU, and run `sudo modprobe -r nvidia_uvm; sudo modprobe nvidia_uvm`"),
];

/// Looks up an error by its numeric code.
pub fn status(code: i32) -> Option<&'static Status> {
    STATUSES.iter().find(|status| status.code == code)
}
