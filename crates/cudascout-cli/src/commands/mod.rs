mod completions;
mod find;
mod list;
mod load;

use cudascout::Result;

use crate::args::{Cli, Command};
use crate::output::{Output, SUCCESS};

/// Runs the command, and gives its exit status.
pub fn run(cli: Cli, output: &Output) -> Result<u8> {
    let request = || cli.options.request();
    match cli.command.unwrap_or(Command::List { explain: false }) {
        Command::List { explain } => list::run(&request()?, explain, output)?,
        Command::Find(find) => find::run(&request()?, &find, output)?,
        Command::Load { names } => load::run(&request()?, &names, output)?,
        Command::Completions { shell } => completions::run(shell, output)?,
    }
    Ok(SUCCESS)
}
