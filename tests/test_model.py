import dataclasses
import pickle

import numpy as np
import pytest

import satrnn
from tests.builders import random_model

MODEL = random_model(hidden=4, symbols=3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"Wh": np.zeros((4, 5))}, r"Wh has shape \(4, 5\).*needs \(4, 4\)"),
        ({"Wy": np.zeros((4, 3))}, r"Wy has shape \(4, 3\)"),
        ({"Wx": np.zeros(4)}, "Wx must have shape"),
        ({"bh": [0, 0, np.nan, 0]}, r"bh\[2\] is NaN"),
        ({"by": [0, -np.inf, 0]}, r"by\[1\] is -inf"),
        ({"by": [0, 1e300, 0]}, "at most 1e"),
        ({"by": ["a", "b", "c"]}, "real numbers"),
        ({"vocab": None}, "pass vocab"),
        ({"vocab": b"ab"}, "vocab has 2 bytes"),
        ({"vocab": b"aba"}, "'a' twice"),
        ({"vocab": ["a", "b", 0.5]}, "entry 2, 0.5, is not a string or a byte"),
        ({"vocab": "abé", "data": b"a\xffb"}, "not UTF-8: line 1 has the byte 0xFF at offset 1"),
        ({"vocab": range(65_537)}, "limit of 65,536"),
        ({"Wy": np.zeros((5, 4)), "by": np.zeros(5)}, "3 symbols but has 5 outputs: pass labels"),
        ({"labels": ["a", "b"]}, "2 labels, but Wy has 3 rows"),
        ({"labels": ["a", "b", "a"]}, "'a' twice"),
        ({"Wy": np.zeros((1, 4)), "by": [0], "labels": "abc"}, "sigmoid head, which means 2"),
        ({"h0": np.zeros((2, 2))}, r"h0 has shape \(2, 2\)"),
        ({"h0": [0, np.inf, 0, 0]}, r"h0\[1\] is inf"),
        ({"activation": "gelu"}, "activation must be one of 'tanh', 'relu'"),
        ({"data": ["some", "words"]}, r"pass satrnn.Sequences\(texts\)"),
        ({"vocab": b"abc", "data": b"abc\xffa"}, r"'\\xff' \(0xFF\) at position 3"),
        ({"names": ["a"]}, "4 strings"),
        ({"data": "some words"}, "a str is always a path"),
        ({"data": "long words\n" * 900}, "a str is always a path"),
        ({"data": np.zeros(3, int)}, "uint8"),
    ],
)
def test_bad_models_get_one_line_that_names_the_cause(changes, message):
    with pytest.raises(satrnn.SatrnnError, match=message) as raised:
        MODEL.replace(**changes)
    assert "\n" not in str(raised.value)


def test_a_missing_text():
    with pytest.raises(satrnn.SatrnnError, match="carries no text: pass data"):
        satrnn.attribute(MODEL.replace(data=None), 3)


def test_a_model_is_immutable():
    Wh = np.zeros((4, 4), np.float32)
    model = MODEL.replace(Wh=Wh)
    Wh[:] = 1
    assert not model.Wh.any()
    with pytest.raises(ValueError, match="read-only"):
        model.Wh[0, 0] = 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.Wh = Wh


def test_the_order_of_the_vocabulary_does_not_matter():
    order = [2, 0, 1]
    shuffled = MODEL.replace(
        Wx=MODEL.Wx[:, order],
        Wy=MODEL.Wy[order],
        by=MODEL.by[order],
        vocab=[MODEL.vocab[i] for i in order],
    )
    assert satrnn.bpc(shuffled) == pytest.approx(satrnn.bpc(MODEL), rel=1e-6)


def test_every_kind_of_data_is_the_same_text(tmp_path):
    model, raw = random_model(symbols=256), b"\xef\xbb\xbfa\r\n\x00\xff\x1a b"
    (path := tmp_path / "text").write_bytes(raw)
    strided = np.frombuffer(raw, np.uint8).repeat(2)[::2]
    scores = {satrnn.bpc(model, d) for d in (raw, bytearray(raw), strided, path, str(path))}
    assert len(scores) == 1


def test_a_used_model_pickles():
    score = satrnn.bpc(MODEL)
    assert satrnn.bpc(pickle.loads(pickle.dumps(MODEL))) == score
