//! The `cudascout` command.

fn main() -> std::process::ExitCode {
    let mut words = std::env::args_os();
    let name = words.next().unwrap_or_default();
    let process = cudascout_cli::Process {
        system: cudascout::System::current(),
        program: vec![std::env::current_exe().map_or(name, Into::into)],
        arguments: words.collect(),
    };
    cudascout_cli::run(&process).into()
}
