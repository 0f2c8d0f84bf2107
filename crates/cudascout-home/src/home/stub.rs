//! A stand-in for the driver at link time, since the wheels ship none.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use cudascout_base::{Arch, Error, ErrorKind, Result, System, distinct, files};
use cudascout_catalog::Kind;
use cudascout_engine::Resolution;
use cudascout_engine::prelude::*;
use cudascout_store::Digest;
use cudascout_store::disk::{self, Partial};

use crate::host_compiler::ManagedGcc;

const HEADERS: [&str; 5] = ["cuda.h", "cudaGL.h", "cudaEGL.h", "cudaVDPAU.h", "cudaProfiler.h"];
const LARGEST_HEADER: u64 = 64 << 20;
/// What every call gives: `CUDA_ERROR_STUB_LIBRARY`.
const STATUS: u32 = 34;

/// The stub for the toolkit's `cuda.h`. It is built once, and kept beside the homes.
pub fn made_for(resolution: &Resolution, system: &System, homes: &Path) -> Result<PathBuf> {
    let headers = resolution.part(Kind::Header, "cuda");
    let include =
        headers.ok_or_else(|| Error::not_found("the toolkit has no cuda.h"))?.path.clone();
    let header = include.join("cuda.h");
    let digest = Digest::default().text(system.target().to_string()).text(&header);
    let path =
        homes.join("stubs").join(digest.stamp(&header.metadata().cannot("read", &header)?).hex());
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
    Stub { include, compiler, arch: system.target().arch() }.build(system, partial.path())?;
    partial.publish(&path).map(|()| path)
}

struct Stub {
    include: PathBuf,
    compiler: PathBuf,
    arch: Arch,
}

impl Stub {
    /// Assembling takes a twentieth of the time that compiling C would.
    fn build(&self, system: &System, output: &Path) -> Result<()> {
        let mut command = system.command(&self.compiler);
        command.args([
            "-shared",
            "-nostdlib",
            "-s",
            "-Wl,-soname,libcuda.so.1",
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
        let headers = HEADERS
            .iter()
            .filter_map(|name| files::read_text(&self.include.join(name), LARGEST_HEADER));
        let headers: Vec<_> = headers.collect();
        let words = headers
            .iter()
            .flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
        let is_function = |word: &&str| {
            word.strip_prefix("cu").is_some_and(|rest| rest.starts_with(char::is_uppercase))
        };
        let variants = |word: &str| ["", "_ptsz", "_ptds"].map(|suffix| format!("{word}{suffix}"));
        let names = distinct(distinct(words.filter(is_function)).into_iter().flat_map(variants));

        let labels: String = names
            .iter()
            .map(|name| format!(".globl {name}\n.type {name},%function\n{name}:\n"))
            .collect();
        let set_status = if self.arch == Arch::X86_64 {
            format!("movl ${STATUS}, %eax")
        } else {
            format!("mov w0, #{STATUS}")
        };
        format!(".text\n{labels}{set_status}\nret\n.section .note.GNU-stack,\"\",%progbits\n")
    }
}
