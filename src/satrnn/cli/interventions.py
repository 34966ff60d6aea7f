"""Commands that test a claim by changing the run."""

from click import Context

import satrnn
from satrnn._util.errors import InputError
from satrnn.cli import options as o
from satrnn.cli.edits import Edits
from satrnn.cli.output import Drawn
from satrnn.cli.parsing import parse_positions, parse_symbols


def faithfulness(
    *,
    subject: o.Subject,
    positions: o.PositionList = None,
    method: o.Method = "gradient",
    depth: o.Depth = 50,
    convention: o.Convention = "exact",
    target: o.Targets = None,
    against: o.Against = None,
    seed: o.Seed = 0,
    output: Drawn,
) -> None:
    """Test an attribution method by erasing symbols in its order.

    Without --positions, it takes 100 evenly spaced predictions.
    """
    from satrnn.core._model import encoded_for
    from satrnn.core.positions import choose

    loaded = subject.load()
    every = choose(None, encoded_for(loaded, None), scored=not target)
    spaced = every[:: -(-(len(every) + 1) // 100)]
    result = satrnn.faithfulness(
        loaded,
        parse_positions(positions, loaded) or spaced,
        method=o.unchecked(method),
        depth=depth,
        convention=o.unchecked(convention),
        target=parse_symbols(target),
        against=parse_symbols(against),
        seed=seed,
    )
    output.show(result)


def intervene(
    *,
    context: Context,
    subject: o.Subject,
    edits: Edits,
    positions: o.PositionList = None,
    target: o.Targets = None,
    against: o.Against = None,
    output: Drawn,
) -> None:
    """Edit neurons or cut weights, in the order given, and run the model again."""
    if not (listed := edits.in_order(context)):
        raise InputError("name an edit, as in: satrnn intervene --flip 42:8")
    loaded = subject.load()
    result = satrnn.intervene(
        loaded,
        listed,
        positions=parse_positions(positions, loaded),
        target=parse_symbols(target),
        against=parse_symbols(against),
    )
    output.show(result)
