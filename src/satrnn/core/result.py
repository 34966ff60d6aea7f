"""What all results share: printing, drawing and conversion to JSON's types."""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from satrnn._util.errors import InputError
from satrnn._util.progress import watched

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.console import RenderableType

    from satrnn.display.view import View

# As a field's metadata: too bulky or too alive for to_dict().
UNLISTED = {"unlisted": True}


class Result:
    """The base of all results, which print, draw themselves in a notebook, and convert to JSON."""

    # Properties, usually computed when first read, that belong in to_dict() beside the fields.
    _derived: ClassVar[tuple[str, ...]] = ()

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to JSON's types.

        Returns
        -------
        dict
            Its fields as plain lists, numbers and strings. Bytes become Latin-1 strings, a
            character for each byte, and a number that is not finite becomes None.
        """
        return self._listed(*self._derived)

    @watched("listing")
    def _listed(self, *derived: str) -> dict[str, Any]:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        names = [f.name for f in fields if f.metadata != UNLISTED and not f.name.startswith("_")]
        return {name: plain(getattr(self, name)) for name in (*names, *derived)}

    def _view(self) -> View:
        """How it looks. Imported when needed, so that computing never loads the display."""
        raise NotImplementedError

    @watched("summarising")
    def _shown(self) -> View:
        return self._view()

    def figure(self) -> Figure:
        """Draw the result.

        A result with nothing to draw raises an error; print it instead.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure. Its `savefig` writes it to a file.
        """
        from satrnn.display.figures import figure

        if not (view := self._shown()).plots:
            raise InputError(f"{type(self).__name__} has nothing to draw; print it instead")
        return figure(view)

    def __repr__(self) -> str:
        from satrnn.display.terminal import plain_text

        return plain_text(self._shown())

    def __rich__(self) -> RenderableType:
        from satrnn.display.terminal import Terminal

        return Terminal(self._shown())

    def _repr_html_(self) -> str:
        from satrnn.display.markup import html

        return html(self._shown())


def plain(value: Any) -> Any:
    """`value` in JSON's types. JSON has no infinities, so what is not finite becomes None."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind == "f" and not np.isfinite(np.asarray(value)).all():
            return np.ma.masked_invalid(value).tolist()
        return value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, bytes):
        return value.decode("latin-1")
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if dataclasses.is_dataclass(value):
        return {f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {str(plain(key)): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value
