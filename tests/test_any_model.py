"""Any vocabulary, labelling, start state and activation, against plain float64 and autograd."""

import concurrent.futures
import json
import pickle
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import satrnn
from satrnn import analysis, boolean, construct, counting
from satrnn.core import trajectory
from satrnn.core._model import WEIGHT_NAMES, encoded_for
from satrnn.training.session import Session
from tests import reference
from tests.builders import assert_close
from tests.cases import LABELLINGS, cases, random_case

approx = pytest.approx
kernels = pytest.mark.kernels


def log_probabilities(case, i, **changes):
    h = reference.states(case.model, case.inputs[i], **changes)[1]
    return reference.log_probabilities(case.model, h)


def goals(case, own):
    """(options, the score as a function of the logits of any array library)."""
    names, last = case.outputs, len(case.outputs) - 1

    def pooled(logits, members):
        total = sum(np.e ** logits[m] for m in members)
        return total.log() if hasattr(total, "log") else np.log(total)

    everything = range(len(names))
    found = [
        ({}, lambda x: x[own] - pooled(x, everything)),
        ({"against": names[0]}, lambda x: x[own] - x[0]),
        ({"score": "logit"}, lambda x: x[own] - (x[1 - own] if len(case.model.by) == 1 else 0)),
    ]
    if last > 1:
        some, others = {names[0], names[last]}, [names[1], names[0]]
        found += [
            ({"target": some}, lambda x: pooled(x, [0, last]) - pooled(x, everything)),
            (
                {"target": some, "against": others},
                lambda x: pooled(x, [0, last]) - pooled(x, [0, 1]),
            ),
            ({"target": some, "score": "logit"}, lambda x: pooled(x, [0, last])),
        ]
    return found


@kernels
@given(cases)
def test_a_run_matches_float64(case):
    run, model = satrnn.run(case.model), case.model
    z, h = map(np.vstack, zip(*(reference.states(model, row) for row in case.inputs), strict=True))
    logs, (t, _, _, y) = reference.log_probabilities(model, h), np.array(case.scored).T
    assert_close(run.z, z, 1e-5)
    assert_close(run.h, h, 1e-4)
    assert_close(run.logits, reference.logits(model, h), 1e-4)
    assert_close(run.probabilities, np.exp(logs), 1e-4)
    assert np.array_equal(run.scored, t)
    assert_close(run.bits, -logs[t, y] / np.log(2), 1e-4)
    assert run.accuracy == np.mean(logs[t].argmax(1) == y)
    assert satrnn.bpc(model) == approx(run.bpc, rel=1e-12) == satrnn.census(model).bpc


@kernels
@given(cases, st.data())
def test_gradients_match_autograd(case, draw):
    torch, model = pytest.importorskip("torch"), case.model
    t, i, step, own = draw.draw(st.sampled_from(case.scored))
    Wx, Wh, bh, Wy, by = map(torch.tensor, reference.weights(model))
    for options, score in goals(case, own):
        scales = torch.ones(step + 1, model.hidden, dtype=torch.float64, requires_grad=True)
        h = torch.zeros_like(bh) if model.h0 is None else torch.tensor(model.h0).double()
        for scale, x in zip(scales, case.inputs[i], strict=False):
            h = getattr(torch, model.activation)(scale * Wx[:, x] + Wh @ h + bh)
        logits = Wy @ h + by
        score(torch.cat([0 * logits, logits]) if len(by) == 1 else logits).backward()
        parts = scales.grad.numpy()[::-1][:20]
        slack = 1e-3 * np.abs(parts).sum(1) + 1e-12
        alone = satrnn.attribute(model, t, depth=20, **options)
        swept = satrnn.sweep(model, depth=20, per_neuron=True, **options)
        row = swept.positions.tolist().index(t)
        assert not swept.alpha[row, len(parts) :].any()
        for alpha in (alone.alpha, swept.alpha[row, : len(parts)]):
            assert np.all(np.abs(alpha - parts.sum(1)) <= slack)
        for found in (alone.per_neuron, swept.per_neuron[row, : len(parts)]):
            assert np.all(np.abs(found - parts) <= slack[:, None])
        if model.hidden < 20 and "score" not in options:
            exact = satrnn.exact.attribute(model, t, depth=20, **options).alpha
            assert exact == approx(parts.sum(1), rel=1e-6, abs=1e-12)


