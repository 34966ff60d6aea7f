"""Padded and packed batches."""

import numpy as np
import pytest

import satrnn
from satrnn import SatrnnError, Sequences
from tests.test_task import build_model

VOCAB = ["<PAD>", "a", "b", "c"]


def build_batch(seed, padding=0):
    random = np.random.default_rng(seed)
    rows = [random.integers(1, 4, length).tolist() for length in random.integers(2, 9, 20)]
    return rows, np.array([row + [padding] * (8 - len(row)) for row in rows])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("padding", [0, -1])
def test_lengths_give_the_unpadded_result(seed, padding):
    rows, batch = build_batch(seed, padding)
    lengths, classifier = np.array(list(map(len, rows))), build_model(VOCAB, ["no", "yes"])
    step_targets = [[index % 2 for index in row] for row in rows]
    for model, targets, padded_targets in [
        (build_model(VOCAB, None), None, None),
        (classifier, lengths % 2, lengths % 2),
        (classifier, step_targets, batch % 2),
        (classifier, step_targets, step_targets),
    ]:
        actual = satrnn.bpc(model, Sequences.from_indices(batch, padded_targets, lengths))
        assert actual == satrnn.bpc(model, Sequences.from_indices(rows, targets))


@pytest.mark.parametrize("name", ["<PAD>", "[PAD]", "pad", "_pad_", "", "x"])
@pytest.mark.parametrize(("step", "message"), [(1, "ends.*lengths"), (-1, "starts.*remove it")])
def test_padding_raises_unless_kept(name, step, message):
    batch, model = build_batch(0)[1][:, ::step], build_model([name, "a", "b", "c"], None)
    with pytest.raises(SatrnnError, match=f"{message}.*keep_padding=True"):
        satrnn.bpc(model, Sequences.from_indices(batch))
    assert len(satrnn.run(model, Sequences.from_indices(batch, keep_padding=True)).h) == 20 * 8


def test_train_raises_on_padding():
    with pytest.raises(SatrnnError, match="looks like padding"):
        satrnn.train(Sequences.from_indices(build_batch(0)[1]), hidden=2, epochs=1)


@pytest.mark.parametrize("seed", range(5))
def test_random_rows_of_equal_length_are_not_padding(seed):
    batch = np.random.default_rng(seed).integers(3, size=(10, 4))
    assert len(satrnn.run(build_model("abc", None), Sequences.from_indices(batch)).h) == 40


@pytest.mark.parametrize(
    ("lengths", "message"),
    [([2], "2 sequences but 1 lengths"), ([2, 3], r"lengths\[1\] is 3"), ([2, 0], "at least 1")],
)
def test_invalid_lengths_raise(lengths, message):
    with pytest.raises(SatrnnError, match=message):
        Sequences.from_indices([[1, 2], [1, 0]], lengths=lengths)


def test_packed_sequence_keeps_its_order(torch):
    rows, targets = [[1, 2], [3, 1, 2, 2], [2, 1, 3]], [[0, 1], [1, 1, 0, 0], [0, 0, 1]]

    def pack_rows(values):
        tensors = list(map(torch.tensor, values))
        return torch.nn.utils.rnn.pack_sequence(tensors, enforce_sorted=False)

    data = Sequences.from_indices(pack_rows(rows), pack_rows(targets))
    model = build_model(VOCAB, ["no", "yes"])
    assert list(data) == rows
    assert satrnn.bpc(model, data) == satrnn.bpc(model, Sequences.from_indices(rows, targets))
