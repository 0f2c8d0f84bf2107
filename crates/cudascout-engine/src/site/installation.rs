use std::fmt;
use std::path::Path;
use std::sync::Arc;

use cudascout_base::{Defect, Reason, Source, Step, Verdict, Version};
use cudascout_catalog::{Entry, Kind};

use crate::site::{File, Site};

/// The files of one CUDA major that one source led to. It may be partial.
#[derive(Clone)]
pub struct Installation {
    pub(crate) site: Arc<Site>,
    pub(crate) major: Option<u32>,
}

impl Installation {
    /// The source that led to it.
    pub fn source(&self) -> Source {
        self.site.source
    }

    /// The variable or file that led to it.
    pub fn via(&self) -> &str {
        &self.site.via_words
    }

    /// The toolkit's root, or the environment's prefix.
    pub fn root(&self) -> &Path {
        self.site.root()
    }

    /// Its CUDA release, from its runtime, else its nvcc, else its NVRTC. An installation of
    /// add-ons alone has only a major, or not even that.
    pub fn cuda(&self) -> Option<Version> {
        self.major.map(|major| self.site.release_of_major(major))
    }

    /// The components that it has a usable file of, such as `cudart` and `cublas`.
    pub fn components(&self) -> Vec<&'static str> {
        let usable = self.site.all_files().filter(|file| file.fits(self.major));
        let mut names = Vec::new();
        for file in usable {
            // CUDA 12's nvcc wheel has ptxas alone, and must not pass for a compiler.
            let principal = file.entry.component.entries().next().filter(|p| p.kind == Kind::Tool);
            let name = match principal {
                Some(tool) if self.file(tool).is_none() && file.entry.kind != Kind::Tool => {
                    continue;
                }
                Some(tool) if self.file(tool).is_none() => file.entry.name,
                _ => file.entry.component.name,
            };
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    pub(crate) fn new(site: &Arc<Site>, major: Option<u32>) -> Self {
        Self { site: Arc::clone(site), major }
    }

    /// The installations in `site` that hold a runtime, an nvcc or an NVRTC, newest first.
    pub(crate) fn toolkits_in(site: &Arc<Site>) -> impl Iterator<Item = Self> {
        site.core_majors().into_iter().map(|major| Self::new(site, major))
    }

    pub(crate) fn all_in(site: &Arc<Site>) -> impl Iterator<Item = Self> {
        site.all_majors().into_iter().map(|major| Self::new(site, major))
    }

    /// Its best usable copy of `entry`.
    pub(crate) fn file(&self, entry: Entry) -> Option<File> {
        self.site.files(entry).iter().find(|file| file.fits(self.major)).cloned()
    }

    /// A core library that is for another platform, if it has none for the target.
    pub(crate) fn foreign_library(&self) -> Option<File> {
        let libraries = || self.site.core_files().filter(|file| file.entry.kind == Kind::Lib);
        let is_foreign = |file: &File| matches!(file.defect, Some(Defect::Foreign(_)));
        libraries().find(is_foreign).filter(|_| !libraries().any(|file| file.fits(self.major)))
    }

    pub(crate) fn step(&self, verdict: Verdict, reason: Reason) -> Step {
        Step::new(verdict, self.source(), reason).at(self.root()).of_cuda(self.cuda())
    }
}

impl PartialEq for Installation {
    fn eq(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.site.layout, &other.site.layout);
        let is_same_place = || ours.root == theirs.root && ours.trees == theirs.trees;
        self.major == other.major && (Arc::ptr_eq(&self.site, &other.site) || is_same_place())
    }
}

impl Eq for Installation {}

impl fmt::Debug for Installation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Installation")
            .field("source", &self.source())
            .field("root", &self.root())
            .field("cuda", &self.cuda())
            .finish()
    }
}
