"""The report, driven in a real browser."""

import functools
import shutil
import urllib.parse

import numpy as np
import pytest

import satrnn
from satrnn._util.spelling import spell
from satrnn.attribution.question import ask
from satrnn.causal._explain import explanations
from satrnn.display.views.rules import rule_words
from tests.automata import network_of, tomita
from tests.builders import planted_register, random_model, shared
from tests.cases import random_case
from tests.test_display import HOSTILE, MODEL, UNICODE


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report from disk, offline, and afterwards checks that the page stayed quiet."""
    page, problems = browser.new_context(offline=True).new_page(), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: problems.append(dialog.message))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or problems.append(r.url))

    def open_report(report, selection=""):
        report.save(tmp_path / "report.html")
        page.goto("about:blank")
        page.goto((tmp_path / "report.html").as_uri() + selection)
        page.wait_for_selector("#justification p")
        return page

    yield open_report
    page.context.close()
    assert not problems


def squeezed(text):
    return "".join(text.split())


ODD = HOSTILE.decode()


@pytest.fixture(scope="module")
def bundled():
    return satrnn.report(satrnn.load())


@functools.cache
def report_of(kind):
    """With markup among the symbols, the labels and the names. Neurons 0 and 1 are constant."""
    if kind == "text":
        model = MODEL.replace(data=HOSTILE * 3, Wy=3 * MODEL.Wy)
    else:
        model = network_of(tomita(4))
        tokens, labels = ["</script><!--", ODD], ["<img src=x onerror=alert(1)>", f"${ODD}"]
        random = np.random.default_rng(0)
        words = [random.choice(tokens, length).tolist() for length in random.integers(4, 9, 30)]
        bare = model.replace(data=None, vocab=tokens, labels=labels, names=None)
        ran = satrnn.run(bare, satrnn.Sequences(words))
        ends = np.cumsum([len(word) for word in words]) - 1
        said = ran.logits[ends].argmax(1) ^ np.isin(np.arange(30), [7, 21])
        model = bare.replace(data=satrnn.Sequences(words, [labels[y] for y in said]))
    model = model.replace(
        Wx=np.pad(model.Wx, ((2, 0), (0, 0))),
        Wh=np.pad(model.Wh, (2, 0)),
        bh=np.append([3, -3], model.bh),
        Wy=np.pad(model.Wy, ((0, 0), (2, 0))),
        h0=None if model.h0 is None else np.append([1, -1], model.h0),
        names=[ODD] * (model.hidden + 2),
    )
    return model, satrnn.report(model)


both_kinds = pytest.mark.parametrize("kind", ["text", "classifier"])


def selection(page):
    return dict(urllib.parse.parse_qsl(urllib.parse.urlparse(page.url).fragment))


def test_the_page_says_what_explain_does(visit, bundled):
    model, page = satrnn.load(), visit(bundled)
    assert len(bundled.html.encode()) < 3e6
    page.click("#byte-43")
    explanation, text = satrnn.explain(model, 42), model.data.tobytes()
    for sentence in page.locator("#prediction, #justification > p").all_inner_texts():
        assert sentence.startswith(("A circuit", "No single chain")) or (
            squeezed(sentence) in squeezed(str(explanation))
        )
    for row, values in [("evidence", explanation.evidence), ("effect", explanation.effect)]:
        lag = int(np.abs(values).argmax())
        title = page.locator(f"#{row} span").nth(42 - lag).get_attribute("title")
        assert title == f"byte {42 - lag}: lag {lag}, {values[lag]:.3g} nats"
    second_line = text.index(b"\n") + 1
    for key, byte in [
        ("ArrowRight", 44),
        ("Home", 1),
        ("ArrowDown", second_line + 1),
        ("ArrowLeft", second_line),
        ("ArrowUp", 1),
    ]:
        page.keyboard.press(key)
        assert page.inner_text("#prediction").startswith(f"At position {byte - 1} ")
    page.click("#neuron-8")
    h = satrnn.run(model).h[:, 8]
    assert h[int(page.locator("#contexts td").first.inner_text())] > h.max() - 0.01
    drawn = page.locator(".analysis img").evaluate_all("all => all.map(i => i.naturalWidth > 0)")
    assert drawn == [True] * 8


@both_kinds
def test_the_circuit_is_drawn_over_the_text_and_opens_its_neurons(visit, kind):
    model, report = report_of(kind)
    page = visit(report)
    t = int(selection(page)["t"])
    assert (
        page.locator("#text [aria-selected]").get_attribute("id") == f"byte-{t + (kind == 'text')}"
    )
    found = next(explanations(ask(model, None), np.array([t]), quick=True)).circuit
    assert found.recovered >= 0.9
    dots = page.locator("#circuit circle").evaluate_all("all => all.map(c => c.dataset.neuron)")
    assert sorted(map(int, dots)) == sorted(neuron for _, neuron in found.events)
    assert page.locator("#circuit .link").count() >= len(dots)
    under = "".join(page.locator("#circuit .symbol").all_text_contents())
    assert squeezed(under.replace("␣", "")).endswith(squeezed(spell(found.actual[0])))
    page.locator("#circuit circle").last.click()
    assert page.inner_text("#neuron").startswith(f"The text, coloured by h{dots[-1]} (")
    assert page.locator("#moving .chosen").get_attribute("id") == f"neuron-{dots[-1]}"
    page.locator("#justification td button").first.click()
    assert selection(page)["neuron"] == str(found.neurons[0].neuron)


@both_kinds
def test_neurons_come_by_importance_and_constant_ones_are_folded(visit, kind):
    model, report = report_of(kind)
    page = visit(report)
    nats = [*map(float, page.locator("#moving td:nth-child(2)").all_inner_texts())]
    assert nats == sorted(nats, reverse=True)
    assert nats[0] > nats[-1]
    described = satrnn.analysis.describe(model)
    assert len(nats) == model.hidden - len(described.constant)
    rule = next(rule for rule in described.rules if rule)
    assert squeezed(rule_words(rule)) in squeezed(page.text_content(f"#neuron-{rule.neuron}"))
    assert not page.is_visible("#neuron-1")
    page.click("#constant summary")
    page.click("#neuron-1")
    assert page.inner_text("#neuron small") == "constant"


@both_kinds
def test_a_span_finds_others_with_like_states_and_the_url_keeps_it(visit, kind):
    model, report = report_of(kind)
    page, h = visit(report), satrnn.run(model).h.astype(float)
    first = 30 if kind == "text" else model.data.position(3, 1)
    page.click(f"#state-{first}")
    page.click(f"#state-{first + 2}", modifiers=["Shift"])
    assert selection(page)["span"] == f"{first}-{first + 2}"
    cells = page.locator("#matches tbody tr").first.locator("td").all_inner_texts()
    ours, theirs = ((h - h.mean(0))[start : start + 3].ravel() for start in (first, int(cells[0])))
    assert ours @ theirs / np.sqrt((ours @ ours) * (theirs @ theirs)) > 0.99
    assert float(cells[1]) > 0.98
    assert abs(int(cells[0]) - first) >= 3
    assert page.get_attribute(f"#state-{cells[0]}", "data-mark") == "match"

    page.click("#moving tbody tr:nth-child(2)")
    page.locator("#hardest button").nth(1).click()
    parts = ["#prediction", "#neuron", "#matches"]
    before = [page.inner_text(part) for part in parts]
    page = visit(report, f"#{urllib.parse.urlparse(page.url).fragment}")
    assert [page.inner_text(part) for part in parts] == before
    page.click("text=Clear the span")
    assert "span" not in selection(page)
    page = visit(report, "#t=99999&neuron=<b>&span=9-2")
    assert page.locator("#text [aria-selected]").count() == 1


def test_dragging_selects_a_span(visit, bundled):
    page = visit(bundled)
    page.drag_and_drop("#state-85", "#state-81")
    assert selection(page)["span"] == "81-85"


def test_a_classifier_lists_its_mistakes_first_and_draws_its_machine(visit):
    _, report = report_of("classifier")
    page = visit(report)
    assert "2 of all 30 labels wrong" in " ".join(page.inner_text("#predictions").split())
    numbers = [*map(int, page.locator("#sequences td:first-child").all_inner_texts())]
    assert (sorted(numbers[:2]), sorted(numbers)) == ([7, 21], [*range(30)])
    assert page.locator("#sequences .mistake").count() == 2
    assert page.locator("#sequences .mistake.chosen").count() == 1
    page.locator("#sequences tbody tr").nth(5).click()
    assert f"(sequence {numbers[5]}, step" in page.inner_text("#prediction")
    assert "<img src=x onerror=alert(1)>" in page.text_content("#sequences")
    assert "A machine of 4 states" in page.inner_text("#machine")
    assert page.locator("#machine img").evaluate("image => image.naturalWidth") > 0
    assert not visit(report_of("text")[1]).locator("#machine, #sequences").count()


@both_kinds
def test_markup_stays_text(visit, kind):
    page = visit(report_of(kind)[1])
    for part in ("#text", "#neuron", "#moving"):
        assert spell(HOSTILE) in page.text_content(part)
    assert page.locator("script").count() == 2
    assert not page.locator("img:not(.analysis img)").count()


def test_odd_bytes_stay_selectable(visit):
    text = b"<img src=x onerror=alert(1)>" + UNICODE
    page = visit(satrnn.report(MODEL, text, depth=200))
    assert page.text_content("#text").replace("\n", "") == spell(text)
    assert page.locator("#text span").count() == len(text)
    page.click(f"#byte-{len(text) - 1}")
    assert page.text_content("#evidence") == spell(text)
    inside = text.index("😀".encode()) + 2
    page.click(f"#byte-{inside}")
    assert page.inner_text("#prediction").startswith(
        f"At position {inside - 1} the model gives '\\x98'"
    )


def test_it_works_in_a_notebooks_frame(visit):
    page = visit(report := report_of("text")[1])
    page.goto("about:blank")
    page.set_content(report._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("#byte-9").click()
    assert frame.locator("#prediction").inner_text().startswith("At position 8 ")


def test_a_register_points_at_lag_2(visit):
    page = visit(satrnn.report(planted_register(b"dabcabcabc")))
    page.click("#byte-7")
    assert page.locator("#justification td").first.inner_text() == "2"


def test_a_long_text_shows_a_stated_window_and_the_hardest_positions(visit):
    model = random_model(length=30_000, scale=1000)
    page = visit(satrnn.report(model, start=20_000, window=60))
    assert "bytes 20,000 to 20,059" in " ".join(page.inner_text("header").split())
    assert 19_999 <= int(selection(page)["t"]) < 20_059
    page.locator("#hardest button").nth(2).click()
    assert page.inner_text("#prediction").startswith(f"At position {satrnn.hardest(model)[2]} ")
    assert "NaN" not in page.inner_html("#predictions")


def test_chaos_is_stated(paper):
    text = shared("enwik_880k.txt").read_bytes()[1024:2048]
    assert "chaotic on this text" in satrnn.report(paper, text, window=20).html


def test_the_command(cli, tmp_path):
    (tmp_path / "two").write_bytes(b"ab")
    cli("report --data two")
    assert "Not measured" in (tmp_path / "report.html").read_text()
    assert "--force" in cli("report", status=2)


@pytest.mark.parametrize("labelled", [True, False])
def test_a_classifiers_words_and_labels(visit, labelled):
    case = random_case("tokens", "last", "relu")
    words = case.model.data if labelled else satrnn.Sequences(list(case.model.data))
    page = visit(satrnn.report(case.model, words))
    assert page.locator("#text [data-label]").count() == len(words)
    assert page.text_content("#text").count("\n") == len(words) - 1
    page.click(f"#byte-{words.position(12, 0)}")
    title = str(satrnn.explain(case.model, words.position(12), words)).splitlines()[0]
    assert page.inner_text("#prediction") == title
    page.keyboard.press("ArrowLeft")
    assert "(sequence 11, step" in page.inner_text("#prediction")
    assert "NaN" not in page.inner_html("#predictions") + page.inner_html("#browser")


def test_a_generators_words(visit):
    model = random_case("characters", "next").model
    page = visit(satrnn.report(model, start=5, window=90))
    t = satrnn.run(model).scored[20]
    page.click(f"#byte-{t + 1}")
    assert page.inner_text("#prediction") == str(satrnn.explain(model, t)).splitlines()[0]
