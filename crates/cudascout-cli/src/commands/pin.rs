use std::path::Path;

use cudascout_base::{Requirement, Result};
use cudascout_engine::prelude::*;
use cudascout_engine::{Project, Request};
use cudascout_install::{default_release, is_installable, parse_version};
use serde_json::json;

use crate::json;
use crate::output::Output;
use crate::process::Process;

pub fn run(
    request: &Request,
    version: Option<&str>,
    with: &[String],
    process: &Process,
    output: &Output,
) -> Result<()> {
    let system = request.machine()?;
    let here = || std::env::current_dir().cannot("read", Path::new("."));
    let folder = request.project_folder()?.map_or_else(here, Ok)?;
    let has_file = folder.join(Project::FILE).exists();
    let cuda = match version {
        Some(typed) => Some(tidy(typed)?),
        None if has_file && !Project::read(&folder, &system)?.cuda.is_any() => None,
        None => {
            let request = request.without_project()?;
            let selected = request.find().ok().and_then(|toolkit| toolkit.cuda());
            Some(
                default_release(&request.stated_cuda()?, selected, &process.hardware(&request)?)?
                    .to_string(),
            )
        }
    };
    let with: Vec<_> = with.iter().map(String::as_str).collect();
    let file = cudascout_install::pin(&folder, cuda.as_deref(), &with, &system)?;

    let project = Project::read(&folder, &system)?;
    let cuda = project
        .cuda
        .patch()
        .filter(|_| project.cuda.exact().is_some())
        .map_or(project.cuda.to_string(), |full| full.to_string());
    let need: Vec<_> = project.need.iter().map(|need| need.need_name()).collect();
    if output.is_json {
        return output.json(json!({ "path": json::path(&file)?, "cuda": cuda, "need": need }));
    }
    match is_installable(&project.cuda) {
        true => output
            .note(format_args!("pinned CUDA {cuda}; `cudascout install` locks and installs it")),
        false => {
            output.warn(format_args!("pinned CUDA {cuda}, but no such release can be installed"))
        }
    }
    output.path(&file)
}

/// A version or a range as people type it, in the form that the file should have.
fn tidy(typed: &str) -> Result<String> {
    match parse_version(typed) {
        Ok(version) => Ok(version.to_string()),
        Err(_) => Ok(typed.parse::<Requirement>()?.to_string()),
    }
}
