//! Opens the generated `CUDA_HOME` folders (homes) in `homes-v1` that earlier releases made, with
//! no digests of their files.
//!
//! There are two such formats. The tests are in `crates/cudascout-cli/tests/promises`.
//!
//! - Release 0.1.0 wrote no inventory. In `stored.rs`, this is covered by
//!   `the_same_request_gets_its_old_home_with_all_that_was_in_it` and
//!   `prune_removes_an_old_home_whose_installation_is_gone_but_not_an_edit_in_it`.
//! - The next format has an inventory of `link PATH` and `text PATH` records. In
//!   `stored_project.rs`, this is covered by
//!   `the_homes_keep_their_paths_all_that_they_showed_and_the_users_edits`.

use std::path::{Path, PathBuf};

use cudascout_base::{Version, storage};
use cudascout_store::disk;

use super::compiler_id;
use super::texts::{pkg_config, version_json, version_txt};

/// A link or text file that an earlier release made in a generated `CUDA_HOME`, without recording
/// its digest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum UnhashedEntry {
    Link,
    Text,
}

impl UnhashedEntry {
    /// Returns whether the entry at `path` still looks as the earlier release made it. `contents`
    /// reads the entry if it is a regular file.
    pub fn is_unchanged(self, path: &Path, contents: impl FnOnce() -> Option<Vec<u8>>) -> bool {
        match self {
            // On Windows, a home's links are hard links or copies, which look like any other file.
            Self::Link => path.is_symlink() || cfg!(windows) && path.is_file(),
            Self::Text => {
                contents().is_some_and(|bytes| str::from_utf8(&bytes).is_ok_and(is_generated_text))
            }
        }
    }
}

/// Lists the entries that cudascout probably made in a home with no inventory: the version and
/// pkg-config files, the dangling links, and the links whose path `is_own_link` accepts.
pub fn list_entries(
    home: &Path,
    is_own_link: impl Fn(&str) -> bool,
) -> Vec<(String, UnhashedEntry)> {
    let mut entries = Vec::new();
    for (path, metadata) in disk::walk(home) {
        let Some(name) = path.strip_prefix(home).ok().and_then(Path::to_str) else { continue };
        let name = name.replace(std::path::MAIN_SEPARATOR, "/");
        let is_link = metadata.is_symlink() || cfg!(windows);
        if name.starts_with("lib64/pkgconfig/") && metadata.is_file()
            || name.starts_with("version.")
        {
            entries.push((name, UnhashedEntry::Text));
        } else if is_link && (is_own_link(&name) || !path.exists()) {
            entries.push((name, UnhashedEntry::Link));
        }
    }
    entries
}

/// Returns a symlink into the installation of a home with no inventory. If that link dangles, the
/// installation has been deleted.
pub fn link_to_installation(home: &Path) -> Option<PathBuf> {
    let names = ["lib64/libcudart.so", "bin/nvcc", "lib64/libnvrtc.so"];
    names.into_iter().map(|name| home.join(name)).find(|link| link.is_symlink())
}

/// Returns the entry of `home` that changes when the compiler does: the file with the compiler's
/// ID or, in an earlier release's home, which has no such file, the link to nvcc.
pub fn compiler_marker(home: &Path) -> &'static str {
    if home.join(compiler_id::FILE).exists() { compiler_id::FILE } else { "bin/nvcc" }
}

/// Returns whether `text` is exactly a version file, pkg-config file or script as an earlier
/// release generated it.
fn is_generated_text(text: &str) -> bool {
    let line_after =
        |start: &str| text.lines().find_map(|line| line.strip_prefix(start)).unwrap_or_default();
    let version = Version::find_in(text).map(|version| version.to_string()).unwrap_or_default();
    let cached_nvcc = format!(
        "#!/bin/sh\n\
         # Made by cudascout. Under `cudascout run --cache` it goes through the cache; elsewhere it is nvcc.\n\
         set -- '{}/bin/nvcc' \"$@\"\n\
         eval \"exec $CUDASCOUT_WRAPPER\" '\"$@\"'\n",
        line_after("set -- '").trim_end_matches("/bin/nvcc' \"$@\"")
    );
    let program = line_after("exec ").trim_end_matches(" \"$@\"");
    let is_one_word = shlex::split(program).is_some_and(|words| words.len() == 1);
    let pkg_configs = ["", "/stubs"]
        .map(|subfolder| pkg_config(line_after("Name: "), subfolder, line_after("Version: ")));
    pkg_configs
        .into_iter()
        .chain([version_txt(&version), version_json(&version), cached_nvcc])
        .any(|generated| generated == text)
        || is_one_word && storage::script_for(program) == text
}
