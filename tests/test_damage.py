"""A damaged file gives a SatrnnError: never a crash, and never a wrong model."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import satrnn
from satrnn.core._model import WEIGHT_NAMES
from tests.builders import ROOT, random_model

MODEL = random_model(3, 4, length=9).replace(names=["a", "b", "c"])


def save_npz(model, path, save=np.savez):
    chars = np.frombuffer(model.vocab, "S1")
    save(path, Wxh=model.Wx, Whh=model.Wh, bh=model.bh, Why=model.Wy, by=model.by, chars=chars)


# name -> (write, the file to damage, read)
READERS = {
    "m.safetensors": (satrnn.Model.save, "", satrnn.load),
    "m.npz": (save_npz, "", satrnn.load),
    "z.npz": (lambda model, path: save_npz(model, path, np.savez_compressed), "", satrnn.load),
    **{
        f"{part} sn": (
            lambda model, path: satrnn.um.from_model(model).write_sn(path),
            f"{part}.sn",
            lambda path: satrnn.um.read_sn(path).to_model(),
        )
        for part in ("events", "patterns")
    },
}


@st.composite
def damages(draw):
    """Bytes -> the same cut short, or with a stretch flipped, dropped, repeated or overwritten."""
    kind = draw(st.sampled_from(["cut", "flip", "drop", "repeat", "overwrite"]))
    seed, size = draw(st.integers(0, 10**6)), draw(st.sampled_from([1, 2, 4, 40]))

    def damage(raw):
        random = np.random.default_rng(seed)
        at = random.integers(len(raw))
        head, stretch, tail = raw[:at], raw[at : at + size], raw[at + size :]
        return {
            "cut": head,
            "flip": head + bytes([raw[at] ^ 1 << random.integers(8)]) + raw[at + 1 :],
            "drop": head + tail,
            "repeat": head + 2 * stretch + tail,
            "overwrite": head + random.bytes(len(stretch)) + tail,
        }[kind]

    return damage


def contents(model):
    text = None if model.data is None else model.data.tobytes()
    return [getattr(model, name).tobytes() for name in WEIGHT_NAMES], model.vocab, model.names, text


@pytest.mark.parametrize("name", READERS)
@settings(max_examples=300)
@given(damage=damages())
def test_damage_is_refused_or_harmless(tmp_path_factory, name, damage):
    write, part, read = READERS[name]
    path = tmp_path_factory.getbasetemp() / name
    write(MODEL, path)
    expected = contents(read(path))
    (path / part).write_bytes(damage((path / part).read_bytes()))
    try:
        found = contents(read(path))
    except satrnn.SatrnnError as error:
        found = expected if "\n" not in str(error) else error
    assert found == expected


@settings(max_examples=300)
@given(damage=damages())
def test_damage_to_a_headerless_file(tmp_path_factory, damage):
    """It has no checksum: a change that keeps the size and finite numbers cannot be seen."""
    path = tmp_path_factory.getbasetemp() / "m.bin"
    random_model(2, 256).save(path)
    sound = path.read_bytes()
    path.write_bytes(damaged := damage(sound))
    if len(damaged) == len(sound) and np.all(np.abs(np.frombuffer(damaged, "<f4")) <= 1e30):
        assert satrnn.load(path).hidden == 2
    else:
        with pytest.raises(satrnn.SatrnnError):
            satrnn.load(path)


SAVES = {
    "m.safetensors": "model.save(path)",
    "m.bin": "model.save(path)",
    "sn": "satrnn.um.from_model(model).write_sn(path)",
}


@pytest.mark.parametrize("name", SAVES)
@pytest.mark.parametrize("killed", [False, True])
def test_a_save_that_is_killed_or_runs_out_of_room_leaves_the_earlier_file(tmp_path, name, killed):
    """Past a file size limit a write fails as on a full disk, or kills the process midway."""
    exec(SAVES[name], {"satrnn": satrnn, "model": random_model(2, 256), "path": tmp_path / name})
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    code = f"""
import resource, signal, sys, satrnn
model, path = satrnn.load(), sys.argv[1]
satrnn.um
signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if killed else "SIG_IGN"})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
try:
    {SAVES[name]}
except satrnn.SatrnnError as error:
    sys.exit(str(error))
"""
    done = subprocess.run(
        [sys.executable, "-c", code, tmp_path / name], cwd=ROOT, capture_output=True, text=True
    )
    assert all(path.read_bytes() == content for path, content in before.items())
    if killed:
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert "cannot write" in done.stderr
        assert "too large" in done.stderr
        assert {path for path in tmp_path.rglob("*") if path.is_file()} == set(before)


@pytest.mark.parametrize("name", ["m.safetensors", "m.bin", "m.npz", "m.onnx", "m.keras", "m.pt"])
def test_a_file_past_the_limit_is_refused_unread(tmp_path, name):
    (tmp_path / name).touch()
    os.truncate(tmp_path / name, 2**32 + 1)
    with pytest.raises(satrnn.SatrnnError, match="above the limit"):
        satrnn.load(tmp_path / name)


@pytest.mark.parametrize("name", ["m.npz", "m.onnx", "m.keras", "m.h5", "m.pt"])
@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 no archive", b"plain words"])
def test_other_frameworks_endings_on_other_contents(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(satrnn.SatrnnError) as raised:
        satrnn.load(tmp_path / name)
    assert "\n" not in str(raised.value)
