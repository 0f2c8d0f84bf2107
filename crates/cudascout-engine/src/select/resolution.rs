//! The paths of all of a selected toolkit's libraries, headers and tools, as plain data.

use std::path::PathBuf;
use std::sync::Arc;

use cudascout_base::{Source, Version};
use cudascout_catalog::{self as catalog, Entry, Kind, Tie};

use super::Selection;
use super::found::Found;
use crate::site::{Installation, Site};

/// Every library, header set and tool of a toolkit, with its path and CUDA release. The driver is
/// not included.
#[derive(Clone, Debug, PartialEq)]
pub struct Resolution {
    /// The CUDA release of the selected installation.
    pub cuda: Option<Version>,
    /// The installation that fixes the CUDA major.
    pub anchor: Origin,
    /// The other installations from which the toolkit takes files that its main one lacks, such as
    /// cuDNN, in the order of the search.
    pub lenders: Vec<Origin>,
    /// The toolkit's libraries, header sets and tools, in the order of the catalog.
    pub parts: Vec<ResolvedPart>,
}

/// The CUDA installation that one of a toolkit's files comes from.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    /// How the installation was found.
    pub source: Source,
    /// The toolkit's root, or the environment's prefix.
    pub root: PathBuf,
}

/// One library, header set or tool of a toolkit, with the path that was chosen for it.
#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedPart {
    /// Which library, header set or tool this is, such as the cuBLAS library.
    pub entry: Entry,
    /// The path of the file. For headers, it is the folder to add to the include path.
    pub path: PathBuf,
    /// The CUDA release of the file's installation, or `None` if the file is not tied to a CUDA
    /// major.
    pub cuda: Option<Version>,
}

impl Resolution {
    pub(crate) fn of(selection: &Selection) -> Self {
        let entries = catalog::entries().filter(|entry| entry.tie != Tie::Driver);
        let found: Vec<_> = entries.filter_map(|entry| selection.pick(entry)).collect();
        let lender_in = |site: &Arc<Site>| {
            let mut installations = found.iter().map(Found::installation);
            let used = installations.find(|used| Arc::ptr_eq(&used.site, site))?;
            (*used != selection.anchor).then(|| Origin::of(used))
        };
        Self {
            cuda: selection.anchor.cuda(),
            anchor: Origin::of(&selection.anchor),
            lenders: selection.search.sites().filter_map(lender_in).collect(),
            parts: found.iter().map(ResolvedPart::of).collect(),
        }
    }

    /// Returns the parts of one kind.
    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &ResolvedPart> {
        self.parts.iter().filter(move |part| part.entry.kind == kind)
    }

    /// Returns the part with this kind and catalog name, if the toolkit has it.
    pub fn part(&self, kind: Kind, name: &str) -> Option<&ResolvedPart> {
        self.of_kind(kind).find(|part| part.entry.name == name)
    }
}

impl Origin {
    fn of(installation: &Installation) -> Self {
        Self { source: installation.source(), root: installation.root().to_owned() }
    }
}

impl ResolvedPart {
    fn of(found: &Found) -> Self {
        Self { entry: found.entry(), path: found.path().to_owned(), cuda: found.cuda() }
    }
}
