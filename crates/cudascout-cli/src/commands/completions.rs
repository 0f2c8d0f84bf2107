use clap::CommandFactory;
use clap::builder::PossibleValuesParser;
use clap_complete::Shell;
use cudascout_base::Result;
use cudascout_catalog::Kind;
use serde_json::json;

use crate::args::Cli;
use crate::output::Output;

pub fn run(shell: Shell, output: &Output) -> Result<()> {
    // Only the completion script gets the list of names. The real parser must accept other
    // spellings too.
    let complete_with = |id: &'static str, names: Vec<&'static str>| {
        move |arg: clap::Arg| match arg.get_id() == id {
            true => arg.value_parser(PossibleValuesParser::new(&names)),
            false => arg,
        }
    };
    let mut names: Vec<_> = Kind::ALL.iter().flat_map(|kind| kind.names()).collect();
    names.sort_unstable();
    names.dedup();
    let kinds = Kind::ALL.iter().map(|kind| kind.as_str()).collect();
    // A subcommand has no arguments until it is built.
    let mut command = Cli::command();
    command.build();
    let mut command = command
        .mut_subcommand("find", |find| {
            find.mut_args(complete_with("kind", kinds)).mut_args(complete_with("name", names))
        })
        .mut_subcommand("load", |load| {
            load.mut_args(complete_with("names", Kind::Lib.names().collect()))
        });

    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "cudascout", &mut script);
    match output.is_json {
        true => output.json(json!({ "script": String::from_utf8_lossy(&script) })),
        false => output.bytes(&script),
    }
}
