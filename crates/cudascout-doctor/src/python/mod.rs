//! The Python environment: which it is, what manages it, and what is installed in it.

mod distribution;
mod environment;
mod marker;
mod requirement;

pub use self::distribution::Distribution;
pub(crate) use self::distribution::TOOLKIT;
pub use self::environment::{Manager, PythonEnvironment};
pub(crate) use self::requirement::{Requirement, names_cuda, normalized};
