//! `doctor`: each kind of fault, and no false alarm.

pub mod drivers;
pub mod environments;
pub mod fix;
pub mod fleet;
mod output;
pub mod packages;
pub mod python_stack;
pub mod stacks;
pub mod tables;

use cudascout_doctor::Code;
use cudascout_testkit::fixtures::{self, Fixture};
use cudascout_testkit::{Machine, Run, assert_says, workspace};

use crate::support::Workbench;
use crate::{json, run};

const SITE: &str = "/venv/lib/python3.12/site-packages";

/// Returns the codes of the errors and warnings, such as
/// `error no-gpu-code, warning driver-missing`.
#[track_caller]
pub fn codes(run: &Run) -> String {
    let answer = json(run);
    let findings = answer["findings"].as_array().unwrap_or_else(|| panic!("{run:?}")).iter();
    let name = |finding: &serde_json::Value| {
        format!("{} {}", finding["severity"].as_str().unwrap(), finding["code"].as_str().unwrap())
    };
    findings
        .filter(|finding| finding["severity"] != "info")
        .map(name)
        .collect::<Vec<_>>()
        .join(", ")
}

/// Returns the message and the fix of the first finding with this code.
#[track_caller]
pub fn finding(run: &Run, code: &str) -> (String, String) {
    let answer = json(run);
    let finding =
        answer["findings"].as_array().unwrap().iter().find(|finding| finding["code"] == code);
    let finding = finding.unwrap_or_else(|| panic!("no {code} in {}", run.stdout));
    (
        finding["message"].as_str().unwrap().to_owned(),
        finding["fix"].as_str().unwrap_or_default().to_owned(),
    )
}

pub fn doctor(machine: &Machine) -> Run {
    run(machine, "doctor --quick --json")
}

#[test]
fn every_code_is_explained_in_the_docs() {
    let docs = std::fs::read_to_string(workspace().join("docs/doctor.md")).unwrap();
    Code::ALL.iter().for_each(|code| assert_says(&docs, &format!("| `{}` |", code.as_str())));
}

#[test]
fn no_driver_is_only_a_warning_and_no_compiler_only_a_remark() {
    let checked = doctor(&Machine::linux().active_wheels("12.4"));
    assert_eq!((checked.status, codes(&checked)), (Some(0), "warning driver-missing".to_owned()));
    assert_says(finding(&checked, "compiler-missing").1, "cudascout install");
    assert_eq!(
        codes(&doctor(&Machine::linux())),
        "warning driver-missing, warning toolkit-missing"
    );
}

#[test]
fn the_fix_for_no_toolkit_installs_what_was_asked_for() {
    let report = crate::run(&Machine::linux(), "doctor --cuda 12.8 --need cublas").stdout;
    assert_says(report, "fix: cudascout install 12.8 --with cublas\n");
}

#[test]
fn variables_that_are_stale_or_disagree() {
    let machine =
        Machine::linux().toolkit("/opt/cuda", "12.6").conda("/env", "11.8").var("PATH", "/env/bin");
    let checked = doctor(&machine.var("CUDA_PATH", "/opt/cuda").var("CUDA_ROOT", "/gone"));
    assert_eq!(finding(&checked, "variable-invalid").1, "unset CUDA_ROOT");
    let (message, _) = finding(&checked, "variables-disagree");
    assert_says(&message, "CUDA_PATH leads to CUDA 12.6 in /opt/cuda, for Meson");
    assert_says(&message, "PATH leads to CUDA 11.8 in /env");
}

#[test]
fn a_host_compiler_that_is_too_new() {
    let machine = with_gcc_limit(Machine::linux(), "/opt/cuda", "12.1", 12);
    let machine = machine.script("/bin/gcc", "echo 13").var("PATH", "/bin");
    assert_says(codes(&doctor(&machine)), "error host-compiler-unsupported");
    assert_says(
        codes(&doctor(&machine.files("/bin", "g++-12"))),
        "warning host-compiler-unsupported",
    );
}

#[test]
fn stale_entries_of_a_list_are_dropped_and_the_rest_is_kept() {
    let machine =
        Machine::linux().toolkit("/good", "12.6").var("CUDA_LIBRARY_PATH", "/gone:/good:/lost/");
    assert_eq!(finding(&doctor(&machine), "variable-invalid").1, "export CUDA_LIBRARY_PATH=/good");
    let machine = machine.var("CUDA_LIBRARY_PATH", "").var("CUDAToolkit_ROOT", "/good;/gone");
    assert_eq!(finding(&doctor(&machine), "variable-invalid").1, "export CUDAToolkit_ROOT=/good");
}

