"""A file's loss and final activation determine its task, against the real frameworks."""

import numpy as np
import pytest

import satrnn
from tests.builders import shared
from tests.frameworks import TEXT, VOCAB, X, torch_network

pytestmark = pytest.mark.filterwarnings("ignore")


def build_keras_model(output_count, activation, loss):
    keras = pytest.importorskip("keras")
    keras.utils.set_random_seed(0)
    inputs = keras.Input([None])
    states = keras.layers.SimpleRNN(5)(keras.layers.Embedding(7, 4)(inputs))
    network = keras.Model(inputs, keras.layers.Dense(output_count, activation, name="out")(states))
    if loss is not None:
        network.compile("sgd", loss(keras.losses) if callable(loss) else loss)
    return network


@pytest.mark.parametrize(
    ("name", "cause", "options"),
    [
        ("regression", "a regression model", {}),
        ("regression", "a regression model", {"labels": ["no", "yes"]}),
        ("regression", "a regression model", {"task": "classification"}),
        ("multilabel_logits", "a multi-label model", {}),
        ("multilabel_logits", "a multi-label model", {"labels": ["x", "y", "z"]}),
    ],
)
def test_arguments_do_not_override_recorded_task(name, cause, options):
    pytest.importorskip("h5py")
    with pytest.raises(satrnn.SatrnnError, match=f"it is {cause}"):
        satrnn.load(shared(f"cases/{name}.keras"), vocab="abc", **options)


def test_convert_rejects_regression_file(cli):
    pytest.importorskip("h5py")
    command = f"convert {shared('cases/regression.keras')} out --vocab a,b,c --labels no,yes"
    assert "a regression model (its loss is 'mse')" in cli(command, status=2)


@pytest.mark.parametrize(
    ("output_count", "activation", "loss", "cause"),
    [
        (7, None, "mean_absolute_error", "a regression model"),
        (7, None, lambda losses: losses.Huber(), "a regression model"),
        (1, None, lambda losses: losses.log_cosh, "a regression model"),
        (1, None, {"out": "MSE"}, "a regression model"),
        (1, "sigmoid", ["mse"], "a regression model"),
        (7, None, lambda losses: losses.BinaryFocalCrossentropy(from_logits=True), "multi-label"),
        (7, "sigmoid", None, "multi-label"),
        (1, None, "binary_crossentropy", "trained as probabilities"),
        (7, None, "sparse_categorical_crossentropy", "trained as probabilities"),
        (1, "softmax", "binary_crossentropy", "softmax to a single output"),
    ],
)
def test_load_rejects_keras_outputs_that_are_not_class_logits(
    tmp_path, output_count, activation, loss, cause
):
    network = build_keras_model(output_count, activation, loss)
    for path in (tmp_path / "m.keras", tmp_path / "m.h5"):
        network.save(path)
        with pytest.raises(satrnn.SatrnnError, match=cause):
            satrnn.load(path, vocab=VOCAB, labels=list("tuvwxyz"[: max(output_count, 2)]))


@pytest.mark.parametrize(
    ("output_count", "activation", "loss", "task"),
    [
        (1, "sigmoid", None, "classification"),
        (1, None, lambda losses: losses.BinaryCrossentropy(from_logits=True), "classification"),
        (7, "softmax", "mse", None),
        (7, "softmax", "binary_crossentropy", None),
    ],
)
def test_load_records_keras_task(tmp_path, output_count, activation, loss, task):
    network = build_keras_model(output_count, activation, loss)
    expected = network.predict(X[None], verbose=0)[0]
    expected = expected if activation else 1 / (1 + np.exp(-expected))
    for path in (tmp_path / "m.keras", tmp_path / "m.h5"):
        network.save(path)
        model = satrnn.load(path, vocab=VOCAB)
        assert model._task == task
        probabilities = satrnn.run(model, TEXT).probabilities[-1, -output_count:]
        assert probabilities == pytest.approx(expected, abs=1e-5)


def test_load_reads_loss_of_subclassed_keras_model(tmp_path):
    keras = pytest.importorskip("keras")

    class Regressor(keras.Model):
        def __init__(self):
            super().__init__()
            self.rnn, self.head = keras.layers.SimpleRNN(5), keras.layers.Dense(7)

        def call(self, inputs):
            return self.head(self.rnn(inputs))

    (network := Regressor())(np.eye(7, dtype=np.float32)[None])
    network.compile("sgd", "mse")
    network.save(path := tmp_path / "m.keras")
    with pytest.raises(satrnn.SatrnnError, match="a regression model"):
        satrnn.load(path, vocab=VOCAB, activation="tanh")


@pytest.mark.parametrize("returns_logits_too", [False, True])
@pytest.mark.parametrize("output_count", [1, 7])
def test_load_reads_onnx_sigmoid(torch, tmp_path, output_count, returns_logits_too):
    pytest.importorskip("onnx")
    network = torch_network(torch, 4, 10)
    network.fc = torch.nn.Linear(10, output_count).requires_grad_(False)
    compute_logits, inputs = network.forward, torch.tensor(X)[:, None]

    def forward(indices):
        logits = compute_logits(indices)
        return (logits, logits.sigmoid()) if returns_logits_too else logits.sigmoid()

    network.forward = forward
    torch.onnx.export(network, (inputs,), path := tmp_path / "m.onnx", dynamo=False)
    if output_count > 1:
        with pytest.raises(satrnn.SatrnnError, match="it is a multi-label model"):
            satrnn.load(path, vocab=VOCAB)
        return
    model = satrnn.load(path, vocab=VOCAB)
    assert model.task == "classification"
    expected = compute_logits(inputs).sigmoid().ravel().numpy()
    assert satrnn.run(model, TEXT).probabilities[:, 1] == pytest.approx(expected, abs=1e-5)


def test_load_reads_loss_in_torch_checkpoint(torch, tmp_path):
    state, path = torch_network(torch, 4, 10).state_dict(), tmp_path / "m.pt"
    for entry, cause in [
        ({"hyper_parameters": {"loss": "mse"}}, "a regression model"),
        ({"criterion": torch.nn.SmoothL1Loss()}, "a regression model"),
        ({"loss_fn": torch.nn.BCEWithLogitsLoss()}, "a multi-label model"),
    ]:
        torch.save({"model": state} | entry, path)
        with pytest.raises(satrnn.SatrnnError, match=cause):
            satrnn.load(path, vocab=VOCAB, activation="tanh")
    torch.save({"model": state, "criterion": torch.nn.CrossEntropyLoss()}, path)
    assert satrnn.load(path, vocab=VOCAB, activation="tanh").task == "next_symbol"
