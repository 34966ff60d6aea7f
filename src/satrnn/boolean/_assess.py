"""How Boolean is a model? Every measurement of this package, and what follows from them."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from satrnn._util.progress import watched
from satrnn.boolean._attractors import Attractors, attractors
from satrnn.boolean._cascades import Cascades, cascades
from satrnn.boolean._influence import Influence, Sensitivity, influence, sensitivity
from satrnn.boolean._lyapunov import Lyapunov, lyapunov
from satrnn.boolean._margins import Margins, margins
from satrnn.boolean._run import run
from satrnn.core._model import Model, encoded_for
from satrnn.core.controls import LEAST_GAIN
from satrnn.core.encoded import Encoded, tally
from satrnn.core.encoding import Data
from satrnn.core.positions import need_predictions
from satrnn.core.result import Result

if TYPE_CHECKING:
    from satrnn.display.view import View

WINDOW = 4096


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Assessment(Result):
    """How well a model is described by its signs.

    `margins` covers all the data, and the other parts its first `window` symbols.

    Attributes
    ----------
    verdict : {"Boolean", "close to Boolean", "not Boolean", "no verdict"}
        "Boolean" if `retained` is at least 0.95. Close to it if that is at least 0.33, and reading
        signs changes at most 2% of the next ones. No verdict if it is NaN.
    retained : float
        The share of the model's gain over `unigram_bpc` that survives sign-only dynamics. It is
        NaN if that gain is at most 0.05 bpc.
    unigram_bpc : float
        The cost, in bits, of predicting by the targets' frequencies alone.
    margins : Margins
        How far the tanh run is from the automaton.
    window : int
        The number of symbols that the other parts cover: at most 4,096.
    distinct_states : int
        How many different states the automaton visits there.
    flips_per_step : float
        The mean number of its bits that change in a step.
    influence : Influence
        Which bits change which.
    sensitivity : Sensitivity
        How many bits one bit or one symbol changes.
    cascades : Cascades
        The fragile transitions, and what tipping one sets off.
    attractors : Attractors
        The automaton's cycles while the commonest symbol is held.
    lyapunov : Lyapunov
        The network's own 16 largest Lyapunov exponents.
    """

    verdict: str
    retained: float
    unigram_bpc: float
    margins: Margins
    window: int
    distinct_states: int
    flips_per_step: float
    influence: Influence
    sensitivity: Sensitivity
    cascades: Cascades
    attractors: Attractors
    lyapunov: Lyapunov
    _data: Encoded

    def _view(self) -> View:
        from satrnn.display.views.boolean import assessment_view

        return assessment_view(self)


def _verdict(found: Margins, retained: float) -> str:
    if np.isnan(retained):
        return "no verdict"
    if retained >= 0.95:
        return "Boolean"
    if retained >= 0.33 and found.changed <= 0.02:
        return "close to Boolean"
    return "not Boolean"


@watched("assessing")
def assess(
    model: Model,
    data: Data | None = None,
    *,
    start: ArrayLike | None = None,
    progress: bool | None = None,
) -> Assessment:
    """Measure how well a model is described by its signs, and give a verdict.

    The model is compared with its Boolean automaton, in which tanh is replaced by the sign.
    The command is ``satrnn boolean``.

    Parameters
    ----------
    model : Model
        The network, which must use tanh.
    data : bytes, path, ndarray or Sequences, optional
        What it reads. By default the model's own data. A `str` is a path.
    start : {-1, 0, 1} or array_like of shape (H,), optional
        The automaton's state before each sequence: one such value for all neurons, or one for
        each. By default the signs of h0.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Assessment
        The `verdict`, with the results of `margins`, `influence`, `sensitivity`, `cascades`,
        `attractors` and `lyapunov`, and the figures of `run`.

    See Also
    --------
    satrnn.train : With ``boolean=True``, train a model that is exactly Boolean.

    Examples
    --------
    >>> text = satrnn.load().data[:200]
    >>> satrnn.boolean.assess(satrnn.load(), text).verdict
    'not Boolean'
    >>> satrnn.boolean.assess(satrnn.construct.context_automaton(text, hidden=16)).verdict
    'Boolean'
    """
    need_predictions(text := encoded_for(model, data))
    found = margins(model, text, start=start, progress=progress)
    counts = tally(text.targets, len(text.outputs))
    shares = counts[counts > 0] / counts.sum()
    unigram = float(-shares @ np.log2(shares))
    gain = unigram - found.bpc["tanh"]
    retained = (unigram - found.bpc["sign dynamics"]) / gain if gain > LEAST_GAIN else float("nan")
    opening = text.opening(WINDOW)
    free = run(model, opening, start=start)
    return Assessment(
        verdict=_verdict(found, retained),
        retained=retained,
        unigram_bpc=unigram,
        margins=found,
        window=len(opening),
        distinct_states=free.distinct_states,
        flips_per_step=free.flips_per_step,
        influence=influence(model, opening),
        sensitivity=sensitivity(model, opening, start=start),
        cascades=cascades(model, opening, start=start),
        attractors=attractors(model, text.vocabulary.symbol(int(text.counts.argmax()))),
        lyapunov=lyapunov(model, opening, k=16, progress=progress),
        _data=text,
    )
