//! Which CUDA major a file belongs to, and which version it is.

use std::path::Path;

use super::{File, Match, Site};
use crate::binary::Binary;
use crate::catalog::{self, Entry, Kind, LibraryName, VersionMacros, Versioning};
use crate::{Platform, Version, files};

/// Version macros come right after the licence text.
const HEADER_START: u64 = 48 * 1024;

impl Site {
    pub(super) fn identify(&self, entry: Entry, found: &Match) -> File {
        let (cuda, version) = match found.defect {
            None => self.cuda_and_version(entry, found),
            Some(_) => (found.folder.cuda.or(found.names.iter().find_map(LibraryName::cuda)), None),
        };
        let (folder, path) = (found.folder.path.clone(), found.path.clone());
        File { entry, folder, path, cuda, version, defect: found.defect.clone() }
    }

    fn cuda_and_version(&self, entry: Entry, found: &Match) -> (Option<u32>, Option<Version>) {
        let named_major = found.folder.cuda.or(found.names.iter().find_map(LibraryName::cuda));
        let package = self.layout.packages.owner(entry.component, &found.path, named_major);
        let stated = (package.as_ref().map(|package| package.version))
            .or_else(|| self.stated_version(entry, found));
        let versioning = entry.component.versioning;

        let cuda = named_major
            .or(package.and_then(|package| package.cuda))
            .or(stated.filter(|_| versioning == Versioning::Release).map(|v| v.major()))
            .or_else(|| self.major_of_component(entry, found))
            .or_else(|| self.neighbours_release(None).map(|release| release.major()))
            .filter(|_| versioning != Versioning::Portable);

        let version = stated.or_else(|| match versioning {
            Versioning::Release => self
                .neighbours_release(found.folder.cuda)
                .filter(|release| Some(release.major()) == cuda)
                .or(cuda.map(|major| Version::new(&[major]))),
            _ if self.layout.is_driver => None,
            _ => generation(found).map(|number| Version::new(&[number])),
        });
        (cuda, version)
    }

    /// The usable copies of `entry` in the folders marked with the major `marked`, or with none.
    fn usable(&self, entry: Entry, marked: Option<u32>) -> Vec<Match> {
        let is_usable = |found: &&Match| found.defect.is_none() && found.folder.cuda == marked;
        self.matches(entry).iter().filter(is_usable).cloned().collect()
    }

    /// The files of one kind that `found`'s component has beside it.
    fn kin(&self, entry: Entry, found: &Match, kind: Kind) -> impl Iterator<Item = Match> {
        let (marked, ours) = (found.folder.cuda, generation(found));
        let entries = entry.component.entries().filter(move |kin| kin.kind == kind);
        entries.flat_map(move |kin| self.usable(kin, marked)).filter(move |kin| {
            ours.zip(generation(kin)).is_none_or(|(ours, theirs)| ours == theirs)
        })
    }

    /// The version that the file states, or else another file of its component.
    fn stated_version(&self, entry: Entry, found: &Match) -> Option<Version> {
        let from_header = |header: &Match| {
            read_macros(entry.component.macros.as_ref()?, &header.folder.path)
                .filter(|version| generation(found).is_none_or(|ours| ours == version.major()))
        };
        let from_name = |library: &Match| library.names.iter().find_map(LibraryName::full_version);
        let own = if entry.kind == Kind::Header { from_header(found) } else { from_name(found) };
        own.or_else(|| self.kin(entry, found, Kind::Header).find_map(|kin| from_header(&kin)))
            .or_else(|| self.kin(entry, found, Kind::Lib).find_map(|kin| from_name(&kin)))
    }

    /// The major that a library's dependencies give away, or else its component's libraries.
    fn major_of_component(&self, entry: Entry, found: &Match) -> Option<u32> {
        let of_library = |library: &Match| {
            let named = library.names.iter().find_map(LibraryName::cuda);
            named.or_else(|| major_of_dependencies(&library.path, self.system.target()))
        };
        let own = (entry.kind == Kind::Lib).then(|| of_library(found)).flatten();
        own.or_else(|| sole(self.kin(entry, found, Kind::Lib).filter_map(|kin| of_library(&kin))))
    }

