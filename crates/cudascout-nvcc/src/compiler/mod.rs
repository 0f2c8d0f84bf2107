//! One call of nvcc: answered from the cache, or else by the cheapest way that is understood.

mod whole;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::SystemTime;

use cudascout_base::{Memo, Os, Result, files};
use cudascout_engine::prelude::*;
use cudascout_store::disk::{self, Staging};

use crate::cache::{
    Cache, Entry, Inputs, Key, Manifest, Miss, Printed, Roots, SearchPath, depfile,
};
use crate::call::{Call, FLAG_VARIABLES, Role, Uncached, without};
use crate::memory::{Finished, Gate, Work, is_kill};
use crate::steps::{self, Runner, Script, Stop};
use crate::toolchain::Toolchain;

/// An nvcc, with the cache and the scheduler in front of it.
pub struct Compiler {
    pub toolchain: Toolchain,
    pub cache: Cache,
    gate: Gate,
    /// Whether the toolchain's files are all known. If so, a call can be cached whole even where its
    /// steps are not recognised, as on Windows.
    is_fully_known: bool,
    /// By the flags that lead to them.
    search_paths: Memo<Vec<String>, Option<SearchPath>>,
}

/// How a call ended.
#[derive(Default)]
pub struct Outcome {
    /// As nvcc's would be.
    pub status: ExitStatus,
    /// Likewise.
    pub printed: Printed,
    /// Whether the cache had its whole result.
    pub(crate) is_cached: bool,
    /// What it read, if that was worked out.
    pub(crate) inputs: Option<Inputs>,
}

/// A call that was compiled in a way that the cache can follow.
struct Compiled {
    status: ExitStatus,
    printed: Printed,
    seconds: f64,
    manifest: Manifest,
    /// Why its result cannot be kept after all.
    doubt: Option<Uncached>,
}

impl Compiler {
    pub fn new(toolchain: Toolchain, is_fully_known: bool) -> Result<Self> {
        let (cache, gate) = (Cache::new(&toolchain.system)?, Gate::new(&toolchain.system)?);
        Ok(Self { toolchain, cache, gate, is_fully_known, search_paths: Memo::default() })
    }

    /// Does what nvcc would. `on_miss` hears why anything has to be compiled. If the call is left
    /// to nvcc, so that its inputs are not learned, nvcc also gets `if_uncached`.
    pub fn compile(
        &self,
        call: &Call,
        if_uncached: &[OsString],
        on_miss: &dyn Fn(&Miss),
    ) -> Result<Outcome> {
        call.check().and_then(|()| self.through_cache(call, on_miss)).or_else(|reason| {
            on_miss(&Miss::Uncached(reason.clone()));
            let mut nvcc = self.toolchain.through_launcher();
            let outcome = self.run(nvcc.args(&call.words).args(if_uncached), call);
            self.count_uncached(&reason);
            outcome
        })
    }

    /// Runs nvcc itself, once there is memory for it.
    pub fn run(&self, command: &mut Command, call: &Call) -> Result<Outcome> {
        let Finished { output, .. } = self.run_timed(command, call)?;
        let printed = Printed { stdout: output.stdout, stderr: output.stderr };
        Ok(Outcome { status: output.status, printed, ..Outcome::default() })
    }

    pub fn count_uncached(&self, reason: &Uncached) {
        self.cache.count(&|stats| {
            *stats.uncached.entry(reason.to_string().replace('\n', " ")).or_default() += 1
        });
    }

    pub fn count_hit(&self, entry: &Entry) {
        self.cache.count(&|stats| {
            stats.hits += 1;
            stats.milliseconds_saved += (entry.seconds * 1000.0) as u64;
        });
    }

    fn run_timed(&self, command: &mut Command, call: &Call) -> Result<Finished> {
        // An nvcc that is stopped to make room cannot remove its temporary files.
        let temporary = self.temporary_folder().filter(|_| self.toolchain.launcher.is_none());
        command.envs(temporary.as_ref().map(|folder| ("TMPDIR", folder.path())));
        let work = Work { program: "nvcc", file: files::name_of(call.source()) };
        let program = PathBuf::from(command.get_program());
        self.gate.run(command, &work, &self.cache).cannot("start", &program)
    }

    fn temporary_folder(&self) -> Option<Staging> {
        let stated =
            self.toolchain.system.var("TMPDIR").map(Path::new).filter(|folder| folder.is_dir());
        Staging::within(&stated.map_or_else(std::env::temp_dir, files::absolute)).ok()
    }

    fn key(&self, call: &Call, roots: &Roots) -> Result<Key, Uncached> {
        let source = files::read(call.source()).map_err(|_| Uncached::Io)?;
        Ok(Key::of(call, roots, self.toolchain.identity(call, roots, &self.cache), &[source]))
    }

