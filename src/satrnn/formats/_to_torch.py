"""`to_torch`, and the .pt export that is its state dict."""

from __future__ import annotations

import io
from typing import Any

from satrnn._util.errors import optional
from satrnn.core._model import Model, check_model


def to_torch(model: Model) -> Any:
    """Make a PyTorch module that computes what the model does.

    Parameters
    ----------
    model : Model
        The network.

    Returns
    -------
    torch.nn.Module
        It maps symbol indices, of shape (time,) or (time, batch), to logits. Its `rnn` is an
        `nn.RNN` on one-hot inputs, and its `head` an `nn.Linear`. Its buffers hold h0, and the
        vocabulary, labels and activation. It can be pickled.

    See Also
    --------
    from_torch : The other way round.
    Model.save : Write this module's state dict, as ``.pt``.

    Examples
    --------
    >>> import torch
    >>> model = satrnn.load()
    >>> logits = satrnn.to_torch(model)(torch.tensor(model.data[:101].tolist()))
    >>> tuple(logits.shape), chr(logits[100].argmax())
    ((101, 256), 'a')
    """
    from satrnn.formats.torch_module import TorchModel

    return TorchModel(check_model(model))


def encode(model: Model) -> bytes:
    buffer = io.BytesIO()
    optional("torch", "torch").save(to_torch(model).state_dict(), buffer)
    return buffer.getvalue()
