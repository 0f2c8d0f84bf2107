//! Real Python packages with their dependencies. Each must pass `doctor`, fail once a wheel is
//! removed, and be repaired by one `--fix`.

#![allow(clippy::disallowed_methods, reason = "uv is given the user's `PATH` and cache")]

use std::process::Command;
use std::sync::{Mutex, PoisonError};

use cudascout_testkit::fixtures::{self, UV};
use cudascout_testkit::{Machine, Run, TempDir, assert_says, fleet, online_command};

use crate::doctor::fleet::with_whole_api;
use crate::{CUDASCOUT, json};

/// A stack takes gigabytes, so only one is on disk at a time.
static DISK: Mutex<()> = Mutex::new(());

/// A Python environment made by uv, on one of the test kit's mock machines.
struct Stack {
    folder: TempDir,
    machine: Machine,
}

impl Stack {
    fn install(requirements: &str) -> Self {
        let folder = TempDir::new_in(fixtures::folder()).unwrap();
        let stack = Self { folder, machine: with_whole_api(fleet::RTX_4090.machine()) };
        Run::ok(stack.command("uv").args(["venv", "env"]));
        Run::ok(stack.command("uv").args(["pip", "install"]).args(requirements.split(' ')));
        stack
    }

    fn command(&self, program: &str) -> Command {
        let (env, mut command) = (self.folder.path().join("env"), online_command(program));
        let path = std::env::var_os("PATH").unwrap();
        let path = [UV.prefix().join("bin")].into_iter().chain(std::env::split_paths(&path));
        command
            .current_dir(self.folder.path())
            .env("VIRTUAL_ENV", env)
            .env("PATH", std::env::join_paths(path).unwrap());
        if std::env::var_os("UV_CACHE_DIR").is_none() {
            command.env("UV_CACHE_DIR", self.folder.path().join("cache"));
        }
        command.env("CUDASCOUT_DIR", self.folder.path().join("data"));
        command
    }

    /// Runs `cudascout` on the mock machine, with the real C library. With `through_run`, the
    /// wheels' libraries are first put on the loader's search path.
    fn cudascout(&self, arguments: &str, through_run: bool) -> Run {
        let mut command = self.command(CUDASCOUT);
        command
            .env("LD_LIBRARY_PATH", "/lib/x86_64-linux-gnu")
            .arg("--sysroot")
            .arg(self.machine.root());
        if through_run {
            command.args(["run", "--", CUDASCOUT, "--sysroot"]).arg(self.machine.root());
        }
        Run::of(command.args(arguments.split(' ')))
    }
}

struct Case {
    install: &'static str,
    remove: &'static str,
    /// The library that `doctor` must report as missing, and `cudascout load` must load after the
    /// fix.
    library: &'static str,
    /// Python code that must run after the fix.
    code: &'static str,
    /// Whether the package finds NVIDIA's wheels only under `cudascout run`.
    needs_run: bool,
}

fn is_fixed_in_one_round(Case { install, remove, library, code, needs_run }: Case) {
    let _turn = DISK.lock().unwrap_or_else(PoisonError::into_inner);
    let stack = Stack::install(install);
    let healthy = stack.cudascout("doctor --quick", needs_run);
    assert_eq!(healthy.status, Some(0), "{}", healthy.stdout);

    Run::ok(stack.command("uv").args(["pip", "uninstall", remove]));
    let (load, broken) = (format!("load {library}"), stack.cudascout("doctor --quick", false));
    assert_ne!(stack.cudascout(&load, false).status, Some(0));
    assert_eq!(broken.status, Some(1), "{}", broken.stdout);
    assert!(broken.stdout.lines().count() <= 25, "{}", broken.stdout);
    let verdict = broken.stdout.lines().nth(1).unwrap();
    ["will not use the GPU", library]
        .iter()
        .for_each(|expected_text| assert_says(verdict, expected_text));

    let fixed = stack.cudascout("doctor --quick --fix --yes --json", false);
    let applied = json(&fixed)["applied"].take();
    let installs = applied.as_array().unwrap().iter().filter(|step| step["action"] == "install");
    assert_eq!(installs.count(), 1, "{fixed:?}");
    let again = stack.cudascout("doctor --quick", needs_run);
    assert_eq!(again.status, Some(0), "{}", again.stdout);
    assert_eq!(stack.cudascout(&load, false).status, Some(0));
    let mut python = stack.command(if needs_run { CUDASCOUT } else { "env" });
    Run::ok(python.args(needs_run.then_some("run")).args(["--", "env/bin/python", "-c", code]));
}

