"""From a user's text or sequences to indices, once."""

import dataclasses

import numpy as np

from satrnn._kernels.sequence_batch import encode_bytes
from satrnn._util.arrays import Bytes, Codes, Indices, read_only
from satrnn._util.errors import InputError
from satrnn._util.messages import ByInterface, Message, Parameter
from satrnn._util.spelling import quote, raw_bytes
from satrnn.core._sequences import Column, Sequences, place
from satrnn.core.encoded import Encoded
from satrnn.core.padding import reject_padding
from satrnn.core.task import CLASSIFICATION, NEXT_SYMBOL, AmbiguousTaskError, Task
from satrnn.core.text import Text, blocks, decode, read_text
from satrnn.core.tokenization import STANDARD_MARKER, find_markers
from satrnn.core.vocabulary import ALL_BYTES, Vocabulary, byte_names, name_of

Data = Text | Sequences | Encoded

_STRANGERS_NAMED = 20
_PASS_VOCAB = "pass its vocab to Sequences or Sequences.read"
_ONE_START = read_only(np.zeros(1, np.int64))


def encode(data: Data, vocabulary: Vocabulary, outputs: Vocabulary, task: Task | None) -> Encoded:
    """With `task=None`, raise AmbiguousTaskError unless `data` has only one reading."""
    if isinstance(data, Encoded):
        return data
    if isinstance(data, Sequences):
        # The same object is often asked about position after position.
        key, encoded = data._cache.get(encode, (None, None))
        if key != (vocabulary, outputs, task):
            encoded = _encode_sequences(data, vocabulary, outputs, task)
            data._cache[encode] = (vocabulary, outputs, task), encoded
        return encoded
    text = read_text(data)
    # The -1 at their end lets the same memory serve as the next symbols.
    if vocabulary.is_bytes:
        symbols, unknown = encode_bytes(text, vocabulary.byte_table)
        if unknown:
            raise _strangers(Column(text, ALL_BYTES.names), symbols[:-1], vocabulary, None)  # type: ignore[arg-type]
    else:
        column = _symbols_of(text, vocabulary)
        symbols = np.append(vocabulary.indices(column.table or ())[column.codes], np.int32(-1))
        if (symbols[:-1] < 0).any():
            raise _strangers(column, symbols[:-1], vocabulary, None)
    encoded = Encoded(symbols[:-1], symbols[1:], _ONE_START, vocabulary, outputs, True)
    return _resolve_unlabelled(encoded, task)


def _symbols_of(text: Bytes, vocabulary: Vocabulary) -> Column:
    raw = text.tobytes()
    decoded = byte_names(raw) if vocabulary.reads_bytes else decode(raw, "the text")
    if "\ufeff" not in vocabulary.index:
        decoded = decoded.removeprefix("\ufeff")
    names = vocabulary.split(decoded)
    return Column.of_text(names) if isinstance(names, str) else Column.of_values(names)


def _encode_sequences(
    data: Sequences, vocabulary: Vocabulary, outputs: Vocabulary, task: Task | None
) -> Encoded:
    given, labels, starts = data._inputs, data._targets, data._starts
    if given.table is None:
        inputs = _within("index", given.codes, "symbols", len(vocabulary), starts)
        if not data._is_explicit:
            reject_padding(inputs, starts, vocabulary)
    elif (inputs := vocabulary.indices(given.table)[given.codes]).min() < 0:
        raise _strangers(given, inputs, vocabulary, starts)
    elif not data._is_explicit and data._form != "list":
        _validate_tokenization(data, vocabulary)
    spelled = data._form != "list" and not any(name.isspace() for name in given.table or ())
    unit = "word" if spelled else "sequence"
    following = np.roll(inputs, -1)
    following[starts - 1] = -1
    if labels is None:
        return _resolve_unlabelled(
            Encoded(inputs, following, starts, vocabulary, outputs, True, unit), task
        )
    if task is None and outputs is vocabulary:
        _validate_next_symbol_labels(labels, following, vocabulary)
    targets = _encode_labels(labels, outputs, starts)
    return Encoded(inputs, targets, starts, vocabulary, outputs, False, unit, "no step has a label")


def _validate_tokenization(data: Sequences, vocabulary: Vocabulary) -> None:
    """Items were split without a vocabulary. Splitting them again would move their positions."""
    first_characters = {marker[0] for marker in find_markers(vocabulary.index)}
    if not vocabulary.has_words and first_characters.isdisjoint(data._inputs.table or ()):
        return
    lengths = np.diff(data._starts, append=len(data._inputs.codes)).tolist()
    for index, (item, length) in enumerate(zip(data, lengths, strict=True)):
        if (symbol_count := len(vocabulary.split(name_of(item)))) != length:
            raise InputError(
                f"sequence {index}, {quote(name_of(item)):.60}, was split into {length} symbols, "
                f"but the model's vocabulary splits it into {symbol_count}; {_PASS_VOCAB}, or give "
                "each item as a list of symbols"
            )