@kernels
@given(cases, st.data())
def test_erasures_match_plain_reruns(case, draw):
    model = case.model
    t, i, step, own = draw.draw(st.sampled_from(case.scored))
    before = reference.states(model, case.inputs[i])[1][step]
    other = model.vocab[2:3] if isinstance(model.vocab, bytes) else model.vocab[2]
    for options, score in goals(case, own):
        for method, column in [("occlusion", 0), ("substitution", model.Wx[:, 2])]:
            asked = options | {"method": method, "depth": 9}
            asked |= {"replacement": other} if method == "substitution" else {}
            after = [
                reference.rerun(model, case.inputs[i], step, lag, column)[1]
                for lag in range(min(9, step + 1))
            ]
            scores = [score(reference.logits(model, h)) for h in (before, *after)]
            expected = approx(scores[0] - np.array(scores[1:]), rel=1e-3, abs=1e-4)
            alone, swept = satrnn.attribute(model, t, **asked), satrnn.sweep(model, **asked)
            assert alone.alpha == expected
            assert np.array_equal(
                swept.alpha[swept.positions == t][0], np.pad(alone.alpha, (0, 9 - len(after)))
            )
            if method == "occlusion":
                assert alone.through_neuron.sum(1) == expected
                integrated = satrnn.attribute(
                    model, t, **asked | {"method": "integrated", "steps": 200}
                )
                assert np.abs(integrated.residual).max() < 0.03 * (1 + np.abs(alone.alpha).max())
    off = (lambda h: h < 0) if model.activation == "tanh" else (lambda h: h <= 0)
    assert alone.sign_changes.tolist() == [np.sum(off(h) != off(before)) for h in after]


@kernels
@given(cases, st.integers(0, 99))
def test_interventions_match_plain_reruns(case, seed):
    model, random = case.model, np.random.default_rng(seed)
    places = [(i, step) for i, row in enumerate(case.inputs) for step in range(len(row))]
    edits = [
        (*places[t], int(random.integers(model.hidden)), random.uniform(0, 1))
        for t in random.integers(len(places), size=12)
    ]
    found = satrnn.intervene(
        model, [satrnn.Set(model.data.position(i, step), j, value) for i, step, j, value in edits]
    )
    logs = [
        log_probabilities(case, i, held=[edit[1:] for edit in edits if edit[0] == i])
        for i in range(len(case.inputs))
    ]
    expected = [-logs[i][step, y] / np.log(2) for _, i, step, y in case.scored]
    assert found.bits == approx(expected, rel=1e-3, abs=1e-5)
    untouched = [all(edit[0] != i for edit in edits) for _, i, _, _ in case.scored]
    assert not found.effect[untouched].any()
    held = satrnn.intervene(model, satrnn.Zero(None, model.hidden - 1)).bpc
    assert analysis.neurons(model, depth=2).dynamics_knockout[-1] == approx(held, rel=1e-9)


@kernels
@given(cases, st.data())
def test_a_sequence_gives_the_same_bits_alone_as_among_others(case, draw):
    model, words = case.model, case.model.data
    t, i, step, _ = draw.draw(st.sampled_from(case.scored))
    first, last, alone = words.position(i, 0), words.position(i), words[i : i + 1]
    together, apart = satrnn.run(model), satrnn.run(model, alone)
    assert np.array_equal(together.z[first : last + 1], apart.z)
    assert np.array_equal(
        together.bits[(together.scored >= first) & (together.scored <= last)], apart.bits
    )
    for method in ("gradient", "occlusion"):
        among = satrnn.attribute(model, t, method=method).alpha
        assert np.array_equal(among, satrnn.attribute(model, step, alone, method=method).alpha)
        swept = satrnn.sweep(model, method=method, depth=20)
        among = swept.alpha[(swept.positions >= first) & (swept.positions <= last)]
        assert np.array_equal(among, satrnn.sweep(model, alone, method=method, depth=20).alpha)


