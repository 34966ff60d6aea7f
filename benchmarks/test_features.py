"""The calls that have no peer, each on its own beside a sweep, and all of them on long data."""

import subprocess
import sys
import timeit

import numpy as np
import pytest

import satrnn
from satrnn import analysis, boolean, construct, counting, exact, um
from tests.builders import char_rnn, shared

BRIEF = construct.Schedule(50, 0.5)
JOBS = {
    **analysis.ANALYSES,
    "bpc": satrnn.bpc,
    "hardest": satrnn.hardest,
    "substitution sweep": lambda m, x: satrnn.sweep(m, x, method="substitution"),
    "sweep by neuron": lambda m, x: satrnn.sweep(m, x, per_neuron=True),
    "context sweep, 32 positions": lambda m, x: satrnn.sweep(
        m, x, method="context", positions=range(500, 532)
    ),
    "backbone of circuits, 8 positions": lambda m, x: analysis.backbone(
        m, x, method="circuit", positions=range(500, 508)
    ),
    "intervene everywhere": lambda m, x: satrnn.intervene(m, satrnn.Zero(None, 8), x),
    "margins": boolean.margins,
    "sensitivity": boolean.sensitivity,
    "cascades": boolean.cascades,
    "attractors": lambda m, x: boolean.attractors(m, b"e"),
    "lyapunov, 16 exponents": lambda m, x: boolean.lyapunov(m, x, k=16),
    "256-bit attribute": lambda m, x: exact.attribute(m, 42, x),
    "ngram": lambda m, x: counting.ngram(x),
    "skipgram": lambda m, x: counting.skipgram(x, [1, 2, 8]),
    "pmi": lambda m, x: counting.pmi(x),
    "synergy": lambda m, x: counting.synergy(x),
    "UM inventory": lambda m, x: um.from_model(m).inventory(),
    "hebbian": construct.hebbian,
    "correlations": construct.correlations,
    "shift register": lambda m, x: construct.shift_register(x),
    "write-back, 50 steps": lambda m, x: construct.write_back(x, readout="mlp", schedule=BRIEF),
    "to and from PyTorch": lambda m, x: satrnn.from_torch(*satrnn.to_torch(m).children(), data=x),
    "a figure": lambda m, x: satrnn.attribute(m, 500).figure().draw_without_rendering(),
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("who", ["satrnn"])
def test_on_the_checkpoint(race, paper, job, who):
    text = paper.data.tobytes()
    race(job, {who: lambda: JOBS[job](paper, text)}, who)


@pytest.mark.slow
@pytest.mark.parametrize("job", ["swaps", "write_backs", "sparse_training"])
def test_experiments(once, paper, job):
    given = paper if job == "swaps" else paper.data
    once(job, timeit.timeit(lambda: getattr(construct, job)(given), number=1), "a minute", 60, None)


LONG = """
import sys, time, satrnn
from satrnn import analysis, boolean, construct
model = satrnn.load(sys.argv[1])
began = time.perf_counter()
str(eval(sys.argv[2]))
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.perf_counter() - began, int(peak.split()[1]) / 1000)
"""


@pytest.fixture(scope="module")
def long_model(tmp_path_factory):
    """Its file, and the time of one forward pass."""
    text = np.resize(np.fromfile(shared("shakespeare_train.txt"), np.uint8), 880_000)
    char_rnn().replace(data=text).save(path := tmp_path_factory.mktemp("long") / "model")
    return path, measured(path, "satrnn.run(model, positions=[879_990])")[0]


def measured(path, call):
    return [*map(float, subprocess.check_output([sys.executable, "-c", LONG, path, call]).split())]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
@pytest.mark.parametrize(
    "call",
    [
        *(f"analysis.{call.__name__}(model)" for call in analysis.ANALYSES.values()),
        "analysis.neurons(model, positions=[879_990])",
        "analysis.describe(model)",
        "satrnn.census(model)",
        "satrnn.intervene(model, satrnn.Flip(42, 8))",
        "satrnn.intervene(model, satrnn.Zero(None, 8))",
        "boolean.assess(model)",
        "boolean.cascades(model)",
        "boolean.lyapunov(model)",
        "construct.correlations(model)",
    ],
)
def test_250_neurons_on_880_kb(once, long_model, call):
    seconds, peak = measured(long_model[0], call)
    goal = 1 / 3 if "positions" in call else None
    once(f"`{call}` on 880 KB, in {peak:.0f} MB", seconds, "a forward pass", long_model[1], goal)
    assert peak < 500
