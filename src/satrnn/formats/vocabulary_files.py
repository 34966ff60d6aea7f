"""Files that list symbols or labels: JSON, or one to a line. See docs/formats.md."""

import json
import os
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any

from satrnn._util.errors import FormatError, file_errors
from satrnn._util.spelling import unspell
from satrnn.core.vocabulary import MAX_SYMBOLS, Vocabulary

_LARGEST = 1 << 24  # characters


def _lines(content: str, size: int) -> list[bytes]:
    """Spaces around a symbol are stray, and a line of one space is the space itself.

    Any other line of white space is blank, unless the list would then be short of `size`.
    """
    lines = [line for line in content.split("\n") if line]
    filled = [line for line in lines if line == " " or line.strip(" \t")]
    kept = lines if len(lines) == size else filled
    return [unspell(line.strip(" \t") or line.strip(" ")[:1] or " ") for line in kept]


def _compose_accents(vocabulary: Vocabulary) -> Vocabulary:
    """Some editors save an accented letter as two characters (NFD). Restore it to one."""
    composed = (unicodedata.normalize("NFC", name) for name in vocabulary.names)
    names = tuple(
        new if len(new) == 1 < len(old) else old
        for old, new in zip(vocabulary.names, composed, strict=True)
    )
    is_unambiguous = len(set(names)) == len(names)
    return Vocabulary(names, vocabulary.is_bytes) if is_unambiguous else vocabulary


def listed(given: Any, size: int, parse: Callable[[Any], Vocabulary]) -> Vocabulary:
    """The `size` entries that `given` lists, or that the file which it names does."""
    named = isinstance(given, str) and (given.endswith((".json", ".txt")) or os.path.isfile(given))
    if not (named or isinstance(given, os.PathLike)):
        return parse(given)
    try:
        with file_errors("read the vocabulary", given), open(given, encoding="utf-8-sig") as file:
            content = file.read(_LARGEST + 1)
        if len(content) > _LARGEST:
            raise ValueError(f"it is too long to list {MAX_SYMBOLS:,} symbols")
        is_json = Path(given).suffix.lower() == ".json"
        vocabulary = parse(json.loads(content) if is_json else _lines(content, size))
        if not len(vocabulary):
            raise ValueError("it lists nothing")
        return _compose_accents(vocabulary)
    except (ValueError, TypeError, RecursionError) as error:
        raise FormatError(f"cannot use the vocabulary {os.fspath(given)!r}: {error}") from error
