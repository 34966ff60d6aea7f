"""The Boolean automaton and MPFR."""

import numpy as np
import pytest

from benchmarks.peers import with_gmpy2, with_jax, with_numpy
from benchmarks.test_main_job import prepared
from satrnn import boolean, exact
from tests.builders import char_rnn, paper_model


@pytest.mark.parametrize("who", ["satrnn", "JAX"])
@pytest.mark.parametrize("size", ["", ", min-char-rnn"])
def test_signs(race, size, who):
    model = char_rnn() if size else paper_model()
    text, _, w, xj = prepared(model)
    contenders = {
        "satrnn": lambda: boolean.run(model, text).signs,
        "JAX": lambda: with_jax.signs(w, xj).block_until_ready(),
    }
    signs = race(f"sign-only pass{size}", contenders, who, None if size else {"JAX": 4})
    assert np.array_equal(signs[:100], contenders["satrnn"]()[:100])


@pytest.mark.parametrize("who", ["satrnn", "JAX"])
def test_signs_with_bpc(race, paper, who):
    text, _, w, xj = prepared(paper)
    contenders = {
        "satrnn": lambda: boolean.run(paper, text).bpc,
        "JAX": lambda: float(with_jax.signs_bpc(w, xj)),
    }
    found = race("sign-only pass with bpc", contenders, who, {"JAX": 2})
    assert found == pytest.approx(12.083, abs=0.5)


@pytest.mark.parametrize("who", ["satrnn", "NumPy"])
def test_influence(race, paper, who):
    text, x, _, _ = prepared(paper)
    contenders = {
        "satrnn": lambda: boolean.influence(paper, text).graph,
        "NumPy": lambda: with_numpy.influence(paper, x),
    }
    graph = race("influence graph", contenders, who, {"NumPy": 5})
    assert np.abs(graph - contenders["satrnn"]()).max() < 0.01


@pytest.mark.parametrize("who", ["satrnn", "gmpy2 loop"])
def test_mpfr(race, paper, who):
    text = paper.data[:128].tobytes()
    contenders = {
        "satrnn": lambda: exact.run(paper, text).exact_bpc,
        "gmpy2 loop": lambda: with_gmpy2.bpc(paper, text),
    }
    found = race("256-bit pass, 128 bytes", contenders, who, {"gmpy2 loop": 2})
    assert abs(found - contenders["satrnn"]()) < 1e-65
