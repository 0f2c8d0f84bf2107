//! Writing a project file, and keeping all that the user wrote in it.

use std::path::{Path, PathBuf};

use cudascout_base::{Error, Result, System, files};
use cudascout_catalog as catalog;
use cudascout_engine::Project;
use cudascout_engine::prelude::*;
use cudascout_store::disk;
use toml_edit::{Array, DocumentMut, Item, Value};

const BOM: &str = "\u{feff}";

/// Sets `cuda` if one is given, and adds to `need`, in the project file of a folder. Gives the file.
pub fn pin(folder: &Path, cuda: Option<&str>, with: &[&str], system: &System) -> Result<PathBuf> {
    let file = folder.join(Project::FILE);
    let (old, mut needs) = match file.exists() {
        true => (files::read(&file).cannot("read", &file)?, Project::read(folder, system)?.need),
        false => Default::default(),
    };
    let old = String::from_utf8_lossy(&old);
    let mut document: DocumentMut = old.parse().map_err(|error| {
        Error::invalid(format!("{} is not valid TOML", file.display())).caused_by(error)
    })?;
    // The comments of a file with no keys count as its end, and new keys would go above them.
    let heading =
        if document.is_empty() { std::mem::take(&mut document).to_string() } else { String::new() };

    if let Some(cuda) = cuda {
        replace(&mut document["cuda"], cuda.into());
    }
    for need in catalog::lookup_needs(&with.join(","))? {
        if !needs.contains(&need) {
            needs.push(need);
            add_to_list(&mut document["need"], need.need_name());
        }
    }

    let line_end = if heading.is_empty() || heading.ends_with('\n') { "" } else { "\n" };
    let text = format!("{heading}{line_end}{document}").replace("\r\n", "\n");
    let text = if old.contains("\r\n") { text.replace('\n', "\r\n") } else { text };
    let bom = if old.starts_with(BOM) { BOM } else { "" };
    disk::rewrite(&file, format!("{bom}{}", text.trim_start_matches(BOM)).as_bytes()).map(|()| file)
}

/// The comment after the old value stays.
fn replace(item: &mut Item, mut value: Value) {
    if let Some(old) = item.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *item = value.into();
}

fn add_to_list(item: &mut Item, name: &str) {
    if !item.is_array() {
        replace(item, Array::from_iter(item.as_str()).into());
    }
    if let Some(list) = item.as_array_mut() {
        list.push(name);
    }
}
