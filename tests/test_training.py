import copy
import math
import os
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import satrnn
from satrnn._util import checks
from satrnn.core._model import WEIGHT_NAMES, encoded_for
from satrnn.training import TrainingInterrupted
from satrnn.training.session import Session
from tests import reference
from tests.builders import assert_close, python, random_model, shared

TEXT = satrnn.load().data.tobytes()


@pytest.mark.kernels
@pytest.mark.parametrize("adam", [False, True])
@pytest.mark.parametrize(("hidden", "streams"), [(5, 1), (100, 1), (17, 3), (128, 14)])
@pytest.mark.parametrize("tied", [False, True])
def test_an_epoch_matches_autograd(adam, hidden, streams, tied):
    torch = pytest.importorskip("torch")
    model = random_model(hidden, symbols=20)
    if tied:
        model = model.replace(
            Wy=model.Wy[np.minimum(range(20), 6)], by=model.by[np.minimum(range(20), 6)]
        )
    tokens = np.random.default_rng(0).integers(0, 6, streams * 19 + 1)
    text = np.frombuffer(model.vocab, np.uint8)[tokens]
    session = Session(
        model, encoded_for(model, text), window=8, streams=streams, adam=adam, clip=12.0
    )
    running = sum(session.step(0.002 / (step + 1)) for step in range(3))

    weights = [torch.tensor(getattr(model, n)).double().requires_grad_() for n in WEIGHT_NAMES]
    Wx, Wh, bh, Wy, by = weights
    optimizer = torch.optim.Adam(weights, betas=(0.9, 0.99)) if adam else torch.optim.SGD(weights)
    before = np.vstack([np.zeros(hidden), reference.states(model, text)[1]])
    x, h, total = torch.tensor(tokens), torch.tensor(before[:-2:19]), 0
    for step, first in enumerate(range(0, 19, 8)):
        loss = 0
        for t in range(first, min(first + 8, 19)):
            h = torch.tanh(Wx.T[x[t:-1:19]] + h @ Wh.T + bh)
            loss = loss + torch.nn.functional.cross_entropy(h @ Wy.T + by, x[t + 1 :: 19])
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 12.0)
        optimizer.param_groups[0]["lr"] = 0.002 / (step + 1)
        optimizer.step()
        h, total = h.detach(), total + loss.item()
    assert running == pytest.approx(total / 19 / math.log(2), rel=1e-5)
    for name, expected in zip(WEIGHT_NAMES, weights, strict=True):
        before, after = getattr(model, name), getattr(session.model(), name)
        assert_close(after - before, expected.detach().numpy() - before, 5e-3)


@pytest.mark.kernels
@pytest.mark.parametrize("hidden", [5, 100])
@pytest.mark.parametrize("name", WEIGHT_NAMES)
def test_the_gradient_matches_finite_differences(hidden, name):
    model = random_model(hidden, length=21)
    session = Session(model, encoded_for(model, None), window=20, streams=1, adam=False, clip=1e9)
    session.step(1.0)
    gradient = getattr(model, name) - getattr(session.model(), name)
    for seed in range(3):
        direction = np.random.default_rng(seed).normal(size=gradient.shape)
        nats = [
            reference.bits(moved(model, name, step * direction), model.data).sum() * math.log(2)
            for step in (1e-6, -1e-6)
        ]
        slope, slack = (nats[0] - nats[1]) / 2e-6, 1e-5 * float(np.linalg.norm(gradient))
        assert np.sum(gradient * direction) == pytest.approx(slope, abs=slack)


def moved(model, name, change):
    """A stand-in whose weights stay in float64."""
    changed = copy.copy(model)
    vars(changed)[name] = getattr(model, name) + change
    return changed


@pytest.mark.kernels
def test_defaults_learn_a_kilobyte():
    assert satrnn.bpc(satrnn.train(TEXT)) < 0.1
    assert len(TEXT) == 1024


def test_defaults_beat_the_authors_score():
    assert satrnn.bpc(satrnn.train(shared("enwik_1024.txt"))) < 0.079


def test_the_authors_recipe_gives_their_score_after_50_epochs():
    trained = satrnn.train(shared("enwik_1024.txt"), optimizer="sgd", epochs=50)
    assert satrnn.bpc(trained) == pytest.approx(4.8405, abs=0.01)


def test_the_seed_decides_the_model():
    a, b, c = (satrnn.train(TEXT, hidden=8, epochs=3, seed=seed).Wh for seed in (1, 1, 2))
    assert np.array_equal(a, b)
    assert not np.array_equal(a, c)


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_masked_weights_stay_zero(optimizer):
    random = np.random.default_rng(0)
    shapes = {"Wx": (16, 256), "Wh": (16, 16), "Wy": (256, 16)}
    mask = {name: random.random(shape) < 0.5 for name, shape in shapes.items()}
    trained = satrnn.train(TEXT, hidden=16, epochs=20, mask=mask, optimizer=optimizer)
    for name, keep in mask.items():
        assert not getattr(trained, name)[~keep].any()
    assert trained.Wh[mask["Wh"]].all()
    assert satrnn.bpc(trained) < 7


