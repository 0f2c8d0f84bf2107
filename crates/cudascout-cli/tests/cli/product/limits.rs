//! Each row of the table of limits in `docs/cli.md`. A driver that hangs is in `drivers.rs`.

use std::fs::File;

use cudascout_testkit::{Machine, Run, assert_says, fake_binary, shared_library};

use crate::product::stress::{COMPILE, after, machine};

/// Runs with 256 MiB of memory, and for a minute at most. Gives all that it says.
fn capped(machine: &Machine, arguments: &str) -> String {
    let Run { status, stdout, stderr } = after("ulimit -d 262144", machine, arguments);
    assert!(matches!(status, Some(0..=2)), "{status:?}: {stderr}");
    stdout + &stderr
}

/// Pads a file with a hole, which takes no disk.
fn grown(machine: Machine, path: &str) -> Machine {
    File::options().write(true).open(machine.path(path)).unwrap().set_len(2 << 30).unwrap();
    machine
}

#[test]
fn a_source_or_a_project_file_past_its_limit_is_refused() {
    let machine = grown(machine(0).file("/src/huge.cu", ""), "/src/huge.cu");
    assert_says(capped(&machine, COMPILE), "huge.cu: it is larger than 1 GiB");
    let machine = grown(machine.file("/cudascout.toml", ""), "/cudascout.toml");
    assert_says(capped(&machine, "list"), "cudascout.toml: it is larger than 4 MiB");
}

#[test]
fn a_table_of_over_a_gibibyte_makes_a_binary_damaged() {
    let mut library = fake_binary::library("x86_64-linux".parse().unwrap(), &[]);
    let mut headers = (64..).step_by(56);
    let dynamic = headers.find(|at| library[*at] == 2).unwrap();
    library[dynamic + 32..][..8].copy_from_slice(&(3_u64 << 29).to_le_bytes());
    let machine = grown(machine(0).file("/app", library), "/app");
    assert_says(capped(&machine, "why /app"), "a table of over 1 GiB");
}

#[test]
fn sources_too_many_folders_deep_are_refused() {
    let machine = machine(0).file(&format!("/src/{}k.cu", "a/".repeat(70)), "");
    assert_says(capped(&machine, COMPILE), "more than 64 folders deep");
}

#[test]
fn a_file_behind_too_many_links_is_named_and_passed_over() {
    let machine = machine(0).lib("/0", &[]).link("/opt/cuda/lib64/libnccl.so.2", "../../../100");
    let machine =
        (1..=100).fold(machine, |machine, n| machine.link(&format!("/{n}"), (n - 1).to_string()));
    assert_says(capped(&machine, "find lib nccl"), "symbolic links");
}

#[test]
fn a_name_or_an_rpath_past_its_limit_makes_a_binary_damaged() {
    let machine = machine(0).lib("/named", &[&"n".repeat(5000)]);
    shared_library(
        &machine.path("/pathed"),
        "",
        &[format!("-Wl,-rpath,/{}", "p".repeat(70_000)).as_ref()],
    );
    for file in ["named", "pathed"] {
        assert_says(capped(&machine, &format!("why /{file}")), "a string is not null-terminated");
    }
}

#[test]
fn settings_and_records_past_their_limit_are_named_and_not_read() {
    let site = Machine::site("/venv");
    let record = |name| format!("{site}/a-1.dist-info/{name}");
    for (path, arguments) in [
        ("/etc/ld.so.cache".to_owned(), "list"),
        ("/venv/pyvenv.cfg".to_owned(), "find lib cudart"),
        (record("RECORD"), "doctor --quick"),
        (record("METADATA"), "doctor --quick"),
    ] {
        let machine = grown(Machine::linux().active_wheels("13.0").file(&path, ""), &path);
        let said = capped(&machine, arguments);
        assert!(
            said.lines().any(|line| line.contains(&path) && line.contains("larger than 64 MiB")),
            "{said}"
        );
    }
}

#[test]
fn a_version_is_found_far_into_a_header_and_past_the_limit_the_release_is_said_to_be_unknown() {
    let header = "/opt/cuda/include/cuda_runtime_api.h";
    let late = format!("{}#define CUDART_VERSION 12040\n", "// A long licence.\n".repeat(10_000));
    let machine = Machine::linux()
        .runtime("/opt/cuda", "12.4")
        .without("/opt/cuda/include/cuda.h")
        .file(header, late);
    assert_says(capped(&machine, "list"), "12.4");
    let machine = grown(machine.file(header, ""), header);
    assert_says(capped(&machine, "find lib cudart --cuda 12.4"), "cannot be read");
}
