import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

import satrnn
from satrnn import Cut, Flip, Patch, Set, Zero
from tests import reference
from tests.builders import assert_close, char_rnn, models, planted_register, random_model

pytestmark = pytest.mark.kernels


@given(models, st.integers(1, 60), st.sampled_from(["zero", "mean", "given", "drawn"]), st.data())
def test_reruns_match_float64(model, depth, kind, draw):
    text, Wx = model.data, reference.weights(model)[0]
    t = draw.draw(st.integers(0, len(text) - 2))
    options = {"depth": depth, "method": "occlusion", "baseline": kind}
    if kind in ("given", "drawn"):
        given_byte = kind == "given" or len(set(text)) == 1
        options |= {"method": "substitution", "baseline": "zero", "seed": 3}
        options["replacement"] = model.vocab[:1] if given_byte else None
    alone, swept = satrnn.attribute(model, t, **options), satrnn.sweep(model, **options)
    h = reference.states(model, text)[1][t]
    before, y = reference.log_probabilities(model, h), model.vocab.index(text[t + 1])
    for lag in {0, len(alone.alpha) // 3, len(alone.alpha) - 1}:
        column = Wx.T[reference.tokens(model, text)].mean(0) * (kind == "mean")
        if alone.replacements is not None:
            column = Wx[:, model.vocab.index(alone.replacements[lag])]
        _, moved = reference.rerun(model, text, t, lag, column)
        after = reference.log_probabilities(model, moved)
        assert alone.alpha[lag] == pytest.approx(before[y] - after[y], abs=2e-5)
        assert alone.kl[lag] == pytest.approx(
            np.exp(before) @ (before - after) / np.log(2), abs=2e-5
        )
        assert alone.sign_changes[lag] == np.sum((h < 0) != (moved < 0))
    for name in ("alpha", "kl", "sign_changes"):
        row = getattr(swept, name)[t]
        assert np.array_equal(row[: t + 1], getattr(alone, name))
        assert not row[t + 1 :].any()


@pytest.mark.parametrize("hidden", [9, 100, 128])
def test_a_rerun_that_changes_nothing_repeats_the_same_bits(hidden):
    model = random_model(hidden, gain=5)
    same = model.vocab[:1]
    swept = satrnn.sweep(model, same * 400, method="substitution", replacement=same, depth=300)
    assert not swept.alpha.any()
    assert not swept.sign_changes.any()


def test_a_drawn_substitute_is_another_byte_of_the_text():
    model = random_model(symbols=256).replace(data=b"aaaaaaab" * 20 + b"cc")
    drawn = satrnn.attribute(model, 159, method="substitution", depth=160).replacements[::-1]
    assert np.all(drawn != model.data[:160])
    assert set(drawn) == set(b"abc")
    assert np.mean(drawn[model.data[:160] == ord("a")] == ord("b")) > 0.8


@pytest.mark.parametrize("baseline", ["zero", "mean"])
@pytest.mark.parametrize("hidden", [7, 100])
def test_integrated_gradients_converge_on_occlusion_for_every_score(hidden, baseline):
    model = random_model(hidden, length=130)
    a, b = model.vocab[:1], model.vocab[1:2]
    mean = model.Wx.T[reference.tokens(model, model.data)].mean(0) * (baseline == "mean")
    runs = [reference.rerun(model, model.data, 70, lag, mean) for lag in range(6)]
    own = [array[70] for array in reference.states(model, model.data)]
    cases = [
        ({"target": a}, lambda z, h: reference.log_probabilities(model, h)[0]),
        ({"target": a, "score": "logit"}, lambda z, h: reference.logits(model, h)[0]),
        ({"target": a, "against": b}, lambda z, h: reference.logits(model, h)[:2] @ [1, -1]),
        ({"target": satrnn.Neuron(3)}, lambda z, h: z[3]),
    ]
    for options, score in cases:
        options |= {"baseline": baseline, "depth": 6}
        expected = [score(*own) - score(*run) for run in runs]
        occluded = satrnn.attribute(model, 70, method="occlusion", **options)
        found = satrnn.attribute(model, 70, method="integrated", **options)
        swept = satrnn.sweep(model, method="integrated", **options)
        for alpha in (occluded.alpha, occluded.through_neuron.sum(1), found.alpha, swept.alpha[70]):
            assert_close(alpha, expected, 1e-4)
        rough = satrnn.attribute(model, 70, method="integrated", steps=1, **options)
        assert np.array_equal(rough.residual, rough.alpha - occluded.alpha)


def test_scattered_positions_in_a_long_text():
    model, chosen = random_model(128, length=50_000), [49_998, 3, 4100, 4090, 3, 30_000, 30_049]
    swept = satrnn.sweep(model, method="occlusion", positions=chosen)
    for t, row in zip(chosen, swept.alpha, strict=True):
        assert np.array_equal(satrnn.attribute(model, t, method="occlusion").alpha, row[: t + 1])


def test_the_authors_checkpoint_gradient_agrees_little_with_effect(paper):
    gradient, effect = (
        np.abs(satrnn.sweep(paper, method=m).alpha[49:]) for m in ("gradient", "occlusion")
    )
    agreement = np.mean(
        [spearmanr(a, b)[0] for a, b in zip(gradient[::5], effect[::5], strict=True)]
    )
    assert agreement == pytest.approx(0.30, abs=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "occlusion", "convention": "paper"}, "no occlusion form"),
        ({"method": "occlusion", "replacement": b"a"}, "replacement goes with"),
        ({"method": "substitution", "baseline": "mean"}, "no baseline"),
        ({"method": "integrated", "steps": 0}, "steps must be at least 1"),
        ({"method": "occlusion", "per_neuron": True}, "per_neuron goes with"),
    ],
)
def test_options_that_do_not_fit_a_method(options, message):
    with pytest.raises(satrnn.SatrnnError, match=message):
        satrnn.sweep(random_model(), **options)


