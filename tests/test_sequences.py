"""Sequences as users bring them, and other people's models of them."""

import io
import json
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import satrnn
from satrnn import Sequences
from tests.builders import shared
from tests.cases import random_case
from tests.cast import sentences

approx = pytest.approx


def small_model(vocab="abé", labels=("no", "yes", "maybe"), hidden=5):
    random, rows = np.random.default_rng(0), len(labels or vocab)
    shapes = (hidden, len(vocab)), (hidden, hidden), hidden, (rows, hidden), rows
    return satrnn.Model(*(random.normal(size=s) / 2 for s in shapes), vocab=vocab, labels=labels)


def test_positions_run_through_all_the_sequences():
    words = Sequences(["abc", "d", "ef"])
    assert [words.position(i) for i in (0, 1, 2, -1)] == [2, 3, 5, 5]
    assert (words.position(2, 0), words.position(0, -3)) == (4, 0)
    assert (len(words), words[2], list(words[::-2])) == (3, "ef", ["ef", "abc"])
    for arguments, message in [((3,), "no sequence 3"), ((1, 1), "sequence 1 has no step 1")]:
        with pytest.raises(IndexError, match=message):
            words.position(*arguments)


def test_every_way_to_write_the_same_data():
    model = small_model("abc")
    padded = np.array([[-100, 1], [-1, 0]])
    ways = [
        Sequences(["ab", "ca"], ["yes", "no"]),
        Sequences((b"ab", b"ca"), np.array([b"yes", b"no"])),
        Sequences([["a", "b"], "ca"], [[None, "yes"], "no"]),
        Sequences(iter(["ab", "ca"]), [1, 0]),
        Sequences(np.array(["ab", "ca"]), np.array([1.0, 0.0])),
        Sequences.from_indices([[0, 1], np.array([2, 0])], [1, 0]),
        Sequences.from_indices(np.array([[0, 1], [2, 0]]), padded),
    ]
    assert len({satrnn.bpc(model, words) for words in ways}) == 1
    numbered = model.replace(labels=[7, 0, 1])  # a number is then a name, and not an index
    assert satrnn.bpc(numbered, Sequences(["ab", "ca"], [0, 7])) == satrnn.bpc(model, ways[0])


def test_tensors_are_taken_as_they_are():
    torch, model = pytest.importorskip("torch"), small_model("abc")
    words = Sequences.from_indices(torch.tensor([[0, 1], [2, 0]]), torch.tensor([1, 0]))
    assert satrnn.bpc(model, words) == satrnn.bpc(model, Sequences(["ab", "ca"], ["yes", "no"]))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Sequences(["ab", "aéxy"]), "'x' at sequence 1, step 2 is not.*nor are 'y'"),
        (lambda: Sequences(["ab", "a"], ["no", "ja"]), "'ja' at sequence 1, step 0.*'maybe'"),
        (lambda: Sequences(["ab"], [7]), "'7' at sequence 0, step 1"),
        (lambda: Sequences(["ab", ""]), "sequence 1 is empty"),
        (lambda: Sequences([]), "no sequences"),
        (lambda: Sequences("words.txt"), "Sequences.read takes a file"),
        (lambda: Sequences(["ab", 3]), "sequence 1 is 3"),
        (lambda: Sequences([[0, 1]]), "from_indices takes numbers"),
        (lambda: Sequences(["a", "b"], ["no"]), "2 sequences but 1 targets"),
        (lambda: Sequences(["a", "b"], "no"), "targets must be a list"),
        (lambda: Sequences(["ab"], [["no"]]), "sequence 0 has 2 symbols but 1 labels"),
        (lambda: Sequences(["ab"], [float("nan")]), "sequence 0, step 1 is nan"),
        (lambda: Sequences(["ab"]), "nothing to score.*'classification'.*no labels"),
        (lambda: Sequences.from_indices([[0], [1, 3]], [0, 0]), "sequence 1, step 1 is 3.*0 to 2"),
        (lambda: Sequences.from_indices([[0, -1]]), "sequence 0, step 1 is -1"),
        (lambda: Sequences.from_indices([[0, 0.5]]), "sequence 0, step 1 is 0.5"),
        (lambda: Sequences.from_indices([[0, 1]], [3]), "target at sequence 0, step 1 is 3"),
        (lambda: "é".encode("latin-1"), "not UTF-8"),
    ],
)
def test_bad_input_is_named_in_one_line(build, message):
    with pytest.raises(satrnn.SatrnnError, match=message) as raised:
        satrnn.bpc(small_model(), build())
    assert "\n" not in str(raised.value)


