//! GPU architectures, and the device code that is built for them.

mod parse;

use std::fmt;

pub use self::parse::{Item, parse};

/// The user's settings, each before the next, and all before the project's and the build script's own.
pub const VARIABLES: [&str; 5] = [
    "CUDASCOUT_ARCH",
    "CUDAARCHS",
    "CUDA_COMPUTE_CAP",
    "TORCH_CUDA_ARCH_LIST",
    "ICFFI_CUDA_GENCODE",
];

/// A compute capability: `90`, or with `a` for that GPU alone, or `f` for its family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sm {
    /// Ten times the major, plus the minor.
    pub number: u32,
    /// `a` or `f`.
    pub suffix: Option<char>,
}

/// One piece of device code: compiled as `compute`, then kept as PTX or assembled for a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gencode {
    /// The virtual architecture.
    pub compute: Sm,
    /// The GPU to assemble for, or `None` to keep the PTX.
    pub gpu: Option<Sm>,
}

impl Sm {
    /// One with no suffix.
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
    /// Native code for one architecture.
    pub fn native(sm: Sm) -> Self {
        Self { compute: sm, gpu: Some(sm) }
    }

    /// PTX for one architecture.
    pub fn ptx(sm: Sm) -> Self {
        Self { compute: sm, gpu: None }
    }

    /// nvcc's flag for it.
    pub fn flag(self) -> String {
        match self.gpu {
            Some(gpu) => format!("-gencode=arch=compute_{},code=sm_{gpu}", self.compute),
            None => format!("-gencode=arch=compute_{0},code=compute_{0}", self.compute),
        }
    }

    /// The flag for code that is finished when it is linked.
    pub fn lto_flag(self) -> String {
        format!("-gencode=arch=compute_{0},code=lto_{0}", self.compute)
    }
}

/// CMake's and PyTorch's variables for a list. There are none if what it means depends on nvcc.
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
    let list =
        |spell: &dyn Fn(&Gencode) -> String| Vec::from_iter(codes.iter().map(spell)).join(";");
    let lists = [("CUDAARCHS", list(&for_cmake)), ("TORCH_CUDA_ARCH_LIST", list(&for_pytorch))];
    lists.into_iter().filter(|(_, list)| !list.is_empty()).collect()
}
