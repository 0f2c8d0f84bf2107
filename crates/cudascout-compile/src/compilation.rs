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
    /// The files.
    pub sources: Sources,
    /// The options for every file.
    pub common: FileOptions,
    /// More options, for the files that match a glob.
    pub overrides: Vec<(String, FileOptions)>,
    /// The architectures for when the user's variables name none.
    pub default_arch: Option<String>,
    /// Whether device code may call functions of other files.
    pub device_link: bool,
    /// Whether device code is optimised across files.
    pub lto: bool,
}

impl Compilation {
    /// Finds the mistakes that need no toolkit to be seen, so that they are told first.
    pub fn check(&self) -> Result<()> {
        let own = self.overrides.iter().map(|(_, options)| &options.arch);
        let mut lists = own.chain([&self.default_arch, &self.common.arch]).flatten();
        lists.try_for_each(|list| arch::parse(list).map(drop))?;
        self.sources.list().map(drop)
    }

    /// The compute capabilities that will be compiled for, oldest first, less those of overrides.
    pub fn architectures(&self, home: Home) -> Result<Vec<u32>> {
        let nvcc = Nvcc::new(home)?;
        let codes =
            nvcc.support(&|| None)?.resolve(self.asked_for(nvcc.home.toolkit())?.as_deref())?;
        Ok(distinct(codes.iter().map(|code| code.compute.number)))
    }

    /// What the user's variables ask for, or else the project, or else the script.
    pub(crate) fn asked_for(&self, toolkit: &Toolkit) -> Result<Option<Vec<arch::Item>>> {
        let projects =
            toolkit.project().map(|project| project.arch.clone()).filter(|arch| !arch.is_empty());
        match targets::from_variables(toolkit.system())?.or(projects) {
            Some(items) => Ok(Some(items)),
            None => self.default_arch.as_deref().map(arch::parse).transpose(),
        }
    }
}