def test_a_position_without_a_target_says_where_it_is():
    words = Sequences(["ab", "abé"], ["no", "yes"])
    with pytest.raises(IndexError, match=r"3 \(word 1, step 1\) has no label"):
        satrnn.attribute(small_model(), 3, words)
    with pytest.raises(IndexError, match=r"1 \(word 0, step 1\) is the last symbol of its word"):
        satrnn.sweep(small_model(labels=None), Sequences(list(words)), positions=[0, 1, 2])
    assert satrnn.sweep(small_model(), words, positions=slice(1, None)).positions.tolist() == [1, 4]
    assert satrnn.sweep(small_model(), words, positions=[False, True]).positions.tolist() == [4]


def test_a_classifier_runs_and_explains_its_own_choice_without_labels():
    model, words = small_model(), Sequences(["ab", "abé"])
    run = satrnn.run(model, words)
    assert satrnn.explain(model, 4, words).target == model.labels[run.probabilities[4].argmax()]
    assert satrnn.sweep(model, words, target="yes").positions.tolist() == [1, 4]
    assert run.to_dict()["bpc"] is None
    assert "5 rows" in str(run)


@pytest.mark.parametrize(
    "content",
    [
        "ab\tno\néb\tyes\n",
        "\ufeffab\tno\r\néb\tyes\r\n",
        "\n\nab\tno \n \t\n\néb\tyes",
        "ab\tno\réb\tyes\t\r",
    ],
)
def test_a_file_as_users_save_it(tmp_path, content):
    (tmp_path / "words").write_bytes(content.encode())
    found, clean = Sequences.read(tmp_path / "words"), Sequences(["ab", "éb"], ["no", "yes"])
    assert list(found) == list(clean)
    assert satrnn.bpc(small_model(), found) == satrnn.bpc(small_model(), clean)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"ab\tno\n\nba\n", "line 3 of .* has no label, unlike line 1"),
        (b"ab\nba\tno\n", "line 2 of .* has a label"),
        (b"ab\tno\n\tyes\n", "line 2 of .* empty sequence"),
        (b"ab\tno\t0.5\n", "has 3 columns.*text_column and label_column"),
        (b"\r\n\n", "holds no sequences"),
        (b"ab\n\xe9b\n", "not UTF-8: line 2"),
        ("ab\n".encode("utf-16"), "not UTF-8: line 1"),
    ],
)
def test_a_file_that_is_ambiguous(tmp_path, content, message):
    (tmp_path / "words").write_bytes(content)
    with pytest.raises(satrnn.SatrnnError, match=message):
        Sequences.read(tmp_path / "words")


@pytest.mark.parametrize(
    ("vocab", "text", "symbols"),
    [
        ("aé漢", "\ufeff漢éa", ("漢", "é", "a")),
        (["<SOS>", "<", "a", "<EOS>"], "<SOS><a<EOS>", ("<SOS>", "<", "a", "<EOS>")),
        (["the", "cat", "a", "sat"], "the  cat sat", ("the", "cat", "sat")),
        ([b"\xc3", b"\xa9", "<EOS>"], "é<EOS>", ("\udcc3", "\udca9", "<EOS>")),
    ],
)
def test_a_text_is_split_into_the_models_symbols(tmp_path, vocab, text, symbols):
    model = small_model(vocab, None)
    (tmp_path / "line").write_bytes(text.encode())
    for data in (text.encode(), Sequences.read(tmp_path / "line", model.vocab)):
        found = satrnn.attribute(model, len(symbols) - 2, data)
        assert (*found.context, found.target) == symbols


def test_characters_for_a_model_of_bytes_get_advice_that_works(tmp_path):
    with pytest.raises(satrnn.SatrnnError, match=r"'é' at sequence 0, step 3.*reads bytes"):
        satrnn.bpc(satrnn.load(), Sequences(["café"]))
    expected = satrnn.bpc(satrnn.load(), "café".encode())
    assert satrnn.bpc(satrnn.load(), Sequences(["café".encode()])) == expected


