"""The Cython kernels. docs/development.md has a map; tests/reference.py has the mathematics."""

from satrnn._kernels.dispatch import BACKEND, BACKENDS, BATCH_ROW_COUNT

__all__ = ["BACKEND", "BACKENDS", "BATCH_ROW_COUNT"]
