"""Builds the kernels: each driver once, and the SIMD leaves once for each back end."""

import os
import platform
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = Path("src/satrnn/_kernels")
DEBUG = os.environ.get("SATRNN_DEBUG") == "1"
BUILD_DIRECTORY = "build/debug" if DEBUG else "build/release"
# Cython's support code for memoryviews, which every driver would otherwise compile again.
SHARED_MODULE = "satrnn._kernels.cython_runtime"

BACKEND_FLAGS: dict[str, list[str]] = {"baseline": []}
if platform.machine() == "x86_64":
    BACKEND_FLAGS |= {"avx2": ["-mavx2", "-mfma"], "avx512": ["-mavx512f", "-mfma"]}


def build_extension(name: str, sources: list[str], flags: list[str], **options) -> Extension:
    # The compiler must not fuse multiplies and adds: back ends would then round differently.
    flags = ["-ffp-contract=off", "-fno-math-errno", "-g0", *flags, *["-O1", "-g"] * DEBUG]
    return Extension(name, sources, extra_compile_args=flags, **options)


extensions = [
    build_extension(
        f"satrnn._kernels.simd.{name}",
        [str(KERNELS / "simd" / f"{name}.pyx")],
        ["-O3", "-funroll-loops", *flags],
        include_dirs=[str(KERNELS / "simd")],
        depends=[str(KERNELS / "simd" / "simd.h")],
        define_macros=[("CYTHON_INLINE", "inline __attribute__((always_inline))")],
    )
    for name, flags in BACKEND_FLAGS.items()
]
extensions += [
    build_extension(f"satrnn._kernels.{path.stem}", [str(path)], ["-O3", "-funroll-loops"])
    for path in sorted(KERNELS.glob("*.pyx"))
]
extensions.append(build_extension(SHARED_MODULE, [], ["-O2"]))

setup(
    ext_modules=cythonize(
        extensions,
        build_dir=BUILD_DIRECTORY,
        nthreads=0,
        shared_utility_qualified_name=SHARED_MODULE,
        compiler_directives={
            "language_level": 3,
            "boundscheck": DEBUG,
            "initializedcheck": DEBUG,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
            "binding": False,
            "freethreading_compatible": True,
        },
    ),
    options={"build": {"build_base": BUILD_DIRECTORY}, "build_ext": {"parallel": os.cpu_count()}},
)
