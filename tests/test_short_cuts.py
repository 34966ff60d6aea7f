"""Work that is skipped, or done early, must leave the results as float64 gives them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import satrnn
from satrnn.attribution import _sweep, short_cuts
from tests import reference
from tests.builders import char_rnn, random_model

pytestmark = pytest.mark.kernels


@pytest.fixture
def redone(monkeypatch):
    """Makes every sweep skip, and lists the positions that fell back on all the gates."""
    positions, in_full = [], short_cuts.fill_gradients

    def noting(question, states, some, alpha):
        positions.extend(some.tolist())
        in_full(question, states, some, alpha)

    monkeypatch.setattr(short_cuts, "fill_gradients", noting)
    monkeypatch.setattr(_sweep, "skipping_pays", lambda *given: True)
    return positions


def errors(model, alpha, positions):
    """Against float64 on the run's own z: each entry's error over the mass of its paths."""
    Wx, Wh, _, Wy, _ = reference.weights(model)
    ran, x = satrnn.run(model), np.array(reference.tokens(model, model.data))
    z, t = ran.z.astype(float), np.array(positions)
    gates = reference.gates(z) if model.activation == "tanh" else z > 0
    chances = np.exp(reference.log_probabilities(model, ran.h[t].astype(float)))
    chances[np.arange(len(t)), x[t + 1]] = 0
    doubt = chances.sum(1, keepdims=True)
    g, mass = doubt * Wy[x[t + 1]] - chances @ Wy, doubt * abs(Wy[x[t + 1]]) + chances @ abs(Wy)
    found = np.zeros(alpha.shape)
    for lag in range(alpha.shape[1]):
        g, mass = (each * gates[t - lag] * (t >= lag)[:, None] for each in (g, mass))
        columns = Wx.T[x[t - lag]]
        size = np.vecdot(mass, abs(columns)) + 1e-280
        found[:, lag] = np.abs(alpha[:, lag] - np.vecdot(g, columns)) / size
        g, mass = g @ Wh, mass @ abs(Wh)
    return found


def steep(hidden, scale, seed, length=150, **changes):
    model = random_model(hidden, 7, length, seed, scale=scale)
    return model.replace(Wy=model.Wy / scale, **changes)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("hidden", "scale", "depth"),
    [(1, 3, 9), (7, 30, 50), (33, 1, 17), (64, 12, 64), (100, 40, 41), (130, 1000, 50), (9, 9, 1)],
)
def test_skipping_keeps_every_lag_to_rounding(redone, hidden, scale, depth, seed):
    model = steep(hidden, scale, seed)
    found = satrnn.sweep(model, depth=depth)
    assert errors(model, found.alpha, found.positions).max() < 2e-5
    assert len(redone) < len(found.positions)


@pytest.mark.parametrize("positions", [[0], [3, 4, 90, 91, 99, 148], range(0, 149, 3)])
def test_skipping_at_some_positions(redone, positions):
    model = steep(48, 20, 0)
    found = satrnn.sweep(model, depth=8, positions=positions)
    assert errors(model, found.alpha, positions).max() < 2e-5


def test_a_relu_skips_its_silent_neurons(redone):
    model = random_model(70, 7, 200)
    model = model.replace(activation="relu")
    found = satrnn.sweep(model)
    assert errors(model, found.alpha, found.positions).max() < 2e-5
    assert not redone


def test_a_path_through_a_closed_gate_alone_is_not_lost(redone):
    """Neuron 0 is wide open but deaf. All that the input does passes a gate of 2e-13."""
    Wx, Wh = [[0, 0], [15, -15]], [[0.5, 0], [0, 0.5]]
    model = satrnn.Model(Wx, Wh, [0, 0], [[1, 1], [0, 0]], [0, 0], b"abba" * 30, b"ab")
    found = satrnn.sweep(model, depth=6)
    assert np.all(found.alpha[6:] != 0)
    assert errors(model, found.alpha, found.positions).max() < 2e-5


@pytest.mark.parametrize("seed", range(4))
def test_skipping_with_weights_of_every_size(redone, seed):
    model, random = steep(24, 25, seed), np.random.default_rng(seed)
    faded = {
        name: getattr(model, name)
        * 10.0 ** -random.choice([0, 0, 4, 9], getattr(model, name).shape)
        for name in ("Wx", "Wh", "Wy")
    }
    model = model.replace(**faded)
    found = satrnn.sweep(model, depth=12)
    assert errors(model, found.alpha, found.positions).max() < 2e-5


def test_a_saturated_checkpoint_skips_by_default_and_loses_no_accuracy(monkeypatch):
    model, in_full = char_rnn(700), []
    monkeypatch.setattr(short_cuts, "fill_gradients", lambda *given: in_full.append(given))
    skipped = satrnn.sweep(model)
    assert not in_full
    whole = satrnn.sweep(model, gradient=True)
    ours, theirs = (errors(model, each.alpha, each.positions) for each in (skipped, whole))
    assert ours.max() < 2 * theirs.max()
    assert ours.mean() < 1.5 * theirs.mean()


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_a_sparse_network_in_float64(activation):
    model = random_model(40, 7, 130, gain=2).replace(activation=activation)
    model = model.replace(Wh=model.Wh * (np.random.default_rng(0).random((40, 40)) < 0.08))
    found = satrnn.sweep(model, per_neuron=True, gradient=True)
    assert errors(model, found.alpha, found.positions).max() < 2e-5
    counted, having = satrnn.census(model), 129 - np.arange(50)[:, None]
    assert counted.gradient_mass * having == pytest.approx(np.abs(found.gradient).sum(0))
    assert counted.alpha_mass * having == pytest.approx(np.abs(found.per_neuron).sum(0))


def substituted(model, source, symbol):
    """The drop in ln P at each later position, by a plain run of the changed text."""
    changed = bytearray(model.data)
    changed[source : source + 1] = symbol
    drops = satrnn.run(model, bytes(changed)).bits - satrnn.run(model).bits
    return drops[source:] * np.log(2)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("gain", "scale"), [(0.4, 1), (0.8, 10), (0.9, 4), (1.6, 1), (0.5, 1e-4)])
def test_a_rerun_stops_only_where_nothing_but_rounding_is_left(gain, scale, seed):
    model = random_model(33, 5, 400, seed, gain=gain / min(scale, 1), scale=scale)
    options = {"method": "substitution", "replacement": model.vocab[:1]}
    found = satrnn.sweep(model, **options).alpha
    rounding = 2.0**-21 * np.abs(model.Wy).max(0).sum() + 1e-6
    # Where a plain run's own rounding is amplified, float64 differs from it by as much.
    noise = np.abs(satrnn.run(model).bits - reference.bits(model, model.data)) * np.log(2)
    for source in range(0, 340, 3):
        expected = substituted(model, source, model.vocab[:1])[:50]
        error = np.abs(np.diagonal(found[source:]) - expected)
        assert error.max() <= 4 * rounding + 10 * noise[source : source + 50].max()
    for t in (60, 398):
        assert np.array_equal(satrnn.attribute(model, t, **options).alpha, found[t])
    assert gain > 0.5 or not found[:, 30:].any()


@pytest.mark.parametrize("size", [10, 1000])
@pytest.mark.parametrize("target", [None, satrnn.Neuron(0)])
def test_a_latch_that_amplifies_a_few_roundings_is_followed(size, target):
    """Two constant neurons cancel in its input, beside which the symbol's push is tiny."""
    Wx, Wh = [[0, 8e-7 * size], [0, 0], [0, 0]], [[1.5, size, -size], [0, 0, 0], [0, 0, 0]]
    model = satrnn.Model(Wx, Wh, [0, 20, 20], [[3, 9, -9], [-3, 0, 0]], [0, 0], b"a" * 60, b"ab")
    found = satrnn.attribute(model, 50, method="substitution", replacement="b", target=target)
    changed = satrnn.run(model, b"a" * 10 + b"b" + b"a" * 49)
    expected = -changed.z[50, 0] if target else substituted(model, 10, b"b")[40]
    assert found.alpha[40] == pytest.approx(expected, abs=1e-5)
    assert abs(expected) > 0.5


