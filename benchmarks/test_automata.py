"""Boolean training, state machines and fixed points."""

import re
import time

import numpy as np
import pytest

import satrnn
from benchmarks.peers import with_aalpy
from satrnn._kernels import BACKENDS
from satrnn.machine.mealy import Mealy
from tests.automata import behave_alike, from_the_zoo, pytorch_is_fooled, zoo_index
from tests.builders import ROOT, char_rnn, python, shared
from tests.proof_checker import is_proof


def timed(call, *arguments, **options):
    began = time.perf_counter()
    return call(*arguments, **options), time.perf_counter() - began


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::Warning:aalpy", "ignore::RuntimeWarning:benchmarks")
@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_the_zoo(once, counts, tmp_path, activation):
    ours, theirs = [], []
    for name in [name for name, facts in zoo_index().items() if facts["activation"] == activation]:
        model, truth = from_the_zoo(name)
        found, seconds = timed(satrnn.state_machine, model)
        is_refuted, is_proved = (found.verdict == verdict for verdict in ("refuted", "proved"))
        assert not is_refuted or pytorch_is_fooled(name, found), name
        if is_proved:
            found.proof.save(tmp_path / "proof")
            assert is_proof(model, tmp_path / "proof"), name
        ours.append([behave_alike(found, truth), is_refuted, is_proved, seconds])
        learnt, seconds = timed(with_aalpy.learn, model)
        faulty = with_aalpy.finds_a_fault(model, truth.minimal())
        theirs.append([behave_alike(Mealy(*learnt), truth), faulty, False, seconds])
    job = f"{len(ours)} {activation} networks"
    for column, what in enumerate(["true machines", "faults found", "proofs"]):
        counts(f"{job}: {what}", np.sum(ours, 0)[column], {"AALpy": np.sum(theirs, 0)[column]})
    for what, summary in [("median", np.median), ("longest", np.max)]:
        once(f"{job}: {what} time", summary(ours, 0)[3], "AALpy", summary(theirs, 0)[3], None)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["agreement", "dyck", "sentiment"])
def test_fitted_machine_size(counts, task):
    result = satrnn.state_machine(satrnn.load(shared(f"tasks/{task}.safetensors")))
    counts(
        f"{task}: states, at {result.heldout_agreement:.1%} held out", len(result.transitions), {}
    )


@pytest.mark.slow
def test_boolean_training_on_prose(once):
    text = shared("shakespeare_train.txt").read_bytes()
    seen, unseen = text[: len(text) * 9 // 10], text[len(text) * 9 // 10 :]
    (plain, usual), (hard, seconds) = (timed(satrnn.train, seen, boolean=b) for b in (False, True))
    job = f"Boolean training, to {satrnn.bpc(hard, unseen):.3f} bpc held out"
    once(job, seconds, f"plain, to {satrnn.bpc(plain, unseen):.3f}", usual, 1 / 4)


@pytest.mark.slow
def test_boolean_training_on_the_papers_text(once):
    runs = [
        timed(satrnn.train, shared("enwik_1024.txt"), fan_in=8, boolean=True, seed=s)
        for s in range(5)
    ]
    worst = max(satrnn.boolean.bpc(model) for model, _ in runs)
    job = f"Boolean training at fan-in 8, to {worst:.3f} bpc at worst of 5 seeds"
    once(
        job,
        min(seconds for _, seconds in runs),
        "plain",
        timed(satrnn.train, shared("enwik_1024.txt"))[1],
        None,
    )


@pytest.mark.parametrize("who", ["satrnn", "sweep"])
@pytest.mark.parametrize("job", ["fixed points", "no small machine fits char-rnn"])
def test_against_a_sweep(race, paper, job, who):
    text, prose = paper.data.tobytes(), char_rnn()
    call = {
        "fixed points": lambda: satrnn.analysis.fixed_points(paper, " "),
        "no small machine fits char-rnn": lambda: satrnn.state_machine(prose),
    }[job]
    race(job, {"satrnn": call, "sweep": lambda: satrnn.sweep(paper, text)}, who)


@pytest.mark.slow
@pytest.mark.skipif("avx2" not in BACKENDS, reason="needs AVX2")
def test_make_bundled_gives_the_bundled_model(once):
    backend = re.search(r"bundled:.*\n\tSATRNN_BACKEND=(\w+)", (ROOT / "Makefile").read_text())[1]
    code = (
        "import satrnn, tools.train_bundled as b; print((b.trained().Wh == satrnn.load().Wh).all())"
    )
    printed, seconds = timed(python, code, SATRNN_BACKEND=backend)
    assert printed == "True"
    once("make bundled", seconds, "a minute", 60, None)
