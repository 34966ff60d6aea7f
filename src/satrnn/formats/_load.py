"""`load`: a model from any file that satrnn can read."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from satrnn._util.errors import FormatError, InputError, InputTypeError, LimitError, file_errors
from satrnn._util.messages import Parameter
from satrnn.core._model import Activation, Model
from satrnn.core.encoding import Data
from satrnn.core.task import Task
from satrnn.formats import download, native, raw, sealed
from satrnn.formats.arguments import Cell, Listing, model_from, validate_cell
from satrnn.formats.detection import FileFormat, detect_format

if TYPE_CHECKING:
    from satrnn.formats.confirming import Check
    from satrnn.formats.contents import Contents
    from satrnn.formats.roles import Names

BUNDLED = Path(__file__).parent.parent / "bundled" / "model.safetensors"


def load(
    path: str | os.PathLike[str] | None = None,
    data: Data | None = None,
    vocab: Listing | None = None,
    *,
    activation: Activation | None = None,
    labels: Listing | None = None,
    task: Task | None = None,
    cell: Cell | None = None,
    h0: ArrayLike | None = None,
    tensors: Names | None = None,
    check: Check | None = None,
) -> Model:
    """Load the bundled model, the authors' checkpoint, or the model in a file.

    Another framework's file must hold one forward tanh or ReLU layer with a linear head, and
    every tensor in it must have a role. An embedding is folded into Wx. `data`, `vocab`, `labels`,
    `task` and `h0` take the place of what the file holds, if anything. A file whose loss or final
    activation shows a regression or multi-label model is refused, whatever the arguments.

    Parameters
    ----------
    path : str or path, optional
        A file: satrnn's own, the authors' ``.bin``, a PyTorch state dict (``.safetensors``,
        ``.pt``, ``.pth``, ``.ckpt``), a Keras model (``.keras``, ``.h5``), ``.onnx`` or ``.npz``.
        Its content identifies the format, except for ``.bin``, which has no header.
        "paper" is the authors' checkpoint with its text, which is downloaded once. By default the
        bundled model: 128 neurons, with a kilobyte of XML.
    data : bytes, path, ndarray or Sequences, optional
        The data that the model is to carry. A `str` is a path.
    vocab : bytes, str, list, dict or path, optional
        The input symbols in index order, or a file of them. It is needed if they are not the 256
        bytes and the file does not list them.
    activation : {"tanh", "relu"}, optional
        It is needed if the file does not say.
    labels : list or path, optional
        The outputs in index order, or a file of them, where they are not the input symbols.
    task : {"next_symbol", "classification"}, optional
        What the outputs mean, as in `Model`. It is needed for a single output without `labels`,
        unless the file records a sigmoid or a binary cross-entropy.
    cell : {"elman"}, optional
        What a hand-written cell computes; "elman" is ``h = f(Wx x + Wh h + b)``. It is needed for
        such a cell unless `check` is given, since a leaky cell has the same weights.
    h0 : array_like of shape (H,), optional
        The state in which each sequence starts.
    tensors : dict, optional
        The name of the tensor for each role that shapes leave open, as in
        ``{"head": "fc.weight"}``. ``{"ignore": [...]}`` lists those that the forward pass does not
        use.
    check : tuple of (inputs, logits), optional
        Refuse a model that does not give the logits, or the probabilities, that your own code
        gives: at every position, or at the end of each sequence. The inputs are `Sequences`,
        bytes, or a row of symbols or indices for each sequence.

    Returns
    -------
    Model
        The network, with its data if it has any.

    See Also
    --------
    Model.save : Write a model to a file.
    from_torch : Convert live PyTorch modules.

    Examples
    --------
    >>> model = satrnn.load()
    >>> model
    <satrnn.Model: 128 neurons, 256 symbols, a text of 1,024 bytes>
    >>> model.save("copy.safetensors")
    >>> satrnn.load("copy.safetensors", data=b"<name>")
    <satrnn.Model: 128 neurons, 256 symbols, a text of 6 bytes>
    """
    validate_cell(cell)
    if path is None:
        path = BUNDLED
    elif path == "paper":
        path, text = download.fetch()
        data = text if data is None else data
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"load takes a path or 'paper', not {type(path)}")
    try:
        with file_errors("read the model", path):
            found = _read(Path(path), tensors or {}, check is not None)
        stored = found.pop("data", None)
        is_elman = found.pop("cell", cell) == "elman" or check is not None
        model = model_from(found, vocab, activation, labels, h0, task, is_elman=is_elman)
        if check is not None:
            from satrnn.formats.confirming import confirm

            confirm(model, check)
    except (FormatError, InputError, InputTypeError, LimitError) as error:
        raise FormatError(t"cannot load {os.fspath(path)!r}: {error}") from error
    return model if data is stored is None else model.replace(data=stored if data is None else data)


def _read(path: Path, tensors: Names, has_check: bool) -> dict[str, Any]:
    """Model's arguments, and "cell" if the file records it.

    Each reader is imported only when it is needed, so that commands start quickly.
    """
    file_format = detect_format(path)
    if file_format in ("safetensors", "bin"):
        with contextlib.suppress(sealed.OtherKindError):
            own = raw.read(path) if file_format == "bin" else native.read(path)
            if tensors:
                raise InputError(
                    t"its tensors' roles are fixed, so it takes no {Parameter('tensors')}"
                )
            return {"activation": "tanh", "cell": "elman"} | own
    if file_format == "onnx":
        from satrnn.formats import onnx_graphs

        return onnx_graphs.read(path, tensors, has_check)
    from satrnn.formats.roles import fold

    return fold(_contents(path, file_format), tensors)


def _contents(path: Path, file_format: FileFormat) -> Contents:
    if file_format == "keras":
        from satrnn.formats import keras_files

        return keras_files.read(path)
    if file_format == "npz":
        from satrnn.formats import npz

        return npz.read(path)
    from satrnn.formats import state_dicts

    is_torch = file_format == "torch"
    return (state_dicts.read_checkpoint if is_torch else state_dicts.read_safetensors)(path)
