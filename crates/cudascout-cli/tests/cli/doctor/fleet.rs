//! Runs `doctor` on each mock machine of the fleet, with real CUDA 12 and CUDA 13 wheels, and with
//! PyTorch.
//!
//! The verdicts are from NVIDIA's tables: the release notes for drivers and dropped GPUs, "CUDA
//! Compatibility" for PTX, and "CUDA for Tegra" for Jetson.

use std::process::Command;

use cudascout_testkit::fixtures::{self, Fixture};
use cudascout_testkit::fleet::{self, Host};
use cudascout_testkit::{Machine, Run, assert_says, files_below, write};

use crate::doctor::{codes, finding};
use crate::{CUDASCOUT, json};

const HEALTHY: &str = "";
/// The finding for a driver that runs the release's native code, but not its PTX.
const NO_PTX: &str = "warning driver-too-old";
const OLD_DRIVER: &str = "error driver-too-old";
const DROPPED: &str = "error gpu-unsupported";
/// The finding for a release that is older than the GPU, has dropped one of several GPUs, or is
/// built for servers and not for Jetson.
const WARNING: &str = "warning gpu-unsupported";
/// The finding on NixOS, where only programs that Nix built find the driver by themselves.
const UNREACHED: &str = "warning library-unreachable";

/// Returns each machine, with its expected findings for CUDA 12.6 and for CUDA 13.0.
fn verdicts() -> Vec<(Host, &'static str, &'static str)> {
    let updated = |host: Host| host.with_driver("580.95.05", 13000);
    vec![
        (fleet::GTX_1080, NO_PTX, DROPPED),
        (fleet::V100, HEALTHY, DROPPED),
        (fleet::T4, OLD_DRIVER, OLD_DRIVER),
        (updated(fleet::T4), HEALTHY, HEALTHY),
        (fleet::A100, NO_PTX, OLD_DRIVER),
        (updated(fleet::A100), HEALTHY, HEALTHY),
        (fleet::H100, HEALTHY, OLD_DRIVER),
        (updated(fleet::H100), HEALTHY, HEALTHY),
        (fleet::B200, WARNING, HEALTHY),
        (fleet::RTX_3090, NO_PTX, OLD_DRIVER),
        (updated(fleet::RTX_3090), HEALTHY, HEALTHY),
        (fleet::RTX_4090, HEALTHY, HEALTHY),
        (fleet::RTX_5090, WARNING, HEALTHY),
        (fleet::WORKSTATION, HEALTHY, WARNING),
        (fleet::DGX_SPARK, WARNING, HEALTHY),
        (fleet::JETSON_ORIN, WARNING, OLD_DRIVER),
        (fleet::JETSON_ORIN_6_0, "warning driver-too-old, warning gpu-unsupported", OLD_DRIVER),
        (fleet::JETSON_THOR, WARNING, HEALTHY),
        (fleet::JETSON_THOR_7_2, WARNING, HEALTHY),
        (fleet::WSL2, HEALTHY, OLD_DRIVER),
        (fleet::CONTAINER, NO_PTX, OLD_DRIVER),
        (fleet::CONTAINER_COMPAT, HEALTHY, HEALTHY),
        (fleet::CONTAINER_COMPAT_MOUNTED, HEALTHY, HEALTHY),
        (fleet::GKE, HEALTHY, OLD_DRIVER),
        (fleet::NIXOS, UNREACHED, UNREACHED),
    ]
}

#[test]
fn every_machine_has_a_verdict() {
    for host in fleet::ALL.iter().filter(|host| host.runs_here()) {
        assert!(verdicts().iter().any(|(known, ..)| known.name == host.name), "{}", host.name);
    }
}

/// Returns a `cudascout` command for a mock machine, with real packages and the real C library and
/// compiler.
pub fn with_real(machine: &Machine, packages: &Fixture, arguments: &str) -> Command {
    let system = machine.system();
    let mut command = machine.command(CUDASCOUT);
    for (name, real) in [("PATH", "/usr/bin"), ("LD_LIBRARY_PATH", "/lib/x86_64-linux-gnu")] {
        let own = system.search_path(name).into_iter();
        command.env(name, std::env::join_paths(own.chain([real.into()])).unwrap());
    }
    command.env(packages.variable(), packages.prefix()).args(arguments.split(' '));
    command
}

