"""Fitting machines to the data, for a network that follows a small one only on such inputs.

1. The network's states on the training blocks are clustered. Each cluster is a machine state, and
   each transition goes where most of its steps go.
2. A backward pass gives, for each step and each machine state, the error on the rest of the block
   if the machine were in that state. Its sums estimate the cost of redirecting any transition.
3. Transitions are redirected while that lowers the error. Then the state that is cheapest to
   replace by another is removed, and so on down to one state.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from satrnn._util.arrays import F32, F64, Indices
from satrnn.core._model import Model
from satrnn.core.network import start_state
from satrnn.core.readout import likeliest
from satrnn.machine.mealy import Mealy
from satrnn.machine.observations import Blocks
from satrnn.machine.reading import step_cost, successors

# Each cluster count, with the largest error at which its machine is worth the cost of shrinking.
_MAX_INITIAL_ERRORS = {16: 0.15, 48: 0.08, 144: 0.03}
_LLOYD_ITERATIONS, _MAX_CENTROID_SAMPLES = 6, 4096
_MAX_REDIRECT_PASSES, _MERGE_TRIALS = 4, 6
# In multiply-adds: one step and state of a backward pass, and the bookkeeping for one transition.
_ELEMENT_COST, _TRANSITION_COST = 300, 100_000


class Fit(NamedTuple):
    machine: Mealy
    error: float  # weighted, on the training blocks
    states: Indices  # [step, block]: the machine's state before each step


def fit_machines(
    model: Model, blocks: Blocks, work: float, random: np.random.Generator
) -> Iterator[Fit]:
    """Yield machines of many sizes, first that of one state. `work` bounds the multiply-adds."""
    outputs = likeliest(model, successors(model, start_state(model)[None])[0])[None]
    yield _evaluate_machine(Mealy(np.zeros_like(outputs), outputs), 0, blocks)
    features = _project_states(model, blocks.hidden_states)
    for cluster_count, max_error in _MAX_INITIAL_ERRORS.items():
        # Shrinking takes about as long as 20 backward passes at the full size.
        work -= cluster_count * 20 * _ELEMENT_COST * blocks.symbols.size
        work -= cluster_count * len(model.vocab) * (step_cost(model) + _TRANSITION_COST)
        if work < 0:
            return
        machine, first_states = _cluster_states(model, blocks, features, cluster_count, random)
        fit = _evaluate_machine(machine, first_states, blocks)
        fits = _shrink_machine(fit, blocks) if fit.error <= max_error else [fit]
        yield from (each for each in fits if not _memorizes_blocks(each, blocks))
        if fit.error == 0:
            return


def _memorizes_blocks(fit: Fit, blocks: Blocks) -> bool:
    """Held-out steps cannot show this if the data repeats itself."""
    edges = fit.states * fit.machine.transitions.shape[1] + blocks.symbols
    return 2 * len(np.unique(edges[blocks.weights > 0])) > blocks.context_count


def _project_states(model: Model, h: F32) -> F32:
    """Only Wh h affects later outputs. arcsinh bounds the influence of large ReLU states."""
    projected = h.reshape(-1, model.hidden).astype(np.float64) @ model.Wh.T
    return np.arcsinh(projected).astype(np.float32).reshape(h.shape)


def _cluster_states(
    model: Model, blocks: Blocks, features: F32, cluster_count: int, random: np.random.Generator
) -> tuple[Mealy, Indices]:
    """Return a machine with a state for h0 and for each cluster, and each block's first state."""
    is_valid, symbol_count = blocks.weights > 0, len(model.vocab)
    sample = tuple(random.permutation(np.argwhere(is_valid))[:_MAX_CENTROID_SAMPLES].T)
    centroids = _find_centroids(features[sample], cluster_count, random)
    medoids = blocks.hidden_states[sample][_find_nearest(centroids, features[sample])]

    # The network itself supplies the transitions that the blocks never take.
    rows = []
    for h in (start_state(model), *medoids):
        following = successors(model, h[None])[0]
        clusters = _find_nearest(_project_states(model, following), centroids)
        rows.append([1 + clusters, likeliest(model, following)])
    transitions, outputs = np.array(rows).swapaxes(0, 1)

    targets = 1 + _find_nearest(features, centroids)
    sources = np.vstack([np.zeros_like(targets[:1]), targets[:-1]])
    is_valid[0] = blocks.begins_sequence
    edges = sources * symbol_count + blocks.symbols
    transitions = _take_majority(transitions, edges, targets, is_valid.astype(np.float32))
    machine = Mealy(transitions, outputs)
    return machine, _compute_future_errors(machine, blocks)[0].argmin(1) * ~blocks.begins_sequence


def _find_nearest(points: F32, centroids: F32) -> Indices:
    return (points @ centroids.T - np.vecdot(centroids, centroids) / 2).argmax(-1)


def _find_centroids(points: F32, count: int, random: np.random.Generator) -> F32:
    """Run k-means from a k-means++ start. Fewer distinct points give fewer centroids."""
    indices, distances = [0], np.full(len(points), np.inf)
    while len(indices) < count:
        offsets = points - points[indices[-1]]
        distances = np.minimum(distances, np.vecdot(offsets, offsets))
        if not distances.any():
            break
        indices.append(random.choice(len(points), p=distances / distances.sum()))
    centroids = points[indices]
    for _ in range(_LLOYD_ITERATIONS):
        clusters = _find_nearest(points, centroids)
        membership = (clusters == np.unique(clusters)[:, None]).astype(np.float32)
        centroids = membership @ points / membership.sum(1, keepdims=True)
    return centroids


