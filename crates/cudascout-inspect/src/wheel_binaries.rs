//! The libraries and programs in a wheel, and where each looks for its libraries once installed.

use std::path::PathBuf;
use std::rc::Rc;

use cudascout_base::{Defect, Error, Platform, Result, System, files};
use cudascout_binary::graph::{Module, Modules};
use cudascout_catalog::{LibraryName, Tie, identify_library};
use cudascout_wheel::{Wheel, WheelFile};

use crate::file_names::is_named_like_a_library;

/// A library or a program in a wheel.
pub struct WheelBinary {
    /// Its entry in the wheel.
    pub file: WheelFile,
    /// Where it was unpacked.
    pub path: PathBuf,
    /// Its headers and symbols.
    pub module: Rc<Module>,
}

impl WheelBinary {
    /// Its path in messages: from `site-packages`, if it is installed there.
    pub fn label(&self) -> &str {
        self.file.unpacked_path()
    }

    /// The folder that it is installed in, from `site-packages`. That is empty at the top.
    pub fn folder(&self) -> &str {
        self.label().rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    /// The entries of its `RUNPATH`, or else of its `RPATH`.
    pub fn search_path(&self) -> impl Iterator<Item = &str> {
        let links = &self.module.links;
        links.runpath.iter().chain(&links.rpath).take(1).flat_map(|list| list.split(':'))
    }

    /// Whether it could open a library by name, and so needs the search paths for `--with`. Any
    /// dynamic file in `site-packages` could, since what it links inherits its rpath.
    pub fn may_open_libraries(&self) -> bool {
        let calls_dlopen = self.module.imports().iter().any(|import| import.name == "dlopen");
        calls_dlopen || self.file.site_path().is_some() && !self.module.links.needed.is_empty()
    }

    /// Whether an entry of its search path starts at `$ORIGIN` and leads out of `site-packages`.
    pub fn searches_outside_site(&self) -> bool {
        self.search_path()
            .any(|it| starts_at_origin(it) && folder_in_site(self.folder(), it).is_none())
    }

    /// The folders within `site-packages` that its search path leads to.
    pub fn search_folders(&self) -> impl Iterator<Item = String> {
        self.search_path().filter_map(|entry| folder_in_site(self.folder(), entry))
    }
}

/// The binaries of a wheel that are built for one platform.
pub struct WheelBinaries {
    /// In the order of their paths.
    pub all: Vec<WheelBinary>,
    platform: Platform,
}

impl WheelBinaries {
    /// Reads the headers of each binary for `platform`. A library that is cut short is an error.
    pub fn of(wheel: &Wheel, platform: Platform) -> Result<Self> {
        let (system, modules) = (System::new(platform), Modules::default());
        let mut all = Vec::new();
        for file in &wheel.files {
            let path = wheel.path_of(file);
            match modules.open_for(&system, &path) {
                Ok(module) => all.push(WheelBinary { file: file.clone(), path, module }),
                Err(defect @ (Defect::Truncated | Defect::Damaged(_)))
                    if is_named_like_a_library(files::name_of(&path)) =>
                {
                    return Err(Error::invalid(format!(
                        "{} in {} {defect}",
                        file.name, wheel.name
                    )));
                }
                Err(_) => {}
            }
        }
        all.sort_by(|a, b| a.label().cmp(b.label()));
        Ok(Self { all, platform })
    }

    /// Returns the binaries in `site-packages` whose file is called `name`.
    pub fn named(&self, name: &str) -> impl Iterator<Item = &WheelBinary> {
        let installed = self.all.iter().filter(|binary| binary.file.site_path().is_some());
        installed.filter(move |binary| files::name_of(&binary.path).eq_ignore_ascii_case(name))
    }

    /// Whether a binary of the wheel has this file name or this soname.
    pub fn has(&self, name: &str) -> bool {
        self.named(name).next().is_some()
            || self.has_outside_site(name)
            || self.all.iter().any(|binary| binary.module.links.soname.as_deref() == Some(name))
    }

    /// Whether any binary of the wheel links a library of this name.
    pub fn links(&self, name: &str) -> bool {
        self.all.iter().any(|binary| binary.module.links.needed.iter().any(|it| it == name))
    }

    /// Whether a binary that is installed outside `site-packages`, as in the environment's `lib`,
    /// has this file name.
    pub fn has_outside_site(&self, name: &str) -> bool {
        self.all.iter().any(|it| it.file.site_path().is_none() && files::name_of(&it.path) == name)
    }

    /// Identifies a CUDA library that must come from outside the wheel, and is not the driver's.
    pub fn outside_cuda_library(&self, name: &str) -> Option<LibraryName> {
        let library = identify_library(name, self.platform.os())?;
        (library.entry.tie != Tie::Driver && !self.has(name)).then_some(library)
    }
}

/// Resolves a search path's `entry` for a file in `folder`. Both `folder` and the result are paths
/// from `site-packages`. Returns `None` if the entry does not start at `$ORIGIN`, or leads outside.
pub fn folder_in_site(folder: &str, entry: &str) -> Option<String> {
    let (origin, relative) = entry.split_once('/').unwrap_or((entry, ""));
    if !["$ORIGIN", "${ORIGIN}"].contains(&origin) {
        return None;
    }
    let mut parts = Vec::new();
    for part in folder.split('/').chain(relative.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            name => parts.push(name),
        }
    }
    Some(parts.join("/"))
}

/// Whether an entry of a search path is relative to the folder of its file.
pub fn starts_at_origin(entry: &str) -> bool {
    entry.starts_with("$ORIGIN") || entry.starts_with("${ORIGIN}")
}
