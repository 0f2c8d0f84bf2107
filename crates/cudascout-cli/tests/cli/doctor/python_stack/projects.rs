//! Fixes in a uv, Poetry or pixi project use the project's own tool, so that a sync keeps them.

use cudascout_testkit::{Machine, assert_says, fleet};

use super::with_torch;
use crate::doctor::finding;
use crate::run;

/// Returns a machine whose active environment has CuPy for CUDA 13, which a V100 cannot run.
fn with_cupy(prefix: &str) -> Machine {
    let site = Machine::site(prefix);
    let machine =
        fleet::RTX_4090.install_on(Machine::linux()).venv(prefix).var("VIRTUAL_ENV", prefix);
    machine
        .wheel(&site, "cupy_cuda13x-14.3.0", "cupy", "core.so")
        .lib(&format!("{site}/cupy/core.so"), &["libnvrtc.so.13"])
}

fn fix_for_v100(machine: &Machine) -> String {
    finding(&run(machine, "doctor --quick --json --gpu V100"), "gpu-unsupported").1
}

#[test]
fn each_tool_removes_a_package_from_the_section_that_names_it() {
    let add = "'cupy-cuda12x[ctk]'";
    for (machine, fix) in [
        (
            with_cupy("/p/.venv")
                .files("/p", "uv.lock")
                .file("/p/pyproject.toml", "[dependency-groups]\ngpu = ['CuPy_cuda13x>=14']"),
            format!(
                "uv remove --project /p --group gpu --no-sync cupy-cuda13x && uv pip uninstall --python /p/.venv cupy-cuda13x && uv add --project /p --group gpu {add}"
            ),
        ),
        (
            with_cupy("/p/.venv")
                .files("/p", "poetry.lock")
                .file("/p/pyproject.toml", "[tool.poetry.dependencies]\ncupy-cuda13x = '*'"),
            format!(
                "poetry -C /p remove cupy-cuda13x && /p/.venv/bin/python3 -m pip uninstall -y cupy-cuda13x && poetry -C /p add {add}"
            ),
        ),
        (
            with_cupy("/p/.pixi/envs/gpu")
                .folder("/p/.pixi/envs/gpu/conda-meta")
                .file("/p/pixi.toml", "[feature.gpu.pypi-dependencies]\ncupy-cuda13x = '*'"),
            format!(
                "pixi remove --manifest-path /p --pypi --feature gpu cupy-cuda13x && pixi add --manifest-path /p --pypi --feature gpu {add}"
            ),
        ),
    ] {
        assert_eq!(fix_for_v100(&machine), fix);
    }
}

#[test]
fn only_what_a_sync_would_bring_back_is_removed_from_the_project() {
    let with_manifest =
        |text: &str| with_cupy("/p/.venv").files("/p", "uv.lock").file("/p/pyproject.toml", text);
    for manifest in [
        "[project]\ndependencies = [\"cupy-cuda13x; sys_platform == 'win32'\"]",
        "[project.optional-dependencies]\ncu12 = ['cupy-cuda12x']\ncu13 = ['cupy-cuda13x']",
    ] {
        assert!(
            fix_for_v100(&with_manifest(manifest)).starts_with("uv pip uninstall"),
            "{manifest}"
        );
    }
    let lock = "[manifest]\nmembers = ['gpu']\n[[package]]\nname = 'gpu'\nsource = { editable = 'libs/gpu' }";
    let workspace = with_manifest("")
        .file("/p/uv.lock", lock)
        .file("/p/libs/gpu/pyproject.toml", "[project]\ndependencies = ['cupy-cuda13x']");
    assert_says(
        fix_for_v100(&workspace),
        "uv remove --project /p --package gpu --no-sync cupy-cuda13x",
    );
}

#[test]
fn a_wheel_from_a_file_is_not_replaced_from_the_index() {
    let site = Machine::site("/venv");
    let machine = with_cupy("/venv").without(&format!("{site}/cupy/core.so"));
    let fix = |machine: &Machine| {
        finding(&run(machine, "doctor --quick --json"), "wheel-files-missing").1
    };
    assert_says(fix(&machine), "--force-reinstall");
    let origin = r#"{"url": "file:///cupy.whl", "archive_info": {}}"#;
    assert_says(
        fix(&machine.file(&format!("{site}/cupy_cuda13x-14.3.0.dist-info/direct_url.json"), origin)),
        "# install cupy-cuda13x again",
    );
}

#[test]
fn pytorchs_index_is_written_into_the_project() {
    let url = "https://download.pytorch.org/whl/cu126";
    for (lock, expected_text) in [
        ("uv.lock", format!("uv add --project /p --index pytorch-cu126={url} 'torch<2.15'")),
        (
            "poetry.lock",
            format!(
                "poetry -C /p source add --priority=explicit pytorch-cu126 {url} && poetry -C /p add --source pytorch-cu126 'torch<2.15'"
            ),
        ),
    ] {
        let machine =
            Machine::linux().venv("/p/.venv").var("VIRTUAL_ENV", "/p/.venv").files("/p", lock);
        assert_says(fix_for_v100(&with_torch(machine, &Machine::site("/p/.venv"))), &expected_text);
    }
}

#[test]
fn a_fix_that_fails_halfway_leaves_the_projects_files_as_they_were() {
    const MANIFEST: &str = "[project]\ndependencies = ['cupy-cuda13x']\n";
    let machine = with_cupy("/p/.venv")
        .files("/p", "uv.lock")
        .file("/p/pyproject.toml", MANIFEST)
        .var("PATH", "/tools");
    let uv = format!(
        "case $1 in remove) : > '{}';; add) exit 1;; esac",
        machine.path("/p/pyproject.toml").display()
    );
    let machine = machine.script("/tools/uv", &uv);
    assert_says(
        run(&machine, "doctor --quick --fix --yes --gpu V100").stderr,
        "the project's manifest and lock file were restored",
    );
    assert_eq!(std::fs::read_to_string(machine.path("/p/pyproject.toml")).unwrap(), MANIFEST);
}

mod pip {
    use cudascout_testkit::Run;
    use cudascout_testkit::fixtures::UV;

    use crate::doctor::codes;
    use crate::support::Workbench;

    #[test]
    #[ignore = "fetches wheels"]
    fn in_a_uv_project_a_fix_survives_a_sync() {
        let bench = Workbench::new(&[]);
        let ask = |script: &str, arguments: &str| {
            let script = format!("PATH={}/bin:$PATH; cd app; {script}", UV.prefix().display());
            Run::of(bench.pasted(&script, arguments).env("VIRTUAL_ENV", bench.path("app/.venv")))
        };
        std::fs::create_dir(bench.path("app")).unwrap();
        let both = "uv init --bare; uv add nvidia-nvtx-cu12==12.1.105; uv add --dev nvidia-nvtx-cu11==11.8.86";
        assert!(codes(&ask(both, "doctor --quick --json")).contains("wheel-overlap"));
        ask("true", "doctor --quick --fix --yes");
        let again = ask(
            "uv sync --locked; test $(grep -c nvtx pyproject.toml) = 1",
            "doctor --quick --json",
        );
        assert_eq!(codes(&again), "warning driver-missing", "{again:?}");
    }
}
