use cudascout_base::{Result, distinct};
use cudascout_catalog::arch;
use cudascout_engine::Toolkit;
use cudascout_home::Home;

use crate::nvcc::Nvcc;
use crate::options::FileOptions;
use crate::sources::Sources;
use crate::targets;

/// What to compile, and how. `Kernels` and `cudascout compile` each fill one in.
#[derive(Clone, Debug, Default)]
pub struct Compilation {
    /// The source files to compile.
    pub sources: Sources,
    /// The options for every file.
    pub common: FileOptions,
    /// Extra options for the files that match a glob, as pairs of a glob and its options.
    pub overrides: Vec<(String, FileOptions)>,
    /// The GPU architectures to use if neither an environment variable nor the project file names
    /// any.
    pub default_arch: Option<String>,
    /// Whether device code is linked, so that it may call device functions in other files.
    pub device_link: bool,
    /// Whether device code gets link-time optimisation across files.
    pub lto: bool,
}

impl Compilation {
    /// Checks the architecture lists and the source files. This needs no toolkit, so these errors
    /// can be reported before the search for one.
    pub fn check(&self) -> Result<()> {
        let overridden = self.overrides.iter().map(|(_, options)| &options.arch);
        let mut lists = overridden.chain([&self.default_arch, &self.common.arch]).flatten();
        lists.try_for_each(|list| arch::parse(list).map(drop))?;
        self.sources.list().map(drop)
    }

    /// Returns the compute capabilities that will be compiled for, oldest first. Those that only
    /// [`Self::overrides`] name are left out.
    pub fn architectures(&self, home: Home) -> Result<Vec<u32>> {
        let nvcc = Nvcc::new(home)?;
        let codes = nvcc
            .arch_support(&|| None)?
            .resolve(self.requested_architectures(nvcc.home.toolkit())?.as_deref())?;
        Ok(distinct(codes.iter().map(|code| code.compute.number)))
    }

    /// Returns the requested architectures: those in the environment variables, or else in the
    /// project file, or else [`Self::default_arch`].
    pub(crate) fn requested_architectures(
        &self,
        toolkit: &Toolkit,
    ) -> Result<Option<Vec<arch::Item>>> {
        let from_project =
            toolkit.project().map(|project| project.arch.clone()).filter(|arch| !arch.is_empty());
        match targets::from_variables(toolkit.system())?.or(from_project) {
            Some(items) => Ok(Some(items)),
            None => self.default_arch.as_deref().map(arch::parse).transpose(),
        }
    }
}
