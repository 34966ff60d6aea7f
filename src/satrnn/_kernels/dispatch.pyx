"""Selects the SIMD back end, once, at import."""

from cpython.pycapsule cimport PyCapsule_GetPointer

from .simd.table cimport BATCH_SIZE

import importlib
import os

from satrnn._util.errors import InputError

cdef extern from *:
    """
    #if defined(__x86_64__)
    #  define HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    #  define HAS_AVX512 (HAS_AVX2 && __builtin_cpu_supports("avx512f"))
    #else
    #  define HAS_AVX2 0
    #  define HAS_AVX512 0
    #endif
    """
    int HAS_AVX2
    int HAS_AVX512

BACKENDS = ("baseline", "avx2", "avx512")[:1 + HAS_AVX2 + HAS_AVX512]  # the fastest is last
BACKEND = os.environ.get("SATRNN_BACKEND") or BACKENDS[len(BACKENDS) - 1]
if BACKEND not in BACKENDS:
    raise InputError(
        f"SATRNN_BACKEND={BACKEND!r} is not a back end that this processor runs; "
        f"unset it or choose from {', '.join(BACKENDS)}"
    )

_capsule = importlib.import_module(f"satrnn._kernels.simd.{BACKEND}").TABLE
cdef SimdTable simd = (<SimdTable*> PyCapsule_GetPointer(_capsule, "SimdTable"))[0]

BATCH_ROW_COUNT = BATCH_SIZE
SHORT_LANE_COUNT = simd.short_lane_count
HAS_FMA = simd.has_fma
