"""`Sequences`: many inputs that each start afresh, and what should be predicted on them."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, overload

import numpy as np

from satrnn._util import checks
from satrnn._util.arrays import Codes, Indices
from satrnn._util.errors import InputError, InputTypeError, PositionError
from satrnn._util.messages import Parameter
from satrnn._util.spelling import raw_bytes
from satrnn.core.tables import ColumnKey, read_table
from satrnn.core.text import read_text
from satrnn.core.tokenization import STANDARD_MARKER, normalize_texts, split_characters
from satrnn.core.vocabulary import MAX_SYMBOLS, Vocab, Vocabulary, byte_names, name_of, parse_vocab

Item = str | bytes | Sequence[str] | Sequence[int]

_UNSCORED = (-1, -100)  # as an index; the second is PyTorch's ignore_index


@dataclasses.dataclass(frozen=True)
class Column:
    """A value at each position: table[codes[t]], or the code itself if there is no table."""

    codes: Codes
    table: tuple[Any, ...] | None

    @classmethod
    def of_text(cls, text: str) -> Column:
        points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<i4")
        present = np.bincount(points) > 0
        ranks = np.cumsum(present, dtype=np.int32) - 1
        return cls(ranks[points], tuple(map(chr, np.flatnonzero(present).tolist())))

    @classmethod
    def of_values(cls, values: Iterable[Any]) -> Column:
        """None gets the code -1."""
        numbers: dict[Any, int] = {None: -1}
        codes = [numbers.setdefault(value, len(numbers) - 1) for value in values]
        return cls(np.array(codes, np.int32), tuple(numbers)[1:])

    def at(self, positions: Indices | slice) -> Column:
        return Column(self.codes[positions], self.table)

    def values(self) -> list[Any]:
        codes, table = self.codes.tolist(), self.table
        return codes if table is None else [table[code] for code in codes]


class Sequences:
    """Many inputs, with or without labels, each of which the model reads afresh from `h0`.

    No state, gradient or lag crosses from one into the next. Positions run through all the items
    in order, and `position` finds one. `len`, iteration, indexing and slices work as on a list of
    the items.

    Parameters
    ----------
    items : list of str, bytes or list of str
        The sequences, each of characters, bytes or tokens. Here a `str` is never a path.
    targets : list, optional
        What is predicted. One label for each item is scored at its last step. A list for each
        item is scored at every step, except where it has None. By default each next symbol of an
        item is predicted.
    vocab : bytes, str, list or dict, optional
        A model's `vocab`, so that a `str` or `bytes` item is split into its symbols. By default a
        `str` is split into characters and standard markers, such as ``<EOS>``.

    See Also
    --------
    Sequences.from_indices : Make them from symbol indices.
    Sequences.read : Read them from a file.

    Examples
    --------
    >>> words = satrnn.Sequences(["0110", "10", "111"], ["even", "odd", "odd"])
    >>> words
    <satrnn.Sequences: 3 of them, 9 symbols, with labels>
    >>> words[1], words.position(1)
    ('10', 5)
    """

    _inputs: Column
    _targets: Column | None
    _starts: Indices
    _form: str  # how an item is given back: "str", "bytes" or "list"
    _is_explicit: bool  # the user has said how to split the items, or to keep their padding

    def __init__(
        self,
        items: Iterable[Item],
        targets: Iterable[Any] | None = None,
        *,
        vocab: Vocab | None = None,
    ) -> None:
        listed = _items(items)
        if vocab is not None:
            listed = _items(_split_items(listed, parse_vocab(vocab)))
        if all(isinstance(item, str) for item in listed):
            text, form = "".join(listed), "str"
            if vocab is None and STANDARD_MARKER.search(text):
                listed = list(map(split_characters, listed))
                inputs = Column.of_values(itertools.chain.from_iterable(listed))
            else:
                inputs = Column.of_text(text)
        elif all(isinstance(item, bytes) for item in listed):
            inputs, form = Column.of_text(byte_names(b"".join(listed))), "bytes"
        else:
            listed = [split_characters(item) if isinstance(item, str) else item for item in listed]
            inputs, form = Column.of_values(_tokens(listed)), "list"
        starts = _starts_of(listed)
        labels = _target_column(targets, listed, starts, False)
        self._fill(inputs, labels, starts, form, vocab is not None)

    @classmethod
    def from_indices(
        cls,
        items: Iterable[Any],
        targets: Iterable[Any] | None = None,
        lengths: Iterable[int] | None = None,
        keep_padding: bool = False,
    ) -> Sequences:
        """Make sequences from indices, as a framework holds them.

        Parameters
        ----------
        items : list of array_like of int, or PackedSequence
            The symbol indices of each sequence: an array is [sequence, step].
        targets : list, optional
            Output indices: one for each item, scored at its last step, or a list for each item,
            scored at every step. -1, -100 and None are not scored. By default each next symbol
            is predicted.
        lengths : list of int, optional
            For a batch that is padded at the end: the length of each item without its padding.
        keep_padding : bool, default=False
            Let the model read padding, as it did if it was trained without a mask. By default an
            item that starts or ends with padding is an error when a model is given it.

        Returns
        -------
        Sequences
            Their items are lists of indices.

        Examples
        --------
        >>> words = satrnn.Sequences.from_indices([[0, 1, 1], [1, 0]], [0, 1])
        >>> list(words)
        [[0, 1, 1], [1, 0]]
        >>> list(satrnn.Sequences.from_indices([[2, 1, 1], [1, 0, 0]], lengths=[3, 1]))
        [[2, 1, 1], [1]]
        """
        listed = _items(items)
        if lengths is not None:
            listed, targets = _remove_padding(listed, targets, lengths)
        starts = _starts_of(listed)
        inputs = Column(_whole_numbers("index", [*itertools.chain(*listed)], starts, ()), None)
        labels = _target_column(targets, listed, starts, True)
        return assemble(inputs, labels, starts, "list", bool(keep_padding))

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        vocab: Vocab | None = None,
        text_column: ColumnKey | None = None,
        label_column: ColumnKey | None = None,
    ) -> Sequences:
        """Read a file with a sequence to a line, or a table of sequences and labels.

        A table is a ``.csv`` file, or any file with tabs. It may have a title, a header and
        quotes. Where a file has two readings, the error says which column to name.

        Parameters
        ----------
        path : str or path
            A UTF-8 file. A BOM, CRLF and blank lines make no difference.
        vocab : bytes, str, list or dict, optional
            A model's `vocab`, so that texts are split into its symbols. By default they are split
            into characters and standard markers, such as ``<EOS>``.
        text_column : str or int, optional
            The column of the sequences: its name in the header, or its index from 0. By default
            the one that the header names, or the first.
        label_column : str, int or False, optional
            The column of the labels, given in the same way, or False if there are none.

        Returns
        -------
        Sequences
            One for each line.

        Examples
        --------
        >>> np.savetxt("words.tsv", [["0110", "even"], ["10", "odd"]], "%s", delimiter=chr(9))
        >>> satrnn.Sequences.read("words.tsv")
        <satrnn.Sequences: 2 of them, 6 symbols, with labels>
        """
        content = read_text(path).tobytes()
        return parse_sequences(content, os.fspath(path), vocab, text_column, label_column)

    def _fill(
        self, inputs: Column, targets: Column | None, starts: Indices, form: str, is_explicit: bool
    ) -> None:
        self._is_explicit = is_explicit
        self._inputs, self._targets, self._starts, self._form = inputs, targets, starts, form
        self._cache: dict[object, Any] = {}

    def _span(self, i: int) -> range:
        index = checks.whole("the sequence", i)
        if not -len(self) <= index < len(self):
            raise PositionError(f"there is no sequence {index}: they go from 0 to {len(self) - 1}")
        start, *following = self._starts[index % len(self) :][:2].tolist()
        return range(start, following[0] if following else len(self._inputs.codes))

    def position(self, i: int, step: int = -1) -> int:
        """Find the position at which an item has read one of its symbols.

        Parameters
        ----------
        i : int
            The item. A negative one counts from the end.
        step : int, default=-1
            The symbol within it, from 0. By default its last.

        Returns
        -------
        int
            The position, as calls take it for `t`.

        Examples
        --------
        >>> words = satrnn.Sequences(["one", "two"])
        >>> words.position(1, 0), words.position(1)
        (3, 5)
        """
        span, step = self._span(i), checks.whole("step", step)
        if not -len(span) <= step < len(span):
            raise PositionError(f"sequence {i} has no step {step}: it has 0 to {len(span) - 1}")
        return span[step]

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[Item]:
        return (self[i] for i in range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> Sequences: ...
    def __getitem__(self, index: int | slice) -> Item | Sequences:
        if isinstance(index, slice):
            picked = np.arange(len(self))[index]
            if not len(picked):
                raise InputError(f"{index} selects no sequences")
            kept, starts = pick_sequences(self._starts, len(self._inputs.codes), picked)
            targets = None if self._targets is None else self._targets.at(kept)
            return assemble(self._inputs.at(kept), targets, starts, self._form, self._is_explicit)
        span = self._span(index)
        symbols = self._inputs.at(slice(span.start, span.stop)).values()
        if self._form == "list":
            return symbols
        return raw_bytes("".join(symbols)) if self._form == "bytes" else "".join(symbols)

    def __reduce__(self) -> tuple[Any, ...]:
        return assemble, (self._inputs, self._targets, self._starts, self._form, self._is_explicit)

    def __repr__(self) -> str:
        labelled = "" if self._targets is None else ", with labels"
        return (
            f"<satrnn.Sequences: {len(self):,} of them, {len(self._inputs.codes):,} "
            f"symbols{labelled}>"
        )


def assemble(
    inputs: Column, targets: Column | None, starts: Indices, form: str, is_explicit: bool
) -> Sequences:
    sequences = Sequences.__new__(Sequences)
    sequences._fill(inputs, targets, starts, form, is_explicit)
    return sequences


def pick_sequences(starts: Indices, length: int, picked: Indices) -> tuple[Indices, Indices]:
    """The positions of some sequences, and where each begins among those."""
    lengths = np.diff(starts, append=length)[picked]
    begins = np.cumsum(lengths) - lengths
    return np.arange(lengths.sum()) + np.repeat(starts[picked] - begins, lengths), begins


def place(starts: Indices, t: int) -> str:
    sequence = int(np.searchsorted(starts, t, "right")) - 1
    return f"sequence {sequence}, step {t - starts[sequence]}"


def parse_sequences(
    content: bytes,
    path: str | None,
    vocab: Vocab | None,
    text_column: ColumnKey | None,
    label_column: ColumnKey | None,
) -> Sequences:
    """Implement `Sequences.read`. `path` is None for standard input."""
    texts, labels = read_table(content, path, text_column, label_column)
    vocabulary = None if vocab is None else parse_vocab(vocab)
    if vocabulary is None or not vocabulary.reads_bytes:
        texts = normalize_texts(texts, None if vocabulary is None else vocabulary.names)
    return Sequences(texts, labels, vocab=vocab)


def _split_items(items: list[Any], vocabulary: Vocabulary) -> list[Any]:
    split = raw_bytes if vocabulary.is_bytes else vocabulary.split
    return [split(name_of(item)) if isinstance(item, str | bytes) else item for item in items]


def _remove_padding(rows: list[Any], targets: Any, lengths: Any) -> tuple[list[Any], Any]:
    """Truncate each row, and each list of per-step targets that is padded like it."""
    lengths = [checks.whole("lengths", length, 1) for length in _listed("lengths", lengths)]
    if len(lengths) != len(rows):
        raise InputError(
            t"there are {len(rows):,} sequences but {len(lengths):,} {Parameter('lengths')}; an "
            t"array must be [sequence, step]"
        )
    targets = None if targets is None else _listed("targets", targets)
    for index, (row, length) in enumerate(zip(rows, lengths, strict=True)):
        if length > len(row):
            raise InputError(
                t"{Parameter('lengths')}[{index}] is {length}, but that row has {len(row)} steps"
            )
        target = targets[index] if targets and index < len(targets) else None
        if isinstance(target, list | tuple) and len(target) == len(row):
            targets[index] = target[:length]
    return [row[:length] for row, length in zip(rows, lengths, strict=True)], targets


def _plain(value: Any) -> Any:
    """Any framework's array as a list, and its scalar as Python's."""
    return value.tolist() if hasattr(value, "tolist") else value


def _unpack_sequences(packed: Any) -> list[list[Any]]:
    """Return the rows of PyTorch's PackedSequence, in their order before packing."""
    batch_sizes, values = packed.batch_sizes.tolist(), iter(packed.data.tolist())
    rows: list[list[Any]] = [[] for _ in range(batch_sizes[0])]
    for batch_size in batch_sizes:
        for row in rows[:batch_size]:
            row.append(next(values))
    order = packed.unsorted_indices
    return rows if order is None else [rows[index] for index in order.tolist()]


