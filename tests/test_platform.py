"""BLAS thread limits, cgroups, killed writers, downloads, packaging and free threading."""

import hashlib
import http.server
import os
import re
import signal
import subprocess
import sys
import sysconfig
import threading
import tomllib
import types

import pytest

import satrnn
from satrnn._util import cpus
from satrnn._util.atomic import replacing
from satrnn.formats import download
from tests.builders import ROOT, python, random_model

BLAS_SETUP = """
import os, threading, numpy, satrnn, threadpoolctl
from satrnn._util.threads import quiet_blas
def get_limits():
    return {each["num_threads"] for each in threadpoolctl.threadpool_info()}
"""


def run_with_two_blas_threads(code):
    if len(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()) < 2:
        pytest.skip("needs OpenBLAS on two CPUs")
    return python(BLAS_SETUP + code, OPENBLAS_NUM_THREADS="2")


def test_blas_limit_covers_scipy():
    code = """
from satrnn.construct import softmax
with quiet_blas:
    pass
limits, evaluate = set(), softmax.Problem.evaluate
softmax.Problem.evaluate = lambda *arguments: limits.update(get_limits()) or evaluate(*arguments)
satrnn.construct.fit_readout(satrnn.load(), b"<name>" * 9, readout="solved", l2=0.1)
print(limits, get_limits())
"""
    assert run_with_two_blas_threads(code) == "{1} {2}"


@pytest.mark.parametrize("holder", ["forking thread", "other thread"])
def test_blas_limit_is_released_in_forked_child(holder):
    code = f"""
if {holder == "other thread"}:
    thread = threading.Thread(target=quiet_blas.__enter__)
    thread.start()
    thread.join()
else:
    quiet_blas.__enter__()
if os.fork() == 0:
    print(get_limits())
    if {holder == "forking thread"}:
        quiet_blas.__exit__()
    with quiet_blas:
        print(get_limits())
    print(get_limits(), flush=True)
    os._exit(0)
os.wait()
print(get_limits())
"""
    assert run_with_two_blas_threads(code).split() == ["{2}", "{1}", "{2}", "{1}"]


@pytest.fixture
def create_cgroups(tmp_path, monkeypatch):
    """create_cgroups(files) replaces /sys/fs/cgroup, and /proc/self with the directory "self"."""
    from satrnn._util import cgroups

    def create(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content.format(root=tmp_path.resolve()))

    monkeypatch.setattr(cgroups, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "_PROC_SELF", tmp_path / "self")
    for name in ("get_cpu_quota", "get_memory_limit"):
        monkeypatch.setattr(cgroups, name, getattr(cgroups, name).__wrapped__)
    return create


def build_v1_quota(directory, quota):
    return {f"{directory}/cpu.cfs_quota_us": quota, f"{directory}/cpu.cfs_period_us": "100000"}


V2 = {"self/cgroup": "0::/job/step\n"}
V1 = {"self/cgroup": "4:cpuset:/other\n3:cpu,cpuacct:/job/step\n0::/\n"}
V1_SUBTREE = V1 | {"self/mountinfo": "37 36 0:33 /job {root}/cpu rw - cgroup cgroup rw,cpu\n"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 64),
        (V2 | {"cpu.max": "max 100000"}, 64),
        (V2 | {"cpu.max": "150000 100000"}, 2),
        (V2 | {"cpu.max": "max 100000", "job/cpu.max": "300000 100000"}, 3),
        (V1 | build_v1_quota("cpu", "50000"), 1),
        (V1 | build_v1_quota("cpu", "-1") | build_v1_quota("cpu/other", "50000"), 64),
        (V1 | build_v1_quota("cpu", "-1") | build_v1_quota("cpu/job/step", "400000"), 4),
        (V1 | build_v1_quota("cpu/job", "200000") | build_v1_quota("cpu/job/step", "-1"), 2),
        (V1_SUBTREE | build_v1_quota("cpu/step", "300000"), 3),
    ],
)
def test_cpu_quota_limits_thread_count(create_cgroups, monkeypatch, files, expected):
    create_cgroups(files)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("SATRNN_NUM_THREADS", raising=False)
    assert cpus.thread_count() == expected


@pytest.mark.parametrize(
    "files",
    [
        V2 | {"memory.max": "max", "job/memory.max": "1000000000"},
        {"self/cgroup": "5:memory:/job\n", "memory/job/memory.limit_in_bytes": "1000000000"},
    ],
)
def test_cgroup_limits_memory(create_cgroups, files):
    create_cgroups(files)
    with pytest.raises(satrnn.SatrnnError, match=r"above the limit of 0\.5 GB"):
        satrnn.train(b"abc", hidden=4096, epochs=1)


