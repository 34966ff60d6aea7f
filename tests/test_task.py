"""A model records what its outputs mean, and asks where it cannot know."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import satrnn
from satrnn import SatrnnError, Sequences
from tests.builders import ROOT

WORDS = [f"{number:b}" for number in range(2, 64)]
STORED = ROOT / "tests" / "stored" / "version2"


def build_model(vocab, labels, output_count=None, **options):
    random, rows = np.random.default_rng(0), output_count or len(labels or vocab)
    shapes = (5, len(vocab)), (5, 5), 5, (rows, 5), rows
    weights = (random.normal(size=shape) / 2 for shape in shapes)
    return satrnn.Model(*weights, vocab=vocab, labels=labels, **options)


def save_state_dict(path, model):
    tensors = {"rnn.weight_ih_l0": model.Wx, "rnn.weight_hh_l0": model.Wh}
    tensors |= {"rnn.bias_ih_l0": model.bh, "rnn.bias_hh_l0": 0 * model.bh}
    safetensors.numpy.save_file(tensors | {"fc.weight": model.Wy, "fc.bias": model.by}, path)


def get_outcome(call, model):
    try:
        return np.asarray(call(model)).tolist()
    except SatrnnError as error:
        return str(error)


@pytest.mark.parametrize(
    ("vocab", "labels", "options", "expected"),
    [
        ("01", None, {}, "next_symbol"),
        ("01", "01", {}, "classification"),
        ("01", ["good", "bad"], {}, "classification"),
        ("012", "01", {"output_count": 1}, "classification"),
        ("012", "01", {}, None),
        ("01", "10", {}, None),
        ("ab", ["a", "b", "<EOS>"], {}, None),
        ("012", "01", {"data": Sequences(["02"], ["1"])}, "classification"),
        ("012", "01", {"data": b"2010"}, "next_symbol"),
        ("01", "01", {"data": b"010"}, "classification"),
        ("01", "01", {"task": "next_symbol"}, "next_symbol"),
        ("ab", None, {"task": "classification"}, "classification"),
    ],
)
def test_task_follows_from_labels_and_data(vocab, labels, options, expected):
    assert build_model(vocab, labels, **options).task == expected


@pytest.mark.parametrize(
    "call",
    [
        lambda model: satrnn.bpc(model, Sequences(WORDS)),
        lambda model: satrnn.bpc(model, b"0110"),
        lambda model: satrnn.redux(model, Sequences(WORDS)).model.n_weights,
        lambda model: satrnn.train(Sequences(WORDS), start=model, epochs=1).Wh,
        lambda model: satrnn.sample(model, 5),
        lambda model: satrnn.explain(model, 2, Sequences(["0110"])).probability,
        lambda model: satrnn.run(model, Sequences(WORDS), positions=[0, 1]).scored,
    ],
)
def test_classifier_does_not_depend_on_label_spelling(call):
    named, numbered = build_model("01", ["good", "bad"]), build_model("01", ["0", "1"])
    assert get_outcome(call, numbered) == get_outcome(call, named)


@pytest.mark.parametrize(
    "call",
    [
        satrnn.bpc,
        satrnn.run,
        satrnn.redux,
        satrnn.report,
        lambda model, data: satrnn.train(data, start=model),
    ],
)
def test_unknown_task_raises_on_unlabelled_data(call):
    with pytest.raises(SatrnnError, match=r"task='classification'.*task='next_symbol'"):
        call(build_model("012", "01"), Sequences(WORDS))


def test_unknown_task_is_no_obstacle_without_unlabelled_data():
    model = build_model("012", "01")
    classifier = model.replace(task="classification")
    data = Sequences(["02", "11"], ["1", "0"])
    assert satrnn.bpc(model, data) == satrnn.bpc(classifier, data)
    orbits = (satrnn.analysis.fixed_points(m, "0").to_dict() for m in (model, classifier))
    assert next(orbits) == next(orbits)


def test_command_data_does_not_decide_the_task(cli):
    build_model("012", "01").save("m")
    assert "`satrnn convert --task classification`" in cli("bpc -m m --text 2011", status=2)
    cli("convert m n --task next_symbol")
    expected = satrnn.bpc(build_model("012", "01", data=b"2011"))
    assert json.loads(cli("bpc -m n --text 2011 --json"))["bpc"] == expected
    assert json.loads(cli("info -m n --json"))["task"] == "next_symbol"


@pytest.mark.parametrize("task", ["classification", "next_symbol"])
@pytest.mark.parametrize("labels", ["01", "012", "210"])
def test_task_survives_copies_and_files(tmp_path, task, labels):
    model = build_model("012", labels, task=task)
    model.save(tmp_path / "m")
    satrnn.um.from_model(model).write_sn(tmp_path / "sn")
    copies = [model.replace(data=b"0110"), pickle.loads(pickle.dumps(model))]
    copies += [satrnn.load(tmp_path / "m"), satrnn.um.read_sn(tmp_path / "sn").to_model()]
    assert [(copy.task, copy.labels) for copy in copies] == [(task, tuple(labels))] * 4


@pytest.mark.parametrize(("suffix", "package"), [(".pt", "torch"), (".onnx", "onnx")])
def test_task_survives_exports(tmp_path, suffix, package):
    pytest.importorskip(package)
    build_model("01", "01", task="next_symbol").save(tmp_path / f"m{suffix}")
    assert satrnn.load(tmp_path / f"m{suffix}").task == "next_symbol"


def test_train_records_the_task():
    options = {"hidden": 2, "epochs": 1}
    labelled = Sequences(["02", "11"], ["1", "0"])
    assert satrnn.train(labelled, **options).replace(data=None).task == "classification"
    assert satrnn.train(b"0110", vocab="01", labels="01", **options).task == "next_symbol"
    generator = satrnn.train(labelled, task="next_symbol", **options)
    assert (generator.task, generator.labels) == ("next_symbol", None)
    with pytest.raises(SatrnnError, match="needs sequences with labels"):
        satrnn.train(b"0110", task="classification")
    with pytest.raises(SatrnnError, match="task differs"):
        satrnn.train(labelled, start=generator, task="classification")


@pytest.mark.parametrize("task", ["regression", "multilabel"])
def test_unsupported_task_is_refused_by_name(task):
    with pytest.raises(SatrnnError, match=f"task='{task}' is not supported"):
        build_model("ab", None, task=task)


def test_load_raises_on_single_output_without_task(tmp_path):
    save_state_dict(path := tmp_path / "m.safetensors", build_model("abc", "ny", output_count=1))
    options = {"vocab": "abc", "activation": "tanh"}
    with pytest.raises(SatrnnError, match=r"one output.*task='classification' or two labels"):
        satrnn.load(path, **options)
    assert satrnn.load(path, task="classification", **options).labels == ("0", "1")
    assert satrnn.load(path, labels="ny", **options).task == "classification"


def test_from_torch_raises_on_single_output_without_task(torch):
    with pytest.raises(SatrnnError, match="one output"):
        satrnn.from_torch(torch.nn.RNN(3, 4), torch.nn.Linear(4, 1), vocab="abc")


def test_square_head_raises_on_labelled_data(tmp_path):
    truth = build_model("10", "01")
    save_state_dict(path := tmp_path / "m.safetensors", truth)
    unlabelled = Sequences(WORDS)
    positions = [unlabelled.position(index) for index in range(len(WORDS))]
    logits = satrnn.run(
        truth.replace(task="classification"), unlabelled, positions=positions
    ).logits
    data = Sequences(WORDS, list(map(str, logits.argmax(1))))
    options = {"vocab": "10", "activation": "tanh"}
    with pytest.raises(SatrnnError, match="symbols or as many classes"):
        satrnn.run(satrnn.load(path, **options), data)
    assert satrnn.run(satrnn.load(path, task="classification", **options), data).accuracy == 1


def test_shifted_targets_need_no_task():
    model, rows = build_model("abc", None), np.array([[0, 1, 2, 1], [2, 2, 0, 1]])
    shifted = Sequences.from_indices(rows[:, :-1], rows[:, 1:])
    expected = satrnn.bpc(model, Sequences.from_indices(rows))
    assert satrnn.bpc(model, shifted) == pytest.approx(expected)


@pytest.mark.parametrize("path", sorted(STORED.glob("*.safetensors")), ids=lambda path: path.stem)
def test_version_2_file_gives_the_results_of_its_release(tmp_path, path):
    expected = json.loads(Path(STORED, "expected.json").read_text())[path.stem]
    satrnn.load(path).save(tmp_path / "upgraded")
    for model in (satrnn.load(path), satrnn.load(tmp_path / "upgraded")):
        if expected["bpc"] is None:
            assert model.task == "classification"
        else:
            assert satrnn.bpc(model) == pytest.approx(expected["bpc"], rel=1e-5)
        assert expected["items"] in (None, list(model.data))
