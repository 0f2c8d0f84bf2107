//! The `cudascout` command, as a function. This crate parses arguments and formats results; the
//! other crates do the work.
//!
//! Only the command line is stable. The library is internal to cudascout: its API may change in any
//! release.

mod args;
mod commands;
mod exec;
mod findings;
mod help;
mod json;
mod needs;
mod options;
mod output;
mod process;
mod project;
mod remote;
mod table;

use clap::Parser;

use crate::args::Cli;
pub use crate::help::command_with_examples;
use crate::output::Output;
pub use crate::process::Process;
pub use crate::remote::check_remote;

/// Runs the command, and returns its exit status.
pub fn run(process: &Process) -> u8 {
    let name = "cudascout".into();
    let argv = || [&name].into_iter().chain(&process.arguments);
    match Cli::try_parse_from(argv()) {
        Ok(cli) => {
            let output = Output::new(cli.options.json);
            commands::run(cli, process, &output).unwrap_or_else(|error| output.fail(&error))
        }
        Err(error) => {
            let is_help = error.kind() == clap::error::ErrorKind::DisplayHelp;
            let grouped_help = is_help.then(|| help::command().try_get_matches_from(argv()).err());
            let error = grouped_help.flatten().unwrap_or(error);
            let mut own_arguments =
                process.arguments.iter().take_while(|argument| *argument != "--");
            Output::new(own_arguments.any(|argument| argument == "--json")).usage(&error)
        }
    }
}
