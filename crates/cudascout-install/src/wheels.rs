//! NVIDIA's wheels. uv or pip does the download, so the user's index and proxy settings apply.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use cudascout_base::{Error, ErrorKind, Os, Platform, Result, System, Version, files, storage};
use cudascout_engine::{ExactPackage, WheelRecord};
use cudascout_store::disk::{self, Partial};
use toml_edit::{DocumentMut, Item};

use crate::names::METAPACKAGE;
use crate::store::{Manifest, Store};
use crate::{python, trust};

/// In a layer of wheels: the components that were asked for, one to a line.
pub const COMPONENTS: &str = "cudascout-components";
const UV_VERSION: &str = "0.13.15";
/// No Python ever imports a toolkit's wheels. With one version for all users, all get the same files.
const FOR_ANY_USER: &str = "--python-version=3.12";

/// pip's settings, and the variable that tells uv the same.
const PIP_SETTINGS: [(&str, &str); 6] = [
    ("index-url", "UV_DEFAULT_INDEX"),
    ("extra-index-url", "UV_EXTRA_INDEX_URL"),
    ("trusted-host", "UV_INSECURE_HOST"),
    ("proxy", "ALL_PROXY"),
    ("cert", "SSL_CERT_FILE"),
    ("client-cert", "SSL_CLIENT_CERT"),
];

/// Installs wheels into a folder, and gives them. It is an error if the metapackage lacks one of `extras`.
pub fn install(
    system: &System,
    folder: &Path,
    requirements: &[String],
    extras: &[String],
) -> Result<Vec<ExactPackage>> {
    let failure = format!("install {}", requirements.join(" "));
    python::run(python::installer(system, folder)?.args(requirements), &failure)?;
    let (record, version) = metapackage(folder).ok_or_else(|| {
        Error::new(
            ErrorKind::Tool,
            format!("the installer put no {METAPACKAGE} in {}", folder.display()),
        )
    })?;
    // The installers only warn of an extra that does not exist.
    let offered = metadata(&record, "Provides-Extra:");
    if let Some(unknown) = extras.iter().find(|extra| !offered.contains(extra)) {
        return Err(Error::not_found(format!("the wheels of CUDA {version} have no {unknown}"))
            .with_help(format!("they have: {}", offered.join(", "))));
    }
    Ok(records_in(folder).iter().map(|record| package_of_record(record)).collect())
}

/// Puts these very wheels into the store, and checks their hashes.
pub fn download(system: &System, store: &Store, wheels: &[ExactPackage]) -> Result<Vec<Manifest>> {
    let staging = store.staging()?;
    let folder = &staging.path().join("wheels");
    install_exactly(system, folder, wheels)?;
    let record_of = |wheel: &ExactPackage| {
        let mut records = records_in(folder).into_iter();
        let record = records
            .find(|record| normalized(&package_of_record(record).name) == normalized(&wheel.name));
        let absent =
            || Error::new(ErrorKind::Tool, format!("the installer did not install {}", wheel.name));
        record.map(|record| folder.join(record)).ok_or_else(absent)
    };
    let records: Vec<_> = wheels.iter().map(record_of).collect::<Result<_>>()?;
    let lists = Vec::from_iter(records.iter().map(|record| WheelRecord::read(record)));
    if have_rival_files(&lists) {
        return Ok(wheels
            .chunks(1)
            .map(|alone| download(system, store, alone))
            .collect::<Result<Vec<_>>>()?
            .concat());
    }

    let depends = Vec::from_iter(records.iter().map(|record| requirements_in(record)));
    let all = store.take_folder(folder)?;
    let manifest = |(list, depends): (&WheelRecord, _)| {
        // A script in `bin` names the installer's own Python.
        let files = list.files().filter(|file| !file.path.starts_with("bin/"));
        let files = files
            .filter_map(|file| Some((file.path.to_owned(), all.files.get(file.path)?.clone())));
        Manifest { depends, files: files.collect() }
    };
    Ok(lists.iter().zip(depends).map(manifest).collect())
}

/// Whether two wheels have different files at one path. Installed together, one would get the other's.
fn have_rival_files(lists: &[WheelRecord]) -> bool {
    let mut first_by_path = HashMap::new();
    lists.iter().enumerate().any(|(wheel, list)| {
        list.files().any(|file| {
            let (first, hash) = *first_by_path.entry(file.path).or_insert((wheel, file.hash));
            first != wheel && (hash != file.hash || hash.is_empty())
        })
    })
}

fn install_exactly(system: &System, folder: &Path, wheels: &[ExactPackage]) -> Result<()> {
    let line = |wheel: &ExactPackage| {
        let hashes = wheel.sha256.iter().map(|hash| format!(" --hash=sha256:{hash}"));
        format!("{}=={}{}\n", wheel.name, wheel.version, String::from_iter(hashes))
    };
    let beside = folder.parent().unwrap_or(folder);
    disk::write(&beside.join("wheels.txt"), String::from_iter(wheels.iter().map(line)).as_bytes())?;
    let mut installer = python::installer(system, folder)?;
    // uv would split an absolute path at its spaces.
    installer.current_dir(beside).args([
        "--no-deps",
        "-r",
        "wheels.txt",
        "--require-hashes",
        FOR_ANY_USER,
    ]);
    let names: Vec<_> = wheels.iter().map(|wheel| wheel.name.as_str()).collect();
    python::run(&mut installer, &format!("install {} with the lock's hashes", names.join(" ")))
}

