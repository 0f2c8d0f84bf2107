//! Adds up compile time by file, program, architecture and header. Each list has the largest cost
//! first.

use std::collections::BTreeMap;

use cudascout_nvcc::{CallRecord, StepRecord};

/// Returns the total time of the programs that a compiler call ran.
pub fn seconds_of(call: &CallRecord) -> f64 {
    call.steps.iter().map(|step| step.seconds).sum()
}

pub fn by_file(calls: &[&CallRecord]) -> Vec<(String, f64)> {
    totals(calls.iter().map(|call| (call.source.clone(), seconds_of(call))))
}

pub fn by_program(calls: &[&CallRecord]) -> Vec<(String, f64)> {
    totals(
        calls
            .iter()
            .flat_map(|call| &call.steps)
            .map(|step| (step.program.name().to_owned(), step.seconds)),
    )
}

pub fn by_architecture(calls: &[&CallRecord]) -> Vec<(String, f64)> {
    let cost =
        |step: &StepRecord| Some((format!("sm_{}", step.architecture.as_ref()?), step.seconds));
    totals(calls.iter().flat_map(|call| &call.steps).filter_map(cost))
}

pub fn by_header(calls: &[&CallRecord]) -> Vec<(String, f64)> {
    totals(calls.iter().flat_map(|call| {
        let reading: f64 = call
            .steps
            .iter()
            .filter(|step| step.program.reads_headers())
            .map(|step| step.seconds)
            .sum();
        call.headers.iter().map(move |(header, share)| (header.clone(), share * reading))
    }))
}

fn totals(costs: impl Iterator<Item = (String, f64)>) -> Vec<(String, f64)> {
    let mut sums = BTreeMap::<_, f64>::new();
    for (name, seconds) in costs.filter(|(_, seconds)| *seconds > 0.0) {
        *sums.entry(name).or_default() += seconds;
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by(|one, other| other.1.total_cmp(&one.1));
    sums
}
