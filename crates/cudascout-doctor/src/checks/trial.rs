//! Proving the toolkit by using it. Versions alone mislead: distributions patch the headers.

use cudascout_base::{Os, files};
use cudascout_catalog::{self as catalog, Kind};
use cudascout_engine::prelude::*;
use cudascout_engine::{Found, Toolkit};
use cudascout_env::Environment;
use cudascout_nvcc::Host;

use crate::finding::{Code, Finding};
use crate::fix::Fix;
use crate::{Machine, Prober};

/// `cuda_fp16.h` needs CCCL, which nvcc's wheel does not bring.
const PROGRAM: &str =
    "#include <cuda_fp16.h>\n__global__ void kernel() {}\nint main() { kernel<<<1, 1>>>(); }\n";

/// Gives what was proved, and adds a finding for what failed.
pub fn run(machine: &Machine, prober: &Prober, findings: &mut Vec<Finding>) -> Vec<&'static str> {
    let Ok(toolkit) = machine.survey.toolkit().map(Toolkit::for_building) else {
        return Vec::new();
    };
    let has = |kind, name| toolkit.pick(catalog::entry(kind, name)).is_some();
    let is_bound_to_fail = findings.iter().any(|finding| {
        matches!(finding.code, Code::CompilerPartsMismatch | Code::HostCompilerUnsupported)
            && finding.severity == crate::Severity::Error
    });
    let is_native = !machine.system.is_cross();
    // A sysroot's nvcc is a script that names its programs as they would be once it is the root.
    let is_elsewhere = |nvcc: Found| {
        let is_below = machine
            .system
            .sysroot()
            .is_some_and(|sysroot| nvcc.path().starts_with(sysroot.join("usr/bin")));
        is_below && files::read_start(nvcc.path(), 2).is_ok_and(|start| start == b"#!")
    };
    let can_run =
        toolkit.pick(catalog::entry(Kind::Tool, "nvcc")).is_some_and(|nvcc| !is_elsewhere(nvcc));
    let nvcc = (can_run && !is_bound_to_fail).then(|| with_nvcc(machine, &toolkit));
    let nvrtc = (has(Kind::Lib, "nvrtc") && is_native).then(|| {
        let fix = Fix::install(machine, catalog::entry(Kind::Lib, "nvrtc"), toolkit.cuda());
        prober.compile_with_nvrtc().map_err(|failure| {
            Code::CompileFailed
                .error(format!("NVRTC cannot compile an empty kernel: {failure}"))
                .fix(fix)
        })
    });
    let trials = [(nvcc, "nvcc compiles and links a kernel"), (nvrtc, "NVRTC compiles a kernel")];
    trials
        .into_iter()
        .filter_map(|(outcome, proof)| {
            outcome?.map_err(|finding| findings.push(finding)).ok().map(|()| proof)
        })
        .collect()
}

fn with_nvcc(machine: &Machine, toolkit: &Toolkit) -> Result<(), Finding> {
    let failed = |cause: &dyn std::fmt::Display| {
        Code::CompileFailed.error(format!("nvcc cannot build a small program: {cause}"))
    };
    let environment = Environment::new(toolkit).map_err(|error| failed(&error.message()))?;
    let folder = tempfile::tempdir().map_err(|error| failed(&error))?;
    std::fs::write(folder.path().join("trial.cu"), PROGRAM).map_err(|error| failed(&error))?;
    let mut nvcc = machine
        .system
        .command(environment.home().path().join("bin").join(machine.system.program_name("nvcc")));
    if machine.system.host().os() == Os::Windows {
        let host = Host::of(toolkit)
            .map_err(|error| failed(&error.message()).advice(error.help().unwrap_or_default()))?;
        nvcc.args(host.program.iter().flat_map(|cl| ["-ccbin".as_ref(), cl.as_os_str()]));
    }
    let output = environment
        .apply(&mut nvcc)
        .current_dir(folder.path())
        .args(["trial.cu", "-o", "trial"])
        .output()
        .map_err(|error| failed(&error))?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    let cause = said
        .lines()
        .find(|line| line.contains("error") || line.contains("fatal"))
        .unwrap_or(said.trim())
        .trim();
    if said.contains("exception specification is incompatible") {
        let message = format!(
            "this glibc's math.h clashes with the toolkit's, whatever the host compiler: {cause}"
        );
        return Err(Code::GlibcUnsupported.error(message).advice(
            "use CUDA 13.2 or later (cudascout install 13.2), or build against an older glibc",
        ));
    }
    let lacks_cccl =
        said.contains("nv/target") && toolkit.pick(catalog::entry(Kind::Header, "cccl")).is_none();
    Err(failed(&cause).fix(
        lacks_cccl
            .then(|| Fix::install(machine, catalog::entry(Kind::Header, "cccl"), toolkit.cuda()))
            .flatten(),
    ))
}
