//! Works out which CUDA major a file belongs to, and the file's version.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use cudascout_base::{Platform, Version, files};
use cudascout_binary::{Binary, compiler_release};
use cudascout_catalog::{self as catalog, Entry, Kind, VersionMacros, Versioning};

use super::{File, Match, Site};
use crate::packages::InstalledPackage;

impl Site {
    pub(super) fn identify(&self, entry: Entry, found: &Match) -> File {
        let cuda = match found.defect {
            _ if entry.component.versioning == Versioning::Portable => None,
            Some(_) => found.named_major(),
            None => found.named_major().or_else(|| self.deduce_major(entry, found)),
        };
        File { entry, cuda, found: found.clone() }
    }

    /// Works out the CUDA major of a file whose name and folder do not give it.
    ///
    /// Package metadata is tried only after version macros and the names of sibling libraries.
    /// Reading it means listing every package, which in a large environment costs more than the
    /// rest of the search.
    fn deduce_major(&self, entry: Entry, found: &Match) -> Option<u32> {
        let versioning = entry.component.versioning;
        let release = |version: Option<Version>| {
            version.filter(|_| versioning == Versioning::Release).map(|version| version.major())
        };
        let by_names = || {
            common_major(
                self.siblings(entry, found, Kind::Lib).filter_map(|sibling| sibling.named_major()),
            )
        };
        let by_package = || {
            let package = self.layout.packages.owner(entry.component, &found.path, None)?;
            package.cuda.or(release(Some(package.version)))
        };
        let by_dependencies = || {
            let of = |library: &Match| major_of_dependencies(&library.path, self.system.target());
            let own = if entry.kind == Kind::Lib { of(found) } else { None };
            own.or_else(|| {
                common_major(
                    self.siblings(entry, found, Kind::Lib).filter_map(|sibling| of(&sibling)),
                )
            })
        };
        release(own_version(entry, found))
            .or_else(by_names)
            .or_else(by_package)
            .or_else(|| release(self.stated_version(entry, found)))
            .or_else(by_dependencies)
            .or_else(|| self.surrounding_release(None).map(|release| release.major()))
    }

    /// Returns the file's version, as precisely as it can be determined.
    pub fn version(&self, file: &File) -> Option<Version> {
        let stated = self.package(file).map(|package| package.version);
        stated.or_else(|| self.stated_version(file.entry, file)).or_else(|| {
            match file.entry.component.versioning {
                Versioning::Release => (self.surrounding_release(file.folder.cuda))
                    .filter(|release| Some(release.major()) == file.cuda)
                    .or(file.cuda.map(|major| Version::new(&[major]))),
                _ if self.layout.is_driver => None,
                _ => soname_major(file).map(|number| Version::new(&[number])),
            }
        })
    }

    /// Returns the package that installed the file.
    pub fn package(&self, file: &File) -> Option<InstalledPackage> {
        self.layout.packages.owner(file.entry.component, &file.path, file.cuda)
    }

    /// Returns the major and minor of the file's version. Unlike [`Self::version`], it tries the
    /// files first, and so seldom reads package metadata.
    pub fn release(&self, file: &File) -> Option<Version> {
        let version = self.stated_version(file.entry, file).or_else(|| self.version(file));
        version.map(|version| version.release())
    }

    /// Returns the version of a group's main library, such as cuBLAS or NVRTC, without consulting
    /// the group's other libraries.
    pub(super) fn version_of_main_library(&self, lead: &File) -> Option<Version> {
        let is_release = lead.entry.component.versioning == Versioning::Release;
        let of_toolkit = || self.surrounding_release(lead.folder.cuda).filter(|_| is_release);
        lead.named_version().or_else(of_toolkit).or_else(|| lead.numbers())
    }

