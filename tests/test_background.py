"""What context shares are measured against: the same step, the start state and the base rate."""

import json
import re

import numpy as np
import pytest

import satrnn
from satrnn import Sequences
from tests import reference
from tests.builders import char_rnn, load_task_model, random_model
from tests.cases import random_case

approx = pytest.approx


def build_sentences(model, count, seed):
    """Sentences like "the keys near the cabinet"."""
    random = np.random.default_rng(seed)
    nouns = [word + end for word in model.vocab if f"{word}s" in model.vocab for end in ("", "s")]
    slots = ["the"], nouns, ["near", "behind", "of", "with"], ["the"], nouns
    return [[str(random.choice(words)) for words in slots] for _ in range(count)]


@pytest.mark.parametrize("seed", [0, 1])
def test_subject_is_top_evidence_for_agreement(seed):
    model = load_task_model("agreement")
    sentences = build_sentences(model, 100, seed)
    results = [satrnn.explain(model, 4, Sequences([each]), seed=seed) for each in sentences]
    assert sum(np.abs(result.evidence).argmax() == 3 for result in results) >= 98
    assert sum(len(result.circuit.references[0]) == 4 for result in results) >= 98
    assert all(result.evidence[4] == 0 for result in results)
    swept = satrnn.sweep(model, Sequences(sentences), method="context", target="is", seed=seed)
    assert np.count_nonzero(np.abs(swept.alpha).argmax(1) == 3) >= 98


def build_prefixed_model(lengths, seed):
    """A random language model on sequences that all begin with the same symbol."""
    model = random_case("characters", "next", seed=seed).model
    random = np.random.default_rng(seed)
    items = ["<" + "".join(random.choice(list("aé漢"), length)) for length in lengths]
    return model.replace(data=Sequences(items))


@pytest.mark.kernels
@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    "lengths",
    [[5, 9], [3, 6, 9] * 7, [9] * 9000, [9] * 40 + [3000]],
    ids=["two", "few", "many", "one long"],
)
def test_shared_first_symbol_gets_exactly_zero(lengths, seed):
    model = build_prefixed_model(lengths, seed)
    for step in (0, 1, 4):
        t = model.data.position(1, step)
        result = satrnn.attribute(model, t, method="context", seed=seed)
        assert (result.alpha[step], result.remainder) == (0, 0)
        assert result.alpha.any() == (step > 0)
        assert step == 0 or len(satrnn.patching(model, t).references[0]) <= step


def test_sweep_matches_attribute_where_a_long_sequence_is_pooled():
    model = build_prefixed_model([9] * 20 + [1100] + [9] * 20, 0)
    positions = [model.data.position(*pair) for pair in [(3, 5), (20, 1023), (20, 1024), (21, 2)]]
    swept = satrnn.sweep(model, positions=positions, method="context", depth=3)
    for t, row in zip(positions, swept.alpha, strict=True):
        assert row == approx(satrnn.attribute(model, t, method="context", depth=3).alpha, abs=1e-6)


def test_sampled_steps_are_unbiased_and_report_their_standard_error():
    case = random_case(labelling="last", count=3000, longest=12)
    t, item, step, target = next(each for each in case.scored if each[2] == 9)
    results = [satrnn.attribute(case.model, t, method="context", seed=s) for s in range(40)]
    window, values = case.inputs[item], []
    for n in (0, 1):
        spliced = [row[: 10 - n] + window[10 - n :] for row in case.inputs if len(row) > step - n]
        h = np.array([reference.states(case.model, row)[1][-1] for row in spliced])
        values.append(reference.log_probabilities(case.model, h)[:, target].mean())
    alpha = np.array([result.alpha for result in results])
    errors = np.mean([result.standard_error for result in results], axis=0)
    assert alpha[:, 0].mean() == approx(values[1] - values[0], abs=4 * errors[0] / 40**0.5)
    ratios = errors / alpha.std(0, ddof=1)
    assert 0.6 < ratios.min() <= ratios.max() < 1.6


def build_start_detector():
    """h0 is on in the start state alone, h1 to h3 delay it, and h4 is on after an 'a'."""
    Wx, Wh = np.zeros((5, 2)), np.diag([9.0, 9, 9, 0], -1)
    Wx[4] = [9, -9]
    Wy = np.array([[0, 0, 3, 0, 0.5], [0, 0, 0, 0, 0]])
    text = b"bbaa" + np.random.default_rng(0).choice(list(b"ab"), 300).astype("u1").tobytes()
    start = np.array([1, -1, -1, -1, 0])
    return satrnn.Model(Wx, Wh, [-9, 0, 0, 0, 0], Wy, np.zeros(2), text, b"ab", h0=start)


def test_start_state_has_its_own_row_and_never_chooses_the_contrast(cli):
    model = build_start_detector()
    result = satrnn.explain(model, 1, target="a")
    assert result.remainder == approx(np.log(result.probability) + np.logaddexp(0, 3.5), abs=0.05)
    assert abs(result.evidence[1]) < 0.1
    assert not result.memorised
    assert re.search(r"the start state +\+3\.\d", str(result))
    for call in (satrnn.circuit, satrnn.patching):
        assert call(model, 1, target="a").references == [b"a"]
    model.save("m")
    printed = " ".join(cli("attribute 1 -m m --method context --target a").split())
    assert "the start state +3." in printed


def read_base_rate(result):
    return float(re.search(r"averages ([\d.e-]+\d)", " ".join(str(result).split()))[1])


def test_printed_base_rate_is_the_mean_probability():
    for model in (char_rnn(), satrnn.load()):
        probabilities = np.exp(reference.log_probabilities(model, satrnn.run(model).h[:-1]))
        for t in np.random.default_rng(0).integers(len(model.data) - 1, size=4).tolist():
            expected = probabilities[:, model.vocab.index(model.data[t + 1])].mean()
            result = satrnn.explain(model, t)
            assert read_base_rate(result) == approx(expected, rel=0.05)
            assert result.base_rate == approx(expected, rel=1e-3)


@pytest.mark.parametrize("seed", [0, 1])
def test_base_rate_of_a_set_a_pair_and_a_label(cli, seed):
    model = random_model(length=400, seed=seed, scale=2)
    means = np.exp(reference.log_probabilities(model, satrnn.run(model).h[:-1])).mean(0)
    a, b = model.vocab[:1], model.vocab[1:2]
    assert satrnn.explain(model, 9, target=[a, b]).base_rate == approx(means[:2].sum(), rel=1e-4)
    result = satrnn.explain(model, 9, target=a, against=b)
    assert result.base_rate == approx(means[0] / means[:2].sum(), rel=1e-4)

    case = random_case(seed=seed)
    h = np.array([reference.states(case.model, row)[1][-1] for row in case.inputs])
    t, _, _, target = case.scored[3]
    expected = np.exp(reference.log_probabilities(case.model, h))[:, target].mean()
    case.model.save("m")
    assert json.loads(cli(f"explain {t} -m m --json"))["base_rate"] == approx(expected, rel=1e-4)
