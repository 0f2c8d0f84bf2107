use cudascout_base::{Error, ErrorKind};
use pyo3::prelude::*;

use crate::results;

/// The exception for an error. The classes are in `__init__.py`, as they have two bases each.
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
        exception.setattr("trail", results::steps(error.trail()))?;
        Ok(exception)
    };
    make().map_or_else(|failure| failure, PyErr::from_value)
}
