//! Compiles the host code without the GPU code, and combines the two in the assembler's input.
//!
//! fatbinary writes the GPU code into a header, as lines of assembly, and the host code includes
//! that header. So nvcc compiles the host code last, and again after any change to the GPU code.
//! Here the host code is compiled to assembly with a marker in place of those lines. The lines then
//! replace the marker, and only the assembler is left to run.
//!
//! **Why it is right.** gcc goes through assembly anyway, and copies a top-level `asm` into it
//! without parsing it. Apart from those lines, the header must be the same with and without the GPU
//! code, except for the declared size of an array of which only the address is taken. The marker
//! must appear exactly once in the assembly. If any of this fails, nvcc's original command is run.
//! It is also run for clang, whose object might differ, for a wrapper, which may react to the
//! changed flags, and where the object describes the compile itself, as with debug information.
//!
//! One parameter in cicc's stub also gets a fixed name. That is right because the name is private
//! to a generated function, and no debug information records it.
//!
//! The cache key of the assembly has no line numbers, so a kernel can grow without recompiling the
//! host code. That is right because, without messages or debug information, a line number affects
//! only code that asks for it. If any code does, the numbers are in the key.

use cudascout_action::{Action, Arg, Blob, Key, Outcome};
use memchr::memmem;

use crate::byte_search;
use crate::headers::preprocessed::{self, Marker};
use crate::plan::TEMPORARY_PREFIX;

pub const NAME: &str = "host-assembly 2";

/// The file name for the host code's assembly, before and after the GPU code is inserted.
pub const ASSEMBLY: &str = "host.s";

/// The placeholder line in the host code's assembly, which is replaced with the GPU code once that
/// is compiled.
const MARKER: &str = ".quad cudascout_gpu_code\n";
/// The ELF sections that describe the compile itself, and so would record the placeholder for the
/// GPU code, or the flags that cudascout changed.
const SELF_DESCRIBING: [&str; 4] =
    [".debug_info", ".gnu.lto_", ".gnu.offload_lto_", ".GCC.command.line"];
/// The start of the definition of the function in cicc's stub that registers the kernels.
const CALLBACK: &str = "static void __nv_cudaEntityRegisterCallback(";

/// The only ways for code to learn its line number after preprocessing.
const LINE_BUILTINS: [&str; 2] = ["__builtin_LINE", "__builtin_source_location"];
/// The lines with which cudafe++ and cicc end a kernel or a device function. Their line numbers can
/// be left out of the cache key: they call nothing with a default argument, so they cannot use
/// `__builtin_LINE`. A lone `}` always ends a block, since cudafe++ writes an initializer on the
/// line of its declaration.
const ENDS_OF_GPU_FUNCTIONS: [&[u8]; 3] = [b"}", b"return;}", b"::exit(___);}"];

/// The C header that fatbinary generates, split into the GPU code and everything else.
pub struct Header {
    /// The header with a marker line in place of the GPU code, and without the size of the array
    /// that holds that code.
    pub frame: String,
    gpu_code: String,
}

impl Header {
    pub fn split(header: &[u8]) -> Option<Self> {
        let (mut frame, mut gpu_code) = (String::new(), String::new());
        for line in str::from_utf8(header).ok()?.lines() {
            let numbers = line.strip_prefix("\".quad ").and_then(|rest| rest.strip_suffix("\\n\""));
            if let Some(numbers) = numbers {
                if gpu_code.is_empty() {
                    frame += &format!("{MARKER:?}\n");
                }
                gpu_code.extend([".quad ", numbers, "\n"]);
            } else if let Some((start, _size)) = line.split_once(" fatbinData[") {
                frame.extend([start, " fatbinData[];\n"]);
            } else {
                frame.extend([line, "\n"]);
            }
        }
        (!gpu_code.is_empty()).then_some(Self { frame, gpu_code })
    }

    /// Returns `assembly` with the marker line replaced by this header's GPU code.
    pub fn put_into(&self, assembly: &[u8]) -> Option<Blob> {
        let marker = memmem::find(assembly, MARKER.as_bytes())?;
        let rest = &assembly[marker + MARKER.len()..];
        Some(Blob::new([&assembly[..marker], self.gpu_code.as_bytes(), rest].concat()))
    }
}

