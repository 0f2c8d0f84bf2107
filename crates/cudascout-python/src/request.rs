//! The functions that start a search, and the options that they share.

use std::path::PathBuf;

use cudascout_base::{Interpreter, System};
use cudascout_catalog::Kind;
use cudascout_engine::Request;
use cudascout_engine::prelude::*;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt, PyString};

use crate::error::raise;
use crate::results::{Found, Installation, Library};
use crate::toolkit::Toolkit;
use crate::work::detached;

pub type Keywords<'py> = Bound<'py, PyDict>;

#[derive(Default)]
pub struct Options {
    cuda: Option<String>,
    need: Vec<String>,
    toolkit: Vec<PathBuf>,
    python: Option<PathBuf>,
    target: Option<String>,
    sysroot: Option<PathBuf>,
}

impl Options {
    pub fn parse(keywords: Option<&Keywords<'_>>) -> PyResult<Self> {
        let mut options = Self::default();
        for (name, value) in keywords.into_iter().flatten() {
            options.set(&name.to_string(), &value).map_err(|error| {
                PyTypeError::new_err(format!("argument '{name}': {}", error.value(value.py())))
            })?;
        }
        Ok(options)
    }

    fn set(&mut self, name: &str, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let many = || match value.is_instance_of::<PyString>() || value.hasattr("__fspath__")? {
            true => Ok(vec![value.clone()]),
            false if value.is_none() => Ok(Vec::new()),
            false => value.try_iter()?.collect::<PyResult<Vec<_>>>(),
        };
        match name {
            // A float would not do: 12.10 is 12.1.
            "cuda" => match value.extract::<(u32, u32)>() {
                Ok((major, minor)) => self.cuda = Some(format!("{major}.{minor}")),
                Err(_) if value.is_instance_of::<PyInt>() => self.cuda = Some(value.to_string()),
                Err(_) => self.cuda = value.extract()?,
            },
            "need" => {
                self.need = many()?.iter().map(|name| name.extract()).collect::<PyResult<_>>()?
            }
            "toolkit" => {
                self.toolkit = many()?.iter().map(|path| path.extract()).collect::<PyResult<_>>()?
            }
            "python" => self.python = value.extract()?,
            "target" => self.target = value.extract()?,
            "sysroot" => self.sysroot = value.extract()?,
            _ => {
                let known = "the options are cuda, need, toolkit, python, target and sysroot";
                return Err(PyTypeError::new_err(known));
            }
        }
        Ok(())
    }

    pub fn request(&self, py: Python<'_>) -> PyResult<Request> {
        let mut system = this_process(py)?;
        let make = || {
            if let Some(target) = &self.target {
                system = system.with_target(target.parse()?);
            }
            let typed = |path: &PathBuf| {
                let typed = system.typed_path(path.as_os_str());
                typed.ok_or_else(|| cudascout_base::Error::invalid("a path is empty"))
            };
            let mut request = self.need.iter().fold(Request::new(), Request::need);
            request = self.cuda.as_deref().into_iter().try_fold(request, Request::cuda)?;
            for folder in &self.toolkit {
                typed(folder)?;
                request =
                    system.typed_paths(folder.as_os_str()).iter().fold(request, Request::toolkit);
            }
            if let Some(python) = &self.python {
                request = request.python(typed(python)?);
            }
            let sysroot = self.sysroot.as_ref().map(typed).transpose()?;
            Ok(request.system(sysroot.into_iter().fold(system, System::with_sysroot)))
        };
        make().map_err(|error| raise(py, &error))
    }
}

/// It holds the GIL, so that no other thread is changing the variables or forking.
pub fn this_process(py: Python<'_>) -> PyResult<System> {
    let sys = py.import("sys")?;
    let mut path = Vec::new();
    for entry in sys.getattr("path")?.try_iter()? {
        // Python passes over an entry that is no string, too.
        path.extend(entry?.extract::<PathBuf>().ok());
    }
    let (prefix, base) =
        (sys.getattr("prefix")?.extract()?, sys.getattr("base_prefix")?.extract()?);
    let system = System::current().map_err(|error| raise(py, &error))?;
    Ok(system.with_interpreter(Some(Interpreter { prefix, base, path })))
}

/// Select one set of CUDA parts that belong together.
///
/// The options are `cuda` (">=12.4"), `need` (components), `toolkit` (the only folders to search),
/// `python` (another interpreter or environment), `target` and `sysroot`.
#[pyfunction]
#[pyo3(signature = (**options))]
pub fn select(py: Python<'_>, options: Option<&Keywords<'_>>) -> PyResult<Toolkit> {
    let request = Options::parse(options)?.request(py)?;
    detached(py, || request.find().map(Toolkit))
}

/// Find one file, such as `find("header", "cudart")`. It takes the options of `select`.
#[pyfunction]
#[pyo3(signature = (kind, name, **options))]
pub fn find(
    py: Python<'_>,
    kind: &str,
    name: &str,
    options: Option<&Keywords<'_>>,
) -> PyResult<Found> {
    let request = Options::parse(options)?.request(py)?;
    detached(py, || request.locate(kind.parse()?, name).map(Found))
}

/// Load a library for good, after all that it needs. It takes the options of `select`.
#[pyfunction]
#[pyo3(signature = (name, **options))]
pub fn load(py: Python<'_>, name: &str, options: Option<&Keywords<'_>>) -> PyResult<Library> {
    let request = Options::parse(options)?.request(py)?;
    // SAFETY: the caller asks for this library to be run, as with `ctypes.CDLL`.
    detached(py, || unsafe { request.load(name) }.map(Library))
}

/// List every installation, in the order of the search. It takes the options of `select`.
#[pyfunction]
#[pyo3(signature = (**options))]
pub fn installations(
    py: Python<'_>,
    options: Option<&Keywords<'_>>,
) -> PyResult<Vec<Installation>> {
    let request = Options::parse(options)?.request(py)?;
    detached(py, || {
        Ok(request.survey()?.installations().iter().cloned().map(Installation).collect())
    })
}

/// The names that can be found with a kind: "lib", "header", "tool", "static" or "bitcode".
#[pyfunction]
pub fn names(py: Python<'_>, kind: &str) -> PyResult<Vec<&'static str>> {
    kind.parse().map(|kind: Kind| kind.names().collect()).map_err(|error| raise(py, &error))
}
