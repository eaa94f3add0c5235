"""The public API documents every parameter and every result."""

import annotationlib
import dataclasses
import inspect
import pkgutil
import re
from functools import cached_property
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ("hs_envs", "hs_agents", "hs_observers", "hs_lab.stimuli")


def list_public_objects():
    """Return the packages' exports, and everything else that the API reference lists."""
    objects = [getattr(p, name) for p in map(import_module, PACKAGES) for name in p.__all__]
    for page in (ROOT / "docs").rglob("*.md"):
        names = re.findall(r"^::: ([\w.]+)$", page.read_text(encoding="utf-8"), re.MULTILINE)
        objects += map(pkgutil.resolve_name, names)
    definitions = (item for item in objects if inspect.isclass(item) or inspect.isfunction(item))
    return {f"{item.__module__}.{item.__qualname__}": item for item in definitions}


def find_documented_names(docstring):
    sections = re.findall(r"^(?:Args|Attributes):\n((?:[ ].*\n?)+)", docstring, re.MULTILINE)
    return set(re.findall(r"^ {4}\**(\w+):", "\n".join(sections), re.MULTILINE))


def find_function_omissions(function, docstring):
    if not docstring:
        yield "a docstring"
    signature = inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    yield from sorted(
        signature.parameters.keys() - find_documented_names(docstring) - {"self", "cls"}
    )
    has_result = signature.return_annotation not in ("None", "NoReturn", signature.empty)
    if has_result and not re.search(r"^(Returns|Yields):", docstring, re.MULTILINE):
        yield "its result"


def is_first_party(definition):
    return definition.__module__.startswith("hs_")


def find_class_omissions(cls):
    bases = list(filter(is_first_party, cls.__mro__))
    docstring = "\n".join(inspect.cleandoc(base.__doc__ or "") + "\n" for base in bases)
    if not cls.__doc__:
        yield "a docstring"
    if dataclasses.is_dataclass(cls) or issubclass(cls, tuple):
        parameters = set(cls.__match_args__) | set(getattr(cls, "__dataclass_fields__", ()))
        parameters &= {
            *inspect.signature(cls, annotation_format=annotationlib.Format.STRING).parameters
        }
    elif inspect.isfunction(cls.__init__) and is_first_party(cls.__init__):
        docstring += inspect.cleandoc(cls.__init__.__doc__ or "")
        signature = inspect.signature(cls.__init__, annotation_format=annotationlib.Format.STRING)
        parameters = set(signature.parameters) - {"self"}
    else:
        parameters = set()
    yield from sorted(parameters - find_documented_names(docstring))
    for name in {name for base in bases for name in vars(base)}:
        if name.startswith("_") and name != "__call__":
            continue
        member = inspect.getattr_static(cls, name)
        if isinstance(member, property | cached_property):
            yield from [] if inspect.getdoc(member) else [f"{name}: a docstring"]
        elif inspect.isroutine(method := getattr(cls, name)) and is_first_party(method):
            # A method without a docstring of its own may inherit one from another library.
            if method.__doc__ or any(vars(b).get(name).__doc__ for b in bases if name in vars(b)):
                omissions = find_function_omissions(method, inspect.getdoc(method))
                yield from (f"{name}: {omission}" for omission in omissions)
            elif not inspect.getdoc(method):
                yield f"{name}: a docstring"


PUBLIC_OBJECTS = list_public_objects()


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_public_object_documents_parameters_and_results(name):
    item = PUBLIC_OBJECTS[name]
    if inspect.isclass(item):
        assert list(find_class_omissions(item)) == []
    else:
        assert list(find_function_omissions(item, inspect.getdoc(item) or "")) == []


def test_check_detects_undocumented_parameter_and_result():
    def add(first, second) -> int:
        """Add two numbers.

        Args:
            first: A number.
        """

    assert list(find_function_omissions(add, inspect.getdoc(add))) == ["second", "its result"]
