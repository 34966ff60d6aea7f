"""The options that commands share, in groups that know what to do with them."""

import dataclasses
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import satrnn
from satrnn._util import checks
from satrnn._util.errors import InputError
from satrnn.cli.declaring import Argument, Option
from satrnn.cli.parsing import parse_position, parse_symbols

if TYPE_CHECKING:
    from satrnn._util.arrays import Bytes

Position = Annotated[
    str | None,
    Argument(metavar="[POSITION]", help="42, or SEQUENCE:STEP. With --text, by default its end."),
]
ModelPath = Annotated[
    str | None, Option("--model", "-m", help="A model file, or 'paper' for the authors' one.")
]
ModelOut = Annotated[Path | None, Option("--out", "-o", help="Save the model here.")]
SnFolder = Annotated[Path | None, Option("--sn", help="Write SN files into this folder.")]
Rounded = Annotated[bool, Option("--rounded", help="Whole strengths, as the authors write them.")]
Depth = Annotated[int, Option(help="How many symbols back to look.")]
Seed = Annotated[int, Option(help="Fixes every random choice.")]
PositionList = Annotated[
    str | None, Option("--positions", help="Only these, as in 5,8,100:200 (a range, without 200).")
]
Method = Annotated[str, Option(help="gradient, occlusion, substitution, integrated or context.")]
Convention = Annotated[str, Option(help="exact, or paper to leave out the entry gate.")]
Targets = Annotated[
    list[str] | None,
    Option("--target", help=r"Score this output: a, \n, \xff or a label. Repeat it for a set."),
]
Against = Annotated[
    list[str] | None, Option(help="Ask why the target rather than this. Repeat it for a set.")
]
NeuronTarget = Annotated[int | None, Option("--neuron", help="Score this neuron's input.")]
REFERENCE_HELP = r"What stands in place of the last symbols, with \n, \xff and \\ as escapes."
Reference = Annotated[str | None, Option(help=REFERENCE_HELP)]
Dot = Annotated[bool, Option("--dot", help="Print the graph for Graphviz.")]

_STANDARD_INPUT = "-"


def unchecked(choice: str | None) -> Any:
    """For an option with a few choices. The call itself refuses any other, and in one line."""
    return choice


def file_or_input(path: Path) -> bytes | Path:
    return sys.stdin.buffer.read() if str(path) == _STANDARD_INPUT else path


@dataclasses.dataclass(frozen=True)
class TableOptions:
    """A file of sequences, and the columns to read from it."""

    sequences: Annotated[
        Path | None,
        Option("--sequences", help="A file with a sequence to a line, or a table with labels."),
    ] = None
    text_column: Annotated[
        str | None, Option(help="The table's column of sequences: a name, or an index from 0.")
    ] = None
    label_column: Annotated[
        str | None, Option(help="The table's column of labels: a name, an index, or none.")
    ] = None

    def __post_init__(self) -> None:
        if self.sequences is None:
            checks.only_with(
                "--sequences", text_column=self.text_column, label_column=self.label_column
            )

    def read_sequences(self, path: Path, vocab: Any) -> satrnn.Sequences:
        from satrnn.core._sequences import parse_sequences

        text_column, label_column = (
            int(key) if key is not None and key.isdecimal() else key
            for key in (self.text_column, self.label_column)
        )
        columns = text_column, False if label_column == "none" else label_column
        if isinstance(source := file_or_input(path), bytes):
            return parse_sequences(source, None, vocab, *columns)
        return satrnn.Sequences.read(source, vocab, *columns)


