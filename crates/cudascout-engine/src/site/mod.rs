//! A *site* is one place where a search source found CUDA, such as a toolkit folder or a Python
//! environment. This module finds and identifies the files in it.
//!
//! A site reads the disk only for the files that it is asked about, and caches the results. A
//! search that succeeds in the first source therefore never scans the rest of the machine.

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
pub use layout::{FolderPatterns, Layout};

/// The files that distinguish a toolkit from a folder of add-ons such as cuDNN: the runtime, its
/// headers, nvcc and NVRTC. The first of them that an installation has determines its CUDA release.
const CORE: [(Kind, &str); 4] =
    [(Kind::Lib, "cudart"), (Kind::Header, "cudart"), (Kind::Tool, "nvcc"), (Kind::Lib, "nvrtc")];

/// One place where CUDA was found, such as a toolkit folder or a Python environment, with a cache
/// of what has been read there.
pub struct Site {
    pub source: Source,
    /// The variable or path through which this CUDA folder was found, such as `CUDA_HOME`.
    pub via: Via,
    /// `via` as text. It is stored because the public API returns it as a `&str`.
    via_text: String,
    pub layout: Layout,
    /// If set, only this component is taken from these folders, because a variable such as
    /// `CUDNN_PATH` named them.
    pub only_component: Option<&'static Component>,
    pub system: Arc<System>,
    listings: Listings,
    matches: Memo<(Kind, &'static str), Arc<[Match]>>,
    files: Memo<(Kind, &'static str), Arc<[File]>>,
    surrounding_releases: Memo<Option<u32>, Option<Version>>,
    releases: Memo<u32, Version>,
}

/// A folder that may hold one kind of CUDA file, such as `lib64` for shared libraries.
#[derive(Clone, Debug)]
pub struct Folder {
    pub kind: Kind,
    pub path: PathBuf,
    /// The CUDA major, if the folder's path states it, as `nvidia/cu13` does.
    pub cuda: Option<u32>,
}

/// A file that has the name of a known CUDA library, header or tool. It may still be unusable, for
/// example if it is truncated.
#[derive(Clone, Debug)]
pub struct Match {
    pub folder: Folder,
    pub path: PathBuf,
    /// For a shared library, the parsed name of the file behind any symlinks, followed by the
    /// parsed name that it was found under.
    names: Vec<LibraryName>,
    pub defect: Option<Defect>,
}

impl Match {
    fn named_major(&self) -> Option<u32> {
        self.folder.cuda.or_else(|| self.names.iter().find_map(LibraryName::cuda))
    }

    /// Returns the version in a shared library's name: the full version if there is one, or else
    /// its first number.
    pub fn numbers(&self) -> Option<Version> {
        let soname_major =
            || self.names.iter().find_map(|name| Some(Version::new(&[name.version?.major()])));
        self.named_version().or_else(soname_major)
    }

    /// Returns the full version in a shared library's name, or `None` if the name is only a soname.
    fn named_version(&self) -> Option<Version> {
        self.names.iter().find_map(LibraryName::full_version)
    }
}

/// A known CUDA library, header or tool on disk, with the CUDA major that it belongs to.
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
    /// Returns whether the file is usable in a toolkit of this CUDA major. A file with no major of
    /// its own fits any.
    pub fn fits(&self, major: Option<u32>) -> bool {
        self.defect.is_none() && (self.cuda.is_none() || self.cuda == major)
    }

    /// Returns the path to give to users: the file, or for headers the folder to add to the include
    /// path.
    pub fn result_path(&self) -> &Path {
        if self.entry.kind == Kind::Header { &self.folder.path } else { &self.path }
    }
}

impl Site {
    pub fn new(system: &Arc<System>, source: Source, via: Via, layout: Layout) -> Self {
        Self {
            source,
            via_text: via.to_string(),
            via,
            listings: Listings::new(layout.folders.len()),
            layout,
            only_component: None,
            system: Arc::clone(system),
            matches: Memo::default(),
            files: Memo::default(),
            surrounding_releases: Memo::default(),
            releases: Memo::default(),
        }
    }

    pub fn root(&self) -> &Path {
        &self.layout.root
    }

    /// Returns how the site was found, for messages. It is `None` if that would only repeat the
    /// site's root.
    pub fn via_for_messages(&self) -> Option<Via> {
        Some(self.via.clone()).filter(|via| !matches!(via, Via::Path(path) if path == self.root()))
    }

