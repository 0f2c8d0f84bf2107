//! Finds the installations whose libraries the system's dynamic loader would find.

use std::cmp::Reverse;

use cudascout_base::{Reason, Source, files};
use cudascout_binary::Loader;
use cudascout_catalog::{Tie, identify_library};

use super::detect_layout::layouts_at;
use super::reads::Reads;
use super::{Search, SourceResults};

pub(super) const READS: Reads =
    Reads { recorded: &["PATH", "LD_LIBRARY_PATH"], live: &["SystemRoot"], ..Reads::NOTHING };

pub fn find(search: &Search, found: &mut SourceResults) {
    found.check_size(Source::Loader, &search.system.under_sysroot("/etc/ld.so.cache"));
    let os = search.system.target().os();
    let is_wanted =
        |name: &str| identify_library(name, os).is_some_and(|l| l.entry.tie != Tie::Driver);
    let mut libraries = Loader::new(&search.system).files(is_wanted);
    // Put the copies of cudart first, newest first. Other libraries keep the loader's order.
    libraries.sort_by_key(|library| {
        let name = identify_library(files::name_of(&library.path), os);
        Reverse(name.filter(|name| name.entry.name == "cudart").map(|name| name.cuda()))
    });

    let mut folders = Vec::new();
    for library in &libraries {
        let Some(folder) = library.path.parent().filter(|folder| !folders.contains(folder)) else {
            continue;
        };
        folders.push(folder);
        for layout in layouts_at(&search.system, folder).unwrap_or_default() {
            found.add(Source::Loader, &library.via, layout);
        }
    }
    if folders.is_empty() {
        found.note_empty(Source::Loader, Reason::NoLibraryInReach);
    }
}