def test_a_name_generator():
    pytest.importorskip("torch")
    names = shared("names/TrainingNames.txt").read_text().lower().split()
    words = Sequences([["<SOS>", *name, "<EOS>"] for name in names])
    model = satrnn.load(
        shared("names/vanilla_rnn.pt"), words, shared("names/vocab.json"), activation="tanh"
    )
    assert satrnn.bpc(model) == approx(1.314471, abs=1e-6)
    written_out = Sequences([f"<SOS>{name}<EOS>" for name in names])
    rows = [[model.vocab.index(symbol) for symbol in word] for word in words]
    batch = [row + [model.vocab.index("<PAD>")] * (40 - len(row)) for row in rows]
    padded = Sequences.from_indices(batch, lengths=list(map(len, rows)))
    assert satrnn.bpc(model, written_out) == satrnn.bpc(model, padded) == satrnn.bpc(model)
    assert len(satrnn.attribute(model, words.position(12, 3)).alpha) == 4
    drawn = [satrnn.sample(model, seed=seed) for seed in range(20)]
    assert all(name[-1] == "<EOS>" and name.count("<EOS>") == 1 for name in drawn)


def test_a_dinosaur_generator():
    Wx, Wh, bh, Wy, by = (
        np.load(shared(f"dinosaurs/{n}_1.npy")) for n in ("wax", "waa", "ba", "wya", "by")
    )
    letters = "\nabcdefghijklmnopqrstuvwxyz"
    names = shared("dinosaurs/dinosaurs.txt").read_text().lower().split()
    words = Sequences([["<start>", *name, "\n"] for name in names])
    Wx = np.pad(Wx, ((0, 0), (0, 1)))
    model = satrnn.Model(Wx, Wh, bh, Wy, by, words, [*letters, "<start>"], labels=letters)
    assert satrnn.bpc(model) == approx(2.4074, abs=5e-5)
    assert satrnn.sample(model).index("\n") == len(satrnn.sample(model)) - 1


def test_every_network_of_the_zoo_gives_pytorchs_labels():
    torch, random = pytest.importorskip("torch"), np.random.default_rng(0)
    index = json.loads(shared("zoo/index.json").read_text())
    assert len(index) == 139
    for name, facts in index.items():
        Wx, Wh, b_in, b_state, Wy, by = torch.load(shared(f"zoo/{name}"), "cpu").values()
        rnn = torch.nn.RNN(Wx.shape[1], len(Wh), nonlinearity=facts["activation"])
        rnn.load_state_dict(dict(zip(rnn.state_dict(), (Wx, Wh, b_in, b_state), strict=True)))
        rows = [
            torch.tensor(random.integers(Wx.shape[1], size=n)) for n in random.integers(1, 20, 200)
        ]
        packed = torch.nn.utils.rnn.pack_sequence([torch.eye(Wx.shape[1])[r] for r in rows], False)
        labels = (rnn(packed)[1][0] @ Wy.T + by).argmax(1)
        options = {key: facts[key] for key in ("vocab", "labels", "activation")}
        model = satrnn.load(shared(f"zoo/{name}"), **options)
        assert satrnn.run(model, Sequences.from_indices(rows, labels)).accuracy == 1, name


def tomita_4(count, longest, seed):
    """Words without three zeros in a row; ones are likelier, so that long ones can pass."""
    random = np.random.default_rng(seed)
    lengths = random.integers(1, longest + 1, count)
    words = ["".join(random.choice(["0", "1"], n, p=[0.4, 0.6])) for n in lengths]
    return Sequences(words, ["000" not in word for word in words])


@pytest.mark.parametrize(
    "options", [{"seed": 0}, {"seed": 1, "hidden": 16}, {"activation": "relu", "hidden": 32}]
)
def test_training_learns_tomita_4_from_labelled_words(options):
    model = satrnn.train(tomita_4(600, 16, seed=0), **options)
    assert (model.vocab, model.labels) == (b"01", ("False", "True"))
    assert satrnn.run(model, tomita_4(1000, 24, seed=1)).accuracy > 0.99


