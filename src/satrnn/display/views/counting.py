import numpy as np

from satrnn._util.arrays import strongest
from satrnn._util.spelling import quote, spell
from satrnn.counting._ngram import Counts
from satrnn.counting._pmi import Pmi
from satrnn.counting._synergy import Synergy
from satrnn.display.view import Plot, Series, Table, View, decimals, number

_BYTES_DRAWN = 48
_SCORES = ("in sample", "online", "held out")


def counts_view(counts: Counts) -> View:
    rows = [
        [
            size,
            offset,
            *(decimals(score, 4) for score in counts.by_level[size]),
            f"{patterns:,}",
        ]
        for size, (offset, patterns) in enumerate(
            zip(("", *counts.offsets), counts.patterns_by_level, strict=True)
        )
    ]
    summary = (
        f"{counts.n_patterns:,} patterns cost {counts.in_sample:.4f} bpc in sample, which is "
        f"memorisation; {counts.online:.3f} online, and {number(counts.heldout)} held out from "
        f"byte {counts.split:,}."
    )
    sizes = np.arange(len(rows))
    curves = [
        Series(n, sizes, y, "marked") for n, y in zip(_SCORES, counts.by_level.T, strict=True)
    ]
    return View(
        "Counts of contiguous contexts" if counts.contiguous else "Counts of skip-gram contexts",
        [summary, Table(["offsets", "added", *_SCORES, "patterns"], rows)],
        [Plot("Cost as the context grows", "offsets used", "bpc", curves)],
    )


def pmi_view(pmi: Pmi) -> View:
    table = np.where(pmi.counts > 0, pmi.table, 0)
    pairs = [divmod(index, 256) for index in strongest((pmi.counts * table).ravel(), 10)]
    rows = [[quote(a), quote(y), pmi.counts[a, y], f"{table[a, y]:.2f}"] for a, y in pairs]
    summary = (
        f"Knowing that byte saves {pmi.in_sample:.3f} bits in sample, {pmi.online:.3f} online and "
        f"{decimals(pmi.heldout, 3)} held out."
    )
    seen = np.flatnonzero(pmi.counts.any(0) | pmi.counts.any(1))
    seen = np.sort(seen[np.argsort(-pmi.counts.sum(0)[seen], kind="stable")[:_BYTES_DRAWN]])
    names = [spell(bytes([byte])) for byte in seen]
    return View(
        f"PMI at offset {pmi.offset}",
        [summary, Table(["<byte", "<target", "count", "PMI"], rows, "The most informative pairs")],
        [
            Plot(
                f"PMI among the {len(seen)} commonest bytes",
                "target",
                "earlier byte",
                image=table[np.ix_(seen, seen)],
                scale="bits",
                rows=names,
                symbols=names,
            )
        ],
    )


def synergy_view(synergy: Synergy) -> View:
    columns = synergy.in_sample, synergy.shuffled, synergy.online, synergy.heldout
    rows = [
        ["{}, {}".format(*synergy.pairs[i]), *(decimals(column[i], 3, "+") for column in columns)]
        for i in np.argsort(-synergy.in_sample)[:10]
    ]
    ranked = np.argsort(-synergy.in_sample)
    names = "in sample", "shuffled text", "online", "held out"
    curves = [
        Series(name, np.arange(len(ranked)), column[ranked], "points")
        for name, column in zip(names, columns, strict=True)
    ]
    return View(
        "Synergy of pairs of offsets, in bits",
        [Table(["<offsets", *names], rows), "Only what exceeds the shuffled text is structure."],
        [Plot("Synergy", "pair, by rank in sample", "bits", curves)],
    )
