"""The symbols that a model reads and the outputs that it gives, by name and by index.

Inside, every symbol is named by a str. A byte from 0x80 on is named by its surrogate escape, so
that a byte and a character are the same symbol exactly where they are ASCII.
"""

import dataclasses
import functools
import itertools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from satrnn._util.arrays import Codes
from satrnn._util.errors import InputError, InputTypeError, LimitError
from satrnn._util.messages import ByInterface, Message, Parameter
from satrnn._util.spelling import Symbols, quote, raw_bytes
from satrnn.core.labels import index_by_value, is_integer, normalize_label, resolve_integers
from satrnn.core.tokenization import Tokenizer, build_tokenizer, is_word_vocabulary

MAX_SYMBOLS = 65_536

Symbol = bytes | str
Vocab = bytes | str | Iterable[bytes | str | int]
Labels = Iterable[object]


def name_of(symbol: object) -> str:
    return symbol.decode("utf-8", "surrogateescape") if isinstance(symbol, bytes) else str(symbol)


def byte_names(raw: bytes) -> str:
    """The names of some bytes, a character each."""
    return raw.decode("ascii", "surrogateescape")


def _is_byte(name: str) -> bool:
    return len(name) == 1 and (name < "\x80" or "\udc80" <= name <= "\udcff")


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    names: tuple[str, ...]
    is_bytes: bool

    def __len__(self) -> int:
        return len(self.names)

    @functools.cached_property
    def index(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @functools.cached_property
    def listed(self) -> Symbols:
        """As users see it: bytes, or a tuple of strings."""
        return raw_bytes("".join(self.names)) if self.is_bytes else self.names

    @functools.cached_property
    def byte_table(self) -> Codes:
        """[byte]: its index, or -1."""
        return self.indices(byte_names(bytes(range(256))))

    @functools.cached_property
    def by_name(self) -> Codes:
        """The indices in an order that does not depend on how a model lists its symbols."""
        return self.indices(sorted(self.names))

    @functools.cached_property
    def has_words(self) -> bool:
        return is_word_vocabulary(self.index)

    @functools.cached_property
    def reads_bytes(self) -> bool:
        """Whether a text is taken byte by byte, although there may be markers too."""
        return self.is_bytes or any(name >= "\x80" and _is_byte(name) for name in self.names)

    @functools.cached_property
    def by_value(self) -> dict[float, int]:
        return index_by_value(self.names)

    @functools.cached_property
    def _by_normalized_name(self) -> dict[str, int]:
        return {normalize_label(name): index for index, name in enumerate(self.names)}

    def indices(self, names: Iterable[str]) -> Codes:
        """-1 for those that it lacks."""
        return np.array([self.index.get(name, -1) for name in names], np.int32)

    def symbol(self, index: int) -> Symbol:
        listed = self.listed
        return listed[index : index + 1] if isinstance(listed, bytes) else listed[index]

    def symbols(self, indices: Codes) -> Symbols:
        if isinstance(self.listed, bytes):
            return np.frombuffer(self.listed, np.uint8)[indices].tobytes()
        return tuple(self.names[index] for index in indices.tolist())

    def match_values(self, values: Sequence[Any], subject: Message, remedy: Message) -> list[int]:
        """Return the index of each name or integer, or -1. See `resolve_integers`."""
        integers = list(filter(is_integer, values))
        resolved = iter(
            integers and resolve_integers(integers, self.names, self.by_value, subject, remedy)
        )
        return [next(resolved) if is_integer(v) else self._match_name(name_of(v)) for v in values]

    def _match_name(self, name: str) -> int:
        if name in self.index:
            return self.index[name]
        return self._by_normalized_name.get(normalize_label(name), -1)

    def find(self, role: str, symbol: object) -> int:
        """The index of an argument that must be one of these."""
        numbered = isinstance(symbol, int | np.integer | np.bool_) and (
            not self.is_bytes or len(self.by_value) == len(self)
        )
        if not (isinstance(symbol, bytes | str) or numbered):
            raise InputTypeError(f"{role} must be a symbol, such as 'a', not {symbol!r:.60}")
        subject = t"{Parameter(role)}" if role.isidentifier() else role
        if (index := self.match_values([symbol], subject, "give the name as a string")[0]) >= 0:
            return index
        shown = quote(name_of(symbol))
        if role == "target" and re.fullmatch(r"h\d+", name_of(symbol)):
            example = ByInterface("Neuron(8)", "--neuron 8")
            raise InputError(t"{shown} is no output; for a neuron, write {example}")
        is_output = role in ("target", "against")
        if self.is_bytes and (size := len(raw_bytes(name_of(symbol)))) != 1:
            advice = t"; for a set, {ByInterface(f'write set({shown:.30})', f'repeat --{role}')}"
            raise InputError(
                t"{subject} must be one byte, but {shown:.60} has {size}"
                t"{advice if is_output and size > 1 else ''}"
            )
        among = "among the model's outputs" if is_output else "in the model's vocabulary"
        raise InputError(t"{subject} {shown:.60} is not {among}{self.preview()}")

    def find_all(self, role: str, given: object) -> tuple[int, ...]:
        """The indices of one of these, or of a set of them."""
        given = given.tolist() if hasattr(given, "tolist") else given
        if isinstance(given, bytes | str) or not isinstance(given, Collection):
            return (self.find(role, given),)
        if not len(given):
            raise InputError(f"{role} is an empty set; name at least one")
        return tuple(sorted({self.find(role, symbol) for symbol in given}))

    def preview(self) -> str:
        """For an error: the names, if they are few."""
        return f" ({', '.join(map(quote, self.names)):.200})" if len(self) <= 12 else ""

    def split(self, text: str) -> Sequence[str]:
        """A text as these symbols' names: bytes, words, or characters and markers like <EOS>."""
        if self.reads_bytes:
            text = byte_names(raw_bytes(text))
        return self._tokenize(text)

    @functools.cached_property
    def _tokenize(self) -> Tokenizer:
        return build_tokenizer(self.index)


ALL_BYTES = Vocabulary(tuple(byte_names(bytes(range(256)))), True)


def _in_order(role: str, given: Any) -> list[Any]:
    """From a list, or from a mapping between the entries and their indices, either way round."""
    given = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(given, Mapping):
        indices = {str(index) for index in range(len(given))}
        if {*map(str, given.values())} == indices and not all(
            isinstance(value, str) for value in given.values()
        ):
            return sorted(given, key=lambda entry: int(given[entry]))
        if {*map(str, given)} == indices:
            return [given[key] for key in sorted(given, key=int)]
        raise InputError(f"a mapping as {role} must give each entry an index, counting from 0")
    if not isinstance(given, Iterable) or isinstance(given, set | frozenset):
        raise InputTypeError(f"{role} must list its entries in index order; got {type(given)}")
    if isinstance(given, bytes | bytearray):
        return list(byte_names(bytes(given)))
    return list(itertools.islice(given, MAX_SYMBOLS + 1))


def _distinct(role: str, names: list[str], is_bytes: bool) -> Vocabulary:
    if len(names) > MAX_SYMBOLS:
        raise LimitError(f"{role} has more than the limit of {MAX_SYMBOLS:,} entries")
    vocabulary = Vocabulary(tuple(names), is_bytes)
    if len(vocabulary.index) < len(names):
        twice = next(name for at, name in enumerate(names) if vocabulary.index[name] != at)
        raise InputError(f"{role} lists {quote(twice):.60} twice; each may have one index")
    return vocabulary


def parse_vocab(vocab: Vocab | Vocabulary) -> Vocabulary:
    """Entries are strings, bytes or byte values. Numbers that go past 255 name themselves."""
    if isinstance(vocab, Vocabulary):
        return vocab
    entries = _in_order("vocab", vocab)
    for index, entry in enumerate(entries):
        if not (
            isinstance(entry, bytes | str) or (isinstance(entry, int | np.integer) and entry >= 0)
        ):
            raise InputError(f"vocabulary entry {index}, {entry!r:.40}, is not a string or a byte")
    if all(isinstance(entry, bytes | str) or entry < 256 for entry in entries):
        entries = [e if isinstance(e, bytes | str) else bytes([e]) for e in entries]
    names = list(map(name_of, entries))
    return _distinct("vocab", names, all(map(_is_byte, names)))


def parse_labels(labels: Labels | Vocabulary) -> Vocabulary:
    """Anything can be a label, and is named by its str()."""
    if isinstance(labels, Vocabulary):
        return labels
    return _distinct("labels", list(map(name_of, _in_order("labels", labels))), False)
