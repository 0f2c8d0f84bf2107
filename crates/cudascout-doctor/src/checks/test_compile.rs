//! Tests the toolkit by compiling a kernel with nvcc and with NVRTC. Version numbers alone would
//! mislead, since Linux distributions patch the headers.

use cudascout_base::{Os, files};
use cudascout_catalog::arch::{Gencode, Sm};
use cudascout_catalog::compat::{self, Support};
use cudascout_catalog::{self as catalog, Kind};
use cudascout_engine::{Found, Toolkit};
use cudascout_env::Environment;
use cudascout_home::host_compiler::HostCompiler;

use crate::Machine;
use crate::finding::{Code, Finding};
use crate::fix::Fix;
use crate::severity::Severity;

/// The test program. It includes `cuda_fp16.h` since that needs CCCL, which nvcc's wheel lacks.
const PROGRAM: &str =
    "#include <cuda_fp16.h>\n__global__ void kernel() {}\nint main() { kernel<<<1, 1>>>(); }\n";

/// Compiles with nvcc and with NVRTC. Returns a sentence for each success, and adds a finding for
/// each failure.
pub fn run(machine: &Machine, findings: &mut Vec<Finding>) -> Vec<String> {
    let Ok(toolkit) = machine.survey.toolkit().map(Toolkit::for_building) else {
        return Vec::new();
    };
    let pick = |kind, name| toolkit.pick(catalog::entry(kind, name));
    // Every part of the toolkit must be trusted, since nvcc runs other programs and NVRTC loads
    // other libraries.
    let mut parts = catalog::entries().filter_map(|entry| toolkit.pick(entry));
    if parts.any(|part| machine.is_in_untrusted_environment(part.path())) {
        let message = "no compiler was tried: the toolkit is in a Python environment that only \
             cudascout.toml names, so its programs are not trusted";
        findings.push(
            Code::Unchecked
                .info(message)
                .advice("activate the environment, or name it with --python"),
        );
        return Vec::new();
    }
    let is_bound_to_fail = findings.iter().any(|finding| {
        matches!(finding.code, Code::CompilerPartsMismatch | Code::HostCompilerUnsupported)
            && finding.severity == Severity::Error
    });

    // In a sysroot, `usr/bin/nvcc` may be a script with absolute paths, which work only when the
    // sysroot is `/`.
    let is_sysroot_script = |nvcc: &Found| {
        let is_below = machine
            .system
            .sysroot()
            .is_some_and(|sysroot| nvcc.path().starts_with(sysroot.join("usr/bin")));
        is_below && files::read_start(nvcc.path(), 2).is_ok_and(|start| start == b"#!")
    };
    let nvcc =
        pick(Kind::Tool, "nvcc").filter(|nvcc| !is_sysroot_script(nvcc) && !is_bound_to_fail);
    let nvcc = nvcc.and_then(|nvcc| targets(machine, &nvcc)).map(|targets| {
        compile_with_nvcc(machine, &toolkit, &targets).map(|()| {
            format!("nvcc compiles and links a kernel{}, under `cudascout run`", for_gpus(&targets))
        })
    });
    let nvrtc = pick(Kind::Lib, "nvrtc").filter(|_| !machine.system.is_cross());
    let nvrtc = nvrtc.and_then(|nvrtc| targets(machine, &nvrtc)).map(|targets| {
        let newest = &targets[targets.len().saturating_sub(1)..];
        let passed_test = format!("NVRTC compiles a kernel{}", for_gpus(newest));
        machine.prober.compile_with_nvrtc(newest.first().copied()).map(|()| passed_test).map_err(
            |failure| {
                let fix = toolkit.cuda().and_then(|cuda| {
                    Fix::install(machine, catalog::entry(Kind::Lib, "nvrtc"), cuda, None)
                });
                let message = format!(
                    "NVRTC cannot compile an empty kernel{}: it {failure}",
                    for_gpus(newest)
                );
                Box::new(Code::CompileFailed.error(message).fix(fix))
            },
        )
    });
    [nvcc, nvrtc]
        .into_iter()
        .flatten()
        .filter_map(|outcome| outcome.map_err(|finding| findings.push(*finding)).ok())
        .collect()
}

/// Returns the architecture numbers to compile for, one for each GPU that `compiler` supports.
/// Returns `None` if it supports none of the GPUs, which another check reports.
fn targets(machine: &Machine, compiler: &Found) -> Option<Vec<u32>> {
    let (gpus, release) = (machine.hardware.compute_capabilities(), compiler.own_release());
    let target = |gpu: &u32| match release
        .map(|release| (compat::release(release), compat::support(release, *gpu)))
    {
        Some((Some(known), _)) => known.target_for(*gpu),
        Some((None, Some(Support::Dropped))) => None,
        // The compiler's release is not in the catalog, so only compiling can show whether it
        // supports the GPU.
        _ => Some(*gpu),
    };
    let targets: Vec<_> = gpus.iter().filter_map(target).collect();
    (gpus.is_empty() || !targets.is_empty()).then_some(targets)
}

fn for_gpus(targets: &[u32]) -> String {
    let names: Vec<_> = targets.iter().map(|target| format!("sm_{target}")).collect();
    if names.is_empty() { String::new() } else { format!(" for {}", names.join(", ")) }
}

/// Compiles and links [`PROGRAM`], in the environment that `cudascout run` would set up.
fn compile_with_nvcc(
    machine: &Machine,
    toolkit: &Toolkit,
    targets: &[u32],
) -> Result<(), Box<Finding>> {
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
        let host = HostCompiler::of(toolkit)
            .map_err(|error| failed(&error.message()).advice(error.help().unwrap_or_default()))?;
        nvcc.args(host.program.iter().flat_map(|cl| ["-ccbin".as_ref(), cl.as_os_str()]));
    }
    let output = environment
        .apply(&mut nvcc)
        .current_dir(folder.path())
        .args(targets.iter().map(|target| Gencode::native(Sm::plain(*target)).flag()))
        .args(["trial.cu", "-o", "trial"])
        .output()
        .map_err(|error| failed(&error))?;
    if output.status.success() {
        return Ok(());
    }
    let printed = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    let cause = printed
        .lines()
        .find(|line| line.contains("error") || line.contains("fatal"))
        .unwrap_or(printed.trim())
        .trim();
    if printed.contains("exception specification is incompatible") {
        let message = format!("this glibc's math.h clashes with the toolkit's: {cause}");
        return Err(Code::GlibcUnsupported
            .error(message)
            .fix(Fix::complete_toolkit(machine, Vec::new()))
            .into());
    }
    let lacks_cccl = printed.contains("nv/target")
        && toolkit.pick(catalog::entry(Kind::Header, "cccl")).is_none();
    let install_cccl =
        |cuda| Fix::install(machine, catalog::entry(Kind::Header, "cccl"), cuda, None);
    let fix = if lacks_cccl { toolkit.cuda().and_then(install_cccl) } else { None };
    Err(failed(&cause).fix(fix).into())
}
