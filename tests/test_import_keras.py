"""Files that Keras writes, against Keras."""

import zipfile

import numpy as np
import pytest

import satrnn
from tests.builders import shared
from tests.frameworks import (
    SIZES,
    VOCAB,
    X,
    assert_same_logits,
    follow,
)

pytestmark = pytest.mark.filterwarnings("ignore")


def keras_network(embedding, *recurrent, wrapped=False):
    keras = pytest.importorskip("keras")
    keras.utils.set_random_seed(0)
    layers = keras.layers
    first = (
        [keras.Input([None]), layers.Embedding(7, embedding)]
        if embedding
        else [keras.Input([None, 7])]
    )
    middle = [build(layers) for build in recurrent]
    head = layers.TimeDistributed(layers.Dense(7)) if wrapped else layers.Dense(7)
    network = keras.Sequential([*first, *middle, layers.Dropout(0.1), head])
    network.set_weights(
        [np.random.default_rng(w.size).normal(0, 0.3, w.shape) for w in network.get_weights()]
    )
    return network


@pytest.mark.parametrize(("embedding", "hidden"), SIZES)
@pytest.mark.parametrize("wrapped", [False, True])
def test_keras(tmp_path, embedding, hidden, wrapped):
    network = keras_network(
        embedding, lambda k: k.SimpleRNN(hidden, return_sequences=True), wrapped=wrapped
    )
    inputs = (X if embedding else np.eye(7)[X])[None]
    network.compile("adam", pytest.importorskip("keras").losses.CategoricalCrossentropy(True))
    network.fit(inputs, np.eye(7)[X][None], verbose=0)
    network.save(tmp_path / "m.keras")
    network.save(tmp_path / "m.h5")
    network.save_weights(tmp_path / "m.weights.h5")
    for path in tmp_path.iterdir():
        model = satrnn.load(
            path, vocab=VOCAB, activation="tanh" if "weights" in path.name else None
        )
        assert_same_logits(model, network.predict(inputs, verbose=0))
    with pytest.raises(satrnn.SatrnnError, match=r"activation=.*mask_zero, go_backwards"):
        satrnn.load(tmp_path / "m.weights.h5", vocab=VOCAB)


@pytest.mark.parametrize(
    ("layers", "name"),
    [
        ([lambda k: k.SimpleRNN(5, activation="elu")], "'elu' RNN"),
        ([lambda k: k.SimpleRNN(5, go_backwards=True)], "go_backwards"),
        ([lambda k: k.RNN(k.LSTMCell(5))], "LSTM"),
        ([lambda k: k.RNN([k.SimpleRNNCell(5), k.SimpleRNNCell(5)])], "stacked"),
        ([lambda k: k.SimpleRNN(5, return_sequences=True)] * 2, "stacked"),
        ([lambda k: k.Bidirectional(k.SimpleRNN(5))], "bidirectional"),
        ([lambda k: k.LSTM(5)], "LSTM"),
        ([lambda k: k.GRU(5)], "GRU"),
        ([lambda k: k.SimpleRNN(5), lambda k: k.LayerNormalization()], "LayerNormalization"),
    ],
)
@pytest.mark.parametrize("ending", ["keras", "h5"])
def test_other_keras_networks_are_refused_by_name(tmp_path, layers, name, ending):
    keras_network(4, *layers).save(path := tmp_path / f"m.{ending}")
    with pytest.raises(satrnn.SatrnnError, match=f"it is .*{name}"):
        satrnn.load(path, vocab=VOCAB)


def steps(layers):
    return layers.SimpleRNN(7, return_sequences=True)


