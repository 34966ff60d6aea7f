import os
import shlex
import sys

import pytest
from hypothesis import settings

from satrnn.cli import main
from tests.builders import paper_model

os.environ.setdefault("KERAS_BACKEND", "torch")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def paper():
    return paper_model()


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """cli("attribute 42") runs the command in tmp_path; it returns stdout, or else the error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["satrnn", *shlex.split(line)])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, error = capsys.readouterr()
        assert stopped.value.code == status, error
        if status == 2:
            assert len(error.splitlines()) == 1
        return error if status == 2 else out

    return run


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    module.manual_seed(0)
    return module
