//! Extensions that were built for another PyTorch, and the PyTorch that fits a machine.

use cudascout_testkit::{Machine, assert_says, fleet};

use super::{CHECK, OLD_CHECK, build_extension, extension, torch_venv, with_file, with_torch};
use crate::doctor::packages::{PIP, SITE, causes, package, venv};
use crate::doctor::{codes, doctor, finding};
use crate::why::build;
use crate::{json, run};

#[test]
fn a_companion_for_another_torch_is_one_finding_with_the_versions_that_fit() {
    for (name, pin, symbol, major, expected_text, fitting) in [
        (
            "torchvision-0.26.0",
            "torch (==2.11.0)",
            OLD_CHECK,
            13,
            "needs c10::cuda::check(int, bool)",
            "torchvision>=0.29",
        ),
        (
            "torchaudio-2.9.1",
            "torch==2.9.1",
            CHECK,
            12,
            "built for torch 2.9.1 with CUDA 12,",
            "torchaudio>=2.11",
        ),
        (
            "xformers-0.0.32",
            "torch==2.8.0",
            OLD_CHECK,
            12,
            "but torch is 2.16.0 with CUDA 13.2",
            "xformers>=0.0.35",
        ),
    ] {
        let machine = extension(torch_venv(), name, &[pin], symbol, major);
        let folder = name.split('-').next().unwrap();
        for command in [
            "doctor --quick".to_owned(),
            format!("why {folder}"),
            format!("why {SITE}/{folder}/_C.so"),
        ] {
            let checked = run(&machine, &format!("{command} --json"));
            assert_eq!(
                causes(&checked),
                [format!("error torch-mismatch: {PIP} install '{fitting}' torch==2.16.0")],
                "{command}"
            );
            assert_says(finding(&checked, "torch-mismatch").0, expected_text);
        }
    }
}

#[test]
fn an_extension_that_fits_gets_its_runtime_from_torch() {
    let machine = extension(torch_venv(), "torchvision-0.29.2", &["torch>=2.14"], CHECK, 13);
    let machine = with_file(machine, "flash_attn-2.8.3", "flash_attn_2_cuda.abi3.so", "");
    build_extension(&machine, &format!("{SITE}/flash_attn_2_cuda.abi3.so"), CHECK, 13);
    let checked = doctor(&machine);
    assert_eq!(
        (codes(&checked), &json(&checked)["verdict"]["uses_gpu"]),
        (String::new(), &"yes".into())
    );
    assert_says(
        run(&machine, &format!("why {SITE}/flash_attn_2_cuda.abi3.so")).stdout,
        "by `import torch`",
    );
}

#[test]
fn an_unknown_package_is_told_by_its_symbols_and_its_version() {
    let machine =
        with_file(torch_venv(), "flash_attn-2.8.3+cu12torch2.8", "flash_attn_2_cuda.abi3.so", "");
    build_extension(&machine, &format!("{SITE}/flash_attn_2_cuda.abi3.so"), OLD_CHECK, 13);
    let checked = doctor(&machine);
    assert_eq!(codes(&checked), "error torch-mismatch");
    let (message, fix) = finding(&checked, "torch-mismatch");
    assert_says(message, "was built for torch 2.8 with CUDA 12");
    assert_says(
        fix,
        &format!(
            "or use torch 2.8. If its sources are on the package index, this builds one: cudascout run -- {PIP} install"
        ),
    );
}

#[test]
fn a_version_file_shows_the_cuda_that_torchaudio_insists_on() {
    let with_torchaudio = |version: &str| {
        let name = format!("torchaudio-{version}");
        let machine = extension(torch_venv(), &name, &[], CHECK, 13);
        doctor(&with_file(
            machine,
            &name,
            "torchaudio/version.py",
            &format!("__version__ = '{version}+cu130'\n"),
        ))
    };
    let (message, fix) = finding(&with_torchaudio("2.11.0"), "torch-mismatch");
    assert_says(message, "with CUDA 13.0, but torch is 2.16.0 with CUDA 13.2");
    assert_eq!(
        fix,
        format!("{PIP} uninstall -y torchaudio && {PIP} install 'torchaudio>=2.11' torch==2.16.0")
    );
    assert_eq!(codes(&with_torchaudio("2.11.1")), "");
}

#[test]
fn torch_moves_to_a_pin_only_with_its_companions_and_if_nothing_else_breaks() {
    let machine = extension(torch_venv(), "kernels-1.0", &["torch==2.13.0"], OLD_CHECK, 13);
    let machine = extension(machine, "torchvision-0.29.2", &["torch>=2.14"], CHECK, 13);
    assert_eq!(
        causes(&doctor(&machine)),
        [format!("error torch-mismatch: {PIP} install torch==2.13.0 'torchvision==0.28.*'")]
    );
    let machine = extension(machine, "other-1.0", &["torch"], CHECK, 13);
    assert_says(
        finding(&doctor(&machine), "torch-mismatch").1,
        "# get a build of kernels for torch 2.16, or use torch 2.13.0",
    );
}

