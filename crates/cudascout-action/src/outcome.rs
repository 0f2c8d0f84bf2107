use std::collections::BTreeMap;
use std::process::ExitStatus;

use crate::blob::Blob;

/// The result of running a tool: its exit status, messages and output files.
#[derive(Clone, Default)]
pub struct Outcome {
    /// The tool's exit status. Only successful results are ever cached.
    pub status: ExitStatus,
    /// The tool's standard output and standard error.
    pub printed: Printed,
    /// The output files, by name. There are none after a failure.
    pub outputs: BTreeMap<String, Blob>,
    /// How long the tool ran, not counting any wait for a core or for memory.
    pub seconds: f64,
    /// The highest memory use that was measured during the run. It is 0 for a cached result.
    pub peak_bytes: u64,
    /// Whether the result has just come from another machine: a remote cache or a remote worker.
    pub is_remote: bool,
}

/// What a program wrote to standard output and standard error.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Printed {
    /// The bytes of standard output.
    pub stdout: Vec<u8>,
    /// The bytes of standard error.
    pub stderr: Vec<u8>,
}

impl Printed {
    /// Returns whether the program printed nothing.
    pub fn is_empty(&self) -> bool {
        self.stdout.is_empty() && self.stderr.is_empty()
    }

    /// Returns whether standard output or standard error contains `text`.
    pub fn contains(&self, text: &str) -> bool {
        [&self.stdout, &self.stderr]
            .iter()
            .any(|stream| memchr::memmem::find(stream, text.as_bytes()).is_some())
    }

    /// Appends what a later program printed, to each stream.
    pub fn append(&mut self, later: &Self) {
        self.stdout.extend(&later.stdout);
        self.stderr.extend(&later.stderr);
    }
}
