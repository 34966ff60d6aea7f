"""The shift register: group g of its neurons holds a code of the byte at lag g."""

from __future__ import annotations

from typing import Any, Literal, get_args

import numpy as np

from satrnn._util import checks
from satrnn._util.arrays import Mask
from satrnn._util.errors import InputError
from satrnn.construct._fit_readout import Readout, fit_readout
from satrnn.core._model import Model
from satrnn.core.encoding import Data
from satrnn.core.needs import byte_text

Code = Literal["authors", "bits", "random"]
CODES = get_args(Code)


def _mix(v: np.ndarray[Any, np.dtype[np.uint32]]) -> np.ndarray[Any, np.dtype[np.uint32]]:
    u = (v ^ v >> np.uint32(4)) * np.uint32(0x45D9F3B)
    return u ^ u >> np.uint32(16)


def byte_codes(code: Code, width: int, seed: int = 0) -> Mask:
    """[j, byte]: whether neuron j of a group is on for that byte."""
    checks.one_of("code", code, CODES)
    j, byte = np.arange(width, dtype=np.uint32)[:, None], np.arange(256, dtype=np.uint32)
    if code == "authors":
        return _mix(_mix(byte) + np.uint32(2654435761) * j) % 2 == 1
    if code == "bits":
        return (byte >> j % 8) % 2 == 1
    if width < 8:
        raise InputError("a code without collisions needs a width of at least 8")
    # Every eight neurons hold the bits of another permutation of the bytes.
    random = np.random.default_rng(checks.whole("seed", seed, 0))
    orders = np.array([random.permutation(256) for _ in range(0, width, 8)])
    return (orders[j[:, 0] // 8] >> j % 8) % 2 == 1


def register_dynamics(
    data: Data, *, groups: int = 16, width: int = 8, code: Code = "authors", seed: int = 0
) -> Model:
    """The register, with a readout of zeros."""
    groups, width = checks.whole("groups", groups, 1), checks.whole("width", width, 1)
    hidden = checks.whole("groups x width", groups * width, most=checks.MAX_HIDDEN)
    Wx = np.zeros((hidden, 256))
    Wx[:width] = np.where(byte_codes(code, width, seed), 10, -10)
    names = [f"bit {j % width} of the byte at lag {j // width}" for j in range(hidden)]
    Wh, Wy = 5 * np.eye(hidden, k=-width, dtype=np.float32), np.zeros((256, hidden))
    return Model(
        Wx, Wh, np.zeros(hidden), Wy, np.zeros(256), byte_text(data, "a construction"), names=names
    )


def shift_register(
    data: Data,
    *,
    readout: Readout = "solved",
    l2: float | None = None,
    groups: int = 16,
    width: int = 8,
    code: Code = "authors",
    seed: int = 0,
    **fitting: Any,
) -> Model:
    """Build an RNN that holds a code of each of the last few bytes, and fit its readout.

    Group g of its neurons holds the code of the byte at lag g.
    The command is ``satrnn construct shift-register``.

    Parameters
    ----------
    data : bytes, path or ndarray
        One text of bytes. A `str` is a path.
    readout : {"analytic", "pinv", "descent", "newton", "solved"}, default="solved"
        How `fit_readout` fits Wy and by on the text.
    l2 : float, optional
        The penalty for "newton" and "solved". By default it is cross-validated.
    groups : int, default=16
        How many bytes it holds.
    width : int, default=8
        The neurons in a group.
    code : {"authors", "bits", "random"}, default="authors"
        A byte's code: the hash of the papers' authors, which at width 8 has 170 codes for the 256
        bytes; its own bits; or a random code without collisions, which needs a width of 8 or more.
    seed : int, default=0
        Fixes the random code.
    **fitting : dict
        Further options of `fit_readout`.

    Returns
    -------
    Model
        A tanh network of ``groups * width`` named neurons. It carries the text as its data.

    See Also
    --------
    fit_readout : The readouts and their options.

    Examples
    --------
    >>> model = satrnn.construct.shift_register(satrnn.load().data, groups=3, code="bits", l2=0.001)
    >>> model.hidden, model.names[10]
    (24, 'bit 2 of the byte at lag 1')
    >>> round(satrnn.bpc(model), 1)
    2.2
    """
    dynamics = register_dynamics(data, groups=groups, width=width, code=code, seed=seed)
    return fit_readout(dynamics, readout=readout, l2=l2, **fitting)
