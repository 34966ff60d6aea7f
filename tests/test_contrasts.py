"""Secant chains, circuits and patching, against float64 reruns and planted mechanisms."""

import itertools
import json
import pickle
import re
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import satrnn
from tests import reference
from tests.builders import assert_close, char_rnn, planted_register, random_model
from tests.cases import cases, random_case
from tests.cast import member
from tests.test_context import latch

approx = pytest.approx


def random_pair(model, t, length, seed=0):
    x = reference.tokens(model, model.data)
    other = np.random.default_rng(seed).integers(len(model.vocab), size=length).tolist()
    other[0] = (x[t + 1 - length] + 1) % len(model.vocab)
    return reference.Pair(model, x[: t + 1], other, [x[t + 1]]), bytes(
        model.vocab[s] for s in other
    )


def pair_in(case, row, seed):
    t, item, step, target = case.scored[row % len(case.scored)]
    random, vocab = np.random.default_rng(seed), case.model.vocab
    other = random.integers(len(vocab), size=min(step + 1, 1 + seed % 4)).tolist()
    spelled = (
        bytes(vocab[s] for s in other) if isinstance(vocab, bytes) else [vocab[s] for s in other]
    )
    pair = reference.Pair(case.model, case.inputs[item][: step + 1], other, [target])
    return pair, t, spelled


