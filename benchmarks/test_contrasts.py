"""Circuits and patching. A goal of 1/n means "at most n of the peer"."""

import jax.numpy as jnp
import numpy as np
import pytest

import satrnn
from benchmarks.peers import with_jax
from benchmarks.peers.attribution_patching import Window
from tests import reference
from tests.builders import char_rnn, paper_model, shared


def trained_on_shakespeare():
    text = shared("shakespeare_train.txt").read_bytes()
    return satrnn.train(text).replace(data=text[:20_000])


MODELS = {
    "char-rnn": lambda: char_rnn(20_000),
    "the authors' checkpoint": paper_model,
    "trained on Shakespeare": trained_on_shakespeare,
    "the bundled model": satrnn.load,
}


def contrasts(model, count, seed=0):
    """One symbol, 1 to 5 back, is replaced by one from the text, with an effect above 2 nats."""
    x, h = np.array(reference.tokens(model, model.data)), satrnn.run(model).h
    random = np.random.default_rng(seed)
    while count:
        t, lag = random.integers(200, len(x) - 1), random.integers(1, 6)
        other = [random.choice(x), *x[t + 1 - lag : t + 1]]
        window = Window(model, h[t - lag - 1], x[t - lag : t + 1], other, x[t + 1])
        if window.effect > 2:
            count -= 1
            yield t, bytes(model.vocab[symbol] for symbol in other), window


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_circuit_sizes(counts, name):
    model, found = MODELS[name](), []
    for t, other, window in contrasts(model, 50):
        circuit = satrnn.circuit(model, t, reference=other)
        assert 0.9 <= circuit.recovered <= 1.1
        peers = window.events_needed("inputs"), window.events_needed("states")
        found.append([len(circuit.events), *peers, circuit.lost])
    ours, by_inputs, by_states, lost = np.median(found, axis=0)
    peers = {"integrated along inputs": by_inputs, "along states": by_states}
    counts(f"median circuit, {name} (lost: {lost:.2f})", ours, peers, 2)


@pytest.mark.parametrize("who", ["satrnn", "JAX scan", "JAX, growing"])
@pytest.mark.parametrize(
    ("name", "pairs", "steps"),
    [
        ("the authors' checkpoint", 1, 6),
        ("the authors' checkpoint", 50, 6),
        ("the authors' checkpoint", 1, 30),
        ("char-rnn", 99, 3),
    ],
)
def test_patching(race, name, pairs, steps, who):
    model = MODELS[name]()
    x, w = np.array(reference.tokens(model, model.data)), with_jax.weights_of(model)
    t = 300 + 7 * np.arange(pairs)
    actual = x[t[:, None] + np.arange(1 - steps, 1)]
    other = np.column_stack([(actual[:, 0] + 1) % len(model.vocab), actual[:, 1:]])
    spelled = [bytes(model.vocab[symbol] for symbol in row) for row in other]
    given = [*map(jnp.array, (satrnn.run(model).h[t - steps], actual, other, x[t + 1]))]
    contenders = {
        "satrnn": lambda: satrnn.patching(model, t, reference=spelled).effect,
        "JAX scan": lambda: with_jax.patching(w, *given, False).block_until_ready(),
        "JAX, growing": lambda: with_jax.patching(w, *given, True).block_until_ready(),
    }
    job = f"patching, {name}, {pairs} x {steps} steps"
    effect = race(job, contenders, who, {"JAX scan": 2, "JAX, growing": 2})
    assert np.abs(effect - contenders["satrnn"]()).max() < 1e-3


@pytest.mark.parametrize("who", ["satrnn", "sweep"])
@pytest.mark.parametrize(
    ("job", "sweeps"),
    [
        ("circuit over 6 steps", 5),
        ("circuit over 50 steps", None),
        ("secant chains over 6 steps", None),
        ("explain, with a contrast 50 steps back", 15),
        ("explain, deep in 880 KB", 15),
        ("describe", None),
        ("sample 1024 bytes, steered", None),
    ],
)
def test_against_a_sweep(race, paper, job, sweeps, who):
    text = paper.data.tobytes()
    near, far = (b"else" + text[505 - steps : 501] for steps in (6, 50))
    long = paper.replace(data=shared("enwik_880k.txt")) if "880" in job else None
    call = {
        "circuit over 6 steps": lambda: satrnn.circuit(paper, 500, text, reference=near).events[0],
        "circuit over 50 steps": lambda: satrnn.circuit(paper, 500, text, reference=far).events[0],
        "secant chains over 6 steps": lambda: satrnn.chains(paper, 500, text, reference=near),
        "explain, with a contrast 50 steps back": lambda: satrnn.explain(
            paper, 500, text, reference=far
        ),
        "explain, deep in 880 KB": lambda: satrnn.explain(long, 800_000),
        "describe": lambda: satrnn.analysis.describe(paper, text),
        "sample 1024 bytes, steered": lambda: satrnn.sample(
            paper, 1024, edits=satrnn.Zero(None, 8)
        ),
    }[job]
    contenders = {"satrnn": call, "sweep": lambda: satrnn.sweep(paper, text)}
    race(job, contenders, who, sweeps and {"sweep": 1 / sweeps})
