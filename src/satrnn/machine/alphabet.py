"""Restricting a model to the symbols that its data contains."""

import dataclasses

import numpy as np

from satrnn._util.arrays import Indices
from satrnn.core._model import Model
from satrnn.core.vocabulary import Vocabulary
from satrnn.machine.mealy import Mealy
from satrnn.machine.proving import Proof


def restrict_model(model: Model, alphabet: Indices) -> Model:
    """Return the same network with only the inputs `alphabet`, renumbered from 0."""
    if len(alphabet) == len(model.vocab):
        return model
    names = tuple(model._inputs.names[index] for index in alphabet.tolist())
    vocabulary = Vocabulary(names, model._inputs.is_bytes)
    return model.replace(
        Wx=model.Wx[:, alphabet], vocab=vocabulary, labels=model._outputs, data=None
    )


def expand_machine(machine: Mealy, alphabet: Indices, vocab_size: int) -> Mealy:
    """Index the columns by the full vocabulary, with -1 for symbols outside `alphabet`."""
    tables = np.full((2, machine.size, vocab_size), -1)
    tables[:, :, alphabet] = machine
    return Mealy(*tables)


def expand_proof(proof: Proof, alphabet: Indices, vocab_size: int) -> Proof:
    """Convert a proof about the restricted model to the full model's symbol indices."""
    machine = expand_machine(Mealy(proof.transitions, proof.outputs), alphabet, vocab_size)
    words = np.where(proof.words < 0, -1, alphabet[proof.words]).astype(np.int32)
    return dataclasses.replace(proof, **machine._asdict(), words=words, alphabet=alphabet)
