//! The headers in a generated `CUDA_HOME` (a home) are copies rather than links. People copy their
//! own headers over them, and `cp` would write through a link into the installation.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use cudascout_base::{files, storage};

use super::item::Item;

/// The file in a generated `CUDA_HOME` that lists the files and folders that its `include` was
/// copied from, as null-terminated paths.
pub const ORIGINALS: &str = "cudascout-headers";

/// Replaces each planned link to a header, or to a folder of headers, with copies of the files, and
/// adds the [`ORIGINALS`] list to the plan.
pub fn replace_links_to_headers(items: &mut BTreeMap<String, Item>) {
    let mut originals = String::new();
    for (name, item) in items.clone() {
        let is_header = name.starts_with("include/") || name.starts_with("nvvm/include/");
        let Item::Link(original) = item else { continue };
        if !is_header || original.is_relative() {
            continue;
        }
        let headers = files_at(&original);
        if !headers.is_empty() {
            items.remove(&name);
            originals += &format!("{}\0", original.display());
        }
        for (header, _) in headers {
            let relative = header.strip_prefix(&original).unwrap_or(&header).iter();
            let name =
                relative.fold(name.clone(), |name, part| format!("{name}/{}", part.display()));
            items.insert(name, Item::Copy(header));
        }
    }
    items.insert(ORIGINALS.to_owned(), Item::Text(originals));
}

/// Returns the files and folders that the headers of `home` were copied from.
pub fn originals_of(home: &Path) -> Vec<PathBuf> {
    let list = files::read_text(&home.join(ORIGINALS)).unwrap_or_default();
    list.split_terminator('\0').map(PathBuf::from).collect()
}

/// For each of `headers` that is a copy in a home, returns the installation's file that it was
/// copied from.
pub fn original_headers(headers: &[PathBuf]) -> Vec<PathBuf> {
    let mut by_home = BTreeMap::new();
    let original = |header: &PathBuf| {
        let real = storage::home_containing(header).and_then(|_| files::real(header).ok())?;
        let home = storage::home_containing(&real)?;
        let relative = real.strip_prefix(home.join("include")).ok()?;
        let originals = by_home.entry(home.to_owned()).or_insert_with(|| originals_of(home));
        let entry = originals.iter().find(|entry| entry.file_name() == relative.iter().next())?;
        Some(entry.with_file_name(relative)).filter(|original| original.exists())
    };
    headers.iter().filter_map(original).collect()
}

/// Returns the regular files at or below `path`, following symlinks.
pub fn files_at(path: &Path) -> Vec<(PathBuf, Metadata)> {
    let mut found = Vec::new();
    if let Ok(metadata) = path.metadata() {
        add_files(path.to_owned(), metadata, &mut found);
    }
    found
}

fn add_files(path: PathBuf, metadata: Metadata, found: &mut Vec<(PathBuf, Metadata)>) {
    if metadata.is_file() {
        return found.push((path, metadata));
    }
    for child in fs::read_dir(&path).into_iter().flatten().flatten() {
        let (child, metadata) = (child.path(), child.metadata());
        let metadata = match metadata {
            // Following a symlink to an ancestor folder would recurse forever.
            Ok(link)
                if link.is_symlink()
                    && files::real_or_same(&path).starts_with(files::real_or_same(&child)) =>
            {
                continue;
            }
            Ok(link) if link.is_symlink() => child.metadata(),
            metadata => metadata,
        };
        if let Ok(metadata) = metadata {
            add_files(child, metadata, found);
        }
    }
}
