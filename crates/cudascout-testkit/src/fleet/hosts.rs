//! The fake GPU machines that tests run on. None is a capture of one real machine: each combines a
//! GPU, a driver release and a distribution, with files laid out as the cited sources show. "By
//! analogy" means that a layout is copied from a similar machine.
//!
//! Linux drivers from 535 on, except Jetson's, are releases of NVIDIA/open-gpu-kernel-modules.
//! Kernel versions, bus numbers, variables and Windows driver versions are only typical, and from
//! memory. "The toolkit" is NVIDIA/nvidia-container-toolkit.

use cudascout::Arch;

use super::gpu::{self, NVIDIA};
use super::{Compat, Driver, Gpu, Host, Layout, Module, Pci};

pub const ALL: &[Host] = &[
    GTX_1080,
    V100,
    T4,
    A100,
    H100,
    B200,
    RTX_3090,
    RTX_4090,
    RTX_5090,
    WORKSTATION,
    DGX_SPARK,
    JETSON_ORIN,
    JETSON_ORIN_6_0,
    JETSON_THOR,
    JETSON_THOR_7_2,
    WSL2,
    WINDOWS,
    CONTAINER,
    CONTAINER_COMPAT,
    CONTAINER_COMPAT_MOUNTED,
    GKE,
    NIXOS,
];

/// Returns an Ubuntu host. Its driver's file names are those in the toolkit's
/// `testdata/lookup/rootfs-1`.
const fn ubuntu(name: &'static str, gpus: &'static [Gpu], driver: Driver) -> Host {
    Host {
        name,
        arch: Arch::X86_64,
        gpus,
        driver,
        layout: Layout::Packages("/usr/lib/x86_64-linux-gnu"),
        compat: None,
        module: Module::Proprietary,
        module_version: None,
        kernel: "6.8.0-60-generic",
        distribution: ("ubuntu", "24.04"),
        other_devices: &[],
        files: &[],
        vars: &[],
    }
}

const fn eight(gpu: Gpu) -> [Gpu; 8] {
    let (mut gpus, mut index) = ([gpu; 8], 0);
    while index < gpus.len() {
        gpus[index] = gpu.on_bus(0x18 + 0x18 * index as u8);
        index += 1;
    }
    gpus
}

/// A desktop with a Pascal card. Its files are modelled on a similar machine's.
pub const GTX_1080: Host = ubuntu("GTX 1080", &[gpu::GTX_1080], Driver::new("535.183.01", 12020));

/// Volta on its last driver branch: the driver reports CUDA 13, which cannot compile for Volta. Its
/// files are modelled on a similar machine's. Only the proprietary kernel module supports this GPU.
pub const V100: Host = ubuntu("V100", &[gpu::V100], Driver::new("580.95.05", 13000));

/// An old cloud image, whose nvidia-smi has no `compute_cap`.
/// <https://github.com/huggingface/candle/issues/733>
pub const T4: Host = Host {
    kernel: "5.4.0-150-generic",
    distribution: ("ubuntu", "20.04"),
    ..ubuntu("T4", &[gpu::T4], Driver::new("470.182.03", 11040))
};

/// A cluster node, with the driver in `/usr/lib64` as in the toolkit's
/// `testdata/lookup/rootfs-no-cache-lib64`. Unlike that example, it has an `ld.so.cache`.
pub const A100: Host = Host {
    layout: Layout::Packages("/usr/lib64"),
    kernel: "5.14.0-427.13.1.el9_4.x86_64",
    distribution: ("rocky", "9.4"),
    ..ubuntu("A100", &[gpu::A100], Driver::new("550.127.08", 12040))
};

const fn nvswitch(bus: u8) -> Pci {
    Pci { domain: 0, bus, vendor: NVIDIA, device: 0x22a3, class: 0x06_8000 }
}