def _validate_next_symbol_labels(labels: Column, following: Codes, vocabulary: Vocabulary) -> None:
    """Without a recorded task, outputs are known to be symbols only if the labels say so."""
    targets = labels.codes
    if labels.table is not None:
        targets = np.append(vocabulary.indices(map(name_of, labels.table)), np.int32(-1))[targets]
    is_compared = (labels.codes >= 0) & (following >= 0)
    if not is_compared.any() or (targets != following)[is_compared].any():
        raise AmbiguousTaskError(
            t"the data has labels, and the model's {len(vocabulary):,} outputs could be its "
            t"symbols or as many classes: load it with {Parameter('labels')} or {CLASSIFICATION} "
            t"if it is a classifier, or else with {NEXT_SYMBOL}"
        )


def _encode_labels(labels: Column, outputs: Vocabulary, starts: Indices) -> Codes:
    if labels.table is None:
        return _within("target", labels.codes, "outputs", len(outputs), starts)
    remedy = (
        f"give the labels as strings{outputs.preview()}, or their indices as integers to "
        "Sequences.from_indices"
    )
    indices = outputs.match_values(labels.table, "the label", remedy)
    targets = np.array([*indices, -1], np.int32)[labels.codes]
    if len(unknown := np.flatnonzero((targets < 0) & (labels.codes >= 0))):
        label = quote(name_of(labels.table[labels.codes[unknown[0]]]))
        raise InputError(
            t"the label {label:.60} at {place(starts, int(unknown[0]))} is not among the "
            t"model's {len(outputs)} outputs{outputs.preview()}; {Parameter('labels')} names those"
        )
    return targets


def _within(role: str, codes: Codes, kind: str, size: int, starts: Indices) -> Codes:
    if codes.max() >= size:
        t = int(np.argmax(codes >= size))
        raise InputError(
            f"the {role} at {place(starts, t)} is {codes[t]}, but the model has {kind} 0 to "
            f"{size - 1}"
        )
    return codes


def _resolve_unlabelled(data: Encoded, task: Task | None) -> Encoded:
    """`data.targets` are the next input symbols. Convert them to outputs, or unset them."""
    if data.outputs is data.vocabulary:
        return data
    if task is None:
        raise AmbiguousTaskError(
            t"the data has no labels, and the model's labels{data.outputs.preview()} are also "
            t"symbols: load it with {CLASSIFICATION} if they are classes, or with {NEXT_SYMBOL} "
            t"if it predicts the next symbol"
        )
    reason = "the model's task is 'classification', and the data has no labels"
    if task == "next_symbol":
        targets = data.outputs.indices(data.vocabulary.names)[data.targets]
        targets[data.targets < 0] = -1
        missing = np.flatnonzero((targets < 0) & (data.targets >= 0))
        if not len(missing):
            return dataclasses.replace(data, targets=targets)
        # Leaving out only that symbol would hide its infinite cost.
        t = int(missing[0]) + 1
        reason = (
            "the data has no labels, and its symbol "
            f"{quote(data.vocabulary.names[data.inputs[t]]):.60} "
            f"at {place(data.starts, t) if data.unit else f'position {t}'} is not one of the "
            "model's outputs"
        )
    unscored = np.full_like(data.targets, -1)
    return dataclasses.replace(data, targets=unscored, predicts_next=False, why_unscored=reason)


def _strangers(
    given: Column, inputs: Codes, vocabulary: Vocabulary, starts: Indices | None
) -> InputError:
    assert given.table is not None
    firsts: dict[int, int] = {}
    for start, piece in blocks(inputs):
        at = start + np.flatnonzero(piece < 0)
        codes, rows = np.unique(given.codes[at], return_index=True)
        firsts = dict(zip(codes.tolist(), at[rows].tolist(), strict=True)) | firsts
    first, *others = sorted(firsts, key=firsts.__getitem__)
    named = [f"{quote(given.table[code]):.40}" for code in others[:_STRANGERS_NAMED]]
    named += [f"{len(others) - len(named)} more"] * (len(others) > len(named))
    name, them = given.table[first], "them" if named else "it"
    noun = "symbol"
    remedy: Message = f"remove {them}, or use another model"
    shown = f"{quote(name):.60}"
    if starts is None and vocabulary.is_bytes:
        noun, shown = "byte", f"{shown} (0x{first:02X})"
        if name in "\t\r\n":
            reader = ByInterface("Sequences.read", "--sequences")
            remedy = t"{remedy}; if each line is a sequence, use {reader}"
    elif (
        vocabulary.is_bytes and name[:1] > "\x7f" and raw_bytes(name) != bytes([ord(name[0]) % 256])
    ):
        remedy = f"this model reads bytes, so give the items as bytes, or {_PASS_VOCAB}"
    elif starts is not None and vocabulary.has_words and len(name) == 1:
        remedy = f"this model reads words, so give each item as a list, or {_PASS_VOCAB}"
    elif starts is not None and STANDARD_MARKER.fullmatch(name):
        remedy = f"{remedy}; to read its characters, {_PASS_VOCAB}"
    where = f"position {firsts[first]}" if starts is None else place(starts, firsts[first])
    return InputError(
        t"{noun} {shown} at {where} is not in the model's vocabulary of {len(vocabulary):,} {noun}s"
        t"{', and nor are ' * bool(named)}{', '.join(named)}; {remedy}"
    )
