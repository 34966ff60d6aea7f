"""Each analysis: its figures, its control, and a sentence on how to read it."""

import itertools

import numpy as np

from satrnn._util.arrays import Indices, strongest
from satrnn.analysis._alignment import Alignment
from satrnn.analysis._backbone import Backbone
from satrnn.analysis._census import Census
from satrnn.analysis._factor_map import FactorMap
from satrnn.analysis._neurons import Neurons
from satrnn.analysis._offsets import Offsets
from satrnn.analysis._redux import Redux
from satrnn.analysis._saturation import Saturation
from satrnn.analysis._sparsity import Sparsity
from satrnn.display.view import (
    Block,
    Plot,
    Series,
    Table,
    View,
    agreement,
    counted,
    number,
    percent,
    sampling,
    some_lags,
)


def _constants(constant: Indices, hidden: int) -> list[Block]:
    if len(constant) == hidden:
        return ["Every neuron is constant here, so there is nothing to measure."]
    line = f"{len(constant)} of the {hidden} neurons are constant here, and are left out."
    return [line] if len(constant) else []


def census_view(c: Census) -> View:
    reached = slice(c._data.longest)
    median, high = c.median_abs_alpha[reached], c.quantile(0.99)[reached]
    columns = c.mean_abs_alpha[reached], median, high
    rows = [[lag, *(number(column[lag]) for column in columns)] for lag in some_lags(len(median))]
    hardest = zip(c.hardest[:5], c.hardest_bits, strict=False)
    blocks: list[Block] = [
        f"They cost {c.bpc:.5f} bpc. There the mean gate is {c.mean_gate.mean():.3g}, and "
        f"{c.flip_rate.sum():.3g} neurons flip in a step.",
        "The hardest positions: "
        f"{'; '.join(f'{c._data.where(t)}: {bits:.3g} bits' for t, bits in hardest)}.",
        Table(["lag", "mean", "median", "99th percentile"], rows, "|alpha| by lag"),
        "A mean far above its median comes from a few positions.",
    ]
    lags, names = np.arange(len(median)), ("mean", "median", "99th percentile")
    curves = [Series(name, lags, column) for name, column in zip(names, columns, strict=True)]
    plots = [
        Plot("Attribution by lag", "lag", "|alpha| (nats)", curves, log="y"),
        Plot(
            "Gradient mass",
            "lag",
            "neuron",
            image=c.gradient_mass[reached].T,
            scale="mean |gradient|",
        ),
    ]
    return View(f"Census of {c.n:,} predictions", blocks, plots)


def sparsity_view(s: Sparsity) -> View:
    means, medians = s.active.mean(0), np.median(s.active.sum(1), axis=0)
    relative = np.median(s.relative.sum(1), axis=0)
    columns = *means, medians, relative, s.ever_active.sum(0)
    rows = [
        [
            f"{bar:g}",
            *(f"{column[i]:,.0f}" for column in columns),
            number(s.surprise_correlation[i]),
        ]
        for i, bar in enumerate(s.thresholds)
    ]
    headings = ["threshold", "Wx", "Wh", "Wy", "median", "control", "ever", "vs. cost"]
    blocks: list[Block] = [
        Table(headings, rows, f"Active weights of {s.n_weights:,}: means by class, then all"),
        "Every score shrinks with 1 - P(y), so a small median can just mean a confident model. "
        "The control is the median with that factor divided out; 'vs. cost' "
        "is Spearman's correlation between the count and the prediction's cost.",
    ]
    classes = [
        Series(n, s.thresholds, y, "marked") for n, y in zip(headings[1:4], means, strict=True)
    ]
    totals = [
        Series("as scored", s.thresholds, medians, "marked"),
        Series("over 1 - P(y)", s.thresholds, relative, "control"),
    ]
    plots = [
        Plot("Mean by class", "threshold", "active weights", classes, log="xy"),
        Plot("Median over the predictions", "threshold", "active weights", totals, log="x"),
    ]
    return View(
        "Sparsity: how many patterns does a prediction use?", [*blocks, *sampling(s.sample)], plots
    )