    /// Returns whether `entry` may be taken from this site.
    pub fn serves(&self, entry: Entry) -> bool {
        self.only_component.is_none_or(|only_component| only_component.name == entry.component.name)
            && (entry.tie == Tie::Driver) == self.layout.is_driver
    }

    /// Returns the site's copies of `entry`, best first, including unusable ones.
    pub fn files(&self, entry: Entry) -> Arc<[File]> {
        self.files.get(entry.key(), || {
            if !self.serves(entry) {
                return Arc::default();
            }
            let matches = self.matches(entry);
            let mut files: Vec<_> =
                matches.iter().map(|found| self.identify(entry, found)).collect();
            files.sort_by_key(|file| self.mismatches_group(file));
            files.into()
        })
    }

    /// Returns whether a library does not match the rest of its group. Either the rest is missing,
    /// as for a lone cuDNN 9 beside a complete cuDNN 8, or its release differs from that of the
    /// group's main library.
    fn mismatches_group(&self, file: &File) -> bool {
        let (Kind::Lib, Tie::Member(group)) = (file.entry.kind, file.entry.tie) else {
            return false;
        };
        let lead = group.complete_sets()[0][0];
        if file.entry == lead {
            let os = self.system.target().os();
            return lead.companions.is_some()
                && companions::find_installed(&file.path, lead, os).is_empty();
        }
        let lead_copies = self.files(lead);
        let lead = lead_copies.iter().find(|lead| lead.fits(file.cuda));
        let versions = lead.and_then(|lead| self.version_of_main_library(lead)).zip(file.numbers());
        versions.is_some_and(|(theirs, ours)| !theirs.agrees_with(&ours))
    }

    /// Returns the site's copies of the runtime, its headers, nvcc and NVRTC, in the order in which
    /// they determine the CUDA release.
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

    /// Returns the CUDA majors for which the site has a runtime, an nvcc or an NVRTC, newest first.
    pub fn core_majors(&self) -> Vec<Option<u32>> {
        // Headers alone do not count as a toolkit. Nor does nvcc if the target is another OS, which
        // it cannot compile for.
        let can_compile = self.system.host().os() == self.system.target().os();
        let counts = |kind| kind == Kind::Lib || kind == Kind::Tool && can_compile;
        majors(self.core_files_where(counts))
    }

    /// Returns the CUDA majors of which the site has any usable file, newest first.
    pub fn all_majors(&self) -> Vec<Option<u32>> {
        majors(self.all_files())
    }

    /// Returns a trail entry that says why `file` is unusable, or `None` if it is usable.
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
                let mut scan_folder = || {
                    for path in self.listings.paths(index, &folder.path, entry, &names, os)? {
                        match path.symlink_metadata() {
                            Ok(file) => {
                                matches.extend(self.examine(entry, folder, path, file, &mut seen))
                            }
                            Err(error) if files::is_not_found(&error) => {}
                            Err(error) => return Err(error.into()),
                        }
                    }
                    Ok(())
                };
                if let Err(defect) = scan_folder() {
                    let (folder, path) = (folder.clone(), folder.path.clone());
                    matches.push(Match { folder, path, names: Vec::new(), defect: Some(defect) });
                }
            }
            matches.into()
        })
    }

    /// Checks one file or symlink for defects. Returns `None` if it is the same file as one in
    /// `seen`.
    fn examine(
        &self,
        entry: Entry,
        folder: &Folder,
        path: PathBuf,
        file: Metadata,
        seen: &mut Vec<Identity>,
    ) -> Option<Match> {
        let real = if file.is_symlink() {
            self.system.real_path(&path).and_then(|real| Ok((real.metadata()?, real)))
        } else {
            Ok((file, path.clone()))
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
        Some(Match { folder: folder.clone(), path: self.system.openable_path(path), names, defect })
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
                    // A tool may be a script, as Debian's nvcc is.
                    Ok(_) | Err(Defect::NotBinary) => Ok(()),
                    Err(defect) => Err(defect),
                }
            }
            _ => files::open(real).map(drop).map_err(Defect::from),
        }
    }
}

/// Returns the distinct CUDA majors of the usable files, newest first. `None` is included only if
/// no file has a major.
fn majors(files: impl Iterator<Item = File>) -> Vec<Option<u32>> {
    let mut majors = distinct(files.filter(|file| file.defect.is_none()).map(|file| file.cuda));
    majors.reverse();
    if majors.len() > 1 {
        majors.retain(Option::is_some);
    }
    majors
}
