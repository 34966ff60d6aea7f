"""Booleans and integers as labels and targets."""

import numpy as np
import pytest

import satrnn
from satrnn import SatrnnError, Sequences
from tests.test_task import build_model

ITEMS = ["ab", "ba", "bb"]
ROWS = [[0, 1], [1, 0], [1, 1]]


@pytest.mark.parametrize("labels", [("true", "false"), ("FALSE", "TRUE"), ("1", "0")])
def test_boolean_targets_are_matched_by_name(labels):
    model, flags = build_model("ab", labels, task="classification"), np.array([True, False, False])
    true_index = [label.lower() in ("true", "1") for label in labels].index(True)
    indices = np.where(flags, true_index, 1 - true_index)
    expected = satrnn.bpc(model, Sequences.from_indices(ROWS, indices))
    assert satrnn.bpc(model, Sequences(ITEMS, flags)) == expected
    assert satrnn.bpc(model, Sequences.from_indices(ROWS, flags)) == expected
    assert satrnn.attribute(model, 1, b"ab", target=True).target == labels[true_index]


@pytest.mark.parametrize(
    "call",
    [
        lambda model: satrnn.bpc(model, Sequences(ITEMS, [True, False, True])),
        lambda model: satrnn.bpc(model, Sequences.from_indices(ROWS, [True, False, True])),
        lambda model: satrnn.attribute(model, 1, b"ab", target=True),
    ],
)
def test_boolean_targets_raise_for_other_labels(call):
    with pytest.raises(SatrnnError, match=r"True is a Boolean.*string"):
        call(build_model("ab", ["accept", "reject"]))


def test_integer_target_is_an_index_among_other_names():
    vocab = ["<PAD>", *"abcdefghijklmnopqrstuvwxyz0123456789"]
    model = build_model(vocab, None, data=b"abc")
    assert satrnn.attribute(model, 1, target=12).target == "l"
    assert satrnn.attribute(model, 1, target="4").target == "4"
    for options in ({"target": 4}, {"against": 4}, {"method": "substitution", "replacement": 4}):
        with pytest.raises(SatrnnError, match="4 could be the name '4', or the index of 'd'"):
            satrnn.attribute(model, 1, **options)


def test_integer_labels_are_read_as_a_whole_column():
    indices = Sequences.from_indices(ROWS, [0, 2, 1])
    mixed, stars = build_model("ab", ["other", "2", "none"]), build_model("ab", [1, 2, 3])
    assert satrnn.bpc(mixed, Sequences(ITEMS, [0, 2, 1])) == satrnn.bpc(mixed, indices)
    assert satrnn.bpc(stars, Sequences(ITEMS, [1, 3, 2])) == satrnn.bpc(stars, indices)
    with pytest.raises(SatrnnError, match="label 1 could be the name '1', or the index of '2'"):
        satrnn.bpc(stars, Sequences(ITEMS, [1, 2, 2]))
    with pytest.raises(SatrnnError, match=r"label '0' .* is not among"):
        satrnn.bpc(stars, Sequences(ITEMS, [0, 2, 1]))


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        (["1", "1.0", "0"], ("0", "1")),
        (["é", "e\u0301", "a"], ("a", "é")),
        ([1, 2, "other"], ("1", "2", "other")),
        (["01", "1", "001"], ("001", "01", "1")),
    ],
)
def test_train_merges_only_equal_labels(targets, expected):
    model = satrnn.train(Sequences(ITEMS, targets), hidden=2, epochs=1)
    assert sorted(model.labels) == sorted(expected)


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (["Yes", "yes", "no"], "differ only in letter case"),
        (["yes ", "yes", "no"], "differ only in letter case or spaces"),
        (["yes", "NA", "no"], "may mark a missing value"),
        (["0", "1"] * 15 + ["#DIV/0!"], "numbers, except for a few such as '#DIV/0!'"),
    ],
)
def test_train_raises_on_doubtful_labels_unless_listed(targets, message):
    data = Sequences(["ab"] * len(targets), targets)
    with pytest.raises(SatrnnError, match=message):
        satrnn.train(data, hidden=2, epochs=1)
    labels = tuple(sorted(set(targets)))
    assert satrnn.train(data, labels=labels, hidden=2, epochs=1).labels == labels
