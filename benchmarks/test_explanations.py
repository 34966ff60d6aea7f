"""Chains, counterfactuals and explanations. A goal of 1/n means "at most n of the peer"."""

import numpy as np
import pytest

import satrnn
from benchmarks.peers import with_jax
from benchmarks.test_main_job import agrees, prepared
from tests.builders import linear_model


@pytest.mark.parametrize("who", ["satrnn", "attribute"])
@pytest.mark.parametrize(("k", "calls"), [(10, 6), (1000, 100)])
def test_chains(race, paper, k, calls, who):
    contenders = {
        "satrnn": lambda: satrnn.chains(paper, 500, k=k),
        "attribute": lambda: satrnn.attribute(paper, 500),
    }
    race(f"top {k} chains", contenders, who, {"attribute": 1 / calls})


@pytest.mark.parametrize("who", ["satrnn", "the checkpoint"])
def test_chains_with_ties(race, paper, who):
    tied = linear_model(np.full((128, 128), 0.5), 600)
    contenders = {
        "satrnn": lambda: satrnn.chains(tied, 500, k=1000, lag=49),
        "the checkpoint": lambda: satrnn.chains(paper, 500, k=1000, lag=49),
    }
    assert len(race("top 1000 chains at lag 49, Wh all equal", contenders, who)) == 1000


@pytest.mark.parametrize("who", ["satrnn", "JAX", "SGEMM limit"])
def test_occlusion(race, paper, sgemm, who):
    text, _, w, xj = prepared(paper)
    contenders = {
        "satrnn": lambda: satrnn.sweep(paper, text, method="occlusion").alpha,
        "JAX": lambda: with_jax.occlusion(w, xj).block_until_ready(),
        "SGEMM limit": sgemm[0],
    }
    per = {"SGEMM limit": sgemm[1] / (2 * 1023 * 50 * 128 * (128 + 256))}
    alpha = race("occlusion sweep", contenders, who, {"JAX": 1.5}, per)
    assert who == "SGEMM limit" or agrees(alpha, contenders["satrnn"]())


@pytest.mark.parametrize("who", ["satrnn", "sweep"])
@pytest.mark.parametrize(
    "job",
    ["explain", "explain, printed", "intervene", "faithfulness", "integrated gradients", "context"],
)
def test_one_prediction(race, paper, job, who):
    text = paper.data.tobytes()
    calls = {
        "explain": lambda: satrnn.explain(paper, 500, text),
        "explain, printed": lambda: str(satrnn.explain(paper, 500, text)),
        "intervene": lambda: satrnn.intervene(paper, satrnn.Flip(500, 8), text).bpc,
        "faithfulness": lambda: satrnn.faithfulness(paper, 500, text),
        "integrated gradients": lambda: satrnn.attribute(paper, 500, text, method="integrated"),
        "context": lambda: satrnn.attribute(paper, 500, text, method="context"),
    }
    contenders = {"satrnn": calls[job], "sweep": lambda: satrnn.sweep(paper, text)}
    race(f"{job}, one position", contenders, who, {"sweep": 1 / 15} if job == "explain" else None)
