//! Tests the driver and each GPU by running a kernel.

use cudascout_hardware::list_gpus;

use crate::driver::start::explain;
use crate::finding::{Code, Finding};
use crate::machine::Machine;
use crate::probe::ProbeFailure;

/// The CUDA error codes that are only warnings, since other programs may still run: out of memory
/// (2), a busy GPU (46), and no compiler for PTX (221, 223).
const WARNING_CODES: [i32; 4] = [2, 46, 221, 223];

/// Runs a kernel on each GPU, and adds a finding for each failure. Returns a sentence that names
/// the GPUs where it worked, if there are any.
pub fn run(machine: &Machine, findings: &mut Vec<Finding>) -> Option<String> {
    if machine.assumed.is_another_machine() {
        return None;
    }
    let gpus = machine.driver_report.as_ref()?.gpus().ok().filter(|gpus| !gpus.is_empty())?;
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        let prober = &machine.prober;
        let runs: Vec<_> =
            (0..gpus.len()).map(|index| scope.spawn(move || prober.run_kernel(index))).collect();
        runs.into_iter().map(|run| run.join().expect("a probe does not panic")).collect()
    });

    let gpus_with = |outcome: &Result<(), ProbeFailure>| {
        let indices: Vec<_> =
            (0..gpus.len()).filter(|index| outcomes.get(*index) == Some(outcome)).collect();
        let names = list_gpus(indices.iter().map(|index| &gpus[*index]));
        let listed: Vec<_> = indices.iter().map(usize::to_string).collect();
        match gpus.len() {
            1 => names,
            count if count == indices.len() => format!("all {count} GPUs"),
            _ => format!("GPU {}, {names}", listed.join(", ")),
        }
    };
    let prohibited = &machine.driver_report.as_ref()?.prohibited;
    for (index, outcome) in outcomes.iter().enumerate() {
        // A GPU whose compute mode is "prohibited" is reported by the driver check.
        if prohibited.contains(&index) {
            continue;
        }
        let Err(failure) = outcome else { continue };
        let (reason, advice) = explain(machine, failure);
        let message =
            format!("a kernel does not run on {}: the driver {reason}", gpus_with(outcome));
        findings.push(match failure {
            ProbeFailure::NotRun(_) | ProbeFailure::NotLoaded(_) => {
                Code::Unchecked.info(format!("no kernel could be tried: the driver {reason}"))
            }
            ProbeFailure::WrongResult => Code::KernelFailed
                .error(format!("a kernel on {} {failure}", gpus_with(outcome)))
                .advice(
                    "the GPU may be faulty or overclocked: read `nvidia-smi -q -d ECC` and \
                     `dmesg | grep Xid`",
                ),
            _ if failure.code().is_some_and(|code| WARNING_CODES.contains(&code)) => {
                Code::KernelFailed.warning(message).advice(advice)
            }
            _ => Code::KernelFailed.error(message).advice(advice),
        });
    }
    outcomes
        .contains(&Ok(()))
        .then(|| format!("a kernel runs and gives the correct result on {}", gpus_with(&Ok(()))))
}
