//! Which packages Python finds, and which of their modules it needs.

use cudascout_testkit::{Machine, assert_says};

use super::{CHECK, OLD_CHECK, build_extension, build_for_gpu, torch_venv, with_file, with_torch};
use crate::doctor::packages::{PIP, SITE, causes, package, venv};
use crate::doctor::{codes, doctor, finding};
use crate::why::build;
use crate::{json, run};

fn with_line(machine: Machine, file: &str, line: &str, folder: &str) -> Machine {
    let line = line.replace("{}", machine.path(folder).to_str().unwrap());
    machine.file(&format!("{SITE}/{file}"), line)
}

#[test]
fn torch_is_found_through_a_path_file() {
    for line in ["# base\n{}\r\n", "import site; site.addsitedir('{}')\n"] {
        let machine = with_line(
            with_torch(venv(), "/base/site-packages"),
            "base.pth",
            line,
            "/base/site-packages",
        );
        assert_eq!(json(&doctor(&machine))["verdict"]["uses_gpu"], "yes", "{line}");
        assert_eq!(
            run(&machine, "find lib cudart").stdout.trim(),
            "/base/site-packages/nvidia/cu13/lib/libcudart.so.13"
        );
    }
}

#[test]
fn each_kind_of_editable_install_is_judged_and_rebuilt_from_its_folder() {
    let editable = |machine: Machine, files: &str| {
        let origin = format!(
            r#"{{"url": "file://{}", "dir_info": {{"editable": true}}}}"#,
            machine.path("/src").display()
        );
        let record = String::from_iter(files.split(' ').map(|file| format!("{file},,\n")));
        let folder = format!("{SITE}/mine-0.1.dist-info");
        machine
            .file(&format!("{folder}/direct_url.json"), origin)
            .file(&format!("{folder}/RECORD"), record)
    };
    let finder = "MAPPING: dict[str, str] = {'mine': '{}'}\n";
    for machine in [
        editable(with_line(torch_venv(), "mine.pth", "{}", "/src"), "mine.pth"),
        editable(
            with_line(torch_venv(), "__editable___mine_finder.py", finder, "/src/mine"),
            "mine.pth __editable___mine_finder.py",
        ),
        (with_line(torch_venv(), "easy-install.pth", "{}", "/src").files("/src", "setup.py"))
            .file("/src/mine.egg-info/PKG-INFO", "Name: mine\nVersion: 0.1\n")
            .file("/src/mine.egg-info/top_level.txt", "mine\n"),
    ] {
        let machine = machine.file("/src/mine/__init__.py", "from . import _C\n");
        build_extension(&machine, "/src/mine/_C.abi3.so", OLD_CHECK, 13);
        let rebuild = format!(
            "cudascout run -- {PIP} install --force-reinstall --no-deps --no-build-isolation --no-cache-dir -e /src"
        );
        assert_eq!(causes(&doctor(&machine)), [format!("error torch-mismatch: {rebuild}")]);
    }
}

#[test]
fn code_on_pythonpath_is_judged_after_torch_and_hides_an_installed_copy() {
    let machine = package(torch_venv(), "audio-1.0", &[("_C.so", &["libcufft.so.10"])], &[])
        .wheel("/extra", "audio-2.0", "audio", "__init__.py _C.so")
        .files("/extra", "loose/__init__.py")
        .var("PYTHONPATH", "/extra");
    build_extension(&machine, "/extra/audio/_C.so", CHECK, 13);
    assert_eq!(codes(&doctor(&machine)), "");
    build_extension(&machine, "/extra/loose/_C.so", OLD_CHECK, 13);
    assert_says(
        finding(&doctor(&machine), "torch-mismatch").0,
        "loose was built for another torch",
    );
}