@pytest.mark.parametrize("name", ["m.safetensors", "m.bin"])
def test_next_write_removes_files_of_killed_writer(tmp_path, name):
    code = """
import resource, signal, sys, satrnn
model = satrnn.load()
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # as SIGKILL does, but in the middle of a write
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
model.save(sys.argv[1])
"""
    process = subprocess.run([sys.executable, "-c", code, tmp_path / name])
    assert process.returncode == -signal.SIGXFSZ
    assert os.listdir(tmp_path)
    random_model().save(tmp_path / "other")
    assert os.listdir(tmp_path) == ["other"]


def test_write_keeps_files_of_active_writers(tmp_path):
    def write_repeatedly(name):
        for _ in range(30):
            with replacing(tmp_path / name) as draft:
                draft.write_text(name)
        finished.append(name)

    finished = []
    with replacing(tmp_path / "outer") as outer_draft:
        outer_draft.write_text("outer")
        writers = [threading.Thread(target=write_repeatedly, args=[name]) for name in "abcd"]
        for writer in writers:
            writer.start()
        for writer in writers:
            writer.join()
    assert sorted(finished) == [*"abcd"]
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        name: name for name in [*"abcd", "outer"]
    }


@pytest.mark.parametrize("failure_count", [2, 3])
def test_download_makes_three_attempts(tmp_path, monkeypatch, failure_count):
    random_model(3, 256).save(path := tmp_path / "m.bin")
    files = {"sat_model.bin": path.read_bytes(), "enwik_1024.txt": b"a text"}
    requests = []

    class UnreliableHandler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            attempt, content = requests.count(self.path), files[self.path[1:]]
            self.send_response(503 if attempt == 1 else 200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content if attempt > failure_count else content[:3])

    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    monkeypatch.setattr(download, "SHA256", digests)
    monkeypatch.setattr("pooch.core.time", types.SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setenv("SATRNN_CACHE", str(cache := tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), UnreliableHandler) as server:
        monkeypatch.setenv("SATRNN_MIRROR", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            if failure_count < 3:
                assert satrnn.load("paper").data.tobytes() == b"a text"
            else:
                with pytest.raises(satrnn.SatrnnError, match="cannot download"):
                    satrnn.load("paper")
        finally:
            server.shutdown()
    assert requests.count("/sat_model.bin") == 3
    assert set(os.listdir(cache)) == (set(files) if failure_count < 3 else set())


def test_every_requirement_has_minimum_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    assert [name for group in groups for name in group if not re.search(r">=\d", name)] == []


def test_sdist_manifest_includes_test_sources(monkeypatch):
    file_list = pytest.importorskip("setuptools.command.egg_info").FileList()
    if not (ROOT / "MANIFEST.in").exists():
        pytest.skip("needs the source tree")
    monkeypatch.chdir(ROOT)
    for line in (ROOT / "MANIFEST.in").read_text().splitlines():
        if line and not line.startswith("#"):
            file_list.process_template_line(line)
    patterns = (
        "tests/**/*.py",
        "tests/stored/**/*.*",
        "benchmarks/**/*.py",
        "tools/*.py",
        "docs/*.*",
    )
    expected = {str(path.relative_to(ROOT)) for each in patterns for path in ROOT.glob(each)}
    assert expected | {"CHANGELOG.md", "Makefile"} <= set(file_list.files)


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs python3.14t")
def test_import_keeps_gil_disabled():
    code = """
import importlib, pkgutil, sys, satrnn._kernels
for module in pkgutil.iter_modules(satrnn._kernels.__path__):
    importlib.import_module(f"satrnn._kernels.{module.name}")
satrnn.explain(satrnn.load(), 100)
print(sys._is_gil_enabled())
"""
    assert python(code) == "False"


def test_threads_share_cold_caches():
    """On a free-threaded build, the threads fill the model's caches at the same time."""

    def compute_results(model):
        return [
            satrnn.bpc(model),
            satrnn.sweep(model, depth=8).alpha.tolist(),
            satrnn.attribute(model, 300, method="context").alpha.tolist(),
            satrnn.boolean.bpc(model),
        ]

    def run_thread():
        barrier.wait()
        results.append(compute_results(shared_model))

    shared_model, barrier, results = random_model(300, length=400), threading.Barrier(4), []
    callers = [threading.Thread(target=run_thread) for _ in range(barrier.parties)]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    assert results == [compute_results(shared_model.replace())] * len(callers)