/// The wheel that a `.dist-info` folder is of, without a hash.
pub fn package_of_record(record: &str) -> ExactPackage {
    ExactPackage::parse(&record.trim_end_matches(".dist-info").replacen('-', " ", 1))
}

/// The toolkit's version, by its metapackage.
pub fn version_of(wheels: &[ExactPackage]) -> Option<Version> {
    Version::within(&wheels.iter().find(|wheel| normalized(&wheel.name) == METAPACKAGE)?.version)
}

pub fn records_in(folder: &Path) -> Vec<String> {
    files::names(folder, |name| name.ends_with(".dist-info")).unwrap_or_default()
}

/// The values of one field of a wheel's metadata.
fn metadata(record: &Path, field: &str) -> Vec<String> {
    let text = files::read_text(&record.join("METADATA")).unwrap_or_default();
    let fields = text.lines().take_while(|line| !line.is_empty());
    fields.filter_map(|line| Some(line.strip_prefix(field)?.trim().to_owned())).collect()
}

/// The names of the wheels that one requires, with any extra and on any platform.
fn requirements_in(record: &Path) -> Vec<String> {
    let is_in_name = |c: &char| c.is_ascii_alphanumeric() || "-_.".contains(*c);
    let name = |requirement: &String| {
        normalized(&String::from_iter(requirement.chars().take_while(is_in_name)))
    };
    metadata(record, "Requires-Dist:").iter().map(name).collect()
}

fn normalized(name: &str) -> String {
    name.to_ascii_lowercase().replace(['_', '.'], "-")
}

/// The record of the metapackage in a layer, and its version.
pub fn metapackage(layer: &Path) -> Option<(PathBuf, Version)> {
    files::versioned(layer, "cuda_toolkit-").into_iter().next()
}

/// The wheels that meet some requirements on a platform, with their hashes. Nothing is installed. A constraint
/// bounds a wheel's version, and does not ask for the wheel.
pub fn resolve(
    system: &System,
    platform: Platform,
    requirements: &[String],
    constraints: &[String],
) -> Result<Vec<ExactPackage>> {
    let triple = match platform.os() {
        Os::Windows => format!("{}-pc-windows-msvc", platform.arch()),
        _ => format!("{}-manylinux_2_28", platform.arch()),
    };
    let mut uv = uv_for_resolving(system)?;
    let list = Partial::within(&storage::tools(system)?);
    disk::write(list.path(), constraints.join("\n").as_bytes())?;
    // uv would download that very Python, although any will do to resolve.
    if ["python3", "python"].iter().any(|name| system.programs(name).next().is_some()) {
        uv.arg("--no-python-downloads");
    }
    uv.args([FOR_ANY_USER, "--constraints", files::name_of(list.path())]);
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
    let is_wanted = |package: &&toml_edit::Table| {
        let name = package.get("name").and_then(Item::as_str).unwrap_or_default().to_owned();
        trust::is_for_toolkit(&ExactPackage { name, ..ExactPackage::default() })
    };
    packages.iter().filter(is_wanted).map(|package| read(package).ok_or_else(unreadable)).collect()
}

/// pip cannot resolve for another platform, so a user of pip gets a uv with pip's settings.
fn uv_for_resolving(system: &System) -> Result<Command> {
    let mut uv = match system.programs("uv").next() {
        Some(uv) => return python::command(system, uv).map(with_arguments_to_resolve),
        None => {
            let folder = python::tool(system, "uv", UV_VERSION)?;
            with_arguments_to_resolve(python::command(
                system,
                folder.join("bin").join(system.program_name("uv")),
            )?)
        }
    };
    let settings = python::ask(python::pip(system)?.args(["config", "list"]), "")?;
    // A list has a value on each line, which `pip config` prints as `\n`.
    let setting = |name| {
        let mut keys =
            [":env:", "install", "global"].into_iter().map(|section| format!("{section}.{name}="));
        let value =
            keys.find_map(|key| settings.lines().find_map(|line| line.strip_prefix(&key)))?;
        Some(value.trim_matches('\'').replace("\\n", " ").trim().to_owned())
    };
    for (name, variable) in PIP_SETTINGS {
        uv.envs(setting(name).map(|value| (variable, value)));
    }
    let links = setting("find-links").map(|list| Vec::from_iter(list.split_whitespace()).join(","));
    uv.envs(links.map(|list| ("UV_FIND_LINKS", list)));
    let is_on =
        |value: String| !["0", "false", "no", "off"].contains(&&*value.to_ascii_lowercase());
    uv.args(setting("no-index").is_some_and(is_on).then_some("--no-index"));
    // pip takes the best version in any of its indexes, and trusts the system's certificates.
    uv.args(["--index-strategy=unsafe-best-match", "--system-certs"]);
    Ok(uv)
}

fn with_arguments_to_resolve(mut uv: Command) -> Command {
    uv.args(["pip", "compile", "-", "--quiet", "--format=pylock.toml", "--only-binary=:all:"]);
    uv
}
