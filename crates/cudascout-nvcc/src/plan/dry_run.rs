//! Reading the steps that `nvcc --dryrun` prints.

use std::path::{Path, PathBuf};

use cudascout_action::Arg;
use cudascout_base::prelude::Variables;
use cudascout_base::{System, files};

use super::{Kind, MAKES_MODULE_ID, Plan, Step, StepOutput, TEMPORARY, shell};
use crate::call::Call;
use crate::uncached::Uncached;

/// What `nvcc --dryrun` printed for a call.
pub struct DryRun<'a> {
    pub printed: &'a str,
    /// The folder that nvcc was given for its temporary files.
    pub temporary_folder: &'a str,
    pub call: &'a Call,
    /// The variables that nvcc got.
    pub system: &'a System,
}

impl DryRun<'_> {
    /// Fails unless every line is one that is known, and the steps fit together as expected.
    pub fn plan(&self) -> Result<Plan, Uncached> {
        let (mut steps, mut warnings, mut rule_file) = (Vec::new(), Vec::new(), None);
        let mut system = self.system.clone();
        for line in self.printed.lines() {
            let Some(line) = line.strip_prefix("#$ ") else {
                warnings.extend(line.bytes().chain([b'\n']));
                continue;
            };
            let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if let Some((name, value)) = line.split_once('=').filter(|(name, _)| is_name(name)) {
                system = system.with_var(name, value);
            } else if let Some(file) = line.strip_prefix("-- Filter Dependencies -- > ") {
                rule_file = Some(PathBuf::from(file.trim_matches('"')));
            } else if !line.starts_with("rm ") {
                steps.push(self.step(steps.len(), line, &system)?);
            }
        }
        if rule_file != self.call.rule().map(|rule| rule.file) {
            return Err(Uncached::UnknownSteps);
        }
        self.connect(steps, warnings).ok_or(Uncached::UnknownSteps)
    }

    fn step(&self, index: usize, line: &str, system: &System) -> Result<Step, Uncached> {
        let (folder, line) = match line.strip_prefix("\"$CICC_PATH") {
            Some(rest) => (system.text_var("CICC_PATH").unwrap_or_default(), format!("\"{rest}")),
            None => (String::new(), line.to_owned()),
        };
        let words = shell::words(&line).ok_or(Uncached::Characters)?;
        let (program, words) = words.split_first().ok_or(Uncached::UnknownSteps)?;
        let has = |flag: &str| words.iter().any(|word| word == flag);
        let kind = match files::name_of(program.as_ref()) {
            "cudafe++" => Kind::Cudafe,
            "cicc" => Kind::Cicc,
            "ptxas" => Kind::Ptxas,
            "fatbinary" => Kind::Fatbinary,
            _ if has("-E") => Kind::Preprocess,
            _ if has("-c") => Kind::HostCompile,
            _ => return Err(Uncached::UnknownSteps),
        };
        let temporary = format!("{}/{TEMPORARY}", self.temporary_folder);
        let arg = |word: &String| match word.split_once(&temporary) {
            Some((before, rest)) => {
                Arg::InFolder { before: before.to_owned(), after: format!("{TEMPORARY}{rest}") }
            }
            None => Arg::Text(word.clone()),
        };
        Ok(Step {
            index,
            kind,
            program: folder + program,
            args: words.iter().map(arg).collect(),
            system: system.clone(),
            inputs: Vec::new(),
            outputs: Vec::new(),
        })
    }

    /// A temporary file is an output of the first step that names it, and an input of the later ones.
    fn connect(&self, mut steps: Vec<Step>, warnings: Vec<u8>) -> Option<Plan> {
        let [maker] = Vec::from_iter(steps.iter().filter(|step| step.has(MAKES_MODULE_ID)))[..]
        else {
            return None;
        };
        let module_id = maker.module_id_file()?.strip_suffix(".module_id")?;
        let (process, numbered) = module_id.split_once('-')?;
        let (process, stem) = (process.to_owned(), numbered.split_once('_')?.1.to_owned());
        let result = self.capture_result(&mut steps, &format!("{process}-0_{stem}"))?;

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
        let has_known_shape = steps.iter().all(|step| is_fed_as_expected(step, &steps))
            && steps[result.step].outputs.contains(&result.output);
        has_known_shape.then_some(Plan { steps, result, stem, warnings })
    }

    /// Makes the step that writes the call's output write a temporary file, whose name starts so.
    fn capture_result(&self, steps: &mut [Step], start: &str) -> Option<StepOutput> {
        let wanted = self.call.output();
        steps.iter_mut().rev().find_map(|step| {
            let (flag, extension) = match step.kind {
                Kind::Cicc => ("-o", if step.writes_binary_ir() { "ir" } else { "ptx" }),
                Kind::Ptxas => ("-o", "cubin"),
                Kind::Fatbinary => ("--create=", "fatbin"),
                Kind::HostCompile => ("-o", "o"),
                Kind::Preprocess | Kind::Cudafe => return None,
            };
            let has_flag = |arg: &Arg| match flag {
                "-o" => arg.text() == Some(flag),
                _ => arg.text().is_some_and(|text| text.starts_with(flag)),
            };
            let place = step.args.iter().position(has_flag)?;
            let (place, before) = if flag == "-o" { (place + 1, "") } else { (place, flag) };
            let path = step.args.get(place)?.text()?.strip_prefix(before)?;
            let output = (wanted == Path::new(path)).then(|| format!("{start}.{extension}"))?;
            step.args[place] = Arg::InFolder { before: before.to_owned(), after: output.clone() };
            Some(StepOutput { step: step.index, output })
        })
    }
}

