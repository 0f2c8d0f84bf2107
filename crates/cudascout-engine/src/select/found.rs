use std::path::Path;
use std::sync::OnceLock;

use cudascout_base::{Reason, Source, Step, Trail, Verdict, Version, Via};
use cudascout_binary::{Loader, loader_name};
use cudascout_catalog::{Entry, Kind};

use crate::Installation;
use crate::packages::InstalledPackage;
use crate::site::File;

/// A CUDA file such as `libcublas.so.12`, or a folder of headers, and how it was found.
#[derive(Clone, Debug)]
pub struct Found {
    pub(crate) file: File,
    pub(crate) installation: Installation,
    pub(crate) is_borrowed: bool,
    pub(crate) trail: Trail,
    /// The search's log, with a note added if the system loader would pick another copy of the
    /// library. It is computed on demand, since few callers need it.
    pub(crate) trail_with_notes: OnceLock<Trail>,
}

impl Found {
    /// Returns whether this is a shared library, a set of headers, a tool, and so on.
    pub fn kind(&self) -> Kind {
        self.file.entry.kind
    }

    /// Returns the canonical name of what was found, such as `cublasLt`.
    pub fn name(&self) -> &'static str {
        self.file.entry.name
    }

    /// Returns the absolute path of the file. For headers, it is the folder to add to the include
    /// path.
    pub fn path(&self) -> &Path {
        self.file.result_path()
    }

    /// Returns the component's own version, as precisely as the files reveal it. It need not match
    /// the CUDA release: cuBLAS 13.4 in CUDA 13.2 is normal.
    pub fn version(&self) -> Option<Version> {
        self.installation.site.version(&self.file)
    }

    /// Returns the CUDA release of the file's installation, or `None` if the file is not tied to a
    /// CUDA major.
    pub fn cuda(&self) -> Option<Version> {
        self.file.cuda.and(self.installation.cuda())
    }

    /// Returns how the file was found, such as through wheels or `PATH`.
    pub fn source(&self) -> Source {
        self.installation.source()
    }

    /// Returns the variable or the path through which the file was found, such as `CUDA_HOME`.
    pub fn via(&self) -> &str {
        self.installation.via()
    }

    /// Returns the installation that the file belongs to.
    pub fn installation(&self) -> &Installation {
        &self.installation
    }

    /// Returns whether the file comes from an installation other than the selected one,
    /// [`Toolkit::anchor`](crate::Toolkit::anchor).
    pub fn is_borrowed(&self) -> bool {
        self.is_borrowed
    }

    /// Returns each place that the search tried on the way to this file.
    pub fn trail(&self) -> &Trail {
        self.trail_with_notes.get_or_init(|| {
            let mut trail = self.trail.clone();
            if let Some(note) = self.loader_conflict_note() {
                trail.push(note);
            }
            trail
        })
    }

    /// Returns the steps of the search that point to a mistake in the user's set-up.
    pub fn warnings(&self) -> impl Iterator<Item = &Step> {
        self.trail.warnings()
    }

    /// Returns a note for the trail if a program that asks the system loader for this library would
    /// get a different copy.
    fn loader_conflict_note(&self) -> Option<Step> {
        let (system, path) = (&self.installation.site.system, self.path());
        if self.kind() != Kind::Lib {
            return None;
        }
        let soname = loader_name(path);
        let loader_choice = Loader::new(system).resolve(&soname)?;
        let reason = Reason::LoaderPicksAnother { soname, via: loader_choice.via };
        (system.real_path(&loader_choice.path).ok() != system.real_path(path).ok())
            .then(|| Step::new(Verdict::Note, Source::Loader, reason).at(loader_choice.path))
    }
}

/// The catalog entry, the package and other details of a found file.
///
/// These methods are for cudascout's own crates, and are not part of the public API.
#[doc(hidden)]
impl Found {
    /// Returns the file's entry in the catalog.
    pub fn entry(&self) -> Entry {
        self.file.entry
    }

    /// Returns the setting or path through which the file was found, as a value. [`Found::via`]
    /// returns it as text.
    pub fn via_value(&self) -> &Via {
        &self.installation.site.via
    }

    /// Returns the major and minor of a part that is versioned like CUDA, such as nvcc. It may
    /// differ from the runtime's release.
    pub fn own_release(&self) -> Option<Version> {
        let precise =
            |version: Option<Version>| version.filter(|version| version.minor().is_some());
        precise(self.version()).or_else(|| precise(self.cuda())).map(|version| version.release())
    }

    /// Returns the pip, conda or Nix package that installed the file, if it is known.
    pub fn package(&self) -> Option<InstalledPackage> {
        self.installation.site.package(&self.file)
    }
}
