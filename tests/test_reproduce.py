import json
import re

import pytest

import satrnn
from satrnn._kernels import BACKEND
from satrnn.papers import claims
from tests.builders import ROOT, random_model


@pytest.mark.slow
def test_the_docs_hold_the_verdicts_on_the_authors_checkpoint(paper):
    found = satrnn.reproduce(paper)
    verdicts = {finding.claim: finding.verdict for finding in found.findings}
    assert verdicts["Skip-4-gram patterns"] == verdicts["Write-back bpc"] == "holds"
    assert (
        verdicts["Mean margin"]
        == verdicts["Q7: alignment with PMI"]
        == "does not hold on this checkpoint"
    )
    twin = {finding.claim: finding.boolean_verdict for finding in found.findings}
    assert (twin["Margins above 1"], twin["Write-back bpc"]) == ("holds", "")
    assert found.boolean_bpc <= 0.079
    assert all(f.control for f in found.findings if f.verdict == "cannot be checked")

    def rows(markdown):
        return re.findall(
            r"^\| (.+?) \|.*\| (holds|does not hold|cannot be checked) \|", markdown, re.M
        )

    documented = rows((ROOT / "docs/papers.md").read_text())
    assert len(documented) == len(found.findings)
    # 4000 epochs from scratch are chaotic, so where they end depends on the back end's rounding.
    changed = {a[0] for a, b in zip(rows(found.to_markdown()), documented, strict=True) if a != b}
    assert changed <= (set() if BACKEND == "avx2" else {"bpc after 4000 epochs of BPTT-50"})


def test_verdicts_follow_from_the_measurements():
    assert [claims.figure("", 60.5, value).holds for value in (58, 1.3, float("nan"))] == [
        True,
        False,
        False,
    ]
    assert [claims.share("", 0.989, value).holds for value in (0.985, 0.9)] == [True, False]
    assert not claims.share("", 0.74, 0.74, beats=False).holds
    assert [claims.gain("", -0.1, value).holds for value in (-0.001, 0.001)] == [True, False]


def test_it_runs_on_any_model(cli):
    random_model(5, 4, length=128, scale=1000).save("m")
    findings = json.loads(cli("reproduce -m m --json"))["findings"]
    assert len(findings) > 80
    assert {f["claim"]: f["verdict"] for f in findings}["Margins above 1"] != "cannot be checked"
    with pytest.raises(satrnn.SatrnnError, match="at least 128 bytes"):
        satrnn.reproduce(random_model())
