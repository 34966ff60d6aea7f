"""Commands that make, score and describe models."""

import contextlib
import os
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

from click import Context

import satrnn
from satrnn._util.errors import InputError
from satrnn.cli import options as o
from satrnn.cli.declaring import Argument, Option
from satrnn.cli.edits import Edits
from satrnn.cli.output import Printed, Written
from satrnn.cli.parsing import parse_positions, parse_symbols

_BY_TEXT = " Default: chosen from the text's length."
_Task = Annotated[str | None, Option(help="What the outputs mean: next_symbol or classification.")]


def bpc(
    *,
    subject: o.Subject,
    positions: o.PositionList = None,
    output: Printed,
) -> None:
    """Score the data in bits per prediction, and labelled sequences by accuracy too."""
    loaded = subject.load()
    output.facts(**_scores(loaded, None, parse_positions(positions, loaded)))


def _scores(
    model: satrnn.Model, data: Any, positions: Any = None, name: str = ""
) -> dict[str, float]:
    from satrnn.core._model import encoded_for
    from satrnn.core.positions import each_once

    data = encoded_for(model, data)
    scores = {f"{name}bpc": satrnn.bpc(model, data, positions=positions)}
    if not data.predicts_next:
        run = satrnn.run(model, data, positions=each_once(positions, data))
        scores[f"{name}accuracy"] = run.accuracy
    return scores


def train(
    *,
    text: Annotated[Path | None, Argument(help="The training text; or give --data.")] = None,
    data: Annotated[Path | None, Option("--data", "-d", help="The training text.")] = None,
    table: o.TableOptions,
    vocab: Annotated[
        str | None, Option(help="'characters' to read the text as UTF-8, or a vocabulary file.")
    ] = None,
    labels: Annotated[
        str | None, Option(help="A file of the classes, or a,b,c. Default: those of the data.")
    ] = None,
    task: _Task = None,
    activation: Annotated[str | None, Option(help="tanh, the default, or relu.")] = None,
    out: Annotated[Path, Option("--out", "-o", help="Where to save.")] = Path("model.safetensors"),
    model: Annotated[str | None, Option("--model", "-m", help="Continue from this model.")] = None,
    hidden: Annotated[int | None, Option(help="The number of neurons. Default: 128.")] = None,
    seed: o.Seed = 0,
    epochs: Annotated[int | None, Option(help="Passes over the text." + _BY_TEXT)] = None,
    optimizer: Annotated[str, Option(help="adam, or sgd for the authors' recipe.")] = "adam",
    rate: Annotated[float | None, Option(help="The peak learning rate.")] = None,
    clip: Annotated[float, Option(help="The largest gradient norm.")] = 5.0,
    window: Annotated[
        int | None, Option(help="Steps of backpropagation. Default: 50; with labels, 1000.")
    ] = None,
    streams: Annotated[
        int | None, Option(help="Stretches or sequences read side by side." + _BY_TEXT)
    ] = None,
    heldout: Annotated[
        Path | None, Option(help="A file of the same kind that picks the best epoch.")
    ] = None,
    patience: Annotated[int | None, Option(help="Epochs without a gain. Default: 10.")] = None,
    fan_in: Annotated[int | None, Option(help="Prune Wh to so many weights a neuron.")] = None,
    boolean: Annotated[
        bool, Option("--boolean", help="Make every state exactly +1 or -1.")
    ] = False,
    output: Written,
) -> None:
    """Train a model. Ctrl-C saves the best one so far."""
    from satrnn._util.interrupts import interrupted_once
    from satrnn.core.vocabulary import parse_labels, parse_vocab
    from satrnn.formats import vocabulary_files
    from satrnn.training import TrainingInterrupted
    from satrnn.training.untrained import CHARACTERS

    sources = [source for source in (text, data, table.sequences) if source is not None]
    if len(sources) != 1:
        raise InputError("name one text to train on, as in: satrnn train notes.txt; or --sequences")
    output.check_model(out)
    start = None if model is None else satrnn.load(model)
    symbols: Any = vocab
    if vocab not in (None, CHARACTERS):
        symbols = vocabulary_files.listed(Path(vocab or ""), 0, parse_vocab).listed
    classes: Any = _listing(labels)
    if classes is not None:
        classes = vocabulary_files.listed(classes, 0, parse_labels).names

    def read(path: Path) -> Any:
        if table.sequences is None:
            return o.file_or_input(path)
        return table.read_sequences(
            path, start.vocab if start else None if vocab == CHARACTERS else symbols
        )

    source, unseen = read(sources[0]), None if heldout is None else read(heldout)
    with warnings.catch_warnings(record=True) as caught, interrupted_once():
        warnings.simplefilter("always", TrainingInterrupted)
        trained = satrnn.train(
            source,
            hidden=hidden,
            seed=seed,
            epochs=epochs,
            optimizer=o.unchecked(optimizer),
            rate=rate,
            clip=clip,
            window=window,
            streams=streams,
            heldout=unseen,
            patience=patience,
            fan_in=fan_in,
            boolean=boolean,
            start=start,
            vocab=symbols,
            labels=classes,
            task=o.unchecked(task),
            activation=o.unchecked(activation),
        )
        try:
            trained.save(out)
        except KeyboardInterrupt:  # the first Ctrl-C came just now, and no other will get through
            trained.save(out)
            raise
        if any(warning.category is TrainingInterrupted for warning in caught):
            output.facts(saved=str(out), interrupted=True)
            raise KeyboardInterrupt
    scores = _scores(trained, None, name="in_sample_")
    if unseen is not None:
        scores |= _scores(trained, unseen, name="heldout_")
    output.facts(saved=str(out), **_count_labels(trained), **scores)


