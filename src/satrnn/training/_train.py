"""`train`: truncated BPTT, keeping the best model seen."""

from __future__ import annotations

import dataclasses
import math
import sys
import warnings
from collections.abc import Callable, Mapping

from numpy.typing import ArrayLike

from satrnn._util import checks
from satrnn._util.arrays import Bytes
from satrnn._util.errors import InputError, InputTypeError
from satrnn._util.interrupts import interrupted_once, partial_results_wanted
from satrnn._util.messages import Parameter
from satrnn._util.progress import progress_bar, watched
from satrnn.core._model import Activation, Model, carrying, encoded_for
from satrnn.core._sequences import Sequences
from satrnn.core.encoded import Encoded
from satrnn.core.encoding import Data
from satrnn.core.needs import need_tanh
from satrnn.core.positions import need_predictions
from satrnn.core.tables import reject_table_as_text
from satrnn.core.task import Task, validate_task
from satrnn.core.text import read_text
from satrnn.core.vocabulary import Labels, Vocab, parse_labels, parse_vocab
from satrnn.training.judging import Best, better
from satrnn.training.masks import full_masks
from satrnn.training.memory import validate_memory
from satrnn.training.recipes import RECIPES, SHAPING, Optimizer, usual_window
from satrnn.training.session import Session
from satrnn.training.shaping import Shaping
from satrnn.training.untrained import CHARACTERS, untrained_model

_SAMPLE = 1 << 16  # symbols of the training data that judge a model when none are held out

_CONTINUING_RATE = 0.1  # of the usual one, whose first steps would undo what a model has learnt


class TrainingInterrupted(UserWarning):
    """Ctrl-C ended training early. The best model so far was returned."""


@dataclasses.dataclass(frozen=True)
class Epoch:
    """What `train` tells `on_epoch` after each epoch.

    Attributes
    ----------
    number : int
        How many epochs are done.
    epochs : int
        How many are planned.
    running_bpc : float
        This epoch's mean cost in bits, summed while the weights moved.
    best_bpc : float
        The cost of `best` on the data that judges it, in bits. It is infinite until a model has
        been judged.
    best : Model
        The best model so far.
    """

    number: int
    epochs: int
    running_bpc: float
    best_bpc: float
    best: Model


