//! Getting each job's output, from the cache or from nvcc. The outputs go to a temporary *staging
//! folder*, and are moved into place once every job has succeeded.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use cudascout_base::Context;
use cudascout_base::Result;
use cudascout_base::files::{self, absolute};
use cudascout_nvcc::{self as nvcc, Call, CompileReason, Compiled, Compiler, Inputs, Role};
use cudascout_store::disk::Staging;

use super::plan::Job;
use super::{Dependencies, Event};
use crate::jobs;
use crate::nvcc::{Nvcc, messages_or_error};

/// nvcc's start-up time. The estimated compile time of a file that has never been timed is this,
/// plus its size divided by [`SOURCE_BYTES_PER_SECOND`].
const SECONDS_TO_START: f64 = 1.0;
const SOURCE_BYTES_PER_SECOND: f64 = 6000.0;

pub struct Runner<'a> {
    pub nvcc: &'a Nvcc,
    pub compiler: &'a Compiler,
    pub cores: usize,
    pub staging: &'a Path,
    pub observer: &'a (dyn Fn(Event<'_>) + Sync),
}

/// The result of one finished run of nvcc, whose output file is still in a temporary folder.
#[derive(Default)]
pub struct JobResult {
    pub dependencies: Dependencies,
    pub is_cached: bool,
}

impl Runner<'_> {
    pub fn compile_all(&self, jobs: &[Job]) -> Result<Vec<JobResult>> {
        // nvcc cannot write to a path that has a comma or, with `--threads`, a space. For such a
        // path, compile in a temporary folder and copy the outputs.
        let is_safe_path = !self.staging.to_string_lossy().contains([' ', ',']);
        let temporary =
            (!is_safe_path).then(|| Staging::new_in(&std::env::temp_dir())).transpose()?;
        let folder = temporary.as_ref().map_or(self.staging, Staging::path);

        let cost = |job: &Job| {
            let size = job.source.metadata().map_or(0, |file| file.len());
            let guess =
                (SECONDS_TO_START + size as f64 / SOURCE_BYTES_PER_SECOND) * job.arch_count as f64;
            self.compiler.last_seconds(&job.source, job.output.as_ref()).unwrap_or(guess)
        };
        jobs::longest_first(&Vec::from_iter(jobs.iter().map(cost)), self.cores, |index, rank| {
            let job = &jobs[index];
            let (output, staged) = (folder.join(&job.output), self.staging.join(&job.output));
            let threads = (self.cores / jobs.len()).clamp(1, job.arch_count.max(1));
            let done = self.compile(job, &output, rank, threads)?;
            if output != staged {
                fs::copy(output, &staged).cannot("write", &staged)?;
            }
            Ok(done)
        })
    }

    /// Links the device code of objects in the staging folder.
    pub fn link(&self, job: &Job) -> Result<JobResult> {
        let label = Path::new(&job.name);
        let on_compile =
            |_: &Path, reason: &CompileReason<'_>| (self.observer)(Event::Compiling(label, reason));
        let linked = self.run_in_staging(job, &on_compile)?;
        let messages = messages_or_error(linked.status, &linked.printed, "link the device code")?;
        (self.observer)(Event::Finished(label, &messages));
        Ok(JobResult::default())
    }

    /// Puts objects of the staging folder into a library.
    pub fn archive(&self, job: &Job) -> Result<()> {
        let archived = self.run_in_staging(job, &|_, _| {})?;
        messages_or_error(archived.status, &archived.printed, &format!("make {}", job.output))
            .map(drop)
    }

    /// Compiles one source to `output`. `threads` becomes `--threads`, for when the call is left to
    /// nvcc rather than run step by step.
    fn compile(&self, job: &Job, output: &Path, rank: usize, threads: usize) -> Result<JobResult> {
        let call = self.call(job, [job.source.clone().into(), "-o".into(), output.into()]);
        let on_compile = |source: &Path, reason: &CompileReason<'_>| {
            (self.observer)(Event::Compiling(source, reason))
        };
        let threads = self.nvcc.has_threads().then(|| format!("--threads={threads}").into());
        let depfile = output.with_file_name(format!("{}.d", job.output));
        let mut request = nvcc::Job::new(&call, &on_compile);
        request.rank = rank;
        request.extra_nvcc_args = threads.as_slice();
        request.depfile_if_uncached = Some(&depfile);
        let Compiled { status, printed, is_cached, inputs } = self.compiler.compile(&request)?;
        let messages =
            messages_or_error(status, &printed, &format!("compile {}", job.source.display()))?;
        (self.observer)(Event::Finished(&job.source, &messages));

        let Inputs { mut files, folders } = inputs.unwrap_or_else(|| Inputs {
            files: nvcc::prerequisites(&files::read_text(&depfile).unwrap_or_default()),
            folders: call.values(Role::IncludeFolder).map(PathBuf::from).collect(),
        });
        files.extend(call.values(Role::OptionsFile).map(PathBuf::from).chain([job.source.clone()]));
        let to_absolute = |paths: Vec<PathBuf>| {
            paths.iter().map(|path| absolute(&Path::new(".").join(path))).collect()
        };
        Ok(JobResult {
            dependencies: Dependencies { files: to_absolute(files), folders: to_absolute(folders) },
            is_cached,
        })
    }

    fn call(&self, job: &Job, more: impl IntoIterator<Item = OsString>) -> Call {
        let args =
            job.mode.iter().chain(&job.arch).map(OsString::from).chain(job.flags.iter().cloned());
        self.compiler.parse_nvcc_call(&Vec::from_iter(args.chain(more)))
    }

    /// Runs a link or archive job inside the staging folder. It uses relative paths, so that the
    /// folder's temporary name does not end up in the output.
    fn run_in_staging(
        &self,
        job: &Job,
        on_compile: &dyn Fn(&Path, &CompileReason<'_>),
    ) -> Result<Compiled> {
        let objects = job.objects.iter().map(|name| Path::new(".").join(name).into());
        let call = self.call(job, objects.chain(["-o".into(), job.output.clone().into()]));
        let mut command = self.compiler.toolchain.command();
        // `--objdir-as-tempdir` keeps the names of temporary files out of the output.
        command.args(&call.args).arg("--objdir-as-tempdir").current_dir(self.staging);
        self.compiler.link(&mut command, &nvcc::Job::new(&call, on_compile))
    }
}