/// Adds the symbols that a real driver exports, since PyTorch links many more than the mock driver
/// has. They go in a library that `doctor` only reads and never loads.
pub fn with_whole_api(machine: Machine) -> Machine {
    let names = fleet::mock::functions_of_real_driver();
    let source: String = names.iter().map(|name| format!("void {name}(void) {{}}\n")).collect();
    let library = machine.path("/libapi.so");
    cudascout_testkit::shared_library(&library, &source, &[]);
    machine.file("/etc/ld.so.preload", library.to_str().unwrap())
}

#[track_caller]
fn assert_verdict(checked: &Run, host: &Host, expected: &str) {
    let context = format!("{} with driver {}:\n{}", host.name, host.driver.version, checked.stdout);
    assert_eq!(codes(checked), expected, "{context}");
    assert_eq!(checked.status, Some(expected.starts_with("error").into()), "{context}");
}

mod pip {
    use super::*;

    /// Checks each machine with the wheels, and a package that links every library of them.
    fn meet_the_fleet(
        wheels: &Fixture,
        add_ons: Option<&Fixture>,
        verdict: fn((Host, &'static str, &'static str)) -> (Host, &'static str),
    ) {
        const LINKED: [&str; 12] = [
            "cudart", "cublas", "cublasLt", "cufft", "curand", "cusolver", "cusparse", "nppc",
            "nvjpeg", "nvrtc", "cudnn", "nccl",
        ];
        let sites: Vec<_> =
            [wheels].into_iter().chain(add_ons).map(Fixture::site_packages).collect();
        let files: Vec<_> =
            sites.iter().flat_map(|site| files_below(&site.join("nvidia"))).collect();
        let named = |name| {
            files.iter().find(|file| {
                file.file_name().unwrap().to_str().unwrap().starts_with(&format!("lib{name}.so"))
            })
        };
        let libraries = LINKED.map(|name| named(name).unwrap_or_else(|| panic!("no {name}")));

        let package =
            Machine::linux().file("/site-packages/user-1.0.dist-info/RECORD", "user/_C.so,,\n");
        write(package.path("/site-packages/user/empty.c"), "");
        let mut cc = Command::new("cc");
        cc.current_dir(package.path("/site-packages/user")).args([
            "-shared",
            "empty.c",
            "-o",
            "_C.so",
            "-Wl,--no-as-needed,--disable-new-dtags",
        ]);
        cc.args(
            libraries.map(|library| format!("-Wl,-rpath,{}", library.parent().unwrap().display())),
        );
        Run::ok(cc.args(libraries));

        let python_path =
            std::env::join_paths(sites[1..].iter().chain([&package.path("/site-packages")]))
                .unwrap();
        for (host, expected) in verdicts().into_iter().map(verdict) {
            let machine = host.machine();
            let checked = Run::of(
                with_real(&machine, wheels, "doctor --quick --json")
                    .env("PYTHONPATH", &python_path),
            );
            assert_verdict(&checked, &host, expected);
            assert!(
                json(&checked)["findings"].as_array().unwrap().len() <= 3,
                "{}",
                checked.stdout
            );
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn cuda_12_meets_the_fleet() {
        meet_the_fleet(&fixtures::WHEELS_12, None, |(host, verdict, _)| (host, verdict));
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn cuda_13_meets_the_fleet() {
        meet_the_fleet(&fixtures::WHEELS_13, Some(&fixtures::ADD_ONS_13), |(host, _, verdict)| {
            (host, verdict)
        });
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn the_compilers_are_proved_for_the_gpu_at_hand() {
        let checked = Run::of(&mut with_real(
            &fleet::RTX_5090.machine(),
            &fixtures::WHEELS_13,
            "doctor --json",
        ));
        assert_eq!(
            json(&checked)["proved"],
            serde_json::json!([
                "nvcc compiles and links a kernel for sm_120, under `cudascout run`",
                "NVRTC compiles a kernel for sm_120",
                "a kernel runs and gives the correct result on NVIDIA GeForce RTX 5090 (sm_120)",
            ])
        );
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn tritons_own_ptxas_is_named_and_the_fix_works() {
        let machine = fleet::DGX_SPARK.machine();
        let ask = |ptxas: &str| {
            let mut doctor = with_real(&machine, &fixtures::WHEELS_13, "doctor --quick --json");
            Run::of(
                doctor
                    .env("PYTHONPATH", fixtures::TRITON.site_packages())
                    .env("TRITON_PTXAS_PATH", ptxas),
            )
        };
        let (message, fix) = finding(&ask(""), "gpu-unsupported");
        assert_says(
            message,
            "triton/backends/nvidia/bin/ptxas, which is for CUDA 12.8 and cannot build for NVIDIA GB10",
        );
        assert_eq!(codes(&ask(fix.strip_prefix("export TRITON_PTXAS_PATH=").unwrap())), "");
    }
}

mod full {
    use super::*;

    #[test]
    #[ignore = "fetches conda packages"]
    fn an_nvcc_that_is_older_than_the_gpu_proves_nothing() {
        let checked = Run::of(&mut with_real(
            &Machine::linux(),
            &fixtures::CONDA_12,
            "doctor --json --gpu sm_120",
        ));
        assert_says(
            finding(&checked, "gpu-unsupported").0,
            "is for CUDA 12.6, and cannot build for sm_120",
        );
        // The wheels of CUDA 12 have no nvcc.
        assert_says(finding(&checked, "gpu-unsupported").1, "cudascout install 13 ");
        assert_eq!(
            (checked.status, json(&checked)["proved"].to_string()),
            (Some(1), "[]".to_owned())
        );
    }

    #[test]
    #[ignore = "fetches conda packages"]
    fn ptx_of_13_2_is_too_new_for_driver_580() {
        let machine = fleet::RTX_4090.machine().file("/k.cu", "__global__ void kernel() {}");
        let checked =
            Run::of(&mut with_real(&machine, &fixtures::CONDA_13, "doctor --quick --json"));
        assert_verdict(&checked, &fleet::RTX_4090, NO_PTX);
        assert_says(
            finding(&checked, "driver-too-old").0,
            "native code runs, but PTX from its nvcc or NVRTC does not load",
        );
        for (emit, warns) in [("ptx", true), ("fatbin", false)] {
            let mut compile = with_real(
                &machine,
                &fixtures::CONDA_13,
                &format!("compile k.cu -o out --emit {emit}"),
            );
            let compiled = Run::of(compile.current_dir(machine.root()));
            assert_eq!(
                (compiled.status, compiled.stderr.contains("this PTX will not load")),
                (Some(0), warns),
                "{compiled:?}"
            );
        }
    }
}

mod torch {
    use super::*;

    /// This PyTorch is built for CUDA 13.2, so an older CUDA 13 driver cannot load its NVRTC's PTX.
    #[test]
    #[ignore = "fetches PyTorch"]
    fn pytorch_meets_the_fleet() {
        for (host, _, with_13_0) in verdicts() {
            let checked = Run::of(&mut with_real(
                &with_whole_api(host.machine()),
                &fixtures::TORCH,
                "doctor --quick --json",
            ));
            let found = codes(&checked);
            let context = format!("{}: {}", host.name, checked.stdout);
            let errors: Vec<_> =
                found.split(", ").filter(|code| code.starts_with("error")).collect();
            // These are the wheels for x86-64, which have no code for Thor.
            let expected = if host.gpus[0].sm == 110 { "error no-gpu-code" } else { with_13_0 };
            assert_eq!(
                errors,
                Vec::from_iter(Some(expected).filter(|code| code.starts_with("error"))),
                "{context}"
            );
            assert!(found.split(", ").count() <= 3, "{context}");
        }
    }

    #[test]
    #[ignore = "fetches PyTorch"]
    fn pytorch_that_is_too_new_for_the_gpu_and_the_driver_has_one_cause() {
        let checked = Run::of(&mut with_real(
            &Machine::linux(),
            &fixtures::TORCH,
            "doctor --quick --json --gpu sm_70 --driver 535",
        ));
        assert_eq!(codes(&checked), DROPPED);
        assert_says(
            finding(&checked, "gpu-unsupported").1,
            "--index-url https://download.pytorch.org/whl/cu126",
        );
    }
}
