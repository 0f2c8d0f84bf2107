use std::path::Path;

use crate::site::File;
use crate::{Installation, Kind, Source, Trail, Version};

/// A file, or a folder of headers, and how it was found.
#[derive(Clone, Debug)]
pub struct Found {
    pub(crate) file: File,
    pub(crate) installation: Installation,
    pub(crate) is_borrowed: bool,
    pub(crate) trail: Trail,
}

impl Found {
    /// Its kind.
    pub fn kind(&self) -> Kind {
        self.file.entry.kind
    }

    /// Its name, as the catalog spells it.
    pub fn name(&self) -> &'static str {
        self.file.entry.name
    }

    /// The absolute path of the file; for headers, of the folder to include from.
    pub fn path(&self) -> &Path {
        self.file.answer()
    }

    /// The component's own version, as far as the files tell it. cuBLAS 13.4 beside CUDA 13.2 is
    /// healthy.
    pub fn version(&self) -> Option<Version> {
        self.file.version
    }

    /// The CUDA release of its installation. A file that fits any major has none.
    pub fn cuda(&self) -> Option<Version> {
        self.file.cuda.and(self.installation.cuda())
    }

    /// The source that led to it.
    pub fn source(&self) -> Source {
        self.installation.source()
    }

    /// The variable or file that led to it.
    pub fn via(&self) -> &str {
        self.installation.via()
    }

    /// The installation that it is part of.
    pub fn installation(&self) -> &Installation {
        &self.installation
    }

    /// Whether it comes from an installation other than the toolkit's anchor.
    pub fn is_borrowed(&self) -> bool {
        self.is_borrowed
    }

    /// Each place that was tried on the way.
    pub fn trail(&self) -> &Trail {
        &self.trail
    }
}