def test_a_counter_of_a_few_ulps_is_followed():
    step = 2.0**-12
    Wx, Wy = [[0, step], [0, 0]], [[1 / step, -1 / step], [0, 0]]
    model = satrnn.Model(Wx, np.eye(2), [0, 0], Wy, [0, 0], b"a" * 30, b"ab")
    model = model.replace(h0=[1000, 1000], activation="relu")
    found = satrnn.attribute(model, 20, depth=12, method="substitution", replacement="b")
    assert found.alpha == pytest.approx(np.log(0.5) + np.logaddexp(0, -1), abs=1e-6)


@pytest.mark.parametrize("crowded", [False, True])
@pytest.mark.parametrize("hidden", [288, 401])
@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_two_cores_give_the_states_of_one(monkeypatch, hidden, activation, crowded):
    """In a crowd the helper stalls, and the leader takes over."""
    model = random_model(hidden, 9, 1500, gain=3 if activation == "tanh" else 1)
    model, text = model.replace(activation=activation), model.data.tobytes()
    with ThreadPoolExecutor(6 if crowded else 1) as pool:
        paired = list(pool.map(lambda _: satrnn.run(model, text), range(6)))
    monkeypatch.setenv("SATRNN_NUM_THREADS", "1")
    alone = satrnn.run(model, text)
    for ran in paired:
        assert np.array_equal(ran.z, alone.z)
        assert np.array_equal(ran.h, alone.h)


@pytest.mark.parametrize(("gain", "scale"), [(0.4, 1), (0.5, 4), (0.9, 1)])
def test_runs_from_donors_lose_nothing_by_stopping(gain, scale):
    """With under 32 positions every other state is a donor, and reads the whole window."""
    model, t = random_model(20, 5, 31, gain=gain, scale=scale), 29
    h, target = reference.states(model, model.data)[1], reference.tokens(model, model.data)[t + 1]

    def mean_score(read):
        donors = np.delete(h, t - read, 0)
        window = model.data[t + 1 - read : t + 1]
        ends = [reference.states(model.replace(h0=start), window)[1][-1] for start in donors]
        return np.mean([reference.log_probabilities(model, end)[target] for end in ends])

    expected = np.diff([mean_score(read) for read in range(1, 29)])
    found = satrnn.attribute(model, t, method="context", depth=28).alpha
    assert found[1:] == pytest.approx(expected, abs=2e-5 * scale)
    assert gain > 0.4 or not found[20:].any()