def _take_majority(table: Indices, edges: Indices, values: Indices, weights: F32) -> Indices:
    """Return `table` with each flat index in `edges` set to its value of the highest weight."""
    is_counted, value_count = weights > 0, int(values.max()) + 1
    keys, inverse = np.unique((edges * value_count + values)[is_counted], return_inverse=True)
    keys = keys[np.argsort(-np.bincount(inverse, weights[is_counted]), kind="stable")]
    used_edges, winners = np.unique(keys // value_count, return_index=True)
    updated = table.copy()
    updated.flat[used_edges] = keys[winners] % value_count
    return updated


def _evaluate_machine(machine: Mealy, first_states: Indices | int, blocks: Blocks) -> Fit:
    """Run the blocks from `first_states`, and give each transition its majority output."""
    states = machine.states_before(blocks.symbols.T, first_states).T
    edges = states * machine.transitions.shape[1] + blocks.symbols
    outputs = _take_majority(machine.outputs, edges, blocks.labels, blocks.weights)
    error = blocks.weights[outputs.flat[edges] != blocks.labels].sum(dtype=np.float64)
    return Fit(Mealy(machine.transitions, outputs), float(error), states)


def _compute_future_errors(machine: Mealy, blocks: Blocks) -> F32:
    """Return [step, block, state]: the error from that step on. The last step is the end: 0."""
    length, block_count = blocks.symbols.shape
    errors = np.zeros((length + 1, block_count, machine.size), np.float32)
    transitions, outputs = (np.ascontiguousarray(table.T) for table in machine)
    row_offsets = np.arange(block_count)[:, None] * machine.size
    for step in reversed(range(length)):
        symbols = blocks.symbols[step]
        errors[step] = errors[step + 1].take(row_offsets + transitions[symbols])
        is_wrong = outputs[symbols] != blocks.labels[step, :, None]
        errors[step] += is_wrong * blocks.weights[step, :, None]
    return errors


def _estimate_redirect_costs(fit: Fit, blocks: Blocks) -> tuple[Indices, F64]:
    """Return the flat indices of the used transitions, and [those, target]: the change in error."""
    machine = fit.machine
    edges = (fit.states * machine.transitions.shape[1] + blocks.symbols).ravel()
    order = np.argsort(edges, kind="stable")
    used_edges, starts = np.unique(edges[order], return_index=True)
    errors = _compute_future_errors(machine, blocks)[1:].reshape(len(edges), -1)
    totals = np.add.reduceat(errors[order], starts).astype(np.float64)
    current = totals[np.arange(len(totals)), machine.transitions.flat[used_edges]]
    return used_edges, totals - current[:, None]


def _redirect_transitions(fit: Fit, edges: Indices, costs: F64, blocks: Blocks) -> Fit | None:
    """Apply the most promising redirections, or return None if none lowers the error."""
    count, order = np.count_nonzero(costs.min(1) < 0), np.argsort(costs.min(1), kind="stable")
    while count:  # the estimates ignore interactions, so a rerun confirms them
        transitions = fit.machine.transitions.copy()
        transitions.flat[edges[order[:count]]] = costs[order[:count]].argmin(1)
        trial = _evaluate_machine(Mealy(transitions, fit.machine.outputs), fit.states[0], blocks)
        if trial.error < fit.error:
            return trial
        count //= 2
    return None


def _merge_states(fit: Fit, pairs: list[tuple[int, int]], blocks: Blocks) -> Fit:
    """Replace each pair's first state by its second, which no pair may remove."""
    replacements = np.arange(fit.machine.size)
    for removed, kept in pairs:
        replacements[removed] = kept
    kept_states = list(dict.fromkeys(replacements.tolist()))  # the start state stays first
    new_indices = np.empty_like(replacements)
    new_indices[kept_states] = np.arange(len(kept_states))
    new_indices = new_indices[replacements]
    transitions, outputs = (table[kept_states] for table in fit.machine)
    machine = Mealy(new_indices[transitions], outputs)
    return _evaluate_machine(machine, new_indices[fit.states[0]], blocks)


def _remove_states(fit: Fit, edges: Indices, costs: F64, blocks: Blocks) -> Fit:
    """Remove the state that is cheapest to replace; from a large machine, an eighth of them."""
    size = fit.machine.size
    merge_costs = np.zeros((size, size))
    np.add.at(merge_costs, fit.machine.transitions.flat[edges], costs)
    first_errors = _compute_future_errors(fit.machine, blocks)[0]
    own_errors = np.take_along_axis(first_errors, fit.states[0][:, None], 1)
    np.add.at(merge_costs, fit.states[0], first_errors - own_errors)
    np.fill_diagonal(merge_costs, np.inf)
    ranking = np.argsort(merge_costs, axis=None, kind="stable")[:-size]
    pairs = [divmod(index, size) for index in ranking.tolist()]
    if size < 16:
        trials = (_merge_states(fit, [pair], blocks) for pair in pairs[:_MERGE_TRIALS])
        return min(trials, key=lambda trial: trial.error)
    merges: dict[int, int] = {}
    for removed, kept in pairs:
        if removed not in merges and kept not in merges and removed not in merges.values():
            merges[removed] = kept
        if len(merges) == size // 8:
            break
    return _merge_states(fit, list(merges.items()), blocks)


def _shrink_machine(fit: Fit, blocks: Blocks) -> Iterator[Fit]:
    while True:
        edges, costs = _estimate_redirect_costs(fit, blocks)
        for _ in range(_MAX_REDIRECT_PASSES):
            if (improved := _redirect_transitions(fit, edges, costs, blocks)) is None:
                break
            fit = improved
            edges, costs = _estimate_redirect_costs(fit, blocks)
        yield fit
        if fit.machine.size == 1:
            return
        fit = _remove_states(fit, edges, costs, blocks)
