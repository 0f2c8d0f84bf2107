//! How a CUDA release falls short on a machine.

use std::fmt;

use cudascout_base::{Version, distinct};
use cudascout_catalog::compat::{self, Driver, Support};

use crate::gpu::{Gpu, list_gpus};
use crate::model::Hardware;

/// One way in which a CUDA release does not suit a machine. It is shown as the end of a sentence
/// that starts with the release.
#[derive(Clone, Debug, PartialEq)]
pub enum Misfit {
    /// It has dropped these GPUs, so nothing of it runs on them.
    Dropped(Vec<Gpu>),
    /// This driver runs nothing of its major, which is the number.
    DriverTooOld(Driver, u32),
    /// It is older than these GPUs, so its compilers cannot name them.
    Predates(Vec<Gpu>),
    /// Its native code runs, but this driver cannot compile its PTX. The release can.
    PtxTooNew(Driver, Version),
}

impl Hardware {
    /// Each way in which a release, or a bare major, does not suit this machine, worst first.
    pub fn misfits(&self, cuda: Version) -> Vec<Misfit> {
        let with = |support| {
            let affected =
                self.gpus.iter().filter(|gpu| compat::support(cuda, gpu.number) == Some(support));
            Some(affected.cloned().collect::<Vec<_>>()).filter(|gpus| !gpus.is_empty())
        };
        let too_old = self.driver.filter(|driver| driver.runs(cuda.major()) == Some(false));
        // 12.6 writes the PTX of 12.5, so the PTX decides and not the release.
        let ptx_release =
            compat::release(cuda).and_then(|release| compat::release_of_ptx(release.ptx()));
        let needed = ptx_release.map_or(cuda.release(), |release| release.cuda());
        let no_ptx = self
            .driver
            .filter(|driver| too_old.is_none() && driver.is_at_least(needed) == Some(false));
        let misfits = [
            with(Support::Dropped).map(Misfit::Dropped),
            too_old.map(|driver| Misfit::DriverTooOld(driver, cuda.major())),
            with(Support::Predates).map(Misfit::Predates),
            no_ptx.map(|driver| Misfit::PtxTooNew(driver, needed)),
        ];
        misfits.into_iter().flatten().collect()
    }

    /// Whether a release builds native code for every GPU here, and the driver runs that.
    pub fn is_served_by(&self, cuda: Version) -> bool {
        self.misfits(cuda).iter().all(|misfit| matches!(misfit, Misfit::PtxTooNew(..)))
    }
}

impl Misfit {
    /// Whether nothing of the release runs, on some GPU or on all.
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::Dropped(_) | Self::DriverTooOld(..))
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let driver_of = |cuda: Version| match compat::release(cuda) {
            Some(release) => format!("driver {} or later", release.driver),
            None => format!("a driver for CUDA {cuda}"),
        };
        let ours = |driver: &Driver| match driver.version {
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
                write!(f, "needs {}, not {}", driver_of(Version::new(&[*major])), ours(driver))
            }
            Self::Predates(gpus) => write!(f, "is older than {}", list_gpus(gpus)),
            Self::PtxTooNew(driver, needed) => {
                write!(f, "writes PTX that needs {}, not {}", driver_of(*needed), ours(driver))
            }
        }
    }
}
