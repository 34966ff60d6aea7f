import dataclasses

from satrnn.construct._compare import Scoreboard
from satrnn.construct._correlations import Correlations
from satrnn.display.view import Block, Plot, Series, Table, View, number, percent


def scoreboard_view(board: Scoreboard) -> View:
    names = list(board.scores)
    in_sample, heldout, seconds = zip(*map(dataclasses.astuple, board.scores.values()), strict=True)
    rows = [
        [name, f"{in_sample[i]:.4f}", f"{heldout[i]:.3f}", f"{seconds[i]:.2f}"]
        for i, name in enumerate(names)
    ]
    blocks: list[Block] = [
        Table(["<", "bpc in sample", "held out", "seconds"], rows),
        f"Held out: built on the first {board.split:,} bytes, scored on the rest. {board.note}",
    ]
    scores = [
        Series("in sample", in_sample, names, "points"),
        Series("held out", heldout, names, "points"),
    ]
    return View(board.title, blocks, [Plot(board.title, "bpc", "", scores)])


def correlations_view(found: Correlations) -> View:
    names, matches = list(found.matches), found.matches.values()
    rows = [
        [
            name,
            number(m.r),
            percent(m.sign_accuracy),
            number(m.control_r),
            percent(m.control_sign_accuracy),
        ]
        for name, m in found.matches.items()
    ]
    blocks: list[Block] = [
        Table(["<estimate", "r", "signs", "control: r", "signs"], rows),
        "The control is the same network with its weights shuffled. What it matches shows only "
        "that weights drive states, not that they encode the data.",
    ]
    points = [
        Series("trained", [m.r for m in matches], names, "points"),
        Series("shuffled", [m.control_r for m in matches], names, "points"),
    ]
    return View("Estimated against trained weights", blocks, [Plot("Correlation", "r", "", points)])
