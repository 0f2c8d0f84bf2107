//! What installing a wheel's declared requirements would bring.

use cudascout_base::{Os, Platform, Result};
use cudascout_catalog::{self as catalog, LibraryName};
use cudascout_inspect::{Provided, WheelBinary, provided_by, torch};
use cudascout_wheel::{Requirement, Wheel};

use crate::finding::{Code, Finding};
use crate::python::is_named_for_cuda;

/// The starts of the names of packages that work with CUDA, but install none of its libraries
/// unless an extra asks for them.
const WITHOUT_LIBRARIES: [&str; 8] = [
    "cuda-bindings",
    "cuda-core",
    "cuda-pathfinder",
    "cuda-python",
    "cudascout",
    "cupy",
    "nvidia-cudnn-frontend",
    "nvidia-ml-py",
];

/// A wheel's requirements on its platform, sorted by what is known of them.
#[derive(Default)]
pub struct Declared {
    /// The CUDA components that are always installed, each with the requirement that brings it.
    provided: Vec<(Provided, Requirement)>,
    /// Those that only an extra installs, each with the extra's name.
    offered: Vec<(Provided, String)>,
    /// The requirement on PyTorch.
    pub torch: Option<Requirement>,
    /// The CUDA major of the PyTorch that it leads to. On Windows, PyPI's has no CUDA.
    torch_major: Option<u32>,
    /// The names of the other required packages, whose files are not known here.
    others: Vec<String>,
}

impl Declared {
    pub fn of(wheel: &Wheel, platform: Platform) -> Result<Self> {
        let (mut declared, mut on_torch) = (Self::default(), Vec::new());
        for (requirement, extra) in wheel.requirements(platform)? {
            let components = provided_by(&requirement);
            match extra {
                Some(extra) => {
                    declared.offered.extend(components.into_iter().map(|it| (it, extra.clone())))
                }
                None if requirement.name == "torch" => on_torch.push(requirement),
                None if requirement.extras.is_empty()
                    && WITHOUT_LIBRARIES.iter().any(|it| requirement.name.starts_with(it)) => {}
                None if components.is_empty() => declared.others.push(requirement.name),
                None => declared
                    .provided
                    .extend(components.into_iter().map(|it| (it, requirement.clone()))),
            }
        }
        declared.torch = on_torch.into_iter().reduce(Requirement::and);
        if platform.os() == Os::Linux {
            declared.torch_major = declared.torch.as_ref().and_then(torch::cuda_major_for);
        }
        Ok(declared)
    }

    /// Whether it requires any of NVIDIA's wheels itself.
    pub fn has_cuda(&self) -> bool {
        !self.provided.is_empty()
    }

    /// The CUDA major that its requirements install.
    pub fn major(&self) -> Option<u32> {
        self.provided.iter().find_map(|(provided, _)| provided.major).or(self.torch_major)
    }

    /// Returns the requirement that installs a library, and the CUDA major that it does so for.
    pub fn provider_of(&self, library: LibraryName) -> Option<(String, Option<u32>)> {
        let component = library.entry.component;
        let providers = self.provided.iter().filter(|(provided, requirement)| {
            provided.is(component, library.cuda())
                && (!provided.is_direct || allows_soname(requirement, library))
        });
        let direct = providers.min_by_key(|(provided, _)| !provided.is_direct);
        let direct =
            direct.map(|(provided, requirement)| (requirement.to_string(), provided.major));
        direct.or_else(|| {
            Some((
                self.torch.as_ref().filter(|_| self.torch_brings(library))?.to_string(),
                self.torch_major,
            ))
        })
    }

    /// Whether `import torch` would load this library.
    pub fn torch_brings(&self, library: LibraryName) -> bool {
        let is_same_major =
            library.cuda().zip(self.torch_major).is_none_or(|(ours, torchs)| ours == torchs);
        self.torch.is_some() && torch::brings(library.entry.component) && is_same_major
    }

    /// The CUDA major of the PyTorch that an installer would pick, if that is known.
    pub fn torch_major(&self) -> Option<u32> {
        self.torch_major
    }

    /// Returns an extra that would install a library.
    pub fn extra_for(&self, library: LibraryName) -> Option<&str> {
        let offer =
            self.offered.iter().find(|(it, _)| it.is(library.entry.component, library.cuda()));
        offer.map(|(_, extra)| extra.as_str())
    }

    /// Returns a required package that may bring a library, since it has the library's name, or
    /// since the library is CUDA's and the package is one that uses CUDA. `folders` is where the
    /// file that needs the library searches, which may be within such a package too.
    pub fn may_bring(&self, library: &str, is_cuda: bool, folders: &[String]) -> Option<&str> {
        let simplified = |text: &str| text.to_lowercase().replace(['-', '_'], "");
        let stem = simplified(library.trim_start_matches("lib").split(['.', '-']).next()?);
        let tops = Vec::from_iter(
            folders.iter().filter_map(|it| it.split(['/', '.']).next()).map(simplified),
        );
        let is_likely = |name: &&String| {
            let uses_cuda = is_named_for_cuda(name)
                || name.starts_with("nvidia")
                || catalog::python_package(name).is_some();
            let plain = simplified(name);
            plain.contains(&stem)
                || uses_cuda && (is_cuda || name.starts_with("lib"))
                || tops.iter().any(|top| !top.is_empty() && top != "nvidia" && plain.contains(top))
        };
        self.others.iter().find(is_likely).map(String::as_str)
    }

    /// Returns a warning if the files need one release of PyTorch, and the requirement allows more.
    pub fn check_torch_pin(&self, binaries: &[&WheelBinary]) -> Option<Finding> {
        let requirement = self.torch.as_ref().filter(|it| !torch::allows_one_release(it))?;
        let binary = binaries.iter().find(|binary| torch::uses_cpp_api(&binary.module))?;
        let message = format!(
            "{} uses PyTorch's C++ API, which changes with each minor release, but the wheel requires only {requirement}",
            binary.label()
        );
        let advice = "install the PyTorch that it was built with; if the wheel is yours, `cudascout bundle` pins that";
        Some(Code::TorchMismatch.warning(message).advice(advice))
    }
}

/// Whether a requirement on a library's own wheel allows a version that has this soname. That can
/// be told where the soname's number is the version's first, as in `libcublas.so.13`.
fn allows_soname(requirement: &Requirement, library: LibraryName) -> bool {
    let Some(number) = library.version.filter(|_| library.cuda().is_some()) else { return true };
    requirement.allows_major(number.major())
}
