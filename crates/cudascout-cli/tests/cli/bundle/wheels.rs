//! `bundle` on a wheel, with small fake wheels of NVIDIA and PyTorch. auditwheel is not on `PATH`.

use std::ffi::OsStr;
use std::fs;
use std::process::Command;

use cudascout_testkit::{
    Machine, Run, TestWheel, assert_says, bare_command, install_wheel, shared_library,
};
use serde_json::Value;

use super::assert_refused;
use crate::{json, run};

pub const SITE: &str = "/venv/lib/python3.12/site-packages";
pub const CALLS_NVRTC: &str = "int nvrtcVersion(); int go() { return nvrtcVersion(); }";
const INPUT: &str = "/app-1.0-py3-none-linux_x86_64.whl";
const OUTPUT: &str = "/out/app-1.0-py3-none-linux_x86_64.whl";

/// An environment with NVIDIA's wheels, and the path of its NVRTC, which is real code.
pub fn machine_with_nvrtc(release: &str) -> (Machine, String) {
    let machine = Machine::linux().active_wheels(release);
    let nvrtc = match &release[..2] {
        "12" => format!("{SITE}/nvidia/cuda_nvrtc/lib/libnvrtc.so.12"),
        _ => format!("{SITE}/nvidia/cu13/lib/libnvrtc.so.13"),
    };
    shared_library(&machine.path(&nvrtc), "int nvrtcVersion() { return 7; }", &[]);
    (machine, nvrtc)
}

/// Returns a wheel whose extension links `libraries`, with their folders as its runpath.
pub fn wheel_linking(machine: &Machine, source: &str, libraries: &[&str]) -> TestWheel {
    let flags = libraries.iter().map(|library| machine.path(library)).flat_map(|path| {
        [format!("-Wl,-rpath,{}", path.parent().unwrap().display()), path.display().to_string()]
    });
    let flags = Vec::from_iter(flags);
    shared_library(&machine.path("/ext.so"), source, &Vec::from_iter(flags.iter().map(OsStr::new)));
    TestWheel::with_extension(&machine.path("/ext.so"))
}

/// Adds a PyTorch with one function of the C++ API, and returns the path of its library.
pub fn add_torch(machine: Machine, version: &str, cuda: &str) -> (Machine, String) {
    let library = format!("{SITE}/torch/lib/libc10.so");
    shared_library(&machine.path(&library), "int _ZN3c102goEv() { return 0; }", &[]);
    let facts = format!("__version__ = '{version}'\ncuda: Optional[str] = '{cuda}'\n");
    (machine.file(&format!("{SITE}/torch/version.py"), facts), library)
}

/// Bundles a wheel into `/out`, and returns what `--json` says of it.
#[track_caller]
fn bundle(machine: &Machine, wheel: &TestWheel, options: &str) -> Value {
    fs::write(machine.path(INPUT), wheel.bytes()).unwrap();
    json(&run(machine, &format!("bundle {INPUT} -o /out --json {options}")))["wheels"][0].take()
}

/// Returns the added requirements, without the marker that each must have.
fn requirements(result: &Value) -> String {
    let lines = result["requirements"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
    let plain = lines.map(|line| line.strip_suffix("; sys_platform == \"linux\"").unwrap());
    Vec::from_iter(plain).join(" ")
}

/// Installs the bundled wheel, moves the environment, and calls the extension's `go`.
fn install_and_call(machine: &Machine) -> String {
    install_wheel(&machine.path(OUTPUT), &machine.path(SITE));
    fs::rename(machine.path(SITE), machine.path("/moved")).unwrap();
    let call = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).go())";
    Run::ok(bare_command("python3").args(["-c", call]).arg(machine.path("/moved/app/ext.so")))
}