/// Eight GPUs and four NVSwitches. Without Fabric Manager, `cuInit` gives 802:
/// <https://github.com/aws-samples/aws-deep-learning-ami-ubuntu-dcv-desktop/issues/33>.
/// The switches' class and files are from NVIDIA/open-gpu-kernel-modules,
/// `kernel-open/nvidia/*_nvswitch.c`, and the socket from the toolkit's `internal/discover/ipc.go`.
pub const H100: Host = Host {
    module: Module::Open,
    kernel: "5.15.0-140-generic",
    distribution: ("ubuntu", "22.04"),
    other_devices: &[nvswitch(5), nvswitch(6), nvswitch(7), nvswitch(8)],
    files: &[
        ("/dev/nvidia-nvswitchctl", ""),
        ("/dev/nvidia-nvswitch0", ""),
        ("/dev/nvidia-nvswitch1", ""),
        ("/dev/nvidia-nvswitch2", ""),
        ("/dev/nvidia-nvswitch3", ""),
        ("/usr/bin/nv-fabricmanager", ""),
        ("/run/nvidia-fabricmanager/socket", ""),
    ],
    ..ubuntu("H100", &const { eight(gpu::H100) }, Driver::new("570.172.08", 12080))
};

/// Eight GPUs that need Fabric Manager, as [`H100`] does. They reach their switches through network
/// cards, so the PCI bus shows no switch. <https://github.com/siderolabs/extensions/issues/893>
pub const B200: Host = Host {
    module: Module::Open,
    files: &[
        ("/usr/bin/nv-fabricmanager", ""),
        ("/opt/nvidia/nvlsm/sbin/nvlsm", ""),
        ("/run/nvidia-fabricmanager/socket", ""),
    ],
    ..ubuntu("B200", &const { eight(gpu::B200) }, Driver::new("580.126.09", 13000))
};

/// A desktop with an Ampere card. Its files are modelled on a similar machine's.
pub const RTX_3090: Host = ubuntu("RTX 3090", &[gpu::RTX_3090], Driver::new("550.163.01", 12040));

/// A desktop with an Ada card. Its files are modelled on a similar machine's.
pub const RTX_4090: Host = Host {
    module: Module::Open,
    ..ubuntu("RTX 4090", &[gpu::RTX_4090], Driver::new("580.105.08", 13000))
};

/// A desktop with a rolling distribution, whose libraries are in `/usr/lib`. Its files are modelled
/// on a similar machine's.
pub const RTX_5090: Host = Host {
    layout: Layout::Packages("/usr/lib"),
    module: Module::Open,
    kernel: "6.18.2-arch2-1",
    distribution: ("arch", ""),
    ..ubuntu("RTX 5090", &[gpu::RTX_5090], Driver::new("590.48.01", 13010))
};

/// Two different GPUs, which the bus and the driver list in opposite orders. CUDA 13 supports only
/// the newer one. By analogy with <https://github.com/triton-inference-server/server/pull/8070>.
pub const WORKSTATION: Host = ubuntu(
    "workstation",
    &[gpu::GTX_1080.on_bus(1), gpu::RTX_4090.on_bus(2)],
    Driver::new("580.95.05", 13000),
);

/// An integrated GPU, but no Tegra: it has an Arm server's driver.
/// <https://github.com/sgl-project/sglang-omni/issues/620>,
/// <https://github.com/Start9Labs/start-technologies/pull/3693>. `dgx-release` is as its owners
/// publish it. That it has no device tree is assumed.
pub const DGX_SPARK: Host = Host {
    arch: Arch::Aarch64,
    layout: Layout::Packages("/usr/lib/aarch64-linux-gnu"),
    module: Module::Open,
    kernel: "6.14.0-1015-nvidia",
    other_devices: &[Pci { domain: 0xf, bus: 0, vendor: NVIDIA, device: 0x22d1, class: 0x06_0400 }],
    files: &[
        (
            "/etc/dgx-release",
            "DGX_NAME=\"DGX Spark\"\nDGX_PRETTY_NAME=\"NVIDIA DGX Spark\"\n\
             DGX_SWBUILD_VERSION=\"7.2.3\"\n",
        ),
        ("/sys/class/dmi/id/product_name", "NVIDIA_DGX_Spark\n"),
    ],
    ..ubuntu("DGX Spark", &[gpu::GB10], Driver::new("580.142", 13000))
};

const MODEL: &str = "/sys/firmware/devicetree/base/model";
const COMPATIBLE: &str = "/sys/firmware/devicetree/base/compatible";

