//! Converting cudascout's errors to Python exceptions.

use cudascout_base::{Error, ErrorKind};
use pyo3::types::PyAnyMethods;
use pyo3::{PyErr, Python};

use crate::trail;

/// Returns the Python exception for an error. The exception classes are defined in `__init__.py`,
/// because most have two base classes.
pub fn raise(py: Python<'_>, error: &Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::InvalidInput => "InvalidInputError",
        ErrorKind::NotFound => "NotFoundError",
        ErrorKind::Load => "LoadError",
        _ => "Error",
    };
    let make = || {
        let exception = py.import("cudascout")?.getattr(class)?.call1((error.to_string(),))?;
        exception.setattr("message", error.message())?;
        exception.setattr("help", error.help())?;
        exception.setattr("trail", trail::steps(error.trail()))?;
        Ok(exception)
    };
    make().map_or_else(|failure| failure, PyErr::from_value)
}
