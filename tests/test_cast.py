"""Every public call, with its defaults, on unlike models: is what it prints true?"""

import json
import re

import numpy as np
import pytest

import satrnn
from satrnn import analysis, boolean, construct, counting
from tests import reference
from tests.builders import assert_close, char_rnn
from tests.cast import LEARNT, NAMES, member

approx = pytest.approx
everyone = pytest.mark.parametrize("name", NAMES)
T = 200

CALLS = {
    "run": satrnn.run,
    "attribute": lambda m: satrnn.attribute(m, T),
    "occlusion": lambda m: satrnn.attribute(m, T, method="occlusion"),
    "substitution": lambda m: satrnn.attribute(m, T, method="substitution"),
    "integrated": lambda m: satrnn.attribute(m, T, method="integrated"),
    "sweep": satrnn.sweep,
    "chains": lambda m: satrnn.chains(m, T),
    "explain": lambda m: satrnn.explain(m, T),
    "explain with gradients": lambda m: satrnn.explain(m, T, gradients=True),
    "secant chains": lambda m: satrnn.chains(m, T, reference=m.data[:3]),
    "circuit": lambda m: satrnn.circuit(m, T),
    "one circuit for many": lambda m: satrnn.circuit(m, [T, T + 9, T + 20]),
    "patching": lambda m: satrnn.patching(m, T, reference=m.data[:3]),
    "describe": lambda m: analysis.describe(m, where=range(T, T + 30)),
    "backbone of circuits": lambda m: analysis.backbone(m, method="circuit", positions=[T, T + 5]),
    "intervene": lambda m: satrnn.intervene(m, satrnn.Flip(T, 0)),
    "faithfulness": lambda m: satrnn.faithfulness(m, T),
    "machine": lambda m: satrnn.state_machine(m, effort=0.01),
    "fixed points": lambda m: analysis.fixed_points(m, m.vocab[:1], starts=6),
    "census": satrnn.census,
    **analysis.ANALYSES,
    "um": satrnn.um.from_model,
    "assess": boolean.assess,
    "signs": boolean.run,
    "lyapunov": lambda m: boolean.lyapunov(m, m.data[:T]),
    "exact run": lambda m: satrnn.exact.run(m, m.data[:20]),
    "exact attribute": lambda m: satrnn.exact.attribute(m, 10),
    "quotient": lambda m: satrnn.quotient(m, m.data[:50]),
    "correlations": construct.correlations,
    "ngram": lambda m: counting.ngram(m.data),
    "pmi": lambda m: counting.pmi(m.data),
}


@everyone
@pytest.mark.parametrize("call", CALLS)
def test_what_is_printed_is_well_formed(name, call):
    result = CALLS[call](member(name))
    printed = " ".join(str(result).split())
    assert not re.search(r"\b(nan|inf|None)\b", printed)
    assert not re.search(r"(?<![\d.,])\b1 (\w+ )?(state|pair|chain|byte|cycle|neuron)s\b", printed)
    assert not re.search(r"(is|at|of|by) n/a|The 0 ", printed)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))


def costs(model):
    """A float64 readout of the f32 states: a saturated model's own rounding can steer its run."""
    logs = reference.log_probabilities(model, satrnn.run(model).h[:-1].astype(float))
    return -logs[np.arange(len(logs)), reference.tokens(model, model.data)[1:]] / np.log(2)


@everyone
def test_every_call_agrees_on_what_the_text_costs(name):
    model = member(name)
    found = [
        satrnn.bpc(model),
        satrnn.run(model).bpc,
        satrnn.census(model).bpc,
        analysis.neurons(model).bpc,
        boolean.margins(model).bpc["tanh"],
        satrnn.intervene(model, []).bpc,
    ]
    assert found == approx([costs(model).mean()] * len(found), rel=1e-4)
    in_float64 = reference.bits(model, model.data[:50]).mean()
    assert satrnn.um.from_model(model).bpc(model.data[:50]) == approx(in_float64, rel=1e-4)


