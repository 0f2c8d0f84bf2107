//! The files and folders that a build system must watch for a compile.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use cudascout_action::Fact;
use cudascout_base::{distinct, storage};

use crate::call::{Call, Role};
use crate::headers::depfile::Prerequisite;
use crate::rewrites::relocate::Folders;

/// What a build system has to watch, to know when a source must be compiled again.
#[derive(Debug, Default)]
pub struct Inputs {
    /// The source, its headers and the compilers.
    pub files: Vec<PathBuf>,
    /// The project's folders in which a new file could shadow an included header.
    pub folders: Vec<PathBuf>,
}

impl Inputs {
    pub(super) fn of(
        call: &Call,
        folders: &Folders,
        listed: &[Prerequisite],
        facts: Option<&[Fact]>,
    ) -> Self {
        let (mut files, mut absent) = (Vec::new(), Vec::new());
        for fact in facts.unwrap_or_default() {
            match fact {
                Fact::Contents(path, _) => files.push(Path::new(path)),
                Fact::Absent(path) if folders.is_project_file(path) => absent.push(Path::new(path)),
                _ => {}
            }
        }
        if facts.is_none() {
            files.extend(
                listed.iter().map(|file| Path::new(&file.path)).filter(|path| path.exists()),
            );
        }
        // A header in `#include "…"` is first searched for beside the file that includes it.
        let read_from: HashSet<_> = files.iter().filter_map(|path| path.parent()).collect();
        let is_not_system = |folder: &&Path| {
            !call.values(Role::SystemFolder).any(|other| folder.starts_with(other))
        };
        let beside = absent
            .iter()
            .filter_map(|path| path.parent())
            .filter(|folder| read_from.contains(folder));
        let named = call.values(Role::IncludeFolder).chain(folders.in_variables()).map(Path::new);
        let watched = named
            .chain(beside.filter(is_not_system))
            .filter(|folder| storage::home_containing(folder).is_none());
        Self {
            folders: distinct(watched.map(Path::to_owned)),
            files: files.into_iter().map(Path::to_owned).collect(),
        }
    }
}
