import concurrent.futures
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import satrnn
from satrnn.analysis import _census, shards
from satrnn.analysis.histogram import Histograms
from tests.builders import ROOT, assert_close, linear_model, python, random_model


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("model", "positions"),
    [
        (random_model(20, length=300), None),
        (random_model(100, length=300), [250, 3, 3, 90, 91]),
        (random_model(24, length=300, scale=60), None),
        (random_model(8, length=30_000), None),
        (linear_model(np.diag([1, 0.01]), 300, [0, 1]), None),
    ],
)
def test_a_census_summarises_the_sweep(model, positions):
    found = satrnn.census(model, depth=30, positions=positions)
    once = positions and sorted(set(positions))
    swept = satrnn.sweep(model, depth=30, positions=once, per_neuron=True, gradient=True)
    run, t = satrnn.run(model), swept.positions
    assert (found.n, found.bpc) == (len(t), pytest.approx(run.bits[t].mean()))
    for lag in (0, 1, 29):
        has = t >= lag
        sizes = np.abs(swept.alpha[has, lag])
        assert_close(found.mean_abs_alpha[lag], sizes.mean(), 1e-3)
        assert_close(found.gradient_mass[lag], np.abs(swept.gradient[has, lag]).mean(0), 1e-3)
        assert_close(found.alpha_mass[lag], np.abs(swept.per_neuron[has, lag]).mean(0), 1e-3)
        for q in (0, 0.5, 0.99, 1):
            exact = np.quantile(sizes, q, method="inverted_cdf")
            assert found.quantile(q)[lag] == pytest.approx(exact, rel=0.13, abs=1e-305)
    assert_close(found.mean_gate, run.gate[t].mean(0), 1e-6)
    assert np.array_equal(found.flips, ((run.h[t] < 0) != (run.h[t - 1] < 0))[t > 0].sum(0))
    assert np.array_equal(found.hardest_bits, np.sort(run.bits[t])[::-1][:20])
    assert np.array_equal(run.bits[found.hardest], found.hardest_bits)


def test_histograms_merge_exactly():
    sizes = 10.0 ** np.random.default_rng(0).uniform(-300, 300, (500, 3)) * [1, 0, 1]
    whole, parts = Histograms.of(sizes), Histograms.of(sizes[:9]) + Histograms.of(sizes[9:])
    assert np.array_equal(whole.quantile(0.3), parts.quantile(0.3))
    assert whole.quantile(0.3)[1] == 0


def test_the_authors_checkpoint(paper):
    found = satrnn.census(paper, depth=51)
    lags = [0, 1, 8, 20, 50]
    assert found.mean_abs_alpha[lags] == pytest.approx(
        [0.0228, 0.0194, 0.0324, 0.0485, 0.0428], abs=1e-4
    )
    assert found.alpha_mass.sum(1)[lags] == pytest.approx(
        [0.0545, 0.0588, 0.1135, 0.2089, 0.1359], abs=2e-4
    )


CHAOTIC = {"hidden": 128, "length": 170_000, "gain": 3}


@pytest.fixture(scope="module")
def long_job():
    model = random_model(**CHAOTIC)
    return model, satrnn.census(model).to_dict()


def test_worker_processes_give_the_same_bits(long_job):
    model, expected = long_job
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert satrnn.census(model, executor=pool).to_dict() == expected


def test_dask_gives_the_same_bits_although_a_worker_is_killed(long_job, cli):
    distributed = pytest.importorskip("distributed")
    model, expected = long_job
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        cluster.get_client() as client,
    ):
        victim = next(iter(client.run(os.getpid).items()))
        killed = []

        def kill_when_busy():
            for _ in range(3000):
                if client.processing().get(victim[0]):
                    os.kill(victim[1], signal.SIGKILL)
                    killed.append(True)
                    return
                time.sleep(0.01)

        killer = threading.Thread(target=kill_when_busy)
        killer.start()
        found = satrnn.census(model, executor=client.get_executor())
        killer.join()
        assert killed
        assert found.to_dict() == expected
        assert cli(f"census --json --scheduler {cluster.scheduler_address}") == cli("census --json")


