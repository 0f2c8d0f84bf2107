//! The ways in which a CUDA release can be incompatible with a machine's GPUs or driver.

use std::fmt;

use cudascout_base::{Version, distinct};
use cudascout_catalog::compat::{self, Driver, Support};

use crate::gpu::{Gpu, list_gpus};
use crate::model::Hardware;

/// One incompatibility between a CUDA release and a machine. `Display` prints the rest of a
/// sentence that starts with the release, as in "CUDA 12.6 is older than sm_120".
#[derive(Clone, Debug, PartialEq)]
pub enum Incompatibility {
    /// The release has dropped support for these GPUs, so none of its code runs on them.
    Dropped(Vec<Gpu>),
    /// This driver is too old to run any code built with this CUDA major.
    DriverTooOld(Driver, u32),
    /// The release is older than these GPUs, so its compilers cannot target them.
    Predates(Vec<Gpu>),
    /// The release's native code runs, but this driver cannot compile its PTX. The version is the
    /// first CUDA release whose driver can.
    PtxTooNew(Driver, Version),
}

impl Hardware {
    /// Returns each incompatibility between this machine and a CUDA release (or a major alone),
    /// worst first.
    pub fn incompatibilities(&self, cuda: Version) -> Vec<Incompatibility> {
        let gpus_with = |support| {
            let affected =
                self.gpus.iter().filter(|gpu| compat::support(cuda, gpu.number) == Some(support));
            Some(affected.cloned().collect::<Vec<_>>()).filter(|gpus| !gpus.is_empty())
        };
        let too_old = self.driver.filter(|driver| driver.runs(cuda.major()) == Some(false));
        // Go by the PTX version and not by the release: CUDA 12.6 writes the same PTX as 12.5, so
        // the driver of 12.5 is enough.
        let ptx_release =
            compat::release(cuda).and_then(|release| compat::release_of_ptx(release.ptx()));
        let needed = ptx_release.map_or(cuda.release(), |release| release.cuda());
        let too_old_for_ptx = self
            .driver
            .filter(|driver| too_old.is_none() && driver.is_at_least(needed) == Some(false));
        let incompatibilities = [
            gpus_with(Support::Dropped).map(Incompatibility::Dropped),
            too_old.map(|driver| Incompatibility::DriverTooOld(driver, cuda.major())),
            gpus_with(Support::Predates).map(Incompatibility::Predates),
            too_old_for_ptx.map(|driver| Incompatibility::PtxTooNew(driver, needed)),
        ];
        incompatibilities.into_iter().flatten().collect()
    }

    /// Returns whether a CUDA release builds native code for every GPU of this machine, and the
    /// driver runs that code.
    pub fn is_served_by(&self, cuda: Version) -> bool {
        self.incompatibilities(cuda)
            .iter()
            .all(|incompatibility| matches!(incompatibility, Incompatibility::PtxTooNew(..)))
    }
}

impl Incompatibility {
    /// Returns whether the release's code cannot run at all on at least one GPU.
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::Dropped(_) | Self::DriverTooOld(..))
    }
}

impl fmt::Display for Incompatibility {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let required_driver = |cuda: Version| match compat::release(cuda) {
            Some(release) => format!("driver {} or later", release.driver),
            None => format!("a driver for CUDA {cuda}"),
        };
        let describe_driver = |driver: &Driver| match driver.version {
            Some(_) => driver.to_string(),
            None => format!("one {driver}"),
        };
        match self {
            Self::Dropped(gpus) => {
                let generations =
                    gpus.iter().filter_map(|gpu| Some(compat::capability(gpu.number)?.generation));
                write!(
                    f,
                    "has dropped {} and cannot run on {}",
                    distinct(generations).join(" and "),
                    list_gpus(gpus)
                )
            }
            Self::DriverTooOld(driver, major) => {
                write!(
                    f,
                    "needs {}, not {}",
                    required_driver(Version::new(&[*major])),
                    describe_driver(driver)
                )
            }
            Self::Predates(gpus) => write!(f, "is older than {}", list_gpus(gpus)),
            Self::PtxTooNew(driver, needed) => {
                write!(
                    f,
                    "writes PTX that needs {}, not {}",
                    required_driver(*needed),
                    describe_driver(driver)
                )
            }
        }
    }
}
