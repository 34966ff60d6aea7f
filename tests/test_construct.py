import functools
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

import satrnn
from satrnn import construct
from satrnn._util.statistics import pearson
from satrnn.construct import Schedule, _context_automaton, _hebbian
from satrnn.construct._fit_readout import log_ratios
from satrnn.construct._shift_register import byte_codes
from satrnn.construct._write_back import WriteBack
from satrnn.construct.experiments import FROM_CONSTRUCTION, FROM_PSEUDO_INVERSE
from satrnn.construct.softmax import prior
from satrnn.core._model import WEIGHT_NAMES
from tests import reference
from tests.builders import assert_close, random_model, shared

approx = pytest.approx
OWN = satrnn.load().data.tobytes()
GREEDY = 1, 8, 20, 3, 27, 2, 12, 7


@pytest.fixture(scope="module")
def enwik():
    return shared("enwik_1024.txt").read_bytes()


def heldout(model, text):
    return satrnn.bpc(model, text, positions=slice(512, None))


@pytest.mark.slow
def test_write_back_reference_values(enwik):
    def score(text, **options):
        rows = range(27, len(text) - 1)
        built = construct.write_back(text, positions=rows, **{"offsets": GREEDY} | options)
        return built.bpc(enwik, positions=rows if text is enwik else slice(512, None))

    assert score(enwik, features="hash") == approx(0.1902, abs=3e-4)
    assert score(enwik, offsets=[d + 1 for d in GREEDY]) == approx(0.1071, abs=3e-4)
    assert score(enwik) == approx(0.0785, abs=3e-4)
    assert score(enwik, features="hash", readout="mlp") == approx(0.1374, abs=1e-3)
    assert score(enwik[:512], features="hash") == approx(2.92, abs=0.01)


def test_hebbian_reference_values(paper):
    found = construct.correlations(paper).matches
    rs = [found[f"Hebbian {name}"].r for name in ("Wh", "Wx", "Wy", "bh", "largest Wh")]
    assert rs == approx([0.5244, 0.2744, 0.5820, 0.5849, 0.625], abs=1e-3)
    assert found["Hebbian largest Wh"].sign_accuracy == approx(0.786, abs=2e-3)
    assert 0.2 < found["Hebbian Wh"].control_r < 0.5
    sums = _hebbian.Moments(paper, None)
    Wx, Wy = (log_ratios(*each[1:], 0.5) for each in (sums.read, sums.predicted))
    rs = [pearson(Wx.T, paper.Wx), pearson(Wy, paper.Wy)]
    rs.append(found["sign-conditioned Wh"].r)  # the first two references are before clipping
    assert rs == approx([0.2451, 0.5373, 0.4386], abs=2e-3)

    hebbian, signed = construct.hebbian(paper), construct.sign_conditioned(paper)
    fit = functools.partial(
        construct.fit_readout,
        readout="descent",
        schedule=FROM_CONSTRUCTION,
        warm=True,
        positions=range(1022),
    )
    costs = [satrnn.bpc(m) for m in (hebbian, fit(hebbian), signed, fit(signed))]
    assert costs == approx([9.526, 4.169, 19.847, 1.335], rel=5e-3)
    swapped = [
        construct.blend(paper, hebbian, *how)
        for how in [("Wh", 1), ("Wy", 1), ("bh", 1), ("Wy", 0.5)]
    ]
    assert list(map(satrnn.bpc, swapped)) == approx([15.64, 2.566, 12.30, 0.353], rel=5e-3)
    on_signs = fit(paper.replace(Wy=0 * paper.Wy), signs=True)
    assert satrnn.boolean.margins(on_signs).bpc["sign readout"] == approx(0.0871, abs=5e-4)


def test_byte_codes():
    def numbers(*arguments):
        return 2 ** np.arange(arguments[1]) @ byte_codes(*arguments)

    assert numbers("authors", 8)[[0, 1, 32, 97, 101, 255]].tolist() == [50, 162, 10, 144, 4, 184]
    assert len(set(numbers("authors", 8))) == 170
    assert numbers("bits", 8).tolist() == list(range(256))
    assert len(set(numbers("random", 8))) == len(set(numbers("random", 13, 4))) == 256


@pytest.mark.parametrize(
    ("groups", "width", "code"), [(1, 8, "bits"), (5, 3, "authors"), (40, 11, "random")]
)
def test_a_register_holds_the_last_bytes(groups, width, code):
    model = construct.shift_register(
        OWN[:99], readout="analytic", groups=groups, width=width, code=code
    )
    held = satrnn.run(model).h[-1].reshape(groups, width)
    expected = byte_codes(code, width).T[list(OWN[:99][::-1][:groups])]
    assert_close(held, 2.0 * expected - 1, 1e-4)