macro_rules! stacks {
    ($($name:ident: $install:literal - $remove:literal, $library:literal, $code:literal $(, $needs_run:ident)?;)*) => {$(
        #[test]
        #[ignore = "fetches a Python stack"]
        fn $name() {
            let needs_run = !stringify!($($needs_run)?).is_empty();
            is_fixed_in_one_round(Case { install: $install, remove: $remove, library: $library, code: $code, needs_run });
        }
    )*};
}

mod full {
    use super::*;

    stacks! {
        numba_cuda: "numba-cuda[cu12]==0.30.4" - "nvidia-cuda-nvrtc-cu12", "nvrtc",
            "from cuda.bindings import nvrtc; assert nvrtc.nvrtcVersion()[1] == 12";
        xgboost: "xgboost==3.2.0" - "nvidia-nccl-cu12", "nccl", "import xgboost";
        faster_whisper: "faster-whisper==1.2.1 ctranslate2==4.9.4 nvidia-cublas-cu12" - "nvidia-cublas-cu12", "cublas",
            "import ctypes, faster_whisper; ctypes.CDLL('libcublas.so.12')", needs_run;
    }

    /// Triton needs none of NVIDIA's wheels, but bundles its own ptxas.
    #[test]
    #[ignore = "fetches a Python stack"]
    fn triton() {
        let _turn = DISK.lock().unwrap_or_else(PoisonError::into_inner);
        let stack = Stack::install("triton==3.9.0");
        assert_eq!(stack.cudascout("doctor --quick", false).status, Some(0));
        assert_says(
            stack.cudascout("doctor --quick --gpu A100 --driver 470", false).stdout,
            "driver-too-old] triton is for CUDA 12",
        );
        let shell = |script: String| Run::ok(stack.command("sh").args(["-c", &script]));
        let ptxas = "env/lib/*/site-packages/triton/backends/nvidia/bin/ptxas";
        shell(format!("rm {ptxas}"));
        assert_says(
            stack.cudascout("doctor --quick", false).stdout.lines().nth(1).unwrap(),
            "bin/ptxas",
        );
        assert_eq!(stack.cudascout("doctor --quick --fix --yes", false).status, Some(0));
        assert_says(shell(format!("{ptxas} --version")), "release");
    }
}

mod large {
    use super::*;

    stacks! {
        pytorch: "torch==2.16.0" - "nvidia-cusparse", "cusparse", "import torch";
        jax: "jax[cuda12]==0.10.2" - "nvidia-cudnn-cu12", "cudnn",
            "from jax_cuda12_plugin import _versions; assert _versions.cudnn_get_version() > 90800";
        tensorflow: "tensorflow[and-cuda]==2.22.0" - "nvidia-cusolver-cu12", "cusolver", "import tensorflow";
        cupy: "cupy-cuda12x[ctk]==14.3.0" - "nvidia-cufft-cu12", "cufft", "from cupy.cuda import cufft";
        onnxruntime: "onnxruntime-gpu[cuda,cudnn]==1.32.0" - "nvidia-curand", "curand",
            "import ctypes, onnxruntime; onnxruntime.preload_dlls(); ctypes.CDLL('libcurand.so.10')";
        bitsandbytes: "bitsandbytes==0.50.2 torch==2.16.0" - "nvidia-cublas", "cublas", "import bitsandbytes";
        faiss: "faiss-gpu-cu12==1.14.1.post1" - "nvidia-cublas-cu12", "cublas", "import faiss";
        mlx: "mlx[cuda12]==0.32.5" - "nvidia-cudnn-cu12", "cudnn", "import ctypes; ctypes.CDLL('libcudnn.so.9')", needs_run;
        pennylane: "pennylane-lightning-gpu==0.45.0" - "custatevec-cu12", "custatevec", "from pennylane_lightning import lightning_gpu_ops";
        qiskit_aer: "qiskit-aer-gpu==0.18.2" - "nvidia-cusolver-cu12", "cusolver", "import qiskit_aer";
        cudf: "cudf-cu12==26.10.2" - "nvidia-nvjitlink-cu12", "nvJitLink", "import libcudf; libcudf.load_library()";
    }
}
