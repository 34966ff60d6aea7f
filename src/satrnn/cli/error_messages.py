"""Formats an error's parameters as command-line options."""

from collections.abc import Mapping

from satrnn._util.errors import FormatError, SatrnnError
from satrnn._util.messages import Parameter, format_parts

# The parameters of `load`, which only `satrnn convert` has options for.
_IMPORT_OPTIONS = {
    name: f"--{name}" for name in ("activation", "cell", "check", "labels", "task", "vocab")
} | {"tensors": "--tensor"}


def format_error(error: SatrnnError, command_name: str, options: Mapping[str, str]) -> str:
    """`options` maps a parameter name to its option in the running command."""
    is_load_error = isinstance(error, FormatError)

    def format_option(parameter: Parameter) -> str:
        option = options.get(parameter.name) or _IMPORT_OPTIONS.get(parameter.name)
        if option is None:
            return str(parameter)
        text = " ".join(f"{option} {value}" for value in _list_values(parameter.value)) or option
        return text if parameter.name in options or is_load_error else f"`satrnn convert {text}`"

    message = format_parts(error.parts, format_option)
    if is_load_error and command_name != "convert" and error.parameters & _IMPORT_OPTIONS.keys():
        message += ". Those are options of `satrnn convert`, so import it with that first"
    return message


def _list_values(value: object) -> list[str]:
    """Return one string for each repetition of the option; none for a flag."""
    if isinstance(value, dict):
        return [f"{key}={text}" for key, entry in value.items() for text in _list_values(entry)]
    if isinstance(value, list):
        return list(map(str, value))
    return [] if value is ... or value is True else [str(value)]
