"""Each way to install gives a command and an API that work outside the checkout."""

import json
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
# Optimising would take minutes, and change nothing that is tested here.
ENV = os.environ | {"MATURIN_PEP517_ARGS": "--profile dev", "PYTHONPATH": ""}
ENV |= {"CARGO_PROFILE_DEV_DEBUG": "0", "CARGO_INCREMENTAL": "0"}


def output(*command, cwd):
    return subprocess.check_output(command, cwd=cwd, env=ENV, text=True).strip()


@pytest.fixture(scope="module", autouse=True)
def shared_build(tmp_path_factory):
    """A fresh Cargo target folder for each run: an sdist's old file times trigger no rebuild."""
    ENV["CARGO_TARGET_DIR"] = str(tmp_path_factory.mktemp("target"))
    yield
    shutil.rmtree(ENV["CARGO_TARGET_DIR"])


def wheel(_folder):
    return os.environ["WHEEL"]


def sdist(folder):
    output(sys.executable, "-m", "maturin", "sdist", "--out", folder, cwd=CHECKOUT)
    return next(folder.glob("*.tar.gz"))


def git_url(folder):
    names = output("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT)
    for name in names.splitlines():
        if (CHECKOUT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "A copy"]):
        output("git", *arguments, cwd=folder)
    return f"git+{folder.as_uri()}"


FROM_SOURCE = [pytest.param(source, marks=pytest.mark.repeats) for source in (sdist, git_url)]


@pytest.mark.parametrize("source", [wheel, *FROM_SOURCE])
def test_pip_installs_it(source, tmp_path):
    output(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    python, command = tmp_path / "venv/bin/python", tmp_path / "venv/bin/cudascout"
    requirements = [source(tmp_path / "source"), "nvidia-cuda-runtime==13.0.96"]
    output(python, "-m", "pip", "install", "--quiet", *requirements, cwd=tmp_path)

    (cudart,) = tmp_path.glob("venv/lib/*/site-packages/nvidia/cu13/lib/libcudart.so.13")
    assert output(command, "find", "lib", "cudart", cwd="/") == str(cudart)
    code = "import cudascout; print(cudascout.load('cudart').path)"
    assert output(python, "-c", code, cwd="/") == str(cudart)


@pytest.mark.full
def test_the_wheels_command_pins_installs_builds_and_bundles(tmp_path):
    output(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    output(tmp_path / "venv/bin/pip", "install", "--quiet", os.environ["WHEEL"], cwd=tmp_path)
    env = ENV | {"PATH": f"{tmp_path}/venv/bin:{ENV['PATH']}", "CUDASCOUT_DIR": f"{tmp_path}/data"}
    journey = CHECKOUT / "crates/cudascout-cli/tests/projects/journey.sh"
    assert subprocess.check_output(["sh", journey], cwd=tmp_path, env=env, text=True) == "13000"


def test_the_wheel_is_typed_for_every_python_and_brings_nothing_else():
    assert "-cp310-abi3-" in os.environ["WHEEL"]
    with zipfile.ZipFile(os.environ["WHEEL"]) as archive:
        names = archive.namelist()
        metadata = archive.read(next(name for name in names if name.endswith("/METADATA")))
    assert {"cudascout/py.typed", "cudascout/_native.pyi"} <= set(names)
    assert all(name.startswith(("cudascout/", "cudascout-")) for name in names)
    assert b"Requires-Dist" not in metadata


def test_an_isolated_build_sees_its_own_wheels_and_not_the_environments(real, tmp_path):
    requires = [f"cudascout @ {Path(os.environ['WHEEL']).as_uri()}", "setuptools"]
    requires += ["nvidia-cuda-runtime-cu12==12.9.79"]
    (tmp_path / "pyproject.toml").write_text(f"[build-system]\nrequires = {requires}\n")
    (tmp_path / "setup.py").write_text(
        "import cudascout, setuptools\n"
        "setuptools.setup(name='probe', version='%d.%d' % cudascout.select().cuda)\n"
    )
    output(real / "wheels-13/bin/python", "-m", "pip", "wheel", "--quiet", ".", cwd=tmp_path)
    assert [built.name for built in tmp_path.glob("*.whl")] == ["probe-12.9-py3-none-any.whl"]


def test_as_a_tool_it_checks_the_active_environment_and_in_a_project_its_own(real, tmp_path):
    uv, wheel, active = real / "uv/bin/uv", os.environ["WHEEL"], real / "wheels-12"
    env = ENV | {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    env |= {"UV_CACHE_DIR": str(tmp_path / "cache"), "VIRTUAL_ENV": str(active)}

    def call(*command):
        return subprocess.run(command, check=False, cwd=tmp_path, env=env, stdout=subprocess.PIPE)

    def checked(*command):
        return json.loads(call(*command, "doctor", "--quick", "--json").stdout)["python"]["prefix"]

    call(uv, "tool", "install", wheel).check_returncode()
    assert checked(tmp_path / "bin/cudascout") == str(active)
    assert checked(uv, "tool", "run", "--from", wheel, "cudascout") == str(active)

    own = tmp_path / "own"
    call(uv, "venv", own).check_returncode()
    call(uv, "pip", "install", "--python", own, wheel).check_returncode()
    assert checked(own / "bin/cudascout") == str(own)
    # This file is the only sign that pipx made an environment.
    (own / "pipx_metadata.json").write_text("{}")
    assert checked(own / "bin/cudascout") == str(active)

    del env["VIRTUAL_ENV"]
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "app"\nversion = "1"\n')
    assert checked(uv, "run", tmp_path / "bin/cudascout") == str(tmp_path / ".venv")
    assert checked(uv, "run", "--with", wheel, "cudascout") == str(tmp_path / ".venv")


def test_a_program_that_the_command_starts_has_the_default_signals(real, tmp_path):
    variables = {"CUDASCOUT_PYTHON": str(real / "wheels-13"), "CUDASCOUT_DIR": str(tmp_path)}
    command = [
        sys.executable,
        "-m",
        "cudascout",
        "run",
        "--",
        "grep",
        "SigIgn",
        "/proc/self/status",
    ]
    mask = subprocess.check_output(command, env=os.environ | variables, text=True).split()[1]
    assert not int(mask, 16) & (1 << signal.SIGXFSZ - 1 | 1 << signal.SIGPIPE - 1)
