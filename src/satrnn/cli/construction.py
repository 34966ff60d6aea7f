"""The command that writes weights down."""

import functools
from typing import Annotated

from click import Context

import satrnn
from satrnn._util.errors import InputError
from satrnn.cli import options as o
from satrnn.cli.declaring import Argument, Option, only_with
from satrnn.cli.output import Drawn

_MODELS = "automaton", "shift-register", "readout", "hebbian", "sign-conditioned"
_TABLES = "continuum", "correlations", "swaps", "write-back", "sparse"
_FROM_A_MODEL = "readout", "hebbian", "sign-conditioned", "correlations", "swaps"


def construct(
    *,
    context: Context,
    name: Annotated[
        str, Argument(help=f"A model: {', '.join(_MODELS)}. Or a table: {', '.join(_TABLES)}.")
    ],
    subject: o.Subject,
    hidden: Annotated[int, Option(help="For automaton: the number of neurons.")] = 128,
    groups: Annotated[int, Option(help="For shift-register: how many bytes it holds.")] = 16,
    width: Annotated[int, Option(help="For shift-register: neurons for each byte.")] = 8,
    code: Annotated[str, Option(help="For shift-register: authors, bits or random.")] = "authors",
    readout: Annotated[str, Option(help="analytic, pinv, descent, newton or solved.")] = "solved",
    l2: Annotated[float | None, Option(help="The penalty. Default: cross-validated.")] = None,
    split: Annotated[int | None, Option(help="Hold out what follows. Default: half.")] = None,
    out: o.ModelOut = None,
    output: Drawn,
) -> None:
    """Build weights from data, and score them in sample and held out."""
    from satrnn._util import checks

    checks.one_of("the construction", name, (*_MODELS, *_TABLES))
    if out is not None and name in _TABLES:
        raise InputError(f"{name} is a table, so there is no model for --out to save")
    output.check_model(out)
    only_with(context, name == "automaton", "automaton", "--hidden")
    register = name == "shift-register"
    only_with(context, register, "shift-register", "--groups", "--width", "--code")
    fitted = register or name == "readout"
    only_with(context, fitted, "shift-register and readout", "--readout", "--l2")
    only_with(context, name != "correlations", "constructions that are scored", "--split")
    reads_model = name in (*_FROM_A_MODEL, "continuum", "sparse")
    only_with(context, reads_model or not subject.has_data, "the model's own text", "--model")
    build, text = satrnn.construct, subject.byte_text("a construction")
    trained = satrnn.load(subject.model, text if name in _FROM_A_MODEL else b"")
    fitting = {"readout": readout, "l2": l2}
    if name in _TABLES:
        tables = {
            "continuum": lambda: build.continuum(
                text, dynamics=trained if subject.model else None, split=split
            ),
            "correlations": lambda: build.correlations(trained),
            "swaps": lambda: build.swaps(trained, split=split),
            "write-back": lambda: build.write_backs(text, split=split),
            "sparse": lambda: build.sparse_training(
                text, like=trained if subject.model else None, split=split
            ),
        }
        output.show(tables[name]())  # type: ignore[no-untyped-call]
        return
    shape = {"groups": groups, "width": width, "code": code}
    builder = {
        "automaton": functools.partial(build.context_automaton, hidden=hidden),
        "shift-register": functools.partial(build.shift_register, **shape, **fitting),  # type: ignore[arg-type]
        "readout": functools.partial(build.fit_readout, trained, **fitting),  # type: ignore[arg-type]
        "hebbian": functools.partial(build.hebbian, trained),
        "sign-conditioned": functools.partial(build.sign_conditioned, trained),
    }[name]
    board = build.compare({name: builder}, text, split=split)
    if out is not None and isinstance(built := board.built[name], satrnn.Model):
        built.save(out)
    output.show(board)
