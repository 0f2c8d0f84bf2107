//! conda-forge's packages, by rattler's Python wheel. No conda tool is needed, and no `.condarc` is read.

use std::ffi::OsStr;
use std::path::Path;

use cudascout_base::{Arch, Error, Os, Platform, Result, System, storage, vars};
use cudascout_engine::ExactPackage;
use cudascout_engine::prelude::*;
use cudascout_store::disk::Staging;

use crate::python;

const RATTLER_VERSION: &str = "0.30.0";
const SCRIPT: &str = include_str!("conda.py");

/// What conda calls a platform.
pub fn subdir(platform: Platform) -> &'static str {
    match (platform.os(), platform.arch()) {
        (Os::Windows, Arch::Aarch64) => "win-arm64",
        (Os::Windows, _) => "win-64",
        (_, Arch::Aarch64) => "linux-aarch64",
        _ => "linux-64",
    }
}

/// The packages that meet some specs on a platform, whose driver runs this CUDA major.
pub fn solve(
    system: &System,
    platform: Platform,
    major: u32,
    specs: &[String],
) -> Result<Vec<ExactPackage>> {
    let cache = storage::tools(system)?.join("repodata");
    let arguments = [subdir(platform), &major.to_string()].map(str::to_owned);
    let answer =
        rattler(system, "solve", &cache, arguments.each_ref().map(OsStr::new), &specs.join("\n"));
    let answer = answer.map_err(|error| {
        explain(
            system,
            error,
            &format!("cannot get {} for {} from", specs.join(" "), subdir(platform)),
        )
    })?;
    Ok(answer.lines().map(ExactPackage::parse).collect())
}

/// Installs these very packages, and checks their hashes. The folder will be renamed to `final_path`.
pub fn install(
    system: &System,
    prefix: &Path,
    final_path: &Path,
    packages: &[ExactPackage],
) -> Result<()> {
    // Beside the prefix, so that files are linked from it and not copied. Nothing of it is kept.
    let cache = Staging::within(prefix.parent().unwrap_or(prefix))?;
    let list = String::from_iter(packages.iter().map(|package| format!("{package}\n")));
    let paths = [prefix, final_path].map(Path::as_os_str);
    let outcome = rattler(system, "install", cache.path(), paths, &list);
    outcome.map(drop).map_err(|error| explain(system, error, "cannot install from"))
}

fn rattler(
    system: &System,
    action: &str,
    cache: &Path,
    arguments: [&OsStr; 2],
    input: &str,
) -> Result<String> {
    let mut python = python::interpreter(system)?;
    python.args(["-c", SCRIPT]).arg(python::tool(system, "py-rattler", RATTLER_VERSION)?);
    let channel = system.text_var(vars::CONDA_MIRROR).unwrap_or("conda-forge".to_owned());
    python::ask(python.args([action, &channel]).arg(cache).args(arguments), input)
}

/// A mirror's address may hold a password, so its variable is named in its place.
fn explain(system: &System, error: Error, failure: &str) -> Error {
    match system.text_var(vars::CONDA_MIRROR) {
        Some(_) => error.within(format_args!("{failure} the mirror in {}", vars::CONDA_MIRROR)),
        None => error.within(format_args!("{failure} conda-forge")),
    }
}
