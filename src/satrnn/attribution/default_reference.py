"""The default counterfactual input: which symbol is replaced, and by which."""

import numpy as np

from satrnn._util.arrays import F32, Codes, Indices
from satrnn.attribution.background import get_background
from satrnn.attribution.context import Shares
from satrnn.attribution.question import Question
from satrnn.core.goal import NEURON
from satrnn.core.network import is_off
from satrnn.core.readout import logits_of, wide_scores
from satrnn.core.rerun import Swaps, rerun

CLEAR_EFFECT = 0.1  # nats
_COMMON_COUNT, _MAX_CANDIDATES = 15, 63  # replacement symbols, by frequency


def select_references(
    question: Question, t: int, evidence: Shares, row: int, seed: int
) -> list[Codes]:
    """The reference for the leading symbol; if that is x[t], also for the strongest earlier one.

    `evidence[row]` belongs to position t. The question's aim is the score that is compared.
    """
    lag_count = question.data.lags(t, question.depth)
    alpha, margin = evidence.alpha[row, :lag_count], 2 * evidence.standard_error[row, :lag_count]
    # Where the window reaches the start, the remainder belongs to the start state, not to symbols.
    total = alpha.sum() + evidence.remainder[row] * (lag_count <= question.data.step(t))
    direction = -1 if total < 0 else 1
    lag = int(np.argmax(np.where(alpha != 0, direction * alpha - margin, -np.inf)))
    references = [_replace_symbol(question, t, lag, direction, seed)]
    if lag == 0 and alpha[1:].any():
        lag = 1 + int(np.argmax(np.where(alpha != 0, np.abs(alpha) - margin, -np.inf)[1:]))
        references.append(_replace_symbol(question, t, lag, np.sign(alpha[lag]), seed))
    return references


def _replace_symbol(question: Question, t: int, lag: int, direction: int, seed: int) -> Codes:
    """The symbols from `lag` on, the first replaced. The effect should have the sign `direction`.

    Of the replacements that change the model's choice it takes the median, and else the strongest.
    """
    model, data, first = question.model, question.data, t - lag
    window = data.inputs[first : t + 1]
    if not len(candidates := _list_candidates(question, t, lag, seed)):
        return window
    symbols = np.append(window[0], candidates)
    firsts, lengths = np.full((2, len(symbols)), [[first], [lag + 1]])
    starts = np.broadcast_to(question.path.state_before(first), (len(symbols), model.hidden))
    swaps = Swaps(np.arange(len(symbols), dtype=np.int32)[:, None], model.Wx.T[symbols])
    with rerun(model, data, firsts, lengths, starts, swaps) as runs:
        z, h = runs.compute_states(lag)
    if question.aim.kind == NEURON:
        scores = z[:, question.aim.targets[0]].astype(np.float64)
        choices = is_off(model, z[:, question.aim.targets[0]]).astype(np.int64)
    else:
        scores = wide_scores(model, question.aim, h, np.full(len(h), data.targets[t]))
        choices = _predict_choices(question, t, h)
    effects = direction * (scores[0] - scores[1:])
    is_decisive = (choices[1:] != choices[0]) & (np.abs(effects) >= CLEAR_EFFECT)
    is_aligned, is_common = effects > 0, np.arange(len(effects)) < _COMMON_COUNT
    best = effects.argmax()
    for preferred in (is_decisive & is_aligned & is_common, is_decisive & is_aligned, is_decisive):
        if len(indices := np.flatnonzero(preferred)):
            best = indices[np.argsort(effects[indices], kind="stable")[len(indices) // 2]]
            break
    return np.append(candidates[best], window[1:])


def _list_candidates(question: Question, t: int, lag: int, seed: int) -> Indices:
    """Other symbols that the background reads there, or else anywhere; the most frequent first."""
    data, background = question.data, get_background(question, np.array([t]), seed)
    others = data.vocabulary.by_name[data.vocabulary.by_name != data.inputs[t - lag]]
    for counts in (background.count_symbols(data.step(t - lag)), background.data.counts):
        if len(seen := others[counts[others] > 0]):
            return seen[np.argsort(-counts[seen], kind="stable")[:_MAX_CANDIDATES]]
    return others[:_MAX_CANDIDATES]


def _predict_choices(question: Question, t: int, h: F32) -> Indices:
    """The likeliest output for each state, or -1 for any target. `against` leaves two sides."""
    aim, logits = question.aim, logits_of(question.model, h)
    targets = [question.data.targets[t]] if aim.needs_target else list(aim.targets)
    target_logits = np.logaddexp.reduce(logits[:, targets], axis=1)
    if aim.against:
        return np.where(target_logits > np.logaddexp.reduce(logits[:, aim.against], axis=1), -1, 0)
    logits[:, targets] = -np.inf
    return np.where(target_logits > logits.max(1), -1, logits.argmax(1))
