"""The order in which refutation and proof are tried, and the work that each may take.

Work is counted in multiply-adds and not in seconds, so that a verdict does not depend on the
computer's speed. At an effort of 1, all of it takes about 20 seconds on two cores.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from satrnn._util.arrays import Codes, Indices
from satrnn.core._model import Model
from satrnn.core.network import head, start_state
from satrnn.core.readout import likeliest
from satrnn.machine.cells import Corners, Histories, corner_keys, has_room
from satrnn.machine.mealy import Mealy
from satrnn.machine.proving import Proof, box_cost, is_too_large, prove
from satrnn.machine.reading import step_cost, successors
from satrnn.machine.refutation import Refuter, spelled

# Most networks are settled by the first, small part of either.
_ROUNDS = ((2e9, 1e10), (5e10, 4e11), (5e10, 0))  # refuting, proving
WORK = sum(map(sum, _ROUNDS))
_CORNER_WORK = 1e10
_DATA_SUFFIX_LENGTH = 128


class Decision(NamedTuple):
    counterexample: Codes | None
    proof: Proof | None
    tried: dict[str, int]
    obstacle: str = ""  # to a proof, which no effort would remove


def decide(
    model: Model,
    machine: Mealy,
    data_word: Codes | None,
    random: np.random.Generator,
    effort: float,
    advance: Callable[[float], object],
) -> Decision:
    """`data_word` is a prefix of the data at whose end the outputs differ, if there is one."""
    refuter, boxes, corners = Refuter(model, machine, random), 0, None
    if data_word is not None:
        refuter.consider(data_word[None, -_DATA_SUFFIX_LENGTH:])
    if refuter.found is None:
        corners = _corners(model, machine, refuter, _CORNER_WORK * effort)
    fits = has_room(model, machine.size) and not is_too_large(model)
    obstacle = "" if fits else "The network is too large for a proof."
    for refuting, proving in _ROUNDS:
        if corners is None:
            refuter.search(refuting * effort, advance)
        else:
            refuter.tried["explored"] = len(corners)
        if refuter.found is None and data_word is not None:
            refuter.consider_data_word(data_word)  # only now: it may be too long to shorten
            data_word, fits = None, False
            obstacle = "They differ on the data, but other rounding removes that difference."
        if refuter.found is not None:
            break
        if fits and machine.size * box_cost(model) < proving * effort:
            try:
                cells = corners or Histories(model, machine, random)
                proof = prove(model, machine, cells, proving * effort, advance)
            except OverflowError:  # a ReLU network that diverges has no boxes
                continue
            boxes = max(boxes, len(cells))
            if proof is not None:
                return Decision(None, proof, refuter.tried | {"boxes": boxes})
    if _has_twin_outputs(model, machine):
        obstacle = "Two outputs have the same weights, so rounding alone could choose between them."
    return Decision(refuter.found, None, refuter.tried | {"boxes": boxes}, obstacle)


def _has_twin_outputs(model: Model, machine: Mealy) -> bool:
    rows = np.column_stack(head(model))
    return any((rows == rows[given]).all(1).sum() > 1 for given in np.unique(machine.outputs))


def _corners(model: Model, machine: Mealy, refuter: Refuter, work: float) -> Corners | None:
    """All the states of a Boolean network, unless one is wrong or they are too many."""
    symbols = len(model.vocab)
    h, states = [start_state(model)[None]], [np.zeros(1, np.int64)]
    seen: set[tuple[bytes, int]] = set()
    history: list[Indices] = []
    while len(h[-1]):
        work -= len(h[-1]) * symbols * (step_cost(model) + 20_000)
        if work < 0 or model.activation != "tanh":
            return None
        after = successors(model, h[-1]).reshape(-1, model.hidden)
        if (np.abs(after) != 1).any():
            return None
        if len(
            wrong := np.flatnonzero(likeliest(model, after) != machine.outputs[states[-1]].ravel())
        ):
            refuter.consider(spelled(history, wrong, symbols))
            return None
        reached = machine.transitions[states[-1]].ravel()
        fresh = {key: row for row, key in enumerate(corner_keys(after, reached)) if key not in seen}
        seen.update(fresh)
        history.append(kept := np.array(list(fresh.values()), np.int64))
        h.append(after[kept])
        states.append(reached[kept])
    return Corners(np.vstack(h), np.concatenate(states))