def test_register_reference_values(enwik):
    register = functools.partial(construct.shift_register, enwik)
    rows = range(16, 1022)
    pinv = register(readout="pinv", scale=16.5, positions=rows)
    descend = functools.partial(
        construct.fit_readout, pinv, readout="descent", warm=True, positions=rows
    )
    models = [
        register(readout="analytic", smoothing=2.5, scale=0.1),
        pinv,
        descend(schedule=Schedule(20, 0.5)),
        descend(schedule=FROM_PSEUDO_INVERSE),
        register(readout="descent", positions=rows),
    ]
    assert list(map(satrnn.bpc, models)) == approx(
        [2.4906, 1.4535, 0.9669, 0.4762, 0.3734], abs=3e-4
    )
    half = functools.partial(construct.shift_register, enwik[:512])
    assert heldout(half(readout="analytic"), enwik) == approx(3.21, abs=0.01)
    assert heldout(half(readout="pinv", scale=3, positions=range(16, 510)), enwik) == approx(
        3.98, abs=0.01
    )
    assert heldout(half(readout="descent", positions=range(16, 511)), enwik) == approx(
        3.48, abs=0.01
    )
    assert heldout(half(), enwik) == approx(2.714, abs=2e-3)


@pytest.mark.parametrize(
    ("l2", "in_sample", "unseen"), [(1, 4.090, 4.567), (0.01, 0.772, 2.753), (1e-4, 0.0844, 4.806)]
)
def test_solved_reference_values(enwik, l2, in_sample, unseen):
    assert satrnn.bpc(construct.shift_register(enwik, l2=l2)) == approx(in_sample, rel=2e-3)
    assert heldout(construct.shift_register(enwik[:512], l2=l2), enwik) == approx(unseen, rel=2e-3)


def test_the_headline_constructions(enwik):
    register, contexts = (
        construct.shift_register(enwik, l2=1e-6),
        construct.context_automaton(enwik[:512]),
    )
    print(satrnn.bpc(register), heldout(contexts, enwik))
    assert register.hidden == contexts.hidden == 128
    assert satrnn.bpc(register) <= 0.06
    assert heldout(contexts, enwik) <= 2.0
    for model, first in [(register, 15), (contexts, 0)]:
        options = {"data": enwik, "positions": slice(first, None)}
        assert satrnn.boolean.bpc(model, **options) == approx(
            satrnn.bpc(model, **options), abs=0.01
        )


@pytest.mark.kernels
@pytest.mark.parametrize("readout", ["solved", "newton"])
def test_newton_finds_the_optimum_that_a_general_solver_does(readout):
    model = random_model(6, 7, length=90)
    model = model.replace(
        data=np.frombuffer(model.vocab, np.uint8)[np.array(reference.tokens(model, model.data)) % 4]
    )
    x = np.array(reference.tokens(model, model.data))
    features = np.column_stack([reference.states(model, model.data)[1][:-1], np.ones(89)])

    def objective(theta):
        logits = features @ theta.reshape(7, 7).T + prior(x, 7)
        losses = np.logaddexp.reduce(logits, 1) - logits[range(89), x[1:]]
        return losses.mean() + 0.01 * theta @ theta / 2

    best = minimize(objective, np.zeros(49), tol=1e-10).x.reshape(7, 7)
    fitted = construct.fit_readout(model, readout=readout, l2=0.01)
    assert_close(np.column_stack([fitted.Wy, fitted.by - prior(x, 7)]), best, 1e-2)


@given(
    st.lists(st.sampled_from(b"ab\n\xff"), min_size=2, max_size=120).map(bytes), st.integers(1, 40)
)
def test_an_automaton_predicts_from_its_longest_context(text, hidden):
    model = construct.context_automaton(text, hidden=hidden, longest=5)
    growth = _context_automaton._Growth(np.frombuffer(text, np.uint8), 5)
    growth.grow(hidden)
    contexts = sorted(growth.kept, key=lambda c: (len(c), c))
    other = b"b" + text[::-1] + b"?" + text
    h = satrnn.run(model, other).h
    on = [[other[: t + 1].endswith(c) for c in contexts] for t in range(len(other))]
    assert np.array_equal(h, 2.0 * np.array(on) - 1)
    parents = {
        c: max((s for s in [b"", *contexts] if c[1:].endswith(s)), key=len) for c in contexts
    }
    tables = _context_automaton._distributions(growth, parents)
    longest = [
        max((c for c in tables if other[: t + 1].endswith(c)), key=len) for t in range(len(other))
    ]
    assert_close(np.exp(reference.log_probabilities(model, h)), [tables[c] for c in longest], 1e-4)


