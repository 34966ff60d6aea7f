"""Known automata, words for them, and networks that were trained on them."""

import functools
import json

import numpy as np

import satrnn
from satrnn.machine.mealy import Mealy
from tests.builders import shared

# Each language's transitions on 0 and on 1, and its accepting states.
_TOMITA = {
    1: ([[1, 0], [1, 1]], [0]),
    2: ([[2, 1], [0, 2], [2, 2]], [0]),
    3: ([[0, 1], [2, 0], [3, 4], [2, 1], [4, 4]], [0, 1, 3]),
    4: ([[1, 0], [2, 0], [3, 0], [3, 3]], [0, 1, 2]),
    5: ([[1, 2], [0, 3], [3, 0], [2, 1]], [0]),
    6: ([[2, 1], [0, 2], [1, 0]], [0]),
    7: ([[0, 1], [2, 1], [2, 3], [4, 3], [4, 4]], [0, 1, 2, 3]),
}


def tomita(number):
    transitions, accepting = _TOMITA[number]
    return Mealy(np.array(transitions), np.isin(transitions, accepting).astype(int))


def labelled_words(machine, count=2000, longest=30, seed=0):
    """With a label at every step. Most words shun the states that have no way out."""
    random, words = np.random.default_rng(seed), []
    is_trap = (np.arange(machine.size) == machine.transitions.T).all(0)
    for care in random.choice([0, 0.8, 0.95], count):
        state, word = 0, random.integers(2, size=random.integers(1, longest))
        for step, is_careful in enumerate(random.random(len(word)) < care):
            word[step] ^= is_careful and is_trap[machine.transitions[state, word[step]]]
            state = machine.transitions[state, word[step]]
        words.append(word)
    return satrnn.Sequences.from_indices(words, [machine.labels_along(w[None])[0] for w in words])


def behave_alike(a, b):
    """By a walk over pairs of states."""
    pairs = [(0, 0)]
    for s, t in pairs:
        if list(a.outputs[s]) != list(b.outputs[t]):
            return False
        pairs += {*zip(a.transitions[s], b.transitions[t], strict=True)} - {*pairs}
    return True


def network_of(machine, gain=4.0, activation="tanh"):
    """A neuron for each transition, which is on just after it."""
    states, symbols = np.divmod(np.arange(machine.transitions.size), machine.transitions.shape[1])
    reads = np.equal.outer(symbols, np.arange(symbols.max() + 1))
    follows = np.equal.outer(states, machine.transitions.ravel())
    gives = np.equal.outer([0, 1], machine.outputs.ravel()).astype(float)
    h0 = np.arange(len(states)) == np.flatnonzero(machine.transitions.ravel() == 0)[0]
    options = {"vocab": "01", "labels": ["no", "yes"], "activation": activation}
    if activation == "relu":
        # It is on if its symbol came and no neuron of another state is on.
        return satrnn.Model(
            3 * reads, -3.0 * ~follows, -2 + 0 * states, gives, [0, 0], h0=h0, **options
        )
    bh = gain * (follows.sum(1) - 3)
    return satrnn.Model(
        2 * gain * reads, gain * follows, bh, gives, gives.sum(1), h0=2 * h0 - 1, **options
    )


@functools.cache
def zoo_index():
    return json.loads(shared("zoo/index.json").read_text())


def from_the_zoo(name):
    """The network, and the automaton that it was trained on."""
    facts = zoo_index()[name]
    options = {key: facts[key] for key in ("vocab", "labels", "activation")}
    truth = Mealy(np.array(facts["transitions"]), np.array(facts["outputs"]))
    return satrnn.load(shared(f"zoo/{name}"), **options), truth


def pytorch_is_fooled(name, found):
    """Whether the checkpoint itself, in PyTorch, gives the label that the refutation claims."""
    import torch

    facts = zoo_index()[name]
    Wx, Wh, b_in, b_state, Wy, by = torch.load(shared(f"zoo/{name}"), "cpu").values()
    rnn = torch.nn.RNN(Wx.shape[1], len(Wh), nonlinearity=facts["activation"])
    rnn.load_state_dict(dict(zip(rnn.state_dict(), (Wx, Wh, b_in, b_state), strict=True)))
    word = [found.vocab.index(symbol) for symbol in found.counterexample]
    label = int((rnn(torch.eye(Wx.shape[1])[word])[1][0] @ Wy.T + by).argmax())
    expected = Mealy(found.transitions, found.outputs).labels_along(np.array([word]))[0, -1]
    return label != expected and found.labels[label] == found.network_label


def build_keyword_network(keywords, vocab, gain=40.0):
    """A neuron for each prefix of a keyword. The output is "accept" where a keyword ends."""
    prefixes = sorted({word[:end] for word in keywords for end in range(1, len(word) + 1)})
    reads = np.array([[prefix[-1] == symbol for symbol in vocab] for prefix in prefixes])
    follows = np.array([[prefix[:-1] == other for other in prefixes] for prefix in prefixes])
    weights = gain * (2 * reads - 1), gain * follows, -gain * follows.sum(1)
    readout = [[5.0 * (prefix in keywords) for prefix in prefixes]], [5.0 * (len(keywords) - 1)]
    options = {"vocab": vocab, "labels": ["reject", "accept"], "h0": [-1] * len(prefixes)}
    return satrnn.Model(*weights, *readout, **options)


def build_keyword_machine(keywords, vocab):
    """A state is the longest suffix of the input that is a proper prefix of a keyword."""
    prefixes = sorted({word[:end] for word in keywords for end in range(len(word))})
    texts = [[prefix + symbol for symbol in vocab] for prefix in prefixes]
    transitions = [
        [prefixes.index(max(filter(text.endswith, prefixes), key=len)) for text in row]
        for row in texts
    ]
    outputs = [[int(text.endswith(tuple(keywords))) for text in row] for row in texts]
    return Mealy(np.array(transitions), np.array(outputs))
