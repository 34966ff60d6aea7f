"""`read_sn`: the UM in a folder of SN files."""

from __future__ import annotations

import os
import re

import numpy as np

from satrnn._util import checks
from satrnn._util.errors import FormatError
from satrnn._util.progress import watched
from satrnn.core.task import TASKS
from satrnn.core.vocabulary import parse_labels, parse_vocab
from satrnn.um import sn
from satrnn.um._from_model import UniversalModel, event_names


@watched("reading SN")
def read_sn(folder: str | os.PathLike[str]) -> UniversalModel:
    """Read a network's Universal Model (UM) from SN files, its text format.

    The patterns are taken exactly as they are written. After editing the files by hand, delete the
    checksum line of each.

    Parameters
    ----------
    folder : path
        The folder that holds events.sn and patterns.sn.

    Returns
    -------
    UniversalModel
        The events and patterns, without data.

    See Also
    --------
    from_model : Make one from a network.

    Examples
    --------
    >>> latch = satrnn.Model([[0, 3]], [[2]], [0], [[-1], [1]], [0, 0], vocab=b"ab")
    >>> written = satrnn.um.from_model(latch).write_sn("latch")
    >>> list(satrnn.um.read_sn("latch").patterns(threshold=1))
    [("The input is 'b'.", 'h0+', 6.0), ('h0+', 'h0+', 4.0), ('h0-', 'h0-', 4.0)]
    """
    records = sn.read(folder)
    place = f"the SN files in {os.fspath(folder)!r}"
    supports = dict(records.events)
    vocab, labels = parse_vocab(sn.symbols_in(supports, "input")).listed, None
    outputs = sn.symbols_in(supports, "output")
    task = next((task for task in TASKS if sn.format_task_record(task) in supports), None)
    if (task or {*outputs} != {*sn.symbols_in(supports, "input")}) and outputs:
        labels = parse_labels(outputs).names
    hidden = sum(bool(re.fullmatch(r"h\d+\+", name)) for name in supports)
    checks.whole("the hidden size", hidden, most=checks.MAX_HIDDEN)
    names = event_names(vocab, labels, hidden, first=1)
    starts = [sn.start_name(j) for j in range(hidden) if sn.start_name(0) in supports]
    task_records = [sn.format_task_record(task)] if task else []
    if odd := sorted({*names, *starts, *task_records} ^ set(supports)):
        state = "an unknown" if odd[0] in supports else "no"
        raise FormatError(
            f"{place} are not those of an RNN: they have {state} event {odd[0]!r:.60}"
        )
    if len(supports) < len(records.events):
        raise FormatError(f"{place} list an event twice")
    if not (vocab and hidden):
        raise FormatError(f"{place} lack inputs or neurons; a counted model is for export only")
    number = {name: index for index, name in enumerate(names)}
    for pattern in records.patterns:
        a, b = number.get(pattern[0], -1), number.get(pattern[1], -1)
        from_input, to_output = a < len(vocab), b >= len(vocab) + 2 * hidden
        if not 0 <= a < len(vocab) + 2 * hidden or b < len(vocab) or (from_input and to_output):
            raise FormatError(
                f"{place} have a pattern from {pattern[0]!r:.60} to {pattern[1]!r:.60}; patterns "
                "lead from a listed input or neuron to a neuron, or from a neuron to an output"
            )
    return UniversalModel(
        vocab,
        hidden,
        np.array([number[source] for source, _, _ in records.patterns], np.int64),
        np.array([number[target] for _, target, _ in records.patterns], np.int64),
        np.array([strength for _, _, strength in records.patterns]),
        np.array([supports[name] for name in names]),
        labels,
        np.array([supports[name] for name in starts], np.float32) if starts else None,
        _task=task,
    )
