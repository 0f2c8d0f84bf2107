//! The host compiler, and the flags that make its objects fit a Rust program.

use std::path::PathBuf;

use cudascout_base::{Error, Os, Result, System};
use cudascout_engine::Toolkit;
use cudascout_home::host_compiler::{HostChoice, msvc};

/// The compiler that nvcc hands host code to.
pub struct Host {
    /// The compiler to name to nvcc, unless its default serves.
    pub program: Option<PathBuf>,
    /// Why it is not the default one.
    pub note: Option<String>,
}

impl Host {
    /// The choice for a toolkit that was selected for building.
    pub fn of(toolkit: &Toolkit) -> Result<Self> {
        let system = toolkit.system();
        let host = |program| Ok(Self { program, note: None });
        match (HostChoice::of(toolkit), named_for_cc(system)) {
            (HostChoice::Stated(path), _) | (_, Some(path)) => host(Some(path)),
            (HostChoice::Substitute { path, reason }, None) => {
                let note = (!system.is_cross())
                    .then(|| format!("{reason}, so the host compiler is {}", path.display()));
                Ok(Self { program: Some(path), note })
            }
            (HostChoice::Unsupported { reason, package }, None) if !allows_unsupported(system) => {
                Err(Error::not_found(format!("no host compiler for nvcc: {reason}")).with_help(package.to_string()))
            }
            _ if system.host().os() == Os::Windows => host(Some(msvc::compiler(system).ok_or_else(|| {
                Error::not_found("no host compiler for nvcc: cl.exe is not on PATH, nor in a Visual Studio")
                    .with_help("install Visual Studio's Build Tools, with \"Desktop development with C++\"".to_owned())
            })?)),
            _ => host(None),
        }
    }
}

fn allows_unsupported(system: &System) -> bool {
    let flags = cudascout_nvcc::FLAG_VARIABLES.map(|name| system.text_var(name));
    flags.iter().flatten().any(|flags| flags.contains("-allow-unsupported-compiler"))
}

/// The C++ compiler that the `cc` crate would be told to use for this target.
fn named_for_cc(system: &System) -> Option<PathBuf> {
    let triple = system.text_var("TARGET")?;
    let side = if system.is_cross() { "TARGET_CXX" } else { "HOST_CXX" };
    let names = [
        format!("CXX_{triple}"),
        format!("CXX_{}", triple.replace('-', "_")),
        side.to_owned(),
        "CXX".to_owned(),
    ];
    let whole = names.iter().find_map(|name| system.path_var(name))?;
    // In `ccache g++ --sysroot /x`, the compiler is the last word before the flags.
    let word = whole
        .to_str()
        .and_then(|text| text.split_whitespace().take_while(|word| !word.starts_with('-')).last());
    Some(word.filter(|_| !whole.exists()).map_or(whole.clone(), PathBuf::from))
}

/// Position-independent code, or on Windows the C runtime that Rust links.
pub fn object_flag(system: &System) -> &'static str {
    let features = system.text_var("CARGO_CFG_TARGET_FEATURE").unwrap_or_default();
    match system.target().os() {
        Os::Windows if features.split(',').any(|feature| feature == "crt-static") => {
            "-Xcompiler=/MT"
        }
        Os::Windows => "-Xcompiler=/MD",
        _ => "-Xcompiler=-fPIC",
    }
}
