//! Finds a step's program as a shell would, and records the conditions under which the same program
//! is found again.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use cudascout_action::{Fact, FactContext, first_on_path};
use cudascout_base::{System, files, storage};

use crate::uncached::Uncached;

/// Returns the fact that the file at `path` has its current checksum.
pub fn contents(path: &str, context: &FactContext<'_>) -> Result<Fact, Uncached> {
    Ok(Fact::Contents(path.to_owned(), context.digests.of(path.as_ref())?))
}

/// Returns the checksums from all the `Fact::Contents` among `facts`.
pub fn digests_among(facts: &[Fact]) -> Vec<String> {
    let digest = |fact: &Fact| match fact {
        Fact::Contents(_, digest) => Some(digest.to_string()),
        _ => None,
    };
    facts.iter().filter_map(digest).collect()
}

/// Finds `name` in the folders that `variable` (such as `PATH`) lists in a step's environment. Adds
/// to `facts` the conditions under which the search gives the same file again.
pub fn find(
    variable: &str,
    name: &str,
    step_env: &System,
    context: &FactContext<'_>,
    facts: &mut Vec<Fact>,
) -> Option<String> {
    if name.contains('/') {
        return Some(name.to_owned());
    }
    for folder in added_by_nvcc(variable, step_env, context.system) {
        let path = Path::new(&folder).join(name);
        if path.exists() {
            return path.into_os_string().into_string().ok();
        }
        facts.push(Fact::Absent(path.display().to_string()));
    }
    let found = first_on_path(context.system, variable, name);
    let found = found.map(|path| path.display().to_string());
    facts.push(Fact::OnPath { variable: variable.into(), name: name.into(), found: found.clone() });
    found
}

/// Returns the folders that nvcc prepends to `variable` (such as `PATH`) for its steps.
pub fn added_by_nvcc(variable: &str, step_env: &System, build_env: &System) -> Vec<String> {
    let (all, inherited) = (step_env.entries(variable), build_env.entries(variable));
    let added = all.strip_suffix(&inherited[..]).unwrap_or(&all);
    added.iter().map(|folder| OsStr::to_string_lossy(folder).into_owned()).collect()
}

pub fn is_script(program: &Path) -> bool {
    let start = files::read_start(program, 4).unwrap_or_default();
    start != b"\x7fELF" && !start.starts_with(b"MZ")
}

/// If `program` is an unmodified wrapper script that cudascout generated, as `ptxas` may be,
/// returns the symlink beside it that points to the real program.
pub fn real_program_behind_shim(program: &Path) -> Option<PathBuf> {
    let link = program.with_extension(storage::REAL_PROGRAM_EXTENSION);
    let target = link.read_link().ok()?;
    let script = storage::script_for(&shlex::try_quote(target.to_str()?).ok()?);
    (files::read_start(program, script.len() as u64 + 1).ok()? == script.as_bytes()).then_some(link)
}
