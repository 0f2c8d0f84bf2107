//! Whether a file's code, its runtime and its libraries suit a GPU and a driver.

use cudascout_testkit::{Machine, Run, assert_says, fake_binary, fleet};

use crate::doctor::{codes, doctor, finding};
use crate::run;
use crate::why::build;

const SITE: &str = "/venv/lib/python3.12/site-packages";

/// Returns C source for a library with one fat binary in nvcc's section, and another among its
/// data.
pub fn with_code(in_section: &[u8], in_data: &[u8]) -> String {
    let list = |bytes: &[u8]| format!("{bytes:?}").replace(['[', ']'], "");
    format!(
        r#"__attribute__((section(".nv_fatbin"))) const char code[] = {{{}}}; char data[] = {{{}}};"#,
        list(in_section),
        list(&[in_data, &[0]].concat())
    )
}

fn verdict(machine: &Machine, arguments: &str) -> String {
    codes(&run(machine, &format!("why --json {arguments}")))
}

#[test]
fn native_code_does_not_cross_between_a_jetson_and_other_gpus() {
    for (code, flags, expected) in [
        (87, "--gpu sm_89", "error no-gpu-code"),
        (80, "--gpu Orin", "error no-gpu-code"),
        (80, "--gpu Orin --driver 13.2", ""),
        (80, "--gpu sm_89", ""),
        (101, "--gpu 11.0", ""),
    ] {
        let machine = Machine::linux().file("/k.fatbin", fake_binary::fatbin(&[code]));
        assert_eq!(verdict(&machine, &format!("/k.fatbin {flags}")), expected, "{code} {flags}");
    }
}

#[test]
fn why_judges_for_this_machines_gpu_unless_told_of_another() {
    let machine = fleet::RTX_5090.machine().file("/k.fatbin", fake_binary::fatbin(&[80]));
    assert_eq!(verdict(&machine, "/k.fatbin"), "error no-gpu-code");
    assert_eq!(verdict(&machine, "/k.fatbin --gpu A100"), "");
}

#[test]
fn code_is_only_called_absent_from_a_file_that_was_read_in_full() {
    let mut joined = fake_binary::fatbin(&[75, 0]);
    joined[80..82].copy_from_slice(&0x100_u16.to_le_bytes());
    let machine = Machine::linux();
    for (section, data, expected) in [
        (fake_binary::fatbin(&[75]), Vec::new(), "error no-gpu-code"),
        (fake_binary::fatbin(&[75]), fake_binary::fatbin(&[90]), ""),
        (joined, Vec::new(), ""),
    ] {
        build(&machine, "/libk.so", &with_code(&section, &data), "");
        assert_eq!(verdict(&machine, "/libk.so --gpu H100"), expected);
    }
    assert_says(
        finding(&run(&machine, "why /libk.so --json --gpu H100"), "unchecked").0,
        "cannot be listed",
    );
}

/// Returns a machine with the wheels of a CUDA release, and a PyTorch whose largest library has
/// code for these GPUs.
fn with_pytorch(release: &str, gpus: &[usize]) -> Machine {
    let machine = Machine::linux().active_wheels(release).wheel(
        SITE,
        "torch-2.9.0",
        "torch/lib",
        "libtorch_cuda.so libextra.so",
    );
    let cudart = format!("/real/libcudart.so.{}", &release[..2]);
    build(&machine, &cudart, "", "");
    let link = format!("{cudart} -Wl,-rpath,{}", machine.path("/real").display());
    for (name, gpus, padding) in [("torch_cuda", gpus, 9000), ("extra", &[90], 0)] {
        build(
            &machine,
            &format!("{SITE}/torch/lib/lib{name}.so"),
            &with_code(&fake_binary::fatbin(gpus), &vec![1; padding]),
            &link,
        );
    }
    machine
}