def test_a_killed_run_resumes_to_the_same_bits(long_job, tmp_path, monkeypatch):
    model, expected = long_job
    code = f"""
import os, signal, satrnn
from satrnn.analysis import _census
from tests.builders import random_model
_census._CHECKPOINT_SECONDS = 0
def tally(shard, model, real=_census.tally):
    if shard.data.origin > 60_000:
        os.kill(os.getpid(), signal.SIGKILL)
    return real(shard, model)
_census.tally = tally
satrnn.census(random_model(**{CHAOTIC}), checkpoint={str(tmp_path / "state")!r})
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == -signal.SIGKILL
    origins = []
    monkeypatch.setattr(
        _census, "tally", lambda s, m: origins.append(s.data.origin) or shards.tally(s, m)
    )
    assert satrnn.census(model, checkpoint=tmp_path / "state").to_dict() == expected
    assert min(origins) > 60_000


def test_a_checkpoint_serves_only_its_own_job(tmp_path, monkeypatch):
    model, path = random_model(), tmp_path / "state"
    assert (
        satrnn.census(model, checkpoint=path).to_dict()
        == satrnn.census(model, checkpoint=path).to_dict()
    )
    saved = path.read_bytes()
    for other, options, name in [
        (model.replace(bh=-model.bh), {}, "model"),
        (model, {"data": model.data[::-1]}, "text"),
        (model, {"depth": 9}, "depth"),
        (model, {"positions": [4]}, "choice of positions"),
    ]:
        with pytest.raises(satrnn.SatrnnError, match=f"another {name}"):
            satrnn.census(other, checkpoint=path, **options)
    monkeypatch.setattr("satrnn.analysis.checkpoint.BACKEND", "other")
    with pytest.raises(satrnn.SatrnnError, match="another back end"):
        satrnn.census(model, checkpoint=path)
    assert path.read_bytes() == saved
    model.save(path)
    with pytest.raises(satrnn.SatrnnError, match="cannot resume"):
        satrnn.census(model, checkpoint=path)
    assert satrnn.load(path).hidden == model.hidden


def test_a_stored_version_1_checkpoint_resumes(tmp_path):
    """It holds the first shard of this job, as the baseline back end summed it."""
    shutil.copy(ROOT / "tests/stored/version1.census", tmp_path / "state")
    code = """
import sys, satrnn
from satrnn.analysis import _census
model, origins = satrnn.load("tests/stored/version1.safetensors"), []
text = bytes(model.vocab[i * i % 7 % len(model.vocab)] for i in range(30_000))
whole = satrnn.census(model, text, depth=3).to_dict()
_census.tally = lambda s, m, real=_census.tally: origins.append(s.data.origin) or real(s, m)
print(satrnn.census(model, text, depth=3, checkpoint=sys.argv[1]).to_dict() == whole, origins)
"""
    assert python(code, tmp_path / "state", SATRNN_BACKEND="baseline") == "True [24574]"


def test_workers_refuse_to_mix_arithmetic():
    shard = shards.Shard(random_model(), None, np.zeros(12), range(1), 1, "other")
    with pytest.raises(satrnn.SatrnnError, match="round differently"):
        shards.tally(shard)


@pytest.mark.parametrize(
    "call",
    [
        "census(model, depth=4)",
        "bpc(model)",
        "explain(model, n - 2)",
        "boolean.margins(model)",
        "train(model.data, hidden=8, epochs=1)",
    ],
)
@pytest.mark.slow
def test_memory_does_not_grow_with_the_text(call):
    code = f"""
import tracemalloc, satrnn
from tests.builders import random_model
for n in (1000, 300_000, 2_400_000):
    model = random_model(32, length=n)
    tracemalloc.start()
    satrnn.{call}
    print(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
"""
    _, short, long = map(int, python(code).split())
    assert long < 1.3 * short + 10e6


@pytest.mark.parametrize("command", ["bpc", "census", "boolean", "explain 999999000"])
def test_ctrl_c_stops_a_long_job(tmp_path, command):
    (path := tmp_path / "text").touch()
    os.truncate(path, 10**9)
    code = "import satrnn.cli; print(flush=True); satrnn.cli.main()"
    with subprocess.Popen(
        [sys.executable, "-c", code, *command.split(), "--data", path],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        process.stdout.readline()
        time.sleep(0.8)
        process.send_signal(signal.SIGINT)
        try:
            assert process.wait(20) == 130  # left alone, each takes many minutes
        finally:
            process.kill()