    fn through_cache(&self, call: &Call, on_miss: &dyn Fn(&Miss)) -> Result<Outcome, Uncached> {
        let roots = Roots::of(call, &self.toolchain.nvcc, &self.toolchain.system);
        let key = self.key(call, &roots)?;
        match self.cache.get(&key, &roots) {
            Ok((manifest, entry)) => return self.deliver(call, &roots, manifest, entry),
            Err(miss) => on_miss(&miss),
        }

        let Compiled { status, printed, seconds, mut manifest, doubt } =
            self.build(call, &key, &roots)?;
        if status.success() {
            // The source or a file of options may have been edited since the key was made.
            let again = self.key(&Call::read(&call.words, &self.toolchain.system), &roots);
            let doubt = doubt.or((again.as_ref() != Ok(&key)).then_some(Uncached::Unsettled));
            match doubt.map_or(fs::read(call.output()).map_err(|_| Uncached::Io), Err) {
                Ok(output) => {
                    let mask = roots.mask();
                    let mut entry = Entry { seconds, printed: printed.clone(), files: Vec::new() }
                        .map(|said| mask.hide(said));
                    manifest.pins.extend(entry.contents().flat_map(|said| roots.named_in(said)));
                    entry.files.push(output);
                    self.cache.put(&key, &roots, &manifest, entry);
                    self.cache.count(&|stats| stats.misses += 1);
                }
                Err(reason) => self.count_uncached(&reason),
            }
        }
        Ok(Outcome { status, printed, is_cached: false, inputs: Some(manifest.inputs) })
    }

    fn deliver(
        &self,
        call: &Call,
        roots: &Roots,
        manifest: Manifest,
        mut entry: Entry,
    ) -> Result<Outcome, Uncached> {
        let rule = call
            .rule()
            .map(|rule| fs::write(&rule.file, depfile::render(&rule, &manifest.prerequisites)));
        rule.transpose().map_err(|_| Uncached::Io)?;
        disk::rewrite(&call.output(), &entry.files.remove(0)).map_err(|_| Uncached::Io)?;
        self.count_hit(&entry);
        let mask = roots.mask();
        let printed = entry.map(|said| mask.reveal(said)).printed;
        Ok(Outcome {
            printed,
            is_cached: true,
            inputs: Some(manifest.inputs),
            ..Outcome::default()
        })
    }

    fn build(&self, call: &Call, key: &Key, roots: &Roots) -> Result<Compiled, Uncached> {
        let start = SystemTime::now();
        let temporary = self.temporary_folder().ok_or(Uncached::Io)?;
        match self.script(call, temporary.path()) {
            Some(script) if self.toolchain.launcher.is_none() => {
                self.by_steps(call, &script, key, roots, start)
            }
            None if !self.is_fully_known => Err(Uncached::Steps),
            script => self.whole(call, script.as_ref(), roots, temporary.path(), start),
        }
    }

    /// nvcc's steps, with their files in `temporary`.
    fn script(&self, call: &Call, temporary: &Path) -> Option<Script> {
        let system =
            Some(&self.toolchain.system).filter(|system| system.host().os() == Os::Linux)?;
        // With `--threads`, nvcc does not print all its steps.
        let mut command = self.toolchain.command();
        command.arg("--dryrun").args(call.without(&[Role::Threads])).env("TMPDIR", temporary);
        for name in FLAG_VARIABLES {
            let flags = system.var(name).and_then(|flags| flags.to_str());
            command.envs(
                flags.map(|flags| (name, without(&[Role::Threads], flags.split(' ')).join(" "))),
            );
        }
        let dry_run =
            command.output().ok().filter(|run| run.status.success() && run.stdout.is_empty())?;
        Script::parse(str::from_utf8(&dry_run.stderr).ok()?, call, system)
    }

    fn by_steps(
        &self,
        call: &Call,
        script: &Script,
        key: &Key,
        roots: &Roots,
        start: SystemTime,
    ) -> Result<Compiled, Uncached> {
        let runner = Runner::new(call, script, &self.cache, &self.gate);
        let result = steps::run(&runner, key, roots, start);
        self.cache.count(&|stats| runner.count(stats));
        let (last, status, (manifest, doubt)) = match result {
            Ok(made) => (usize::MAX, ExitStatus::default(), made),
            Err(Stop::Failed(index, status))
                if is_kill(status) || runner.has_passed_all_before(index) =>
            {
                (index, as_nvcc_ends(call, status), Default::default())
            }
            Err(Stop::Failed(..)) => return Err(Uncached::FailedOutOfTurn),
            Err(Stop::Uncached(reason)) => return Err(reason),
        };
        Ok(Compiled {
            status,
            printed: runner.printed(last),
            seconds: runner.seconds(),
            manifest,
            doubt,
        })
    }
}

/// With several threads, nvcc ends with 255 and not as the step that failed did.
fn as_nvcc_ends(call: &Call, status: ExitStatus) -> ExitStatus {
    match call.threads().is_some_and(|threads| threads > 1) && !is_kill(status) {
        #[cfg(unix)]
        true => std::os::unix::process::ExitStatusExt::from_raw(255 << 8),
        _ => status,
    }
}
