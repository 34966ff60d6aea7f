"""Gives model files of versions 1 and 2 what version 3 records. See docs/formats.md."""

import re
from typing import Any

from satrnn.core._model import Model
from satrnn.core._sequences import Column, Sequences, assemble
from satrnn.core.task import AmbiguousTaskError
from satrnn.core.vocabulary import parse_labels, parse_vocab


def migrate_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return Model's arguments, with a task if the file carries its data."""
    if (data := arguments.get("data")) is None:
        return arguments
    labels = arguments.get("labels")
    if isinstance(data, Sequences):
        outputs = parse_vocab(arguments["vocab"]) if labels is None else parse_labels(labels)
        arguments = arguments | {"data": _name_targets(data, outputs.names)}
    if labels is None:
        return arguments | {"task": "next_symbol"}
    try:
        return arguments | {"task": Model(**arguments).task}
    except AmbiguousTaskError:  # its labels cannot score its data as next symbols
        return arguments | {"task": "classification"}


def _name_targets(data: Sequences, names: tuple[str, ...]) -> Sequences:
    """In version 2, a number or Boolean was a name if any name was one, and otherwise an index."""
    if data._targets is None or data._targets.table is None:
        return data
    numerals = {{"False": "0", "True": "1"}.get(name, name): name for name in names}
    by_value = {float(n): name for n, name in numerals.items() if re.fullmatch(r"-?\d+(\.\d+)?", n)}
    by_number: dict[Any, str] = by_value or dict(enumerate(names))
    table = tuple(
        str(value) if str(value) in names else by_number.get(value, value)
        for value in data._targets.table
    )
    targets = Column(data._targets.codes, table)
    return assemble(data._inputs, targets, data._starts, data._form, is_explicit=True)