/// Removes the input images from a fatbinary action, so that it writes its header without any GPU
/// code.
pub fn for_empty_header(mut fatbinary: Action<'_>) -> Action<'_> {
    let is_image =
        |arg: &Arg| matches!(arg, Arg::InFolder { before, .. } if before.starts_with("--image"));
    fatbinary.args.retain(|arg| !is_image(arg));
    fatbinary
}

/// Returns cicc's stub with the parameter of its kernel-registering function renamed to `__T`.
///
/// cicc numbers that parameter after the GPU code's temporaries, as in `__T12`, so editing a kernel
/// would change the host code. The function is on one line and has no other variable, so the name
/// does not matter.
pub fn with_fixed_parameter(stub: &[u8]) -> Vec<u8> {
    let renamed = |(start, line): (usize, &[u8])| {
        let definition = str::from_utf8(line).ok().filter(|line| line.starts_with(CALLBACK))?;
        let (parameters, _) = definition.split_once(')')?;
        let name = &parameters[parameters.find("__T")?..];
        // The parameter is used only as the first argument of calls.
        let calls = definition.replace(&format!("({name},"), "(__T,");
        let fixed = calls.replace(&format!("({name})"), "(__T)").replacen(name, "__T", 1);
        Some([&stub[..start], fixed.as_bytes(), &stub[start + line.len()..]].concat())
    };
    byte_search::lines_with(stub, CALLBACK).find_map(renamed).unwrap_or_else(|| stub.to_vec())
}

/// Returns the host compile with `-c` replaced by `mode`, such as `-S`, and writing to `output`.
pub fn in_mode<'a>(compile: &Action<'a>, mode: &str, output: &str) -> Action<'a> {
    let object = Arg::file(&compile.outputs[0]);
    let changed = |arg: &Arg| match arg {
        _ if arg.text() == Some("-c") => Arg::from(mode),
        _ if *arg == object => Arg::file(output),
        _ => arg.clone(),
    };
    let args = compile.args.iter().map(changed).collect();
    Action { args, outputs: vec![output.to_owned()], ..compile.clone() }
}

/// Returns the cache key for compiling the host code to assembly. It hashes `preprocessed` instead
/// of the input files, since those also contain the kernel bodies, inside `#if 0`.
pub fn key(to_assembly: &Action<'_>, preprocessed: &[u8]) -> Key {
    let mut keyed = to_assembly.clone();
    // These built-ins let code see its column, which preprocessing does not preserve. If one is
    // used, the input files stay in the key.
    if !["__builtin_source_location", "__builtin_COLUMN"]
        .iter()
        .any(|name| byte_search::contains(preprocessed, name))
    {
        keyed.inputs.clear();
    }
    keyed.inputs.insert("host code".to_owned(), Blob::new(code_for_key(preprocessed)));
    // The effect of the `__CUDA_ARCH*` macros is already in the preprocessed source.
    keyed.args.retain(|arg| !arg.text().is_some_and(|text| text.starts_with("-D__CUDA_ARCH")));
    keyed.key().extended_with(&super::key(&[NAME]))
}

/// Returns what the cache key needs of preprocessed source: each non-blank line under the name of
/// its file. Line numbers are included only if the code can read them.
fn code_for_key(preprocessed: &[u8]) -> Vec<u8> {
    let asks_for_lines = LINE_BUILTINS.iter().any(|name| byte_search::contains(preprocessed, name));
    let (mut code, mut file, mut number) = (Vec::new(), None, 0);
    for line in preprocessed::lines(preprocessed) {
        if let Some(marker) = Marker::read(line) {
            // The flag 3 marks a system header, in which gcc accepts more code.
            let now = Some((marker.path, marker.flags.contains('3')));
            if std::mem::replace(&mut file, now) != now {
                code.extend(format!("# {now:?}\n").bytes());
            }
            number = marker.number;
            continue;
        }
        let trimmed = line.trim_ascii();
        if !trimmed.is_empty() {
            let is_inert = ENDS_OF_GPU_FUNCTIONS.contains(&trimmed)
                || trimmed.starts_with(b"#pragma GCC diagnostic");
            let needs_number = asks_for_lines && !is_inert;
            code.extend(if needs_number { number } else { 0 }.to_le_bytes());
            code.extend_from_slice(line);
        }
        number += memchr::memchr_iter(b'\n', line).count() as u64;
    }
    code
}

/// Returns whether the assembly can replace nvcc's host compile: it has the marker exactly once, no
/// section describes the compile, and no message mentions a generated file.
pub fn is_usable(outcome: &Outcome) -> bool {
    let is_plain = |assembly: &[u8]| {
        memmem::find_iter(assembly, MARKER).count() == 1
            && !SELF_DESCRIBING.iter().any(|section| byte_search::contains(assembly, section))
    };
    // A message about a generated file would quote the marker, or the renamed parameter.
    !outcome.printed.contains(TEMPORARY_PREFIX)
        && outcome
            .outputs
            .get(ASSEMBLY)
            .and_then(|blob| blob.bytes().ok())
            .is_some_and(|a| is_plain(&a))
}

/// Returns the host compile changed to assemble `assembly` instead of compiling its sources.
pub fn assembling<'a>(compile: &Action<'a>, assembly: Blob) -> Action<'a> {
    let is_source = |arg: &Arg| match arg {
        Arg::InFolder { after, .. } => compile.inputs.contains_key(after),
        Arg::Text(_) => false,
    };
    let replaced = |arg: &Arg| {
        if is_source(arg) {
            vec!["-x".into(), "assembler".into(), Arg::file(ASSEMBLY)]
        } else {
            vec![arg.clone()]
        }
    };
    let args = compile.args.iter().flat_map(replaced).collect();
    Action { args, inputs: [(ASSEMBLY.to_owned(), assembly)].into(), ..compile.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_callbacks_own_parameter_is_renamed() {
        let stub = |name: &str| {
            format!(
                "{CALLBACK}void **);\nint __T1;\n\
                 {CALLBACK}void **{name}){{keep({name});enter({name}, (f(*)(__T12))k, __T1x);}}\n"
            )
        };
        assert_eq!(with_fixed_parameter(stub("__T1").as_bytes()), stub("__T").as_bytes());
    }
}
