//! Resolving and downloading NVIDIA's wheels. uv or pip does the work, so the user's index and
//! proxy settings apply.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use cudascout_base::{Error, ErrorKind, Os, Platform, Result, System, Version, files, storage};
use cudascout_engine::{ExactPackage, WheelRecord};
use cudascout_store::disk::{self, Partial};
use cudascout_wheel::normalized;
use toml_edit::{DocumentMut, Item};

use crate::names::METAPACKAGE;
use crate::store::{Manifest, Store};
use crate::{python, trust};

/// The file in a folder of installed wheels that lists the requested components, such as `cublas`,
/// one on each line.
pub const COMPONENTS: &str = "cudascout-components";
const UV_VERSION: &str = "0.13.15";
/// The Python version that wheels are resolved for. No Python imports a toolkit's wheels, so the
/// version is arbitrary. Fixing it gives every user the same files.
const FIXED_PYTHON_VERSION: &str = "--python-version=3.12";

/// pip's settings, each with the environment variable that gives uv the same setting.
const PIP_SETTINGS: [(&str, &str); 6] = [
    ("index-url", "UV_DEFAULT_INDEX"),
    ("extra-index-url", "UV_EXTRA_INDEX_URL"),
    ("trusted-host", "UV_INSECURE_HOST"),
    ("proxy", "ALL_PROXY"),
    ("cert", "SSL_CERT_FILE"),
    ("client-cert", "SSL_CLIENT_CERT"),
];

/// Installs `requirements` into `folder`, and returns the installed wheels. Fails if the
/// `cuda-toolkit` metapackage lacks one of `extras`.
pub fn install(
    system: &System,
    folder: &Path,
    requirements: &[String],
    extras: &[String],
) -> Result<Vec<ExactPackage>> {
    let failure = format!("install {}", requirements.join(" "));
    python::run(python::installer(system, folder)?.args(requirements), &failure)?;
    let (dist_info, version) = metapackage(folder).ok_or_else(|| {
        Error::new(
            ErrorKind::Tool,
            format!("uv or pip did not install {METAPACKAGE} in {}", folder.display()),
        )
    })?;
    // pip and uv only warn about an extra that does not exist.
    let offered = metadata(&dist_info, "Provides-Extra");
    if let Some(unknown) = extras.iter().find(|extra| !offered.contains(extra)) {
        return Err(Error::not_found(format!("the wheels of CUDA {version} have no {unknown}"))
            .with_help(format!("the available components are: {}", offered.join(", "))));
    }
    Ok(dist_infos_in(folder).iter().map(|dist_info| package_of_dist_info(dist_info)).collect())
}

/// Downloads exactly these wheels into the store, and verifies their checksums.
pub fn download(system: &System, store: &Store, wheels: &[ExactPackage]) -> Result<Vec<Manifest>> {
    let staging = store.staging()?;
    let folder = &staging.path().join("wheels");
    install_exactly(system, folder, wheels)?;
    let dist_info_of = |wheel: &ExactPackage| {
        let mut dist_infos = dist_infos_in(folder).into_iter();
        let dist_info = dist_infos.find(|dist_info| {
            normalized(&package_of_dist_info(dist_info).name) == normalized(&wheel.name)
        });
        let absent =
            || Error::new(ErrorKind::Tool, format!("uv or pip did not install {}", wheel.name));
        dist_info.map(|dist_info| folder.join(dist_info)).ok_or_else(absent)
    };
    let dist_infos: Vec<_> = wheels.iter().map(dist_info_of).collect::<Result<_>>()?;
    let lists = Vec::from_iter(dist_infos.iter().map(|dist_info| WheelRecord::read(dist_info)));
    if have_conflicting_files(&lists) {
        return Ok(wheels
            .chunks(1)
            .map(|alone| download(system, store, alone))
            .collect::<Result<Vec<_>>>()?
            .concat());
    }

    let depends = Vec::from_iter(dist_infos.iter().map(|dist_info| requirements_in(dist_info)));
    let all = store.import_folder(folder)?;
    let manifest = |(list, depends): (&WheelRecord, _)| {
        // The scripts in `bin` are left out, because their shebang line names the installer's own
        // Python.
        let files = list.files().filter(|file| !file.path.starts_with("bin/"));
        let files = files
            .filter_map(|file| Some((file.path.to_owned(), all.files.get(file.path)?.clone())));
        Manifest { depends, files: files.collect() }
    };
    Ok(lists.iter().zip(depends).map(manifest).collect())
}

