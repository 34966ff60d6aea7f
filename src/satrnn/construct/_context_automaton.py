"""The context automaton: an RNN written down from counts.

1. Each neuron stands for a context, and is on when the text ends in it: the AND of "the input is
   its last byte" and "the neuron of the rest was on". The kept set is closed under that rest.
2. The set grows greedily, by the gain in leave-one-out log-likelihood.
3. A context's next-byte distribution is smoothed towards that of its longest kept suffix.
4. Its neuron adds the difference of those two logarithms to the logits. The sum over the neurons
   that are on telescopes, so the softmax is the distribution of the longest one.
"""

from __future__ import annotations

import heapq

import numpy as np

from satrnn._kernels import counts as kernel
from satrnn._util import checks
from satrnn._util.arrays import F64, Bytes, Indices
from satrnn._util.progress import watched
from satrnn._util.spelling import quote
from satrnn.core._model import Model
from satrnn.core.encoding import Data
from satrnn.counting.levels import Ids, countable

_GAIN = 10.0  # tanh(10) is 1 in f32
# Chosen by held-out cost on kilobytes of Wikipedia, XML, plays and source code.
_DISCOUNT, _GROWTH_DISCOUNT = 0.7, 0.6
_TRUST = 0.4  # how much a target's own count adds to its leave-one-out probability
_NEIGHBOURLY = 0.97


class _Growth:
    """The kept contexts, and how well each target is predicted by them so far."""

    def __init__(self, text: Bytes, longest: int) -> None:
        self.text, self.longest = text, longest
        targets = text[1:]
        self.kept: dict[bytes, Indices] = {}  # where the text ends in each
        self.length = np.zeros(len(targets), np.uint8)  # of the longest one at each position
        counts = np.bincount(targets, minlength=256)
        self.p = ((counts - 1 + 0.2) / (len(targets) - 1 + 0.2 * 256))[targets]
        self.heap: list[tuple[float, bytes, Indices]] = []
        self.offer_extensions(b"", np.arange(len(targets)))

    def refit(self, size: int, ends: Indices, groups: Ids, count: int) -> tuple[Indices, F64, F64]:
        """For contexts numbered `groups`: the positions that they would take over, the new
        probabilities there, and each context's gain."""
        taken = self.length[ends] < size
        ends, groups = ends[taken], groups[taken]
        pairs, firsts = kernel.refine(groups, self.text[ends + 1], count)
        same = np.bincount(pairs)[pairs]
        total = np.bincount(groups, minlength=count)[groups]
        kinds = np.bincount(groups[firsts], minlength=count)[groups]
        before = self.p[ends]
        others = (
            np.maximum(same - 1 - _GROWTH_DISCOUNT, 0)
            + _GROWTH_DISCOUNT * (kinds - (same == 1)) * before
        )
        left_out = np.where(total > 1, others / np.maximum(total - 1, 1), before)
        seen = (same - _GROWTH_DISCOUNT + _GROWTH_DISCOUNT * kinds * before) / total
        p = left_out + _TRUST * (seen - left_out)
        return ends, p, np.bincount(groups, np.log(p / before), count).astype(np.float64)

    def offer_extensions(self, context: bytes, ends: Indices) -> None:
        """`ends` are the positions just after the context."""
        if len(context) == self.longest:
            return
        ends = ends[ends < len(self.length)]
        last = self.text[ends]
        gains = self.refit(len(context) + 1, ends, last.astype(np.int32), 256)[2]
        sizes = np.bincount(last, minlength=256)
        present = np.flatnonzero(sizes)
        parts = np.split(ends[np.argsort(last, kind="stable")], np.cumsum(sizes[present])[:-1])
        for byte, part in zip(present.tolist(), parts, strict=False):
            heapq.heappush(self.heap, (-gains[byte], context + bytes([byte]), part))

    def grow(self, count: int) -> None:
        while self.heap and len(self.kept) < count:
            _, context, ends = heapq.heappop(self.heap)
            taken, p, (gain,) = self.refit(len(context), ends, np.zeros(len(ends), np.int32), 1)
            # Gains go stale as other contexts are kept, so the leader's is checked first.
            if self.heap and gain < -self.heap[0][0] - 1e-9:
                heapq.heappush(self.heap, (-gain, context, ends))
                continue
            self.kept[context] = ends
            self.length[taken], self.p[taken] = len(context), p
            self.offer_extensions(context, ends + 1)


