//! Which drivers go with which releases. No file of a toolkit says.

use cudascout_base::Version;
use cudascout_base::prelude::*;

/// Each release, and the branch of the Linux driver that it shipped with.
const SHIPPED_WITH: &[([u32; 2], u32)] = &[
    ([11, 0], 450),
    ([11, 1], 455),
    ([11, 2], 460),
    ([11, 3], 465),
    ([11, 4], 470),
    ([11, 5], 495),
    ([11, 6], 510),
    ([11, 7], 515),
    ([11, 8], 520),
    ([12, 0], 525),
    ([12, 1], 530),
    ([12, 2], 535),
    ([12, 3], 545),
    ([12, 4], 550),
    ([12, 5], 555),
    ([12, 6], 560),
    ([12, 8], 570),
    ([12, 9], 575),
    ([13, 0], 580),
    ([13, 1], 590),
    ([13, 2], 595),
    ([13, 3], 610),
];

/// The newest release that a driver runs in full, PTX included. For a driver newer than the
/// table, only the major is known.
pub fn newest_release_for(driver: Version) -> Option<Version> {
    let (release, branch) = SHIPPED_WITH.iter().rfind(|(_, branch)| *branch <= driver.major())?;
    let is_beyond_table = driver.major() >= branch + 5 && SHIPPED_WITH.last()?.1 == *branch;
    Some(Version::new(if is_beyond_table { &release[..1] } else { release }))
}

/// The oldest driver branch that runs the compiled code of a major.
pub fn oldest_driver_for(major: u32) -> Option<u32> {
    SHIPPED_WITH.iter().find(|(release, _)| release[0] == major).map(|(_, branch)| *branch)
}

/// The oldest driver branch that compiles a version of PTX. Past the table, it is a lower bound.
pub fn driver_for_ptx(ptx: Version) -> Option<u32> {
    // PTX 8.6 never shipped, so from 8.7 on the minor is one behind that of the release.
    let release = match (ptx.major(), ptx.minor()?) {
        (8, minor @ 6..) => [12, minor + 1],
        (major, minor) => [major + 4, minor],
    };
    let (newest, branch) = SHIPPED_WITH.last()?;
    let known =
        SHIPPED_WITH.iter().find(|(shipped, _)| *shipped >= release).map(|(_, branch)| *branch);
    if release > *newest { Some(branch + 1) } else { known }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ptx_needs_the_driver_of_its_own_release() {
        for (ptx, branch) in [("7.8", 520), ("8.5", 555), ("8.7", 570), ("8.8", 575), ("9.0", 580)]
        {
            assert_eq!(driver_for_ptx(ptx.parse().unwrap()), Some(branch), "{ptx}");
        }
    }

    #[test]
    fn a_driver_runs_the_release_that_it_shipped_with() {
        for (driver, release) in [
            ("535.261.03", "12.2"),
            ("565.57", "12.6"),
            ("610.43", "13.3"),
            ("625.1", "13"),
            ("418.39", ""),
        ] {
            assert_eq!(
                newest_release_for(driver.parse().unwrap()),
                Version::exact(release),
                "{driver}"
            );
        }
    }
}
