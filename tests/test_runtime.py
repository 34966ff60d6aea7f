"""Back ends, threads, forks and the floating-point environment."""

import ast
import importlib
import os
import platform
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

import satrnn
from satrnn._kernels import BACKEND, BACKENDS
from satrnn._util import cpus, threads
from tests.builders import ROOT, python, random_model

KERNELS = ROOT / "src" / "satrnn" / "_kernels"
OTHER_BACKENDS = [name for name in BACKENDS if name != BACKEND]


@pytest.mark.slow
@pytest.mark.parametrize("backend", OTHER_BACKENDS)
def test_the_kernels_on_every_other_back_end(backend):
    code = "import sys, pytest; sys.exit(pytest.main(['-qx', '-m', 'kernels']))"
    assert "passed" in python(code, SATRNN_BACKEND=backend)


def test_back_ends_with_fma_give_the_same_states():
    code = """
import hashlib, satrnn
from satrnn._kernels.dispatch import HAS_FMA
from tests.builders import random_model
states = [satrnn.run(random_model(h, length=900, gain=4)).h.tobytes() for h in (17, 100, 250)]
print(hashlib.sha256(b"".join(states)).hexdigest() if HAS_FMA else "")
"""
    digests = [found for name in BACKENDS if (found := python(code, SATRNN_BACKEND=name))]
    if len(digests) < 2:
        pytest.skip("this processor runs only one back end with FMA")
    assert len(set(digests)) == 1


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-user"
)
@pytest.mark.parametrize(("processor", "best"), [("Nehalem", "baseline"), ("Haswell", "avx2")])
def test_an_older_processor_gets_the_back_end_that_it_can_run(processor, best):
    emulated = ["qemu-x86_64", "-cpu", processor, sys.executable, "-c"]
    if subprocess.run([*emulated, "import numpy"], capture_output=True).returncode:
        pytest.skip(f"NumPy itself does not run on {processor}, as when its BLAS kernel is pinned")
    code = "import satrnn; r = satrnn.attribute(satrnn.load(), 42); print(r.backend, r.alpha[0])"
    environment = os.environ | {"SATRNN_BACKEND": ""}
    backend, alpha = subprocess.check_output([*emulated, code], text=True, env=environment).split()
    assert backend == best
    assert float(alpha) == pytest.approx(satrnn.attribute(satrnn.load(), 42).alpha[0], rel=1e-2)


@pytest.mark.parametrize("setting", ["SATRNN_BACKEND", "SATRNN_NUM_THREADS"])
def test_a_bad_setting_is_named_in_one_line(setting):
    command = [sys.executable, "-m", "satrnn", "info"]
    done = subprocess.run(command, env=os.environ | {setting: "x"}, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert setting in done.stderr


def test_results_do_not_depend_on_the_thread_count(monkeypatch):
    model = random_model(100, length=6000, gain=3)
    text = model.data.tobytes()
    monkeypatch.setattr(cpus, "allowed_cpus", lambda: 8)
    results = []
    for count in "127":
        monkeypatch.setenv("SATRNN_NUM_THREADS", count)
        trained = satrnn.train(text, hidden=16, epochs=2, streams=48)
        results.append([satrnn.sweep(model, text).alpha, satrnn.bpc(model, text), trained.Wh])
    for other in results[1:]:
        assert all(map(np.array_equal, results[0], other, strict=True))


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_one_allowed_cpu_starts_no_thread():
    code = """
import os, threading, satrnn
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
satrnn.sweep(satrnn.load())
print(threading.active_count())
"""
    assert python(code, SATRNN_NUM_THREADS="7") == "1"


def test_a_threaded_call_works_after_a_fork():
    code = """
import os, threading, satrnn
from satrnn._util import cpus
cpus.allowed_cpus = lambda: 2
model = satrnn.load()
before = satrnn.sweep(model).alpha
if os.fork() == 0:
    same = (satrnn.sweep(model).alpha == before).all()
    os._exit(0 if same and threading.active_count() == 2 else 1)
print(os.wait()[1], (satrnn.sweep(model).alpha == before).all())
"""
    assert python(code) == "0 True"


def test_callers_threads_can_share_a_model():
    model = random_model(64, length=90_000)
    positions = np.random.default_rng(0).integers(0, 89_999, 60).tolist()
    found = {}

    def ask(some):
        found.update({t: satrnn.attribute(model, t).alpha for t in some})

    callers = [threading.Thread(target=ask, args=[positions[i::4]]) for i in range(4)]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    assert all(np.array_equal(found[t], satrnn.attribute(model, t).alpha) for t in positions)


def test_an_error_in_a_worker_reaches_the_caller_and_stops_the_rest():
    seen = []

    def work(chunk):
        seen.append(chunk)
        if chunk == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        threads.for_each(work, range(10**9), 2)
    assert len(seen) < 10**7


@pytest.mark.parametrize("backend", BACKENDS)
def test_subnormal_arithmetic_is_left_alone(backend):
    code = """
import numpy as np
def check():
    tiny = np.array([2.0**-126], np.float32) / np.float32(4)
    assert (tiny + tiny).view(np.int32)[0] == 1 << 22 and float("5e-324") * 2 > 0
check()
import satrnn
from tests.builders import linear_model
check()
satrnn.sweep(linear_model(0.5, 600), depth=500)
satrnn.train(b"abcabc", epochs=2)
check()
try:
    satrnn.attribute(linear_model(3, 1020), 1010, depth=1000)
except satrnn.SatrnnError:
    check()
    print("unchanged")
"""
    assert python(code, SATRNN_BACKEND=backend) == "unchanged"


def test_the_main_job_loads_only_numpy():
    code = """
import sys
before = set(sys.modules)
import satrnn
satrnn.attribute, satrnn.sweep, satrnn.run, satrnn.train
print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    assert {name for name in python(code).split() if "cython" not in name} == {"numpy", "satrnn"}


def test_computing_never_loads_the_display():
    code = """
import sys, satrnn
shown = "report", "Report", "reproduce", "Reproduction", "Finding"
[getattr(satrnn, name) for name in dir(satrnn) if name not in shown]
print([name for name in sys.modules if name.startswith("satrnn.display")])
"""
    assert python(code) == "[]"


@pytest.mark.parametrize("stub", sorted(KERNELS.glob("*.pyi")), ids=lambda path: path.stem)
def test_stub_declares_only_exported_names(stub):
    module = importlib.import_module(f"satrnn._kernels.{stub.stem}")
    for node in ast.parse(stub.read_text()).body:
        if isinstance(node, ast.AnnAssign):
            assert hasattr(module, node.target.id)
        elif hasattr(node, "name"):
            methods = [child.name for child in node.body if isinstance(child, ast.FunctionDef)]
            assert set(methods) <= set(dir(getattr(module, node.name)))
