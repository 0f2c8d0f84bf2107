"""The API of NVIDIA's cuda-pathfinder 1.10, implemented with cudascout.

Import it in place of `cuda.pathfinder`, or call `install()` to make other packages use it too.
"""

import sys

from cudascout import Error, InvalidInputError, NotFoundError, _native
from cudascout.pathfinder._types import (
    BitcodeLibNotFoundError,
    DynamicLibNotAvailableError,
    DynamicLibNotFoundError,
    DynamicLibUnknownError,
    LoadedDL,
    LocatedBitcodeLib,
    LocatedHeaderDir,
    LocatedStaticLib,
    StaticLibNotFoundError,
    UnsupportedArchError,
    UnsupportedBinaryError,
)

__all__ = [
    "SUPPORTED_BINARY_UTILITIES",
    "SUPPORTED_BITCODE_LIBS",
    "SUPPORTED_HEADERS_CTK",
    "SUPPORTED_NVIDIA_LIBNAMES",
    "SUPPORTED_STATIC_LIBS",
    "BitcodeLibNotFoundError",
    "DynamicLibNotAvailableError",
    "DynamicLibNotFoundError",
    "DynamicLibUnknownError",
    "LoadedDL",
    "LocatedBitcodeLib",
    "LocatedHeaderDir",
    "LocatedStaticLib",
    "StaticLibNotFoundError",
    "UnsupportedArchError",
    "find_bitcode_lib",
    "find_nvidia_binary_utility",
    "find_nvidia_header_directory",
    "find_static_lib",
    "get_cuda_path_or_home",
    "install",
    "load_nvidia_dynamic_lib",
    "locate_bitcode_lib",
    "locate_nvidia_header_directory",
    "locate_static_lib",
]

__version__ = "1.10.2"
"""The release of cuda-pathfinder whose API this is."""

SUPPORTED_HEADERS_CTK = dict(_native.pathfinder_names("header"))
SUPPORTED_NVIDIA_LIBNAMES = tuple(dict(_native.pathfinder_names("lib")))
SUPPORTED_BINARY_UTILITIES = tuple(dict(_native.pathfinder_names("tool")))
SUPPORTED_STATIC_LIBS = tuple(dict(_native.pathfinder_names("static")))
SUPPORTED_BITCODE_LIBS = tuple(dict(_native.pathfinder_names("bitcode")))

_loaded: dict[str, LoadedDL] = {}


def load_nvidia_dynamic_lib(libname: str) -> LoadedDL:
    """Load a library and its dependencies. Each call for one name returns the same object."""
    if libname in _loaded:
        return _loaded[libname]
    try:
        exists_here = _native.exists_here("lib", libname)
    except InvalidInputError as error:
        raise DynamicLibUnknownError(str(error)) from error
    if not exists_here:
        raise DynamicLibNotAvailableError(f"{libname} is not made for this operating system")
    try:
        libraries = _native.load_for_pathfinder(libname)
    except NotFoundError as error:
        raise DynamicLibNotFoundError(str(error)) from error
    except Error as error:
        raise RuntimeError(str(error)) from error
    for name, path, handle, via in libraries:
        loaded = LoadedDL(path, via == "was-already-loaded-from-elsewhere", handle, via)
        loaded = _loaded.setdefault(name, loaded)
    return loaded


def locate_nvidia_header_directory(libname: str) -> LocatedHeaderDir | None:
    """Return a library's include folder and how it was found, or `None` if it is not found."""
    try:
        path, _, via = _native.locate_for_pathfinder("header", libname)
    except NotFoundError:
        return None
    except InvalidInputError as error:
        raise RuntimeError(str(error)) from error
    return LocatedHeaderDir(path, via)


def find_nvidia_header_directory(libname: str) -> str | None:
    """Return a library's include folder, or `None` if it is not found."""
    located = locate_nvidia_header_directory(libname)
    return located.abs_path if located else None


# cuda-pathfinder 1.10 exports this private name too, so packages that use it may import it.
_find_nvidia_header_directory = find_nvidia_header_directory


def find_nvidia_binary_utility(utility_name: str) -> str | None:
    """Return the path of a program such as nvcc, or `None` if it is not found."""
    try:
        _native.exists_here("tool", utility_name)
    except InvalidInputError as error:
        raise UnsupportedBinaryError(utility_name) from error
    try:
        return _native.locate_for_pathfinder("tool", utility_name)[0]
    except NotFoundError:
        return None


def locate_static_lib(name: str) -> LocatedStaticLib:
    """Return the location of a static library, and how it was found."""
    return LocatedStaticLib(name, *_locate("static", name, StaticLibNotFoundError))


def find_static_lib(name: str) -> str:
    """Return the path of a static library."""
    return locate_static_lib(name).abs_path


def locate_bitcode_lib(name: str) -> LocatedBitcodeLib:
    """Return the location of a bitcode library, and how it was found."""
    return LocatedBitcodeLib(name, *_locate("bitcode", name, BitcodeLibNotFoundError))


def find_bitcode_lib(name: str) -> str:
    """Return the path of a bitcode library."""
    return locate_bitcode_lib(name).abs_path


def _locate(
    kind: "_native._Kind", name: str, not_found: type[RuntimeError]
) -> tuple[str, str, str]:
    try:
        if not _native.exists_here(kind, name):
            raise ValueError(f"{name} is not made for this operating system")
        return _native.locate_for_pathfinder(kind, name)
    except InvalidInputError as error:
        raise ValueError(str(error)) from error
    except NotFoundError as error:
        raise not_found(str(error)) from error


def get_cuda_path_or_home() -> str | None:
    """Return `CUDA_PATH`, or else `CUDA_HOME`. Warn if the two name different folders."""
    path, warning = _native.cuda_path_or_home()
    if warning:
        import warnings

        warnings.warn(warning, stacklevel=2)
    return path


def install() -> None:
    """Make `import cuda.pathfinder` return this module, in this process. No file is changed.

    Call it before importing a package that uses cuda-pathfinder.
    """
    from cudascout.pathfinder._install import stand_in

    stand_in(sys.modules[__name__])
