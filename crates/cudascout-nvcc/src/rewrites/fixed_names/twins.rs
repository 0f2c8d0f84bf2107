//! Under `--portable`, makes gcc act as if all the headers of an installed package had the same
//! modification time.
//!
//! gcc treats two `#pragma once` headers as one file if their contents are equal and their times
//! agree to the second. PyTorch has a dozen such identical headers, called *twins* here. Whether
//! their times agree depends on how fast pip or uv unpacked them, so two installs of one wheel
//! would preprocess differently.
//!
//! If gcc has read a second twin, it is run again with one more folder at the start of its include
//! path. In that folder, the name of each later twin is a link to the first, so gcc skips it.
//!
//! **Why it is right.** gcc does the same when the times agree, which is what a portable build
//! promises. A link replaces only the file that the search would have found next, whose contents
//! are the same. It is checked that gcc never includes a link, so the link's path cannot appear in
//! the output.
//!
//! Only twins in the same include folder of an installed package are merged, since their times are
//! arbitrary. Other twins are left to gcc, and the cached result depends on their times. That
//! includes a twin that is named in quotes, which may be found without the include path, and one
//! that includes a header beside itself.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use cudascout_action::Digests;
use cudascout_base::{distinct, files};
use cudascout_store::disk;

use super::FixedNames;
use crate::headers::preprocessed::{self, Marker};
use crate::headers::{Directives, Include, executed};
use crate::toolchain::HostCompiler;
use crate::uncached::Uncached;

/// Finds the identical `#pragma once` headers (twins) of one compile that gcc should treat as one
/// file.
#[derive(Clone, Copy)]
pub struct Twins<'a> {
    pub fixed_names: &'a FixedNames,
    pub compiler: &'a HostCompiler,
    pub digests: &'a Digests,
}

impl Twins<'_> {
    /// Returns whether the header `later`, which `include` names, is skipped as a duplicate of the
    /// identical header `first` regardless of their modification times.
    pub fn are_merged(&self, first: &str, later: &str, include: &Include) -> bool {
        let is_plain_name =
            Path::new(&include.name).components().all(|part| matches!(part, Component::Normal(_)));
        let is_found_by_search = !include.is_quoted && !include.is_probe && is_plain_name;
        let is_in_one_folder =
            later.strip_suffix(&include.name).is_some_and(|folder| first.starts_with(folder));
        self.can_merge()
            && is_found_by_search
            && is_in_one_folder
            && self.fixed_names.is_installed(later)
            && means_the_same_anywhere(first)
    }

    /// Returns the links that would make gcc skip duplicate `#pragma once` headers, as a map from
    /// each duplicate's include name to the first header's path. The map is empty unless gcc read a
    /// duplicate. `preprocessed` must have been made with `-dI`.
    pub fn links_for(&self, preprocessed: &[u8]) -> Result<BTreeMap<String, PathBuf>, Uncached> {
        let mut links = BTreeMap::new();
        let firsts = if self.can_merge() {
            self.first_of_each_entered_twice(preprocessed)?
        } else {
            Vec::new()
        };
        if firsts.is_empty() {
            return Ok(links);
        }
        let folders = self.compiler.include_paths()?.of_call.folders_for(false);
        for include in distinct(
            executed::includes(preprocessed, "").into_iter().map(|directive| directive.include),
        ) {
            let mut paths = folders.iter().map(|folder| format!("{folder}/{}", include.name));
            let Some(later) = paths.find(|path| Path::new(path).is_file()) else { continue };
            for first in firsts.iter().filter(|first| self.are_merged(first, &later, &include)) {
                let is_other_file = files::real(first.as_ref())? != files::real(later.as_ref())?;
                if self.digests.of(first.as_ref())? == self.digests.of(later.as_ref())?
                    && is_other_file
                {
                    links.insert(include.name.clone(), files::absolute(first.as_ref()));
                }
            }
        }
        Ok(links)
    }

    /// Returns whether duplicate headers are merged in this build. clang needs no help, since it
    /// compares files by identity and never by time.
    fn can_merge(&self) -> bool {
        self.fixed_names.is_portable && self.compiler.runs_gcc()
    }

    fn first_of_each_entered_twice<'p>(
        &self,
        preprocessed: &'p [u8],
    ) -> Result<Vec<&'p str>, Uncached> {
        let markers = preprocessed::lines(preprocessed).filter_map(Marker::read);
        let entered = markers.filter(Marker::enters_header).filter_map(|marker| marker.path);
        let (mut first_by_digest, mut firsts) = (BTreeMap::new(), Vec::new());
        for path in entered.filter(|path| self.fixed_names.is_installed(path)) {
            let first = *first_by_digest.entry(self.digests.of(path.as_ref())?).or_insert(path);
            if first != path && Directives::read(&files::read(path.as_ref())?).has_pragma_once {
                firsts.push(first);
            }
        }
        Ok(distinct(firsts))
    }
}

/// Returns whether the header at `path` means the same in any folder. Identical headers are
/// different code if they look for another header beside themselves.
fn means_the_same_anywhere(path: &str) -> bool {
    let Ok(contents) = files::read(path.as_ref()) else { return false };
    let directives = Directives::read(&contents);
    directives.computed_includes.is_empty()
        && directives.includes.iter().all(|include| !include.is_quoted && !include.is_probe)
        && !crate::byte_search::contains(&contents, "__has_include")
}

/// Creates the links in the empty `folder`, and returns the `-I` flag for it, which must come
/// before any other `-I`.
pub fn place_links(links: &BTreeMap<String, PathBuf>, folder: &Path) -> Result<String, Uncached> {
    for (name, first) in links {
        let link = folder.join(name);
        let placed = disk::create_folder(link.parent().unwrap_or(folder))
            .and_then(|()| disk::link(first, &link));
        placed.map_err(std::io::Error::other)?;
    }
    Ok(format!("-I{}", folder.to_str().ok_or(Uncached::Characters)?))
}

/// Returns whether gcc skipped all the links in `folder`, as intended. It includes one if the
/// header's `#pragma once` is in an inactive `#if` branch.
pub fn is_usable(preprocessed: &[u8], folder: &Path) -> bool {
    !crate::byte_search::contains(preprocessed, files::name_of(folder))
}
