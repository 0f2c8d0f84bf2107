//! Finds the copy of each CUDA library that a wheel was built against.

use std::path::{Path, PathBuf};

use cudascout_base::{Error, ErrorKind, Result, System, distinct, files};
use cudascout_binary::{Loader, is_stub, loader_name};
use cudascout_catalog::{Entry, identify_library};
use cudascout_engine::{Found, Request, Toolkit};
use cudascout_inspect::{WheelBinaries, identify_copy};

use crate::resolver::OTHER_TOOLKIT;

/// The places where the build may have taken its libraries from.
pub struct BuildToolkit {
    system: System,
    /// The absolute folders in the search paths of the wheel's files.
    linked_folders: Vec<PathBuf>,
    selected: Result<Toolkit>,
}

impl BuildToolkit {
    /// `major` is the CUDA major of the wheel's files, if they tell one.
    pub fn new(request: &Request, as_built: &WheelBinaries, major: Option<u32>) -> Result<Self> {
        let selected = match major {
            Some(major) => request.clone().cuda(&major.to_string())?.find(),
            None => request.find(),
        };
        let selected = match selected {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            selected => selected.map(|toolkit| toolkit.for_building()),
        };
        let entries = as_built.all.iter().flat_map(|binary| binary.search_path()).map(Path::new);
        let linked_folders = distinct(entries.filter(|it| it.is_absolute()).map(Path::to_owned));
        Ok(Self { system: request.machine()?, linked_folders, selected })
    }

    /// The CUDA major of the selected toolkit.
    pub fn major(&self) -> Option<u32> {
        Some(self.selected.as_ref().ok()?.cuda()?.major())
    }

    /// Returns the build's copy of a library, which has this `soname` if one is given.
    ///
    /// A search path that the linker wrote into the wheel is the best evidence. Without one, the
    /// selected toolkit is taken to be the build's, and after that what the loader finds.
    pub fn find(&self, entry: Entry, soname: Option<&str>) -> Result<Found> {
        let selected = self.selected_copy(entry);
        let is_wanted = |found: &Found| self.is_named(&loader_name(found.path()), entry, soname);
        let by_loader = || self.identify(entry, &Loader::new(&self.system).resolve(soname?)?.path);
        let found = (self.linked_copy(entry, soname))
            .or_else(|| selected.clone().ok().filter(is_wanted))
            .or_else(by_loader);
        found.ok_or_else(|| match &selected {
            Ok(other) => {
                Error::not_found(format!("the toolkit has only {}", other.path().display()))
                    .with_help(OTHER_TOOLKIT.to_owned())
            }
            Err(error) => error.clone(),
        })
    }

    /// Returns the copy of a library that a search path of the wheel's own files leads to.
    pub fn linked_copy(&self, entry: Entry, soname: Option<&str>) -> Option<Found> {
        self.linked_folders.iter().find_map(|folder| {
            let names = files::names(folder, |name| self.is_named(name, entry, soname)).ok()?;
            names.iter().find_map(|name| self.identify(entry, &folder.join(name)))
        })
    }

    fn selected_copy(&self, entry: Entry) -> Result<Found> {
        self.selected.clone()?.locate_entry(entry)
    }

    fn is_named(&self, name: &str, entry: Entry, soname: Option<&str>) -> bool {
        match soname {
            Some(soname) => name == soname,
            None => identify_library(name, self.system.target().os())
                .is_some_and(|it| it.entry == entry),
        }
    }

    fn identify(&self, entry: Entry, path: &Path) -> Option<Found> {
        let real = files::real(path).ok().filter(|real| !is_stub(real))?;
        identify_copy(&self.system, entry, &real, self.selected_copy(entry).ok())
    }
}
