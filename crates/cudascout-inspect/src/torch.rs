//! What PyTorch brings to a process, and how to tell that a file uses it.

use cudascout_base::Version;
use cudascout_binary::graph::Module;
use cudascout_catalog::Component;
use cudascout_catalog::compat::pytorch::CudaVariant;
use cudascout_wheel::Requirement;

/// The CUDA components that PyTorch's Linux wheels require, each in one exact version.
const PINNED_COMPONENTS: &str = "cublas cudart cudnn cufft cufile cupti curand cusolver cusparse \
    cusparseLt nccl nvJitLink nvrtc nvshmem nvtx";

const LIBRARIES: [&str; 8] = [
    "c10",
    "c10_cuda",
    "torch",
    "torch_cpu",
    "torch_cuda",
    "torch_cuda_cpp",
    "torch_cuda_cu",
    "torch_python",
];

/// Whether a file name is that of a library of PyTorch which extensions link, in any release.
pub fn is_torch_library(name: &str) -> bool {
    let stem = name
        .strip_prefix("lib")
        .and_then(|name| name.strip_suffix(".so"))
        .or(name.strip_suffix(".dll"));
    stem.is_some_and(|stem| LIBRARIES.contains(&stem))
}

/// Whether a symbol is in one of PyTorch's namespaces, or in its C interface.
pub fn is_torch_symbol(symbol: &str) -> bool {
    const NAMESPACES: [&str; 5] = ["2at", "3c10", "4c10d", "5torch", "6caffe2"];
    // The letters before the first name say what sort of symbol it is: a constant method, a table, and so on.
    let name = symbol
        .strip_prefix("_Z")
        .map(|rest| rest.trim_start_matches(|c: char| c.is_ascii_uppercase()));
    name.is_some_and(|name| NAMESPACES.iter().any(|namespace| name.starts_with(namespace)))
        || symbol.starts_with("aoti_torch_")
}

/// Whether a file calls PyTorch's C++ API, which changes with each minor release.
pub fn uses_cpp_api(module: &Module) -> bool {
    module.imports().iter().any(|it| it.name.starts_with("_Z") && is_torch_symbol(&it.name))
}

/// Whether a requirement keeps PyTorch to one minor release, as `==2.8.*` and `>=2.8,<2.9` do.
pub fn allows_one_release(requirement: &Requirement) -> bool {
    (0..100).filter(|minor| requirement.allows_release(Version::new(&[2, *minor]))).count() <= 1
}

/// Whether PyTorch's own requirements bring a CUDA component.
pub fn brings(component: &Component) -> bool {
    PINNED_COMPONENTS.split_whitespace().any(|name| name == component.name)
}

/// Returns the CUDA major of the PyTorch that an installer takes from PyPI for this requirement.
/// Returns `None` if the requirement allows no version that is known.
pub fn cuda_major_for(requirement: &Requirement) -> Option<u32> {
    if let Some(cuda) = cuda_in_version(&requirement.to_string()) {
        return Some(cuda.major());
    }
    let mut newest_first = (0..100).rev().map(|minor| Version::new(&[2, minor]));
    let newest = newest_first.find(|release| requirement.allows_release(*release));
    let version = newest.or(requirement.floor())?;
    match CudaVariant::on_pypi(version) {
        Some(variant) => Some(variant.cuda().major()),
        None if version >= Version::new(&[2, 1]) => Some(12),
        None => Some(11),
    }
}

/// Returns the value in a line of Python such as `cuda: Optional[str] = '12.8'`, without quotes.
pub fn assigned_in<'a>(source: &'a str, name: &str) -> Option<&'a str> {
    let line = source.lines().find(|line| line.split([':', ' ', '=']).next() == Some(name))?;
    line.split_once('=')?.1.split(['"', '\'']).nth(1)
}

/// The CUDA in a version's local part: 12.8 for `2.8.0+cu128`, and 12 for `2.8.3+cu12torch2.8`.
pub fn cuda_in_version(version: &str) -> Option<Version> {
    let (_, rest) = version.split_once('+')?.1.split_once("cu")?;
    release_in(rest.split(|c: char| !c.is_ascii_digit()).next()?)
}

/// Reads a CUDA release as file names and versions spell it: `128` is 12.8, and `12` any 12.
pub fn release_in(digits: &str) -> Option<Version> {
    match digits.parse().ok()? {
        major @ 10..20 => Some(Version::new(&[major])),
        number @ 100..200 => Some(Version::new(&[number / 10, number % 10])),
        _ => None,
    }
}
