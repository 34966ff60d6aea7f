"""State machines: extracted, refuted and proved."""

import json
import subprocess
import xml.dom.minidom

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import satrnn
from satrnn._util.progress import silently
from satrnn.machine.cells import Histories
from satrnn.machine.mealy import Mealy
from satrnn.machine.proving import prove
from satrnn.machine.reading import states_along
from satrnn.machine.zonotopes import Stepper, Zonotopes
from tests import reference
from tests.automata import (
    behave_alike,
    from_the_zoo,
    network_of,
    pytorch_is_fooled,
    tomita,
    zoo_index,
)
from tests.builders import char_rnn, planted_register, random_model
from tests.proof_checker import TANH_ERROR, is_proof


@pytest.mark.parametrize("number", [1, 3, 5, 7])
@pytest.mark.parametrize(("gain", "activation"), [(4, "tanh"), (20, "tanh"), (1, "relu")])
def test_a_hand_built_network_is_proved(tmp_path, number, gain, activation):
    model = network_of(tomita(number), gain, activation)
    found = satrnn.state_machine(model)
    assert (found.verdict, found.agreement) == ("proved", 1)
    assert behave_alike(found, tomita(number))
    assert len(found.transitions) == tomita(number).size
    found.proof.save(tmp_path / "proof")
    assert is_proof(model, tmp_path / "proof")
    assert "every word of every length" in str(found)


def with_a_slow_fault(model, growth):
    """One more neuron grows out of nothing, on any input, until it overrules the others."""
    Wx, Wh, Wy = (
        np.pad(model.Wx, ((0, 1), (0, 0))),
        np.pad(model.Wh, (0, 1)),
        np.pad(model.Wy, ((0, 0), (0, 1))),
    )
    Wh[-1, -1], Wy[1, -1] = growth, 30
    return model.replace(Wx=Wx, Wh=Wh, bh=[*model.bh, 1e-7], Wy=Wy, h0=[*model.h0, 0])


@pytest.mark.parametrize("growth", [1.017, 1.002])
def test_no_proof_survives_a_fault_that_takes_500_steps_to_show(tmp_path, growth):
    sound = with_a_slow_fault(network_of(tomita(5)), 0.5)
    satrnn.state_machine(sound).proof.save(tmp_path / "proof")
    assert is_proof(sound, tmp_path / "proof")

    faulty = with_a_slow_fault(network_of(tomita(5)), growth)
    assert not is_proof(faulty, tmp_path / "proof")
    cells = Histories(faulty, tomita(5), np.random.default_rng(0))
    assert prove(faulty, tomita(5), cells, 1e10, silently) is None
    found = satrnn.state_machine(faulty, effort=0.03)
    assert behave_alike(found, tomita(5))
    if growth > 1.01:
        assert 500 < len(found.counterexample) < 700
        word = reference.tokens(faulty, found.counterexample)
        assert reference.logits(faulty, reference.states(faulty, word)[1][-1]).argmax() == 1
        assert (found.network_label, found.machine_label) == ("yes", "no")
    else:  # its fault lies beyond every word that is tried
        assert found.verdict == "undecided"
        assert "no fault showed in" in str(found)


@pytest.mark.parametrize("part", ["outputs", "transitions", "radii", "words", "centres", "targets"])
def test_the_checker_rejects_a_damaged_proof(tmp_path, part):
    model = network_of(tomita(3))
    arrays = {name: array.copy() for name, array in vars(satrnn.state_machine(model).proof).items()}
    damage = {"radii": 1e-9, "centres": 0.5, "words": -1}.get(part, arrays[part][-1] == 0)
    arrays[part][-1] = damage
    np.savez(tmp_path / "proof.npz", **arrays)
    assert not is_proof(model, tmp_path / "proof.npz")


@pytest.mark.kernels
def test_tanh_is_as_exact_as_proofs_assume():
    z = np.append(np.linspace(-20, 20, 60_000), np.geomspace(1e-30, 1e29, 500)).astype(np.float32)
    model = satrnn.Model(
        z[None], [[0]], [0], [[1]], [0], vocab=[*map(str, range(len(z)))], labels="ab"
    )
    h = states_along(model, np.arange(len(z))[:, None]).ravel()
    assert np.abs(h - np.tanh(z.astype(float))).max() < TANH_ERROR / 2


@given(st.integers(0, 999), st.sampled_from(["tanh", "relu"]), st.sampled_from([1e-7, 0.01, 0.5]))
def test_a_zonotope_holds_every_state_that_f32_reaches_from_it(seed, activation, size):
    model = random_model(5, 2, seed=seed, scale=2).replace(activation=activation)
    random = np.random.default_rng(seed)
    sets = Zonotopes(random.uniform(0, 0.5, (1, 5)), size * np.eye(5)[None])
    h = (sets.centres + 0.5 * size * random.choice([-2, -1, 0, 1, 2], (500, 5))).astype(np.float32)
    word, directions = random.integers(2, size=3), random.normal(size=(5, 50))
    for symbol in word:
        sets = Stepper(model).step(sets)[0].pick([symbol])
    ends = states_along(model, np.tile(word, (len(h), 1)), h)[:, -1]
    assert np.all(np.abs((ends - sets.centres) @ directions) <= sets.reach(directions))


