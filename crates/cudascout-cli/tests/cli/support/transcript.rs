//! What a user sees in a terminal, for the snapshots in each command's `output.rs`.

use cudascout_testkit::Machine;

use crate::run;

/// Runs each command in turn. Returns each with its output, and with its status unless that is 0.
pub fn transcript(machine: &Machine, commands: &[&str]) -> String {
    let mut text = String::new();
    for command in commands {
        let run = run(machine, command);
        text += &format!("$ cudascout {command}\n");
        text.extend((run.stderr + &run.stdout).lines().map(|line| without_variation(line) + "\n"));
        if let Some(status @ 1..) = run.status {
            text += &format!("(exit status {status})\n");
        }
    }
    text
}

/// The width of a column and the digest in a folder's name depend on the test's temporary folder.
fn without_variation(line: &str) -> String {
    let cells = line.split("  ").map(str::trim).filter(|cell| !cell.is_empty());
    let indent = &line[..line.len() - line.trim_start().len()];
    let mut line = format!("{indent}{}", Vec::from_iter(cells).join("  "));
    let words = line.split(|c: char| !c.is_ascii_hexdigit());
    for digest in Vec::from_iter(words.filter(|word| word.len() >= 12).map(str::to_owned)) {
        line = line.replace(&digest, "DIGEST");
    }
    line
}