#[test]
fn a_wheel_gets_the_requirements_and_the_search_path_for_each_layout() {
    for (release, requirement, folder) in [
        ("12.4", "nvidia-cuda-nvrtc-cu12>=12.4,<13", "nvidia/cuda_nvrtc/lib"),
        ("13.1", "nvidia-cuda-nvrtc>=13.1,<14", "nvidia/cu13/lib"),
    ] {
        let (machine, nvrtc) = machine_with_nvrtc(release);
        let result = bundle(&machine, &wheel_linking(&machine, CALLS_NVRTC, &[&nvrtc]), "");
        assert_eq!(requirements(&result), requirement);
        assert_eq!(result["files"][0]["rpath"], format!("$ORIGIN/../{folder}"));
        assert_eq!(install_and_call(&machine), "7");

        let metadata = fs::read_to_string(machine.path("/moved/app-1.0.dist-info/METADATA"));
        assert_says(metadata.unwrap(), &format!("Requires-Dist: {requirement}; sys_platform"));
        let extension = fs::read(machine.path("/moved/app/ext.so")).unwrap();
        assert!(!String::from_utf8_lossy(&extension).contains("site-packages"));
    }
}

#[test]
fn the_same_wheel_gives_the_same_bytes_and_bundling_it_again_changes_nothing() {
    let (machine, nvrtc) = machine_with_nvrtc("13.0");
    let wheel = wheel_linking(&machine, CALLS_NVRTC, &[&nvrtc]).file("app/a, \"b\".txt", "");
    let wheel = wheel.file("app-1.0.dist-info/RECORD", "");
    bundle(&machine, &wheel, "");
    run(&machine, &format!("bundle {INPUT} -o /second"));
    run(&machine, &format!("bundle {OUTPUT} -o /third"));
    for other in ["second", "third"] {
        Run::ok(Command::new("diff").args(["-r", "out", other]).current_dir(machine.root()));
    }
    assert!(fs::read(machine.path(INPUT)).unwrap() == wheel.bytes());
    assert_eq!(install_and_call(&machine), "7");
}

#[test]
fn a_library_that_is_opened_by_name_is_required_unless_it_is_declined_or_optional() {
    let opens = |name: &str| {
        format!("void *dlopen(const char *, int); int go() {{ return !!dlopen({name}, 2); }}")
    };
    let (machine, _) = machine_with_nvrtc("12.4");
    let wheel = wheel_linking(&machine, &opens("\"libnvrtc.so.12\""), &[]);
    assert_eq!(requirements(&bundle(&machine, &wheel, "--without nvrtc")), "");
    let with_extra = wheel.clone().requires("nvidia-cuda-nvrtc-cu12; extra == 'jit'");
    assert_eq!(requirements(&bundle(&machine, &with_extra, "")), "");
    assert_eq!(requirements(&bundle(&machine, &wheel, "")), "nvidia-cuda-nvrtc-cu12>=12.4,<13");
    assert_eq!(install_and_call(&machine), "1");

    // A name that is put together at run time cannot be seen.
    let (machine, _) = machine_with_nvrtc("12.4");
    let joined = "char *strcat(char *, const char *); char name[20] = \"libnv\";";
    let source = format!("{joined} {}", opens("strcat(name, \"rtc.so.12\")"));
    let result = bundle(&machine, &wheel_linking(&machine, &source, &[]), "--with nvrtc");
    assert_eq!(requirements(&result), "nvidia-cuda-nvrtc-cu12>=12.4,<13");
    assert_eq!(install_and_call(&machine), "1");
}

