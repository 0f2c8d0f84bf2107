//! The `cudascout` command.

/// Loading the unwinder and the maths library would take a sixth of a look-up's time.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod linked_in {
    #[link(name = "gcc_eh", kind = "static", modifiers = "-bundle,+whole-archive")]
    unsafe extern "C" {}

    /// The progress bar's one use of the maths library.
    // SAFETY: this is C's `pow`, and it is hidden from the libraries that are loaded later.
    #[unsafe(no_mangle)]
    extern "C" fn pow(base: f64, exponent: f64) -> f64 {
        libm::pow(base, exponent)
    }
    std::arch::global_asm!(".hidden pow");
}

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
