//! `cudascout._native`. The doc comments here are what Python's `help` shows, and
//! `python/cudascout/_native.pyi` has the types.

mod command;
mod doctor;
mod error;
mod pathfinder;
mod request;
mod results;
mod toolkit;
mod work;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::command::main;
    #[pymodule_export]
    use crate::doctor::{Checkup, Finding, checkup, doctor};
    #[pymodule_export]
    use crate::pathfinder::{cuda_path_or_home, exists_here, load_for_pathfinder};
    #[pymodule_export]
    use crate::pathfinder::{locate_for_pathfinder, pathfinder_names};
    #[pymodule_export]
    use crate::request::{find, installations, load, names, select};
    #[pymodule_export]
    use crate::results::{Found, Installation, Library, Step};
    #[pymodule_export]
    use crate::toolkit::Toolkit;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))?;
        crate::work::hold_forks(module.py())
    }
}