@pytest.mark.parametrize("ending", ["keras", "h5"])
@pytest.mark.parametrize(
    ("quirk", "cause"),
    [
        ("two softmaxes", "Softmax, Softmax"),
        ("softmax over time", "another axis"),
        ("a layer twice", "applies its layer 'dense.*' twice"),
        ("a branch", "branch"),
        ("int8", "quantised to integers"),
    ],
)
def test_keras_files_that_hide_a_difference_are_refused(tmp_path, quirk, cause, ending):
    keras, network = pytest.importorskip("keras"), keras_network(7, steps)
    embedding, rnn, _, head = network.layers
    x = keras.Input([None])
    if quirk == "two softmaxes":
        head.activation = keras.activations.softmax
    if "softmax" in quirk:
        network.add(keras.layers.Softmax(1 if "time" in quirk else -1))
    elif quirk == "int8":
        head.quantize("int8")
    else:
        network = keras.Sequential([x, embedding, rnn, head])
        embedded = keras.layers.Embedding(7, 7)(x)
        rnn, head = steps(keras.layers), keras.layers.Dense(7)
        network = keras.Model(
            x, head(head(rnn(embedded))) if "twice" in quirk else [rnn(embedded), head(embedded)]
        )
    network.save(path := tmp_path / f"m.{ending}")
    with pytest.raises(satrnn.SatrnnError, match=cause):
        satrnn.load(path, vocab=VOCAB)


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "bidirectional", "stacked"])
def test_other_networks_are_refused_by_name_from_their_weights_alone(tmp_path, kind):
    layers = {"stacked": [steps] * 2, "bidirectional": [lambda k: k.Bidirectional(steps(k))]}
    keras_network(4, *layers.get(kind, [lambda k: getattr(k, kind)(5)])).save_weights(
        path := tmp_path / "m.weights.h5"
    )
    with pytest.raises(satrnn.SatrnnError, match=f"it is .*{kind}"):
        satrnn.load(path, vocab=VOCAB)


@pytest.mark.parametrize("ending", ["keras", "h5"])
@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_a_cell_in_an_rnn_layer_with_distributed_dropout(tmp_path, ending, activation):
    network = keras_network(
        4,
        lambda k: k.RNN(k.SimpleRNNCell(5, activation=activation), return_sequences=True),
        lambda k: k.TimeDistributed(k.Dropout(0.5)),
    )
    network.save(path := tmp_path / f"m.{ending}")
    assert_same_logits(satrnn.load(path, vocab=VOCAB), network.predict(X[None], verbose=0))


@pytest.mark.parametrize("head_name", ["dense", "fc"])
@pytest.mark.parametrize("sizes", [(4, 10), (10, 10), (7, 7)])
def test_a_subclassed_model(tmp_path, head_name, sizes):
    keras = pytest.importorskip("keras")

    class Subclassed(keras.Model):
        def __init__(self):
            super().__init__()
            self.embedding = keras.layers.Embedding(7, sizes[0])
            self.rnn = keras.layers.SimpleRNN(sizes[1], return_sequences=True)
            setattr(self, head_name, keras.layers.Dense(7, bias_initializer="normal"))

        def call(self, x):
            return getattr(self, head_name)(self.rnn(self.embedding(x)))

    expected = (network := Subclassed()).predict(X[None], verbose=0)
    network.save_weights(tmp_path / "m.weights.h5")
    network.save(tmp_path / "m.keras")
    for path in tmp_path.iterdir():
        assert_same_logits(follow(path, vocab=VOCAB, activation="tanh"), expected)


@pytest.mark.parametrize("head", [(1, "sigmoid"), (3, "softmax")])
def test_a_classifier_with_its_probabilities_as_the_check(tmp_path, head):
    keras = pytest.importorskip("keras")
    x, layers = keras.Input([None]), keras.layers
    network = keras.Model(
        x, layers.Dense(*head)(layers.SimpleRNN(6)(layers.Embedding(7, 4, "normal")(x)))
    )
    network.set_weights([4 * w if w.shape == (7, 4) else w for w in network.get_weights()])
    network.save(path := tmp_path / "m.keras")
    words, labels = X.reshape(8, 5), "abc"[: max(head[0], 2)]
    expected = network.predict(words, verbose=0)
    model = satrnn.load(path, vocab=VOCAB, labels=labels, check=(words, expected))
    found = satrnn.run(model, satrnn.Sequences.from_indices(words)).probabilities[4::5, -head[0] :]
    assert np.abs(found - expected).max() < 1e-5
    with pytest.raises(satrnn.SatrnnError, match="does not give the logits"):
        satrnn.load(path, vocab=VOCAB, labels=labels, check=(words[:, ::-1], expected))


