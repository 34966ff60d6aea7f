"""The forward pass, gradients and training. Passing the text as `data` bypasses the cache."""

import jax
import numpy as np
import pytest
import torch

import satrnn
from benchmarks.peers import with_jax, with_numpy, with_torch
from satrnn._util.threads import quiet_blas
from tests import reference
from tests.builders import char_rnn, random_model, shared

ready = jax.block_until_ready


def agrees(alpha, ours):
    """A peer must have done the same job. Plain f32 is far off at some positions, so: a median."""
    error = np.abs(np.asarray(alpha) - ours).max(-1) / np.abs(ours).max(-1)
    return np.median(error) < 1e-2


def prepared(model):
    text = model.data.tobytes()
    return (
        text,
        np.array(reference.tokens(model, text)),
        with_jax.weights_of(model),
        with_jax.tokens_of(model, text),
    )


@pytest.mark.parametrize("who", ["satrnn", "JAX", "NumPy", "Captum", "SGEMM limit"])
def test_sweep(race, paper, sgemm, who):
    text, x, w, xj = prepared(paper)
    captum, xt = with_torch.Attributor(paper), torch.tensor(x).long()
    contenders = {
        "satrnn": lambda: satrnn.sweep(paper, text).alpha,
        "JAX": lambda: ready(with_jax.sweep(w, xj)),
        "NumPy": lambda: with_numpy.sweep(paper, x),
        "Captum": lambda: captum.sweep(xt),
        "SGEMM limit": sgemm[0],
    }
    operations = 2 * 1023 * 128 * (50 * 128 + 2 * 256)
    alpha = race("sweep", contenders, who, {"JAX": 1.25}, {"SGEMM limit": sgemm[1] / operations})
    assert who == "SGEMM limit" or agrees(alpha, satrnn.sweep(paper).alpha)


@pytest.mark.parametrize("who", ["satrnn", "JAX"])
@pytest.mark.parametrize(("method", "goal"), [("gradient", 5), ("occlusion", 4)])
def test_a_saturated_sweep(race, method, goal, who):
    text, _, w, xj = prepared(model := char_rnn())
    theirs = with_jax.sweep if method == "gradient" else with_jax.occlusion
    contenders = {
        "satrnn": lambda: satrnn.sweep(model, text, method=method).alpha,
        "JAX": lambda: ready(theirs(w, xj)),
    }
    alpha = race(f"{method} sweep, char-rnn on 10 KB", contenders, who, {"JAX": goal})
    assert agrees(alpha, contenders["satrnn"]())


@pytest.mark.parametrize("who", ["satrnn", "the checkpoint"])
@pytest.mark.parametrize(
    "name", ["weights x 1000", "the sparse bundled model", "context automaton"]
)
def test_sweeps_beyond_f32s_range(race, paper, name, who):
    model = {
        "weights x 1000": paper.replace(Wx=1000 * paper.Wx, Wh=1000 * paper.Wh, bh=1000 * paper.bh),
        "the sparse bundled model": satrnn.load(),
        "context automaton": satrnn.construct.context_automaton(paper.data),
    }[name]
    contenders = {
        "satrnn": lambda: satrnn.sweep(model, model.data.tobytes()),
        "the checkpoint": lambda: satrnn.sweep(paper, paper.data.tobytes()),
    }
    race(f"sweep, {name}", contenders, who, {"the checkpoint": 1})


@pytest.mark.parametrize("who", ["satrnn", "JAX", "NumPy", "Captum"])
def test_attribute(race, paper, who):
    _, x, w, xj = prepared(paper)
    h, hj = with_numpy.states(paper, x), with_jax.states(w, xj)
    captum, ht, xt = with_torch.Attributor(paper), torch.tensor(h), torch.tensor(x).long()
    contenders = {
        "satrnn": lambda: satrnn.attribute(paper, 500).alpha,
        "JAX": lambda: with_jax.attribute(w, hj, xj, 500).block_until_ready(),
        "NumPy": lambda: with_numpy.attribute(paper, h, x, 500),
        "Captum": lambda: captum.attribute(ht, xt, torch.tensor([500])),
    }
    alpha = race("attribute, states known", contenders, who, {"JAX": 2})
    assert agrees(alpha, satrnn.attribute(paper, 500).alpha)


@pytest.mark.parametrize("who", ["satrnn", "JAX", "NumPy"])
def test_states(race, paper, who):
    text, x, w, xj = prepared(paper)
    contenders = {
        "satrnn": lambda: satrnn.run(paper, text).h,
        "JAX": lambda: with_jax.states(w, xj).block_until_ready(),
        "NumPy": lambda: with_numpy.states(paper, x),
    }
    h = race("run", contenders, who, {"JAX": 1.7})
    assert np.abs(h - satrnn.run(paper).h).mean() < 1e-3


