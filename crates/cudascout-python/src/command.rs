//! The `cudascout` command, and `doctor`, which starts it again to load libraries.

use std::ffi::OsString;

use cudascout_cli::Process;
use cudascout_doctor::{Assumed, Machine};
use pyo3::prelude::*;

use crate::request::{Keywords, request, this_process};
use crate::work::detached;

/// Run the command with these arguments, and give its exit status.
#[pyfunction]
pub fn main(py: Python<'_>, arguments: Vec<OsString>) -> PyResult<u8> {
    let process = Process { system: Ok(this_process(py)?), program: program(py)?, arguments };
    detached(py, || Ok(cudascout_cli::run(&process)))
}

/// The words that start the command in a new process, with the same `sys.path`.
fn program(py: Python<'_>) -> PyResult<Vec<OsString>> {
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

/// Something that `doctor` found wrong, or worth knowing.
#[pyclass(frozen, get_all, module = "cudascout")]
pub struct Finding {
    /// The kind of fault, such as "driver-too-old".
    code: String,
    /// "error", "warning" or "info".
    severity: String,
    /// What is wrong, with its evidence.
    message: String,
    /// A command to paste, or advice that starts with "#".
    fix: Option<String>,
}

#[pymethods]
impl Finding {
    #[new]
    fn new(code: String, severity: String, message: String, fix: Option<String>) -> Self {
        Self { code, severity, message, fix }
    }

    fn __getnewargs__(&self) -> (&str, &str, &str, Option<&str>) {
        (&self.code, &self.severity, &self.message, self.fix.as_deref())
    }

    fn __repr__(&self) -> String {
        format!("<Finding {}[{}] {}>", self.severity, self.code, self.message)
    }
}

/// Check the driver, the variables, the toolkits and this Python environment, worst first.
///
/// `gpu` ("H100", "sm_90") and `driver` ("570", "12.4") describe another machine to check against.
/// Unless `quick`, it also compiles kernels, and runs one on each GPU.
/// It takes the options of `select`.
#[pyfunction]
#[pyo3(signature = (*, quick = false, gpu = None, driver = None, **options))]
pub fn doctor(
    py: Python<'_>,
    quick: bool,
    gpu: Option<&str>,
    driver: Option<&str>,
    options: Option<&Keywords<'_>>,
) -> PyResult<Vec<Finding>> {
    let (request, words) = (request(py, options)?, program(py)?);
    detached(py, || {
        let machine = Machine::new(&request, Assumed::parse(gpu, driver)?, &words)?;
        let finding = |found: cudascout_doctor::Finding| Finding {
            code: found.code.as_str().to_owned(),
            severity: found.severity.to_string(),
            fix: found.fix.map(|fix| machine.word(&fix)),
            message: found.message,
        };
        Ok(cudascout_doctor::doctor(&machine, quick).findings.into_iter().map(finding).collect())
    })
}
