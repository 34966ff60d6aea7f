"""Times each job for satrnn and its peers, and ends the run with a table of their ratios."""

import collections
import time

import numpy as np
import pytest

from satrnn._kernels import BACKEND
from satrnn._util.cpus import thread_count
from tests.builders import paper_model

SECONDS = collections.defaultdict(dict)  # job -> contender -> best time
COUNTED = set()  # the jobs whose figures are counts, and not times
GOALS = {}  # (job, peer) -> the least that the peer's time over satrnn's should be


@pytest.fixture(scope="session")
def paper():
    return paper_model()


@pytest.fixture
def race(benchmark):
    """race(job, contenders, who, goals, per) times contenders[who], a call without arguments.

    `goals` maps a peer to its ratio, and `per` maps a contender to the jobs done in one call.
    """

    def run(job, contenders, who, goals=None, per=None):
        benchmark.group = job
        if not benchmark.disabled:
            time.sleep(0.2)  # the last contender's BLAS threads spin on for a while
            contenders[who]()  # compiles, where there is anything to compile
        result = benchmark(contenders[who])
        if benchmark.stats:
            SECONDS[job][who] = benchmark.stats.stats.min / (per or {}).get(who, 1)
            GOALS.update({(job, peer): goal for peer, goal in (goals or {}).items()})
        return result

    return run


@pytest.fixture
def once():
    """Records a job that is too long to repeat, which the test has timed itself."""

    def record(job, seconds, peer, peer_seconds, goal):
        SECONDS[job] = {"satrnn": seconds, peer: peer_seconds}
        GOALS[job, peer] = goal

    return record


@pytest.fixture
def counts():
    """Records a job whose figures are counts. With a goal, the smaller one wins."""

    def record(job, ours, peers, goal=None):
        SECONDS[job] = {"satrnn": ours, **peers}
        GOALS.update({(job, peer): goal for peer in peers})
        COUNTED.add(job)

    return record


@pytest.fixture(scope="session")
def sgemm():
    """(a large f32 matrix product, its number of floating-point operations)."""
    a, out = np.random.default_rng(0).random((2, 2048, 2048), np.float32)
    b = a.copy()
    return lambda: np.matmul(a, b, out=out), 2 * len(a) ** 3


def _duration(seconds):
    unit, scale = next(u for u in [("s", 1), ("ms", 1e-3), ("µs", 0)] if seconds >= u[1])
    return f"{seconds / (scale or 1e-6):.3g} {unit}"


def _goal(job, peer, ratio):
    if (goal := GOALS.get((job, peer))) is None:
        return ""
    return f"{goal:.3g}, {'met' if ratio >= goal else 'MISSED'}"


def pytest_terminal_summary(terminalreporter):
    if not SECONDS:
        return
    write = terminalreporter.write_line
    terminalreporter.section(f"ratios of best times: {BACKEND}, {thread_count()} threads")
    write("| Job | satrnn | Peer | Its time | Ratio | Goal |\n|---|--:|---|--:|--:|---|")
    for job, times in SECONDS.items():
        ours, shown = times.get("satrnn"), "{:g}".format if job in COUNTED else _duration
        lead = f"{job} | {shown(ours)}" if ours else ""
        if ours and len(times) == 1:
            write(f"| {lead} | | | | |")
        for peer, seconds in times.items():
            if ours and peer != "satrnn":
                ratio = seconds / ours
                verdict = _goal(job, peer, ratio)
                shown_ratio = f"{ratio:.3g}" if verdict or job not in COUNTED else ""
                write(f"| {lead} | {peer} | {shown(seconds)} | {shown_ratio} | {verdict} |")
                lead = "|"
