"""Every quantitative claim of the two papers, with the measurement that tests it.

A figure holds if the measurement is within 10% of it. A claim of a gain or an order holds if the
measurement has that gain or order. A figure that is offered as evidence about the network must also
beat its control.
"""

import collections
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from satrnn import boolean, construct
from satrnn._util.arrays import strongest
from satrnn.attribution.question import ask
from satrnn.causal.derivatives import derivatives
from satrnn.construct import Schedule
from satrnn.construct._shift_register import byte_codes
from satrnn.core._bpc import bpc
from satrnn.display.view import number, percent
from satrnn.papers.lab import Lab


class Claim(NamedTuple):
    """`holds` is None where the claim cannot be checked; `control` then says why."""

    statement: str
    published: str
    measured: str
    holds: bool | None
    control: str = ""


def _near(measured: float, published: float) -> bool:
    return bool(abs(measured - published) <= 0.1 * abs(published))


def figure(
    statement: str, published: float, measured: float, control: str = "", beats: bool = True
) -> Claim:
    return Claim(
        statement,
        f"{published:,g}",
        number(measured),
        _near(measured, published) and beats,
        control,
    )


def share(
    statement: str, published: float, measured: float, control: str = "", beats: bool = True
) -> Claim:
    """The nearer end of the scale sets the tolerance, so that 90% is not taken for 99%."""
    holds = abs(measured - published) <= 0.1 * min(published, abs(1 - published)) + 0.005
    return Claim(statement, percent(published), percent(measured), bool(holds and beats), control)


def count(statement: str, published: int, measured: int, control: str = "") -> Claim:
    return Claim(statement, f"{published:,}", f"{measured:,}", published == measured, control)


def gain(statement: str, published: float, measured: float) -> Claim:
    return Claim(statement, f"{published:+g}", f"{measured:+.3g}", bool(measured < 0))


def unchecked(statement: str, published: str, why: str, measured: str = "") -> Claim:
    return Claim(statement, published, measured, None, why)


def first_paper(lab: Lab) -> Iterator[Claim]:
    yield figure("The model's bpc", 0.079, lab.bpc, "in sample")
    yield count("Distinct bytes in the text", 52, len(np.unique(lab.text)))
    yield count("UM events", 768, len(lab.um.events))
    yield count("UM event spaces", 130, len(lab.um.spaces))
    yield count("Patterns at threshold 0", 82_048, sum(lab.um.inventory().weights.values()))
    significant = sum(lab.um.inventory(0.25).weights.values())
    yield figure(
        "Patterns of significant strength", 3048, significant, "weights above 0.25, with biases"
    )
    gap = abs(lab.um.bpc() - lab.bpc)
    yield Claim(
        "The UM gives the RNN's bpc",
        "within 1e-6",
        number(gap),
        gap <= 1e-6,
        "with two patterns for each Wh entry",
    )
    same = lab.top_lag_agreement
    yield Claim(
        "Equation 6 is the input attribution",
        "always",
        f"same top lag at {percent(same)}",
        same > 0.99,
        "against the exact gradient",
    )
    error = lab.remark_error
    yield Claim(
        "The chain weights sum to equation 6",
        "exactly",
        f"off by {percent(error)}",
        error < 1e-3,
        "at lag 1",
    )
    published = 1, 8, 20, 3, 27, 2, 12, 7
    spelled = [", ".join(map(str, offsets)) for offsets in (published, lab.greedy)]
    yield Claim("The greedy offsets", spelled[0], spelled[1], lab.greedy == published)
    named = {(1, 7), (1, 8), (8, 2), (2, 12)}
    fits = lab.factors.in_sample, lab.factors.left_out
    fitted, unseen = (float(np.mean([tuple(pair) in named for pair in fit.pairs])) for fit in fits)
    yield Claim(
        "Neurons detect one of four offset pairs",
        "each neuron",
        percent(fitted),
        bool(min(fitted, unseen) > 0.9),
        f"chosen leave-one-out: {percent(unseen)}",
    )
    explained = 1 - next(derivatives(ask(lab.model, None), np.array([42]), k=2)).unexplained
    yield unchecked(
        "Two chains' share at t = 42", "87%", "given only as an illustration", percent(explained)
    )


