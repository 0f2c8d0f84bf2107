//! Choosing one set of parts that belong together.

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

/// An anchor, and the choices made around it so far.
pub struct Selection {
    pub search: Arc<Search>,
    pub anchor: Installation,
    pub trail: Trail,
    /// Whether the request compiles. Then the runtime's headers come with nvcc. Otherwise the
    /// anchor's own are kept, since they match its NVRTC.
    compiles: bool,
    providers: Memo<Group, Arc<groups::Provider>>,
    choices: Memo<(Kind, &'static str), Arc<Choice>>,
}

/// The outcome of looking for one entry.
#[derive(Default)]
pub struct Choice {
    pub pick: Option<(Installation, File)>,
    trail: Trail,
    /// The option that would select a copy which was passed over.
    remedy: Option<Remedy>,
}

/// An option that would select another copy.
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

    /// The same anchor, with the runtime and its headers following the compiler.
    pub fn for_building(&self) -> Self {
        Self {
            compiles: true,
            trail: self.trail.clone(),
            ..Self::new(&self.search, self.anchor.clone())
        }
    }
}

/// A selection with an empty anchor, which can find the driver and nothing else.
pub fn driver_alone(search: &Arc<Search>) -> Selection {
    let nothing =
        Arc::new(Site::new(&search.system, Source::System, Via::Caller, Layout::default()));
    Selection::new(search, Installation::new(&nothing, None))
}
