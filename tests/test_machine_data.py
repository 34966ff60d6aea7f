"""State machines and the data: rare words, fitted machines, alphabets and measured agreement."""

import dataclasses
import json
import string
import subprocess
import xml.dom.minidom

import numpy as np
import pytest

import satrnn
from tests import reference
from tests.automata import (
    behave_alike,
    build_keyword_machine,
    build_keyword_network,
    from_the_zoo,
    network_of,
    tomita,
)
from tests.builders import ROOT, char_rnn, random_model, shared
from tests.proof_checker import is_proof

LETTERS = string.ascii_lowercase
for_each_seed = pytest.mark.parametrize("seed", range(3))


def format_result(result):
    return " ".join(str(result).split())


def compute_matches(model, result, words):
    """For each word, where the machine gives the output of a float64 run of the network."""
    matches = []
    for word in words:
        state, outputs = 0, []
        for symbol in word:
            outputs.append(result.outputs[state, symbol])
            state = result.transitions[state, symbol]
        logits = reference.logits(model, reference.states(model, list(word))[1])
        matches.append(logits.argmax(1) == outputs)
    return matches


def assert_proved(model, result, expected, directory):
    assert (result.verdict, len(result.transitions)) == ("proved", expected.minimal().size)
    assert behave_alike(result, expected)
    result.proof.save(directory / "proof.npz")
    assert is_proof(model, directory / "proof.npz")


def build_keyword_data(keywords):
    """Half are keywords, and half random words of the same lengths."""
    random = np.random.default_rng(0)
    positives = keywords * (100 // len(keywords))
    negatives = ["".join(random.choice([*LETTERS], len(word))) for word in positives]
    labels = ["accept"] * len(positives) + ["reject"] * len(negatives)
    return satrnn.Sequences(positives + negatives, labels)


def build_counter(increment):
    """One ReLU that adds `increment` at an "a" and subtracts 1 at a "b"."""
    options = {"vocab": "ab", "labels": ["zero", "positive"], "activation": "relu"}
    return satrnn.Model([[increment, -1]], [[1]], [0], [[1]], [-0.5], **options)


def build_padded_network():
    """Tomita 5 on "0" and "1". Its first symbol, "<PAD>", drives it off that machine."""
    model = network_of(tomita(5))
    padding = 4 * np.random.default_rng(0).normal(size=(model.hidden, 1))
    data = satrnn.Sequences(["0110", "10", "11010"])
    return model.replace(Wx=np.hstack([padding, model.Wx]), vocab=["<PAD>", "0", "1"], data=data)


@for_each_seed
@pytest.mark.parametrize("has_data", [True, False])
def test_keyword_checkpoint_is_proved_with_four_states(tmp_path, has_data, seed):
    model = satrnn.load(shared("cases/keyword_true.safetensors"))
    result = satrnn.state_machine(model if has_data else model.replace(data=None), seed=seed)
    assert_proved(model, result, build_keyword_machine(["true"], LETTERS), tmp_path)


@pytest.mark.parametrize("has_data", [True, False])
@pytest.mark.parametrize(
    ("keywords", "gain"),
    [
        (["true"], 4),
        (["abab", "babc"], 4),
        (["true", "false", "null"], 40),
        (["pneumonoultramicroscopicsilico"], 40),
    ],
)
def test_counterexamples_add_the_states_of_rare_keywords(keywords, gain, has_data):
    model = build_keyword_network(keywords, LETTERS, gain)
    data = build_keyword_data(keywords) if has_data else None
    expected = build_keyword_machine(keywords, LETTERS).minimal()
    for seed in range(2):
        result = satrnn.state_machine(model, data, seed=seed)
        assert (result.verdict, len(result.transitions)) == ("proved", expected.size)
        assert behave_alike(result, expected)


def test_refinement_respects_max_states():
    result = satrnn.state_machine(build_keyword_network(["true"], LETTERS), max_states=3)
    assert (len(result.transitions), result.counterexample) == (1, b"true")


def test_refinement_does_not_follow_drift():
    model, expected = from_the_zoo("mqtt_relu_1_27_1_gpu.pt")
    result = satrnn.state_machine(model)
    assert result.verdict == "refuted"
    assert behave_alike(result, expected)


def test_machine_must_agree_at_labelled_steps():
    """One state agrees at over 95% of all steps, but misses every "accept"."""
    words = ["a" * 30 + ending for ending in ["ab", "bb", "ba", "ab"] * 10]
    data = satrnn.Sequences(words, ["accept" if w.endswith("ab") else "reject" for w in words])
    model = build_keyword_network(["a" * 3 + "b"], "ab")
    result = satrnn.state_machine(model.replace(data=data), max_states=1)
    assert result.verdict == "no small machine fits"
    assert result.agreement > 0.95 > result.labelled_agreement
    assert "of those with a label" in format_result(result)


def generate_bracket_words(count, seed):
    """Words of 40 symbols over "()x", as indices, whose depth stays within 0 to 6."""
    random, depths, columns = np.random.default_rng(seed), np.zeros(count, int), []
    for _ in range(40):
        symbols = random.choice(3, count, p=[0.3, 0.4, 0.3])
        symbols[(depths == 0) & (symbols == 1)] = 0
        symbols[(depths == 6) & (symbols == 0)] = 1
        depths += np.array([1, -1, 0])[symbols]
        columns.append(symbols)
    return np.transpose(columns)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "options"), [(0, {}), (1, {}), (2, {}), (3, {"max_states": 7})])
