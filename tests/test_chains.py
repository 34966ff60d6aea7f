import json
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import satrnn
from satrnn._util.spelling import quote
from tests import reference
from tests.builders import assert_close, linear_model, random_model

pytestmark = pytest.mark.kernels


@given(
    hidden=st.integers(1, 6),
    seed=st.integers(0, 999),
    t=st.integers(0, 8),
    k=st.sampled_from([1, 7, 60, 2000]),
    convention=st.sampled_from(["exact", "paper"]),
    kind=st.sampled_from(["dense", "sparse", "ties"]),
)
def test_the_top_chains_are_those_of_brute_force(hidden, seed, t, k, convention, kind):
    model = random_model(hidden, length=10, seed=seed, gain=2)
    if kind == "sparse":
        model = model.replace(Wh=model.Wh * (np.abs(model.Wh) > 0.7))
    if kind == "ties":
        model = linear_model(np.sign(model.Wh), 10)
    depth = min(4, t + 1)
    every = [reference.all_chains(model, model.data, t, lag, convention) for lag in range(depth)]
    for lag in (None, depth - 1):
        found = satrnn.chains(model, t, k=k, depth=4, lag=lag, convention=convention)
        sizes = np.concatenate([np.abs(w).ravel() for w in every[lag or 0 :]])
        sizes = np.sort(sizes[sizes > 0])[::-1]
        np.testing.assert_allclose(np.abs(found.weights), sizes[:k], rtol=2e-3)
        assert found.complete == (len(sizes) <= k)
        assert len({chain.neurons for chain in found}) == len(found)
        for chain in found[:80]:
            assert chain.weight == pytest.approx(every[chain.lag][chain.neurons], rel=2e-3)
        mass = np.array([np.abs(w).sum() for w in every])
        np.testing.assert_allclose(np.exp(found.log_mass), mass, rtol=2e-3)
        assert np.all(np.abs(found.alpha - [w.sum() for w in every]) <= 1e-3 * mass)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("hidden", "scale"), [(13, 0.5), (50, 1), (50, 4)])
def test_no_link_that_matters_is_passed_over(hidden, scale, seed):
    """The search skips unpromising neurons, which needs a network with many of them."""
    model = random_model(hidden, seed=seed, scale=scale)
    uneven = np.random.default_rng(seed).lognormal(size=(2, hidden)) / 2
    model = model.replace(Wh=model.Wh * np.outer(*uneven))
    sizes = np.sort(np.abs(reference.all_chains(model, model.data, 5, 2)).ravel())[::-1]
    found = satrnn.chains(model, 5, k=500, lag=2)
    np.testing.assert_allclose(np.abs(found.weights), sizes[:500], rtol=2e-3)


@pytest.mark.parametrize("convention", ["exact", "paper"])
@pytest.mark.parametrize(
    "options",
    [{}, {"baseline": "mean"}, {"target": satrnn.Neuron(2)}, {"score": "logit"}, {"against": None}],
)
def test_all_chains_sum_to_alpha(convention, options):
    model = random_model(4)
    options = {"against": model.vocab[:1]} if "against" in options else options
    found = satrnn.chains(model, 20, depth=5, threshold=0, convention=convention, **options)
    alpha = satrnn.attribute(model, 20, depth=5, convention=convention, **options).alpha
    assert found.complete
    assert_close(found.explained, alpha, 1e-5)
    assert found.unexplained < 1e-5
    assert found.coverage == pytest.approx(1)
    for chain in found[:30]:
        gates = chain.gates[convention == "paper" :]
        product = np.prod([*chain.weights[: chain.lag + 1], *gates, chain.vote])
        assert product == pytest.approx(chain.weight, rel=1e-5)


def test_the_authors_checkpoint(paper):
    found = satrnn.chains(paper, 42, k=3)
    assert [chain.neurons for chain in found] == [(8,), (52,), (8, 70, 8)]
    assert found.weights == pytest.approx([0.00663, 0.00134, 0.000669], rel=4e-3)


def test_a_threshold_gives_every_chain_above_it():
    model = random_model()
    top = satrnn.chains(model, 30, k=100)
    bar = np.abs(top.weights[39:41]).mean()
    above = satrnn.chains(model, 30, threshold=bar)
    assert (list(above), above.complete) == (top[:40], True)
    assert not satrnn.chains(model, 30, threshold=bar, k=39).complete
    assert len(satrnn.chains(model, 30, threshold=1e9)) == 0


def test_ties_everywhere():
    found = satrnn.chains(linear_model(np.full((128, 128), 0.5), 60), 55, k=1000, lag=49)
    assert len({chain.neurons for chain in found}) == 1000
    np.testing.assert_allclose(found.weights, 0.5**50, rtol=1e-6)
    assert found.log_mass[49] == pytest.approx(50 * np.log(64))


def test_a_mass_beyond_float64_is_held_as_its_logarithm():
    signs = np.random.default_rng(0).choice([-0.125, 0.125], (64, 64))
    found = satrnn.chains(linear_model(signs, 520), 510, depth=500)
    assert found.log_mass[499] == pytest.approx(np.log(32) + 499 * np.log(8))


def test_bad_requests():
    model = random_model()
    for options, message in [
        ({"k": 0}, "at least 1"),
        ({"k": 10**7}, "above the limit"),
        ({"lag": 6}, "before the text"),
        ({"threshold": -1}, "zero or more"),
    ]:
        with pytest.raises(satrnn.SatrnnError, match=message):
            satrnn.chains(model, 5, **options)


def test_the_graph_conserves_weight():
    found = satrnn.chains(random_model(), 30, k=25)
    graph = json.loads(found.to_json())
    kinds = {node["id"]: node["kind"] for node in graph["nodes"]}
    for end, kind in [("source", "input"), ("target", "output")]:
        through = [edge["weight"] for edge in graph["edges"] if kinds[edge[end]] == kind]
        assert sum(through) == pytest.approx(found.weights.sum())


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
@pytest.mark.parametrize("byte", b'"\\<&\x1b\xff\n')
def test_graphviz_shows_any_byte_as_text(byte):
    found = satrnn.chains(random_model(symbols=256), 0, bytes([byte, byte]), k=1)
    drawn = json.loads(subprocess.check_output(["dot", "-Tjson"], input=found.to_dot().encode()))
    shown = [op.get("text") for node in drawn["objects"] for op in node.get("_ldraw_", [])]
    assert shown.count(quote(byte)) == 2
