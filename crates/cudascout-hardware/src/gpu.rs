use std::fmt;

use cudascout_base::{System, distinct};
use cudascout_catalog::compat;

/// The variable that hides GPUs from CUDA programs.
pub const VISIBLE_DEVICES: &str = "CUDA_VISIBLE_DEVICES";

/// One GPU.
#[derive(Clone, Debug, PartialEq)]
pub struct Gpu {
    /// Its compute capability: 86 for sm_86.
    pub number: u32,
    /// What the driver calls it.
    pub name: Option<String>,
    /// As in `GPU-8932f937-…`.
    pub uuid: Option<String>,
}

impl Gpu {
    /// One of which nothing else is known.
    pub fn of(number: u32) -> Self {
        Self { number, name: None, uuid: None }
    }

    /// Whether it is known to be made for data centres, which alone take a compatibility driver.
    pub fn is_for_data_centres(&self) -> bool {
        self.name.as_deref().is_some_and(compat::is_for_data_centres)
    }

    /// Whether it is a Jetson's.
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

/// The GPUs in words, each model once.
pub fn list_gpus<'a>(gpus: impl IntoIterator<Item = &'a Gpu>) -> String {
    distinct(gpus.into_iter().map(Gpu::to_string)).join(" and ")
}

/// Those of all the GPUs, which are in the order of the bus, that a CUDA program would see.
pub(crate) fn visible(system: &System, all: Vec<Gpu>) -> Vec<Gpu> {
    if all.is_empty() || !system.has_var(VISIBLE_DEVICES) {
        return all;
    }
    // Unless told otherwise the driver counts the fastest first, and only it knows which that is.
    let is_order_known = system.text_var("CUDA_DEVICE_ORDER").as_deref() == Some("PCI_BUS_ID")
        || all.iter().all(|gpu| gpu.number == all[0].number);
    let meant_by = |entry: &str| -> Option<Vec<usize>> {
        match entry.trim().parse::<usize>() {
            Ok(index) if is_order_known => (index < all.len()).then(|| vec![index]),
            Ok(index) => (index < all.len()).then(|| (0..all.len()).collect()),
            // A slice of a GPU has a name of its own, which no file tells.
            Err(_) if entry.starts_with("MIG-") => Some((0..all.len()).collect()),
            Err(_) if entry.starts_with("GPU-") => {
                let may_be = |index: &usize| {
                    all[*index].uuid.as_ref().is_none_or(|uuid| uuid.starts_with(entry))
                };
                Some((0..all.len()).filter(may_be).collect())
                    .filter(|found: &Vec<_>| !found.is_empty())
            }
            Err(_) => None,
        }
    };
    // The list ends at its first entry that names no GPU.
    let list = system.var(VISIBLE_DEVICES).unwrap_or_default().to_string_lossy();
    let indices = distinct(list.split(',').map_while(meant_by).flatten());
    indices.into_iter().map(|index| all[index].clone()).collect()
}
