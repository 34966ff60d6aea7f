from satrnn._util.arrays import Indices
from satrnn.core._run import Run
from satrnn.core.encoded import Encoded
from satrnn.display.view import Plot, Series, View, each_glyph, percent


def symbols_at(data: Encoded, positions: Indices) -> list[str]:
    return each_glyph(data.vocabulary.symbols(data.inputs[positions]))


def run_view(run: Run) -> View:
    positions, hidden = run.h.shape
    shown = run.h[:2000]
    lines = [f"z, h and gate have {positions:,} rows of {hidden} neurons ({run.backend} back end)."]
    title, read = f"The first {len(shown):,} states", symbols_at(run._data, run.positions[:2000])
    plots = [Plot(title, "row", "neuron", image=shown.T, scale="h", symbols=read)]
    if len(run.bits):
        unit = "per character" if run._data.predicts_next else "each"
        lines.append(
            f"The {len(run.bits):,} predictions cost {run.bpc:.5f} bits {unit}, and the likeliest "
            f"output is right in {percent(run.accuracy)}."
        )
        costs = Series("bits", run.scored, run.bits, "points")
        plots.append(Plot("Surprise", "position", "bits", [costs]))
    return View("Forward pass", lines, plots)
