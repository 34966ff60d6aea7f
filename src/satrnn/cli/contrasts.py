"""Commands that compare a run with a reference."""

from typing import Annotated, Any

from click import Context

import satrnn
from satrnn._util.errors import InputError
from satrnn.cli import options as o
from satrnn.cli.declaring import Option, only_with
from satrnn.cli.output import Drawn
from satrnn.cli.parsing import parse_positions, parse_reference, parse_symbols

References = Annotated[
    list[str] | None,
    Option("--reference", help=f"{o.REFERENCE_HELP} With --positions, give one, or one for each."),
]


def _pairs(
    subject: o.Subject,
    t: str | None,
    positions: str | None,
    references: list[str] | None,
    target: Any,
    against: Any,
) -> dict[str, Any]:
    given = [parse_reference(each) for each in references or ()]
    asked = {"reference": given[0] if len(given) == 1 else given or None}
    if positions is None:
        if len(given) > 1:
            raise InputError("several references need as many --positions")
        return asked | subject.at(t, target, against)
    if t is not None:
        raise InputError("give a position or --positions, but not both")
    model = subject.load()
    chosen = parse_positions(positions, model)
    return asked | {"model": model, "t": chosen, "target": target, "against": against}


def circuit(
    context: Context,
    t: o.Position = None,
    *,
    subject: o.Subject,
    positions: o.PositionList = None,
    reference: References = None,
    recover: Annotated[float, Option(help="The share of the effect to restore.")] = 0.9,
    target: o.Targets = None,
    against: o.Against = None,
    seed: o.Seed = 0,
    dot: o.Dot = False,
    output: Drawn,
) -> None:
    """Find the few events that carry the effect of some symbols on a prediction."""
    only_with(context, not dot, "a table", "--json", "--figure")
    asked = _pairs(subject, t, positions, reference, parse_symbols(target), parse_symbols(against))
    result = satrnn.circuit(**asked, recover=recover, seed=seed)
    if dot:
        print(result.to_dot(), end="")
    else:
        output.show(result)


def patching(
    t: o.Position = None,
    *,
    subject: o.Subject,
    positions: o.PositionList = None,
    reference: References = None,
    target: o.Targets = None,
    neuron: o.NeuronTarget = None,
    against: o.Against = None,
    seed: o.Seed = 0,
    output: Drawn,
) -> None:
    """Put each state of the actual run, alone, into a reference run."""
    goal = o.Goal(target=target, neuron=neuron, against=against).arguments()
    asked = _pairs(subject, t, positions, reference, goal["target"], goal["against"])
    output.show(satrnn.patching(**asked, seed=seed))
