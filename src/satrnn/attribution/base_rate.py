"""The base rate of a target: its mean probability over the predictions of the background data."""

import numpy as np

from satrnn._util.arrays import F64
from satrnn.attribution.background import get_background_trajectory
from satrnn.attribution.question import Question
from satrnn.attribution.surroundings import surroundings
from satrnn.core._model import Model
from satrnn.core.positions import within
from satrnn.core.readout import logits_of, slabs
from satrnn.core.sampling import sampled
from satrnn.core.trajectory import Trajectory

_MAX_WORK, _MIN_POSITIONS = 1 << 32, 1024  # multiply-adds; a larger readout is sampled


def compute_base_rate(question: Question, t: int) -> float:
    """With `against`, the target's part of the two sides' mean probabilities."""
    model, aim = question.model, question.aim
    source, position = get_background_trajectory(question, t)
    around = surroundings(model, source, position)
    if (means := around._cache.get(compute_base_rate)) is None:
        means = _average_probabilities(model, around.sample or source, around.positions)
        around._cache[compute_base_rate] = means
    rate = means[[question.data.targets[t]] if aim.needs_target else list(aim.targets)].sum()
    if aim.against:
        rate /= max(rate + means[list(aim.against)].sum(), np.finfo(float).tiny)
    return min(float(rate), 1.0)


def _average_probabilities(model: Model, source: Trajectory, span: range) -> F64:
    """[output], over all predictions: a few hundred donors could miss where a rare one is due."""
    data = source.data
    predictions = within(data.scored if len(data.scored) else data.ends - 1, span.start, span.stop)
    max_count = max(_MAX_WORK // (model.hidden * len(data.outputs)), _MIN_POSITIONS)
    # The mean of a single prediction would only repeat its probability.
    positions = sampled(predictions if len(predictions) > 1 else span, None, max_count)[0]
    total = np.zeros(len(data.outputs))
    for chunk in source.chunks(positions, 4096):
        h = chunk.h
        for rows in slabs(model, len(h)):
            logits = logits_of(model, h[rows]).astype(np.float64)
            logits -= logits.max(1, keepdims=True)
            weights = np.exp(logits, out=logits)
            total += np.einsum("t,to->o", 1 / weights.sum(1), weights)
    return total / len(positions)
