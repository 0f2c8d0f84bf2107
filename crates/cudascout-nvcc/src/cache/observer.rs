//! Working out what a compilation depends on, from the files that it included.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use cudascout_base::{distinct, files, storage};

use super::disk::{Disk, Inputs, Read, Scan, last_change, stamp};
use super::header::{self, Mention};
use super::roots::{Pins, Roots};
use super::search_path::SearchPath;
use crate::call::{Call, Role, Uncached};

/// What a compilation depends on.
pub struct Observed {
    pub inputs: Inputs,
    /// The roots that its files or flags spell out, and which therefore do not move with them.
    pub pins: Pins,
    /// Why the inputs cannot vouch for its result.
    pub doubt: Option<Uncached>,
}

pub struct Observer<'a> {
    disk: &'a Disk,
    roots: &'a Roots,
    start: SystemTime,
    read: HashMap<OsString, (Read, Arc<Scan>)>,
    absent: HashSet<PathBuf>,
    /// The folders and links that were seen to have stayed in place.
    walked: HashSet<PathBuf>,
    pins: Pins,
    doubt: Option<Uncached>,
}

impl<'a> Observer<'a> {
    /// For a compilation that began at `start`.
    pub fn new(disk: &'a Disk, roots: &'a Roots, start: SystemTime) -> Self {
        let (read, absent, walked, pins) = Default::default();
        Self { disk, roots, start, read, absent, walked, pins, doubt: None }
    }

    pub fn observe(mut self, call: &Call, files: &[PathBuf], search: &SearchPath) -> Observed {
        self.absent.extend(search.nonexistent.iter().cloned());
        let quoted =
            |name: &str| Mention { name: name.to_owned(), is_quoted: true, is_probe: false };
        // These are looked for in the current folder first. nvcc adds the first itself.
        let pre_includes = ["cuda_runtime.h"].into_iter().chain(call.values(Role::PreInclude));
        let mut lookups: Vec<_> =
            pre_includes.map(|name| (quoted(name), Some(Path::new("")))).collect();
        let (mut computing_folders, mut unread) = (vec![None], Vec::new());
        for path in files {
            let scan = self.note(path);
            unread.extend(scan.is_none().then_some(path));
            for mention in scan.iter().flat_map(|scan| scan.mentions()) {
                match mention {
                    Some(mention) => {
                        lookups.push((mention.clone(), path.parent().filter(|_| mention.is_quoted)))
                    }
                    None if computing_folders.contains(&path.parent()) => {}
                    None => computing_folders.push(path.parent()),
                }
            }
        }
        // nvcc's Make rule also lists the names that `#line` gives, which need not be files.
        let is_only_named = |path: &Path| {
            self.read.values().any(|(_, scan)| header::renames_itself(&scan.text, path))
        };
        if !unread.into_iter().all(|path| is_only_named(path)) {
            self.doubt = Some(Uncached::Unsettled);
        }
        // A macro may have spelled a name, so each is also taken from where its file was found.
        for path in files {
            for name in
                search.folders.iter().filter_map(|folder| path.strip_prefix(folder).ok()?.to_str())
            {
                lookups.extend(computing_folders.iter().map(|folder| (quoted(name), *folder)));
            }
        }
        for (mention, includers_folder) in distinct(lookups) {
            let searched =
                &search.folders[if mention.is_quoted { 0 } else { search.quoted_only }..];
            self.look_up(
                &mention,
                includers_folder.into_iter().chain(searched.iter().map(PathBuf::as_path)),
            );
        }
        self.judge_flags(call);
        self.judge_texts();

        let read = distinct(self.read.into_values().map(|(file, _)| file));
        let mut inputs = Inputs { read, absent: distinct(self.absent), ..Inputs::default() };
        inputs.folders = own_folders(call, &inputs, search);
        Observed { inputs, pins: self.pins, doubt: self.doubt }
    }

    fn judge_flags(&mut self, call: &Call) {
        for flag in
            call.flags.iter().filter(|flag| matches!(flag.role, Role::Plain | Role::Architecture))
        {
            self.pins.extend(self.roots.named_in(flag.value.as_bytes()));
            let is_native = flag.value.rsplit('=').next() == Some("native");
            if is_native || header::is_volatile(flag.value.as_bytes()) {
                self.doubt = Some(Uncached::Volatile);
            }
        }
    }

    fn judge_texts(&mut self) {
        for (file, scan) in self.read.values() {
            let is_projects = self.roots.is_projects(&file.path);
            if scan.is_volatile() || is_projects && header::probes_by_macro(&scan.text) {
                self.doubt = Some(Uncached::Volatile);
            }
            if is_projects {
                self.pins.extend(match header::asks_for_its_path(&scan.text) {
                    true => self.roots.all(),
                    false => self.roots.named_in(scan.text.as_bytes()),
                });
            }
        }
    }

