//! conda-forge's packages, by rattler's Python wheel. No conda tool is needed, and no `.condarc` is read.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::Command;

use cudascout_base::{Arch, Error, ErrorKind, Os, Platform, Result, System, storage, vars};
use cudascout_engine::ExactPackage;
use serde::Deserialize;

use crate::python;
use crate::store::{Content, Manifest, Store};

const RATTLER_VERSION: &str = "0.30.0";
const SCRIPT: &str = include_str!("conda.py");

/// What the script says of a package that it has unpacked.
#[derive(Deserialize)]
struct Described {
    depends: Vec<String>,
    /// By path: the text that stands for the folder of installation, and whether the file is text.
    placeholders: BTreeMap<String, (String, bool)>,
}

/// What conda calls a platform.
pub fn subdir(platform: Platform) -> &'static str {
    match (platform.os(), platform.arch()) {
        (Os::Windows, Arch::Aarch64) => "win-arm64",
        (Os::Windows, _) => "win-64",
        (_, Arch::Aarch64) => "linux-aarch64",
        _ => "linux-64",
    }
}

/// The packages that meet some specs on a platform, whose driver runs this CUDA major. A constraint bounds a
/// package's version, and does not ask for the package.
pub fn solve(
    system: &System,
    platform: Platform,
    major: u32,
    specs: &[String],
    constraints: &[String],
) -> Result<Vec<ExactPackage>> {
    let cache = storage::tools(system)?.join("repodata");
    let constraints = constraints.iter().map(|spec| format!("only {spec}"));
    let input = Vec::from_iter(specs.iter().cloned().chain(constraints)).join("\n");
    let mut rattler = rattler(system, "solve", &cache)?;
    let answer = python::ask(rattler.args([subdir(platform), &major.to_string()]), &input);
    let answer = answer.map_err(|error| {
        explain(
            system,
            error,
            &format!("cannot get {} for {} from", specs.join(" "), subdir(platform)),
        )
    })?;
    Ok(answer.lines().map(ExactPackage::parse).collect())
}

/// Puts these very packages into the store, and checks their hashes.
pub fn download(
    system: &System,
    store: &Store,
    packages: &[ExactPackage],
) -> Result<Vec<Manifest>> {
    let staging = store.staging()?;
    let unpacked = staging.path().join("packages");
    let list = String::from_iter(packages.iter().map(|package| format!("{package}\n")));
    let mut rattler = rattler(system, "download", &staging.path().join("cache"))?;
    // rattler draws its progress on standard error, where it also says what went wrong.
    let ask = if io::stderr().is_terminal() { python::ask_showing_stderr } else { python::ask };
    let answer = ask(rattler.arg(&unpacked).arg(staging.path().join("prefix")), &list)
        .map_err(|error| explain(system, error, "cannot install from"))?;
    let described: Vec<Described> = serde_json::from_str(&answer).map_err(|error| {
        Error::new(ErrorKind::Tool, "rattler did not describe its packages").caused_by(error)
    })?;

    let take = |(number, Described { depends, placeholders }): (usize, Described)| {
        let mut manifest =
            Manifest { depends, ..store.take_folder(&unpacked.join(number.to_string()))? };
        for (name, (placeholder, is_text)) in placeholders {
            if let Some(Content::File(file)) = manifest.files.get_mut(&name) {
                (file.placeholder, file.is_text) = (Some(placeholder), is_text);
            }
        }
        Ok(manifest)
    };
    described.into_iter().enumerate().map(take).collect()
}

fn rattler(system: &System, action: &str, cache: &Path) -> Result<Command> {
    let mut python = python::interpreter(system)?;
    python.args(["-c", SCRIPT]).arg(python::tool(system, "py-rattler", RATTLER_VERSION)?);
    let channel = system.text_var(vars::CONDA_MIRROR).unwrap_or("conda-forge".to_owned());
    python.args([action, &channel]).arg(cache);
    Ok(python)
}

/// A mirror's address may hold a password, so its variable is named in its place.
fn explain(system: &System, error: Error, failure: &str) -> Error {
    match system.text_var(vars::CONDA_MIRROR) {
        Some(_) => error.within(format_args!("{failure} the mirror in {}", vars::CONDA_MIRROR)),
        None => error.within(format_args!("{failure} conda-forge")),
    }
}
