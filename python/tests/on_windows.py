"""The package on Windows, with the wheels of CUDA 13.0. It runs under Wine, without pytest."""

import ctypes
import json
import subprocess
import sys
from pathlib import Path

import cudascout
from cudascout import pathfinder

assert sys.platform == "win32"

toolkit = cudascout.select(need=["cudart", "nvrtc"])
assert toolkit.cuda == (13, 0), toolkit.cuda
assert Path(toolkit.find("header", "nvrtc").path, "nvrtc.h").is_file()

nvrtc, program = toolkit.load("nvrtc").cdll(), ctypes.c_void_p()
source = b"__global__ void k(float *x) { *x = sinf(*x); }"
assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"k.cu", 0, None, None) == 0
assert nvrtc.nvrtcCompileProgram(program, 0, None) == 0

assert pathfinder.load_nvidia_dynamic_lib("cudart").abs_path.endswith("cudart64_13.dll")

# `doctor` starts cudascout again in a subprocess to query NVRTC.
command = [sys.executable, "-m", "cudascout", "doctor", "--json"]
checked = subprocess.run(command, check=False, capture_output=True, stdin=subprocess.DEVNULL)
assert any("NVRTC compiles" in line for line in json.loads(checked.stdout)["proved"]), checked

print("the Python package works on Windows")