def test_a_held_out_text_stops_training_at_its_best_epoch():
    epochs = []
    trained = satrnn.train(TEXT[:512], heldout=TEXT[512:], patience=4, on_epoch=epochs.append)
    assert len(epochs) < epochs[0].epochs
    assert epochs[-5].best_bpc == epochs[-1].best_bpc < epochs[-6].best_bpc
    assert satrnn.bpc(trained, TEXT[512:]) == epochs[-1].best_bpc
    assert satrnn.bpc(satrnn.train(TEXT[:512]), TEXT[512:]) > epochs[-1].best_bpc + 0.5


def test_a_vocabulary_and_a_start():
    vocab = bytes(sorted(set(TEXT), reverse=True))
    first = satrnn.train(TEXT, hidden=16, epochs=10, vocab=vocab)
    second = satrnn.train(TEXT, epochs=10, start=first)
    assert (second.hidden, second.vocab) == (16, vocab)
    assert satrnn.bpc(second) < satrnn.bpc(first)


def test_ctrl_c_returns_the_best_model():
    def interrupt(epoch):
        if epoch.number == 60:
            raise KeyboardInterrupt

    with pytest.warns(TrainingInterrupted):
        trained = satrnn.train(TEXT, on_epoch=interrupt)
    assert satrnn.bpc(trained) < 2


def test_ctrl_c_on_the_command_line_saves_the_model(tmp_path):
    (tmp_path / "text").write_bytes(TEXT)
    code = """
import functools, satrnn, satrnn.cli
def tell(epoch):
    if epoch.number == 200: print("ready", flush=True)
satrnn.train = functools.partial(satrnn.train, on_epoch=tell)
satrnn.cli.main()
"""
    command = [sys.executable, "-c", code, "train", "text", "--epochs", "20000"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        process.stdout.readline()
        os.kill(process.pid, signal.SIGINT)
        assert process.wait(30) == 130
    assert satrnn.bpc(satrnn.load(tmp_path / "model.safetensors")) < 2


def test_the_progress_bar_goes_to_standard_error(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    satrnn.train(TEXT, hidden=4, epochs=2, progress=True)
    out, error = capsys.readouterr()
    assert "training" in error
    assert not out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": b"a"}, "at least 2"),
        ({"hidden": 0}, "hidden must be at least 1"),
        ({"hidden": 10**6}, "above the limit"),
        ({"rate": float("nan")}, "rate must be a finite number"),
        ({"rate": 1e35}, "diverged.*lower rate"),
        ({"optimizer": "lion"}, "optimizer must be one of"),
        ({"mask": {"Wh": np.ones((3, 3))}}, r"mask of Wh has shape \(3, 3\)"),
        ({"heldout": b""}, "held-out data has nothing"),
        ({"vocab": b"ab"}, "not in the model's vocabulary"),
        ({"window": 100_000, "streams": 1000, "data": bytes(10**7)}, "above the limit"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(satrnn.SatrnnError, match=message):
        satrnn.train(**{"data": TEXT, "epochs": 1} | options)


def build_token_data(token_count):
    vocab = [f"t{index}" for index in range(token_count)]
    return satrnn.Sequences.from_indices(np.arange(token_count).reshape(-1, 10)), vocab


def test_train_rejects_large_model_before_allocating_it():
    code = """
import resource, satrnn
from tests.test_training import build_token_data
data, vocab = build_token_data(50_000)
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))  # Wx alone takes more, as it is initialized
for hidden in (3072, 8192):
    try:
        satrnn.train(data, vocab=vocab, hidden=hidden, epochs=1)
    except satrnn.SatrnnError as error:
        print(error)
"""
    errors = python(code, OPENBLAS_NUM_THREADS="1").splitlines()
    assert len(errors) == 2
    assert all("above the limit" in error and "lower hidden" in error for error in errors)


@pytest.mark.parametrize(
    ("token_count", "hidden", "options", "has_start"),
    [(4000, 256, {}, False), (4000, 256, {"streams": 72}, True), (20, 1200, {"fan_in": 4}, False)],
)
def test_memory_estimate_bounds_measured_peak(monkeypatch, token_count, hidden, options, has_start):
    data, vocab = build_token_data(token_count)
    model_options = {"vocab": vocab, "hidden": hidden}
    if has_start:
        model_options = {"start": satrnn.train(data, epochs=1, **model_options).replace()}
    estimates = []
    monkeypatch.setattr(checks, "fits_in_memory", lambda what, size, remedy: estimates.append(size))
    monkeypatch.setenv("SATRNN_NUM_THREADS", "2")
    tracemalloc.start()
    try:
        satrnn.train(data, heldout=data, epochs=3, **model_options, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= max(estimates) <= 1.5 * peak
