//! What fake Python packages need of CUDA, and `doctor`'s verdict on them. `stacks.rs` tests real
//! packages.

use std::process::Command;

use cudascout_testkit::{Machine, Run, assert_says, fleet, write};

use crate::doctor::{codes, doctor, finding};
use crate::{json, run};

pub const SITE: &str = "/venv/lib/python3.12/site-packages";
pub const PIP: &str = "/venv/bin/python3 -m pip";

/// Returns a working machine with an active, empty Python environment.
pub fn venv() -> Machine {
    fleet::RTX_4090.install_on(Machine::linux()).venv("/venv").var("VIRTUAL_ENV", "/venv")
}

/// Adds a package such as `cupy_cuda12x-14.3.0`, with libraries and what each of those links.
pub fn package(
    machine: Machine,
    name: &str,
    libraries: &[(&str, &[&str])],
    requires: &[&str],
) -> Machine {
    let folder = name.split('-').next().unwrap();
    let names: Vec<_> = libraries.iter().map(|(name, _)| *name).collect();
    let machine = machine.wheel(SITE, name, folder, &format!("__init__.py {}", names.join(" ")));
    let extras = requires
        .iter()
        .filter_map(|text| text.split_once("extra == "))
        .map(|(_, extra)| format!("Provides-Extra: {}\n", extra.trim_matches('\'')));
    let mut headers: Vec<_> =
        extras.chain(requires.iter().map(|text| format!("Requires-Dist: {text}\n"))).collect();
    headers.dedup();
    let machine = machine.file(&format!("{SITE}/{name}.dist-info/METADATA"), headers.concat());
    libraries.iter().fold(machine, |machine, (file, needs)| {
        machine.lib(&format!("{SITE}/{folder}/{file}"), needs)
    })
}

pub fn cupy(machine: Machine, major: u32) -> Machine {
    let (nvrtc, ctk) = (
        format!("libnvrtc.so.{major}"),
        format!("cuda-toolkit[cublas,cudart,nvrtc]=={major}.*; extra == 'ctk'"),
    );
    let libraries: [(_, &[_]); 3] = [
        ("nccl.so", &["libnccl.so.2"]),
        ("cutensor.so", &["libcutensor.so.2"]),
        ("core.so", &[&nvrtc, "libcuda.so.1"]),
    ];
    package(
        machine,
        &format!("cupy_cuda{major}x-14.3.0"),
        &libraries,
        &["cuda-pathfinder>=1.3", &ctk],
    )
    .files(SITE, "cuda_pathfinder-1.10.2.dist-info/RECORD")
}

fn jax(machine: Machine) -> Machine {
    let requires =
        ["nvidia-cuda-nvcc-cu12>=12.6", "nvidia-cudnn-cu12<10.0,>=9.8", "nvidia-nvshmem-cu12"];
    let requires =
        requires.map(|text| format!("{text}; sys_platform == 'linux' and extra == 'with-cuda'"));
    package(machine, "jax_cuda12_plugin-0.10.2", &[], &requires.each_ref().map(String::as_str))
}

fn cudnn(machine: Machine, version: &str) -> Machine {
    let family = [
        "",
        "_graph",
        "_ops",
        "_cnn",
        "_adv",
        "_heuristic",
        "_engines_precompiled",
        "_engines_runtime_compiled",
    ];
    let files = family.map(|part| format!("lib/libcudnn{part}.so.9")).join(" ");
    machine.wheel(SITE, &format!("nvidia_cudnn_cu12-{version}"), "nvidia/cudnn", &files)
}

/// Compiles a library that holds these strings, and if asked, a section of GPU code.
fn with_strings(machine: Machine, path: &str, strings: &[&str], has_gpu_code: bool) -> Machine {
    let each =
        strings.iter().enumerate().map(|(n, text)| format!("const char *name{n} = \"{text}\";\n"));
    let code = has_gpu_code.then(|| {
        write(machine.path("/k.fatbin"), cudascout_testkit::fake_binary::fatbin(&[89]));
        format!(
            "asm(\".section .nv_fatbin,\\\"a\\\"\\n.incbin \\\"{}\\\"\\n.text\");",
            machine.path("/k.fatbin").display()
        )
    });
    write(machine.path("/strings.c"), each.chain(code).collect::<String>());
    let mut cc = Command::new("cc");
    Run::ok(
        cc.args(["-shared", "-fPIC", "-nostdlib", "-o"])
            .arg(machine.path(path))
            .arg(machine.path("/strings.c")),
    );
    machine
}

