//! The extension module `cudascout._native`. The doc comments of its exported items are what
//! Python's `help` shows, and `python/cudascout/_native.pyi` has their types.

mod command;
mod doctor;
mod error;
mod gil;
mod pathfinder;
mod request;
mod results;
mod toolkit;
mod trail;

#[pyo3::pymodule]
mod _native {
    use pyo3::types::{PyModule, PyModuleMethods};
    use pyo3::{Bound, PyResult};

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
    use crate::results::{Found, Installation, Library};
    #[pymodule_export]
    use crate::toolkit::Toolkit;
    #[pymodule_export]
    use crate::trail::Step;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))?;
        crate::gil::register_fork_hooks(module.py())
    }
}
