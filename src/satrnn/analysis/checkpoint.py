"""The file from which an interrupted census resumes."""

import dataclasses
import hashlib
import os

import numpy as np

from satrnn._kernels import BACKEND
from satrnn._util import atomic
from satrnn._util.errors import FormatError, InputError, file_errors
from satrnn.analysis.histogram import Histograms
from satrnn.analysis.shards import Totals
from satrnn.attribution.question import Question
from satrnn.core._model import WEIGHT_NAMES, Model
from satrnn.core.encoded import Encoded
from satrnn.core.needs import is_byte_text
from satrnn.core.network import start_state
from satrnn.core.positions import Chosen, Positions, ascending, choose, distinct
from satrnn.core.text import blocks
from satrnn.formats import sealed

_KIND, _VERSION = "satrnn census", 1
_CHOICE = "choice of positions"


def _fingerprint(chosen: Chosen) -> str:
    spelled = repr(chosen).encode() if isinstance(chosen, range) else chosen.tobytes()
    return hashlib.sha256(spelled).hexdigest()


def _model_digest(model: Model) -> str:
    digest = hashlib.sha256(b"".join(getattr(model, name).tobytes() for name in WEIGHT_NAMES))
    digest.update(model.vocab if isinstance(model.vocab, bytes) else ascii(model.vocab).encode())
    if (model.labels, model.activation) != (None, "tanh") or model.h0 is not None:
        digest.update(ascii([model.labels, model.activation, start_state(model).tolist()]).encode())
    return digest.hexdigest()


def _data_digest(data: Encoded) -> str:
    digest = hashlib.sha256()
    if is_byte_text(data):
        for _, piece in blocks(data.inputs):
            digest.update(bytes(data.vocabulary.symbols(piece)))  # type: ignore[arg-type]
    else:
        for array in (data.inputs, data.targets, data.starts):
            digest.update(array.data)
    return digest.hexdigest()


class Checkpoint:
    def __init__(
        self, path: str | os.PathLike[str], question: Question, positions: Positions | None
    ) -> None:
        self._path = atomic.check_writable(path)
        given, _ = ascending(choose(positions, question.data))
        self._as_given = _fingerprint(given)
        self._job = {
            "model": _model_digest(question.model),
            "text": _data_digest(question.data),
            _CHOICE: _fingerprint(distinct(given)[0]),
            "depth": question.depth,
            "back end": BACKEND,
        }

    def read(self) -> Totals | None:
        if not self._path.exists():
            return None
        problem = f"cannot resume from {str(self._path)!r}"
        try:
            with file_errors("read", self._path):
                tensors, header = sealed.read(self._path, _KIND, {_VERSION: "job"})
        except FormatError as error:
            raise FormatError(f"{problem}: {error}") from error
        job = header["job"]
        if job != self._job and job == self._job | {_CHOICE: self._as_given}:
            return None  # its sums counted a repeated position twice, so they are taken afresh
        for name, value in self._job.items():
            if job[name] != value:
                raise InputError(f"{problem}: it was made with another {name}; name a new file")
        histograms = Histograms(
            int(tensors.pop("first")), tensors.pop("counts"), tensors.pop("zeros")
        )
        return Totals(**tensors, histograms=histograms)

    def write(self, totals: Totals) -> None:
        fields = dataclasses.asdict(totals)
        fields |= fields.pop("histograms")
        tensors = {name: np.array(value) for name, value in fields.items()}
        sealed.write(self._path, tensors, _KIND, _VERSION, "job", self._job)