def convert_to_lists(batch: Any) -> Any:
    """Convert any framework's array, or a PackedSequence, to nested lists."""
    return _unpack_sequences(batch) if hasattr(batch, "batch_sizes") else _plain(batch)


def _listed(role: str, given: Any) -> list[Any]:
    given = convert_to_lists(given)
    if isinstance(given, str | bytes | Mapping | Set) or not isinstance(given, Iterable):
        raise InputTypeError(
            f"{role} must be a list with an entry for each sequence, not {type(given)}"
            + "; Sequences.read takes a file" * isinstance(given, str | os.PathLike)
        )
    return list(map(_plain, given))


def _items(items: Any) -> list[Any]:
    if not (listed := _listed("items", items)):
        raise InputError("there are no sequences; give at least one")
    for index, item in enumerate(listed):
        if not isinstance(item, str | bytes | list | tuple | range):
            raise InputTypeError(f"sequence {index} is {item!r:.40}, not a str, bytes or a list")
        if not item:
            raise InputError(f"sequence {index} is empty; each needs at least one symbol")
    return listed


def _starts_of(items: list[Any]) -> Indices:
    return np.cumsum([0, *map(len, items[:-1])])


def _tokens(items: list[Any]) -> Iterator[str]:
    for index, item in enumerate(items):
        for step, token in enumerate(byte_names(item) if isinstance(item, bytes) else item):
            if not isinstance(token, str | bytes):
                raise InputTypeError(
                    f"sequence {index}, step {step} is {token!r:.40}, and a token is a str; "
                    "Sequences.from_indices takes numbers"
                )
            yield name_of(token)


