//! What programs are written against. A snapshot here may gain lines, but never lose one.

use std::collections::BTreeSet;

use cudascout_testkit::{Machine, Run, bare_command, shared_library};
use serde_json::Value;

use crate::{CUDASCOUT, json, run};

#[test]
fn command_line() {
    let help = |args: &[&str]| Run::ok(bare_command(CUDASCOUT).args(args).arg("-h"));
    let mut all = help(&[]);
    let listed = all.split("Options:").next().unwrap().to_owned();
    for command in listed.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next()) {
        let own = help(&[command]);
        all += &format!("\n\n==== {command}\n{}", own.split("\n\nSelection:").next().unwrap());
    }
    insta::assert_snapshot!(all);
}

/// Adds the path and the type of each value.
fn add_fields(path: &str, value: &Value, fields: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Object(object) if !path.ends_with(".set") => {
            return object
                .iter()
                .for_each(|(key, value)| add_fields(&format!("{path}.{key}"), value, fields));
        }
        Value::Array(items) if !items.is_empty() => {
            return items.iter().for_each(|item| add_fields(&format!("{path}[]"), item, fields));
        }
        Value::Object(_) => "object",
        Value::Array(_) => "list",
        Value::String(_) => "string",
        Value::Number(_) => "number",
        Value::Bool(_) => "boolean",
        Value::Null => "null",
    };
    fields.insert(format!("{path}: {kind}\n"));
}

#[test]
fn json_fields() {
    let machine = (Machine::linux().toolkit("/opt/cuda", "12.4").copying_nvcc("/opt/cuda"))
        .files("/usr/lib64", "libcuda.so.1")
        .lib("/library", &["libcudart.so.12", "libcufft.so.11"])
        .file("/k.fatbin", cudascout_testkit::fake_binary::fatbin(&[80]))
        .file("/k.cu", "")
        .var("IN_NIX_SHELL", "pure")
        .var("NIX_CC", "/cc")
        .toolkit("/other", "12.2")
        .var("LD_LIBRARY_PATH", "/opt/cuda/lib64:/other/lib64");
    shared_library(&machine.path("/opt/cuda/lib64/libcurand.so.10"), "", &[]);
    let machine = machine.file("/opt/cuda/EULA.txt", "NVIDIA License Agreement");
    crate::bundle::link_program(&machine, "rand", &["/opt/cuda/lib64/libcurand.so.10"]);
    let source =
        crate::why::gpu_code::with_code(&cudascout_testkit::fake_binary::fatbin(&[80]), &[]);
    let wheel = crate::bundle::wheels::wheel_linking(
        &machine,
        &source,
        &["/opt/cuda/lib64/libcurand.so.10"],
    );
    let machine = machine.file("/app-1.0-py3-none-linux_x86_64.whl", wheel.bytes());
    run(&machine, "wrap /opt/cuda/bin/nvcc --list-gpu-code");
    let mut fields = BTreeSet::new();
    for (name, arguments) in [
        ("list", "list"),
        ("list available", "list --available"),
        ("find", "find lib cudart --all"),
        ("load", "load curand"),
        ("home", "home"),
        ("env", "env"),
        ("compile", "compile /k.cu --emit ptx -o /out"),
        ("why", "why /library"),
        ("why", "why /k.fatbin"),
        ("doctor", "doctor --quick --gpu 80"),
        ("bundle", "bundle /app -o /bundle --with cublas"),
        ("bundle wheel", "bundle /app-1.0-py3-none-linux_x86_64.whl -o /wheels --with cudart"),
        ("why wheel", "why /wheels/app-1.0-py3-none-linux_x86_64.whl --gpu T4"),
        ("cache dir", "cache dir"),
        ("cache size", "cache size"),
        ("cache stats", "cache stats"),
        ("cache clean", "cache clean"),
        ("env nix", "env --shell nix"),
        ("completions", "completions bash"),
        ("failure", "find lib cudnn"),
    ] {
        add_fields(name, &json(&run(&machine, &format!("{arguments} --json"))), &mut fields);
    }
    let machine = crate::install::with_index("13.0")
        .folder("/app")
        .venv("/venv")
        .file("/data/toolkits-v1/.partial-1-1-1", "");
    for (name, arguments) in [
        ("prune", "prune"),
        ("install dry", "install --dry-run"),
        ("install", "install"),
        ("attach", "attach --python /venv"),
        ("detach", "detach --python /venv"),
        ("uninstall", "uninstall 13"),
        ("pin", "pin 13 --with nvcc --project /app"),
    ] {
        add_fields(name, &json(&run(&machine, &format!("{arguments} --json"))), &mut fields);
    }
    insta::assert_snapshot!(String::from_iter(fields));
}
