//! Runs NVIDIA's programs: cudafe++, cicc, ptxas and fatbinary. Their cache keys cover all that
//! they read, except the modification times of sources.

use cudascout_action::{Action, Blob, Fact, FileTime, Outcome};

use super::{Mode, PlanRun, StepContext, StepResult, any_output};
use crate::plan::{GEN_MODULE_ID_FLAG, Step};
use crate::rewrites::relocate::Folders;
use crate::rewrites::{early_cicc, fixed_names, share_cicc};
use crate::uncached::Uncached;
use crate::{byte_search, module_id};

impl<'a> PlanRun<'a> {
    /// Runs a cudafe++ or cicc step. If its output may contain a path or the module ID, the result
    /// is reused only while those folders have not moved.
    pub(super) fn front_end(&self, step: &'a Step) -> Result<StepResult, Uncached> {
        let StepContext { folders, context, .. } = self.shared;
        let mut step_result = match self.reuse_lower_architecture(step) {
            Some(outcome) => StepResult { outcome, is_reused: true, facts: Ok(Vec::new()) },
            None => self.run_front_end(step)?,
        };

        // A module ID of an unknown form could not be spotted in the PTX, so the PTX is then
        // assumed to contain it.
        let may_contain_module_id = |name: &str, bytes: &[u8]| match name.rsplit('.').next() {
            Some("ptx") => module_id::is_in(bytes),
            Some("module_id") => !module_id::is_in(bytes),
            _ => false,
        };
        if step.writes_binary_ir() {
            step_result.add_facts(Ok(folders.require_same_output_paths(context)));
        } else if any_output(&step_result.outcome, may_contain_module_id)? {
            step_result.add_facts(Ok(vec![folders.require_same_project_path(context)]));
        }
        Ok(step_result)
    }

    fn run_front_end(&self, step: &'a Step) -> Result<StepResult, Uncached> {
        let StepContext { call, folders, cache, mode, .. } = self.shared;
        let mut action = self.action(step, [self.source_for(step)?].into());
        let id_file = step.module_id_file().ok_or(Uncached::UnknownSteps)?;
        let Some(id_source) = step.input(".module_id") else {
            if let Mode::Plain { module_id: Some(id) } = mode {
                action.args.retain(|arg| arg.text() != Some(GEN_MODULE_ID_FLAG));
                action.inputs.insert(id_file.to_owned(), id.clone());
            }
            let step_result = self.front_end_action(step, &action)?;
            if let Some(id) = step_result.outcome.outputs.get(id_file) {
                early_cicc::remember_id(&id.bytes()?, call.source(), &folders.fixed_names, cache);
            }
            return Ok(step_result);
        };

        let mut run_with = |id: Blob| {
            action.inputs.insert(id_file.to_owned(), id);
            self.front_end_action(step, &action)
        };
        let expected = early_cicc::expected_id(call.source(), &folders.fixed_names, cache);
        let early = expected.map(|id| (id.digest(), run_with(id)));
        let id = self.output(id_source)?;
        match early {
            Some((expected, step_result)) if expected == id.digest() => step_result,
            _ => run_with(id),
        }
    }

    /// Returns whether cicc was started early with a guessed module ID, and cudafe++ has since
    /// produced a different one.
    pub(super) fn has_wrong_module_id(&self, step: &Step, action: &Action<'_>) -> bool {
        let given = step.module_id_file().and_then(|name| action.inputs.get(name));
        let id_source = step
            .input(".module_id")
            .filter(|id_source| self.results[id_source.step].get().is_some());
        let made = id_source.and_then(|id_source| self.output(id_source).ok());
        given.zip(made).is_some_and(|(given, made)| given.digest() != made.digest())
    }

    /// Returns the file name and contents of the preprocessed source that a cudafe++ or cicc step
    /// reads.
    fn source_for(&self, step: &Step) -> Result<(String, Blob), Uncached> {
        let Folders { fixed_names, working_folder, .. } = self.shared.folders;
        let input = step.inputs.iter().find(|(name, _)| name.ends_with(".ii"));
        let (name, source) = input.ok_or(Uncached::UnknownSteps)?;
        let mut source = self.output(source)?;
        if !fixed_names.is_empty() {
            let starts_elsewhere =
                self.working_folder_of(step).is_some_and(|at| at != working_folder);
            let relative_to =
                (starts_elsewhere && step.has_debug_information()).then_some(&**working_folder);
            let renamed = Blob::new(fixed_names.for_front_end(&source.bytes()?, relative_to));
            source = self.shared.executor.moved_to_disk(renamed)?;
        }
        Ok((name.clone(), source))
    }

    fn front_end_action(&self, step: &Step, action: &Action<'_>) -> Result<StepResult, Uncached> {
        // With `-show-src`, cicc copies lines from the original sources, which are not in the cache
        // key.
        if step.has("-show-src") {
            return self.run_unstored(step, action);
        }
        self.run_cached(step, (action, &action.key()), |outcome| {
            if needs_new_module_id(step, outcome)? {
                return Err(Uncached::UniqueModuleId);
            }
            let ptx = outcome.outputs.iter().filter(|(name, _)| name.ends_with(".ptx"));
            // Some releases write the size and time of each source into the PTX.
            let sources = sources_named_in(ptx.map(|(_, blob)| blob))?;
            Ok(Some(
                sources
                    .into_iter()
                    .filter(|source| source.time.is_some())
                    .map(NamedSource::fact)
                    .collect(),
            ))
        })
    }

