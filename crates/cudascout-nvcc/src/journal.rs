//! The journal: a record of each compile in one build. `cudascout run` names the file, and each
//! compiler call appends one line of JSON to it.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use cudascout_action::Outcome;
use cudascout_base::{System, files, vars};
use serde::{Deserialize, Serialize};

use crate::headers::sizes;

/// What `cudascout run` records about one compiler call, for its summary and its timings page.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallRecord {
    /// The absolute path of the call's first input file.
    pub source: String,
    /// When the call began, in seconds since the Unix epoch.
    pub start: f64,
    /// How long the call took, including any wait for a core or for memory.
    pub seconds: f64,
    /// What the cache did with the call.
    pub verdict: Verdict,
    /// Why the call was compiled with its real paths, although `--portable` was requested.
    pub not_portable: Option<String>,
    /// The original compile time of the cached results that the call reused.
    pub seconds_saved: f64,
    /// The subprocesses that the call ran.
    pub steps: Vec<StepRecord>,
    /// Each header that the source includes directly, and the fraction of the preprocessed code
    /// that came from it.
    pub headers: Vec<(String, f64)>,
}

/// What the cache did with a call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    /// The local cache had the whole result.
    Hit,
    /// The remote cache had the whole result.
    RemoteHit,
    /// The call was compiled and stored.
    Miss {
        /// Why the cache had no result.
        reason: String,
        /// Whether the cache had a result for the same files in another folder, which `--portable`
        /// would most likely have reused.
        is_for_paths: bool,
    },
    /// The call was compiled, and not stored for this reason.
    Uncached(String),
    /// The compiler reported an error.
    #[default]
    Failed,
}

impl Verdict {
    /// Returns whether the local or the remote cache had the whole result.
    pub fn is_hit(&self) -> bool {
        matches!(self, Self::Hit | Self::RemoteHit)
    }
}

/// What `cudascout run` records about one subprocess of a compile, such as a run of ptxas.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepRecord {
    /// The program that ran.
    pub program: Program,
    /// The GPU architecture that the program compiled for, such as `80`.
    pub architecture: Option<String>,
    /// When the program started, in seconds since the Unix epoch.
    pub start: f64,
    /// How long the program ran.
    pub seconds: f64,
    /// The highest memory use that was measured for the program.
    pub peak_bytes: u64,
    /// Whether the program ran on a remote worker.
    pub is_remote: bool,
}

/// The kinds of program that a call runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Program {
    /// nvcc itself, including all the subprocesses that it starts.
    Nvcc,
    /// gcc or clang with `-E`.
    Preprocessor,
    /// cudafe++, which extracts the host code from a CUDA source.
    Cudafe,
    /// cicc, which compiles device code to PTX.
    Cicc,
    /// ptxas, which compiles PTX to machine code.
    Ptxas,
    /// fatbinary, which packs the code for several GPU architectures into one file.
    Fatbinary,
    /// gcc or clang, compiling.
    HostCompiler,
    /// gcc, only assembling.
    Assembler,
}

impl Program {
    /// Returns the program's name for messages and reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Nvcc => "nvcc",
            Self::Preprocessor => "the preprocessor",
            Self::Cudafe => "cudafe++",
            Self::Cicc => "cicc",
            Self::Ptxas => "ptxas",
            Self::Fatbinary => "fatbinary",
            Self::HostCompiler => "the host compiler",
            Self::Assembler => "the assembler",
        }
    }

    /// Returns whether the program's running time grows with the headers that the source includes.
    pub fn reads_headers(self) -> bool {
        !matches!(self, Self::Ptxas | Self::Fatbinary | Self::Assembler)
    }
}

/// Collects the record of one compiler call. It writes nothing unless `cudascout run` has named a
/// journal file.
pub(crate) struct Recorder {
    journal: Option<PathBuf>,
    record: Mutex<CallRecord>,
}

impl CallRecord {
    /// Reads the records in a journal file. A line that a killed build left unfinished is skipped.
    pub fn read_all(journal: &Path) -> io::Result<Vec<Self>> {
        let text = files::try_read_text(journal)?;
        Ok(text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
    }
}

impl Recorder {
    pub fn start(source: &Path, system: &System) -> Self {
        let source = files::absolute(source).display().to_string();
        let record = CallRecord { source, start: now(), ..CallRecord::default() };
        Self { journal: system.var(vars::JOURNAL).map(PathBuf::from), record: Mutex::new(record) }
    }

    /// Records a subprocess that has just ended.
    pub fn add_step(&self, program: Program, architecture: Option<String>, outcome: &Outcome) {
        let Outcome { seconds, peak_bytes, is_remote, .. } = *outcome;
        let start = now() - seconds;
        self.record().steps.push(StepRecord {
            program,
            architecture,
            start,
            seconds,
            peak_bytes,
            is_remote,
        });
    }

    pub fn set_headers(&self, preprocessed: &[u8]) {
        if self.journal.is_some() && self.record().headers.is_empty() {
            self.record().headers = sizes::fractions_by_header(preprocessed);
        }
    }

    pub fn set_not_portable(&self, reason: &str) {
        self.record().not_portable = Some(reason.to_owned());
    }

    pub fn set_verdict(&self, verdict: Verdict, seconds_saved: f64) {
        let mut record = self.record();
        (record.verdict, record.seconds_saved) = (verdict, seconds_saved);
    }

    /// Appends the record to the journal. If the build has outlived `cudascout run`, the file is
    /// gone and is not created again.
    pub fn finish(&self, has_succeeded: bool) {
        let Some(journal) = &self.journal else { return };
        let mut record = self.record();
        record.seconds = now() - record.start;
        if !has_succeeded {
            record.verdict = Verdict::Failed;
        }
        // Appending the line in a single write keeps it from interleaving with other processes'
        // lines.
        let Ok(line) = serde_json::to_string(&*record).map(|json| json + "\n") else { return };
        _ = OpenOptions::new()
            .append(true)
            .open(journal)
            .and_then(|mut file| file.write_all(line.as_bytes()));
    }

    fn record(&self) -> MutexGuard<'_, CallRecord> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}
