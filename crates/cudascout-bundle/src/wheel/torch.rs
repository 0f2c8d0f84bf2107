//! A wheel that links or requires PyTorch, which brings CUDA libraries of its own.

use std::path::{Path, PathBuf};

use cudascout_base::{Error, ErrorKind, Platform, Result, System, Version, files};
use cudascout_binary::graph::Modules;
use cudascout_engine::Request;
use cudascout_inspect::file_names::is_named_like_a_library;
use cudascout_inspect::torch::{self, is_torch_library, is_torch_symbol};
use cudascout_inspect::{WheelBinaries, demangled};
use cudascout_wheel::{Requirement, Wheel};

/// PyTorch's libraries, from `site-packages`.
pub const LIBRARY_FOLDER: &str = "torch/lib";
/// How their names start, in any release.
const LIBRARY_STARTS: [&str; 4] = ["libc10", "libcaffe2", "libshm.", "libtorch"];

/// How a wheel depends on PyTorch.
pub struct TorchUse {
    system: System,
    /// Its requirement on `torch`.
    declared: Option<Requirement>,
    /// Only an extra has that requirement, so the wheel may be installed without PyTorch.
    is_optional: bool,
    is_linked: bool,
    installed: Option<InstalledTorch>,
}

/// The PyTorch on this machine that the wheel is taken to be built against.
struct InstalledTorch {
    site: PathBuf,
    version: String,
    cuda: Option<Version>,
}

impl InstalledTorch {
    fn in_site(site: &Path) -> Option<Self> {
        let source = files::read_text(&files::join(site, "torch/version.py"))?;
        let version = torch::assigned_in(&source, "__version__")?.to_owned();
        let cuda = torch::assigned_in(&source, "cuda").and_then(Version::find_in);
        Some(Self { site: site.to_owned(), version, cuda })
    }

    fn libraries(&self) -> Vec<String> {
        files::names(&files::join(&self.site, LIBRARY_FOLDER), is_named_like_a_library)
            .unwrap_or_default()
    }
}

impl TorchUse {
    /// Returns `None` for a wheel that neither links PyTorch nor always requires it.
    pub fn of(
        request: &Request,
        wheel: &Wheel,
        as_built: &WheelBinaries,
        platform: Platform,
    ) -> Result<Option<Self>> {
        let mut needed = as_built.all.iter().flat_map(|binary| &binary.module.links.needed);
        let is_linked = needed.any(|name| is_torch_library(name) && !as_built.has(name));
        let mut declared = wheel.requirements(platform)?;
        declared.retain(|(requirement, _)| requirement.name == "torch");
        let is_optional = !declared.is_empty() && declared.iter().all(|(_, extra)| extra.is_some());
        if !is_linked && (declared.is_empty() || is_optional) {
            return Ok(None);
        }
        // Of several extras, which may ask for different releases, the first counts.
        let first_extra = declared.iter().map(|(_, extra)| extra.clone()).min();
        declared.retain(|(_, extra)| Some(extra) == first_extra.as_ref());
        let declared =
            declared.into_iter().map(|(requirement, _)| requirement).reduce(Requirement::and);

        let folders = as_built.all.iter().flat_map(|binary| binary.search_path()).map(Path::new);
        let linked = folders.filter(|it| it.is_absolute() && it.ends_with(LIBRARY_FOLDER));
        let linked = linked.filter_map(|folder| Some(folder.ancestors().nth(2)?.to_owned()));
        let installed = (linked.chain(request.survey()?.site_packages()))
            .filter_map(|site| InstalledTorch::in_site(&site))
            .find(|torch| declared.as_ref().is_none_or(|it| it.allows(&torch.version)));
        Ok(Some(Self { system: request.machine()?, declared, is_optional, is_linked, installed }))
    }

    /// The CUDA major of its PyTorch.
    pub fn cuda_major(&self) -> Option<u32> {
        let installed = self.installed.as_ref().and_then(|torch| torch.cuda);
        installed
            .map(|cuda| cuda.major())
            .or_else(|| torch::cuda_major_for(self.declared.as_ref()?))
    }

    /// Whether a library is in [`LIBRARY_FOLDER`]. That has more than PyTorch's own, such as OpenMP.
    pub fn has_library(&self, name: &str) -> bool {
        let is_installed =
            |torch: &InstalledTorch| files::join(&torch.site, LIBRARY_FOLDER).join(name).exists();
        LIBRARY_STARTS.iter().any(|start| name.starts_with(start))
            || self.is_linked && self.installed.as_ref().is_some_and(is_installed)
    }

