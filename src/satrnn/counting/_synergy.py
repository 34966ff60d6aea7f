"""`synergy`: what two offsets say together beyond what each says alone."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from satrnn._util import checks
from satrnn._util.arrays import F64, Indices
from satrnn._util.errors import InputError
from satrnn._util.progress import watched
from satrnn._util.threads import for_each
from satrnn.core.encoding import Data
from satrnn.core.result import Result
from satrnn.counting._pmi import savings
from satrnn.counting.levels import checked_offsets, countable

if TYPE_CHECKING:
    from satrnn.display.view import View


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Synergy(Result):
    """What two offsets say about the next byte together, beyond what each says alone.

    For the target y and the bytes a and b, this is ``I(y; a, b) - I(y; a) - I(y; b)``, in bits.

    Attributes
    ----------
    pairs : ndarray of shape (n_pairs, 2)
        The pairs of offsets.
    in_sample : ndarray of shape (n_pairs,)
        The synergy by the text's own counts.
    shuffled : ndarray of shape (n_pairs,)
        A control: that on the same bytes in random order, which is what small counts alone give.
    online, heldout : ndarray of shape (n_pairs,)
        The synergy with each I taken as the bits that a smoothed model saves, as for `Counts`.
    """

    pairs: Indices
    in_sample: F64
    shuffled: F64
    online: F64
    heldout: F64

    def _view(self) -> View:
        from satrnn.display.views.counting import synergy_view

        return synergy_view(self)


@watched("counting pairs")
def synergy(
    data: Data, *, offsets: Sequence[int] = range(1, 9), split: int | None = None, seed: int = 0
) -> Synergy:
    """Measure what each pair of offsets says about the next byte, beyond what each says alone.

    The command is ``satrnn count synergy``.

    Parameters
    ----------
    data : bytes, path or ndarray
        One text of bytes, of at most 100 MB. A `str` is a path.
    offsets : sequence of int, default=range(1, 9)
        From 2 to 64 different distances before the target; offset 1 is the previous byte.
    split : int, optional
        The held-out score is fitted on the bytes before this position, and taken on the targets
        after it. By default the middle.
    seed : int, default=0
        Fixes every random choice.

    Returns
    -------
    Synergy
        The synergy of every pair in bits, beside that of shuffled text.

    Examples
    --------
    Here each byte is the XOR of the two before it, so either one alone says little.

    >>> found = satrnn.counting.synergy(b"011" * 100, offsets=[1, 2])
    >>> found.in_sample.round(2).tolist(), found.shuffled.round(1).tolist()
    ([0.41], [0.0])
    """
    text = countable(data)
    listed = checked_offsets(offsets, len(text))
    if len(listed) < 2:
        raise InputError("synergy needs at least two offsets, and so a text of at least 3 bytes")
    pairs = list(itertools.combinations(listed, 2))
    shuffled = np.random.default_rng(checks.whole("seed", seed, 0)).permutation(text)
    saved: dict[tuple[int, ...], F64] = {}

    def work(some: tuple[int, ...]) -> None:
        saved[some] = np.append(savings(text, some, split), savings(shuffled, some, split)[0])

    for_each(work, [*zip(listed), *pairs], len(pairs) if len(text) > 20_000 else 1)
    in_sample, online, heldout, control = np.array(
        [saved[a, b] - saved[a,] - saved[b,] for a, b in pairs]
    ).T
    return Synergy(np.array(pairs), in_sample, control, online, heldout)
