"""Views as Matplotlib figures. pyplot and its global state are left alone."""

import io
import math

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from satrnn.display.graphs import draw_diagram, draw_paths
from satrnn.display.lettering import MOST_SYMBOLS, drawable, symbol_labels
from satrnn.display.view import Plot, View, shade

_COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000"
_STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "axes.titlepad": 19,
    "font.size": 9,
    "legend.frameon": False,
}


def figure(view: View) -> Figure:
    over_text = any(plot.paths is not None or _has_symbols(plot) for plot in view.plots)
    columns = 1 if over_text else min(len(view.plots), 2)
    rows = math.ceil(len(view.plots) / columns)
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        drawn = Figure(figsize=(2.0 + 2.9 * columns, 3.2 * rows))
        names = max(len(_categories(plot)) for plot in view.plots)
        heights = [_height(plot) for plot in view.plots] if over_text else None
        grid = drawn.add_gridspec(rows, columns, height_ratios=heights)
        if heights:
            drawn.set_layout_engine("constrained", hspace=0.08)
            drawn.set_size_inches(8.5, sum(heights) + 0.9 * rows)
        elif names or any(plot.image is not None for plot in view.plots):
            drawn.set_layout_engine("constrained")
            drawn.set_size_inches(3.6 + 3.0 * columns, max(3.2 * rows, 1 + 0.2 * names))
        else:  # numbers fit fixed margins, and measuring them would cost more than drawing
            left, bottom = 0.75 / drawn.get_figwidth(), 0.5 / drawn.get_figheight()
            drawn.subplots_adjust(left, bottom, 0.98, 1 - 0.95 * bottom, 0.3, 0.48)
        for index, plot in enumerate(view.plots):
            axes = drawn.add_subplot(grid[index])
            title, y_label = (drawable(words) for words in (plot.title, plot.y_label))
            axes.set(title=title, xlabel=plot.x_label, ylabel=y_label)
            if plot.diagram is not None:
                side = 3.5 + 0.25 * len(plot.diagram.nodes)
                drawn.set_size_inches(side, side)
                drawn.subplots_adjust(0, 0, 1, 1 - 0.7 / side)
                draw_diagram(axes, plot.diagram)
            elif plot.paths is not None:
                draw_paths(axes, plot.paths)
            elif plot.image is None:
                _draw_series(axes, plot)
            else:
                _draw_image(drawn, axes, plot)
            if _has_symbols(plot):
                _label_with_symbols(axes, plot)
    return drawn


def _has_symbols(plot: Plot) -> bool:
    return 0 < len(plot.symbols) <= MOST_SYMBOLS


def _height(plot: Plot) -> float:
    """In inches, without the title and the labels."""
    if plot.paths is not None:
        # Long tokens are drawn upright, and would leave a circuit of few neurons no height.
        is_rotated = bool(symbol_labels([*plot.paths.symbols, plot.paths.output])["rotation"])
        return 0.5 + 0.25 * len(plot.paths.neurons) + is_rotated
    return 1.5 if plot.image is None else max(0.13 * len(plot.rows), 2.0)


def _label_with_symbols(axes: Axes, plot: Plot) -> None:
    """Each under its own place, and the numbers above the plot."""
    ends = -0.6, len(plot.symbols) - 0.4
    axes.set_xlim(ends[::-1] if plot.x_label == "lag" else ends)
    axes.set_xticks(range(len(plot.symbols)), **symbol_labels(plot.symbols))
    axes.tick_params(axis="x", length=0)
    if plot.x_label in ("lag", "row"):
        axes.set_xlabel(f"the symbol at each {plot.x_label}")
        numbers = axes.secondary_xaxis("top")
        locator = MaxNLocator(10, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
        numbers.xaxis.set_major_locator(locator)
        numbers.tick_params(labelsize=7, length=2, pad=1, colors="#666")
        numbers.spines["top"].set_visible(False)
        if legend := axes.get_legend():
            legend.set(loc="upper left", bbox_to_anchor=(0, 1))


def svg(view: View) -> bytes:
    buffer = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "satrnn"}):
        figure(view).savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()


def _categories(plot: Plot) -> list[str]:
    """The names along the y axis, if it has names instead of numbers."""
    values = np.asarray(plot.series[0].y if plot.series else [])
    return values.tolist() if values.dtype.kind == "U" else []


def _draw_series(axes: Axes, plot: Plot) -> None:
    for index, series in enumerate(plot.series):
        x, y = np.asarray(series.x), np.asarray(series.y)
        colour = _COLOURS[index % len(_COLOURS)]
        if series.kind == "bars":
            axes.bar(x, y, color=colour, label=series.label)
        else:
            style = {
                "line": "-",
                "control": "--",
                "points": ".",
                "marked": ".-",
                "dots": "o",
                "crosses": "x",
            }[series.kind]
            axes.plot(x, y, style, color=colour, label=series.label, linewidth=1.3)
    if plot.has_zero_line:
        axes.axhline(0, color="#999", linewidth=0.6, zorder=0)
    if _categories(plot):
        axes.invert_yaxis()
        axes.grid(axis="y", linewidth=0.3)
    if all(np.asarray(series.x).dtype.kind == "i" for series in plot.series):
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    if "x" in plot.log and any(np.any(np.asarray(s.x) > 0) for s in plot.series):
        axes.set_xscale("log", nonpositive="mask")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_locator(NullLocator())
    if "y" in plot.log and any(np.any(np.asarray(s.y) > 0) for s in plot.series):
        axes.set_yscale("log", nonpositive="mask")
        axes.yaxis.set_major_formatter("{x:g}")
        low, high = axes.get_ylim()
        axes.yaxis.set_minor_locator(NullLocator())
        if high < 20 * low:  # too few powers of ten to read the scale from
            axes.yaxis.set_major_locator(MaxNLocator(5))
    if len(plot.series) > 1:  # above the axes, where it can hide no data
        spacing = {"handlelength": 1.3, "handletextpad": 0.4, "columnspacing": 0.9, "borderpad": 0}
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 0.99), ncols=4, fontsize=8, **spacing)


def _draw_image(drawn: Figure, axes: Axes, plot: Plot) -> None:
    image = np.asarray(plot.image, float)
    top = float(np.abs(image).max()) or 1.0  # the shades' square root keeps small entries visible
    low = -1 if (image < 0).any() else 0
    shades = [shade(share) for share in np.linspace(low, 1, 65)]
    shown = axes.imshow(
        image,
        cmap=LinearSegmentedColormap.from_list("satrnn", shades, 255),
        vmin=low * top,
        vmax=top,
        aspect="auto",
        origin="upper" if plot.rows else "lower",
        interpolation="nearest" if plot.rows or _has_symbols(plot) else None,
    )
    if plot.rows:
        axes.set_yticks(range(len(plot.rows)), list(map(drawable, plot.rows)), fontsize=8)
        axes.xaxis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1))
    drawn.colorbar(shown, label=plot.scale)
