//! Writes a man page for `cudascout`, and one for each of its commands, into the given folder.

fn main() -> std::io::Result<()> {
    let folder = std::env::args_os().nth(1).unwrap_or(".".into());
    clap_mangen::generate_to(cudascout_cli::command_with_examples(), folder)
}
