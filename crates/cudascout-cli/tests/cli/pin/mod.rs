//! The project file: reading it, writing it with `pin`, and the commands that obey it.

pub mod locking;
pub mod needs;
mod output;

use std::fs;

use cudascout::Kind;
use cudascout_testkit::{Machine, Run, assert_says};

use crate::{CUDASCOUT, json};

/// Runs `cudascout` in a folder of the machine.
pub fn run_in(machine: &Machine, folder: &str, arguments: &str) -> Run {
    let mut command = machine.command(CUDASCOUT);
    let run = Run::of(command.current_dir(machine.path(folder)).args(arguments.split_whitespace()));
    Run { stdout: machine.unroot(run.stdout), stderr: machine.unroot(run.stderr), ..run }
}

fn three_toolkits(project: &str) -> Machine {
    let add =
        |machine: Machine, release| machine.toolkit(&format!("/usr/local/cuda-{release}"), release);
    ["12.1", "12.10", "13.0"]
        .into_iter()
        .fold(Machine::linux(), add)
        .file("/app/cudascout.toml", project)
        .folder("/app/src/deep")
}

fn release(machine: &Machine, folder: &str, options: &str) -> serde_json::Value {
    json(&run_in(machine, folder, &format!("find lib cudart --json {options}")))["cuda"].clone()
}

#[test]
fn a_file_as_people_save_it_gives_the_clean_result() {
    for (text, expected) in [
        ("cuda = \"12.1\"", "12.1"),
        ("\u{feff}cuda = 12.1\r\nneed = [\"NVCC\"]\r\n", "12.1"),
        ("cuda = 12.10 # not 12.1", "12.10"),
        ("cuda = 12", "12.10"),
        ("cuda = 'cu121'\nneed = \"nvcc, cublas\"\narch = [80, 8.6]", "12.1"),
        ("", "13.0"),
    ] {
        assert_eq!(release(&three_toolkits(text), "/app/src/deep", ""), expected, "{text}");
    }
}

#[test]
fn a_mistake_is_named_with_its_file_and_line() {
    for (text, expected_text) in [
        ("cuda = 12\nneeds = []", "/app/cudascout.toml:2: unknown key `needs`"),
        ("\n\ncuda = 12.8.1", "/app/cudascout.toml:3: not valid TOML"),
        ("cuda = \"latest\"", "/app/cudascout.toml:1: `latest` is not a CUDA version"),
        ("need = [\n\"nvcc\",\n\"cublass\"]", "/app/cudascout.toml:3: unknown component `cublass`"),
        ("arch = \"sm_x\"", "/app/cudascout.toml:1: unknown architecture"),
        ("cache = \"yes\"", "/app/cudascout.toml:1: expected true or false"),
    ] {
        for command in ["list", "install", "pin 13"] {
            let refused = run_in(&three_toolkits(text), "/app", command);
            assert_eq!(refused.status, Some(2), "{command}: {text}");
            assert_says(refused.stderr, expected_text);
        }
    }
}

#[test]
fn options_beat_variables_which_beat_the_file() {
    let machine = three_toolkits("cuda = 12.1\nneed = [\"cudnn\"]");
    assert_eq!(run_in(&machine, "/app", "home").status, Some(1));
    assert_eq!(release(&machine, "/app", "--need nvcc"), "12.1");
    assert_eq!(release(&machine, "/app", "--no-project"), "13.0");
    assert_eq!(release(&machine, "/", "--project app --need nvcc"), "12.1");
    let machine = machine.var("CUDASCOUT_CUDA", "13").var("CUDASCOUT_NEED", "cublas");
    assert_eq!(release(&machine, "/app", ""), "13.0");
    assert_eq!(release(&machine, "/app", "--cuda 12.10"), "12.10");
}

