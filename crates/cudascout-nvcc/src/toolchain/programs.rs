//! Finding the program of a step as a shell would, with the facts that keep it the same.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use cudascout_action::{Context, Fact, first_on_path};
use cudascout_base::{System, files, storage};

use crate::uncached::Uncached;

/// The fact that a file is as it is now.
pub fn contents(path: &str, context: &Context<'_>) -> Result<Fact, Uncached> {
    Ok(Fact::Contents(path.to_owned(), context.digests.of(path.as_ref())?))
}

/// The digests of the files whose contents the facts state.
pub fn digests_among(facts: &[Fact]) -> Vec<String> {
    let digest = |fact: &Fact| match fact {
        Fact::Contents(_, digest) => Some(digest.to_string()),
        _ => None,
    };
    facts.iter().filter_map(digest).collect()
}

/// Finds a file in the folders that `variable` has for a step, and adds why no other is found.
pub fn find(
    variable: &str,
    name: &str,
    of_step: &System,
    context: &Context<'_>,
    facts: &mut Vec<Fact>,
) -> Option<String> {
    if name.contains('/') {
        return Some(name.to_owned());
    }
    for folder in added_by_nvcc(variable, of_step, context.system) {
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

/// The folders that nvcc puts before the build's own in a variable.
pub fn added_by_nvcc(variable: &str, of_step: &System, of_build: &System) -> Vec<String> {
    let (all, own) = (of_step.entries(variable), of_build.entries(variable));
    let added = all.strip_suffix(&own[..]).unwrap_or(&all);
    added.iter().map(|folder| OsStr::to_string_lossy(folder).into_owned()).collect()
}

pub fn is_script(program: &Path) -> bool {
    let start = files::read_start(program, 4).unwrap_or_default();
    start != b"\x7fELF" && !start.starts_with(b"MZ")
}

/// In a home, `ptxas` may be a generated script that only starts the real one. This gives the link to the
/// real program, if the script is such a one and is unmodified.
pub fn real_program_behind_shim(program: &Path) -> Option<PathBuf> {
    let link = program.with_extension(storage::BEHIND_SCRIPT);
    let target = link.read_link().ok()?;
    let script = storage::script_for(&shlex::try_quote(target.to_str()?).ok()?);
    (files::read_start(program, script.len() as u64 + 1).ok()? == script.as_bytes()).then_some(link)
}
