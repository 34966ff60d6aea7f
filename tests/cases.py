"""Random models with sequences of every kind, and the indices that they stand for."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

import satrnn

ALPHABETS = {
    "bytes": [bytes([byte]) for byte in b"a\x00\xff\n<z\x80"],
    "characters": list("aé漢😀 <\n"),
    "tokens": ["<SOS>", "the", "naïve", "<EOS>", "a", "</b>", "[UNK]"],
    "indices": [f"token {i}" for i in range(300)],
}
LABELLINGS = ("next", "last", "steps", "sigmoid")


class Case(NamedTuple):
    model: satrnn.Model  # it carries the sequences
    inputs: list[list[int]]
    targets: list[list[int]]  # -1 where nothing is scored
    outputs: list  # their names

    @property
    def scored(self):
        """(position, sequence, step, target) of each prediction."""
        return [
            (self.model.data.position(i, step), i, step, target)
            for i, row in enumerate(self.targets)
            for step, target in enumerate(row)
            if target >= 0
        ]


def random_case(
    alphabet="characters",
    labelling="last",
    activation="tanh",
    start=True,
    hidden=12,
    count=30,
    longest=14,
    seed=0,
):
    random = np.random.default_rng(seed)
    vocab = [ALPHABETS[alphabet][i] for i in random.permutation(len(ALPHABETS[alphabet]))]
    lengths = [2, *random.integers(1, longest + 1, count - 1)]
    inputs = [random.integers(len(vocab), size=length).tolist() for length in lengths]
    labels = {"next": None, "sigmoid": ["no", "yes"]}.get(
        labelling, ["Irish", "<i>", "ü", "0", "1"]
    )
    outputs = labels or vocab
    targets = [random.integers(len(outputs), size=length).tolist() for length in lengths]
    if labelling == "next":
        targets, given = [[*row[1:], -1] for row in inputs], None
    elif labelling == "steps":
        given = targets = [
            [-1 if step % 3 == 2 else y for step, y in enumerate(r)] for r in targets
        ]
    else:
        given = [row[-1] for row in targets]
        targets = [[-1] * (len(row) - 1) + row[-1:] for row in targets]

    def named(target):
        return [*map(named, target)] if isinstance(target, list) else [*outputs, None][target]

    join = {"bytes": b"".join, "characters": "".join}.get(alphabet, list)
    if alphabet == "indices":
        words = satrnn.Sequences.from_indices(map(np.array, inputs), given)
    else:
        items = [join(vocab[x] for x in row) for row in inputs]
        words = satrnn.Sequences(items, given and named(given))
    rows = 1 if labelling == "sigmoid" else len(outputs)
    model = satrnn.Model(
        random.normal(size=(hidden, len(vocab))),
        random.normal(size=(hidden, hidden)) * 0.9 / hidden**0.5,
        random.normal(size=hidden) * 0.3,
        random.normal(size=(rows, hidden)) * 2 / hidden**0.5,
        random.normal(size=rows),
        words,
        vocab,
        labels=labels,
        h0=random.uniform(-1, 1, hidden) if start else None,
        activation=activation,
    )
    return Case(model, inputs, targets, outputs)


cases = st.builds(
    random_case,
    alphabet=st.sampled_from(list(ALPHABETS)),
    labelling=st.sampled_from(LABELLINGS),
    activation=st.sampled_from(["tanh", "relu"]),
    start=st.booleans(),
    hidden=st.sampled_from([1, 7, 16, 33, 100, 128]),
    count=st.sampled_from([1, 2, 9, 70]),
    longest=st.sampled_from([1, 4, 14, 60]),
    seed=st.integers(0, 999),
)
