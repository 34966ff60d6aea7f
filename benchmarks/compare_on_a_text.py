"""Constructions against training, held out: python -m benchmarks.compare_on_a_text TEXT."""

import functools
import sys
import time
from pathlib import Path

import satrnn
from satrnn import construct, counting

text = Path(sys.argv[1]).read_bytes()
split = len(text) * 9 // 10
BUILDERS = {
    "train, 128 units, one epoch": functools.partial(satrnn.train, epochs=1),
    "train, 128 units": satrnn.train,
    "train, 512 units": functools.partial(satrnn.train, hidden=512),
    **{
        f"context automaton, {hidden} units": functools.partial(
            construct.context_automaton, hidden=hidden
        )
        for hidden in (128, 512)
    },
    "shift register, 128 units, analytic": functools.partial(
        construct.shift_register, readout="analytic"
    ),
    "shift register, 128 units, solved": construct.shift_register,
}

print("| Built on the first 90% | In sample | Held out | Seconds |\n|---|--:|--:|--:|")
for name, build in BUILDERS.items():
    began = time.perf_counter()
    model = build(text[:split])
    seconds = time.perf_counter() - began
    heldout = satrnn.bpc(model, text, positions=slice(split, None))
    print(f"| {name} | {satrnn.bpc(model):.3f} | {heldout:.3f} | {seconds:.1f} |", flush=True)
began = time.perf_counter()
heldout = counting.ngram(text, order=3, split=split).heldout
seconds = time.perf_counter() - began
print(f"| 3-byte contexts, counted (not an RNN) | | {heldout:.3f} | {seconds:.1f} |")
