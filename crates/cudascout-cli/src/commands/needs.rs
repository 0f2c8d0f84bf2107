//! `add`, `remove`, `lock` and `update`, which change a project's components and its lock file.

use std::path::{Path, PathBuf};

use cudascout_base::{Error, Result, files, vars};
use cudascout_engine::{Lock, Need, Options, Project, Request};
use cudascout_install::{Install, LockMode, ProjectEdit, Update, no_project};
use cudascout_store::disk;

use super::install::Installer;
use super::pin;
use crate::output::Output;
use crate::process::Process;

/// Adds components to the project. Outside a project, creates one in the current folder.
pub fn add(request: &Request, needs: &[String], process: &Process, output: &Output) -> Result<()> {
    let add_to = |request: &Request| {
        change(request, process, output, |install| install.with = needs.to_vec())
    };
    if request.project_folder()?.is_some() {
        return add_to(request);
    }
    let (system, here) = (request.machine()?, files::absolute(Path::new(".")));
    if here.join(Project::FILE).exists() {
        return Err(Error::invalid(format!(
            "the {} here is being ignored; to change it, add `--project .`",
            Project::FILE
        )));
    }
    let cuda = Some(pin::default_pin(request, process)?);
    let file = ProjectEdit { cuda, ..ProjectEdit::default() }.write(&here, &system)?;
    let options = Options { need: Vec::new(), ..request.survey()?.options() };
    let added =
        add_to(&Request::overriding_variables(options, system.with_var(vars::PROJECT, &here)));
    if added.is_err() && !here.join(Lock::FILE).exists() {
        disk::remove(&file)?;
    }
    added
}

pub fn outside_a_project() -> Error {
    Error::invalid("`add` changes a project, so it cannot be used with `--no-project`")
        .with_help("to add components outside a project, use `cudascout install --with`".to_owned())
}

pub fn remove(
    request: &Request,
    names: &[String],
    process: &Process,
    output: &Output,
) -> Result<()> {
    project_folder(request, "`remove`")?;
    let without = Need::parse_list(&names.join(" "))?;
    change(request, process, output, |install| install.without = without)
}

pub fn update(
    request: &Request,
    names: &[String],
    process: &Process,
    output: &Output,
) -> Result<()> {
    project_folder(request, "`update`")?;
    let needs = Need::parse_list(&names.join(" "))?;
    if let Some(need) = needs.iter().find(|need| !need.versions.is_any()) {
        return Err(Error::invalid("`update` takes names without versions")
            .with_help(format!("to ask for a version: cudascout add '{need}'")));
    }
    let update = if needs.is_empty() { Update::Everything } else { Update::Only(needs) };
    change(request, process, output, |install| install.update = update)
}

pub fn lock(request: &Request, process: &Process, output: &Output) -> Result<()> {
    let installer = Installer::new(request, process, output);
    installer.show_plan(
        &installer.with(|install| Install { lock_mode: LockMode::Complete, ..install }.lock())?,
        false,
    )
}

pub fn check_lock(request: &Request, output: &Output) -> Result<()> {
    let file = cudascout_install::check_lock(request)?;
    if output.is_json {
        return output.path_result(&file);
    }
    output.note(format_args!("{} is up to date", file.display()));
    Ok(())
}

/// Runs a project install with the changes that `configure` makes, and prints the result.
fn change(
    request: &Request,
    process: &Process,
    output: &Output,
    configure: impl FnOnce(&mut Install<'_>),
) -> Result<()> {
    let installer = Installer::new(request, process, output);
    let installed = installer.with(|mut install| {
        configure(&mut install);
        install.run_for_project()
    })?;
    installer.show(&installed, None)
}

fn project_folder(request: &Request, command: &str) -> Result<PathBuf> {
    request.project_folder()?.ok_or_else(|| no_project(command))
}
