"""Sparse and Boolean training."""

import itertools
import re

import numpy as np
import pytest

import satrnn
from satrnn.core._model import encoded_for
from satrnn.training.session import Session
from tests import reference
from tests.automata import behave_alike, labelled_words, tomita
from tests.builders import assert_close, random_model, shared
from tests.cast import sentences
from tests.proof_checker import is_proof
from tools.night_logs import logs


def is_boolean(model):
    noise = np.random.default_rng(0).integers(len(model.vocab), size=(1, 3000))
    return (np.abs(satrnn.run(model, satrnn.Sequences.from_indices(noise)).h) == 1).all()


@pytest.mark.kernels
@pytest.mark.parametrize("hardness", [0.4, 1])
def test_a_hardened_step_follows_the_straight_through_gradient(torch, hardness):
    model, penalty, l1 = random_model(11, 5, length=21), 0.3, 0.01
    session = Session(model, encoded_for(model, None), window=20, streams=1, adam=False, clip=1e9)
    session.harden(hardness, 0, penalty, 0)
    session.penalise_weights(l1)
    session.step(1.0)
    Wx, Wh, bh, Wy, by = given = [
        torch.tensor(w, requires_grad=True) for w in reference.weights(model)
    ]
    x, h = reference.tokens(model, model.data), torch.zeros(11, dtype=torch.float64)
    loss = 20 * l1 * sum(w.abs().sum() for w in (Wx, Wh, Wy))
    for symbol, following in itertools.pairwise(x):
        soft = torch.tanh(Wx[:, symbol] + Wh @ h + bh)
        h = soft + hardness * (soft.sign() - soft).detach()
        loss = loss - torch.log_softmax(Wy @ h + by, 0)[following] + penalty * (1 - soft**2).mean()
    loss.backward()
    for before, after in zip(given, reference.weights(session.model()), strict=True):
        assert_close(before.detach().numpy() - after, before.grad.numpy(), 1e-4)


@pytest.mark.kernels
def test_the_model_that_comes_back_is_the_one_that_was_trained():
    """An epoch is one step here, so its running bpc is that of the weights before it."""
    epochs, text = [], sentences(20)
    options = {"window": len(text), "streams": 1, "heldout": text}
    model = satrnn.train(
        text, hidden=21, boolean=True, fan_in=4, epochs=200, on_epoch=epochs.append, **options
    )
    assert is_boolean(model)
    assert np.count_nonzero(model.Wh) <= 4 * 21
    assert satrnn.boolean.bpc(model) == pytest.approx(satrnn.bpc(model), abs=1e-9)
    judged = [
        (a.best_bpc, b.running_bpc) for a, b in itertools.pairwise(epochs) if a.best_bpc < np.inf
    ]
    best, running = np.transpose(judged)
    # The kernel first rounds its weights one step after the first model is judged.
    assert best == pytest.approx(np.minimum.accumulate([best[0], *running[1:]]), abs=1e-4)
    assert epochs[-1].best_bpc == satrnn.bpc(model)
    assert satrnn.bpc(model) < 2


def test_a_sparse_boolean_model_beats_the_authors_checkpoint():
    model = satrnn.train(shared("enwik_1024.txt"), fan_in=8, boolean=True)
    assert satrnn.boolean.bpc(model) == pytest.approx(satrnn.bpc(model), abs=1e-9)
    assert satrnn.bpc(model) <= 0.079
    assert satrnn.boolean.assess(model).verdict == "Boolean"


@pytest.mark.parametrize("number", range(1, 8))
def test_a_boolean_model_of_each_tomita_language_is_proved(tmp_path, number):
    model = satrnn.train(labelled_words(tomita(number)), hidden=32, boolean=True)
    found = satrnn.state_machine(model)
    assert found.verdict == "proved"
    assert behave_alike(found, tomita(number))
    found.proof.save(tmp_path / "proof")
    assert is_proof(model, tmp_path / "proof")


def test_shaping_respects_masks_held_out_data_and_a_start():
    text, keep = sentences(30), np.arange(16)[:, None] < np.full((16, 16), 8)
    options = {"fan_in": 2, "epochs": 30}
    sparse = satrnn.train(text, hidden=16, mask={"Wh": keep}, heldout=sentences(9, 1), **options)
    assert np.count_nonzero(sparse.Wh[:8]) == np.count_nonzero(sparse.Wh) == 32
    first = satrnn.train(text, start=sparse.replace(h0=np.full(16, 0.3)), boolean=True, **options)
    again = satrnn.train(text, start=first, boolean=True, epochs=90)
    assert is_boolean(first)
    assert is_boolean(again)
    assert satrnn.bpc(again) < satrnn.bpc(first)


def test_an_interrupted_run_still_gives_the_form_that_was_asked_for():
    def interrupt(epoch):
        raise KeyboardInterrupt

    with pytest.warns(satrnn.training.TrainingInterrupted):
        model = satrnn.train(sentences(30), hidden=16, fan_in=2, boolean=True, on_epoch=interrupt)
    assert is_boolean(model)
    assert np.count_nonzero(model.Wh) <= 32


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--fan-in 0", "at least 1"),
        ("--boolean --activation relu", "needs a tanh network"),
        ("--boolean --optimizer sgd", "adam"),
        ("--fan-in 3 --heldout t --patience 2", "patience goes with"),
    ],
)
def test_what_cannot_be_shaped_is_refused(cli, tmp_path, flags, message):
    (tmp_path / "t").write_bytes(sentences(5))
    assert message in cli(f"train t {flags}", status=2)


def test_the_bundled_model_closes_the_tags_of_logs_that_it_has_not_seen():
    model, closed = satrnn.load(), []
    for log in [*logs(100, seed=7), model.data.tobytes()]:
        chosen = satrnn.run(model, log).logits.argmax(1).astype(np.uint8).tobytes()
        closed += [
            chosen[m.start() + 1 : m.end() - 1] == m[1] for m in re.finditer(rb"</(\w+>)", log)
        ]
    assert np.mean(closed) >= 0.99
    assert (model.hidden, np.count_nonzero(model.Wh) <= 3 * 128) == (128, True)


@pytest.mark.parametrize("options", [{"fan_in": 2}, {"boolean": True}])
def test_result_is_no_worse_than_start_with_same_constraint(options):
    start = satrnn.train(text := sentences(30), hidden=16, epochs=30, **options)
    result = satrnn.train(text, start=start, epochs=2, rate=3.0, **options)
    assert satrnn.bpc(result) <= satrnn.bpc(start)


def test_result_is_no_worse_than_pruned_start():
    start = satrnn.train(text := sentences(30), hidden=16, epochs=30)
    threshold = np.sort(np.abs(start.Wh), axis=None)[-32]
    pruned = start.replace(Wh=np.where(np.abs(start.Wh) >= threshold, start.Wh, 0))
    result = satrnn.train(text, start=start, fan_in=2, epochs=2, rate=3.0)
    assert np.count_nonzero(result.Wh) <= 32
    assert satrnn.bpc(result) <= satrnn.bpc(pruned)
