"""The same f32 weights, run in high precision.

The arithmetic is that of MPFR, a library for floats of any precision: 256 bits by default. No step
goes through a double. `run` and `attribute` give the same quantities as `satrnn.run` and
`satrnn.attribute`, and estimate where even that precision runs out. `satrnn.quotient` compares them
with f32, and gives a verdict.

In the shapes of results, H is the number of neurons and N that of positions.
"""

from satrnn.exact._attribute import ExactAttribution, attribute
from satrnn.exact._run import ExactRun, run

__all__ = ["ExactAttribution", "ExactRun", "attribute", "run"]
