//! Follows each guide: writes its files, runs its commands in one shell, and compares their output.

use std::path::Path;

use cudascout_testkit::fixtures::{self, BUILD_TOOLS, Fixture, UV};
use cudascout_testkit::{Run, workspace, write};

use crate::CUDASCOUT;
use crate::support::Workbench;

/// The shell prints this, and the status, after each command.
const END: &str = "<end of command>";

/// `setup` runs first. `sysroot` is the machine that `cudascout` sees.
fn follow(guide: &str, fixtures: &[&'static Fixture], sysroot: &Path, setup: &str) -> Workbench {
    let bench = Workbench::new(fixtures);
    let page = std::fs::read_to_string(workspace().join("docs/guides").join(guide)).unwrap();
    let mut steps = Vec::new();
    for (language, block) in
        page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
    {
        if language == "console" {
            steps.extend(
                block[2..].split("\n$ ").map(|step| step.split_once('\n').unwrap_or((step, ""))),
            );
        } else if let Some(name) = block.strip_prefix("# ").or(block.strip_prefix("// ")) {
            write(bench.path("app").join(name.lines().next().unwrap()), block);
        }
    }
    write(
        bench.path("bin/cudascout"),
        format!("#!/bin/sh\nexec {CUDASCOUT} --sysroot {sysroot:?} \"$@\""),
    );
    let commands: String =
        steps.iter().map(|(command, _)| format!("{command} 2>&1; echo \"{END}$?\"\n")).collect();
    let script = format!(
        "chmod +x bin/cudascout; ln -s {:?} cudascout; mkdir -p app; PATH=$PWD/bin:{}/bin:{}/bin:$PATH; cd app; {setup}\n{commands}",
        workspace(),
        BUILD_TOOLS.prefix().display(),
        UV.prefix().display()
    );
    let mut shell = bench.command("bash");
    shell
        .env("CUDASCOUT_DIR", bench.path(".local/share/cudascout"))
        .env("CARGO_TARGET_DIR", crate::compile::cargo::shared_target());
    let printed =
        Run::ok(shell.args(["-c", &script])).replace(bench.path("").to_str().unwrap(), "/home/me/");

    let mut rest = &*printed;
    for (command, shown) in steps {
        let (output, after) = rest.split_once(END).unwrap();
        let status;
        (status, rest) = after.split_once('\n').unwrap_or((after, ""));
        let shows_failure = shown.lines().any(|line| line.starts_with("error"));
        assert!(
            shows(shown, output) && shows_failure == (status != "0"),
            "{command} in:\n{printed}"
        );
    }
    bench
}

/// Whether each line that is shown was printed, in order. A `…` stands for anything.
fn shows(shown: &str, output: &str) -> bool {
    let mut lines = output.lines();
    shown.lines().filter(|line| *line != "…").all(|shown| {
        let fits = |line: &str| {
            let skip = |rest, piece| str::split_once(rest, piece).map(|(_, rest)| rest);
            shown.split('…').try_fold(line, skip).is_some()
        };
        lines.any(fits)
    })
}

mod pip {
    use fixtures::WHEELS_13;

    use super::*;

    #[test]
    #[ignore = "fetches wheels"]
    fn rust_kernels() {
        follow("rust-kernels.md", &[&WHEELS_13], &fixtures::empty(), "");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn fast_builds() {
        follow("fast-builds.md", &[&WHEELS_13], &fixtures::empty(), "");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn team_cache() {
        follow("team-cache.md", &[&WHEELS_13], &fixtures::empty(), "");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn shipping() {
        let tools = ["auditwheel", "patchelf"]
            .map(|name| fixtures::WHEEL_TOOLS.prefix().join("bin").join(name));
        let setup = format!("ln -s {:?} {:?} ../bin", tools[0], tools[1]);
        follow("shipping.md", &[&WHEELS_13], &fixtures::empty(), &setup);
    }
}

mod full {
    use super::*;

    #[test]
    #[ignore = "installs a toolkit"]
    fn needs_nvcc() {
        let bench = follow("needs-nvcc.md", &[], &fixtures::empty(), "");
        // Its runtime comes from conda-forge, whose packages install no licence.
        let mut bundle = bench.cudascout("bundle app/app -o out");
        Run::ok(bundle.env("CUDASCOUT_DIR", bench.path(".local/share/cudascout")));
        assert!(bench.path("out/licenses/cudart").exists());
    }

    #[test]
    #[ignore = "installs a toolkit"]
    fn pinning() {
        follow("pinning.md", &[], &fixtures::empty(), "");
    }

    #[test]
    #[ignore = "installs a toolkit"]
    fn images() {
        follow("images.md", &[], &fixtures::empty(), "");
    }

    #[test]
    #[ignore = "fetches a Python stack"]
    fn python_gpu() {
        let machine =
            crate::doctor::fleet::with_whole_api(cudascout_testkit::fleet::RTX_4090.machine());
        let setup = "export UV_CACHE_DIR=$PWD/../uv LD_LIBRARY_PATH=/lib/x86_64-linux-gnu; \
                     uv venv -q; . .venv/bin/activate; uv pip install -q ctranslate2==4.9.4";
        follow("python-gpu.md", &[], machine.root(), setup);
    }
}
