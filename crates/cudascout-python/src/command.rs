//! The `cudascout` command.

use std::ffi::OsString;

use cudascout_cli::Process;
use cudascout_engine::is_tool_environment;
use pyo3::prelude::*;

use crate::request::this_process;
use crate::work::detached;

/// Run the command with these arguments, and give its exit status.
#[pyfunction]
pub fn main(py: Python<'_>, arguments: Vec<OsString>) -> PyResult<u8> {
    let mut system = this_process(py)?;
    if system.interpreter().is_some_and(|python| is_tool_environment(&python.prefix)) {
        system = system.with_interpreter(None);
    }
    let process = Process { system: Ok(system), program: program(py)?, arguments };
    detached(py, || Ok(cudascout_cli::run(&process)))
}

/// The words that start the command in a new process, with the same `sys.path`.
pub fn program(py: Python<'_>) -> PyResult<Vec<OsString>> {
    let sys = py.import("sys")?;
    let path: Vec<OsString> =
        sys.getattr("path")?.try_iter()?.flat_map(|entry| entry?.extract()).collect();
    let path = py.import("builtins")?.call_method1("ascii", (path,))?;
    let code = format!(
        "import sys; sys.path[:] = {path}; from cudascout._native import main; sys.exit(main(sys.argv[1:]))"
    );
    let python: Option<OsString> = sys.getattr("executable")?.extract()?;
    Ok(vec![python.unwrap_or_default(), "-c".into(), code.into()])
}