@kernels
@given(cases, st.sampled_from([1, 30, 1000, 1e-6]), st.sampled_from([5, 70]), st.booleans())
def test_meeting_in_the_middle_agrees_with_stepping_back(case, scale, depth, sparse):
    Wx = case.model.Wx.clip(0) if sparse else case.model.Wx
    model = case.model.replace(Wx=scale * Wx, Wh=min(scale, 1) * case.model.Wh)
    for options in ({}, {"target": set(case.outputs[1:]), "baseline": "mean"}):
        options |= {"depth": depth, "positions": slice(None)}
        back = satrnn.sweep(model, per_neuron=True, **options)
        error = np.abs(satrnn.sweep(model, **options).alpha - back.alpha)
        assert np.all(error <= 2e-3 * np.abs(back.per_neuron).sum(2) + 1e-290)


@kernels
@settings(max_examples=15)
@given(cases, st.data())
def test_all_chains_of_a_lag_add_up_to_its_gradient(case, draw):
    t, _, step, _ = draw.draw(st.sampled_from(case.scored))
    lag, target = min(step, 1), set(case.outputs[1:])
    found = satrnn.chains(case.model, t, lag=lag, k=20_000, target=target)
    expected = satrnn.attribute(case.model, t, target=target).alpha[lag]
    assert found.complete
    assert found.weights.sum() == approx(expected, abs=1e-4 * np.abs(found.weights).sum() + 1e-30)


@kernels
@given(cases, st.sampled_from([3, 100]))
def test_a_training_epoch_matches_autograd(case, window):
    torch, model = pytest.importorskip("torch"), case.model
    window = window if len(case.inputs) > 1 else 100
    options = {"window": window, "streams": 99 if len(case.inputs) > 1 else 1, "clip": 1e9}
    session = Session(model, encoded_for(model, None), adam=False, **options)
    running = sum(session.step(0.05) for _ in range(session.steps_per_epoch))

    weights = [torch.tensor(w, requires_grad=True) for w in reference.weights(model)]
    Wx, Wh, bh, Wy, by = weights
    start = torch.zeros_like(bh) if model.h0 is None else torch.tensor(model.h0).double()
    states, total, count = [start] * len(case.inputs), 0, sum(max(r) >= 0 for r in case.targets)
    for first in range(0, 60, window):
        losses = []
        for i, row in enumerate(zip(case.inputs, case.targets, strict=True)):
            h = states[i]
            length = max((t + 1 for t, y in enumerate(row[1]) if y >= 0), default=0)
            begin = first - -length % window
            steps = list(zip(*row, strict=True))[:length]
            for x, y in steps[max(begin, 0) : begin + window]:
                h = getattr(torch, model.activation)(Wx[:, x] + Wh @ h + bh)
                logits = Wy @ h + by
                logits = torch.cat([0 * logits, logits]) if len(by) == 1 else logits
                losses += [-logits.log_softmax(0)[y]] if y >= 0 else []
            states[i] = h.detach()
        if losses:
            total += sum(losses).item()
            gradients = torch.autograd.grad(sum(losses) / count, weights)
            for w, gradient in zip(weights, gradients, strict=True):
                w.data -= 0.05 * gradient
    assert running == approx(total / len(case.scored) / np.log(2), rel=1e-3)
    for name, expected in zip(WEIGHT_NAMES, weights, strict=True):
        change = expected.detach().numpy() - getattr(model, name)
        error = getattr(session.model(), name) - expected.detach().numpy()
        assert np.abs(error).max() <= 5e-3 * np.abs(change).max() + 1e-6


@kernels
@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_long_sequences_restart_with_the_same_bits(monkeypatch, activation):
    case = random_case(labelling="next", activation=activation, count=6, longest=3000)
    whole, words = satrnn.run(case.model), case.model.data
    monkeypatch.setattr(trajectory, "_WINDOW_FLOATS", 1)
    monkeypatch.setattr(trajectory, "_WHOLE_TEXT_FLOATS", 1)
    model, edges = case.model.replace(), [words.position(i, 0) for i in range(6)]
    for t in np.random.default_rng(0).permutation([*edges, *range(0, len(whole.h), 257)]).tolist():
        assert np.array_equal(satrnn.run(model, positions=range(t, t + 1)).h[0], whole.h[t])
    assert satrnn.bpc(model) == approx(whole.bpc, rel=1e-12)
    assert_close(whole.h[edges[5] :], reference.states(model, case.inputs[5])[1], 1e-4)


