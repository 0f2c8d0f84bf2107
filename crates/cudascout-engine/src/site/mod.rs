//! A place that a source led to, and the CUDA files in it.
//!
//! A site reads the disk only for what it is asked, and once: a hit in the first source must not
//! pay for the rest of the machine.

mod identity;
mod installation;
mod layout;
mod listing;

use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cudascout_base::files::{self, Identity, is_executable};
use cudascout_base::{
    Defect, Memo, Os, Reason, Source, Step, System, Verdict, Version, Via, distinct,
};
use cudascout_binary::{Binary, check_archive, companions};
use cudascout_catalog::{self as catalog, Component, Entry, Kind, LibraryName, Tie};

use self::listing::Listings;

pub use identity::major_of_library;
pub use installation::Installation;
pub use layout::{Layout, Row};

/// What makes a place a toolkit. The first of these that it has gives it its release.
const CORE: [(Kind, &str); 4] =
    [(Kind::Lib, "cudart"), (Kind::Header, "cudart"), (Kind::Tool, "nvcc"), (Kind::Lib, "nvrtc")];

pub struct Site {
    pub source: Source,
    /// The variable or file that led here.
    pub via: Via,
    /// The same in words, which the public API lends out.
    via_words: String,
    pub layout: Layout,
    /// The one component that the site serves, if its own variable named it.
    pub only: Option<&'static Component>,
    pub system: Arc<System>,
    listings: Listings,
    matches: Memo<(Kind, &'static str), Arc<[Match]>>,
    files: Memo<(Kind, &'static str), Arc<[File]>>,
    neighbours: Memo<Option<u32>, Option<Version>>,
    releases: Memo<u32, Version>,
}

/// A folder that may hold files of one kind.
#[derive(Clone, Debug)]
pub struct Folder {
    pub kind: Kind,
    pub path: PathBuf,
    /// The CUDA major, where the layout states it, as `nvidia/cu13` does.
    pub cuda: Option<u32>,
}

/// A file with the name of a catalog entry.
#[derive(Clone, Debug)]
pub struct Match {
    pub folder: Folder,
    pub path: PathBuf,
    /// What a shared library's real name says, then the name that it was found by.
    names: Vec<LibraryName>,
    pub defect: Option<Defect>,
}

impl Match {
    fn named_major(&self) -> Option<u32> {
        self.folder.cuda.or_else(|| self.names.iter().find_map(LibraryName::cuda))
    }

    /// As much of its version as a shared library's name gives.
    pub fn numbers(&self) -> Option<Version> {
        let generation =
            || self.names.iter().find_map(|name| Some(Version::new(&[name.version?.major()])));
        self.named_version().or_else(generation)
    }

    /// The version in a shared library's name, unless that is merely its soname.
    fn named_version(&self) -> Option<Version> {
        self.names.iter().find_map(LibraryName::full_version)
    }
}

/// A match, and the CUDA major that it belongs to.
#[derive(Clone, Debug)]
pub struct File {
    pub entry: Entry,
    pub cuda: Option<u32>,
    found: Match,
}

impl std::ops::Deref for File {
    type Target = Match;

    fn deref(&self) -> &Match {
        &self.found
    }
}

impl File {
    /// Whether it can go with a toolkit of this major. A file without a major fits any.
    pub fn fits(&self, major: Option<u32>) -> bool {
        self.defect.is_none() && (self.cuda.is_none() || self.cuda == major)
    }

    /// The path that users want: the file, or for headers the folder to include from.
    pub fn answer(&self) -> &Path {
        if self.entry.kind == Kind::Header { &self.folder.path } else { &self.path }
    }
}

impl Site {
    pub fn new(system: &Arc<System>, source: Source, via: Via, layout: Layout) -> Self {
        Self {
            source,
            via_words: via.to_string(),
            via,
            listings: Listings::new(layout.folders.len()),
            layout,
            only: None,
            system: Arc::clone(system),
            matches: Memo::default(),
            files: Memo::default(),
            neighbours: Memo::default(),
            releases: Memo::default(),
        }
    }

    pub fn root(&self) -> &Path {
        &self.layout.root
    }

    /// What led here, unless that is just the root again.
    pub fn by(&self) -> Option<Via> {
        Some(self.via.clone()).filter(|via| !matches!(via, Via::Path(path) if path == self.root()))
    }

    pub fn serves(&self, entry: Entry) -> bool {
        self.only.is_none_or(|only| only.name == entry.component.name)
            && (entry.tie == Tie::Driver) == self.layout.is_driver
    }

    /// The site's copies of `entry`, best first, the unusable ones included.
    pub fn files(&self, entry: Entry) -> Arc<[File]> {
        self.files.get(entry.key(), || match self.serves(entry) {
            true => {
                let matches = self.matches(entry);
                let mut files: Vec<_> =
                    matches.iter().map(|found| self.identify(entry, found)).collect();
                files.sort_by_key(|file| self.is_odd_one_out(file));
                files.into()
            }
            false => Arc::default(),
        })
    }

    /// Whether a library lacks the rest of its group, as a lone cuDNN 9 beside a whole cuDNN 8
    /// does, or is of another release than the library that leads its group.
    fn is_odd_one_out(&self, file: &File) -> bool {
        let (Kind::Lib, Tie::Member(group)) = (file.entry.kind, file.entry.tie) else {
            return false;
        };
        let lead = group.complete_sets()[0][0];
        if file.entry == lead {
            let os = self.system.target().os();
            return lead.companions.is_some()
                && companions::beside(&file.path, lead, os).is_empty();
        }
        let leads = self.files(lead);
        let lead = leads.iter().find(|lead| lead.fits(file.cuda));
        let versions = lead.and_then(|lead| self.version_of_lead(lead)).zip(file.numbers());
        versions.is_some_and(|(theirs, ours)| !theirs.agrees_with(&ours))
    }

    /// Its runtimes, nvccs and NVRTCs, in the order that they give it its release.
    pub fn core_files(&self) -> impl Iterator<Item = File> {
        self.core_files_where(|_| true)
    }

    fn core_files_where(&self, wanted: impl Fn(Kind) -> bool) -> impl Iterator<Item = File> {
        let core = CORE.iter().filter(move |(kind, _)| wanted(*kind));
        core.flat_map(|(kind, name)| self.files(catalog::entry(*kind, name)).to_vec())
    }

    pub fn all_files(&self) -> impl Iterator<Item = File> {
        catalog::entries().flat_map(|entry| self.files(entry).to_vec())
    }

    /// The majors that the site holds a toolkit of, newest first.
    pub fn core_majors(&self) -> Vec<Option<u32>> {
        // Headers alone make no toolkit, and nvcc cannot compile for another OS.
        let can_compile = self.system.host().os() == self.system.target().os();
        let counts = |kind| kind == Kind::Lib || kind == Kind::Tool && can_compile;
        majors(self.core_files_where(counts))
    }

    /// The majors that the site holds anything of, newest first.
    pub fn all_majors(&self) -> Vec<Option<u32>> {
        majors(self.all_files())
    }

    /// The step that says why `file` is unusable, if it is.
    pub fn defect_step(&self, file: &File) -> Option<Step> {
        let reason = Reason::Defect(file.defect.clone()?);
        Some(Step::new(Verdict::Skipped, self.source, reason).at(&file.path))
    }

    pub fn defects(&self) -> impl Iterator<Item = Step> {
        self.all_files().filter_map(|file| self.defect_step(&file))
    }

    fn os_of(&self, kind: Kind) -> Os {
        if kind == Kind::Tool { self.system.host().os() } else { self.system.target().os() }
    }

    fn matches(&self, entry: Entry) -> Arc<[Match]> {
        self.matches.get(entry.key(), || {
            let mut seen = Vec::new();
            let mut matches = Vec::new();
            let os = self.os_of(entry.kind);
            let (names, folders) = (entry.file_names(os), self.layout.folders.iter().enumerate());
            for (index, folder) in folders.filter(|(_, folder)| folder.kind == entry.kind) {
                let mut look = || {
                    for path in self.listings.paths(index, &folder.path, entry, &names, os)? {
                        match path.symlink_metadata() {
                            Ok(file) => {
                                matches.extend(self.examine(entry, folder, path, file, &mut seen))
                            }
                            Err(error) if files::is_absence(&error) => {}
                            Err(error) => return Err(error.into()),
                        }
                    }
                    Ok(())
                };
                if let Err(defect) = look() {
                    let (folder, path) = (folder.clone(), folder.path.clone());
                    matches.push(Match { folder, path, names: Vec::new(), defect: Some(defect) });
                }
            }
            matches.into()
        })
    }

    /// Checks one file or link, unless it is another name for one of those `seen`.
    fn examine(
        &self,
        entry: Entry,
        folder: &Folder,
        path: PathBuf,
        file: Metadata,
        seen: &mut Vec<Identity>,
    ) -> Option<Match> {
        let real = match file.is_symlink() {
            true => self.system.real_path(&path).and_then(|real| Ok((real.metadata()?, real))),
            false => Ok((file, path.clone())),
        };
        let name = |path: &Path| entry.parse(files::name_of(path), self.system.target().os());
        let (real_name, defect) = match real {
            Ok((file, real)) => {
                let identity = Identity::of(&real, &file);
                if seen.contains(&identity) {
                    return None;
                }
                seen.push(identity);
                (name(&real), self.check(entry, &real, &file).err())
            }
            Err(error) => (None, Some(error.into())),
        };
        let names = real_name.into_iter().chain(name(&path)).collect();
        Some(Match { folder: folder.clone(), path: self.system.reachable(path), names, defect })
    }

    fn check(&self, entry: Entry, real: &Path, file: &Metadata) -> Result<(), Defect> {
        let target = self.system.target();
        match entry.kind {
            Kind::Lib => {
                let is_stub = Binary::open_for(real, target)?.is_stub_at(real);
                if is_stub { Err(Defect::Stub) } else { Ok(()) }
            }
            Kind::Static => check_archive(real, target),
            Kind::Tool => {
                let is_linux = self.system.host().os() == Os::Linux;
                if is_linux && !is_executable(file) {
                    return Err(Defect::NotExecutable);
                }
                match Binary::open_for(real, self.system.host()) {
                    // A script, as Debian's nvcc is.
                    Ok(_) | Err(Defect::NotBinary) => Ok(()),
                    Err(defect) => Err(defect),
                }
            }
            _ => files::open(real).map(drop).map_err(Defect::from),
        }
    }
}

/// The distinct majors of the usable files. `None` stands alone, when no file has one.
fn majors(files: impl Iterator<Item = File>) -> Vec<Option<u32>> {
    let mut majors = distinct(files.filter(|file| file.defect.is_none()).map(|file| file.cuda));
    majors.reverse();
    if majors.len() > 1 {
        majors.retain(Option::is_some);
    }
    majors
}
