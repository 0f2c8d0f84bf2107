//! Writes a bundle's files to a folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use cudascout_base::Context;
use cudascout_base::{Error, ErrorKind, Os, Result, distinct, files, storage};
use cudascout_binary::{Binary, fatbin};
use cudascout_inspect::{BUNDLE_RECORD, GpuNeeds, SystemNeeds};
use cudascout_store::disk;

use crate::contents::{Contents, Library};
use crate::licences;
use crate::plug_ins::PlugIn;
use crate::record::{GpuRecord, LibraryRecord, Record};
use crate::relink::{relink, trailing_data_warning};

const RPATH: &str = "$ORIGIN/../lib";

/// Writes the bundle to `folder`, and returns the contents of its `bundle.json`.
pub fn all(contents: &mut Contents, folder: &Path) -> Result<Record> {
    let (mut programs, mut libraries, mut links) = (Vec::new(), Vec::new(), Vec::new());
    for program in &contents.programs {
        let path = format!("bin/{}", files::name_of(&program.source));
        copy(&program.source, &files::join(folder, &path), true)?;
        if contents.platform.os() == Os::Linux && !contents.libraries.is_empty() {
            let copy = files::join(folder, &path);
            let warning = point_at_bundle(&program.source, &copy, &program.must_link, contents)?;
            contents.warnings.extend(warning);
        }
        programs.push(path);
    }
    for (name, Library { source, entry, found, aliases }) in &contents.libraries {
        let path = format!("{}/{name}", contents.library_folder());
        let file = files::join(folder, &path);
        copy(source, &file, true)?;
        if entry.is_none() && contents.platform.os() == Os::Linux {
            let warning = point_at_bundle(source, &file, &[], contents)?;
            contents.warnings.extend(warning);
        }
        let bytes = file.metadata().cannot("read", &file)?.len();
        for alias in aliases.iter().map(|alias| format!("lib/{alias}")) {
            link(name, &files::join(folder, &alias))?;
            links.push(alias);
        }
        let redistributable = entry.map(licences::is_redistributable);
        if redistributable == Some(false) {
            contents.warnings.push(format!("CUDA's licence does not list {name} as redistributable; read its terms before you distribute it"));
        }
        let component = entry.map(|entry| entry.component.name.to_owned());
        let version =
            found.as_ref().and_then(|found| found.version()).map(|version| version.to_string());
        libraries.push(LibraryRecord { path, component, version, bytes, redistributable });
    }
    let texts = licence_texts(contents);
    for (path, text) in &texts {
        copy(text, &files::join(folder, path), false)?;
    }

    for plug_in in &contents.plug_ins {
        links.extend(link_plug_in(plug_in, contents, folder)?);
    }

    let gpus = gpu_needs(contents);
    let programs_and_libraries = programs.iter().chain(libraries.iter().map(|it| &it.path));
    let binaries = Vec::from_iter(programs_and_libraries.map(|path| files::join(folder, path)));
    let system = SystemNeeds::of(binaries.iter().map(PathBuf::as_path));
    let files = disk::walk(folder).into_iter().filter(|(_, file)| file.is_file());
    let record = Record {
        schema: 1,
        platform: contents.platform.to_string(),
        cuda: contents.major.map(|major| major.to_string()),
        bytes: files.map(|(_, file)| file.len()).sum(),
        driver: gpus.driver.map(|driver| driver.to_string()),
        gpus: gpus.complete.iter().map(GpuRecord::from).collect(),
        partial_gpus: gpus.partial.iter().map(GpuRecord::from).collect(),
        glibc: system.glibc.map(|glibc| glibc.to_string()),
        libstdcxx: system.libstdcxx(),
        system_libraries: contents.others.iter().cloned().collect(),
        programs: distinct(programs),
        libraries,
        links,
        license_digests: texts
            .keys()
            .filter_map(|path| Some((path.clone(), licences::digest(&files::join(folder, path))?)))
            .collect(),
        licenses: texts.into_keys().collect(),
    };
    let text = format!("{:#}\n", serde_json::json!(record));
    disk::write(&folder.join(BUNDLE_RECORD), text.as_bytes()).map(|()| record)
}

fn gpu_needs(contents: &Contents) -> GpuNeeds {
    let code_of = |path| (path, fatbin::Contents::with_embedded_images(path));
    let files = Vec::from_iter(contents.users_files().map(code_of));
    let libraries = contents.libraries.values().filter_map(|library| library.found.as_ref());
    GpuNeeds::of(&files, contents.major, &Vec::from_iter(libraries))
}

