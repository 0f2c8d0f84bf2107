//! Opens the layers that earlier releases made in `toolkits-v1`, `locked-v1` and `compilers-v1`,
//! which have no `cudascout-contents`. Their files are checked against the installers' own
//! checksums instead, from each wheel's `RECORD` and from `conda-meta`.
//!
//! There are two such formats. The tests are in `crates/cudascout-cli/tests/promises`.
//!
//! Release 0.1.0 wrote no list of files or packages. In `stored.rs`, this is covered by
//! `an_install_adds_only_what_an_old_toolkit_lacks_as_its_next_layer`.
//!
//! The next format has `cudascout-files`, with a size and a path on each line, and `-` as the size
//! of a symlink or a metadata file. In `stored_project.rs`, this is covered by
//! `the_lock_its_toolkit_and_its_gcc_serve_as_they_are`.

use std::collections::BTreeMap;
use std::path::Path;

use cudascout_base::files;
use cudascout_engine::{ExactPackage, WheelRecord};
use serde_json::Value;

use super::contents::Expected;
use crate::wheel_hashes::recorded_digest;

const SIZES: &str = "cudascout-files";
/// The metadata files that cudascout, pip or uv wrote in a folder of installed packages. No
/// checksum of them was kept, so they are accepted as they are.
const RECORDS: [&str; 5] =
    [SIZES, super::PACKAGES, crate::wheels::COMPONENTS, ".lock", "CACHEDIR.TAG"];

/// Reconstructs the list of what a layer should contain.
pub fn contents(layer: &Path) -> BTreeMap<String, Expected> {
    let accept_as_is =
        |name: &str| Some((name.to_owned(), Expected::from_disk(&files::join(layer, name)).ok()?));
    let mut contents = BTreeMap::from_iter(RECORDS.into_iter().filter_map(accept_as_is));
    for line in files::read_text(&layer.join(SIZES)).unwrap_or_default().lines() {
        let Some((size, name)) = line.split_once(' ') else { continue };
        let path = files::join(layer, name);
        let is_record = RECORDS.contains(&name)
            || name.starts_with("conda-meta/")
            || name.contains(".dist-info/");
        let expected = match size.parse() {
            _ if is_record && path.exists() || size == "-" && path.is_symlink() => {
                accept_as_is(name)
            }
            // cudascout copied the licences itself, so no installer has their checksums.
            Ok(size)
                if name.starts_with("share/licenses/")
                    && path.metadata().is_ok_and(|file| file.len() == size) =>
            {
                accept_as_is(name)
            }
            Ok(size) => Some((name.to_owned(), Expected::Size(size))),
            // The entry was a symlink. A file in its place is the user's, and if it is gone, the
            // layer is damaged.
            Err(_) => (!path.exists()).then(|| (name.to_owned(), Expected::Size(0))),
        };
        contents.extend(expected);
    }

    for folder in crate::wheels::dist_infos_in(layer) {
        for file in WheelRecord::read(&layer.join(&folder))
            .files()
            .filter(|file| !file.path.starts_with(".."))
        {
            match recorded_digest(&file).map(Expected::Digest).or(file.size.map(Expected::Size)) {
                Some(expected) => _ = contents.insert(file.path.to_owned(), expected),
                None if file.path.starts_with(&folder) => contents.extend(accept_as_is(file.path)),
                None => {}
            }
        }
    }
    let conda_meta = layer.join("conda-meta");
    for name in files::names(&conda_meta, |name| name.ends_with(".json")).unwrap_or_default() {
        let record = files::read_text(&conda_meta.join(name))
            .and_then(|text| serde_json::from_str::<Value>(&text).ok());
        let paths =
            record.iter().filter_map(|record| record["paths_data"]["paths"].as_array()).flatten();
        contents.extend(paths.filter_map(conda_file));
    }
    contents
}

/// Returns the wheels in a layer that has no list of packages, going by the names of its
/// `.dist-info` folders.
pub fn wheels(layer: &Path) -> Vec<ExactPackage> {
    crate::wheels::dist_infos_in(layer)
        .iter()
        .map(|record| crate::wheels::package_of_dist_info(record))
        .collect()
}

fn conda_file(file: &Value) -> Option<(String, Expected)> {
    let digest = file["sha256_in_prefix"].as_str().or(file["sha256"].as_str())?.parse().ok()?;
    let name = file["_path"].as_str().filter(|_| file["path_type"] == "hardlink")?;
    Some((name.to_owned(), Expected::Digest(digest)))
}
