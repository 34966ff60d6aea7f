"""The default contrast and its circuits, against float64 reruns."""

import json

import numpy as np
import pytest

import satrnn
from satrnn import Sequences
from satrnn.attribution.question import ask
from satrnn.causal._explain import explanations
from tests import reference
from tests.builders import char_rnn, load_task_model, paper_model

approx = pytest.approx


def rerun_circuit(model, circuit, run, target):
    """Return the circuit's effect over the real one, in float64 from the state before it."""
    t, (Wx, Wh, bh, _, _) = int(circuit.positions[0]), reference.weights(model)
    actual, other = (
        [model.vocab.index(symbol) for symbol in symbols[0]]
        for symbols in (circuit.actual, circuit.references)
    )
    first = t + 1 - len(actual)
    is_start = first == 0 or first in model._encoded.starts
    h = np.tile(np.zeros(model.hidden) if is_start else run.h[first - 1], (3, 1)).astype(float)
    for position, (x, x0) in enumerate(zip(actual, other, strict=True), first):
        h = np.tanh(Wx.T[[x, x0, x]] + h @ Wh.T + bh)
        is_free = np.isin(range(model.hidden), [j for p, j in circuit.events if p == position])
        h[2] = np.where(is_free, h[2], h[1])
    logits = reference.logits(model, h)
    odds = logits[:, target] - np.logaddexp.reduce(np.delete(logits, target, 1), axis=1)
    return (odds[2] - odds[1]) / (odds[0] - odds[1])


def list_circuits(circuit):
    return [each for each in (circuit, circuit.earlier) if each and each.events]


@pytest.mark.slow
@pytest.mark.parametrize(
    "build_model",
    [char_rnn, paper_model, lambda: load_task_model("sentiment")],
    ids=["char-rnn", "the authors' checkpoint", "sentiment"],
)
def test_circuit_effect_is_within_ten_percent_on_both_sides(build_model):
    model = build_model()
    data, ratios = model._encoded, []
    run = satrnn.run(model, positions=range(len(data) - 1))
    for t in np.random.default_rng(0).choice(data.scored, 100, replace=False).tolist():
        for circuit in list_circuits(satrnn.circuit(model, t)):
            ratios.append(rerun_circuit(model, circuit, run, data.targets[t]))
            assert circuit.recovered == approx(ratios[-1], abs=1e-3)
    assert len(ratios) >= 95
    assert 0.9 <= min(ratios) <= max(ratios) <= 1.1


def test_circuit_does_not_overshoot_on_a_saturated_checkpoint():
    model, t = char_rnn(), 6376
    run, target = satrnn.run(model), model.vocab.index(model.data[t + 1])
    circuits = list_circuits(satrnn.explain(model, t).circuit)
    for symbol in b" etao":
        circuits += list_circuits(satrnn.circuit(model, t, reference=bytes([symbol])))
    assert len(circuits) > 3
    for circuit in circuits:
        assert rerun_circuit(model, circuit, run, target) == approx(1, abs=0.1)


@pytest.mark.kernels
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("recover", "expected"), [(0.9, [0, 1, 2]), (0.4, [0, 1]), (1, [0, 1, 2, 3])]
)
def test_circuit_includes_the_events_that_cancel(sign, recover, expected):
    """The readout's weights sum to 1.03: 1.5 for two neurons, and 1 for three."""
    Wx, Wy = (
        np.tile([9, -9], (5, 1)) * [[1], [1], [1], [1], [0]],
        [[10, -8.5, -0.5, 0.03, 1], [0] * 5],
    )
    model = satrnn.Model(
        Wx, np.zeros((5, 5)), np.zeros(5), sign * np.array(Wy), [0, 0], b"baa", b"ab"
    )
    circuit = satrnn.circuit(model, 1, reference="b", recover=recover)
    assert [neuron for _, neuron in circuit.events] == expected