#[test]
fn the_users_own_extension_is_rebuilt_with_a_search_path() {
    for needed in ["libcudart.so.13", "libcudart.so.12"] {
        let machine = package(
            venv().wheels(SITE, "12.8").folder("/src"),
            "mine-0.1",
            &[("ext.so", &[needed])],
            &[],
        );
        let origin =
            format!(r#"{{"url": "file://{}", "dir_info": {{}}}}"#, machine.path("/src").display());
        let machine = machine.file(&format!("{SITE}/mine-0.1.dist-info/direct_url.json"), origin);
        let [cause] = &causes(&doctor(&machine))[..] else { panic!("{needed}") };
        assert_says(cause, ": cudascout run --rpath -- ");
        assert!(cause.ends_with("--no-cache-dir /src"), "{cause}");
    }
}

#[test]
fn a_package_whose_code_loads_the_wheels_first_raises_no_alarm() {
    let machine = package(
        venv().wheels(SITE, "12.9"),
        "faiss_gpu-1.0",
        &[("_swig.so", &["libcudart.so.12"])],
        &[],
    );
    assert_eq!(causes(&doctor(&machine)), ["warning library-unreachable: cudascout attach"]);
    let machine = with_file(machine, "faiss_gpu-1.0", "faiss_gpu/loader.py", "ctypes.CDLL(path)");
    let machine = with_file(
        machine,
        "faiss_gpu-1.0",
        "faiss_gpu/preload.json",
        r#"["nvidia-cuda-runtime-cu12"]"#,
    );
    assert_eq!(codes(&doctor(&machine)), "");
}

#[test]
fn a_module_for_one_gpu_is_optional_unless_it_is_one_of_several_builds() {
    let machine = package(torch_venv(), "torchao-0.18.0", &[("_C_cutlass_90a.abi3.so", &[])], &[]);
    build_for_gpu(&machine, &format!("{SITE}/torchao/_C_cutlass_90a.abi3.so"), 90, "");
    assert_eq!(json(&doctor(&machine))["verdict"]["uses_gpu"], "yes");

    let machine =
        package(torch_venv(), "kernels-1.0", &[("sm90/ops.so", &[]), ("sm100/ops.so", &[])], &[]);
    [90, 100].iter().for_each(|gpu| {
        build_for_gpu(&machine, &format!("{SITE}/kernels/sm{gpu}/ops.so"), *gpu, "")
    });
    assert_eq!(codes(&doctor(&machine)), "error no-gpu-code");
    assert_eq!(codes(&run(&machine, "doctor --quick --json --gpu H100")), "");
}

#[test]
fn another_library_is_an_error_only_for_a_module_that_is_needed() {
    let needs: &[_] = &["libcuda.so.1", "libnuma.so.1"];
    let machine = package(
        torch_venv(),
        "kernels-1.0",
        &[("sm90/ops.so", needs), ("sm100/ops.so", needs)],
        &[],
    );
    assert_eq!(
        finding(&doctor(&machine), "library-missing").0,
        "kernels: each build of ops.so needs libnuma.so.1, which was not found"
    );
    assert_eq!(codes(&doctor(&machine)), "error library-missing");

    let machine = package(torch_venv(), "kernels-1.0", &[("ops.abi3.so", needs)], &[]);
    let importing =
        |machine: Machine, code| machine.file(&format!("{SITE}/kernels/__init__.py"), code);
    let machine =
        importing(machine, "try:\n    from . import ops\nexcept ImportError:\n    pass\n");
    assert_eq!(codes(&doctor(&machine)), "warning library-missing");
    let with_other = with_file(machine, "kernels-1.0", "kernels/other.so", "");
    let machine = with_other.lib(&format!("{SITE}/kernels/other.so"), &["libcuda.so.1"]);
    assert_eq!(codes(&doctor(&machine)), "");
    assert_eq!(
        codes(&doctor(&importing(machine, "from .ops import run\n"))),
        "error library-missing"
    );
}

#[test]
fn a_module_for_another_python_matters_only_if_it_is_imported() {
    let machine = package(
        torch_venv(),
        "kernels-1.0",
        &[("ops.cpython-310-x86_64-linux-gnu.so", &["libcufft.so.10"])],
        &[],
    );
    assert_eq!(codes(&doctor(&machine)), "");
    let machine = machine.file(&format!("{SITE}/kernels/__init__.py"), "import kernels.ops\n");
    assert_says(finding(&doctor(&machine), "abi-mismatch").0, "no build of that for Python 3.12");
}

#[test]
fn a_wheel_in_the_environment_is_not_called_absent_under_another_pin() {
    let machine = torch_venv()
        .wheel(SITE, "nvidia_nccl_cu13-2.28.3", "nvidia/nccl", "lib/libnccl.so.2")
        .toolkit("/opt/cuda", "12.8");
    let machine = package(machine, "comm-1.0", &[("comm.so", &["libnccl.so.2"])], &[]);
    let checked = run(&machine, "doctor --quick --json --toolkit /opt/cuda");
    assert_says(
        finding(&checked, "library-unreachable").0,
        "nvidia/nccl/lib/libnccl.so.2 is on disk",
    );
    assert!(!checked.stdout.contains("nvidia-nccl-cu12"), "{}", checked.stdout);
}

#[test]
fn a_cpu_wheel_that_replaced_a_module_under_another_tag_is_named() {
    let machine = (venv().wheels(SITE, "13.0").wheel(
        SITE,
        "ort_gpu-1.0",
        "ort",
        "__init__.py state.so cuda.so",
    ))
    .wheel(SITE, "ort_cpu-1.1", "ort", "__init__.py state.cpython-312-x86_64-linux-gnu.so")
    .file(&format!("{SITE}/ort/__init__.py"), "x")
    .lib(&format!("{SITE}/ort/cuda.so"), &["libcuda.so.1"]);
    assert_says(finding(&doctor(&machine), "wheel-overlap").0, "ort-gpu and ort-cpu both claim");
}

#[test]
fn the_search_path_of_condas_python_serves_its_modules() {
    let machine = package(
        torch_venv(),
        "kernels-1.0",
        &[("ops.abi3.so", &["libcuda.so.1", "libzstd.so.1"])],
        &[],
    )
    .file(&format!("{SITE}/kernels/__init__.py"), "from . import ops\n")
    .lib("/venv/lib/libzstd.so.1", &[]);
    assert_eq!(codes(&doctor(&machine)), "error library-missing");
    build(&machine, "/venv/bin/python3", "", "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib");
    assert_eq!(codes(&doctor(&machine)), "");
}

#[test]
fn a_renamed_cudnn_still_needs_its_other_parts() {
    const COPY: &str = "libcudnn-74a4c495.so.9.1.0";
    let machine = package(
        torch_venv(),
        "speech-1.0",
        &[("core.so", &["libcuda.so.1", COPY]), (COPY, &[])],
        &[],
    );
    assert_says(
        finding(&doctor(&machine), "library-missing").0,
        &format!("{COPY} opens libcudnn_"),
    );
}

#[test]
fn a_renamed_nvrtc_finds_builtins_that_are_linked_with_it() {
    const NVRTC: &str = "libnvrtc-a1f1e7d6.so.13.0.88";
    const BUILTINS: &str = "libnvrtc-builtins-a1d5fce3.so.13.0.88";
    let checkup = |needs: &[&str]| {
        let files = [("core.so", needs), (NVRTC, &[]), (BUILTINS, &[])];
        let machine = package(torch_venv(), "sparse-1.0", &files, &[]);
        let source = r#"const char *builtins = "libnvrtc-builtins.so.13.9"; void *dlopen(const char *, int);
            void *start(void) { return dlopen(builtins, 1); }"#;
        build(&machine, &format!("{SITE}/sparse/{NVRTC}"), source, "-lc");
        doctor(&machine)
    };
    assert_says(finding(&checkup(&["libcuda.so.1", NVRTC]), "library-missing").0, "builtins");
    assert_eq!(codes(&checkup(&["libcuda.so.1", NVRTC, BUILTINS])), "");
}

#[test]
fn a_library_of_a_brought_package_may_be_for_other_gpus() {
    let machine = package(torch_venv(), "experts-1.0", &[("lib/libep.so", &[])], &[]);
    build_for_gpu(&machine, &format!("{SITE}/experts/lib/libep.so"), 90, "");
    assert_eq!(codes(&doctor(&machine)), "error no-gpu-code");
    assert_eq!(codes(&doctor(&package(machine, "serving-1.0", &[], &["experts"]))), "");
}

#[test]
fn torch_supplies_its_libraries_only_to_a_package_that_imports_it() {
    let machine = package(torch_venv(), "speech-1.0", &[("core.so", &["libcudart.so.13"])], &[]);
    assert_eq!(codes(&doctor(&machine)), "warning library-unreachable");
    let code = "try:\n    import torch\nexcept ImportError:\n    pass\n";
    assert_eq!(codes(&doctor(&machine.file(&format!("{SITE}/speech/__init__.py"), code))), "");
}

#[test]
fn a_checkout_on_pythonpath_hides_the_installed_package() {
    let machine = package(torch_venv(), "audio-1.0", &[("_C.so", &["libcufft.so.10"])], &[])
        .files("/checkout", "audio/__init__.py")
        .var("PYTHONPATH", "/checkout");
    build_extension(&machine, "/checkout/audio/_C.so", CHECK, 13);
    assert_eq!(codes(&doctor(&machine)), "");
}

#[test]
fn a_program_in_a_package_is_no_refused_library() {
    let machine = Machine::linux()
        .file("/site-packages/pkg/__init__.py", "")
        .file("/site-packages/pkg/bin/tool", std::fs::read("/bin/true").unwrap());
    assert!(!run(&machine, "why /site-packages/pkg/bin/tool").stdout.contains("library-refused"));
}

#[test]
fn a_required_package_that_is_imported_must_be_there() {
    let machine = package(
        torch_venv(),
        "kernels-1.0",
        &[("ops.so", &["libcuda.so.1"])],
        &["einops>=0.8", "rich"],
    );
    let machine = machine.file(&format!("{SITE}/kernels/__init__.py"), "import einops\n");
    assert_eq!(
        causes(&doctor(&machine)),
        [format!("error package-missing: {PIP} install 'einops>=0.8'")]
    );
}
