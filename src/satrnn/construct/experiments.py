"""The second paper's experiments, each as one scoreboard."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, get_args

import numpy as np

from satrnn._util import checks
from satrnn._util.arrays import Bytes, Mask
from satrnn.construct._compare import Builder, Scoreboard, compare
from satrnn.construct._fit_readout import fit_readout
from satrnn.construct._hebbian import Moments, blend
from satrnn.construct._shift_register import register_dynamics
from satrnn.construct._write_back import Features, WriteBackReadout, write_back
from satrnn.construct.softmax import Schedule
from satrnn.core._model import Model, WeightName
from satrnn.core.controls import shuffled_network
from satrnn.core.encoding import Data
from satrnn.core.needs import byte_text, model_text, need_byte_model
from satrnn.core.sampling import USUAL, sampled
from satrnn.training import train
from satrnn.training.masks import readout_masks
from satrnn.training.recipes import Optimizer

FROM_PSEUDO_INVERSE = Schedule(500, 0.3, 0.3, (150, 300))
FROM_CONSTRUCTION = Schedule(500, 0.5, 0.3, (200, 350))


_FITTED_POSITIONS = 16_384
_SPARSE_LENGTH = 8192


def _fitted(model: Model, text: Bytes, **options: Any) -> Model:
    chosen = sampled(range(len(text) - 1), None, _FITTED_POSITIONS)[0]
    return fit_readout(model, text, positions=chosen, **options)


def _sampling(text: Bytes, most: int) -> str:
    if len(text) - 1 <= most:
        return ""
    return f" Readouts are fitted on {most:,} positions, in even stretches, and scored on all."


def continuum(
    data: Data,
    *,
    dynamics: Model | None = None,
    split: int | None = None,
    progress: bool | None = None,
) -> Scoreboard:
    """Compare every readout, from closed form to converged, on the same frozen dynamics.

    Past 16,384 positions, readouts are fitted on even stretches and scored on all.
    The command is ``satrnn construct continuum``.

    Parameters
    ----------
    data : bytes, path or ndarray
        One text of bytes. A `str` is a path.
    dynamics : Model, optional
        A tanh network of bytes whose states are read out. By default that of `shift_register`.
    split : int, optional
        The held-out score is fitted on the bytes before this position, and taken on the targets
        after it. By default the middle.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Scoreboard
        Eight readouts, each scored in sample and held out.

    See Also
    --------
    fit_readout : Fit one of them.

    Examples
    --------
    >>> text = satrnn.load().data[:300]
    >>> register = satrnn.construct.shift_register(text, groups=2, readout="pinv")
    >>> scores = satrnn.construct.continuum(text, dynamics=register).scores
    >>> loose, tuned = scores["solved, l2 = 1e-6"], scores["solved, l2 cross-validated"]
    >>> loose.in_sample < tuned.in_sample, loose.heldout < tuned.heldout
    (True, False)
    """
    frozen = dynamics or register_dynamics(data)

    def readout(name: str, **options: Any) -> Builder:
        return functools.partial(_fitted, frozen, readout=name, **options)

    def after_pinv(name: str, **options: Any) -> Builder:
        return lambda text: _fitted(
            _fitted(frozen, text, readout="pinv"), text, readout=name, warm=True, **options
        )

    builders = {
        "analytic log-ratio": readout("analytic"),
        "pseudo-inverse": readout("pinv"),
        "then 20 gradient steps": after_pinv("descent", schedule=Schedule(20, 0.5)),
        "then 500 gradient steps": after_pinv("descent", schedule=FROM_PSEUDO_INVERSE),
        "then 20 Newton steps, l2 = 1e-6": after_pinv("newton", l2=1e-6),
        "1000 gradient steps from zero": readout("descent"),
        "solved, l2 = 1e-6": readout("solved", l2=1e-6),
        "solved, l2 cross-validated": readout("solved"),
    }
    note = "More optimisation always lowers the in-sample cost; only the held-out one ranks them."
    note += _sampling(byte_text(data, "a construction"), _FITTED_POSITIONS)
    title = "The optimisation continuum"
    return compare(builders, data, split=split, title=title, note=note, progress=progress)


def swaps(
    model: Model,
    data: Data | None = None,
    *,
    split: int | None = None,
    progress: bool | None = None,
) -> Scoreboard:
    """Compare a trained model with the weights estimated from it, one array at a time.

    The rows are the models of `hebbian` and `sign_conditioned`, with and without a fitted readout;
    a control with shuffled weights; and the trained model with 20%, 50% or all of one array
    Hebbian. If that model was trained on the whole text, only what the construction adds is held
    out. The command is ``satrnn construct swaps``.

    Parameters
    ----------
    model : Model
        The trained network, which must use tanh, read bytes and predict the next one.
    data : bytes, path or ndarray, optional
        One text of bytes. By default the model's own data. A `str` is a path.
    split : int, optional
        The held-out score is fitted on the bytes before this position, and taken on the targets
        after it. By default the middle.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Scoreboard
        Each swap and blend, scored in sample and held out.

    See Also
    --------
    blend : Make one such blend.

    Examples
    --------
    >>> model = satrnn.load()
    >>> scores = satrnn.construct.swaps(model, model.data[:200]).scores
    >>> [round(scores[name].in_sample, 1) for name in ("trained", "trained, 50% Hebbian Wy")]
    [0.2, 0.3]
    """
    known: dict[int, Moments] = {}

    def moments(text: Bytes) -> Moments:
        if len(text) not in known:
            known[len(text)] = Moments(model, text)
        return known[len(text)]

    def refitted(build: Callable[[Bytes], Model]) -> Builder:
        options = {"readout": "descent", "schedule": FROM_CONSTRUCTION, "warm": True}
        return lambda text: _fitted(build(text), text, **options)

    def hebbian(text: Bytes) -> Model:
        return moments(text).hebbian()

    def sign_conditioned(text: Bytes) -> Model:
        return moments(text).sign_conditioned()

    def shuffled(text: Bytes) -> Model:
        return shuffled_network(model, 0).replace(Wy=0 * model.Wy, by=moments(text).prior)

    def mixed(matrix: WeightName, share: float) -> Builder:
        return lambda text: blend(model, hebbian(text), matrix, share)

    builders: dict[str, Builder] = {
        "trained": lambda text: model,
        "Hebbian": hebbian,
        "Hebbian, fitted readout": refitted(hebbian),
        "sign-conditioned": sign_conditioned,
        "sign-conditioned, fitted readout": refitted(sign_conditioned),
        "control: shuffled weights, fitted readout": refitted(shuffled),
    }
    for matrix in ("Wx", "Wh", "bh", "Wy"):
        for share in (0.2, 0.5, 1.0):
            builders[f"trained, {share:.0%} Hebbian {matrix}"] = mixed(matrix, share)
    note = (
        "Every row starts from the trained model. If that was trained on this whole text, the "
        "held-out column holds out only what the construction adds."
    )
    text = model_text(model, data, "swaps")
    note += _sampling(text, _FITTED_POSITIONS)
    return compare(
        builders, text, split=split, title="Swaps and blends", note=note, progress=progress
    )


def write_backs(
    data: Data, *, split: int | None = None, progress: bool | None = None
) -> Scoreboard:
    """Compare the four kinds of `write_back`: hash or log-ratio features, read linearly or by MLP.

    The offsets are chosen on the fitted bytes, and positions that lack one are not scored.
    The command is ``satrnn construct write-back``.

    Parameters
    ----------
    data : bytes, path or ndarray
        One text of bytes, of at most 100 MB. A `str` is a path.
    split : int, optional
        The held-out score is fitted on the bytes before this position, and taken on the targets
        after it. By default the middle.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Scoreboard
        The four, each scored in sample and held out.

    See Also
    --------
    write_back : Fit one of them.

    Examples
    --------
    >>> scores = satrnn.construct.write_backs(satrnn.load().data[:32]).scores
    >>> list(scores)
    ['hash, linear', 'hash, mlp', 'log-ratio, linear', 'log-ratio, mlp']
    >>> all(score.in_sample < score.heldout for score in scores.values())
    True
    """
    builders = {
        f"{features}, {readout}": functools.partial(write_back, features=features, readout=readout)
        for features in get_args(Features)
        for readout in get_args(WriteBackReadout)
    }
    note = "The offsets are chosen on the fitted bytes. Positions that lack one are not scored."
    note += _sampling(byte_text(data, "a construction"), USUAL)
    return compare(builders, data, split=split, title="Write-back", note=note, progress=progress)


def redux_mask(model: Model) -> dict[str, Mask]:
    """The second paper's redux. With no text at hand, a neuron is worth its column's norm."""
    return readout_masks(model, np.linalg.norm(model.Wy, axis=0))


def sparse_training(
    data: Data,
    *,
    like: Model | None = None,
    epochs: Sequence[int] = (50, 500),
    seeds: int = 3,
    optimizer: Optimizer = "sgd",
    length: int | None = None,
    split: int | None = None,
    progress: bool | None = None,
) -> Scoreboard:
    """Compare sparse with dense training from scratch, for each number of epochs and seed.

    The sparse networks have the shape of the papers' redux, their cut-down model: only the largest
    36% of Wh, and the 20 largest columns of Wy. The command is ``satrnn construct sparse``.

    Parameters
    ----------
    data : bytes, path or ndarray
        One text of bytes. A `str` is a path.
    like : Model, optional
        The network that gives the hidden size, the vocabulary and the sparse shape. By default
        one is trained on the fitted bytes.
    epochs : sequence of int, default=(50, 500)
        The lengths of training to compare.
    seeds : int, default=3
        How many seeds to try for each, counting from 0. At most 100.
    optimizer : {"adam", "sgd"}, default="sgd"
        The recipe of `satrnn.train`; "sgd" is that of the papers' authors.
    length : int, optional
        Only the first so many bytes are used. By default 8,192, or twice `split` if that is more.
    split : int, optional
        The held-out score is fitted on the bytes before this position, and taken on the targets
        after it. By default the middle.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Scoreboard
        Each network, scored in sample and held out.

    Examples
    --------
    >>> model = satrnn.load()
    >>> board = satrnn.construct.sparse_training(
    ...     model.data, like=model, epochs=[5], seeds=1, optimizer="adam"
    ... )
    >>> sorted(board.scores, key=lambda name: board.scores[name].heldout)  # the best first
    ['dense, 5 epochs, seed 0', 'sparse, 5 epochs, seed 0']
    """
    whole = byte_text(data, "a construction")
    if length is None:
        length = max(_SPARSE_LENGTH, 0 if split is None else 2 * checks.whole("split", split))
    opening = whole[: checks.whole("length", length, 1)]
    if like is not None:
        need_byte_model(like, "sparse_training")
    teachers: dict[int, Model] = {}

    def build(sparse: bool, count: int, seed: int, text: Bytes) -> Model:
        if len(text) not in teachers:
            teachers[len(text)] = like or train(text, progress=False)
        teacher = teachers[len(text)]
        return train(
            text,
            hidden=teacher.hidden,
            vocab=teacher.vocab,
            mask=redux_mask(teacher) if sparse else None,
            optimizer=optimizer,
            epochs=count,
            seed=seed,
            progress=False,
        )

    builders = {
        f"{kind}, {count} epochs, seed {seed}": functools.partial(
            build, kind == "sparse", count, seed
        )
        for count in epochs
        for kind in ("dense", "sparse")
        for seed in range(checks.whole("seeds", seeds, 1, 100))
    }
    title = "Sparse against dense training"
    note = "While both cost more than byte frequencies do, it is too early to compare them."
    if len(opening) < len(whole):
        note += f" Only the first {len(opening):,} of the {len(whole):,} bytes are used."
    return compare(builders, opening, split=split, title=title, note=note, progress=progress)
