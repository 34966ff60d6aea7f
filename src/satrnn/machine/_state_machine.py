"""`state_machine`: the automaton that a network has learnt, and whether it always follows it."""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING, Literal

import numpy as np

from satrnn._kernels import BACKEND
from satrnn._util import checks
from satrnn._util.arrays import Indices
from satrnn._util.errors import InputError, RangeError
from satrnn._util.progress import progress_bar, watched
from satrnn._util.spelling import Symbols
from satrnn.core._model import Model, check_model, encoded_for
from satrnn.core.encoding import Data
from satrnn.core.result import UNLISTED, Result
from satrnn.core.vocabulary import Symbol
from satrnn.machine.alphabet import expand_machine, expand_proof
from satrnn.machine.deciding import WORK, Decision
from satrnn.machine.mealy import Mealy
from satrnn.machine.observations import Agreement
from satrnn.machine.proving import Proof
from satrnn.machine.reading import labels_along
from satrnn.machine.search import MachineSearch

if TYPE_CHECKING:
    from satrnn.display.view import View

Verdict = Literal["proved", "refuted", "undecided", "no small machine fits"]


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class StateMachine(Result):
    """A Mealy machine and a verdict on it, as `state_machine` returns them.

    It starts in state 0. Reading ``vocab[x]`` in state s, it goes to ``transitions[s, x]`` and
    gives ``labels[outputs[s, x]]``, which stands for the network's likeliest output. If no small
    machine fits, it has no states.

    Attributes
    ----------
    transitions : ndarray of int, of shape (n_states, V)
        The next state, by state and symbol; -1 for a symbol outside `alphabet`.
    outputs : ndarray of int, of shape (n_states, V)
        The index of the output, by state and symbol; -1 likewise.
    vocab : bytes or tuple of str
        The input symbols in index order.
    alphabet : bytes or tuple of str
        The symbols that the machine reads and the verdict covers: those of the data, or all.
    labels : bytes or tuple of str
        The outputs in index order.
    agreement : float
        The share of steps at which the machine and the network agree. If no small machine fits,
        that of the best one found, or NaN.
    heldout_agreement : float
        The same at the steps of the data that no machine was fitted to, or NaN if there are none.
    labelled_agreement : float
        The same at the steps that have a label, where only some do; otherwise NaN.
    on_data : bool
        Whether that was measured on all of the data, and not on 2,000 random words of 14 symbols
        or more.
    verdict : {"proved", "refuted", "undecided", "no small machine fits"}
        Whether they agree on all words over `alphabet`, of any length.
    counterexample : bytes, tuple of str or None
        If refuted: a word at whose end they differ.
    network_label : bytes, str or None
        What the network gives there.
    machine_label : bytes, str or None
        What the machine gives there.
    tried : dict of str to int
        Counts of the random and the repetitive words, the network states explored, and the boxes.
    backend : str
        The kernels that computed it: "baseline", "avx2" or "avx512".
    proof : Proof or None
        If proved: the proof, which can be saved.
    """

    transitions: Indices
    outputs: Indices
    vocab: Symbols
    alphabet: Symbols
    labels: Symbols
    agreement: float
    heldout_agreement: float
    labelled_agreement: float
    on_data: bool
    verdict: Verdict
    counterexample: Symbols | None
    network_label: Symbol | None
    machine_label: Symbol | None
    tried: dict[str, int]
    backend: str
    proof: Proof | None = dataclasses.field(metadata=UNLISTED)
    _obstacle: str  # to a finer machine, or to a proof
    _step_count: int  # of the data

    def to_dot(self) -> str:
        """Write the machine for Graphviz.

        Returns
        -------
        str
            The DOT source, which AALpy's ``load_automaton_from_file(path, "mealy")`` reads too.
        """
        from satrnn.display.dot import mealy_dot

        if not len(self.transitions):
            raise InputError("no small machine fits this network, so there is none to draw")
        return mealy_dot(self)

    def _view(self) -> View:
        from satrnn.display.views.machine import machine_view

        return machine_view(self)


