"""Users' text stays text in every medium."""

import html.parser
import json

import numpy as np
import pytest

import satrnn
from satrnn._util.spelling import glyphs, quote
from tests.automata import network_of, tomita
from tests.builders import python, random_model

HOSTILE = b"""<!-- </script> "q" 'r' \\ [bold]b[/bold] $x$ $\\nope{$ =1+1 \x1b[31m :smile: end"""
UNICODE = "\ufeffé中😀\r\n".encode() + b"\xff\x00 end"
MODEL = random_model(6, 256).replace(names=[HOSTILE.decode()] * 6)


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_glyphs_keep_byte_positions():
    assert list(glyphs(UNICODE))[2:9] == [
        (2, 1, r"\xbf"),
        (3, 2, "é"),
        (5, 3, "中"),
        (8, 4, "😀"),
        (12, 1, r"\r"),
        (13, 1, r"\n"),
        (14, 1, r"\xff"),
    ]
    assert [spelled for _, _, spelled in glyphs(UNICODE[6:12])] == [r"\xb8", r"\xad", "😀"]
    assert quote(b"\\n") != quote(b"\n")


@pytest.mark.parametrize("call", [satrnn.attribute, satrnn.explain])
def test_markup_stays_text(call):
    result = call(MODEL, len(HOSTILE) - 2, HOSTILE, depth=99)
    spelled = HOSTILE[:-1].decode().replace("\x1b", r"\x1b")
    page = Page(result._repr_html_())
    for shown in (str(result), page.text):
        assert spelled in shown
        assert "\x1b" not in shown
    assert "script" not in page.tags
    assert json.loads(json.dumps(result.to_dict()))["context"].encode("latin-1") == HOSTILE[:-1]


@pytest.mark.parametrize(
    ("encoding", "shown"),
    [("utf-8", r"\xef\xbb\xbfé中😀\r\n\xff\x00"), ("ascii", r"\xbf\xc3\xa9\xe4\xb8\xad\xf0")],
)
@pytest.mark.parametrize("command", ["attribute", "explain"])
def test_terminals(tmp_path, command, encoding, shown):
    (tmp_path / "text").write_bytes(UNICODE)
    code = "import satrnn.cli; satrnn.cli.main()"
    out = python(code, command, 17, "--data", tmp_path / "text", PYTHONIOENCODING=encoding)
    assert shown in out


def test_a_figure_takes_no_text_for_mathematics():
    figure = satrnn.state_machine(network_of(tomita(1)).replace(vocab=["$x$", "b"])).figure()
    labels = {label.get_text(): label for label in figure.axes[0].texts}
    assert not labels["$x$/no"].get_parse_math()


CALLS = {
    "run": satrnn.run,
    "sweep": satrnn.sweep,
    "attribute": lambda model: satrnn.attribute(model, 0),
    "substitution": lambda model: satrnn.attribute(model, 9, method="substitution"),
    "integrated": lambda model: satrnn.attribute(model, 9, method="integrated"),
    "chains": lambda model: satrnn.chains(model, 9, k=30),
    "explain": lambda model: satrnn.explain(model, 9),
    "intervene": lambda model: satrnn.intervene(model, satrnn.Flip(3, 1)),
    "faithfulness": lambda model: satrnn.faithfulness(model, [3, 9]),
}


@pytest.mark.parametrize("scale", [1, 1000])
@pytest.mark.parametrize("call", CALLS)
def test_every_result_prints_draws_and_converts(call, scale):
    result = CALLS[call](random_model(scale=scale))
    assert "nan" not in str(result)
    assert "img" in Page(result._repr_html_()).tags
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))


def labels_from_the_left(axes):
    axes.figure.draw_without_rendering()
    placed = sorted(axes.get_xticklabels(), key=lambda label: label.get_window_extent().x0)
    return "".join(label.get_text() for label in placed)


@pytest.mark.parametrize("call", [satrnn.attribute, satrnn.explain, satrnn.chains])
def test_a_figures_axis_reads_as_the_text(call):
    text = "$x$ \\é漢\n<b>".encode()
    figure = call(MODEL, len(text) - 2, text).figure()
    by_lag = [axes for axes in figure.axes if axes.get_xlabel() == "the symbol at each lag"]
    assert labels_from_the_left(by_lag[0]).replace("U+6F22", "漢") == "$x$␣\\é漢\\n<b"


def test_a_circuit_is_drawn_as_paths():
    found = satrnn.circuit(satrnn.load(), 100, reference="ote>Heron Ridge</n")
    axes = found.figure().axes[0]
    assert labels_from_the_left(axes) == "<name>Heron␣Ridge</n'a'"
    rows = [int(label.get_text()[1:]) for label in axes.get_yticklabels()]
    links, dots = axes.collections
    assert sorted((81 + x, rows[int(y)]) for x, y in dots.get_offsets()) == found.events
    assert len(links.get_segments()) == sum(
        e.source != "rest" and e.weight != 0 for e in found.edges
    )


def test_offsets_and_tags_are_shown_only_where_they_mean_something():
    prose = random_model(6, 256).replace(data=b"if a < b then b > a, and so on. " * 9)
    assert "offset" not in str(satrnn.attribute(prose, 40)) + str(satrnn.sweep(prose))
    assert "in tag" not in str(satrnn.analysis.factor_map(prose))
    assert "in tag" in str(satrnn.analysis.factor_map(prose, satrnn.load().data))


def build_long_token_model():
    token = "begin" + "x" * 4992 + "end"
    items = [np.random.default_rng(i).choice([token, "b", "c"], 9).tolist() for i in range(60)]
    model = random_model(6, 3, scale=2).replace(data=None)
    return token, model.replace(
        vocab=[token, "b", "c"], data=satrnn.Sequences([[token] * 9, *items])
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda model: satrnn.explain(model, 7, gradients=True),
        lambda model: satrnn.attribute(model, 7, method="substitution"),
        lambda model: satrnn.chains(model, 7),
        lambda model: satrnn.circuit(model, 7, reference=["b", "c"]),
        lambda model: satrnn.patching(model, 7, reference=["b", "c"]),
        lambda model: satrnn.analysis.describe(model),
        lambda model: satrnn.analysis.fixed_points(model, model.vocab[0], starts=4),
    ],
)
def test_long_token_is_shortened(call):
    result = call(build_long_token_model()[1])
    assert "begin" in str(result)
    assert len(str(result)) < 8000
    assert "x" * 100 not in result._repr_html_()


def test_long_token_stays_whole_in_fields():
    token, model = build_long_token_model()
    result = satrnn.explain(model, 7)
    assert f"begin{'x' * 54}…{'x' * 17}end" in str(result)
    assert result.to_dict()["target"] == result.context[0] == token