@dataclasses.dataclass(frozen=True)
class Subject:
    """A model, and the data that it is asked about."""

    model: ModelPath = None
    data: Annotated[
        Path | None,
        Option("--data", "-d", help="A text file; - is standard input. Default: the model's data."),
    ] = None
    table: TableOptions = TableOptions()
    text: Annotated[
        str | None, Option(help="The text itself, for a quick question; - is standard input.")
    ] = None

    @property
    def has_data(self) -> bool:
        given = sum(source is not None for source in (self.data, self.table.sequences, self.text))
        if given > 1:
            raise InputError("--data, --sequences and --text each name the data; give only one")
        return bool(given)

    def source(self, vocab: Any) -> bytes | Path | satrnn.Sequences:
        if self.table.sequences is not None:
            return self.table.read_sequences(self.table.sequences, vocab)
        if self.data is not None:
            return file_or_input(self.data)
        return _typed() if self.text == _STANDARD_INPUT else os.fsencode(self.text or "")

    def load(self) -> satrnn.Model:
        return self._given_data(satrnn.load(self.model))

    def load_for_any_data(self) -> satrnn.Model:
        """For commands that can do without data, and so leave standard input alone."""
        return self.load() if self.has_data else satrnn.load(self.model)

    def _given_data(self, model: satrnn.Model) -> satrnn.Model:
        """Standard input is read unasked only if there is no other data."""
        from satrnn.core._model import carrying

        if self.has_data:
            if self.model is None and sys.stderr.isatty():
                print("satrnn: this is the bundled model; --model names yours", file=sys.stderr)
            return carrying(model, self.source(model.vocab))
        return carrying(model, text) if model.data is None and (text := _piped()) else model

    def at(self, position: str | None, target: Any, against: Any = None) -> dict[str, Any]:
        """The arguments for a call at one position. A quick question is about the model's choice.

        The model keeps its own data, which says what is usual where a quick question cannot.
        """
        from satrnn.attribution.question import ask, own_choice
        from satrnn.core._model import carrying

        model = satrnn.load(self.model)
        if position is not None or self.text is not None:
            asked = self._given_data(model)
        elif not self.has_data and (text := _piped()):
            asked = carrying(model, text)
        else:
            form = "42" if self.table.sequences is None else "42 or SEQUENCE:STEP"
            raise InputError(f"give a position, as in {form}, or a quick question with --text")
        question = ask(asked, None)
        t = max(len(question.data) - 1, 0) if position is None else parse_position(position, asked)
        if target is None and (position is None or question.data.awaits_labels):
            target = own_choice(ask(asked, None, against=against), t).target_at(t)
        return {"model": model, "t": t, "data": question.data, "target": target, "against": against}

    def byte_text(self, what: str) -> Bytes:
        """For commands that need a text but no model."""
        from satrnn.core.needs import byte_text, model_text

        if self.has_data:
            return byte_text(self.source(None), what)
        return model_text(self.load(), None, what)


def _typed() -> bytes:
    """Standard input, less the line ending that `echo` adds."""
    return re.sub(rb"\r?\n\Z", b"", sys.stdin.buffer.read())


def _piped() -> bytes | None:
    readable = sys.stdin is not None and sys.stdin.readable() and not sys.stdin.isatty()
    return (_typed() or None) if readable else None


@dataclasses.dataclass(frozen=True)
class Goal:
    """What `attribute`, `sweep` and `chains` explain."""

    depth: Depth = 50
    convention: Convention = "exact"
    target: Targets = None
    neuron: NeuronTarget = None
    against: Against = None
    score: Annotated[str, Option(help="logprob, or logit to skip the softmax.")] = "logprob"
    baseline: Annotated[
        str, Option(help="What an absent symbol is: zero, or the data's mean input.")
    ] = "zero"

    def arguments(self) -> dict[str, Any]:
        given = dataclasses.asdict(self)
        if (neuron := given.pop("neuron")) is not None and self.target:
            raise InputError("--target and --neuron each name what to score; give only one")
        target = parse_symbols(self.target) if neuron is None else satrnn.Neuron(neuron)
        return given | {"target": target, "against": parse_symbols(self.against)}


@dataclasses.dataclass(frozen=True)
class Way:
    """How `attribute` and `sweep` measure it."""

    method: Method = "gradient"
    replacement: Annotated[
        str | None, Option(help="The symbol to substitute. Default: one drawn from the data.")
    ] = None
    seed: Seed = 0
    steps: Annotated[
        int | None, Option(help="Points on integrated gradients' path. Default: 32.")
    ] = None

    def arguments(self) -> dict[str, Any]:
        from satrnn._util.spelling import unspell

        symbol = None if self.replacement is None else unspell(self.replacement)
        return dataclasses.asdict(self) | {"replacement": symbol}
