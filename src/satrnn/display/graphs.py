"""Chains, circuits and state machines, drawn with Matplotlib."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from satrnn._util.arrays import F64
from satrnn.display.lettering import MOST_SYMBOLS, drawable, symbol_labels
from satrnn.display.view import Diagram, Paths, shade


def draw_paths(axes: Axes, paths: Paths) -> None:
    """Time runs to the right, over the text."""
    heaviest = max((abs(link[-1]) for link in paths.links), default=0) or 1
    lines = LineCollection(
        [[(x0, y0), (x1, y1)] for x0, y0, x1, y1, _ in paths.links],
        colors=[shade(np.sign(link[-1])) for link in paths.links],
        linewidths=[0.4 + 3.6 * abs(link[-1]) / heaviest for link in paths.links],
        alpha=0.85,
        capstyle="round",
    )
    axes.add_collection(lines)
    x, y, is_on = np.reshape(paths.events, (-1, 3)).T
    axes.scatter(x, y, 22, np.where(is_on, "black", "white"), edgecolors="black", zorder=3)
    end = len(paths.symbols)
    marked = range(0, end, -(-end // MOST_SYMBOLS))
    labels = symbol_labels([*(paths.symbols[column] for column in marked), paths.output])
    axes.set_xticks([*marked, end], **labels)
    axes.get_xticklabels()[-1].set(fontweight="bold", horizontalalignment="left")
    axes.set_yticks(range(len(paths.neurons)), [f"h{j}" for j in paths.neurons])
    axes.set(xlim=(-0.6, end + 0.6), ylim=(-1, len(paths.neurons) - 0.5))
    axes.set_xlabel(f"{paths.KEY} {paths.note}".strip(), fontsize=8, color="#555")
    axes.grid(axis="y", linewidth=0.3)
    axes.tick_params(length=0)
    axes.spines["left"].set_visible(False)


def draw_diagram(axes: Axes, diagram: Diagram) -> None:
    """The nodes stand in a circle, the first at the left with an arrow into it."""
    turns = np.pi - 2 * np.pi * np.arange(len(diagram.nodes)) / len(diagram.nodes)
    places = np.column_stack([np.cos(turns), np.sin(turns)])
    arrow = {"arrowstyle": "-|>", "color": "#666", "linewidth": 0.8, "shrinkA": 12, "shrinkB": 12}
    plain = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.5}
    words: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 7, "bbox": plain}

    def write(label: str, place: F64, **style: Any) -> None:
        axes.annotate(drawable(label), tuple(place), **words | style)

    def point(tail: F64, head: F64, **style: Any) -> None:
        axes.annotate("", tuple(head), tuple(tail), arrowprops=arrow | style)

    point(places[0] - [0, 0.35], places[0], shrinkA=0)
    write("start", places[0] - [0, 0.41])
    for source, target, label in diagram.edges:
        a, b = places[source], places[target]
        if source == target:
            sideways = 0.42 * np.array([-a[1], a[0]])
            loop = [a, 1.42 * a + sideways, 1.42 * a - sideways, a]
            path = Path(loop, [Path.MOVETO, *[Path.CURVE4] * 3])
            axes.add_patch(PathPatch(path, fill=False, color="#666", linewidth=0.8))
            point(1.315 * a, 1.315 * a - 0.08 * sideways, shrinkA=0, shrinkB=0)
            write(label, 1.48 * a)
            continue
        point(a, b, connectionstyle="arc3,rad=0.15")
        bend = (a + b) / 2 + 0.15 * np.array([b[1] - a[1], a[0] - b[0]])
        # A third of the way along the curve, where few others cross.
        write(label, (4 * a + 4 * bend + b) / 9)
    ring = {"boxstyle": "circle", "facecolor": "white", "edgecolor": "#0072b2"}
    for place, name in zip(places, diagram.nodes, strict=True):
        write(name, place, fontsize=9, bbox=ring)
    axes.set(xlim=(-1.6, 1.6), ylim=(-1.6, 1.6), aspect="equal")
    axes.set_axis_off()
