//! Getting each job's output, from the cache or from nvcc.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::{Instant, SystemTime};

use cudascout_base::files::{self, absolute};
use cudascout_base::{Memo, Os, Result, distinct};
use cudascout_engine::prelude::*;
use cudascout_store::disk::{self, Partial};

use super::Event;
use super::plan::Job;
use crate::cache::{Artifact, Cache, Inputs, Key, KeyFacts, SearchPath, depfile};
use crate::jobs::{Cores, Load};
use crate::nvcc::Nvcc;

/// A guess for a file that was never timed: a start-up cost, and a rate.
const SECONDS_TO_START: f64 = 1.0;
const SOURCE_BYTES_PER_SECOND: f64 = 6000.0;

/// Asked once, by whichever job first needs it.
type Probe = Arc<OnceLock<Option<SearchPath>>>;

pub struct Runner<'a> {
    nvcc: &'a Nvcc,
    cache: Cache,
    staging: &'a Path,
    observer: &'a (dyn Fn(Event<'_>) + Sync),
    /// By the flags that lead to them.
    search_paths: Memo<Vec<OsString>, Probe>,
}

impl<'a> Runner<'a> {
    pub fn new(
        nvcc: &'a Nvcc,
        staging: &'a Path,
        observer: &'a (dyn Fn(Event<'_>) + Sync),
    ) -> Result<Self> {
        Ok(Self {
            nvcc,
            cache: Cache::new(nvcc.system())?,
            staging,
            observer,
            search_paths: Memo::default(),
        })
    }

    /// Puts each job's output in the staging folder. Gives its inputs, and whether it was cached.
    pub fn run(&self, jobs: &[Job], cores: &Cores) -> Result<Vec<(Inputs, bool)>> {
        let keys = jobs.iter().map(|job| self.key(job)).collect::<Result<Vec<_>>>()?;
        let guess = |job: &Job| {
            let size = job
                .source
                .as_ref()
                .and_then(|source| source.metadata().ok())
                .map_or(0, |file| file.len());
            SECONDS_TO_START + size as f64 / SOURCE_BYTES_PER_SECOND
        };
        let load = |(job, key): (&Job, &Key)| {
            let cost =
                self.cache.last_cost(key).unwrap_or_else(|| guess(job)) * job.width.max(1) as f64;
            Load { cost, width: job.width }
        };
        let loads: Vec<_> = jobs.iter().zip(&keys).map(load).collect();

        let done = cores.run(&loads, |index, cores| {
            let (job, output) = (&jobs[index], self.staging.join(&jobs[index].output));
            let label = job.source.as_deref().unwrap_or(Path::new(&job.name));
            let (entry, is_cached) = match self.cache.get(&keys[index]) {
                Ok(entry) => (entry, true),
                Err(reason) => {
                    (self.observer)(Event::Stale(label, &reason));
                    (self.compile(job, &keys[index], cores)?, false)
                }
            };
            fs::write(&output, &entry.output).cannot("write", &output)?;
            (self.observer)(Event::Finished(label, &entry.diagnostics));
            Ok((entry.inputs, is_cached))
        });
        if !done.as_ref().is_ok_and(|done| done.iter().all(|(_, is_cached)| *is_cached)) {
            self.cache.trim();
        }
        done
    }

    pub fn run_uncached(&self, job: &Job) -> Result<()> {
        self.nvcc
            .run(self.command(job).arg("-o").arg(&job.output), &format!("make {}", job.output))
            .map(drop)
    }

    fn key(&self, job: &Job) -> Result<Key> {
        let objects = job.objects.iter().map(|name| self.staging.join(name));
        let inputs = job.source.iter().cloned().chain(objects);
        let contents = inputs.map(|path| files::read(&path).cannot("read", &path));
        let has_raw_flags = !job.options.flags.is_empty() || !self.nvcc.outside_flags().is_empty();
        Ok(Key::of(KeyFacts {
            source: job.source.as_deref().unwrap_or(Path::new("")),
            objects: &job.objects,
            mode: &job.mode,
            gpu: job.gpu.as_deref(),
            contents: &contents.collect::<Result<Vec<_>>>()?,
            flags: &job.flags,
            architectures: &job.arch,
            tools: &self.nvcc.identity,
            folder: has_raw_flags.then(|| absolute(Path::new("."))).as_deref(),
        }))
    }

    fn command(&self, job: &Job) -> Command {
        let mut command = self.nvcc.command(job.source.is_some());
        command.args(&job.mode).args(&job.arch).args(&job.flags).args(&job.source);
        if job.source.is_none() {
            // By relative names, so that the staging folder leaves no trace in the result.
            command
                .current_dir(self.staging)
                .args(job.objects.iter().map(|name| Path::new(".").join(name)));
        }
        command
    }

    fn compile(&self, job: &Job, key: &Key, cores: usize) -> Result<Artifact> {
        // nvcc cannot keep its temporary files below a comma, nor below a space with `--threads`.
        let is_plain = |folder: &Path| !folder.to_string_lossy().contains([' ', ',']);
        let scratch = match is_plain(self.staging) {
            true => Partial::within(self.staging),
            false => Partial::within(&std::env::temp_dir()),
        };
        disk::create_folder(scratch.path())?;
        let (output, rule) = (scratch.path().join(&job.output), scratch.path().join("rule.d"));
        let mut command = self.command(job);
        command.arg("-o").arg(&output);
        if job.source.is_some() {
            command.arg("-MD").arg("-MF").arg(&rule);
        }
        if cores > 1 && self.nvcc.has_threads() && is_plain(scratch.path()) {
            command.arg(format!("--threads={cores}"));
        }
        // It keeps the names of temporary files out of objects, and leaves none behind if nvcc
        // is killed. sccache cannot take it.
        if !self.nvcc.has_launcher() {
            command.arg("--objdir-as-tempdir").env("TMPDIR", scratch.path());
        }

        let (start, clock) = (SystemTime::now(), Instant::now());
        let task = job.source.as_ref().map_or("link the device code".to_owned(), |source| {
            format!("compile {}", source.display())
        });
        let diagnostics = self.nvcc.run(&mut command, &task)?;
        let took = clock.elapsed().mul_f64(cores as f64 / job.width.max(1) as f64);
        let (inputs, is_settled) = if job.source.is_some() {
            self.inputs(job, &rule, start)?
        } else {
            (Inputs::default(), true)
        };
        let entry =
            Artifact { inputs, diagnostics, output: fs::read(&output).cannot("read", &output)? };
        // The source may have been edited between making the key and starting nvcc.
        if is_settled && self.key(job)?.parts == key.parts {
            self.cache.put(key, &entry, took);
        }
        Ok(entry)
    }

    fn inputs(&self, job: &Job, rule: &Path, start: SystemTime) -> Result<(Inputs, bool)> {
        let rule = fs::read(rule).cannot("read", rule)?;
        // A path that is not UTF-8 cannot be looked at again, so its result is not kept.
        let is_legible = str::from_utf8(&rule).is_ok();
        let mut files: Vec<_> = depfile::prerequisites(&String::from_utf8_lossy(&rule))
            .iter()
            .map(|path| absolute(path))
            .collect();
        // A raw flag may name a file of more flags, which no rule lists.
        let outside = self.nvcc.outside_flags();
        let flags = job.options.flags.iter().map(String::as_str).chain(outside.split_whitespace());
        let words = flags.flat_map(|flag| flag.split(['=', ',', '@']));
        files.extend(words.map(Path::new).filter(|word| word.is_file()).map(absolute));

        let probed = self.search_paths.get(job.flags.clone(), Probe::default);
        let unknown = SearchPath::default();
        let search = probed.get_or_init(|| self.search_path(job)).as_ref();
        let (mut inputs, is_settled) =
            self.cache.disk.observe(files, search.unwrap_or(&unknown), start);

        // The project's folders come before the toolkit's, and the system's after those.
        let home = self.nvcc.home.path();
        let folders = &search.unwrap_or(&unknown).folders;
        let (own, foreign) = folders
            .split_at(folders.iter().position(|folder| folder.starts_with(home)).unwrap_or(0));
        let real: Vec<_> = foreign.iter().map(|folder| files::real_or_same(folder)).collect();
        let is_own = |folder: &Path| {
            !folder.starts_with(home)
                && !foreign.iter().chain(&real).any(|other| folder.starts_with(other))
        };
        let read_from = distinct(inputs.read.iter().filter_map(|file| file.path.parent()));
        let mut watched = own.to_vec();
        watched.extend(job.options.includes.iter().map(|folder| absolute(folder)));
        for folder in inputs.absent.iter().filter_map(|path| path.parent()) {
            if read_from.contains(&folder) && is_own(folder) {
                watched.push(folder.to_owned());
            }
        }
        inputs.folders = distinct(watched);
        Ok((inputs, is_settled && is_legible && search.is_some()))
    }

    /// Asks the host compiler, since raw flags, variables and its own defaults all add folders.
    fn search_path(&self, job: &Job) -> Option<SearchPath> {
        let system = self.nvcc.system();
        if system.host().os() == Os::Windows {
            let own = job.options.includes.iter().map(|folder| absolute(folder));
            let folders =
                own.chain(self.nvcc.home.include_folders()).chain(system.search_path("INCLUDE"));
            return Some(SearchPath { folders: folders.collect(), ..SearchPath::default() });
        }
        let mut command = self.nvcc.command(false);
        command
            .args(&job.flags)
            .args(["-E", "-Xcompiler=-v", "-x", "cu", "/dev/null", "-o", "/dev/null"])
            .env("LC_ALL", "C");
        let search =
            SearchPath::parse(&self.nvcc.run(&mut command, "list its include folders").ok()?);
        let whole = |folders: Vec<PathBuf>| folders.iter().map(|folder| absolute(folder)).collect();
        (!search.folders.is_empty()).then(|| SearchPath {
            folders: whole(search.folders),
            nonexistent: whole(search.nonexistent),
            ..search
        })
    }
}