def test_training_learns_a_utf8_text_by_characters():
    def text(seed):
        return sentences(200, seed).decode().translate(str.maketrans("eos", "é漢😀"))

    model = satrnn.train(text(0).encode(), vocab="characters", hidden=48, epochs=60)
    assert model.vocab == tuple(sorted(set(text(0))))
    assert len(satrnn.run(model).h) == len(text(0))
    assert satrnn.bpc(model, text(1).encode()) < 0.6  # the choice of words costs 0.39
    words = satrnn.sample(model, 300, temperature=0.5).split()[1:-1]
    assert np.mean([word in text(0).split() for word in words]) > 0.9


def test_training_learns_unlabelled_sequences_and_keeps_to_held_out_ones():
    def lines(seed):
        return Sequences(
            ["<SOS>", *line.split(), "<EOS>"] for line in sentences(400, seed).decode().split("\n")
        )

    model = satrnn.train(lines(0), hidden=24, heldout=lines(1))
    assert satrnn.bpc(model, lines(2)) == approx(np.log2(4 * 5 * 6 * 5) / 5, abs=0.03)
    assert satrnn.sample(model, temperature=0)[4:] == ["<EOS>"]
    with pytest.raises(satrnn.SatrnnError, match="classifier"):
        satrnn.sample(small_model())


def test_training_does_not_depend_on_the_threads(monkeypatch):
    weights = []
    for count in "12":
        monkeypatch.setenv("SATRNN_NUM_THREADS", count)
        weights.append(satrnn.train(tomita_4(300, 9, 0), hidden=8, epochs=2, streams=100).Wh)
    assert np.array_equal(*weights)


LARGE_CALLS = {
    "bpc": satrnn.bpc,
    "run": lambda m: (str(satrnn.run(m)), satrnn.run(m).to_dict()),
    "sweep": satrnn.sweep,
    "substitution": lambda m: satrnn.sweep(m, method="substitution", depth=1),
    "census": satrnn.census,
    "intervene": lambda m: satrnn.intervene(m, satrnn.Zero(None, 0)).probability("7"),
    "kl": lambda m: satrnn.intervene(m, satrnn.Zero(None, 0)).kl,
    "float64": lambda m: satrnn.sweep(m.replace(Wx=m.Wx * 200), depth=2),
    "explain": lambda m: satrnn.explain(m, 3),
    "um": lambda m: satrnn.um.from_model(m).bpc(),
    "train": lambda m: satrnn.train(m.data, start=m, epochs=1),
}


@pytest.mark.parametrize("call", LARGE_CALLS)
def test_nothing_allocates_by_positions_times_vocabulary(call, monkeypatch):
    monkeypatch.setenv("SATRNN_NUM_THREADS", "2")
    words = Sequences.from_indices(np.random.default_rng(0).integers(15_000, size=(300, 20)))
    model = small_model(range(15_000), None, hidden=4).replace(data=words)
    tracemalloc.start()
    LARGE_CALLS[call](model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000 * 15_000  # a byte for each pair; f32 would take four


@pytest.fixture
def classifier(cli):
    small_model().save("m")
    Path("words").write_text("ab\tno\nbéa\tyes\n", "utf-8")
    return small_model().replace(data=Sequences.read("words"))


def test_commands_take_sequences(cli, classifier):
    run, about = satrnn.run(classifier), "-m m --sequences words"
    assert json.loads(cli(f"bpc {about} --json")) == approx(
        {"bpc": run.bpc, "accuracy": run.accuracy}
    )
    assert "4 (word 1, step 2) the model gives 'yes'" in cli(f"explain 1: {about}")
    expected = satrnn.attribute(classifier, 3, target={"no", "maybe"}, against="yes")
    found = cli(f"attribute 1:1 {about} --target no --target maybe --against yes --json")
    assert json.loads(found) == expected.to_dict()
    assert json.loads(cli(f"sweep {about} --positions 0:2,2:5 --json"))["positions"] == [1, 4]
    for command in (
        "chains 4",
        "census",
        "faithfulness",
        "redux",
        "boolean",
        "quotient",
        "um",
        "info",
        "report",
        "analyse neurons",
        "intervene --cut Wx:0:é --cut Wy:yes:1",
        "explain --hardest 2",
    ):
        assert cli(f"{command} {about}")
    assert "needs one text of bytes" in cli("count ngram --sequences words", status=2)
    assert "give only one" in cli(f"bpc {about} --text ab", status=2)
    assert "needs --sequences" in cli("explain 1:2", status=2)


def test_a_quick_question(cli, classifier, monkeypatch):
    def pipe(content):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))

    answer = cli("explain -m m --text béa")
    assert (
        f"2 the model gives '{classifier.labels[satrnn.run(classifier).logits[4].argmax()]}'"
        in answer
    )
    for line in ("explain -m m", "explain -m m --text -", "explain 2 -m m"):
        pipe("béa\r\n")
        assert cli(line) == answer
    pipe("ab\tno\nbéa\tyes")
    assert cli("bpc -m m --sequences -") == cli("bpc -m m --sequences words")
    pipe("<night")
    assert cli("attribute") == cli("attribute --text '<night'")
    pipe("unread")  # the bundled model has a text, so a script's own input is left alone
    assert "'v' probability" in cli("explain 42")
    assert sys.stdin.read() == "unread"


