"""Documents, files, long texts and the command line."""

import compileall
import subprocess
import sys
import timeit

import numpy as np
import pytest

import satrnn
from tests.builders import char_rnn, shared


@pytest.mark.parametrize("who", ["satrnn", "sweep"])
@pytest.mark.parametrize(
    "job",
    [
        "save and load",
        "SN round trip",
        "sample 1024 bytes",
        "boolean.assess",
        "continuum",
    ],
)
def test_against_a_sweep(race, paper, tmp_path, job, who):
    text = paper.data.tobytes()
    call = {
        "save and load": lambda: (paper.save(tmp_path / "m"), satrnn.load(tmp_path / "m")),
        "SN round trip": lambda: (
            satrnn.um.from_model(paper).write_sn(tmp_path),
            satrnn.um.read_sn(tmp_path),
        ),
        "sample 1024 bytes": lambda: satrnn.sample(paper, 1024),
        "boolean.assess": lambda: satrnn.boolean.assess(paper, text),
        "continuum": lambda: satrnn.construct.continuum(text),
    }[job]
    contenders = {"satrnn": call, "sweep": lambda: satrnn.sweep(paper, text)}
    race(job, contenders, who)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["the bundled model", "the authors' checkpoint", "char-rnn"])
def test_report(once, paper, name):
    model = {"the bundled model": satrnn.load(), "char-rnn": char_rnn()}.get(name, paper)
    started = timeit.default_timer()
    size = len(satrnn.report(model).html.encode()) / 1e6
    once(f"report, {name}, in {size:.1f} MB", timeit.default_timer() - started, "10 s", 10, 1)
    assert size < 3


@pytest.mark.parametrize("who", ["satrnn", "import numpy"])
@pytest.mark.parametrize(
    "command", ["info", "bpc", "attribute 42", "explain 42", "sweep", "census"]
)
def test_starting_a_command(race, command, who):
    compileall.compile_dir(satrnn.__path__[0], quiet=1)  # as pip does when it installs a wheel
    lines = {"satrnn": ["-m", "satrnn", *command.split()], "import numpy": ["-c", "import numpy"]}
    contenders = {who: lambda: subprocess.check_output([sys.executable, *lines[who]])}
    race(f"satrnn {command}", contenders, who, {"import numpy": 1 / 3})


CENSUS = """
import sys, time, satrnn
model = satrnn.load(sys.argv[1], sys.argv[2])
satrnn.census(model, positions=[0])
began = time.perf_counter()
satrnn.census(model)
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.perf_counter() - began, int(peak.split()[1]) / 1000)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
def test_census_on_a_long_text(once, tmp_path):
    source, found = np.fromfile(shared("enwik_880k.txt"), np.uint8), {}
    for megabytes in (1, 10):
        np.resize(source, megabytes * 10**6).tofile(tmp_path / "text")
        line = [sys.executable, "-c", CENSUS, shared("sat_model.bin"), tmp_path / "text"]
        found[megabytes] = [*map(float, subprocess.check_output(line).split())]
    job = f"census on 10 MB, peaking at {found[10][1]:.0f} MB of memory"
    assert found[10][1] < 300
    once(job, found[10][0], "census on 1 MB", found[1][0], 1 / 11)


@pytest.mark.slow
@pytest.mark.parametrize("job", ["reproduce", "quotient", "redux by mask", "redux with refit"])
def test_long_jobs(once, paper, job):
    call = {
        "reproduce": lambda: satrnn.reproduce(paper),
        "quotient": lambda: satrnn.quotient(paper),
        "redux by mask": lambda: satrnn.redux(paper, method="mask", budget=14_000),
        "redux with refit": lambda: satrnn.redux(paper, budget=2000, refit=True),
    }[job]
    once(job, timeit.timeit(call, number=1), "a minute", 60, 1 if job == "reproduce" else None)
