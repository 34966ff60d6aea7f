import json
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import satrnn

BUNDLED = satrnn.load()


def test_attribute_shows_the_context_lags_and_neurons(cli, monkeypatch):
    result = satrnn.attribute(BUNDLED, 42)
    out = cli("attribute 42")
    assert result.context.decode() in out
    assert f"{max(result.alpha, key=abs):+.3g}" in out
    assert f"h{abs(result.per_neuron).max(0).argmax()} " in out
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLORTERM", "truecolor")
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    assert "48;2;230;140;30" in cli("attribute 42")


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--depth 7 --convention paper", {"depth": 7, "convention": "paper"}),
        (r"--target '\n' --against '\x41'", {"target": b"\n", "against": b"A"}),
        ("--neuron 8 --baseline mean", {"target": satrnn.Neuron(8), "baseline": "mean"}),
        ("--method substitution --seed 4", {"method": "substitution", "seed": 4}),
        ("--method integrated --steps 3", {"method": "integrated", "steps": 3}),
        ("--score logit", {"score": "logit"}),
    ],
)
def test_json_is_the_librarys_result(cli, flags, options):
    alone = satrnn.attribute(BUNDLED, 42, **options)
    assert json.loads(cli(f"attribute 42 --json {flags}")) == alone.to_dict()
    swept = satrnn.sweep(BUNDLED, positions=[9, 3, 4], **options)
    assert json.loads(cli(f"sweep --json --positions 9,3:5 {flags}")) == swept.to_dict()


def test_chains_interventions_and_faithfulness(cli):
    found = satrnn.chains(BUNDLED, 42, k=4, lag=2)
    assert json.loads(cli("chains 42 -k 4 --lag 2 --json")) == found.to_dict()
    assert cli("chains 42 -k 4 --lag 2 --dot") == found.to_dot()
    Path("other").write_bytes(b"another text")
    edits = [satrnn.Zero(None, 1), satrnn.Flip(4, 2), satrnn.Set(5, 3, -0.5)]
    edits += [satrnn.Patch(6, 4, "other"), satrnn.Cut("Wy", b":", 8), satrnn.Cut("Wh", 1, 2)]
    flags = "--zero all:1 --flip 4:2 --set 5:3=-0.5 --patch 6:4=other --cut Wy:::8 --cut Wh:1:2"
    assert (
        json.loads(cli(f"intervene {flags} --json")) == satrnn.intervene(BUNDLED, edits).to_dict()
    )
    assert "at 93 positions" in cli("faithfulness --depth 5")


def test_a_sweep_to_disk(cli):
    assert "[1023, 50]" in cli("sweep --out alpha.npy")
    assert np.array_equal(np.load("alpha.npy"), satrnn.sweep(BUNDLED).alpha)


def test_train_then_use(cli):
    Path("text").write_bytes(b"hello world. " * 9)
    report = json.loads(cli("train text --hidden 9 --epochs 30 --heldout text --json"))
    score = json.loads(cli("bpc --model model.safetensors --json"))["bpc"]
    assert report["in_sample_bpc"] == report["heldout_bpc"] == score < 3
    facts = json.loads(cli("info -m model.safetensors --json"))
    assert (facts["hidden"], facts["text_bytes"]) == (9, 117)
    assert facts["backend"] in cli("info")
    assert "116 positions" in cli("sweep --data text")
    assert "--force" in cli("train --data text", status=2)
    cli("train --data text --model model.safetensors --epochs 30 --force")
    assert satrnn.bpc(satrnn.load("model.safetensors")) < score


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("attribute 5000", "out of range"),
        ("attribute -1", "out of range"),
        ("attribute 1023", "last byte"),
        ("attribute 3 --target é", "has 2"),
        ("attribute 3 --target a --neuron 2", "only one"),
        ("attribute 3 --data none.txt", "no text file 'none.txt'"),
        ("attribute 3 --model weights.bin", "--data"),
        ("bpc --model cut.bin", "truncated"),
        ("bpc --data empty", "0 bytes"),
        ("sweep --positions 3-9", "cannot read '3-9'"),
        ("sweep --positions 1,0:99999999999", "out of range"),
        ("explain", "give a position"),
        ("explain --hardest 0", "at least 1"),
        ("intervene --flip 3", "POSITION:NEURON"),
        ("intervene --set 3:4=x", "cannot take"),
        ("train", "name one text"),
        ("train empty --out none/m", "folder does not exist"),
    ],
)
def test_errors_are_one_line_with_status_2(cli, line, message):
    BUNDLED.save("weights.bin")
    Path("cut.bin").write_bytes(Path("weights.bin").read_bytes()[:-8])
    Path("empty").touch()
    assert message in cli(line, status=2)


