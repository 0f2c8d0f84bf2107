//! What a search gives. Paths are strings, since importing `pathlib` costs more than a search.

use std::ffi::{OsStr, OsString, c_void};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::work::detached;

pub type Version<'py> = PyResult<Option<Bound<'py, PyTuple>>>;

/// A version as a tuple. Working it out may read files.
pub fn version<'py>(
    py: Python<'py>,
    read: impl FnOnce() -> Option<cudascout_base::Version> + Send,
) -> Version<'py> {
    detached(py, || Ok(read()))?.map(|version| PyTuple::new(py, version.numbers())).transpose()
}

pub fn steps(trail: &cudascout_base::Trail) -> Vec<Step> {
    let step = |step: &cudascout_base::Step| Step {
        verdict: step.verdict().to_string(),
        source: step.source().to_string(),
        path: step.path().map(Into::into),
        reason: step.reason().to_owned(),
    };
    trail.steps().iter().map(step).collect()
}

pub fn describe(installation: &cudascout_engine::Installation) -> String {
    let release = installation.cuda().map(|release| format!("CUDA {release} ")).unwrap_or_default();
    format!("{release}in {} ({})", installation.root().display(), installation.source())
}

/// One place that a search tried, and why it was taken or passed over.
#[pyclass(frozen, eq, get_all, module = "cudascout")]
#[derive(PartialEq)]
pub struct Step {
    verdict: String,
    source: String,
    path: Option<OsString>,
    reason: String,
}

#[pymethods]
impl Step {
    #[new]
    fn new(verdict: String, source: String, path: Option<OsString>, reason: String) -> Self {
        Self { verdict, source, path, reason }
    }

    /// An exception is pickled with its trail when it leaves a worker process.
    fn __getnewargs__(&self) -> (&str, &str, Option<&OsStr>, &str) {
        (&self.verdict, &self.source, self.path.as_deref(), &self.reason)
    }

    fn __repr__(&self) -> String {
        let place =
            self.path.as_ref().map(|path| format!(" {}", path.display())).unwrap_or_default();
        format!("<Step {} {}{place}: {}>", self.verdict, self.source, self.reason)
    }
}

/// The files of one CUDA major that one source led to.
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

    /// The source that led to it, such as "wheels".
    #[getter]
    fn source(&self) -> &str {
        self.0.source().as_str()
    }

    /// The variable or file that led to it.
    #[getter]
    fn via(&self) -> &str {
        self.0.via()
    }

    /// Its release, such as `(12, 8)`, as far as the files tell it.
    #[getter]
    fn cuda<'py>(&self, py: Python<'py>) -> Version<'py> {
        version(py, || self.0.cuda())
    }

    /// The components that it has a usable file of.
    #[getter]
    fn components(&self, py: Python<'_>) -> PyResult<Vec<&'static str>> {
        detached(py, || Ok(self.0.components()))
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        detached(py, || Ok(format!("<Installation {}>", describe(&self.0))))
    }
}

/// A file, or a folder of headers. It serves wherever a path does.
#[pyclass(frozen, module = "cudascout")]
pub struct Found(pub cudascout_engine::Found);

#[pymethods]
impl Found {
    /// "lib", "header", "tool", "static" or "bitcode".
    #[getter]
    fn kind(&self) -> &str {
        self.0.kind().as_str()
    }

    /// Its name, as the catalog spells it.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// The absolute path of the file; for headers, of the folder to include from.
    #[getter]
    fn path(&self) -> &OsStr {
        self.0.path().as_os_str()
    }

    /// The component's own version.
    #[getter]
    fn version<'py>(&self, py: Python<'py>) -> Version<'py> {
        version(py, || self.0.version())
    }

    /// The CUDA release of its installation, or `None` if it fits any.
    #[getter]
    fn cuda<'py>(&self, py: Python<'py>) -> Version<'py> {
        version(py, || self.0.cuda())
    }

    /// The source that led to it, such as "wheels".
    #[getter]
    fn source(&self) -> &str {
        self.0.source().as_str()
    }

    /// The variable or file that led to it.
    #[getter]
    fn via(&self) -> &str {
        self.0.via()
    }

    /// Whether it comes from another installation than the toolkit's anchor.
    #[getter]
    fn borrowed(&self) -> bool {
        self.0.is_borrowed()
    }

    /// Each place that was tried on the way.
    #[getter]
    fn trail(&self, py: Python<'_>) -> PyResult<Vec<Step>> {
        detached(py, || Ok(steps(self.0.trail())))
    }

    fn __eq__(&self, other: &Self) -> bool {
        (self.kind(), self.name(), self.path()) == (other.kind(), other.name(), other.path())
    }

    fn __hash__(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(self.path())
    }

    /// It never changes, so it is its own copy.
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

/// A library in this process. It is never unloaded.
#[pyclass(frozen, module = "cudascout")]
pub struct Library(pub cudascout_engine::Library);

#[pymethods]
impl Library {
    /// Its name, as the catalog spells it.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// The file that was loaded.
    #[getter]
    fn path(&self) -> &OsStr {
        self.0.path().as_os_str()
    }

    /// The source that led to it, or "loaded" if it was in the process already.
    #[getter]
    fn source(&self) -> &str {
        self.0.source().as_str()
    }

    /// What `dlopen` or `LoadLibraryExW` returned. It must not be closed.
    #[getter]
    fn handle(&self) -> usize {
        self.0.handle() as usize
    }

    /// The CUDA libraries that were loaded before it and for it.
    #[getter]
    fn dependencies(&self) -> Vec<Self> {
        self.0.dependencies().iter().cloned().map(Self).collect()
    }

    /// The address of a function or a variable, to cast in Cython or cffi.
    fn address(&self, py: Python<'_>, symbol: &str) -> PyResult<usize> {
        // SAFETY: every symbol is an address, and this one is not followed.
        detached(py, || unsafe { self.0.symbol::<*mut c_void>(symbol) }.map(|at| at as usize))
    }

    /// The same library, as a `ctypes.CDLL`.
    fn cdll<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let keywords = PyDict::new(py);
        keywords.set_item("handle", self.handle())?;
        py.import("ctypes")?.call_method("CDLL", (self.path(),), Some(&keywords))
    }

    fn __repr__(&self) -> String {
        format!("<Library {} at {}>", self.name(), self.path().display())
    }
}
