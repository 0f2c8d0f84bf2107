"""Runs the pip that Python bundles for new venvs. `python.rs` runs this script.

Debian's Python may have no other pip.
"""

import runpy
import sys
import sysconfig
from pathlib import Path

folder = sysconfig.get_config_var("WHEEL_PKG_DIR")
bundled = Path(folder) if folder else Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled")
sys.path.extend(str(wheel) for wheel in bundled.glob("pip-*.whl"))
runpy.run_module("pip", run_name="__main__", alter_sys=True)
