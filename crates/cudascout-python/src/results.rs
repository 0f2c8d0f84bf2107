//! The Python classes for the results of a search. Paths are strings, because importing `pathlib`
//! takes longer than a search.

use std::ffi::{OsStr, c_void};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use pyo3::types::{PyAnyMethods, PyDict, PyDictMethods, PyTuple};
use pyo3::{Bound, PyAny, PyResult, Python, pyclass, pymethods};

use crate::gil::without_gil;
use crate::trail::{Step, steps};

pub type Version<'py> = PyResult<Option<Bound<'py, PyTuple>>>;

/// Calls `read` without the GIL, since it may read files, and converts the version to a tuple.
pub fn version<'py>(
    py: Python<'py>,
    read: impl FnOnce() -> Option<cudascout_base::Version> + Send,
) -> Version<'py> {
    without_gil(py, || Ok(read()))?.map(|version| PyTuple::new(py, version.numbers())).transpose()
}

pub fn describe(installation: &cudascout_engine::Installation) -> String {
    let release = installation.cuda().map(|release| format!("CUDA {release} ")).unwrap_or_default();
    format!("{release}in {} ({})", installation.root().display(), installation.source())
}

/// The files of one CUDA major version in one place, such as a venv or `/usr/local/cuda`.
#[pyclass(frozen, eq, module = "cudascout")]
#[derive(PartialEq)]
pub struct Installation(pub cudascout_engine::Installation);

#[pymethods]
impl Installation {
    /// The toolkit's root, or the environment's prefix.
    #[getter]
    fn root(&self) -> &OsStr {
        self.0.root().as_os_str()
    }

    /// The kind of place where the installation was found, such as "wheels".
    #[getter]
    fn source(&self) -> &str {
        self.0.source().as_str()
    }

    /// The environment variable or file that pointed to the installation.
    #[getter]
    fn via(&self) -> &str {
        self.0.via()
    }

    /// The CUDA release, such as `(12, 8)`, as precisely as the files reveal it.
    #[getter]
    fn cuda<'py>(&self, py: Python<'py>) -> Version<'py> {
        version(py, || self.0.cuda())
    }

    /// The components of which the installation has at least one usable file.
    #[getter]
    fn components(&self, py: Python<'_>) -> PyResult<Vec<&'static str>> {
        without_gil(py, || Ok(self.0.components()))
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        without_gil(py, || Ok(format!("<Installation {}>", describe(&self.0))))
    }
}

/// A file or a folder of headers that a search found. It can be used wherever a path is expected.
#[pyclass(frozen, module = "cudascout")]
pub struct Found(pub cudascout_engine::Found);

#[pymethods]
impl Found {
    /// "lib", "header", "tool", "static" or "bitcode".
    #[getter]
    fn kind(&self) -> &str {
        self.0.kind().as_str()
    }

    /// The canonical name, such as "cublas", whatever spelling was searched for.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// The absolute path of the file or, for headers, of the include folder.
    #[getter]
    fn path(&self) -> &OsStr {
        self.0.path().as_os_str()
    }

    /// The component's own version.
    #[getter]
    fn version<'py>(&self, py: Python<'py>) -> Version<'py> {
        version(py, || self.0.version())
    }

    /// The CUDA release of the file's installation, or `None` if the file suits any release.
    #[getter]
    fn cuda<'py>(&self, py: Python<'py>) -> Version<'py> {
        version(py, || self.0.cuda())
    }

    /// The kind of place where the file was found, such as "wheels".
    #[getter]
    fn source(&self) -> &str {
        self.0.source().as_str()
    }

    /// The environment variable or file that pointed to the file's installation.
    #[getter]
    fn via(&self) -> &str {
        self.0.via()
    }

    /// Whether the file comes from another installation than the toolkit's main one, its `anchor`.
    #[getter]
    fn borrowed(&self) -> bool {
        self.0.is_borrowed()
    }

    /// Each place that the search tried, and why it was selected or skipped.
    #[getter]
    fn trail(&self, py: Python<'_>) -> PyResult<Vec<Step>> {
        without_gil(py, || Ok(steps(self.0.trail())))
    }

    fn __eq__(&self, other: &Self) -> bool {
        (self.kind(), self.name(), self.path()) == (other.kind(), other.name(), other.path())
    }

    fn __hash__(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(self.path())
    }

    /// A `Found` is immutable, so its deep copy is the object itself.
    fn __deepcopy__<'py>(this: Bound<'py, Self>, _memo: Bound<'py, PyAny>) -> Bound<'py, Self> {
        this
    }

    fn __fspath__(&self) -> &OsStr {
        self.path()
    }

    fn __str__(&self) -> &OsStr {
        self.path()
    }

    fn __repr__(&self) -> String {
        format!("<Found {} {} at {}>", self.kind(), self.name(), self.path().display())
    }
}

/// A library that is loaded in this process. It is never unloaded.
#[pyclass(frozen, module = "cudascout")]
pub struct Library(pub cudascout_engine::Library);

#[pymethods]
impl Library {
    /// The canonical name, such as "cublas", whatever spelling was searched for.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// The path of the file that was loaded.
    #[getter]
    fn path(&self) -> &OsStr {
        self.0.path().as_os_str()
    }

    /// The kind of place where the library was found, or "loaded" if it was already in the process.
    #[getter]
    fn source(&self) -> &str {
        self.0.source().as_str()
    }

    /// The handle that `dlopen` or `LoadLibraryExW` returned. It must not be closed.
    #[getter]
    fn handle(&self) -> usize {
        self.0.handle() as usize
    }

    /// The CUDA libraries that this library depends on, which were loaded first.
    #[getter]
    fn dependencies(&self) -> Vec<Self> {
        self.0.dependencies().iter().cloned().map(Self).collect()
    }

    /// Return the address of a function or variable, to cast in Cython or cffi.
    fn address(&self, py: Python<'_>, symbol: &str) -> PyResult<usize> {
        without_gil(py, || {
            // SAFETY: every symbol can be read as an address, and the address is not dereferenced.
            unsafe { self.0.symbol::<*mut c_void>(symbol) }.map(|address| address as usize)
        })
    }

    /// Return the library as a `ctypes.CDLL`.
    fn cdll<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let keywords = PyDict::new(py);
        keywords.set_item("handle", self.handle())?;
        py.import("ctypes")?.call_method("CDLL", (self.path(),), Some(&keywords))
    }

    fn __repr__(&self) -> String {
        format!("<Library {} at {}>", self.name(), self.path().display())
    }
}
