//! The Python environment: which it is, what manages it, and what is installed in it.

mod distribution;
mod environment;
mod installed;
mod project;
mod startup;
mod torch_versions;

pub use self::distribution::Distribution;
pub(crate) use self::distribution::{Origin, TOOLKIT, is_named_for_cuda};
pub use self::environment::{Manager, PythonEnvironment};
pub(crate) use self::installed::{installed, is_site_folder, top_module};
pub(crate) use self::project::{Declaration, Place, ProjectFiles, Section};
pub(crate) use self::startup::Startup;
pub(crate) use self::torch_versions::TorchVersions;
