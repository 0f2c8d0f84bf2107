//! The Python functions `doctor` and `checkup`. Both run cudascout in subprocesses to try loading
//! libraries.

use std::ffi::{OsStr, OsString};

use cudascout_doctor::{Assumed, Machine};
use pyo3::{PyResult, Python, pyclass, pyfunction, pymethods};

use crate::command::program;
use crate::gil::without_gil;
use crate::request::{Keywords, request};

/// A problem that `doctor` found, or a fact worth knowing.
#[pyclass(frozen, get_all, from_py_object, module = "cudascout")]
#[derive(Clone)]
pub struct Finding {
    /// The kind of problem, such as "driver-too-old".
    code: String,
    /// "error", "warning" or "info".
    severity: String,
    /// What is wrong, with its evidence.
    message: String,
    /// A command that fixes the problem, or advice that starts with "#".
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

/// Check the driver, the environment variables, the toolkits and this Python environment, and
/// return the findings, most severe first.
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
    Ok(checkup(py, quick, gpu, driver, options)?.findings)
}

/// The result of `cudascout doctor`.
#[pyclass(frozen, get_all, module = "cudascout")]
pub struct Checkup {
    /// Whether this environment will use the GPU: "yes", "no" or "maybe".
    uses_gpu: String,
    /// A sentence that says whether the GPU will be used, and names the problem to fix first.
    verdict: String,
    /// The folder of the Python environment that was checked.
    prefix: Option<OsString>,
    /// One command that installs everything that is missing.
    fix: Option<String>,
    /// The findings, most severe first.
    findings: Vec<Finding>,
}

#[pymethods]
impl Checkup {
    #[new]
    fn new(
        uses_gpu: String,
        verdict: String,
        prefix: Option<OsString>,
        fix: Option<String>,
        findings: Vec<Finding>,
    ) -> Self {
        Self { uses_gpu, verdict, prefix, fix, findings }
    }

    fn __getnewargs__(&self) -> (&str, &str, Option<&OsStr>, Option<&str>, Vec<Finding>) {
        (
            &self.uses_gpu,
            &self.verdict,
            self.prefix.as_deref(),
            self.fix.as_deref(),
            self.findings.clone(),
        )
    }

    fn __repr__(&self) -> String {
        format!("<Checkup {}>", self.verdict)
    }
}

/// Say whether this Python environment will use the GPU, and if not, why.
///
/// It takes the arguments of `doctor`.
#[pyfunction]
#[pyo3(signature = (*, quick = false, gpu = None, driver = None, **options))]
pub fn checkup(
    py: Python<'_>,
    quick: bool,
    gpu: Option<&str>,
    driver: Option<&str>,
    options: Option<&Keywords<'_>>,
) -> PyResult<Checkup> {
    let (request, command) = (request(py, options)?, program(py)?);
    without_gil(py, || {
        let machine = Machine::new(&request, Assumed::parse(gpu, driver)?, &command)?;
        let finding = |found: cudascout_doctor::Finding| Finding {
            code: found.code.as_str().to_owned(),
            severity: found.severity.to_string(),
            fix: found.fix.map(|fix| machine.shell_command(&fix)),
            message: found.message,
        };
        let remote = cudascout_cli::check_remote(&machine.system);
        let checked = cudascout_doctor::doctor(&machine, quick, remote);
        Ok(Checkup {
            uses_gpu: checked.verdict.uses_gpu.as_str().to_owned(),
            verdict: checked.verdict.to_string(),
            prefix: machine.python.as_ref().map(|python| python.prefix.clone().into()),
            fix: checked.plan.as_fix().map(|fix| machine.shell_command(&fix)),
            findings: checked.findings.into_iter().map(finding).collect(),
        })
    })
}
