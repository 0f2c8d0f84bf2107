use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use super::{SQUARE, client};
use crate::Run;
use crate::fleet::{self, Fault, Gpu, Host, Module, gpu};

const CORRECT_OUTPUT: &str = "7 8 11 16";

fn run_on(host: Host, ordinal: &str, ptx: &str) -> String {
    Run::ok(client(&host.machine()).args(["run", ptx, ordinal]))
}

fn run(host: Host, ptx: &str) -> String {
    run_on(host, "0", ptx)
}

fn square_for(version: &str, target: &str) -> String {
    SQUARE.replace("6.0", version).replace("sm_50", target)
}

/// Edits that make the kernel invalid. ptxas rejects each of them too.
const INVALID_EDITS: [(&str, &str); 8] = [
    ("%r<4>", "%r<3>"),
    ("[offset]", "[shift]"),
    ("mad.lo.u32", "mad.u32"),
    ("add.u64 %rd4", "add.u64 %r1"),
    ("%tid.x;", "%tid.x"),
    ("sm_50", "sm_75"),
    ("u64 out,", "u64 out"),
    ("}", ""),
];

#[test]
fn the_kernel_is_interpreted_so_another_kernel_gives_another_result() {
    let changed = |from, to| run(fleet::A100, &SQUARE.replace(from, to));
    assert_eq!(changed("ret;", "ret; // done\n/* */"), CORRECT_OUTPUT);
    assert_eq!(changed("%r2, %r2, %r1", "%r2, 3, %r1"), "7 10 13 16");
    assert_eq!(changed("st.global", "ret; st.global"), "0 0 0 0");
    assert_eq!(changed("%r2, 4", "%r2, 8"), "cuCtxSynchronize 700");
    assert_eq!(changed("%r2, 4", "%r2, 2"), "cuCtxSynchronize 716");
    for (from, to) in INVALID_EDITS {
        assert_eq!(changed(from, to), "cuModuleLoadData 218", "{from} as {to}");
    }
}

#[test]
fn ptx_must_be_old_enough_for_the_driver_and_the_gpu() {
    for (host, version, target, answer) in [
        (fleet::A100, "8.4", "sm_80", CORRECT_OUTPUT),
        (fleet::A100, "8.5", "sm_80", "cuModuleLoadData 222"),
        (fleet::A100, "8.4", "sm_86", "cuModuleLoadData 218"),
        (fleet::WSL2, "8.5", "sm_80", CORRECT_OUTPUT),
        (fleet::WSL2, "8.6", "sm_80", "cuModuleLoadData 222"),
        (fleet::H100, "8.7", "sm_90a", CORRECT_OUTPUT),
        (fleet::B200, "8.7", "sm_90a", "cuModuleLoadData 218"),
        (fleet::DGX_SPARK, "9.0", "sm_120f", CORRECT_OUTPUT),
        (fleet::CONTAINER, "9.0", "sm_80", "cuModuleLoadData 222"),
        (fleet::CONTAINER_COMPAT, "9.0", "sm_80", CORRECT_OUTPUT),
    ] {
        assert_eq!(run(host, &square_for(version, target)), answer, "{} {version}", host.name);
    }
}

#[test]
fn a_callers_mistakes_get_their_statuses() {
    assert_eq!(
        Run::ok(client(&fleet::T4.machine()).args(["misuse", SQUARE])),
        "no such ordinal: 101\n\
         an ordinal for a handle: 101\n\
         released before retained: 201\n\
         no current context: 201\n\
         no such kernel: 500\n\
         a copy past the end: 1\n\
         too many threads: 1\n\
         a store past the end: 700\n\
         any call after that: 700\n\
         a released context: 709"
    );
}

#[test]
fn the_version_is_known_before_and_after_a_failed_start() {
    let answers = Run::ok(client(&fleet::H100.with_init(802).machine()).arg("start"));
    assert!(answers.starts_with(&"1 0 12080 3 3 3 3 1 802 \n".repeat(2)), "{answers}");
}

#[test]
fn variables_choose_the_gpus_and_their_order() {
    let host = fleet::V100.with_gpus(&[gpu::V100, gpu::H100, gpu::A100]);
    let machine = host.machine();
    let seen = |vars: &[(&str, &str)]| {
        let listed = Run::ok(client(&machine).arg("list").envs(vars.iter().copied()));
        let gpus: Vec<_> = listed.lines().filter_map(|line| line.split(", ").nth(1)).collect();
        if gpus.is_empty() { listed } else { gpus.join(" ") }
    };
    assert_eq!(seen(&[]), "90 80 70");
    assert_eq!(seen(&[("CUDA_DEVICE_ORDER", "PCI_BUS_ID")]), "70 90 80");
    let by_uuid = format!("{},{}", &host.gpus[2].uuid()[..12], host.gpus[0].uuid());
    for (list, gpus) in [
        ("2,1", "70 80"),
        ("0,2,-1,1", "90 70"),
        ("1,3,0", "80"),
        (&by_uuid, "80 70"),
        ("GPU-", "cuInit 100"),
        ("", "cuInit 100"),
        ("all", "cuInit 100"),
        ("0,0", "cuInit 101"),
    ] {
        assert_eq!(seen(&[("CUDA_VISIBLE_DEVICES", list)]), gpus, "{list}");
    }
}