#[test]
fn a_build_that_is_too_new_for_the_gpu_and_the_driver_has_one_cause_and_names_the_build_that_fits()
{
    let checked =
        run(&with_pytorch("13.0", &[75, 90]), "doctor --quick --json --gpu sm_70 --driver 535");
    assert_eq!(codes(&checked), "error gpu-unsupported");
    let (message, fix) = finding(&checked, "gpu-unsupported");
    assert_eq!(
        message,
        "torch and the selected toolkit are for CUDA 13, which has dropped Volta and cannot run on sm_70, and needs driver 580 or later, not 535 (CUDA 12.2)"
    );
    assert_says(
        fix,
        "pip install --force-reinstall 'torch<2.15' --index-url https://download.pytorch.org/whl/cu126",
    );
}

#[test]
fn a_package_fails_by_its_main_library_and_not_by_an_extra() {
    let machine = with_pytorch("12.8", &[75, 80]);
    assert_eq!(
        codes(&run(&machine, "doctor --quick --json --gpu T4 --driver 570")),
        "warning no-gpu-code"
    );
    let checked = run(&machine, "doctor --quick --json --gpu rtx5090 --driver 570");
    assert_eq!(codes(&checked), "error no-gpu-code");
    assert_says(finding(&checked, "no-gpu-code").1, "whl/cu128");
}

#[test]
fn cuda_13_on_a_v100_moves_to_a_toolkit_that_fits() {
    let machine = fleet::V100.install_on(Machine::linux().runtime("/opt/cuda", "13.0"));
    let fix = |machine: &Machine| finding(&doctor(machine), "gpu-unsupported").1;
    assert_eq!(fix(&machine), "cudascout install 12.9 && eval \"$(cudascout env --cuda 12.9)\"");
    assert_eq!(
        fix(&machine.runtime("/opt/cuda-12.4", "12.4")),
        "eval \"$(cudascout env --cuda 12.4)\""
    );
}

#[test]
fn cudnn_dropped_old_gpus_before_cuda_did() {
    let with_cudnn = |version: &str| {
        let wheel = format!("nvidia_cudnn_cu12-{version}");
        let family =
            "graph ops cnn adv heuristic engines_precompiled engines_runtime_compiled".split(' ');
        let files: String = family.map(|name| format!(" lib/libcudnn_{name}.so.9")).collect();
        let machine = Machine::linux().active_wheels("12.8");
        doctor(&fleet::V100.install_on(machine.wheel(
            SITE,
            &wheel,
            "nvidia/cudnn",
            &format!("lib/libcudnn.so.9{files}"),
        )))
    };
    assert_eq!(codes(&with_cudnn("9.10.2.21")), "");
    assert_says(
        finding(&with_cudnn("9.11.0.98"), "gpu-unsupported").1,
        "pip install 'nvidia-cudnn-cu12==9.10.*'",
    );
}

#[test]
fn a_family_must_be_of_one_version_even_where_every_symbol_resolves() {
    for (leader, member, soname, ours, theirs) in [
        ("cublas", "cublasLt", 13, "13.4.1.3", "13.1.0.3"),
        ("cudnn", "cudnn_graph", 9, "9.13.0", "9.10.2"),
    ] {
        let mut machine = Machine::linux().var("LD_LIBRARY_PATH", "/old:/new");
        for (folder, name, version) in
            [("/new", member, ours), ("/old", member, theirs), ("/new", leader, ours)]
        {
            // cuDNN opens its sub-libraries on first use, and does not link them.
            let linked = format!("lib{member}.so.{soname}");
            let needs = Vec::from_iter((name == "cublas").then_some(&*linked));
            machine = machine.lib(&format!("{folder}/lib{name}.so.{version}"), &needs).link(
                &format!("{folder}/lib{name}.so.{soname}"),
                format!("lib{name}.so.{version}"),
            );
        }
        let why =
            |machine: &Machine| run(machine, &format!("why --json /new/lib{leader}.so.{soname}"));
        let mixed = why(&machine);
        assert_says(codes(&mixed), "error mixed-versions");
        assert_says(
            finding(&mixed, "mixed-versions").0,
            &format!("is version {ours}, but gets version {theirs}"),
        );
        assert!(
            !codes(&why(&machine.var("LD_LIBRARY_PATH", "/new:/old"))).contains("mixed-versions")
        );
    }
}