    /// The release of the toolkit in the folders marked with the major `marked`, or with none.
    pub fn neighbours_release(&self, marked: Option<u32>) -> Option<Version> {
        let usable = |kind, name| self.usable(catalog::entry(kind, name), marked).into_iter();
        let from_header = |name, macros: &VersionMacros| {
            usable(Kind::Header, name).find_map(|header| read_macros(macros, &header.folder.path))
        };
        let names = || {
            let libraries = ["cudart", "nvrtc", "nvrtc-builtins"].into_iter();
            libraries.flat_map(|name| usable(Kind::Lib, name)).flat_map(|library| library.names)
        };
        let sole_major = || sole(names().filter_map(|name| name.cuda()));
        let from_folder = || {
            let named = release_in_name(&self.system.real_path(self.root()).ok()?);
            named.filter(|named| sole_major().is_none_or(|major| major == named.major()))
        };
        self.releases.get(marked, || {
            (catalog::entry(Kind::Header, "cudart").component.macros.as_ref())
                .and_then(|macros| from_header("cudart", macros))
                .or_else(|| from_header("cuda", &CUDA_H))
                .or_else(|| self.layout.packages.release())
                .or_else(|| version_file(self.root()))
                .or_else(|| sole_major().and(names().find_map(|name| name.full_version())))
                .or_else(|| usable(Kind::Tool, "nvcc").find_map(|nvcc| banner(&nvcc.path)))
                .or_else(from_folder)
                .or_else(|| Some(Version::new(&[sole_major()?])))
                .map(|version| version.release())
        })
    }
}

const CUDA_H: VersionMacros = VersionMacros { headers: &["cuda.h"], names: &["CUDA_VERSION"] };

/// The first number of a shared library's name.
fn generation(found: &Match) -> Option<u32> {
    found.names.iter().find_map(|name| name.version).map(|version| version.major())
}

fn sole(mut majors: impl Iterator<Item = u32>) -> Option<u32> {
    let first = majors.next()?;
    majors.all(|major| major == first).then_some(first)
}

/// The CUDA major that a library's own name gives away, or else the names of those it needs.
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
        let text = files::read_text(&files::join(folder, header), HEADER_START)?;
        let numbers: Vec<_> =
            macros.names.iter().map_while(|name| files::macro_value(&text, name)).collect();
        match (macros.names.len(), numbers.as_slice()) {
            (_, []) => None,
            (1, [encoded]) => Some(Version::new(&[encoded / 1000, encoded % 1000 / 10])),
            _ => Some(Version::new(&numbers)),
        }
    })
}

/// The release in a toolkit's `version.json`, whose entry `cuda` gives it, or its `version.txt`.
fn version_file(root: &Path) -> Option<Version> {
    let after = |file: &str, markers: &[&str]| {
        let text = files::read_text(&root.join(file), HEADER_START)?;
        let skip = |rest, marker| str::split_once(rest, marker).map(|(_, rest)| rest);
        Version::within(markers.iter().copied().try_fold(text.as_str(), skip)?)
    };
    after("version.json", &["\"cuda\"", "\"version\""]).or_else(|| after("version.txt", &["CUDA"]))
}

/// The release that `nvcc --version` would print, which is text in the program.
fn banner(nvcc: &Path) -> Option<Version> {
    const LARGEST_NVCC: u64 = 128 << 20;
    const BANNER: &[u8] = b"compilation tools, release ";
    let bytes = files::read_start(nvcc, LARGEST_NVCC).ok()?;
    memchr::memmem::find_iter(&bytes, BANNER).find_map(|start| {
        let release = bytes[start + BANNER.len()..].split(|byte| *byte == b',').next()?;
        Version::exact(str::from_utf8(release).ok()?)
    })
}

/// The release in a root such as `cuda-12.4`, `CUDA/v12.4` or `cuda/12.4.1`.
fn release_in_name(root: &Path) -> Option<Version> {
    let name = files::name_of(root).to_ascii_lowercase();
    let parent = files::name_of(root.parent()?);
    let release = match parent.eq_ignore_ascii_case("cuda") {
        true => name.trim_start_matches('v'),
        false => name.strip_prefix("cuda-")?,
    };
    Version::exact(release)
}
