//! What must hold for this crate's parsers, whatever their input. Each function panics if it does
//! not, and tells whether the input was accepted.

use std::ffi::OsString;
use std::path::Path;

use cudascout_base::{Arch, Os, Platform, System};

use crate::cache::{Entry, Manifest, Roots, SearchPath};
use crate::call::{Call, Role};
use crate::steps::{Preprocessed, Script};

fn system() -> System {
    System::new(Platform::new(Os::Linux, Arch::X86_64))
}

fn call_of(line: &str) -> (Call, Roots) {
    let call = Call::read(&Vec::from_iter(line.split(' ').map(OsString::from)), &system());
    let roots = Roots::of(&call, Path::new("/cuda/bin/nvcc"), &system());
    (call, roots)
}

fn usual_call() -> (Call, Roots) {
    call_of("-ptx /src/k.cu -I/include")
}

/// A command line of nvcc. Every path in it comes back from its stored form.
pub fn command_line(line: &str) -> bool {
    let (call, roots) = call_of(line);
    for flag in &call.flags {
        assert_eq!(roots.reveal(&roots.hide(&flag.value)).as_ref(), Some(&flag.value));
    }
    assert_eq!(call.without(&[]).len(), call.words.len());
    let _ = (call.rule(), call.threads(), call.without(&[Role::Threads]));
    call.is_compile() && call.check().is_ok()
}

/// What nvcc prints with `--dryrun`, or a host compiler with `-v`.
pub fn printed(text: &str) -> bool {
    let script = Script::parse(text, &usual_call().0, &system());
    let search =
        SearchPath::parse(text).inspect(|search| _ = &search.folders[search.quoted_only..]);
    script.inspect(|script| _ = (script.release(), script.programs())).is_some() || search.is_some()
}

/// Preprocessed source. What is read from it survives being stored.
pub fn preprocessed(bytes: &[u8]) -> bool {
    _ = Preprocessed::decode(bytes);
    let Ok(text) = Preprocessed::read(bytes, &usual_call().1) else { return false };
    assert_eq!(Preprocessed::decode(&text.encode()), Some(text));
    true
}

/// The lines of a manifest, which survive being stored in an entry. No damaged entry is read.
pub fn stored(lines: &[u8]) -> bool {
    let (roots, entry) =
        (usual_call().1, Entry { files: vec![lines.to_vec()], ..Entry::default() });
    let bytes = entry.encode();
    assert_eq!(Entry::decode(&*bytes, bytes.len() as u64), Some(entry));
    assert_eq!(Entry::decode(&*bytes, bytes.len() as u64 - 1), None);
    let Some(manifest) = Manifest::decode(b"", lines, &roots) else { return false };
    if let Some([pins, lines]) = manifest.encode(&roots) {
        assert_eq!(
            Manifest::decode(&pins, &lines, &roots).map(|again| again.inputs),
            Some(manifest.inputs)
        );
    }
    true
}
