//! Tests with messy or invalid values in variables, and with damaged files.

use cudascout::{ErrorKind, Platform};
use cudascout_testkit::{Machine, assert_says};

#[test]
fn a_root_variable_as_people_type_it_gives_the_clean_result() {
    for typed in [
        "\"/home/me/my cuda\"",
        " /home/me/my cuda/ ",
        "~/my cuda",
        "/home/me/my cuda/bin",
        "~/my cuda/bin/nvcc",
        "/home/me/my cuda/lib64\r",
    ] {
        let machine = Machine::linux()
            .toolkit("/home/me/my cuda", "12.4")
            .var("HOME", "/home/me")
            .var("CUDA_HOME", typed);
        assert_eq!(machine.anchor(), "variable /home/me/my cuda 12.4", "{typed}");
    }
}

#[test]
fn a_relative_path_in_a_variable_is_passed_over() {
    let machine = Machine::linux().var("CUDA_HOME", "cuda");
    assert_says(machine.miss("lib cudart"), "CUDA_HOME is ignored: it is a relative path");
    assert_says(
        machine.var("CUDASCOUT_TOOLKIT", "cuda").miss("lib cudart"),
        "cuda (CUDASCOUT_TOOLKIT) is a relative path",
    );
}

#[test]
fn a_malformed_variable_is_named() {
    for (name, value, expected) in [
        ("CUDASCOUT_CUDA", "twelve", "CUDASCOUT_CUDA: `twelve` is not a CUDA version"),
        ("CUDASCOUT_NEED", "cublas,cudn", "CUDASCOUT_NEED: unknown component `cudn`"),
    ] {
        let error = Machine::linux().var(name, value).request().find().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert_says(error, expected);
    }
}

#[test]
fn an_unsupported_target_is_named() {
    for triple in
        ["aarch64-apple-darwin", "i686-unknown-linux-gnu", "aarch64-linux-android", "x86_64"]
    {
        assert_says(
            triple.parse::<Platform>().unwrap_err(),
            &format!("unsupported target `{triple}`"),
        );
    }
}

#[test]
fn a_pin_with_no_cuda_is_an_error_though_another_toolkit_exists() {
    let machine = Machine::linux().toolkit("/opt/cuda", "12.4").folder("/empty");
    let error = |pin: &str| {
        machine.unroot(machine.request().toolkit(machine.path(pin)).find().unwrap_err())
    };
    assert_says(error("/empty"), "/empty (--toolkit) holds no CUDA");
    assert_says(error("/gone"), "/gone (--toolkit) does not exist");
}

#[test]
fn a_python_that_is_none_is_an_error() {
    let machine = Machine::linux().files("/bin", "ls").folder("/empty");
    let error = |path: &str| machine.request().python(machine.path(path)).find().unwrap_err();
    assert_says(error("/gone"), "does not exist");
    assert_says(error("/empty"), "is neither a Python interpreter nor an environment");
    assert_says(error("/bin/ls"), "is neither a Python interpreter nor an environment");
}

#[test]
fn a_library_cut_at_any_length_is_named_as_damaged() {
    for (machine, path) in [
        (Machine::linux(), "/t/lib64/libcudart.so.12"),
        (Machine::windows(), "/t/bin/cudart64_12.dll"),
    ] {
        let mut machine = machine.lib(path, &["another"]).var("CUDASCOUT_TOOLKIT", "/t");
        let whole = std::fs::read(machine.path(path)).unwrap();
        for length in 0..whole.len() {
            machine = machine.file(path, &whole[..length]);
            assert_says(
                machine.miss("lib cudart"),
                if length == 0 { "is an empty file" } else { "truncated" },
            );
        }
    }
}

#[test]
#[cfg(unix)]
fn a_symlink_loop_is_named() {
    let machine = || Machine::linux().runtime("/opt/cuda", "12.4");
    let file = machine().link("/opt/cuda/lib64/libcurand.so.10", "libcurand.so.10");
    let folder = machine().link("/opt/cuda/lib", "lib");
    let root = machine().link("/loop", "loop").var("CUDA_PATH", "/loop");
    for machine in [file, folder, root] {
        assert_says(machine.miss("lib curand"), "Too many levels of symbolic links");
    }
}

#[test]
#[cfg(unix)]
fn a_fifo_or_a_file_that_cannot_run_is_passed_over() {
    let machine =
        Machine::linux().runtime("/opt/cuda", "12.4").file("/opt/cuda/bin/nvcc", "#!/bin/sh");
    let fifo = machine.path("/opt/cuda/lib64/libcurand.so.10");
    cudascout_testkit::Run::ok(std::process::Command::new("mkfifo").arg(fifo));
    assert_says(machine.miss("lib curand"), "not a regular file");
    assert_says(machine.miss("tool nvcc"), "is not executable");
}

#[test]
fn an_error_keeps_its_source() {
    use cudascout_base::Context;
    let error =
        std::fs::read("/no such file").cannot("read", "/no such file".as_ref()).unwrap_err();
    let source = std::error::Error::source(&error).unwrap().downcast_ref::<std::io::Error>();
    assert_eq!(source.unwrap().kind(), std::io::ErrorKind::NotFound);
}
