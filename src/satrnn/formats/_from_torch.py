"""`from_torch`: a model from live modules, checked against them."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from satrnn._util.errors import FormatError, InputTypeError, optional
from satrnn.core._model import Model
from satrnn.core.encoding import Data
from satrnn.core.task import Task
from satrnn.formats.arguments import Listing, model_from
from satrnn.formats.confirming import Check, confirm
from satrnn.formats.contents import Contents, Tensor, gated, unsupported
from satrnn.formats.roles import fold
from satrnn.formats.torch_pickles import as_array

_PROBED_STEPS = 16
_ROUNDINGS = 16  # of the modules' own type, relative to the sum of the terms' sizes


def from_torch(
    rnn: Any,
    head: Any,
    embedding: Any = None,
    data: Data | None = None,
    vocab: Listing | None = None,
    *,
    labels: Listing | None = None,
    task: Task | None = None,
    h0: ArrayLike | None = None,
    check: Check | None = None,
) -> Model:
    """Make a model from live PyTorch modules, and check it against them.

    The modules are run once, and must do what the result does. That cannot show how your own code
    joins them, but `check` can.

    Parameters
    ----------
    rnn : torch.nn.RNN or torch.nn.RNNCell
        One forward layer, of tanh or ReLU.
    head : torch.nn.Linear
        The readout.
    embedding : torch.nn.Embedding, optional
        What feeds the RNN. It is folded into Wx. By default the inputs are one-hot.
    data : bytes, path, ndarray or Sequences, optional
        The data that the model is to carry. A `str` is a path.
    vocab : bytes, str, list, dict or path, optional
        The input symbols in index order, or a file of them. By default the 256 bytes.
    labels : list or path, optional
        The outputs in index order, or a file of them, where they are not the input symbols.
    task : {"next_symbol", "classification"}, optional
        What the outputs mean, as in `Model`. It is needed for a single output without `labels`.
    h0 : array_like of shape (H,), optional
        The state in which each sequence starts. By default zero.
    check : tuple of (inputs, logits), optional
        Refuse a model that does not give the logits, or the probabilities, that your own code
        gives, as in `load`.

    Returns
    -------
    Model
        A copy of the weights, which does not follow later changes to the modules.

    See Also
    --------
    load : Read a saved state dict, also of a hand-written cell.
    to_torch : The other way round.

    Examples
    --------
    >>> from torch import nn
    >>> rnn, head, embedding = nn.RNN(4, 8), nn.Linear(8, 2), nn.Embedding(3, 4)
    >>> satrnn.from_torch(rnn, head, embedding, vocab="abc", labels=["no", "yes"])
    <satrnn.Model: 8 neurons, 3 symbols, 2 labels, no text>
    """
    torch = optional("torch", "torch")
    if not (
        isinstance(rnn, torch.nn.RNNBase | torch.nn.RNNCellBase)
        and isinstance(head, torch.nn.Linear)
        and isinstance(embedding, torch.nn.Embedding | None)
    ):
        raise InputTypeError(
            "from_torch takes an nn.RNN or nn.RNNCell, an nn.Linear and an nn.Embedding; for a "
            "hand-written cell, save its state dict and use satrnn.load"
        )
    try:
        _refuse_other_kinds(torch.nn, rnn)
        with torch.no_grad(), _evaluating(rnn, head, embedding):
            contents = _probed(torch, rnn, head, embedding)
        model = model_from(fold(contents, {}), vocab, None, labels, h0, task, is_elman=True)
        if check is not None:
            confirm(model, check)
    except FormatError as error:
        raise FormatError(t"cannot convert these modules: {error}") from error
    return model.replace(data=data) if data is not None else model


def _refuse_other_kinds(nn: Any, rnn: Any) -> None:
    if isinstance(rnn, nn.LSTM | nn.LSTMCell | nn.GRU | nn.GRUCell):
        raise gated(3 if isinstance(rnn, nn.GRU | nn.GRUCell) else 4)
    if getattr(rnn, "bidirectional", False):
        raise unsupported("bidirectional")
    if getattr(rnn, "num_layers", 1) > 1:
        raise unsupported("a stacked RNN")


@contextlib.contextmanager
def _evaluating(*roots: Any) -> Iterator[None]:
    """In training mode, running a module under spectral norm would change it."""
    modes = {m: m.training for root in roots if root is not None for m in root.modules()}
    try:
        for module in modes:
            module.training = False
        yield
    finally:
        for module, mode in modes.items():
            module.training = mode


def _probed(torch: Any, rnn: Any, head: Any, embedding: Any) -> Contents:
    """The weights, read after a run: pruning and weight norm compute them only then."""
    like, random = next(rnn.parameters()), np.random.default_rng(0)
    is_cell = isinstance(rnn, torch.nn.RNNCellBase)
    x, start = (
        like.new_tensor(random.uniform(-1, 1, shape))
        for shape in [(_PROBED_STEPS, rnn.input_size), (1, rnn.hidden_size)]
    )
    tensors = {} if embedding is None else {"embedding": _table(torch, embedding)}
    try:
        if is_cell:
            steps = itertools.accumulate(x[:, None], lambda h, row: rnn(row, h), initial=start)
            h = torch.cat(list(steps))
        else:
            h = torch.cat([start, rnn(x, start)[0]])
        logits = head(h)
    except (RuntimeError, TypeError, ValueError) as error:
        raise FormatError(
            f"they do not run one after the other ({error!s:.160})".replace("\n", " ")
        ) from error
    suffix = "" if is_cell else "_l0"
    parts = {
        "input": getattr(rnn, f"weight_ih{suffix}"),
        "rnn": getattr(rnn, f"weight_hh{suffix}"),
        "input_bias": getattr(rnn, f"bias_ih{suffix}", None),
        "rnn_bias": getattr(rnn, f"bias_hh{suffix}", None),
        "head": head.weight,
        "head_bias": head.bias,
    }
    tensors |= {role: as_array(part) for role, part in parts.items() if part is not None}

    def must_give(name: str, live: Any, activate: Any, *terms: tuple[Any, str]) -> None:
        """Each step starts from the module's own state, so no error can grow and hide a fault."""
        total = size = 0.0
        for values, role in terms:
            bias = tensors.get(f"{role}_bias", 0)
            total += as_array(values) @ tensors[role].T + bias
            size += np.abs(as_array(values)) @ np.abs(tensors[role]).T + np.abs(bias)
        # On a GPU, f32 products may be taken with a half's precision.
        rounding = max(torch.finfo(like.dtype).eps, 2**-10 if like.is_cuda else 0)
        found, expected = as_array(live), activate(total)
        if found.shape != expected.shape or not np.all(
            np.abs(found - expected) <= _ROUNDINGS * rounding * (size + 1e-3)
        ):
            raise unsupported(
                f"a network whose {name} computes something other than its weights say"
            )

    activate = np.tanh if rnn.nonlinearity == "tanh" else lambda z: z.clip(0)
    must_give("RNN", h[1:], activate, (x, "input"), (h[:-1], "rnn"))
    must_give("head", logits, np.asarray, (h, "head"))
    facts = {"activation": rnn.nonlinearity}
    return Contents(tensors, {role: role for role in tensors}, facts=facts)


def _table(torch: Any, embedding: Any) -> Tensor:
    """What a lookup really gives. With max_norm it also rescales the weights, which is undone."""
    before = {weight: weight.clone() for weight in embedding.parameters()}
    try:
        every = torch.arange(embedding.num_embeddings, device=next(iter(before)).device)
        table, backwards = as_array(embedding(every)), as_array(embedding(every.flip(0)))
    finally:
        for weight, values in before.items():
            if not torch.equal(weight, values):
                weight.copy_(values)
    if table.shape != backwards.shape or not np.allclose(table, backwards[::-1], 1e-2, 1e-6):
        raise unsupported("a network whose embedding depends on the position")
    return table
