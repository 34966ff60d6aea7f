"""Models and texts made for tests and benchmarks."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st

import satrnn

ROOT = Path(__file__).parent.parent
SHARED = Path(os.environ.get("SATRNN_TEST_DATA", ROOT.parent / "shared" / "data"))


def shared(name):
    """A third-party file that is not ours to ship."""
    if not (SHARED / name).exists():
        pytest.skip(f"needs the third-party file {name}; set SATRNN_TEST_DATA to its folder")
    return SHARED / name


def paper_model():
    return satrnn.load(shared("sat_model.bin"), shared("enwik_1024.txt"))


def random_model(hidden=12, symbols=9, length=60, seed=0, gain=0.9, scale=1.0):
    """A stable random model with an unsorted vocabulary and a random text."""
    random = np.random.default_rng(seed)
    vocab = random.permutation(256)[:symbols].astype(np.uint8)
    return satrnn.Model(
        random.normal(size=(hidden, symbols)) * scale,
        random.normal(size=(hidden, hidden)) * scale * gain / hidden**0.5,
        random.normal(size=hidden) * scale * 0.3,
        random.normal(size=(symbols, hidden)) * scale * 2 / hidden**0.5,
        random.normal(size=symbols),
        data=random.choice(vocab, length),
        vocab=vocab.tobytes(),
    )


def linear_model(Wh, length, entry=None):
    """z = 0 all along a text of a's, so every gate is 1. Each unit votes for 'a' over 'b'."""
    Wh = np.atleast_2d(Wh)
    entry = np.ones(len(Wh)) if entry is None else np.array(entry, float)
    Wx, Wy = np.stack([entry, 0 * entry], 1), np.stack([np.ones(len(Wh)), np.zeros(len(Wh))])
    return satrnn.Model(Wx, Wh, -entry, Wy, np.zeros(2), b"a" * length, b"ab")


def python(code, *arguments, **environment):
    """Run code in a fresh interpreter and return what it printed."""
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        env=os.environ | environment,
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


# Sizes around every vector and panel width, and around the sizes where Wh is split in halves.
hidden_sizes = st.sampled_from([1, 2, 7, 8, 9, 16, 17, 33, 64, 95, 96, 100, 128, 161, 250])
models = st.builds(
    random_model,
    hidden=hidden_sizes,
    symbols=st.sampled_from([2, 7, 17, 62, 256]),
    length=st.integers(2, 130),
    seed=st.integers(0, 999),
)


def assert_close(found, expected, tolerance):
    """Within `tolerance` of the largest expected magnitude."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape
    worst, size = np.abs(found - expected).max(), np.abs(expected).max()
    assert worst <= tolerance * size, f"worst difference {worst:.3g} against a size of {size:.3g}"


def planted_register(text, group=2, gain=5.0):
    """A 4-group shift register over a, b, c, d whose readout copies the byte held in one group."""
    Wx, Wy = np.zeros((16, 4)), np.zeros((4, 16))
    Wx[:4] = 2 * gain * (2 * np.eye(4) - 1)
    Wy[:, 4 * group : 4 * group + 4] = 2 * np.eye(4)
    Wh = gain * np.eye(16, k=-4)
    return satrnn.Model(Wx, Wh, np.zeros(16), Wy, np.zeros(4), text, b"abcd")


def load_task_model(name):
    """A dense tanh classifier, with its sequences."""
    return satrnn.load(shared(f"tasks/{name}.safetensors"))


def char_rnn(length=10_000):
    """A truly saturated checkpoint, with the start of its text."""
    with np.load(shared("char-rnn-snapshot.npz")) as file:
        weights = [file[name].squeeze() for name in ("Wxh", "Whh", "bh", "Why", "by")]
        text = shared("shakespeare_train.txt").read_bytes()[:length]
        return satrnn.Model(*weights, text, file["chars"])
