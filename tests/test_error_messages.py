import pickle

import pytest

import satrnn
from satrnn._util.errors import FormatError, InputError, MissingFileError
from satrnn._util.messages import ByInterface, Parameter
from satrnn.cli.error_messages import format_error


def test_error_lists_its_parameters():
    with pytest.raises(satrnn.SatrnnError) as raised:
        satrnn.attribute(satrnn.load(), 3, steps=4)
    assert str(raised.value) == "steps goes with method='integrated' only"
    assert raised.value.parameters == {"steps", "method"}


@pytest.mark.parametrize("error_type", [InputError, MissingFileError])
def test_nested_error_keeps_parameters_after_pickling(error_type):
    cause = InputError(t"lower {Parameter('fan_in', 3)}, or {ByInterface('call f', 'run f')}")
    error = pickle.loads(pickle.dumps(error_type(t"{1234:,} of {'x'!r}: {cause}")))
    assert str(error) == "1,234 of 'x': lower fan_in=3, or call f"
    assert format_error(error, "train", {"fan_in": "--fan-in"}) == (
        "1,234 of 'x': lower --fan-in 3, or run f"
    )


def test_format_error_leaves_user_text_unchanged():
    label = "depth must be seed=3"
    error = InputError(t"unknown label {label}")
    assert format_error(error, "explain", {"depth": "--depth", "seed": "--seed"}) == str(error)


def test_format_error_repeats_option_for_each_tensor():
    error = FormatError(t"pass {Parameter('tensors', {'head': 'fc', 'ignore': ['a', 'b']})}")
    expected = "pass --tensor head=fc --tensor ignore=a --tensor ignore=b"
    assert format_error(error, "convert", {}) == expected
    assert format_error(error, "bpc", {}).startswith(f"{expected}. Those are options of `satrnn")
