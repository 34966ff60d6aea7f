"""A neuron is constant only if its variation has no effect."""

import base64
import gzip
import json
import re

import numpy as np
import pytest

import satrnn
from satrnn import analysis

ANALYSES = [analysis.describe, analysis.saturation, analysis.neurons, analysis.backbone]


def build_text(seed, length=1000):
    return np.random.default_rng(seed).choice(list(b"ab"), length).astype("u1")


def list_constant_neurons(model):
    """What each analysis calls constant."""
    results = [*(call(model) for call in ANALYSES), analysis.factor_map(model, lags=[0, 1])]
    return [result.constant.tolist() for result in results]


def build_narrow_model(readout, recurrent, seed):
    """h0 moves between 0.92 and 0.99, h1 amplifies it by `recurrent`, and h2 is fixed."""
    Wx, Wh = np.zeros((3, 2)), np.zeros((3, 3))
    Wx[0], Wh[1, 0] = np.arctanh([0.92, 0.99]), recurrent
    bh, Wy = [0, -0.955 * recurrent, 1], [[readout, 2, 5], [0, 0, 0]]
    by = [-0.955 * readout - 5 * np.tanh(1), 0]
    return satrnn.Model(Wx, Wh, bh, Wy, by, build_text(seed), b"ab")


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    ("readout", "recurrent", "expected"), [(100, 0, [1, 2]), (0, 100, [2]), (0.1, 0, [0, 1, 2])]
)
def test_narrow_neuron_is_constant_only_without_an_effect(readout, recurrent, expected, seed):
    assert list_constant_neurons(build_narrow_model(readout, recurrent, seed)) == [expected] * 5


def test_report_does_not_fold_a_decisive_narrow_neuron():
    page = satrnn.report(build_narrow_model(100, 0, 0), window=20, depth=2).html
    payload = json.loads(gzip.decompress(base64.b64decode(re.search(r"H4sI[\w+/=]+", page)[0])))
    assert [neuron["isConstant"] for neuron in payload["neurons"]] == [False, True, True]


def test_slight_variation_that_accumulates_is_not_constant():
    """h1 sums the deviations of h0, which are under 0.001, over a run of a's and then of b's."""
    text = b"a" * 500 + b"b" * 500
    weights = [[1.0004, 0.9996], [0, 0]], [[0, 0], [1, 1]], [0, -1], [[0, 10], [0, 0]], [0, 0]
    model = satrnn.Model(*weights, text, b"ab", activation="relu", h0=[1, 1])
    assert analysis.describe(model).constant.tolist() == []


def build_latch_model(flip_position, seed):
    """A 'c' sets h0 for good. h1 and h2 leave their start state at once, one after the other."""
    text = build_text(seed)
    text[flip_position] = ord("c")
    Wx, Wh = np.zeros((3, 3)), np.diag([10.0, 0, 0])
    Wx[0, 2], Wh[2, 1] = 20, 20
    Wy = np.outer([1, 0, 0], [3, 1, 1])
    return satrnn.Model(Wx, Wh, [-2, 9, -10], Wy, np.zeros(3), text, b"abc")


@pytest.mark.parametrize(("flip_position", "seed"), [(90, 0), (90, 1), (5, 0)])
def test_early_latch_is_not_constant(flip_position, seed):
    model = build_latch_model(flip_position, seed)
    assert list_constant_neurons(model) == [[1, 2]] * 5
    description = analysis.describe(model, where=range(flip_position, 1000))
    assert (description.ranking.tolist(), description.auc[0]) == ([0], 1)
    assert not len(description.one_sided)
