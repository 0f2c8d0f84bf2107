//! Turning a choice into an answer with its whole trail, or into an error that says what to do.

use std::collections::HashSet;
use std::sync::OnceLock;

use cudascout_base::{Error, Result, Trail};
use cudascout_catalog::{Entry, Kind, Registry, Tie, install_hint, package_for};

use super::{Remedy, Selection};
use crate::packages::{Manager, Packages};
use crate::settings::{Options, Setting};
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
        let option = self.choose(entry).remedy.as_ref().map(|remedy| match remedy {
            Remedy::Cuda(major) => self.search.settings.spell(Setting::Cuda, major),
            Remedy::Need(need) => self.search.settings.spell(Setting::Need, need.need_name()),
        });
        match (option, self.install_hint(entry)) {
            (Some(option), Some(hint)) => {
                Some(format!("use the other copy with `{option}`, or {hint}"))
            }
            (Some(option), None) => Some(format!("use the other copy with `{option}`")),
            (None, hint) => hint,
        }
    }

    /// An environment gets a part from its own package manager, where that has it. Any other toolkit
    /// borrows what `cudascout install` adds.
    pub fn install_hint(&self, entry: Entry) -> Option<String> {
        let (anchor, settings) = (&self.anchor, &self.search.settings);
        let packages = &anchor.site.layout.packages;
        let package = package_for(entry, anchor.cuda(), matches!(packages, Packages::Conda(_)));
        let is_wheel = package.as_ref().is_some_and(|package| package.registry == Registry::PyPi);
        if is_wheel && self.has_wheel_of(entry) {
            return None;
        }
        let is_own_managers = match packages {
            Packages::Layers(_) => false,
            Packages::Conda(_) => true,
            Packages::Wheels(_) if is_wheel => true,
            _ => settings.pin.is_some() || self.search.system.is_cross(),
        };
        // With no options, the command selects this toolkit too.
        let Options { cuda, toolkit, python, .. } = &settings.stated;
        let is_implied = cuda.is_any()
            && toolkit.is_empty()
            && python.is_none()
            && self.search.system.interpreter().is_none();
        match package.filter(|_| is_own_managers) {
            Some(package) => Some(package.hint()),
            None => install_hint(entry, anchor.cuda(), is_implied),
        }
    }

    /// A wheel that is installed, and lacks the part, is not worth installing again. In a managed
    /// toolkit it is damaged instead, which `cudascout install` repairs.
    fn has_wheel_of(&self, entry: Entry) -> bool {
        let first_of = |kind: &Kind| entry.component.entries().find(|part| part.kind == *kind);
        let mut parts = Kind::ALL.iter().filter_map(|kind| self.anchor.file(first_of(kind)?));
        let is_from_wheel = |file| {
            self.anchor.site.package(&file).is_some_and(|package| package.manager == Manager::Pip)
        };
        !matches!(self.anchor.site.layout.packages, Packages::Layers(_)) && parts.any(is_from_wheel)
    }
}
