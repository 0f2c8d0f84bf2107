//! The docs' examples and the published packages, used as a newcomer uses them.

use std::fs;

use cudascout_testkit::fixtures::{ACTIONLINT, WHEELS_13};
use cudascout_testkit::{Run, assert_says, files_below, online_command, workspace, write};

use crate::compile::cargo::Package;
use crate::support::Workbench;

const KERNEL: &str = "__global__ void kernel() {}";

/// The fenced blocks of one language, in the README and then in each page of the docs. The guides
/// have a test of their own.
pub fn examples(language: &str) -> Vec<String> {
    let pages =
        [workspace().join("README.md")].into_iter().chain(files_below(&workspace().join("docs")));
    let pages = pages.filter(|page| page.extension().unwrap() == "md");
    let pages = pages.filter(|page| !page.parent().unwrap().ends_with("guides"));
    let text: String = pages.map(|page| fs::read_to_string(page).unwrap()).collect();
    let blocks = text.split("```").skip(1).step_by(2);
    blocks
        .filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned()))
        .collect()
}

/// Installs the command, builds a crate with a kernel, and runs both, outside the checkout.
fn use_both(bench: &Workbench, install: &[&str], dependency: &str, config: &str) {
    write(bench.path(".cargo/config.toml"), config);
    write(
        bench.path("app/Cargo.toml"),
        format!(
            "[package]\nname = \"app\"\nedition = \"2024\"\n[build-dependencies]\ncudascout-build = {dependency}"
        ),
    );
    write(
        bench.path("app/build.rs"),
        "fn main() { cudascout_build::Kernels::new().file(\"k.cu\").ptx().unwrap(); }",
    );
    write(
        bench.path("app/src/main.rs"),
        "include!(concat!(env!(\"OUT_DIR\"), \"/ptx.rs\")); fn main() { print!(\"{K}\") }",
    );
    write(bench.path("app/k.cu"), KERNEL);
    let cargo = || {
        let mut cargo = bench.command(env!("CARGO"));
        cargo.env("CARGO_TARGET_DIR", bench.path("target")).env("CARGO_PROFILE_DEV_DEBUG", "0");
        cargo
    };
    Run::ok(cargo().args(["install", "--debug", "--root", "."]).args(install));
    let mut installed = bench.command(bench.path("bin/cudascout").to_str().unwrap());
    assert_says(Run::ok(installed.args(["load", "nvrtc"])), "libnvrtc.so.13");
    std::fs::create_dir(bench.path("project")).unwrap();
    let mut journey = online_command("sh");
    journey.args(["-c", "PATH=$0:$PATH sh ../journey.sh"]).arg(bench.path("bin"));
    journey.current_dir(bench.path("project")).env("CUDASCOUT_DIR", bench.path("data"));
    assert_eq!(Run::ok(&mut journey), "13000");
    assert_says(Run::ok(cargo().arg("run").current_dir(bench.path("app"))), ".entry _Z6kernelv");
}

#[test]
fn the_install_script_replaces_the_program_only_with_one_that_has_the_checksum_and_starts() {
    let bench = Workbench::new(&[]);
    let shell = |script: &str| Run::of(bench.command("sh").args(["-ec", script]));
    let archive = format!("cudascout-{}-unknown-linux-gnu.tar.gz", std::env::consts::ARCH);
    let pack = |program: &str| {
        write(bench.path("cudascout"), format!("#!/bin/sh\n{program}"));
        write(bench.path("man/cudascout.1"), "");
        shell(&format!("chmod +x cudascout; tar czf {archive} cudascout man; sha256sum {archive}"))
            .stdout
    };
    let install = |checksums: &str| {
        let script = fs::read_to_string(workspace().join("xtask/src/dist/install.sh")).unwrap();
        write(
            bench.path("install.sh"),
            script.replace("@URL@", "").replace("@CHECKSUMS@", checksums),
        );
        shell("CUDASCOUT_PREFIX='my prefix' sh install.sh")
    };

    let first = pack("echo first");
    assert_says(install(&first).stdout, "installed first in my prefix/bin");
    pack("echo tampered");
    assert_says(install(&first).stderr, "does not have the checksum of this release");
    assert_says(install(&pack("exit 127")).stderr, "does not start here");
    assert_says(install("").stderr, "has no program for Linux");
    assert_eq!(shell("'my prefix/bin/cudascout'").stdout, "first\n");
    assert_eq!(
        crate::bundle::names_below(&bench.path("my prefix")),
        "bin/cudascout share/man/man1/cudascout.1"
    );
}

mod pip {
    use super::*;

