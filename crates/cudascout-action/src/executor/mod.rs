//! Running actions, such as one run of ptxas, locally or on a remote worker. The executor does not
//! deal with cache keys.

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

/// Runs actions and commands, each once the scheduler has a core and memory for it.
pub struct Executor {
    scheduler: Scheduler,
    /// The remote cluster, if the user has enabled remote execution.
    workers: Option<Arc<Remote>>,
    temporary_folder: PathBuf,
    /// A private folder in `temporary_folder`. It is created on first use, so a cache hit never
    /// creates it.
    scratch: OnceLock<Result<Staging>>,
}

/// Why running an action produced no [`Outcome`].
#[derive(Debug)]
pub enum ExecuteError {
    /// The work was cancelled, or a signal such as Ctrl-C asked this process to exit.
    Stopped,
    /// The tool could not be started, or its temporary folder could not be set up.
    Io(io::Error),
    /// The tool exited successfully, but did not write the output file of this name.
    MissingOutput(String),
    /// The disk was full when the tool exited, so its outputs may be truncated.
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
    /// Creates an executor. `cache` provides each program's past memory use, and the remote
    /// workers, if any.
    pub fn new(system: &System, parallelism: Parallelism, cache: &Cache) -> Result<Self> {
        let tmpdir = system.var("TMPDIR").map(Path::new).filter(|folder| folder.is_dir());
        Ok(Self {
            scheduler: Scheduler::new(system, parallelism, cache.notes().clone())?,
            workers: cache.remote().filter(|remote| remote.has_remote_execution()).cloned(),
            temporary_folder: tmpdir.map_or_else(std::env::temp_dir, files::absolute),
            scratch: OnceLock::new(),
        })
    }

    /// Runs an action locally. Returns its outcome, and the names of any files that the tool left
    /// in the action's folder without declaring them.
    pub fn execute(
        &self,
        action: &Action<'_>,
        work: &Work<'_>,
    ) -> Result<(Outcome, Vec<String>), ExecuteError> {
        let action_folder = self.folder_with_inputs(action)?;
        let folder = action_folder.path();
        let mut command = action.system.command(&action.tool.program);
        // A killed tool cannot remove its temporary files, so they go in the action's folder, which
        // we remove.
        command.env("TMPDIR", folder);
        command.current_dir(action.working_folder.map_or(folder, Path::new));
        let folder_prefix = match action.working_folder {
            Some(_) => format!("{}/", folder.display()),
            None => String::new(),
        };
        command.args(action.args.iter().map(|arg| arg.with_folder(&folder_prefix)));
        let mut outcome = self.run(&mut command, work)?;

        check_disk_not_full(folder)?;
        if outcome.status.success() {
            outcome.outputs = self.take_outputs(action, folder)?;
        }
        Ok((outcome, files::names(folder, |name| !action.inputs.contains_key(name))?))
    }

    /// Runs a command under the scheduler, without a temporary folder or declared inputs and
    /// outputs.
    pub fn run(&self, command: &mut Command, work: &Work<'_>) -> Result<Outcome, ExecuteError> {
        let command_line = std::iter::once(command.get_program()).chain(command.get_args());
        log::trace!("running {:?}", Vec::from_iter(command_line));
        self.scheduler.run(command, work)?.ok_or(ExecuteError::Stopped)
    }

    /// Moves the outputs of a cached result from memory to temporary files, since later actions may
    /// need them for a long time.
    pub fn move_outputs_to_disk(&self, outcome: &mut Outcome) -> io::Result<()> {
        for blob in outcome.outputs.values_mut() {
            *blob = self.moved_to_disk(blob.clone())?;
        }
        Ok(())
    }

    /// Returns `blob` with its contents in a temporary file instead of in memory.
    pub fn moved_to_disk(&self, blob: Blob) -> io::Result<Blob> {
        blob.spilled_into(self.scratch()?)
    }

    /// Creates an empty temporary folder, which is removed when the returned value is dropped.
    pub fn new_folder(&self) -> io::Result<Partial> {
        let folder = Partial::new_in(self.scratch()?);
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
            Err(error) if files::is_not_found(&error) => {
                Err(ExecuteError::MissingOutput(name.clone()))
            }
            blob => Ok((name.clone(), blob?)),
        };
        action.outputs.iter().map(take).collect()
    }

    fn scratch(&self) -> io::Result<&Path> {
        let scratch = self.scratch.get_or_init(|| Staging::new_in(&self.temporary_folder));
        scratch.as_ref().map(Staging::path).map_err(|error| io::Error::other(error.clone()))
    }
}

/// Fails if the disk is full, which it tests by writing 8 KiB. Some tools truncate an output on a
/// full disk, and still exit successfully.
fn check_disk_not_full(folder: &Path) -> io::Result<()> {
    File::create_new(Partial::new_in(folder).path())?.write_all(&[1; 8192])
}
