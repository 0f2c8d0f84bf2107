//! Chooses the CUDA release to install for a machine's GPUs and driver.

use cudascout_base::Version;

use super::driver::Driver;
use super::releases::{RELEASES, Release};

/// Returns the CUDA release to install for these GPUs and this driver, within `major` if one is
/// given. It is the newest release whose PTX the driver can compile, or else the oldest that the
/// driver runs at all.
pub fn best_release(gpus: &[u32], driver: Option<Driver>, major: Option<u32>) -> Option<Version> {
    let is_usable = |release: &&Release| {
        release.has_wheels()
            && major.is_none_or(|major| major == release.cuda().major())
            && gpus.iter().all(|gpu| release.target_for(*gpu).is_some())
            && driver.is_none_or(|driver| driver.runs(release.cuda().major()) != Some(false))
    };
    let driver_is_new_enough = |release: &&Release| {
        driver.is_none_or(|driver| driver.is_at_least(release.cuda()) != Some(false))
    };
    let usable = || RELEASES.iter().filter(is_usable);
    let best = usable().rfind(driver_is_new_enough).or_else(|| usable().next())?.cuda();
    // If the best is the newest known release, a later minor may work too. So return only the
    // major, unless the driver supports exactly this release.
    let allows_later_minors =
        RELEASES.last()?.cuda() == best && driver.and_then(|driver| driver.cuda) != Some(best);
    Some(if allows_later_minors { Version::new(&[best.major()]) } else { best })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_release_suits_every_gpu_and_the_driver() {
        for (gpus, driver, expected) in [
            (&[70][..], "580", "12.9"),
            (&[61, 89], "580", "12.9"),
            (&[89], "580", "13.0"),
            (&[89], "565", "12.6"),
            (&[75], "470", "11.7"),
            (&[90], "700", "13"),
            (&[103], "570", "12.9"),
            (&[37, 120], "580", ""),
        ] {
            assert_eq!(
                best_release(gpus, driver.parse().ok(), None),
                Version::parse_exact(expected),
                "{gpus:?} {driver}"
            );
        }
    }
}
