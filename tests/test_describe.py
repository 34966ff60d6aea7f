import json

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

import satrnn
from satrnn.analysis import describe
from tests.builders import char_rnn, load_task_model, planted_register, random_model
from tests.cast import member


def random_text(symbols, length, seed=0, **odds):
    return np.random.default_rng(seed).choice(list(symbols), length, **odds).astype("u1").tobytes()


@pytest.mark.parametrize("length", [2000, 200_000])
def test_a_shift_register_is_described_exactly(length):
    found = describe(planted_register(random_text(b"abcd", length)))
    assert [(r.event, r.suffixes, r.lag, r.precision, r.recall) for r in found.rules] == [
        (f"h{j}+", (b"abcd"[j % 4 :][:1],), j // 4, 1, 1) for j in range(16)
    ]
    assert found.n <= 65_536
    assert "h9+ with 'b' at lag 2" in str(found)


def test_a_context_automaton_is_described_by_its_contexts():
    model = member("constructed")
    h, text = satrnn.run(model).h, model.data.tobytes()
    rules = [rule for rule in describe(model).rules if rule]
    assert len(rules) > 30
    for rule in rules:
        fires = [text[: t + 1 - rule.lag].endswith(rule.suffixes) for t in range(8, len(text))]
        assert np.mean(fires == (h[8:, rule.neuron] > 0)) > 0.99


def test_a_latch_is_described_by_what_sets_it():
    text = random_text(b"abr.", 20_000, p=[0.005, 0.005, 0.02, 0.97])
    model = satrnn.Model(
        [[20, 20, -20, 0]], [[10]], [0], np.ones((4, 1)), np.zeros(4), text, b"abr."
    )
    (rule,) = describe(model).rules
    assert (rule.onset, set(rule.suffixes), rule.precision, rule.recall) == (
        True,
        {b"a", b"b"},
        1,
        1,
    )


@pytest.mark.parametrize("seed", range(3))
def test_noise_gets_no_rule_however_well_it_can_be_fitted(seed):
    chaotic = random_model(40, 200, length=600, seed=seed, gain=6)
    assert not any(describe(chaotic.replace(Wx=chaotic.Wx / 100, bh=np.zeros(40))).rules)


def test_the_figures_are_those_of_the_other_half():
    model = member("generalising")
    h, text = satrnn.run(model).h, model.data.tobytes()
    judged = np.array([t for t in range(len(text)) if t // 64 % 2])
    rules = [rule for rule in describe(model).rules if rule]
    assert any(rule.precision < 1 for rule in rules)
    for rule in rules:
        holds = (h[:, rule.neuron] < 0) == rule.event.endswith("-")
        times = judged[~holds[judged - 1]] if rule.onset else judged
        fires = np.array([text[: t + 1 - rule.lag].endswith(rule.suffixes) for t in times])
        figures = holds[times][fires].mean(), fires[holds[times]].mean(), holds[times].mean()
        assert (rule.precision, rule.recall, rule.rate) == pytest.approx(figures)


def test_a_mask_ranks_neurons_by_auc():
    model = member("saturated")
    mask, h = model.data == ord(" "), satrnn.run(model).h
    found = describe(model, where=mask)
    assert set(range(32, 72)) <= set(found.constant)
    assert not set(found.constant) & set(found.ranking)
    for j in found.ranking:
        marked, rest = h[mask, j], h[1:][~mask[1:], j]  # step 0 is the latches' transient
        expected = mannwhitneyu(marked, rest).statistic / len(marked) / len(rest)
        assert found.auc[j] == pytest.approx(expected)
    assert abs(found.auc[found.ranking[0]] - 0.5) + 0.5 > 0.9 > found.control_auc
    with pytest.raises(satrnn.SatrnnError, match="every position"):
        describe(model, where=np.ones(len(mask), bool))


def test_most_neurons_of_a_saturated_checkpoint_never_change_sign():
    model = char_rnn()
    text = model.data.tobytes()
    found = describe(model, where=[t + 1 for t in range(9000) if text[t : t + 2] == b"\n\n"])
    assert len(found.constant) + len(found.one_sided) == 211
    assert 43 in found.ranking[:5]


def test_rules_stay_within_a_sequence_and_use_its_tokens(cli):
    items = [
        np.random.default_rng(i).choice(["the", "cat", "sat", "on"], 5).tolist() for i in range(400)
    ]
    model = planted_register(None).replace(
        vocab=["the", "cat", "sat", "on"], data=satrnn.Sequences(items)
    )
    model.save("m")
    assert "h5+ with 'cat' at lag 1" in cli("describe -m m")
    assert json.loads(cli("describe -m m --where 1,6,11 --json"))["auc"]


def test_values_are_not_read_as_indices():
    model = load_task_model("dyck")
    steps = np.tile(np.arange(40), 300)
    with pytest.raises(satrnn.SatrnnError, match=r"where has 12,000 integers.*only 40.*mask"):
        describe(model, where=steps)
    assert describe(model, where=steps < 1).auc.max() > 0.9


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("where", lambda model, values: describe(model, where=values)),
        ("positions", lambda model, values: satrnn.sweep(model, positions=values[:-1])),
        ("positions", lambda model, values: satrnn.analysis.neurons(model, positions=values)),
        ("t", lambda model, values: satrnn.circuit(model, values)),
        ("t", lambda model, values: satrnn.intervene(model, satrnn.Zero(values, 0))),
        ("neurons", lambda model, values: satrnn.intervene(model, satrnn.Zero(3, values[:12]))),
    ],
)
def test_integer_mask_is_rejected_by_name(name, call):
    with pytest.raises(satrnn.SatrnnError, match=f"^{name} has .* look like values"):
        call(random_model(), [0, 1] * 30)


@pytest.mark.parametrize("seed", range(3))
def test_bootstrap_sample_is_read_as_indices(seed):
    positions = np.random.default_rng(seed).integers(59, size=59)
    assert satrnn.sweep(random_model(), positions=positions).positions.tolist() == list(positions)
