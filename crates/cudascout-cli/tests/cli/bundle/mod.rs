//! What `bundle` takes, leaves out and refuses, on small fake toolkits.

mod output;
mod plug_ins;
pub mod real;
mod real_wheels;
mod rewriting;
pub mod wheels;

use std::path::Path;
use std::process::Command;

use cudascout_testkit::{
    Machine, Run, assert_says, bare_command, files_below, shared_library, write,
};

use crate::{CUDASCOUT, run};

/// Writes `/app`, which calls `function` and links these libraries of the machine.
pub fn link_program(machine: &Machine, function: &str, libraries: &[&str]) {
    write(
        machine.path("/app.c"),
        format!("int {function}(); int main() {{ return {function}(); }}"),
    );
    let mut cc = Command::new("cc");
    cc.current_dir(machine.root()).args([
        "app.c",
        "-o",
        "app",
        "-Wl,--no-as-needed,--allow-shlib-undefined",
    ]);
    Run::ok(cc.args(libraries.iter().map(|library| machine.path(library))));
}

/// A toolkit whose cuRAND is real code, and `/app`, which calls it.
fn small_machine() -> Machine {
    let machine = Machine::linux()
        .toolkit("/opt/cuda", "12.4")
        .file("/opt/cuda/EULA.txt", "NVIDIA License Agreement")
        .file("/opt/cuda/lib64/LICENSE", "MIT, for NVIDIA GPUs");
    shared_library(
        &machine.path("/opt/cuda/lib64/libcurand.so.10"),
        "int curandGo() { return 7; }",
        &[],
    );
    link_program(&machine, "curandGo", &["/opt/cuda/lib64/libcurand.so.10"]);
    machine
}

pub fn names_below(folder: &Path) -> String {
    let name = |file: &std::path::PathBuf| file.strip_prefix(folder).unwrap().display().to_string();
    Vec::from_iter(files_below(folder).iter().map(name)).join(" ")
}

#[track_caller]
fn assert_refused(machine: &Machine, arguments: &str, expected_text: &str) {
    let before = names_below(machine.root());
    let refused = run(machine, &format!("bundle {arguments}"));
    assert_ne!(refused.status, Some(0), "{refused:?}");
    assert_says(refused.stderr, expected_text);
    assert_eq!(names_below(machine.root()), before);
}

#[test]
fn the_same_input_gives_the_same_bytes_and_an_earlier_bundle_is_replaced() {
    let machine = small_machine().folder("/second");
    let original = std::fs::read(machine.path("/app")).unwrap();
    for arguments in ["/app -o /first --with cublas", "/app -o /first", "/app /app -o /second"] {
        assert_eq!(run(&machine, &format!("bundle {arguments}")).status, Some(0));
    }
    assert_eq!(
        names_below(&machine.path("/first")),
        "bin/app bundle.json lib/libcurand.so.10 licenses/curand/EULA.txt"
    );
    // A program that is bundled already needs no second change.
    run(&machine, "bundle /first/bin/app -o /third");
    for other in ["second", "third"] {
        Run::ok(Command::new("diff").args(["-r", "first", other]).current_dir(machine.root()));
    }
    assert!(std::fs::read(machine.path("/app")).unwrap() == original);
    assert_eq!(Run::of(&mut bare_command(machine.path("/first/bin/app"))).status, Some(7));
}

#[test]
fn an_edited_licence_is_not_replaced_even_in_a_bundle_that_has_no_digests() {
    for field in ["license_digests", "absent"] {
        let (machine, text) = (small_machine(), "/out/licenses/curand/EULA.txt");
        run(&machine, "bundle /app -o /out");
        let record = std::fs::read_to_string(machine.path("/out/bundle.json")).unwrap();
        let machine = machine.file("/out/bundle.json", record.replace("license_digests", field));
        let original = std::fs::read(machine.path(text)).unwrap();

        let machine = machine.file(text, "our terms");
        assert_says(
            run(&machine, "bundle /app -o /out").stderr,
            "EULA.txt in /out may have been edited",
        );
        assert_eq!(std::fs::read_to_string(machine.path(text)).unwrap(), "our terms");
        assert_eq!(run(&machine.file(text, original), "bundle /app -o /out").status, Some(0));
    }
}

#[test]
fn bad_input_is_refused_and_nothing_is_written() {
    let machine = small_machine().file("/script", "#!/bin/sh\n").file("/full/notes.txt", "mine");
    assert_refused(&machine, "/script -o /out", "/script is not");
    assert_refused(&machine, "/opt/cuda/lib64/libcurand.so.10 -o /out", "is not a program");
    assert_refused(&machine, "/absent -o /out", "cannot read /absent");
    assert_refused(&machine, "/app -o /full", "such as notes.txt");
    assert_refused(&machine, "/app -o /script", "is not a folder");
    assert_refused(&machine, "/app -o /out --with cuda", "part of the driver");
    assert_refused(&machine, "/app -o /out --with cudnn", "cudnn");
    run(&machine, "bundle /app -o /out");
    assert_refused(&machine, "/out/bin/app -o /out", "holds /out/bin/app");
    assert_refused(&machine, "/app /out/bin/app -o /other", "has the same name as /app");
    write(machine.path("/out/lib/mine.so"), "");
    assert_refused(&machine, "/app -o /out", "such as lib/mine.so");

    for name in ["libcudart.so.12", "libnvrtc.so.13", "libcurand.so.10", "libcudnn.so.9"] {
        shared_library(
            &machine.path("/elsewhere").join(name),
            "int curandNew() { return 0; }",
            &[],
        );
    }
    for (libraries, expected_text) in [
        (
            &["/elsewhere/libcudart.so.12", "/elsewhere/libnvrtc.so.13"][..],
            "(for app) is for CUDA 12, and libnvrtc.so.13",
        ),
        (&["/elsewhere/libcudnn.so.9"], "app needs libcudnn.so.9"),
        (
            &["/elsewhere/libcurand.so.10"],
            "app needs curandNew, which /opt/cuda/lib64/libcurand.so.10 lacks",
        ),
    ] {
        link_program(&machine, "curandNew", libraries);
        assert_refused(&machine, "/app -o /new", expected_text);
    }
}

