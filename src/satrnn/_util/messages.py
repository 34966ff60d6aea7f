"""Error messages that keep their parameter names as data, so each interface can format them.

A message is a `str`, or a template string whose interpolations may be a `Parameter`, a
`ByInterface`, another template string or a `SatrnnError`:

    InputError(t"{Parameter('depth')} must be at least 1, not {depth}")
"""

from collections.abc import Callable, Iterator
from string.templatelib import Template, convert
from typing import Any, NamedTuple

type Message = str | Template
type Part = str | Parameter | ByInterface


class Parameter(NamedTuple):
    """A parameter of a public call, with a `value` unless that is the ellipsis."""

    name: str
    value: Any = ...

    def __str__(self) -> str:
        return self.name if self.value is ... else f"{self.name}={self.value!r}"


class ByInterface(NamedTuple):
    """Advice that has no common form in Python and on the command line."""

    python: str
    command_line: str


def split_message(message: Message) -> Iterator[Part]:
    """Yield the parts of `message`. Unlike a template string, they can be pickled."""
    for item in [message] if isinstance(message, str) else message:
        if isinstance(item, str):
            yield item
        elif isinstance(item.value, Parameter | ByInterface):
            yield item.value
        elif isinstance(item.value, Template):
            yield from split_message(item.value)
        elif isinstance(item.value, Exception) and hasattr(item.value, "parts"):
            yield from item.value.parts
        else:
            yield format(convert(item.value, item.conversion), item.format_spec)


def format_parts(
    parts: tuple[Part, ...], format_option: Callable[[Parameter], str] | None = None
) -> str:
    """Join `parts` for Python, or for the command line if `format_option` is given."""

    def format_part(part: Part) -> str:
        if isinstance(part, ByInterface):
            return part.python if format_option is None else part.command_line
        return (format_option or str)(part) if isinstance(part, Parameter) else part

    return "".join(map(format_part, parts))