    /// Returns the CUDA release of this site's installation of `major`, or just the major if the
    /// minor is unknown.
    pub fn release_of_major(&self, major: u32) -> Version {
        self.releases.get(major, || {
            let core = self.core_files().filter(|file| file.fits(Some(major)));
            let solved_for = std::iter::once_with(|| self.layout.packages.release()).flatten();
            let mut releases = core.filter_map(|file| self.release(&file)).chain(solved_for);
            let release =
                releases.find(|release| release.major() == major && release.minor().is_some());
            release.map_or(Version::new(&[major]), |release| release.release())
        })
    }

    /// Returns the usable copies of `entry` in the folders whose stated CUDA major is
    /// `folder_major`. `None` selects the folders that state no major.
    fn usable(&self, entry: Entry, folder_major: Option<u32>) -> Vec<Match> {
        let is_usable =
            |found: &&Match| found.defect.is_none() && found.folder.cuda == folder_major;
        self.matches(entry).iter().filter(is_usable).cloned().collect()
    }

    /// Returns the files of one kind that belong to the same component and major version as
    /// `found`. They may include `found` itself.
    fn siblings(&self, entry: Entry, found: &Match, kind: Kind) -> impl Iterator<Item = Match> {
        let (folder_major, ours) = (found.folder.cuda, soname_major(found));
        let entries = entry.component.entries().filter(move |sibling| sibling.kind == kind);
        entries.flat_map(move |sibling| self.usable(sibling, folder_major)).filter(move |sibling| {
            ours.zip(soname_major(sibling)).is_none_or(|(ours, theirs)| ours == theirs)
        })
    }

    /// Returns the version in the file's name or macros, or else in those of another file of the
    /// same component.
    fn stated_version(&self, entry: Entry, found: &Match) -> Option<Version> {
        let of_siblings = |kind| {
            let stated = |sibling: Match| version_in(entry, kind, &sibling);
            let is_ours =
                |version: &Version| soname_major(found).is_none_or(|n| n == version.major());
            self.siblings(entry, found, kind).filter_map(stated).find(is_ours)
        };
        own_version(entry, found)
            .or_else(|| of_siblings(Kind::Header))
            .or_else(|| of_siblings(Kind::Lib))
    }

    /// Returns the release of the toolkit in the folders whose stated CUDA major is `folder_major`.
    /// `None` selects the folders that state no major.
    fn surrounding_release(&self, folder_major: Option<u32>) -> Option<Version> {
        let usable = |kind, name| self.usable(catalog::entry(kind, name), folder_major).into_iter();
        let from_header = |name, macros: &VersionMacros| {
            usable(Kind::Header, name).find_map(|header| read_macros(macros, &header.folder.path))
        };
        let names = || {
            let libraries = ["cudart", "nvrtc", "nvrtc-builtins"].into_iter();
            libraries.flat_map(|name| usable(Kind::Lib, name)).flat_map(|library| library.names)
        };
        let library_major = || common_major(names().filter_map(|name| name.cuda()));
        let from_folder = || {
            let named = release_in_name(&self.system.real_path(self.root()).ok()?);
            named.filter(|named| library_major().is_none_or(|major| major == named.major()))
        };
        self.surrounding_releases.get(folder_major, || {
            (catalog::entry(Kind::Header, "cudart").component.macros.as_ref())
                .and_then(|macros| from_header("cudart", macros))
                .or_else(|| from_header("cuda", &CUDA_H))
                .or_else(|| self.layout.packages.release())
                .or_else(|| version_file(self.root()))
                .or_else(|| library_major().and(names().find_map(|name| name.full_version())))
                .or_else(|| {
                    usable(Kind::Tool, "nvcc").find_map(|nvcc| compiler_release(&nvcc.path))
                })
                .or_else(from_folder)
                .or_else(|| Some(Version::new(&[library_major()?])))
                .map(|version| version.release())
        })
    }
}

const CUDA_H: VersionMacros = VersionMacros { headers: &["cuda.h"], names: &["CUDA_VERSION"] };

fn own_version(entry: Entry, found: &Match) -> Option<Version> {
    version_in(entry, entry.kind, found)
}

