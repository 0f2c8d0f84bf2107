use std::fmt;
use std::path::Path;
use std::sync::Arc;

use cudascout_base::{Defect, Reason, Source, Step, Verdict, Version};
use cudascout_catalog::{Entry, Kind};

use crate::site::{File, Site};

/// The CUDA files of one major version in one place, such as a toolkit folder or a Python
/// environment. It need not be a complete toolkit.
#[derive(Clone)]
pub struct Installation {
    pub(crate) site: Arc<Site>,
    pub(crate) major: Option<u32>,
}

impl Installation {
    /// Returns how the installation was found, such as through wheels or `PATH`.
    pub fn source(&self) -> Source {
        self.site.source
    }

    /// Returns the variable or the path through which the installation was found, such as
    /// `CUDA_HOME`.
    pub fn via(&self) -> &str {
        &self.site.via_text
    }

    /// Returns the toolkit's root, or the environment's prefix.
    pub fn root(&self) -> &Path {
        self.site.root()
    }

    /// Returns the CUDA release, taken from the runtime, or else nvcc, or else NVRTC. An
    /// installation with only add-ons such as cuDNN has just a major, or no release at all.
    pub fn cuda(&self) -> Option<Version> {
        self.major.map(|major| self.site.release_of_major(major))
    }

    /// Returns the components of which the installation has a usable file, such as `cudart` and
    /// `cublas`.
    pub fn components(&self) -> Vec<&'static str> {
        let usable = self.site.all_files().filter(|file| file.fits(self.major));
        let mut names = Vec::new();
        for file in usable {
            // CUDA 12's nvcc wheel has ptxas but no nvcc, so list it as `ptxas` and not as a
            // compiler.
            let main_tool = file.entry.component.entries().next().filter(|p| p.kind == Kind::Tool);
            let name = match main_tool {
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

    /// Returns the installations in `site` that have a runtime, an nvcc or an NVRTC, newest first.
    pub(crate) fn toolkits_in(site: &Arc<Site>) -> impl Iterator<Item = Self> {
        site.core_majors().into_iter().map(|major| Self::new(site, major))
    }

    pub(crate) fn all_in(site: &Arc<Site>) -> impl Iterator<Item = Self> {
        site.all_majors().into_iter().map(|major| Self::new(site, major))
    }

    /// Returns the installation's best usable copy of `entry`.
    pub(crate) fn file(&self, entry: Entry) -> Option<File> {
        self.site.files(entry).iter().find(|file| file.fits(self.major)).cloned()
    }

    /// Returns a runtime or NVRTC library that is built for another platform, if the installation
    /// has none for the target.
    pub(crate) fn foreign_library(&self) -> Option<File> {
        let libraries = || self.site.core_files().filter(|file| file.entry.kind == Kind::Lib);
        let is_foreign = |file: &File| matches!(file.defect, Some(Defect::Foreign(_)));
        let foreign = libraries().find(is_foreign)?;
        let has_usable_library = libraries().any(|file| file.fits(self.major));
        if has_usable_library { None } else { Some(foreign) }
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
