//! Turning a choice into an answer with its whole trail, or into an error that says what to do.

use std::collections::HashSet;
use std::sync::OnceLock;

use cudascout_base::prelude::*;
use cudascout_base::{Error, Result, Trail};
use cudascout_catalog::{Entry, Kind, Registry, Tie, package_for};

use super::Selection;
use crate::packages::Manager;
use crate::site::File;
use crate::{Found, Installation};

impl Selection {
    pub fn explain(&self, entry: Entry) -> Result<Found> {
        let system = &self.search.system;
        let platform = if entry.kind == Kind::Tool { system.host() } else { system.target() };
        if !entry.exists_on(platform.os()) {
            return Err(Error::not_found(format!("{entry} does not exist on {platform}")));
        }
        let choice = self.choose(entry);
        let mut trail =
            if entry.tie == Tie::Driver { Trail::default() } else { self.trail.clone() };
        trail.append(&choice.trail);
        let Some((installation, file)) = &choice.pick else {
            return Err(self.miss(entry).with_trail(trail));
        };
        Ok(self.found(installation, file, trail))
    }

    /// The answer alone, for callers that ask for the whole catalog.
    pub fn pick(&self, entry: Entry) -> Option<Found> {
        let choice = self.choose(entry);
        choice
            .pick
            .as_ref()
            .map(|(installation, file)| self.found(installation, file, Trail::default()))
    }

    pub fn all_copies(&self, entry: Entry) -> Vec<Found> {
        let system = &self.search.system;
        let mut copies: Vec<_> = self.explain(entry).into_iter().collect();
        let real = |file: &File| system.real_path(&file.path).ok();
        let mut seen: HashSet<_> = copies.iter().filter_map(|own| real(&own.file)).collect();
        for site in self.search.sites().chain(&self.search.driver().sites) {
            for file in site.files(entry).iter().filter(|file| file.defect.is_none()) {
                let owner = Installation::new(site, file.cuda.or(self.anchor.major));
                let is_allowed =
                    self.search.settings.cuda.allows(file.cuda.and(owner.cuda())) != Some(false);
                if is_allowed && real(file).is_some_and(|real| seen.insert(real)) {
                    copies.push(self.found(&owner, file, Trail::default()));
                }
            }
        }
        copies
    }

    fn found(&self, installation: &Installation, file: &File, trail: Trail) -> Found {
        let is_borrowed = self.is_borrowed(installation);
        Found {
            file: file.clone(),
            installation: installation.clone(),
            is_borrowed,
            trail,
            noted: OnceLock::new(),
        }
    }

    fn miss(&self, entry: Entry) -> Error {
        if entry.tie == Tie::Driver {
            return Error::not_found(format!("no NVIDIA driver library `{entry}` was found"))
                .with_help("it comes with NVIDIA's driver, not with the toolkit".to_owned());
        }
        let release = self.anchor.cuda().map(|release| format!(" for CUDA {release}"));
        Error::not_found(format!("no {entry}{}", release.unwrap_or_default()))
            .with_help(self.help(entry))
    }

    /// What to do about a part that the toolkit lacks.
    pub(super) fn help(&self, entry: Entry) -> Option<String> {
        // A wheel that is installed, and lacks the part, is not worth installing again.
        let is_installed = || {
            let first_of = |kind: &Kind| entry.component.entries().find(|part| part.kind == *kind);
            let mut parts = Kind::ALL.iter().filter_map(|kind| self.anchor.file(first_of(kind)?));
            parts.any(|file| {
                self.anchor
                    .site
                    .package(&file)
                    .is_some_and(|package| package.manager == Manager::Pip)
            })
        };
        let hint = package_for(entry, self.anchor.cuda(), false)
            .filter(|package| package.registry != Registry::PyPi || !is_installed())
            .map(|package| package.hint());
        match (&self.choose(entry).remedy, hint) {
            (Some(option), Some(hint)) => {
                Some(format!("use the other copy with `{option}`, or {hint}"))
            }
            (Some(option), None) => Some(format!("use the other copy with `{option}`")),
            (None, hint) => hint,
        }
    }
}