fn with_gcc_limit(machine: Machine, root: &str, release: &str, newest: u32) -> Machine {
    let header = format!("#if __GNUC__ > {newest}\n#error -- unsupported GNU version!\n#endif\n");
    machine.toolkit(root, release).file(&format!("{root}/include/crt/host_config.h"), header)
}

#[test]
fn an_ancient_nvcc_on_the_path_is_left_for_the_new_toolkit() {
    let machine = with_gcc_limit(
        with_gcc_limit(Machine::linux(), "/usr", "9.1", 6),
        "/usr/local/cuda",
        "13.0",
        15,
    );
    let machine = machine.script("/usr/bin/gcc", "echo 12").var("PATH", "/usr/bin");
    assert_eq!(
        finding(&doctor(&machine), "host-compiler-unsupported").1,
        "eval \"$(cudascout env --cuda 13.0)\""
    );
    assert_eq!(
        codes(&run(&machine, "doctor --quick --json --cuda 13.0")),
        "warning driver-missing"
    );
}

#[test]
fn the_variable_that_names_too_new_a_compiler_is_the_one_to_change() {
    for (name, value, fix) in [
        ("NVCC_PREPEND_FLAGS", "-ccbin /bin/g++-14", "unset NVCC_PREPEND_FLAGS"),
        ("NVCC_PREPEND_FLAGS", "-O2 -ccbin=/bin/g++-14 -g", "export NVCC_PREPEND_FLAGS='-O2 -g'"),
        ("CUDAHOSTCXX", "/bin/g++-14", "unset CUDAHOSTCXX"),
    ] {
        let machine =
            with_gcc_limit(Machine::linux(), "/opt/cuda", "12.1", 12).files("/bin", "g++-14");
        let (message, found) =
            finding(&doctor(&machine.var(name, value)), "host-compiler-unsupported");
        assert_says(message, &format!("named by {name}"));
        assert_eq!(found, fix);
    }
}

#[test]
fn a_clash_with_glibc_is_blamed_on_glibc() {
    let said = r#"echo '/usr/include/bits/mathcalls.h(79): error: exception specification is incompatible with that of previous function "cospi"' >&2; exit 1"#;
    let machine = Machine::linux()
        .toolkit("/opt/cuda", "12.8")
        .script("/opt/cuda/bin/nvcc", said)
        .files("/bin", "gcc")
        .var("PATH", "/bin");
    assert_says(finding(&run(&machine, "doctor --json"), "glibc-unsupported").0, "cospi");
}

#[test]
fn cpu_builds_from_pip_and_from_conda() {
    let wheel = Machine::linux().active_wheels("12.4").wheel(
        SITE,
        "torch-2.6.0+cpu",
        "torch",
        "lib/libtorch_cpu.so",
    );
    assert_says(finding(&doctor(&wheel), "cpu-only-build").0, "torch 2.6.0+cpu is a CPU build");
    let conda = Machine::linux()
        .files("/env/conda-meta", "pytorch-2.5.1-cpu_mkl_py312_108.json")
        .var("CONDA_PREFIX", "/env");
    assert_says(
        finding(&run(&conda, "doctor --quick --json --driver 550"), "cpu-only-build").1,
        "CONDA_OVERRIDE_CUDA=12.4 conda install",
    );
    let with_venv = doctor(&conda.active_wheels("12.4"));
    assert!(!with_venv.stdout.contains("cpu-only-build"), "{with_venv:?}");
}

#[test]
fn a_package_that_needs_another_major_gets_a_fix_for_its_installer() {
    let machine =
        Machine::linux().active_wheels("12.6").wheel(SITE, "vllm-0.20.0", "vllm", "_C.abi3.so");
    let machine = machine
        .lib(&format!("{SITE}/vllm/_C.abi3.so"), &["libcudart.so.13"])
        .file("/venv/pyvenv.cfg", "uv = 0.13.15\n");
    let (message, fix) = finding(&doctor(&machine), "library-missing");
    assert_says(message, "vllm: _C.abi3.so needs libcudart.so.13, which is not on this machine");
    assert_eq!(fix, "uv pip install --python /venv 'nvidia-cuda-runtime==13.*'");
}

