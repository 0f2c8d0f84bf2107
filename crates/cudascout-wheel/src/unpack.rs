//! Unpacks a wheel that may come from anyone: nothing is written outside the given folder.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::Path;

use cudascout_base::{Context, Error, Result, distinct, files};
use zip::ZipArchive;

use crate::name::WheelName;
use crate::record;
use crate::requirement::normalized;
use crate::wheel::{Wheel, WheelFile};

/// PyTorch's wheel has some 12,000 files and unpacks to under 2 GiB.
const MOST_FILES: usize = 200_000;
const LARGEST_GIB: u64 = 16;

pub(crate) type Archive = ZipArchive<BufReader<File>>;

impl Wheel {
    /// Unpacks the wheel at `path` into `folder/site-packages`.
    ///
    /// The archive's directory is checked first, so a wheel that is too large, or has a path that
    /// leaves it, is refused before any of it is written.
    pub fn unpack(path: &Path, folder: &Path) -> Result<Self> {
        files::open(path).cannot("read", path)?;
        let mut wheel = Self {
            name: WheelName::of(path)?,
            dist_info: String::new(),
            files: Vec::new(),
            archive: path.to_owned(),
            site: folder.join("site-packages"),
        };
        let mut archive = wheel.open_archive()?;
        let (indices, files): (Vec<_>, _) = wheel.list(&mut archive)?.into_iter().unzip();
        wheel.files = files;
        wheel.dist_info = wheel.find_dist_info()?;
        for (position, index) in indices.into_iter().enumerate() {
            wheel.files[position].checksum = wheel.extract(&mut archive, index, position)?;
        }
        Ok(wheel)
    }

    pub(crate) fn open_archive(&self) -> Result<Archive> {
        let file = files::open(&self.archive).cannot("read", &self.archive)?;
        ZipArchive::new(BufReader::new(file))
            .map_err(|error| self.damage(format!("it is not a whole ZIP archive ({error})")))
    }

    /// Returns each file in the archive's directory, with its index there.
    fn list(&self, archive: &mut Archive) -> Result<Vec<(usize, WheelFile)>> {
        let refuse = |why: String| Err(Error::invalid(format!("{} {why}", self.archive.display())));
        if archive.len() > MOST_FILES {
            return refuse(format!("has more than {MOST_FILES} files"));
        }
        let (mut files, mut paths, mut total) = (Vec::new(), HashSet::new(), 0_u64);
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index).map_err(|error| self.damage(error))?;
            let name = entry.name().map_err(|error| self.damage(error))?.into_owned();
            if leaves_folder(&name) {
                return refuse(format!("has a path that leads out of it: {name:?}"));
            }
            if entry.is_symlink() {
                return refuse(format!("has the symlink {name:?}, which installers do not make"));
            }
            total = total.saturating_add(entry.size());
            if total > LARGEST_GIB << 30 {
                return refuse(format!("would unpack to more than {LARGEST_GIB} GiB"));
            }
            if entry.is_dir() {
                continue;
            }
            let is_executable = entry.unix_mode().is_some_and(|mode| mode & 0o111 != 0);
            let file =
                WheelFile { name, is_executable, size: entry.size(), checksum: String::new() };
            if !paths.insert(self.path_of(&file)) {
                return Err(self.damage(format!("two of its files are {}", file.unpacked_path())));
            }
            files.push((index, file));
        }
        Ok(files)
    }

    /// Returns the one `.dist-info` folder at the top, which must be that of the wheel's project.
    fn find_dist_info(&self) -> Result<String> {
        let tops = self.files.iter().filter_map(|file| Some(file.name.split_once('/')?.0));
        let [folder] = distinct(tops.filter(|top| top.ends_with(".dist-info")))[..] else {
            return Err(self.damage("a wheel has exactly one .dist-info folder"));
        };
        let project = folder.rsplit_once('-').and_then(|(name, _)| name.rsplit_once('-'));
        if project.and_then(|(name, _)| normalized(name)) != normalized(&self.name.distribution) {
            return Err(self.damage(format!("{folder} is of another project than its name says")));
        }
        for required in ["METADATA", "WHEEL", "RECORD"].map(|name| format!("{folder}/{name}")) {
            if self.files.iter().all(|file| file.name != required) {
                return Err(self.damage(format!("it has no {required}")));
            }
        }
        Ok(folder.to_owned())
    }

    /// Writes `self.files[position]`, which is at `index` in the archive, and returns its checksum.
    fn extract(&self, archive: &mut Archive, index: usize, position: usize) -> Result<String> {
        let file = &self.files[position];
        let damage = |why: &dyn std::fmt::Display| self.damage(format!("{}: {why}", file.name));
        let entry = archive.by_index(index).map_err(|error| damage(&error))?;
        let path = self.path_of(file);
        let created = fs::create_dir_all(path.parent().unwrap_or(&path));
        let output = created.and_then(|()| File::create_new(&path));
        // One byte more than is declared shows a false size, and reaching the end checks the CRC.
        let copied =
            output.and_then(|output| record::copy_with_checksum(entry.take(file.size + 1), output));
        match copied {
            Ok((checksum, size)) if size == file.size => Ok(checksum),
            Ok(_) => Err(damage(&"its size is not the declared one")),
            Err(error) if is_fault_of_wheel(&error) => Err(damage(&error)),
            Err(error) => Err(error).cannot("write", &path),
        }
    }
}

/// Whether a path from the archive would land outside the wheel's folder, on Linux or on Windows.
fn leaves_folder(name: &str) -> bool {
    let has_drive = name.chars().nth(1) == Some(':') || cfg!(windows) && name.contains(':');
    has_drive
        || name.starts_with('/')
        || name.contains(['\\', '\0'])
        || name.split('/').any(|part| part == "..")
}

/// Tells bad data, or a name that is both a file and a folder, from a full disk and the like.
fn is_fault_of_wheel(error: &io::Error) -> bool {
    use io::ErrorKind::{AlreadyExists, InvalidData, InvalidInput, NotADirectory, UnexpectedEof};
    [AlreadyExists, InvalidData, InvalidInput, NotADirectory, UnexpectedEof].contains(&error.kind())
}
