"""The measurements that the papers' claims share, each made once and when first needed."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from satrnn import analysis, boolean, construct, counting, um
from satrnn.analysis._quotient import quotient
from satrnn.analysis._redux import redux
from satrnn.attribution._sweep import sweep
from satrnn.construct import Schedule
from satrnn.construct._compare import Score
from satrnn.construct._shift_register import Code
from satrnn.construct.experiments import FROM_CONSTRUCTION, FROM_PSEUDO_INVERSE, redux_mask
from satrnn.core._bpc import bpc
from satrnn.core._model import Model, WeightName, encoded_for
from satrnn.core._run import run
from satrnn.core.needs import model_text
from satrnn.training import train

GROUPS = 16
FAN_IN = 8


def _measured[Measurement](measure: Callable[[Model], Measurement]) -> cached_property[Measurement]:
    return cached_property(lambda lab: measure(lab.model))


class Lab:
    def __init__(self, model: Model) -> None:
        self.model, self.text = model, model_text(model, None, "reproduce")
        self.half = len(self.text) // 2

    # Each is the call of that name, as the papers make it.
    bpc = _measured(bpc)
    um = _measured(um.from_model)
    greedy = _measured(lambda model: counting.greedy_offsets(encoded_for(model, None)))
    ngram = _measured(lambda model: counting.ngram(encoded_for(model, None)))
    synergy = _measured(
        lambda model: counting.synergy(encoded_for(model, None), offsets=range(1, GROUPS + 1))
    )
    quotient = _measured(lambda model: quotient(model, progress=False))
    boolean = _measured(lambda model: boolean.assess(model, progress=False))
    offsets = _measured(lambda model: analysis.offsets(model, depth=30))
    neurons = _measured(analysis.neurons)
    saturation = _measured(analysis.saturation)
    backbone = _measured(analysis.backbone)
    alignment = _measured(analysis.alignment)
    factors = _measured(lambda model: analysis.factor_map(model, lags=[1, 8, 20, 3, 27, 2, 12, 7]))
    redux = _measured(lambda model: redux(model, method="readout"))
    hebbian = _measured(construct.hebbian)
    signed = _measured(construct.sign_conditioned)
    matches = _measured(lambda model: construct.correlations(model).matches)

    @cached_property
    def boolean_twin(self) -> Lab:
        """What the second paper describes: a sparse Boolean automaton, trained on the same text."""
        shape = {"hidden": self.model.hidden, "vocab": self.model.vocab}
        return Lab(train(self.text, fan_in=FAN_IN, boolean=True, progress=False, **shape))  # type: ignore[arg-type]

    @cached_property
    def top_lag_agreement(self) -> float:
        exact, printed = (np.abs(sweep(self.model, convention=c).alpha) for c in ("exact", "paper"))
        return float(np.mean(exact.argmax(1) == printed.argmax(1)))

    @cached_property
    def remark_error(self) -> float:
        """At lag 1: the first paper's chain weights, summed, against its equation 6."""
        printed = sweep(self.model, depth=2, convention="paper", gradient=True)
        assert printed.gradient is not None
        entries = (
            self.model.Wx.T[encoded_for(self.model, None).inputs[:-2]] * run(self.model).gate[:-2]
        )
        total = np.vecdot(entries @ self.model.Wh.T, printed.gradient[1:, 0])
        return float(
            np.abs(total - printed.alpha[1:, 1]).sum() / (np.abs(printed.alpha[:, 1]).sum() or 1)
        )

    def skipgram(self, count: int) -> counting.Counts:
        return counting.skipgram(self.text, self.greedy[:count])

    def shuffled_skipgram(self, count: int) -> float:
        shuffled = np.random.default_rng(0).permutation(self.text)
        return counting.skipgram(shuffled, counting.greedy_offsets(shuffled, k=count)).in_sample

    def swapped(self, name: WeightName, share: float = 1.0) -> float:
        """The change in bpc when so much of one array is Hebbian."""
        return bpc(construct.blend(self.model, self.hebbian, name, share)) - self.bpc

    def refitted(self, built: Model, signs: bool = False) -> Model:
        return construct.fit_readout(
            built,
            readout="descent",
            schedule=FROM_CONSTRUCTION,
            warm=True,
            signs=signs,
            progress=False,
        )

    def score(self, build: Any) -> Score:
        return construct.compare({"": build}, self.text, progress=False).scores[""]

    def write_back(self, shift: int, **options: Any) -> Score:
        offsets = [offset + shift for offset in self.greedy]
        return self.score(
            lambda t: construct.write_back(t, offsets=offsets, progress=False, **options)
        )

    def analytic(self, code: Code) -> float:
        """Tuned as the authors do, by the very score that is reported."""
        dynamics = construct.shift_register(
            self.text, readout="analytic", smoothing=1, scale=1, code=code
        )
        grid = [(a, s) for a in (0.5, 1.5, 2.5, 3.5, 5) for s in (0.05, 0.1, 0.15, 0.2, 0.3)]
        fits = (
            construct.fit_readout(dynamics, readout="analytic", smoothing=a, scale=s)
            for a, s in grid
        )
        return min(map(bpc, fits))

    @cached_property
    def authors_analytic(self) -> float:
        return self.analytic("authors")

    @cached_property
    def honest_analytic(self) -> Score:
        return self.score(lambda text: construct.shift_register(text, readout="analytic"))

    def _authors_register(self, text: Any, **options: Any) -> Model:
        rows = range(GROUPS, len(text) - 2)
        return construct.shift_register(text, positions=rows, progress=False, **options)

    @cached_property
    def pinv(self) -> Model:
        unit = self._authors_register(self.text, readout="pinv", scale=1)
        return min((unit.replace(Wy=scale * unit.Wy) for scale in np.arange(2, 101) / 2), key=bpc)

    def from_pinv(self, schedule: Schedule = FROM_PSEUDO_INVERSE) -> float:
        rows = range(GROUPS, len(self.text) - 2)
        return bpc(
            construct.fit_readout(
                self.pinv,
                readout="descent",
                schedule=schedule,
                warm=True,
                positions=rows,
                progress=False,
            )
        )

    @cached_property
    def descended(self) -> tuple[Model, float]:
        """Fitted on the whole text; and the held-out cost when fitted on its first half."""
        whole, half = (
            self._authors_register(t, readout="descent")
            for t in (self.text, self.text[: self.half])
        )
        return whole, self.second_half(half)

    def second_half(self, model: Model) -> float:
        return bpc(model, self.text, positions=slice(self.half, None))

    def trained(self, epochs: int, sparse: bool = False, length: int | None = None) -> Model:
        """From scratch, by the authors' recipe, at the papers' size unless it is sparse."""
        like = self.model
        shape = (
            {"hidden": like.hidden, "vocab": like.vocab, "mask": redux_mask(like)} if sparse else {}
        )
        return train(self.text[:length], optimizer="sgd", epochs=epochs, progress=False, **shape)  # type: ignore[arg-type]
