"""A cell whose equation the file does not record needs `cell` or `check`."""

import numpy as np
import pytest
import safetensors.numpy

import satrnn
from tests.builders import random_model, shared
from tests.frameworks import VOCAB, X, assert_same_logits

pytestmark = pytest.mark.filterwarnings("ignore")


def compute_logits(torch, state, word, alpha):
    h, logits = torch.zeros(6), []
    for symbol in word:
        z = state["input2h.weight"][:, "abc".index(symbol)] + state["input2h.bias"]
        z = z + state["h2h.weight"] @ h + state["h2h.bias"]
        h = ((1 - alpha) * h + alpha * z).relu()
        logits.append(state["fc.weight"] @ h + state["fc.bias"])
    return torch.stack(logits)


def test_leaky_state_dict_requires_cell_or_check(torch):
    state = torch.load(path := shared("cases/leaky.pt"))
    leaky, elman = (compute_logits(torch, state, "abcb", alpha) for alpha in (0.2, 1))
    assert leaky[-1].softmax(0)[0] == pytest.approx(0.689, abs=1e-3)
    options = {"vocab": "abc", "labels": "ny", "activation": "relu"}
    with pytest.raises(satrnn.SatrnnError, match=r"hand-written.*cell='elman'.*check=.*leaky"):
        satrnn.load(path, **options)
    with pytest.raises(satrnn.SatrnnError, match="does not give the logits"):
        satrnn.load(path, **options, check=(b"abcb", leaky))
    for answer in ({"cell": "elman"}, {"check": (b"abcb", elman)}):
        logits = satrnn.run(satrnn.load(path, **options, **answer), b"abcb").logits
        assert logits == pytest.approx(elman.numpy(), abs=1e-5)


def test_convert_takes_cell(torch, cli):
    command = f"convert {shared('cases/leaky.pt')} out --vocab a,b,c --labels n,y"
    error = cli(command, status=2)
    assert all(option in error for option in ("--cell elman", "--check", "--activation tanh"))
    command += " --activation relu --cell"
    assert "a leaky --cell is not supported" in cli(f"{command} leaky", status=2)
    assert "--cell must be one of 'elman'" in cli(f"{command} gru", status=2)
    cli(f"{command} elman")
    assert satrnn.load("out").activation == "relu"


def test_other_commands_refer_to_convert_for_cell(torch, cli):
    error = cli(f"bpc --model {shared('cases/leaky.pt')}", status=2)
    assert "--cell elman" in error
    assert "satrnn convert" in error


def test_numpy_and_safetensors_cells_require_cell(tmp_path):
    model = random_model(5, 7)
    weights = model.Wx, model.Wh, model.bh, model.Wy, model.by
    for path, save, names in [
        (tmp_path / "m.npz", lambda arrays, path: np.savez(path, **arrays), "Wax Waa ba Wya by"),
        (
            tmp_path / "m.safetensors",
            safetensors.numpy.save_file,
            "i2h.weight h2h.weight h2h.bias h2o.weight h2o.bias",
        ),
    ]:
        save(dict(zip(names.split(), weights, strict=True)), path)
        options = {"vocab": model.vocab, "activation": "tanh"}
        with pytest.raises(satrnn.SatrnnError, match="cell='elman'"):
            satrnn.load(path, **options)
        loaded = satrnn.load(path, model.data, **options, cell="elman")
        assert satrnn.bpc(loaded) == satrnn.bpc(model)


def test_keras_weights_require_cell_only_for_custom_cell(tmp_path):
    keras = pytest.importorskip("keras")

    class LeakyCell(keras.layers.SimpleRNNCell):
        def call(self, inputs, states, training=False):
            h = 0.8 * states[0] + 0.2 * super().call(inputs, states)[0]
            return h, [h]

    def save_weights(cell):
        rnn = keras.layers.RNN(cell, return_sequences=True)
        network = keras.Sequential([keras.Input([None, 7]), rnn, keras.layers.Dense(7)])
        network.save_weights(path)
        return network

    path, options = tmp_path / "m.weights.h5", {"vocab": VOCAB, "activation": "tanh"}
    expected = save_weights(keras.layers.SimpleRNNCell(5)).predict(np.eye(7)[X][None], verbose=0)
    assert_same_logits(satrnn.load(path, **options), expected)
    network = save_weights(LeakyCell(5))
    with pytest.raises(satrnn.SatrnnError, match="cell='elman'"):
        satrnn.load(path, **options)
    network.save(path := tmp_path / "m.keras")
    with pytest.raises(satrnn.SatrnnError, match="the custom Leaky layer"):
        satrnn.load(path, **options)