/// A Jetson's files, with the text of its `/etc/nv_tegra_release`.
macro_rules! jetson_files {
    (orin, $release:expr) => {
        &[
            ("/etc/nv_tegra_release", $release),
            (MODEL, "NVIDIA Jetson AGX Orin Developer Kit\0"),
            (COMPATIBLE, "nvidia,p3737-0000+p3701-0005\0nvidia,p3701-0005\0nvidia,tegra234\0"),
            ("/sys/devices/soc0/family", "Tegra\n"),
            ("/dev/nvgpu/igpu0/ctrl", ""),
            ("/dev/nvhost-gpu", ""),
            ("/dev/nvmap", ""),
        ]
    };
    (thor, $release:expr) => {
        &[
            ("/etc/nv_tegra_release", $release),
            (MODEL, "NVIDIA Jetson AGX Thor Developer Kit\0"),
            (COMPATIBLE, "nvidia,p4071-0000+p3834-0008\0nvidia,p3834-0008\0nvidia,tegra264\0"),
            ("/dev/nvidia1", ""),
            ("/dev/nvmap", ""),
        ]
    };
}

/// JetPack 6.2. The files are from the toolkit's `testdata/lookup/rootfs-orin`, the versions from
/// <https://github.com/NVIDIA/nvbandwidth/issues/55>, and the device tree from
/// <https://github.com/NVIDIA/jetson-gpio/issues/125>.
pub const JETSON_ORIN: Host = Host {
    arch: Arch::Aarch64,
    layout: Layout::Tegra("/usr/lib/aarch64-linux-gnu/nvidia"),
    module: Module::Nvgpu,
    kernel: "5.15.148-tegra",
    distribution: ("ubuntu", "22.04"),
    files: jetson_files!(
        orin,
        "# R36 (release), REVISION: 4.3, GCID: 38968081, BOARD: generic, EABI: aarch64, \
         DATE: Wed Jan  8 01:49:37 UTC 2025\n# KERNEL_VARIANT: oot\n\
         TARGET_USERSPACE_LIB_DIR=nvidia\n\
         TARGET_USERSPACE_LIB_DIR_PATH=usr/lib/aarch64-linux-gnu/nvidia\n"
    ),
    ..ubuntu("Jetson Orin", &[gpu::ORIN], Driver::new("540.4.0", 12060))
};

/// JetPack 6.0, whose nvidia-smi does not know the driver's version:
/// <https://github.com/OE4T/linux-tegra-5.10/issues/17>. The rest is by analogy with 6.2.
pub const JETSON_ORIN_6_0: Host = Host {
    name: "Jetson Orin, JetPack 6.0",
    driver: Driver::new("540.3.0", 12020),
    kernel: "5.15.136-tegra",
    files: jetson_files!(
        orin,
        "# R36 (release), REVISION: 3.0, GCID: 36191598, BOARD: generic, EABI: aarch64, \
         DATE: Mon May  6 17:34:21 UTC 2024\n"
    ),
    ..JETSON_ORIN
};

/// JetPack 7.0. The files are from the toolkit's `testdata/lookup/rootfs-thor-dgpu` and
/// <https://github.com/rbonghi/jetson_stats/issues/711>. The module has no version number in
/// published reports of R38.4 and R39.2; that R38.2's has none either is assumed.
pub const JETSON_THOR: Host = Host {
    arch: Arch::Aarch64,
    layout: Layout::Tegra("/usr/lib/aarch64-linux-gnu/nvidia"),
    module: Module::Open,
    module_version: Some("TempVersion"),
    kernel: "6.8.12-tegra",
    files: jetson_files!(
        thor,
        "# R38 (release), REVISION: 2.0, GCID: 41844464, BOARD: generic, EABI: aarch64, \
         DATE: Fri Aug 22 00:55:42 UTC 2025\n"
    ),
    ..ubuntu("Jetson Thor", &[gpu::THOR], Driver::new("580.00", 13000))
};

/// JetPack 7.2, which moved the driver. From anduril/jetpack-nixos,
/// `pkgs/containers/r39-l4t.json`, and <https://github.com/rbonghi/jetson_stats/issues/864>.
pub const JETSON_THOR_7_2: Host = Host {
    name: "Jetson Thor, JetPack 7.2",
    driver: Driver::new("595.78", 13020),
    layout: Layout::Tegra("/opt/nvidia/l4t-gpu-libs/openrm"),
    kernel: "6.8.12-1021-tegra",
    files: jetson_files!(
        thor,
        "# R39 (release), REVISION: 2.0, GCID: 45755727, BOARD: generic, EABI: aarch64, \
         DATE: Mon Jun  1 09:28:48 PM UTC 2026\n"
    ),
    ..JETSON_THOR
};

