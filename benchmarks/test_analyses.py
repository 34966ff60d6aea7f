"""Whole-text questions and counting."""

import numpy as np
import pytest

import satrnn
from benchmarks.peers import with_numpy
from satrnn import analysis, counting, um
from tests.builders import shared

JOBS = {
    "census": (satrnn.census, 1.5),
    "all seven analyses": (lambda *given: [run(*given) for run in analysis.ANALYSES.values()], 100),
    "redux by attribution": (lambda *given: satrnn.redux(*given, threshold=1e-3), None),
    "redux within a tolerance": (satrnn.redux, None),
    "UM forward pass": (lambda model, text: um.from_model(model).bpc(text), None),
}


@pytest.mark.parametrize("who", ["satrnn", "sweep"])
@pytest.mark.parametrize("job", JOBS)
def test_against_a_sweep(race, paper, job, who):
    text, (call, sweeps) = paper.data.tobytes(), JOBS[job]
    contenders = {"satrnn": lambda: call(paper, text), "sweep": lambda: satrnn.sweep(paper, text)}
    race(job, contenders, who, sweeps and {"sweep": 1 / sweeps})


@pytest.mark.parametrize("who", ["satrnn", "numpy.unique"])
def test_greedy_offsets(race, who):
    text = np.fromfile(shared("enwik_880k.txt"), np.uint8)
    contenders = {
        "satrnn": lambda: counting.greedy_offsets(text),
        "numpy.unique": lambda: with_numpy.greedy_offsets(text),
    }
    found = race("greedy offsets, 880 KB", contenders, who, {"numpy.unique": 5})
    assert found == counting.greedy_offsets(text)
