"""`reproduce`: the papers' claims, measured on a model."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator

from satrnn._kernels import BACKEND
from satrnn._util.errors import InputError, SatrnnError
from satrnn._util.interrupts import whole_or_nothing
from satrnn._util.progress import progress_bar
from satrnn.core._model import Model
from satrnn.core.encoding import Data
from satrnn.core.needs import model_text, need_tanh
from satrnn.core.result import Result
from satrnn.display import markdown
from satrnn.display.view import Block, Plot, Series, Table, View
from satrnn.papers.claims import GROUPS, Claim, automaton, questions, unchecked
from satrnn.papers.lab import FAN_IN, Lab

LENGTH, SHORTEST = 1024, 128
VERDICTS = {True: "holds", False: "does not hold on this checkpoint", None: "cannot be checked"}


@dataclasses.dataclass(frozen=True)
class Finding:
    """One claim of the papers, beside its measurement.

    The last two fields are for a sparse Boolean model that is trained on the same text. Only the
    claims about the automaton and the second paper's seven questions have them.

    Attributes
    ----------
    section : str
        The part of the papers that it belongs to.
    claim : str
        What is claimed.
    published, measured : str
        The papers' figure, and this model's.
    control : str
        The control's figure, or a remark. If the claim cannot be checked, this says why.
    verdict : {"holds", "does not hold on this checkpoint", "cannot be checked"}
        Whether the measurement bears the claim out.
    boolean_measured, boolean_verdict : str
        The figure and the verdict on the Boolean model, or empty.
    """

    section: str
    claim: str
    published: str
    measured: str
    control: str
    verdict: str
    boolean_measured: str = ""
    boolean_verdict: str = ""


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Reproduction(Result):
    """The papers' claims, each with a verdict.

    Attributes
    ----------
    findings : tuple of Finding
        One for each claim, by section.
    length : int
        The number of bytes that they were measured on.
    boolean_bpc : float
        The cost, in bits, of the sparse Boolean model that was trained on those bytes.
    backend : str
        The back end that computed it.
    """

    findings: tuple[Finding, ...]
    length: int
    boolean_bpc: float
    backend: str

    def to_markdown(self) -> str:
        """Write out the findings as Markdown, with a table for each section.

        Returns
        -------
        str
            The text.
        """
        return markdown.markdown(self._view())

    def _view(self) -> View:
        return reproduction_view(self)


def reproduce(
    model: Model, data: Data | None = None, *, progress: bool | None = None
) -> Reproduction:
    """Test every quantitative claim of the two papers on a model.

    The papers are *Toward Total Interpretation of a Small RNN* and *From Counting to Construction*.
    A figure holds if the measurement is within 10% of it, and one that is offered as evidence about
    the network must also beat its control. Several models are trained on the way, so at the papers'
    size this takes most of a minute. The command is ``satrnn reproduce``.

    Parameters
    ----------
    model : Model
        The network, which must use tanh, read bytes and predict the next one.
        ``satrnn.load("paper")`` is the authors' own.
    data : bytes, path or ndarray, optional
        One text of at least 128 bytes, of which the first 1024 are used. By default the model's
        own data. A `str` is a path.
    progress : bool, optional
        Force a progress bar on or off. By default it appears on a terminal after a second.

    Returns
    -------
    Reproduction
        The claims, each with its measurement and verdict.

    Examples
    --------
    >>> tiny = satrnn.train(satrnn.load().data[:128], hidden=4, epochs=5)
    >>> finding = satrnn.reproduce(tiny).findings[0]
    >>> finding.claim, finding.published, finding.verdict
    ("The model's bpc", '0.079', 'does not hold on this checkpoint')
    """
    need_tanh(model, "reproduce")
    text = model_text(model, data, "reproduce")[:LENGTH]
    if len(text) < SHORTEST:
        raise InputError(f"the claims need a text of at least {SHORTEST} bytes, not {len(text)}")
    lab, findings = Lab(model.replace(data=text.tobytes())), []
    with progress_bar("measuring", len(GROUPS), progress) as advance, whole_or_nothing():
        for section, group in GROUPS.items():
            advance(0, section)
            claims = _claims(group, lab)
            twins = _claims(group, lab.boolean_twin) if group in (automaton, questions) else []
            second = {
                c.statement: (c.measured, VERDICTS[None if c.measured == "n/a" else c.holds])
                for c in twins
            }
            findings += [
                Finding(
                    section,
                    c.statement,
                    c.published,
                    c.measured,
                    c.control,
                    VERDICTS[c.holds],
                    *second.get(c.statement, ()),
                )
                for c in claims
            ]
            advance(1, section)
    return Reproduction(tuple(findings), len(text), lab.boolean_twin.bpc, BACKEND)


def _claims(group: Callable[[Lab], Iterator[Claim]], lab: Lab) -> list[Claim]:
    claims: list[Claim] = []
    try:
        claims.extend(group(lab))  # keeps those that come before an error
    except SatrnnError as error:
        claims.append(unchecked("The rest of this section", "", str(error)))
    return claims


def _short(verdict: str) -> str:
    return verdict.removesuffix(" on this checkpoint")


def reproduction_view(found: Reproduction) -> View:
    verdicts = [finding.verdict for finding in found.findings]
    counts = [verdicts.count(verdict) for verdict in VERDICTS.values()]
    blocks: list[Block] = [
        "{} hold, {} do not hold on this checkpoint, and {} cannot be checked".format(*counts)
        + f" ({found.length:,} bytes, {found.backend} back end).",
        f"The Boolean model has a fan-in of {FAN_IN}, and scores {found.boolean_bpc:.3g} bpc "
        "there.",
    ]
    headings = ["<claim", "<published", "<measured", "<control or remark", "<verdict"]
    for section in GROUPS:
        own = [f for f in found.findings if f.section == section]
        rows = [[f.claim, f.published, f.measured, f.control, _short(f.verdict)] for f in own]
        second = ["<on the Boolean model"] * any(f.boolean_verdict for f in own)
        for row, f in zip(rows, own, strict=True):
            row += [
                f.boolean_verdict and f"{f.boolean_measured}: {_short(f.boolean_verdict)}"
            ] * len(second)
        blocks.append(Table(headings + second, rows, section))
    tally = Series("", counts, list(VERDICTS.values()), "points")
    return View("The papers' claims", blocks, [Plot("Verdicts", "claims", "", [tally])])
