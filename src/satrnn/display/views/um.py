import numpy as np

from satrnn._util.spelling import printable
from satrnn.display.view import Block, Plot, Series, Table, View
from satrnn.um._from_model import Export, Inventory, UniversalModel


def inventory_view(inventory: Inventory) -> View:
    rows: list[list[object]] = [
        [name, f"{count:,}", f"{inventory.weights[name]:,}"]
        for name, count in inventory.patterns.items()
    ]
    rows.append(["all", f"{len(inventory):,}", f"{sum(inventory.weights.values()):,}"])
    ranks = np.arange(1, len(inventory.strengths) + 1)
    plot = Plot("Strengths", "rank", "strength", [Series("", ranks, inventory.strengths)], log="x")
    title = f"Patterns whose weight is above {inventory.threshold:g}"
    return View(title, [Table(["<class", "patterns", "weights"], rows)], [plot])


def universal_model_view(um: UniversalModel) -> View:
    inventory = inventory_view(um.inventory())
    title = f"A Universal Model of {len(um.support)} events in {len(um.spaces)} event spaces"
    return View(title, inventory.blocks, inventory.plots)


def export_view(export: Export) -> View:
    blocks: list[Block] = [
        f"{export.n_events:,} events and {export.n_patterns:,} patterns, with "
        f"{'whole' if export.rounded else 'exact'} strengths."
    ]
    costs = export.bpc_exact, export.bpc_written, export.bpc_as_weights
    if costs[0] is not None:
        blocks.append(
            "The model costs {:.4g} bpc. The rounded patterns cost {:.4g} as they stand, and "
            "{:.4g} read back as weights.".format(*costs)
        )
    return View(f"SN files in {printable(export.folder)}", blocks)