#[test]
fn a_requirement_of_the_wheels_own_is_only_ever_narrowed() {
    let (machine, nvrtc) = machine_with_nvrtc("12.4");
    let wheel = wheel_linking(&machine, CALLS_NVRTC, &[&nvrtc]);
    for (declared, added, is_conflict) in [
        ("nvidia-cuda-nvrtc-cu12", "nvidia-cuda-nvrtc-cu12>=12.4,<13", false),
        ("nvidia_cuda_nvrtc_cu12 >= 12.6", "nvidia-cuda-nvrtc-cu12>=12.4,<13", false),
        ("nvidia-cuda-nvrtc-cu12~=12.6", "", false),
        ("nvidia-cuda-nvrtc-cu12==13.0", "", true),
        ("cuda-toolkit[nvrtc]==12.*", "", false),
        ("cuda-toolkit[nvrtc]==12.2.*", "", true),
        ("nvidia-cuda-nvrtc-cu12==12.1.105", "", true),
    ] {
        let result = bundle(&machine, &wheel.clone().requires(declared), "");
        assert_eq!(requirements(&result), added, "{declared}");
        assert_eq!(result["warnings"].to_string().contains("was built against"), is_conflict);
    }
}

#[test]
fn pytorch_is_pinned_and_keeps_the_choice_of_the_libraries_that_it_brings() {
    let (machine, nvrtc) = machine_with_nvrtc("12.8");
    let (machine, c10) = add_torch(machine, "2.8.0+cu128", "12.8");
    let source =
        "int nvrtcVersion(), _ZN3c102goEv(); int go() { return nvrtcVersion() + _ZN3c102goEv(); }";
    let wheel = wheel_linking(&machine, source, &[&nvrtc, &c10]).requires("torch");
    let result = bundle(&machine, &wheel, "");
    assert_eq!(requirements(&result), "nvidia-cuda-nvrtc-cu12>=12,<13 torch==2.8.*");

    let pinned = wheel.clone().requires("torch>=2.8").requires("torch<2.9");
    assert_eq!(requirements(&bundle(&machine, &pinned, "")), "nvidia-cuda-nvrtc-cu12>=12,<13");
    bundle(&machine, &wheel, "");

    let (machine, _) = add_torch(machine, "2.9.0+cu130", "13.0");
    assert_refused(&machine, &format!("{INPUT} -o /new"), "the wheel is for CUDA 12, but torch");
    assert_refused(&machine, &format!("{INPUT} -o /new --with {c10}"), "must not copy");
    assert_eq!(install_and_call(&machine), "7");
}

#[test]
fn a_soname_that_several_cuda_majors_share_gets_the_major_of_the_copy_that_was_linked() {
    let (other, name) = ("/other/lib/python3.12/site-packages", "nvidia_curand_cu12-10.3.7.77");
    let (machine, _) = machine_with_nvrtc("13.0");
    let machine = machine.venv("/other").wheel(other, name, "nvidia/curand", "lib/libcurand.so.10");
    let curand = format!("{other}/nvidia/curand/lib/libcurand.so.10");
    shared_library(&machine.path(&curand), "", &[]);
    let result = bundle(&machine, &wheel_linking(&machine, "", &[&curand]), "");
    assert_eq!(requirements(&result), "nvidia-curand-cu12>=10.3.7,<11");
}

#[test]
fn the_wheels_own_libraries_are_found_under_the_names_that_its_files_ask_for() {
    let (machine, _) = machine_with_nvrtc("13.0");
    shared_library(&machine.path("/build/libcore.so.1"), "int core() { return 6; }", &[]);
    shared_library(&machine.path("/build/libplug.so.2"), "", &[]);
    let machine = machine.link("/build/libplug.so", "libplug.so.2");
    let source = r#"void *dlopen(const char *, int); int core();
        int go() { return core() + !!dlopen("libplug.so", 2); }"#;
    let core = fs::read(machine.path("/build/libcore.so.1")).unwrap();
    let wheel = wheel_linking(&machine, source, &["/build/libcore.so.1"]);
    bundle(&machine, &wheel.file("app/libcore.so.1.2.3", core), "--with /build/libplug.so");
    assert_eq!(install_and_call(&machine.without("/build")), "7");
}

