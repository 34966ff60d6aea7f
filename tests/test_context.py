"""Context shares, against plain float64 reruns and planted mechanisms."""

import re

import numpy as np
import pytest

import satrnn
from satrnn import Sequences
from satrnn.attribution.background import donor_positions
from satrnn.attribution.context import reaches
from tests import reference
from tests.builders import char_rnn, random_model
from tests.cases import random_case

approx = pytest.approx


def score_by_rerun(model, h, symbols, target):
    """The mean of ln P(target) after reading `symbols` from each of the states `h`."""
    Wx, Wh, bh, _, _ = reference.weights(model)
    for x in symbols:
        z = Wx[:, x] + h @ Wh.T + bh
        h = np.tanh(z) if model.activation == "tanh" else z.clip(0)
    return reference.log_probabilities(model, h)[:, target].mean()


def check_shares(model, expected_values, seed):
    """`expected_values` maps positions to v(0), v(1), ... at depth 26."""
    swept = satrnn.sweep(model, method="context", depth=26, seed=seed)
    for t, values in expected_values.items():
        found = satrnn.attribute(model, t, method="context", depth=26, seed=seed)
        assert found.usual == approx(values[0], abs=1e-4)
        assert found.alpha == approx(np.diff(values), abs=1e-4)
        assert found.remainder == approx(np.log(found.probability) - values[-1], abs=1e-4)
        row = swept.alpha[swept.positions == t][0]
        assert row[: len(found.alpha)] == approx(found.alpha, abs=1e-5)
        assert not row[len(found.alpha) :].any()
    total = swept.usual + swept.alpha.sum(1) + swept.remainder
    assert total == approx(-np.log(2) * satrnn.run(model).bits, abs=1e-4)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("count", [3, 40])
@pytest.mark.parametrize("labelling", ["next", "steps"])
@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_sequence_shares_match_reruns_from_the_same_step(activation, labelling, count, seed):
    case = random_case("characters", labelling, activation, count=count, longest=30, seed=seed)
    model, expected_values = case.model, {}
    states = [reference.states(model, row)[1] for row in case.inputs]
    states = [h[:-1] if labelling == "next" else h for h in states]
    long_length = min(sorted(len(h) for h in states if len(h))[-16:])
    for t, item, step, target in case.scored[:: len(case.scored) // 20 + 1]:
        others, values = states[:item] + states[item + 1 :], []
        for n in range(min(26, step + 1) + 1):
            k = step - n
            h = [h[min(k, len(h) - 1)] for h in others if len(h) >= min(max(k, 0) + 1, long_length)]
            window = case.inputs[item][k + 1 : step + 1]
            values.append(
                score_by_rerun(model, np.array(h if k >= 0 else [model.h0]), window, target)
            )
        expected_values[t] = values
    check_shares(model, expected_values, seed)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("length", [40, 600])
@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_text_shares_match_reruns_from_pooled_states(activation, length, seed):
    model = random_model(length=length, seed=seed).replace(activation=activation)
    x, donors = reference.tokens(model, model.data), donor_positions(length, seed)
    h, reach = reference.states(model, x)[1], reaches(len(donors), 26)
    expected_values = {
        t: [
            score_by_rerun(
                model, h[donors[(donors != t - n) & (reach >= n)]], x[t + 1 - n : t + 1], x[t + 1]
            )
            for n in range(min(26, t + 1) + 1)
        ]
        for t in (0, 1, 7, 8, 12, 24, 25, 26, length - 2)
    }
    check_shares(model, expected_values, seed)


def test_the_standard_error_is_the_spread_over_seeds():
    model = random_model(length=5000, gain=1.5)
    found = [satrnn.attribute(model, 900, method="context", depth=30, seed=s) for s in range(40)]
    spread = np.std([each.alpha for each in found], axis=0, ddof=1)
    ratios = np.mean([each.standard_error for each in found], axis=0) / spread
    assert 0.6 < ratios.min() <= ratios.max() < 1.6


def test_a_saturated_model_needs_little_context_and_seeds_agree():
    model, positions = char_rnn(), range(500, 10_000, 250)
    needed = [satrnn.explain(model, t).shortest_context or 51 for t in [3701, *positions[::2]]]
    assert np.median(needed) < 10
    assert needed[0] < 10
    a, b = (
        satrnn.sweep(model, positions=positions, method="context", seed=s).alpha for s in (0, 1)
    )
    assert np.abs(a - b).sum() < 0.2 * np.abs(a).sum()


def test_a_long_text_is_read_only_around_the_position():
    model = random_model(length=400_000)
    swept = satrnn.sweep(model, positions=[9, 40_000], method="context", depth=5)
    short = model.replace(data=model.data[:100_000])
    for t, row in zip(swept.positions, swept.alpha, strict=True):
        assert satrnn.attribute(short, t, method="context", depth=5).alpha == approx(row, abs=1e-6)


def test_many_sequences_give_donors_from_all_over():
    model = latch(["a......"] * 6000 + ["......."] * 6000)
    found = satrnn.attribute(model, 6, method="context", target="yes")
    assert found.usual == approx(-2.5, abs=0.5)


def latch(items):
    """Either a or b sets it for good, and the label says whether it is set."""
    weights = [[20, 20, 0]], [[10]], [-2], [[5]], [0]
    return satrnn.Model(*weights, vocab="ab.", labels=["no", "yes"], data=Sequences(items))


def test_a_latch_that_either_symbol_sets_is_credited():
    model = latch(["..a.b..", *["......."] * 20])
    options = {"t": 6, "target": "yes"}
    assert abs(satrnn.attribute(model, method="occlusion", **options).alpha).max() < 1e-3
    found = satrnn.attribute(model, method="context", **options)
    assert found.alpha[2] > 4
    assert abs(np.delete(found.alpha, 2)).max() < 0.1
    assert not found.standard_error.any()  # every position is a donor


@pytest.mark.parametrize(
    "options", [{"target": satrnn.Neuron(0)}, {"target": "yes", "against": "no"}]
)
def test_other_scores_add_up_too(options):
    model = latch(["..a.b..", "......."])
    found, run = satrnn.attribute(model, 6, method="context", depth=2, **options), satrnn.run(model)
    expected = run.logits[6, 1] if "against" in options else run.z[6, 0]
    assert found.usual + found.alpha.sum() + found.remainder == approx(expected, abs=1e-4)


def test_the_command_shows_what_the_shares_add_up_to(cli):
    printed = " ".join(cli("attribute 286 --method context --depth 2").split())
    assert "usual" in printed
    assert "earlier context" in printed


def test_a_quick_question_borrows_donors_from_the_models_own_data(cli):
    model = latch([*["......."] * 60, "a......"])
    found = satrnn.attribute(model, 3, Sequences(["a..."]), method="context", target="yes")
    assert found.alpha[3] == approx(5, abs=0.2)
    model.save("m")
    assert re.search(r"3 +'a' +\+4\.9", cli("explain -m m --text a..."))
    model.replace(data=None).save("bare")
    assert "only 4 states to compare with" in cli("explain -m bare --text a...")
    assert "only 1 state to compare with" in cli("explain -m bare --text a")


def test_a_baseline_is_refused():
    with pytest.raises(satrnn.SatrnnError, match="no baseline"):
        satrnn.attribute(satrnn.load(), 9, method="context", baseline="mean")
