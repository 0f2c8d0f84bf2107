//! Solving and downloading conda-forge's packages with the Python wheel of rattler, a conda
//! library. No conda tool is needed, and no `.condarc` is read.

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

/// What `conda.py` reports about a package that it has unpacked.
#[derive(Deserialize)]
struct UnpackedPackage {
    depends: Vec<String>,
    /// For each file that embeds its install prefix: the placeholder for that prefix, and whether
    /// the file is text.
    placeholders: BTreeMap<String, (String, bool)>,
}

/// Returns conda's name for a platform, such as `linux-64`.
pub fn subdir(platform: Platform) -> &'static str {
    match (platform.os(), platform.arch()) {
        (Os::Windows, Arch::Aarch64) => "win-arm64",
        (Os::Windows, _) => "win-64",
        (_, Arch::Aarch64) => "linux-aarch64",
        _ => "linux-64",
    }
}

/// Returns the conda packages that satisfy `specs` on `platform`, with a driver for CUDA `major`. A
/// constraint limits a package's version if the package is needed, but does not request it.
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
    let output = python::capture(rattler.args([subdir(platform), &major.to_string()]), &input);
    let output = output.map_err(|error| {
        with_channel(
            system,
            error,
            &format!("cannot get {} for {} from", specs.join(" "), subdir(platform)),
        )
    })?;
    Ok(output.lines().map(ExactPackage::parse).collect())
}

/// Downloads exactly these packages into the store, and verifies their checksums.
pub fn download(
    system: &System,
    store: &Store,
    packages: &[ExactPackage],
) -> Result<Vec<Manifest>> {
    let staging = store.staging()?;
    let unpacked = staging.path().join("packages");
    let list = String::from_iter(packages.iter().map(|package| format!("{package}\n")));
    let mut rattler = rattler(system, "download", &staging.path().join("cache"))?;
    // rattler prints both its progress bars and its errors to standard error, so on a terminal that
    // stream is not captured.
    let run = if io::stderr().is_terminal() { python::capture_stdout } else { python::capture };
    let output = run(rattler.arg(&unpacked).arg(staging.path().join("prefix")), &list)
        .map_err(|error| with_channel(system, error, "cannot install from"))?;
    let described: Vec<UnpackedPackage> = serde_json::from_str(&output).map_err(|error| {
        Error::new(ErrorKind::Tool, "rattler did not describe its packages").caused_by(error)
    })?;

    let take = |(number, UnpackedPackage { depends, placeholders }): (usize, UnpackedPackage)| {
        let mut manifest =
            Manifest { depends, ..store.import_folder(&unpacked.join(number.to_string()))? };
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

/// Adds the channel's name to an error. A mirror's URL may contain a password, so the message names
/// its variable instead.
fn with_channel(system: &System, error: Error, failure: &str) -> Error {
    match system.text_var(vars::CONDA_MIRROR) {
        Some(_) => {
            error.prefixed_with(format_args!("{failure} the mirror in {}", vars::CONDA_MIRROR))
        }
        None => error.prefixed_with(format_args!("{failure} conda-forge")),
    }
}
