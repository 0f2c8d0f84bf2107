//! `attach` and `detach`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cudascout_base::{Error, Result, System, distinct, files};
use cudascout_engine::{Options, Request, VenvSettings, is_conda_environment};
use cudascout_env::Environment;
use cudascout_install::{Attachment, Preload, SetAside, StartupConfig};
use serde_json::json;

use crate::args::AssumedHardware;
use crate::json;
use crate::output::Output;
use crate::process::Process;

pub fn attach(request: &Request, process: &Process, output: &Output) -> Result<()> {
    let (prefix, attachment) = environment_of(request)?;
    // A locked toolkit uses an environment's wheels only if the request names the environment.
    let request = request.clone().python(&prefix);
    let toolkit = request.find()?;
    let mut environment = Environment::new(&toolkit)?;
    if let Some(project) = toolkit.project() {
        environment = environment.touch_sources_if_toolkit_changed(&project.folder);
    }
    environment.notes().iter().for_each(|note| output.note(note));
    environment.warnings().iter().for_each(|warning| output.warn(warning));

    // Python in a notebook will not have this shell's `LD_LIBRARY_PATH`, so work out the preloads
    // without it.
    let without_library_path =
        request.clone().system(request.machine()?.without_var("LD_LIBRARY_PATH"));
    let preloads = cudascout_doctor::preloads(
        &process.examine(&without_library_path, &AssumedHardware { gpu: None, driver: None })?,
    );
    let options = toolkit.stated_options();
    let setup = StartupConfig {
        variables: environment.vars().filter_map(|(name, value)| Some((name, value?))).collect(),
        preloads: &preloads,
        command: command_that_attaches(options, process, toolkit.system()),
        project: options.project.as_deref(),
    };
    for file in attachment.write(&setup, toolkit.system())? {
        output.note(format_args!("you have edited {}, so it stays as it is", file.display()));
    }

    if output.is_json {
        let describe = |preload: &Preload| {
            Ok(json!({ "module": preload.module, "libraries": json::paths(&preload.libraries)? }))
        };
        return output.json(json!({
            "path": json::path(&attachment.hook())?,
            "home": json::path(environment.home().path())?,
            "preloads": preloads.iter().map(describe).collect::<Result<Vec<_>>>()?,
        }));
    }
    for Preload { module, libraries } in &preloads {
        let names = distinct(libraries.iter().map(|library| files::name_of(library)));
        output.note(format_args!("`import {module}` will load {}", names.join(", ")));
    }
    let release = toolkit.cuda().map(|release| format!(" {release}")).unwrap_or_default();
    output.note(format_args!(
        "the Python of {} now sees CUDA{release}; `cudascout detach` undoes that",
        prefix.display()
    ));
    output.path(&attachment.hook())
}

pub fn detach(request: &Request, output: &Output) -> Result<()> {
    let ((prefix, attachment), mut set_aside) =
        (environment_of(request)?, SetAside::new(&request.machine()?)?);
    let was_attached = attachment.remove(&mut set_aside)?;
    if output.is_json {
        let set_aside = set_aside.folder().map(json::path).transpose()?;
        return output.json(json!({ "path": json::path(&attachment.hook())?, "was_attached": was_attached, "set_aside": set_aside }));
    }
    if let Some(folder) = set_aside.folder() {
        output.note(format_args!(
            "the files that you had edited or added are now in {}",
            folder.display()
        ));
    }
    let prefix = prefix.display();
    output.note(if was_attached {
        format!("removed what `cudascout attach` had added to {prefix}")
    } else {
        format!("nothing to undo: `cudascout attach` has not been run on {prefix}")
    });
    Ok(())
}

/// Returns the Python environment that the user has activated or named. A Python that is merely on
/// `PATH` is not accepted, because it may be the system's.
fn environment_of(request: &Request) -> Result<(PathBuf, Attachment)> {
    let survey = request.survey()?;
    let is_chosen = |prefix: &&Path| {
        survey.options().python.is_some()
            || VenvSettings::exist_in(prefix)
            || is_conda_environment(prefix)
    };
    let found = survey.python_prefix().filter(is_chosen).and_then(|prefix| {
        let site = survey.site_packages().into_iter().find(|site| site.starts_with(prefix))?;
        Some((prefix.to_owned(), Attachment::in_site(&site)))
    });
    found.ok_or_else(|| {
        Error::not_found("no Python environment is active")
            .with_help("activate one, or name it, as in `--python .venv`".to_owned())
    })
}

/// Returns a command line that repeats this `attach` from any folder.
fn command_that_attaches(options: &Options, process: &Process, system: &System) -> Vec<OsString> {
    let no_project = options.project.is_none().then(|| "--no-project".into());
    process
        .program
        .iter()
        .cloned()
        .chain(["attach".into()])
        .chain(options.flags(system))
        .chain(no_project)
        .collect()
}
