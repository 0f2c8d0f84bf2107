//! Which release to install.

use cudascout_base::{Error, Requirement, Result, Version, parse_release};
use cudascout_catalog::compat::{self, RELEASES};
use cudascout_hardware::Hardware;

/// Reads `13`, `13.0`, `13.0.2` or `cu130`.
pub fn parse_version(text: &str) -> Result<Version> {
    let typed = text.trim().to_ascii_lowercase();
    let release = parse_release(&typed).ok_or_else(|| {
        Error::invalid(format!("`{text}` is not a CUDA version"))
            .with_help("write it like `13`, `13.0` or `13.0.2`".to_owned())
    })?;
    Ok(Version::within(&typed).filter(|full| full.release() == release).unwrap_or(release))
}

/// The selected toolkit's release, so that its packages get their compiler, unless it cannot build
/// for these GPUs or run with this driver. Otherwise the newest that can. What is `required`
/// stands, though it may not suit. The minor is left open where any will do.
pub fn default_release(
    required: &Requirement,
    selected: Option<Version>,
    hardware: &Hardware,
) -> Result<Version> {
    let known = || {
        RELEASES.iter().rev().filter(|release| release.has_wheels()).map(|release| release.cuda())
    };
    if required.is_any() {
        // Where no release serves every GPU, the newest GPU gets its way.
        let for_newest = || {
            compat::best_release(
                hardware.numbers().last().copied().as_slice(),
                hardware.driver,
                None,
            )
        };
        let best =
            || hardware.best_release(selected.map(|release| release.major())).or_else(for_newest);
        let newest = || known().next().map(|newest| Version::new(&[newest.major()]));
        let suited = selected.filter(|release| hardware.is_served_by(*release));
        return (suited.or_else(|| hardware.is_known().then(best)?).or(selected).or_else(newest))
            .ok_or_else(|| Error::not_found("no CUDA release is known"));
    }
    let is_allowed = |release: &Version| required.allows(Some(*release)) == Some(true);
    let exact = required.exact_in_full().filter(|exact| exact.minor().is_some());
    let best = || {
        hardware
            .best_release(required.exact().map(|exact| exact.major()))
            .filter(|_| hardware.is_known())
    };
    let suited = || known().filter(is_allowed).find(|release| hardware.is_served_by(*release));
    (exact.or(selected.filter(is_allowed)).or_else(|| best().filter(is_allowed)))
        .or(required.exact().filter(is_allowed))
        .or_else(suited)
        .or_else(|| known().find(is_allowed))
        .ok_or_else(|| {
            Error::invalid(format!(
                "no known release is CUDA {required}; name the version to install"
            ))
        })
}

/// Whether it allows a release that has packages, or one that is newer than the table.
pub fn is_installable(required: &Requirement) -> bool {
    let known =
        RELEASES.iter().filter(|release| release.has_wheels()).map(|release| release.cuda());
    let newest = known.clone().next_back();
    let later = newest
        .map(|newest| Version::new(&[newest.major() + 1, 0]))
        .into_iter()
        .chain(required.exact());
    let mut releases = known.chain(later.filter(|release| Some(*release) > newest));
    releases.any(|release| required.allows(Some(release)) != Some(false))
}

/// Refuses a requirement that no release can meet, past or to come, such as a slip for `13.0`.
pub fn check_release(required: &Requirement) -> Result<()> {
    let newest = newest_known();
    let to_come = (newest.major()..=newest.major() + 1).map(|major| Version::new(&[major]));
    let mut releases = RELEASES.iter().map(|release| release.cuda()).chain(to_come);
    match releases.any(|release| required.allows(Some(release)) != Some(false)) {
        true => Ok(()),
        false => {
            Err(Error::invalid(format!("there is no CUDA {required}")).with_help(known_releases()))
        }
    }
}

/// An installer that finds no such release speaks only of packages.
pub(crate) fn explain_failure(error: Error, version: Version) -> Error {
    match version.release() > newest_known() {
        true => error
            .within(format_args!("CUDA {version} does not seem to be out yet"))
            .with_help(known_releases()),
        false => error,
    }
}

fn known_releases() -> String {
    format!(
        "the newest that this cudascout knows is {}; `cudascout list --available` shows the others",
        newest_known()
    )
}

fn newest_known() -> Version {
    RELEASES.last().map_or(Version::new(&[0]), |release| release.cuda())
}
