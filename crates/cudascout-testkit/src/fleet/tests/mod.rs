//! Tests of the fake machines themselves. A small C program calls the mock driver in a separate
//! process.

mod driver;
mod machines;

use std::path::Path;
use std::process::Command;

use super::mock::{self, SOURCES};
use crate::{Machine, bare_command};

const SQUARE: &str = include_str!("square.ptx");

fn client_of(driver: &Path) -> Command {
    let sources = [&SOURCES[..], &[("client.c", include_str!("client.c"))]].concat();
    let name = format!("mock-client-{}", std::env::consts::ARCH);
    let folder = mock::build(&name, &sources, &["cc -std=gnu11 client.c -ldl -o client"]);
    let mut command = bare_command(folder.join("client"));
    command.arg(driver);
    command
}

/// Returns a command that runs the C client with the driver that cudascout finds on `machine`.
fn client(machine: &Machine) -> Command {
    client_of(machine.found("lib cuda").path())
}
