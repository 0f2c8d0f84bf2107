use std::fmt;

use cudascout_base::{System, distinct};
use cudascout_catalog::compat;

/// The environment variable that limits which GPUs CUDA programs see.
pub const VISIBLE_DEVICES: &str = "CUDA_VISIBLE_DEVICES";

/// One GPU.
#[derive(Clone, Debug, PartialEq)]
pub struct Gpu {
    /// The GPU's compute capability: 86 for sm_86.
    pub number: u32,
    /// The product name that the driver reports.
    pub name: Option<String>,
    /// The GPU's UUID, as in `GPU-8932f937-…`.
    pub uuid: Option<String>,
}

impl Gpu {
    /// Creates a GPU of which only the compute capability is known.
    pub fn of(number: u32) -> Self {
        Self { number, name: None, uuid: None }
    }

    /// Returns whether the GPU is known to be a data-centre model. Only those can use the
    /// `cuda-compat` driver.
    pub fn is_for_data_centres(&self) -> bool {
        self.name.as_deref().is_some_and(compat::is_for_data_centres)
    }

    /// Returns whether this is the GPU of a Jetson.
    pub fn is_tegra(&self) -> bool {
        compat::capability(self.number).is_some_and(|known| known.tegra.is_some())
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{name} (sm_{})", self.number),
            None => write!(f, "sm_{}", self.number),
        }
    }
}

/// Formats the GPUs for a message, listing each model once.
pub fn list_gpus<'a>(gpus: impl IntoIterator<Item = &'a Gpu>) -> String {
    distinct(gpus.into_iter().map(Gpu::to_string)).join(" and ")
}

/// Returns the GPUs that `CUDA_VISIBLE_DEVICES` lets a CUDA program see. `all` must be in PCI bus
/// order. If an entry could mean several GPUs, all of them are kept.
pub(crate) fn visible(system: &System, all: Vec<Gpu>) -> Vec<Gpu> {
    if all.is_empty() || !system.has_var(VISIBLE_DEVICES) {
        return all;
    }
    // By default the driver numbers the GPUs fastest first, and only the driver knows that order.
    let is_order_known = system.text_var("CUDA_DEVICE_ORDER").as_deref() == Some("PCI_BUS_ID")
        || all.iter().all(|gpu| gpu.number == all[0].number);
    let indices_for = |entry: &str| -> Option<Vec<usize>> {
        match entry.trim().parse::<usize>() {
            Ok(index) if is_order_known => (index < all.len()).then(|| vec![index]),
            Ok(index) => (index < all.len()).then(|| (0..all.len()).collect()),
            // No file says which GPU a MIG instance's UUID belongs to, so it could be any of them.
            Err(_) if entry.starts_with("MIG-") => Some((0..all.len()).collect()),
            Err(_) if entry.starts_with("GPU-") => {
                let may_match = |index: &usize| {
                    all[*index].uuid.as_ref().is_none_or(|uuid| uuid.starts_with(entry))
                };
                Some((0..all.len()).filter(may_match).collect())
                    .filter(|found: &Vec<_>| !found.is_empty())
            }
            Err(_) => None,
        }
    };
    // Like the driver, ignore the list from the first entry that matches no GPU.
    let list = system.var(VISIBLE_DEVICES).unwrap_or_default().to_string_lossy();
    let indices = distinct(list.split(',').map_while(indices_for).flatten());
    indices.into_iter().map(|index| all[index].clone()).collect()
}
