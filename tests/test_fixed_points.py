import json

import numpy as np
import pytest

import satrnn
from satrnn.analysis import fixed_points
from tests import reference
from tests.builders import random_model


def autonomous(Wh, drive=0, **options):
    Wx = np.zeros((len(Wh), 2)) + drive
    return satrnn.Model(
        Wx, Wh, np.zeros(len(Wh)), np.eye(2, len(Wh)), [0, 0], vocab="ab", **options
    )


def kinds(found):
    return [(orbit.period, orbit.stability) for orbit in found.orbits]


@pytest.mark.parametrize("seed", range(3))
def test_a_three_bit_flip_flop_has_eight_stable_points(seed):
    # Symbols 1 to 6 set or clear a bit, and 0 leaves all alone.
    Wx = np.hstack([np.zeros((3, 1)), 5 * np.eye(3), -5 * np.eye(3)])
    model = satrnn.Model(Wx, 2 * np.eye(3), np.zeros(3), Wx.T, np.zeros(7), vocab="0123456")
    found = fixed_points(model, "0", seed=seed)
    assert kinds(found) == [(1, "stable")] * 8 + [(1, "unstable")] * 19
    assert [orbit.unstable_directions for orbit in found.orbits[8:]] == [1] * 12 + [2] * 6 + [3]
    for orbit in found.orbits[:8]:
        assert np.abs(orbit.states) == pytest.approx(0.957504, abs=1e-6)
        assert orbit.multiplier == pytest.approx(2 * (1 - 0.957504**2), abs=1e-5)
    assert kinds(fixed_points(model, "1", seed=seed)).count((1, "stable")) == 4
    assert "8 stable fixed points" in str(found)


@pytest.mark.parametrize(("weight", "kind"), [(0.5, "stable"), (-0.99, "stable"), (1, "marginal")])
def test_a_fading_network_has_one(weight, kind):
    found = fixed_points(autonomous(weight * np.eye(3)), "a")
    assert kinds(found) == [(1, kind)]
    assert found.orbits[0].multiplier == pytest.approx(abs(weight), abs=1e-4)


def test_a_cycle_surrounds_an_unstable_point():
    found = fixed_points(autonomous([[0, 3], [-3, 0]]), "a")
    assert kinds(found)[0] == (4, "stable")
    assert (1, "unstable") in kinds(found)
    assert found.figure().axes[0].lines


def test_a_relu_network_may_rest_or_diverge():
    found = fixed_points(autonomous([[0.5]], 1, activation="relu"), "a")
    assert found.orbits[0].states == pytest.approx(2)
    runaway = fixed_points(autonomous([[2]], 1, activation="relu"), "a")
    assert (runaway.orbits, runaway.unsettled) == ((), 1)


def test_a_relu_at_its_corner_is_unstable_if_a_push_grows():
    assert kinds(fixed_points(autonomous([[2]], activation="relu"), "a")) == [(1, "unstable")]


@pytest.mark.parametrize("size", [1e-6, 1, 1e9])
def test_a_relus_orbits_do_not_depend_on_its_scale(size):
    found = fixed_points(autonomous([[0, -2], [-2, 0]], size, activation="relu"), "a")
    assert sorted(kinds(found)) == [(1, "stable"), (1, "stable"), (1, "unstable"), (2, "stable")]
    assert found.orbits[-1].states == pytest.approx(size / 3)


@pytest.mark.parametrize("gain", [0.5, 2, 30])
def test_every_orbit_is_one_of_the_network(gain, cli):
    model = random_model(10, gain=gain, seed=2).replace(vocab="abcdefghi", data=b"abcabd" * 9)
    found = fixed_points(model, "c", starts=60)
    assert found.orbits
    for orbit in found.orbits:
        h = reference.states(model.replace(h0=orbit.states[-1]), b"c" * orbit.period)[1]
        assert h == pytest.approx(orbit.states, abs=2e-3)
    model.save("m")
    assert len(json.loads(cli("fixed-points c -m m --starts 60 --json"))["orbits"]) == len(
        found.orbits
    )
