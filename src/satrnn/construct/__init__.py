"""Weights written down from data, each scored in sample and held out.

`context_automaton` and `shift_register` build an RNN from a text alone. It comes back as a `Model`,
so every analysis runs on it. `hebbian` and `sign_conditioned` estimate a trained model's weights
from its states, and `fit_readout` gives any model a new readout. `compare` scores constructions on
text that they have not seen; `continuum`, `swaps`, `write_backs` and `sparse_training` are
ready-made comparisons. All work on one text of bytes. The commands are ``satrnn construct NAME``.
"""

from satrnn.construct._compare import Predictor, Score, Scoreboard, compare
from satrnn.construct._context_automaton import context_automaton
from satrnn.construct._correlations import Correlations, Match, correlations
from satrnn.construct._fit_readout import fit_readout
from satrnn.construct._hebbian import blend, hebbian, sign_conditioned
from satrnn.construct._shift_register import shift_register
from satrnn.construct._write_back import WriteBack, write_back
from satrnn.construct.experiments import continuum, sparse_training, swaps, write_backs
from satrnn.construct.softmax import Linear, Schedule

__all__ = [
    "Correlations",
    "Linear",
    "Match",
    "Predictor",
    "Schedule",
    "Score",
    "Scoreboard",
    "WriteBack",
    "blend",
    "compare",
    "context_automaton",
    "continuum",
    "correlations",
    "fit_readout",
    "hebbian",
    "shift_register",
    "sign_conditioned",
    "sparse_training",
    "swaps",
    "write_back",
    "write_backs",
]
