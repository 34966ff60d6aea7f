"""The `satrnn` command. Each subcommand is a thin layer over one public call."""

import importlib
import os
import sys
from typing import Any

import click

from satrnn._util.errors import SatrnnError
from satrnn.cli.declaring import Command

# As the help lists them: each command, with the module that holds it.
_GROUPS = {
    "Everyday": {
        "explain": "attribution",
        "report": "documents",
        "describe": "analyses",
        "machine": "automata",
        "convert": "models",
        "train": "models",
    },
    "Run a model": {"bpc": "models", "sample": "models", "info": "models"},
    "One prediction, in detail": {
        "attribute": "attribution",
        "circuit": "contrasts",
        "patching": "contrasts",
        "chains": "attribution",
        "intervene": "interventions",
    },
    "All the data": {
        "sweep": "attribution",
        "census": "analyses",
        "analyse": "analyses",
        "faithfulness": "interventions",
        "redux": "analyses",
    },
    "Dynamics and precision": {
        "fixed-points": "automata",
        "boolean": "analyses",
        "quotient": "analyses",
    },
    "From the papers": {
        "um": "analyses",
        "count": "analyses",
        "construct": "construction",
        "reproduce": "documents",
    },
}


_HOMES = {name: home for group in _GROUPS.values() for name, home in group.items()}


class _Grouped(click.Group):
    """Sets up a command only when it is wanted: all of them would take 30 ms."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_HOMES)

    def get_command(self, ctx: click.Context, name: str) -> Command | None:
        return _command(name) if name in _HOMES else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in _HOMES:  # Click then suggests one of these
            self.commands = {name: _command(name) for name in _HOMES}
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _GROUPS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{name:12}", _command(name).get_short_help_str(200)) for name in names]
                )

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)


def _command(name: str) -> Command:
    module = importlib.import_module(f"{__name__}.{_HOMES[name]}")
    return Command(name, getattr(module, name.replace("-", "_")))


@click.group(cls=_Grouped)
@click.version_option(package_name="satrnn", message="satrnn %(version)s")
def _satrnn() -> None:
    """Say why a small RNN predicts what it does. Without --model, commands use a bundled model, so
    try: satrnn explain 100
    """


def main() -> None:
    try:
        try:
            _satrnn(prog_name="satrnn")
        finally:
            sys.stdout.flush()
    except SatrnnError as error:
        _fail(str(error))
    except MemoryError:
        _fail("there is not enough memory; ask for less")
    except OSError as error:
        # Python flushes again as it exits, and would report the same failure.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # as after `| head`
            sys.exit(1)
        _fail(f"cannot write the output: {error.strerror or error}")


def _fail(message: str) -> None:
    line = "".join(c if c.isprintable() else repr(c)[1:-1] for c in message)
    print(f"satrnn: {line}", file=sys.stderr)
    sys.exit(2)
