"""`sample`: symbols drawn from a model."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np

from satrnn._kernels.generation import generate_outputs
from satrnn._util import checks
from satrnn._util.arrays import F32, Codes, Indices
from satrnn._util.errors import InputError, InputTypeError, RangeError
from satrnn._util.progress import progress_bar
from satrnn._util.spelling import raw_bytes
from satrnn.causal.edited_run import EditedRun
from satrnn.causal.edits import (
    Edit,
    Flip,
    Patch,
    Set,
    Zero,
    by_kind,
    cells,
    plan,
    with_cuts,
)
from satrnn.core._model import Model, check_model
from satrnn.core._sequences import Sequences
from satrnn.core.cache import cached
from satrnn.core.encoded import Encoded
from satrnn.core.encoding import Data
from satrnn.core.trajectory import Trajectory, trajectory

MAX_LENGTH = 100_000_000
_DRAWN_TOGETHER = 4096


def sample(
    model: Model,
    length: int = 200,
    *,
    prompt: Data | Sequence[str] | None = None,
    temperature: float = 1.0,
    edits: Edit | Iterable[Edit] = (),
    seed: int = 0,
    progress: bool | None = None,
) -> bytes | str | list[str]:
    """Generate the symbols that follow a prompt.

    Drawing stops early after an output that is no input, or after the symbol that closes every
    one of the model's own sequences, such as ``<EOS>``.

    Parameters
    ----------
    model : Model
        The network. It must be able to read its outputs.
    length : int, default=200
        How many symbols to draw.
    prompt : bytes, list of str, Path, ndarray or Sequences, optional
        What the model reads first: a text, a list of tokens, or one sequence. A `str` is refused,
        as it could be words or a path. By default the first symbol of the model's data.
    temperature : float, default=1.0
        What the logits are divided by. At 0 the likeliest output is always taken.
    edits : Set, Zero, Flip, Patch, Cut, or a list of them, optional
        The edits of `intervene`. Their positions count through the prompt, and on through the
        symbols that are drawn.
    seed : int, default=0
        Fixes every random choice.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    bytes, str or list of str
        What was drawn, without the prompt: bytes from a model of bytes, a `str` from one of
        characters, and otherwise a list of tokens.

    See Also
    --------
    intervene : Measure what edits do on given data.

    Examples
    --------
    >>> model = satrnn.load()
    >>> prompt = model.data[:99]  # it ends in "<name>Heron Ridge<"
    >>> satrnn.sample(model, 6, prompt=prompt, temperature=0)
    b'/name>'
    >>> satrnn.sample(model, 6, prompt=prompt, temperature=0, edits=satrnn.Flip(90, 8))
    b'/note>'
    """
    inputs, outputs = check_model(model)._inputs, model._outputs
    cuts, changes = by_kind(edits)
    model = with_cuts(model, cuts) if cuts else model
    as_input = _as_input(model)
    path = _opening(model) if prompt is None else trajectory(model, _as_data(prompt))
    if not len(path.data):
        raise InputError("the prompt is empty; the model needs a symbol to start from")
    if len(path.data.starts) > 1:
        raise InputError(f"the prompt has {len(path.data.starts):,} sequences; give one")
    length = checks.whole("length", length, 0, MAX_LENGTH)
    temperature = checks.positive("temperature", temperature, or_zero=True)
    random = np.random.default_rng(checks.whole("seed", seed, 0))
    state, held, held_at = _edited_start(model, path, changes, length)
    drawn, count = np.empty(length, np.int32), 0
    with progress_bar("sampling", length, progress) as advance:
        while count < length and (count == 0 or as_input[drawn[count - 1]] >= 0):
            piece = drawn[count : count + _DRAWN_TOGETHER]
            uniforms = random.random(len(piece))
            some = slice(*held[:, 0].searchsorted([count, count + len(piece)]))
            holds = held[some] - np.array([count, 0]), held_at[some]
            try:
                count += generate_outputs(
                    path.network, as_input, temperature, uniforms, *holds, state, piece
                )
            except OverflowError as error:
                raise RangeError(
                    f"the ReLU state overflows after {count + error.args[0]:,} symbols; ask for "
                    "fewer"
                ) from None
            advance(len(piece))
    symbols = outputs.symbols(drawn[:count])
    if isinstance(symbols, bytes):
        return symbols
    if any(len(name) != 1 for name in outputs.names):
        return list(symbols)
    return raw_bytes("".join(symbols)) if inputs.is_bytes else "".join(symbols)


def _edited_start(
    model: Model, path: Trajectory, changes: list[Set | Zero | Flip | Patch], length: int
) -> tuple[F32, Indices, F32]:
    """The state after the prompt, and the edits as rows of (step, neuron) and (factor, value)."""
    given = len(path.data)
    state = path.state_before(given)
    if not changes:
        return state, np.empty((0, 2), np.int64), np.empty((0, 2), np.float32)
    remedy = "draw fewer symbols at a time"
    checks.fits_in_memory("a sample with edits", 100 * (given + length), remedy)
    blank = np.zeros(given + length, np.int32)
    whole = dataclasses.replace(path.data, inputs=blank, targets=blank, unit="")
    plans = [plan(model, edit, whole) for edit in changes]
    checks.fits_in_memory("these edits", 100 * sum(each.values.size for each in plans), remedy)
    first, stop = np.array([[min(each.times[0] for each in plans)], [given]])
    state = EditedRun(model, path, first, stop, plans).states(stop - 1, state[None])[0]
    times, neurons, factors, values = cells(plans)
    return state, np.stack([times - given, neurons], 1), np.stack([factors, values], 1)


@cached
def _as_input(model: Model) -> Codes:
    """[output]: the symbol that is read after drawing it, or -1 where drawing stops."""
    as_input = model._inputs.indices(model._outputs.names)
    if model.task == "classification" or as_input.max() < 0:
        raise InputError("sample needs a model whose outputs it can read; this one is a classifier")
    as_input[as_input == _closing_symbol(model._encoded)] = -1
    return as_input


@cached
def _opening(model: Model) -> Trajectory:
    own = model._encoded
    first = own.inputs[:1] if own is not None and len(own) else [0]
    return trajectory(model, Sequences.from_indices([first], keep_padding=True))


def _as_data(prompt: Data | Sequence[str]) -> Data:
    if isinstance(prompt, str):
        raise InputTypeError(
            "a str could be words or a path; give the prompt as bytes, a list of symbols or a Path"
        )
    return Sequences([prompt]) if isinstance(prompt, list | tuple) else prompt  # type: ignore[return-value]


def _closing_symbol(data: Encoded | None) -> int:
    """The symbol that ends every sequence and occurs nowhere else, or -1."""
    if data is None or len(data.starts) < 2:
        return -1
    last = int(data.inputs[-1])
    closes_all = (data.inputs[data.ends - 1] == last).all()
    return last if closes_all and data.counts[last] == len(data.starts) else -1