mod pip {
    use cudascout_binary::{Binary, StaticRuntime};
    use cudascout_testkit::files_below;
    use cudascout_testkit::fixtures::{self, WHEELS_12, WHEELS_12_4, WHEELS_13};

    use super::*;
    use crate::support::Workbench;

    #[test]
    #[ignore = "fetches wheels"]
    fn a_static_runtime_needs_its_driver_as_a_shared_one_does() {
        let bench = Workbench::new(&[&WHEELS_13]);
        bench.shell("", "nvcc version.cu -arch=sm_80 -o static; strip static; nvcc version.cu -arch=sm_80 -cudart shared -o shared");
        for file in ["static", "shared"] {
            for (flags, expected) in [
                ("--driver 470", "error driver-too-old"),
                ("--gpu V100", "error gpu-unsupported"),
                ("--driver 580 --gpu A100", ""),
            ] {
                let mut why = bench
                    .pasted("eval \"$(cudascout env)\"", &format!("why --json {file} {flags}"));
                assert_eq!(codes(&Run::of(&mut why)), expected, "{file} {flags}");
            }
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn the_runtimes_release_is_read_from_its_machine_code() {
        for (wheels, release) in [
            (WHEELS_12_4, "12.4"),
            (WHEELS_13, "13.0"),
            (fixtures::NEWEST_RUNTIME, "13.5"),
            (fixtures::ARM_13, "13.0"),
            (fixtures::WINDOWS_12, "12.9"),
        ] {
            let is_runtime =
                |name: &str| name.starts_with("libcudart.so") || name.starts_with("cudart64");
            let runtime = files_below(&wheels.prefix())
                .into_iter()
                .find(|file| is_runtime(file.file_name().unwrap().to_str().unwrap()));
            let found = Binary::open(runtime.as_ref().unwrap()).unwrap().static_runtime();
            assert_eq!(
                found,
                Some(StaticRuntime::Release(release.parse().unwrap())),
                "{runtime:?}"
            );
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn cufft_is_judged_by_its_release_and_a_renamed_copy_by_all_of_its_code() {
        let cufft = WHEELS_13.site_packages().join("nvidia/cu13/lib/libcufft.so.12");
        let bench = Workbench::new(&[&WHEELS_13]);
        std::os::unix::fs::symlink(
            WHEELS_12.site_packages().join("nvidia/cufft/lib/libcufft.so.11"),
            bench.path("libcufft-1a2b.so.11"),
        )
        .unwrap();
        for (file, gpu, expected) in [
            (cufft.to_str().unwrap(), "A100", ""),
            (cufft.to_str().unwrap(), "V100", "error gpu-unsupported"),
            ("libcufft-1a2b.so.11", "A100", ""),
        ] {
            assert_eq!(
                codes(&Run::of(
                    &mut bench.pasted("true", &format!("why --json {file} --gpu {gpu}"))
                )),
                expected,
                "{file} {gpu}"
            );
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn another_wheels_cublaslt_is_a_mixed_version_and_the_fix_works() {
        let bench = Workbench::new(&[&WHEELS_12_4]);
        let newer = WHEELS_12.site_packages().join("nvidia/cublas/lib");
        let ask = |fix: &str| {
            Run::of(bench.pasted(fix, "doctor --quick --json").env("LD_LIBRARY_PATH", &newer))
        };
        let (message, fix) = finding(&ask("true"), "mixed-versions");
        assert_says(message, "is version 12.4.5.8, but gets version 12.6.4.1 of libcublasLt.so.12");
        assert_eq!(ask(&fix).status, Some(0));
    }
}
