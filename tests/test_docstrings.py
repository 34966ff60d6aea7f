"""help() is complete, and its examples are true."""

import dataclasses
import doctest
import inspect
import typing
from unittest import mock

import numpy as np
import pytest

import satrnn

PACKAGES = ["", ".analysis", ".boolean", ".construct", ".counting", ".exact", ".training", ".um"]
PUBLIC = {
    f"satrnn{package}.{name}": getattr(module, name)
    for package in PACKAGES
    for module in [getattr(satrnn, package[1:]) if package else satrnn]
    for name in module.__all__
    if callable(getattr(module, name))
}
CALLS = [name for name, thing in PUBLIC.items() if inspect.isfunction(thing)]
TYPES = [name for name, thing in PUBLIC.items() if inspect.isclass(thing)]
METHODS = [
    f"{name}.{method}"
    for name in TYPES
    for method, thing in inspect.getmembers(PUBLIC[name], inspect.isroutine)
    if not method.startswith("_") and (getattr(thing, "__module__", "") or "").startswith("satrnn")
]
SLOW = {"satrnn.reproduce", "satrnn.construct.write_backs"}
# Where the summary starts and the quotes end, an extended summary, See Also, and a summary's
# length.
LAYOUT = {"GL01", "GL02", "ES01", "SA01", "SS06"}


def resolved(name, annotation):
    return eval(annotation, vars(inspect.getmodule(PUBLIC[name])) | {"torch": mock.Mock()})


@pytest.mark.parametrize("name", METHODS)
def test_a_method_has_a_signature_although_its_types_are_imported_lazily(name):
    owner, method = name.rsplit(".", 1)
    thing = getattr(PUBLIC[owner], method)
    signature = inspect.signature(getattr(thing, "func", thing))  # some are cached properties
    assert signature.return_annotation is not signature.empty


@pytest.mark.parametrize("name", CALLS)
def test_a_signature_names_no_private_module(name):
    """Public modules defer their annotations, so that help() shows `Data` and not its union."""
    assert "._" not in str(inspect.signature(PUBLIC[name]))


@pytest.mark.parametrize("name", [*CALLS, *TYPES, *METHODS])
def test_numpydoc_finds_nothing_missing(name):
    validation = pytest.importorskip("numpydoc.validate")
    excused = LAYOUT if name in CALLS else {*LAYOUT, "EX01"}
    if name in TYPES and "Parameters\n" not in inspect.getdoc(PUBLIC[name]):
        excused.add("PR01")  # a result is not for users to construct
    assert [error for error in validation.validate(name)["errors"] if error[0] not in excused] == []


@pytest.mark.parametrize("name", [n for n in TYPES if dataclasses.is_dataclass(PUBLIC[n])])
def test_help_names_every_field(name):
    fields = [f.name for f in dataclasses.fields(PUBLIC[name]) if not f.name.startswith("_")]
    assert [field for field in fields if field not in inspect.getdoc(PUBLIC[name])] == []


@pytest.mark.parametrize("name", CALLS)
def test_what_a_call_returns_can_be_imported(name):
    returned = resolved(name, inspect.signature(PUBLIC[name]).return_annotation)
    if getattr(returned, "__module__", "").startswith("satrnn"):
        assert returned in PUBLIC.values()


@pytest.mark.parametrize("name", CALLS)
def test_choices_are_literals(name):
    for parameter in inspect.signature(PUBLIC[name]).parameters.values():
        if isinstance(parameter.default, str) and parameter.name not in ("title", "note"):
            kinds = [hint := resolved(name, parameter.annotation), *typing.get_args(hint)]
            assert typing.Literal in map(typing.get_origin, kinds), parameter.name


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.slow] * (n in SLOW)) for n in [*PUBLIC, "satrnn"]],
)
def test_the_examples_are_true(name, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for found in doctest.DocTestFinder().find(
        PUBLIC.get(name, satrnn), name, globs={"satrnn": satrnn, "np": np}
    ):
        if any("torch" in example.source for example in found.examples):
            pytest.importorskip("torch")
        runner.run(found)
    assert runner.failures == 0
    assert runner.tries or name in TYPES