fn ctranslate2(machine: Machine) -> Machine {
    let machine = package(machine, "ctranslate2-4.9.4", &[("libct2.so", &[])], &[]);
    let strings = ["libcublas.so.12", "libnccl.so.2", "libcuda.so.1", "cannot find libcufft.so.11"];
    with_strings(machine, &format!("{SITE}/ctranslate2/libct2.so"), &strings, true)
}

/// Returns the code and the fix of each cause that is an error or a warning.
#[track_caller]
pub fn causes(checked: &Run) -> Vec<String> {
    let answer = json(checked);
    let faults =
        answer["causes"].as_array().unwrap().iter().filter(|cause| cause["severity"] != "info");
    let line = |cause: &serde_json::Value| {
        let fix = &answer["findings"][cause["findings"][0].as_u64().unwrap() as usize]["fix"];
        format!(
            "{} {}: {}",
            cause["severity"].as_str().unwrap(),
            cause["code"].as_str().unwrap(),
            fix.as_str().unwrap_or_default()
        )
    };
    faults.map(line).collect()
}

#[test]
fn of_several_builds_only_the_one_that_is_loaded_is_judged() {
    let builds: [(_, &[_]); 3] = [
        ("libbnb_cuda118.so", &["libcublas.so.11"]),
        ("libbnb_cuda128.so", &["libcublas.so.12"]),
        ("libbnb_cuda130.so", &["libcudart.so.13"]),
    ];
    let machine = package(venv().wheels(SITE, "13.0"), "bitsandbytes-0.50.2", &builds, &[]);
    assert_eq!(codes(&doctor(&machine)), "");
    let (message, _) = finding(&doctor(&machine.var("BNB_CUDA_VERSION", "128")), "library-missing");
    assert_says(message, "libbnb_cuda128.so needs libcublas.so.12");
}

#[test]
fn a_package_alone_gets_its_own_extra_and_its_plug_ins_are_optional() {
    let machine = cupy(venv(), 12);
    assert_eq!(
        causes(&doctor(&machine)),
        [format!("error library-missing: {PIP} install 'cupy-cuda12x[ctk]'")]
    );
    let text = run(&machine, "doctor --quick").stdout;
    assert!(text.starts_with("python     /venv (pip)\nverdict    will not use the GPU: cupy-cuda12x needs cublas, cudart, nvrtc,"), "{text}");
    assert!(text.lines().count() <= 25, "{text}");
    let all = doctor(&machine).stdout;
    ["optional: nccl.so needs libnccl.so.2", "'nvidia-nccl-cu12==2.*'"]
        .iter()
        .for_each(|expected_text| assert_says(&all, expected_text));
    assert!(!all.contains("cu13"), "{all}");
}

#[test]
fn the_json_has_the_verdict_and_the_fix_as_data() {
    let answer = json(&doctor(&cupy(venv(), 12)));
    assert_eq!(
        (&answer["verdict"]["uses_gpu"], &answer["verdict"]["code"]),
        (&"no".into(), &"library-missing".into())
    );
    assert_eq!(answer["plan"], answer["causes"][0]["steps"]);
    assert_eq!(
        answer["plan"][0]["argv"],
        serde_json::json!(["/venv/bin/python3", "-m", "pip", "install", "cupy-cuda12x[ctk]"])
    );
    assert_eq!(json(&doctor(&venv().wheels(SITE, "12.9")))["verdict"]["uses_gpu"], "yes");
}

#[test]
fn several_extras_make_one_command_and_an_add_on_is_pinned_by_its_soname() {
    let providers: [(_, &[_]); 2] =
        [("trt.so", &["libnvinfer.so.10"]), ("cuda.so", &["libcublas.so.13", "libcudart.so.13"])];
    let requires =
        ["nvidia-cuda-runtime~=13.0; extra == 'cuda'", "nvidia-cudnn-cu13~=9.0; extra == 'cudnn'"];
    let checked = doctor(&package(venv(), "onnxruntime_gpu-1.32.0", &providers, &requires));
    assert_eq!(
        causes(&checked),
        [format!("error library-missing: {PIP} install 'onnxruntime-gpu[cuda,cudnn]'")]
    );
    assert_says(checked.stdout, "'tensorrt-cu13-libs==10.*'");
}

