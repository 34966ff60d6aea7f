import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import satrnn
from tests import reference
from tests.builders import assert_close, linear_model, models, random_model

pytestmark = pytest.mark.kernels


@given(models, st.integers(1, 70), st.sampled_from(["exact", "paper"]), st.data())
def test_alone_and_in_a_sweep_match_float64(model, depth, convention, draw):
    t = draw.draw(st.integers(0, len(model.data) - 2))
    options = {"depth": depth, "convention": convention}
    parts = reference.per_neuron(model, model.data, t, depth, convention)
    gradients = reference.gradients(model, model.data, t, depth)
    alone = satrnn.attribute(model, t, **options)
    swept = satrnn.sweep(model, per_neuron=True, gradient=True, **options)
    lags = min(depth, t + 1)
    for lag in range(lags):
        size = np.abs(parts[lag]).sum()
        for found in (alone.alpha[lag], swept.alpha[t, lag]):
            assert found == pytest.approx(parts[lag].sum(), abs=1e-3 * size)
    assert alone.alpha.shape == (lags,)
    assert swept.alpha.shape == (len(model.data) - 1, depth)
    assert not swept.alpha[t, lags:].any()
    assert not swept.per_neuron[t, lags:].any()
    for found in (alone.per_neuron, swept.per_neuron[t, :lags]):
        assert_close(found, parts, 1e-4)
    for found in (alone.gradient, swept.gradient[t, :lags]):
        assert_close(found, gradients, 1e-4)


def finite_differences(model, t, score, baseline=0.0):
    columns = reference.weights(model)[0].T[reference.tokens(model, model.data[: t + 1])]

    def scored(lag, step):
        moved = columns.copy()
        moved[t - lag] += step * (columns[t - lag] - baseline)
        z, h = reference.states(model, None, moved)
        return score(z[t], h[t])

    return [(scored(lag, 1e-6) - scored(lag, -1e-6)) / 2e-6 for lag in range(t + 1)]


@pytest.mark.parametrize("t", [0, 1, 10, 11])
@pytest.mark.parametrize("baseline", ["zero", "mean"])
def test_every_score_matches_finite_differences(t, baseline):
    model = random_model(length=12)
    a, b = model.vocab[3:4], model.vocab[5:6]
    logs = reference.log_probabilities
    cases = [
        ({"target": a}, lambda z, h: logs(model, h)[3]),
        ({"target": a, "score": "logit"}, lambda z, h: reference.logits(model, h)[3]),
        ({"target": a, "against": b}, lambda z, h: logs(model, h)[3] - logs(model, h)[5]),
        ({"target": satrnn.Neuron(4)}, lambda z, h: z[4]),
    ]
    if t < 11:
        y = model.vocab.index(model.data[t + 1])
        cases.append(({}, lambda z, h: logs(model, h)[y]))
        cases.append(({"against": b}, lambda z, h: logs(model, h)[y] - logs(model, h)[5]))
    mean = model.Wx.T[reference.tokens(model, model.data)].mean(0) * (baseline == "mean")
    for options, score in cases:
        expected = finite_differences(model, t, score, mean)
        found = satrnn.attribute(model, t, baseline=baseline, **options)
        swept = satrnn.sweep(model, positions=[t], baseline=baseline, **options)
        for alpha in (found.alpha, found.per_neuron.sum(1), swept.alpha[0, : t + 1]):
            assert_close(alpha, expected, 1e-4)


def test_the_authors_checkpoint_at_42(paper):
    exact = [0.00723, 0.00201, 0.00036, -0.00102, -0.00014]
    as_printed = [0.00787, 0.00690, -0.00106, -0.00386, -0.00662]
    assert satrnn.attribute(paper, 42).alpha[:5] == pytest.approx(exact, abs=5.1e-6)
    found = satrnn.attribute(paper, 42, convention="paper").alpha[:5]
    assert found == pytest.approx(as_printed, abs=5.1e-6)