def test_the_help_has_every_command_in_a_group_with_the_everyday_ones_first(cli):
    shown = cli("--help")
    assert shown.index("Everyday:") < shown.index("  explain ") < shown.index("From the papers:")
    assert len(re.findall(r"^  [a-z]", shown.partition("Everyday:")[2], re.M)) == 26
    assert "..." not in shown.partition("Everyday:")[2]
    assert cli("--version").split() == ["satrnn", satrnn.__version__]


@pytest.mark.parametrize(
    "line",
    [
        "explain 100",
        "explain --hardest 1 --json",
        "attribute 42",
        "chains 42",
        "sweep --positions 5:30 --out alpha.npy",
        "intervene --flip 42:8",
        "faithfulness --positions 42 --depth 5",
    ],
)
def test_figures(cli, line):
    cli(f"{line} --figure drawn.svg")
    assert "<svg" in Path("drawn.svg").read_text()


def test_analyse_takes_a_depth_and_a_seed(cli):
    found = json.loads(cli("analyse neurons --depth 7 --seed 3 --max-positions 40 --json"))
    assert found == satrnn.analysis.neurons(BUNDLED, depth=7, seed=3, max_positions=40).to_dict()
    assert "--seed goes with neurons, factor-map" in cli("analyse offsets --seed 1", status=2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("attribute 3 --depth 0", "--depth must be at least 1"),
        ("attribute 3 --depth 200000", "--depth 200,000 is above the limit"),
        ("attribute 3 --steps 4", "--steps goes with --method integrated only"),
        ("attribute 3 --method depth=1", "--method must be one of 'gradient', "),
        ("attribute 3 --method depth=1", "not 'depth=1'"),
        ("attribute 3 --method occlusion --convention paper", "--convention paper is a kind"),
        ("attribute 1023", "or name a --target"),
        ("sweep --per-neuron --method occlusion", "--per-neuron goes with --method gradient only"),
        ("sweep --per-neuron --depth 90000", "ask for less with --positions or --depth"),
        ("chains 3 -k 0", "-k must be at least 1"),
        ("machine --max-states 0", "--max-states must be"),
        (
            "train my_text --fan-in 2 --optimizer sgd",
            "--fan-in and --boolean need --optimizer adam",
        ),
        ("attribute 3 --target abc", "has 3; for a set, repeat --target"),
        ("attribute 3 --target h8", "for a neuron, write --neuron 8"),
        ("attribute 3 -m digits --text 0110 --target x", "--target 'x' is not among the model's"),
        ("bpc -m digits --data words", "if each line is a sequence, use --sequences"),
        ("bpc -m digits --sequences words", "`satrnn convert --labels` names those"),
        ("explain -m digits --sequences words", "42 or SEQUENCE:STEP"),
        ("convert digits copy.safetensors --vocab 01", "write them as 0,1"),
        ("bpc -m torchs.safetensors", "--check FILE.npz makes sure. Those are options of `satrnn"),
        ("bpc --data max_states", "'max_states'"),
        ("bpc -m bare", "carries no text: pass --data, --sequences or --text"),
    ],
)
def test_errors_speak_of_flags(cli, line, message):
    Path("my_text").write_bytes(b"some text")
    Path("words").write_bytes(b"01\tyes\n")
    BUNDLED.replace(data=None).save("bare")
    satrnn.train(b"0110", vocab="01", hidden=2, epochs=1).save("digits")
    square, row = np.eye(3, dtype=np.float32), np.ones(3, np.float32)
    tensors = {"rnn.weight_ih_l0": square, "rnn.weight_hh_l0": square, "rnn.bias_ih_l0": row}
    tensors |= {"rnn.bias_hh_l0": row, "fc.weight": square, "fc.bias": row}
    safetensors.numpy.save_file(tensors, "torchs.safetensors")
    assert message in cli(line, status=2)