def test_training_and_sampling_on_the_command_line(cli):
    words = tomita_4(300, 9, 0)
    Path("words").write_text("".join(f"{word}\t{'000' not in word}\n" for word in words))
    assert (
        json.loads(cli("train --sequences words --hidden 12 --epochs 80 --json"))[
            "in_sample_accuracy"
        ]
        == 1
    )
    assert "'False' probability" in cli("explain -m model.safetensors --text 110001")
    Path("text").write_text("é漢😀" * 40, "utf-8")
    cli("train text --vocab characters --hidden 8 --epochs 200 -o chars")
    assert cli("sample -m chars -n 4 --prompt é漢 --temperature 0") == "😀é漢😀"


def test_a_damaged_file_of_sequences_never_reaches_the_kernels(tmp_path):
    model = random_case().model
    model.data._inputs.codes[3] = 99
    model.save(tmp_path / "m")
    with pytest.raises(satrnn.SatrnnError, match="out of range"):
        satrnn.load(tmp_path / "m")


def test_a_classifier_spelled_like_its_inputs_explains_its_own_choice(cli):
    model = small_model("01", (0, 1)).replace(data=Sequences(["0110", "1", "10"]))
    choices = satrnn.run(model, positions=[3, 4]).logits.argmax(1)
    assert [satrnn.explain(model, t).target for t in (3, 4)] == [str(c) for c in choices]
    model.save("m.safetensors")
    assert "step 3" in cli("explain 0: -m m.safetensors")
    assert "2 labels" in satrnn.report(model, Sequences(["0", "1"])).html
    with pytest.raises(satrnn.SatrnnError, match="one symbol"):
        satrnn.report(small_model("01", None), Sequences(["0", "1"]))


@pytest.mark.parametrize("labels", [(0.0, 1.0), (False, True), (0, 1), ("0", "1")])
def test_a_number_finds_its_label_whatever_its_type(labels):
    model = small_model(labels=labels)
    expected = satrnn.bpc(model, Sequences.from_indices([[0, 1]], [1]))
    for one in (1, 1.0, True, np.float32(1)):
        assert satrnn.bpc(model, Sequences(["ab"], [one])) == expected
    words = Sequences(["ab", "ba"], labels)
    trained = satrnn.train(words, hidden=4, epochs=1, heldout=Sequences(["a", "b"], [0, 1]))
    assert len(trained.labels) == 2


def test_a_target_may_be_a_scalar_array_or_a_digit():
    model = small_model().replace(data=Sequences(["ab"]))
    by_name = satrnn.attribute(model, 1, target="yes").alpha
    assert np.array_equal(satrnn.attribute(model, 1, target=np.array(1)).alpha, by_name)
    digits = small_model("810", None).replace(data=b"018")
    assert satrnn.explain(digits, 0, target=8).target == b"8"


def test_a_label_has_a_whole_window_behind_it():
    words = Sequences(["a....", "b...."] * 4, ["a", "b"] * 4)
    longer = Sequences(["." + item for item in words], ["a", "b"] * 4)
    assert satrnn.run(satrnn.train(longer, hidden=16, window=5)).accuracy == 1


def test_ranges_and_summaries_at_the_edges():
    model = small_model(labels=None).replace(data=Sequences(["aba"]))
    assert len(satrnn.run(model, positions=slice(None)).h) == 3
    with pytest.raises(satrnn.SatrnnError, match="out of range"):
        satrnn.run(model, positions=range(10**30))
    assert "bpc" not in satrnn.boolean.run(small_model(), Sequences(["ab"])).to_dict()
