//! A small CUDA 12.4 for three platforms, behind a real server, for the real installers to fetch.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use cudascout_testkit::fixtures::{self, PATHFINDER_ALONE, UV};
use cudascout_testkit::{Machine, Run, online_command};

use crate::CUDASCOUT;

pub struct Mirror {
    /// It has the packages, and the projects and data folders of a test.
    pub machine: Machine,
    server: Child,
    pub address: String,
}

impl Mirror {
    pub fn start() -> Self {
        Self::with(|machine| machine)
    }

    /// With more packages.
    pub fn with(add: impl FnOnce(Machine) -> Machine) -> Self {
        let mut machine = Machine::linux();
        for subdir in ["linux-64", "linux-aarch64", "win-64"] {
            let package = |name: &str| format!("/packages/conda/{subdir}/{name}");
            machine = (machine.toolkit(&package("cuda-nvcc-impl-12.4.131"), "12.4"))
                .file(&package("cuda-nvcc-impl-12.4.131/REQUIRES"), "cuda-version 12.4.*\n")
                .file(&package("cuda-nvcc-impl-12.4.131/bin/cudafe++"), vec![0; 1 << 20])
                .files(&package(&format!("gxx_impl_{subdir}-12.4.0")), "bin/g++")
                .files(&package(&format!("sysroot_{subdir}-2.28")), "sysroot.txt");
        }
        let needs = |extra: &str, wheel: &str| {
            format!("Provides-Extra: {extra}\nRequires-Dist: {wheel}; extra == '{extra}'\n")
        };
        let machine = (machine.files("/packages/conda/noarch/cuda-version-12.4", "version.md"))
            .file(
                "/packages/wheels/cuda_toolkit-12.4.1/REQUIRES",
                needs("nvrtc", "nvidia-cuda-nvrtc-cu12")
                    + &needs("cufft", "nvidia-cufft-cu12")
                    + &needs("profiler", "nvidia-cuda-profiler-api-cu12"),
            )
            .files(
                "/packages/wheels/nvidia_cuda_profiler_api_cu12-12.4.127/nvidia/cuda_profiler_api",
                "include/cuda_profiler_api.h",
            )
            .files(
                "/packages/wheels/nvidia_cuda_nvrtc_cu12-12.4.127/nvidia/cuda_nvrtc",
                "lib/libnvrtc.so.12 include/nvrtc.h",
            )
            .files(
                "/packages/wheels/nvidia_cufft_cu12-11.2.1/nvidia/cufft",
                "lib/libcufft.so.11 include/cufft.h",
            )
            .file("/app/cudascout.toml", "cuda = 12.4 # ours\n");
        let machine = add(machine);

        let mut server = Command::new(PATHFINDER_ALONE.python());
        server.args(["-c", include_str!("mirror.py")]).arg(machine.root()).stdout(Stdio::piped());
        let (mut server, mut port) = (server.spawn().unwrap(), String::new());
        BufReader::new(server.stdout.take().unwrap()).read_line(&mut port).unwrap();
        Self { machine, server, address: format!("http://127.0.0.1:{}", port.trim()) }
    }

    /// `cudascout` in the project, with a data folder of this name, and pip but neither uv nor conda.
    pub fn command(&self, data: &str, arguments: &str) -> Command {
        let tools = self.machine.path(&format!("/{data}/tools-v1"));
        if !tools.exists() {
            std::fs::create_dir_all(&tools).unwrap();
            for tool in
                ["py-rattler-0.30.0", "uv-0.13.15"].map(|name| format!("{name}-x86_64-linux"))
            {
                std::os::unix::fs::symlink(installers().join(&tool), tools.join(tool)).unwrap();
            }
        }
        let mut command = self.machine.command(CUDASCOUT);
        command.current_dir(self.machine.path("/app")).args(arguments.split(' '));
        command
            .env("CUDASCOUT_DIR", self.machine.path(&format!("/{data}")))
            .env("PATH", PATHFINDER_ALONE.prefix().join("bin"));
        command.envs([
            ("PIP_NO_CACHE_DIR", "1"),
            ("UV_NO_CACHE", "1"),
            ("PIP_RETRIES", "0"),
            ("PIP_CONFIG_FILE", "/dev/null"),
        ]);
        command.env("PIP_INDEX_URL", format!("{}/simple", self.address));
        command.env("CUDASCOUT_CONDA_MIRROR", format!("{}/conda", self.address));
        command
    }

    /// The same with uv on `PATH`.
    pub fn with_uv(&self, data: &str, arguments: &str) -> Command {
        let mut command = self.command(data, arguments);
        command
            .env("PATH", UV.prefix().join("bin"))
            .env("UV_DEFAULT_INDEX", format!("{}/simple", self.address));
        command
    }

    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.machine.path(path)).unwrap_or_default()
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

/// The real rattler and uv, which the mirror does not have.
fn installers() -> std::path::PathBuf {
    fixtures::once("installers", "py-rattler==0.30.0 uv==0.13.15", |folder| {
        for (name, version) in [("py-rattler", "0.30.0"), ("uv", "0.13.15")] {
            let mut pip = online_command(PATHFINDER_ALONE.python());
            pip.args(["-m", "pip", "install", &format!("{name}=={version}"), "--target"]);
            Run::ok(pip.arg(folder.join(format!("{name}-{version}-x86_64-linux"))));
        }
    })
}
