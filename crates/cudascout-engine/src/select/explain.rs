//! Turns the choice of a file into a [`Found`] with its search trail, or into an error with advice.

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
    /// Finds `entry`, and returns it with the full trail of the search. If it is missing, the error
    /// says how to get it.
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
            return Err(self.not_found_error(entry).with_trail(trail));
        };
        Ok(self.found(installation, file, trail))
    }

    /// Finds `entry` without building a trail or an error, which is cheaper for callers that look
    /// up the whole catalog.
    pub fn pick(&self, entry: Entry) -> Option<Found> {
        let choice = self.choose(entry);
        choice
            .pick
            .as_ref()
            .map(|(installation, file)| self.found(installation, file, Trail::default()))
    }

    /// Returns every usable copy of `entry` that the requested releases allow, starting with the
    /// toolkit's own.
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
            trail_with_notes: OnceLock::new(),
        }
    }

    fn not_found_error(&self, entry: Entry) -> Error {
        if entry.tie == Tie::Driver {
            return Error::not_found(format!("no NVIDIA driver library `{entry}` was found"))
                .with_help("it comes with NVIDIA's driver, not with the toolkit".to_owned());
        }
        let release = self.anchor.cuda().map(|release| format!(" for CUDA {release}"));
        Error::not_found(format!("no {entry}{}", release.unwrap_or_default()))
            .with_help(self.help(entry))
    }

    /// Returns the help line for a missing part: the option that would select another copy, or how
    /// to install it.
    pub(super) fn help(&self, entry: Entry) -> Option<String> {
        let option = self.choose(entry).remedy.as_ref().map(|remedy| match remedy {
            Remedy::Cuda(major) => self.search.settings.format_setting(Setting::Cuda, major),
            Remedy::Need(need) => {
                self.search.settings.format_setting(Setting::Need, need.need_name())
            }
        });
        match (option, self.install_hint(entry)) {
            (Some(option), Some(hint)) => {
                Some(format!("use the other copy with `{option}`, or {hint}"))
            }
            (Some(option), None) => Some(format!("use the other copy with `{option}`")),
            (None, hint) => hint,
        }
    }

    /// Returns how to install a missing part. For wheels or a conda environment that is pip or
    /// conda, where they have the part. Other toolkits can usually borrow it from what
    /// `cudascout install` installs.
    pub fn install_hint(&self, entry: Entry) -> Option<String> {
        let (anchor, settings) = (&self.anchor, &self.search.settings);
        let packages = &anchor.site.layout.packages;
        let package = package_for(entry, anchor.cuda(), matches!(packages, Packages::Conda(_)));
        let is_wheel = package.as_ref().is_some_and(|package| package.registry == Registry::PyPi);
        if is_wheel && self.has_wheel_of(entry) {
            return None;
        }
        let uses_package_manager = match packages {
            Packages::Layers(_) => false,
            Packages::Conda(_) => true,
            Packages::Wheels(_) if is_wheel => true,
            _ => settings.pin.is_some() || self.search.system.is_cross(),
        };
        // If the request has no options, a plain `cudascout install` selects this same toolkit, so
        // the hint need not name the release.
        let Options { cuda, toolkit, python, .. } = &settings.stated;
        let is_implied = cuda.is_any()
            && toolkit.is_empty()
            && python.is_none()
            && self.search.system.interpreter().is_none();
        match package {
            Some(package) if uses_package_manager => Some(package.hint()),
            _ => install_hint(entry, anchor.cuda(), is_implied),
        }
    }

    /// Returns whether a wheel of `entry`'s component is already installed, in which case
    /// installing it again would not add the missing part. It is `false` for a toolkit from
    /// `cudascout install`, where a missing part means damage that the command repairs.
    fn has_wheel_of(&self, entry: Entry) -> bool {
        let first_of = |kind: &Kind| entry.component.entries().find(|part| part.kind == *kind);
        let mut parts = Kind::ALL.iter().filter_map(|kind| self.anchor.file(first_of(kind)?));
        let is_from_wheel = |file| {
            self.anchor.site.package(&file).is_some_and(|package| package.manager == Manager::Pip)
        };
        !matches!(self.anchor.site.layout.packages, Packages::Layers(_)) && parts.any(is_from_wheel)
    }
}