def _count_labels(model: satrnn.Model) -> dict[str, dict[str, int]]:
    """Return the fact that shows a user how a classifier's data was read."""
    from satrnn.core._model import encoded_for
    from satrnn.core.encoded import tally

    if model.task != "classification" or model.labels is None:
        return {}
    counts = tally(encoded_for(model, None).targets, len(model.labels))
    return {"labels": dict(zip(model.labels, counts.tolist(), strict=True))}


def info(subject: o.Subject, output: Printed) -> None:
    """Describe the model, the back end and the threads."""
    from satrnn._kernels import BACKEND, BACKENDS
    from satrnn._util.cpus import thread_count

    loaded = subject.load_for_any_data()
    own = loaded.data
    facts = {
        "version": satrnn.__version__,
        "model": subject.model or "bundled",
        "hidden": loaded.hidden,
        "symbols": len(loaded.vocab),
        "labels": None if loaded.labels is None else list(loaded.labels),
        "task": loaded.task,
        "activation": loaded.activation,
        "n_weights": loaded.n_weights,
        "named_neurons": loaded.names is not None,
        "text_bytes": None if own is None or isinstance(own, satrnn.Sequences) else len(own),
        "sequences": len(own) if isinstance(own, satrnn.Sequences) else None,
        "backend": BACKEND,
        "backends": list(BACKENDS),
        "threads": thread_count(),
    }
    output.facts(**facts)


def _listing(given: str | None) -> Path | list[bytes] | None:
    if given is None or os.path.exists(given):
        return None if given is None else Path(given)
    if "," not in given:
        raise InputError(f"there is no file {given!r}; to list the names, write them as 0,1")
    return parse_symbols(given.split(","))


def _check(path: Path) -> tuple[Any, Any]:
    from satrnn._util.errors import FormatError, file_errors
    from satrnn.formats import npz
    from satrnn.formats.detection import detect_format

    arrays = {}
    with file_errors("read", path), contextlib.suppress(FormatError):
        arrays = npz.read(path).tensors if detect_format(path) == "npz" else {}
    if not {"inputs", "logits"} <= arrays.keys():
        raise InputError(
            f"{str(path)!r} is not a readable .npz of inputs and logits; write it with "
            "numpy.savez(FILE, inputs=..., logits=...)"
        )
    return arrays["inputs"], arrays["logits"]