#[test]
fn two_nccl_wheels_name_the_one_that_overwrote_the_other() {
    let machine = Machine::linux()
        .active_wheels("13.0")
        .file(
            &format!("{SITE}/nvidia_nccl_cu13-2.28.3.dist-info/RECORD"),
            "nvidia/nccl/lib/libnccl.so.2,sha256=other,99999\n",
        )
        .wheel(SITE, "nvidia_nccl_cu12-2.21.5", "nvidia/nccl", "lib/libnccl.so.2");
    let (message, fix) = finding(&doctor(&machine), "wheel-overlap");
    assert_says(message, "the file on disk is the one from nvidia-nccl-cu12");
    assert_says(
        fix,
        "uninstall -y nvidia-nccl-cu12 && /venv/bin/python3 -m pip install --force-reinstall --no-deps nvidia-nccl-cu13==2.28.3",
    );
}

#[track_caller]
fn assert_healthy(fixture: &'static Fixture, passed_tests: usize) {
    let checked = Run::of(&mut Workbench::new(&[fixture]).pasted("true", "doctor --json"));
    assert_eq!(codes(&checked).replace("warning driver-missing", ""), "", "{}", checked.stdout);
    assert_eq!(json(&checked)["proved"].as_array().unwrap().len(), passed_tests);
}

mod pip {
    use super::*;

    /// Makes an environment with a script. Then, for each of `faults` in turn, checks that `doctor`
    /// reports it and runs the suggested fix.
    fn is_cured(script: &str, faults: &[&str]) {
        let bench = Workbench::new(&[]);
        let ask = |first: &str| {
            Run::of(bench.pasted(first, "doctor --json").env("VIRTUAL_ENV", bench.path("venv")))
        };
        let mut checked = ask(&format!("python3 -m venv venv; pip=venv/bin/pip; {script}"));
        for code in faults {
            checked = ask(&finding(&checked, code).1);
        }
        assert_eq!(codes(&checked).replace("warning driver-missing", ""), "", "{}", checked.stdout);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn healthy_wheels_raise_no_alarm() {
        assert_healthy(&fixtures::WHEELS_12, 1);
        assert_healthy(&fixtures::WHEELS_13, 2);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn an_nvcc_wheel_that_cannot_link_is_cured() {
        is_cured(
            "$pip install 'cuda-toolkit[cudart,nvcc,nvvm,crt,cccl]==13.0.0'",
            &["compiler-parts-mismatch"],
        );
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn wheels_that_share_a_file_and_the_loss_of_it_are_cured() {
        let both = "$pip install nvidia-nvtx-cu11==11.8.86 nvidia-nvtx-cu12==12.1.105";
        is_cured(both, &["wheel-overlap"]);
        is_cured(&format!("{both}; $pip uninstall -y nvidia-nvtx-cu11"), &["wheel-files-missing"]);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_compiler_of_mismatched_parts_and_without_cccl_is_cured() {
        let script = "$pip install nvidia-cuda-nvcc==13.0.88 nvidia-nvvm==13.5.79 nvidia-cuda-crt==13.5.79 nvidia-cuda-runtime==13.5.76";
        is_cured(script, &["compiler-parts-mismatch", "compile-failed"]);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn an_old_nvjitlink_on_the_loaders_path_is_found_without_a_program() {
        let bench = Workbench::new(&[&fixtures::WHEELS_12]);
        let old = fixtures::OLD_NVJITLINK.site_packages().join("nvidia/nvjitlink/lib");
        let ask = |fix: &str| {
            Run::of(bench.pasted(fix, "doctor --quick --json").env("LD_LIBRARY_PATH", &old))
        };
        let (_, fix) = finding(&ask("true"), "library-shadowed");
        assert_eq!(ask(&fix).status, Some(0));
    }
}

mod full {
    use super::*;

    #[test]
    #[ignore = "fetches conda packages"]
    fn healthy_conda_environments_raise_no_alarm() {
        assert_healthy(&fixtures::CONDA_12, 2);
        assert_healthy(&fixtures::CONDA_13, 2);
    }
}

mod torch {
    use super::*;

    #[test]
    #[ignore = "fetches PyTorch"]
    fn a_fresh_pytorch_raises_no_alarm() {
        assert_healthy(&fixtures::TORCH, 1);
        let why = format!("why --json {}", fixtures::TORCH.site_packages().join("torch").display());
        let explained = Run::of(&mut Workbench::new(&[&fixtures::TORCH]).pasted("true", &why));
        assert_eq!(codes(&explained).replace("warning driver-missing", ""), "");
    }
}