def training(lab: Lab) -> Iterator[Claim]:
    model = lab.model
    yield count(
        "Parameters",
        82_304,
        sum(w.size for w in (model.Wx, model.Wh, model.bh, model.Wy, model.by)),
    )
    yield figure(
        "bpc after 4000 epochs of BPTT-50",
        0.079,
        bpc(lab.trained(4000)),
        "the authors' SGD recipe, one seed",
    )
    sparse, dense = bpc(lab.trained(50, sparse=True)), bpc(lab.trained(50))
    yield figure(
        "Dense bpc after 50 epochs",
        5.16,
        dense,
        f"byte frequencies: {number(lab.boolean.unigram_bpc)}",
    )
    longer = bpc(lab.trained(500, sparse=True))
    yield figure(
        "Sparse training fails: bpc after 50 epochs", 7.74, sparse, f"after 500: {number(longer)}"
    )
    yield figure("The trained model's bpc", 4.965, lab.bpc, "the paper's own abstract says 0.079")
    yield unchecked(
        "Its bpc on the train and test halves", "4.82, 5.08", "the 520-byte text is not published"
    )
    yield unchecked("Training's iterations and random bits", "2e6, 1e7", "the run is not published")


def counting(lab: Lab) -> Iterator[Claim]:
    ngram = lab.ngram
    yield count(
        "Order-12 patterns",
        6180,
        ngram.n_patterns,
        f"length 12 alone: {ngram.patterns_by_level[-1]:,}",
    )
    yield figure("Order-12 bpc", 0.067, ngram.in_sample, f"held out: {number(ngram.heldout)}")
    yield unchecked("Their share of the pattern space", "1e-14", "the space is not defined")
    for size, cost, patterns in [(4, 0.069, 712), (8, 0.043, 834)]:
        counts, shuffled = lab.skipgram(size), lab.shuffled_skipgram(size)
        control = f"held out: {number(counts.heldout)}; shuffled text: {number(shuffled)}"
        yield figure(f"Skip-{size}-gram bpc", cost, counts.in_sample, control)
        yield count(f"Skip-{size}-gram patterns", patterns, counts.n_patterns)
    lowest = lab.skipgram(8).in_sample
    yield Claim(
        "The order-12 count is a floor",
        "0.067",
        f"skip-8: {number(lowest)}",
        lowest >= ngram.in_sample,
    )
    best = int(lab.synergy.in_sample.argmax())
    found, control = lab.synergy.in_sample[best], lab.synergy.shuffled[best]
    yield Claim(
        "Synergy of offset pairs",
        "above 1 bit",
        number(found),
        bool(found > max(1, control)),
        f"shuffled text: {number(control)}",
    )


def write_back(lab: Lab) -> Iterator[Claim]:
    ratios = lab.write_back(1)
    yield figure("Write-back bpc", 0.107, ratios.in_sample, f"held out: {number(ratios.heldout)}")
    mlp = lab.write_back(0, features="hash", readout="mlp")
    yield figure(
        "With an MLP-256 readout", 0.137, mlp.in_sample, f"held out: {number(mlp.heldout)}"
    )
    register, trained = lab.descended[1], lab.second_half(lab.trained(4000, length=lab.half))
    yield Claim(
        "The register generalises better than the RNN",
        "5.43 against 8.22",
        f"{number(register)} against {number(trained)}",
        register < trained,
        "both fitted on the first half",
    )


def precision(lab: Lab) -> Iterator[Claim]:
    q = lab.quotient
    yield figure("The cost of f32, in bpc", 0.071, abs(q.cost))
    error = q.relative_error[1]
    yield Claim(
        "The f32 gradient decorrelates at depth 1",
        "it does",
        f"error {number(error)}",
        bool(error > 0.5),
    )
    deep, shallow = q.rank_correlation[11:].min(), q.rank_correlation[:11].min()
    yield Claim(
        "Pattern ranking from depth 11 on",
        "1.000",
        f"{deep:.3f}",
        bool(deep > 0.9995),
        f"before depth 11: {shallow:.3f}",
    )
    measured, given = (
        ":".join(f"{part / (r[-1] or np.nan):.0f}" for part in r)
        for r in (q.leverage, q.format_ratio)
    )
    holds = _near(q.leverage[0], 300 * q.leverage[2]) and _near(q.leverage[1], 52 * q.leverage[2])
    yield Claim("Bit leverage", "300:52:1", measured, holds, f"the f32 format alone: {given}")


def _or_better(claim: Claim, is_more_boolean: bool) -> Claim:
    return claim._replace(holds=bool(claim.holds or is_more_boolean))


