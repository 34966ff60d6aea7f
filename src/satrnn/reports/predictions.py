"""A report's explanations, as the page's script reads them."""

import dataclasses
import functools
import itertools
import math
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from satrnn._util.arrays import F64, Indices
from satrnn._util.spelling import quote, spell
from satrnn.attribution.question import Question, own_choice
from satrnn.causal._explain import Explanation, explanations
from satrnn.display.view import Paths, Table, probability
from satrnn.display.views.explanation import clear_evidence

_TOGETHER = 88  # more waste less at their edges, and fewer share out better
_SYMBOLS_LISTED = 60


@dataclasses.dataclass(frozen=True)
class _Facts:
    """What the page needs to rank predictions and neurons."""

    probability: float
    rivals_probability: float
    evidence: float
    reach: int  # the lags that its circuit spans; 0 without one
    flows: F64  # by neuron, in its circuits


class Predictions:
    def __init__(self, question: Question, positions: Indices, lock: threading.Lock) -> None:
        self._question, self._positions = question, positions
        self.entries: dict[int, dict[str, Any]] = {}
        self._facts: dict[int, _Facts] = {}
        self.is_chaotic = False
        self._lock = lock

    def tasks(self) -> Iterator[Callable[[], None]]:
        """They fill `entries`, on any thread."""
        groups = {self._question.aim: self._positions.tolist()}
        if not len(self._question.data.scored):
            groups = {}
            for t in self._positions.tolist():
                groups.setdefault(own_choice(self._question, t).aim, []).append(t)
        for aim, positions in groups.items():
            for some in np.array_split(positions, math.ceil(len(positions) / _TOGETHER)):
                yield functools.partial(self._explain, self._question._replace(aim=aim), some)

    def _explain(self, question: Question, positions: Indices) -> None:
        each = explanations(question, positions, quick=True)
        first = next(each)  # the kernels do the evidence of all, without the lock
        with self._lock:  # two threads that both run Python are slower than one
            for found in itertools.chain([first], each):
                self._note(found)

    def _note(self, found: Explanation) -> None:
        self.entries[found.t] = _entry(found)
        self.is_chaotic |= found.chaotic
        rival, chance = found.rivals[0] if found.rivals else ("", 0.0)
        circuit = found.circuit
        circuits = [circuit] if circuit.earlier is None else [circuit, circuit.earlier]
        self._facts[found.t] = _Facts(
            probability=found.probability,
            rivals_probability=chance,
            evidence=float(found.evidence.sum()),
            reach=circuit._run.contrast.reach * bool(circuit.events),
            flows=np.vstack([np.abs(c._run.flows) * c._free for c in circuits]).max(0),
        )
        if self._is_mistake(found.t):
            self.entries[found.t]["instead"] = quote(rival)

    def _is_mistake(self, t: int) -> bool:
        return self._facts[t].rivals_probability > self._facts[t].probability

    def opening(self, shown: Indices) -> int:
        """The window's worst wrong label; or else strong evidence, carried for a while."""
        is_labelled = not self._question.data.predicts_next

        def interest(t: int) -> tuple[float, int, float]:
            facts = self._facts[t]
            fault = (1 - facts.probability) * (is_labelled and self._is_mistake(t))
            return fault, min(facts.reach, 4), facts.evidence

        candidates: list[int] = shown.tolist() or sorted(self._facts)
        return max(candidates, key=interest)

    def importance(self, shown: Indices) -> F64:
        """[j]: the nats that a neuron carries in the circuit of a prediction, on average."""
        return np.mean([self._facts[t].flows for t in shown.tolist() or self._facts], axis=0)

    def by_sequence(self) -> list[dict[str, Any]]:
        """The least likely explained label of each sequence; mistakes first."""
        data, rows = self._question.data, dict[int, dict[str, Any]]()
        for t in sorted(
            self._facts, key=lambda t: (not self._is_mistake(t), self._facts[t].probability, t)
        ):
            facts, step, sequence = self._facts[t], data.step(t), int(data.sequences_of(t))
            read = spell(data.context(t, min(step + 1, _SYMBOLS_LISTED)))
            row = {
                "t": t,
                "sequence": sequence,
                "read": "…" * (step >= _SYMBOLS_LISTED) + read,
                "label": self.entries[t]["target"],
                "chance": probability(facts.probability),
                "instead": self.entries[t].get("instead", ""),
            }
            rows.setdefault(sequence, row)
        return list(rows.values())


def _entry(found: Explanation) -> dict[str, Any]:
    shown = found._view()
    blocks: list[Any] = [
        [block.title, block.headings, block.rows] if isinstance(block, Table) else block
        for block in shown.blocks
        if isinstance(block, str | Table)
    ]
    rows = {"evidence": clear_evidence(found), "effect": found.effect, "alpha": found.alpha}

    return {
        "title": shown.title,
        "where": found.where,
        "target": quote(found.target),
        "bits": -math.log2(max(found.probability, 1e-300)) + 0.0,
        "blocks": blocks,
        "rows": {name: _in_thousandths(values) for name, values in rows.items()},
        "paths": next((_graph(p.title, p.paths) for p in shown.plots if p.paths), None),
    }


def _graph(title: str, paths: Paths) -> dict[str, Any]:
    links = [(*link[:4], round(link[4], 3)) for link in paths.links]
    return vars(paths) | {"title": title, "links": links}


def _in_thousandths(values: F64) -> tuple[float, list[int]]:
    """Of the largest, which is all that a colour and a tooltip can show."""
    scale = float(np.abs(values).max())
    return scale, np.rint(values / (scale or 1) * 1000).astype(int).tolist()