/// Returns the version in a header's macros, or in a library's file name.
fn version_in(entry: Entry, kind: Kind, found: &Match) -> Option<Version> {
    match kind {
        Kind::Header => read_macros(entry.component.macros.as_ref()?, &found.folder.path),
        _ => found.named_version(),
    }
}

/// Returns the first version number in a shared library's name: 9 for `libcudnn.so.9.1`.
fn soname_major(found: &Match) -> Option<u32> {
    found.numbers().map(|version| version.major())
}

/// Returns the major if there is at least one and they are all equal.
fn common_major(mut majors: impl Iterator<Item = u32>) -> Option<u32> {
    let first = majors.next()?;
    majors.all(|major| major == first).then_some(first)
}

/// Returns a library's CUDA major, from its own file name or else from the names of its
/// dependencies.
pub fn major_of_library(path: &Path, platform: Platform) -> Option<u32> {
    let name = catalog::identify_library(files::name_of(path), platform.os())?;
    name.cuda().or_else(|| major_of_dependencies(path, platform))
}

fn major_of_dependencies(path: &Path, platform: Platform) -> Option<u32> {
    let links = Binary::open(path).ok()?.links().ok()?;
    let mut names = links.soname.iter().chain(&links.needed);
    names.find_map(|name| catalog::identify_library(name, platform.os())?.cuda())
}

fn read_macros(macros: &VersionMacros, folder: &Path) -> Option<Version> {
    macros.headers.iter().find_map(|header| {
        // The version macros come right after the licence text, so reading line by line stops
        // early.
        let start = files::open(&files::join(folder, header)).ok()?.take(files::MAX_TEXT_SIZE);
        let (mut start, mut line) = (BufReader::with_capacity(4096, start), Vec::new());
        let mut next = |name| loop {
            line.clear();
            start.read_until(b'\n', &mut line).ok().filter(|length| *length > 0)?;
            if line.contains(&b'#')
                && let Some(value) = macro_value(&String::from_utf8_lossy(&line), name)
            {
                return Some(value);
            }
        };
        let numbers: Vec<_> = macros.names.iter().map_while(|name| next(name)).collect();
        match (macros.names.len(), numbers.as_slice()) {
            (_, []) => None,
            (1, [encoded]) => Some(Version::of_cuda_number(*encoded)),
            _ => Some(Version::new(&numbers)),
        }
    })
}

/// Returns the number in a line such as `#define NAME 123`.
fn macro_value(line: &str, name: &str) -> Option<u32> {
    let mut words =
        line.trim_start_matches(['\u{feff}', ' ', '\t']).strip_prefix('#')?.split_whitespace();
    let defines_it = words.next()? == "define" && words.next()? == name;
    if defines_it { words.next()?.parse().ok() } else { None }
}

/// Returns the release from the `cuda` entry of a toolkit's `version.json`, or else from its
/// `version.txt`.
fn version_file(root: &Path) -> Option<Version> {
    let after = |file: &str, markers: &[&str]| {
        let text = files::read_text(&root.join(file))?;
        let skip = |rest, marker| str::split_once(rest, marker).map(|(_, rest)| rest);
        Version::find_in(markers.iter().copied().try_fold(text.as_str(), skip)?)
    };
    after("version.json", &["\"cuda\"", "\"version\""]).or_else(|| after("version.txt", &["CUDA"]))
}

/// Returns the release in a root folder's name, such as `cuda-12.4`, `CUDA/v12.4` or `cuda/12.4.1`.
fn release_in_name(root: &Path) -> Option<Version> {
    let name = files::name_of(root).to_ascii_lowercase();
    let parent = files::name_of(root.parent()?);
    let release = if parent.eq_ignore_ascii_case("cuda") {
        name.trim_start_matches('v')
    } else {
        name.strip_prefix("cuda-")?
    };
    Version::parse_exact(release)
}