@watched("training")
def train(
    data: Data,
    *,
    hidden: int | None = None,
    seed: int = 0,
    epochs: int | None = None,
    optimizer: Optimizer = "adam",
    rate: float | None = None,
    clip: float = 5.0,
    window: int | None = None,
    streams: int | None = None,
    heldout: Data | None = None,
    patience: int | None = None,
    fan_in: int | None = None,
    boolean: bool = False,
    mask: Mapping[str, ArrayLike] | None = None,
    start: Model | None = None,
    vocab: Vocab | None = None,
    labels: Labels | None = None,
    task: Task | None = None,
    activation: Activation | None = None,
    on_epoch: Callable[[Epoch], object] | None = None,
    progress: bool | None = None,
) -> Model:
    """Train a model by truncated backpropagation through time.

    The result is the best model seen, `start` included: on `heldout` if that is given, and
    otherwise on up to 65,536 symbols of the training data. Without `heldout` it fits the data as
    closely as it can, so a short text is memorised. Ctrl-C returns the best model so far, with a
    `satrnn.training.TrainingInterrupted` warning.

    With `fan_in` or `boolean`, training takes twice the steps, at the full rate and without
    `patience`, and only models of that form count as seen: `start` is first pruned or rounded to
    it, which changes nothing if it has that form already. Both need the optimizer "adam".

    Parameters
    ----------
    data : bytes, path, ndarray or Sequences
        What to learn: each next symbol, or the labels of `Sequences`. A `str` is a path.
    hidden : int, optional
        The number of neurons. By default 128, or that of `start`.
    seed : int, default=0
        Fixes every random choice.
    epochs : int, optional
        The passes over the data. By default about 6,300 steps' worth and at least 10; for "sgd",
        84,000 steps' worth and at most 4,000.
    optimizer : {"adam", "sgd"}, default="adam"
        The recipe; "sgd" is the authors'. It sets the first weights, the rate's schedule, and the
        defaults of `epochs`, `rate` and `streams`.
    rate : float, optional
        The peak learning rate. By default, for 128 neurons, 0.004 on one stream and 0.002 on
        sequences; for "sgd", 0.01.
    clip : float, default=5.0
        The norm to which gradients are clipped.
    window : int, optional
        How many symbols a step reads, and so how far back a gradient reaches. By default 50, or
        with labels 1000.
    streams : int, optional
        How many stretches of the text, or how many sequences, a step reads side by side. By
        default 1 to 24 for a text and up to 72 for sequences, by the data's size; for "sgd", 1.
    heldout : bytes, path, ndarray or Sequences, optional
        The data that judges the model after each epoch.
    patience : int, optional
        With `heldout`: how many epochs without a gain end training. By default 10.
    fan_in : int, optional
        Prune Wh to so many weights a neuron, on average.
    boolean : bool, default=False
        Give a tanh model whose states are exactly +1 or -1 on every input.
    mask : dict of str to array_like, optional
        For "Wx", "Wh" or "Wy", an array of its shape that is false where a weight must stay zero.
    start : Model, optional
        A model to continue from, by default at a tenth of the usual rate.
    vocab : "characters", bytes, str, list or dict, optional
        The input symbols in index order; "characters" reads a text as UTF-8. By default a text is
        read as bytes, and sequences get the symbols that occur in them, in sorted order.
    labels : list, optional
        The outputs in index order. By default the labels that occur, in sorted order.
    task : {"next_symbol", "classification"}, optional
        What the outputs mean. By default that of `start`, or else "classification" if `data` has
        labels. With "next_symbol", labels are input symbols.
    activation : {"tanh", "relu"}, optional
        By default "tanh", or that of `start`.
    on_epoch : callable, optional
        Called with an `Epoch` after each epoch.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Model
        The best model seen. It carries `data` as its own.

    See Also
    --------
    Sequences : Many inputs, with or without labels.
    Model.save : Keep the result.

    Examples
    --------
    >>> model = satrnn.train(b"hello, world. " * 20, hidden=16, epochs=300)
    >>> satrnn.sample(model, 15, prompt=b"hello", temperature=0)
    b', world. hello,'
    """
    checks.one_of("optimizer", optimizer, RECIPES)
    recipe, seed = RECIPES[optimizer], checks.whole("seed", seed, 0)
    if fan_in is not None or boolean:
        fan_in = None if fan_in is None else checks.whole("fan_in", fan_in, 1, checks.MAX_HIDDEN)
        checks.only_with(
            t"training without {Parameter('fan_in')} and {Parameter('boolean')}", patience=patience
        )
        if optimizer != "adam":
            raise InputError(
                t"{Parameter('fan_in')} and {Parameter('boolean')} need "
                t"{Parameter('optimizer', 'adam')}"
            )
        recipe, patience = SHAPING, None if heldout is None else sys.maxsize
    validate_task(task)
    for source in (data, heldout):
        reject_table_as_text(source)
    given = [
        each if isinstance(each, Sequences) else read_text(each)
        for each in (data, heldout)
        if each is not None
    ]
    continuing = start is not None

    def select_batch_shape(encoded: Encoded) -> tuple[int, int]:
        length = usual_window(encoded) if window is None else window
        count = recipe.streams(encoded) if streams is None else streams
        return (
            checks.whole("window", length, 1, checks.MAX_DEPTH),
            checks.whole("streams", count, 1, 1024),
        )

    def validate_size(encoded: Encoded, hidden_size: int) -> None:
        validate_memory(
            encoded,
            hidden_size,
            *select_batch_shape(encoded),
            has_start=continuing,
            has_mask=mask is not None,
            is_constrained=fan_in is not None or boolean,
        )

    if start is None:
        hidden = checks.whole("hidden", 128 if hidden is None else hidden, 1, checks.MAX_HIDDEN)
        start = untrained_model(
            given, vocab, labels, task, recipe, hidden, activation or "tanh", seed, validate_size
        )
    else:
        _check_start(start, hidden, vocab, labels, task, activation)
        if task is not None:
            start = start.replace(task=task)
        start = carrying(start, given[0])
        need_predictions(encoded_for(start, None))
        validate_size(encoded_for(start, None), start.hidden)
    if boolean:
        need_tanh(start, "boolean")
    masks = full_masks({} if mask is None else mask, start)
    shaping = Shaping(fan_in, bool(boolean), masks)
    start = shaping.beginning(start, not continuing)
    if mask is not None:
        start = start.replace(**{name: getattr(start, name) * keep for name, keep in masks.items()})
    text = encoded_for(start, None)

    window, streams = select_batch_shape(text)
    session = Session(
        start,
        text,
        window=window,
        streams=streams,
        adam=optimizer == "adam",
        clip=checks.positive("clip", clip),
        mask=None if mask is None else masks,
        seed=seed,
        untrained=not continuing,
    )
    steps = session.steps_per_epoch
    total = recipe.epochs(steps) if epochs is None else checks.whole("epochs", epochs, 1)
    if rate is None:
        rate = recipe.rate(start.hidden, session.streams, text)
        rate *= _CONTINUING_RATE if continuing and not shaping.is_active else 1
    peak = checks.positive("rate", rate)
    if heldout is None:
        checks.only_with(t"{Parameter('heldout')}", patience=patience)
    patience = checks.whole("patience", 10 if patience is None else patience, 1)
    judge = text.sample(_SAMPLE) if heldout is None else _held_out(start, given[1], text)
    # Without held-out data, judging is kept to a few percent of the time.
    interval = 1 if heldout is not None else math.ceil(20 * len(judge) / len(text))

    start = shaping.finished(start)
    best = Best(start, judge)

    # In a function of its own: Python 3.14 lets a Ctrl-C at a loop's end skip the enclosing `try`.
    def run_epochs(advance: Callable[[int, str], object]) -> None:
        note = ""
        for epoch in range(total):
            running = 0.0
            for step in range(steps):
                shaping.prepare(session, (epoch + step / steps) / total)
                running += session.step(peak * recipe.schedule(epoch, step / steps, total))
                advance(1, note)
            has_its_form = epoch + 1 >= shaping.settled_by * total
            if has_its_form and (total - 1 - epoch) % interval == 0:
                best.consider(shaping.finished(session.model()))
            note = f"{running:.3f} bpc"
            if on_epoch is not None:
                on_epoch(Epoch(epoch + 1, total, running, best.bpc, best.model))
            if heldout is not None and best.misses >= patience:
                return

    with interrupted_once():
        try:
            if continuing:
                best.consider(start)
            with progress_bar("training", total * steps, progress) as advance:
                run_epochs(advance)
            if continuing and heldout is None and len(judge) < len(text):
                return better(start, best.model, text, progress)  # the sample may have misled
            if math.isinf(best.bpc):
                raise InputError(
                    t"training diverged: the ReLU states overflow; lower {Parameter('rate')}"
                )
            return best.model
        except KeyboardInterrupt:
            if not partial_results_wanted():
                raise
            warning = TrainingInterrupted("training was interrupted")
            warnings.warn(warning, stacklevel=3)  # the caller, past `watched`
            return best.in_a_hurry(shaping.finished(session.model()))


