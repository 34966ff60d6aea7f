"""The one rule that splits a text into symbols. docs/data.md states it for users."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence

from satrnn._util.spelling import is_word

type Tokenizer = Callable[[str], Sequence[str]]

_MARKER_NAMES = "pad|unk|sos|bos|eos|start|end"
STANDARD_MARKER = re.compile(rf"<(?i:{_MARKER_NAMES}|/?s)>|\[(?:PAD|UNK|SOS|BOS|EOS|CLS|SEP)\]")
_BARE_MARKER = re.compile(rf"_*(?:{_MARKER_NAMES})_*", re.IGNORECASE)
_DEFAULT_SYMBOL = re.compile(rf"{STANDARD_MARKER.pattern}|(?s:.)")


def split_characters(text: str) -> Sequence[str]:
    """Split `text` without a vocabulary: into characters and standard markers such as <EOS>."""
    return _DEFAULT_SYMBOL.findall(text) if STANDARD_MARKER.search(text) else text


def normalize_texts(texts: list[str], names: Collection[str] | None) -> list[str]:
    """Undo invisible changes by editors, as far as the vocabulary `names` allows.

    Accents are composed (NFC), and a no-break space becomes a space.
    """
    characters = None if names is None else set("".join(names))
    if characters is None or "\xa0" not in characters:
        texts = [text.replace("\xa0", " ") for text in texts]
    composed = [unicodedata.normalize("NFC", text) for text in texts]
    is_readable = characters is None or set("".join(composed)) - set("".join(texts)) <= characters
    return composed if is_readable else texts


def is_word_vocabulary(names: Collection[str]) -> bool:
    """Return whether white space separates the symbols of a text."""
    words = [name for name in names if is_word(name) and not _BARE_MARKER.fullmatch(name)]
    # Without a separator, "110" could be 1 and 10, or 11 and 0.
    has_numbers = " " not in names and any(map(str.isdecimal, words))
    return has_numbers or 2 * len(words) > len(names)


def find_markers(names: Collection[str]) -> list[str]:
    """Return the entries of several characters that a text of characters can contain.

    An entry without brackets is left out if the single characters spell it: "pad" in "ipad" is
    three symbols.
    """
    return [
        name
        for name in names
        if len(name) > 1 and not (is_word(name) and all(character in names for character in name))
    ]


def build_tokenizer(names: Collection[str]) -> Tokenizer:
    if is_word_vocabulary(names):
        return re.compile(r"\S+|\n" if "\n" in names else r"\S+").findall
    if not (markers := sorted(find_markers(names), key=len, reverse=True)):
        return str  # a str is already the sequence of its characters
    return re.compile("|".join([*map(re.escape, markers), "(?s:.)"])).findall
