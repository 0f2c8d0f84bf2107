//! `CUDASCOUT_VERIFY=1`: running plain nvcc too, and failing if the cache's result is another.

mod compare;

use std::fs;
use std::path::Path;

use cudascout_action::{Blob, Cache, Outcome};
use cudascout_base::prelude::ErrorExt;
use cudascout_base::{Error, ErrorKind, Result, files, vars};

use self::compare::{same_messages, same_output};
use super::{CachedCall, Delivered, MODULE_ID, OUTPUT};
use crate::module_id;
use crate::plan::{Kind, Plan, Step};
use crate::rewrites::stable_names;
use crate::steps::{Mode, StepResult};
use crate::toolchain::Tools;
use crate::uncached::Uncached;

/// All that a call leaves behind.
struct Effects {
    outcome: Outcome,
    output: Option<Vec<u8>>,
    rule: Option<Vec<u8>>,
}

/// How an output compares with nvcc's.
enum Verdict {
    Same,
    /// It cannot be compared, for this reason.
    Unknown(String),
    /// What differs, in words that follow "in".
    Differs(String),
}

impl CachedCall<'_> {
    /// As `run`, after plain nvcc has made the same files. It is an error if the two differ.
    pub(super) fn verified(&self) -> Result<Result<Delivered, Uncached>> {
        let call = self.job.call;
        let mut nvcc = self.compiler.toolchain.command();
        self.remove_files();
        let plain = self.effects(self.compiler.run_nvcc_or_fail(
            nvcc.args(&call.args),
            &self.job,
            self.job.stderr(),
        )?);
        self.remove_files();
        let delivered = match self.run() {
            Ok(delivered) => delivered,
            Err(reason) => return Ok(Err(reason)),
        };

        let Some(difference) = self.difference(&plain, &delivered) else {
            log::debug!("{}: verified against plain nvcc", call.source().display());
            return Ok(Ok(delivered));
        };
        // Make must not take the output for up to date.
        self.remove_files();
        let (variable, source) = (vars::VERIFY, call.source().display());
        let message =
            format!("{variable}: the cache and plain nvcc differ for {source}, in {difference}");
        let help = "`cudascout cache clean` removes what is stored, and CUDASCOUT_CACHE=0 builds without the cache";
        Err(Error::new(ErrorKind::Tool, message).with_help(help.to_owned()))
    }

    fn effects(&self, outcome: Outcome) -> Effects {
        let (call, read) = (self.job.call, |path: &Path| files::read(path).ok());
        let output = read(&call.output()).filter(|_| outcome.status.success());
        Effects { output, rule: call.rule().and_then(|rule| read(&rule.file)), outcome }
    }

    fn remove_files(&self) {
        let call = self.job.call;
        call.rule()
            .map(|rule| rule.file)
            .into_iter()
            .chain([call.output()])
            .for_each(|path| _ = fs::remove_file(path));
    }

    /// What differs, in words that follow "in".
    fn difference(&self, plain: &Effects, delivered: &Delivered) -> Option<String> {
        let ours = self.effects(delivered.outcome.clone());
        let is_ordered = self.job.call.threads().is_none_or(|threads| threads == 1);
        let verdict = match (&plain.output, &ours.output) {
            (Some(plain), Some(ours)) if same_output(plain, ours) => Verdict::Same,
            (None, None) => Verdict::Same,
            _ => self.replay(&ours.outcome, delivered.refusal == Some(Uncached::Clock)),
        };
        if let Verdict::Unknown(reason) = &verdict {
            log::warn!(
                "{}: the output was not compared: {reason}",
                self.job.call.source().display()
            );
        }
        if plain.outcome.status.code() != ours.outcome.status.code() {
            Some(format!(
                "the exit status: {} from nvcc, {} from the cache",
                plain.outcome.status, ours.outcome.status
            ))
        } else if let Verdict::Differs(step) = verdict {
            Some(step)
        } else if !same_messages(&plain.outcome.printed, &ours.outcome.printed, is_ordered) {
            let said = |effects: &Effects| {
                let printed = &effects.outcome.printed;
                String::from_utf8_lossy(&[&*printed.stdout, &printed.stderr].concat()).into_owned()
            };
            Some(format!(
                "the messages\nnvcc said:\n{}\nthe cache said:\n{}",
                said(plain),
                said(&ours)
            ))
        } else {
            (real_paths(plain.rule.as_deref()) != real_paths(ours.rule.as_deref()))
                .then(|| "the dependency file".to_owned())
        }
    }

    /// For an output whose bytes are not nvcc's. It runs nvcc's own commands, with our names for their
    /// files and our module ID, and compares each step.
    fn replay(&self, ours: &Outcome, has_clock: bool) -> Verdict {
        let Some((plan, tools)) =
            self.plan().ok().and_then(|plan| Some((plan, Tools::of(plan, self.context).ok()?)))
        else {
            return Verdict::Differs("the output".to_owned());
        };
        let has_process_number =
            |id: &&Blob| id.bytes().is_ok_and(|id| module_id::has_process_number(&id));
        let module_id = ours.outputs.get(MODULE_ID).filter(has_process_number);
        let run =
            |cache, mode| self.steps(plan, &tools, cache, mode).run(&|_| {}).unwrap_or_default();
        let no_cache = Cache::none();
        let replay = || run(&no_cache, Mode::Plain { module_id });

        let other_time = || Verdict::Unknown("it has the time of its compile".to_owned());
        let (replayed, result) = (replay(), &plan.result);
        let replayed_output =
            replayed.get(result.step).and_then(|done| done.outcome.outputs.get(&result.output));
        if replayed_output.map(Blob::digest) == ours.outputs.get(OUTPUT).map(Blob::digest) {
            // nvcc's own names and IDs reach these outputs, and change with each of its runs.
            let records_names = |step: &Step| match step.kind {
                Kind::HostCompile => step.has_debug_information(),
                kind => kind == Kind::Ptxas && step.has("-g"),
            };
            let varies = module_id.is_some() || plan.steps.iter().any(records_names);
            let unexplained =
                "the output, although nvcc's commands give the cache's bytes when run one by one";
            return match (varies, has_clock) {
                (true, _) => Verdict::Same,
                (false, true) => other_time(),
                (false, false) => Verdict::Differs(unexplained.to_owned()),
            };
        }
        let cached = run(&self.compiler.cache, Mode::Fast);
        let step = match first_difference(plan, &replayed, &cached) {
            step if has_clock && step.is_none_or(|step| step.kind == Kind::Preprocess) => {
                return other_time();
            }
            Some(step) => step,
            None => return Verdict::Differs("the stored result of the whole call".to_owned()),
        };
        // Such a step draws random numbers, as gcc does for `-flto`.
        let varies =
            first_difference(plan, &replayed, &replay()).is_some_and(|own| own.index == step.index);
        match varies {
            true => Verdict::Unknown(format!("{} gives another at each run", step.title())),
            false => Verdict::Differs(format!("the output of {}", step.title())),
        }
    }
}

fn first_difference<'a>(
    plan: &'a Plan,
    one: &[StepResult],
    other: &[StepResult],
) -> Option<&'a Step> {
    let outputs = |steps: &[StepResult], step: &Step| {
        let stable = |blob: &Blob| {
            Some(Blob::new(stable_names::with_stable_folder(&blob.bytes().ok()?)).digest())
        };
        let outputs = &steps.get(step.index)?.outcome.outputs;
        Some(Vec::from_iter(step.outputs.iter().map(|name| outputs.get(name).and_then(stable))))
    };
    plan.steps.iter().find(|step| outputs(one, step) != outputs(other, step))
}

/// The words of a Make rule. gcc names a system header by its real path or not, whichever is shorter.
fn real_paths(rule: Option<&[u8]>) -> Option<Vec<std::path::PathBuf>> {
    let words =
        crate::headers::depfile::prerequisites(&format!(" : {}", String::from_utf8_lossy(rule?)));
    Some(words.iter().map(|word| files::real_or_same(word)).collect())
}
