//! The `cudascout` command.

use cudascout_base::System;

fn main() -> std::process::ExitCode {
    let mut words = std::env::args_os();
    let name = words.next().unwrap_or_default();
    let process = cudascout_cli::Process {
        system: System::current(),
        program: vec![std::env::current_exe().map_or(name, Into::into)],
        arguments: words.collect(),
    };
    cudascout_cli::run(&process).into()
}
