"""Scoring a construction honestly: in sample, and on text that it has not seen."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Protocol

from satrnn._util.arrays import Bytes
from satrnn._util.errors import InputError, InputTypeError
from satrnn._util.interrupts import whole_or_nothing
from satrnn._util.progress import progress_bar
from satrnn.core._bpc import bpc
from satrnn.core._model import Model
from satrnn.core.encoding import Data
from satrnn.core.needs import byte_text
from satrnn.core.positions import Positions
from satrnn.core.result import UNLISTED, Result
from satrnn.core.text import read_text, split_point

if TYPE_CHECKING:
    from satrnn.display.view import View


class Predictor(Protocol):
    """What `compare` can score besides a `Model`, such as a `WriteBack`."""

    def bpc(self, data: Data, *, positions: Positions | None = None) -> float:
        """Score a text.

        Parameters
        ----------
        data : ndarray of uint8
            The text.
        positions : slice, optional
            The predictions to use. By default all.

        Returns
        -------
        float
            The mean cost of a prediction, in bits.
        """


Builder = Callable[[Bytes], Model | Predictor]


@dataclasses.dataclass(frozen=True)
class Score:
    """One construction's costs, in bits a prediction.

    Attributes
    ----------
    in_sample : float
        The cost of the whole text, when built on the whole text.
    heldout : float
        The cost of the targets after the split, when built on the bytes before it.
    seconds : float
        How long it took to build on the whole text.
    """

    in_sample: float
    heldout: float
    seconds: float


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Scoreboard(Result):
    """Several constructions, each scored in sample and held out.

    Attributes
    ----------
    title : str
        The heading that it prints under.
    scores : dict of str to Score
        The scores, by name.
    split : int
        The position that divides the fitted bytes from the held-out ones.
    note : str
        A remark that is printed with the table.
    built : dict of str to Model or Predictor
        What each builder made from the whole text.
    """

    title: str
    scores: dict[str, Score]
    split: int
    note: str
    built: dict[str, Model | Predictor] = dataclasses.field(metadata=UNLISTED)

    def _view(self) -> View:
        from satrnn.display.views.construct import scoreboard_view

        return scoreboard_view(self)


def _cost(built: Model | Predictor, text: Bytes, positions: slice | None) -> float:
    if isinstance(built, Model):
        return bpc(built, text, positions=positions, progress=False)
    return built.bpc(text, positions=positions)


def compare(
    builders: Mapping[str, Builder],
    data: Data,
    *,
    split: int | None = None,
    title: str = "Constructions",
    note: str = "",
    progress: bool | None = None,
) -> Scoreboard:
    """Score constructions in sample, and on text that they have not seen.

    Each builder is run on the whole text, and again on the bytes before `split` alone. Held-out
    targets keep their true context.

    Parameters
    ----------
    builders : dict of str to callable
        By name, functions from a text, as a uint8 array, to a `Model` or another `Predictor`.
    data : bytes, path or ndarray
        One text of at least 12 bytes. A `str` is a path.
    split : int, optional
        The held-out score is fitted on the bytes before this position, and taken on the targets
        after it. By default the middle.
    title : str, default="Constructions"
        The heading of the table.
    note : str, default=""
        A remark to print with it.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Scoreboard
        The `scores` by name, and what was `built`.

    Examples
    --------
    >>> builders = {"automaton": satrnn.construct.context_automaton}
    >>> score = satrnn.construct.compare(builders, satrnn.load().data).scores["automaton"]
    >>> round(score.in_sample, 2), round(score.heldout, 2)
    (1.6, 2.74)
    """
    if not isinstance(builders, Mapping):
        raise InputTypeError("builders must be a dict from a name to a function of the text")
    text = byte_text(data, "a construction")
    if len(text) < 12:
        raise InputError(f"a text of {len(text)} bytes is too short to split; give at least 12")
    split, scores, built = split_point(split, len(text)), {}, {}
    with progress_bar("building", len(builders), progress) as advance, whole_or_nothing():
        for name, build in builders.items():
            began = time.perf_counter()
            built[name] = build(text)
            seconds = time.perf_counter() - began
            heldout = _cost(build(read_text(text[:split].tobytes())), text, slice(split, None))
            scores[name] = Score(_cost(built[name], text, None), heldout, seconds)
            advance()
    return Scoreboard(title, scores, split, note, built)