#[test]
fn a_relative_path_into_the_build_machine_is_erased_and_unrelated_programs_are_left_alone() {
    let (machine, _) = machine_with_nvrtc("13.0");
    let rpath = "-Wl,-rpath,$ORIGIN/../../../../../home/me/cuda/lib:$ORIGIN/../../..:$ORIGIN/lib";
    shared_library(&machine.path("/ext.so"), "", &[rpath.as_ref()]);
    let machine = machine.file("/helper.c", "int main() {}");
    Run::ok(Command::new("cc").args(["helper.c", "-static"]).current_dir(machine.root()));
    let wheel = TestWheel::with_extension(&machine.path("/ext.so"));
    let wheel = wheel.file("app/helper", fs::read(machine.path("/a.out")).unwrap());
    let rpath = "$ORIGIN/../../..:$ORIGIN/lib:$ORIGIN/../nvidia/cu13/lib";
    assert_eq!(
        bundle(&machine, &wheel, "--with nvrtc")["files"],
        serde_json::json!([{ "path": "app/ext.so", "rpath": rpath }])
    );

    let wheel = wheel_linking(&machine, "", &[]);
    let wheel = wheel.file("app-1.0.data/data/bin/true", fs::read("/bin/true").unwrap());
    assert_eq!(bundle(&machine, &wheel, "--with nvrtc")["files"].as_array().unwrap().len(), 1);
}

#[test]
fn without_declines_any_version_of_another_library_but_never_one_that_cuda_links() {
    let machine = Machine::linux().toolkit("/opt/cuda", "13.0");
    let libraries = ["/opt/cuda/lib64/libcublas.so.13", "/build/libother.so.1"];
    libraries.iter().for_each(|library| shared_library(&machine.path(library), "", &[]));
    let machine = machine.files("/opt/cuda/lib64", "libnvJitLink.so.13");
    shared_library(&machine.path("/opt/cuda/lib64/libcusparse.so.12"), "", &[]);
    let wheel = wheel_linking(
        &machine,
        "",
        &[libraries[0], libraries[1], "/opt/cuda/lib64/libcusparse.so.12"],
    );
    assert_says(
        requirements(&bundle(&machine, &wheel, "--without libother.so,nvJitLink")),
        "nvidia-nvjitlink",
    );
}

#[test]
fn a_library_of_nvidias_in_the_wheel_is_never_changed() {
    let (machine, _) = machine_with_nvrtc("13.0");
    shared_library(&machine.path("/libcudart.so.13"), "", &[]);
    let wheel = TestWheel::default()
        .file("app/libcudart.so.13", fs::read(machine.path("/libcudart.so.13")).unwrap());
    assert_eq!(bundle(&machine, &wheel, "--with nvrtc")["files"], serde_json::json!([]));
}

#[test]
fn the_driver_is_neither_copied_nor_required() {
    let (machine, nvrtc) = machine_with_nvrtc("13.0");
    shared_library(&machine.path("/stubs/libcuda.so.1"), "", &[]);
    let wheel = wheel_linking(&machine, CALLS_NVRTC, &[&nvrtc, "/stubs/libcuda.so.1"]);
    let result = bundle(&machine, &wheel, "");
    assert_eq!(requirements(&result), "nvidia-cuda-nvrtc>=13.0,<14");
    assert_eq!(result["files"][0]["rpath"], "$ORIGIN/../nvidia/cu13/lib");

    let driver = fs::read(machine.path("/stubs/libcuda.so.1")).unwrap();
    let repaired = wheel.file("app.libs/libcuda-0a1b2c3d.so.1", driver);
    let machine = machine.file(INPUT, repaired.bytes());
    assert_refused(&machine, &format!("{INPUT} -o /new"), "before any repair");
}

