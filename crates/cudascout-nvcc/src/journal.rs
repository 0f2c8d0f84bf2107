//! What each compile of one build did. `cudascout run` names a file, to which each call adds a line of JSON.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use cudascout_action::Outcome;
use cudascout_base::{System, files, vars};
use serde::{Deserialize, Serialize};

use crate::headers::sizes;

/// One call of a compiler.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallRecord {
    /// The absolute path of its first input.
    pub source: String,
    /// When it began, in seconds since 1970.
    pub start: f64,
    /// How long it took, with any wait for a core or for memory.
    pub seconds: f64,
    /// What the cache did with it.
    pub verdict: Verdict,
    /// Why it was compiled with its real paths, although `--portable` was asked for.
    pub not_portable: Option<String>,
    /// What the results that it reused took when they were made.
    pub seconds_saved: f64,
    /// The programs that it ran.
    pub steps: Vec<StepRecord>,
    /// Each header that the source includes itself, and its share of the preprocessed code.
    pub headers: Vec<(String, f64)>,
}

/// What the cache did with a call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    /// It had the whole result.
    Hit,
    /// The remote cache had the whole result.
    RemoteHit,
    /// The call was compiled and stored.
    Miss {
        /// Why the cache had no result.
        reason: String,
        /// Whether it had one for the same files in another folder, which `--portable` would most likely serve.
        is_for_paths: bool,
    },
    /// The call was compiled, and not stored for this reason.
    Uncached(String),
    /// The compiler reported an error.
    #[default]
    Failed,
}

impl Verdict {
    /// Whether a cache, here or remote, had the whole result.
    pub fn is_hit(&self) -> bool {
        matches!(self, Self::Hit | Self::RemoteHit)
    }
}

/// One run of a program.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepRecord {
    /// What ran.
    pub program: Program,
    /// The GPU architecture that it worked for, such as `80`.
    pub architecture: Option<String>,
    /// When it began, in seconds since 1970.
    pub start: f64,
    /// How long it ran.
    pub seconds: f64,
    /// The most memory that it was seen to take.
    pub peak_bytes: u64,
    /// Whether it ran on a remote worker.
    pub is_remote: bool,
}

/// The kinds of program that a call runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Program {
    /// nvcc itself, with all of its steps.
    Nvcc,
    /// gcc or clang with `-E`.
    Preprocessor,
    /// cudafe++.
    Cudafe,
    /// cicc.
    Cicc,
    /// ptxas.
    Ptxas,
    /// fatbinary.
    Fatbinary,
    /// gcc or clang, compiling.
    HostCompiler,
    /// gcc, only assembling.
    Assembler,
}

impl Program {
    /// What users call it.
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

    /// Whether its time grows with the headers of the source.
    pub fn reads_headers(self) -> bool {
        !matches!(self, Self::Ptxas | Self::Fatbinary | Self::Assembler)
    }
}

/// Collects the record of one call. Without a journal it does nothing.
pub(crate) struct Recorder {
    journal: Option<PathBuf>,
    record: Mutex<CallRecord>,
}

impl CallRecord {
    /// The records in a journal. A line that a killed build left unfinished is passed over.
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

    /// Adds a step that has just ended.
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
            self.record().headers = sizes::shares(preprocessed);
        }
    }

    pub fn set_not_portable(&self, reason: &str) {
        self.record().not_portable = Some(reason.to_owned());
    }

    pub fn set_verdict(&self, verdict: Verdict, seconds_saved: f64) {
        let mut record = self.record();
        (record.verdict, record.seconds_saved) = (verdict, seconds_saved);
    }

    /// Adds the record to the journal. A build that outlives `run` finds it gone, and makes no new one.
    pub fn finish(&self, has_succeeded: bool) {
        let Some(journal) = &self.journal else { return };
        let mut record = self.record();
        record.seconds = now() - record.start;
        if !has_succeeded {
            record.verdict = Verdict::Failed;
        }
        // A line that is appended in one write is not mixed with another process's.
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