def _distributions(growth: _Growth, parents: dict[bytes, bytes]) -> dict[bytes, F64]:
    """Kneser-Ney on the kept tree: a context counts the targets where it is the longest, and each
    byte that a longer one has seen once."""
    text, ends = growth.text, {b"": np.arange(len(growth.length))} | growth.kept
    counts = {
        context: np.bincount(text[at[growth.length[at] == len(context)] + 1], minlength=256) * 1.0
        for context, at in ends.items()
    }
    for context in sorted(parents, key=len, reverse=True):
        counts[parents[context]] += counts[context] > 0
    # A byte never seen is likelier among its neighbours: digits, capitals, small letters.
    blocks = (counts[b""] > 0).reshape(8, 32).sum(1)
    base = _NEIGHBOURLY * np.repeat(blocks / blocks.sum() / 32, 32) + (1 - _NEIGHBOURLY) / 256
    found: dict[bytes, F64] = {}
    for context in sorted(counts, key=len):
        own, shorter = counts[context], found[parents[context]] if context else base
        kept = np.maximum(own - _DISCOUNT, 0) / max(own.sum(), 1)
        found[context] = kept + (1 - kept.sum()) * shorter
    return found


@watched("growing contexts")
def context_automaton(data: Data, *, hidden: int = 128, longest: int = 16) -> Model:
    """Write down an RNN from counts, with a neuron for each useful context.

    A neuron is on when the text ends in its context, and is named after it. Contexts are added
    greedily by leave-one-out gain, and the output is the smoothed distribution of the longest one
    that is on. No gradient step is taken. The command is ``satrnn construct automaton``.

    Parameters
    ----------
    data : bytes, path or ndarray
        One text of bytes, of at most 100 MB. A `str` is a path.
    hidden : int, default=128
        The number of neurons. A text with fewer contexts gets a neuron for each.
    longest : int, default=16
        The most bytes in a context, up to 255.

    Returns
    -------
    Model
        A tanh network whose states are exactly +1 or -1. It carries the text as its data.

    See Also
    --------
    compare : Score it on text that it has not seen.

    Examples
    --------
    >>> model = satrnn.construct.context_automaton(b"the cat sat on the mat. " * 20, hidden=16)
    >>> model.names[-1]
    "the text ends in ' on '"
    >>> round(satrnn.bpc(model), 2)
    0.33
    """
    text = countable(data)
    growth = _Growth(text, checks.whole("longest", longest, 1, 255))
    growth.grow(checks.whole("hidden", hidden, 1, checks.MAX_HIDDEN))
    neurons = {
        context: j for j, context in enumerate(sorted(growth.kept, key=lambda c: (len(c), c)))
    }
    parents = {
        context: next((context[i:] for i in range(1, len(context)) if context[i:] in neurons), b"")
        for context in neurons
    }
    logs = {context: np.log(p) for context, p in _distributions(growth, parents).items()}
    size = len(neurons)
    Wx, Wh, bh = np.zeros((size, 256)), np.zeros((size, size)), np.full(size, -1.0)
    for context, j in neurons.items():
        Wx[j, context[-1]] = 2
        if len(context) > 1:
            # Before the first byte h is 0, not -1; this must then still be off.
            Wx[j, context[-1]], Wh[j, neurons[context[:-1]]], bh[j] = 4, 2, -5
    Wy = np.array([logs[context] - logs[parents[context]] for context in neurons]).T / 2
    names = [f"the text ends in {quote(context)}" for context in neurons]
    return Model(_GAIN * Wx, _GAIN * Wh, _GAIN * bh, Wy, logs[b""] + Wy.sum(1), text, names=names)
