//! The Python class `Toolkit`.

use std::collections::BTreeMap;
use std::ffi::OsString;

use cudascout_env::{Environment, Home};
use pyo3::exceptions::PyUserWarning;
use pyo3::types::PyAnyMethods;
use pyo3::{PyResult, Python, pyclass, pymethods};

use crate::gil::without_gil;
use crate::results::{self, Found, Installation, Library, Version};
use crate::trail::{self, Step};

/// A set of CUDA parts that work together. It keeps a snapshot of the environment variables from
/// when it was selected.
#[pyclass(frozen, module = "cudascout")]
pub struct Toolkit(pub cudascout_engine::Toolkit);

#[pymethods]
impl Toolkit {
    /// The CUDA release, such as `(12, 8)`, as precisely as the files reveal it.
    #[getter]
    fn cuda<'py>(&self, py: Python<'py>) -> Version<'py> {
        results::version(py, || self.0.cuda())
    }

    /// The toolkit's main installation, which decides its CUDA major version.
    #[getter]
    fn anchor(&self) -> Installation {
        Installation(self.0.anchor().clone())
    }

    /// Each place that was tried when choosing the main installation.
    #[getter]
    fn trail(&self) -> Vec<Step> {
        trail::steps(self.0.trail())
    }

    /// Find one file, such as `find("tool", "nvcc")`. A library is not loaded.
    fn find(&self, py: Python<'_>, kind: &str, name: &str) -> PyResult<Found> {
        without_gil(py, || self.0.locate(kind.parse()?, name).map(Found))
    }

    /// Find every copy of a file on the machine that the `cuda` option allows, the toolkit's own
    /// first.
    fn find_all(&self, py: Python<'_>, kind: &str, name: &str) -> PyResult<Vec<Found>> {
        without_gil(py, || {
            Ok(self.0.locate_all(kind.parse()?, name)?.into_iter().map(Found).collect())
        })
    }

    /// Load a library and its dependencies. They are never unloaded.
    fn load(&self, py: Python<'_>, name: &str) -> PyResult<Library> {
        // SAFETY: the caller asks for this library to be run, as with `ctypes.CDLL`.
        without_gil(py, || unsafe { self.0.load(name) }.map(Library))
    }

    /// Create a folder that presents the toolkit in the layout of /usr/local/cuda, and return its
    /// path.
    fn home(&self, py: Python<'_>) -> PyResult<OsString> {
        without_gil(py, || Ok(Home::new(&self.0)?.path().into()))
    }

    /// Return a complete environment for a build, in which every tool's variables point at
    /// `home()`.
    ///
    /// With `driver_stub`, programs that link to the driver can start on a machine without one.
    #[pyo3(signature = (*, driver_stub = false))]
    fn environ(&self, py: Python<'_>, driver_stub: bool) -> PyResult<BTreeMap<OsString, OsString>> {
        let environment = without_gil(py, || {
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
        without_gil(py, || Ok(format!("<Toolkit {}>", results::describe(self.0.anchor()))))
    }
}
