"""Print `kind name path` for everything that cuda-pathfinder finds, of every name it knows."""

from cuda import pathfinder
from cuda.pathfinder._dynamic_libs.lib_descriptor import LIB_DESCRIPTORS
from cuda.pathfinder._headers.header_descriptor import HEADER_DESCRIPTORS

KINDS = [
    ("lib", LIB_DESCRIPTORS, lambda name: pathfinder.load_nvidia_dynamic_lib(name).abs_path),
    ("header", HEADER_DESCRIPTORS, pathfinder.find_nvidia_header_directory),
    ("tool", pathfinder.SUPPORTED_BINARY_UTILITIES, pathfinder.find_nvidia_binary_utility),
    ("static", pathfinder.SUPPORTED_STATIC_LIBS, pathfinder.find_static_lib),
    ("bitcode", pathfinder.SUPPORTED_BITCODE_LIBS, pathfinder.find_bitcode_lib),
]
MISSES = (
    pathfinder.DynamicLibNotFoundError,
    pathfinder.StaticLibNotFoundError,
    pathfinder.BitcodeLibNotFoundError,
)

for kind, names, find in KINDS:
    for name in names:
        try:
            path = find(name)
        except MISSES:
            path = None
        print(kind, name, path or "-")