def test_bracket_checkpoint_gets_a_small_counter(seed, options):
    model = satrnn.load(shared("tasks/dyck.safetensors"))
    result = satrnn.state_machine(model, seed=seed, **options)
    assert 0 < len(result.transitions) <= options.get("max_states", 10)
    agreement = np.mean(compute_matches(model, result, generate_bracket_words(500, seed)))
    assert agreement >= 0.985
    assert result.heldout_agreement == pytest.approx(agreement, abs=0.01)
    assert result.verdict == "refuted"
    word = reference.tokens(model, result.counterexample)
    assert not compute_matches(model, result, [word])[0][-1]


@pytest.mark.slow
def test_machine_is_fitted_to_a_single_text():
    model = satrnn.load(shared("tasks/dyck.safetensors"))
    words = generate_bracket_words(2000, seed=0)
    balanced = words[(words == 0).sum(1) == (words == 1).sum(1)]
    text, heldout = (part.ravel() for part in np.array_split(balanced, 2))
    result = satrnn.state_machine(model, np.frombuffer(b"()x", np.uint8)[text].tobytes())
    assert 0 < len(result.transitions) <= 10
    assert compute_matches(model, result, [heldout])[0].mean() >= 0.985


def test_memorized_data_does_not_count_as_a_fit():
    model = satrnn.load(shared("tasks/delay.safetensors"))  # its true machine has 1,024 states
    words = np.random.default_rng(0).integers(4, size=(4, 12))
    result = satrnn.state_machine(model, satrnn.Sequences.from_indices(words))
    assert result.verdict == "no small machine fits"
    assert result.heldout_agreement < result.agreement


@for_each_seed
def test_repeated_data_is_not_memorized(seed):
    model = random_model(6, 40, length=70, seed=seed)
    result = satrnn.state_machine(model, model.data.tobytes() * 30, max_states=24)
    assert result.verdict == "no small machine fits"


def test_relu_network_that_diverges_only_off_its_data_gets_a_machine():
    model = build_counter(1).replace(Wx=[[1, 0]], Wh=[[1e4]], Wy=[[1e-5]], by=[-1])
    words = [[1, 1, 0, 1], [1, 1, 1, 1], [1, 0], [0, 1, 1], [1, 0, 1]] * 9
    result = satrnn.state_machine(model, satrnn.Sequences.from_indices(words), effort=0.01)
    assert np.concatenate(compute_matches(model, result, words)).all()
    with pytest.raises(satrnn.SatrnnError, match="overflows at position"):
        satrnn.state_machine(model, b"a" + b"b" * 20)


