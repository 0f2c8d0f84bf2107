//! GPU architectures, and the device code that is built for them.

mod parse;

use std::fmt;

pub use self::parse::{Item, parse};

/// The environment variables that choose the GPU architectures, highest priority first. All of them
/// override the project file and the build script.
pub const VARIABLES: [&str; 5] = [
    "CUDASCOUT_ARCH",
    "CUDAARCHS",
    "CUDA_COMPUTE_CAP",
    "TORCH_CUDA_ARCH_LIST",
    "ICFFI_CUDA_GENCODE",
];

/// A compute capability such as `90`. With the suffix `a` the code runs only on that architecture,
/// and with `f` only on its family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sm {
    /// Ten times the major, plus the minor: 86 for compute capability 8.6.
    pub number: u32,
    /// `a` for architecture-specific code, or `f` for family-specific code.
    pub suffix: Option<char>,
}

/// One `-gencode` target of nvcc: the code is compiled to PTX for `compute`, and then either kept
/// as PTX or assembled for a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gencode {
    /// The virtual architecture.
    pub compute: Sm,
    /// The GPU to assemble for, or `None` to keep the PTX.
    pub gpu: Option<Sm>,
}

impl Sm {
    /// Creates a compute capability with no `a` or `f` suffix.
    pub fn plain(number: u32) -> Self {
        Self { number, suffix: None }
    }
}

impl fmt::Display for Sm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.number, self.suffix.map(String::from).unwrap_or_default())
    }
}

impl Gencode {
    /// Returns the target for native code (a cubin) for one architecture.
    pub fn native(sm: Sm) -> Self {
        Self { compute: sm, gpu: Some(sm) }
    }

    /// Returns the target for PTX for one architecture.
    pub fn ptx(sm: Sm) -> Self {
        Self { compute: sm, gpu: None }
    }

    /// Returns nvcc's `-gencode` flag for this target.
    pub fn flag(self) -> String {
        match self.gpu {
            Some(gpu) => format!("-gencode=arch=compute_{},code=sm_{gpu}", self.compute),
            None => format!("-gencode=arch=compute_{0},code=compute_{0}", self.compute),
        }
    }

    /// Returns the `-gencode` flag for link-time optimisation, which defers code generation to the
    /// link.
    pub fn lto_flag(self) -> String {
        format!("-gencode=arch=compute_{0},code=lto_{0}", self.compute)
    }
}

/// Returns the variables that pass a list of architectures to CMake and PyTorch, with their values.
/// Returns none if an item, such as `all` or `native`, is not yet resolved to specific targets.
pub fn for_build_systems(items: &[Item]) -> Vec<(&'static str, String)> {
    let code = |item: &Item| if let Item::Code(code) = item { Some(*code) } else { None };
    let codes: Vec<_> = items.iter().map(code).collect::<Option<_>>().unwrap_or_default();
    let for_cmake = |code: &Gencode| match code.gpu {
        Some(gpu) => format!("{gpu}-real"),
        None => format!("{}-virtual", code.compute),
    };
    let for_pytorch = |code: &Gencode| {
        let Sm { number, suffix } = code.gpu.unwrap_or(code.compute);
        let ptx = if code.gpu.is_none() { "+PTX" } else { "" };
        format!("{}.{}{}{ptx}", number / 10, number % 10, String::from_iter(suffix))
    };
    let list = |format_code: &dyn Fn(&Gencode) -> String| {
        Vec::from_iter(codes.iter().map(format_code)).join(";")
    };
    let lists = [("CUDAARCHS", list(&for_cmake)), ("TORCH_CUDA_ARCH_LIST", list(&for_pytorch))];
    lists.into_iter().filter(|(_, list)| !list.is_empty()).collect()
}
