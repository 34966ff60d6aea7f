"""Explain a small RNN completely.

satrnn traces a prediction of an Elman RNN back to the symbols that supply its evidence and the few
neurons that carry it, and confirms both by rerunning the network.

>>> model = satrnn.load()  # the bundled model, with a kilobyte of XML
>>> why = satrnn.explain(model, 100, reference="ote>Heron Ridge</n")  # print it for the account
>>> why.target, [carrier.event for carrier in why.circuit.neurons]
(b'a', ['h8-', 'h19+', 'h78-'])

=================  ==========================================================================
Get a model        `load`, `from_torch`, `train`, `Model`; `Sequences` for many inputs
Run it             `run`, `bpc`, `hardest`, `sample`
One prediction     `explain`, `attribute`, `chains`, `circuit`, `patching`, `faithfulness`
Change it          `intervene`, with `Set`, `Zero`, `Flip`, `Patch` and `Cut`; `redux`
All the data       `report`, `sweep`, `census`, and the package `analysis`
Other forms of it  `state_machine`, `to_torch`, and the packages `um` and `boolean`
Precision          `quotient`, and the package `exact`
The papers         `reproduce`, and the packages `counting` and `construct`
=================  ==========================================================================

Position t has read ``x[t]``, and predicts its target: ``x[t + 1]``, or a label. Lag d is the symbol
``x[t - d]``. Neurons count from 0. Attributions are in nats; `bits`, `bpc` and `kl` are in bits.

`data` is bytes, a uint8 array, a path or `Sequences`, and by default the model's own. A `str` is
always a path. Results print, and have `figure()` and `to_dict()`. Errors are of type `SatrnnError`.

``help(satrnn.explain)`` describes a call, and ``help(result)`` the fields of what it returns.
"""

import importlib
from typing import TYPE_CHECKING, Any

from satrnn._util.errors import SatrnnError as SatrnnError

if TYPE_CHECKING:
    from satrnn import analysis as analysis
    from satrnn import boolean as boolean
    from satrnn import construct as construct
    from satrnn import counting as counting
    from satrnn import exact as exact
    from satrnn import training as training
    from satrnn import um as um
    from satrnn.analysis._census import Census as Census
    from satrnn.analysis._census import census as census
    from satrnn.analysis._quotient import Quotient as Quotient
    from satrnn.analysis._quotient import quotient as quotient
    from satrnn.analysis._redux import Redux as Redux
    from satrnn.analysis._redux import redux as redux
    from satrnn.attribution._attribute import Attribution as Attribution
    from satrnn.attribution._attribute import attribute as attribute
    from satrnn.attribution._chains import Chain as Chain
    from satrnn.attribution._chains import Chains as Chains
    from satrnn.attribution._chains import chains as chains
    from satrnn.attribution._sweep import Sweep as Sweep
    from satrnn.attribution._sweep import sweep as sweep
    from satrnn.causal._circuit import Carrier as Carrier
    from satrnn.causal._circuit import Circuit as Circuit
    from satrnn.causal._circuit import circuit as circuit
    from satrnn.causal._explain import Explanation as Explanation
    from satrnn.causal._explain import explain as explain
    from satrnn.causal._faithfulness import Faithfulness as Faithfulness
    from satrnn.causal._faithfulness import faithfulness as faithfulness
    from satrnn.causal._intervene import Intervention as Intervention
    from satrnn.causal._intervene import intervene as intervene
    from satrnn.causal._patching import Patching as Patching
    from satrnn.causal._patching import patching as patching
    from satrnn.causal._sample import sample as sample
    from satrnn.causal.edits import Cut as Cut
    from satrnn.causal.edits import Flip as Flip
    from satrnn.causal.edits import Patch as Patch
    from satrnn.causal.edits import Set as Set
    from satrnn.causal.edits import Zero as Zero
    from satrnn.causal.graph import Edge as Edge
    from satrnn.causal.graph import Node as Node
    from satrnn.causal.rules import Rule as Rule
    from satrnn.core._bpc import bpc as bpc
    from satrnn.core._bpc import hardest as hardest
    from satrnn.core._model import Model as Model
    from satrnn.core._run import Run as Run
    from satrnn.core._run import run as run
    from satrnn.core._sequences import Sequences as Sequences
    from satrnn.core.goal import Neuron as Neuron
    from satrnn.core.result import Result as Result
    from satrnn.core.sampling import Sample as Sample
    from satrnn.formats._from_torch import from_torch as from_torch
    from satrnn.formats._load import load as load
    from satrnn.formats._to_torch import to_torch as to_torch
    from satrnn.machine._state_machine import StateMachine as StateMachine
    from satrnn.machine._state_machine import state_machine as state_machine
    from satrnn.machine.proving import Proof as Proof
    from satrnn.papers._reproduce import Finding as Finding
    from satrnn.papers._reproduce import Reproduction as Reproduction
    from satrnn.papers._reproduce import reproduce as reproduce
    from satrnn.reports._report import Report as Report
    from satrnn.reports._report import report as report
    from satrnn.training import Epoch as Epoch
    from satrnn.training import train as train

    __version__: str

# Each name is imported when first used, so a program loads only what it calls.
_HOMES = {
    "Attribution": "attribution._attribute",
    "Carrier": "causal._circuit",
    "Census": "analysis._census",
    "Chain": "attribution._chains",
    "Chains": "attribution._chains",
    "Circuit": "causal._circuit",
    "Cut": "causal.edits",
    "Edge": "causal.graph",
    "Epoch": "training",
    "Explanation": "causal._explain",
    "Faithfulness": "causal._faithfulness",
    "Finding": "papers._reproduce",
    "Flip": "causal.edits",
    "Intervention": "causal._intervene",
    "Model": "core._model",
    "Neuron": "core.goal",
    "Node": "causal.graph",
    "Patch": "causal.edits",
    "Patching": "causal._patching",
    "Proof": "machine.proving",
    "Quotient": "analysis._quotient",
    "Redux": "analysis._redux",
    "Report": "reports._report",
    "Reproduction": "papers._reproduce",
    "Result": "core.result",
    "Rule": "causal.rules",
    "Run": "core._run",
    "Sample": "core.sampling",
    "Sequences": "core._sequences",
    "Set": "causal.edits",
    "StateMachine": "machine._state_machine",
    "Sweep": "attribution._sweep",
    "Zero": "causal.edits",
    "attribute": "attribution._attribute",
    "bpc": "core._bpc",
    "census": "analysis._census",
    "chains": "attribution._chains",
    "circuit": "causal._circuit",
    "explain": "causal._explain",
    "faithfulness": "causal._faithfulness",
    "from_torch": "formats._from_torch",
    "hardest": "core._bpc",
    "intervene": "causal._intervene",
    "load": "formats._load",
    "patching": "causal._patching",
    "quotient": "analysis._quotient",
    "redux": "analysis._redux",
    "report": "reports._report",
    "reproduce": "papers._reproduce",
    "run": "core._run",
    "sample": "causal._sample",
    "state_machine": "machine._state_machine",
    "sweep": "attribution._sweep",
    "to_torch": "formats._to_torch",
    "train": "training",
}
_PACKAGES = ("analysis", "boolean", "construct", "counting", "exact", "training", "um")

__all__ = ["SatrnnError", *_HOMES]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version("satrnn")
        if name in _PACKAGES:
            return importlib.import_module(f"satrnn.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'satrnn' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"satrnn.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, *_PACKAGES]