def test_names_survive_saving_and_reach_explanations(cli):
    cli("construct automaton -o named")
    model = satrnn.load("named")
    assert len(set(model.names)) == 128
    t = OWN.rindex(b"<obj") + 2
    assert "[the text ends in 'b']" in " ".join(cli(f"explain {t} -m named").split())
    found = satrnn.explain(model, t)
    assert all(OWN[: t + 1].decode().endswith(found.names[j].split("'")[1]) for j in found.active)


TRAINED = satrnn.train(OWN[:100], hidden=16, epochs=30)
BUILDERS = {
    "automaton": construct.context_automaton,
    "hebbian": functools.partial(construct.hebbian, TRAINED),
    "sign-conditioned": functools.partial(construct.sign_conditioned, TRAINED),
    "write-back": functools.partial(construct.write_back, schedule=Schedule(5, 0.5)),
    **{
        name: functools.partial(construct.shift_register, groups=3, readout=name)
        for name in ("analytic", "pinv", "descent", "newton", "solved")
    },
}


@pytest.mark.parametrize("name", BUILDERS)
def test_held_out_bytes_cannot_change_the_fitted_model(name):
    fitted = []

    def build(text):
        built = BUILDERS[name](text)
        if isinstance(built, WriteBack):
            fitted.append([built.offsets, built.tables, *built.layers[0]])
        else:
            fitted.append([getattr(built, weight) for weight in WEIGHT_NAMES])
        return built

    texts = OWN[:240], OWN[:120] + OWN[800:920].swapcase()
    first, second = (construct.compare({name: build}, text).scores[name] for text in texts)
    assert all(map(np.array_equal, fitted[1], fitted[3], strict=True))
    assert not all(map(np.array_equal, fitted[0], fitted[2], strict=True))
    assert first.heldout != second.heldout


def test_sparse_networks_do_train(paper, enwik):
    scores = construct.sparse_training(enwik, like=paper, epochs=[50, 500], seeds=1).scores
    dense_50, sparse_50, dense_500, sparse_500 = (s.in_sample for s in scores.values())
    assert (dense_50, sparse_50) == approx((4.841, 4.904), abs=0.03)
    assert dense_500 < sparse_500 < 4.2  # byte frequencies cost 4.74


@pytest.mark.parametrize(
    "name",
    [
        "shift-register --code random",
        "readout",
        "hebbian",
        "sign-conditioned",
        "continuum",
        "swaps",
    ],
)
def test_commands(cli, name):
    Path("text").write_bytes(OWN[:90])
    scores = json.loads(cli(f"construct {name} -d text --json --figure f.png"))["scores"]
    text, bundled = OWN[:90], satrnn.load(data=OWN[:90])
    if name in ("continuum", "swaps"):
        board = construct.continuum(text) if name == "continuum" else construct.swaps(bundled)
        expected = {row: (s.in_sample, s.heldout) for row, s in board.scores.items()}
    else:
        build = {
            "readout": functools.partial(construct.fit_readout, bundled),
            "hebbian": functools.partial(construct.hebbian, bundled),
            "sign-conditioned": functools.partial(construct.sign_conditioned, bundled),
        }.get(name, functools.partial(construct.shift_register, code="random"))
        whole, half = (reference.bits(build(part), text) for part in (text, text[:45]))
        expected = {name.split()[0]: (whole.mean(), half[45:].mean())}
    for row, costs in expected.items():
        assert (scores[row]["in_sample"], scores[row]["heldout"]) == approx(costs, rel=1e-3)


def test_tables_and_errors_on_the_command_line(cli):
    assert "control: r" in cli("construct correlations --figure f.png")
    assert "no model for --out" in cli("construct swaps -o m", status=2)
    assert "l2 goes with" in cli("construct shift-register --readout pinv --l2 1", status=2)
    Path("text").write_bytes(b"short")
    assert "too short" in cli("construct automaton -d text", status=2)
    Path("text").write_bytes(OWN[:24])
    assert "log-ratio, mlp" in cli("construct write-back -d text")