def offsets_view(o: Offsets) -> View:
    columns = o.gradient_mean, o.gradient_median, o.effect_mean, o.effect_median, o.sign_changes
    lags, greedy = np.arange(len(o.kl)), np.array(o.greedy, int) - 1
    rows = [[lag, lag + 1, *(number(c[lag]) for c in columns)] for lag in some_lags(len(lags))]
    headings = ["lag", "offset", "gradient", "median", "erasure", "median", "signs changed"]
    if not o.greedy:  # offsets are for comparing with skip-grams
        headings, rows = ["lag", *headings[2:]], [[row[0], *row[2:]] for row in rows]
    blocks: list[Block] = [
        Table(headings, rows, "Mean and median |attribution|, in nats"),
        f"The greedy offsets {', '.join(map(str, o.greedy))} hold {percent(o.gradient_share)} of "
        f"the gradient and {percent(o.effect_share)} of the erasure effects; on a flat profile "
        f"they would hold {percent(o.flat_share)}.",
        *agreement("Their gradients and the greedy order", o.gradient_order),
        *agreement("Their effects and the greedy order", o.effect_order),
        "An effect that lasts shows that a disturbance persists, not that the symbol predicts "
        "much.",
    ]
    if not o.greedy:
        del blocks[1]
    if not o.effect_mean.any():
        blocks = ["No symbol has any effect on the predictions."]
    plots = [
        Plot(
            title,
            "lag",
            "nats",
            [
                Series("mean", lags, mean),
                Series("median", lags, median, "control"),
                Series("greedy offsets", greedy, mean[greedy], "points"),
            ][: 2 + bool(o.greedy)],
        )
        for title, mean, median in [("By gradient", *columns[:2]), ("By erasure", *columns[2:4])]
    ]
    return View("Offsets: which ones carry the signal?", [*blocks, *sampling(o.sample)], plots)


def neurons_view(n: Neurons) -> View:
    moving = n.ranking[~np.isin(n.ranking, n.constant)]
    best = [
        [f"h{j}", number(n.readout_knockout[j]), number(n.dynamics_knockout[j])] for j in moving[:5]
    ]
    curves, has_gap = (n.keep_top, n.keep_top_mean, n.keep_random), bool(n.gap_closed[0] == 0)
    rows = [
        [k, *(number(curve[i]) for curve in curves), *[percent(n.gap_closed[i])] * has_gap]
        for i, k in enumerate(n.k)
        if k in (0, 1, 5, 15, 20, 30, n.k[-1])
    ]
    names = "top k", "top k + means", "random k"
    blocks: list[Block] = [
        Table(["<neuron", "extra bpc, out of the readout", "bpc, out of the dynamics"], best),
        Table(
            ["k", *names, *["gap closed"] * has_gap], rows, "bpc when the readout keeps k neurons"
        ),
        f"The whole model costs {number(n.bpc)} bpc. With '+ means' the dropped neurons give their "
        "mean states over these predictions.",
        "The gap is measured from k = 0, the bias alone."
        if has_gap
        else "It does not clearly beat its bias alone here, so there is no gap to close.",
    ]
    if len(moving):
        median = np.median(n.dynamics_knockout[moving])
        blocks.append(
            f"With the median neuron held at 0 it costs {number(median)}: a neuron that the "
            "readout can spare may still be needed by the dynamics."
        )
    else:
        del blocks[:-1]
    if len(n.constant):
        blocks.append(
            f"{len(n.constant)} of the {len(n.ranking)} neurons are constant here. They count as "
            "part of the bias."
        )
    kept = [Series(name, n.k, curve, "marked") for name, curve in zip(names, curves, strict=True)]
    both = Series("", n.readout_knockout, n.dynamics_knockout, "points")
    spread = Series("", np.arange(len(n.effective_neurons)), n.effective_neurons)
    plots = [
        Plot("Keeping k neurons in the readout", "k", "bpc", kept),
        Plot("Knockouts", "extra bpc, out of the readout", "bpc, out of the dynamics", [both]),
        Plot("Concentration of the gradient", "lag", "effective neurons", [spread]),
    ]
    return View("Neurons: which ones carry the signal?", [*blocks, *sampling(n.sample)], plots)