@pytest.mark.parametrize("who", ["satrnn", "JAX", "NumPy"])
def test_states_and_bpc(race, paper, who):
    text, x, w, xj = prepared(paper)
    contenders = {
        "satrnn": lambda: satrnn.run(paper, text).bpc,
        "JAX": lambda: float(with_jax.states_and_bpc(w, xj)[1]),
        "NumPy": lambda: with_numpy.bpc(paper, x),
    }
    assert race("run with bpc", contenders, who, {"JAX": 2}) == pytest.approx(0.0792, abs=1e-4)


def training_contenders(text, hidden, epochs):
    start = satrnn.train(text[:2], hidden=hidden, optimizer="sgd", epochs=1)
    w, xj = with_jax.trainable(start), with_jax.tokens_of(start, text)
    trainer, xt = with_torch.Trainer(start), torch.tensor(list(text))
    return {
        "satrnn": lambda: satrnn.train(text, hidden=hidden, optimizer="sgd", epochs=epochs),
        "JAX": lambda: ready(with_jax.sgd_epoch(w, xj, 0.01)),
        "PyTorch": lambda: trainer.epoch(xt),
    }


@pytest.mark.parametrize("who", ["satrnn", "JAX", "PyTorch"])
def test_epoch(race, paper, who):
    contenders = training_contenders(paper.data.tobytes(), 128, epochs=20)
    race("SGD epoch", contenders, who, {"JAX": 2}, {"satrnn": 20})


@pytest.mark.parametrize("who", ["satrnn", "JAX"])
def test_epoch_on_every_byte(race, who):
    """With no absent bytes to train as one, satrnn does all of the readout's work."""
    text = np.random.default_rng(0).permutation(1024).astype(np.uint8).tobytes()
    contenders = training_contenders(text, 128, epochs=20)
    race("SGD epoch, all 256 bytes in the text", contenders, who, per={"satrnn": 20})


@pytest.mark.parametrize("who", ["satrnn", "JAX, 4000 epochs"])
def test_training_to_the_papers_score(race, paper, who):
    text = paper.data.tobytes()
    contenders = {
        "satrnn": lambda: satrnn.train(text),
        "JAX, 4000 epochs": training_contenders(text, 128, 1)["JAX"],
    }
    goals, per = {"JAX, 4000 epochs": 15}, {"JAX, 4000 epochs": 1 / 4000}
    trained = race("train to 0.079 bpc", contenders, who, goals, per)
    assert who != "satrnn" or satrnn.bpc(trained) <= 0.079


def reading(model):
    """1000 passes over Wh in one core's cache, as fast as BLAS can sum it."""
    weights = model.Wh.ravel()

    def passes():
        with quiet_blas:
            for _ in range(1000):
                weights.dot(weights)

    return passes


@pytest.mark.parametrize("who", ["satrnn", "JAX", "limit"])
@pytest.mark.parametrize("size", ["H=32", "H=100", "H=250", "H=512", "100 KB"])
@pytest.mark.parametrize("job", ["sweep", "attribute", "run", "run with bpc", "SGD epoch"])
def test_other_sizes(race, paper, sgemm, job, size, who):
    if who == "limit" and (size not in ("H=250", "H=512") or job == "SGD epoch"):
        pytest.skip("the limit is near only for wide models")
    if size == "100 KB":
        model = paper.replace(data=shared("enwik_880k.txt").read_bytes()[:100_000])
    else:
        model = random_model(int(size[2:]), 256, 1024, gain=1.3)
    text, _, w, xj = prepared(model)
    hj = with_jax.states(w, xj)
    ours, theirs = {
        "sweep": (lambda: satrnn.sweep(model, text), lambda: with_jax.sweep(w, xj)),
        "attribute": (
            lambda: satrnn.attribute(model, 500),
            lambda: with_jax.attribute(w, hj, xj, 500),
        ),
        "run": (lambda: satrnn.run(model, text), lambda: with_jax.states(w, xj)),
        "run with bpc": (
            lambda: satrnn.run(model, text).bpc,
            lambda: with_jax.states_and_bpc(w, xj),
        ),
        "SGD epoch": (None, None),
    }[job]
    contenders, per = {"satrnn": ours, "JAX": lambda: ready(theirs())}, None
    if job == "SGD epoch":
        per = {"satrnn": 2 if size == "100 KB" else 10}
        contenders = training_contenders(text, model.hidden, per["satrnn"])
    elif who == "limit" and job == "sweep":
        who, operations = "SGEMM limit", 2 * 1023 * model.hidden * (50 * model.hidden + 2 * 256)
        contenders, per = {who: sgemm[0]}, {who: sgemm[1] / operations}
    elif who == "limit":
        who, steps = "cache limit", 49 if job == "attribute" else 1024
        # A step reads three quarters of Wh; or where two cores share it, each reads a half.
        share = 0.5 if size == "H=512" and job != "attribute" else 0.75
        contenders, per = {who: reading(model)}, {who: 1000 / (steps * share)}
    goals = {"JAX": 1.5, "SGEMM limit": 0.85, "cache limit": 0.85}  # either one will do
    race(f"{job}, {size}", contenders, who, goals, per)
