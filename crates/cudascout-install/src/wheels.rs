//! NVIDIA's wheels. uv or pip does the download, so the user's index and proxy settings apply.

use std::path::{Path, PathBuf};
use std::process::Command;

use cudascout_base::{Error, ErrorKind, Os, Platform, Result, System, Version, files};
use cudascout_engine::ExactPackage;
use cudascout_engine::prelude::*;
use cudascout_store::disk::{self, Partial};
use toml_edit::{DocumentMut, Item};

use crate::python;

/// It ties the wheels of one release together, each behind an extra.
pub const METAPACKAGE: &str = "cuda-toolkit";
const UV_VERSION: &str = "0.13.15";

/// Installs wheels, with their dependencies. It is an error if the metapackage lacks one of `extras`.
pub fn install(
    system: &System,
    layer: &Path,
    requirements: &[String],
    extras: &[String],
) -> Result<Version> {
    let failure = format!("install {}", requirements.join(" "));
    python::run(python::installer(system, layer)?.args(requirements), &failure)?;
    let (record, version) = metapackage(layer).ok_or_else(|| {
        Error::new(
            ErrorKind::Tool,
            format!("the installer put no {METAPACKAGE} in {}", layer.display()),
        )
    })?;
    // The installers only warn of an extra that does not exist.
    let metadata = files::read_text(&record.join("METADATA")).unwrap_or_default();
    let offered: Vec<_> = metadata
        .lines()
        .filter_map(|line| line.strip_prefix("Provides-Extra:"))
        .map(str::trim)
        .collect();
    match extras.iter().find(|extra| !offered.contains(&extra.as_str())) {
        Some(unknown) => {
            Err(Error::not_found(format!("the wheels of CUDA {version} have no {unknown}"))
                .with_help(format!("they have: {}", offered.join(", "))))
        }
        None => Ok(version),
    }
}

/// Installs these very wheels, and checks each hash that is known.
pub fn install_exactly(system: &System, layer: &Path, wheels: &[ExactPackage]) -> Result<()> {
    let line = |wheel: &ExactPackage| {
        let hashes = wheel.sha256.iter().map(|hash| format!(" --hash=sha256:{hash}"));
        format!("{}=={}{}\n", wheel.name, wheel.version, String::from_iter(hashes))
    };
    let list = Partial::within(layer.parent().unwrap_or(layer));
    disk::write(list.path(), String::from_iter(wheels.iter().map(line)).as_bytes())?;
    let has_hashes = wheels.iter().any(|wheel| !wheel.sha256.is_empty());
    let mut installer = python::installer(system, layer)?;
    // uv would split an absolute path at its spaces.
    installer.current_dir(layer.parent().unwrap_or(layer)).args([
        "--no-deps",
        "-r",
        files::name_of(list.path()),
    ]);
    installer.args(has_hashes.then_some("--require-hashes"));
    let names: Vec<_> = wheels.iter().map(|wheel| wheel.name.as_str()).collect();
    let checked = if has_hashes { " with the lock's hashes" } else { "" };
    python::run(&mut installer, &format!("install {}{checked}", names.join(" ")))
}

/// The record of the metapackage in a layer, and its version.
pub fn metapackage(layer: &Path) -> Option<(PathBuf, Version)> {
    files::versioned(layer, "cuda_toolkit-").into_iter().next()
}

/// The wheels that meet some requirements on a platform, with their hashes. Nothing is installed.
pub fn resolve(
    system: &System,
    platform: Platform,
    requirements: &[String],
) -> Result<Vec<ExactPackage>> {
    let triple = match platform.os() {
        Os::Windows => format!("{}-pc-windows-msvc", platform.arch()),
        _ => format!("{}-manylinux_2_28", platform.arch()),
    };
    let mut uv = uv(system)?;
    uv.args(["pip", "compile", "-", "--quiet", "--format=pylock.toml", "--only-binary=:all:"]);
    let answer = python::ask(uv.args(["--python-platform", &triple]), &requirements.join("\n"))?;
    let unreadable =
        || Error::new(ErrorKind::Tool, "uv did not name each wheel with its SHA-256 hash");
    let answer: DocumentMut = answer.parse().map_err(|error| unreadable().caused_by(error))?;
    let packages =
        answer.get("packages").and_then(Item::as_array_of_tables).ok_or_else(unreadable)?;
    let read = |package: &toml_edit::Table| {
        let text = |key| Some(package.get(key)?.as_str()?.to_owned());
        let hash = |wheel: &toml_edit::Value| {
            Some(
                wheel
                    .as_inline_table()?
                    .get("hashes")?
                    .as_inline_table()?
                    .get("sha256")?
                    .as_str()?
                    .to_owned(),
            )
        };
        let sha256 = package.get("wheels")?.as_array()?.iter().map(hash).collect::<Option<_>>()?;
        Some(ExactPackage {
            name: text("name")?,
            version: text("version")?,
            sha256,
            ..ExactPackage::default()
        })
    };
    packages.iter().map(|package| read(package).ok_or_else(unreadable)).collect()
}

/// pip cannot resolve for another platform, so a user of pip gets a uv that asks pip's index.
fn uv(system: &System) -> Result<Command> {
    if let Some(uv) = system.programs("uv").next() {
        return python::command(system, uv);
    }
    let program =
        python::tool(system, "uv", UV_VERSION)?.join("bin").join(system.program_name("uv"));
    let mut uv = python::command(system, program)?;
    let settings = python::ask(python::pip(system)?.args(["config", "list"]), "")?;
    let setting = |name| {
        let mut keys =
            [":env:", "install", "global"].into_iter().map(|section| format!("{section}.{name}="));
        keys.find_map(|key| settings.lines().find_map(|line| line.strip_prefix(&key)))
    };
    for (name, variable) in
        [("index-url", "UV_DEFAULT_INDEX"), ("proxy", "ALL_PROXY"), ("cert", "SSL_CERT_FILE")]
    {
        uv.envs(setting(name).map(|value| (variable, value.trim_matches('\''))));
    }
    Ok(uv)
}