def test_the_archive_of_keras_2_13(tmp_path):
    """That version cannot be installed beside Keras 3. It keeps its layers in another group."""
    h5py, network = pytest.importorskip("h5py"), keras_network(4, steps, wrapped=True)
    network.save(tmp_path / "new.keras")
    with (
        zipfile.ZipFile(tmp_path / "new.keras") as new,
        zipfile.ZipFile(tmp_path / "m.keras", "w") as old,
    ):
        with h5py.File(new.extract("model.weights.h5", tmp_path), "r+") as file:
            file.move("layers", "_layer_checkpoint_dependencies")
            file["metrics/mean/vars/0"] = 1.5
        old.write(tmp_path / "model.weights.h5", "model.weights.h5")
        old.writestr("config.json", new.read("config.json"))
    assert_same_logits(
        satrnn.load(tmp_path / "m.keras", vocab=VOCAB), network.predict(X[None], verbose=0)
    )


def test_a_published_file_of_keras_2_2(cli):
    keras, h5py = pytest.importorskip("keras"), pytest.importorskip("h5py")
    path, vocab = shared("japanese/char_rnn.h5"), shared("japanese/vocab.json")
    network = keras.Sequential(
        [
            keras.Input([None, 593]),
            keras.layers.SimpleRNN(200, return_sequences=True),
            keras.layers.Dense(593),
        ]
    )
    with h5py.File(path) as file:
        groups = (file["model_weights"][name] for name in ("simple_rnn_1", "dense_1"))
        network.set_weights(
            [group[name][()] for group in groups for name in group.attrs["weight_names"]]
        )
    cli(f"convert {path} m --vocab {vocab}")
    for model in (satrnn.load(path, vocab=vocab), satrnn.load("m")):
        expected = network.predict(
            np.eye(593)[None, [*map(model.vocab.index, "これは、")]], verbose=0
        )
        assert np.abs(satrnn.run(model, "これは、".encode()).logits - expected[0]).max() < 1e-4
    assert "これは" in cli("explain -m m --text これは")


def test_load_rejects_time_major():
    pytest.importorskip("h5py")
    with pytest.raises(satrnn.SatrnnError, match="has time_major"):
        satrnn.load(shared("cases/time_major.keras"), vocab="abcde")


def test_load_reads_constant_initial_state_of_keras_2():
    pytest.importorskip("h5py")
    model = satrnn.load(shared("cases/constant_initial_state.keras"), vocab="abcde")
    with np.load(shared("cases/constant_initial_state.npz")) as expected:
        logits = satrnn.run(model, satrnn.Sequences.from_indices(expected["inputs"])).logits
        assert logits == pytest.approx(expected["logits"].reshape(-1, 5), abs=1e-5)