    #[test]
    #[ignore = "fetches wheels"]
    fn the_docs_rust_builds_and_runs() {
        let [library, script] = &examples("rust")[..] else { panic!("an example has no test") };
        let main = format!("fn main() -> cudascout::Result<()> {{ {library} Ok(()) }}");
        let package = Package::new("documented", &[&WHEELS_13], "", &main);
        let manifest = fs::read_to_string(package.bench.path("Cargo.toml")).unwrap();
        let engine = workspace().join("crates/cudascout");
        write(
            package.bench.path("Cargo.toml"),
            format!("{manifest}[dependencies]\ncudascout = {{ path = {engine:?} }}"),
        );
        write(package.bench.path("build.rs"), script);
        write(package.bench.path("kernels/k.cu"), KERNEL);
        Run::ok(package.cargo("run").env("CUDASCOUT_ARCH", "sm_80"));
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn the_docs_commands_succeed() {
        let bench = Workbench::new(&[&WHEELS_13]);
        write(bench.path("kernel.cu"), KERNEL);
        write(bench.path("kernels/k.cu"), KERNEL);
        write(
            bench.path("CMakeLists.txt"),
            "cmake_minimum_required(VERSION 3.24)\nproject(app CUDA)",
        );
        fs::copy("/bin/true", bench.path("program")).unwrap();
        let tools = cudascout_testkit::fixtures::BUILD_TOOLS.prefix().join("bin");

        let blocks = examples("sh").concat();
        let lines =
            blocks.lines().filter(|line| line.contains("cudascout ") && !line.starts_with("cargo"));
        // Those of another shell, and those that download gigabytes, have tests of their own.
        let lines: Vec<_> =
            lines.filter(|line| !line.contains("| source") && !line.contains("install ")).collect();
        assert!(lines.len() >= 10, "{lines:?}");
        for line in lines {
            let script = format!("PATH=$PATH:{}; GITHUB_ENV=github; {line}", tools.display());
            Run::ok(&mut bench.pasted(&script, "--version"));
        }
    }
}

mod full {
    use super::*;

    #[test]
    #[ignore = "fetches actionlint"]
    fn the_workflows_and_the_action_pass_actionlint() {
        let mut actionlint = online_command(ACTIONLINT.prefix().join("bin/actionlint"));
        // It checks `action.yml` as the workflow uses it.
        Run::ok(
            actionlint
                .current_dir(workspace())
                .args([".github/workflows/ci.yml", ".github/workflows/release.yml"]),
        );
        Run::ok(online_command("shellcheck").current_dir(workspace()).args([
            "action/setup.sh",
            "xtask/src/dist/install.sh",
            "crates/cudascout-install/src/gcc.sh",
        ]));
    }

    mod repeats {
        use super::*;

        #[test]
        #[ignore = "builds everything anew"]
        fn the_packages_can_be_published_and_work_on_their_own() {
            let bench = Workbench::new(&[&WHEELS_13]);
            let cargo = |arguments: &str| {
                let mut cargo = online_command(env!("CARGO"));
                cargo.args(arguments.split(' ')).args([
                    "--workspace",
                    "--allow-dirty",
                    "--no-verify",
                ]);
                Run::ok(
                    cargo.current_dir(workspace()).env("CARGO_TARGET_DIR", bench.path("packed")),
                )
            };
            cargo("publish --dry-run");
            cargo(
                "package --exclude xtask --exclude cudascout-testkit --exclude cudascout-fuzz --exclude cudascout-python",
            );

            let (version, mut patches) =
                (env!("CARGO_PKG_VERSION"), "[patch.crates-io]\n".to_owned());
            for file in files_below(&bench.path("packed/package")) {
                let file_name = file.file_name().unwrap().to_str().unwrap();
                let Some(name) = file_name.strip_suffix(&format!("-{version}.crate")) else {
                    continue;
                };
                if patches.contains(&format!("\n{name} =")) {
                    continue;
                }
                Run::ok(
                    bench
                        .command("tar")
                        .args(["xf", &format!("packed/package/{name}-{version}.crate")]),
                );
                for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
                    assert!(
                        bench.path(&format!("{name}-{version}/{file}")).is_file(),
                        "{name}: {file}"
                    );
                }
                patches += &format!("{name} = {{ path = \"{name}-{version}\" }}\n");
            }
            use_both(
                &bench,
                &["--path", &format!("cudascout-cli-{version}")],
                &format!("{version:?}"),
                &patches,
            );
        }
    }
}

mod repeats {
    use super::*;

    #[test]
    #[ignore = "builds everything anew"]
    fn a_git_url_serves_too() {
        let bench = Workbench::new(&[&WHEELS_13]);
        // What is in the working tree, whether or not it is committed.
        let commit = "git init -q repository; cd repository; git --work-tree=\"$0\" add --all; \
                      git -c user.name=test -c user.email=test@example.invalid commit -qm 'A copy'";
        Run::ok(bench.command("sh").args(["-ec", commit]).arg(workspace()));
        let url = format!("file://{}", bench.path("repository").display());
        use_both(
            &bench,
            &["--locked", "--git", &url, "cudascout-cli"],
            &format!("{{ git = {url:?} }}"),
            "",
        );
    }
}
