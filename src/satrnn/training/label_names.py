"""Derives a new classifier's labels from its training data."""

import collections
import re
from collections.abc import Iterable, Sequence

import numpy as np

from satrnn._util.arrays import Bytes
from satrnn._util.errors import InputError
from satrnn._util.messages import Parameter
from satrnn._util.spelling import quote
from satrnn.core._sequences import Column, Sequences, assemble
from satrnn.core.encoded import tally
from satrnn.core.labels import is_integer, normalize_label
from satrnn.core.vocabulary import name_of

_MISSING_VALUES = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"}
_MAX_STRAY_SHARE = 0.05


def unify_labels(datasets: Sequence[Bytes | Sequences]) -> list[Bytes | Sequences]:
    """Return `datasets` with each label as a string, and one string for equal labels like 1, 1.0.

    A string cannot be mistaken for an index when the data is encoded.
    """
    values = [value for dataset in datasets for value in _get_label_table(dataset)]
    has_numbers = any(is_integer(value) and not isinstance(value, bool) for value in values)

    def format_label(value: object) -> str:
        return name_of(int(value) if isinstance(value, bool) and has_numbers else value)

    spellings = collections.defaultdict(list)
    for name in map(format_label, values):
        spellings[normalize_label(name)].append(name)
    names = {key: min(group, key=len) for key, group in spellings.items()}
    _reject_ambiguous_labels(names)

    def rename_labels(dataset: Bytes | Sequences) -> Bytes | Sequences:
        old_table = _get_label_table(dataset)
        table = tuple(names[normalize_label(format_label(value))] for value in old_table)
        if not isinstance(dataset, Sequences) or dataset._targets is None or table == old_table:
            return dataset
        targets = Column(dataset._targets.codes, table)
        return assemble(
            dataset._inputs, targets, dataset._starts, dataset._form, dataset._is_explicit
        )

    renamed = list(map(rename_labels, datasets))
    for dataset in renamed:
        if isinstance(dataset, Sequences) and dataset._targets is not None:
            _reject_stray_labels(dataset._targets)
    return renamed


def _get_label_table(dataset: Bytes | Sequences) -> tuple[object, ...]:
    targets = dataset._targets if isinstance(dataset, Sequences) else None
    return () if targets is None else targets.table or ()


def _reject_stray_labels(targets: Column) -> None:
    """Among numbers, a rare other label is more likely a damaged cell than a class."""
    names = targets.table or ()
    counts = tally(targets.codes, len(names)) if names else np.zeros(0)
    is_number = np.array([bool(re.fullmatch(r"-?[0-9.]+", name)) for name in names], bool)
    if is_number.sum() > 1 and 0 < counts[~is_number].sum() < _MAX_STRAY_SHARE * counts.sum():
        raise InputError(
            t"the labels are numbers, except for a few such as "
            t"{quote(names[is_number.argmin()]):.40}: correct those, or list every class in "
            t"{Parameter('labels')}"
        )


def _reject_ambiguous_labels(names: Iterable[str]) -> None:
    first_spellings: dict[str, str] = {}
    for name in sorted(names):
        if name in _MISSING_VALUES:
            raise InputError(
                t"the label {quote(name)} may mark a missing value: remove those sequences, or "
                t"list every class in {Parameter('labels')}"
            )
        if (first := first_spellings.setdefault(name.strip().casefold(), name)) != name:
            raise InputError(
                t"the labels {quote(first):.40} and {quote(name):.40} differ only in letter case "
                t"or spaces: spell them alike if they are one class, or list every class in "
                t"{Parameter('labels')}"
            )
