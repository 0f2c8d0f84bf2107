//! Libraries that another opens by name on first use, and that none of its headers list.

use std::path::{Path, PathBuf};

use cudascout_base::{Os, Version, files};
use cudascout_catalog::{self as catalog, Entry, LibraryName, Numbering};

use crate::format::Binary;

/// The companions of `library`, one file for each and of its own generation: from its folder, or
/// if it is a lone link, from the folder that it leads to.
pub fn beside(library: &Path, entry: Entry, os: Os) -> Vec<PathBuf> {
    let Some(prefix) = entry.companions else { return Vec::new() };
    let real = files::real_or_same(library);
    let own = [&real, library].into_iter().find_map(|path| entry.parse(files::name_of(path), os));
    let folders = [library, &real].into_iter().filter_map(Path::parent);
    let mut found = folders.map(|folder| in_folder(folder, prefix, own, os));
    found.find(|companions| !companions.is_empty()).unwrap_or_default()
}

/// The files that `library` will open: those that are there, and where the rest of its family would be.
pub fn expected(library: &Path, entry: Entry, os: Os) -> Vec<PathBuf> {
    let own_name = files::name_of(library);
    let (Some(prefix), Some(own)) = (entry.companions, entry.parse(own_name, os)) else {
        return Vec::new();
    };
    let mut paths = beside(library, entry, os);
    let mut families = entry.group().map(|group| group.complete_sets()).unwrap_or_default();
    // cuDNN 8 names its sub-libraries differently; its set is the last.
    let is_old = own.version.is_some_and(|version| version.major() <= 8);
    let family = if is_old { families.pop() } else { families.into_iter().next() };
    for member in
        family.unwrap_or_default().into_iter().filter(|member| member.name.starts_with(prefix))
    {
        if own.version.is_none()
            || paths.iter().any(|path| member.parse(files::name_of(path), os).is_some())
        {
            continue;
        }
        let name = match member.numbering {
            Numbering::Release => named_within(library, member, os),
            _ => Some(own_name.replacen(entry.name, member.name, 1)),
        };
        paths.extend(name.map(|name| library.with_file_name(name)));
    }
    paths
}

/// The builtins' name has NVRTC's minor in it. NVRTC's own name may not tell that, but its strings do.
fn named_within(library: &Path, companion: Entry, os: Os) -> Option<String> {
    let words = Binary::open(library).ok()?.words_with(companion.name);
    let mut names = words.iter().map(|word| word.trim_end_matches('.'));
    names
        .find(|name| companion.parse(name, os).is_some_and(|name| name.version.is_some()))
        .map(str::to_owned)
}

fn in_folder(folder: &Path, prefix: &str, own: Option<LibraryName>, os: Os) -> Vec<PathBuf> {
    let own_version = own.and_then(|own| own.full_version());
    let generation = own.and_then(|own| own.version).map(|version| version.major());

    let read = |name: &str| split(name, os).filter(|(stem, _)| stem.starts_with(prefix));
    let names = files::names(folder, |name| read(name).is_some()).unwrap_or_default();
    let mut companions: Vec<_> = (names.iter().filter_map(|name| Some((read(name)?, name))))
        .filter(|((_, version), _)| generation.is_none_or(|ours| ours == version.major()))
        .collect();
    // A folder may hold the builtins of several releases; only NVRTC's own will do.
    companions.sort_by_key(|((stem, version), _)| {
        let is_another_release = own_version.is_some_and(|own| !own.agrees_with(version));
        (stem.clone(), is_another_release, version.numbers().len(), std::cmp::Reverse(*version))
    });
    companions.dedup_by(|((later, _), _), ((first, _), _)| later == first);
    companions.into_iter().map(|(_, name)| folder.join(name)).collect()
}

/// The stem and version of a library that the catalog may not know.
fn split(name: &str, os: Os) -> Option<(String, Version)> {
    let (stem, version) = match os {
        Os::Linux => {
            let (stem, version) = name.strip_prefix("lib")?.split_once(".so.")?;
            (stem, Version::exact(version)?)
        }
        _ => {
            let (stem, suffix) = name.strip_suffix(".dll")?.split_at(name.find("64_")?);
            (stem, catalog::dll_version(suffix)??)
        }
    };
    // `libnvrtc-builtins.alt.so` serves another build of NVRTC.
    (!stem.contains('.')).then(|| (stem.to_owned(), version))
}
