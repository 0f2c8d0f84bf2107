use std::fs;

use super::{SQUARE, client};
use crate::fleet::{self, ALL, Host};
use crate::{Machine, Run, assert_says, files_below};

fn linux_hosts() -> impl Iterator<Item = &'static Host> {
    ALL.iter().filter(|host| host.runs_here())
}

fn smi(host: &Host, fields: &str) -> Run {
    let machine = host.machine();
    let system = machine.system();
    let mut smi = system.command(system.programs("nvidia-smi").next().expect(host.name));
    Run::of(smi.arg(format!("--query-gpu={fields}")).arg("--format=csv,noheader"))
}

fn read(host: Host, path: &str) -> String {
    fs::read_to_string(host.machine().path(path)).unwrap()
}

#[test]
fn each_hosts_driver_is_found_lists_its_gpus_and_runs_a_kernel() {
    for host in linux_hosts() {
        let mut gpus = host.gpus.to_vec();
        gpus.sort_by_key(|gpu| std::cmp::Reverse(gpu.sm));
        let mut expected = host.loaded_driver().cuda.to_string();
        for gpu in gpus {
            let integrated = u8::from(gpu.integrated);
            expected += &format!("\n{}, {}, {integrated}, {:032x}", gpu.name, gpu.sm, gpu.id);
        }
        let machine = host.machine();
        assert_eq!(Run::ok(client(&machine).arg("list")), expected, "{}", host.name);
        assert_eq!(Run::ok(client(&machine).args(["run", SQUARE, "0"])), "7 8 11 16");
        for file in files_below(machine.root()) {
            let real = file.canonicalize().unwrap_or_else(|_| panic!("{file:?} dangles"));
            assert!(real.starts_with(machine.root().canonicalize().unwrap()), "{file:?}");
        }
    }
    assert_eq!(fleet::WINDOWS.machine().find("lib cuda"), "/Windows/System32/nvcuda.dll");
}

#[test]
fn nvidia_smi_answers_as_each_hosts_does() {
    for host in linux_hosts() {
        let answer = smi(host, "index,uuid").stdout;
        assert_eq!(answer.lines().count(), host.gpus.len(), "{}: {answer}", host.name);
    }
    let answer = |host| {
        let run = smi(&host, "name,compute_cap,driver_version");
        (run.status.unwrap(), run.stdout.trim_end().to_owned())
    };
    for (host, status, text) in [
        (fleet::V100, 0, "Tesla V100-SXM2-16GB, 7.0, 580.95.05"),
        (fleet::T4, 2, "Field \"compute_cap\" is not a valid field to query."),
        (fleet::CONTAINER_COMPAT, 0, "NVIDIA A100-SXM4-80GB, 8.0, 535.230.02"),
        (fleet::JETSON_ORIN, 0, "Orin (nvgpu), 8.7, 540.4.0"),
        (fleet::JETSON_ORIN_6_0, 0, "Orin (nvgpu), [N/A], [N/A]"),
        (fleet::JETSON_THOR, 0, "NVIDIA Thor, 11.0, 580.00"),
        (
            fleet::V100.with_stale_module("570.172.08"),
            18,
            "Failed to initialize NVML: Driver/library version mismatch",
        ),
    ] {
        assert_eq!(answer(host), (status, text.to_owned()));
    }
}

#[test]
fn the_kernel_shows_the_module_and_the_bus() {
    let version = "/proc/driver/nvidia/version";
    assert_says(read(fleet::V100, version), "UNIX x86_64 Kernel Module  580.95.05  ");
    assert_says(read(fleet::DGX_SPARK, version), "Open Kernel Module for aarch64  580.142  ");
    assert_says(read(fleet::JETSON_THOR, "/proc/device-tree/compatible"), "\0nvidia,tegra264\0");

    let bare = fleet::T4.without_driver();
    assert_eq!(read(bare, "/sys/bus/pci/devices/0000:01:00.0/class"), "0x030200\n");
    for host in [bare, fleet::WSL2] {
        assert!(!host.machine().path("/proc/driver").exists());
    }
}

#[test]
fn a_host_keeps_what_the_machine_had() {
    let machine = Machine::linux()
        .toolkit("/cuda", "12.8")
        .ld_cache(&["/cuda/lib64/libcudart.so.12"])
        .var("PATH", "/mine");
    let machine = fleet::A100.install_on(machine);
    assert_eq!(machine.find("lib cudart"), "/cuda/lib64/libcudart.so.12");
    assert_eq!(machine.unroot(machine.system().var("PATH").unwrap().display()), "/mine:/usr/bin");
    assert_says(machine.trail("lib cuda"), "ld.so.cache");
}