def automaton(lab: Lab) -> Iterator[Claim]:
    found = lab.boolean
    m, costs = found.margins, found.margins.bpc
    yield _or_better(figure("Mean margin", 60.5, m.mean_margin), m.mean_margin > 60.5)
    yield _or_better(share("Margins above 1", 0.989, 1 - m.below_one), m.below_one < 0.011)
    last_bit = f"the last bit alone: {number(m.last_bit_bound)}"
    yield _or_better(
        figure("Largest mantissa perturbation", 4.7e-5, m.max_shift, last_bit), m.max_shift < 4.7e-5
    )
    yield share(
        "Compression carried by the signs",
        0.997,
        found.retained,
        "of the gain over byte frequencies",
    )
    yield gain("Sign-only dynamics change the bpc by", -0.031, costs["sign dynamics"] - lab.bpc)
    yield gain(
        "Clearing the mantissa changes the bpc by",
        -0.095,
        costs["no fraction in the dynamics"] - lab.bpc,
    )
    yield figure(
        "Neurons in a fragile cascade",
        4.6,
        found.cascades.spread[1],
        f"from any bit: {number(found.cascades.any_spread[1])}",
    )
    top = found.lyapunov.exponents[0]
    yield Claim("Lyapunov exponent", "above 1", number(top), bool(top > 1))


def questions(lab: Lab) -> Iterator[Claim]:
    offsets, neurons, gates, routes, pmi = (
        lab.offsets,
        lab.neurons,
        lab.saturation,
        lab.backbone,
        lab.alignment,
    )
    commonest = int(np.bincount(offsets.dominant_lag + 1, minlength=2)[1:].argmax())
    yield Claim(
        "Q2: the neurons' dominant depth", "18 to 25", str(commonest), 18 <= commonest <= 25
    )
    greedy = offsets.sign_changes[np.array(offsets.greedy[:4]) - 1].sum() / (
        offsets.sign_changes.sum() or np.nan
    )
    yield share(
        "Q2: sign changes at four greedy offsets",
        0.094,
        greedy,
        f"a flat profile: {percent(4 / 30)}",
    )
    for k, published in [(1, 0.997), (15, 1.02)]:
        at = int(np.searchsorted(neurons.k, min(k, neurons.k[-1])))
        yield share(
            f"Q3: gap closed by the top {k}",
            published,
            neurons.gap_closed[at],
            "measured from the bias alone",
        )
    idle = int(np.sum(neurons.dynamics_knockout < lab.bpc + 0.01))
    yield figure("Q3: neurons that are noise", 113, idle, "can be held at 0 for under 0.01 bpc")
    yield count("Q4: volatile neurons", 128, int(np.sum(gates.flip_rate > 50 / 1022)))
    yield figure("Q4: steps between flips", 3.3, gates.mean_dwell)
    top, chance = gates.jaccard.max(initial=0), gates.independent_jaccard[:1].sum()
    yield Claim(
        "Q4: co-flip pairs' Jaccard index",
        "above 0.5",
        number(top),
        bool(top > max(0.5, chance)),
        f"if independent: {number(chance)}",
    )
    yield gain("Q5: 20 neurons and 36% of Wh change the bpc by", -0.15, lab.redux.bpc - lab.bpc)
    yield figure("Q5: weights in that redux", 26_000, lab.redux.n_weights)
    yield Claim(
        "Q6: about 15 weights explain a prediction",
        "5 x 3",
        f"{percent(routes.source_share)} of their input",
        bool(routes.source_share > 0.5),
        f"five neurons alone: {number(routes.tree_bpc)} bpc",
    )
    busiest = strongest(routes.tree_neurons, 3)
    yield Claim(
        "Q6: the backbone",
        "h54, h121, h78",
        ", ".join(f"h{j}" for j in busiest),
        set(busiest) == {54, 121, 78},
    )
    yield share(
        "Q7: alignment with PMI",
        0.74,
        pmi.aligned,
        f"no model: {percent(pmi.base_rate)}",
        pmi.aligned > pmi.base_rate,
    )
    near, base = pmi.by_offset[:4].mean(), pmi.base_by_offset[:4].mean()
    yield share(
        "Q7: at offsets 1 to 4", 0.88, near, f"no model: {percent(base)}", bool(near > base)
    )
    far = pmi.by_offset[-5:].mean()
    yield Claim(
        "Q7: at depth",
        "24% to 37%",
        percent(far),
        bool(0.24 <= far <= 0.37),
        f"no model: {percent(pmi.base_by_offset[-5:].mean())}",
    )


