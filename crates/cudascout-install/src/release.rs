//! Choosing and validating the CUDA release to install.

use cudascout_base::{Error, Requirement, Result, Version, parse_release};
use cudascout_catalog::compat::{self, RELEASES};
use cudascout_hardware::Hardware;

/// Parses a CUDA version such as `13`, `13.0`, `13.0.2` or `cu130`.
pub fn parse_version(text: &str) -> Result<Version> {
    let typed = text.trim().to_ascii_lowercase();
    let release = parse_release(&typed).ok_or_else(|| {
        Error::invalid(format!("`{text}` is not a CUDA version"))
            .with_help("write it like `13`, `13.0` or `13.0.2`".to_owned())
    })?;
    Ok(Version::find_in(&typed).filter(|full| full.release() == release).unwrap_or(release))
}

/// Chooses the release to install when the user names no version.
///
/// It prefers the release of the `selected` toolkit, so that the packages already installed get a
/// matching compiler. If that release does not support these GPUs or this driver, it takes the
/// newest that does. `required` always applies, even if it does not suit the hardware. The result
/// is only a major, such as `13`, if any minor will do.
pub fn default_release(
    required: &Requirement,
    selected: Option<Version>,
    hardware: &Hardware,
) -> Result<Version> {
    let known = || {
        RELEASES.iter().rev().filter(|release| release.has_wheels()).map(|release| release.cuda())
    };
    if required.is_any() {
        // If no release supports every GPU, the newest GPU decides.
        let for_newest = || {
            compat::best_release(
                hardware.compute_capabilities().last().copied().as_slice(),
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
    let exact = required.exact_with_patch().filter(|exact| exact.minor().is_some());
    let best = || {
        if !hardware.is_known() {
            return None;
        }
        hardware.best_release(required.exact().map(|exact| exact.major()))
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

/// Returns whether `required` allows a release that is known to have packages, or one that is newer
/// than any that cudascout knows.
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

/// Fails if no known or upcoming release can meet `required`, as with the typo `31.0` for `13.0`.
pub fn check_release(required: &Requirement) -> Result<()> {
    let newest = newest_known();
    let to_come = (newest.major()..=newest.major() + 1).map(|major| Version::new(&[major]));
    let mut releases = RELEASES.iter().map(|release| release.cuda()).chain(to_come);
    if releases.any(|release| required.allows(Some(release)) != Some(false)) {
        Ok(())
    } else {
        Err(Error::invalid(format!("there is no CUDA {required}")).with_help(known_releases()))
    }
}

/// Adds a hint to an installer's error if `version` is newer than any known release. The installer
/// itself only reports missing packages.
pub(crate) fn explain_failure(error: Error, version: Version) -> Error {
    if version.release() <= newest_known() {
        return error;
    }
    error
        .prefixed_with(format_args!("CUDA {version} does not seem to be out yet"))
        .with_help(known_releases())
}

fn known_releases() -> String {
    format!(
        "the newest release that this cudascout knows is {}; `cudascout list --available` shows \
         the others",
        newest_known()
    )
}

fn newest_known() -> Version {
    RELEASES.last().map_or(Version::new(&[0]), |release| release.cuda())
}
