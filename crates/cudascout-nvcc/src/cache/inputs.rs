//! The files that a compilation read, and the paths where it found nothing.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use cudascout_base::{Memo, distinct, files};
use cudascout_store::Digest;

use super::miss::Miss;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inputs {
    pub read: Vec<Read>,
    /// A file at any of these would have been included in place of one that was.
    pub absent: Vec<PathBuf>,
    /// The project's own folders among those searched.
    pub folders: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Read {
    pub path: PathBuf,
    /// While this is the same, the contents need not be read again.
    pub stamp: String,
    pub contents: String,
}

/// Where the preprocessor looks for headers.
#[derive(Debug, Default)]
pub struct SearchPath {
    /// In order. The first `quoted_only` serve `#include "…"` alone.
    pub folders: Vec<PathBuf>,
    pub quoted_only: usize,
    pub nonexistent: Vec<PathBuf>,
}

impl SearchPath {
    /// Reads what gcc and clang print with `-v`.
    pub fn parse(printed: &str) -> Self {
        let mut search = Self::default();
        let mut is_listing = false;
        for line in printed.lines() {
            match line.strip_prefix("ignoring nonexistent directory ") {
                Some(folder) => search.nonexistent.push(folder.trim_matches('"').into()),
                None if line.starts_with("#include") => {
                    (is_listing, search.quoted_only) = (true, search.folders.len())
                }
                None if is_listing && line.starts_with(' ') => {
                    search.folders.push(line[1..].into())
                }
                None => is_listing = false,
            }
        }
        search
    }
}

/// A name that a header asks for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Mention {
    name: String,
    is_quoted: bool,
    /// `__has_include` and `#include_next`, for which every folder may matter.
    is_probe: bool,
}

/// The disk as one build sees it. Its files share most of their headers, which are read once.
#[derive(Default)]
pub struct Disk {
    stamps: Memo<PathBuf, Option<String>>,
    scans: Memo<(PathBuf, String), Option<Arc<Scan>>>,
}

struct Scan {
    contents: String,
    mentions: Vec<Option<Mention>>,
}

impl Disk {
    /// The first of `inputs` that is no longer as it was.
    pub fn first_change(&self, inputs: &Inputs) -> Option<Miss> {
        let is_same = |file: &&Read| {
            let is_same = |stamp: String| {
                stamp == file.stamp
                    || self.scan(&file.path, stamp).is_some_and(|s| s.contents == file.contents)
            };
            self.stamp(&file.path).is_some_and(is_same)
        };
        let changed = inputs.read.iter().find(|file| !is_same(file));
        let appeared = || inputs.absent.iter().find(|path| self.stamp(path).is_some());
        changed
            .map(|file| Miss::FileChanged(file.path.clone()))
            .or_else(|| appeared().cloned().map(Miss::FileAppeared))
    }

    /// The inputs of a compilation that began at `start` and read `files`. It also tells whether
    /// they can be trusted, as they cannot if one was edited or made meanwhile.
    pub fn observe(
        &self,
        files: Vec<PathBuf>,
        search: &SearchPath,
        start: SystemTime,
    ) -> (Inputs, bool) {
        let mut observer = Observer {
            disk: self,
            start,
            read: HashMap::new(),
            absent: search.nonexistent.iter().cloned().collect(),
            is_settled: true,
        };
        let mut lookups = Vec::new();
        let mut computing_folders = vec![None];
        for path in &files {
            for mention in observer.note(path).iter().flat_map(|scan| &scan.mentions) {
                match mention {
                    Some(mention) => {
                        lookups.push((mention.clone(), path.parent().filter(|_| mention.is_quoted)))
                    }
                    None if computing_folders.contains(&path.parent()) => {}
                    None => computing_folders.push(path.parent()),
                }
            }
        }
        // A macro may have spelled a name, so each is also taken from where its file was found.
        for path in &files {
            for name in
                search.folders.iter().filter_map(|folder| path.strip_prefix(folder).ok()?.to_str())
            {
                let mention = Mention { name: name.to_owned(), is_quoted: true, is_probe: false };
                lookups.extend(computing_folders.iter().map(|folder| (mention.clone(), *folder)));
            }
        }
        for (mention, includers_folder) in distinct(lookups) {
            let searched =
                &search.folders[if mention.is_quoted { 0 } else { search.quoted_only }..];
            observer.look_up(
                &mention,
                includers_folder.into_iter().chain(searched.iter().map(PathBuf::as_path)),
            );
        }
        let (read, absent) = (distinct(observer.read.into_values()), distinct(observer.absent));
        (Inputs { read, absent, folders: Vec::new() }, observer.is_settled)
    }

