use std::collections::BTreeMap;
use std::ffi::OsString;

use cudascout_env::{Environment, Home};
use pyo3::exceptions::PyUserWarning;
use pyo3::prelude::*;

use crate::results::{self, Found, Installation, Library, Step, Version};
use crate::work::detached;

/// One consistent choice of CUDA parts. It keeps the variables that it was selected with.
#[pyclass(frozen, module = "cudascout")]
pub struct Toolkit(pub cudascout_engine::Toolkit);

#[pymethods]
impl Toolkit {
    /// Its release, such as `(12, 8)`, as far as the files tell it.
    #[getter]
    fn cuda<'py>(&self, py: Python<'py>) -> Version<'py> {
        results::version(py, || self.0.cuda())
    }

    /// The installation that fixes the CUDA major.
    #[getter]
    fn anchor(&self) -> Installation {
        Installation(self.0.anchor().clone())
    }

    /// How the anchor was chosen.
    #[getter]
    fn trail(&self) -> Vec<Step> {
        results::steps(self.0.trail())
    }

    /// Find one file, such as `find("tool", "nvcc")`. A library is not loaded.
    fn find(&self, py: Python<'_>, kind: &str, name: &str) -> PyResult<Found> {
        detached(py, || self.0.locate(kind.parse()?, name).map(Found))
    }

    /// Find every copy on the machine that `cuda` allows, the toolkit's own first.
    fn find_all(&self, py: Python<'_>, kind: &str, name: &str) -> PyResult<Vec<Found>> {
        detached(py, || {
            Ok(self.0.locate_all(kind.parse()?, name)?.into_iter().map(Found).collect())
        })
    }

    /// Load a library for good, after all that it needs.
    fn load(&self, py: Python<'_>, name: &str) -> PyResult<Library> {
        // SAFETY: the caller asks for this library to be run, as with `ctypes.CDLL`.
        detached(py, || unsafe { self.0.load(name) }.map(Library))
    }

    /// Make a folder that shows the toolkit in the shape of /usr/local/cuda, and give its path.
    fn home(&self, py: Python<'_>) -> PyResult<OsString> {
        detached(py, || Ok(Home::new(&self.0)?.path().into()))
    }

    /// All the variables for a build, with every tool pointed at the toolkit's home.
    ///
    /// With `driver_stub`, programs that link to the driver start where there is none.
    #[pyo3(signature = (*, driver_stub = false))]
    fn environ(&self, py: Python<'_>, driver_stub: bool) -> PyResult<BTreeMap<OsString, OsString>> {
        let environment = detached(py, || {
            let environment = Environment::new(&self.0)?;
            if driver_stub { environment.with_driver_stub() } else { Ok(environment) }
        })?;
        for warning in environment.warnings() {
            py.import("warnings")?
                .call_method1("warn", (warning, py.get_type::<PyUserWarning>()))?;
        }
        let system =
            environment.vars().fold(self.0.system().clone(), |system, (name, value)| match value {
                Some(value) => system.with_var(name, value),
                None => system.without_var(name),
            });
        Ok(system.vars().map(|(name, value)| (name.clone(), value.clone())).collect())
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        detached(py, || Ok(format!("<Toolkit {}>", results::describe(self.0.anchor()))))
    }
}