#[test]
fn a_pin_alone_is_a_warning() {
    assert_eq!(
        codes(&doctor(&extension(torch_venv(), "kernels-1.0", &["torch==2.14.1"], CHECK, 13))),
        "warning torch-mismatch"
    );
}

#[test]
fn of_builds_for_several_torches_only_the_one_for_this_torch_is_judged() {
    let machine = package(
        torch_venv(),
        "addon-1.0",
        &[("ext_torch28.so", &[]), ("ext_torch216.so", &[])],
        &[],
    );
    build_extension(&machine, &format!("{SITE}/addon/ext_torch28.so"), OLD_CHECK, 12);
    build_extension(&machine, &format!("{SITE}/addon/ext_torch216.so"), CHECK, 13);
    assert_eq!(codes(&doctor(&machine)), "");
}

#[test]
fn companions_move_with_a_torch_that_the_gpu_cannot_run() {
    let machine = extension(torch_venv(), "torchvision-0.29.2", &["torch>=2.14"], CHECK, 13);
    let (_, fix) =
        finding(&run(&machine, "doctor --quick --json --gpu V100 --driver 580"), "gpu-unsupported");
    assert_says(
        fix,
        "--force-reinstall 'torch<2.15' 'torchvision>=0.29' --index-url https://download.pytorch.org/whl/cu126",
    );
}

#[test]
fn a_healthy_torch_on_an_older_driver_of_its_major_is_not_told_to_change_its_cuda() {
    let machine = with_torch(venv(), SITE);
    assert_eq!(causes(&doctor(&machine)), ["warning driver-too-old: # upgrade the driver"]);
    // PyTorch's own requirements do not include nvcc.
    let record = format!("{SITE}/nvidia_cuda_nvcc-13.2.99.dist-info/RECORD");
    let checked =
        doctor(&machine.without(&record).without(&format!("{SITE}/nvidia/cu13/bin/nvcc")));
    assert_eq!(codes(&checked), "");
    assert_eq!(finding(&checked, "driver-too-old").1, "# upgrade the driver");
}

#[test]
fn an_empty_environment_is_told_what_fits() {
    let text = run(&venv(), "doctor --quick").stdout;
    for expected_text in [
        "may not use the GPU: nothing that uses CUDA is installed yet",
        "to 13.0 suits NVIDIA GeForce RTX 4090 (sm_89) with the driver 580.105.08",
        &format!("fix: {PIP} install torch\n"),
        "'jax[cuda13]'",
        "'cupy-cuda13x[ctk]'",
        "no errors, no warnings",
    ] {
        assert_says(&text, expected_text);
    }
    let old = fleet::V100.install_on(Machine::linux()).venv("/venv").var("VIRTUAL_ENV", "/venv");
    let text = run(&old, "doctor --quick").stdout;
    [
        "install 'torch<2.15' --index-url https://download.pytorch.org/whl/cu126",
        "'cupy-cuda12x[ctk]'",
    ]
    .iter()
    .for_each(|expected_text| assert_says(&text, expected_text));
    assert_eq!(json(&doctor(&old))["plan"], serde_json::json!([]));
}

#[test]
fn two_fixes_agree_on_one_torch_and_take_out_the_old_majors_wheels() {
    let machine = extension(torch_venv(), "kernels-1.0", &["torch==2.9.1"], OLD_CHECK, 12);
    let machine = extension(machine, "torchvision-0.24.1", &["torch==2.9.1"], OLD_CHECK, 12);
    let removal =
        format!("{PIP} uninstall -y nvidia-cuda-nvcc nvidia-cuda-nvrtc nvidia-cuda-runtime");
    assert_eq!(
        causes(&doctor(&machine)),
        [format!(
            "error torch-mismatch: {removal} && {PIP} install torch==2.9.1 'torchvision==0.24.*'"
        )]
    );
}

#[test]
fn an_optional_module_for_another_torch_hides_no_error_of_the_main_one() {
    let machine = package(torch_venv(), "ops-1.0", &[("extra.so", &[]), ("main.so", &[])], &[]);
    build_extension(&machine, &format!("{SITE}/ops/extra.so"), OLD_CHECK, 13);
    build(&machine, "/links/libcufft.so.12", "", "");
    build(
        &machine,
        &format!("{SITE}/ops/main.so"),
        "char large[99999] = {1};",
        "/links/libcufft.so.12",
    );
    assert_eq!(codes(&doctor(&machine)), "error library-missing, warning torch-mismatch");
}
