"""SN export of the UMs that come from counting."""

from __future__ import annotations

import math
import os
from typing import TYPE_CHECKING

from satrnn._util import checks
from satrnn._util.progress import watched
from satrnn.um import sn
from satrnn.um._from_model import Export

if TYPE_CHECKING:
    from satrnn.counting import Counts


@watched("writing SN")
def write_counts(
    counts: Counts, folder: str | os.PathLike[str], rounded: bool = False, min_count: int = 1
) -> Export:
    """Write a counted model as SN, the text files of events and patterns of a Universal Model.

    A context is an event, reached by a link from the context one byte shorter, and a pattern's
    strength is log2 of its count. The export of the papers' authors is
    ``rounded=True, min_count=2``. These files are for export only: `read_sn` does not take them.

    Parameters
    ----------
    counts : Counts
        A result of `satrnn.counting.ngram` or `satrnn.counting.skipgram`.
    folder : path
        Where to write events.sn and patterns.sn. It is made if need be.
    rounded : bool, default=False
        Round the strengths to whole numbers.
    min_count : int, default=1
        Leave out the patterns that were seen less often.

    Returns
    -------
    Export
        What was written.

    Examples
    --------
    >>> counts = satrnn.counting.ngram(b"abababab", order=1)
    >>> satrnn.um.write_counts(counts, "bigrams").n_patterns
    2
    >>> from pathlib import Path
    >>> print(Path("bigrams/patterns.sn").read_text().splitlines()[1])
    "The input is 'a'." "The output is 'b'." 2.
    """
    least = checks.whole("min_count", min_count, 1)

    def strength(count: int) -> float:
        return math.floor(math.log2(count) + 0.5) if rounded else math.log2(count)

    def name(context: bytes) -> str:
        spelled = [chr(byte) if sn.is_plain(byte) else f"\\x{byte:02X}" for byte in context]
        if counts.contiguous:
            return "ctx:" + "".join(reversed(spelled))
        return "skip:" + ",".join(map("{}={}".format, counts.offsets, spelled, strict=False))

    def shorter(context: bytes) -> bytes:
        # A contiguous context grows as the text is read, so by its most recent byte.
        return context[1:] if counts.contiguous else context[:-1]

    totals = counts.context_counts()
    contexts: dict[bytes, None] = {}

    def add_with_links(context: bytes) -> None:
        if context and context not in contexts:
            add_with_links(shorter(context))
            contexts[context] = None

    patterns = []
    for context, byte, count in counts.patterns():
        if count < least:
            continue
        if len(context) == 1 and counts.offsets[0] == 1:
            source = sn.input_name(context[0])
        else:
            add_with_links(context)
            source = name(context)
        patterns.append((source, sn.output_name(byte), strength(count)))
    for context in contexts:
        source = name(shorter(context)) if len(context) > 1 else sn.input_name(context[0])
        patterns.append((source, name(context), max(strength(totals[context]), rounded)))
    events = [*map(sn.input_name, range(256)), *map(sn.output_name, range(256))]
    events += map(name, contexts)
    sn.write(folder, sn.Records([(event, 0) for event in events], patterns))
    return Export(os.fspath(folder), len(events), len(patterns), rounded)
