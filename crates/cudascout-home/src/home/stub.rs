//! Generating link-time stubs for the driver's libraries, since NVIDIA's wheels ship none.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use cudascout_base::Context;
use cudascout_base::{Arch, Error, ErrorKind, Result, System, distinct, files};
use cudascout_catalog::Kind;
use cudascout_engine::Resolution;
use cudascout_store::Digest;
use cudascout_store::disk::{self, Partial};

use crate::host_compiler::ManagedGcc;

/// A library of the driver, described well enough to generate its stub.
pub struct DriverLibrary {
    /// The name for the linker: `cuda` for `-lcuda`.
    pub name: &'static str,
    /// The names of the header sets, such as `nvml`, in whose include folders to look for
    /// `headers`.
    header_sets: &'static [&'static str],
    /// The headers that declare the functions. The first is required, and the rest are optional.
    headers: &'static [&'static str],
    /// The prefix of the functions' names. A capital letter follows it, as in `cuInit`.
    prefix: &'static str,
    /// The suffixes that the headers' macros may append to a function's name.
    suffixes: &'static [&'static str],
    /// The error code that every function of the stub returns.
    status: u32,
}

/// `libcuda`. Every function of its stub returns `CUDA_ERROR_STUB_LIBRARY`.
pub const DRIVER: DriverLibrary = DriverLibrary {
    name: "cuda",
    header_sets: &["cuda", "profiler"],
    headers: &["cuda.h", "cudaGL.h", "cudaEGL.h", "cudaVDPAU.h", "cudaProfiler.h"],
    prefix: "cu",
    suffixes: &["", "_ptsz", "_ptds"],
    status: 34,
};

/// `libnvidia-ml`. Every function of its stub returns `NVML_ERROR_DRIVER_NOT_LOADED`.
pub const NVML: DriverLibrary = DriverLibrary {
    name: "nvidia-ml",
    header_sets: &["nvml"],
    headers: &["nvml.h"],
    prefix: "nvml",
    suffixes: &[""],
    status: 9,
};

/// Returns the path of a stub library for the toolkit's headers. The stub is built on first use,
/// and kept in `stubs` beside the homes.
pub fn find_or_build(
    api: &DriverLibrary,
    resolution: &Resolution,
    system: &System,
    homes: &Path,
) -> Result<PathBuf> {
    let folders: Vec<_> =
        api.header_sets.iter().filter_map(|set| resolution.part(Kind::Header, set)).collect();
    let find = |name: &&str| {
        folders.iter().map(|folder| folder.path.join(name)).find(|path| path.exists())
    };
    find(&api.headers[0])
        .ok_or_else(|| Error::not_found(format!("the toolkit has no {}", api.headers[0])))?;
    let headers: Vec<_> = api.headers.iter().filter_map(find).collect();
    let mut digest = Digest::default().text(system.target().to_string());
    for header in &headers {
        digest = digest.text(header).size_and_mtime(&header.metadata().cannot("read", header)?);
    }
    let path = homes.join("stubs").join(digest.hex());
    if path.exists() {
        return Ok(path);
    }
    let cross = format!("{}-gcc", system.target().triplet());
    let native: &[&str] = if system.is_cross() { &[] } else { &["cc", "gcc", "clang"] };
    let mut names = native.iter().copied().chain([&*cross]);
    let on_path = names.find_map(|name| system.programs(name).next());
    let managed = || {
        if system.is_cross() { None } else { Some(ManagedGcc::all(system).first()?.program("gcc")) }
    };
    let compiler =
        on_path.or_else(managed).ok_or_else(|| Error::not_found("no C compiler is on PATH"))?;

    disk::create_folder(&homes.join("stubs"))?;
    let partial = Partial::new_in(&homes.join("stubs"));
    Stub { api, headers, compiler, arch: system.target().arch() }.build(system, partial.path())?;
    partial.publish(&path).map(|()| path)
}

struct Stub<'a> {
    api: &'a DriverLibrary,
    headers: Vec<PathBuf>,
    compiler: PathBuf,
    arch: Arch,
}

impl Stub<'_> {
    /// Builds the stub from assembly, which takes a twentieth of the time that compiling C would.
    fn build(&self, system: &System, output: &Path) -> Result<()> {
        let mut command = system.command(&self.compiler);
        command.args([
            "-shared",
            "-nostdlib",
            "-s",
            &format!("-Wl,-soname,lib{}.so.1", self.api.name),
            "-x",
            "assembler",
            "-",
            "-o",
        ]);
        let piped =
            command.arg(output).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child = piped.spawn().cannot("start", &self.compiler)?;
        // A write error is ignored: if the compiler exits early, its own message explains more than
        // "broken pipe".
        _ = child.stdin.take().map(|mut stdin| stdin.write_all(self.assembly().as_bytes()));
        let outcome = child.wait_with_output().cannot("run", &self.compiler)?;
        if outcome.status.success() {
            return Ok(());
        }
        let (compiler, stderr) =
            (self.compiler.display(), String::from_utf8_lossy(&outcome.stderr));
        Err(Error::new(
            ErrorKind::Tool,
            format!("{compiler} cannot build the driver stub: {}", stderr.trim()),
        ))
    }

    /// Returns the stub's assembly source. Macros make the declarations hard to parse, so every
    /// identifier in the headers that looks like a function name is exported.
    fn assembly(&self) -> String {
        let DriverLibrary { prefix, suffixes, status, .. } = self.api;
        let headers = self.headers.iter().filter_map(|header| files::read_text(header));
        let headers: Vec<_> = headers.collect();
        let identifiers = headers
            .iter()
            .flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
        let is_function = |identifier: &&str| {
            identifier.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_uppercase))
        };
        let variants =
            |identifier| suffixes.iter().map(move |suffix| format!("{identifier}{suffix}"));
        let names =
            distinct(distinct(identifiers.filter(is_function)).into_iter().flat_map(variants));

        // `nvmlErrorString` returns a string. Every other function returns the error code.
        let (string_functions, status_functions): (Vec<_>, Vec<_>) =
            names.iter().partition(|name| *name == "nvmlErrorString");
        let labels = |names: Vec<&String>| -> String {
            names
                .iter()
                .map(|name| format!(".globl {name}\n.type {name},%function\n{name}:\n"))
                .collect()
        };
        let (set_status, set_message) = match self.arch {
            Arch::X86_64 => (format!("movl ${status}, %eax"), "leaq message(%rip), %rax"),
            _ => (format!("mov w0, #{status}"), "adr x0, message"),
        };
        format!(
            ".text\n{}{set_status}\nret\n{}{set_message}\nret\n\
             message: .asciz \"Driver Not Loaded\"\n\
             .section .note.GNU-stack,\"\",%progbits\n",
            labels(status_functions),
            labels(string_functions)
        )
    }
}
