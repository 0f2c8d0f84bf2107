//! The `cudascout` command, as a function. It holds arguments and rendering, and no logic.

mod args;
mod commands;
mod findings;
mod json;
mod output;
mod table;

use std::ffi::OsString;

use clap::Parser;

use crate::args::Cli;
use crate::output::Output;

/// Runs the command with these arguments, the program's name first, and gives its exit status.
pub fn run(arguments: Vec<OsString>) -> u8 {
    match Cli::try_parse_from(&arguments) {
        Ok(cli) => {
            let output = Output::new(cli.options.json);
            commands::run(cli, &arguments, &output).unwrap_or_else(|error| output.fail(&error))
        }
        Err(error) => {
            let mut ours = arguments.iter().take_while(|argument| *argument != "--");
            Output::new(ours.any(|argument| argument == "--json")).usage(&error)
        }
    }
}
