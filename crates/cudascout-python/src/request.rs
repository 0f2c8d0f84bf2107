//! The functions that start a search, and the options that they share.

use std::ffi::OsString;
use std::path::PathBuf;

use cudascout_base::{Interpreter, System};
use cudascout_catalog::Kind;
use cudascout_engine::{Options, Request, Setting};
use pyo3::exceptions::PyTypeError;
use pyo3::types::{PyAnyMethods, PyDict, PyInt, PyString, PyTuple};
use pyo3::{Bound, PyAny, PyResult, Python, pyfunction};

use crate::error::raise;
use crate::gil::without_gil;
use crate::results::{Found, Installation, Library};
use crate::toolkit::Toolkit;

pub type Keywords<'py> = Bound<'py, PyDict>;

/// Builds a search request for this process from keyword arguments such as `cuda="12"`.
pub fn request(py: Python<'_>, keywords: Option<&Keywords<'_>>) -> PyResult<Request> {
    let (system, mut options) = (this_process(py)?, Options::default());
    for (name, value) in keywords.into_iter().flatten() {
        let (setting, values) = read_keyword(&name.to_string(), &value).map_err(|error| {
            PyTypeError::new_err(format!("argument '{name}': {}", error.value(py)))
        })?;
        for value in values {
            options.add(setting, &value, &system).map_err(|error| raise(py, &error))?;
        }
    }
    Ok(Request::of(options, system))
}

/// Converts a keyword argument to its setting, and to the values as they would be typed on the
/// command line.
fn read_keyword(name: &str, value: &Bound<'_, PyAny>) -> PyResult<(Setting, Vec<OsString>)> {
    let setting = match name {
        "cuda" => Setting::Cuda,
        "need" => Setting::Need,
        "toolkit" => Setting::Toolkit,
        "python" => Setting::Python,
        "target" => Setting::Target,
        "sysroot" => Setting::Sysroot,
        _ => {
            let known = "the options are cuda, need, toolkit, python, target and sysroot";
            return Err(PyTypeError::new_err(known));
        }
    };
    let to_os_string = |value: &Bound<'_, PyAny>| -> PyResult<OsString> {
        Ok(match (setting, value.is_instance_of::<PyTuple>()) {
            // A version may be a tuple or an int, but not a float, in which 12.10 equals 12.1.
            (Setting::Cuda, true) => {
                Vec::from_iter(value.extract::<Vec<u32>>()?.iter().map(u32::to_string))
                    .join(".")
                    .into()
            }
            (Setting::Cuda, _) if value.is_instance_of::<PyInt>() => value.to_string().into(),
            (Setting::Cuda | Setting::Need | Setting::Target, _) => {
                value.extract::<String>()?.into()
            }
            _ => value.extract::<PathBuf>()?.into(),
        })
    };
    let is_single = value.is_instance_of::<PyString>() || value.hasattr("__fspath__")?;
    let values = match setting {
        _ if value.is_none() => Vec::new(),
        Setting::Need | Setting::Toolkit if !is_single => {
            value.try_iter()?.map(|item| to_os_string(&item?)).collect::<PyResult<_>>()?
        }
        _ => vec![to_os_string(value)?],
    };
    Ok((setting, values))
}

/// Captures this process's environment variables and Python interpreter. It runs with the GIL held,
/// so that no other Python thread can change the variables or fork meanwhile.
pub fn this_process(py: Python<'_>) -> PyResult<System> {
    let sys = py.import("sys")?;
    let mut path = Vec::new();
    for entry in sys.getattr("path")?.try_iter()? {
        // An entry that is not a path is skipped, as Python's own imports skip it.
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
    let request = request(py, options)?;
    without_gil(py, || request.find().map(Toolkit))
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
    let request = request(py, options)?;
    without_gil(py, || request.locate(kind.parse()?, name).map(Found))
}

/// Load a library and its dependencies. They are never unloaded. It takes the options of `select`.
#[pyfunction]
#[pyo3(signature = (name, **options))]
pub fn load(py: Python<'_>, name: &str, options: Option<&Keywords<'_>>) -> PyResult<Library> {
    let request = request(py, options)?;
    // SAFETY: the caller asks for this library to be run, as with `ctypes.CDLL`.
    without_gil(py, || unsafe { request.load(name) }.map(Library))
}

/// List every CUDA installation, in search order. It takes the options of `select`.
#[pyfunction]
#[pyo3(signature = (**options))]
pub fn installations(
    py: Python<'_>,
    options: Option<&Keywords<'_>>,
) -> PyResult<Vec<Installation>> {
    let request = request(py, options)?;
    without_gil(py, || {
        Ok(request.survey()?.installations().iter().cloned().map(Installation).collect())
    })
}

/// List the names that `find` accepts for a kind: "lib", "header", "tool", "static" or "bitcode".
#[pyfunction]
pub fn names(py: Python<'_>, kind: &str) -> PyResult<Vec<&'static str>> {
    kind.parse().map(|kind: Kind| kind.names().collect()).map_err(|error| raise(py, &error))
}
