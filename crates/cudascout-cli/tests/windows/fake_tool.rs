//! Stands in for whichever program it is named after.

use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (program, arguments): (_, Vec<_>) = (env::current_exe()?, env::args().skip(1).collect());
    let after = |flag| arguments.iter().skip_while(|argument| *argument != flag).nth(1);
    match program.file_stem().and_then(|stem| stem.to_str()) {
        Some("nvcc") => match after("-o") {
            // What it makes is the list of its arguments.
            Some(output) => {
                fs::write(output, arguments.join("\n"))?;
                after("-MF").map(|rule| fs::write(rule, "output : \n")).transpose()?;
            }
            None => println!("sm_80\nsm_90"),
        },
        Some("vswhere") => {
            let studio = program.ancestors().nth(2).unwrap_or(Path::new("")).join("2022");
            println!("installationName: VisualStudio\ninstallationVersion: 17.0");
            println!("installationPath: {}", studio.display());
        }
        Some("build-script") => {
            cudascout_build::Link::new().libs(["cudart", "cuda"]).emit()?;
        }
        _ => {}
    }
    Ok(())
}
