"""Long data: flat memory, samples that say so, signs of life, and Ctrl-C."""

import os
import pty
import select
import signal
import threading
import time
import tracemalloc

import numpy as np
import pytest

import satrnn
from satrnn import analysis, boolean, construct
from satrnn._util.progress import progress_bar
from satrnn._util.threads import for_each
from satrnn.causal import _intervene, edited_run
from satrnn.core.sampling import sampled
from tests import reference
from tests.builders import assert_close, random_model
from tests.cast import member, sentences
from tests.test_mishaps import started

SAMPLING = {
    **{name: call for name, call in analysis.ANALYSES.items() if name != "saturation"},
    "cascades": boolean.cascades,
    "sensitivity": boolean.sensitivity,
}


@pytest.fixture(scope="module")
def long():
    return member("generalising").replace(data=sentences(430, seed=5))


@pytest.mark.parametrize("name", SAMPLING)
def test_a_sample_is_those_positions_and_says_so(long, name):
    found = SAMPLING[name](long, positions=range(100, 9000), max_positions=2048)
    assert "on 2,048 of the 8,900 positions" in " ".join(str(found).split())
    size = 32 if name == "backbone" else 256
    firsts = np.linspace(100, 9000 - size, 2048 // size).astype(int)
    chosen = SAMPLING[name](long, positions=(firsts[:, None] + np.arange(size)).ravel())
    assert chosen.to_dict() == found.to_dict() | {"sample": None}
    assert "even stretches" not in str(chosen)


@pytest.mark.parametrize("most", [2, 100, 500, 700])
def test_a_small_sample_spans_the_data_too(most):
    chosen, sample = sampled(range(20_000), most, 0)
    assert sample.n == len(set(chosen)) <= most
    assert (chosen[0], chosen[-1]) == (0, 19_999)
    assert most == 2 or np.diff(chosen).max() < 3000


def test_describe_sees_a_neuron_that_moves_only_between_the_stretches():
    text = np.random.default_rng(0).choice(list(b"ab"), 200_000).astype(np.uint8)
    text[1500:2900] = ord("e")
    Wx, bh = [[0, 0, 40], [1, -1, 0]], [-20, 0]
    model = satrnn.Model(Wx, np.zeros((2, 2)), bh, np.ones((3, 2)), np.zeros(3), text, b"abe")
    found = analysis.describe(model, where=text == ord("e"))
    assert (found.ranking[0], found.auc[0], len(found.constant)) == (0, 1, 0)


def test_a_sample_stands_for_the_whole(long):
    whole, some = (boolean.lyapunov(long, k=3, max_positions=n) for n in (20_000, 3000))
    assert whole.sample is None
    assert "even stretches" in " ".join(str(some).split())
    assert some.exponents == pytest.approx(whole.exponents, abs=0.02)


def test_a_late_knockout_starts_from_the_real_state():
    model, t = random_model(5, 4, 3000, gain=1.2), 2990
    start = reference.states(model, model.data)[1][t - 1025]
    window, expected = model.data[t - 1024 : t + 1], []
    for j in range(5):
        held = [(step, j, 0) for step in range(1025)]
        h = reference.states(model.replace(h0=start), window, held=held)[1][-1]
        target = model.vocab.index(model.data[t + 1])
        expected.append(-reference.log_probabilities(model, h)[target] / np.log(2))
    assert analysis.neurons(model, positions=[t]).dynamics_knockout == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("cut", [[], [satrnn.Cut("Wh", 0, 1)]])
@pytest.mark.parametrize("positions", [None, [8000, 3, 8000, 4500, 130]])
@pytest.mark.parametrize("as_words", [False, True])
def test_an_intervention_in_pieces_is_the_same(monkeypatch, cut, positions, as_words):
    model = random_model(6, 4, 9000)
    if as_words:
        words = [bytes(part) for part in np.split(model.data, [10, 129, 4400, 8990])]
        model = model.replace(data=satrnn.Sequences(words))
    values = np.random.default_rng(0).normal(size=(3, 2))
    edits = [satrnn.Flip([2, 4095], 1), satrnn.Set([7990, 129, 4096], [4, 0], values), *cut]
    whole = satrnn.intervene(model, edits, positions=positions)
    expected = whole.to_dict(), whole.h, whole.probability(model.vocab[:1])
    monkeypatch.setattr(edited_run, "_CELLS", 1)
    monkeypatch.setattr(_intervene, "_KEPT_STATES", 0)
    found = satrnn.intervene(model, edits, positions=positions)
    assert found.to_dict() == expected[0]
    assert np.array_equal(found.h, expected[1])
    assert np.array_equal(found.probability(model.vocab[:1]), expected[2])
    if not as_words and not cut:
        z = reference.states(model, model.data[:200])[1]
        held = [(2, 1, -z[2, 1]), (129, 4, values[1, 0]), (129, 0, values[1, 1])]
        plain = reference.states(model, model.data[:200], held=held)[1]
        assert_close(found.h[found.positions == 130][0], plain[130], 1e-5)


def test_hebbian_sums_over_many_pieces():
    model = random_model(6, 4, 4096 * 2 + 2, scale=3)
    h = satrnn.run(model).h[:-1].astype(float)
    covariance = (h[1:] - h.mean(0)).T @ (h[:-1] - h.mean(0))
    x = np.array(reference.tokens(model, model.data))
    by_next = np.array([h[:-1][x[1:-1] == symbol].mean(0) - h.mean(0) for symbol in range(4)])
    by_read = np.array([h[x[:-1] == symbol].mean(0) - h.mean(0) for symbol in range(4)]).T
    built = construct.hebbian(model)
    for name, raw in [("Wh", covariance), ("Wy", by_next), ("Wx", by_read)]:
        scale = np.vdot(raw, getattr(model, name)) / np.vdot(raw, raw)
        assert_close(getattr(built, name), scale * raw, 1e-4)


@pytest.mark.parametrize(
    "call",
    [
        construct.correlations,
        lambda model: satrnn.intervene(model, satrnn.Zero(None, range(40))).kl,
        lambda model: analysis.factor_map(model, max_positions=1024, lags=[0, 1]),
        lambda model: boolean.cascades(model, max_positions=1024),
    ],
)
def test_memory_does_not_grow_with_the_states(call):
    peaks = []
    for length in (80_000, 160_000):
        model = random_model(64, 4, length)
        tracemalloc.start()
        call(model)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 80_000 * 128  # half of one array of the added states


def test_what_cannot_fit_is_refused_before_any_work():
    model, began = random_model(512, 4, 3_000_000), time.monotonic()
    for call in (
        satrnn.run,
        construct.fit_readout,
        lambda model: analysis.factor_map(model, max_positions=10**6),
        lambda model: satrnn.sweep(model, method="occlusion", depth=100),
    ):
        with pytest.raises(satrnn.SatrnnError, match=r"would take .* GB"):
            call(model)
    assert time.monotonic() - began < 10  # one pass takes half a minute


def test_long_experiments_say_what_they_used(long):
    board = construct.sparse_training(long.data, like=long, epochs=[1], seeds=1)
    assert board.split == 4096
    assert f"Only the first 8,192 of the {len(long.data):,} bytes" in board.note
    schedule = construct.Schedule(300, 0.1)
    fitted = construct.write_back(long.data, readout="mlp", schedule=schedule, max_positions=4096)
    assert "fitted on 4,096 of" in repr(fitted)
    assert fitted.bpc(long.data) < 1.5  # frequencies cost 4.1


@pytest.mark.parametrize("progress", [None, False])
def test_a_bar_moves_on_a_terminal_while_the_job_is_silent(progress):
    code = f"""
import time
from satrnn._util.progress import progress_bar
with progress_bar("outer", None, {progress}), progress_bar("[inner]", 4, None) as advance:
    advance()
    time.sleep(2.2)
"""
    ours, theirs = pty.openpty()
    shown = b""
    with started(code, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        while process.poll() is None:
            shown += os.read(ours, 4096) if select.select([ours], [], [], 0.05)[0] else b""
    os.close(ours)
    os.close(theirs)
    if progress is None:
        assert shown.count(b"[inner]") > 2
        assert b"25%" in shown
    else:
        assert not shown


def test_ctrl_c_stops_the_work_of_other_threads():
    laps = []

    def work(chunk):
        with progress_bar("working", None, False) as advance:
            if threading.current_thread() is threading.main_thread():
                time.sleep(0.05)
                signal.default_int_handler(signal.SIGINT, None)
            for _ in range(3000):
                laps.append(time.sleep(0.01))
                advance()

    with pytest.raises(KeyboardInterrupt):
        for_each(work, range(2), 2)
    assert len(laps) < 3000
