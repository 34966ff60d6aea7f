"""Ways to choose the weights that stay. All work on Wx, Wh and Wy laid end to end."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from satrnn._util.arrays import F32, Indices, Mask
from satrnn.core._model import Model, encoded_for
from satrnn.core._run import run
from satrnn.core.controls import mirror
from satrnn.core.encoded import Encoded
from satrnn.core.network import is_sigmoid
from satrnn.training.judging import cost_of
from satrnn.training.masks import top
from satrnn.training.recipes import RECIPES, usual_window
from satrnn.training.session import Session, output_counts

MATRICES = ("Wx", "Wh", "Wy")
STAGES = 100
_RETRIES, _RETRY_STAGES = 8, 12
MASK_STAGES = STAGES + _RETRIES * _RETRY_STAGES
_ATTEMPTS = 3
_JUDGED = 65_536  # symbols
_STRETCH = 64  # predictions


def joined(source: Model | Mapping[str, NDArray[Any]]) -> NDArray[Any]:
    arrays = vars(source) if isinstance(source, Model) else source
    return np.concatenate([arrays[name].ravel() for name in MATRICES])


def parted(model: Model, values: NDArray[Any]) -> dict[str, NDArray[Any]]:
    pieces = np.split(values, [model.Wx.size, model.Wx.size + model.Wh.size])
    return {n: p.reshape(getattr(model, n).shape) for n, p in zip(MATRICES, pieces, strict=True)}


def keeping(model: Model, keep: Mask) -> Model:
    return model.replace(**parted(model, np.where(keep, joined(model), 0)))


def ranked(model: Model, scores: NDArray[Any]) -> Indices:
    """The non-zero weights, best first. Where scores tie, the text's use and then size decide."""
    sizes = np.abs(joined(model))
    kept = np.flatnonzero(sizes)
    return kept[np.lexsort((-sizes[kept], ~_in_use(model)[kept], -scores[kept]))]


def first(model: Model, order: Indices, count: int) -> Model:
    """The model with only the first `count` weights of `order`."""
    own = joined(model)
    values = np.zeros_like(own)
    values[order[:count]] = own[order[:count]]
    return model.replace(**parted(model, values))


def unread(model: Model) -> Mask:
    """The input weights of symbols that the data lacks, which can go at no cost."""
    read = {"Wx": np.broadcast_to(encoded_for(model, None).counts > 0, model.Wx.shape)}
    return ~joined(
        read | {name: np.ones(getattr(model, name).shape, bool) for name in MATRICES[1:]}
    )


def _wanted(model: Model) -> Mask:
    """The rows of Wy whose outputs occur in the data."""
    return (output_counts(encoded_for(model, None)) > 0)[-len(model.by) :] | is_sigmoid(model)


def _in_use(model: Model) -> Mask:
    """The non-zero weights, less those of symbols and outputs that the data lacks."""
    read = encoded_for(model, None).counts > 0
    reached = {"Wx": model.Wx * read, "Wh": model.Wh, "Wy": model.Wy * _wanted(model)[:, None]}
    return joined(reached) != 0


class _Trainer:
    """Adam with noisy pre-activations, run by steps so that a stage costs the same on any text."""

    def __init__(
        self, start: Model, seed: int, noise: float, advance: Callable[[], object]
    ) -> None:
        data = encoded_for(start, None)
        shape = {"window": usual_window(data), "streams": RECIPES["adam"].streams(data)}
        self.session = Session(start, data, **shape, adam=True, clip=5.0, seed=seed)  # type: ignore[arg-type]
        self.session.add_noise(noise)
        self.advance = advance

    def train(self, stages: float, rate: float, fading: bool = False) -> None:
        steps = round(210 * stages)
        for step in range(steps):
            self.session.step(rate * (1 - fading * step / steps))
        self.advance()

    def sharpness(self) -> F32:
        return joined(self.session.squared_gradients())


def _judged(model: Model) -> Encoded:
    return encoded_for(model, None).sample(_JUDGED)


def gone_astray(model: Model, small: Model) -> bool:
    """Whether `small` falls off the model's trajectory somewhere, but follows it elsewhere."""
    if math.isinf(cost_of(small, _judged(model))):
        return True
    own, other = (run(each, _judged(model)).bits for each in (model, small))
    losses = [part.mean() for part in np.array_split(other - own, math.ceil(len(own) / _STRETCH))]
    return bool(max(losses) > max(0.5, 10 * np.median(losses)))


