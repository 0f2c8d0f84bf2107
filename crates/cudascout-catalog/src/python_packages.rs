//! Facts about popular Python packages that cannot be read from their installed files. Packages
//! that are not listed here are checked from their files alone.

use crate::components::{Entry, Kind, entry};

/// What is known about one Python package. In package names, `{}` stands for a CUDA major, as in
/// `cupy-cuda{}x`.
pub struct PythonPackage {
    name: &'static str,
    /// The package's pip extras that install its CUDA libraries. It cannot use a GPU without them,
    /// unless the machine has those libraries elsewhere.
    pub extras: &'static [&'static str],
    parts: &'static [(Kind, &'static str)],
    /// The bundled programs that the package runs to compile kernels, as paths relative to
    /// `site-packages`.
    pub tools: &'static [&'static str],
    /// Whether the package finds the libraries in NVIDIA's wheels when the system loader would not.
    pub wheel_discovery: WheelDiscovery,
    /// The environment variable that picks one of the package's CUDA builds, with a value such as
    /// `128`.
    pub build_variable: Option<&'static str>,
    /// For each CUDA major, the pip requirement that installs the package's build for it.
    builds: &'static [(u32, &'static str)],
    /// Whether installing the package's CUDA build also installs cuDNN, whose newest versions have
    /// dropped old GPUs.
    pub brings_cudnn: bool,
    /// A second package that belongs to the same build, such as `jax-cuda12-pjrt` for JAX's plugin.
    /// It must be removed when this one is replaced.
    paired_package: Option<&'static str>,
    /// The CPU-only package that people install by mistake in place of this one, such as
    /// `onnxruntime`.
    cpu_package: Option<&'static str>,
    /// Whether this package and its CPU-only counterpart install the same files, so that only one
    /// of them can be installed.
    pub replaces_cpu_package: bool,
}

/// Whether a Python package's own code finds the libraries in NVIDIA's wheels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WheelDiscovery {
    /// The package finds the wheels by itself.
    Finds,
    /// The package finds the wheels once the user has called this Python function.
    FindsAfter(&'static str),
    /// The package relies on the system loader to find the libraries.
    Never,
    /// The package may or may not find the wheels, depending on its version, for example.
    Unknown,
}

const PLAIN: PythonPackage = PythonPackage {
    name: "",
    extras: &[],
    parts: &[],
    tools: &[],
    wheel_discovery: WheelDiscovery::Finds,
    build_variable: None,
    builds: &[],
    brings_cudnn: false,
    paired_package: None,
    cpu_package: None,
    replaces_cpu_package: false,
};

/// What XLA needs at run time: it links libdevice into its kernels, and has ptxas assemble them.
const XLA: &[(Kind, &str)] = &[(Kind::Tool, "ptxas"), (Kind::Bitcode, "device")];

static PYTHON_PACKAGES: &[PythonPackage] = &[
    PythonPackage { name: "bitsandbytes", build_variable: Some("BNB_CUDA_VERSION"), ..PLAIN },
    PythonPackage { name: "ctranslate2", wheel_discovery: WheelDiscovery::Never, ..PLAIN },
    PythonPackage {
        name: "cupy-cuda{}x",
        extras: &["ctk"],
        // CuPy's kernels include `cuda_fp16.h`, which includes the runtime's headers.
        parts: &[(Kind::Lib, "nvrtc"), (Kind::Header, "cudart")],
        // CuPy before version 14 does not find the wheels. Later versions require cuda-pathfinder,
        // which does.
        wheel_discovery: WheelDiscovery::Unknown,
        builds: &[(12, "cupy-cuda12x[ctk]"), (13, "cupy-cuda13x[ctk]")],
        ..PLAIN
    },
    PythonPackage {
        name: "jax-cuda{}-plugin",
        extras: &["with-cuda"],
        parts: XLA,
        builds: &[(12, "jax[cuda12]"), (13, "jax[cuda13]")],
        paired_package: Some("jax-cuda{}-pjrt"),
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
        wheel_discovery: WheelDiscovery::FindsAfter("onnxruntime.preload_dlls()"),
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

/// Looks up a package by its name as pip prints it, such as `cupy-cuda12x`.
pub fn python_package(name: &str) -> Option<&'static PythonPackage> {
    PYTHON_PACKAGES.iter().find(|known| known.name == name || known.major_in(name).is_some())
}

/// Returns the package that adds GPU support to a CPU-only package: `onnxruntime-gpu` for
/// `onnxruntime`.
pub fn gpu_package_for(cpu_package: &str) -> Option<&'static PythonPackage> {
    PYTHON_PACKAGES.iter().find(|known| known.cpu_package == Some(cpu_package))
}

impl PythonPackage {
    /// Returns the CUDA major in a name of this package: 12 for `cupy-cuda12x`.
    pub fn major_in(&self, name: &str) -> Option<u32> {
        let (start, end) = self.name.split_once("{}")?;
        name.strip_prefix(start)?.strip_suffix(end)?.parse().ok()
    }

    /// Returns the CUDA parts that the package needs at run time, though none of its files links to
    /// them.
    pub fn parts(&self) -> impl Iterator<Item = Entry> {
        self.parts.iter().map(|(kind, name)| entry(*kind, name))
    }

    /// Returns the pip requirement that installs the package's build for a CUDA major.
    pub fn build_for(&self, major: u32) -> Option<&'static str> {
        self.builds.iter().find(|(known, _)| *known == major).map(|(_, build)| *build)
    }

    /// Returns the second package of this package's build for a CUDA major, such as
    /// `jax-cuda12-pjrt` for JAX's plugin.
    pub fn paired_package_for(&self, major: u32) -> Option<String> {
        self.paired_package.map(|paired_package| paired_package.replace("{}", &major.to_string()))
    }
}