@given(st.integers(0, 9999), st.integers(1, 9))
def test_a_minimal_machine_behaves_alike_and_has_no_twin_states(seed, size):
    random = np.random.default_rng(seed)
    machine = Mealy(
        random.integers(size, size=(size, 2)), (random.random((size, 2)) < 0.2).astype(int)
    )
    small = machine.minimal()
    assert behave_alike(machine, small)

    def starting_at(state):
        order = np.roll(np.arange(small.size), -state)
        return Mealy((small.transitions[order] - state) % small.size, small.outputs[order])

    twins = [
        behave_alike(starting_at(a), starting_at(b)) for a in range(small.size) for b in range(a)
    ]
    assert not any(twins)
    assert len(small.access_words()) == small.size


def test_networks_of_the_zoo_get_true_machines_and_verdicts_that_hold(torch, tmp_path):
    verdicts = []
    for name in list(zoo_index())[::4]:
        model, truth = from_the_zoo(name)
        found = satrnn.state_machine(model, effort=0.02)
        assert behave_alike(found, truth), name
        if found.verdict == "refuted":
            assert pytorch_is_fooled(name, found), name
        elif found.verdict == "proved":
            found.proof.save(tmp_path / "proof")
            assert is_proof(model, tmp_path / "proof"), name
        verdicts.append(found.verdict)
    assert verdicts.count("refuted") > 20
    assert "proved" in verdicts


def test_a_shift_register_on_its_own_text_has_a_state_for_each_pair_of_symbols():
    found = satrnn.state_machine(planted_register(b"dabcabcabc" * 9, gain=20), effort=0.05)
    assert (len(found.transitions), found.agreement, found.on_data) == (16, 1, True)


def test_no_small_machine_fits_prose():
    found = satrnn.state_machine(char_rnn(3000))
    assert (found.verdict, len(found.transitions)) == ("no small machine fits", 0)
    assert str(found).startswith("No small machine fits")
    assert json.dumps(found.to_dict(), allow_nan=False)
    with pytest.raises(satrnn.SatrnnError, match="none to draw"):
        found.to_dot()
    assert "more than 3" in str(satrnn.state_machine(network_of(tomita(3)), max_states=3))


def test_a_lead_that_can_underflow_or_tie_is_never_proved():
    options = {"vocab": "01", "labels": "ab", "h0": [0.2]}
    faint = satrnn.Model([[0.2, 0.3]], [[-0.3]], [0], [[0], [2.0**-140]], [0, 0], **options)
    assert satrnn.state_machine(faint, effort=0.01).verdict == "undecided"
    assert satrnn.state_machine(faint.replace(Wy=[[0], [1e-20]]), effort=0.01).verdict == "proved"
    tied = satrnn.state_machine(faint.replace(Wx=[[32, -32]], Wy=[[1], [1]]))
    assert "rounding alone could choose" in " ".join(str(tied).split())


def test_a_diverging_relu_network_is_refuted_or_refused():
    counter = satrnn.Model(
        [[1, 1]], [[1.5]], [0], [[1e-5]], [-1], vocab="01", labels="ny", activation="relu"
    )
    assert len(satrnn.state_machine(counter, effort=0.05).counterexample) == 27
    with pytest.raises(satrnn.SatrnnError, match="overflows"):
        satrnn.state_machine(counter.replace(Wh=[[1e12]]))


@pytest.mark.parametrize("vocab", [["0", "1"], ['a/"b\\', "->__start0 &amp; {é}"]])
def test_graphviz_and_aalpy_read_the_dot(tmp_path, vocab):
    found = satrnn.state_machine(network_of(tomita(3)).replace(vocab=vocab))
    drawn = subprocess.run(
        ["dot", "-Tsvg"], input=found.to_dot().encode(), capture_output=True, check=True
    )
    texts = xml.dom.minidom.parseString(drawn.stdout).getElementsByTagName("text")
    assert {f"{vocab[0]}/yes", f"{vocab[1]}/no"} <= {text.firstChild.data for text in texts}
    (tmp_path / "m.dot").write_text(found.to_dot(), "utf-8")
    read = pytest.importorskip("aalpy").load_automaton_from_file(tmp_path / "m.dot", "mealy")
    symbols, word = read.get_input_alphabet(), np.random.default_rng(0).integers(2, size=9)
    labels = read.execute_sequence(read.initial_state, [symbols[x] for x in word])
    assert labels == [found.labels[y] for y in tomita(3).labels_along(word[None])[0]]
    assert len(read.states) == 5


def test_the_command(cli, tmp_path):
    model = network_of(tomita(4))
    model.save("m")
    assert "Proved" in cli("machine -m m --proof p.npz --figure m.svg")
    assert is_proof(model, tmp_path / "p.npz")
    assert "exists already" in cli("machine -m m --proof p.npz", status=2)
    assert json.loads(cli("machine -m m --json"))["transitions"] == tomita(4).transitions.tolist()
    assert cli("machine -m m --dot").startswith("digraph")
    assert "effort must be" in cli("machine -m m --effort 0", status=2)
