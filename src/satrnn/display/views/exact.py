import numpy as np

from satrnn._util.arrays import strongest
from satrnn.analysis._quotient import Quotient
from satrnn.display.view import Block, Plot, Series, Table, View, number, percent, some_lags
from satrnn.exact._attribute import ExactAttribution
from satrnn.exact._run import ExactRun


def _warning(result: ExactRun | ExactAttribution) -> list[str]:
    if result.runs_out_at is None:
        return []
    return [
        f"The model is chaotic here: {result.precision} bits run out near position "
        f"{result.runs_out_at}. Raise precision to go further."
    ]


def exact_run_view(run: ExactRun) -> View:
    left = Series("", np.arange(len(run.correct_bits)), run.correct_bits)
    return View(
        f"Forward pass at {run.precision} bits",
        [f"The predictions cost {run.bpc:.15g} bpc.", *_warning(run)],
        [Plot("Accuracy of the states", "position", "correct bits (estimate)", [left])],
    )


def exact_attribution_view(found: ExactAttribution) -> View:
    rows = [[lag, f"{found.alpha[lag]:+.15g}"] for lag in strongest(found.alpha, 6)]
    bars = Series("", np.arange(len(found.alpha)), found.alpha, "bars")
    return View(
        f"Position {found.where} at {found.precision} bits",
        [Table(["lag", "alpha"], rows, "Top lags"), *_warning(found)],
        [Plot("Attribution by lag", "lag", "alpha (nats)", [bars])],
    )


def quotient_view(q: Quotient) -> View:
    columns = q.fraction_bits, q.relative_error, q.rank_correlation
    rows = [
        [lag, percent(q.equal_signs[lag]), percent(q.equal_exponents[lag])]
        + [number(column[lag]) for column in columns]
        for lag in some_lags(len(q.equal_signs))
    ]
    headings = ["lag", "same sign", "same exponent", "fraction bits", "relative error", "Spearman"]
    measured, given = (
        " : ".join(number(part / (ratio[-1] or np.nan)) for part in ratio)
        for ratio in (q.leverage, q.format_ratio)
    )
    blocks: list[Block] = [
        f"The first {q.length:,} {q._data.noun}s cost {q.exact_bpc:.15g} bpc at {q.precision} "
        f"bits; f32 differs by {q.cost:+.2g}.",
        Table(headings, rows, f"The f32 gradient at position {q._data.where(q.t)}"),
        f"Bit leverage (sign : exponent : fraction) is {measured}. The f32 format gives {given} by "
        "itself, for any saturated network.",
    ]
    if not q.leverage[-1]:
        del blocks[-1]
    drift = Series("", np.arange(q.length), q.state_error)
    error = Series("", np.arange(len(q.relative_error)), q.relative_error, "marked")
    plots = [
        Plot("f32 against MPFR", "position", "largest error in h", [drift], log="y"),
        Plot(f"Gradient at position {q.t}", "lag", "relative error", [error], log="y"),
    ]
    return View(q.verdict, blocks, plots)