def _check_start(
    start: Model,
    hidden: int | None,
    vocab: Vocab | None,
    labels: Labels | None,
    task: Task | None,
    activation: Activation | None,
) -> None:
    if not isinstance(start, Model):
        raise InputTypeError(f"start must be a satrnn.Model, not {type(start)}")
    if hidden not in (None, start.hidden):
        raise InputError(
            t"{Parameter('hidden')} is {hidden}, but the model to continue from has "
            t"{start.hidden} neurons"
        )
    if isinstance(vocab, str) and vocab == CHARACTERS:
        raise InputError("the model to continue from has its own vocab; leave it out")
    for name, differs in [
        ("vocab", vocab is not None and parse_vocab(vocab) != start._inputs),
        ("labels", labels is not None and parse_labels(labels).names != start.labels),
        ("task", task is not None and start._task not in (None, task)),
        ("activation", activation not in (None, start.activation)),
    ]:
        if differs:
            raise InputError(
                t"{Parameter(name)} differs from that of the model to continue from; leave it out"
            )


def _held_out(model: Model, heldout: Bytes | Sequences, training: Encoded) -> Encoded:
    data = encoded_for(model, heldout)
    if data.predicts_next != training.predicts_next:
        raise InputError(
            "the training data and the held-out data must both have labels, or neither"
        )
    if not len(data.scored):
        why = data.why_unscored or "it needs at least 2 symbols"
        raise InputError(f"the held-out data has nothing to predict: {why}")
    return data
