"""Choosing the machine to report.

1. Extraction gives a machine for all words, which counterexamples refine.
2. With data, it is kept if it is nearly exact on both random words and the data. Otherwise it
   competes with machines fitted to the data, on their error there and on their size.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from satrnn._util.arrays import Indices
from satrnn.core._model import Model
from satrnn.core.encoded import Encoded
from satrnn.machine.alphabet import restrict_model
from satrnn.machine.deciding import WORK, Decision, decide
from satrnn.machine.extraction import Exam, build_random_exam, extract_machines
from satrnn.machine.fitting import Fit, fit_machines
from satrnn.machine.mealy import Mealy
from satrnn.machine.observations import Agreement, Observations
from satrnn.machine.reading import step_cost
from satrnn.machine.refinement import Refiner

MIN_AGREEMENT = 0.95
_NEARLY_EXACT = 0.999  # agreement on random words
_STATE_COST = 2e-4  # the agreement that a further extracted state must gain
_DOUBLING_COST = 0.04  # the fraction of one state's error that twice the fitted states must remove
_MAX_ADDED_STATES = 64  # by refinement
_MIN_SCREENED_STEPS = 1 << 16
# In multiply-adds, at an effort of 1.
_SCREENING_WORK, _FITTING_WORK, _REFINEMENT_WORK = 1.5e10, 1e11, 5e10


class Candidate(NamedTuple):
    machine: Mealy
    agreement: Agreement  # on the data; without data, on random words
    decision: Decision | None = None

    @property
    def fits(self) -> bool:
        return self.agreement.minimum >= MIN_AGREEMENT


class MachineSearch:
    """Machines and counterexamples index `alphabet`. `obstacle` says why none is finer."""

    def __init__(
        self,
        model: Model,
        alphabet: Indices,
        max_states: int,
        effort: float,
        random: np.random.Generator,
        advance: Callable[[float], object],
    ) -> None:
        self._full_model, self._alphabet = model, alphabet
        self._model = restrict_model(model, alphabet)
        self._max_states, self._effort = max_states, effort
        self._random, self._advance = random, advance
        self._decision_work = 0.0
        self.obstacle = ""

    def find_machine(self, data: Encoded | None) -> Candidate | None:
        """Return the best machine, if any was found. It has a decision if it fits."""
        if data is not None and not self._passes_screening(data):
            return None
        observations = None if data is None else self._observe_data(data)
        machines, exam = self._extract_machines(observations)
        general = exam and self._find_general_machine(machines, exam, observations)
        if observations is None:
            return general
        is_nearly_exact = (
            general and exam and general.fits and exam.agreement(general.machine) >= _NEARLY_EXACT
        )
        if general is not None and is_nearly_exact and general.agreement.overall == 1:
            return general
        candidates = [general] if general else []
        candidates += self._find_data_machines(machines, observations)
        # Errors are relative to that of one state, so that rare outputs still justify states.
        scale = max(min(c.agreement.error for c in candidates if c.machine.size == 1), 1e-9)

        def compute_cost(candidate: Candidate) -> float:
            size_cost = _DOUBLING_COST * math.log2(candidate.machine.size)
            return candidate.agreement.error / scale + size_cost

        if not (fitting := [candidate for candidate in candidates if candidate.fits]):
            return max(candidates, key=lambda candidate: candidate.agreement.minimum)
        best = min(fitting, key=compute_cost)
        if general is not None and is_nearly_exact:
            excess_error = general.agreement.error - best.agreement.error
            best = general if excess_error <= _DOUBLING_COST * scale else best
        return best._replace(
            decision=best.decision or self._decide_machine(best.machine, observations)
        )

    def _observe_data(self, data: Encoded) -> Observations:
        return Observations(self._full_model, data, self._alphabet, self._random)

    def _passes_screening(self, data: Encoded) -> bool:
        """Avoid a pass over very long data if no machine fits the part that `effort` covers."""
        affordable_steps = int(_SCREENING_WORK * self._effort / step_cost(self._model))
        step_count = max(affordable_steps, _MIN_SCREENED_STEPS)
        if len(data) <= 2 * step_count:
            return True
        observations = self._observe_data(part := data.sample(step_count))
        machines, _ = self._extract_machines(observations)
        if any(candidate.fits for candidate in self._find_data_machines(machines, observations)):
            return True
        selection = "the first" if len(data.starts) == 1 else "a sample of"
        self.obstacle = (
            f"None was found for {selection} {len(part):,} of the data's {len(data):,} steps. "
            f"More effort reads more of them. {self.obstacle}"
        )
        return False

    def _extract_machines(
        self, observations: Observations | None
    ) -> tuple[list[Mealy], Exam | None]:
        """Return machines for all words and, if there are any, random words to score them on."""
        try:
            machines, self.obstacle = extract_machines(
                self._model, observations, self._max_states, self._random, self._effort
            )
            exam = build_random_exam(self._model, machines, self._random) if machines else None
        except OverflowError:
            if observations is None:
                raise
            return [], None  # a ReLU network may diverge only on words unlike its data
        return machines, exam

    def _find_general_machine(
        self, machines: list[Mealy], exam: Exam, observations: Observations | None
    ) -> Candidate:
        """Return the best of `machines`, decided and refined if it fits `exam`."""

        fitting = [machine for machine in machines if exam.agreement(machine) >= MIN_AGREEMENT]
        if not fitting:
            return _score_machine(max(machines, key=exam.agreement), exam, observations)
        candidates = [_score_machine(machine, exam, observations) for machine in fitting]
        best = max(candidates, key=lambda candidate: _compute_merit(candidate, exam))
        return self._refine_candidate(best, exam, observations)

    def _refine_candidate(
        self, candidate: Candidate, exam: Exam, observations: Observations | None
    ) -> Candidate:
        """Alternate decisions and refinements for as long as the agreement does not fall.

        A drifting network has endless counterexamples. So a refinement that is itself refuted
        replaces the best machine only if it has more merit, or gives a label that that one lacks.
        """
        work = _REFINEMENT_WORK * self._effort
        max_states = min(self._max_states, candidate.machine.size + _MAX_ADDED_STATES)
        refiner = Refiner(self._model, candidate.machine, max_states, work, self._random)
        best = None
        while True:
            decision = self._decide_machine(candidate.machine, observations)
            candidate = candidate._replace(decision=decision)
            if decision.counterexample is None:
                return candidate
            if (
                best is None
                or _compute_merit(candidate, exam) > _compute_merit(best, exam)
                or not np.isin(candidate.machine.outputs, best.machine.outputs).all()
            ):
                best = candidate
            if self._decision_work > WORK * self._effort / 4:
                return best
            if (machine := refiner.refine_machine(decision.counterexample)) is None:
                return best
            candidate = _score_machine(machine, exam, observations)
            if candidate.agreement.minimum < best.agreement.minimum:
                return best

    def _decide_machine(self, machine: Mealy, observations: Observations | None) -> Decision:
        def count_work(work: float) -> None:
            self._decision_work += work
            self._advance(work)

        data_word = observations.find_counterexample(machine) if observations else None
        return decide(self._model, machine, data_word, self._random, self._effort, count_work)

    def _find_data_machines(
        self, extracted: list[Mealy], observations: Observations
    ) -> list[Candidate]:
        """Score `extracted` and the best fitted machines. One of the latter has one state."""
        work = _FITTING_WORK * self._effort
        fits = fit_machines(self._model, observations.training_blocks, work, self._random)
        machines = [*extracted, *_shortlist_machines(fits, self._max_states)]
        return [Candidate(machine, observations.measure_agreement(machine)) for machine in machines]


def _score_machine(machine: Mealy, exam: Exam, observations: Observations | None) -> Candidate:
    if observations is None:
        return Candidate(machine, Agreement(exam.agreement(machine)))
    return Candidate(machine, observations.measure_agreement(machine))


def _compute_merit(candidate: Candidate, exam: Exam) -> float:
    agreement = min(exam.agreement(candidate.machine), candidate.agreement.minimum)
    return agreement - _STATE_COST * candidate.machine.size


def _shortlist_machines(fits: Iterable[Fit], max_states: int) -> list[Mealy]:
    """Return the machines worth a run over all the data: each has less error than any smaller."""
    frontier: list[Fit] = []
    for fit in sorted(fits, key=lambda fit: (fit.machine.size, fit.error)):
        if fit.machine.size <= max_states and (not frontier or fit.error < frontier[-1].error):
            frontier.append(fit)
    return [
        fit.machine.minimal()
        for index, fit in enumerate(frontier)
        if index in (0, len(frontier) - 1) or fit.error <= 1 - MIN_AGREEMENT
    ]
