import json
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import satrnn
from satrnn import boolean
from tests import reference
from tests.builders import char_rnn, planted_register, random_model, shared

approx = pytest.approx
rationals = np.vectorize(lambda value: Fraction(float(value)) * 2**149, otypes=[object])


def exact_step(model):
    """s, symbol -> s', from each weight's exact value."""
    Wx, Wh, bh = (
        np.vectorize(int, otypes=[object])(rationals(w)) for w in (model.Wx, model.Wh, model.bh)
    )
    return lambda s, symbol: np.where(Wx[:, symbol] + bh + Wh @ s.astype(object) < 0, -1, 1)


@st.composite
def knife_edges(draw, sizes=(1, 3, 8, 31, 33, 64, 65, 130)):
    """Models whose large weights often cancel exactly, leaving nothing or a tiny remainder."""
    hidden = draw(st.sampled_from(sizes))
    model = random_model(hidden, 5, length=12, seed=draw(st.integers(0, 999)))
    random = np.random.default_rng(draw(st.integers(0, 999)))
    unit = draw(st.sampled_from([None, 1.0, 0.1, 1e25, 3e-41]))
    dust = draw(st.sampled_from([0, 1e-45, 1e-20, 1e-7, 1e-4]))
    if unit is None:
        return model

    def weights(like):
        whole = random.integers(-1, 2, like.shape) * (random.random(like.shape) < 4 / hidden)
        return np.where(whole, whole * unit, random.integers(-2, 3, like.shape) * dust)

    return model.replace(Wx=weights(model.Wx), Wh=weights(model.Wh), bh=weights(model.bh))


@pytest.mark.kernels
@given(knife_edges())
def test_every_sign_is_that_of_the_exact_sum(model):
    step, random = exact_step(model), np.random.default_rng(0)
    starts = np.stack([np.zeros(model.hidden, int), *random.choice([-1, 1], (2, model.hidden))])
    starts[2, 0] = 0
    found = boolean.run(model, start=starts).signs
    for s, signs in zip(starts, found, strict=True):
        for symbol, ours in zip(reference.tokens(model, model.data), signs, strict=True):
            s = step(s, symbol)
            assert np.array_equal(ours, s)
    assert np.array_equal(boolean.run(model).signs, found[0])


@pytest.mark.kernels
@given(knife_edges(sizes=(1, 3, 9, 20)))
def test_influence_and_sensitivity_match_brute_force(model):
    step, x = exact_step(model), reference.tokens(model, model.data)
    flips = 1 - 2 * np.eye(model.hidden, dtype=int)

    def graph(states):
        pairs = zip(states, x[1:], strict=False)
        return np.mean([[step(s * f, y) != step(s, y) for f in flips] for s, y in pairs], 0).T

    signs = np.where(satrnn.run(model).h < 0, -1, 1)
    assert boolean.influence(model).graph == approx(graph(signs))
    own, found = boolean.run(model).signs.astype(int), boolean.sensitivity(model)
    assert found.bit == approx(graph(own).sum(0).mean())
    changes = [step(s, b) != step(s, y) for s, y in zip(own, x[1:], strict=False) for b in range(5)]
    assert found.byte == approx(np.sum(changes, 1).mean())


def test_a_long_text_streams_to_the_same_cost():
    model = random_model(40, length=20_000, gain=3)
    whole = boolean.run(model)
    assert boolean.bpc(model) == approx(whole.bpc) == boolean.margins(model).bpc["sign dynamics"]
    assert boolean.bpc(model, positions=[19_000, 5]) == approx(whole.bits[[19_000, 5]].mean())
    rest = boolean.run(model, model.data[8000:], start=whole.signs[7999])
    assert np.array_equal(rest.signs, whole.signs[8000:])
    logs = reference.log_probabilities(model, whole.signs[:-1])
    assert whole.bits == approx(
        -logs[range(19_999), reference.tokens(model, model.data[1:])] / np.log(2), abs=1e-5
    )


@pytest.mark.kernels
def test_the_authors_checkpoint(paper):
    found = boolean.margins(paper)
    assert (found.mean_margin, found.mean_shift, found.max_shift) == approx(
        (1.31, 0.44, 5.13), abs=5e-3
    )
    shares = found.below_one, found.below_tenth, found.changed, found.certified, found.agreement
    assert shares == approx((0.5242, 0.0598, 0.0757, 0.098, 0.622), abs=1e-3)
    assert found.bpc["sign dynamics"] == boolean.run(paper).bpc == approx(12.0830, abs=1e-4)
    assert found.bpc["sign readout"] == approx(0.1294, abs=1e-4)
    assert found.bpc["no fraction in the readout"] == approx(0.2786, abs=1e-3)
    assert found.last_bit_bound == approx(3e-6, abs=5e-7)
    negative = boolean.run(paper, start=-1)
    assert (negative.bpc, negative.flips_per_step) == approx((12.8403, 51.2), rel=1e-3)
    at_42 = boolean.sensitivity(paper, start=-1, positions=[42])
    assert (at_42.bit, at_42.byte) == approx((2.84, 4.0), abs=0.05)
    graph = boolean.influence(paper, positions=range(10, 1022, 3)).graph
    # In f32 a state next to zero can take the other sign, which moves a count by one.
    assert 338 * graph[[73, 102, 8], [112, 16, 8]] == approx([143, 142, 138], abs=1.01)
    assert boolean.influence(paper).bits_per_flip == approx(4.03, abs=0.01)