/// Ubuntu under WSL 2. The copies of `libcuda` and `ld.so.cache` are from
/// <https://github.com/microsoft/WSL/issues/8587>, the driver store from
/// NVIDIA/nvidia-container-toolkit's `pkg/nvcdi/driver-wsl.go`, and the one device on the bus from
/// <https://github.com/NVIDIA/nvidia-docker/issues/1508>.
pub const WSL2: Host = Host {
    layout: Layout::Wsl,
    module: Module::Windows,
    kernel: "5.15.167.4-microsoft-standard-WSL2",
    other_devices: &[Pci {
        domain: 0x912,
        bus: 0,
        vendor: 0x1414,
        device: 0x8e,
        class: gpu::CONTROLLER_3D,
    }],
    files: &[("/dev/dxg", "")],
    vars: &[("WSL_DISTRO_NAME", "Ubuntu")],
    ..ubuntu("WSL2", &[gpu::RTX_4070], Driver::new("560.94", 12060))
};

/// A Windows machine. The place and version of `nvcuda.dll` are as in the file list in
/// <https://github.com/RenderHeads/UnityPlugin-AVProVideo/issues/154>. It has no `nvidia-smi.exe`,
/// which a real one has in `System32`.
pub const WINDOWS: Host = Host {
    layout: Layout::Windows,
    module: Module::Windows,
    kernel: "",
    distribution: ("", ""),
    ..ubuntu("Windows", &[gpu::RTX_4090], Driver::new("581.57", 13000))
};

/// `docker run --gpus 1` on a host with two GPUs: the bus still shows the other. The mounts are
/// those of NVIDIA/libnvidia-container, `src/nvc_mount.c`.
pub const CONTAINER: Host = Host {
    distribution: ("ubuntu", "22.04"),
    other_devices: &[gpu::A100.on_bus(2).pci.unwrap()],
    files: &[("/.dockerenv", "")],
    vars: &[("NVIDIA_VISIBLE_DEVICES", "0"), ("NVIDIA_DRIVER_CAPABILITIES", "compute,utility")],
    ..ubuntu("container", &[gpu::A100], Driver::new("535.230.02", 12020))
};

const COMPAT_13: Driver = Driver::new("580.95.05", 13000);

/// A CUDA 13 image on the host of [`CONTAINER`], with the `cuda-compat` driver first in
/// `ld.so.cache`, as NVIDIA/nvidia-container-toolkit's
/// `cmd/nvidia-cdi-hook/cudacompat/cudacompat.go` sets it up.
pub const CONTAINER_COMPAT: Host = Host {
    name: "container with the compatibility driver in the cache",
    compat: Some((Compat::Cached, COMPAT_13)),
    ..CONTAINER
};

/// The image of [`CONTAINER_COMPAT`], with the `cuda-compat` driver mounted beside the host's, as
/// NVIDIA/libnvidia-container's `src/nvc_mount.c` sets it up.
pub const CONTAINER_COMPAT_MOUNTED: Host = Host {
    name: "container with the compatibility driver mounted",
    compat: Some((Compat::Mounted, COMPAT_13)),
    ..CONTAINER
};

/// A pod whose image sets the loader's path, as Google asks:
/// <https://github.com/GoogleCloudPlatform/community/issues/2227>. Newer images do not, which
/// `Host { vars: &[], ..GKE }` stands for:
/// <https://github.com/GoogleCloudPlatform/compute-gpu-installation/issues/46>.
pub const GKE: Host = Host {
    layout: Layout::Gke,
    module: Module::Open,
    kernel: "6.6.72+",
    distribution: ("ubuntu", "22.04"),
    vars: &[
        ("LD_LIBRARY_PATH", "/usr/local/nvidia/lib:/usr/local/nvidia/lib64"),
        ("PATH", "/usr/local/nvidia/bin"),
        ("KUBERNETES_SERVICE_HOST", "kubernetes.invalid"),
    ],
    ..ubuntu("GKE", &[gpu::L4], Driver::new("570.133.20", 12080))
};

/// A NixOS machine, from <https://github.com/NixOS/nixpkgs/issues/255070> and
/// <https://github.com/NixOS/nixpkgs/pull/343706>. The names in the Nix store are made up.
pub const NIXOS: Host = Host {
    layout: Layout::NixOs,
    module: Module::Open,
    kernel: "6.12.63",
    distribution: ("nixos", "25.11"),
    files: &[("/etc/NIXOS", "")],
    ..ubuntu("NixOS", &[gpu::RTX_3090], Driver::new("595.45.04", 13020))
};
