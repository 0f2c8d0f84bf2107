//! `why` on a wheel, which it judges as if only its declared requirements were installed.

use cudascout_testkit::{Machine, TestWheel, assert_says, fake_binary, shared_library};

use super::gpu_code::with_code;
use crate::bundle::wheels::{CALLS_NVRTC, SITE, add_torch, machine_with_nvrtc, wheel_linking};
use crate::doctor::codes;
use crate::{json, run};

#[track_caller]
fn verdict(machine: &Machine, wheel: &TestWheel, options: &str) -> String {
    let path = format!("/{}", TestWheel::NAME);
    std::fs::write(machine.path(&path), wheel.bytes()).unwrap();
    codes(&run(machine, &format!("why {path} --json {options}")))
}

#[test]
fn what_this_machine_has_installed_does_not_count() {
    let (machine, nvrtc) = machine_with_nvrtc("12.4");
    let wheel = wheel_linking(&machine, CALLS_NVRTC, &[&nvrtc]);
    for (requirement, expected) in [
        ("numpy", "error library-missing"),
        ("nvidia-ml-py", "error library-missing"),
        ("unknown-cuda-package", "warning unchecked"),
        ("nvidia-cuda-nvrtc>=13", "error library-missing"),
        ("nvidia-cuda-nvrtc-cu12<12", "error library-missing"),
        ("cuda-toolkit[nvrtc]>=12", "error library-missing"),
        ("cuda-toolkit[nvrtc]<13", "error library-unreachable"),
        ("nvidia-cuda-nvrtc-cu12; sys_platform == 'win32'", "error library-missing"),
        ("nvidia-cuda-nvrtc-cu12; extra == 'cuda'", "error library-missing"),
        ("nvidia-cuda-nvrtc-cu12", "error library-unreachable"),
    ] {
        let wheel = wheel.clone().requires(requirement);
        assert_eq!(verdict(&machine, &wheel, ""), expected, "{requirement}");
    }

    verdict(&machine, &wheel, "");
    run(&machine, &format!("bundle /{} -o /out", TestWheel::NAME));
    let machine = machine.without(SITE);
    assert_eq!(codes(&run(&machine, &format!("why /out/{} --json", TestWheel::NAME))), "");
}

#[test]
fn pytorch_brings_the_cuda_of_the_release_that_an_installer_would_pick() {
    let (machine, nvrtc) = machine_with_nvrtc("12.8");
    let (machine, c10) = add_torch(machine, "2.8.0", "12.8");
    let source = "int _ZN3c102goEv(); int go() { return _ZN3c102goEv(); }";
    let wheel = wheel_linking(&machine, source, &[&nvrtc, &c10]);
    let imports_torch = wheel.clone().file("app/__init__.py", "import torch\nfrom . import ext\n");
    for (requirement, expected) in [
        ("torch==2.8.*", ""),
        ("torch>=2.7,<2.9", "warning torch-mismatch"),
        ("torch>=2.7.1,<2.9", "warning torch-mismatch"),
        ("torch", "error library-missing, warning torch-mismatch"),
    ] {
        let wheel = imports_torch.clone().requires(requirement);
        assert_eq!(verdict(&machine, &wheel, ""), expected, "{requirement}");
    }
    // The users of a bare extension module import torch themselves.
    let extension = std::fs::read(machine.path("/ext.so")).unwrap();
    let bare = TestWheel::default().file("ext.abi3.so", extension).requires("torch==2.8.*");
    assert_eq!(verdict(&machine, &bare, ""), "");
    assert_says(
        verdict(&machine, &wheel.requires("torch==2.8.*"), ""),
        "error library-unreachable",
    );
}

#[test]
fn a_gpu_and_a_driver_make_it_a_gate() {
    let (machine, nvrtc) = machine_with_nvrtc("13.0");
    let source = with_code(&fake_binary::fatbin(&[80, 90]), &[]);
    let flags =
        ["-Wl,-rpath,$ORIGIN/../nvidia/cu13/lib".as_ref(), machine.path(&nvrtc).as_os_str()]
            .map(ToOwned::to_owned);
    shared_library(&machine.path("/ext.so"), &source, &[&flags[0], &flags[1]]);
    let wheel = TestWheel::with_extension(&machine.path("/ext.so")).requires("nvidia-cuda-nvrtc");
    for (options, expected) in [
        ("--gpu H100 --driver 580", ""),
        ("--gpu T4 --driver 580", "error no-gpu-code"),
        ("--gpu H100 --driver 550", "error driver-too-old"),
    ] {
        assert_eq!(verdict(&machine, &wheel, options), expected, "{options}");
    }

    let report = json(&run(&machine, &format!("why /{} --json", TestWheel::NAME)));
    let names = |field: &str| {
        Vec::from_iter(report[field].as_array().unwrap().iter().map(|it| &it["arch"]))
    };
    assert_eq!(names("gpu_code"), ["sm_80", "sm_90"]);
    assert_eq!(names("gpus"), ["sm_80", "sm_86", "sm_89", "sm_90"]);
    assert_eq!([&report["cuda"], &report["driver"]], ["13", "580"]);
}