    /// Records a file that was read.
    fn note(&mut self, path: &Path) -> Option<Arc<Scan>> {
        let file = fs::metadata(path).ok();
        let stamp = file.as_ref().map(stamp).unwrap_or_default();
        let (file, scan) = file.zip(self.disk.scan(path, stamp.clone()))?;
        self.check_age(path, &file);
        let read = Read { path: path.to_owned(), stamp, contents: scan.contents.clone() };
        self.read.insert(path.into(), (read, scan.clone()));
        Some(scan)
    }

    /// The compiler may have seen another file at this path, if the file or the way to it is new.
    fn check_age(&mut self, path: &Path, file: &Metadata) {
        let start = self.start;
        let is_new = |entry: &Metadata| last_change(entry).is_none_or(|time| time >= start);
        let mut is_settled = !is_new(file);
        let mut ways = vec![path.to_owned()];
        while let Some(way) = ways.pop() {
            for at in way.ancestors().take_while(|at| self.walked.insert(at.to_path_buf())) {
                let Ok(entry) = at.symlink_metadata() else { continue };
                // Writing in a folder sets both of its times, and moving it only one.
                let was_moved = !entry.is_dir() || entry.modified().ok() != last_change(&entry);
                is_settled &= !(is_new(&entry) && was_moved);
                let target = entry.is_symlink().then(|| at.read_link().ok()).flatten();
                ways.extend(target.map(|target| at.with_file_name(target)));
            }
        }
        if !is_settled {
            self.doubt = Some(Uncached::Unsettled);
        }
    }

    /// Follows the preprocessor through `folders`, and records where it found nothing.
    fn look_up<'f>(&mut self, mention: &Mention, folders: impl Iterator<Item = &'f Path>) {
        let mut misses = Vec::new();
        for folder in folders {
            if let Some(missing) = self.disk.first_missing(folder, &mention.name) {
                misses.push(missing);
                continue;
            }
            let found = folder.join(&mention.name);
            if !self.read.contains_key(found.as_os_str()) {
                let Some(file) = fs::metadata(&found).ok().filter(Metadata::is_file) else {
                    continue;
                };
                // It may have been made after the compiler passed by.
                self.check_age(&found, &file);
                // gcc names a system header by its real path, which hides a link that may move.
                let real = files::real_or_same(&found);
                let is_read = self.read.contains_key(real.as_os_str());
                // `#pragma once` passes over a copy of a header that was read, until the two differ.
                let may_be_copy =
                    || self.read.values().any(|(_, scan)| scan.text.len() as u64 == file.len());
                if (mention.is_probe || is_read || may_be_copy()) && self.note(&found).is_none() {
                    self.doubt = Some(Uncached::Unsettled);
                }
                if is_read && self.roots.is_projects(&found) && !self.roots.is_projects(&real) {
                    self.pins.extend(self.roots.all());
                }
            }
            self.absent.extend(misses.drain(..));
            if !mention.is_probe {
                return;
            }
        }
        // A plain include that is found nowhere was in a branch that is switched off.
        self.absent.extend(misses.into_iter().filter(|_| mention.is_probe));
    }
}

/// The folders of the project's in which a new file may hide a header.
fn own_folders(call: &Call, inputs: &Inputs, search: &SearchPath) -> Vec<PathBuf> {
    // The project's folders come before the toolkit's, and the system's after those.
    let is_in_home = |folder: &Path| storage::home_around(folder).is_some();
    let first_foreign = search.folders.iter().position(|folder| is_in_home(folder));
    let (own, foreign) = search.folders.split_at(first_foreign.unwrap_or(0));
    let real: Vec<_> = foreign.iter().map(|folder| files::real_or_same(folder)).collect();
    let is_own =
        |folder: &Path| !foreign.iter().chain(&real).any(|other| folder.starts_with(other));

    let read_from = distinct(inputs.read.iter().filter_map(|file| file.path.parent()));
    let missed_in = distinct(inputs.absent.iter().filter_map(|path| path.parent()));
    let beside =
        missed_in.into_iter().filter(|folder| read_from.contains(folder) && is_own(folder));
    let named = call.values(Role::Folder).map(Path::new);
    let folders = own.iter().map(PathBuf::as_path).chain(named).chain(beside);
    distinct(folders.filter(|folder| !is_in_home(folder)).map(Path::to_owned))
}