fn temporary_files(step: &Step) -> impl Iterator<Item = String> {
    step.args.iter().filter_map(|arg| match arg {
        Arg::InFolder { after, .. } => Some(after.clone()),
        Arg::Text(_) => None,
    })
}

/// The host's half of the source includes a stub from cicc, which includes the GPU code.
fn included_by_host_code(steps: &[Step]) -> Option<[String; 2]> {
    let of_kind = |kind| steps.iter().find(|step| step.kind == kind);
    let stub = of_kind(Kind::Cudafe)?.value("--stub_file_name")?;
    let gpu_code = of_kind(Kind::Fatbinary)?.joined_value("--embedded-fatbin=")?;
    Some([stub.to_owned(), gpu_code.to_owned()])
}

/// Whether a step's key names this output even if no later step reads it. A stub is only read for the
/// newest architecture, and the key must not change with that.
fn is_always_kept(step: &Step, output: &str) -> bool {
    let is_value_of = |flag| step.value(flag) == Some(output);
    // cicc writes the module ID only beside a stub.
    let writes_stub = step.value("--stub_file_name").is_some();
    is_value_of("-o")
        || step.joined_value("--create=") == Some(output)
        || writes_stub && ["--stub_file_name", "--module_id_file_name"].into_iter().any(is_value_of)
}

fn is_fed_as_expected(step: &Step, steps: &[Step]) -> bool {
    let fed_by = Vec::from_iter(step.inputs.iter().map(|(_, source)| steps[source.step].kind));
    let reads_module_id = step.has(MAKES_MODULE_ID) || step.input(".module_id").is_some();
    match step.kind {
        Kind::Preprocess => fed_by.is_empty() && step.outputs.len() == 1,
        Kind::Cudafe => fed_by == [Kind::Preprocess] && step.has(MAKES_MODULE_ID),
        Kind::Cicc => step.input(".ii").is_some() && reads_module_id,
        Kind::Ptxas => fed_by == [Kind::Cicc],
        Kind::Fatbinary => !fed_by.is_empty(),
        Kind::HostCompile => fed_by == [Kind::Cudafe, Kind::Cicc, Kind::Fatbinary],
    }
}
