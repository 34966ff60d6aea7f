"""Commands that ask about a whole text."""

import contextlib
import inspect
import logging
from pathlib import Path
from typing import Annotated

from click import Context

import satrnn
from satrnn._util.errors import InputError, optional
from satrnn.cli import options as o
from satrnn.cli.declaring import Argument, Option, only_with
from satrnn.cli.output import Drawn, Written
from satrnn.cli.parsing import parse_numbers, parse_positions

_NAMES = "sparsity, offsets, neurons, saturation, factor-map, backbone or alignment."


def analyse(
    context: Context,
    *,
    name: Annotated[str, Argument(help=_NAMES)],
    subject: o.Subject,
    positions: o.PositionList = None,
    method: Annotated[
        str, Option(help="For backbone: the chains of gradient or circuit.")
    ] = "gradient",
    depth: Annotated[
        int | None, Option(help="How many symbols back to look. Default: 50; for alignment, 20.")
    ] = None,
    seed: o.Seed = 0,
    max_positions: Annotated[
        int | None, Option(help="Beyond so many, take even stretches. Default: 32,768 or fewer.")
    ] = None,
    output: Drawn,
) -> None:
    """Ask one of seven questions, such as which neurons matter.

    sparsity: how many weights does a prediction use? offsets: how far back does the model look?
    neurons: which ones matter? saturation: how closed are the gates? factor-map: is a neuron a
    function of two symbols? backbone: which routes recur? alignment: does it use the bytes that
    are informative? Each answer comes with a control.
    """
    from satrnn._util import checks

    checks.one_of("the analysis", name, satrnn.analysis.ANALYSES)
    analysis, options = satrnn.analysis.ANALYSES[name], {}
    given = {"method": method, "depth": depth, "seed": seed, "max_positions": max_positions}
    for option, value in given.items():
        users = [
            each
            for each, call in satrnn.analysis.ANALYSES.items()
            if option in inspect.signature(call).parameters
        ]
        only_with(context, name in users, ", ".join(users), f"--{option.replace('_', '-')}")
        if name in users and value is not None:
            options[option] = value
    loaded = subject.load()
    output.show(analysis(loaded, positions=parse_positions(positions, loaded), **options))


def describe(
    *,
    subject: o.Subject,
    where: Annotated[
        str | None, Option(help="Rank the neurons that mark these positions, as in 5,8,100:200.")
    ] = None,
    output: Drawn,
) -> None:
    """Say what each neuron responds to."""
    loaded = subject.load()
    output.show(satrnn.analysis.describe(loaded, where=parse_positions(where, loaded)))


