//! The `cudascout` command.

fn main() -> std::process::ExitCode {
    cudascout_cli::run(std::env::args_os().collect()).into()
}
