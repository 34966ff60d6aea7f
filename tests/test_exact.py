import json
from fractions import Fraction

import gmpy2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import satrnn
from benchmarks.peers import with_gmpy2
from satrnn import exact
from satrnn.core._model import encoded_for
from satrnn.exact import _run
from satrnn.exact.equations import Equations
from satrnn.exact.matrix import Matrix
from tests import reference
from tests.builders import assert_close, linear_model, random_model, shared

approx = pytest.approx


@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 999), st.sampled_from([0, 3, 40]))
def test_products_are_correctly_rounded(rows, columns, seed, spread):
    random = np.random.default_rng(seed)
    weights = random.normal(size=(rows, columns)) * 10.0 ** random.integers(
        -spread, 1, (rows, columns)
    )
    weights = (weights * (random.random(weights.shape) < 0.8)).astype(np.float32)
    with gmpy2.context(precision=100):
        vector = [
            gmpy2.mpfr(v) ** int(random.integers(1, 20)) / 3 for v in random.normal(size=columns)
        ]
        exactly = [gmpy2.mpq(v) for v in vector]
        sums = [
            sum(map(gmpy2.mul, map(Fraction, row), exactly, strict=True))
            for row in weights.tolist()
        ]
        assert Matrix(weights).times(vector) == [gmpy2.mpfr(total) for total in sums]


def test_a_run_agrees_with_a_plain_loop_far_beyond_float64():
    model = random_model()
    found = exact.run(model)
    assert abs(found.exact_bpc - with_gmpy2.bpc(model, model.data, 400)) < 2**-245
    assert_close(found.h.astype(float), reference.states(model, model.data)[1], 1e-14)
    assert found.runs_out_at is None


def test_gradients_agree_with_float64_and_with_more_bits():
    model = random_model()
    found, finer = (exact.attribute(model, 30, depth=20, precision=bits) for bits in (256, 512))
    assert_close(found.gradient, reference.gradients(model, model.data, 30, 20), 1e-13)
    assert_close(found.alpha, reference.alpha(model, model.data, 30, 20), 1e-13)
    assert np.abs(found.exact_alpha - finer.exact_alpha).max() < 2**-245
    faint = exact.attribute(linear_model(np.diag([1, 0.5]), 1300, [0, 1]), 1250, depth=1200)
    assert faint.exact_alpha[-1] == gmpy2.exp2(-1200)


def test_the_callers_context_is_neither_used_nor_changed():
    model = random_model()
    expected = exact.run(model).exact_bpc
    with gmpy2.context(precision=9, round=gmpy2.RoundUp, trap_inexact=True):
        before = repr(gmpy2.get_context())
        found = exact.run(model)
        exact.attribute(model, 3)
        assert repr(gmpy2.get_context()) == before
    assert found.exact_bpc == expected


def test_the_authors_checkpoint(paper):
    found = satrnn.quotient(paper)
    assert found.exact_bpc == approx(0.079201496941919, abs=5e-16)
    assert abs(found.cost) < 1e-6
    assert (found.parts_at, found.runs_out_at) == (None, None)
    assert found.relative_error.max() < 1e-4
    assert min(found.equal_signs.min(), found.rank_correlation.min()) > 0.99
    assert 12 < found.fraction_bits.mean() < 20
    assert found.leverage == approx([1.05e-3, 1.76e-4, 7.4e-7], rel=0.01)
    assert found.format_ratio == approx([276, 56, 1], abs=0.5)


@pytest.mark.slow
def test_chaos_exhausts_f32_and_then_256_bits(paper):
    text = shared("enwik_880k.txt").read_bytes()[1024:3072]
    found = satrnn.quotient(paper, text)
    assert f"f32 parts from MPFR at position {found.parts_at}" in found.verdict
    assert found.state_error[: found.parts_at].max() <= 0.01 < found.state_error[found.parts_at]
    assert "256 bits run out" in found.verdict

    def states(bits):
        with gmpy2.context(precision=bits):
            return np.array(
                _run.states(Equations(paper), encoded_for(paper, text), False, False)[1], float
            )

    really = np.argmax(np.abs(states(256) - states(512)).max(1) > 0.01)
    print(f"f32 parts at {found.parts_at}; 256 bits at {really}, foreseen at {found.runs_out_at}")
    assert found.parts_at < found.runs_out_at == approx(really, abs=50)


def test_running_out_is_foreseen_on_a_small_model():
    model = random_model(24, length=1500, gain=5)
    coarse, fine = (exact.run(model, precision=bits) for bits in (64, 1024))
    really = np.argmax(np.abs(coarse.h.astype(float) - fine.h.astype(float)).max(1) > 0.01)
    assert 0 < really == approx(coarse.runs_out_at, rel=0.2)
    assert "64 bits run out" in str(coarse)


@pytest.mark.parametrize("scale", [0, 1, 1000, 1e20])
def test_the_command(cli, scale):
    random_model(scale=scale).save("m")
    found = json.loads(cli("quotient -m m --json --figure f.png"))
    assert found["exact_bpc"] == approx(found["f32_bpc"], rel=1e-3)
    assert "f32" in cli("quotient -m m --position 0 --precision 64")
