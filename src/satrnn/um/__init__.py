"""The Universal Model (UM): a network as events, and weighted patterns between them.

Each neuron becomes two events, such as h8+ and h8-, and each weight a pattern: "this event supports
that one, so strongly". `from_model` makes the UM that computes the same as a tanh network. SN is
its text format, a folder with events.sn and patterns.sn: `UniversalModel.write_sn` writes it,
`read_sn` reads it, and `write_counts` exports a counted model in it.
"""

from satrnn.um._from_model import Export, Inventory, UniversalModel, from_model
from satrnn.um._read_sn import read_sn
from satrnn.um._write_counts import write_counts

__all__ = ["Export", "Inventory", "UniversalModel", "from_model", "read_sn", "write_counts"]
