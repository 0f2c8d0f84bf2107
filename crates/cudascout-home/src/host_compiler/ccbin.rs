//! Choosing the host compiler for the nvcc commands that cudascout itself runs.

use std::path::PathBuf;

use cudascout_base::{Error, Os, Result, System, vars};
use cudascout_engine::Toolkit;

use super::{HostChoice, msvc};

/// The C++ compiler to which nvcc passes host code.
pub struct HostCompiler {
    /// The compiler to pass to nvcc with `-ccbin`, or `None` to use nvcc's default.
    pub program: Option<PathBuf>,
    /// A message for the user that says why nvcc's default compiler is not used.
    pub note: Option<String>,
}

impl HostCompiler {
    /// Chooses the host compiler for a toolkit that was selected for building.
    pub fn of(toolkit: &Toolkit) -> Result<Self> {
        let system = toolkit.system();
        let host = |program| Ok(Self { program, note: None });
        match (HostChoice::of(toolkit), compiler_from_cc_variables(system)) {
            (HostChoice::UserChosen(path), _) | (_, Some(path)) => host(Some(path)),
            (HostChoice::Substitute { path, reason }, None) => {
                let note = (!system.is_cross())
                    .then(|| format!("{reason}, so the host compiler is {}", path.display()));
                Ok(Self { program: Some(path), note })
            }
            (HostChoice::Unsupported { reason, package }, None) if !allows_unsupported(system) => {
                Err(Error::not_found(format!("no host compiler for nvcc: {reason}"))
                    .with_help(package.to_string()))
            }
            _ if system.host().os() == Os::Windows => {
                host(Some(msvc::compiler(system).ok_or_else(msvc_not_found)?))
            }
            _ => host(None),
        }
    }
}

fn msvc_not_found() -> Error {
    let help = "install Visual Studio's Build Tools, with \"Desktop development with C++\"";
    Error::not_found("no host compiler for nvcc: cl.exe is not on PATH, nor in a Visual Studio")
        .with_help(help.to_owned())
}

fn allows_unsupported(system: &System) -> bool {
    let flags = vars::NVCC_FLAGS.map(|name| system.text_var(name));
    flags.iter().flatten().any(|flags| flags.contains("-allow-unsupported-compiler"))
}

/// Returns the C++ compiler that the `cc` crate's variables, such as `CXX`, name for Cargo's
/// target.
fn compiler_from_cc_variables(system: &System) -> Option<PathBuf> {
    let triple = system.text_var("TARGET")?;
    let host_or_target = if system.is_cross() { "TARGET_CXX" } else { "HOST_CXX" };
    let names = [
        format!("CXX_{triple}"),
        format!("CXX_{}", triple.replace('-', "_")),
        host_or_target.to_owned(),
        "CXX".to_owned(),
    ];
    let value = names.iter().find_map(|name| system.path_var(name))?;
    // In `ccache g++ --sysroot /x`, the compiler is the last word before the flags.
    let compiler = value
        .to_str()
        .and_then(|text| text.split_whitespace().take_while(|word| !word.starts_with('-')).last());
    match compiler {
        // A value that exists as a file is one path, even if it contains spaces.
        Some(compiler) if !value.exists() => Some(compiler.into()),
        _ => Some(value),
    }
}
