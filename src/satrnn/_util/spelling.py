"""Spelling any bytes as printable text."""

import functools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

_ESCAPES = {0x09: "\\t", 0x0A: "\\n", 0x0D: "\\r"}
_MAX_TOKEN_LENGTH, _TOKEN_TAIL_LENGTH = 80, 20  # characters


Symbols = bytes | tuple[str, ...]


def raw_bytes(name: str) -> bytes:
    try:
        return name.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:  # half of a surrogate pair
        return name.encode("utf-8", "backslashreplace")


def is_word(name: str) -> bool:
    """Neither a character nor a marker such as <EOS> or [UNK]."""
    return len(name) > 1 and name[0] + name[-1] not in ("<>", "[]")


def shorten_token(name: str) -> str:
    """For display. Both ends stay, since long tokens such as URLs often share a prefix."""
    if len(name) <= _MAX_TOKEN_LENGTH:
        return name
    return f"{name[: _MAX_TOKEN_LENGTH - _TOKEN_TAIL_LENGTH - 1]}…{name[-_TOKEN_TAIL_LENGTH:]}"


def glyphs(raw: Symbols) -> Iterator[tuple[int, int, str]]:
    """(offset, symbols covered, spelling): whole printable characters, and escapes for the rest."""
    if isinstance(raw, tuple):
        gap = " " * any(map(is_word, raw))
        for offset, name in enumerate(raw):
            yield offset, 1, printable(shorten_token(name)) + gap
        return
    offset = 0
    for character in raw.decode("utf-8", "surrogateescape"):
        encoded = character.encode("utf-8", "surrogateescape")
        if character.isprintable():
            yield offset, len(encoded), character
        else:
            for index, byte in enumerate(encoded):
                yield offset + index, 1, _ESCAPES.get(byte, f"\\x{byte:02x}")
        offset += len(encoded)


def spell(raw: Symbols) -> str:
    """Symbols as one printable line."""
    return "".join(spelling for _, _, spelling in glyphs(raw))


def unspell(spelled: str) -> bytes:
    """The bytes of a character, or the one byte of an escape such as \\n or \\xff."""
    if re.fullmatch(r"\\x[0-9a-fA-F]{2}", spelled):
        return bytes.fromhex(spelled[2:])
    named = {escape: bytes([byte]) for byte, escape in _ESCAPES.items()} | {"\\\\": b"\\"}
    return named.get(spelled) or spelled.encode("utf-8", "surrogateescape")


def printable(line: str) -> str:
    return spell(raw_bytes(line))


@functools.lru_cache(1024)  # a report quotes the same few symbols a hundred thousand times
def quote(raw: bytes | str | int | np.integer[Any] | tuple[bytes | str, ...]) -> str:
    """A symbol, a byte's value or a set in quotes. A backslash is doubled, unlike an escape."""
    if isinstance(raw, tuple):
        members = [quote(member) for member in sorted(raw)]
        if len(members) > 6:
            members[3:] = [f"{len(raw) - 3:,} more"]
        return f"{{{', '.join(members)}}}"
    if isinstance(raw, str):
        return _quote_bytes(raw_bytes(shorten_token(raw)))
    return _quote_bytes(raw if isinstance(raw, bytes) else bytes([raw]))


def _quote_bytes(content: bytes) -> str:
    spelled = spell(content.replace(b"\\", b"\\\\"))
    return f'"{spelled}"' if "'" in spelled else f"'{spelled}'"


def quote_run(symbols: Symbols) -> str:
    """Some symbols in a row, within one pair of quotes."""
    if isinstance(symbols, bytes):
        return quote(symbols)
    separator = " " * any(map(is_word, symbols))
    return _quote_bytes(raw_bytes(separator.join(map(shorten_token, symbols))))