def saturation_view(s: Saturation) -> View:
    counts = np.arange(len(s.settled))
    below = zip(s.gates_below, s.gate_levels, strict=True)
    pairs = [
        [f"h{a}, h{b}", number(s.jaccard[i]), number(s.independent_jaccard[i])]
        for i, (a, b) in enumerate(s.pairs[:5])
    ]
    title, constants = (
        "Saturation: settled and active neurons",
        _constants(s.constant, len(s.flips)),
    )
    if len(s.constant) == len(s.flips):
        return View(
            title,
            constants,
            [Plot("Mean gates", "neuron", "gate", [Series("", s.constant, s.mean_gate, "bars")])],
        )
    blocks: list[Block] = [
        *constants,
        f"The mean gate is {number(np.delete(s.mean_gate, s.constant).mean())}: "
        f"{', '.join(f'{percent(share)} are below {level}' for share, level in below)}. "
        f"{percent(s.saturated)} of the states have |h| >= 0.999. At a position "
        f"{np.average(counts, weights=s.settled):.1f} of {counts[-1]} neurons are settled (gate "
        f"below {s.epsilon:g}), and the others active.",
        f"{s.flip_rate.sum():.3g} neurons flip in a step"
        + (f", and a sign lasts {number(s.mean_dwell)} steps." if s.dwells.any() else "."),
    ]
    if pairs:
        blocks += [
            f"The Jaccard index of flipping together is above 0.5 for "
            f"{counted(s.pairs_above_half, 'pair')}.",
            Table(["<pair", "Jaccard", "if independent"], pairs),
            "Neurons that flip often overlap by chance; only an excess over that is a link.",
        ]
    steps = np.arange(1, 31)
    dwells = [
        Series("measured", steps, s.dwells[steps], "marked"),
        Series("random flips", steps, s.independent_dwells[steps], "control"),
    ]
    plots = [
        Plot("Settled neurons", "neurons", "positions", [Series("", counts, s.settled, "bars")]),
        Plot("Dwell times", "steps between flips", "count", dwells, log="y"),
    ]
    return View(title, blocks, plots)


def factor_map_view(f: FactorMap) -> View:
    def commonest(pairs: Indices) -> str:
        distinct, counts = np.unique(np.delete(pairs, f.constant, 0), axis=0, return_counts=True)
        return ", ".join(
            "({}, {}) x{}".format(*distinct[i], counts[i]) for i in strongest(counts, 3)
        )

    fits = {"in sample": f.in_sample, "left out": f.left_out}
    rows = [[n, number(t.mean_r2), number(t.bpc), commonest(t.pairs)] for n, t in fits.items()]
    rows.append(["control: shuffled states", number(f.shuffled_states_r2), "", ""])
    rows.append(["control: shuffled weights", number(f.shuffled_weights_r2), "", ""])
    features = [[name, *map(number, costs)] for name, costs in f.features.items()]
    traced = zip(f.traced_lags, f.share_at_own_lag, f.share_elsewhere, strict=True)
    blocks: list[Block] = [
        *_constants(f.constant, len(f.in_sample.r2)),
        Table(["<fit", "mean R2", "bpc", "<commonest pairs of lags"], rows),
        Table(["<key", "bpc in sample", "left out"], features),
        Table(
            ["lag", "their share there", "at other lags"],
            [[lag, percent(own), percent(other)] for lag, own, other in traced],
            "Gradient held by the neurons whose pair has that lag",
        ),
        f"The network itself costs {number(f.network_bpc)} bpc. Tables with many keys fit noise, "
        "so trust the left-out figures. The trace confirms the map only where a lag's own share "
        "exceeds the other.",
    ]
    if len(f.constant) == len(f.in_sample.r2):
        del blocks[1:]
    order = np.argsort(-f.in_sample.r2)
    ranks = np.arange(len(order))
    curves = [Series(name, ranks, fit.r2[order], "points") for name, fit in fits.items()]
    curves.append(Series("shuffled states", ranks[[0, -1]], [f.shuffled_states_r2] * 2, "control"))
    plot = Plot("Fit of each neuron", "neuron, by rank", "R2", curves)
    blocks += sampling(f.sample)
    return View("Factor map: is a neuron a function of two symbols?", blocks, [plot])


