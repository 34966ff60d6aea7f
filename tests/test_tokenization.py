"""Every route from a text to symbols splits it in the same way."""

import string

import pytest

import satrnn
from satrnn import SatrnnError, Sequences
from tests.test_task import build_model

LETTERS = list(string.ascii_lowercase)


@pytest.mark.parametrize(
    ("vocab", "text", "symbols"),
    [
        (["<SOS>", "<EOS>", *LETTERS], "<SOS>anna<EOS>", ["<SOS>", *"anna", "<EOS>"]),
        (["pad", "unk", "eos", " ", *LETTERS], "drunk videos on ipad", [*"drunk videos on ipad"]),
        (["pad", "unk", "eos", "a", "b"], "abba", [*"abba"]),
        (list(map(str, range(12))), "3 10 2", ["3", "10", "2"]),
        (["C", "O", "(", ")", "Cl"], "C(Cl)O", ["C", "(", "Cl", ")", "O"]),
        (["<tag>", *"<tag>"], "a<tag><t", ["a", "<tag>", "<", "t"]),
    ],
)
def test_routes_agree(tmp_path, vocab, text, symbols):
    model = build_model(vocab, None)
    (tmp_path / "line").write_text(text)
    expected = satrnn.bpc(model, Sequences([symbols]))
    routes = [
        text.encode(),
        Sequences([text], vocab=vocab),
        Sequences.read(tmp_path / "line", vocab),
    ]
    assert [satrnn.bpc(model, data) for data in routes] == pytest.approx([expected] * 3)


def test_standard_markers_need_no_vocab(tmp_path):
    (tmp_path / "line").write_text(text := "<SOS>anna<EOS>")
    data = Sequences([text])
    assert (data.position(0), data[0]) == (5, text)
    for source, vocab in [
        (data, None),
        (Sequences.read(tmp_path / "line"), None),
        (text.encode(), "characters"),
    ]:
        model = satrnn.train(source, vocab=vocab, hidden=2, epochs=1)
        assert model.vocab == ("<EOS>", "<SOS>", "a", "n")
        assert len(satrnn.run(model, data).h) == 6


@pytest.mark.parametrize(
    ("vocab", "text"),
    [(["<tag>", *"<tag>"], "a<tag>"), (list(map(str, range(12))), "10"), ("<EOS>a", "a<EOS>")],
)
def test_conflicting_split_raises_with_vocab_hint(vocab, text):
    with pytest.raises(SatrnnError, match="pass its vocab to Sequences"):
        satrnn.run(build_model(vocab, None), Sequences([text, text]), positions=[0])


def test_vocabulary_file_keeps_hexadecimal_token(tmp_path, cli):
    build_model("abc", None).save("m")
    (tmp_path / "vocab.txt").write_text("mov\n0x1f\nret\n")
    cli("convert m n --vocab vocab.txt")
    assert satrnn.load("n").vocab == ("mov", "0x1f", "ret")
    assert "'0x1f'" in cli("attribute -m n --text 'mov ret' --target 0x1f")


def test_vocabulary_file_composes_accents(tmp_path):
    build_model("abc", None).save(tmp_path / "m")
    (tmp_path / "vocab.txt").write_text("a\ne\u0301\ne\n", "utf-8")
    assert satrnn.load(tmp_path / "m", vocab=tmp_path / "vocab.txt").vocab == ("a", "é", "e")