#[test]
fn an_unknown_major_is_not_guessed() {
    let checked = doctor(&package(venv(), "net-1.0", &[("net.so", &["libcudnn.so.9"])], &[]));
    assert_says(finding(&checked, "library-missing").1, "# install cudnn for the CUDA major that");
}

#[test]
fn a_name_without_a_version_needs_a_home_and_no_install() {
    let machine = venv().wheels(SITE, "12.9").lib("/app", &["libnvrtc.so"]);
    assert_eq!(
        causes(&run(&machine, "why /app --json")),
        ["error library-unreachable: eval \"$(cudascout env)\""]
    );
}

#[test]
fn where_pip_may_not_install_cudascout_does() {
    let debian = Machine::linux()
        .files("/usr", "bin/python3 lib/python3.11/EXTERNALLY-MANAGED")
        .var("PATH", "/usr/bin");
    for machine in [debian, Machine::linux()] {
        let explained =
            run(&machine.lib("/app", &["libcublas.so.12", "libcudart.so.12"]), "why /app --json");
        let fix =
            "cudascout install 12 --with cublas,cudart && eval \"$(cudascout env --cuda 12)\"";
        assert_eq!(causes(&explained), [format!("error library-missing: {fix}")]);
    }
}

#[test]
fn a_library_that_is_opened_by_name_must_be_there_and_within_reach() {
    let machine = ctranslate2(venv());
    assert_eq!(
        causes(&doctor(&machine)),
        [format!("error library-missing: {PIP} install nvidia-cublas-cu12 && cudascout attach")]
    );

    let machine = machine.wheel(
        SITE,
        "nvidia_cublas_cu12-12.9.1.4",
        "nvidia/cublas",
        "lib/libcublas.so.12 lib/libcublasLt.so.12",
    );
    let checked = doctor(&machine);
    assert_eq!(codes(&checked), "error library-unreachable");
    assert_says(
        finding(&checked, "library-unreachable").0,
        "`cudascout run` or cudascout.load(\"cublas\") would also work",
    );
    assert_eq!(
        codes(&doctor(&machine.var("LD_LIBRARY_PATH", &format!("{SITE}/nvidia/cublas/lib")))),
        ""
    );
}

#[test]
fn a_name_in_a_file_without_gpu_code_is_only_a_warning() {
    let machine = package(venv(), "video-1.0", &[("libvideo.so", &[])], &[]);
    let machine = with_strings(
        machine,
        &format!("{SITE}/video/libvideo.so"),
        &["libcudart.so.11.0", "libcudart.so.12"],
        false,
    );
    assert_eq!(
        causes(&doctor(&machine)),
        [format!("warning library-missing: {PIP} install 'nvidia-cuda-runtime-cu12==12.*'")]
    );
}

#[test]
fn what_only_an_extra_tells_is_named_and_a_system_toolkit_serves_too() {
    let requires = ["cublas", "cusolver", "cusparse"]
        .map(|name| format!("nvidia-{name}-cu12>=11; extra == 'and-cuda'"));
    let with =
        |machine, name| package(machine, name, &[], &requires.each_ref().map(String::as_str));
    let machine = with(venv().wheels(SITE, "12.9"), "tensorflow-2.22.0");
    let summary = json(&doctor(&machine))["verdict"]["summary"].take();
    assert_says(summary, "tensorflow needs cublas, cusolver, cusparse, which are not installed");

    let libraries = "libcublas.so.12 libcublasLt.so.12 libcusolver.so.11 libcusparse.so.12";
    let machine = machine.runtime("/opt/cuda", "12.9").files("/opt/cuda/lib64", libraries);
    assert_eq!(
        causes(&doctor(&machine)),
        ["warning library-unreachable: eval \"$(cudascout env)\""]
    );
    assert_eq!(codes(&doctor(&machine.var("LD_LIBRARY_PATH", "/opt/cuda/lib64"))), "");

    let unknown = doctor(&with(venv(), "never_seen-1.0"));
    assert_eq!(
        causes(&unknown),
        [format!("warning library-missing: {PIP} install 'never-seen[and-cuda]'")]
    );
}

