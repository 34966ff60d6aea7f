import functools
import hashlib
import http.server
import socket
import threading
import types

import numpy as np
import pytest
import safetensors.numpy

import satrnn
from satrnn.core._model import WEIGHT_NAMES
from satrnn.formats import download, native
from tests.builders import ROOT, random_model, shared


def same_weights(a, b):
    return all(np.array_equal(getattr(a, name), getattr(b, name)) for name in WEIGHT_NAMES)


@pytest.mark.parametrize("data", [None, b"", "own"])
def test_the_native_format_keeps_everything(tmp_path, data):
    model = random_model(3).replace(names=["é\n", "", '"<b>\udc80'])
    model = model if data == "own" else model.replace(data=data)
    model.save(tmp_path / "m")
    loaded = satrnn.load(tmp_path / "m")
    assert same_weights(loaded, model)
    assert (loaded.vocab, loaded.names) == (model.vocab, model.names)
    assert loaded.data is None if data is None else np.array_equal(loaded.data, model.data)
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


def test_a_stored_version_1_file_opens():
    model = satrnn.load(ROOT / "tests/stored/version1.safetensors")
    assert (model.vocab, model.names, model.data.tobytes()) == (b"ba", ("one", "é"), b"abba")
    assert model.Wh.tolist() == [[0.5, -1], [2, 0.25]]


def test_the_authors_format_round_trips(tmp_path):
    source = shared("sat_model.bin")
    satrnn.load(source).save(tmp_path / "copy.bin")
    assert (tmp_path / "copy.bin").read_bytes() == source.read_bytes()


def test_the_authors_format_is_in_byte_order(tmp_path):
    model = random_model(5, 256)
    model.save(tmp_path / "m.bin")
    assert satrnn.bpc(satrnn.load(tmp_path / "m.bin", model.data)) == pytest.approx(
        satrnn.bpc(model)
    )
    with pytest.raises(satrnn.SatrnnError, match="no room for this model's vocabulary"):
        random_model().save(tmp_path / "m.bin")


@pytest.mark.parametrize("name", ["m.bin", "m.safetensors"])
@pytest.mark.parametrize("keep", [0, 5, 1000, -4, -1])
def test_a_truncated_file(tmp_path, name, keep):
    random_model(5, 256).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(satrnn.SatrnnError, match=f"{name}.*truncated") as raised:
        satrnn.load(path)
    assert "\n" not in str(raised.value)


def test_files_with_bad_contents(tmp_path, monkeypatch):
    model, path = random_model(5, 256), tmp_path / "m"
    np.full(5 * 5 + 513 * 5 + 256, np.nan, "<f4").tofile(tmp_path / "nan.bin")
    with pytest.raises(satrnn.SatrnnError, match=r"nan\.bin.*Wx\[0, 0\] is NaN"):
        satrnn.load(tmp_path / "nan.bin")
    misshapen = model.replace()
    vars(misshapen)["Wh"] = np.zeros((5, 4), np.float32)
    misshapen.save(path)
    with pytest.raises(satrnn.SatrnnError, match=r"Wh has shape \(5, 4\)"):
        satrnn.load(path)
    model.save(path)
    path.write_bytes(path.read_bytes()[:-9] + b"different")
    with pytest.raises(satrnn.SatrnnError, match="checksum"):
        satrnn.load(path)
    safetensors.numpy.save_file({"a": np.zeros(3)}, path)
    with pytest.raises(satrnn.SatrnnError, match="It holds 'a' \\[3\\]"):
        satrnn.load(path)
    with monkeypatch.context() as future:
        future.setattr(native, "VERSION", 4)
        future.setitem(native._KEYS, 4, "model")
        model.save(path)
    with pytest.raises(satrnn.SatrnnError, match=r"version 4.*upgrade"):
        satrnn.load(path)


def test_bad_paths(tmp_path):
    with pytest.raises(FileNotFoundError, match="cannot read the model"):
        satrnn.load(tmp_path / "none")
    with pytest.raises(satrnn.SatrnnError, match="Is a directory"):
        satrnn.load(tmp_path)
    with pytest.raises(satrnn.SatrnnError, match="folder does not exist"):
        random_model().save(tmp_path / "none" / "m")


def test_saving_over_a_file_keeps_its_mode_and_links(tmp_path):
    random_model(3).save(real := tmp_path / "real")
    real.chmod(0o600)
    (tmp_path / "link").symlink_to(real)
    random_model(4).save(tmp_path / "link")
    assert satrnn.load(real).hidden == 4
    assert real.stat().st_mode & 0o777 == 0o600


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A folder that a loopback server offers as the authors' repository."""
    (folder := tmp_path / "mirror").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("SATRNN_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("SATRNN_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("pooch.core.time", types.SimpleNamespace(sleep=lambda seconds: None))
        yield folder
        server.shutdown()


def test_the_pinned_files_are_the_authors(mirror):
    for name in download.SHA256:
        (mirror / name).symlink_to(shared(name))
    assert satrnn.bpc(satrnn.load("paper")) == pytest.approx(0.0792, abs=1e-5)


def test_a_download_is_checked_and_made_once(mirror, monkeypatch):
    model = random_model(3, 256)
    model.save(mirror / "sat_model.bin")
    (mirror / "enwik_1024.txt").write_bytes(b"a text")
    with pytest.raises(satrnn.SatrnnError, match="wrong SHA-256"):
        satrnn.load("paper")
    digests = {f.name: hashlib.sha256(f.read_bytes()).hexdigest() for f in mirror.iterdir()}
    monkeypatch.setattr(download, "SHA256", {name: digests[name] for name in download.SHA256})
    assert satrnn.load("paper").data.tobytes() == b"a text"
    for file in mirror.iterdir():
        file.unlink()
    assert satrnn.load("paper", b"other").data.tobytes() == b"other"


def test_offline_the_error_says_what_to_get(mirror, monkeypatch, cli):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("SATRNN_MIRROR", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        error = cli("bpc --model paper", status=2)
    assert "get sat_model.bin and enwik_1024.txt" in error
    assert "satrnn.load('sat_model.bin', data='enwik_1024.txt')" in error
