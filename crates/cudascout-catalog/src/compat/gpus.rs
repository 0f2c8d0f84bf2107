//! The table of compute capabilities, with the products that have each and the drivers that support
//! it.

/// A compute capability, with its products and the drivers that support it.
#[derive(Debug)]
pub struct Capability {
    /// Ten times the major, plus the minor: 86 for compute capability 8.6.
    pub number: u32,
    /// The name of the GPU generation, such as Volta.
    pub generation: &'static str,
    /// The first driver branch that supports any of these products. It is `None` for a Jetson,
    /// whose drivers do not follow the branches.
    pub first_driver: Option<u32>,
    /// The last driver branch that supports these products, once NVIDIA has announced one.
    pub last_driver: Option<u32>,
    /// For a Jetson, the chip's name in the device tree, such as `tegra234`.
    pub tegra: Option<&'static str>,
    /// The product names, separated by commas. `GTX 750/950` stands for `GTX 750` and `GTX 950`.
    pub(super) products: &'static str,
}

const fn gpu(
    number: u32,
    generation: &'static str,
    first: u32,
    products: &'static str,
) -> Capability {
    Capability {
        number,
        generation,
        first_driver: Some(first),
        last_driver: None,
        tegra: None,
        products,
    }
}

const fn jetson(
    number: u32,
    generation: &'static str,
    chip: &'static str,
    products: &'static str,
) -> Capability {
    Capability { first_driver: None, tegra: Some(chip), ..gpu(number, generation, 0, products) }
}

impl Capability {
    const fn until(self, last: u32) -> Self {
        Self { last_driver: Some(last), ..self }
    }
}

/// Every known compute capability, oldest first.
#[rustfmt::skip]
pub static CAPABILITIES: &[Capability] = &[
    gpu(30, "Kepler", 304, "K10, GTX 660/670/680/760/770").until(470),
    jetson(32, "Kepler", "tegra124", "Jetson TK1"),
    gpu(35, "Kepler", 304, "K20/K20c/K20m/K20X/K20Xm/K40/K40c/K40m/K5200/K6000, GTX 780, GT 710, GTX TITAN, GTX TITAN Black/Z").until(470),
    gpu(37, "Kepler", 340, "K80").until(470),
    gpu(50, "Maxwell", 334, "M10/M1000M/M2000M/K620/K1200/K2200/940MX/MX130, GTX 745/750/850M/950M/960M").until(580),
    gpu(52, "Maxwell", 343, "M4/M6/M40/M60/M2000/M3000M/M4000/M4000M/M5000/M5000M/M6000, GTX 950/960/970/980/970M/980M, GTX TITAN X").until(580),
    jetson(53, "Maxwell", "tegra210", "Jetson Nano/TX1, Tegra X1"),
    gpu(60, "Pascal", 361, "P100/GP100").until(580),
    gpu(61, "Pascal", 367, "P4/P6/P40/P400/P600/P620/P1000/P2000/P2200/P4000/P5000/P6000/MX150/MX250/MX350, \
        GT 1030, GTX 1050/1060/1070/1080, TITAN X Pascal, TITAN Xp").until(580),
    jetson(62, "Pascal", "tegra186", "Jetson TX2, Tegra X2"),
    gpu(70, "Volta", 384, "V100/V100S/GV100, TITAN V").until(580),
    jetson(72, "Volta", "tegra194", "Jetson AGX Xavier, Jetson Xavier NX"),
    gpu(75, "Turing", 410, "T4/T4G/T400/T400E/T500/T550/T600/T1000/T1200/T2000/MX450/MX550, GTX 1630/1650/1660, \
        RTX 2060/2070/2080, TITAN RTX, Quadro RTX 3000/4000/5000/6000/8000, CMP 30HX/40HX/50HX, \
        DGX Display, Matrox Series D2450/D2480"),
    gpu(80, "Ampere", 450, "A30/A100/A100D/A100DX/A800/AX800/PG506/PG509, A100 PG509, CMP 170HX"),
    gpu(86, "Ampere", 455, "A2/A10/A10G/A10M/A16/A40/MX570, MX570 A, RTX 2050/3050/3060/3070/3080/3090, \
        RTX A400/A500/A1000/A2000/A3000/A4000/A4000H/A4500/A5000/A5500/A6000, CMP 70HX/90HX"),
    jetson(87, "Ampere", "tegra234", "Jetson AGX Orin, Jetson Orin NX/Nano"),
    gpu(89, "Ada", 520, "L2/L4/L20/L40/L40S, RTX 4050/4060/4070/4080/4090, RTX 3050 A, \
        RTX 500/1000/2000/2000E/3000/3500/4000/4500/5000/5880/6000 Ada"),
    gpu(90, "Hopper", 520, "H20/H100/H100L/H100XM/H200/H200X/H800/H800XM/GH200"),
    gpu(100, "Blackwell", 570, "B100/B200/GB200, DRIVE P2021"),
    gpu(103, "Blackwell", 575, "B300/GB300"),
    gpu(107, "Rubin", 615, "VR200"),
    jetson(110, "Blackwell", "tegra264", "Jetson AGX Thor, Jetson T4000/T5000"),
    gpu(120, "Blackwell", 570, "RTX 5050/5060/5070/5080/5090/6000D, RTX PRO 500/1000/2000/3000/4000/4500/5000/6000 Blackwell"),
    gpu(121, "Blackwell", 580, "GB10, DGX Spark"),
];

/// Looks up a compute capability such as 86. Returns `None` if it is not listed, as for a GPU newer
/// than the table.
pub fn capability(gpu: u32) -> Option<&'static Capability> {
    CAPABILITIES.iter().find(|known| known.number == current_number(gpu))
}

/// Returns the compute capability of a Jetson's chip, such as 87 for `tegra234`.
pub fn gpu_of_tegra(chip: &str) -> Option<u32> {
    CAPABILITIES.iter().find(|known| known.tegra == Some(chip)).map(|known| known.number)
}

/// Returns the number that the driver now uses for an architecture. Only Thor's changed: it was
/// sm_101 until CUDA 13 renamed it sm_110.
pub fn current_number(number: u32) -> u32 {
    if number == 101 { 110 } else { number }
}
