import json

import numpy as np
import pytest

import satrnn
from satrnn.core.chaos import lyapunov_near
from satrnn.core.trajectory import trajectory
from tests import reference
from tests.builders import assert_close, linear_model, planted_register, random_model, shared
from tests.cast import member, sentences


@pytest.mark.kernels
@pytest.mark.parametrize(("seed", "t"), [(0, 40), (1, 0), (2, 2), (3, 58), (4, 17)])
def test_every_figure_of_the_gradient_is_confirmed(seed, t):
    model = random_model(seed=seed, gain=1.6)
    text, (Wx, Wh, bh, Wy, _) = model.data, reference.weights(model)
    found, lags = satrnn.explain(model, t, depth=20, gradients=True), min(20, t + 1)
    z, h = reference.states(model, text)
    x = reference.tokens(model, text)
    y = x[t + 1]

    def log_p(state):
        return reference.log_probabilities(model, state)[y]

    chances = np.exp(reference.log_probabilities(model, h[t]))
    rivals = [o for o in np.argsort(-chances) if o != y][:3]
    assert found.probability == pytest.approx(chances[y], rel=1e-5)
    assert [(byte[0], p) for byte, p in found.rivals] == [
        (model.vocab[o], pytest.approx(chances[o], rel=1e-5)) for o in rivals
    ]
    effect = [
        log_p(h[t]) - log_p(reference.rerun(model, text, t, lag, 0)[1]) for lag in range(lags)
    ]
    alpha = reference.alpha(model, text, t, 20)
    assert_close(found.effect, effect, 1e-4)
    assert_close(found.alpha, alpha, 1e-4)

    left, vote = alpha.copy(), reference.gradients(model, text, t, 1)[0]
    for chain in found.chains:
        j, times = list(chain.neurons), np.arange(t - chain.lag, t + 1)
        links, gates = [Wx[j[0], x[times[0]]], *Wh[j[1:], j[:-1]]], reference.gates(z[times, j])
        weight = np.prod([*links, *gates, vote[j[-1]]])
        assert_close([chain.weight, chain.share], [weight, weight / alpha[chain.lag]], 1e-3)
        assert_close(chain.strengths, 2 * np.abs([*links, Wy[y, j[-1]]]), 1e-6)
        assert_close(chain.gates, gates, 1e-4)
        assert chain.events == tuple(
            f"h{n}{'-+'[int(v >= 0)]}" for n, v in zip(j, h[times, j], strict=True)
        )
        left[chain.lag] -= weight
    assert np.argmax(np.abs(effect)) in [chain.lag for chain in found.chains]
    assert found.unexplained == pytest.approx(np.abs(left).sum() / np.abs(alpha).sum(), abs=1e-4)

    flips = [(log_p(h[t]) - log_p(h[t] * signs)) / np.log(2) for signs in 1 - 2 * np.eye(12)]
    assert [branch.neuron for branch in found.tree] == np.argsort(-np.abs(flips))[:5].tolist()
    for branch in found.tree:
        j = branch.neuron
        assert branch.bits == pytest.approx(flips[j], abs=1e-4)
        assert_close(
            [branch.z, branch.bias, branch.input_weight], [z[t, j], bh[j], Wx[j, x[t]]], 1e-4
        )
        assert len(branch.route) == min(t, 3)
        pushes = np.sort(np.abs(Wh[j] * h[t - 1]))
        assert branch.sources_share == pytest.approx(
            (t > 0) * pushes[-3:].sum() / pushes.sum(), abs=1e-4
        )
        for back, link in enumerate(branch.route, 1):
            pushes = Wh[j] * h[t - back]
            j = np.abs(pushes).argmax()
            assert (link.neuron, link.push) == (j, pytest.approx(pushes[j], abs=1e-4))

    assert found.closed_gates == np.mean(reference.gates(z[t + 1 - lags : t + 1]) < 1e-3)
    assert f"leave {100 * found.unexplained:.0f}% of the gradient unexplained" in str(found)


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize(("seed", "t"), [(0, 40), (1, 0), (2, 2), (3, 58), (5, 17)])
def test_every_printed_figure_is_confirmed_by_a_rerun(seed, t, activation):
    """A text of 60 bytes, so that every other position is a donor for every length."""
    model = random_model(seed=seed, scale=1.5, gain=0.6).replace(activation=activation)
    x, (Wx, Wh, bh, _, _) = reference.tokens(model, model.data), reference.weights(model)
    found, y, h = satrnn.explain(model, t, depth=8), x[t + 1], reference.states(model, x)[1]
    printed = " ".join(str(found).split()).partition("What the recurrence")[0]

    logs = []
    for n in range(min(8, t + 1) + 1):
        donors = h if n > t else np.delete(h, t - n, 0)
        for symbol in x[t + 1 - n : t + 1]:
            z = Wx[:, symbol] + donors @ Wh.T + bh
            donors = np.tanh(z) if activation == "tanh" else z.clip(0)
        logs.append(reference.log_probabilities(model, donors)[:, y])
    real, values = reference.log_probabilities(model, h[t])[y], [each.mean() for each in logs]
    assert found.usual_probability == pytest.approx(np.exp(values[0]), rel=1e-4)
    assert found.evidence == pytest.approx(np.diff(values), abs=1e-4)
    assert found.remainder == pytest.approx(real - values[-1], abs=1e-4)
    chances = np.array([np.exp(each).mean() for each in logs[1:]])
    assert_close(found.truncated, chances, 1e-4)
    close = np.abs(chances / np.exp(real) - 1) <= 0.1
    assert found.shortest_context == next(
        (n + 1 for n in range(len(close)) if close[n:].all()), None
    )
    top = np.abs(found.evidence).argmax()
    assert f"adds {real - values[0]:+z.1f} nats" in printed
    assert f"{np.diff(values)[top]:+.1f}" in printed

    c, other = found.circuit, reference.tokens(model, found.circuit.references[0])
    lag = len(other) - 1
    direction = np.sign((values[-1] if t < 8 else real) - values[0])
    assert lag == np.argmax(np.diff(values) * direction)
    pair = reference.Pair(model, x[: t + 1], other, [y])
    rivals = [s for s in sorted(set(x)) if s != x[t - lag]]
    pairs = [reference.Pair(model, x[: t + 1], [s, *other[1:]], [y]) for s in rivals]
    choice = reference.logits(model, h[t]).argmax()
    decisive = [
        direction * p.effect
        for p in pairs
        if reference.logits(model, p.h0[-1]).argmax() != choice and abs(p.effect) >= 0.1
    ]
    effects = (
        [e for e in decisive if e > 0] or decisive or [max(direction * p.effect for p in pairs)]
    )
    assert direction * pair.effect == pytest.approx(np.sort(effects)[len(effects) // 2])
    assert c.effect == pytest.approx(pair.effect, abs=1e-4)
    chance = np.exp(reference.log_probabilities(model, pair.h0[-1])[y])
    if not c.events:
        assert abs(pair.effect) < 0.1
        return
    assert f"to {chance:.3g}, and its log-odds" in printed
    assert f"by {abs(pair.effect):.2f} nats" in printed
    assert f"recovers {100 * pair.recovered(c.events):.0f}% " in printed
    assert f"it {100 * pair.lost(c.events):z.0f}% is lost" in printed
    constant = satrnn.analysis.describe(model).constant
    free, random = np.zeros((lag + 1, model.hidden), bool), np.random.default_rng(0)
    for position, j in c.events:
        free[t - position, j] = True
    drawn = np.flatnonzero(free.any(0) | ~np.isin(range(model.hidden), constant))
    sets = [
        [(t - d, drawn[j]) for d, j in np.argwhere(random.permuted(free[:, drawn], axis=1))]
        for _ in range(31)
    ]
    kept, lost = (
        100 * np.median([*map(pair.recovered, sets[:7])]),
        100 * np.median([*map(pair.lost, sets)]),
    )
    assert f"random events recover {kept:z.0f}%, and without them {lost:z.0f}% is lost" in printed
    assert ("does not set the circuit apart" in printed) == (
        50 * c.recovered <= kept <= 200 - 50 * c.recovered
    )
    flows, chains = pair.flows(c.events), pair.chains(lag, c.events)
    for carrier in c.neurons:
        peak = max(flows[:, carrier.neuron], key=abs)
        assert carrier.share == pytest.approx(peak / pair.effect, abs=1e-3)
    for chain in c.chains:
        assert chain.weight == pytest.approx(chains[chain.neurons], abs=1e-3)
    assert f"{100 * c.chains[0].weight / pair.effect:.0f}%" in printed


def test_constant_neurons_do_not_flatter_the_control():
    small = random_model(6, length=200, seed=3)
    padded = small.replace(
        Wx=np.pad(small.Wx, ((0, 90), (0, 0))),
        Wh=np.pad(small.Wh, (0, 90)),
        bh=np.pad(small.bh, (0, 90), constant_values=3),
        Wy=np.pad(small.Wy, ((0, 0), (0, 90))),
    )
    ours, theirs = (satrnn.explain(model, 150).circuit.earlier for model in (small, padded))
    assert ours.events == theirs.events != []
    assert theirs.random_recovered == pytest.approx(ours.random_recovered, abs=1e-4)
    assert theirs.random_lost == pytest.approx(ours.random_lost, abs=1e-4)
    assert abs(ours.random_lost) > 0.01


def test_a_model_that_ignores_its_input_needs_no_context():
    deaf = random_model().replace(Wy=np.zeros((9, 12)))
    assert "This byte is all that the model has read" in str(satrnn.explain(deaf, 0))
    assert "The last byte is enough" in str(satrnn.explain(deaf, 1))


def test_a_mistake_is_called_one():
    assert "It prefers 'a' (0.99978)" in str(satrnn.explain(satrnn.load(), 100, target="o"))


def test_a_context_automaton_is_named():
    text = sentences(50)
    model, t = member("constructed"), text.index(b" mil", 200) + 2
    found = satrnn.explain(model, t)
    assert [model.names[j] for _, j in found.circuit.events] == [
        "the text ends in 'm'",
        "the text ends in 'mi'",
    ]
    assert {rule.suffixes for rule in found.rules.values()} == {(b"m",), (b"mi",)}
    assert found.shortest_context == 2
    assert "after 'mi' (100%, 100%)" in str(found)


def test_a_memorised_trajectory_is_called_that(paper):
    found = satrnn.explain(paper, 286)
    assert "memorised this trajectory" in " ".join(str(found).split())
    assert found.truncated[12] < 0.07 < 0.99 < found.probability
    assert not any(satrnn.explain(member("generalising"), t).memorised for t in range(60, 900, 97))


def test_nothing_is_made_up_for_a_model_that_knows_nothing():
    for name in ("zero", "untrained"):
        printed = str(satrnn.explain(member(name), 100))
        assert "No single byte clearly moves it" in printed
        assert "too little to explain" in printed


def test_a_contrast_and_a_rival_can_be_given(cli):
    model = satrnn.load()
    found = satrnn.explain(model, 42, against="k", reference='t" ')
    logits = satrnn.run(model).logits[42]
    total = found.evidence.sum() + found.remainder
    usual = np.log(found.usual_probability / (1 - found.usual_probability))
    assert usual + total == pytest.approx(logits[ord("v")] - logits[ord("k")], abs=1e-3)
    assert "With 't' in place of 'g' at lag 2" in str(found)
    printed = cli("""explain 42 --against k --reference 't" '""")
    assert printed.split() == str(found).split()
    assert "Flipping one event" in cli("explain 42 --gradients")
    assert "Flipping one event" not in printed


def test_a_planted_circuit_is_named():
    """'a' turns h3 on, h3 turns h7 on, and h7 predicts 'b'. The rest is weak noise."""
    noise = random_model(10, 3, seed=1, scale=0.05)
    Wx, Wh, Wy = noise.Wx.copy(), noise.Wh.copy(), noise.Wy.copy()
    Wx[3, 0], Wh[7, 3], Wy[1, 7] = 1, 1.2, 6
    model = noise.replace(Wx=Wx, Wh=Wh, Wy=Wy, by=[0, -2, 0], vocab=b"abc", data=b"ccccacbcc")
    found = satrnn.explain(model, 5, gradients=True)
    assert (found.chains[0].byte, found.chains[0].events) == (b"a", ("h3+", "h7+"))
    assert (found.tree[0].event, found.tree[0].route[0].event) == ("h7+", "h3+")
    assert (found.shortest_context, np.argmax(found.effect)) == (2, 1)
    assert found.unexplained < 0.1
    assert found.circuit.events == [(4, 3), (5, 7)]
    assert "The input 'a' at lag 1 enters h3+ (strength 2, gate 0.4" in str(found)


def test_a_shift_register_points_at_lag_2_in_every_interface(cli):
    model = planted_register(b"dabcabcabc")
    for method in ("gradient", "occlusion", "integrated"):
        assert np.flatnonzero(satrnn.attribute(model, 6, method=method).alpha).tolist() == [2]
    found = satrnn.explain(model, 6, gradients=True)
    assert np.abs(found.evidence).argmax() == 2
    assert found.circuit.events == [(4, 0), (4, 2), (5, 4), (5, 6), (6, 8), (6, 10)]  # a, not c
    assert {chain.lag for chain in found.chains} == {2}
    assert found.shortest_context == 3
    assert "&#x27;a&#x27; at lag 2" in found._repr_html_()
    model.save("register")
    assert ["2", "'a'"] in [
        line.split()[:2] for line in cli("explain 6 -m register --gradients").splitlines()
    ]
    assert np.argmax(json.loads(cli("explain 6 -m register --json"))["effect"]) == 2


def test_the_measured_effect_leads_where_the_gradient_misleads():
    model = planted_register(b"dabcabcabc", gain=12)
    Wy = model.Wy + 0.01 * np.eye(4, 16)
    found = satrnn.explain(model.replace(Wy=Wy), 6, gradients=True)
    assert (np.abs(found.alpha).argmax(), found.effect.argmax()) == (0, 2)
    assert str(found).split("by gradient\n")[1].split()[0] == "2"
    assert 2 in [chain.lag for chain in found.chains]


@pytest.mark.parametrize("t", [0, 30])
def test_closed_gates_are_reported_as_blind(t):
    model = random_model(32, scale=1000)
    found = satrnn.explain(model, t, gradients=True)
    assert "Gradients are blind here" in str(found)
    assert np.abs(found.effect).max() > 1
    for result in (found, satrnn.chains(model, t)):
        assert "nan" not in str(result)
        assert "nan" not in result._repr_html_().split("<img")[0]
        json.dumps(result.to_dict(), allow_nan=False)
    assert all(np.isfinite(chain.share) for chain in found.chains)


@pytest.mark.kernels
def test_chaos_is_reported_only_where_it_is(paper):
    assert not any(satrnn.explain(paper, t).chaotic for t in (42, 1000))
    found = satrnn.explain(paper, 1000, shared("enwik_880k.txt").read_bytes()[1024:3072])
    assert found.lyapunov == pytest.approx(0.11, abs=0.03)
    assert "chaotic on this text" in str(found)


@pytest.mark.parametrize("Wh", [0.25, 3])
def test_the_exponent_of_a_linear_model(Wh):
    assert lyapunov_near(trajectory(linear_model(Wh, 900), None), 5)[0] == pytest.approx(np.log(Wh))


def test_an_explanation_fits_one_screen():
    model = satrnn.load()
    assert max(len(str(satrnn.explain(model, t)).splitlines()) for t in range(0, 1023, 37)) <= 36


def test_the_hardest_positions(cli):
    model = satrnn.load()
    expected = np.argsort(-satrnn.run(model).bits)[:4].tolist()
    assert satrnn.hardest(model, k=4).tolist() == expected
    assert [found["t"] for found in json.loads(cli("explain --hardest 4 --json"))] == expected
    assert cli("explain --hardest 2").count("At position") == 2