#[test]
fn a_fault_strikes_the_function_and_the_gpu_that_it_names() {
    let both =
        |fault| ["0", "1"].map(|at| run_on(fleet::WORKSTATION.with_fault(fault), at, SQUARE));
    assert_eq!(both(Fault::Fails("cuMemAlloc", 2)), ["cuMemAlloc_v2 2"; 2]);
    assert_eq!(
        both(Fault::FailsOn(0, "cuLaunchKernel", 719)),
        [CORRECT_OUTPUT, "cuLaunchKernel 719"]
    );
    assert_eq!(both(Fault::WrongResult), ["6 9 10 17"; 2]);
    assert_eq!(both(Fault::WrongResultOn(1)), ["6 9 10 17", CORRECT_OUTPUT]);

    let prohibited = fleet::T4.with_gpus(&[Gpu { compute_mode: 2, ..gpu::T4 }]);
    assert_eq!(run(prohibited, SQUARE), "cuDevicePrimaryCtxRetain 999");
    assert_eq!(run(Host { module: Module::Nouveau, ..fleet::T4 }, SQUARE), "cuInit 100");
}

#[test]
fn the_driver_can_crash_and_hang() {
    let machine = fleet::T4.with_fault(Fault::Crashes).machine();
    let crashed = client(&machine).arg("list").current_dir(machine.root()).status().unwrap();
    assert_eq!(crashed.signal(), Some(11));

    let machine = fleet::T4.with_fault(Fault::Hangs).machine();
    let mut child = client(&machine).arg("list").spawn().unwrap();
    std::thread::sleep(Duration::from_millis(200));
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(9));
}

mod pip {
    use std::process::Command;

    use super::*;
    use crate::fixtures::{WHEELS_12, WHEELS_13};
    use crate::fleet::mock::SOURCES;
    use crate::{scratch, write};

    #[test]
    #[ignore = "fetches wheels"]
    fn the_mocks_signatures_and_constants_are_those_of_cuda_h() {
        let folder = scratch();
        SOURCES.iter().for_each(|(name, text)| write(folder.path().join(name), text));
        for (wheels, tree) in [(WHEELS_12, "cuda_runtime"), (WHEELS_13, "cu13")] {
            let header = wheels.site_packages().join(format!("nvidia/{tree}/include/cuda.h"));
            // `-Wmissing-prototypes` catches any function that the header does not declare.
            let mut cc = Command::new("cc");
            cc.args(["-fsyntax-only", "-Wall", "-Wextra", "-Wmissing-prototypes", "-Werror"]);
            Run::ok(cc.arg("-include").arg(header).arg(folder.path().join("driver.c")));
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn the_mock_loads_the_ptx_that_ptxas_compiles() {
        let mut kernels = INVALID_EDITS.map(|(from, to)| SQUARE.replace(from, to)).to_vec();
        for version in ["6.0", "6.3", "7.8", "8.0", "8.5", "8.6", "8.7", "8.8", "9.0", "9.1"] {
            let targets = ["sm_50", "sm_75", "sm_90", "sm_90a", "sm_100f", "sm_120", "sm_120f"];
            kernels.extend(targets.map(|target| square_for(version, target)));
        }
        for (ptxas, host, arch) in [
            (
                WHEELS_12.site_packages().join("nvidia/cuda_nvcc/bin/ptxas"),
                fleet::H100.with_driver("560.35.03", 12060),
                "sm_90a",
            ),
            (WHEELS_13.site_packages().join("nvidia/cu13/bin/ptxas"), fleet::DGX_SPARK, "sm_121a"),
        ] {
            let machine = host.machine();
            for kernel in &kernels {
                write(machine.path("/kernel.ptx"), kernel);
                let mut real = Command::new(&ptxas);
                let real =
                    Run::of(real.args(["-arch", arch, "kernel.ptx"]).current_dir(machine.root()));
                let mock = Run::ok(client(&machine).args(["run", kernel, "0"]));
                assert_eq!(
                    mock == CORRECT_OUTPUT,
                    real.status == Some(0),
                    "{kernel}\n{mock}\n{real:?}"
                );
            }
        }
    }
}

mod full {
    use super::*;
    use crate::fixtures::CONDA_13;
    use crate::fleet::tests::client_of;

    #[test]
    #[ignore = "fetches conda packages"]
    fn without_a_gpu_the_mock_answers_as_a_real_driver_does() {
        let mut real = client_of(&CONDA_13.prefix().join("cuda-compat/libcuda.so.1"));
        let machine = fleet::NIXOS.with_gpus(&[]).machine();
        assert_eq!(Run::ok(client(&machine).arg("start")), Run::ok(real.arg("start")));
    }
}
