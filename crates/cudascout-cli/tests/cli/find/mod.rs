//! Tests of the commands `list`, `find`, `load` and `completions`.

mod output;
pub mod platforms;

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use cudascout_testkit::{Machine, Run, assert_says, bare_command, shared_library};
use insta::assert_snapshot;

use crate::{CUDASCOUT, json, run};

fn machine() -> Machine {
    Machine::linux()
        .active_wheels("12.4")
        .toolkit("/usr/local/cuda", "13.0")
        .files("/usr/lib64", "libcuda.so.580.65.06")
        .link("/usr/lib64/libcuda.so.1", "libcuda.so.580.65.06")
}

#[test]
fn list_is_the_default_and_marks_the_selected_installation() {
    let machine = machine();
    let table = Run::ok(&mut machine.command(CUDASCOUT));
    let column = |line: usize, word| table.lines().nth(line).unwrap().find(word).unwrap();
    assert_eq!([column(1, "cudart"), column(2, "cudart")], [column(0, "COMPONENTS"); 2]);
    let lines: Vec<_> = machine
        .unroot(&table)
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert_snapshot!(lines.join("\n"), @"
    CUDA SOURCE ROOT COMPONENTS
    * 12.4 wheels /venv cudart ptxas crt nvvm nvrtc
    13.0 system /usr/local/cuda cudart nvcc crt nvvm cccl nvrtc cublas
    driver: 580.65.06 /usr/lib64/libcuda.so.1
    ");
}

#[test]
fn list_as_json() {
    let listed = json(&run(&machine(), "--cuda 13 list --json"));
    assert_eq!(listed["driver"]["version"], "580.65.06");
    assert_eq!(listed["installations"][0]["selected"], false);
    assert_snapshot!(listed["installations"][1], @r#"{"source":"system","root":"/usr/local/cuda","via":"/usr/local/cuda","cuda":"13.0","selected":true,"components":["cudart","nvcc","crt","nvvm","cccl","nvrtc","cublas"]}"#);
}

#[test]
fn listing_an_empty_machine_is_no_failure() {
    let listed = run(&Machine::linux(), "list --json");
    assert_eq!(listed.status, Some(0));
    assert_eq!(json(&listed)["installations"], serde_json::json!([]));
    assert!(json(&listed)["driver"].is_null());
}

#[test]
fn find_prints_the_bare_path_and_options_go_anywhere() {
    for arguments in [
        "--cuda 13 find header cudart",
        "find HEADER --cuda=13 cuda_runtime.h",
        "find header cudart --need cublas",
    ] {
        let found = run(&machine(), arguments);
        assert_eq!(
            (found.status, &*found.stdout, &*found.stderr),
            (Some(0), "/usr/local/cuda/include\n", "")
        );
    }
}

#[test]
fn an_option_replaces_its_variable() {
    let machine = machine().var("CUDASCOUT_CUDA", "13");
    assert_eq!(json(&run(&machine, "find lib cudart --json"))["cuda"], "13.0");
    assert_eq!(json(&run(&machine, "find lib cudart --json --cuda 12"))["cuda"], "12.4");
}

#[test]
fn find_as_json_with_all_matches() {
    let mut found = json(&run(&machine(), "find lib nvrtc --all --json"));
    assert_eq!(found["matches"][0]["path"], found["path"]);
    assert_eq!(found["trail"].as_array().unwrap().last().unwrap()["verdict"], "found");
    assert_snapshot!(found["matches"][1].take(), @r#"{"kind":"lib","name":"nvrtc","path":"/usr/local/cuda/lib64/libnvrtc.so.13","version":"13.0","cuda":"13.0","source":"system","via":"/usr/local/cuda","borrowed":true}"#);
}

#[test]
fn explain_puts_the_trail_on_standard_error() {
    let found = run(&machine(), "find lib cudart --cuda 13 --explain");
    assert_eq!(found.stdout, "/usr/local/cuda/lib64/libcudart.so.13\n");
    assert_says(&found.stderr, "skipped   wheels    12.4  /venv: is not CUDA 13");
    assert_says(&found.stderr, "selected  system    13.0  /usr/local/cuda");
}

#[test]
fn a_file_name_of_another_major_gets_a_note() {
    assert_says(
        run(&machine(), "find lib libcudart.so.13").stderr,
        "the selected toolkit has libcudart.so.12",
    );
    assert_eq!(run(&machine(), "find lib libcudart.so.12").stderr, "");
}

#[test]
fn each_failure_has_its_status_and_names_its_cause_also_in_json() {
    for (arguments, status, expected_text) in [
        ("find tool nvcc", 1, "no nvcc for CUDA 12.4"),
        ("find lib cudart --cuda 11", 1, "CUDA 11 is required, but only 13.0, 12.4 was found"),
        ("list --toolkit /etc", 1, "/etc (--toolkit) does not exist"),
        ("find lib cublass", 2, "unknown library `cublass`"),
        ("load cudart nvrt", 2, "unknown library `nvrt`"),
        ("find dll cublas", 2, "unknown kind `dll`"),
        ("list --cuda 12..4", 2, "--cuda: `12..4` is not a CUDA version requirement"),
        ("list --toolkit=", 2, "--toolkit: a path is empty"),
        ("list --need cudn", 2, "unknown component `cudn`"),
        ("list --sysroot /gone", 2, "the sysroot /gone is not a folder"),
        (
            "list --target riscv64gc-unknown-linux-gnu",
            2,
            "unsupported target `riscv64gc-unknown-linux-gnu`",
        ),
        ("find lib", 2, "<NAME>"),
    ] {
        let (human, machine) =
            (run(&machine(), arguments), run(&machine(), &format!("{arguments} --json")));
        assert_eq!(
            (human.status, machine.status, &*human.stdout),
            (Some(status), Some(status), ""),
            "{arguments}"
        );
        assert_says(&human.stderr, expected_text);
        assert_says(json(&machine)["error"]["message"].as_str().unwrap(), expected_text);
        assert!(json(&machine)["error"]["trail"].is_array());
    }
}

#[test]
fn colour_is_for_terminals_and_yields_to_no_color() {
    let is_coloured = |machine: Machine| run(&machine, "list").stdout.contains('\x1b');
    assert!(!is_coloured(machine()));
    assert!(is_coloured(machine().var("CLICOLOR_FORCE", "1")));
    assert!(!is_coloured(machine().var("CLICOLOR_FORCE", "1").var("NO_COLOR", "1")));
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let listed = Run::of(machine().command(CUDASCOUT).stdout(writer));
    assert_eq!((listed.status, &*listed.stderr), (Some(0), ""));
}

#[test]
fn a_path_that_is_not_utf_8_is_printed_as_it_is_and_refused_in_json() {
    let machine = Machine::linux().toolkit("/t", "12.4");
    let odd = machine.root().join(OsStr::from_bytes(b"caf\xe9"));
    fs::rename(machine.path("/t"), &odd).unwrap();
    let mut command = machine.command(CUDASCOUT);
    command.env("CUDA_HOME", &odd).args(["find", "tool", "nvcc"]);
    assert!(command.output().unwrap().stdout.ends_with(b"/caf\xe9/bin/nvcc\n"));
    assert_says(Run::of(command.arg("--json")).stdout, "it is not UTF-8");
}

#[test]
fn nothing_is_taken_from_the_current_directory() {
    let machine = Machine::linux().toolkit("/here", "12.4");
    for (name, value, folder) in [
        ("LD_LIBRARY_PATH", ":", "/here/lib64"),
        ("PATH", ".:bin", "/here"),
        ("CUDA_HOME", ".", "/here"),
    ] {
        let mut command = machine.command(CUDASCOUT);
        command.current_dir(machine.path(folder)).env(name, value).args(["find", "lib", "cudart"]);
        assert_eq!(Run::of(&mut command).status, Some(1), "{name}");
        assert_says(Run::ok(command.args(["--toolkit", "."])), "/here/lib64/libcudart.so.12");
    }
}

/// Returns a command that runs a copy of cudascout on the fake machine. If the tests run as root,
/// it runs as `nobody`, so that file permissions apply.
fn as_ordinary_user(machine: &Machine) -> Command {
    const NOBODY: u32 = 65534;
    Run::ok(Command::new("install").arg(CUDASCOUT).arg(machine.path("/cudascout")));
    fs::set_permissions(machine.root(), Permissions::from_mode(0o755)).unwrap();
    let mut command = machine.command(machine.path("/cudascout").to_str().unwrap());
    if machine.root().metadata().unwrap().uid() == 0 {
        command.uid(NOBODY);
    }
    command
}

#[test]
fn an_unreadable_folder_is_named() {
    for folder in ["/t", "/t/lib64"] {
        let machine = Machine::linux().toolkit("/t", "12.4").var("CUDA_HOME", "/t");
        fs::set_permissions(machine.path(folder), Permissions::from_mode(0o000)).unwrap();
        let missed = Run::of(as_ordinary_user(&machine).args(["find", "lib", "cublas"]));
        fs::set_permissions(machine.path(folder), Permissions::from_mode(0o755)).unwrap();
        assert_eq!(missed.status, Some(1));
        let line =
            missed.stderr.lines().find(|line| line.contains("cannot be read: Permission denied"));
        assert_says(machine.unroot(line.unwrap()), &format!("{folder}: "));
    }
}

#[test]
fn load_lists_each_library_once_in_load_order() {
    let machine = Machine::linux();
    let lt = machine.path("/opt/cuda/lib/libcublasLt.so.12");
    shared_library(&lt, "", &[]);
    shared_library(&machine.path("/opt/cuda/lib/libcublas.so.12"), "", &[lt.as_ref()]);
    assert_snapshot!(json(&run(&machine, "load libcublas cublaslt --json"))["loaded"], @r#"[{"name":"cublasLt","path":"/opt/cuda/lib/libcublasLt.so.12","source":"system"},{"name":"cublas","path":"/opt/cuda/lib/libcublas.so.12","source":"system"}]"#);
}

#[test]
fn the_driver_loads_where_there_is_no_toolkit() {
    let machine = Machine::linux();
    shared_library(&machine.path("/usr/lib/wsl/lib/libcuda.so.1"), "", &[]);
    assert_eq!(run(&machine, "load cuda").stdout, "cuda  system  /usr/lib/wsl/lib/libcuda.so.1\n");
}

#[test]
fn bash_completes_commands_and_library_names() {
    let script = r#"source <("$0" completions bash)
        for line in "fi" "load nvJitL"; do
            COMP_WORDS=(cudascout $line); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _cudascout cudascout "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}"
        done"#;
    assert_eq!(Run::ok(bare_command("bash").args(["-c", script, CUDASCOUT])), "find\nnvJitLink");
}

#[test]
fn all_lists_the_copies_of_other_majors_when_the_toolkit_has_none() {
    let listed = run(&machine(), "find tool nvcc --all");
    assert_eq!((listed.status, &*listed.stdout), (Some(0), "/usr/local/cuda/bin/nvcc\n"));
    let listed = json(&run(&machine(), "find tool nvcc --all --json"));
    assert!(listed["path"].is_null());
    assert_eq!(listed["matches"][0]["cuda"], "13.0");
}

#[test]
fn a_set_of_headers_goes_by_the_name_of_any_of_them() {
    let machine =
        Machine::linux().toolkit("/opt/cuda", "12.4").file("/opt/cuda/include/cublas.h", "");
    assert_eq!(json(&run(&machine, "find header cublas_v2.h --json"))["name"], "cublas");
}
