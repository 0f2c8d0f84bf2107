//! Companions: libraries that another library opens by name on first use, so that its headers do
//! not list them. NVRTC's builtins and cuDNN's sub-libraries are companions.

use std::path::{Path, PathBuf};

use cudascout_base::{Os, Version, files};
use cudascout_catalog::{self as catalog, Entry, LibraryName, Numbering};

use crate::format::Binary;

/// Returns one file for each companion of `library`, with the same major version as `library`.
///
/// They are looked for in the library's folder. If that has none and `library` is a symlink, they
/// are looked for in the folder of its target.
pub fn find_installed(library: &Path, entry: Entry, os: Os) -> Vec<PathBuf> {
    let Some(prefix) = entry.companions else { return Vec::new() };
    let real = files::real_or_same(library);
    let main = [&real, library].into_iter().find_map(|path| entry.parse(files::name_of(path), os));
    let folders = [library, &real].into_iter().filter_map(Path::parent);
    let mut found = folders.map(|folder| in_folder(folder, prefix, main, os));
    found.find(|companions| !companions.is_empty()).unwrap_or_default()
}

/// Returns the paths of the companions that `library` will open, including the paths where the
/// missing ones would be.
pub fn expected_paths(library: &Path, entry: Entry, os: Os) -> Vec<PathBuf> {
    let main_name = files::name_of(library);
    let (Some(prefix), Some(main)) = (entry.companions, entry.parse(main_name, os)) else {
        return Vec::new();
    };
    let mut paths = find_installed(library, entry, os);
    let mut sets = entry.group().map(|group| group.complete_sets()).unwrap_or_default();
    // cuDNN 8 names its sub-libraries differently from cuDNN 9, and its set is listed last.
    let is_cudnn_8_or_older = main.version.is_some_and(|version| version.major() <= 8);
    let members = if is_cudnn_8_or_older { sets.pop() } else { sets.into_iter().next() };
    for member in
        members.unwrap_or_default().into_iter().filter(|member| member.name.starts_with(prefix))
    {
        if main.version.is_none()
            || paths.iter().any(|path| member.parse(files::name_of(path), os).is_some())
        {
            continue;
        }
        let name = match member.numbering {
            Numbering::Release => name_from_strings(library, member, os),
            _ => Some(main_name.replacen(entry.name, member.name, 1)),
        };
        paths.extend(name.map(|name| library.with_file_name(name)));
    }
    paths
}

/// Returns the companion's versioned file name, as found among the strings in `library`.
///
/// The name of NVRTC's builtins has NVRTC's minor version, which NVRTC's own file name may lack.
fn name_from_strings(library: &Path, companion: Entry, os: Os) -> Option<String> {
    let words = Binary::open(library).ok()?.words_with(companion.name);
    let mut names = words.iter().map(|word| word.trim_end_matches('.'));
    names
        .find(|name| companion.parse(name, os).is_some_and(|name| name.version.is_some()))
        .map(str::to_owned)
}

/// Returns the best file in `folder` for each library whose stem starts with `prefix`. `main` is
/// the parsed name of the library that opens them.
fn in_folder(folder: &Path, prefix: &str, main: Option<LibraryName>, os: Os) -> Vec<PathBuf> {
    let main_version = main.and_then(|main| main.full_version());
    let main_major = main.and_then(|main| main.version).map(|version| version.major());

    let read = |name: &str| stem_and_version(name, os).filter(|(stem, _)| stem.starts_with(prefix));
    let names = files::names(folder, |name| read(name).is_some()).unwrap_or_default();
    let mut companions: Vec<_> = (names.iter().filter_map(|name| Some((read(name)?, name))))
        .filter(|((_, version), _)| main_major.is_none_or(|major| major == version.major()))
        .collect();
    // A folder may hold the builtins of several releases, and NVRTC needs those of its own release.
    companions.sort_by_key(|((stem, version), _)| {
        let is_another_release =
            main_version.is_some_and(|version_of_main| !version_of_main.agrees_with(version));
        (stem.clone(), is_another_release, version.numbers().len(), std::cmp::Reverse(*version))
    });
    companions.dedup_by(|((later, _), _), ((first, _), _)| later == first);
    companions.into_iter().map(|(_, name)| folder.join(name)).collect()
}

/// Splits a library's file name into stem and version, even if the catalog does not list it.
fn stem_and_version(name: &str, os: Os) -> Option<(String, Version)> {
    let (stem, version) = match os {
        Os::Linux => {
            let (stem, version) = name.strip_prefix("lib")?.split_once(".so.")?;
            (stem, Version::parse_exact(version)?)
        }
        _ => {
            let (stem, suffix) = name.strip_suffix(".dll")?.split_at(name.find("64_")?);
            (stem, catalog::dll_version(suffix)??)
        }
    };
    // `libnvrtc-builtins.alt.so` belongs to another build of NVRTC.
    (!stem.contains('.')).then(|| (stem.to_owned(), version))
}
