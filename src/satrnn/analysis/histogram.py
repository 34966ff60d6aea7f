"""Histograms of magnitudes in fixed logarithmic bins, which merge exactly."""

import dataclasses

import numpy as np

from satrnn._util.arrays import F64, Indices

# A bin is a float64's exponent and top three fraction bits: eight bins to an octave.
_SHIFT = 49


@dataclasses.dataclass(frozen=True)
class Histograms:
    """One histogram a column. counts[i] belongs to bin first + i; zeros are counted apart."""

    first: int
    counts: Indices
    zeros: Indices

    @classmethod
    def of(cls, sizes: F64) -> Histograms:
        """From sizes[row, column] >= 0."""
        bins, columns = sizes.view(np.int64) >> _SHIFT, sizes.shape[1]
        last = max(int(bins.max(initial=0)), 1)
        first = int(bins.min(initial=last, where=bins > 0))
        np.maximum(bins, first - 1, out=bins)
        bins *= columns
        bins += np.arange(columns) - (first - 1) * columns
        counts = np.bincount(bins.ravel(), minlength=(last - first + 2) * columns)
        return cls(first, counts[columns:].reshape(-1, columns), counts[:columns])

    def __add__(self, other: Histograms) -> Histograms:
        first = min(self.first, other.first)
        stop = max(part.first + len(part.counts) for part in (self, other))
        counts = np.zeros((stop - first, len(self.zeros)), np.int64)
        for part in (self, other):
            counts[part.first - first :][: len(part.counts)] += part.counts
        return Histograms(first, counts, self.zeros + other.zeros)

    def quantile(self, q: float) -> F64:
        """For each column, interpolated within a bin, whose width is at most 12.5%."""
        reached = np.cumsum(self.counts, axis=0)
        rank = q * (reached[-1] + self.zeros) - self.zeros
        rows, columns = np.argmax(reached >= np.maximum(rank, 1e-9), axis=0), np.arange(len(rank))
        within = 1 - (reached[rows, columns] - rank) / np.maximum(self.counts[rows, columns], 1)
        low, high = (((self.first + rows + edge) << _SHIFT).view(np.float64) for edge in (0, 1))
        empty = (rank <= 0) & (self.zeros > 0) | (reached[-1] == 0)
        return np.where(empty, 0, low + within.clip(0, 1) * (high - low))