@pytest.mark.kernels
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("activation", "scale"), [("tanh", 1), ("tanh", 8), ("tanh", 1000), ("relu", 1), ("relu", 1.5)]
)
def test_all_secant_chains_sum_to_the_effect(activation, scale, seed):
    model = random_model(5, seed=seed, scale=scale).replace(activation=activation)
    pair, other = random_pair(model, 12, 4, seed)
    found = satrnn.chains(model, 12, reference=other, threshold=0)
    assert found.complete
    sums = [found.effect, found.alpha.sum(), found.weights.sum()]
    assert sums == approx([pair.effect] * 3, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("seed", range(3))
def test_the_top_secant_chains_equal_brute_force(activation, seed):
    model = random_model(7, seed=seed, scale=2).replace(activation=activation)
    pair, other = random_pair(model, 9, 4, seed)
    every = [pair.chains(lag) for lag in range(4)]
    found = satrnn.chains(model, 9, reference=other, k=12)
    top = np.sort(np.abs(np.concatenate([chains.ravel() for chains in every])))[::-1]
    assert_close(np.abs(found.weights), top[: len(found)], 1e-4)
    for chain in found:
        assert chain.weight == approx(every[chain.lag][chain.neurons], abs=1e-4 * top[0])
        parts = [*chain.weights, *chain.gates]
        assert np.prod(parts) == approx(chain.weight)
        assert chain.instead_of == other[-1 - chain.lag :][:1]


def test_secant_chains_sum_on_real_checkpoints(paper):
    for model, t in itertools.product((paper, char_rnn(), satrnn.load()), (286, 700)):
        found = satrnn.chains(model, t, reference=model.data[100:120])
        assert found.alpha.sum() == approx(found.effect, abs=1e-3)


def test_secant_chains_into_a_neuron_a_set_and_a_contrast():
    model = random_model(6, scale=2)
    pair, other = random_pair(model, 20, 3)
    a, b, c = (model.vocab[i : i + 1] for i in range(3))
    for options, effect in [
        ({"target": satrnn.Neuron(2)}, pair.z[-1, 2] - pair.z0[-1, 2]),
        ({"target": [a, b]}, reference.Pair(model, pair.actual, pair.reference, [0, 1]).effect),
        (
            {"target": a, "against": c},
            reference.Pair(model, pair.actual, pair.reference, [0], [2]).effect,
        ),
    ]:
        found = satrnn.chains(model, 20, reference=other, threshold=0, **options)
        whole = satrnn.patching(model, 20, reference=other, **options).whole
        assert [found.effect, found.weights.sum(), whole] == approx([effect] * 3, abs=1e-4)


@pytest.mark.kernels
@given(cases, st.integers(0, 99), st.integers(0, 99))
def test_circuits_and_patches_match_reruns_on_any_model(case, row, seed):
    pair, t, other = pair_in(case, row, seed)
    last, model = len(pair.actual) - 1, case.model
    patched = satrnn.patching(model, t, reference=other)
    assert patched.whole == approx(pair.effect, abs=1e-4)
    for lag, j in itertools.product(range(len(other)), {0, model.hidden - 1}):
        assert patched.effect[lag, j] == approx(pair.patched((last - lag, j)), abs=1e-4)

    found = satrnn.circuit(model, t, reference=other, seed=seed)
    assert bool(found.events) == (abs(pair.effect) >= 0.1)
    if found.events:
        events = [(position - t + last, j) for position, j in found.events]
        assert 0.9 <= found.recovered <= 1.1
        assert found.recovered == approx(pair.recovered(events), abs=1e-3)
        assert found.lost == approx(pair.lost(events), abs=1e-3)
        check_flows(found)


def check_flows(found):
    for node in found.nodes:
        into = [edge.weight for edge in found.edges if edge.target == node.id]
        out = [edge.weight for edge in found.edges if edge.source == node.id]
        for weights in filter(None, (into, out)):
            assert sum(weights) == approx(node.flow, abs=1e-3)
    assert found.nodes[-1].flow == found.effect


@pytest.mark.kernels
@pytest.mark.parametrize("seed", range(6))
def test_no_smaller_circuit_exists_in_a_tiny_network(seed):
    model = random_model(4, seed=seed, scale=2.5)
    pairs = ((t, *random_pair(model, t, 3, seed)) for t in range(2, 9))
    t, pair, other = max(pairs, key=lambda each: abs(each[1].effect))
    size = len(satrnn.circuit(model, t, reference=other).events)
    window = list(itertools.product(range(t - 2, t + 1), range(4)))
    for fewer in range(1, size):
        subsets = itertools.combinations(window, fewer)
        assert min(abs(pair.recovered(subset) - 1) for subset in subsets) > 0.0998


def test_a_shift_register_is_named_exactly():
    model = planted_register(b"dabcabcabc")
    found = satrnn.circuit(model, 6, reference=b"dbc", recover=0.4)
    assert found.events == [(4, 0), (5, 4), (6, 8)]
    assert found.chains[0].events == ("h0+", "h4+", "h8+")
    both = satrnn.circuit(model, 6, reference=b"dbc", recover=0.99)
    assert both.events == [(4, 0), (4, 3), (5, 4), (5, 7), (6, 8), (6, 11)]
    assert (both.recovered, both.lost) == approx((1, 1))
    assert both.random_recovered < 0.5
    effect = satrnn.patching(model, 6, reference=b"dbc").effect
    assert np.argwhere(np.abs(effect) > 0.01).tolist() == [
        [0, 8],
        [0, 11],
        [1, 4],
        [1, 7],
        [2, 0],
        [2, 3],
    ]


def test_a_latch_that_either_symbol_sets_is_named_exactly():
    noise = random_model(6, 3, scale=0.1)
    Wx, Wh, bh = noise.Wx.copy(), noise.Wh.copy(), noise.bh.copy()
    Wx[4], Wh[4, 4], bh[4] = [20, 20, 0], 10, -2
    model = latch(["..a.b..", "..a....", *["......."] * 20])
    model = model.replace(Wx=Wx, Wh=Wh, bh=bh, Wy=5 * np.eye(1, 6, 4))
    found = satrnn.circuit(model, 6, reference=".....", target="yes")
    assert found.events == [(4, 4), (5, 4), (6, 4)]  # the later symbol is enough
    assert re.search(r"h4\+ +4-6 +100%", str(found))
    assert satrnn.circuit(model, 13, target="yes").events == [(t, 4) for t in range(9, 14)]
    assert "too little" in str(satrnn.circuit(model, 6, reference="...", target="yes"))


@pytest.mark.kernels
@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_many_pairs_are_answered_by_lag(activation):
    case = random_case(labelling="next", activation=activation, seed=3)
    every = (pair_in(case, row, row) for row in range(40))
    pairs, times, others = zip(*(each for each in every if each[0].effect > 0.1), strict=True)
    assert len({*map(len, others)}) > 1
    patched = satrnn.patching(case.model, times, reference=others)
    alone = [
        satrnn.patching(case.model, t, reference=o).effect
        for t, o in zip(times, others, strict=True)
    ]
    padded = [np.pad(each, ((0, len(patched.effect) - len(each)), (0, 0))) for each in alone]
    assert patched.effect == approx(np.mean(padded, axis=0), abs=1e-5)

    found = satrnn.circuit(case.model, times, reference=others)
    kept = [
        pair.effect * pair.recovered([(len(pair.h) - 1 - lag, j) for lag, j in found.events])
        for pair in pairs
    ]
    assert found.effect == approx(np.mean([pair.effect for pair in pairs]), abs=1e-4)
    assert found.recovered == approx(np.mean(kept) / found.effect, abs=1e-3)
    assert 0.9 <= found.recovered <= 1.1
    check_flows(found)


def capitals_after_a_blank_line():
    model = char_rnn(20_000)
    text = model.data.tobytes()
    times = [match.start() + 2 for match in re.finditer(rb"\n\n[A-Z][A-Z]", text)]
    others = [b".\n" + text[t : t + 1] for t in times]
    capitals = [chr(byte) for byte in model.vocab if chr(byte).isupper()]
    return model, times, {"reference": others, "target": capitals}


def test_one_neuron_remembers_a_blank_line():
    model, times, options = capitals_after_a_blank_line()
    found = satrnn.patching(model, times, **options)
    assert len(times) == 99
    assert [found.whole, *found.effect[1, [43, 198, 108]]] == approx(
        [9.40, 8.98, 4.38, 1.17], abs=0.006
    )
    assert (1, 43) in satrnn.circuit(model, times, **options).events


def test_a_reference_may_be_any_kind_of_bytes():
    model = planted_register(b"dabcabcabc")
    for other in ("dbc", bytearray(b"dbc"), list(b"dbc"), np.frombuffer(b"dbc", np.uint8)):
        assert satrnn.patching(model, 6, reference=other).references == [b"dbc"]
        assert satrnn.patching(model, [3, 6], reference=other).references == [b"dbc"] * 2


def test_without_labels_a_classifiers_own_choice_is_explained():
    model = latch(["..a.b..", "......."])
    for call in (satrnn.circuit, satrnn.patching):
        assert call(model, 6, reference=".....").target == "yes"


def test_everything_can_be_recovered():
    model = random_model(8, scale=2)
    assert (
        satrnn.circuit(model, 20, reference=random_pair(model, 20, 3)[1], recover=1).recovered == 1
    )


def test_a_graph_is_saved_pruned_and_drawn():
    model = planted_register(b"dabcabcabc").replace(vocab=b'"\\<&', data=b'&"\\<"\\<"\\<')
    found = satrnn.circuit(model, 6, reference=b"&\\<", recover=0.4)
    graph = json.loads(found.to_json())
    assert [node["kind"] for node in graph["nodes"]] == ["input", *["hidden"] * 3, "rest", "output"]
    drawn = subprocess.run(
        ["dot", "-Tsvg"], input=found.to_dot(), capture_output=True, text=True, check=True
    )
    assert "&quot;&#39;, not &#39;&amp;" in drawn.stdout
    assert pickle.loads(pickle.dumps(found)).to_json() == found.to_json()

    wide = satrnn.circuit(member("memorising"), 42, reference='lag" ')
    pruned = wide.graph(0.05)
    assert len(pruned["edges"]) < len(wide.edges)
    assert {e[end] for e in pruned["edges"] for end in ("source", "target")} == {
        n.id for n in wide.nodes
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": b""}, "empty"),
        ({"reference": b"a" * 9}, "has read only 7"),
        ({"reference": b"ax"}, "reference's symbol 'x' is not in"),
        ({"reference": 3}, "a text or a list"),
        ({"recover": 1.5}, "at most 1"),
        ({"recover": 0}, "above zero"),
        ({"target": list("abcd")}, "every output"),
        ({"target": satrnn.Neuron(1)}, "for a neuron"),
        ({"t": [5, 6], "reference": ["a", "b", "c"]}, "2 positions but 3 references"),
        ({"against": "a"}, "both the target and"),
        ({"t": []}, "selects nothing"),
    ],
)
def test_bad_contrasts_are_refused(options, message):
    with pytest.raises(satrnn.SatrnnError, match=message):
        satrnn.circuit(planted_register(b"dabcabcabc"), **{"t": 6} | options)


