//! `CUDASCOUT_VERIFY=1`: runs the plain compiler too, and fails if the cache's result differs.

mod compare;
mod replay;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use cudascout_action::Outcome;
use cudascout_action::remote::Remote;
use cudascout_base::{Error, ErrorKind, Result, files, vars};

use self::compare::{same_messages, same_output};
use self::replay::Replay;
use super::host_command::HostCommand;
use super::{CachedCall, Delivered};
use crate::call::{Driver, Role};
use crate::headers::depfile;
use crate::plan::{Plan, Planned};
use crate::uncached::Uncached;

/// The exit status, messages and files that one compile produced, with or without the cache.
/// `CUDASCOUT_VERIFY` compares the two.
struct Effects {
    outcome: Outcome,
    output: Option<Vec<u8>>,
    depfile: Option<Vec<u8>>,
    split_debug: Option<Vec<u8>>,
}

/// How the cache's output compares with that of the compiler run without the cache.
enum Comparison {
    Same,
    /// The outputs cannot be compared, for this reason.
    Unknown(String),
    /// The outputs differ. The string completes "the cache and the plain compiler differ in …".
    Differs(String),
}

impl CachedCall<'_> {
    /// Runs the call with the plain compiler and then through the cache. Returns the outer error if
    /// the results differ.
    pub(super) fn verified(&self) -> Result<Result<Delivered, Uncached>> {
        let call = self.job.call;
        self.remove_files();
        let plain = self.effects(self.run_plain()?);
        self.remove_files();
        let delivered = match self.run() {
            Ok(delivered) => delivered,
            Err(reason) => return Ok(Err(reason)),
        };

        let Some(difference) = self.difference(&plain, &delivered) else {
            log::debug!("{}: verified against the plain compiler", call.source().display());
            return Ok(Ok(delivered));
        };
        // The files are removed so that Make does not consider the output up to date.
        self.remove_files();
        let (variable, source) = (vars::VERIFY, call.source().display());
        let message = format!(
            "{variable}: the cache and the plain compiler differ for {source}, in {difference}"
        );
        let remedy = if Remote::is_enabled(self.context.system) {
            "a new prefix or instance name in CUDASCOUT_REMOTE stops old results being used"
        } else {
            "`cudascout cache clean` removes the cached results"
        };
        let help = format!("{remedy}, and CUDASCOUT_CACHE=0 builds without the cache");
        Err(Error::new(ErrorKind::Tool, message).with_help(help))
    }

    /// Runs the call with the plain compiler. For a C or C++ source, the compiler also gets the
    /// flags for any fixed folder names.
    fn run_plain(&self) -> Result<Outcome> {
        let (call, fixed_names) = (self.job.call, &self.folders.fixed_names);
        let mut command = self.compiler.toolchain.command();
        command.args(&call.args);
        let is_host = || call.driver == Driver::Host || matches!(self.plan(), Ok(Planned::Host(_)));
        let run = |command: &mut Command| {
            self.compiler.run_whole_or_fail(command, &self.job, self.job.stderr(), self.recorder)
        };
        let mut outcome = Outcome::default();
        let host = if !fixed_names.is_empty() && is_host() {
            self.host_command_with_all_flags().ok()
        } else {
            None
        };
        // nvcc runs even if the host compiler is run directly below, since only nvcc writes its
        // format of dependency file.
        if host.is_none() || call.driver == Driver::Nvcc {
            outcome = run(&mut command)?;
        }
        if let Some(host) = host {
            outcome = run(&mut host.command())?;
            if call.driver == Driver::Nvcc
                && let Ok(planned) = self.plan()
            {
                outcome.printed.stderr.splice(0..0, planned.warnings().iter().copied());
            }
        }
        Ok(Outcome {
            printed: fixed_names.with_real_paths(&fixed_names.with_fixed_names(&outcome.printed)),
            ..outcome
        })
    }

    /// Returns the host command with all the flags that the cache would add. Under `--portable`,
    /// only a preprocessor run shows whether the flag that merges identical headers is needed.
    fn host_command_with_all_flags(&self) -> Result<HostCommand, Uncached> {
        let (mut host, folder) = (self.host_command()?, self.compiler.executor.new_folder()?);
        if self.folders.fixed_names.is_portable {
            _ = self.preprocess(&mut host, &folder.path().join("preprocessed"));
        }
        Ok(host)
    }

    /// Returns the files in a dependency file, with symlinks resolved and duplicates removed, so
    /// that two dependency files can be compared.
    ///
    /// gcc resolves a system header's symlinks only if that shortens the path, and lists a header
    /// again for each new spelling. A portable build skips a header that is identical to an earlier
    /// one, which plain nvcc may list.
    fn real_paths(&self, make_rule: Option<&[u8]>) -> Option<Vec<PathBuf>> {
        let listed = depfile::prerequisites(&format!(" : {}", String::from_utf8_lossy(make_rule?)));
        let (mut paths, mut contents) = (HashSet::new(), HashSet::new());
        let mut is_first_with_its_contents = |path: &Path| {
            let is_installed =
                path.to_str().is_some_and(|path| self.folders.fixed_names.is_installed(path));
            let digest = self.context.digests.of(path).ok().filter(|_| is_installed);
            !self.folders.fixed_names.is_portable
                || digest.is_none_or(|digest| contents.insert(digest))
        };
        let distinct = listed.iter().filter(|path| is_first_with_its_contents(path));
        Some(
            distinct
                .map(|path| files::real_or_same(path))
                .filter(|path| paths.insert(path.clone()))
                .collect(),
        )
    }

    fn effects(&self, outcome: Outcome) -> Effects {
        let (call, read) = (self.job.call, |path: &Path| files::read(path).ok());
        let output = read(&call.output()).filter(|_| outcome.status.success());
        let split_debug = call.split_debug_file().and_then(|path| read(&path));
        Effects {
            output,
            depfile: call.depfile().and_then(|depfile| read(&depfile.path)),
            split_debug,
            outcome,
        }
    }

    fn remove_files(&self) {
        let call = self.job.call;
        call.depfile()
            .map(|depfile| depfile.path)
            .into_iter()
            .chain([call.output()])
            .chain(call.split_debug_file())
            .for_each(|path| _ = fs::remove_file(path));
    }

    /// Returns what differs between the plain compiler's result and the cache's, as a phrase such
    /// as "the dependency file".
    fn difference(&self, plain: &Effects, delivered: &Delivered) -> Option<String> {
        let ours = self.effects(delivered.outcome.clone());
        let is_ordered = self.job.call.threads().is_none_or(|threads| threads == 1);
        let has_clock = delivered.not_stored_reason == Some(Uncached::Clock);
        let replayed = self.replayable().map(|prepared| Replay::of(self, prepared, &ours.outcome));
        let comparison = match &replayed {
            _ if plain.has_same_output(&ours) => Comparison::Same,
            Some(replay) => replay.comparison(has_clock),
            None if has_clock => Comparison::Unknown(replay::HAS_TIME.to_owned()),
            None => self.comparison_without_steps(plain),
        };
        // A message may quote `__FILE__`, which has the real path under plain nvcc and a fixed name
        // under the cache.
        let has_same_messages =
            same_messages(&plain.outcome.printed, &ours.outcome.printed, is_ordered)
                || !self.folders.fixed_names.is_empty()
                    && replayed.is_some_and(|replay| {
                        same_messages(&replay.messages(), &ours.outcome.printed, is_ordered)
                    });
        if let Comparison::Unknown(reason) = &comparison {
            log::warn!(
                "{}: the output was not compared: {reason}",
                self.job.call.source().display()
            );
        }
        if plain.outcome.status.code() != ours.outcome.status.code() {
            Some(format!(
                "the exit status: {} from the compiler, {} from the cache",
                plain.outcome.status, ours.outcome.status
            ))
        } else if let Comparison::Differs(step) = comparison {
            Some(step)
        } else if !has_same_messages {
            let said = |effects: &Effects| {
                let printed = &effects.outcome.printed;
                String::from_utf8_lossy(&[&*printed.stdout, &printed.stderr].concat()).into_owned()
            };
            Some(format!(
                "the messages\nthe compiler said:\n{}\nthe cache said:\n{}",
                said(plain),
                said(&ours)
            ))
        } else {
            (self.real_paths(plain.depfile.as_deref()) != self.real_paths(ours.depfile.as_deref()))
                .then(|| "the dependency file".to_owned())
        }
    }

    fn replayable(&self) -> Option<&Plan> {
        let call = self.job.call;
        match (call.driver == Driver::Nvcc && !call.has(Role::SplitDebug)).then(|| self.plan()) {
            Some(Ok(Planned::Cuda(plan))) => Some(plan),
            _ => None,
        }
    }

    /// Judges a differing output when there are no steps to compare. A second run of the plain
    /// compiler shows whether the output varies anyway, as with `__TIME__`, `-flto` or temporary
    /// names in debug information.
    fn comparison_without_steps(&self, plain: &Effects) -> Comparison {
        match self.run_plain().map(|again| self.effects(again)) {
            Ok(again) if !again.has_same_output(plain) => {
                Comparison::Unknown("the compiler gives a different output on each run".to_owned())
            }
            _ => Comparison::Differs("the output".to_owned()),
        }
    }
}

impl Effects {
    fn has_same_output(&self, other: &Self) -> bool {
        let is_same = |one: &Option<Vec<u8>>, other: &Option<Vec<u8>>| match (one, other) {
            (Some(one), Some(other)) => same_output(one, other),
            _ => one == other,
        };
        is_same(&self.output, &other.output) && is_same(&self.split_debug, &other.split_debug)
    }
}
