//! Running actions, on this machine or on a remote worker. The executor knows nothing of keys.

mod on_worker;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use cudascout_base::{Result, System, files};
use cudascout_store::disk::{Partial, Staging};

pub use self::on_worker::WorkerError;
use crate::action::Action;
use crate::blob::Blob;
use crate::cache::Cache;
use crate::outcome::Outcome;
use crate::remote::Remote;
use crate::scheduler::{Parallelism, Scheduler, Work};

/// Runs actions and commands, each when the scheduler admits it.
pub struct Executor {
    scheduler: Scheduler,
    /// The remote whose workers may be used.
    workers: Option<Arc<Remote>>,
    temporary_folder: PathBuf,
    /// Made within `temporary_folder` when it is first needed, which for a hit is never.
    scratch: OnceLock<Result<Staging>>,
}

/// Why an action has no outcome.
#[derive(Debug)]
pub enum ExecuteError {
    /// The work was no longer wanted, or a signal asked this process to end.
    Stopped,
    /// The tool could not start, or its folder could not be made.
    Io(io::Error),
    /// The tool succeeded, and did not write this output.
    MissingOutput(String),
    /// The disk was full when the tool ended, so its outputs may be cut short.
    DiskFull,
}

impl From<io::Error> for ExecuteError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::DiskFull,
            _ => Self::Io(error),
        }
    }
}

impl Executor {
    /// `cache` remembers how much memory each program takes.
    pub fn new(system: &System, parallelism: Parallelism, cache: &Cache) -> Result<Self> {
        let stated = system.var("TMPDIR").map(Path::new).filter(|folder| folder.is_dir());
        Ok(Self {
            scheduler: Scheduler::new(system, parallelism, cache.notes().clone())?,
            workers: cache.remote().filter(|remote| remote.runs_actions()).cloned(),
            temporary_folder: stated.map_or_else(std::env::temp_dir, files::absolute),
            scratch: OnceLock::new(),
        })
    }

    /// Runs an action. Also gives the names of the files that it left in its folder undeclared.
    pub fn execute(
        &self,
        action: &Action<'_>,
        work: &Work<'_>,
    ) -> Result<(Outcome, Vec<String>), ExecuteError> {
        let own = self.folder_with_inputs(action)?;
        let folder = own.path();
        let mut command = action.system.command(&action.tool.program);
        // A tool that is killed cannot remove its temporary files.
        command.env("TMPDIR", folder);
        command.current_dir(action.working_folder.map_or(folder, Path::new));
        let way_to_files = match action.working_folder {
            Some(_) => format!("{}/", folder.display()),
            None => String::new(),
        };
        command.args(action.args.iter().map(|arg| arg.with_folder(&way_to_files)));
        let mut outcome = self.run(&mut command, work)?;

        check_for_room(folder)?;
        if outcome.status.success() {
            outcome.outputs = self.take_outputs(action, folder)?;
        }
        Ok((outcome, files::names(folder, |name| !action.inputs.contains_key(name))?))
    }

    /// Runs a command that reads and writes where it likes.
    pub fn run(&self, command: &mut Command, work: &Work<'_>) -> Result<Outcome, ExecuteError> {
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        log::trace!("running {:?}", Vec::from_iter(words));
        self.scheduler.run(command, work)?.ok_or(ExecuteError::Stopped)
    }

    /// Moves the outputs of a stored result out of memory, for as long as later actions may need them.
    pub fn spill(&self, outcome: &mut Outcome) -> io::Result<()> {
        for blob in outcome.outputs.values_mut() {
            *blob = self.spilled(blob.clone())?;
        }
        Ok(())
    }

    /// The same blob, out of memory.
    pub fn spilled(&self, blob: Blob) -> io::Result<Blob> {
        blob.spilled_into(self.scratch()?)
    }

    /// A new, empty folder, which goes when the result is dropped.
    pub fn new_folder(&self) -> io::Result<Partial> {
        let folder = Partial::within(self.scratch()?);
        fs::create_dir(folder.path())?;
        Ok(folder)
    }

    fn folder_with_inputs(&self, action: &Action<'_>) -> io::Result<Partial> {
        let folder = self.new_folder()?;
        for (name, blob) in &action.inputs {
            blob.place_at(&folder.path().join(name))?;
        }
        Ok(folder)
    }

    fn take_outputs(
        &self,
        action: &Action<'_>,
        folder: &Path,
    ) -> Result<BTreeMap<String, Blob>, ExecuteError> {
        let take = |name: &String| match Blob::take_file(&folder.join(name), self.scratch()?) {
            Err(error) if files::is_absence(&error) => {
                Err(ExecuteError::MissingOutput(name.clone()))
            }
            blob => Ok((name.clone(), blob?)),
        };
        action.outputs.iter().map(take).collect()
    }

    fn scratch(&self) -> io::Result<&Path> {
        let scratch = self.scratch.get_or_init(|| Staging::within(&self.temporary_folder));
        scratch.as_ref().map(Staging::path).map_err(|error| io::Error::other(error.clone()))
    }
}

/// Some tools cut an output short on a full disk, and still succeed. This writes two blocks, to see
/// whether the disk is full.
fn check_for_room(folder: &Path) -> io::Result<()> {
    File::create_new(Partial::within(folder).path())?.write_all(&[1; 8192])
}
