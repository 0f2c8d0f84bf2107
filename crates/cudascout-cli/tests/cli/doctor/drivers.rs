//! Each way for a driver to be working, missing or broken, on the fleet: the test kit's mock
//! machines.

use cudascout_catalog::compat::STATUSES;
use cudascout_testkit::fleet::{self, Compat, Driver, Fault, Host, Module, gpu, mock};
use cudascout_testkit::{Machine, Run, assert_says};

use crate::doctor::{codes, doctor, finding};
use crate::{json, run};

/// Returns the mock machine `host`, with a CUDA 12 runtime and nothing else installed.
fn on(host: Host) -> Machine {
    host.install_on(Machine::linux().runtime("/opt/cuda", "12.4"))
}

fn passed_tests(checked: &Run) -> String {
    json(checked)["proved"].to_string()
}

#[test]
fn every_machine_is_told_as_it_is_and_runs_a_kernel() {
    for host in fleet::ALL.iter().filter(|host| host.runs_here()) {
        let checked = run(&host.machine(), "doctor --json");
        let (seen, cuda) = (&json(&checked)["machine"], host.loaded_driver().cuda);
        assert_eq!(checked.status, Some(0), "{}: {}", host.name, checked.stdout);
        assert_eq!(
            seen["driver"]["cuda"],
            format!("{}.{}", cuda / 1000, cuda % 1000 / 10),
            "{}",
            host.name
        );
        assert_eq!(seen["gpus"].as_array().unwrap().len(), host.gpus.len());
        host.gpus.iter().for_each(|gpu| {
            assert_says(&seen["gpus"], &format!(r#""{}","arch":"sm_{}""#, gpu.name, gpu.sm))
        });
        assert_says(passed_tests(&checked), "a kernel runs");
    }
    for (host, platform, is_container) in [
        (fleet::DGX_SPARK, "server", false),
        (fleet::JETSON_ORIN, "tegra", false),
        (fleet::JETSON_THOR, "tegra", false),
        (fleet::WSL2, "wsl2", false),
        (fleet::CONTAINER, "server", true),
        (fleet::GKE, "server", true),
    ] {
        let seen = json(&doctor(&host.machine()))["machine"].take();
        assert_eq!(
            (&seen["platform"], &seen["container"]),
            (&platform.into(), &is_container.into()),
            "{}",
            host.name
        );
    }
}

#[test]
fn the_header_names_what_was_checked() {
    insta::assert_snapshot!(run(&on(fleet::H100), "doctor").stdout.split("\n\n").next().unwrap(), @r"
    python    none
    verdict   will use the GPU
    toolkit   12.4 in /opt/cuda
    driver    570.172.08 (CUDA 12.8) in /usr/lib/x86_64-linux-gnu/libcuda.so.1
    GPUs      8 × NVIDIA H100 80GB HBM3 (sm_90)
    platform  Linux
    proved    a kernel runs and gives the correct result on all 8 GPUs
    ");
    let assumed = run(&Machine::linux(), "doctor --gpu V100 --driver 570").stdout;
    assert_says(assumed, "driver    570 (CUDA 12.8), by --driver\nGPUs      sm_70, by --gpu\n");
}

#[test]
fn where_the_driver_cannot_start_its_files_tell_the_gpus_and_the_version() {
    for (host, arch, cuda) in [
        (fleet::V100, "sm_70", "13.0"),
        (fleet::JETSON_ORIN, "sm_87", "12.6"),
        (fleet::JETSON_THOR, "sm_110", "13.0"),
    ] {
        let seen = json(&doctor(&host.with_fault(Fault::Crashes).machine()));
        assert_eq!(
            (&seen["gpus"][0], &seen["machine"]["driver"]["cuda"]),
            (&arch.into(), &cuda.into())
        );
    }
}

#[test]
fn the_name_of_a_jetsons_or_wsls_driver_is_no_version() {
    let linked = on(fleet::WSL2)
        .without("/usr/lib/wsl/lib/libcuda.so.1")
        .link("/usr/lib/wsl/lib/libcuda.so.1", "libcuda.so.1.1");
    for machine in [on(fleet::JETSON_ORIN), on(fleet::WSL2), linked] {
        assert_eq!(codes(&doctor(&machine)), "");
        assert!(json(&run(&machine, "list --json"))["driver"]["version"].is_null());
    }
}

#[test]
fn a_driver_without_a_version_in_its_name_is_asked() {
    let (message, fix) = finding(
        &doctor(&fleet::WSL2.install_on(Machine::linux().runtime("/opt/cuda", "13.0"))),
        "driver-too-old",
    );
    assert_says(message, "needs driver 580 or later, not one for CUDA 12.6");
    assert_says(fix, "upgrade the driver on Windows");
}

#[test]
fn a_driver_that_starts_outranks_its_name() {
    for host in [fleet::CONTAINER_COMPAT, fleet::CONTAINER_COMPAT_MOUNTED] {
        assert_eq!(
            codes(&doctor(&host.install_on(Machine::linux().runtime("/opt/cuda", "13.0")))),
            ""
        );
    }
}

#[test]
fn too_old_a_driver_on_a_data_centre_gpu_can_take_a_compatibility_driver() {
    let fix = |host: Host| {
        finding(
            &doctor(&host.install_on(Machine::linux().runtime("/opt/cuda", "13.0"))),
            "driver-too-old",
        )
        .1
    };
    assert_says(fix(fleet::CONTAINER), "cuda-compat-13-0");
    assert!(!fix(fleet::RTX_3090.with_driver("570.86.15", 12080)).contains("compat"));
    assert_says(fix(fleet::JETSON_ORIN), "newer JetPack");
}

#[test]
fn under_wsl_a_link_to_windows_driver_is_right_and_a_linux_driver_is_wrong() {
    const NATIVE: &str = "/usr/lib/x86_64-linux-gnu/libcuda.so.1";
    let linked = on(fleet::WSL2).link(NATIVE, "../wsl/lib/libcuda.so.1").ld_cache(&[NATIVE]);
    assert_eq!(codes(&doctor(&linked)), "");

    let linux = mock::library(&Driver::new("535.183.01", 12020), &[]);
    let both = on(fleet::WSL2)
        .file("/usr/lib/x86_64-linux-gnu/libcuda.so.535.183.01", linux)
        .link(NATIVE, "libcuda.so.535.183.01");
    assert_eq!(codes(&doctor(&both)), "warning driver-mismatch");
    let checked = doctor(&both.ld_cache(&[NATIVE, "/usr/lib/wsl/lib/libcuda.so.1"]));
    assert_eq!(codes(&checked), "error driver-mismatch");
    assert_says(finding(&checked, "driver-mismatch").1, "remove the Linux driver");
}

#[test]
fn each_status_has_a_cause_and_a_fix_of_its_own() {
    let mut fixes = std::collections::BTreeSet::new();
    for status in STATUSES.iter().filter(|status| status.code != 100) {
        let checked = doctor(&on(fleet::RTX_4090.with_init(status.code as u32)));
        let code =
            if matches!(status.code, 803 | 804) { "driver-mismatch" } else { "driver-failed" };
        assert_eq!(codes(&checked), format!("error {code}"), "{}", status.code);
        let (message, fix) = finding(&checked, code);
        assert_says(message, status.cause);
        assert!(fixes.insert(fix) || status.code == 222, "{}", status.code);
    }
    let fix = |init| finding(&doctor(&on(fleet::H100.with_init(init))), "driver-failed").1;
    assert_says(fix(802), "systemctl start nvidia-fabricmanager");
    (805..=809).for_each(|init| assert!(!fix(init).contains("reboot")));
    assert_says(
        finding(&doctor(&on(fleet::H100.with_init(700))), "driver-failed").0,
        "700 (CUDA_ERROR_ILLEGAL_ADDRESS)",
    );
}

#[test]
fn a_driver_that_crashes_or_hangs_is_a_finding() {
    for (fault, expected_text) in
        [(Fault::Crashes, "asked it (signal: 11"), (Fault::Hangs, "gave no answer")]
    {
        assert_says(
            finding(&doctor(&on(fleet::A100.with_fault(fault))), "driver-failed").0,
            expected_text,
        );
    }
}

#[test]
fn a_stale_module_needs_a_reboot_and_a_compatibility_driver_needs_to_go() {
    let (message, fix) =
        finding(&doctor(&on(fleet::RTX_4090.with_stale_module("570.172.08"))), "driver-mismatch");
    assert_says(message, "it is version 580.105.08, but the kernel module is 570.172.08");
    assert_says(fix, "reboot");

    let compat = |init| Driver { init, ..Driver::new("590.48.01", 13010) };
    for (host, how, init, expected_text) in [
        (
            fleet::JETSON_THOR,
            Compat::Cached,
            803,
            "take /usr/local/cuda/compat out of /etc/ld.so.conf.d",
        ),
        (fleet::RTX_3090, Compat::Cached, 804, "take /usr/local/cuda/compat out of"),
        (
            fleet::RTX_3090,
            Compat::Mounted,
            804,
            "lead to /usr/lib/x86_64-linux-gnu/libcuda.so.550.163.01",
        ),
    ] {
        let checked = doctor(&on(host.with_compat(how, compat(init))));
        assert_eq!(codes(&checked), "error driver-mismatch");
        assert_says(finding(&checked, "driver-mismatch").1, expected_text);
    }
}

#[test]
fn a_driver_file_that_is_unusable_or_out_of_reach_is_not_called_missing() {
    const FILE: &str = "/usr/lib64/libcuda.so.550.127.08";
    let whole = std::fs::read(on(fleet::A100).path(FILE)).unwrap();
    for (machine, code, expected_text) in [
        (on(fleet::A100).file(FILE, ""), "error file-damaged", "is an empty file"),
        (on(fleet::A100).file(FILE, &whole[..2000]), "error file-damaged", "is truncated"),
        (on(fleet::A100).without(FILE), "error file-damaged", "cannot be read"),
        (
            on(fleet::A100).building_for("linux-arm64").lib(FILE, &[]),
            "error file-damaged",
            "is built for aarch64",
        ),
        (
            on(fleet::A100).without("/usr/lib64/libcuda.so.1"),
            "error library-unreachable",
            "sudo ldconfig /usr/lib64",
        ),
        (
            on(Host { vars: &[], ..fleet::GKE }),
            "warning library-unreachable",
            "export LD_LIBRARY_PATH=/usr/local/nvidia/lib64",
        ),
    ] {
        let checked = doctor(&machine);
        assert_eq!(codes(&checked), code, "{expected_text}");
        assert_says(checked.stdout, expected_text);
    }
}

#[test]
fn a_stub_on_the_loaders_path_is_taken_off_it() {
    let machine = on(fleet::A100)
        .files("/cuda/lib64/stubs", "libcuda.so")
        .var("LD_LIBRARY_PATH", "/mine:/cuda/lib64/stubs");
    assert_eq!(finding(&doctor(&machine), "driver-stub").1, "export LD_LIBRARY_PATH=/mine");
}

#[test]
fn no_driver_and_no_gpu_each_get_the_fix_for_their_platform() {
    let nouveau = Host { module: Module::Nouveau, ..fleet::RTX_3090 };
    for (host, code, expected_text) in [
        (
            fleet::RTX_3090.without_driver(),
            "warning driver-missing",
            "for this machine's NVIDIA GPU",
        ),
        (fleet::WSL2.without_driver(), "warning driver-missing", "on Windows, and none in Linux"),
        (fleet::CONTAINER.without_driver(), "warning driver-missing", "in this container"),
        (nouveau, "error driver-failed", "blacklist nouveau"),
        (
            Host { module: Module::Absent, ..fleet::RTX_3090 },
            "error driver-failed",
            "sudo modprobe nvidia",
        ),
        (fleet::JETSON_ORIN.with_init(100), "error driver-failed", "video,render"),
        (fleet::CONTAINER.with_gpus(&[]), "warning gpu-missing", "--gpus all"),
        (fleet::A100.with_gpus(&[]), "warning gpu-missing", "sees no GPU"),
    ] {
        let checked = doctor(&on(host));
        assert_eq!(codes(&checked), code, "{expected_text}");
        assert_says(checked.stdout, expected_text);
    }
}

#[test]
fn only_the_visible_gpus_count() {
    let seeing = |list: &str| {
        let machine = fleet::WORKSTATION.install_on(Machine::linux().runtime("/opt/cuda", "13.0"));
        doctor(&machine.var("CUDA_VISIBLE_DEVICES", list))
    };
    // The driver numbers the faster GPU first.
    assert_eq!(codes(&seeing("0")), "");
    assert_eq!(codes(&seeing("0,1")), "warning gpu-unsupported");
    assert_eq!(codes(&seeing(&fleet::WORKSTATION.gpus[0].uuid())), "error gpu-unsupported");
    for list in ["", "-1", "2", "all"] {
        assert_eq!(codes(&seeing(list)), "warning gpu-missing", "{list}");
        assert_eq!(finding(&seeing(list), "gpu-missing").1, "unset CUDA_VISIBLE_DEVICES");
    }
}

#[test]
fn a_kernel_that_fails_or_miscomputes_names_its_gpu() {
    let two = fleet::A100.with_gpus(&[gpu::A100, gpu::A100]);
    for (fault, code, expected_text) in [
        (
            Fault::WrongResultOn(1),
            "error kernel-failed",
            "a kernel on GPU 1, NVIDIA A100-SXM4-80GB (sm_80) computed a wrong result",
        ),
        (Fault::Fails("cuLaunchKernel", 999), "error kernel-failed", "does not run on all 2 GPUs"),
        (
            Fault::FailsOn(0, "cuDevicePrimaryCtxRetain", 2),
            "warning kernel-failed",
            "out of memory",
        ),
        (
            Fault::Fails("cuModuleLoadData", 221),
            "warning kernel-failed",
            "libnvidia-ptxjitcompiler",
        ),
    ] {
        let machine = on(two.with_fault(fault));
        let checked = run(&machine, "doctor --json");
        assert_eq!(codes(&checked), code);
        assert_says(finding(&checked, "kernel-failed").0, expected_text);
        assert!(!passed_tests(&checked).contains("all 2"));
        assert_eq!(codes(&doctor(&machine)), "", "--quick runs none");
    }
}

#[test]
fn a_prohibited_gpu_is_named_by_its_mode_and_once() {
    let host = fleet::A100.with_gpus(&[fleet::Gpu { compute_mode: 2, ..gpu::A100 }]);
    let checked = run(&on(host), "doctor --json");
    assert_eq!(codes(&checked), "error driver-failed");
    assert_says(finding(&checked, "driver-failed").0, "is \"prohibited\"");
}

#[test]
fn what_keeps_a_sound_driver_from_its_gpu_is_named() {
    let blind = |host: Host| on(host.with_init(100));
    let with_mig = |machine: Machine| {
        machine.script("/tools/nvidia-smi", "echo Enabled").var("PATH", "/tools")
    };
    let in_job = |machine: Machine| machine.var("SLURM_JOB_ID", "7");
    for (machine, expected_text) in [
        (
            blind(Host { module: Module::Open, ..fleet::V100 }),
            "install the proprietary kernel module",
        ),
        (with_mig(blind(fleet::A100)), "MIG is on, and no GPU instance has been made"),
        (in_job(blind(fleet::A100)), "--gres=gpu:1"),
        (in_job(on(fleet::A100)).var("CUDA_VISIBLE_DEVICES", "NoDevFiles"), "--gres=gpu:1"),
        (in_job(on(fleet::A100.without_driver())), "--gres=gpu:1"),
        (
            on(fleet::A100.without_driver()).var("APPTAINER_CONTAINER", "/image.sif"),
            "start the container with `--nv`",
        ),
    ] {
        assert_says(doctor(&machine).stdout, expected_text);
    }
    let with_instance = with_mig(blind(fleet::A100))
        .files("/proc/driver/nvidia/capabilities/gpu0/mig", "gi1/ci0/access");
    assert!(!doctor(&with_instance).stdout.contains("MIG"));
    assert!(
        !doctor(&in_job(blind(fleet::A100)).var("SLURM_GPUS_ON_NODE", "1"))
            .stdout
            .contains("--gres")
    );
}

#[test]
fn a_uuid_that_the_kernel_does_not_know_yet_hides_no_gpu() {
    let machine = on(fleet::RTX_4090.with_init(999)).var("CUDA_VISIBLE_DEVICES", "GPU-8932f937");
    let file = format!(
        "/proc/driver/nvidia/gpus/{}/information",
        fleet::RTX_4090.gpus[0].pci.unwrap().address()
    );
    let machine =
        machine.file(&file, "Model: NVIDIA GeForce RTX 4090\nGPU UUID: GPU-????????-????\n");
    assert_eq!(json(&doctor(&machine))["gpus"], serde_json::json!(["sm_89"]));
}

#[test]
fn a_gpu_and_a_driver_that_do_not_know_each_other() {
    let machine = Machine::linux().lib("/app", &[]);
    for (flags, verdict) in [
        ("--gpu sm_120 --driver 535", "error driver-too-old"),
        ("--gpu rtx5090 --driver 12.4", "error driver-too-old"),
        ("--gpu sm_120 --driver 570.86.15", ""),
        ("--gpu V100 --driver 580", ""),
        ("--gpu V100 --driver 590", "error gpu-unsupported"),
        ("--gpu sm_130 --driver 700", ""),
    ] {
        assert_eq!(codes(&run(&machine, &format!("why /app --json {flags}"))), verdict, "{flags}");
    }
}

#[test]
fn the_drivers_own_spelling_of_its_release_is_understood_and_a_bare_major_is_refused() {
    let machine = Machine::linux().runtime("/opt/cuda", "13.0");
    for driver in ["12040", "12.4", "550.54.14"] {
        assert_eq!(
            codes(&run(&machine, &format!("doctor --json --driver {driver}"))),
            "error driver-too-old"
        );
    }
    for (flags, expected_text) in [
        ("--gpu 12", "12.0 or sm_120"),
        ("--gpu RTX6000", "several GPUs"),
        ("--driver 12", "like 12.4"),
    ] {
        let refused = run(&machine, &format!("doctor {flags}"));
        assert_eq!(refused.status, Some(2));
        assert_says(refused.stderr, expected_text);
    }
}

#[test]
fn a_leftover_library_is_no_way_out_of_a_stale_module() {
    let leftover = mock::library(&Driver::new("535.183.01", 12020), &[]);
    let machine = on(fleet::RTX_4090.with_stale_module("570.172.08"))
        .file("/usr/lib/x86_64-linux-gnu/libcuda.so.535.183.01", leftover);
    assert_says(finding(&doctor(&machine), "driver-mismatch").1, "reboot");
}

#[test]
fn the_toolkit_is_judged_by_the_driver_that_is_left_once_a_compatibility_driver_is_gone() {
    let compat = |version, cuda, init| Driver { init, ..Driver::new(version, cuda) };
    for (host, compat, verdict) in [
        (fleet::RTX_4090, compat("550.163.01", 12040, 803), "error driver-mismatch"),
        (
            fleet::RTX_3090,
            compat("590.48.01", 13010, 804),
            "error driver-mismatch, error driver-too-old",
        ),
    ] {
        let machine = Machine::linux().runtime("/opt/cuda", "13.0");
        assert_eq!(
            codes(&doctor(&host.with_compat(Compat::Cached, compat).install_on(machine))),
            verdict
        );
    }
}

#[test]
fn advice_for_a_server_is_not_given_where_it_cannot_be_followed() {
    for (host, expected_text) in [
        (fleet::WSL2, "# run `wsl --shutdown`"),
        (fleet::JETSON_ORIN, "JetPack"),
        (fleet::CONTAINER, "# on the container's host, stop"),
    ] {
        assert_says(finding(&doctor(&on(host.with_init(999))), "driver-failed").1, expected_text);
    }
}

#[test]
fn a_gpu_that_the_driver_has_dropped_is_known_by_its_pci_id() {
    let with_id = |id| {
        let device = "/sys/bus/pci/devices/0000:3b:00.0";
        let machine = on(fleet::A100.with_driver("590.48.01", 13010).with_gpus(&[]))
            .file(&format!("{device}/vendor"), "0x10de\n")
            .file(&format!("{device}/class"), "0x030200\n");
        codes(&doctor(&machine.file(&format!("{device}/device"), id)))
    };
    assert_eq!(with_id("0x1db4\n"), "error gpu-unsupported", "a V100");
    assert_eq!(with_id("0x1eb8\n"), "error driver-failed", "a T4");
}

#[test]
fn a_driver_that_cannot_start_fails_a_program_unless_another_machine_is_asked_about() {
    let machine = on(fleet::H100.with_init(802))
        .lib("/app", &["libcudart.so.12"])
        .var("LD_LIBRARY_PATH", "/opt/cuda/lib64");
    assert_eq!(codes(&run(&machine, "why /app --json")), "error driver-failed");
    assert_eq!(run(&machine, "doctor --gpu A100 --driver 580").status, Some(0));
}

mod full {
    use cudascout_testkit::{bare_command, fixtures};

    use super::*;
    use crate::CUDASCOUT;

    #[test]
    #[ignore = "fetches Debian's and conda-forge's drivers"]
    fn real_drivers_tell_their_release_and_that_they_see_no_gpu() {
        let debian = fixtures::debian().join("usr/lib/x86_64-linux-gnu/nvidia/current");
        for (folder, cuda) in
            [(debian, "12.2"), (fixtures::CONDA_13.prefix().join("cuda-compat"), "13.2")]
        {
            // The copy has no version in its name, so the version can only come from asking the
            // driver.
            let machine = Machine::linux().file(
                "/usr/lib64/libcuda.so.1",
                std::fs::read(folder.join("libcuda.so.1")).unwrap(),
            );
            let mut doctor = bare_command(CUDASCOUT);
            doctor
                .env("CUDA_VISIBLE_DEVICES", "")
                .args(["doctor", "--json", "--sysroot"])
                .arg(machine.root());
            let checked = Run::of(&mut doctor);
            assert_eq!(json(&checked)["machine"]["driver"]["cuda"], cuda);
            assert_says(codes(&checked), "warning gpu-missing");
            assert_eq!(checked.status, Some(0));
        }
    }
}
