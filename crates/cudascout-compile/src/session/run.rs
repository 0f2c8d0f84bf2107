//! Getting each job's output, from the cache or from nvcc.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use cudascout_base::Context;
use cudascout_base::Result;
use cudascout_base::files::{self, absolute};
use cudascout_nvcc::{self as nvcc, Call, Compiled, Compiler, Inputs, Role, Stale};
use cudascout_store::disk::Staging;

use super::plan::Job;
use super::{Dependencies, Event};
use crate::jobs;
use crate::nvcc::{Nvcc, words_or_failure};

/// A guess for a file that was never timed: a start-up cost, and a rate.
const SECONDS_TO_START: f64 = 1.0;
const SOURCE_BYTES_PER_SECOND: f64 = 6000.0;

pub struct Runner<'a> {
    pub nvcc: &'a Nvcc,
    pub compiler: &'a Compiler,
    pub cores: usize,
    pub staging: &'a Path,
    pub observer: &'a (dyn Fn(Event<'_>) + Sync),
}

/// A job whose output is in the staging folder.
#[derive(Default)]
pub struct Done {
    pub dependencies: Dependencies,
    pub is_cached: bool,
}

impl Runner<'_> {
    pub fn compile_all(&self, jobs: &[Job]) -> Result<Vec<Done>> {
        // nvcc cannot write below a comma, nor below a space with `--threads`.
        let is_plain = !self.staging.to_string_lossy().contains([' ', ',']);
        let elsewhere = (!is_plain).then(|| Staging::within(&std::env::temp_dir())).transpose()?;
        let folder = elsewhere.as_ref().map_or(self.staging, Staging::path);

        let cost = |job: &Job| {
            let size = job.source.metadata().map_or(0, |file| file.len());
            let guess =
                (SECONDS_TO_START + size as f64 / SOURCE_BYTES_PER_SECOND) * job.width as f64;
            self.compiler.last_seconds(&job.source, job.output.as_ref()).unwrap_or(guess)
        };
        jobs::longest_first(&Vec::from_iter(jobs.iter().map(cost)), self.cores, |index, rank| {
            let job = &jobs[index];
            let (made, wanted) = (folder.join(&job.output), self.staging.join(&job.output));
            let threads = (self.cores / jobs.len()).clamp(1, job.width.max(1));
            let done = self.compile(job, &made, rank, threads)?;
            if made != wanted {
                fs::copy(made, &wanted).cannot("write", &wanted)?;
            }
            Ok(done)
        })
    }

    /// Links the device code of objects in the staging folder.
    pub fn link(&self, job: &Job) -> Result<Done> {
        let label = Path::new(&job.name);
        let tell = |_: &Path, stale: &Stale<'_>| (self.observer)(Event::Stale(label, stale));
        let linked = self.run_in_staging(job, &tell)?;
        let words = words_or_failure(linked.status, &linked.printed, "link the device code")?;
        (self.observer)(Event::Finished(label, &words));
        Ok(Done::default())
    }

    /// Puts objects of the staging folder into a library.
    pub fn archive(&self, job: &Job) -> Result<()> {
        let made = self.run_in_staging(job, &|_, _| {})?;
        words_or_failure(made.status, &made.printed, &format!("make {}", job.output)).map(drop)
    }

    /// `threads` is for when nvcc runs its own steps.
    fn compile(&self, job: &Job, output: &Path, rank: usize, threads: usize) -> Result<Done> {
        let call = self.call(job, [job.source.clone().into(), "-o".into(), output.into()]);
        let tell = |source: &Path, stale: &Stale<'_>| (self.observer)(Event::Stale(source, stale));
        let threads = self.nvcc.has_threads().then(|| format!("--threads={threads}").into());
        let rule = output.with_file_name(format!("{}.d", job.output));
        let mut request = nvcc::Job::new(&call, &tell);
        request.rank = rank;
        request.for_nvcc = threads.as_slice();
        request.rule_if_uncached = Some(&rule);
        let Compiled { status, printed, is_cached, inputs } = self.compiler.compile(&request)?;
        let words =
            words_or_failure(status, &printed, &format!("compile {}", job.source.display()))?;
        (self.observer)(Event::Finished(&job.source, &words));

        let Inputs { mut files, folders } = inputs.unwrap_or_else(|| Inputs {
            files: nvcc::prerequisites(&files::read_text(&rule).unwrap_or_default()),
            folders: call.values(Role::Folder).map(PathBuf::from).collect(),
        });
        files.extend(call.values(Role::OptionsFile).map(PathBuf::from).chain([job.source.clone()]));
        let whole = |paths: Vec<PathBuf>| {
            paths.iter().map(|path| absolute(&Path::new(".").join(path))).collect()
        };
        Ok(Done {
            dependencies: Dependencies { files: whole(files), folders: whole(folders) },
            is_cached,
        })
    }

    fn call(&self, job: &Job, more: impl IntoIterator<Item = OsString>) -> Call {
        let own =
            job.mode.iter().chain(&job.arch).map(OsString::from).chain(job.flags.iter().cloned());
        self.compiler.call_of_nvcc(&Vec::from_iter(own.chain(more)))
    }

    /// By relative names, so that the staging folder leaves no trace in the result.
    fn run_in_staging(&self, job: &Job, tell: &dyn Fn(&Path, &Stale<'_>)) -> Result<Compiled> {
        let objects = job.objects.iter().map(|name| Path::new(".").join(name).into());
        let call = self.call(job, objects.chain(["-o".into(), job.output.clone().into()]));
        let mut command = self.compiler.toolchain.command();
        // It keeps the names of temporary files out of the result.
        command.args(&call.args).arg("--objdir-as-tempdir").current_dir(self.staging);
        self.compiler.link(&mut command, &nvcc::Job::new(&call, tell))
    }
}
