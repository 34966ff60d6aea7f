"""A file's content selects its reader, and an unreadable file gets its true cause."""

import argparse
import collections
import datetime
import gzip
import io
import json
import pickle
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

import satrnn
from tests.builders import random_model, shared
from tests.frameworks import VOCAB, X, assert_same_logits, torch_network

TANH = {"vocab": VOCAB, "activation": "tanh"}
pytestmark = pytest.mark.filterwarnings("ignore")


def build_tar():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.pt"))
    return buffer.getvalue()


def build_zip():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("model.h5", b"")
    return buffer.getvalue()


CONTENTS_BY_CAUSE = {
    "JSON": json.dumps({"Wh": np.eye(20).tolist()}).encode(),
    "a DyNet text model": b"#LookupParameter# /_0 {2,3} 97 ZERO_GRAD\n+1.0e-01 +2.0e-01\n",
    "a Python pickle": pickle.dumps({"Wh": np.eye(2)}, 4),
    "a Python pickle,": pickle.dumps({"Wh": np.eye(2)}, 0),
    "a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "an HTML page": b"\n<!DOCTYPE html>\n<html></html>",
    "a compressed file": gzip.compress(b"weights"),
    "an archive": build_tar(),
    r"a zip archive of \['model.h5'\]": build_zip(),
    "a MessagePack file": b"\x81\xa6params\x81\xa4cell\xc0",
    "a TensorFlow Lite model": b"\x1c\0\0\0TFL3\x14\0\x20\0",
    "text": "0.5 0.25 é\n".encode() * 200,
}


@pytest.mark.parametrize("cause", CONTENTS_BY_CAUSE)
def test_load_names_unsupported_format_under_any_extension(tmp_path, cause):
    for extension in ("", ".pt", ".bin", ".npz", ".h5", ".onnx", ".safetensors"):
        (path := tmp_path / f"m{extension}").write_bytes(CONTENTS_BY_CAUSE[cause])
        with pytest.raises(satrnn.SatrnnError, match=f": it is {cause}"):
            satrnn.load(path)


@pytest.mark.parametrize("source", [".safetensors", ".pt", ".onnx", ".npz"])
def test_load_ignores_wrong_extension(tmp_path, source):
    pytest.importorskip({".pt": "torch", ".onnx": "onnx"}.get(source, "numpy"))
    model, path = random_model(5, 256), tmp_path / f"m{source}"
    if source == ".npz":
        np.savez(path, Wxh=model.Wx, Whh=model.Wh, bh=model.bh, Why=model.Wy, by=model.by)
    else:
        model.save(path)
    for extension in ("", ".pt", ".bin", ".npz", ".h5", ".onnx", ".safetensors"):
        path = path.rename(tmp_path / f"m{extension}")
        assert satrnn.bpc(satrnn.load(path, model.data, model.vocab)) == satrnn.bpc(model)


def test_load_reads_safetensors_state_dict_named_pt(torch, tmp_path):
    from safetensors.torch import save_file

    network = torch_network(torch, 4, 10)
    for path in (tmp_path / "m.pt", tmp_path / "pytorch_model.bin"):
        save_file(network.state_dict(), path)
        assert_same_logits(satrnn.load(path, **TANH), network(torch.tensor(X)))


def test_load_reads_keras_file_without_extension(tmp_path):
    pytest.importorskip("h5py")
    (path := tmp_path / "model").symlink_to(shared("japanese/char_rnn.h5"))
    assert satrnn.load(path, vocab=shared("japanese/vocab.json")).hidden == 200


@pytest.mark.parametrize(
    "build_metadata",
    [
        lambda torch: {"loss": np.mean([1.0, 2.0]), "count": np.int64(3), "done": np.True_},
        lambda torch: {"version": torch.__version__},
        lambda torch: {"losses": np.ones(3), "symbols": np.array([*"abc"]), "rest": np.empty(0)},
        lambda torch: {"directory": Path("runs"), "date": datetime.date(2020, 1, 2)},
        lambda torch: {"history": collections.defaultdict(list, train=[0.5])},
    ],
    ids=["scalars", "version", "arrays", "objects", "defaultdict"],
)
def test_load_reads_checkpoint_with_metadata(torch, tmp_path, build_metadata):
    network = torch_network(torch, 4, 10)
    torch.save({"model": network.state_dict()} | build_metadata(torch), path := tmp_path / "m.pt")
    allowed_globals = set(torch.serialization.get_safe_globals())
    assert_same_logits(satrnn.load(path, **TANH), network(torch.tensor(X)))
    assert set(torch.serialization.get_safe_globals()) == allowed_globals


