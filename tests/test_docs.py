"""The manual's examples run, and its links lead somewhere."""

import json
import re

import pytest

import satrnn
from tests.builders import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python\n" in p.read_text()], ids=lambda p: p.name
)
def test_the_examples_run(cli, page):
    if "import torch" in page.read_text():
        pytest.importorskip("torch")
    names = {}
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language == "python":
            exec(compile(code, page, "exec"), names)
        else:
            for line in re.findall(r"^satrnn ([^#\n]*)", code, re.M):
                assert cli(line)
    assert names["satrnn"] is satrnn


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_shows_what_the_bundled_model_says(cli):
    readme, makefile = ((ROOT / name).read_text() for name in ("README.md", "Makefile"))
    demo = re.search(r"demo:.*\n\t.*/satrnn (.*)", makefile)[1]
    assert f"satrnn {demo}" in readme
    printed = cli(demo)
    assert re.search(r"```text\n(.*?)```", readme, re.S)[1].split() == printed.split()
    code = re.search(r"```python\n(.*?)```", readme, re.S)[1]
    assert python(code).split() == printed.split()
    assert len(printed.splitlines()) <= 36
    assert len(json.loads(cli(f"{demo} --json"))["circuit"]["neurons"]) <= 10
