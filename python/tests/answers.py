"""Print a pathfinder module's result for every name that NVIDIA's cuda-pathfinder knows."""

import ctypes
import importlib
import os
import sys

from cuda.pathfinder._dynamic_libs.lib_descriptor import LIB_DESCRIPTORS
from cuda.pathfinder._headers.header_descriptor import HEADER_DESCRIPTORS

pathfinder = importlib.import_module(sys.argv[1])
NAMES = {
    "load_nvidia_dynamic_lib": LIB_DESCRIPTORS,
    "locate_nvidia_header_directory": HEADER_DESCRIPTORS,
    "find_nvidia_header_directory": HEADER_DESCRIPTORS,
    "find_nvidia_binary_utility": pathfinder.SUPPORTED_BINARY_UTILITIES,
    "locate_static_lib": pathfinder.SUPPORTED_STATIC_LIBS,
    "find_static_lib": pathfinder.SUPPORTED_STATIC_LIBS,
    "locate_bitcode_lib": pathfinder.SUPPORTED_BITCODE_LIBS,
    "find_bitcode_lib": pathfinder.SUPPORTED_BITCODE_LIBS,
}


def answer(function, name):
    try:
        result = getattr(pathfinder, function)(name)
    except Exception as error:  # noqa: BLE001 - the exception is the answer
        return [kind.__name__ for kind in type(error).__mro__]
    fields = dict(getattr(result, "__dict__", {"value": result}))
    if "_handle_uint" in fields:
        # A handle's value differs between processes, so check that it belongs to `abs_path`.
        handle = ctypes.CDLL(result.abs_path, os.RTLD_NOLOAD)._handle
        fields["_handle_uint"] = result._handle_uint == handle
    return type(result).__name__, list(fields.items())


answers = {(f, name): answer(f, name) for f in NAMES for name in [*NAMES[f], "no-such-name"]}
print(answers | {("get_cuda_path_or_home", ""): pathfinder.get_cuda_path_or_home()})
