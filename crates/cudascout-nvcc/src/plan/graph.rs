//! Works out which files pass between the steps that compile one CUDA source.

use std::path::Path;

use cudascout_action::Arg;

use super::{GEN_MODULE_ID_FLAG, Kind, Plan, Step, StepOutput};
use crate::call::Call;

/// Fills in the inputs and outputs of the steps, or returns `None` if they do not fit together as
/// expected. A temporary file is an output of the first step that names it, and an input of the
/// later ones.
pub fn connect(call: &Call, mut steps: Vec<Step>, warnings: Vec<u8>) -> Option<Plan> {
    let [id_step] = Vec::from_iter(steps.iter().filter(|step| step.has(GEN_MODULE_ID_FLAG)))[..]
    else {
        return None;
    };
    let module_id = id_step.module_id_file()?.strip_suffix(".module_id")?;
    let (process, numbered) = module_id.split_once('-')?;
    let (process, stem) = (process.to_owned(), numbered.split_once('_')?.1.to_owned());
    let result = capture_result(call, &mut steps, &format!("{process}-0_{stem}"))?;

    let mut written = Vec::<StepOutput>::new();
    for index in 0..steps.len() {
        let mut names = Vec::from_iter(temporary_files(&steps[index]));
        if steps[index].kind == Kind::HostCompile {
            names.extend(included_by_host_code(&steps)?);
        }
        for output in names {
            match written.iter().find(|source| source.output == output) {
                Some(source) => steps[index].inputs.push((output, source.clone())),
                None => written.push(StepOutput { step: index, output }),
            }
        }
    }
    for source in written {
        let is_read = |step: &Step| step.inputs.iter().any(|(_, read)| *read == source);
        if steps.iter().any(is_read) || is_always_kept(&steps[source.step], &source.output) {
            steps[source.step].outputs.push(source.output);
        }
    }
    let has_known_shape = steps.iter().all(|step| has_expected_inputs(step, &steps))
        && steps[result.step].outputs.contains(&result.output);
    has_known_shape.then_some(Plan { steps, result, stem, warnings })
}

/// Redirects the step that writes the call's output file to a temporary file named
/// `stem.EXTENSION`, and returns that output.
fn capture_result(call: &Call, steps: &mut [Step], stem: &str) -> Option<StepOutput> {
    let wanted = call.output();
    steps.iter_mut().rev().find_map(|step| {
        let (flag, extension) = match step.kind {
            Kind::Cicc => ("-o", if step.writes_binary_ir() { "ir" } else { "ptx" }),
            Kind::Ptxas => ("-o", "cubin"),
            Kind::Fatbinary => ("--create=", "fatbin"),
            Kind::HostCompile => ("-o", "o"),
            Kind::Preprocess | Kind::Cudafe | Kind::Nvlink => return None,
        };
        let has_flag = |arg: &Arg| match flag {
            "-o" => arg.text() == Some(flag),
            _ => arg.text().is_some_and(|value| value.starts_with(flag)),
        };
        let index = step.args.iter().position(has_flag)?;
        let (index, before) = if flag == "-o" { (index + 1, "") } else { (index, flag) };
        let path = step.args.get(index)?.text()?.strip_prefix(before)?;
        let output = (wanted == Path::new(path)).then(|| format!("{stem}.{extension}"))?;
        step.args[index] = Arg::InFolder { before: before.to_owned(), after: output.clone() };
        Some(StepOutput { step: step.index, output })
    })
}

fn temporary_files(step: &Step) -> impl Iterator<Item = String> {
    step.args.iter().filter_map(|arg| match arg {
        Arg::InFolder { after, .. } => Some(after.clone()),
        Arg::Text(_) => None,
    })
}

/// Returns the two generated files that the host code includes: cicc's stub, and fatbinary's header
/// with the GPU code.
fn included_by_host_code(steps: &[Step]) -> Option<[String; 2]> {
    let of_kind = |kind| steps.iter().find(|step| step.kind == kind);
    let stub = of_kind(Kind::Cudafe)?.value("--stub_file_name")?;
    let gpu_code = of_kind(Kind::Fatbinary)?.joined_value("--embedded-fatbin=")?;
    Some([stub.to_owned(), gpu_code.to_owned()])
}

/// Returns whether `output` stays among the step's outputs even if no later step reads it. Only the
/// stub for the newest architecture is read, and a step's cache key must not depend on which
/// architecture is the newest.
fn is_always_kept(step: &Step, output: &str) -> bool {
    let is_value_of = |flag| step.value(flag) == Some(output);
    // cicc writes the module ID file only when it also writes a stub.
    let writes_stub = step.value("--stub_file_name").is_some();
    is_value_of("-o")
        || step.joined_value("--create=") == Some(output)
        || writes_stub && ["--stub_file_name", "--module_id_file_name"].into_iter().any(is_value_of)
}

/// Returns whether a step gets its inputs from the kinds of step that it does in known nvcc
/// releases.
fn has_expected_inputs(step: &Step, steps: &[Step]) -> bool {
    let producers = Vec::from_iter(step.inputs.iter().map(|(_, source)| steps[source.step].kind));
    let reads_module_id = step.has(GEN_MODULE_ID_FLAG) || step.input(".module_id").is_some();
    match step.kind {
        Kind::Preprocess => producers.is_empty() && step.outputs.len() == 1,
        Kind::Cudafe => producers == [Kind::Preprocess] && step.has(GEN_MODULE_ID_FLAG),
        Kind::Cicc => step.input(".ii").is_some() && reads_module_id,
        Kind::Ptxas => producers == [Kind::Cicc],
        Kind::Nvlink => false,
        Kind::Fatbinary => !producers.is_empty(),
        Kind::HostCompile => producers == [Kind::Cudafe, Kind::Cicc, Kind::Fatbinary],
    }
}