def census(
    *,
    subject: o.Subject,
    depth: o.Depth = 50,
    positions: o.PositionList = None,
    checkpoint: Annotated[Path | None, Option(help="Save progress here, and resume.")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    output: Drawn,
) -> None:
    """Attribute every prediction, however many, and keep the statistics."""
    loaded = subject.load()
    chosen = parse_positions(positions, loaded)
    with contextlib.ExitStack() as stack:
        executor = None
        if scheduler is not None:
            distributed = optional("distributed", "dask")
            logging.disable(logging.CRITICAL)  # Dask logs a traceback for what we put in one line
            stack.callback(logging.disable, logging.NOTSET)
            try:
                client = stack.enter_context(distributed.Client(scheduler))
            except (OSError, ValueError) as error:
                raise InputError(
                    f"cannot reach a Dask scheduler at {scheduler!r}: {error}"
                ) from error
            executor = client.get_executor()
        result = satrnn.census(
            loaded, depth=depth, positions=chosen, executor=executor, checkpoint=checkpoint
        )
    output.show(result)


def redux(
    *,
    subject: o.Subject,
    method: Annotated[
        str | None, Option(help="attribution, magnitude, random, readout or mask.")
    ] = None,
    tolerance: Annotated[float | None, Option(help="The bpc it may lose. Default: 0.05.")] = None,
    threshold: Annotated[float | None, Option(help="Keep the weights that score above.")] = None,
    budget: Annotated[int | None, Option(help="Keep so many weights.")] = None,
    refit: Annotated[bool, Option("--refit", help="Retrain: a different model.")] = False,
    neurons: Annotated[int | None, Option(help="For readout: columns of Wy. Default: 20.")] = None,
    share: Annotated[float | None, Option(help="For readout: part of Wh. Default: 0.36.")] = None,
    seed: o.Seed = 0,
    out: o.ModelOut = None,
    sn: o.SnFolder = None,
    output: Drawn,
) -> None:
    """Prune the model to the weights that it really uses: its redux."""
    output.check_model(out)
    output.check_sn(sn)
    result = satrnn.redux(
        subject.load(),
        method=o.unchecked(method),
        tolerance=tolerance,
        threshold=threshold,
        budget=budget,
        refit=refit,
        neurons=neurons,
        share=share,
        seed=seed,
    )
    if out is not None:
        result.model.save(out)
    if sn is not None:
        result.write_sn(sn)
    output.show(result)


def um(
    *,
    context: Context,
    subject: o.Subject,
    threshold: Annotated[float, Option(help="Leave out weights up to this size.")] = 0.0,
    sn: o.SnFolder = None,
    rounded: o.Rounded = False,
    output: Written,
) -> None:
    """Rewrite the network as a Universal Model: events and patterns.

    In a Universal Model (UM), each neuron is two events, on and off, and each weight a pattern by
    which one event supports another. SN is its text format.
    """
    only_with(context, sn, "--sn", "--rounded")
    output.check_sn(sn)
    universal = satrnn.um.from_model(subject.load(), threshold)
    output.show(universal.inventory(threshold) if sn is None else universal.write_sn(sn, rounded))


def count(
    *,
    context: Context,
    name: Annotated[str, Argument(help="ngram, skipgram, pmi or synergy.")],
    subject: o.Subject,
    order: Annotated[int, Option(help="For ngram: the longest context.")] = 12,
    offsets: Annotated[
        str | None, Option(help="As in 1,8,20. Default: the greedy ones; for pmi, 1.")
    ] = None,
    sn: o.SnFolder = None,
    rounded: o.Rounded = False,
    output: Drawn,
) -> None:
    """Count the text alone, and score that in sample, online and held out."""
    from satrnn import counting
    from satrnn._util import checks

    checks.one_of("what to count", name, ("ngram", "skipgram", "pmi", "synergy"))
    only_with(context, name.endswith("gram"), "ngram and skipgram", "--sn")
    only_with(context, name == "ngram", "ngram", "--order")
    only_with(context, name != "ngram", "skipgram, pmi and synergy", "--offsets")
    only_with(context, sn, "--sn", "--rounded")
    only_with(context, not subject.has_data, "the model's own text", "--model")
    output.check_sn(sn)
    text = subject.byte_text("counting")
    listed = None if offsets is None else parse_numbers("--offsets", offsets)
    if name == "pmi":
        if listed and len(listed) > 1:
            raise InputError("pmi takes one offset")
        output.show(counting.pmi(text, offset=listed[0] if listed else 1))
    elif name == "synergy":
        output.show(counting.synergy(text, offsets=listed or counting.greedy_offsets(text)))
    else:
        if name == "ngram":
            counts = counting.ngram(text, order=order)
        else:
            counts = counting.skipgram(text, listed or counting.greedy_offsets(text))
        if sn is not None:
            satrnn.um.write_counts(counts, sn, rounded, min_count=1 + rounded)
        output.show(counts)


def boolean(
    *,
    subject: o.Subject,
    start: Annotated[
        int | None, Option(help="Every neuron's first state: 0, -1 or 1. Default: by h0.")
    ] = None,
    output: Drawn,
) -> None:
    """Say how well the neurons' signs alone describe the model."""
    output.show(satrnn.boolean.assess(subject.load(), start=start))


def quotient(
    *,
    subject: o.Subject,
    position: Annotated[int | None, Option(help="Compare gradients here. Default: 42.")] = None,
    depth: o.Depth = 50,
    length: Annotated[int, Option(help="How many symbols to run.")] = 4096,
    precision: Annotated[int, Option(help="The bits of the reference.")] = 256,
    output: Drawn,
) -> None:
    """Say how far float32 can be trusted, against 256-bit arithmetic."""
    loaded = subject.load()
    result = satrnn.quotient(loaded, t=position, depth=depth, length=length, precision=precision)
    output.show(result)
