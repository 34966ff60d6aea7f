"""What all imports share: NumPy files, vocabularies, checks, exports and published models."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import satrnn
from satrnn.core._model import WEIGHT_NAMES
from tests import reference
from tests.builders import ROOT, random_model, shared
from tests.cases import random_case
from tests.frameworks import (
    TEXT,
    VOCAB,
    X,
    assert_same_logits,
    torch_network,
)

pytestmark = pytest.mark.filterwarnings("ignore")


def test_exports_run_elsewhere_and_come_back(torch, cli):
    runtime = pytest.importorskip("onnxruntime")
    model = random_model(7, 7).replace(vocab=VOCAB, data=None)
    model.save("native")
    cli("convert native m.pt")
    cli("convert m.pt m.onnx")
    rnn, head, state = torch.nn.RNN(7, 7), torch.nn.Linear(7, 7), torch.load("m.pt")
    torch.nn.ModuleDict({"rnn": rnn, "head": head}).load_state_dict(state, strict=False)
    assert_same_logits(model, head(rnn(torch.eye(7)[X])[0]).detach())
    assert_same_logits(model, satrnn.to_torch(model)(torch.tensor(X)).detach())
    assert_same_logits(
        model, runtime.InferenceSession("m.onnx").run(None, {"indices": X[:, None]})[0]
    )
    assert satrnn.bpc(satrnn.load("m.onnx"), TEXT) == satrnn.bpc(model, TEXT)
    assert "reads .keras files, but writes" in cli("convert native m.keras", status=2)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_nothing_is_unpickled(torch, tmp_path):
    model, sprung = random_model(3, 7), tmp_path / "sprung"
    arrays = {"Wxh": model.Wx, "Whh": model.Wh, "bh": model.bh, "Why": model.Wy, "by": model.by}
    np.savez(tmp_path / "chars.npz", **arrays, chars=np.array([Trap(sprung)]))
    np.savez(tmp_path / "weights.npz", **arrays | {"Whh": np.array([Trap(sprung)])})
    torch.save({"weight": Trap(sprung)}, tmp_path / "m.pt")
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(Trap(sprung)))
    for path in list(tmp_path.iterdir()):
        with pytest.raises(
            satrnn.SatrnnError, match=r"pickled|pass vocab|Python pickle|type object"
        ):
            satrnn.load(path)
    assert satrnn.load(tmp_path / "chars.npz", vocab=VOCAB).hidden == 3
    assert not sprung.exists()


def test_min_char_rnn_loads_as_it_is():
    text = shared("shakespeare_train.txt").read_bytes()[:10_000]
    model = satrnn.load(shared("char-rnn-snapshot.npz"), text)
    assert satrnn.bpc(model) == pytest.approx(2.65635, abs=1e-5)
    with pytest.raises(satrnn.SatrnnError, match=r"'7' \(0x37\) at position 5"):
        satrnn.bpc(model, b"First7")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("v.txt", b"q\n\\n\nb\n\\xff\na\n \ne\n"),
        ("v.txt", b"\xef\xbb\xbfq\r\n\\n\r\n\r\nb \r\n\\xFF\r\na\r\n\\x20\r\ne"),
        ("v.json", b'\xef\xbb\xbf["q", "\\n", "b", 255,\r\n\r\n"a", " ", "e"]'),
    ],
)
def test_vocabulary_files(tmp_path, name, content):
    random_model(3, 7).replace(data=None).save(tmp_path / "m")
    (path := tmp_path / name).write_bytes(content)
    assert satrnn.load(tmp_path / "m", vocab=path).vocab == VOCAB
    path.write_bytes(content.replace(b"q", "é".encode()))
    assert satrnn.load(tmp_path / "m", vocab=str(path)).vocab[:3] == ("é", "\n", "b")
    path.write_bytes(content.replace(b"q", b"b"))
    with pytest.raises(satrnn.SatrnnError, match="'b' twice"):
        satrnn.load(tmp_path / "m", vocab=path)


def test_a_vocabulary_as_a_mapping():
    model = random_model(3, 3).replace(data=None)
    assert model.replace(vocab={"b": 1, "c": 2, "z": 0}).vocab == b"zbc"
    with pytest.raises(satrnn.SatrnnError, match="counting from 0"):
        model.replace(vocab={"b": 1, "c": 2, "z": 3})


@pytest.mark.parametrize("ending", ["pt", "onnx"])
@pytest.mark.parametrize(
    "kind",
    [
        ("tokens", "last", "relu"),
        ("bytes", "sigmoid", "tanh"),
        ("characters", "next", "tanh"),
        ("bytes", "next", "tanh"),
    ],
)
def test_exports_carry_labels_h0_and_the_activation(torch, tmp_path, ending, kind):
    case, runtime = random_case(*kind), pytest.importorskip("onnxruntime")
    model, x = case.model, np.array([row[:2] for row in case.inputs if len(row) > 1]).T
    model.save(path := tmp_path / f"m.{ending}")
    if ending == "onnx":
        found = runtime.InferenceSession(path).run(None, {"indices": x})[0]
    else:
        found = satrnn.to_torch(model)(torch.tensor(x)).detach().numpy()
    expected = satrnn.run(model, satrnn.Sequences.from_indices(x.T)).logits[:, -len(model.by) :]
    assert np.abs(found.swapaxes(0, 1).reshape(expected.shape) - expected).max() < 1e-5
    back = satrnn.load(path, model.data)
    assert (back.vocab, back.labels, back.activation) == (
        model.vocab,
        model.labels,
        model.activation,
    )
    assert np.array_equal(satrnn.run(back).bits, satrnn.run(model).bits)


@pytest.mark.parametrize(
    "change", [{"activation": "relu"}, {"h0": [1] * 12}, {"labels": range(256)}]
)
def test_a_bin_file_refuses_what_it_cannot_carry(tmp_path, change):
    with pytest.raises(satrnn.SatrnnError, match=r"a \.bin file"):
        random_model(symbols=256).replace(**change).save(tmp_path / "m.bin")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("ending", ["pt", "onnx"])
def test_stored_exports_of_the_first_release_need_nothing(ending):
    pytest.importorskip({"pt": "torch"}.get(ending, ending))
    native = satrnn.load(ROOT / "tests/stored/version1.safetensors")
    assert satrnn.bpc(
        satrnn.load(ROOT / f"tests/stored/version1.{ending}"), native.data
    ) == satrnn.bpc(native)


@pytest.mark.parametrize("names", ["Wax Waa b Wya by", "wax waa ba wya by", "U W b1 V b2"])
def test_an_npz_under_other_names(tmp_path, names):
    model, names = random_model(5, 7).replace(vocab=VOCAB, data=None), names.split()
    arrays = model.Wx, model.Wh, model.bh[:, None], model.Wy, model.by[:, None]
    np.savez(path := tmp_path / "m.npz", **dict(zip(names, arrays, strict=True)))
    named = dict(zip(("input", "rnn", "rnn_bias", "head", "head_bias"), names, strict=True))
    if "U" in names:
        with pytest.raises(satrnn.SatrnnError, match=r"Name it with tensors=.*'U' \[5, 7\]"):
            satrnn.load(path, vocab=VOCAB, activation="tanh")
    options = {"vocab": VOCAB, "tensors": named if "U" in names else None, "cell": "elman"}
    with pytest.raises(satrnn.SatrnnError, match="does not record its activation"):
        satrnn.load(path, **options)
    expected = reference.logits(model, reference.states(model, TEXT)[1])
    assert_same_logits(satrnn.load(path, **options, activation="tanh"), expected)
    assert_same_logits(satrnn.Model(*arrays, vocab=VOCAB), expected)


def test_a_lone_npy_gets_advice_that_works(tmp_path):
    with pytest.raises(satrnn.SatrnnError, match=r"single array.*numpy.savez\('model.npz', Wax="):
        satrnn.load(shared("dinosaurs/wax_1.npy"))
    arrays = {
        n: np.load(shared(f"dinosaurs/{n.lower()}_1.npy"))
        for n in ("Wax", "Waa", "ba", "Wya", "by")
    }
    np.savez(tmp_path / "model.npz", **arrays)
    model = satrnn.load(
        tmp_path / "model.npz",
        vocab="\nabcdefghijklmnopqrstuvwxyz",
        activation="tanh",
        cell="elman",
    )
    assert np.array_equal(model.Wh, arrays["Waa"].astype(np.float32))


SYMBOLS = ("", "[UNK]", "\u201c", "\u2019", "é", "1", "0")


@pytest.mark.parametrize(
    "vocab",
    [
        {symbol: np.int64(index) for index, symbol in reversed([*enumerate(SYMBOLS)])},
        {str(index): symbol for index, symbol in reversed([*enumerate(SYMBOLS)])},
        dict(enumerate(SYMBOLS)),
        np.array(SYMBOLS),
    ],
)
def test_vocabularies_as_frameworks_keep_them(tmp_path, vocab):
    random_model(3, 7).replace(data=None).save(path := tmp_path / "m")
    assert satrnn.load(path, vocab=vocab).vocab == SYMBOLS
    listed = vocab.tolist() if isinstance(vocab, np.ndarray) else vocab
    (tmp_path / "v.json").write_text(json.dumps(listed, default=int, ensure_ascii=False), "utf-8")
    assert satrnn.load(path, vocab=tmp_path / "v.json").vocab == SYMBOLS
    with pytest.raises(FileNotFoundError, match="cannot read the vocabulary"):
        satrnn.load(path, vocab="missing.json")


@pytest.mark.parametrize(
    "fault", ["none", "temperature", "activation", "max_norm", "start", "reversed"]
)
@pytest.mark.parametrize("gain", [1, 12])
def test_a_check_refuses_what_weights_cannot_show(torch, cli, fault, gain):
    n = torch_network(torch, 4, 48, nonlinearity="relu" if fault == "activation" else "tanh")
    n.core.weight_hh_l0 *= gain  # 12 is chaotic
    torch.save(n.state_dict(), "m.pt")
    n.emb.max_norm = 1 if fault == "max_norm" else None
    x = torch.tensor(np.resize(X, (3, 30 if fault == "activation" else 300)))
    start = torch.full((1, 3, 48), 0.2 * (fault == "start"))
    logits = n.fc(n.core(n.emb(x.T.flip(0) if fault == "reversed" else x.T), start)[0]).swapaxes(
        0, 1
    )
    logits = logits * (1.1 if fault == "temperature" else 1)
    np.savez("check.npz", inputs=x, logits=logits)
    Path("vocab.json").write_text(json.dumps(list(VOCAB)))
    line = "convert m.pt out --vocab vocab.json --activation tanh --check check.npz"
    if fault == "none":
        assert "saved" in cli(line)
        first = satrnn.from_torch(
            n.core, n.fc, n.emb, vocab=VOCAB, check=(TEXT, n(torch.tensor(X)))
        )
        assert np.array_equal(first.Wx, satrnn.load("out").Wx)
    else:
        assert "does not give the logits in check" in cli(line, status=2)
        assert not Path("out").exists()


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (X, "must be a pair"),
        ((X, np.zeros((9, 7))), "9 rows of logits.*all 40 positions"),
        ((X, np.zeros((40, 6))), "7 numbers a row"),
        (("text", np.zeros((4, 7))), "inputs must be"),
        (([[0], [1]], None), "7 numbers a row"),
    ],
)
def test_a_check_that_cannot_be_made(tmp_path, check, message):
    random_model(3, 7).save(tmp_path / "m")
    with pytest.raises(satrnn.SatrnnError, match=message):
        satrnn.load(tmp_path / "m", check=check)


def test_a_check_must_reach_the_recurrence(tmp_path):
    (model := random_model(3, 7)).save(tmp_path / "m")
    words = satrnn.Sequences.from_indices([[0], [1]])
    with pytest.raises(satrnn.SatrnnError, match="confirms nothing about the recurrence"):
        satrnn.load(tmp_path / "m", check=(words, satrnn.run(model, words).logits))


def test_published_models_convert_on_the_command_line(torch, cli):
    names = shared("names/TrainingNames.txt").read_text().lower().split()
    Path("names").write_text("".join(f"<SOS>{name}<EOS>\n" for name in names))
    source = f"{shared('names/vanilla_rnn.pt')} m --vocab {shared('names/vocab.json')}"
    assert "--activation" in cli(f"convert {source}", status=2)
    cli(f"convert {source} --activation tanh --sequences names")
    assert json.loads(cli("bpc -m m --json"))["bpc"] == pytest.approx(1.314471, abs=1e-6)
    for name, facts in json.loads(shared("zoo/index.json").read_text()).items():
        path, options = (
            shared(f"zoo/{name}"),
            {k: facts[k] for k in ("vocab", "labels", "activation")},
        )
        flags = f"--vocab {','.join(facts['vocab'])} --labels {','.join(facts['labels'])}"
        cli(f"convert {path} m --force {flags} --activation {facts['activation']}")
        converted, loaded = satrnn.load("m"), satrnn.load(path, **options)
        assert (converted.vocab, converted.labels, converted.activation) == (
            loaded.vocab,
            loaded.labels,
            loaded.activation,
        )
        assert all(np.array_equal(getattr(converted, n), getattr(loaded, n)) for n in WEIGHT_NAMES)


def test_a_published_relu_classifier_stays_right(torch):
    name = "tomita3_relu_1_10_1_gpu.pt"
    facts = json.loads(shared("zoo/index.json").read_text())[name]
    words, labels = np.random.default_rng(0).integers(2, size=(200, 10)), []
    for word in words:
        state = 0
        for x in word:
            label, state = facts["outputs"][state][x], facts["transitions"][state][x]
        labels.append(label)
    options = {"vocab": facts["vocab"], "labels": facts["labels"]}
    with pytest.raises(satrnn.SatrnnError, match="does not record its activation"):
        satrnn.load(shared(f"zoo/{name}"), **options)
    model = satrnn.load(shared(f"zoo/{name}"), activation="relu", **options)
    assert satrnn.run(model, satrnn.Sequences.from_indices(words, labels)).accuracy == 1