#[test]
fn a_library_follows_only_the_project_that_the_variable_names() {
    let machine = three_toolkits("cuda = 12.1");
    assert_eq!(machine.select().cuda().unwrap().to_string(), "13.0");
    let machine = machine.var("CUDASCOUT_PROJECT", "/app");
    assert_eq!(machine.select().cuda().unwrap().to_string(), "12.1");
    let refusal = machine.request().cuda("13").unwrap().locate(Kind::Lib, "cudart").unwrap_err();
    assert_says(machine.unroot(refusal), "CUDA 13 is required, but /app/cudascout.toml has 12.1");
}

#[test]
fn run_hands_the_project_on_and_a_nested_command_reads_it_afresh() {
    let machine = three_toolkits("cuda = 12.1\narch = [\"8.0\", \"9.0+PTX\"]");
    let set = &json(&run_in(&machine, "/app", "env --json"))["set"];
    assert_eq!(set["CUDASCOUT_PROJECT"], "/app");
    assert_eq!(set["CUDAARCHS"], "80-real;90-real;90-virtual");
    assert_eq!(set["TORCH_CUDA_ARCH_LIST"], "8.0;9.0;9.0+PTX");

    let nested = format!("{CUDASCOUT} find tool nvcc");
    let machine = machine
        .script("/app/edit", &format!("echo 'cuda = 12.10' > cudascout.toml; cd /; {nested}"));
    assert_eq!(
        run_in(&machine, "/app", "run -- ./edit").stdout,
        "/usr/local/cuda-12.10/bin/nvcc\n"
    );
    assert_eq!(
        run_in(&machine, "/app", &format!("run --no-project -- {nested}")).stdout,
        "/usr/local/cuda-13.0/bin/nvcc\n"
    );
}

#[test]
fn compile_takes_the_projects_architectures() {
    let machine =
        three_toolkits("arch = 90").copying_nvcc("/usr/local/cuda-13.0").file("/app/k.cu", "");
    assert_eq!(
        run_in(&machine, "/app", "compile k.cu --emit cubin -o out").stdout,
        "/app/out/k.sm_90.cubin\n"
    );
}

#[test]
fn the_projects_python_may_not_exist_yet() {
    let machine = three_toolkits("python = \".venv\"");
    assert_says(
        run_in(&machine, "/app/src", "home").stderr,
        "/app/.venv: the `python` in cudascout.toml does not exist",
    );
    let machine = machine.venv("/app/.venv").wheels(&Machine::site("/app/.venv"), "12.4");
    assert_eq!(release(&machine, "/app/src", ""), "12.4");
}

#[test]
fn another_users_file_is_passed_over() {
    let machine = three_toolkits("cuda = 12.1");
    let file = machine.path("/app/cudascout.toml");
    // Only root can change a file's owner. For other users, test the check on a file of root's.
    if std::os::unix::fs::chown(&file, Some(4321), None).is_err() {
        return assert!(!cudascout_base::files::is_owned_by_user(
            &fs::metadata("/etc/passwd").unwrap()
        ));
    }
    assert_says(
        run_in(&machine, "/app", "list").stderr,
        "/app/cudascout.toml belongs to another user",
    );
    assert_eq!(release(&machine, "/app", ""), "13.0");
    assert_eq!(release(&machine, "/app", "--project ."), "12.1");
}

#[test]
fn pin_writes_a_file_and_keeps_what_is_in_one() {
    for (before, arguments, after) in [
        ("", "", "cuda = \"13.0\"\n"),
        ("# Ours.", "cu121 --with NVCC", "# Ours.\ncuda = \"12.1\"\nneed = [\"nvcc\"]\n"),
        (
            "\u{feff}# Why\r\ncuda = 12.1 # old\r\n",
            ">=12.4,<13",
            "\u{feff}# Why\r\ncuda = \">=12.4,<13\" # old\r\n",
        ),
        (
            "cuda = 12.10\nneed = \"nvcc\" # one\n",
            "--with cublas,nvcc",
            "cuda = 12.10\nneed = [\"nvcc\", \"cublas\"] # one\n",
        ),
    ] {
        let machine = three_toolkits(before);
        assert_eq!(
            run_in(&machine, "/app/src", &format!("pin {arguments}")).stdout,
            "/app/cudascout.toml\n"
        );
        assert_eq!(fs::read_to_string(machine.path("/app/cudascout.toml")).unwrap(), after);
    }
    let machine = Machine::linux().folder("/new");
    assert_eq!(run_in(&machine, "/new", "pin 12.8 --with cublass").status, Some(2));
    assert!(!machine.path("/new/cudascout.toml").exists());
    assert_eq!(run_in(&machine, "/new", "pin 13.0.2").stdout, "/new/cudascout.toml\n");
}