def convert(
    *,
    source: Annotated[str, Argument(help=".safetensors, .pt, .keras, .h5, .onnx, .npz or .bin.")],
    target: Annotated[Path, Argument(help=".safetensors, .pt, .onnx or .bin.")],
    data: Annotated[Path | None, Option("--data", "-d", help="A text to store with it.")] = None,
    table: o.TableOptions,
    vocab: Annotated[
        str | None, Option(help="A file: JSON, or a symbol to a line. Or: a,b,c.")
    ] = None,
    labels: Annotated[str | None, Option(help="The outputs' names, given in the same way.")] = None,
    task: _Task = None,
    activation: Annotated[
        str | None, Option(help="tanh or relu, if the file does not say.")
    ] = None,
    cell: Annotated[
        str | None, Option(help="elman, if a hand-written cell is h = f(Wx x + Wh h + b).")
    ] = None,
    check: Annotated[
        Path | None,
        Option(help="An .npz of inputs and logits from your code, which it must match."),
    ] = None,
    tensor: Annotated[
        list[str] | None,
        Option(metavar="ROLE=NAME", help="Name a tensor, as in head=fc.weight or ignore=step."),
    ] = None,
    output: Written,
) -> None:
    """Import a model from another framework, or export one."""
    from satrnn.formats._save import EXPORTS

    output.check_model(target)
    subject = o.Subject(data=data, table=table)
    if subject.has_data and target.suffix.lower() in EXPORTS:
        raise InputError("an export has no room for --data or --sequences; save as .safetensors")
    named: dict[str, Any] = {}
    for role, _, name in (pair.partition("=") for pair in tensor or ()):
        if role in named and role != "ignore":
            raise InputError(f"--tensor names the role {role!r} twice")
        named[role] = [*named.get(role, []), name] if role == "ignore" else name
    model = satrnn.load(
        source,
        vocab=_listing(vocab),
        activation=o.unchecked(activation),
        labels=_listing(labels),
        task=o.unchecked(task),
        cell=o.unchecked(cell),
        tensors=named,
        check=None if check is None else _check(check),
    )
    if subject.has_data:
        model = model.replace(data=subject.source(model.vocab))
    model.save(target)
    outputs = {} if model.labels is None else {"labels": list(model.labels)}
    output.facts(saved=str(target), hidden=model.hidden, symbols=len(model.vocab), **outputs)


def sample(
    context: Context,
    *,
    model: o.ModelPath = None,
    length: Annotated[int, Option("--length", "-n", help="How many symbols.")] = 200,
    prompt: Annotated[str | None, Option(help="The text to continue.")] = None,
    temperature: Annotated[float, Option(help="0 always takes the likeliest output.")] = 1.0,
    seed: o.Seed = 0,
    edits: Edits,
    output: Printed,
) -> None:
    """Generate text. A terminal gets control bytes as escapes; a pipe gets the bytes themselves."""
    from satrnn._util.spelling import is_word, raw_bytes, spell

    given = None if prompt is None else os.fsencode(prompt)
    text = satrnn.sample(
        satrnn.load(model),
        length,
        prompt=given,
        temperature=temperature,
        edits=edits.in_order(context),
        seed=seed,
    )
    if output.as_json:
        output.facts(text=text.decode("latin-1") if isinstance(text, bytes) else text)
        return
    if not isinstance(text, bytes):
        text = raw_bytes((" " * any(map(is_word, text))).join(text))
    if sys.stdout.isatty():
        lines = "\n".join(map(spell, text.split(b"\n")))
        sys.stdout.buffer.write(f"{lines}\n".encode(sys.stdout.encoding, "backslashreplace"))
    else:
        sys.stdout.buffer.write(text)
