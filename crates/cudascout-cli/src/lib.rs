//! The `cudascout` command, as a function. It holds arguments and rendering, and no logic.
//!
//! What is promised is the command line. The library is internal to cudascout: its API may change
//! in any release.

mod args;
mod commands;
mod findings;
mod json;
mod output;
mod table;

use std::ffi::OsString;

use clap::Parser;
use cudascout_base::{Result, System};

use crate::args::Cli;
pub use crate::commands::probe_arguments;
use crate::output::Output;

/// What the command is run in.
pub struct Process {
    /// On a platform without CUDA, only the commands that search fail.
    pub system: Result<System>,
    /// The words that start the command anew.
    pub program: Vec<OsString>,
    /// Its arguments, less the program's name.
    pub arguments: Vec<OsString>,
}

/// Runs the command, and gives its exit status.
pub fn run(process: &Process) -> u8 {
    match Cli::try_parse_from([&"cudascout".into()].into_iter().chain(&process.arguments)) {
        Ok(cli) => {
            let output = Output::new(cli.options.json);
            commands::run(cli, process, &output).unwrap_or_else(|error| output.fail(&error))
        }
        Err(error) => {
            let mut ours = process.arguments.iter().take_while(|argument| *argument != "--");
            Output::new(ours.any(|argument| argument == "--json")).usage(&error)
        }
    }
}