    /// The libraries in [`LIBRARY_FOLDER`], as patterns for auditwheel's `--exclude`.
    pub fn library_patterns(&self) -> Vec<String> {
        let installed = self.installed.iter().flat_map(InstalledTorch::libraries);
        let installed = installed.filter(|name| self.has_library(name));
        LIBRARY_STARTS.iter().map(|start| format!("{start}*")).chain(installed).collect()
    }

    /// Returns the installed PyTorch's copy of a CUDA library that lies in `folder` of NVIDIA's wheel.
    pub fn copy_of(&self, folder: &str, soname: &str) -> Option<PathBuf> {
        let site = &self.installed.as_ref().filter(|_| self.is_linked)?.site;
        Some(files::join(site, folder).join(soname)).filter(|path| path.exists())
    }

    /// Returns the requirement on PyTorch to add, if the wheel's own is missing or too loose.
    ///
    /// PyTorch's C++ API changes with each minor release, so an extension that uses it is pinned
    /// to one. Its stable C API also serves later releases.
    pub fn requirement(
        &self,
        binaries: &WheelBinaries,
        major: Option<u32>,
        warnings: &mut Vec<String>,
    ) -> Result<Option<String>> {
        if !self.is_linked || self.is_optional {
            return Ok(None);
        }
        let uses_cpp_api = binaries.all.iter().any(|binary| torch::uses_cpp_api(&binary.module));
        let is_pinned = self.declared.as_ref().is_some_and(torch::allows_one_release);
        let installed = self
            .installed
            .as_ref()
            .and_then(|it| Some((it, Version::find_in(&it.version)?.release())));
        let Some((installed, release)) = installed else {
            if !is_pinned && (uses_cpp_api || self.declared.is_none()) {
                warnings.push("the PyTorch that the wheel was built against is not installed here, so its requirement cannot be pinned; activate that environment, or require `torch==X.Y.*` yourself".to_owned());
            }
            return Ok(self.declared.is_none().then(|| "torch".to_owned()));
        };
        self.check_fit(installed, binaries, major)?;
        let pin = format!("torch=={release}.*");
        let on_pypi = Requirement::parse(&pin).as_ref().and_then(torch::cuda_major_for);
        if let Some((on_pypi, major)) =
            on_pypi.zip(major).filter(|(on_pypi, major)| on_pypi != major)
        {
            warnings.push(format!("PyPI's torch {release} is for CUDA {on_pypi}, so users of this wheel need the build for CUDA {major} from PyTorch's own index"));
        }
        Ok(match &self.declared {
            _ if uses_cpp_api && !is_pinned => Some(pin),
            None => Some(format!("torch>={release}")),
            Some(_) => None,
        })
    }

    /// Fails if the installed PyTorch cannot be the one that the wheel was built against.
    fn check_fit(
        &self,
        installed: &InstalledTorch,
        binaries: &WheelBinaries,
        major: Option<u32>,
    ) -> Result<()> {
        let torch = format!("torch {} in {}", installed.version, installed.site.display());
        let refuse = |message: String| {
            let help =
                "activate the environment that it was built in, or name that with `--python`";
            Err(Error::new(ErrorKind::Load, message).with_help(help.to_owned()))
        };
        if let Some((cuda, major)) =
            installed.cuda.zip(major).filter(|(cuda, major)| cuda.major() != *major)
        {
            return refuse(format!(
                "the wheel is for CUDA {major}, but {torch} is for CUDA {cuda}"
            ));
        }
        let (modules, folder) = (Modules::default(), files::join(&installed.site, LIBRARY_FOLDER));
        let names = installed.libraries().into_iter().filter(|name| is_torch_library(name));
        let libraries = Vec::from_iter(
            names.filter_map(|name| modules.open(&self.system, &folder.join(name)).ok()),
        );
        let is_defined = |symbol: &str| {
            libraries
                .iter()
                .chain(binaries.all.iter().map(|it| &it.module))
                .any(|it| it.exports(symbol))
        };
        for binary in &binaries.all {
            let mut symbols = binary.module.imports().iter().map(|import| import.name.as_str());
            if let Some(symbol) =
                symbols.find(|symbol| is_torch_symbol(symbol) && !is_defined(symbol))
            {
                return refuse(format!(
                    "{} needs {}, which {torch} lacks",
                    binary.label(),
                    demangled(symbol)
                ));
            }
        }
        Ok(())
    }
}
