//! Getting each job's output, from the cache or from nvcc.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use cudascout_base::Result;
use cudascout_base::files::{self, absolute};
use cudascout_engine::prelude::*;
use cudascout_store::disk::Staging;

use super::plan::Job;
use super::{Dependencies, Event};
use crate::cache::{Entry, Key, Manifest, Miss, Roots, depfile, subject};
use crate::call::{Call, Role};
use crate::compiler::Outcome;
use crate::jobs::{Cores, Load};
use crate::nvcc::{Nvcc, words_or_failure};

/// A guess for a file that was never timed: a start-up cost, and a rate.
const SECONDS_TO_START: f64 = 1.0;
const SOURCE_BYTES_PER_SECOND: f64 = 6000.0;

pub struct Runner<'a> {
    pub nvcc: &'a Nvcc,
    pub staging: &'a Path,
    pub observer: &'a (dyn Fn(Event<'_>) + Sync),
}

/// A job whose output is in the staging folder.
pub struct Done {
    pub dependencies: Dependencies,
    pub is_cached: bool,
}

impl Runner<'_> {
    pub fn compile_all(&self, jobs: &[Job], cores: &Cores) -> Result<Vec<Done>> {
        // nvcc cannot write below a comma, nor below a space with `--threads`.
        let is_plain = !self.staging.to_string_lossy().contains([' ', ',']);
        let elsewhere = (!is_plain).then(|| Staging::within(&std::env::temp_dir())).transpose()?;
        let folder = elsewhere.as_ref().map_or(self.staging, Staging::path);

        let load = |job: &Job| {
            let size = job.source.metadata().map_or(0, |file| file.len());
            let guess =
                (SECONDS_TO_START + size as f64 / SOURCE_BYTES_PER_SECOND) * job.width as f64;
            let last =
                self.nvcc.compiler.cache.last_cost(&subject(&job.source, job.output.as_ref()));
            Load { cost: last.unwrap_or(guess), width: job.width }
        };
        cores.run(&Vec::from_iter(jobs.iter().map(load)), |index, cores| {
            let (made, wanted) =
                (folder.join(&jobs[index].output), self.staging.join(&jobs[index].output));
            let done = self.compile(&jobs[index], &made, cores)?;
            if made != wanted {
                fs::copy(made, &wanted).cannot("write", &wanted)?;
            }
            Ok(done)
        })
    }

    /// Links the device code of objects in the staging folder.
    pub fn link(&self, job: &Job) -> Result<Done> {
        let (compiler, call) = (&self.nvcc.compiler, self.call_in_staging(job));
        let (label, output) = (Path::new(&job.name), self.staging.join(&job.output));
        let roots = Roots::of(&call, &compiler.toolchain.nvcc, &compiler.toolchain.system);
        let objects = job.objects.iter().map(|name| self.staging.join(name));
        let objects = objects
            .map(|path| files::read(&path).cannot("read", &path))
            .collect::<Result<Vec<_>>>()?;
        let key = Key::of(
            &call,
            &roots,
            compiler.toolchain.identity(&call, &roots, &compiler.cache),
            &objects,
        );

        // A library that the flags name could change unseen.
        let names_library = call
            .flags
            .iter()
            .any(|flag| ["l", "library", "Xnvlink", "nvlink-options"].contains(&&*flag.name));
        let is_understood = call.check_flags().is_ok()
            && !names_library
            && call.values(Role::Source).count() == objects.len();
        let cached =
            if is_understood { compiler.cache.get(&key, &roots) } else { Err(Miss::Absent) };
        let is_cached = cached.is_ok();
        let outcome = match cached {
            Ok((_, entry)) => {
                fs::write(&output, &entry.files[0]).cannot("write", &output)?;
                compiler.count_hit(&entry);
                Outcome { printed: entry.printed, ..Outcome::default() }
            }
            Err(miss) => {
                (self.observer)(Event::Stale(label, &miss));
                self.run_in_staging(&call)?
            }
        };
        let words = words_or_failure(outcome.status, &outcome.printed, "link the device code")?;
        if is_understood && !is_cached {
            let files = vec![fs::read(&output).cannot("read", &output)?];
            compiler.cache.put(
                &key,
                &roots,
                &Manifest::default(),
                Entry { seconds: 0.0, printed: outcome.printed, files },
            );
            compiler.cache.count(&|stats| stats.misses += 1);
        }
        (self.observer)(Event::Finished(label, &words));
        Ok(Done { dependencies: Dependencies::default(), is_cached })
    }

    /// Puts objects of the staging folder into a library.
    pub fn archive(&self, job: &Job) -> Result<()> {
        let outcome = self.run_in_staging(&self.call_in_staging(job))?;
        words_or_failure(outcome.status, &outcome.printed, &format!("make {}", job.output))
            .map(drop)
    }

    fn compile(&self, job: &Job, output: &Path, cores: usize) -> Result<Done> {
        let rule = output.with_file_name(format!("{}.d", job.output));
        let mut more = vec![job.source.clone().into(), "-o".into(), output.into()];
        more.extend(self.nvcc.has_threads().then(|| format!("--threads={cores}").into()));
        let call = self.call(job, more);

        let is_told = std::cell::Cell::new(false);
        let tell = |miss: &Miss| {
            if !is_told.replace(true) {
                (self.observer)(Event::Stale(&job.source, miss));
            }
        };
        // A rule costs PTX a second run of the preprocessor, and the cache knows the headers anyway.
        let for_rule = ["-MD".into(), "-MF".into(), rule.clone().into()];
        let Outcome { status, printed, is_cached, inputs } =
            self.nvcc.compiler.compile(&call, &for_rule, &tell)?;
        let words =
            words_or_failure(status, &printed, &format!("compile {}", job.source.display()))?;
        (self.observer)(Event::Finished(&job.source, &words));

        let (mut files, folders) = match inputs {
            Some(inputs) => {
                (inputs.read.into_iter().map(|file| file.path).collect(), inputs.folders)
            }
            None => {
                let listed = depfile::prerequisites(&files::read_text(&rule).unwrap_or_default());
                (listed, call.values(Role::Folder).map(PathBuf::from).collect())
            }
        };
        files.extend(call.values(Role::OptionsFile).map(PathBuf::from).chain([job.source.clone()]));
        let whole = |paths: Vec<PathBuf>| {
            paths.iter().map(|path| absolute(&Path::new(".").join(path))).collect()
        };
        Ok(Done {
            dependencies: Dependencies { files: whole(files), folders: whole(folders) },
            is_cached,
        })
    }

    fn call(&self, job: &Job, more: Vec<OsString>) -> Call {
        let own =
            job.mode.iter().chain(&job.arch).map(OsString::from).chain(job.flags.iter().cloned());
        Call::read(&Vec::from_iter(own.chain(more)), &self.nvcc.compiler.toolchain.system)
    }

    /// By relative names, so that the staging folder leaves no trace in the result.
    fn call_in_staging(&self, job: &Job) -> Call {
        let objects = job.objects.iter().map(|name| Path::new(".").join(name).into());
        self.call(job, objects.chain(["-o".into(), job.output.clone().into()]).collect())
    }

    fn run_in_staging(&self, call: &Call) -> Result<Outcome> {
        let mut command = self.nvcc.compiler.toolchain.command();
        // It keeps the names of temporary files out of the result.
        command.args(&call.words).arg("--objdir-as-tempdir").current_dir(self.staging);
        self.nvcc.compiler.run(&mut command, call)
    }
}