@everyone
def test_an_explanation_gives_the_real_probability_and_effects(name):
    model = member(name)
    t = 30  # before rounding can steer the run
    found, y = satrnn.explain(model, t), reference.tokens(model, model.data)[t + 1]
    log = reference.log_probabilities(model, reference.states(model, model.data[: t + 1])[1][t])[y]
    assert found.probability == approx(np.exp(log), rel=1e-3)
    for lag in (0, 1, 7):
        erased = reference.log_probabilities(
            model, reference.rerun(model, model.data, t, lag, 0)[1]
        )
        assert found.effect[lag] == approx(log - erased[y], rel=1e-2, abs=1e-3)


@everyone
def test_a_sample_and_the_hardest_positions_belong_to_the_text(name):
    model = member(name)
    assert set(satrnn.sample(model)) <= set(model.vocab)
    bits = costs(model)
    assert_close(bits[satrnn.hardest(model)], np.sort(bits)[::-1][:10], 1e-4)


def check_default_redux(model):
    found = satrnn.redux(model)
    lost = costs(found.model).mean() - costs(model).mean()
    assert lost < 0.1
    assert found.lost == approx(lost, abs=1e-4)
    assert re.search(r"and (loses|gains) (nothing|[\d.e-]+ bpc)", str(found))
    return found


@everyone
def test_the_default_redux_keeps_the_model_and_says_what_it_lost(name):
    found = check_default_redux(member(name))
    assert found.n_weights < found.full_n_weights or name == "zero"


def test_the_default_redux_on_other_peoples_checkpoints(paper):
    for model in (paper, char_rnn(3000)):
        assert check_default_redux(model).n_weights < model.n_weights


@pytest.mark.parametrize("name", LEARNT)
@pytest.mark.parametrize("options", [{"epochs": 2}, {"epochs": 2, "rate": 0.5}])
def test_training_on_never_returns_less_than_it_was_given(name, options):
    model = member(name)
    assert satrnn.bpc(satrnn.train(model.data, start=model, **options)) <= satrnn.bpc(model)
    heldout = model.data[:300]
    trained = satrnn.train(model.data[300:], start=model, heldout=heldout, **options)
    assert satrnn.bpc(trained, heldout) <= satrnn.bpc(model, heldout)


@pytest.mark.parametrize("name", ["untrained", "zero"])
def test_a_model_that_has_learnt_nothing_gets_no_verdict(name):
    found = boolean.assess(member(name))
    assert found.verdict == "no verdict"
    assert "This model is" not in str(found)


def test_verdicts_on_models_that_have_learnt():
    assert boolean.assess(member("constructed")).verdict == "Boolean"
    assert boolean.assess(member("memorising")).verdict == "not Boolean"


@pytest.mark.parametrize("name", ["saturated", "generalising"])
def test_a_report_in_mid_text_gives_the_costs_of_the_real_run(name):
    model = member(name)
    page = satrnn.report(model, start=900, window=200, depth=8).html
    true = costs(model)[900:1099].mean()
    for pattern in (r"whole model costs ([\d.]+) bpc", r">tanh</td><td[^>]*>([\d.]+)"):
        assert float(re.search(pattern, page)[1]) == approx(true, rel=1e-2)


def test_constant_neurons_are_counted_once_and_left_out():
    model, latches = member("saturated"), set(range(32, 72))
    found = analysis.saturation(model)
    assert not latches & set(found.pairs.ravel())
    assert latches <= set(found.constant) < set(range(72))
    assert str(found).count("are constant") == 1
    assert not latches & set(analysis.neurons(model).ranking[:20])
    assert not analysis.backbone(model, depth=5).tree_neurons[32:].any()
    assert np.isnan(analysis.factor_map(model).in_sample.r2[32:]).all()


@everyone
def test_the_keep_k_curves_are_over_the_chosen_positions(name):
    model = member(name)
    t = np.flatnonzero(model.data[1:] == model.data[T + 1])
    found, h = analysis.neurons(model, positions=t), satrnn.run(model).h[t].astype(float)
    means = np.where(np.isin(range(model.hidden), found.constant), h, h.mean(0))
    logs = reference.log_probabilities(model, means)[:, model.vocab.index(model.data[T + 1])]
    assert found.keep_top_mean[0] == approx(-logs.mean() / np.log(2), rel=1e-3, abs=1e-6)
    assert not (np.abs(found.gap_closed - 0.5) > 1.5).any()
    assert ("gap closed" in str(found)) == np.isfinite(found.gap_closed).all()