#[test]
fn a_tag_that_promises_an_older_glibc_than_the_files_need_is_an_error() {
    let machine = Machine::linux();
    let source = "int getentropy(void *, long); int go() { return getentropy(0, 0); }";
    let wheel = wheel_linking(&machine, source, &[]).bytes();
    for (tag, expected) in [("manylinux2014", "error version-missing"), ("manylinux_2_28", "")] {
        let path = format!("/app-1.0-py3-none-{tag}_x86_64.whl");
        std::fs::write(machine.path(&path), &wheel).unwrap();
        assert_eq!(codes(&run(&machine, &format!("why {path} --json"))), expected, "{tag}");
    }
}

#[test]
fn a_plug_in_that_needs_a_newer_glibc_than_the_tag_allows_is_only_a_warning() {
    let machine = Machine::linux();
    let source = "int getentropy(void *, long); int go() { return getentropy(0, 0); }";
    shared_library(&machine.path("/plug-in.so"), source, &[]);
    let plug_in = std::fs::read(machine.path("/plug-in.so")).unwrap();
    let wheel = wheel_linking(&machine, "", &[]).file("app/libother_gpu.so", plug_in);
    let path = "/app-1.0-py3-none-manylinux2014_x86_64.whl";
    let why = run(&machine.file(path, wheel.bytes()), &format!("why {path}"));
    assert_says(why.stdout, "warning[version-missing] app/libother_gpu.so needs glibc 2.25");
}

#[test]
fn of_the_names_that_a_file_tries_in_turn_the_one_for_its_cuda_major_is_reported() {
    let machine = Machine::linux();
    shared_library(&machine.path("/libcudart.so.12"), "", &[]);
    let source = r#"void *dlopen(const char *, int);
        int go() { return dlopen("libnvrtc.so.12", 2) || dlopen("libnvrtc.so.13", 2); }"#;
    let wheel = wheel_linking(&machine, source, &["/libcudart.so.12"]);
    let path = format!("/{}", TestWheel::NAME);
    let why = run(&machine.file(&path, wheel.bytes()), &format!("why {path}"));
    assert_says(why.stdout, "opens libnvrtc.so.12 on first use");
}

#[test]
fn a_wheel_whose_import_links_the_driver_fails_on_a_machine_without_one() {
    let machine = Machine::linux();
    shared_library(&machine.path("/stubs/libcuda.so.1"), "", &[]);
    let wheel = wheel_linking(&machine, "", &["/stubs/libcuda.so.1"]);
    assert_eq!(verdict(&machine, &wheel, ""), "error driver-missing");
    assert_eq!(verdict(&machine, &wheel, "--driver 580"), "");
    assert_eq!(verdict(&machine, &wheel.file("app/__init__.py", ""), ""), "warning driver-missing");
}

#[test]
fn python_code_excuses_only_the_libraries_that_it_can_load() {
    let machine = Machine::linux();
    shared_library(&machine.path("/build/libcore.so"), "", &[]);
    let core = std::fs::read(machine.path("/build/libcore.so")).unwrap();
    let wheel = wheel_linking(&machine, "", &["/build/libcore.so"]).file("app/libcore.so", core);
    for (code, expected) in [
        ("", "error library-unreachable"),
        ("ctypes.CDLL('libcuda.so.1')", "warning library-unreachable"),
        ("ctypes.CDLL(here / 'libcore.so')", ""),
    ] {
        assert_eq!(
            verdict(&machine, &wheel.clone().file("app/load.py", code), ""),
            expected,
            "{code}"
        );
    }
}

#[test]
fn a_library_that_is_used_and_not_linked_is_reported() {
    let machine = Machine::linux();
    let forgotten = wheel_linking(&machine, CALLS_NVRTC, &[]);
    assert_eq!(verdict(&machine, &forgotten, ""), "error symbol-missing");
    let by_ctypes = TestWheel::default().file("app.py", "ctypes.CDLL('libnvrtc.so.13')");
    assert_eq!(
        verdict(&machine, &by_ctypes.requires("nvidia-cuda-nvrtc"), ""),
        "warning library-unreachable"
    );
}