/// Returns whether two wheels have different files at the same path. If they were installed
/// together, one would overwrite the other's file.
fn have_conflicting_files(lists: &[WheelRecord]) -> bool {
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
    let parent = folder.parent().unwrap_or(folder);
    disk::write(&parent.join("wheels.txt"), String::from_iter(wheels.iter().map(line)).as_bytes())?;
    let mut installer = python::installer(system, folder)?;
    // The requirements file is named by a relative path, because uv splits a path at its spaces.
    installer.current_dir(parent).args([
        "--no-deps",
        "-r",
        "wheels.txt",
        "--require-hashes",
        FIXED_PYTHON_VERSION,
    ]);
    let names: Vec<_> = wheels.iter().map(|wheel| wheel.name.as_str()).collect();
    python::run(&mut installer, &format!("install {} with the lock's hashes", names.join(" ")))
}

/// Returns the wheel that a `.dist-info` folder's name describes, with no checksum.
pub fn package_of_dist_info(dist_info: &str) -> ExactPackage {
    ExactPackage::parse(&dist_info.trim_end_matches(".dist-info").replacen('-', " ", 1))
}

/// Returns the toolkit's version, which is that of the `cuda-toolkit` metapackage among `wheels`.
pub fn version_of(wheels: &[ExactPackage]) -> Option<Version> {
    Version::find_in(
        &wheels
            .iter()
            .find(|wheel| normalized(&wheel.name).as_deref() == Some(METAPACKAGE))?
            .version,
    )
}

/// Returns the names of the `.dist-info` folders in `folder`.
pub fn dist_infos_in(folder: &Path) -> Vec<String> {
    files::names(folder, |name| name.ends_with(".dist-info")).unwrap_or_default()
}

/// Returns the values of one field in a wheel's `METADATA`.
fn metadata(dist_info: &Path, field: &str) -> Vec<String> {
    let text = files::read_text(&dist_info.join("METADATA")).unwrap_or_default();
    cudascout_wheel::metadata::values(&text, field)
}

/// Returns the names of the wheels that a wheel depends on, with any extra and on any platform.
fn requirements_in(dist_info: &Path) -> Vec<String> {
    let lines = metadata(dist_info, "Requires-Dist");
    lines.iter().filter_map(|line| cudascout_wheel::Requirement::name_in(line)).collect()
}

/// Returns the `.dist-info` folder of the `cuda-toolkit` metapackage in a layer, and its version.
pub fn metapackage(layer: &Path) -> Option<(PathBuf, Version)> {
    files::versioned(layer, "cuda_toolkit-").into_iter().next()
}

/// Resolves `requirements` for a platform to wheels with checksums, and installs nothing. A
/// constraint limits a wheel's version if the wheel is needed, but does not request it.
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
    let list = Partial::new_in(&storage::tools(system)?);
    disk::write(list.path(), constraints.join("\n").as_bytes())?;
    // uv would download the exact Python version that is named, although any Python can resolve for
    // it.
    if ["python3", "python"].iter().any(|name| system.programs(name).next().is_some()) {
        uv.arg("--no-python-downloads");
    }
    uv.args([FIXED_PYTHON_VERSION, "--constraints", files::name_of(list.path())]);
    let output =
        python::capture(uv.args(["--python-platform", &triple]), &requirements.join("\n"))?;
    let unreadable =
        || Error::new(ErrorKind::Tool, "uv did not name each wheel with its SHA-256 hash");
    let output: DocumentMut = output.parse().map_err(|error| unreadable().caused_by(error))?;
    let packages =
        output.get("packages").and_then(Item::as_array_of_tables).ok_or_else(unreadable)?;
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

/// Returns a `uv pip compile` command. pip cannot resolve for another platform, so if the user has
/// only pip, uv is downloaded and given pip's settings.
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
    let settings = python::capture(python::pip(system)?.args(["config", "list"]), "")?;
    // `pip config` separates the values of a list with a literal `\n`.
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
    // Match pip, which takes the best version from any of its indexes, and trusts the system's
    // certificates.
    uv.args(["--index-strategy=unsafe-best-match", "--system-certs"]);
    Ok(uv)
}

fn with_arguments_to_resolve(mut uv: Command) -> Command {
    uv.args(["pip", "compile", "-", "--quiet", "--format=pylock.toml", "--only-binary=:all:"]);
    uv
}
