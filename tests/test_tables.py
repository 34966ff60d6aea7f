"""Tables of sequences and labels, as people and spreadsheets save them."""

import csv
import io
import json
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import satrnn
from satrnn import SatrnnError, Sequences
from satrnn.core.tables import read_table
from tests.builders import shared

TEXTS = [f"{number:b}".replace("0", "a").replace("1", "é") for number in range(8, 48)]
LABELS = [str(int("aa" in text)) for text in TEXTS]


def format_rows(template):
    return "".join(
        template.format(text, label, index=index) + "\n"
        for index, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True))
    )


def train_on_file(path, **columns):
    return satrnn.train(Sequences.read(path, **columns), hidden=3, epochs=1)


def assert_same_model(actual, expected):
    assert (actual.vocab, actual.labels) == (expected.vocab, expected.labels)
    assert list(actual.data) == list(expected.data)
    assert np.array_equal(actual.Wy, expected.Wy)


@pytest.fixture(scope="module")
def clean_model():
    return satrnn.train(Sequences(TEXTS, LABELS), hidden=3, epochs=1)


READABLE = {
    "plain.csv": format_rows("{},{}"),
    "header.csv": "text,label\n" + format_rows("{},{}"),
    "header.tsv": "Sentence\tClass\n" + format_rows("{}\t{}"),
    "header.txt": "text,label\n" + format_rows("{},{}"),
    "text_name.tsv": "review\tliked\n" + format_rows("{}\t{}"),
    "label_first.csv": "label,text\n" + format_rows("{1},{0}"),
    "index.csv": ",text,label\n" + format_rows("{index},{},{}"),
    "semicolons.csv": "sep=;\ntext;label\n" + format_rows("{};{},0"),
    "title.csv": "Survey of 2026,\n,\ntext,label\n" + format_rows("{},{}") + ",\n",
    "title.tsv": "My words\n" + format_rows("{}\t{}"),
    "quoted.tsv": format_rows('"{}"\t"{}"'),
    "spaces.tsv": format_rows("{} \t{} "),
    "spaces.csv": format_rows('"{}" , {}'),
    "floats.tsv": format_rows("{}\t{}.0"),
    "savetxt.tsv": format_rows("{}\t{}.000000000000000000e+00"),
    "decomposed.tsv": unicodedata.normalize("NFD", format_rows("{}\t{}")),
    "empty_columns.csv": format_rows(",{},{},"),
}


@pytest.mark.parametrize("name", READABLE)
def test_variant_gives_the_clean_model(tmp_path, clean_model, name):
    (tmp_path / name).write_text(READABLE[name], "utf-8")
    assert_same_model(train_on_file(tmp_path / name), clean_model)


AMBIGUOUS = {
    "label_first.tsv": (format_rows("{1}\t{0}"), "text_column=1", {"text_column": 1}),
    "header.tsv": (
        "Wort\tKlasse\n" + format_rows("{}\t{}"),
        "label_column='Klasse'",
        {"label_column": "Klasse"},
    ),
    "header_and_order.tsv": (
        "Klasse\tWort\n" + format_rows("{1}\t{0}"),
        "label_column='Klasse'",
        {"label_column": "Klasse"},
    ),
    "commas.txt": (format_rows("{},{}"), "separated by ','", {"label_column": 1}),
    "spaces.txt": (format_rows("{} {}"), "separated by ' '", {"label_column": 1}),
    "three.csv": (format_rows("{index},{},{}"), "3 columns", {"text_column": 1, "label_column": 2}),
}


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_ambiguous_table_raises_and_columns_resolve_it(tmp_path, clean_model, name):
    content, message, columns = AMBIGUOUS[name]
    (tmp_path / name).write_text(content, "utf-8")
    with pytest.raises(SatrnnError, match=message):
        Sequences.read(tmp_path / name)
    assert_same_model(train_on_file(tmp_path / name, **columns), clean_model)


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        (format_rows("{},{}") + "Total,14\n", {}, "line 41 .* total"),
        (format_rows("{},{}") + "a,b,1\n", {}, "line 41 .* 3 columns"),
        (format_rows("{},{}") + '"a"b,1\n', {}, "line 41 .* quotation mark"),
        ('"a,1\n' + format_rows("{},{}"), {}, "line 1 .* quotation mark"),
        (format_rows("{index},{}"), {}, "may not be labels"),
        ("text,label\n" + format_rows("{},"), {}, "line 2 .* has no label"),
        (format_rows("{},{}"), {"label_column": "y"}, "no header with 'y'"),
        (format_rows("{},{}"), {"label_column": 2}, "label_column=2 is an empty or missing"),
    ],
    ids=range(8),
)
def test_invalid_table_raises_with_its_cause(tmp_path, content, columns, message):
    (tmp_path / "table.csv").write_text(content, "utf-8")
    with pytest.raises(SatrnnError, match=message):
        Sequences.read(tmp_path / "table.csv", **columns)


def test_lines_and_literal_quotes_are_kept():
    lines = ['"Stop," he said', 'a 5" nail, bent ', '"so"']
    assert read_table("\n".join(lines).encode(), "a.txt", None, None) == (lines, None)
    content = "".join(f"{line}\t{index % 2}\n" for index, line in enumerate(lines))
    assert read_table(content.encode(), "a.tsv", None, 1)[0] == [line.strip() for line in lines]
    whole = format_rows("{},{}")
    assert read_table(whole.encode(), "a.txt", None, False) == (whole.split(), None)


@given(
    st.lists(st.text('ab ,;"\t\n', max_size=6).map("a{}b".format), min_size=1, max_size=12),
    st.sampled_from([(",", "t.csv"), (";", "t.csv"), ("\t", "t.tsv")]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_csv_writer_round_trip(texts, dialect, quoting):
    # Between tabs, such a cell cannot be told from two rows with one quotation mark each.
    assume(dialect[0] != "\t" or not any({*"\t\n"} <= {*text} for text in texts))
    labels, file = [f"c{index % 2}" for index in range(len(texts))], io.StringIO()
    writer = csv.writer(file, delimiter=dialect[0], quoting=quoting)
    writer.writerows([("text", "label"), *zip(texts, labels, strict=True)])
    assert read_table(file.getvalue().encode(), dialect[1], None, None) == (texts, labels)


@pytest.mark.parametrize("name", ["header.csv", "header.tsv", "quoted.tsv", "trailing.tsv"])
def test_shared_tables_give_one_model(name):
    expected = train_on_file(shared("cases/tables/labelfirst.tsv"), text_column=1)
    assert_same_model(train_on_file(shared(f"cases/tables/{name}")), expected)


def test_train_command_prints_label_counts(cli, monkeypatch):
    Path("t.csv").write_text(format_rows("{1},{0}"), "utf-8")
    train = "train --hidden 3 --epochs 1 --force"
    assert "--text-column 1" in cli(f"{train} --sequences t.csv", status=2)
    assert "pass it as --sequences" in cli(f"{train} t.csv", status=2)
    counts = {label: LABELS.count(label) for label in "01"}
    printed = cli(f"{train} --sequences t.csv --text-column 1")
    assert f"[0: {counts['0']}, 1: {counts['1']}]" in printed
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("t.csv").read_bytes())))
    facts = json.loads(cli(f"{train} --sequences - --label-column 0 --labels 1,0 --json"))
    assert list(facts["labels"].items()) == [("1", counts["1"]), ("0", counts["0"])]
    scores = json.loads(cli("bpc -m model.safetensors --sequences t.csv --text-column 1 --json"))
    assert scores["bpc"] == facts["in_sample_bpc"]
