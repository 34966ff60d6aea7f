"""Prints how each parallel job speeds up with threads: `python -m benchmarks.thread_scaling`."""

import os
import time

import numpy as np

import satrnn
from satrnn._kernels import BACKEND
from satrnn._util.cpus import allowed_cpus
from tests.builders import random_model


def best_time(call, rounds=3):
    times = []
    for _ in range(rounds):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return min(times)


def jobs():
    model = random_model(128, 256, 100_000, gain=1.3)
    text, random = model.data.tobytes(), np.random.default_rng(0)
    words = [random.integers(256, size=length) for length in random.integers(2, 31, 20_000)]
    words = satrnn.Sequences.from_indices(words)
    return {
        "sweep, 1 KB": lambda: satrnn.sweep(model, text[:1024]),
        "sweep, 100 KB": lambda: satrnn.sweep(model, text),
        "occlusion sweep, 100 KB": lambda: satrnn.sweep(model, text, method="occlusion"),
        "census, 100 KB": lambda: satrnn.census(model, text),
        "bpc, 100 KB": lambda: satrnn.bpc(model, text),
        "bpc, 20,000 sequences": lambda: satrnn.bpc(model, words),
        "sweep, 20,000 sequences": lambda: satrnn.sweep(model, words),
        "training epoch, 100 KB": lambda: satrnn.train(text, epochs=1),
        "report, 1 KB": lambda: satrnn.report(satrnn.load(), window=1024),
    }


def main():
    counts = [2**power for power in range(allowed_cpus().bit_length())]
    print(f"| Job ({BACKEND}) | 1 thread |", *(f"{count} |" for count in counts[1:]))
    print("|---|" + "--:|" * len(counts))
    for name, call in jobs().items():
        times = []
        for count in counts:
            os.environ["SATRNN_NUM_THREADS"] = str(count)
            times.append(best_time(call, 1 if name.startswith("report") else 3))
        gains = (f"{times[0] / seconds:.1f}x |" for seconds in times[1:])
        print(f"| {name} | {times[0]:.3g} s |", *gains, flush=True)


if __name__ == "__main__":
    main()