@pytest.mark.parametrize(
    ("variant", "cause"),
    [
        ("constant state", None),
        ("input state", None),
        ("state by row", "different initial_state for each batch row"),
        ("embedded state", "layers branch"),
        ("mask", "with the argument 'mask'"),
        ("training", "random, with training=True"),
    ],
)
def test_load_reads_or_rejects_call_arguments(tmp_path, variant, cause):
    keras = pytest.importorskip("keras")
    keras.utils.set_random_seed(0)
    inputs, feeds = [keras.Input([None, 7])], [np.eye(7)[X][None]]
    if variant == "input state":
        inputs, feeds = [*inputs, keras.Input([5])], [*feeds, np.zeros((1, 5))]
        arguments = {"initial_state": inputs[1]}
    elif variant == "embedded state":
        inputs.append(keras.Input([]))
        arguments = {"initial_state": keras.layers.Embedding(7, 5)(inputs[1])}
    elif variant == "mask":
        inputs.append(keras.Input([None], dtype="bool"))
        arguments = {"mask": inputs[1]}
    elif variant == "training":
        arguments = {"training": True}
    else:
        rows = np.random.default_rng(0).normal(size=(1 + (variant == "state by row"), 5))
        arguments = {"initial_state": keras.ops.convert_to_tensor(rows, "float32")}
    states = keras.layers.SimpleRNN(5, return_sequences=True, dropout=0.5)(inputs[0], **arguments)
    network = keras.Model(inputs, keras.layers.Dense(7)(states))
    for path in (tmp_path / "m.keras", tmp_path / "m.h5"):
        network.save(path)
        if cause is None:
            assert_same_logits(satrnn.load(path, vocab=VOCAB), network.predict(feeds, verbose=0))
        else:
            with pytest.raises(satrnn.SatrnnError, match=cause):
                satrnn.load(path, vocab=VOCAB)


@pytest.mark.parametrize("kind", ["Embedding", "SimpleRNN", "Dropout", "TimeDistributed", "Dense"])
def test_load_rejects_unknown_layer_option(tmp_path, kind):
    h5py = pytest.importorskip("h5py")
    keras_network(4, steps, wrapped=True).save(path := tmp_path / "m.h5")
    with h5py.File(path, "r+") as file:
        prefix = f'"class_name": "{kind}", "config": {{'
        file.attrs["model_config"] = file.attrs["model_config"].replace(
            prefix, prefix + '"gain": 2, '
        )
    with pytest.raises(satrnn.SatrnnError, match="unknown option gain=2"):
        satrnn.load(path, vocab=VOCAB)


def test_load_rejects_custom_layer_with_builtin_name(tmp_path):
    keras = pytest.importorskip("keras")

    class Dense(keras.layers.Dense):
        def call(self, inputs):
            return super().call(inputs) / 2

    network = keras.Sequential([keras.Input([None, 7]), steps(keras.layers), Dense(7)])
    network.save(path := tmp_path / "m.keras")
    with pytest.raises(satrnn.SatrnnError, match="the custom Dense layer"):
        satrnn.load(path, vocab=VOCAB)


def test_load_reads_merged_lora_weights(tmp_path):
    network = keras_network(4, steps)
    (head := network.layers[-1]).enable_lora(2)
    head.lora_kernel_b.assign(np.arange(14).reshape(2, 7) / 14)
    network.save(path := tmp_path / "m.keras")
    assert_same_logits(satrnn.load(path, vocab=VOCAB), network.predict(X[None], verbose=0))


def test_load_reads_bfloat16():
    keras = pytest.importorskip("keras")
    path = shared("cases/bfloat16.keras")
    model = satrnn.load(path, vocab="abcde")
    table, Wx, Wh, bh, Wy, by = (
        keras.ops.convert_to_numpy(keras.ops.cast(weight, "float32"))
        for weight in keras.saving.load_model(path).weights
    )
    assert pytest.approx(table @ Wx, abs=1e-7) == model.Wx.T
    np.testing.assert_equal([model.Wh.T, model.bh, model.Wy.T, model.by], [Wh, bh, Wy, by])


def test_load_names_missing_recurrent_layer(tmp_path):
    network = keras_network(4, lambda layers: layers.Dense(5, "relu"))
    network.save(tmp_path / "m.keras")
    network.save(tmp_path / "m.h5")
    network.save_weights(tmp_path / "m.weights.h5")
    for path in tmp_path.iterdir():
        with pytest.raises(satrnn.SatrnnError, match="no recurrent layer"):
            satrnn.load(path, vocab=VOCAB)