def edited_states(model, edit):
    Wx, Wh, bh, _, _ = reference.weights(model)
    states = [np.zeros(model.hidden)]
    for t, symbol in enumerate(reference.tokens(model, model.data)):
        states.append(np.tanh(Wx[:, symbol] + Wh @ states[-1] + bh))
        edit(t, states[-1])
    return np.array(states[1:])


def test_state_edits_match_a_plain_loop():
    model = random_model(100)
    other = model.data[::-1].copy()
    donor = reference.states(model, other)[1]

    def edit(t, h):
        h[5] = 0
        if t == 20:
            h[[1, 2]] = 0.5, -0.25
            h[1] *= -1
        if t in (30, 31):
            h[7] = donor[t, 7]
        if t == 40:
            h[:50] = donor[59, :50]

    edits = [Zero(None, 5), Set(20, [1, 2], [0.5, -0.25]), Flip(20, 1), Patch([30, 31], 7, other)]
    found = satrnn.intervene(model, [*edits, Patch(40, range(50), other, 59)])
    h, original = edited_states(model, edit)[:-1], reference.states(model, model.data)[1][:-1]
    before, after = (reference.log_probabilities(model, states) for states in (original, h))
    y = np.arange(59), reference.tokens(model, model.data[1:])
    assert_close(found.h, h, 1e-5)
    assert_close(found.effect, before[y] - after[y], 1e-4)
    assert_close(found.kl, np.sum(np.exp(before) * (before - after), 1) / np.log(2), 1e-4)
    assert_close(found.probability(model.vocab[2:3]), np.exp(after[:, 2]), 1e-5)
    assert np.array_equal(found.sign_changes, np.sum((h < 0) != (original < 0), 1))
    assert satrnn.bpc(model) == pytest.approx(found.bpc_before)


