"""Every error that satrnn raises on purpose. A message is one line: the cause, then the remedy."""

import contextlib
import importlib
import os
from collections.abc import Iterator
from typing import Any

from satrnn._util.messages import Message, Parameter, format_parts, split_message


class SatrnnError(Exception):
    """The base of all satrnn errors.

    Parameters
    ----------
    message : str or Template
        One line: the cause, then the remedy.
    """

    def __init__(self, message: Message) -> None:
        self.parts = tuple(split_message(message))
        super().__init__(format_parts(self.parts))

    @property
    def parameters(self) -> set[str]:
        """The names of the parameters that the message mentions."""
        return {part.name for part in self.parts if isinstance(part, Parameter)}


class InputError(SatrnnError, ValueError):
    """An argument has a value that cannot be used."""


class InputTypeError(SatrnnError, TypeError):
    """An argument is of the wrong kind."""


class PositionError(SatrnnError, IndexError):
    """A position or a neuron is out of range."""


class FormatError(SatrnnError, ValueError):
    """A file is damaged, or is not what it was taken for."""


class FileError(SatrnnError, OSError):
    """A file cannot be read, written or downloaded."""


class MissingFileError(FileError, FileNotFoundError):
    """A file or its folder does not exist."""


class LimitError(SatrnnError, ValueError):
    """A request is beyond a stated limit."""


class RangeError(SatrnnError, OverflowError):
    """A result is too large for float64."""


class WorkerError(SatrnnError, RuntimeError):
    """The executor that was given the work has failed."""


class MissingPackageError(SatrnnError, ImportError):
    """An optional dependency is not installed."""


@contextlib.contextmanager
def file_errors(action: str, path: str | os.PathLike[str]) -> Iterator[None]:
    """Report an operating-system error as "cannot ACTION PATH: reason"."""
    try:
        yield
    except SatrnnError:
        raise
    except OSError as error:
        kind = MissingFileError if isinstance(error, FileNotFoundError) else FileError
        raise kind(f"cannot {action} {os.fspath(path)!r}: {error.strerror or error}") from error


def optional(module: str, extra: str) -> Any:
    """Import a module that comes with one of satrnn's extras."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingPackageError(
            f"this needs the package {module!r}, which satrnn's {extra!r} extra installs"
        ) from error
