"""`cargo xtask test` builds the wheel, fetches the real packages, and then runs these tests."""

import ast
import os
import subprocess
import textwrap
from pathlib import Path

import cudascout
import pytest


@pytest.fixture(scope="session")
def real():
    """The folder of the real CUDA installations that `cargo xtask test` downloaded."""
    return Path(os.environ["CUDASCOUT_FIXTURES"])


@pytest.fixture
def run(real, tmp_path):
    """Runs code in a new, unactivated interpreter of an environment, and evaluates its output."""

    def run(environment, code, *arguments, **variables):
        env = {
            "PATH": "/usr/bin:/bin",
            "PYTHONPATH": Path(cudascout.__file__).parents[1],
            "CUDASCOUT_DIR": tmp_path / "data",
        }
        command = [real / environment / "bin/python", "-c", textwrap.dedent(code), *arguments]
        env |= variables
        printed = subprocess.check_output(command, env=env, cwd=tmp_path, text=True, timeout=120)
        return ast.literal_eval(printed)

    return run
