//! Choosing one set of parts that belong together.

mod anchor;
mod explain;
mod found;
mod groups;
mod parts;
mod symbols;

use std::sync::Arc;

use cudascout_base::{Memo, Source, Trail};
use cudascout_catalog::{Group, Kind};

use crate::Installation;
use crate::site::{File, Layout, Site};
use crate::sources::Search;

pub use anchor::select;
pub use found::{Found, FoundExt};

/// An anchor, and the choices made around it so far.
pub struct Selection {
    pub search: Arc<Search>,
    pub anchor: Installation,
    pub trail: Trail,
    /// The runtime and its headers must suit the compiler, rather than the anchor's NVRTC.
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
    remedy: Option<String>,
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

/// A toolkit with no anchor to speak of, since the driver needs none.
pub fn driver_alone(search: &Arc<Search>) -> Selection {
    let nothing = Arc::new(Site::new(&search.system, Source::System, "", Layout::default()));
    Selection::new(search, Installation::new(&nothing, None))
}
