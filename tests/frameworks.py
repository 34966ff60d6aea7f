"""Small networks in the real frameworks, and what they should give."""

import ast
import re

import numpy as np

import satrnn
from tests import reference

VOCAB = b"q\nb\xffa e"
X = np.random.default_rng(0).integers(0, 7, 40)
TEXT = bytes(VOCAB[i] for i in X)
# (embedding size, hidden size); hidden = vocabulary = embedding leaves shapes nothing to go by.
SIZES = [(None, 10), (None, 7), (4, 10), (7, 7), (10, 10)]


def assert_same_logits(model, expected):
    logits = reference.logits(model, satrnn.run(model, TEXT).h)
    assert np.abs(logits - np.asarray(expected).reshape(logits.shape)).max() < 1e-4


def torch_network(torch, embedding, hidden, kind="RNN", **options):
    nn = torch.nn

    class Network(nn.Module):
        def forward(self, x):
            inputs = self.emb(x) if embedding else nn.functional.one_hot(x, 7).float()
            if kind != "RNNCell":
                return self.fc(self.core(inputs)[0])
            states = [None]
            for row in inputs:
                states.append(self.core(row, states[-1]))
            return self.fc(torch.stack(states[1:]))

    network = Network()
    network.emb = nn.Embedding(7, embedding) if embedding else None
    network.core = getattr(nn, kind)(embedding or 7, hidden, **options)
    network.fc = nn.Linear(hidden * (1 + options.get("bidirectional", 0)), 7)
    return network.requires_grad_(False)


def export(torch, network, path):
    torch.onnx.export(network, (torch.tensor(X)[:, None],), path, dynamo=False)


def follow(path, **options):
    """Load, and where the error advises some `tensors`, load again with exactly those."""
    try:
        return satrnn.load(path, **options)
    except satrnn.SatrnnError as error:
        advice = re.search(r"Name it with tensors=(\{.*?\})", str(error))
        if not advice or "NAME" in advice[1]:
            raise
        named = options.get("tensors", {}) | ast.literal_eval(advice[1])
    return follow(path, **options | {"tensors": named})
