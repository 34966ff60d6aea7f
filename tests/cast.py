"""A fixed cast of unlike models, on which every public call must make sense."""

import functools

import numpy as np

import satrnn
from tests.builders import random_model

_WORDS = [
    ["the", "a", "every", "no"],
    ["red", "old", "quiet", "small", "bright"],
    ["fox", "star", "river", "clock", "miller", "stone"],
    ["sleeps.", "turns.", "waits.", "falls.", "sings."],
]


def sentences(count, seed=0):
    random = np.random.default_rng(seed)
    lines = (" ".join(random.choice(words) for words in _WORDS) for _ in range(count))
    return "\n".join(lines).encode()


def _generalising():
    text = sentences(260)
    model = satrnn.train(text, hidden=32, epochs=40, vocab=bytes(sorted({*text, *b"#"})))
    return model.replace(data=b"#" + sentences(60, seed=1))


def _saturated():
    """Steep neurons, and 40 latches that only the text's first byte turns on, one after another.

    A run that starts anywhere else leaves them off, and so gets another readout.
    """
    own = member("generalising")
    size, latches = own.hidden, 40
    Wx, Wh = np.pad(3 * own.Wx, ((0, latches), (0, 0))), np.pad(3 * own.Wh, (0, latches))
    bh = np.append(3 * own.bh, [-6] + [6] * (latches - 1))
    Wx[size, own.vocab.index(b"#")] = 30
    Wh[size, size] = 20
    Wh[size + 1 :, size] = 30
    bh[size + 1 : size + 21] = -15  # these wait for the first one, and so flip once
    steep = own.replace(Wx=Wx, Wh=Wh, bh=bh, Wy=np.zeros((len(own.by), size + latches)))
    fitted = satrnn.construct.fit_readout(steep, l2=1e-3)
    leaning = np.random.default_rng(0).normal(size=fitted.Wy.shape) * (np.arange(len(bh)) >= size)
    return fitted.replace(Wy=fitted.Wy + leaning, by=fitted.by - leaning.sum(1))


_BUILDERS = {
    "memorising": lambda: satrnn.train(satrnn.load().data),
    "sparse": satrnn.load,
    "generalising": _generalising,
    "saturated": _saturated,
    "constructed": lambda: satrnn.construct.context_automaton(sentences(50), hidden=48),
    "untrained": lambda: random_model(24, 20, length=700, scale=0.05),
    "zero": lambda: random_model(8, 6, length=300, scale=0).replace(by=np.zeros(6)),
}
NAMES = tuple(_BUILDERS)
LEARNT = NAMES[:5]


@functools.cache
def member(name):
    return _BUILDERS[name]()
