from collections.abc import Sequence

import numpy as np

from satrnn._util.arrays import F64, strongest
from satrnn._util.spelling import quote
from satrnn.attribution._attribute import Attribution
from satrnn.attribution._sweep import Sweep
from satrnn.core.encoded import Encoded
from satrnn.core.goal import Named, Neuron
from satrnn.core.positions import as_indices
from satrnn.display.view import Block, Heat, Plot, Series, Table, View, by_lag, probability, signed
from satrnn.display.views.forward import symbols_at

_ROWS_DRAWN = 16


def score_name(
    target: Named | Neuron | None, against: Named | None, score: str, data: Encoded
) -> str:
    if isinstance(target, Neuron):
        return f"the pre-activation of h{target.neuron}"
    own = f"next {data.noun}" if data.predicts_next else "label"
    output = own if target is None else quote(target)
    if against is not None:
        return f"ln P({output}) - ln P({quote(against)})"
    return f"logit({output})" if score == "logit" else f"ln P({output})"


def _how(result: Attribution | Sweep, data: Encoded) -> str:
    notes = [f"{score_name(result.target, result.against, result.score, data)} by {result.method}"]
    if result.convention == "paper":
        notes.append("without the entry gate (the paper's convention)")
    if result.baseline == "mean":
        notes.append("against the mean input")
    return ", ".join(notes)


def _top_lags(result: Attribution) -> Table:
    lags = strongest(result.alpha, 6)
    columns: dict[str, Sequence[object]] = {
        "lag": lags,
        "position": [result.t - lag for lag in lags],
        f"<{result._question.data.noun}": [quote(result.context[-1 - lag]) for lag in lags],
        "alpha": [signed(result.alpha[lag]) for lag in lags],
    }
    if result.replacements is not None:
        columns["<replaced by"] = [quote(result.replacements[lag]) for lag in lags]
    if result.standard_error is not None:
        columns["standard error"] = [f"{result.standard_error[lag]:.2g}" for lag in lags]
    if result.residual is not None:
        columns["residual"] = [signed(result.residual[lag]) for lag in lags]
    if result.kl is not None and result.sign_changes is not None:
        columns["KL (bits)"] = [f"{result.kl[lag]:.3g}" for lag in lags]
        columns["signs changed"] = result.sign_changes[lags].tolist()
    return Table(list(columns), list(zip(*columns.values(), strict=True)), "Top lags")


def neuron_heatmap(title: str, values: F64, scale: str, symbols: list[str]) -> list[Plot]:
    """Of values[lag, j], for the neurons that stand out."""
    if not (shown := strongest(np.abs(values).max(0), _ROWS_DRAWN)):
        return []
    rows, image = [f"h{j}" for j in shown], values.T[shown]
    axis = "neuron" if len(shown) == values.shape[1] else f"the {len(shown)} strongest neurons"
    return [Plot(title, "lag", axis, image=image, scale=scale, rows=rows, symbols=symbols)]


def attribution_view(result: Attribution) -> View:
    alpha, context, model = result.alpha, result.context, result._question.model
    data = result._question.data
    blocks: list[Block] = []
    if result.probability is not None and not isinstance(result.target, Neuron):
        chance = probability(result.probability)
        blocks.append(f"P({quote(result.target)}) = {chance} after this context:")
    blocks.append(Heat(context, alpha[::-1], "raises the score", "lowers it"))
    if result.usual is not None and result.remainder is not None:
        source = "the start state" if len(alpha) > data.step(result.t) else "earlier context"
        blocks.append(
            f"The usual score is {result.usual:z.2f}. These {data.noun}s add {alpha.sum():+z.2f} "
            f"and {source} {result.remainder:+z.2f}, which makes "
            f"{result.usual + alpha.sum() + result.remainder:z.2f}."
        )
    bars, symbols = Series("alpha", np.arange(len(alpha)), alpha, "bars"), by_lag(context)
    plots = [Plot("Attribution by lag", "lag", "alpha (nats)", [bars], symbols=symbols)]
    blocks.append(_top_lags(result) if alpha.any() else "Every attribution is zero.")
    parts, role = result.per_neuron, "entry"
    if parts is None:
        parts, role = result.through_neuron, "output"
    if parts is not None and alpha.any():
        entries = [divmod(index, model.hidden) for index in strongest(parts.ravel(), 6)]
        neurons = [
            [model.label(j), lag, quote(context[-1 - lag]), signed(parts[lag, j])]
            for lag, j in entries
        ]
        blocks.append(
            Table(["<neuron", "lag", f"<{data.noun}", "alpha"], neurons, f"Top {role} neurons")
        )
        plots += neuron_heatmap(f"By {role} neuron", parts, "nats", symbols)
    return View(f"Position {result.where}: {_how(result, data)}", blocks, plots)


def sweep_view(result: Sweep) -> View:
    count, depth = result.alpha.shape
    means = result.mean_abs_alpha
    rows = [[lag, f"{means[lag]:.3g}"] for lag in strongest(means, 8)]
    shown = result.alpha[:2000]
    blocks: list[Block] = [
        f"alpha has {count:,} positions and {depth} lags ({result.backend} back end).",
        Table(["lag", "mean |alpha|"], rows, "The strongest lags")
        if rows
        else "Every attribution is zero.",
    ]
    plots = [
        Plot("Mean attribution", "lag", "mean |alpha|", [Series("", np.arange(depth), means)]),
        Plot(
            f"The first {len(shown):,} rows",
            "row",
            "lag",
            image=shown.T,
            scale="alpha (nats)",
            symbols=symbols_at(result._data, as_indices(result._chosen[:2000])),
        ),
    ]
    return View(f"Sweep of {_how(result, result._data)}", blocks, plots)