#[test]
fn jax_needs_ptxas_and_a_cudnn_within_its_bounds_that_suits_the_gpu() {
    let checked = doctor(&jax(venv()));
    assert_eq!(
        causes(&checked),
        [format!("error library-missing: {PIP} install 'jax-cuda12-plugin[with-cuda]'")]
    );
    ["with ptxas", "requires nvidia-cudnn-cu12"]
        .iter()
        .for_each(|expected_text| assert_says(&checked.stdout, expected_text));

    let with_cudnn = |version| cudnn(jax(venv().wheels(SITE, "12.9")), version);
    assert_eq!(
        causes(&doctor(&with_cudnn("9.1.0.70"))),
        [format!("error library-too-old: {PIP} install 'nvidia-cudnn-cu12>=9.8,<10.0'")]
    );
    let machine = with_cudnn("9.14.0.64");
    assert_eq!(codes(&doctor(&machine)), "");
    for command in ["doctor --quick", "why jax-cuda12-plugin"] {
        let checked = run(&machine, &format!("{command} --json --gpu sm_70"));
        assert_eq!(
            causes(&checked),
            [format!("error gpu-unsupported: {PIP} install 'nvidia-cudnn-cu12==9.10.*'")]
        );
    }
    let alone = run(&jax(venv()), "doctor --quick --json --gpu sm_70");
    assert_says(&causes(&alone)[0], "'nvidia-cudnn-cu12==9.10.*'");
}

#[test]
fn cupy_needs_the_runtimes_headers() {
    let machine = cupy(venv(), 12).wheel(
        SITE,
        "nvidia_cuda_nvrtc_cu12-12.4.127",
        "nvidia/cuda_nvrtc",
        "lib/libnvrtc.so.12 lib/libnvrtc-builtins.so.12.4",
    );
    let checked = doctor(&machine);
    assert_says(
        &checked.stdout,
        "it compiles kernels with cudart headers, and this machine has none",
    );
    assert_eq!(checked.status, Some(1));
}

#[test]
fn a_build_that_cannot_run_here_is_replaced_and_not_completed() {
    let ort = |machine| {
        package(machine, "onnxruntime_gpu-1.32.0", &[("cuda.so", &["libcublas.so.13"])], &[])
    };
    let torch = |machine| {
        package(machine, "torch-2.16.0", &[("libtorch_cuda.so", &["libcudart.so.13"])], &[])
    };
    let jax = |machine| {
        package(
            machine,
            "jax_cuda13_plugin-0.10.2",
            &[],
            &["nvidia-cublas>=13; extra == 'with-cuda'"],
        )
    };
    let wheels = "nvidia-cuda-nvcc nvidia-cuda-nvrtc nvidia-cuda-runtime";
    for (machine, removed, installed) in [
        (cupy(venv(), 13), " cupy-cuda13x", "'cupy-cuda12x[ctk]'"),
        (
            jax(venv()),
            " jax-cuda13-plugin jax-cuda13-pjrt",
            "'jax[cuda12]' 'nvidia-cudnn-cu12==9.10.*'",
        ),
        (ort(venv()), "", "'onnxruntime-gpu[cuda,cudnn]<1.27' 'nvidia-cudnn-cu12==9.10.*'"),
        (
            torch(venv()),
            "",
            "--force-reinstall 'torch<2.15' --index-url https://download.pytorch.org/whl/cu126",
        ),
    ] {
        let checked = run(&machine.wheels(SITE, "13.0"), "doctor --quick --json --gpu V100");
        let fix = format!("{PIP} uninstall -y {wheels}{removed} && {PIP} install {installed}");
        assert_eq!(causes(&checked), [format!("error gpu-unsupported: {fix}")]);
    }
}

#[test]
fn a_cpu_package_gets_its_gpu_package_unless_another_brought_it() {
    let machine = package(venv(), "jax-0.10.2", &[], &[]);
    assert_eq!(
        causes(&doctor(&machine)),
        [format!("warning cpu-only-build: {PIP} install 'jax[cuda13]'")]
    );
    let machine = package(
        package(venv(), "onnxruntime-1.32.0", &[], &[]),
        "speech-1.0",
        &[],
        &["onnxruntime"],
    );
    assert_eq!(codes(&doctor(&machine)), "");
}

