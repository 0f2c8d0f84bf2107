//! Chooses a consistent set of libraries, headers and tools.
//!
//! The *anchor* is the installation that fixes the CUDA major. A part that the anchor lacks is
//! *borrowed* from a *lender*: another installation of the same major.

mod anchor;
mod explain;
mod found;
mod groups;
mod parts;
mod resolution;
mod resolver;
mod symbols;

use std::sync::Arc;

use cudascout_base::{Memo, Source, Trail, Via};
use cudascout_catalog::{Entry, Group, Kind};

use crate::Installation;
use crate::site::{File, Layout, Site};
use crate::sources::Search;

pub use anchor::select;
pub use found::Found;
pub use resolution::{Origin, Resolution, ResolvedPart};
pub use resolver::FromToolkit;

/// The selected CUDA installation (the anchor), and a cache of the file that was chosen for each
/// library, header set or tool so far.
pub struct Selection {
    pub search: Arc<Search>,
    pub anchor: Installation,
    pub trail: Trail,
    /// Whether the request is for compiling. If so, the runtime's headers come from wherever nvcc
    /// does. Otherwise the anchor's own headers are used, since they match its NVRTC.
    compiles: bool,
    providers: Memo<Group, Arc<groups::Provider>>,
    choices: Memo<(Kind, &'static str), Arc<Choice>>,
}

/// The result of looking for one library, header set or tool.
#[derive(Default)]
pub struct Choice {
    pub pick: Option<(Installation, File)>,
    trail: Trail,
    /// The command-line option, such as `--cuda 13`, that would select a copy of the file that was
    /// found but rejected.
    remedy: Option<Remedy>,
}

/// A command-line option that would make the search accept a file that it rejected, such as
/// `--cuda 13` for a library of CUDA 13, or `--need nvcc`.
enum Remedy {
    Cuda(u32),
    Need(Entry),
}

impl Selection {
    fn new(search: &Arc<Search>, anchor: Installation) -> Self {
        Self {
            search: Arc::clone(search),
            anchor,
            trail: Trail::default(),
            compiles: search.settings.compiles(),
            providers: Memo::default(),
            choices: Memo::default(),
        }
    }

    /// Returns a selection with the same installation, but for compiling: the runtime's headers
    /// come from wherever nvcc does, and so does the runtime if it is newer there.
    pub fn for_building(&self) -> Self {
        Self {
            compiles: true,
            trail: self.trail.clone(),
            ..Self::new(&self.search, self.anchor.clone())
        }
    }
}

/// Returns a selection with no installation, which can find the driver and nothing else.
pub fn driver_only(search: &Arc<Search>) -> Selection {
    let nothing =
        Arc::new(Site::new(&search.system, Source::System, Via::Caller, Layout::default()));
    Selection::new(search, Installation::new(&nothing, None))
}