def test_load_reads_activation_from_namespace(torch, tmp_path):
    network = torch_network(torch, 4, 10, nonlinearity="relu")
    saved = {"model": network.state_dict(), "args": argparse.Namespace(nonlinearity="relu")}
    saved["args"].root = saved["args"]  # configuration objects often refer to their parents
    torch.save(saved, path := tmp_path / "m.pt")
    assert_same_logits(satrnn.load(path, vocab=VOCAB), network(torch.tensor(X)))


def test_numpy_array_in_checkpoint_requires_role(torch, tmp_path):
    network, h0 = torch_network(torch, 4, 10), torch.rand(1, 10)
    state = network.state_dict() | {"fc.weight": np.asfortranarray(network.fc.weight, ">f8")}
    torch.save(
        {"best": np.float32(1), "model": state, "start": h0.numpy()}, path := tmp_path / "m.pt"
    )
    with pytest.raises(satrnn.SatrnnError, match="no role is left for 'start'"):
        satrnn.load(path, **TANH)
    expected = network.fc(network.core(network.emb(torch.tensor(X)), h0)[0])
    assert_same_logits(satrnn.load(path, **TANH, tensors={"h0": "start"}), expected)


def test_load_never_calls_global_in_checkpoint(torch, tmp_path):
    class CreatesFile:
        def __reduce__(self):
            return open, (str(tmp_path / "created"), "w")

    state = torch_network(torch, 4, 10).state_dict()
    torch.save({"model": state, "hook": CreatesFile()}, path := tmp_path / "m.pt")
    assert satrnn.load(path, **TANH).hidden == 10
    assert not (tmp_path / "created").exists()


@pytest.mark.parametrize("protocol", [4, 5])
def test_load_names_pickle_protocol_with_working_remedy(torch, tmp_path, protocol):
    network, path = torch_network(torch, 4, 10), tmp_path / "m.pt"
    torch.save(network.state_dict(), path, pickle_protocol=protocol)
    with pytest.raises(satrnn.SatrnnError, match=f"pickle protocol {protocol}.*weights_only=False"):
        satrnn.load(path, **TANH)
    torch.save(torch.load(path, weights_only=False), path)
    assert_same_logits(satrnn.load(path, **TANH), network(torch.tensor(X)))


def test_load_distinguishes_rejected_object_from_corruption(torch, tmp_path):
    state, path = torch_network(torch, 4, 10).state_dict(), tmp_path / "m.pt"
    torch.save({"model": state, "recent": collections.deque([1, 2])}, path)
    with pytest.raises(satrnn.SatrnnError, match="pickled object that weights_only rejects"):
        satrnn.load(path, **TANH)
    path.write_bytes(path.read_bytes().replace(b"\x80\x02}", b"\x80\x02\xff", 1))
    with pytest.raises(satrnn.SatrnnError, match=r"damaged: its member 'm/data\.pkl'"):
        satrnn.load(path, **TANH)


def test_load_names_torch_export_program(torch, tmp_path):
    program = torch.export.export(torch_network(torch, 4, 10), (torch.tensor(X[:3]),))
    torch.export.save(program, path := tmp_path / "m.pt2")
    with pytest.raises(satrnn.SatrnnError, match=r"it is a torch\.export program.*state_dict"):
        satrnn.load(path, **TANH)


def test_load_names_missing_recurrence_in_state_dict(torch, tmp_path):
    network = torch.nn.Sequential(
        torch.nn.Linear(7, 5), torch.nn.Linear(5, 9), torch.nn.Linear(9, 2)
    )
    torch.save(network.state_dict(), path := tmp_path / "m.pt")
    with pytest.raises(satrnn.SatrnnError, match="no recurrent layer"):
        satrnn.load(path, **TANH)


def test_convert_names_check_file_of_wrong_format(cli):
    random_model().save("m")
    Path("check.json").write_text('{"inputs": [], "logits": []}')
    error = cli("convert m out --check check.json", status=2)
    assert "'check.json' is not a readable .npz" in error


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("drug-names-lstm2/lstm2_hs128_bs128_ep100_sw0-05.pt", "an LSTM"),
        ("element-names-gru-onnx/periodic.onnx", "a GRU"),
        ("sarcasm-bilstm-mlp/rebuilt.keras", "bidirectional"),
        ("textgenrnn-lstm-attention/textgenrnn_weights.hdf5", "an LSTM"),
        ("traffic-gru-keras2/gru.h5", "a GRU"),
    ],
)
def test_load_names_cell_of_published_model(name, cause):
    pytest.importorskip({".pt": "torch", ".onnx": "onnx"}.get(Path(name).suffix, "h5py"))
    with pytest.raises(satrnn.SatrnnError, match=f"it is {cause}"):
        satrnn.load(shared(f"models/{name}"))
