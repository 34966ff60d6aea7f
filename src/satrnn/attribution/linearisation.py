"""The network as a linear map from its inputs to a score: by tangents, or by secants."""

import functools
from typing import NamedTuple

import numpy as np

from satrnn._kernels.state_buffer import StateBuffer
from satrnn._util.arrays import F32, F64, Codes, Mask
from satrnn._util.errors import RangeError
from satrnn.attribution.carriers import mean_gradient
from satrnn.attribution.contrast import Contrast
from satrnn.attribution.gradient import fill_gradients, wide_recurrence
from satrnn.attribution.question import Question
from satrnn.core._model import Model
from satrnn.core.goal import NEURON
from satrnn.core.network import gate_of


class Linearisation(NamedTuple):
    """Arrays of [lag, H]. alpha[lag] is the sum of all the chains that enter at that lag."""

    gates: F64
    entries: F32
    seed: F64
    alpha: F64
    z: F32  # of the actual run, which names the events
    replaced_by: Codes | None = None  # for a secant: [lag], the reference's symbols


def tangent(question: Question, t: int, lags: int, states: StateBuffer) -> Linearisation:
    alpha, gradient = np.zeros((1, lags)), np.zeros((1, lags, question.model.hidden))
    fill_gradients(question, states, np.array([t]), alpha, gradient)
    window = slice(t + 1 - lags - states.origin, t + 1 - states.origin)
    z, gates = states.z[window][::-1], states.derivatives[window][::-1].astype(np.float64)
    if not gates.all():  # float64 may still hold what f32 cannot
        gates[gates == 0] = gate_of(question.model, z[gates == 0])
    if question.aim.kind == NEURON:
        gates[0] = 1  # its pre-activation lies before its gate
    entries = question.columns.of_symbol[question.data.inputs[t + 1 - lags : t + 1][::-1]]
    return Linearisation(gates, entries, gradient[0, 0].copy(), alpha[0], z)


def secant_gates(model: Model, z: F32, z0: F32) -> F64:
    """(h - h0) / (z - z0). For tanh it is sinhc(z - z0) sech z sech z0, which cannot cancel."""
    a, b = z.astype(np.float64), z0.astype(np.float64)
    gap = np.abs(a - b)
    if model.activation == "relu":
        return np.divide(np.abs(a.clip(0) - b.clip(0)), gap, gate_of(model, z), where=gap > 0)
    spread = np.divide(-np.expm1(-2 * gap), 2 * gap, np.ones_like(gap), where=gap > 0)
    depth = np.where(a * b > 0, np.minimum(np.abs(a), np.abs(b)), 0)
    ends = (1 + np.exp(-2 * np.abs(a))) * (1 + np.exp(-2 * np.abs(b)))
    return 4 * np.exp(-2 * depth) * spread / ends


class Secant:
    """Between the reference and the actual run, or the one in which only free[lag, j] may differ.

    Arrays are [pair, lag, H]. The score changes by `back` for each unit of `change` in a state.
    """

    def __init__(self, contrast: Contrast, free: Mask | None = None) -> None:
        model, aim, h0 = contrast.question.model, contrast.question.aim, contrast.h0
        z, h = (contrast.z, contrast.h) if free is None else contrast.masked(free)
        self.contrast, self.change = contrast, h.astype(np.float64) - h0
        self.effect = float(contrast.scores(z, h).mean()) - contrast.reference_score
        self.gates = secant_gates(model, z, contrast.z0) * contrast.exists[..., None]
        if free is not None:
            self.gates *= free
        if aim.kind == NEURON:
            self.gates[:, 0] = 1
        self.back = np.empty_like(self.gates)
        self.back[:, 0] = mean_gradient(model, aim, h0[:, 0], self.change[:, 0], contrast.own)
        with np.errstate(over="ignore", invalid="ignore"):
            for lag in range(1, h.shape[1]):
                passed = self.back[:, lag - 1] * self.gates[:, lag - 1]
                self.back[:, lag] = passed @ wide_recurrence(model)
        if not np.isfinite(self.back).all():
            raise RangeError("the chains grow past float64's range; give a shorter reference")

    @functools.cached_property
    def flows(self) -> F64:
        """[lag, j]: the mean part of the effect that passes each event."""
        return (self.back * self.change).mean(0)

    def linearisation(self) -> Linearisation:
        """Of the first pair."""
        c = self.contrast
        alpha = np.vecdot(c.entries[0], self.back[0] * self.gates[0])
        entries = c.entries[0].astype(np.float32)
        return Linearisation(
            self.gates[0], entries, self.back[0, 0], alpha, c.z[0], c.references[0]
        )
