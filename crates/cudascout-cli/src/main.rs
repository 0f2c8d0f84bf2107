//! The `cudascout` command.

use cudascout_base::System;

fn main() -> std::process::ExitCode {
    let mut argv = std::env::args_os();
    let name = argv.next().unwrap_or_default();
    let process = cudascout_cli::Process {
        system: System::current(),
        program: vec![std::env::current_exe().map_or(name, Into::into)],
        arguments: argv.collect(),
    };
    cudascout_cli::run(&process).into()
}
