//! A stand-in for the driver at link time, since the wheels ship none.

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

/// One of the driver's libraries.
pub struct Api {
    /// What follows `-l`.
    pub name: &'static str,
    /// The sets of headers that may declare it. The first has its main header.
    sets: &'static [&'static str],
    headers: &'static [&'static str],
    /// How the names of its functions start, before a capital.
    prefix: &'static str,
    /// What the headers' macros may add to a name.
    suffixes: &'static [&'static str],
    /// What every call gives.
    status: u32,
}

/// Its calls give `CUDA_ERROR_STUB_LIBRARY`.
pub const DRIVER: Api = Api {
    name: "cuda",
    sets: &["cuda", "profiler"],
    headers: &["cuda.h", "cudaGL.h", "cudaEGL.h", "cudaVDPAU.h", "cudaProfiler.h"],
    prefix: "cu",
    suffixes: &["", "_ptsz", "_ptds"],
    status: 34,
};

/// Its calls give `NVML_ERROR_DRIVER_NOT_LOADED`.
pub const NVML: Api = Api {
    name: "nvidia-ml",
    sets: &["nvml"],
    headers: &["nvml.h"],
    prefix: "nvml",
    suffixes: &[""],
    status: 9,
};

/// The stub for the toolkit's headers. It is built once, and kept beside the homes.
pub fn made_for(
    api: &Api,
    resolution: &Resolution,
    system: &System,
    homes: &Path,
) -> Result<PathBuf> {
    let folders: Vec<_> =
        api.sets.iter().filter_map(|set| resolution.part(Kind::Header, set)).collect();
    let find = |name: &&str| {
        folders.iter().map(|folder| folder.path.join(name)).find(|path| path.exists())
    };
    find(&api.headers[0])
        .ok_or_else(|| Error::not_found(format!("the toolkit has no {}", api.headers[0])))?;
    let headers: Vec<_> = api.headers.iter().filter_map(find).collect();
    let mut digest = Digest::default().text(system.target().to_string());
    for header in &headers {
        digest = digest.text(header).stamp(&header.metadata().cannot("read", header)?);
    }
    let path = homes.join("stubs").join(digest.hex());
    if path.exists() {
        return Ok(path);
    }
    let cross = format!("{}-gcc", system.target().triplet());
    let native = ["cc", "gcc", "clang"].into_iter().filter(|_| !system.is_cross());
    let compiler = native.chain([&*cross]).find_map(|name| system.programs(name).next());
    let managed =
        || Some(ManagedGcc::all(system).first().filter(|_| !system.is_cross())?.program("gcc"));
    let compiler =
        compiler.or_else(managed).ok_or_else(|| Error::not_found("no C compiler is on PATH"))?;

    disk::create_folder(&homes.join("stubs"))?;
    let partial = Partial::within(&homes.join("stubs"));
    Stub { api, headers, compiler, arch: system.target().arch() }.build(system, partial.path())?;
    partial.publish(&path).map(|()| path)
}

struct Stub<'a> {
    api: &'a Api,
    headers: Vec<PathBuf>,
    compiler: PathBuf,
    arch: Arch,
}

impl Stub<'_> {
    /// Assembling takes a twentieth of the time that compiling C would.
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
        // If the compiler stops early, what it prints says more than the broken pipe.
        _ = child.stdin.take().map(|mut stdin| stdin.write_all(self.assembly().as_bytes()));
        let outcome = child.wait_with_output().cannot("run", &self.compiler)?;
        if outcome.status.success() {
            return Ok(());
        }
        let (compiler, words) = (self.compiler.display(), String::from_utf8_lossy(&outcome.stderr));
        Err(Error::new(
            ErrorKind::Tool,
            format!("{compiler} cannot build the driver stub: {}", words.trim()),
        ))
    }

    /// Declarations hide behind macros, so every word that looks like a function is exported.
    fn assembly(&self) -> String {
        let Api { prefix, suffixes, status, .. } = self.api;
        let headers = self.headers.iter().filter_map(|header| files::read_text(header));
        let headers: Vec<_> = headers.collect();
        let words = headers
            .iter()
            .flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
        let is_function = |word: &&str| {
            word.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_uppercase))
        };
        let variants = |word| suffixes.iter().map(move |suffix| format!("{word}{suffix}"));
        let names = distinct(distinct(words.filter(is_function)).into_iter().flat_map(variants));

        let (texts, others): (Vec<_>, Vec<_>) =
            names.iter().partition(|name| *name == "nvmlErrorString");
        let labels = |names: Vec<&String>| -> String {
            names
                .iter()
                .map(|name| format!(".globl {name}\n.type {name},%function\n{name}:\n"))
                .collect()
        };
        let (set_status, set_text) = match self.arch {
            Arch::X86_64 => (format!("movl ${status}, %eax"), "leaq message(%rip), %rax"),
            _ => (format!("mov w0, #{status}"), "adr x0, message"),
        };
        format!(
            ".text\n{}{set_status}\nret\n{}{set_text}\nret\nmessage: .asciz \"Driver Not Loaded\"\n\
             .section .note.GNU-stack,\"\",%progbits\n",
            labels(others),
            labels(texts)
        )
    }
}