def test_an_edit_reaches_only_later_positions():
    model = random_model()
    whole = satrnn.intervene(model, Flip(20, 3))
    assert not whole.effect[:20].any()
    assert whole.effect[20]
    part = satrnn.intervene(model, Flip(20, 3), positions=[25, 22])
    assert np.array_equal(part.bits, whole.bits[[25, 22]])


def test_cuts_zero_the_weights_they_name():
    model = random_model()
    Wx, Wh, Wy = model.Wx.copy(), model.Wh.copy(), model.Wy.copy()
    Wx[3, 1] = Wh[4, 5] = Wy[2, 6] = 0
    cuts = Cut("Wx", 3, model.vocab[1:2]), Cut("Wh", 4, 5), Cut("Wy", model.vocab[2:3], 6)
    expected = reference.bits(model.replace(Wx=Wx, Wh=Wh, Wy=Wy), model.data)
    assert_close(satrnn.intervene(model, cuts, positions=range(9, 59)).bits, expected[9:], 1e-5)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (Zero(60, 0), "out of range"),
        (Flip(0, 16), "no neuron 16"),
        (Set(0, 0, float("nan")), "finite"),
        (Set(0, 0, [1, 2]), "cannot take the values"),
        (Patch(9, 0, b"ab"), "source has 2 bytes"),
        (Cut("bh", 0, 0), "matrix must be one of"),
        (Cut("Wx", 0, 0), "must be a symbol"),
        ("flip", "is not a Set"),
    ],
)
def test_bad_edits(edit, message):
    with pytest.raises(satrnn.SatrnnError, match=message):
        satrnn.intervene(planted_register(b"abc" * 20), edit)


def test_faithfulness_curves_match_plain_reruns():
    model = random_model()
    found = satrnn.faithfulness(model, 30, depth=6)
    gradient, effect = (
        satrnn.attribute(model, 30, depth=6, method=m).alpha for m in ("gradient", "occlusion")
    )
    order = 30 - np.argsort(-np.abs(gradient))

    def score(erased):
        columns = reference.weights(model)[0].T[reference.tokens(model, model.data[:31])]
        columns[erased] = 0
        logs = reference.log_probabilities(model, reference.states(model, None, columns)[1][30])
        return logs[model.vocab.index(model.data[31])]

    assert_close(found.deletion, [score(order[:k]) for k in range(7)], 1e-5)
    assert_close(found.sufficiency, [score(order[k:]) for k in range(7)], 1e-5)
    assert found.agreement == pytest.approx(spearmanr(np.abs(gradient), np.abs(effect))[0])
    assert np.array_equal(
        satrnn.faithfulness(model, 30, depth=6, method=gradient).deletion, found.deletion
    )


def test_a_faithful_order_beats_the_random_one():
    model = planted_register(b"abc" * 20)
    found = satrnn.faithfulness(model, range(3, 59), method="occlusion", depth=10)
    assert found.deletion[1] == pytest.approx(np.log(0.25), abs=1e-3)
    assert found.sufficiency[1] == pytest.approx(found.deletion[0], abs=1e-3)
    assert found.random_deletion[1] > found.deletion[1] + 1
    assert found.random_sufficiency[1] < found.sufficiency[1] - 1
    assert found.agreement == pytest.approx(1)


def test_which_neurons_predict_a_newline_after_a_colon():
    model = char_rnn()
    text = model.data.tobytes()
    colons = [t for t in range(len(text)) if text[t : t + 2] == b":\n"]
    erased = [satrnn.attribute(model, t, method="occlusion", depth=1) for t in colons]
    carriers = np.argsort(-np.mean([result.through_neuron[0] for result in erased], axis=0))
    cut, control = (
        satrnn.intervene(model, satrnn.Cut("Wx", some, b":"), positions=colons)
        .probability(b"\n")
        .mean()
        for some in (carriers[:8], carriers[100:108])
    )
    print(carriers[:8], cut, control)
    assert cut < 0.1 < 0.85 < control
