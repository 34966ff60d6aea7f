"""Commands that trace predictions back."""

import json
from pathlib import Path
from typing import Annotated, Any

from click import Context

import satrnn
from satrnn._util.errors import InputError
from satrnn.cli import options as o
from satrnn.cli.declaring import Option, only_with
from satrnn.cli.output import Drawn
from satrnn.cli.parsing import parse_positions, parse_reference, parse_symbols


def attribute(
    t: o.Position = None, *, subject: o.Subject, goal: o.Goal, way: o.Way, output: Drawn
) -> None:
    """Trace one prediction back to symbols and neurons."""
    asked = goal.arguments()
    asked |= subject.at(t, asked["target"], asked["against"])
    output.show(satrnn.attribute(**asked, **way.arguments()))


def sweep(
    *,
    subject: o.Subject,
    positions: o.PositionList = None,
    goal: o.Goal,
    way: o.Way,
    per_neuron: Annotated[bool, Option("--per-neuron", help="Split alpha by neuron.")] = False,
    out: Annotated[Path | None, Option("--out", "-o", help="Write alpha to this .npy.")] = None,
    output: Drawn,
) -> None:
    """Attribute every prediction."""
    output.check(out)
    model, asked = subject.load(), goal.arguments() | way.arguments()
    chosen = parse_positions(positions, model)
    result = satrnn.sweep(model, positions=chosen, per_neuron=per_neuron, out=out, **asked)
    if out is None:
        output.show(result)
    else:
        output.draw(result)
        output.facts(saved=str(out), shape=list(result.alpha.shape))


def chains(
    context: Context,
    t: o.Position = None,
    *,
    subject: o.Subject,
    k: Annotated[int | None, Option("-k", help="At most so many. Default: 10.")] = None,
    lag: Annotated[int | None, Option(help="Only chains from the symbol at this lag.")] = None,
    threshold: Annotated[float | None, Option(help="Every chain above this weight.")] = None,
    reference: o.Reference = None,
    goal: o.Goal,
    dot: o.Dot = False,
    output: Drawn,
) -> None:
    """Find the heaviest paths, of one neuron a step, into a prediction."""
    only_with(context, not dot, "a table", "--json", "--figure")
    only_with(context, lag is None, "a search over all lags", "--depth")
    only_with(context, reference is None, "the chains of a gradient", "--depth")
    asked = goal.arguments()
    asked["reference"] = parse_reference(reference)
    asked |= subject.at(t, asked["target"], asked["against"])
    result = satrnn.chains(k=k, lag=lag, threshold=threshold, **asked)
    if dot:
        print(result.to_dot(), end="")
    else:
        output.show(result)


def explain(
    t: o.Position = None,
    *,
    subject: o.Subject,
    hardest: Annotated[int | None, Option(help="Explain the N costliest predictions.")] = None,
    depth: o.Depth = 50,
    target: o.Targets = None,
    against: o.Against = None,
    reference: o.Reference = None,
    gradients: Annotated[
        bool, Option("--gradients", help="Add the tangent chains and the sign-flip tree.")
    ] = False,
    seed: o.Seed = 0,
    output: Drawn,
) -> None:
    """Say why: the evidence for a prediction, and the circuit that carries it."""
    outputs, rivals = parse_symbols(target), parse_symbols(against)
    asked: dict[str, Any] = {
        "depth": depth,
        "against": rivals,
        "gradients": gradients,
        "seed": seed,
    }
    asked["reference"] = parse_reference(reference)
    if hardest is None:
        output.show(satrnn.explain(**asked | subject.at(t, outputs, rivals)))
        return
    if t is not None:
        raise InputError("give a position or --hardest, but not both, as in: satrnn explain 42")
    if output.figure is not None and hardest > 1:
        raise InputError("--figure draws one explanation; give a position, or --hardest 1")
    model = subject.load()
    positions = satrnn.hardest(model, k=hardest).tolist()
    results = [satrnn.explain(model, each, target=outputs, **asked) for each in positions]
    if output.as_json:
        output.draw(results[0])
        print(json.dumps([result.to_dict() for result in results]))
        return
    for result in results:
        output.show(result)
        print()
