"""`census`: statistics of every prediction's attribution, in one pass and flat memory."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import os
import time
from collections.abc import Generator, Iterator
from concurrent.futures import Executor, Future
from typing import TYPE_CHECKING

import numpy as np

from satrnn._kernels import BACKEND
from satrnn._util import checks
from satrnn._util.arrays import F64, Indices
from satrnn._util.errors import InputError, InputTypeError, SatrnnError, WorkerError
from satrnn._util.progress import progress_bar
from satrnn.analysis.histogram import Histograms
from satrnn.analysis.shards import Shard, Totals, shards, tally
from satrnn.attribution.question import ask
from satrnn.core._model import Model
from satrnn.core.encoded import Encoded
from satrnn.core.encoding import Data
from satrnn.core.positions import Positions, each_once
from satrnn.core.result import Result

if TYPE_CHECKING:
    from satrnn.display.view import View

MAX_DEPTH = 1000
_IN_FLIGHT = 64
_CHECKPOINT_SECONDS = 10.0


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Census(Result):
    """Statistics of the gradient attributions, gates and costs of many predictions.

    The means by lag are over the positions that have the lag.

    Attributes
    ----------
    n : int
        The number of predictions.
    bpc : float
        Their mean cost, in bits.
    mean_abs_alpha : ndarray of shape (depth,)
        The mean size of the attribution alpha at each lag, in nats.
    gradient_mass : ndarray of shape (depth, H)
        The mean of ``|d ln P / d h[t - lag, j]|``, as ``[lag, j]``.
    alpha_mass : ndarray of shape (depth, H)
        The mean size of the part of alpha that enters through each neuron, in nats.
    mean_gate : ndarray of shape (H,)
        Each neuron's mean gate: how much of a change in its pre-activation gets through.
    flips : ndarray of shape (H,)
        How often each neuron turns on or off.
    flip_rate : ndarray of shape (H,)
        The same, as a share of the steps.
    hardest : ndarray of int
        The costliest positions, at most 20, the worst first.
    hardest_bits : ndarray of float
        Their costs, in bits.
    backend : str
        The back end that computed it.
    """

    n: int
    bpc: float
    mean_abs_alpha: F64
    gradient_mass: F64
    alpha_mass: F64
    mean_gate: F64
    flips: Indices
    flip_rate: F64
    hardest: Indices
    hardest_bits: F64
    backend: str
    _histograms: Histograms
    _data: Encoded

    _derived = ("median_abs_alpha",)

    def quantile(self, q: float) -> F64:
        """Estimate a quantile of the size of alpha at each lag.

        It comes from histograms with eight bins to an octave.

        Parameters
        ----------
        q : float
            The quantile, from 0 to 1.

        Returns
        -------
        ndarray of shape (depth,)
            The sizes, in nats.
        """
        if checks.positive("q", q, or_zero=True) > 1:
            raise InputError(f"q must be between 0 and 1, not {q}")
        return self._histograms.quantile(q)

    @property
    def median_abs_alpha(self) -> F64:
        """The median size of alpha at each lag, in nats: ``quantile(0.5)``."""
        return self.quantile(0.5)

    def _view(self) -> View:
        from satrnn.display.views.analysis import census_view

        return census_view(self)


def census(
    model: Model,
    data: Data | None = None,
    *,
    depth: int = 50,
    positions: Positions | None = None,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Census:
    """Attribute every prediction by its gradient, and keep only the statistics.

    It takes one pass and flat memory, so it suits long texts. Neither `executor` nor `checkpoint`
    changes a bit of the result; a worker or a checkpoint with another back end is refused.
    The command is ``satrnn census``.

    Parameters
    ----------
    model : Model
        The network.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    depth : int, default=50
        How many symbols back to look: lags 0 to ``depth - 1``. At most 1,000.
    positions : list of int, mask, range or slice, optional
        The predictions to use. By default all.
    executor : concurrent.futures.Executor, optional
        Spreads the work over processes or a cluster. For Dask, pass ``client.get_executor()``.
    checkpoint : path, optional
        A file that is updated as the run goes, and from which the same call resumes.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Census
        The bpc; the mean and quantiles of the size of alpha by lag; gradient mass; gates; flips;
        and the hardest positions.

    See Also
    --------
    satrnn.sweep : Keep every attribution.

    Examples
    --------
    >>> found = satrnn.census(satrnn.load(), depth=4)
    >>> found.n, round(found.bpc, 2)
    (1023, 0.27)
    >>> found.mean_abs_alpha.round(2).tolist()  # nats, by lag
    [0.09, 0.08, 0.08, 0.07]
    """
    question = ask(model, data, checks.whole("depth", depth, 1, MAX_DEPTH))
    chosen = each_once(positions, question.data)
    if executor is not None and not isinstance(executor, Executor):
        raise InputTypeError(
            f"executor must be a concurrent.futures.Executor, not {type(executor)}; "
            "for Dask, pass client.get_executor()"
        )
    store = totals = None
    if checkpoint is not None:
        from satrnn.analysis.checkpoint import Checkpoint

        store = Checkpoint(checkpoint, question, positions)
        totals = store.read()
    done = 0 if totals is None else int(totals.having[0])
    todo = shards(question, chosen, done)
    parts = (tally(s, model) for s in todo) if executor is None else _remotely(executor, todo)
    saved = time.monotonic()
    try:
        with progress_bar("census", len(chosen) - done, progress) as advance:
            for part in parts:
                totals = part if totals is None else totals + part
                if store and time.monotonic() - saved >= _CHECKPOINT_SECONDS:
                    store.write(totals)
                    saved = time.monotonic()
                # Last, since Python 3.14 lets a Ctrl-C after a loop's closing `if` skip `finally`.
                advance(int(part.having[0]))
    finally:
        parts.close()
        if store and totals is not None:
            store.write(totals)
    assert totals is not None
    return _summary(totals, question.data)


def _remotely(executor: Executor, todo: Iterator[Shard]) -> Generator[Totals]:
    """The shards' totals in order. Executor.map would hold every shard in memory at once."""
    waiting: collections.deque[Future[Totals]] = collections.deque()
    try:
        for shard in todo:
            waiting.append(executor.submit(tally, shard))
            while waiting and (len(waiting) >= _IN_FLIGHT or waiting[0].done()):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    except SatrnnError:
        raise
    except Exception as error:  # executors report a lost worker or cluster by many types
        raise WorkerError(
            f"the executor failed ({error!r:.160}); with a checkpoint, the same call resumes"
        ) from error
    finally:
        for future in waiting:
            with contextlib.suppress(Exception):  # the executor may be gone
                future.cancel()


def _summary(totals: Totals, data: Encoded) -> Census:
    count, having = int(totals.having[0]), np.maximum(totals.having, 1)
    return Census(
        n=count,
        bpc=float(totals.bits / count),
        mean_abs_alpha=totals.alpha / having,
        gradient_mass=totals.masses[0] / having[:, None],
        alpha_mass=totals.masses[1] / having[:, None],
        mean_gate=totals.gates / count,
        flips=totals.flips,
        flip_rate=totals.flips / max(int(totals.steps), 1),
        hardest=totals.hardest,
        hardest_bits=totals.hardest_bits,
        backend=BACKEND,
        _histograms=totals.histograms,
        _data=data,
    )
