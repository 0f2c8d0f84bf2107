use std::path::Path;
use std::sync::OnceLock;

use cudascout_base::{Reason, Source, Step, Trail, Verdict, Version, Via};
use cudascout_binary::{Loader, loader_name};
use cudascout_catalog::{Entry, Kind};

use crate::Installation;
use crate::packages::InstalledPackage;
use crate::site::File;

/// A file, or a folder of headers, and how it was found.
#[derive(Clone, Debug)]
pub struct Found {
    pub(crate) file: File,
    pub(crate) installation: Installation,
    pub(crate) is_borrowed: bool,
    pub(crate) trail: Trail,
    /// The trail with its notes, which few callers ask for.
    pub(crate) noted: OnceLock<Trail>,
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
        self.installation.site.version(&self.file)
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
        self.noted.get_or_init(|| {
            let mut trail = self.trail.clone();
            self.loaders_rival().into_iter().for_each(|note| trail.push(note));
            trail
        })
    }

    /// The steps of the trail that point to a mistake in the user's set-up.
    pub fn warnings(&self) -> impl Iterator<Item = &Step> {
        self.trail.warnings()
    }

    /// A note, if a program that asks the system loader for this library would get another copy.
    fn loaders_rival(&self) -> Option<Step> {
        let (system, path) = (&self.installation.site.system, self.path());
        let soname = (self.kind() == Kind::Lib).then(|| loader_name(path))?;
        let rival = Loader::new(system).resolve(&soname)?;
        let reason = Reason::LoaderPicksAnother { soname, via: rival.via };
        (system.real_path(&rival.path).ok() != system.real_path(path).ok())
            .then(|| Step::new(Verdict::Note, Source::Loader, reason).at(rival.path))
    }
}

/// Where a [`Found`] came from.
/// These methods serve cudascout's own crates, and are not part of the public API.
#[doc(hidden)]
impl Found {
    /// What the catalog says of it.
    pub fn entry(&self) -> Entry {
        self.file.entry
    }

    /// What [`Found::via`] puts into words.
    pub fn led_by(&self) -> &Via {
        &self.installation.site.via
    }

    /// The release of a part that is numbered like CUDA, such as nvcc. It may differ from the runtime's.
    pub fn own_release(&self) -> Option<Version> {
        let precise =
            |version: Option<Version>| version.filter(|version| version.minor().is_some());
        precise(self.version()).or_else(|| precise(self.cuda())).map(|version| version.release())
    }

    /// The package that installed it.
    pub fn package(&self) -> Option<InstalledPackage> {
        self.installation.site.package(&self.file)
    }
}