/// Makes a plug-in appear at the same place, relative to the file that opens it, as it had before.
/// Returns the link's path in the bundle, unless the library is at that path already.
fn link_plug_in(plug_in: &PlugIn, contents: &Contents, folder: &Path) -> Result<Option<String>> {
    let host_folder = if plug_in.is_beside_program { "bin" } else { contents.library_folder() };
    let path = format!("{host_folder}/{}", plug_in.relative_path);
    let alias = files::join(folder, &path);
    if alias.symlink_metadata().is_ok() {
        return Ok(None);
    }
    disk::create_folder(alias.parent().unwrap_or(folder))?;
    let to_root = "../".repeat(path.matches('/').count());
    let target = format!("{to_root}{}/{}", contents.library_folder(), plug_in.library);
    // A Windows bundle gets a copy, since a symlink may not survive the transfer to Windows.
    if contents.platform.os() == Os::Windows {
        copy(&alias.with_file_name(target), &alias, true)?;
    } else {
        link(&target, &alias)?;
    }
    Ok(Some(path))
}

/// Returns the licence files to copy, keyed by their path in the bundle. Adds a warning for each
/// component that has none.
fn licence_texts(contents: &mut Contents) -> BTreeMap<String, PathBuf> {
    let mut by_component = BTreeMap::<_, Vec<_>>::new();
    let shared = contents
        .libraries
        .values()
        .filter_map(|library| Some((library.entry?, &*library.source, library.found.as_ref())));
    let runtime =
        contents.static_runtime.iter().map(|found| (found.entry(), found.path(), Some(found)));
    for (entry, source, found) in shared.chain(runtime) {
        let texts = by_component.entry(entry.component.name).or_default();
        if texts.is_empty() {
            *texts = licences::texts(entry.component.name, source, found);
        }
    }
    let mut all = BTreeMap::new();
    for (component, texts) in by_component {
        if texts.is_empty() {
            contents.warnings.push(format!(
                "no licence was found with {component}; include NVIDIA's licence when you distribute the bundle: https://docs.nvidia.com/cuda/eula/"
            ));
        }
        all.extend(
            texts
                .into_iter()
                .map(|text| (format!("licenses/{component}/{}", files::name_of(&text)), text)),
        );
    }
    all
}

/// Puts the bundle's `lib` folder first in the rpath of `copy`, and makes it link `must_link`.
/// Other rpath entries are kept, unless they lead to CUDA. Returns a warning if the file has data
/// after its ELF image.
fn point_at_bundle(
    source: &Path,
    copy: &Path,
    must_link: &[String],
    contents: &Contents,
) -> Result<Option<String>> {
    let refuse =
        |defect| Error::new(ErrorKind::Unsupported, format!("{} {defect}", source.display()));
    let read = |binary: Binary| Ok((binary.links()?, binary.is_program()?));
    let (links, is_program) = Binary::open(copy).and_then(read).map_err(refuse)?;
    let leads_to_cuda = |folder: &Path| {
        let holds = |name: &String| folder.is_absolute() && folder.join(name).exists();
        storage::home_containing(folder).is_some()
            || folder.ends_with("stubs")
            || contents.libraries.keys().any(holds)
    };
    let old = links.runpath.as_deref().or(links.rpath.as_deref()).unwrap_or_default().split(':');
    let kept =
        old.filter(|folder| !["", RPATH].contains(folder) && !leads_to_cuda(Path::new(folder)));
    let rpath = [RPATH].into_iter().chain(kept).collect::<Vec<_>>().join(":");
    let added: Vec<_> = must_link.iter().filter(|name| !links.needed.contains(name)).collect();
    let is_up_to_date =
        links.runpath.is_none() && links.rpath.as_ref() == Some(&rpath) && added.is_empty();
    // A library with no rpath of its own uses the program's, and a static program loads nothing.
    let has_no_rpath = links.runpath.is_none() && links.rpath.is_none();
    if is_up_to_date || has_no_rpath && (links.needed.is_empty() || !is_program) {
        return Ok(None);
    }
    let has_trailing_data = relink(copy, &rpath, &added).map_err(refuse)?;
    Ok(has_trailing_data.then(|| trailing_data_warning(files::name_of(source))))
}

/// Copies a file with a fresh mode, because the source may be read-only, as in the Nix store.
fn copy(source: &Path, target: &Path, is_code: bool) -> Result<()> {
    disk::create_folder(target.parent().unwrap_or(target))?;
    let mut options = fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, if is_code { 0o755 } else { 0o644 });
    #[cfg(not(unix))]
    let _ = is_code;
    let mut new = options.write(true).create_new(true).open(target).cannot("write", target)?;
    std::io::copy(&mut files::open(source).cannot("read", source)?, &mut new)
        .cannot("copy", source)
        .map(drop)
}

/// Links `alias` to `name`. On Windows this is a hard link, because symlinks may not be permitted.
fn link(name: &str, alias: &Path) -> Result<()> {
    disk::link(&if cfg!(unix) { name.into() } else { alias.with_file_name(name) }, alias)
}