#[test]
fn a_lock_that_cannot_be_used_is_named() {
    let lock =
        |head: &str, wheel: &str| format!("{head}\n[platform.x86_64-linux]\nwheels = [{wheel}]");
    let (head, hash) = ("version = 1\ncuda = \"12.1.1\"", "0".repeat(64));
    for (text, expected_text) in [
        (
            lock(head, ""),
            "the toolkit of /app/cudascout.lock is not installed\nhelp: install it: cudascout install",
        ),
        (lock("version = 3\nnew = 1", ""), "/app/cudascout.lock:1: this lock file is of format 3"),
        (
            lock("version = 1\ncuda = \"12.4.1\"", ""),
            "/app/cudascout.toml:2: cudascout.lock no longer matches this setting: it was made for CUDA 12.4.1",
        ),
        (lock(&format!("{head}\nneed = [\"cufft\"]"), ""), "it was made for need = [cufft]"),
        (
            lock(head, "{ name = \"a\", version = \"1\" }"),
            "/app/cudascout.lock:4: this package has no `sha256`",
        ),
        (
            lock(
                head,
                &format!("{{ name = \"--index-url=x\", version = \"1\", sha256 = \"{hash}\" }}"),
            ),
            ":4: `--index-url=x` cannot be part",
        ),
        (format!("{head}\n[platform.x86_64-windows]"), "has no packages for x86_64-linux"),
        ("<<<<<<< HEAD".to_owned(), "/app/cudascout.lock:1: not valid TOML"),
    ] {
        let machine = three_toolkits("\ncuda = 12.1").file("/app/cudascout.lock", &text);
        assert_says(run_in(&machine, "/app", "home").stderr, expected_text);
        assert_eq!(release(&machine, "/app", "--cuda 13"), "13.0");
    }
}

#[test]
fn pin_takes_the_options_and_says_what_cannot_be_installed() {
    let machine = three_toolkits("cuda = 12.1");
    run_in(&machine, "/app", "pin --cuda 12.6 --need cublas");
    let text = fs::read_to_string(machine.path("/app/cudascout.toml")).unwrap();
    assert_eq!(text, "cuda = \"12.6\"\nneed = [\"cublas\"]\n");
    for (version, can) in
        [("12.7", false), ("10.2", false), (">=13,<12", false), ("13.9", true), (">=14", true)]
    {
        assert_eq!(
            run_in(&machine, "/app", &format!("pin {version}")).stderr.starts_with("note"),
            can,
            "{version}"
        );
    }
    assert_says(run_in(&machine, "/", "install 12.7").stderr, "CUDA 12.7 cannot be installed");
}

#[test]
fn a_shell_that_follows_one_project_does_not_write_it_from_elsewhere() {
    let machine = three_toolkits("cuda = 12.1").file("/other/cudascout.toml", "");
    for (folder, command, expected_text) in [
        ("..", "pin 13", "error: this shell's CUDASCOUT_PROJECT names another project, in /app"),
        (
            "../other",
            "install",
            "error: this shell's CUDASCOUT_PROJECT names another project, in /app",
        ),
        ("../other", "home", "warning: this shell's CUDASCOUT_PROJECT names the project in /app"),
    ] {
        cudascout_testkit::write(
            machine.path("/app/script"),
            format!("cd {folder}; {CUDASCOUT} {command}"),
        );
        assert_says(run_in(&machine, "/app", "run -- /bin/sh script").stderr, expected_text);
    }
    assert_eq!(fs::read_to_string(machine.path("/app/cudascout.toml")).unwrap(), "cuda = 12.1");
}