@pytest.mark.parametrize("labelling", LABELLINGS)
def test_a_census_summarises_the_sweep_wherever_it_runs(labelling, tmp_path):
    model = random_case("tokens", labelling, "relu", hidden=128, count=1500).model
    found, swept = satrnn.census(model, depth=200), satrnn.sweep(model, depth=200)
    assert_close(found.mean_abs_alpha, swept.mean_abs_alpha, 1e-6)
    assert not found.mean_abs_alpha[14:].any()
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        shipped = pickle.loads(pickle.dumps(model))
        again = satrnn.census(shipped, depth=200, executor=pool, checkpoint=tmp_path / "state")
    assert again.to_dict() == found.to_dict()
    for other in (model.replace(h0=None), model.replace(activation="tanh")):
        with pytest.raises(satrnn.SatrnnError, match="another model"):
            satrnn.census(other, depth=200, checkpoint=tmp_path / "state")


def test_a_census_on_dask():
    distributed = pytest.importorskip("distributed")
    model = random_case("tokens", "sigmoid", "relu", count=3000).model
    with distributed.Client(n_workers=1, host="127.0.0.1", dashboard_address=None) as client:
        found = satrnn.census(model, depth=999, executor=client.get_executor())
    assert found.to_dict() == satrnn.census(model, depth=999).to_dict()


@kernels
@given(cases)
def test_signs_start_afresh_in_each_sequence(case):
    model = case.model.replace(activation="tanh")
    Wx, Wh, bh, _, _ = reference.weights(model)
    expected = []
    for row in case.inputs:
        state = np.zeros(model.hidden) if model.h0 is None else np.sign(model.h0)
        for x in row:
            expected.append(state := np.where(Wx[:, x] + Wh @ state + bh < 0, -1, 1))
    found, (t, _, _, y) = boolean.run(model), np.array(case.scored).T
    assert np.array_equal(found.signs, expected)
    cost = -reference.log_probabilities(model, np.array(expected))[t, y].mean() / np.log(2)
    costs = boolean.margins(model).bpc
    assert [found.bpc, boolean.bpc(model), costs["sign dynamics"]] == approx([cost] * 3, rel=1e-4)
    assert costs["tanh"] == approx(satrnn.bpc(model))


@pytest.mark.parametrize("alphabet", ["bytes", "characters", "tokens"])
@pytest.mark.parametrize("labelling", LABELLINGS)
def test_the_um_mpfr_and_files_keep_the_whole_model(alphabet, labelling, tmp_path):
    model = random_case(alphabet, labelling).model
    cost, universal = approx(satrnn.bpc(model), rel=1e-5), satrnn.um.from_model(model)
    universal.write_sn(tmp_path)
    read = satrnn.um.read_sn(tmp_path)
    assert [universal.bpc(), read.bpc(model.data), satrnn.bpc(read.to_model(), model.data)] == [
        cost
    ] * 3
    assert (read.vocab, read.labels) == (model.vocab, model.labels)
    for each in (model, model.replace(activation="relu")):
        assert satrnn.exact.run(each).bpc == approx(satrnn.bpc(each), rel=1e-5)
        each.save(tmp_path / "m")
        back = satrnn.load(tmp_path / "m")
        assert (back.vocab, back.labels, list(back.data)) == (
            each.vocab,
            each.labels,
            list(each.data),
        )
        assert np.array_equal(satrnn.run(back).bits, satrnn.run(each).bits)


def in_word_12(model):
    return int(satrnn.run(model, positions=slice(model.data.position(12, 0), None)).scored[0])


