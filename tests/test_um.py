import collections
import math

import numpy as np
import pytest
from hypothesis import given, settings

import satrnn
from satrnn import counting, um
from satrnn.core._model import WEIGHT_NAMES
from satrnn.um import sn
from tests import reference
from tests.builders import assert_close, models, random_model, shared


@settings(max_examples=12)
@given(model=models)
def test_the_um_computes_what_the_rnn_does(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("sn")
    universal = um.from_model(model)
    universal.write_sn(folder)
    assert universal.bpc() == pytest.approx(reference.bits(model, model.data).mean(), abs=1e-11)
    assert um.read_sn(folder).bpc(model.data) == universal.bpc()
    back = um.read_sn(folder).to_model()
    for name in WEIGHT_NAMES[:4]:
        assert_close(getattr(back, name), getattr(model, name), 1e-7)
    assert np.ptp(back.by - model.by) < 1e-4
    assert universal.strength.min() > 0 <= universal.support.min()


def test_a_um_worked_by_hand():
    model = satrnn.Model([[0.5, -1]], [[-2]], [-0.25], [[3], [-1]], [0, 0], vocab=b"ab")
    universal = um.from_model(model)
    assert list(universal.patterns()) == [
        ("The input is 'a'.", "h0+", 1),
        ("The input is 'b'.", "h0-", 2),
        ("h0+", "h0-", 4),
        ("h0-", "h0+", 4),
        ("h0+", "The output is 'a'.", 6),
        ("h0-", "The output is 'b'.", 2),
    ]
    assert universal.support.tolist() == [0, 0, 0, 0.5, 0, 2]
    assert universal.inventory(1).patterns == {"input": 0, "recurrent": 2, "output": 1, "bias": 0}


def test_a_threshold_drops_small_weights():
    model = random_model()
    kept = {n: getattr(model, n) * (abs(getattr(model, n)) > 0.3) for n in ("Wx", "Wh", "Wy")}
    expected = satrnn.bpc(model.replace(**kept))
    assert um.from_model(model, 0.3).bpc() == pytest.approx(expected, rel=1e-6)


def test_the_authors_checkpoint(paper, tmp_path):
    universal = um.from_model(paper)
    assert (len(universal.events), len(universal.spaces)) == (768, 130)
    assert sum(universal.inventory().weights.values()) == 82_304
    counts = {"input": 522, "recurrent": 1006, "output": 1471, "bias": 49}
    assert universal.inventory(0.25).weights == counts
    universal.write_sn(tmp_path)
    for found in (universal.bpc(), um.read_sn(tmp_path).bpc(paper.data)):
        assert found == pytest.approx(satrnn.bpc(paper), abs=1e-6)


def test_the_rounded_export_has_the_authors_records(paper, tmp_path):
    export = um.from_model(paper).write_sn(tmp_path, rounded=True)
    for name in ("events.sn", "patterns.sn"):
        ours, theirs = (
            [line for line in path.read_text().splitlines() if not line.startswith("#")]
            for path in (tmp_path / name, shared("sn") / name)
        )
        assert ours == theirs
    assert export.n_patterns == len(um.read_sn(shared("sn")).strength) == 2999
    # The rounded model has derailed, so its cost depends on the arithmetic.
    assert export.bpc_as_weights == pytest.approx(9.12, abs=0.4)
    assert export.bpc_written == pytest.approx(um.read_sn(shared("sn")).bpc(paper.data), abs=0.4)


@pytest.mark.parametrize(
    "resave",
    [
        lambda raw: raw.replace(b"\n", b"\r\n"),
        lambda raw: b"\xef\xbb\xbf" + raw,
        lambda raw: b"\n" + raw.replace(b"\n", b"  \n\n"),
        lambda raw: raw.rstrip(),
    ],
)
def test_files_as_editors_save_them(tmp_path, resave):
    model = random_model(3, 256)
    um.from_model(model).write_sn(tmp_path)
    for path in tmp_path.iterdir():
        path.write_bytes(resave(path.read_bytes()))
    assert um.read_sn(tmp_path).bpc(model.data) == um.from_model(model).bpc()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('"h1+" "h2+" many.', "line 2 of"),
        ('"h1+" "h2+" 1e999.', "line 2 of"),
        ('"h1+" "h99+" 1.', "pattern from 'h1\\+' to 'h99\\+'"),
        ('"h1+" "h2+" 1.', None),
    ],
)
def test_edited_files(tmp_path, line, message):
    um.from_model(random_model(3)).write_sn(tmp_path)
    events, patterns = (
        (tmp_path / n).read_text().splitlines() for n in ("events.sn", "patterns.sn")
    )
    (tmp_path / "patterns.sn").write_text("\n".join(patterns[:-1]))
    with pytest.raises(satrnn.SatrnnError, match="delete the checksum lines"):
        um.read_sn(tmp_path)
    (tmp_path / "events.sn").write_text("\n".join(events[1:]))
    (tmp_path / "patterns.sn").write_text(f"# mine\n{line}")
    if message is None:
        assert list(um.read_sn(tmp_path).patterns()) == [("h0+", "h1+", 1)]
    else:
        with pytest.raises(satrnn.SatrnnError, match=message):
            um.read_sn(tmp_path)


def test_the_authors_ngram_export(tmp_path):
    counts = counting.ngram(shared("enwik_1024.txt"), order=10)
    export = um.write_counts(counts, tmp_path, rounded=True, min_count=2)
    assert (export.n_events, export.n_patterns) == (1398, 1915)
    with pytest.raises(satrnn.SatrnnError, match="not those of an RNN"):
        um.read_sn(tmp_path)


def test_counted_exports_keep_any_text_and_every_count(tmp_path):
    text = b'a"\\\n\x1b #,=a"\\\n\xff' * 2
    um.write_counts(counting.skipgram(text, [3, 1]), tmp_path)
    records = sn.read(tmp_path)
    names = {name for name, _ in records.events}
    assert len(names) == len(records.events)
    assert all({source, target} <= names for source, target, _ in records.patterns)
    assert r"skip:3=a,1=\x5C" in names
    expected = collections.Counter(zip(text, text[2:], text[3:], strict=False)).values()
    found = [s for _, target, s in records.patterns if target.startswith("The output")]
    assert sorted(found) == sorted(map(math.log2, expected))
