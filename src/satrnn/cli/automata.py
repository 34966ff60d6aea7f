"""Commands that read a network as an automaton, or as a dynamical system."""

from pathlib import Path
from typing import Annotated

from click import Context

import satrnn
from satrnn._util.errors import InputError
from satrnn.cli import options as o
from satrnn.cli.declaring import Argument, Option, only_with
from satrnn.cli.output import Drawn


def machine(
    context: Context,
    *,
    subject: o.Subject,
    full_vocab: Annotated[
        bool, Option("--full-vocab", help="Also cover the symbols that the data lacks.")
    ] = False,
    max_states: Annotated[int, Option(help="The largest machine to look for.")] = 200,
    effort: Annotated[float, Option(help="Scales the work; 1 takes up to about 20 s.")] = 1.0,
    seed: o.Seed = 0,
    proof: Annotated[Path | None, Option(help="Save the proof to this .npz.")] = None,
    dot: o.Dot = False,
    output: Drawn,
) -> None:
    """Read off the network's state machine, and prove or refute it."""
    only_with(context, not dot, "a table", "--json", "--figure")
    output.check(proof)
    model = subject.load_for_any_data()
    result = satrnn.state_machine(
        model, full_vocab=full_vocab, max_states=max_states, effort=effort, seed=seed
    )
    if proof is not None and result.proof is not None:
        result.proof.save(proof)
    if dot:
        print(result.to_dot(), end="")
    else:
        output.show(result)
    if proof is not None and result.proof is None:
        raise InputError(f"there is no proof to save: the verdict is {result.verdict!r}")


def fixed_points(
    symbol: Annotated[str, Argument(help=r"The input to hold: a, \n, \xff or a token.")],
    *,
    subject: o.Subject,
    starts: Annotated[int, Option(help="How many states to start from.")] = 400,
    seed: o.Seed = 0,
    output: Drawn,
) -> None:
    """Find where the network rests or cycles while it reads one symbol for ever."""
    from satrnn._util.spelling import unspell

    model = subject.load_for_any_data()
    output.show(satrnn.analysis.fixed_points(model, unspell(symbol), starts=starts, seed=seed))