def errors_against_autograd(model, z):
    """Each position's worst error over its largest |alpha|, if the run has these z."""
    torch = pytest.importorskip("torch")
    Wx, Wh, bh, Wy, by = map(torch.tensor, reference.weights(model))
    x, t, z = torch.tensor(model.data.astype(int)), torch.arange(1023), torch.tensor(z)
    scales = torch.ones(1023, 50, dtype=torch.float64, requires_grad=True)
    h = torch.zeros(1023, 128, dtype=torch.float64)
    for lag in reversed(range(50)):
        moving = scales[:, lag, None] * Wx.T[x[t - lag]] + h @ Wh.T + bh
        h = (moving - moving.detach() + z[t - lag]).tanh() * (t >= lag)[:, None]
    (h @ Wy.T + by).log_softmax(1)[t, x[1:]].sum().backward()
    expected = scales.grad.numpy()
    alone = [np.pad(satrnn.attribute(model, t).alpha, (0, max(49 - t, 0))) for t in range(1023)]
    found = np.array([satrnn.sweep(model).alpha, alone])
    return np.abs(found - expected).max(2) / np.abs(expected).max(1)


@pytest.mark.parametrize("seed", range(3))
def test_the_authors_checkpoint_against_autograd(paper, seed):
    """In any order of the neurons, and so of the sums.

    The network amplifies the rounding of its states, so the worst case is judged on the same ones.
    """
    j = np.random.default_rng(seed).permutation(128)
    model = paper.replace(Wx=paper.Wx[j], Wh=paper.Wh[j][:, j], bh=paper.bh[j], Wy=paper.Wy[:, j])
    assert errors_against_autograd(model, satrnn.run(model).z.astype(float)).max() < 1e-4
    assert np.median(errors_against_autograd(paper, reference.states(paper, paper.data)[0])) < 1e-4


def both_ways(model, depth):
    t = len(model.data) - 2
    yield satrnn.attribute(model, t, depth=depth).alpha
    yield satrnn.sweep(model, depth=depth, positions=range(t - 9, t + 1)).alpha[-1]


@pytest.mark.parametrize(
    ("Wh", "entry", "depth"),
    [
        (0.5, None, 500),
        (0.5, None, 1000),
        (np.diag([1, 0.5]), [0, 1], 500),
        (np.diag([1] * 127 + [0.5]), [0] * 127 + [1], 500),
        (np.eye(128) / 2, None, 500),
        (3, None, 500),
        (3, None, 640),
        (2.0**-100, None, 10),
        (2.0**90, None, 11),
    ],
)
def test_fading_and_growing_gradients_are_right_to_the_end(Wh, entry, depth):
    ratio = float(np.atleast_2d(Wh)[-1, -1])
    for alpha in both_ways(linear_model(Wh, depth + 20, entry), depth):
        assert alpha[0] > 0
        np.testing.assert_allclose(alpha, alpha[0] * ratio ** np.arange(depth), rtol=1e-4)


def test_a_gradient_beyond_float64_is_an_error():
    model = linear_model(3, 1020)
    for call in (
        lambda: satrnn.attribute(model, 1010, depth=1000),
        lambda: satrnn.sweep(model, depth=1000),
    ):
        with pytest.raises(OverflowError, match=r"float64.*use depth=64\d or less") as raised:
            call()
        assert isinstance(raised.value, satrnn.SatrnnError)


@pytest.mark.parametrize("scale", [10, 40, 100, 1000])
@pytest.mark.parametrize("hidden", [3, 24, 128])
def test_saturated_gates_give_no_false_zeros(scale, hidden):
    model = random_model(hidden, scale=scale, length=40)
    run = satrnn.run(model)
    passed = run.z.astype(np.float64), run.h.astype(np.float64)
    swept = satrnn.sweep(model, depth=12).alpha
    for t in range(39):
        parts = reference.per_neuron(model, model.data, t, 12, passed=passed)
        slack = 2e-3 * np.abs(parts).sum(1) + 1e-290
        for found in (swept[t, : t + 1], satrnn.attribute(model, t, depth=12).alpha):
            assert np.all(np.abs(found - parts.sum(1)) <= slack)


def test_a_contrast_is_a_difference_of_scores():
    model = random_model()
    a, b = model.vocab[:1], model.vocab[1:2]

    def alpha(**options):
        return satrnn.attribute(model, 30, **options).alpha

    assert_close(alpha(target=a, against=b), alpha(target=a) - alpha(target=b), 1e-5)
    assert np.array_equal(alpha(target=a, against=b), -alpha(target=b, against=a))
    assert not alpha(target=a, against=a).any()


