"""How many threads are worth running."""

import math
import os

from satrnn._util import cgroups
from satrnn._util.errors import InputError


def allowed_cpus() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(count or 1, cgroups.get_cpu_quota()))


def thread_count() -> int:
    """The CPUs that this process may use, or fewer if SATRNN_NUM_THREADS says so."""
    wanted = os.environ.get("SATRNN_NUM_THREADS", "").strip()
    if not wanted:
        return allowed_cpus()
    if not wanted.isdecimal() or int(wanted) < 1:
        raise InputError(f"SATRNN_NUM_THREADS must be a positive whole number, not {wanted!r}")
    return min(int(wanted), allowed_cpus())
