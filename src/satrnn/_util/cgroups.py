"""The limits that Linux control groups set, as under `docker run --cpus` or Slurm."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

_CGROUP_ROOT, _PROC_SELF = Path("/sys/fs/cgroup"), Path("/proc/self")


def _read_lines(path: Path) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).splitlines()
    except OSError:
        return []


def _iter_directories(controller: str) -> Iterator[Path]:
    """Yield the directories of this process's cgroup and its ancestors, in versions 1 and 2."""
    # A container without a cgroup namespace mounts a subtree, but sees the host's paths.
    mounts = (line.split() for line in _read_lines(_PROC_SELF / "mountinfo"))
    subtrees = {fields[4]: fields[3] for fields in mounts}
    for line in _read_lines(_PROC_SELF / "cgroup"):
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        mount_point = (_CGROUP_ROOT / controller).resolve() if controllers else _CGROUP_ROOT
        relative_path = Path(group.removeprefix(subtrees.get(str(mount_point), "/")).lstrip("/"))
        yield from (mount_point / part for part in (relative_path, *relative_path.parents))


def _read_integers(directory: Path, *file_names: str) -> list[int]:
    """Return the positive integers in those files. "max" and -1 mean that there is no limit."""
    words = [
        word
        for name in file_names
        for line in _read_lines(directory / name)
        for word in line.split()
    ]
    return [int(word) for word in words if word.isdecimal() and int(word)]


@functools.cache
def get_cpu_quota() -> float:
    """Return the CPU time that this process may use, in CPUs."""
    quotas = [math.inf]
    for directory in _iter_directories("cpu"):
        match _read_integers(directory, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                quotas.append(quota / period)
    return min(quotas)


@functools.cache
def get_memory_limit() -> float:
    """Return the memory that this process may use, in bytes."""
    limits = [math.inf]
    for directory in _iter_directories("memory"):
        limits += _read_integers(directory, "memory.max", "memory.limit_in_bytes")
    return min(limits)
