"""`satrnn convert` on a 4 MB file, against its own framework starting and loading it."""

import compileall
import json
import os
import subprocess
import sys

import numpy as np
import pytest

import satrnn
from tests.builders import random_model

HIDDEN, SYMBOLS = 800, 256
# By ending: the peer's name, and its code.
PEERS = {
    "pt": ("PyTorch", "import torch; torch.load(path)"),
    "safetensors": ("PyTorch", "import safetensors.torch as s; s.load_file(path)"),
    "onnx": ("ONNX", "import onnx; onnx.load(path)"),
    "keras": ("Keras", "import keras; keras.saving.load_model(path)"),
    "h5": ("Keras", "import keras; keras.saving.load_model(path)"),
    "npz": ("NumPy", "import numpy; dict(numpy.load(path))"),
}
ENVIRONMENT = {"KERAS_BACKEND": "torch"}


def write(model, path):
    if path.suffix == ".npz":
        np.savez(path, Wxh=model.Wx, Whh=model.Wh, bh=model.bh, Why=model.Wy, by=model.by)
    elif path.suffix in (".keras", ".h5"):
        os.environ.update(ENVIRONMENT)
        import keras

        rnn = keras.layers.SimpleRNN(HIDDEN, return_sequences=True)
        network = keras.Sequential([keras.Input([None, SYMBOLS]), rnn, keras.layers.Dense(SYMBOLS)])
        network.set_weights([model.Wx.T, model.Wh.T, model.bh, model.Wy.T, model.by])
        network.save(path)
    else:
        import safetensors.torch
        import torch

        module = satrnn.to_torch(model)
        if path.suffix == ".onnx":
            torch.onnx.export(module, (torch.zeros(50, 1).long(),), path, dynamo=False)
        else:
            save = torch.save if path.suffix == ".pt" else safetensors.torch.save_file
            save(module.state_dict(), path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("who", ["satrnn", "peer"])
@pytest.mark.parametrize("ending", PEERS)
def test_converting(race, tmp_path, ending, who):
    model = random_model(HIDDEN, SYMBOLS).replace(vocab=None, data=None)
    write(model, path := tmp_path / f"model.{ending}")
    assert 4e6 < path.stat().st_size < 4.5e6
    compileall.compile_dir(satrnn.__path__[0], quiet=1)  # as pip does when it installs a wheel
    peer, code = PEERS[ending]
    commands = {
        "satrnn": ["-m", "satrnn", "convert", path, tmp_path / "out", "--force"],
        peer: ["-c", f"path = {json.dumps(str(path))}; {code}"],
    }
    commands["satrnn"] += ["--activation", "tanh"]
    options = {"check": True, "capture_output": True, "env": os.environ | ENVIRONMENT}
    contenders = {
        name: lambda line=line: subprocess.run([sys.executable, *line], **options)
        for name, line in commands.items()
    }
    race(f"convert 4 MB of .{ending}", contenders, peer if who == "peer" else who, {peer: 0.5})
    assert who == "peer" or np.array_equal(satrnn.load(tmp_path / "out").Wh, model.Wh)
