"""20,000 sequences of 2 to 30 symbols. Nothing is cached but the peers' padding and packing."""

import functools

import numpy as np
import pytest

import satrnn
from benchmarks.peers.on_sequences import Jax, Torch
from tests.builders import assert_close, random_model

BATCH, EPOCHS = 72, 5
PEERS = {"JAX, padded": Jax, "PyTorch, packed": Torch}


@functools.cache
def job(hidden):
    random = np.random.default_rng(0)
    rows = [random.integers(28, size=length) for length in random.integers(2, 31, 20_000)]
    model = random_model(hidden, 28, gain=1.1).replace(data=None)
    peers = {name: peer(model, rows, BATCH) for name, peer in PEERS.items()}
    return model, satrnn.Sequences.from_indices(rows), peers


@pytest.mark.parametrize("who", ["satrnn", *PEERS])
@pytest.mark.parametrize("call", ["bpc", "sweep", "epoch"])
@pytest.mark.parametrize(
    "hidden", [128, pytest.param(32, id="other_sizes-32"), pytest.param(256, id="other_sizes-256")]
)
def test_sequences(race, hidden, call, who):
    model, words, peers = job(hidden)
    ours = {
        "bpc": lambda: satrnn.bpc(model, words),
        "sweep": lambda: satrnn.sweep(model, words, depth=29),
        "epoch": lambda: satrnn.train(words, hidden=hidden, epochs=EPOCHS, streams=BATCH),
    }[call]
    contenders = {"satrnn": ours} | {name: getattr(peer, call) for name, peer in peers.items()}
    goals = dict.fromkeys(PEERS, 1.5 if call == "epoch" else 2)
    per = {"satrnn": EPOCHS if call == "epoch" else 1}
    found = race(f"{call}, 20,000 sequences, H={hidden}", contenders, who, goals, per)
    if who != "satrnn" and call == "bpc":
        assert found == pytest.approx(satrnn.bpc(model, words), rel=1e-4)
    if who != "satrnn" and call == "sweep":
        steps = len(words[0]) - 1
        expected = satrnn.sweep(model, words[:1], depth=steps).alpha
        assert_close(peers[who].first_word(found)[:steps, :steps], expected, 1e-3)