def test_verdicts(paper):
    found = boolean.assess(paper)
    assert (found.verdict, found.attractors.cycles) == ("not Boolean", 0)
    assert "none within 10,000 steps" in str(found).replace("\n", " ")
    assert found.lyapunov.exponents[0] == approx(-0.005, abs=0.01)
    found = boolean.assess(char_rnn())
    assert found.verdict == "close to Boolean"
    assert found.margins.mean_margin == approx(11.13, abs=5e-3)
    assert found.margins.bpc["sign dynamics"] == approx(3.783, abs=5e-4)
    assert 1 - found.margins.below_one == approx(0.984, abs=5e-4)
    assert boolean.assess(planted_register(b"abc" * 900)).verdict == "Boolean"


@pytest.mark.kernels
def test_clearing_the_fraction_matches_a_plain_loop():
    model = random_model(length=9000)
    Wx, Wh, bh, _, _ = reference.weights(model)
    states = [np.zeros(12)]
    for symbol in reference.tokens(model, model.data[:-1]):
        fraction, exponent = np.frexp(np.tanh(Wx[:, symbol] + Wh @ states[-1] + bh))
        states.append(np.ldexp(np.sign(fraction) / 2, exponent))
    logs = reference.log_probabilities(model, np.array(states[1:]))
    expected = -logs[range(8999), reference.tokens(model, model.data[1:])].mean() / np.log(2)
    assert boolean.margins(model).bpc["no fraction in the dynamics"] == approx(expected, abs=1e-4)


def ring(hidden, twist=1):
    Wh = np.roll(np.eye(hidden), 1, axis=0)
    Wh[0] *= twist
    return satrnn.Model(
        np.zeros((hidden, 1)), Wh, np.zeros(hidden), np.zeros((1, hidden)), [0], b"a" * 99, b"a"
    )


def test_attractors_of_rings():
    found = boolean.attractors(ring(3), b"a", steps=20)
    assert (found.cycles, found.fixed_points, set(found.periods)) == (4, 2, {1, 3})
    assert not found.transients.any()
    assert set(boolean.attractors(ring(64, -1), b"a", steps=128).periods) == {128}
    assert not boolean.attractors(ring(64, -1), b"a", steps=127).periods.any()
    found = boolean.attractors(planted_register(b"a"), b"a")
    assert (found.fixed_points, found.transients.max(), found.distinct_ends) == (1, 4, 1)


def test_cascades_in_a_register_and_a_ring():
    found = boolean.cascades(planted_register(b"abcd" * 30), threshold=6, steps=4)
    # Groups 1 to 3 have |z| = 5; a flipped bit moves along and then leaves.
    assert found.fragile == 0.75
    assert found.spread == approx([1, 2 / 3, 1 / 3, 0, 0], abs=0.01)
    assert found.any_spread == approx([1, 3 / 4, 2 / 4, 1 / 4, 0], abs=0.01)
    assert np.isnan(boolean.cascades(ring(5)).spread).all()


def test_lyapunov_spectra(paper):
    linear = satrnn.Model(
        np.zeros((3, 1)),
        [[2, 1, 0], [0, 0.5, 1], [0, 0, 1]],
        [0] * 3,
        np.zeros((1, 3)),
        [0],
        b"a" * 900,
        b"a",
    )
    assert boolean.lyapunov(linear).exponents == approx(np.log([2, 1, 0.5]), abs=0.01)
    model = random_model(length=300)
    volume = np.linalg.slogdet(model.Wh)[1] + np.log(satrnn.run(model).gate).sum(1).mean()
    assert boolean.lyapunov(model).exponents.sum() == approx(volume, rel=1e-5)
    found = boolean.lyapunov(paper, shared("enwik_880k.txt").read_bytes()[1024:3072], k=2)
    assert (found.exponents[0], found.chaotic) == (approx(0.11, abs=0.02), True)


@pytest.mark.parametrize("start", [2, [1, -1], "up", np.ones((2, 2, 12)), 0.5])
def test_bad_start_states(start):
    with pytest.raises(satrnn.SatrnnError, match="start must be"):
        boolean.run(random_model(), start=start)


@pytest.mark.parametrize("model", [random_model(scale=1000), random_model(1, length=2), ring(4)])
def test_the_command(cli, model):
    model.save("m")
    assert json.loads(cli("boolean -m m --json --figure f.png"))["verdict"] in cli("boolean -m m")