def backbone_view(b: Backbone) -> View:
    hidden = len(b.first_neuron)
    moving = hidden - len(b.constant)

    def neurons(counts: Indices) -> list[str]:
        return [f"h{j} {percent(counts[j] / counts.sum())}" for j in strongest(counts, 5)]

    def edges(counts: Indices) -> list[str]:
        found = (divmod(index, hidden) for index in strongest(counts.ravel(), 5))
        return [f"h{j} -> h{i} {percent(counts[i, j] / counts.sum())}" for i, j in found]

    columns = (
        neurons(b.chain_neurons),
        edges(b.chain_edges),
        neurons(b.tree_neurons),
        edges(b.tree_edges),
    )
    headings = [f"<{b.method} chains: neurons", "<edges", "<flip trees: neurons", "<edges"]
    blocks: list[Block] = [
        *_constants(b.constant, hidden),
        Table(headings, list(itertools.zip_longest(*columns, fillvalue="")), "Share of all uses"),
        f"With even use a neuron would have {percent(1 / max(moving, 1))}.",
        *agreement("The use of an edge and its plain size", b.weight_correlation),
        f"A tree is a summary: its five neurons hold {percent(b.tree_share)} of the flip costs and "
        f"give {number(b.tree_bpc)} bpc alone, and their top three sources are "
        f"{percent(b.source_share)} of their recurrent input. The top source pushes against the "
        f"neuron's sign in {percent(b.opposed_share)} of cases.",
    ]
    if not moving:
        del blocks[1:]
    ranks = np.arange(1, hidden + 1)
    curves = [
        Series(name, ranks, np.cumsum(np.sort(counts)[::-1]) / max(counts.sum(), 1))
        for name, counts in [("chains", b.chain_neurons), ("flip trees", b.tree_neurons)]
    ]
    curves.append(Series("even use", ranks, np.minimum(ranks / max(moving, 1), 1), "control"))
    plot = Plot("Concentration of use", "busiest neurons", "share of uses", curves)
    blocks += sampling(b.sample)
    return View(f"Routing backbone of {b.n:,} predictions", blocks, [plot])


def alignment_view(a: Alignment) -> View:
    rows = [
        ["weighted by the network", percent(a.aligned), percent(a.left_out)],
        ["control: no model", percent(a.base_rate), percent(a.left_out_base_rate)],
        ["control: shuffled effects", percent(a.shuffled), ""],
    ]
    blocks: list[Block] = [
        Table(["<", "in sample", "pair left out"], rows, "Share on pairs with PMI above 0.5"),
        "Only an excess over the controls says anything about the network.",
        *agreement("Effect and PMI", a.correlation),
    ]
    if np.isnan(a.aligned):
        blocks = ["No symbol has any effect on the predictions."]
    offsets = np.arange(1, len(a.by_offset) + 1)
    curves = [
        Series("network", offsets, a.by_offset, "marked"),
        Series("no model", offsets, a.base_by_offset, "control"),
    ]
    plot = Plot("Alignment by offset", "offset", "share aligned", curves)
    blocks += sampling(a.sample)
    return View("PMI alignment: does the network use informative bytes?", blocks, [plot])


def redux_view(r: Redux) -> View:
    kind = "retrained, so a different model" if r.refit else "weights unchanged"
    rows = [
        ["the whole model", f"{r.full_n_weights:,}", number(r.full_bpc)],
        ["this redux", f"{r.n_weights:,}", number(r.bpc)],
        ["control: the largest weights", f"{r.n_weights:,}", number(r.magnitude_bpc)],
        ["control: random weights", f"{r.n_weights:,}", number(r.random_bpc)],
    ]
    change = "loses" if r.lost > 0 else "gains"
    outcome = f"{change} {abs(r.lost):.3g} bpc" if r.lost else "loses nothing"
    lines = [f"It keeps {r.n_weights:,} of {r.full_n_weights:,} weights, and {outcome}."]
    if r.tolerance is not None:
        lines.append(f"It is the smallest found that loses at most {r.tolerance:g} bpc.")
    if r.astray:
        lines.append(
            "The search went astray: on a stretch of the text it leaves the model's trajectory. "
            "Try a larger budget or another seed."
        )
    blocks: list[Block] = [
        *lines,
        Table(["<", "weights", "bpc in sample"], rows),
        f"Of {r.input_patterns:,} input patterns in use, {r.skipgram_matches:,} act most strongly "
        f"where a greedy skip-gram reads the same byte; chance gives {r.skipgram_chance:,.0f}.",
    ]
    if not r.input_patterns:
        del blocks[-1]
    if r.sample is not None:
        blocks.append(
            f"Weights were scored on {r.sample.n:,} positions, in even stretches; each bpc is that "
            f"of all {r.sample.total:,}."
        )
    curves = [
        Series(r.method, r.curve_n_weights, r.curve_bpc, "marked"),
        Series("whole model", r.curve_n_weights[[0, -1]], [r.full_bpc] * 2, "control"),
    ]
    plot = Plot("Cost against size", "weights kept", "bpc in sample", curves, log="y")
    return View(f"Redux by {r.method} ({kind})", blocks, [plot])