CALLS = {
    "run": satrnn.run,
    "attribute": lambda m: satrnn.attribute(m, in_word_12(m), baseline="mean"),
    "substitution": lambda m: satrnn.attribute(m, in_word_12(m), method="substitution"),
    "sweep": satrnn.sweep,
    "chains": lambda m: satrnn.chains(m, in_word_12(m)),
    "explain": lambda m: satrnn.explain(m, in_word_12(m)),
    "intervene": lambda m: satrnn.intervene(m, [satrnn.Cut("Wh", 1, 2), satrnn.Zero(None, 0)]),
    "faithfulness": lambda m: satrnn.faithfulness(m, slice(None), depth=6),
    "census": satrnn.census,
    "redux": satrnn.redux,
    "readout redux": lambda m: satrnn.redux(m, method="readout", neurons=3),
    "quotient": satrnn.quotient,
    "lyapunov": boolean.lyapunov,
    "assess": boolean.assess,
    "um": satrnn.um.from_model,
    **{name: call for name, call in analysis.ANALYSES.items() if name != "alignment"},
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    "kind",
    [
        ("characters", "next", "relu"),
        ("tokens", "last", "tanh"),
        ("bytes", "sigmoid", "relu"),
        ("indices", "steps", "tanh"),
    ],
    ids="-".join,
)
def test_every_call_prints_sense_or_says_what_it_needs(kind, call):
    model = random_case(*kind).model
    if kind[2] == "relu" and call in ("assess", "um", "saturation"):
        with pytest.raises(satrnn.SatrnnError, match=r"^[^\n]* needs a tanh network"):
            CALLS[call](model)
        return
    result = CALLS[call](model)
    printed = " ".join(str(result).split())
    assert not re.search(r"\b(nan|inf|None|bytes?)\b|(is|at|of|by) n/a", printed)
    assert json.dumps(result.to_dict(), allow_nan=False)
    if call in ("attribute", "chains", "explain"):
        assert re.search(r"\((word|sequence) 1[23], step \d+\)", printed)


@pytest.mark.parametrize("method", [{"method": "mask"}, {"refit": True}])
def test_a_searched_redux_of_a_relu_classifier(method):
    model = random_case("characters", "sigmoid", "relu", hidden=6, count=8, longest=4).model
    found = satrnn.redux(model, budget=40, **method)
    assert found.n_weights <= 40
    assert found.bpc == satrnn.bpc(found.model) < found.magnitude_bpc


@pytest.mark.parametrize(
    "call",
    [
        analysis.alignment,
        satrnn.reproduce,
        construct.hebbian,
        construct.fit_readout,
        construct.swaps,
        construct.correlations,
        lambda m: counting.ngram(m.data),
        lambda m: counting.pmi(m.data),
        lambda m: construct.context_automaton(m.data),
        lambda m: construct.shift_register(m.data),
        lambda m: construct.write_back(m.data),
        lambda m: construct.continuum(m.data),
        lambda m: construct.sparse_training(m.data),
    ],
)
@pytest.mark.parametrize("kind", [("bytes", "next"), ("tokens", "last")])
def test_what_needs_one_text_of_bytes_says_so(call, kind):
    with pytest.raises(satrnn.SatrnnError, match=r"needs (one text of|a model that reads) bytes"):
        call(random_case(*kind).model)


@kernels
@pytest.mark.parametrize("others", [0, 5])
def test_a_relu_state_that_overflows_is_an_error(others):
    words = satrnn.Sequences(["ab"] * others + ["a" * 300])
    model = satrnn.Model([[1, 1]], [[3]], [0], [[1], [-1]], [0, 0], words, "ab", activation="relu")
    t = words.position(others, -2)
    for call in (
        satrnn.run,
        satrnn.bpc,
        satrnn.sweep,
        satrnn.census,
        satrnn.exact.run,
        lambda m: satrnn.explain(m, t),
        lambda m: satrnn.attribute(m, t, method="occlusion"),
    ):
        with pytest.raises(satrnn.SatrnnError, match=rf"overflows.*word {others}, step 7\d"):
            call(model)
    stable = model.replace(Wx=[[-1, -1]])
    with pytest.raises(satrnn.SatrnnError, match="overflows"):
        satrnn.intervene(stable, satrnn.Set(words.position(others, 3), 0, 5))
    with pytest.raises(satrnn.SatrnnError, match="overflows"):
        satrnn.sample(model, 300, prompt=b"a")
    if others:
        assert np.isfinite(satrnn.attribute(model, 0).alpha).all()