def test_positions_come_back_in_the_order_given():
    model = random_model(length=200)
    whole = satrnn.sweep(model, per_neuron=True)
    mask = np.arange(199) % 7 == 0
    for positions in ([150, 3, 150, 0], mask, slice(None, None, -5), range(4, 90, 2)):
        part = satrnn.sweep(model, positions=positions, per_neuron=True)
        assert np.array_equal(part.positions, np.arange(199)[positions])
        assert_close(part.alpha, whole.alpha[positions], 1e-5)
        assert_close(part.per_neuron, whole.per_neuron[positions], 1e-5)


def test_a_long_text_crosses_windows_without_a_seam():
    model = random_model(128, length=50_000)
    swept = satrnn.sweep(model, depth=8).alpha
    for t in (49_998, 4095, 4096, 4100, 20_000, 7):
        assert_close(satrnn.attribute(model, t, depth=8).alpha, swept[t], 1e-4)


@pytest.mark.parametrize(
    ("t", "text", "message"),
    [
        (59, None, "last byte.*name a target"),
        (60, None, "out of range.*0 to 58"),
        (-1, None, "out of range"),
        (0, 0, "has 0 bytes"),
        (0, 1, "last byte"),
    ],
)
def test_positions_out_of_range(t, text, message):
    model = random_model()
    with pytest.raises(IndexError, match=message):
        satrnn.attribute(model, t, None if text is None else model.data[:text])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": 0}, "depth must be at least 1"),
        ({"depth": 2.5}, "depth must be a whole number"),
        ({"depth": 10**9}, "above the limit"),
        ({"method": "magic"}, "method must be one of"),
        ({"convention": None}, "convention must be one of"),
        ({"score": "p"}, "score must be one of"),
        ({"baseline": 0}, "baseline must be one of"),
        ({"target": 97}, "such as 'a'"),
        ({"target": set()}, "empty set"),
        ({"target": b"ab"}, "has 2"),
        ({"target": b"z"}, "not among the model's outputs"),
        ({"target": satrnn.Neuron(1)}, "no neuron 1"),
        ({"target": satrnn.Neuron(0), "against": b"a"}, "cannot go with a neuron"),
    ],
)
def test_bad_options_are_named(options, message):
    model = linear_model(0.5, 9)
    for call in (
        lambda: satrnn.attribute(model, 3, **options),
        lambda: satrnn.sweep(model, **options),
    ):
        with pytest.raises(satrnn.SatrnnError, match=message):
            call()


@pytest.mark.parametrize("positions", [[], [59], [-1], [0.5], [[1]], [True] * 7, 3, range(99)])
def test_bad_positions_are_refused(positions):
    with pytest.raises(satrnn.SatrnnError, match="position"):
        satrnn.sweep(random_model(), positions=positions)


def test_a_huge_output_is_refused_before_any_work(monkeypatch):
    model = random_model(128, length=880_672)
    monkeypatch.setattr("satrnn.core.trajectory.Trajectory.states", None)
    with pytest.raises(satrnn.SatrnnError, match=r"45\.5 GB.*positions or depth"):
        satrnn.sweep(model, per_neuron=True)


def test_results_survive_json_and_pickle():
    result = satrnn.attribute(random_model(), 20, baseline="mean")
    assert json.loads(json.dumps(result.to_dict()))["alpha"] == result.alpha.tolist()
    assert np.array_equal(pickle.loads(pickle.dumps(result)).per_neuron, result.per_neuron)


@pytest.mark.parametrize("method", ["gradient", "occlusion"])
def test_a_sweep_to_disk(tmp_path, method):
    model, path = random_model(length=3000), tmp_path / "alpha.npy"
    options = {"method": method, "depth": 500, "positions": slice(None, None, -1)}
    stored, held = satrnn.sweep(model, out=path, **options), satrnn.sweep(model, **options)
    assert isinstance(stored.alpha, np.memmap)
    assert_close(np.load(path), held.alpha, 1e-6)
    assert_close(stored.mean_abs_alpha, np.abs(held.alpha).sum(0) / (2999 - np.arange(500)), 1e-6)
    with pytest.raises(OverflowError):
        satrnn.sweep(linear_model(3, 1020), depth=1000, out=path)
    assert np.load(path).shape == (2999, 500)
    assert list(tmp_path.iterdir()) == [path]
