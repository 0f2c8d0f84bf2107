//! What the files of popular Python packages cannot show. Any other package is judged without this.

use crate::components::{Entry, Kind, entry};

/// One package. In its names, `{}` stands for a CUDA major.
pub struct PythonPackage {
    name: &'static str,
    /// Its extras that it cannot use a GPU without, unless the machine has the same parts.
    pub extras: &'static [&'static str],
    parts: &'static [(Kind, &'static str)],
    /// Its own programs that it runs to compile, from `site-packages`.
    pub tools: &'static [&'static str],
    /// Whether it finds NVIDIA's wheels where the loader does not.
    pub reach: Reach,
    /// The variable that picks among its builds, with a value such as `128`.
    pub build_variable: Option<&'static str>,
    /// For a CUDA major, what to install to get its build.
    builds: &'static [(u32, &'static str)],
    /// Whether those bring cuDNN, whose newest versions have dropped old GPUs.
    pub brings_cudnn: bool,
    /// Another package that must go when it is replaced.
    twin: Option<&'static str>,
    /// The package that people install by mistake, which without this one runs on the CPU.
    cpu_package: Option<&'static str>,
    /// Whether the two have the same files, so that only one can be installed.
    pub replaces_cpu_package: bool,
}

/// Whether a package's own code finds NVIDIA's wheels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    /// It does.
    Finds,
    /// It does once the user has made this call.
    FindsAfter(&'static str),
    /// It leaves that to the loader.
    Never,
    /// It may.
    Unknown,
}

const PLAIN: PythonPackage = PythonPackage {
    name: "",
    extras: &[],
    parts: &[],
    tools: &[],
    reach: Reach::Finds,
    build_variable: None,
    builds: &[],
    brings_cudnn: false,
    twin: None,
    cpu_package: None,
    replaces_cpu_package: false,
};

/// XLA links libdevice into its kernels, and has ptxas assemble them.
const XLA: &[(Kind, &str)] = &[(Kind::Tool, "ptxas"), (Kind::Bitcode, "device")];

static PYTHON_PACKAGES: &[PythonPackage] = &[
    PythonPackage { name: "bitsandbytes", build_variable: Some("BNB_CUDA_VERSION"), ..PLAIN },
    PythonPackage { name: "ctranslate2", reach: Reach::Never, ..PLAIN },
    PythonPackage {
        name: "cupy-cuda{}x",
        extras: &["ctk"],
        // Its kernels include `cuda_fp16.h`, which includes the runtime's headers.
        parts: &[(Kind::Lib, "nvrtc"), (Kind::Header, "cudart")],
        // Before 14 it does not find the wheels. From 14 on it requires cuda-pathfinder, which does.
        reach: Reach::Unknown,
        builds: &[(12, "cupy-cuda12x[ctk]"), (13, "cupy-cuda13x[ctk]")],
        ..PLAIN
    },
    PythonPackage {
        name: "jax-cuda{}-plugin",
        extras: &["with-cuda"],
        parts: XLA,
        builds: &[(12, "jax[cuda12]"), (13, "jax[cuda13]")],
        twin: Some("jax-cuda{}-pjrt"),
        brings_cudnn: true,
        cpu_package: Some("jax"),
        ..PLAIN
    },
    PythonPackage {
        name: "numba-cuda",
        extras: &["cu12", "cu13"],
        parts: &[(Kind::Lib, "nvvm"), (Kind::Bitcode, "device")],
        builds: &[(12, "numba-cuda[cu12]"), (13, "numba-cuda[cu13]")],
        ..PLAIN
    },
    PythonPackage {
        name: "onnxruntime-gpu",
        extras: &["cuda", "cudnn"],
        brings_cudnn: true,
        cpu_package: Some("onnxruntime"),
        replaces_cpu_package: true,
        reach: Reach::FindsAfter("onnxruntime.preload_dlls()"),
        builds: &[
            (12, "onnxruntime-gpu[cuda,cudnn]<1.27"),
            (13, "onnxruntime-gpu[cuda,cudnn]>=1.27"),
        ],
        ..PLAIN
    },
    PythonPackage { name: "tensorflow", extras: &["and-cuda"], parts: XLA, ..PLAIN },
    PythonPackage { name: "torch", ..PLAIN },
    PythonPackage { name: "triton", tools: &["triton/backends/nvidia/bin/ptxas"], ..PLAIN },
];

/// The entry of a package, by its name as pip writes it.
pub fn python_package(name: &str) -> Option<&'static PythonPackage> {
    PYTHON_PACKAGES.iter().find(|known| known.name == name || known.major_in(name).is_some())
}

/// The entry of the package that makes a CPU-only one use a GPU.
pub fn gpu_package_for(cpu_package: &str) -> Option<&'static PythonPackage> {
    PYTHON_PACKAGES.iter().find(|known| known.cpu_package == Some(cpu_package))
}

impl PythonPackage {
    /// The CUDA major in a name of this package, as in `cupy-cuda12x`.
    pub fn major_in(&self, name: &str) -> Option<u32> {
        let (start, end) = self.name.split_once("{}")?;
        name.strip_prefix(start)?.strip_suffix(end)?.parse().ok()
    }

    /// What it needs while it runs, which no file of it names.
    pub fn parts(&self) -> impl Iterator<Item = Entry> {
        self.parts.iter().map(|(kind, name)| entry(*kind, name))
    }

    /// The requirement that installs its build for a CUDA major.
    pub fn build_for(&self, major: u32) -> Option<&'static str> {
        self.builds.iter().find(|(known, _)| *known == major).map(|(_, build)| *build)
    }

    /// The package that belongs to its build for a CUDA major.
    pub fn twin_for(&self, major: u32) -> Option<String> {
        self.twin.map(|twin| twin.replace("{}", &major.to_string()))
    }
}