@watched("seeking a machine")
def state_machine(
    model: Model,
    data: Data | None = None,
    *,
    full_vocab: bool = False,
    max_states: int = 200,
    effort: float = 1.0,
    seed: int = 0,
    progress: bool | None = None,
) -> StateMachine:
    """Find the smallest Mealy machine that the network follows, and judge it on every word.

    The machine must give the network's likeliest output at 95% of the steps. It is then proved,
    refuted by a short word, or left undecided. With data, it reads only the data's symbols. If the
    network follows no small machine on all words over those, one is fitted to the data.

    Parameters
    ----------
    model : Model
        The network.
    data : bytes, path, ndarray or Sequences, optional
        Where they must agree. By default the model's own data, or without any, random words. A
        `str` is a path.
    full_vocab : bool, default=False
        Make the machine and the verdict cover the symbols that the data lacks, too.
    max_states : int, default=200
        The most states that the machine may have.
    effort : float, default=1.0
        Scales the work that this may take: at 1, up to about 20 seconds and a pass over the data.
        Work is counted and not timed, so the verdict does not depend on the computer's speed.
    seed : int, default=0
        Fixes every random choice.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    StateMachine
        Its `transitions` and `outputs` by state and symbol, the `agreement`, and the `verdict`,
        with a `proof` or a `counterexample`. Its `to_dot` draws it.

    See Also
    --------
    train : With ``boolean=True``, gives networks that are easy to prove.
    satrnn.analysis.fixed_points : The network's orbits under one held symbol.

    Examples
    --------
    One neuron that latches at the first "1":

    >>> weights = [[0, 80]], [[40]], [0], [[1]], [0]
    >>> model = satrnn.Model(*weights, vocab="01", labels=["none", "seen"], h0=[-1])
    >>> machine = satrnn.state_machine(model)
    >>> machine.verdict, machine.transitions.tolist()
    ('proved', [[0, 1], [1, 1]])
    """
    check_model(model)
    most, effort = (
        checks.whole("max_states", max_states, 1, 10_000),
        checks.positive("effort", effort),
    )
    checks.whole("effort", math.ceil(effort), most=1_000_000)
    random = np.random.default_rng(checks.whole("seed", seed, 0))
    text = None if data is None and model.data is None else encoded_for(model, data)
    if text is not None and not len(text):
        raise InputError("the text is empty; give it at least one symbol")
    vocab_size = len(model.vocab)
    alphabet = np.arange(vocab_size) if text is None or full_vocab else np.flatnonzero(text.counts)
    with progress_bar("finding the machine", WORK * effort, progress) as advance:
        search = MachineSearch(model, alphabet, most, effort, random, advance)
        try:
            best = search.find_machine(text)
        except RangeError:  # on the data: it names the position
            raise
        except OverflowError:
            raise RangeError(
                "the ReLU state overflows on the words tried, so no machine can follow it"
            ) from None
    agreement = Agreement() if best is None else best.agreement
    machine = Mealy(*np.empty((2, 0, vocab_size), np.int64))
    verdict: Verdict = "no small machine fits"
    found = Decision(None, None, {}, search.obstacle)
    if best is not None and best.decision is not None and best.fits:
        machine, found = expand_machine(best.machine, alphabet, vocab_size), best.decision
        verdict = (
            "proved" if found.proof else "undecided" if found.counterexample is None else "refuted"
        )
    symbols = alphabet.astype(np.int32)
    word = None if found.counterexample is None else symbols[found.counterexample]
    given: list[Symbol | None] = [None, None]
    if word is not None:
        ends = labels_along(model, word[None]), machine.labels_along(word[None])
        given = [model._outputs.symbol(labels.item(-1)) for labels in ends]
    return StateMachine(
        transitions=machine.transitions,
        outputs=machine.outputs,
        vocab=model._inputs.listed,
        alphabet=model._inputs.symbols(symbols),
        labels=model._outputs.listed,
        agreement=agreement.overall,
        heldout_agreement=agreement.heldout,
        labelled_agreement=agreement.labelled,
        on_data=text is not None,
        verdict=verdict,
        counterexample=None if word is None else model._inputs.symbols(word),
        network_label=given[0],
        machine_label=given[1],
        tried=found.tried,
        backend=BACKEND,
        proof=found.proof and expand_proof(found.proof, alphabet, vocab_size),
        _obstacle=found.obstacle,
        _step_count=0 if text is None else len(text),
    )
