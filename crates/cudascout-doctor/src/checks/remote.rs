//! Turns a test of the remote cache into findings. This crate has no network code, so its caller
//! runs the test.

use cudascout_base::Result;

use crate::finding::{Code, Finding};

/// The result of testing the remote cache.
pub enum RemoteCheck {
    /// No environment variable names a remote cache.
    NotSet,
    /// A remote cache is configured, but `--offline` forbids using the network.
    Offline,
    /// The cache was tested. The inner result describes what worked or what failed. The outer error
    /// is an invalid value in one of the cache's environment variables.
    Tried(Result<Result<String, String>>),
}

impl RemoteCheck {
    /// Adds a failure to `findings`, or a success to `passed_tests`.
    pub(super) fn add_to(self, findings: &mut Vec<Finding>, passed_tests: &mut Vec<String>) {
        match self {
            Self::NotSet | Self::Offline => {}
            Self::Tried(Ok(Ok(passed_test))) => passed_tests.push(passed_test),
            // This is only a warning, since builds still succeed without the cache.
            Self::Tried(Ok(Err(problem))) => findings.push(Code::RemoteFailed.warning(problem)),
            Self::Tried(Err(error)) => {
                let finding = Code::VariableInvalid.warning(error.message());
                findings.push(error.help().into_iter().fold(finding, Finding::advice));
            }
        }
    }
}
