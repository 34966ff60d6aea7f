"""A matrix times a vector of MPFR numbers, summed exactly in integers and rounded once.

1. Every f32 weight and every MPFR entry is an integer times a power of two.
2. A whole column goes into one long integer, its entries in slots of equal width.
3. The sum of (entry x packed column) then holds each row's total in that row's slot.
"""

from collections.abc import Sequence
from typing import Any

import gmpy2
import numpy as np

from satrnn._util.arrays import F32

Number = Any  # a gmpy2.mpfr

# An entry this many bits below the largest, and so far outside float64's range, is rounded off.
_SPAN = 4096


def _integers(numbers: Sequence[Number], span: int) -> tuple[list[Any], int]:
    """(n, e) with numbers[i] = n[i] 2^e."""
    parts = [number.as_mantissa_exp() for number in numbers]
    exponents = [e for mantissa, e in parts if mantissa] or [0]
    low = int(max(min(exponents), max(exponents) - span))
    return [m << (e - low) if e >= low else gmpy2.t_div_2exp(m, low - e) for m, e in parts], low


class Matrix:
    def __init__(self, weights: F32) -> None:
        self._rows = len(weights)
        fractions, exponents = np.frexp(weights.T)
        self._exponent = int(exponents.min()) - 24
        mantissas = np.ldexp(fractions, 24).astype(np.int64).astype(object)
        self._columns = mantissas << (exponents - exponents.min()).astype(object)
        self._bits = int(np.abs(self._columns).sum(0).max()).bit_length()
        self._packed: dict[int, tuple[list[Any], Any]] = {}

    def _packing(self, slot: int) -> tuple[list[Any], Any]:
        """The packed columns, and the half of a slot's range that makes a slot non-negative."""
        if slot not in self._packed:
            if len(self._packed) > 3:
                self._packed.clear()
            half = 1 << (slot - 1)
            halves = gmpy2.pack([half] * self._rows, slot)
            columns = [gmpy2.pack(list(column + half), slot) - halves for column in self._columns]
            self._packed[slot] = columns, halves
        return self._packed[slot]

    def times(self, vector: Sequence[Number]) -> list[Number]:
        """The product, at the current context's precision."""
        entries, exponent = _integers(vector, _SPAN)
        needed = self._bits + max(entry.bit_length() for entry in entries) + 2
        slot = -(-needed // 64) * 64
        columns, halves = self._packing(slot)
        total = sum(map(gmpy2.mul, entries, columns, strict=True), halves)
        unit, half = gmpy2.exp2(exponent + self._exponent), gmpy2.mpz(1) << (slot - 1)
        return [gmpy2.mpfr(row - half) * unit for row in gmpy2.unpack(total, slot)]
