"""The API of release 0.1.0 is promised for good: it may gain things, and lose none.

Each line of `promises.txt` is `subject: fact; fact`. Add to it, but do not change a line to get
past a failure: users' code would break in the same way. stubtest ties the stub to the real module.
"""

import __future__

import inspect
import sys
import typing
from importlib import import_module
from pathlib import Path
from types import ModuleType, UnionType
from unittest import mock

from cudascout import _native

# Each module, and what others import from it besides `__all__`.
MODULES = {
    "cudascout": [],
    "cudascout.pathfinder": [
        "UnsupportedBinaryError",
        "__version__",
        "_find_nvidia_header_directory",
    ],
    "cudascout.pathfinder._optional_cuda_import": ["_optional_cuda_import"],
}
SPECIAL_METHODS = ["__deepcopy__", "__fspath__"]


def run_stub():
    """Runs `_native.pyi` as a module, so that `inspect` can read its signatures."""
    path = Path(_native.__file__).with_name("_native.pyi")
    stub = ModuleType("stub")
    code = compile(path.read_text(), path, "exec", __future__.annotations.compiler_flag)
    sys.modules["stub"] = stub
    with mock.patch.object(typing, "type_check_only", lambda item: item, create=True):
        exec(code, vars(stub))  # noqa: S102
    return stub


def alternatives(hint):
    """The members of a union or a `Literal`, with aliases resolved and modules left out."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, UnionType):
        return [member for argument in arguments for member in alternatives(argument)]
    if origin is typing.Literal:
        return [repr(argument) for argument in arguments]
    if origin:
        return [f"{origin.__name__}[{', '.join(map(spell, arguments))}]"]
    if isinstance(hint, list):
        return [f"[{', '.join(map(spell, hint))}]"]
    return [{type(None): "None", ...: "..."}.get(hint) or hint.__name__]


def spell(hint):
    return " | ".join(sorted(alternatives(hint)))


def result(hint):
    """A return type must stay exactly the same, except that a `Literal` may gain values."""
    return alternatives(hint) if typing.get_origin(hint) is typing.Literal else [spell(hint)]


def function_facts(subject, function):
    """Lists a function's promises: a parameter's type may widen, and new ones must be optional."""
    hints, required = typing.get_type_hints(function), []
    parameters = inspect.signature(function).parameters.values()
    for index, parameter in enumerate(p for p in parameters if p.name not in ("self", "cls")):
        name, facts = parameter.name, []
        if parameter.kind is parameter.VAR_KEYWORD:
            for options in filter(typing.is_typeddict, typing.get_args(hints[name])):
                required += sorted(options.__required_keys__)
                for option, hint in typing.get_type_hints(options).items():
                    yield f"{subject}({option})", ["keyword", *alternatives(hint)]
            continue
        if parameter.kind is not parameter.KEYWORD_ONLY:
            facts.append(f"position {index}")
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            facts.append("keyword")
        if parameter.default is parameter.empty:
            required.append(name)
        else:
            facts.append(f"default {parameter.default!r}")
        yield f"{subject}({name})", facts + alternatives(hints[name])
    yield subject, [f"requires ({', '.join(required)})", f"returns {spell(hints['return'])}"]


def class_facts(subject, cls):
    bases = [base.__name__ for base in cls.__mro__[1:-1] if not base.__name__.startswith("_")]
    fields = {name: result(hint) for name, hint in typing.get_type_hints(cls).items()}
    facts = ["class", *(f"is a {base}" for base in bases if base != "BaseException")]
    facts += ["hashable"] if cls.__hash__ and not fields.pop("__hash__", None) else []
    facts += ["subclassable"] if not vars(cls).get("__final__") else []
    facts += [f"matches {cls.__match_args__}"] if hasattr(cls, "__match_args__") else []
    yield subject, facts

    if inspect.isfunction(cls.__init__):
        # Fields that `__init__` sets show only on an instance.
        parameters = inspect.signature(cls).parameters.values()
        instance = cls(*(p.name for p in parameters if p.default is p.empty))
        hints = typing.get_type_hints(cls.__init__)
        fields |= {name: result(hints[name]) for name in hints if hasattr(instance, name)}
    for name, member in inspect.getmembers(cls):
        if name in ("__init__", "__new__") and inspect.isfunction(member):
            yield from function_facts(subject, member)
        elif name.startswith("_") and name not in SPECIAL_METHODS:
            continue
        elif isinstance(member, property):
            fields[name] = result(typing.get_type_hints(member.fget)["return"])
        elif inspect.isfunction(member):
            yield from function_facts(f"{subject}.{name}", member)
    yield from ((f"{subject}.{name}", fields[name]) for name in fields)


def facts_of(subjects):
    stub = run_stub()
    for module_name, unlisted in MODULES.items():
        module = import_module(module_name)
        for name in [*getattr(module, "__all__", []), *unlisted]:
            subject, item = f"{module_name}.{name}", getattr(module, name, None)
            if subject not in subjects:
                continue
            if item is getattr(_native, name, object()):
                item = getattr(stub, name, None) or typing.get_type_hints(stub)[name]()
            if inspect.isclass(item):
                yield from class_facts(subject, item)
            elif callable(item):
                yield from function_facts(subject, item)
            else:
                yield subject, [type(item).__name__]


def test_all_that_was_released_is_still_there():
    lines = Path(__file__).with_name("promises.txt").read_text().splitlines()
    released = dict(line.split(": ") for line in lines)
    promised = {(subject, fact) for subject in released for fact in released[subject].split("; ")}
    today = {(subject, fact) for subject, facts in facts_of(released) for fact in facts}
    broken = [": ".join(promise) for promise in sorted(promised - today)]
    assert not broken, "these no longer hold:\n" + "\n".join(broken)
