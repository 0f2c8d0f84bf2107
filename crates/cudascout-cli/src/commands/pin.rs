use std::path::Path;

use cudascout_base::Context;
use cudascout_base::{Requirement, Result, distinct};
use cudascout_catalog::arch;
use cudascout_catalog::compat::RELEASES;
use cudascout_engine::{Need, Project, Request};
use cudascout_install::{
    ProjectEdit, check_release, default_release, is_installable, parse_version,
};
use serde_json::json;

use crate::args::Pin;
use crate::json;
use crate::output::Output;
use crate::process::Process;

pub fn run(request: &Request, pin: &Pin, process: &Process, output: &Output) -> Result<()> {
    let system = request.machine()?;
    let here = || std::env::current_dir().cannot("read", Path::new("."));
    let folder = request.project_folder()?.map_or_else(here, Ok)?;
    let has_file = folder.join(Project::FILE).exists();
    let cuda = match &pin.version {
        Some(typed) => Some(normalize_version(typed)?),
        None if has_file && !Project::read(&folder, &system)?.cuda.is_any() => None,
        None => Some(default_pin(request, process)?),
    };
    let (add, arch) = (Need::parse_list(&pin.with.join(","))?, architectures(&pin.arch)?);
    let file = ProjectEdit { cuda, add, arch, ..ProjectEdit::default() }.write(&folder, &system)?;

    let project = Project::read(&folder, &system)?;
    let cuda =
        project.cuda.exact_with_patch().map_or(project.cuda.to_string(), |full| full.to_string());
    let can_build = |gpu: u32| {
        let allowed = RELEASES
            .iter()
            .filter(|release| project.cuda.allows(Some(release.cuda())) != Some(false));
        allowed
            .map(|release| release.target_for(gpu).is_some())
            .reduce(|one, other| one || other)
            .unwrap_or(true)
    };
    let numbers = project.arch.iter().filter_map(|item| {
        if let arch::Item::Code(code) = item { Some(code.compute.number) } else { None }
    });
    for gpu in distinct(numbers).into_iter().filter(|gpu| !can_build(*gpu)) {
        output.warn(format_args!("CUDA {cuda} cannot build for sm_{gpu}; `cudascout list --available` shows the releases that can"));
    }
    if output.is_json {
        return output.json(
            json!({ "path": json::path(&file)?, "cuda": cuda, "need": project.needs.to_strings() }),
        );
    }
    if matches!(project.current_lock(), Ok(Some(_))) {
        output.note(format_args!("pinned CUDA {cuda}, which the lock file already matches"));
    } else if is_installable(&project.cuda) {
        output.note(format_args!("pinned CUDA {cuda}; `cudascout install` locks and installs it"));
    } else {
        output.warn(format_args!("pinned CUDA {cuda}, but no such release can be installed"));
    }
    output.path(&file)
}

/// Returns the release that `install` would choose outside a project.
pub fn default_pin(request: &Request, process: &Process) -> Result<String> {
    let request = request.without_project()?.without_needs()?;
    let selected = request.find().ok().and_then(|toolkit| toolkit.cuda());
    Ok(default_release(&request.stated_cuda()?, selected, &process.hardware(&request)?)?
        .to_string())
}

/// Validates a version or a range that the user typed, and returns the form to write in the project
/// file.
fn normalize_version(typed: &str) -> Result<String> {
    let text = match parse_version(typed) {
        Ok(version) => version.to_string(),
        Err(_) => typed.parse::<Requirement>()?.to_string(),
    };
    check_release(&text.parse()?).map(|()| text)
}

/// Validates `--arch`, and returns its items as they were typed, or `None` if it was not given.
fn architectures(lists: &[String]) -> Result<Option<Vec<String>>> {
    if lists.is_empty() {
        return Ok(None);
    }
    let list = lists.join(",");
    arch::parse(&list).map_err(|error| error.prefixed_with("--arch"))?;
    let items = list.split([',', ';']).map(str::trim).filter(|item| !item.is_empty());
    Ok(Some(items.map(str::to_owned).collect()))
}
