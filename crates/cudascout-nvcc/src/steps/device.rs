//! cudafe++, cicc and ptxas. Their keys have all that they read, but for the times of sources.

use cudascout_action::{Action, Blob, Fact, FileTime, Outcome};

use super::{Build, Done, Mode, Steps, any_output};
use crate::plan::{MAKES_MODULE_ID, Step};
use crate::rewrites::share_cicc;
use crate::uncached::Uncached;
use crate::{module_id, text};

impl<'a> Steps<'a> {
    /// cudafe++ or cicc.
    pub(super) fn front_end(&self, step: &'a Step) -> Result<Done, Uncached> {
        let Build { folders, context, mode, .. } = self.build;
        let mut action = self.action(step, self.inputs(step)?);
        if let Mode::Plain { module_id: Some(id) } = mode {
            give_module_id(step, &mut action, id);
        }
        let mut done = match self.borrowed(step) {
            Some(outcome) => Done { outcome, is_reused: true, facts: Ok(Vec::new()) },
            None => self.run_cached(step, (&action, &action.key()), &|outcome| {
                if needs_new_module_id(step, outcome)? {
                    return Err(Uncached::UniqueModuleId);
                }
                // Some releases write the times of sources into the PTX.
                times_of_sources(
                    outcome.outputs.iter().filter(|(name, _)| name.ends_with(".ptx")),
                    true,
                )
            })?,
        };

        // An ID of an unknown shape would not be found in the code.
        let reaches_output = |name: &str, bytes: &[u8]| match name.rsplit('.').next() {
            Some("ptx") => module_id::is_in(bytes),
            Some("module_id") => !module_id::is_in(bytes),
            _ => false,
        };
        if step.writes_binary_ir() {
            done.add_facts(Ok(folders.pin_all(context)));
        } else if any_output(&done.outcome, reaches_output)? {
            done.add_facts(Ok(vec![folders.pin_project(context)]));
        }
        Ok(done)
    }

    pub(super) fn ptxas(&self, step: &'a Step) -> Result<Done, Uncached> {
        let action = self.action(step, self.inputs(step)?);
        // Taken before the run, and checked after it.
        let times = times_of_sources(action.inputs.iter(), false)?;
        self.run_cached(step, (&action, &action.key()), &|_| Ok(times.clone()))
    }

    /// The result of a run of cicc, if that for a lower architecture can give it.
    fn borrowed(&self, step: &Step) -> Option<Outcome> {
        let Build { plan, tools, .. } = self.build;
        let source_of = |step: &Step| self.output(step.input(".ii")?).ok();
        let source = source_of(step).filter(|_| self.is_fast())?;
        let has_same_source =
            |lender: &&Step| source_of(lender).is_some_and(|own| own.digest() == source.digest());
        let lender = share_cicc::lenders(plan, step, tools.of_step(step))
            .into_iter()
            .find(has_same_source)?;
        let lent = self.wait_for(lender.index)?;
        let mut borrowed = share_cicc::borrow(step, lender, &source.bytes().ok()?, lent)?;
        log::debug!("{}: served by {}", step.title(), lender.title());
        self.build.executor.spill(&mut borrowed).ok().map(|()| borrowed)
    }
}

/// Makes the step that would make up the module ID read this one.
fn give_module_id(step: &Step, action: &mut Action<'_>, id: &Blob) {
    if let Some(name) = step.value("--module_id_file_name").filter(|_| step.has(MAKES_MODULE_ID)) {
        action.args.retain(|arg| arg.text() != Some(MAKES_MODULE_ID));
        action.inputs.insert(name.to_owned(), id.clone());
    }
}

/// With relocatable device code, the module ID is in external symbols. If it has a process number, that is
/// all that keeps two objects of one source apart, so it must not be used twice.
fn needs_new_module_id(step: &Step, outcome: &Outcome) -> Result<bool, Uncached> {
    let has_id = step.outputs.iter().any(|name| name.ends_with(".module_id"));
    let is_unique = |name: &str, bytes: &[u8]| match has_id {
        true => name.ends_with(".module_id") && module_id::has_process_number(bytes),
        false => step.writes_binary_ir() || module_id::has_process_number(bytes),
    };
    Ok(step.has("--device-c") && step.has(MAKES_MODULE_ID) && any_output(outcome, is_unique)?)
}

/// ptxas puts the size and time of each file that a `.file` names into the line table. With
/// `only_if_stated`, a file counts only if its line has those numbers already.
fn times_of_sources<'b>(
    ptx_files: impl Iterator<Item = (&'b String, &'b Blob)>,
    only_if_stated: bool,
) -> Result<Vec<Fact>, Uncached> {
    let mut facts = Vec::new();
    for (_, ptx) in ptx_files {
        for (_, line) in text::lines_with(&ptx.bytes()?, ".file") {
            let line = str::from_utf8(line).map_err(|_| Uncached::Characters)?;
            let quoted =
                line.trim_start().strip_prefix(".file").and_then(|rest| rest.split_once('"'));
            let Some((path, numbers)) = quoted.and_then(|(_, rest)| rest.rsplit_once('"')) else {
                continue;
            };
            if path.contains('\\') {
                return Err(Uncached::Characters);
            }
            if !only_if_stated || !numbers.trim().is_empty() {
                facts.push(Fact::Time(path.to_owned(), FileTime::of(path)));
            }
        }
    }
    Ok(facts)
}