#[test]
fn the_driver_stays_out_and_a_library_of_the_users_own_is_named_or_taken_along() {
    let machine = small_machine();
    let curand = machine.path("/opt/cuda/lib64/libcurand.so.10");
    shared_library(&machine.path("/opt/cuda/lib64/stubs/libcuda.so.1"), "", &[]);
    shared_library(&machine.path("/opt/cuda/lib64/libnvfatbin.so.12"), "", &[]);
    let source = "int curandGo(); int mine() { return curandGo(); }";
    shared_library(&machine.path("/libmine.so"), source, &[curand.as_ref()]);
    link_program(&machine, "mine", &["/libmine.so", "/opt/cuda/lib64/stubs/libcuda.so.1"]);
    let mut with_real_system = bare_command(CUDASCOUT);
    with_real_system.current_dir(machine.root()).args([
        "bundle",
        "app",
        "-o",
        "out",
        "--toolkit",
        "opt/cuda",
    ]);
    assert_says(
        Run::of(&mut with_real_system).stderr,
        "error: app needs libmine.so, which was not found",
    );
    assert_says(
        Run::of(with_real_system.env("LD_LIBRARY_PATH", machine.root())).stderr,
        "warning: app needs libmine.so, which is neither",
    );

    let made = run(&machine, "bundle /app -o /out --with /libmine.so --with nvfatbin");
    assert_says(&made.stderr, "does not list libnvfatbin.so.12 as redistributable");
    assert!(!made.stderr.contains("libmine") && !made.stdout.contains("libcuda.so"), "{made:?}");
    assert_eq!(
        names_below(&machine.path("/out/lib")),
        "libcurand.so.10 libmine.so libnvfatbin.so libnvfatbin.so.12"
    );
    let mut program = bare_command(machine.path("/out/bin/app"));
    assert_eq!(
        Run::of(program.env("LD_LIBRARY_PATH", machine.path("/opt/cuda/lib64/stubs"))).status,
        Some(7)
    );
}

#[test]
fn the_users_libraries_keep_their_names_and_lose_their_way_to_the_toolkit() {
    let machine = small_machine();
    let opens = |function, name| {
        format!(
            "void *dlopen(const char *, int); int {function}() {{ return !dlopen(\"{name}\", 2); }}"
        )
    };
    let decoy = "void abort(); __attribute__((constructor)) void start() { abort(); }";
    shared_library(&machine.path("/gone/libcurand.so"), decoy, &[]);
    for tags in ["--enable-new-dtags", "--disable-new-dtags"] {
        let rpath = format!("-Wl,{tags},-rpath,{}", machine.path("/gone").display());
        shared_library(
            &machine.path("/libmine.so.1"),
            &opens("mine", "libcurand.so"),
            &[rpath.as_ref()],
        );
        std::fs::copy(machine.path("/libmine.so.1"), machine.path("/plug-in.so")).unwrap();
        link_program(&machine, "mine", &["/libmine.so.1"]);
        assert_says(
            run(&machine, "bundle /app -o /out --with /plug-in.so").stderr,
            "plug-in.so mentions curand",
        );
        run(&machine, "bundle /app -o /out --with /plug-in.so --with curand");
        assert!(machine.path("/out/lib/plug-in.so").exists());
        Run::ok(&mut bare_command(machine.path("/out/bin/app")));
    }
    assert_refused(
        &machine,
        "/app -o /new --with /plug-in.so --with /libmine.so.1",
        ", as /plug-in.so",
    );

    shared_library(&machine.path("/libmine.so.1"), "", &[]);
    let mut bundle = bare_command(CUDASCOUT);
    bundle.current_dir(machine.root()).args([
        "bundle",
        "app",
        "-o",
        "new",
        "--with",
        "./libmine.so.1",
    ]);
    assert_says(Run::of(&mut bundle).stderr, "app needs mine, which");
}

#[test]
fn a_library_that_is_opened_by_name_is_held_declined_or_asked_about() {
    let machine = small_machine();
    let source = r#"void *dlopen(const char *, int); int puts(const char *);
        int main() { puts("no cublasCreate_v2"); return !dlopen("libcurand.so.10", 2) + !dlopen("libcudnn.so.9", 2); }"#;
    write(machine.path("/app.c"), source);
    Run::ok(Command::new("cc").args(["app.c", "-o", "app"]).current_dir(machine.root()));
    assert_refused(&machine, "/app -o /out", "leave it out with `--without cudnn`");
    assert_says(run(&machine, "bundle /app -o /out --without cudnn").stderr, "add `--with cublas`");
    assert_eq!(Run::of(&mut bare_command(machine.path("/out/bin/app"))).status, Some(1));
}
