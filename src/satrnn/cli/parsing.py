"""The words that users type."""

import re

import satrnn
from satrnn._util.errors import InputError


def parse_symbols(spelled: list[str] | None) -> list[bytes] | None:
    from satrnn._util.spelling import unspell

    return [unspell(each) for each in spelled] if spelled else None


def parse_reference(spelled: str | None) -> bytes | None:
    from satrnn._util.spelling import unspell

    if spelled is None:
        return None
    return b"".join(map(unspell, re.findall(r"\\x[0-9a-fA-F]{2}|\\[\\ntr]|(?s:.)", spelled)))


def parse_numbers(option: str, spelled: str) -> list[int]:
    if not re.fullmatch(r"\d{1,18}(\s*,\s*\d{1,18})*", spelled.strip()):
        raise InputError(f"cannot read {option} {spelled!r}; write it as 1,8,20")
    return [int(part) for part in spelled.split(",")]


def parse_position(spelled: str, model: satrnn.Model) -> int:
    """POSITION, or SEQUENCE:STEP. Without its step, a sequence's last prediction is meant."""
    from satrnn.core._model import encoded_for

    if not (match := re.fullmatch(r"(-?\d{1,18})(:(-?\d{1,18})?)?", spelled)):
        raise InputError(f"cannot read the position {spelled!r}; write 42, or SEQUENCE:STEP")
    if not match[2]:
        return int(match[1])
    if not isinstance(words := model.data, satrnn.Sequences):
        raise InputError(f"the position {spelled!r} is SEQUENCE:STEP, which needs --sequences")
    if match[3]:
        return words.position(int(match[1]), int(match[3]))
    first, last = (words.position(int(match[1]), step) for step in (0, -1))
    return max(last - encoded_for(model, None).predicts_next, first)


def parse_positions(spelled: str | None, model: satrnn.Model) -> range | list[int] | None:
    from satrnn.core._model import encoded_for
    from satrnn.core.positions import choose

    if spelled is None:
        return None
    data = encoded_for(model, None)
    listed: list[int] = []
    for part in spelled.split(","):
        if not (match := re.fullmatch(r"\s*(\d{1,18})(?::(\d{1,18}))?\s*", part)):
            raise InputError(f"cannot read {part!r} in --positions; write them as 5,8,100:200")
        span = range(int(match[1]), int(match[2] or int(match[1]) + 1))
        # Among sequences a range stands for the predictions in it, as it does when given alone.
        filtered = bool(match[2]) and "," in spelled and not data.is_text and len(data.scored) > 0
        chosen = choose(span, data, scored=filtered or span.stop > len(data))
        if "," not in spelled and (match[2] or data.is_text):
            return span
        listed += map(int, chosen)
    return listed
