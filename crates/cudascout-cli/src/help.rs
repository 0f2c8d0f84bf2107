//! The help text, which groups the commands by task and gives an example of each. It is built only
//! when it is shown.

use std::fmt::Write;

use clap::CommandFactory;

use crate::args::Cli;

/// Each heading of the help text, with an example of every command under it.
const GROUPS: [(&str, &[&str]); 7] = [
    ("See what is here", &["list --explain", "find lib cublas", "load nvrtc cusolver"]),
    ("Find out what is wrong", &["doctor --fix", "why torch --gpu T4 --driver 535"]),
    ("Get a toolkit", &["install 12.8 --with cublas", "uninstall 12.8", "prune --dry-run"]),
    (
        "Keep a project's toolkit",
        &[
            "pin 12.8 --arch 80,90",
            "add cublas cudnn==9",
            "remove cudnn",
            "lock --check",
            "update cudnn",
        ],
    ),
    (
        "Build",
        &[
            "run --cache -- pip install flash-attn --no-build-isolation",
            "env --shell fish",
            "home --cuda 12",
            "compile kernels --emit ptx --arch 80 -o out",
            "wrap nvcc -c kernel.cu",
            "cache stats",
        ],
    ),
    ("Ship", &["bundle build/app --with nvrtc -o dist"]),
    ("Set up Python or a shell", &["attach --python .venv", "detach", "completions zsh"]),
];

/// Returns the clap definition, with an example at the end of each subcommand's help.
pub fn command_with_examples() -> clap::Command {
    let command = Cli::command();
    let header = *command.get_styles().get_header();
    let examples = GROUPS.iter().flat_map(|(_, examples)| *examples);
    examples.fold(command, |command, example| {
        let text = format!("{header}Example:{header:#}\n  cudascout {example}");
        command.mut_subcommand(command_name(example), |subcommand| subcommand.after_help(text))
    })
}

fn command_name(example: &str) -> &str {
    example.split(' ').next().unwrap_or_default()
}

/// Returns the clap definition for `--help`, which groups the subcommands by task.
pub fn command() -> clap::Command {
    let mut command = command_with_examples();
    let (header, literal) =
        (*command.get_styles().get_header(), *command.get_styles().get_literal());
    let mut listing = String::new();
    for (heading, examples) in GROUPS {
        _ = writeln!(listing, "{header}{heading}:{header:#}");
        for name in examples.iter().map(|example| command_name(example)) {
            command = command.mut_subcommand(name, |subcommand| {
                let about = subcommand.get_about().map(ToString::to_string).unwrap_or_default();
                _ = writeln!(listing, "  {literal}{name:12}{literal:#} {about}");
                subcommand.hide(true)
            });
        }
        listing.push('\n');
    }
    command
        .help_template(format!("{{about}}\n\n{{usage-heading}} cudascout [OPTIONS] [COMMAND]\n\n{listing}{{all-args}}{{after-help}}"))
        .after_help("`cudascout help COMMAND` shows a command's options, and an example.")
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[test]
    fn every_command_has_an_example_that_parses() {
        let examples = || GROUPS.iter().flat_map(|(_, examples)| *examples);
        for example in examples() {
            Cli::try_parse_from(["cudascout"].into_iter().chain(example.split(' '))).unwrap();
        }
        for name in Cli::command()
            .get_subcommands()
            .filter(|subcommand| !subcommand.is_hide_set())
            .map(clap::Command::get_name)
        {
            assert!(examples().any(|example| example.split(' ').next() == Some(name)), "{name}");
        }
    }
}