@for_each_seed
def test_padded_checkpoint_is_proved_over_the_symbols_of_its_data(tmp_path, seed):
    model = satrnn.load(shared("cases/padded.safetensors"))
    result = satrnn.state_machine(model, seed=seed)
    assert (result.verdict, len(result.transitions)) == ("proved", 2)
    # The task is whether the last two symbols are equal, so the state is the last symbol.
    assert result.transitions.tolist() == [[-1, 1, 0], [-1, 1, 0]]
    assert result.outputs.tolist() == [[-1, 0, 1], [-1, 1, 0]]
    assert (result.alphabet, result.vocab) == (("a", "b"), model.vocab)
    result.proof.save(tmp_path / "proof.npz")
    assert is_proof(model, tmp_path / "proof.npz")


def test_every_output_names_a_restricted_alphabet(cli, tmp_path):
    model = build_padded_network()
    model.save("m")
    printed = " ".join(cli("machine -m m --proof p.npz").split())
    assert "on every word of every length over '0', '1'." in printed
    assert "does not cover '<PAD>'" in printed
    assert np.load("p.npz")["alphabet"].tolist() == [1, 2]
    assert is_proof(model, tmp_path / "p.npz")
    assert json.loads(cli("machine -m m --json"))["alphabet"] == ["0", "1"]
    dot = cli("machine -m m --dot")
    assert "2 of the 3 symbols" in dot
    assert (dot.count("/yes") + dot.count("/no"), dot.count("PAD")) == (8, 0)

    result = satrnn.state_machine(model)
    assert "over 2 of the 3 symbols" in repr(result.proof)
    axes = result.figure().axes[0]
    assert "proved\nover '0', '1'" in " ".join(axes.get_title(side) for side in ("left", "center"))
    assert not any("PAD" in text.get_text() for text in axes.texts)


def test_full_vocab_covers_symbols_that_the_data_lacks(cli):
    model = build_keyword_network(["ab"], "abc").replace(data=b"abba")
    model.save("m")
    assert json.loads(cli("machine -m m --json"))["alphabet"] == "ab"
    result = json.loads(cli("machine -m m --full-vocab --json"))
    assert (result["alphabet"], result["verdict"]) == ("abc", "proved")
    assert result["transitions"] == build_keyword_machine(["ab"], "abc").transitions.tolist()


def test_counterexample_over_a_restricted_alphabet_uses_the_model_symbols():
    model = build_counter(1).replace(Wx=[[0, 1, -1]], vocab="_ab", data=b"aabbabab" * 20)
    result = satrnn.state_machine(model)
    assert (result.alphabet, set(result.counterexample)) == (b"ab", set(b"ab"))
    word = reference.tokens(model, result.counterexample)
    assert not compute_matches(model, result, [word])[0][-1]


@pytest.mark.parametrize("alphabet", [None, [0, 1, 2], [], [-1], [3]])
@pytest.mark.parametrize("fills_tables", [False, True])
def test_checker_rejects_a_false_alphabet(tmp_path, alphabet, fills_tables):
    model = build_padded_network()
    arrays = dataclasses.asdict(satrnn.state_machine(model).proof)
    del arrays["alphabet"]
    if alphabet is not None:
        arrays["alphabet"] = np.array(alphabet, int)
    if fills_tables:
        arrays["transitions"][:, 0], arrays["outputs"][:, 0] = range(4), 0
    np.savez(tmp_path / "proof.npz", **arrays)
    assert not is_proof(model, tmp_path / "proof.npz")


def test_proof_saved_without_an_alphabet_covers_the_whole_vocabulary():
    path, model = ROOT / "tests/stored/version1.proof.npz", network_of(tomita(1))
    expected_names = {field.name for field in dataclasses.fields(satrnn.Proof)} - {"alphabet"}
    assert set(dict(np.load(path))) == expected_names
    assert is_proof(model, path)
    for symbol in range(2):
        assert not is_proof(model.replace(Wx=model.Wx * (np.arange(2) != symbol)), path)


@pytest.mark.parametrize("increment", [10, 0.25])
def test_agreement_covers_all_of_a_long_text(increment):
    model, word = build_counter(increment), np.repeat([0, 1], [9000, 91_000])
    result = satrnn.state_machine(model, b"a" * 9000 + b"b" * 91_000, effort=0.05)
    assert result.agreement == compute_matches(model, result, [word])[0].mean() < 1
    assert "of the data's 100,000 steps" in format_result(result)


