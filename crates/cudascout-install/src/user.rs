//! An install outside a project, which adds to the user's own toolkit of one release.

use std::path::PathBuf;

use cudascout_base::{Result, System, Version, storage};
use cudascout_catalog::{self as catalog, Entry, Group, Kind};
use cudascout_engine::Toolkit;
use cudascout_home::host_compiler::{GccNeed, ManagedGcc};
use cudascout_store::disk;

use crate::digest_cache::DigestCache;
use crate::fetcher::{Fetcher, OnProgress};
use crate::installed::{InstallPlan, Installed};
use crate::layer::Layer;
use crate::release::explain_failure;
use crate::set_aside::SetAside;
use crate::toolkit::{self, ALL, Addition, ManagedToolkit};
use crate::{gcc, order};

/// A pending install outside a project.
pub struct UserInstall<'a> {
    pub system: &'a System,
    /// The version to install, which may be a prefix such as `13`.
    pub version: Version,
    /// The toolkit that the machine already has, such as `/usr/local/cuda`, if cudascout did not
    /// install it and this install only adds what it lacks.
    pub selected: Option<Toolkit>,
    pub needs: Vec<Entry>,
    pub wants_all: bool,
}

impl UserInstall<'_> {
    pub fn install(&self, on_progress: OnProgress<'_>) -> Result<Installed> {
        if let Some(toolkit) = self.find_intact()? {
            return Ok(Installed::unchanged(toolkit));
        }
        let (fetcher, folder) =
            (&Fetcher::new(self.system, on_progress)?, storage::toolkits(self.system)?);
        let _lock = disk::lock_and_clean(&folder)?;
        SetAside::during(self.system, |set_aside| {
            let mut repaired = Vec::new();
            for layer in layers_of(&self.addition()?) {
                repaired.extend(layer.repair(fetcher, &folder, set_aside)?);
            }
            let addition = self.addition()?;
            let toolkit = match self.complete_toolkit(&addition) {
                Some(toolkit) => toolkit,
                None => {
                    on_progress(&format!("fetching CUDA {}", addition.version));
                    let fetched = addition
                        .fetch(fetcher)
                        .map_err(|error| explain_failure(error, addition.version))?;
                    toolkit::select(self.system, &addition.install(fetcher, &fetched)?)?
                }
            };
            let gcc = gcc::ensure(
                fetcher,
                self.gcc_need(&toolkit),
                addition.version.major(),
                None,
                set_aside,
            )?;
            Ok(Installed::new(toolkit, !addition.is_empty(), repaired, gcc, set_aside))
        })
    }

    pub fn dry_run(&self) -> Result<InstallPlan> {
        let addition = self.addition()?;
        let packages = if addition.is_empty() { Vec::new() } else { addition.requests().concat() };
        Ok(InstallPlan {
            damaged: self.damaged_files(layers_of(&addition)),
            ..InstallPlan::new(addition.version, packages)
        })
    }

    pub fn download(&self, on_progress: OnProgress<'_>) -> Result<InstallPlan> {
        let (version, host) = (self.version, self.system.host());
        let parts =
            [order::wanted(&self.needs, version, host.os())?, order::with_compiler(version)]
                .concat();
        let addition = Addition { version, existing: None, parts, with_all: self.wants_all };
        let fetcher = Fetcher::new(self.system, on_progress)?;
        on_progress(&format!("fetching CUDA {version}"));
        let cuda =
            addition.fetch(&fetcher).map_err(|error| explain_failure(error, version))?.version;
        let solve = &|specs: &[String]| fetcher.solve(host, cuda.major(), specs);
        fetcher.fetch(&gcc::resolve(host, cuda.major(), None, solve)?)?;
        Ok(InstallPlan::new(cuda, addition.requests().concat()))
    }

    /// Returns the toolkit if there is nothing to add or to repair. This needs no write access to
    /// the data folder, so any user can call it.
    fn find_intact(&self) -> Result<Option<Toolkit>> {
        let addition = self.addition()?;
        let Some(toolkit) = self.complete_toolkit(&addition) else { return Ok(None) };
        let mut layers = layers_of(&addition);
        if let Some(need) = self.gcc_need(&toolkit) {
            let Some(gcc) =
                ManagedGcc::all(self.system).into_iter().find(|gcc| gcc.major <= need.newest_gcc)
            else {
                return Ok(None);
            };
            layers.push(Layer(gcc.folder));
        }
        Ok(self.damaged_files(layers).is_empty().then_some(toolkit))
    }

    /// Returns the existing toolkit if `addition` is empty, which means that the toolkit has all
    /// that is needed.
    fn complete_toolkit(&self, addition: &Addition) -> Option<Toolkit> {
        if !addition.is_empty() {
            return None;
        }
        let managed = addition
            .existing
            .as_ref()
            .and_then(|managed| toolkit::select(self.system, &managed.root).ok());
        managed.or(self.selected.clone())
    }

    fn gcc_need(&self, toolkit: &Toolkit) -> Option<GccNeed> {
        let with_nvcc = self.selected.as_ref().filter(|selected| selected.tool("nvcc").is_ok());
        gcc::need_of(with_nvcc.unwrap_or(toolkit), false)
    }

    fn damaged_files(&self, layers: Vec<Layer>) -> Vec<PathBuf> {
        let digest_cache = DigestCache::of_user(self.system);
        layers.iter().flat_map(|layer| layer.damaged_files(&digest_cache)).collect()
    }

    /// Returns the wanted parts that neither the selected toolkit nor the one that cudascout
    /// installed has.
    fn addition(&self) -> Result<Addition> {
        let Self { system, version, selected, needs, wants_all } = self;
        let existing = ManagedToolkit::find(&storage::toolkits(system)?, *version)?;
        let version = existing.as_ref().map_or(*version, |toolkit| toolkit.version);

        let managed =
            existing.as_ref().and_then(|toolkit| toolkit::select(system, &toolkit.root).ok());
        let lacking_of = |parts: &[Entry]| {
            toolkit::missing_parts(
                selected.as_ref(),
                &toolkit::missing_parts(managed.as_ref(), parts),
            )
        };
        let mut parts = lacking_of(&order::wanted(needs, version, system.host().os())?);
        if parts.contains(&catalog::entry(Kind::Tool, "nvcc")) {
            parts.extend(lacking_of(&order::with_compiler(version)));
        }
        let has_wheels_of =
            |name| existing.as_ref().is_some_and(|toolkit| toolkit.has_wheels_of(name));
        // If a component's wheel is installed and has no headers, downloading it again will not
        // help.
        let is_unobtainable = |part: &Entry| {
            part.kind == Kind::Header
                && part.group() != Some(Group::Compiler)
                && has_wheels_of(part.component.name)
        };
        parts.retain(|part| !is_unobtainable(part));
        let with_all = *wants_all && !has_wheels_of(ALL);
        Ok(Addition { version, existing, parts, with_all })
    }
}

fn layers_of(addition: &Addition) -> Vec<Layer> {
    addition.existing.iter().flat_map(|toolkit| Layer::all_in(&toolkit.root)).collect()
}
