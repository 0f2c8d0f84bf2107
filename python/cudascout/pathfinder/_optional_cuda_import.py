"""A private module of cuda-pathfinder, without which `cuda.core` cannot be imported."""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType

from cudascout.pathfinder._types import DynamicLibNotFoundError


def _optional_cuda_import(
    fully_qualified_modname: str, *, probe_function: Callable[[ModuleType], object] | None = None
) -> ModuleType | None:
    """Import a module. Return `None` if it is not installed, or if the probe finds no library."""
    try:
        module = import_module(fully_qualified_modname)
    except ModuleNotFoundError as missing:
        if missing.name == fully_qualified_modname:
            return None
        raise
    try:
        if probe_function:
            probe_function(module)
    except DynamicLibNotFoundError:
        return None
    return module
