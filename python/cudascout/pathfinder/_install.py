"""Registering `cudascout.pathfinder` as `cuda.pathfinder` in the current process."""

import copyreg
import os
import sys
from collections.abc import Iterator
from types import ModuleType

from cudascout.pathfinder import _optional_cuda_import, _types

_NOT_FOUND_ERRORS = (
    "DynamicLibNotFoundError",
    "DynamicLibNotAvailableError",
    "DynamicLibUnknownError",
)


def stand_in(module: ModuleType) -> None:
    if sys.modules.setdefault("cuda.pathfinder", module) is not module:
        raise RuntimeError(
            "cuda.pathfinder is imported already: call install() before importing what uses it"
        )
    sys.modules["cuda.pathfinder._optional_cuda_import"] = _optional_cuda_import
    try:
        parent = __import__("cuda")
    except ModuleNotFoundError:
        parent = sys.modules["cuda"] = ModuleType("cuda")
        vars(parent)["__path__"] = _NamespacePath()
    vars(parent)["pathfinder"] = module

    for name in _NOT_FOUND_ERRORS:
        error_class = getattr(_types, name)
        # nvmath-python recognises these exceptions by their `__module__`. pickle would then look
        # for them in NVIDIA's package, so it is told how to rebuild them.
        error_class.__module__ = "cuda.pathfinder"
        copyreg.pickle(error_class, lambda error: (_unpickle, (type(error).__name__, error.args)))


def _unpickle(name: str, arguments: tuple[object, ...]) -> object:
    return getattr(_types, name)(*arguments)


class _NamespacePath:
    """A `__path__` for `cuda` that follows `sys.path`, to find subpackages installed later."""

    def __iter__(self) -> Iterator[str]:
        return (os.path.join(entry, "cuda") for entry in sys.path if isinstance(entry, str))
