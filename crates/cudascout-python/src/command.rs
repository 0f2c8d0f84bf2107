//! The `cudascout` command.

use std::ffi::OsString;

use cudascout_cli::Process;
use cudascout_engine::is_tool_environment;
use pyo3::types::PyAnyMethods;
use pyo3::{PyResult, Python, pyfunction};

use crate::gil::without_gil;
use crate::request::this_process;

/// Run the `cudascout` command with these arguments, and return its exit status.
#[pyfunction]
pub fn main(py: Python<'_>, arguments: Vec<OsString>) -> PyResult<u8> {
    let mut system = this_process(py)?;
    // An environment that pipx or `uv tool` made only for this command is not the user's Python
    // environment.
    if system.interpreter().is_some_and(|python| is_tool_environment(&python.prefix)) {
        system = system.with_interpreter(None);
    }
    let process = Process { system: Ok(system), program: program(py)?, arguments };
    without_gil(py, || Ok(cudascout_cli::run(&process)))
}

/// Returns the command line that starts cudascout in a subprocess with the same `sys.path`.
pub fn program(py: Python<'_>) -> PyResult<Vec<OsString>> {
    let sys = py.import("sys")?;
    let path: Vec<OsString> =
        sys.getattr("path")?.try_iter()?.flat_map(|entry| entry?.extract()).collect();
    let path = py.import("builtins")?.call_method1("ascii", (path,))?;
    let code = format!(
        "import sys; sys.path[:] = {path}; from cudascout._native import main; \
         sys.exit(main(sys.argv[1:]))"
    );
    let python: Option<OsString> = sys.getattr("executable")?.extract()?;
    Ok(vec![python.unwrap_or_default(), "-c".into(), code.into()])
}