def learn_mask(model: Model, budget: int, seed: int, advance: Callable[[], object]) -> list[Model]:
    """The steps of the best search. One that goes astray is made again with other noise."""
    searches = []
    for attempt in range(_ATTEMPTS):
        searches.append(list(_search_mask(model, budget, seed + (attempt << 32), advance)))
        if not gone_astray(model, searches[-1][-1]):
            break
    return min(searches, key=lambda steps: _sturdy_cost(steps[-1]))


def _search_mask(
    model: Model, budget: int, seed: int, advance: Callable[[], object]
) -> Iterator[Model]:
    """Ever smaller subsets of the unchanged weights; the final one has been made to work.

    1. Each free weight may move between 0 and its own value, and is trained.
    2. At each stage, those most clearly at one end are fixed there.
    3. The free ones make up for that, until none is left.
    4. The last choices have nothing to make up for them. So, some times over, a random part is
       freed and fixed again, and the result is taken if it is better.
    """
    own, usable = joined(model), _in_use(model)
    if usable.sum() <= budget:
        # Those that the data never reads cost nothing to drop; absent outputs' may.
        yield keeping(model, top(np.abs(own) + usable * np.abs(own).max(), budget))
        return
    trainer = _Trainer(keeping(model, usable), seed, 0.035, advance)

    def decide(free: Mask, kept: Mask, stages: int) -> Iterator[Mask]:
        """Empties `free` into `kept`, yielding what has not been dropped yet."""
        ones = budget - int(kept.sum())
        zeros = int(free.sum()) - ones
        for stage in range(1, stages + 1):
            bounds = (np.where(free, end(own, 0), own * kept) for end in (np.minimum, np.maximum))
            trainer.session.confine(*(parted(model, bound) for bound in bounds))
            trainer.train(4 if stage == 1 else 1, 3e-4)
            # The squared error that rounding up saves over rounding down, weighted by sharpness.
            gain = own * (2 * joined(trainer.session.model()) - own) * trainer.sharpness() ** 0.25
            order = np.flatnonzero(free)[np.argsort(gain[free], kind="stable")]
            left = (1 - stage / stages) ** 2
            stop = len(order) - (budget - int(ones * left) - int(kept.sum()))
            start = stop - int(ones * left) - int(zeros * left)
            kept[order[stop:]] = True
            free[order[:start]] = free[order[stop:]] = False
            yield kept | free

    best = np.zeros_like(usable)
    for stage, remaining in enumerate(decide(usable.copy(), best, STAGES)):
        if stage % 10 == 0:
            yield keeping(model, remaining)
    random, lowest = np.random.default_rng(seed), _sturdy_cost(keeping(model, best))
    for _ in range(_RETRIES):
        freed = usable & (random.random(len(own)) < 0.1)
        *_, trial = decide(freed, best & ~freed, _RETRY_STAGES)
        if (cost := _sturdy_cost(keeping(model, trial))) < lowest:
            best, lowest = trial, cost
    yield keeping(model, best)


def _sturdy_cost(model: Model) -> float:
    """The worse of two roundings, so that a lucky trajectory cannot win."""
    return max(cost_of(each, _judged(model)) for each in (model, mirror(model)))


def prune_and_retrain(
    model: Model, budget: int, seed: int, advance: Callable[[], object]
) -> Iterator[Model]:
    """Ever smaller models, each trained on from the last; the final one has settled."""
    keep, present = _in_use(model), _wanted(model)
    most = max(int(keep.sum()), budget)
    # With one bias for all the absent outputs, Session trains them as one.
    by = np.where(present, model.by, model.by[~present].sum() / max(int(np.sum(~present)), 1))
    trainer = _Trainer(keeping(model, keep).replace(by=by), seed, 0.03, advance)
    rate = RECIPES["adam"].rate(model.hidden, 1, encoded_for(model, None)) / 2
    for stage in range(1, STAGES + 1):
        trainer.session.keep_only(parted(model, keep))
        trainer.train(1.5, rate)
        current = trainer.session.model()
        if stage % 8 == 2 and stage < STAGES - 20:
            yield current
        harm = joined(current) ** 2 * trainer.sharpness() ** 0.25 * keep
        keep = top(harm, math.floor(budget * (most / budget) ** (1 - stage / STAGES) ** 2))
    trainer.session.keep_only(parted(model, keep))
    trainer.train(50, rate, fading=True)
    yield trainer.session.model()
