"""Find the CUDA on this machine, pick parts that belong together, and load them.

    toolkit = cudascout.select(cuda=">=12.4", need="cublas")
    include = toolkit.find("header", "cublas").path
    nvrtc = toolkit.load("nvrtc").cdll()

Importing this package runs no search and imports no other package, since either would take
longer than a look-up.
"""

from cudascout._native import (
    Checkup,
    Finding,
    Found,
    Installation,
    Library,
    Step,
    Toolkit,
    __version__,
    checkup,
    doctor,
    find,
    installations,
    load,
    names,
    select,
)

__all__ = [
    "Checkup",
    "Error",
    "Finding",
    "Found",
    "Installation",
    "InvalidInputError",
    "Library",
    "LoadError",
    "NotFoundError",
    "Step",
    "Toolkit",
    "__version__",
    "checkup",
    "doctor",
    "find",
    "installations",
    "load",
    "names",
    "select",
]


class Error(Exception):
    """The base class of cudascout's errors.

    `message` says what is wrong, `trail` lists the places searched, and `help` says what to do.
    """

    message: str
    trail: list[Step]
    help: str | None


class InvalidInputError(Error, ValueError):
    """The request is invalid, as with an unknown name or a malformed version."""


class NotFoundError(Error, LookupError):
    """The request is valid, but nothing on the machine meets it."""


class LoadError(Error, OSError):
    """A library was found, but could not be loaded or lacks a symbol."""
