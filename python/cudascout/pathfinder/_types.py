"""cuda-pathfinder's results and exceptions."""

import os


class DynamicLibNotFoundError(RuntimeError):
    """A shared library, or one that it needs, is not installed."""


class DynamicLibNotAvailableError(DynamicLibNotFoundError):
    """The library is not made for this operating system."""


class DynamicLibUnknownError(DynamicLibNotFoundError):
    """The requested name is not that of any known library."""


class StaticLibNotFoundError(RuntimeError):
    """A static library is not installed."""


class BitcodeLibNotFoundError(RuntimeError):
    """A bitcode library is not installed."""


class UnsupportedArchError(RuntimeError):
    """Defined for code that catches it, but never raised.

    cuda-pathfinder raises it on platforms for which cudascout has no wheel.
    """

    def __init__(self, platform_tag: str) -> None:
        super().__init__(f"CUDA does not run on {platform_tag}")
        self.platform_tag = platform_tag


class UnsupportedBinaryError(Exception):
    """The requested name is not that of any known program."""

    def __init__(self, utility: str) -> None:
        super().__init__(utility)
        self.utility = utility

    def __str__(self) -> str:
        return f"unknown tool `{self.utility}`"


class _Record:
    """A base class that compares and prints by its fields, like a dataclass.

    Importing `dataclasses` would take as long as ten searches.
    """

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


class LoadedDL(_Record):
    """A loaded library. Its handle must not be closed."""

    __match_args__ = ("abs_path", "was_already_loaded_from_elsewhere", "_handle_uint", "found_via")

    def __init__(
        self,
        abs_path: str | None,
        was_already_loaded_from_elsewhere: bool,
        _handle_uint: int,
        found_via: str,
    ) -> None:
        self.abs_path = abs_path
        self.was_already_loaded_from_elsewhere = was_already_loaded_from_elsewhere
        self._handle_uint = _handle_uint
        self.found_via = found_via


class LocatedHeaderDir(_Record):
    """An include folder, and how it was found."""

    __match_args__ = ("abs_path", "found_via")

    def __init__(self, abs_path: str | None, found_via: str) -> None:
        self.abs_path = os.path.realpath(abs_path) if abs_path else None
        self.found_via = found_via


class _LocatedFile(_Record):
    __match_args__ = ("name", "abs_path", "filename", "found_via")
    name: str
    abs_path: str
    filename: str
    found_via: str

    def __init__(self, name: str, abs_path: str, filename: str, found_via: str) -> None:
        vars(self).update(name=name, abs_path=abs_path, filename=filename, found_via=found_via)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is frozen")

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))


class LocatedStaticLib(_LocatedFile):
    """The location of a static library, and how it was found."""


class LocatedBitcodeLib(_LocatedFile):
    """The location of a bitcode library, and how it was found."""