def hebbian(lab: Lab) -> Iterator[Claim]:
    yield count("Entries of Wh of size 3 or more", 5887, int(np.sum(np.abs(lab.model.Wh) >= 3)))
    published = {"Hebbian Wh": 0.40, "Hebbian largest Wh": 0.56, "Hebbian Wx": 0.13}
    published |= {"sign-conditioned Wx": 0.18, "Hebbian Wy": 0.01, "Hebbian bh": 0.50}
    for name, r in published.items():
        match = lab.matches[name]
        yield figure(
            f"r of {name}",
            r,
            match.r,
            f"shuffled weights: {number(match.control_r)}",
            match.r > match.control_r,
        )
    match = lab.matches["Hebbian largest Wh"]
    yield share(
        "Their sign accuracy, largest Wh",
        0.727,
        match.sign_accuracy,
        f"shuffled weights: {percent(match.control_sign_accuracy)}",
        match.sign_accuracy > match.control_sign_accuracy,
    )
    yield figure("bpc, all Hebbian", 6.954, bpc(lab.hebbian))
    yield figure("With a fitted readout", 3.961, bpc(lab.refitted(lab.hebbian)), "in sample")
    yield figure(
        "Sign-conditioned, with a fitted readout", 2.8, bpc(lab.refitted(lab.signed)), "in sample"
    )
    yield gain("Hebbian bh changes the bpc by", -0.011, lab.swapped("bh"))
    yield figure("Hebbian Wh adds, in bpc", 0.254, lab.swapped("Wh"))
    yield figure("Hebbian Wx adds, in bpc", 0.496, lab.swapped("Wx"))
    yield gain("A 50% Hebbian Wy changes the bpc by", -0.658, lab.swapped("Wy", 0.5))
    yield gain("A 20% Hebbian Wh changes the bpc by", -0.046, lab.swapped("Wh", 0.2))
    on_signs = lab.refitted(lab.model.replace(Wy=0 * lab.model.Wy), signs=True)
    yield figure(
        "bpc of a fitted Boolean readout",
        1.005,
        boolean.margins(on_signs).bpc["sign readout"],
        "in sample",
    )


def register(lab: Lab) -> Iterator[Claim]:
    users = collections.Counter(map(bytes, byte_codes("authors", 8).T))
    sharing = sum(size for size in users.values() if size > 1)
    yield count("Distinct codes of the hash", 170, len(users))
    yield count("Bytes that share a code", 86, sharing)
    yield share("Bytes that the register identifies", 1.0, 1 - sharing / 256)
    analytic, honest = lab.authors_analytic, lab.honest_analytic
    yield figure("Analytic readout, bpc", 1.89, analytic, f"held out: {number(honest.heldout)}")
    yield gain("It changes the trained model's bpc by", -3.08, analytic - lab.bpc)
    yield figure("Its bpc on the test half", 4.88, honest.heldout, "tuned inside the first half")
    yield unchecked("Its bpc on the train half", "3.72", "the 520-byte text is not published")
    bits = lab.analytic("bits")
    yield Claim(
        "Plain bits are worse than the hash",
        "3.60 against 1.89",
        f"{number(bits)} against {number(analytic)}",
        bits > analytic,
        f"a random code: {number(lab.analytic('random'))}",
    )
    yield figure("Pseudo-inverse, bpc", 1.557, bpc(lab.pinv), "in sample")
    yield figure(
        "After 20 more steps",
        0.984,
        lab.from_pinv(Schedule(20, 0.5)),
        "gradient steps, with no Hessian",
    )
    yield figure("After 500 more steps", 0.642, lab.from_pinv(), "in sample")
    whole, heldout = lab.descended
    yield figure("1000 steps from zero", 0.587, bpc(whole), "in sample")
    yield figure(
        "Its bpc on the test half",
        0.40,
        heldout,
        f"when fitted on that half too: {number(lab.second_half(whole))}",
    )
    solved = bpc(construct.shift_register(lab.text, l2=1e-6, progress=False))
    yield Claim(
        "That is the limit of a linear readout",
        "0.59",
        f"solved: {number(solved)}",
        _near(solved, bpc(whole)),
    )


GROUPS: dict[str, Callable[[Lab], Iterator[Claim]]] = {
    "Paper 1": first_paper,
    "Paper 2: training": training,
    "Paper 2: counting": counting,
    "Paper 2: write-back": write_back,
    "Paper 2: the f32 quotient": precision,
    "Paper 2: the Boolean automaton": automaton,
    "Paper 2: the seven questions": questions,
    "Paper 2: weights from covariance": hebbian,
    "Paper 2: the shift register": register,
}