#[test]
fn a_program_among_the_scripts_runs_through_a_launcher() {
    let (machine, nvrtc) = machine_with_nvrtc("13.0");
    super::link_program(&machine, "nvrtcVersion", &[&nvrtc]);
    let program = fs::read(machine.path("/app")).unwrap();
    bundle(&machine, &TestWheel::default().file("app-1.0.data/scripts/tool", program), "");

    let site = machine.path(SITE);
    install_wheel(&machine.path(OUTPUT), &site);
    Run::ok(Command::new("chmod").arg("+x").arg(site.join("app.scripts/tool")));
    let mut launcher = bare_command("python3");
    launcher.env("PYTHONPATH", &site).arg(site.join("app-1.0.data/scripts/tool"));
    assert_eq!(Run::of(&mut launcher).status, Some(7));
}

#[test]
fn a_wheel_that_cannot_be_made_to_work_is_refused() {
    let (machine, nvrtc) = machine_with_nvrtc("13.0");
    shared_library(&machine.path("/opt/libother.so.1"), "", &[]);
    let newer = "int nvrtcNewer(); int go() { return nvrtcNewer(); }";
    for (source, libraries, message) in [
        (CALLS_NVRTC, [&*nvrtc, "/opt/libother.so.1"], "auditwheel would copy that"),
        (newer, [&*nvrtc, &*nvrtc], "needs nvrtcNewer, which"),
    ] {
        fs::write(machine.path(INPUT), wheel_linking(&machine, source, &libraries).bytes())
            .unwrap();
        assert_refused(&machine, &format!("{INPUT} -o /out"), message);
    }
    let machine = machine.file(INPUT, TestWheel::default().bytes());
    assert_refused(&machine, &format!("{INPUT} -o /"), "would replace");
    assert_refused(&machine, &format!("{INPUT} /ext.so -o /out"), "in one command");
}

#[test]
fn a_damaged_or_unsafe_wheel_is_refused_by_both_commands_and_nothing_is_written() {
    let plain = TestWheel::default().file("app/data.txt", "0123456789".repeat(100));
    let sound = plain.bytes();
    let mut corrupt = sound.clone();
    corrupt[50] ^= 0xff;
    // Each of its files claims 4 GiB in the archive's directory.
    let mut huge = plain.clone().file("app/more.txt", "").bytes();
    for start in 0..huge.len() - 28 {
        if huge[start..].starts_with(b"PK\x01\x02") {
            huge[start + 24..start + 28].copy_from_slice(&(u32::MAX - 1).to_le_bytes());
        }
    }
    let with_file = |name| plain.clone().file(name, "").bytes();
    for (bytes, message) in [
        (Vec::new(), "not a whole ZIP archive"),
        (sound[..sound.len() - 30].to_vec(), "not a whole ZIP archive"),
        (corrupt, "is damaged: app/data.txt"),
        (huge, "would unpack to more than 16 GiB"),
        (with_file("../../escaped"), "leads out of it"),
        (with_file("/escaped"), "leads out of it"),
        (with_file("app\\..\\..\\escaped"), "leads out of it"),
        (with_file("app/data.txt/below"), "is damaged"),
        (with_file("app-1.0.data/platlib/app/data.txt"), "two of its files are app/data.txt"),
        (with_file("other-1.0.dist-info/METADATA"), "exactly one .dist-info"),
    ] {
        let machine = Machine::linux().file(INPUT, bytes).folder("/tmp").var("TMPDIR", "/tmp");
        assert_says(run(&machine, &format!("why {INPUT}")).stderr, message);
        assert_refused(&machine, &format!("{INPUT} -o /out"), message);
        assert_eq!(fs::read_dir(machine.path("/tmp")).unwrap().count(), 0);
    }

    let edited = plain.file("app-1.0.dist-info/RECORD", "app/data.txt,sha256=other,1000\n");
    let machine = Machine::linux().file(INPUT, edited.bytes()).file("/app (1).whl", sound);
    assert_refused(&machine, &format!("{INPUT} -o /out"), "is in its RECORD, but differs");
    let renamed =
        Run::of(machine.command(crate::CUDASCOUT).arg("why").arg(machine.path("/app (1).whl")));
    assert_says(renamed.stderr, "is not named like a wheel");
}
