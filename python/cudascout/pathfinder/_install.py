"""Taking the place of `cuda.pathfinder` in one process."""

import copyreg
import os
import sys
from collections.abc import Iterator
from types import ModuleType

from cudascout.pathfinder import _optional_cuda_import, _types

_MISSES = ("DynamicLibNotFoundError", "DynamicLibNotAvailableError", "DynamicLibUnknownError")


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

    for name in _MISSES:
        miss = getattr(_types, name)
        # nvmath-python tells a miss by its module, which pickle must then not go by.
        miss.__module__ = "cuda.pathfinder"
        copyreg.pickle(miss, lambda error: (_unpickle, (type(error).__name__, error.args)))


def _unpickle(name: str, arguments: tuple[object, ...]) -> object:
    return getattr(_types, name)(*arguments)


class _NamespacePath:
    """Follows `sys.path`, so that a part of `cuda` that is installed later is found."""

    def __iter__(self) -> Iterator[str]:
        return (os.path.join(entry, "cuda") for entry in sys.path if isinstance(entry, str))