def test_report_circuits_are_within_ten_percent():
    results = explanations(ask(char_rnn(), None, 8), np.arange(6350, 6390), quick=True)
    ratios = [circuit.recovered for result in results for circuit in list_circuits(result.circuit)]
    assert 0.9 <= min(ratios) <= max(ratios) <= 1.1


@pytest.mark.parametrize("t", [37, 200, 500])
def test_neurons_are_sorted_by_their_printed_share(t):
    model = satrnn.load()
    circuit = satrnn.circuit(model, t, reference="the ")
    sizes = [abs(carrier.share) for carrier in circuit.neurons]
    assert len(sizes) > 4
    assert sizes == sorted(sizes, reverse=True)


def build_two_lag_model(seed=0):
    """'a' is the choice if x[t] is not 'f'; x[t - 2] = 'a' adds less evidence for it."""
    Wx, Wh = np.zeros((4, 6)), np.diag([0.0, 9, 9], -1)
    Wx[0], Wx[1] = [3, 0.3, 0.2, 0.1, 0, -3], [9, -9, -9, -9, -9, -9]
    Wy = np.outer(np.eye(6)[0], [12, 0, 0, 0.7])
    text = np.random.default_rng(seed).choice(list(b"abcdef"), 400).astype("u1").tobytes()
    by = [4, 0, -1, -1, -1, -1]
    return satrnn.Model(Wx, Wh, np.zeros(4), Wy, by, text + b"bcdabaa" + text, b"abcdef"), 405


@pytest.mark.parametrize("seed", [0, 1])
def test_default_replacement_changes_the_choice(seed):
    model, t = build_two_lag_model(seed)
    for options in ({}, {"against": "b"}, {"target": ["a", "c"]}):
        assert satrnn.explain(model, t, **options).circuit.references == [b"f"]
        assert satrnn.circuit(model, t, **options).references == [b"f"]
        assert satrnn.patching(model, t, **options).references == [b"f"]
    assert satrnn.patching(model, t, target=satrnn.Neuron(0)).references == [b"f"]


def test_default_contrast_lowers_confident_predictions(paper):
    positions = np.random.default_rng(0).integers(1023, size=20).tolist()
    circuits = [satrnn.circuit(paper, t) for t in positions]
    assert sum(circuit.reference_probability > 0.94 for circuit in circuits) <= 2


def test_replacement_is_a_symbol_that_other_sequences_have_at_that_step():
    model, _ = build_two_lag_model()
    model = model.replace(data=Sequences(["fffaa", "fffba"] * 20))
    assert satrnn.circuit(model, 3).references == [b"b"]


@pytest.mark.parametrize("seed", [0, 1])
def test_strongest_earlier_symbol_is_given_where_the_current_one_leads(cli, seed):
    model, t = build_two_lag_model(seed)
    model.save("m")
    for command in ("explain", "circuit", "patching"):
        printed = " ".join(cli(f"{command} {t} -m m").split())
        assert "in place of 'a' at lag 0" in printed
        assert "in place of 'a' at lag 2" in printed
    earlier = json.loads(cli(f"explain {t} -m m --json"))["circuit"]["earlier"]
    assert earlier["events"] == [[t - 2, 1], [t - 1, 2], [t, 3]]
    assert earlier["effect"] == approx(1.4, abs=1e-4)
    assert satrnn.circuit(model, [t, t]).earlier.events == [(0, 3), (1, 2), (2, 1)]
    assert satrnn.patching(model, t).earlier.effect[2, 1] == approx(1.4, abs=1e-4)
    assert satrnn.circuit(model, t, reference="f").earlier is None
    assert satrnn.circuit(model.replace(Wh=0 * model.Wh), t).earlier is None


def test_backbone_counts_the_earlier_circuit():
    model, t = build_two_lag_model()
    backbone = satrnn.analysis.backbone(model, method="circuit", positions=[t])
    assert np.argwhere(backbone.chain_edges).tolist() == [[2, 1], [3, 2]]