    pub(super) fn ptxas(&self, step: &'a Step) -> Result<StepResult, Uncached> {
        let (mut inputs, fixed_names) = (self.inputs(step)?, &self.shared.folders.fixed_names);
        if !fixed_names.is_empty() && step.has_debug_information() {
            for ptx in inputs.values_mut() {
                let stamped = fixed_names::with_fixed_times(&ptx.bytes()?, fixed_names);
                *ptx = self.shared.executor.moved_to_disk(Blob::new(stamped))?;
            }
        }
        let action = self.action(step, inputs);
        // The sources' times are read before ptxas runs, and the cache checks them again
        // afterwards.
        let times = times_that_ptxas_reads(&action)?;
        self.run_cached(step, (&action, &action.key()), |_| Ok(Some(times.clone())))
    }

    pub(super) fn fatbinary(&self, step: &'a Step) -> Result<StepResult, Uncached> {
        let mut step_result = self.run_unstored(step, &self.action(step, self.inputs(step)?))?;
        // fatbinary copies some of its arguments into its output, such as the source's path after
        // `--ident`.
        let args = String::from_iter(step.literal_args());
        step_result.add_facts(Ok(self
            .shared
            .folders
            .path_facts_of_bytes(args.as_bytes(), self.shared.context)));
        Ok(step_result)
    }

    /// Returns the result of a cicc step by reusing the PTX for a lower architecture, if that is
    /// possible.
    fn reuse_lower_architecture(&self, step: &Step) -> Option<Outcome> {
        let StepContext { plan, tools, .. } = self.shared;
        if !self.is_fast() {
            return None;
        }
        let source_of = |step: &Step| self.output(step.input(".ii")?).ok();
        let source = source_of(step)?;
        let has_same_source =
            |donor: &&Step| source_of(donor).is_some_and(|other| other.digest() == source.digest());
        let donor = share_cicc::donors(plan, step, tools.of_step(step))
            .into_iter()
            .find(has_same_source)?;
        let donated = self.wait_for(donor.index)?;
        let mut outcome = share_cicc::retarget(step, donor, &source.bytes().ok()?, donated)?;
        log::debug!("{}: reusing the output of {}", step.title(), donor.title());
        self.shared.executor.move_outputs_to_disk(&mut outcome).ok().map(|()| outcome)
    }
}

/// Returns whether a step's result must not be reused because its module ID has to be unique. With
/// relocatable device code the ID is in external symbols, and a process ID in it is all that keeps
/// two objects of one source apart.
fn needs_new_module_id(step: &Step, outcome: &Outcome) -> Result<bool, Uncached> {
    let has_id = step.outputs.iter().any(|name| name.ends_with(".module_id"));
    let is_unique = |name: &str, bytes: &[u8]| {
        if has_id {
            name.ends_with(".module_id") && module_id::has_process_id(bytes)
        } else {
            step.writes_binary_ir() || module_id::has_process_id(bytes)
        }
    };
    Ok(step.has("--device-c") && step.has(GEN_MODULE_ID_FLAG) && any_output(outcome, is_unique)?)
}

/// Returns a fact with the size and modification time of each source that ptxas looks up on disk.
/// It does so when the PTX states no time.
pub(super) fn times_that_ptxas_reads(ptxas: &Action<'_>) -> Result<Vec<Fact>, Uncached> {
    let sources = sources_named_in(ptxas.inputs.values())?.into_iter();
    Ok(sources.filter(|source| source.time.unwrap_or(0) == 0).map(NamedSource::fact).collect())
}

/// A source file that a `.file` line of PTX names.
struct NamedSource {
    path: String,
    /// The file's modification time, if the line states it.
    time: Option<u64>,
}

impl NamedSource {
    fn fact(self) -> Fact {
        let time = FileTime::of(&self.path);
        Fact::Time(self.path, time)
    }
}

fn sources_named_in<'b>(
    ptx_files: impl Iterator<Item = &'b Blob>,
) -> Result<Vec<NamedSource>, Uncached> {
    let mut sources = Vec::new();
    for ptx in ptx_files {
        for (_, line) in byte_search::lines_with(&ptx.bytes()?, ".file") {
            let line = str::from_utf8(line).map_err(|_| Uncached::Characters)?;
            let quoted =
                line.trim_start().strip_prefix(".file").and_then(|rest| rest.split_once('"'));
            let Some((path, numbers)) = quoted.and_then(|(_, rest)| rest.rsplit_once('"')) else {
                continue;
            };
            if path.contains('\\') {
                return Err(Uncached::Characters);
            }
            let time = numbers.split(',').nth(1).map(|time| time.trim().parse().unwrap_or(0));
            sources.push(NamedSource { path: path.to_owned(), time });
        }
    }
    Ok(sources)
}