def _whole_numbers(role: str, values: list[Any], starts: Indices, unscored: Sequence[int]) -> Codes:
    if {*map(type, values)} <= {int, float, bool}:
        numbers = np.array(values)
    else:
        numbers = np.array(
            [v if isinstance(v := _plain(each), int | float) else np.nan for each in values]
        )
    usable = ((numbers >= 0) & (numbers < MAX_SYMBOLS)) | np.isin(numbers, unscored)
    codes = np.where(usable, numbers, 0).astype(np.int32)
    if len(wrong := np.flatnonzero(codes != numbers)):
        raise InputError(
            f"the {role} at {place(starts, int(wrong[0]))} is {values[wrong[0]]!r:.40}, not a "
            f"whole number from 0 to {MAX_SYMBOLS - 1:,}"
        )
    return codes.clip(-1)


def _target_column(
    targets: Any, items: list[Any], starts: Indices, are_indices: bool
) -> Column | None:
    if targets is None:
        return None
    listed, values = _listed("targets", targets), []
    if len(listed) != len(items):
        raise InputError(f"there are {len(items):,} sequences but {len(listed):,} targets")
    for index, (item, target) in enumerate(zip(items, listed, strict=True)):
        if not isinstance(target, list | tuple):
            values += [None] * (len(item) - 1) + [target]
        elif len(target) == len(item):
            values += map(_plain, target)
        else:
            raise InputError(
                f"sequence {index} has {len(item)} symbols but {len(target)} labels; give it one "
                "label, or a list with one for each step"
            )
    # A Boolean does not say which index it means, so it is matched by name.
    if are_indices and not any(isinstance(value, bool) for value in values):
        indices = [-1 if value is None else value for value in values]
        return Column(_whole_numbers("target", indices, starts, _UNSCORED), None)
    for t, value in enumerate(values):
        if value is not None and not (
            isinstance(value, str | bytes | int | float) and value == value
        ):
            raise InputTypeError(
                f"the label at {place(starts, t)} is {value!r:.40}, not a string or a number"
            )
    return Column.of_values(name_of(v) if isinstance(v, bytes) else v for v in values)
