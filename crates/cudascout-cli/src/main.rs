//! The `cudascout` command.

// Loading the unwinder as a shared library takes a tenth of a look-up's time.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle,+whole-archive")]
unsafe extern "C" {}

fn main() -> std::process::ExitCode {
    cudascout_cli::run(std::env::args_os().collect()).into()
}