    /// The first part of `folder/name` that does not exist.
    fn first_missing(&self, folder: &Path, name: &str) -> Option<PathBuf> {
        let mut path = folder.to_owned();
        Path::new(name).iter().find_map(|part| {
            path.push(part);
            self.stamp(&path).is_none().then(|| path.clone())
        })
    }

    fn stamp(&self, path: &Path) -> Option<String> {
        self.stamps.get(path.to_owned(), || fs::metadata(path).ok().map(|file| stamp(&file)))
    }

    fn scan(&self, path: &Path, stamp: String) -> Option<Arc<Scan>> {
        self.scans.get((path.to_owned(), stamp), || {
            let bytes = files::read(path).ok()?;
            let contents = Digest::default().bytes(&bytes).hex();
            Some(Arc::new(Scan { contents, mentions: mentions(&String::from_utf8_lossy(&bytes)) }))
        })
    }
}

struct Observer<'a> {
    disk: &'a Disk,
    start: SystemTime,
    read: HashMap<OsString, Read>,
    absent: HashSet<PathBuf>,
    is_settled: bool,
}

impl Observer<'_> {
    fn check_age(&mut self, file: &Metadata) {
        self.is_settled &= last_change(file).is_some_and(|time| time < self.start);
    }

    /// Records a file that was read. A `#line` may name one that does not exist.
    fn note(&mut self, path: &Path) -> Option<Arc<Scan>> {
        let Ok(file) = fs::metadata(path) else {
            self.absent.insert(path.to_owned());
            return None;
        };
        self.check_age(&file);
        let scan = self.disk.scan(path, stamp(&file));
        self.is_settled &= scan.is_some();
        let contents = scan.as_ref()?.contents.clone();
        self.read
            .insert(path.into(), Read { path: path.to_owned(), stamp: stamp(&file), contents });
        scan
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
                self.check_age(&file);
                // gcc names a system header by its real path, which hides a link that may move.
                if mention.is_probe
                    || files::real(&found)
                        .is_ok_and(|real| self.read.contains_key(real.as_os_str()))
                {
                    self.note(&found);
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

/// Every header that the text names, whether or not its branch is switched on. An include whose
/// name a macro spells is `None`.
fn mentions(text: &str) -> Vec<Option<Mention>> {
    let read = |rest: &str, is_probe| {
        let rest = rest.trim_start_matches([' ', '\t', '(']);
        let (name, _) = rest.strip_prefix(['"', '<'])?.split_once(['"', '>', '\n'])?;
        Some(Mention { name: name.to_owned(), is_quoted: rest.starts_with('"'), is_probe })
    };
    let includes = text.split('#').skip(1).filter_map(|directive| {
        let rest = directive.trim_start_matches([' ', '\t']).strip_prefix("include")?;
        Some(rest.strip_prefix("_next").map_or_else(|| read(rest, false), |rest| read(rest, true)))
    });
    // CCCL wraps the operator in a macro of the same name in capitals.
    let words = ["has_include", "HAS_INCLUDE"].into_iter().filter(|word| text.contains(word));
    let probes = words.flat_map(|word| text.split(word).skip(1));
    includes
        .chain(probes.filter_map(|rest| read(rest.trim_start_matches("_next"), true)).map(Some))
        .collect()
}

/// `cp -p` and archives keep a file's modification time, but cannot keep this one.
fn last_change(file: &Metadata) -> Option<SystemTime> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let since = std::time::Duration::new(
            file.ctime().try_into().ok()?,
            file.ctime_nsec().try_into().ok()?,
        );
        std::time::UNIX_EPOCH.checked_add(since)
    }
    #[cfg(not(unix))]
    file.modified().ok()
}

fn stamp(file: &Metadata) -> String {
    let nanos = |time: Option<SystemTime>| {
        time.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok())
            .unwrap_or_default()
            .as_nanos()
    };
    #[cfg(unix)]
    let identity = std::os::unix::fs::MetadataExt::ino(file);
    #[cfg(not(unix))]
    let identity = nanos(file.created().ok());
    format!(
        "{identity} {} {} {}",
        file.len(),
        nanos(file.modified().ok()),
        nanos(last_change(file))
    )
}