def test_no_machine_fits_a_counter_that_differs_after_the_first_steps():
    result = satrnn.state_machine(build_counter(1), b"a" * 9000 + b"b" * 91_000, effort=0.05)
    assert result.verdict == "no small machine fits"
    assert result.agreement == pytest.approx(0.91, abs=0.002)  # the first 9,000 b's are wrong


def test_agreement_covers_every_sequence():
    model, random = build_counter(1), np.random.default_rng(0)
    words = [random.integers(2, size=random.integers(1, 12)) for _ in range(3000)]
    words.insert(1500, np.repeat([0, 1], 400))
    result = satrnn.state_machine(model, satrnn.Sequences.from_indices(words), effort=0.05)
    assert result.agreement == np.concatenate(compute_matches(model, result, words)).mean() < 1


def test_late_mismatch_in_the_data_refutes_the_machine():
    """The count passes the threshold after 30,000 steps, beyond every generated word."""
    model = build_counter(1).replace(by=[-29_999.5])
    result = satrnn.state_machine(model, b"a" * 31_000, effort=0.01)
    assert result.verdict == "refuted"
    assert not compute_matches(model, result, [[0] * len(result.counterexample)])[0][-1]
    assert len(str(result)) < 1000


def test_mismatch_that_depends_on_rounding_is_reported():
    model = build_counter(1).replace(by=[-29_999.5])
    result = satrnn.state_machine(model, b"a" * 30_000, effort=0.01)
    assert result.verdict == "undecided"
    assert "99.99% of the data's" in format_result(result)  # never rounded up to 100%
    assert "They differ on the data" in format_result(result)


def test_long_prose_is_rejected_on_a_named_part():
    result = satrnn.state_machine(char_rnn(200_000), effort=0.02)
    assert result.verdict == "no small machine fits"
    assert "the first 65,536 of the data's 200,000 steps" in format_result(result)
    assert result.to_dict()["agreement"] is None


def test_long_data_that_passes_screening_is_measured_in_full():
    text = b"ab" * 70_000 + b"a" * 20_000 + b"b" * 20_000
    result = satrnn.state_machine(build_counter(1), text, effort=1e-3)
    assert result.agreement == pytest.approx(1 - 20_000 / len(text), abs=1e-3)


def test_table_and_figure_show_the_symbols_that_matter():
    result = satrnn.state_machine(build_keyword_network(["true"], LETTERS))
    assert "state a and 21 more e r t u s0" in format_result(result)
    assert any("e/accept" in text.get_text() for text in result.figure().axes[0].texts)


@pytest.mark.parametrize(
    "names", [["1", "01"], ["0", "00"], ["1", "\N{ARABIC-INDIC DIGIT ONE}"], ["2", "²"]]
)
def test_dot_keeps_numerals_distinct(tmp_path, names):
    result = satrnn.state_machine(network_of(tomita(3)).replace(vocab=names, labels=names))
    svg = subprocess.check_output(["dot", "-Tsvg"], input=result.to_dot().encode())
    texts = xml.dom.minidom.parseString(svg).getElementsByTagName("text")
    assert f"{names[1]}/{names[1]}" in {text.firstChild.data for text in texts}
    assert_aalpy_reads_tomita_3(result, tmp_path)


def test_dot_keeps_a_newline_distinct_from_its_escape(tmp_path):
    names = ["\n", "\\n"]
    result = satrnn.state_machine(network_of(tomita(3)).replace(vocab=names, labels=names))
    assert_aalpy_reads_tomita_3(result, tmp_path)


def assert_aalpy_reads_tomita_3(result, directory):
    (directory / "m.dot").write_text(result.to_dot(), "utf-8")
    loaded = pytest.importorskip("aalpy").load_automaton_from_file(directory / "m.dot", "mealy")
    symbols, word = loaded.get_input_alphabet(), [1, 1, 0, 1, 0, 0, 1, 0]
    assert len(symbols) == 2
    outputs = loaded.execute_sequence(loaded.initial_state, [symbols[x] for x in word])
    assert outputs == [symbols[y] for y in tomita(3).labels_along(np.array([word]))[0]]
