//! Finds the toolkit of the nvcc in `NVCC` or `CUDACXX`, or on `PATH`.

use std::path::{Path, PathBuf};

use cudascout_base::{PathProblem, Reason, Source, System, Via, files, vars};

use super::detect_layout::layouts_at;
use super::reads::Reads;
use super::{Search, SourceResults, variables};

const LARGEST_WRAPPER: u64 = 4096;

pub(super) const READS: Reads =
    Reads { recorded: &["PATH"], pointers: &vars::COMPILERS, ..Reads::NOTHING };

pub fn from_variables(search: &Search, found: &mut SourceResults) {
    let system = &search.system;
    for name in vars::COMPILERS {
        let Some(whole_value) = system.path_var(name) else { continue };
        // The value may be a command, such as `ccache nvcc` or `nvcc -lineinfo`.
        let text = system.text_var(name).unwrap_or_default();
        let word = text.split_whitespace().map(Path::new).find(|word| is_nvcc(word));
        let named = if whole_value.is_absolute() && whole_value.exists() {
            &whole_value
        } else {
            word.unwrap_or(&whole_value)
        };
        let nvcc = match named.to_str() {
            Some(program) if named.components().count() == 1 => {
                system.programs(program).find_map(|nvcc| real_nvcc(system, &nvcc))
            }
            _ if named.is_absolute() => real_nvcc(system, named),
            _ => None,
        };
        match nvcc {
            Some(nvcc) => variables::add_or_warn(found, name, &nvcc, None),
            None => found.warn(Source::Variable, name, named, PathProblem::NotAnNvcc),
        }
    }
}

pub fn on_path(search: &Search, found: &mut SourceResults) {
    let system = &search.system;
    let Some(nvcc) = system.programs("nvcc").find_map(|nvcc| real_nvcc(system, &nvcc)) else {
        return found.note_empty(Source::Path, Reason::NoNvccOnPath);
    };
    for layout in layouts_at(system, &nvcc).unwrap_or_default() {
        found.add(Source::Path, &Via::Variable("PATH"), layout);
    }
}

fn is_nvcc(path: &Path) -> bool {
    path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("nvcc"))
}

/// Returns the real nvcc behind symlinks and a wrapper script. Returns `None` for a symlink to
/// another program, such as ccache.
fn real_nvcc(system: &System, nvcc: &Path) -> Option<PathBuf> {
    let real = system.real_path(nvcc).ok()?;
    let script =
        files::read_text_start(&real, LARGEST_WRAPPER).filter(|text| text.starts_with("#!"));
    let wrapped = script.and_then(|script| {
        let words = script.split([' ', '\t', '\n', '"', '\'']).map(Path::new);
        let programs = words.filter(|word| word.is_absolute() && is_nvcc(word));
        programs
            .flat_map(|word| [system.under_sysroot(word), word.to_owned()])
            .find(|path| path.is_file())
    });
    // Resolve the path only if nvcc itself is a symlink, so that a root such as `/usr/local/cuda`
    // keeps the name that the user knows.
    let resolved = if nvcc.is_symlink() { real } else { nvcc.to_owned() };
    wrapped.or(Some(resolved).filter(|nvcc| is_nvcc(nvcc)))
}
