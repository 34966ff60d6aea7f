"""A Click command from a function's signature. A dataclass parameter is a group of options."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, get_args, get_origin

import click

from satrnn._util.errors import InputError, SatrnnError
from satrnn.cli.error_messages import format_error


class Option:
    """For `Annotated`. Without `flags`, it is named after its parameter."""

    def __init__(self, *flags: str, help: str, metavar: str | None = None) -> None:
        self.flags, self.help, self.metavar = flags, help, metavar


class Argument(Option):
    pass


class Command(click.Command):
    """Remembers which options were given, and in what order. Its errors speak of them as flags."""

    def __init__(self, name: str, function: Callable[..., None]) -> None:
        self._function, parameters = function, _parameters(function)
        super().__init__(
            name,
            # Unknown options count as arguments, so that position -1 gets satrnn's own message.
            context_settings={"ignore_unknown_options": any(p.name == "t" for p in parameters)},
            params=parameters,
            help=function.__doc__,
        )

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        order = self.make_parser(ctx).parse_args(list(args))[2]
        ctx.meta["given"] = [parameter.opts[0] for parameter in order]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        try:
            _call(self._function, ctx)
        except SatrnnError as error:
            options = {
                option.lstrip("-").replace("-", "_"): option
                for parameter in self.params
                if (option := parameter.opts[0]).startswith("-")
            }
            raise SatrnnError(format_error(error, self.name or "", options)) from error


def _parameters(function: Any) -> list[click.Parameter]:
    found = []
    for name, own in inspect.signature(function).parameters.items():
        if dataclasses.is_dataclass(own.annotation):
            found += _parameters(own.annotation)
        elif own.annotation is not click.Context:
            found.append(_parameter(name, own.annotation, own.default))
    return found


def _parameter(name: str, annotation: Any, default: Any) -> click.Parameter:
    kind, declared = get_args(annotation)
    kind = get_args(kind)[0] if default is None else kind  # without its `| None`
    is_repeated = get_origin(kind) is list
    settings = {"type": str if is_repeated else kind, "help": declared.help}
    settings["metavar"] = declared.metavar
    if isinstance(declared, Argument):
        return click.Argument([name], required=default is not None, **settings)
    flags = declared.flags or [f"--{name.replace('_', '-')}"]
    settings |= {"is_flag": True} if kind is bool else {"default": default, "show_default": True}
    return click.Option([*flags, name], multiple=is_repeated, **settings)


def _call(function: Any, context: click.Context) -> Any:
    given = {}
    for name, own in inspect.signature(function).parameters.items():
        if dataclasses.is_dataclass(own.annotation):
            given[name] = _call(own.annotation, context)
        elif own.annotation is click.Context:
            given[name] = context
        else:
            value = context.params[name]
            given[name] = (list(value) or None) if isinstance(value, tuple) else value
    return function(**given)


def flags_given(context: click.Context) -> list[str]:
    return context.meta["given"]


def only_with(context: click.Context, holds: object, condition: str, *flags: str) -> None:
    """Refuse `flags` where they could have no effect."""
    if not holds and (idle := [flag for flag in flags if flag in flags_given(context)]):
        raise InputError(f"{idle[0]} goes with {condition} only")