#[test]
fn a_cpu_wheel_over_a_gpu_wheel_and_what_removing_it_leaves() {
    let record = |hash: &str, more: &str| {
        format!("ort/__init__.py,,1\nort/state.so,sha256={hash},1\n{more}")
    };
    let machine =
        (venv().wheels(SITE, "13.0").files(&format!("{SITE}/ort"), "__init__.py state.so"))
            .lib(&format!("{SITE}/ort/cuda.so"), &["libcuda.so.1"])
            .file(&format!("{SITE}/ort_gpu-1.0.dist-info/RECORD"), record("a", "ort/cuda.so,,1\n"))
            .file(&format!("{SITE}/ort_plain-1.0.dist-info/RECORD"), record("b", ""));
    let reinstall = format!("{PIP} install --force-reinstall --no-deps ort-gpu==1.0");
    assert_eq!(
        causes(&doctor(&machine)),
        [format!("error wheel-overlap: {PIP} uninstall -y ort-plain && {reinstall}")]
    );
    let machine = machine
        .without(&format!("{SITE}/ort_plain-1.0.dist-info/RECORD"))
        .without(&format!("{SITE}/ort/__init__.py"));
    assert_eq!(causes(&doctor(&machine)), [format!("error wheel-files-missing: {reinstall}")]);
}

#[test]
fn a_package_for_cuda_that_is_gone_or_has_lost_a_library_is_named() {
    let machine = package(
        venv().wheels(SITE, "12.9"),
        "jax_cuda12_plugin-0.10.2",
        &[],
        &["jax-cuda12-pjrt==0.10.2"],
    );
    assert_eq!(
        causes(&doctor(&machine)),
        [format!("error package-missing: {PIP} install jax-cuda12-pjrt==0.10.2")]
    );
    let machine = package(machine, "jax_cuda12_pjrt-0.10.2", &[("xla.so", &[])], &[]);
    assert_eq!(codes(&doctor(&machine)), "");
    assert_eq!(
        codes(&doctor(&machine.without(&format!("{SITE}/jax_cuda12_pjrt/xla.so")))),
        "error wheel-files-missing"
    );
}

#[test]
fn where_no_package_uses_cuda_that_is_said() {
    let machine = package(venv().wheels(SITE, "12.9"), "plain-1.0", &[], &[]);
    assert_eq!(json(&doctor(&machine))["verdict"]["uses_gpu"], "maybe");
    assert_says(run(&machine, "why plain").stdout, "no use of CUDA was found in plain");
    let wheel = run(&cudnn(machine, "9.14.0.64"), "why nvidia-cudnn-cu12 --json --gpu sm_61");
    assert_eq!(codes(&wheel), "error gpu-unsupported");
}

#[test]
fn a_record_is_read_whatever_its_lines_end_in() {
    for end in ["\n", "\r\n", "\r", "  \n"] {
        let record =
            ["nvidia/nccl/lib/gone.so.2,,10", "nvidia/nccl/lib/libnccl.so.2,,10", ""].join(end);
        let machine =
            (venv().wheels(SITE, "12.9").files(&format!("{SITE}/nvidia/nccl/lib"), "libnccl.so.2"))
                .file(&format!("{SITE}/nvidia_nccl_cu12-2.21.5.dist-info/RECORD"), record);
        assert_eq!(codes(&doctor(&machine)), "error wheel-files-missing", "{end:?}");
    }
}

#[test]
fn why_shows_the_plug_ins_beside_a_program() {
    let machine = (venv().runtime("/opt/cuda", "13.0"))
        .lib("/app/libprovider_cuda.so", &["libcudart.so.12"])
        .lib("/app/libprovider_trt.so", &["libnvinfer.so.10"])
        .lib("/app/libunnamed.so", &["libcufft.so.10"]);
    let machine =
        with_strings(machine, "/app/run", &["libprovider_cuda.so", "libprovider_trt.so"], false);
    let text = run(&machine, "why /app/run").stdout;
    assert_says(
        &text,
        "libprovider_cuda.so  /app/libprovider_cuda.so  by the folder of run, on first use",
    );
    assert_says(&text, "error[library-missing] libprovider_cuda.so needs libcudart.so.12");
    assert_says(&text, "1 error, no warnings");
    assert!(!text.contains("libunnamed"));
}

#[test]
fn why_takes_a_packages_name_and_follows_what_it_requires() {
    let machine =
        package(ctranslate2(venv()), "faster_whisper-1.2.1", &[], &["ctranslate2<5,>=4.0"]);
    for name in ["faster-whisper", "Faster_Whisper", "ctranslate2"] {
        assert_says(
            run(&machine, &format!("why {name}")).stdout,
            "libcublas.so.12  not found, on first use",
        );
    }
    assert_says(
        run(&machine, "why nothing").stderr,
        "nothing is neither a file nor a package in /venv",
    );
}