def test_the_commands(cli):
    planted_register(b"dabcabcabc").save("m")
    found = json.loads(cli(r"circuit 6 -m m --reference '\x64bc' --recover 0.4 --json"))
    assert found["events"] == [[4, 0], [5, 4], [6, 8]]
    assert cli("circuit 6 -m m --dot").startswith("digraph")
    assert "2 positions" in cli("circuit -m m --positions 3,6 --reference dbc")
    printed = cli("patching -m m --positions 3,6 --reference dbc --reference cbc --figure p.png")
    assert "h8" in printed
    assert "pre-activation of h8" in cli("patching 6 -m m --reference dbc --neuron 8")
    assert "measured effect" in cli("chains 6 -m m --reference dbc")
    assert "--depth goes with" in cli("chains 6 -m m --reference dbc --depth 2", status=2)
    assert "not both" in cli("circuit 6 -m m --positions 3,6", status=2)


def test_the_backbone_of_circuits_is_the_planted_register():
    model = planted_register(b"dabc" + b"abc" * 20)
    found = satrnn.analysis.backbone(model, method="circuit", positions=range(10, 40))
    assert {to - source for to, source in np.argwhere(found.chain_edges)} == {4}
    assert not found.chain_neurons[12:].any()
    assert satrnn.faithfulness(model, 20, method="context").deletion[1] < -1
