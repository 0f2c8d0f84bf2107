//! GPUs, as the driver reports them.
//!
//! Names and PCI ids from Turing on are those in NVIDIA/open-gpu-kernel-modules, `README.md`. The
//! GTX 1080's, the V100's PCI id, and most PCI classes are from memory. The UUIDs are made up.

use super::Pci;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gpu {
    /// The name that `cuDeviceGetName` returns.
    pub name: &'static str,
    /// The compute capability: 86 is 8.6.
    pub sm: u32,
    /// The UUID, as a big-endian number.
    pub id: u128,
    pub integrated: bool,
    /// The GPU's compute mode: 0 is the default, 2 prohibited, and 3 one process at a time.
    pub compute_mode: u32,
    pub pci: Option<Pci>,
}

pub const NVIDIA: u16 = 0x10de;
/// The PCI class of a card with display outputs.
pub const VGA: u32 = 0x03_0000;
/// The PCI class of a card without display outputs.
pub const CONTROLLER_3D: u32 = 0x03_0200;

impl Gpu {
    const fn new(name: &'static str, sm: u32, device: u16, class: u32) -> Self {
        let pci = Some(Pci { domain: 0, bus: 1, vendor: NVIDIA, device, class });
        Self { name, sm, id: scramble(device as u128), integrated: false, compute_mode: 0, pci }
    }

    /// Returns another card of this model on `bus`, with its own UUID.
    pub const fn on_bus(mut self, bus: u8) -> Self {
        if let Some(pci) = &mut self.pci {
            pci.bus = bus;
            self.id = scramble(self.id ^ bus as u128);
        }
        self
    }

    const fn integrated_in_domain(mut self, domain: u16) -> Self {
        self.integrated = true;
        self.pci.as_mut().unwrap().domain = domain;
        self
    }

    /// Returns the UUID as nvidia-smi prints it and `CUDA_VISIBLE_DEVICES` accepts it.
    pub fn uuid(&self) -> String {
        let digits = format!("{:032x}", self.id);
        let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|range| &digits[range]);
        format!("GPU-{}", groups.join("-"))
    }
}

const fn scramble(seed: u128) -> u128 {
    seed.wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)
}

pub const GTX_1080: Gpu = Gpu::new("NVIDIA GeForce GTX 1080", 61, 0x1b80, VGA);
/// A Volta data-centre GPU. The name is from NVIDIA/nvidia-container-toolkit,
/// `internal/info/proc/information_files.go`.
pub const V100: Gpu = Gpu::new("Tesla V100-SXM2-16GB", 70, 0x1db1, CONTROLLER_3D);
pub const T4: Gpu = Gpu::new("Tesla T4", 75, 0x1eb8, CONTROLLER_3D);
pub const A100: Gpu = Gpu::new("NVIDIA A100-SXM4-80GB", 80, 0x20b2, CONTROLLER_3D);
pub const RTX_3090: Gpu = Gpu::new("NVIDIA GeForce RTX 3090", 86, 0x2204, VGA);
pub const L4: Gpu = Gpu::new("NVIDIA L4", 89, 0x27b8, CONTROLLER_3D);
pub const RTX_4070: Gpu = Gpu::new("NVIDIA GeForce RTX 4070", 89, 0x2786, VGA);
pub const RTX_4090: Gpu = Gpu::new("NVIDIA GeForce RTX 4090", 89, 0x2684, VGA);
pub const H100: Gpu = Gpu::new("NVIDIA H100 80GB HBM3", 90, 0x2330, CONTROLLER_3D);
pub const B200: Gpu = Gpu::new("NVIDIA B200", 100, 0x2901, CONTROLLER_3D);
pub const RTX_5090: Gpu = Gpu::new("NVIDIA GeForce RTX 5090", 120, 0x2b85, VGA);

/// The GPU of a Jetson Orin. It is not on the PCI bus, and nvidia-smi calls it `Orin (nvgpu)`.
/// <https://github.com/sgl-project/sglang/issues/3331>
pub const ORIN: Gpu = Gpu { integrated: true, pci: None, ..Gpu::new("Orin", 87, 0x234, 0) };
/// The GPU of a Jetson Thor. Its PCI address, id and class are those in published `lspci` listings.
pub const THOR: Gpu = Gpu::new("NVIDIA Thor", 110, 0x2b00, CONTROLLER_3D).integrated_in_domain(0);
/// The GPU of a DGX Spark. Its PCI address and class are those in published `lspci` listings.
pub const GB10: Gpu = Gpu::new("NVIDIA GB10", 121, 0x2e12, VGA).integrated_in_domain(0xf);
