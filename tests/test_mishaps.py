"""What happens around a call: Ctrl-C, changed files, full disks, stray options and quotas."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
import pytest

import satrnn
from tests import reference
from tests.builders import ROOT, assert_close, python, random_model
from tests.cast import member, sentences

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def started(code, *arguments, **options):
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, arguments)],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        **options,
    )


def test_two_presses_of_ctrl_c_keep_the_training(tmp_path):
    (tmp_path / "text").write_bytes(sentences(2400))
    code = """
import functools, satrnn, satrnn.cli
def tell(epoch):
    if epoch.number == 2: print("ready", flush=True)
satrnn.train = functools.partial(satrnn.train, on_epoch=tell)
satrnn.cli.main()
"""
    with started(code, "train", "text", "--epochs", 50, "--hidden", 256, cwd=tmp_path) as process:
        process.stdout.readline()
        for _ in range(3):
            process.send_signal(signal.SIGINT)
            time.sleep(0.01)
        assert process.wait(60) == 130
    assert satrnn.bpc(satrnn.load(tmp_path / "model.safetensors")) < 3.5  # frequencies cost 4.1


@pytest.mark.parametrize("command", ["construct sparse", "reproduce"])
def test_ctrl_c_in_an_inner_training_prints_no_result(cli, monkeypatch, command):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    random_model(5, 4, length=128).save("m")
    session = sys.modules[satrnn.train.__module__].Session
    monkeypatch.setattr(session, "step", interrupted)
    assert cli(f"{command} -m m", status=130) == ""


def test_a_long_text_that_is_cut_short_on_disk_changes_nothing(tmp_path):
    code = """
import os, pickle, sys, satrnn
text, stored = sys.argv[1:]
with open(text, "wb") as file:
    file.write(b"<night id=" * 1_700_000)
model = satrnn.load(data=text)
model.save(stored)
again, result, part = satrnn.load(stored), satrnn.attribute(model, 9000), model.data[-900:]
before = satrnn.bpc(model, bytes(part))
os.truncate(text, 9)
os.truncate(stored, 9)
model.save(text)
costs = {satrnn.bpc(m, m.data[-900:]) for m in (pickle.loads(pickle.dumps(model)), again)}
print(costs == {satrnn.bpc(model, part)} == {before}, "<night id=" in str(result))
"""
    assert python(code, tmp_path / "text", tmp_path / "stored") == "True True"


def test_attractors_say_which_the_network_has_too():
    def printed(gain):
        model = satrnn.Model(
            np.zeros((3, 1)), gain * np.eye(3), [0] * 3, [[0] * 3], [0], b"a", b"a"
        )
        return " ".join(str(satrnn.boolean.attractors(model, b"a")).split())

    assert re.search("sign automaton.*8 fixed points.*network itself has 1 of", printed(0.5))
    assert re.search("sign automaton.*8 fixed points.*network itself has 8 of", printed(3))


def edited(*edits):
    return satrnn.intervene(random_model(), edits).h


@pytest.mark.parametrize("kind", ["list", "numpy", "torch"])
def test_masks_are_masks(kind):
    wrap = {"list": list, "numpy": np.array}.get(kind) or pytest.importorskip("torch").tensor
    neurons, times = [j in (4, 9) for j in range(12)], [t in (5, 8) for t in range(60)]
    expected = edited(satrnn.Zero([5, 8], [4, 9]))
    assert np.array_equal(edited(satrnn.Zero(wrap(times), wrap(neurons))), expected)
    cut = edited(satrnn.Cut("Wh", wrap(neurons), 3))
    assert np.array_equal(cut, edited(satrnn.Cut("Wh", [4, 9], 3)))
    with pytest.raises(satrnn.SatrnnError, match="whole number"):
        satrnn.attribute(random_model(), True)


def test_repeats_count_once_and_each_position_may_have_its_value():
    once = edited(satrnn.Flip(42, 8))
    assert np.array_equal(edited(satrnn.Flip([42, 42], [8, 8])), once)
    assert not np.array_equal(once, edited())
    assert edited(satrnn.Set([3, 9, 20], 8, [0.25, 0.5, 1]))[[3, 9, 20], 8].tolist() == [
        0.25,
        0.5,
        1,
    ]


def test_edits_on_the_command_line_apply_in_the_order_given(cli):
    assert cli("intervene --set 42:8=1 --flip 42:8") == cli("intervene --set 42:8=-1")
    assert cli("intervene --flip 42:8 --set 42:8=1") == cli("intervene --set 42:8=1")


def test_an_intervention_says_why_nothing_changed_and_takes_a_target():
    model = random_model()
    assert "last scored position is 20" in str(
        satrnn.intervene(model, satrnn.Flip(50, 3), positions=[9, 20])
    )
    a, b = model.vocab[:1], model.vocab[1:2]
    found = satrnn.intervene(model, satrnn.Flip(59, 3), positions=[59], target=a, against=b)
    h = satrnn.run(model).h[59, 3]
    assert found.effect[0] == pytest.approx(2 * h * (model.Wy[0, 3] - model.Wy[1, 3]), rel=1e-4)


def test_the_largest_entries_of_an_image_are_not_clipped():
    result = satrnn.attribute(member("saturated"), 300)
    (image,) = result.figure().axes[1].images
    assert image.get_clim()[1] == pytest.approx(np.abs(result.per_neuron).max())


@pytest.mark.parametrize("seed", range(3))
def test_the_carriers_of_an_erasure_add_up_at_any_scale(seed):
    found = satrnn.attribute(random_model(24, scale=1000, seed=seed), 40, method="occlusion")
    assert_close(found.through_neuron.sum(1), found.alpha, 1e-5)


def test_a_list_that_was_cut_short_says_so(cli):
    assert "cut short" in cli("chains 42 --threshold 1e-30")
    assert "cut short" not in cli("chains 42 --threshold 1e-2")


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("train text -m m --hidden 16 --epochs 1 -o new", "hidden"),
        ("train text --patience 3 --epochs 1 -o new", "patience"),
        ("construct automaton --readout foo", "--readout"),
        ("construct hebbian --hidden 9", "--hidden"),
        ("attribute 42 --steps 9", "steps"),
        ("count pmi --order 3", "--order"),
        ("um --rounded", "--rounded"),
        ("redux --neurons 3", "neurons"),
        ("convert m m.pt --data text", "--data"),
        ("census --figure f.png", "--force"),
        ("boolean --figure f.png", "--force"),
    ],
)
def test_no_option_is_ignored_and_no_file_replaced_unasked(cli, line, named):
    satrnn.load().save("m")
    Path("text").write_bytes(b"some text")
    Path("f.png").write_bytes(b"mine")
    assert named in cli(line, status=2)
    assert Path("f.png").read_bytes() == b"mine"


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("command", ["bpc", "explain 42", "sample", "sweep --json"])
def test_output_to_a_full_disk_is_one_line(command):
    with open("/dev/full", "w") as full:
        line = [sys.executable, "-m", "satrnn", *command.split()]
        done = subprocess.run(line, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


def test_a_slice_without_a_step_and_bottomless_json_are_one_line(tmp_path):
    with pytest.raises(satrnn.SatrnnError, match="step that is not 0"):
        satrnn.bpc(random_model(), positions=slice(0, 10, 0))
    (tmp_path / "vocab.json").write_text("[" * 200_000)
    satrnn.load().save(tmp_path / "m.bin")
    with pytest.raises(satrnn.SatrnnError, match="vocab"):
        satrnn.load(tmp_path / "m.bin", vocab=tmp_path / "vocab.json")


def test_a_cluster_that_has_closed_is_one_line():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.Client(n_workers=1, **options) as client:
        executor = client.get_executor()
    with pytest.raises(satrnn.SatrnnError, match="executor failed"):
        satrnn.census(random_model(), executor=executor)


def test_calls_work_in_a_thread_that_outlives_the_main_one():
    code = """
import threading, satrnn
def late():
    threading.main_thread().join()
    model = satrnn.load()
    print(satrnn.sweep(model).alpha.shape, satrnn.analysis.offsets(model, depth=3).kl.shape)
threading.Thread(target=late).start()
"""
    assert python(code) == "(1023, 50) (3,)"


def test_a_summary_counts_a_repeated_position_once():
    model, twice = random_model(), [7, 30, 7, 7]
    assert sorted(satrnn.census(model, positions=twice).hardest) == [7, 30]
    assert sorted(satrnn.hardest(model, positions=twice)) == [7, 30]
    expected = reference.bits(model, model.data)[[7, 30]].mean()
    assert satrnn.bpc(model, positions=twice) == pytest.approx(expected, rel=1e-5)
    assert satrnn.run(model, positions=twice).bpc == pytest.approx(expected, rel=1e-5)


def test_the_export_of_a_zero_model_reads_back(tmp_path):
    model = member("zero")
    satrnn.um.from_model(model).write_sn(tmp_path)
    assert satrnn.um.read_sn(tmp_path).bpc(model.data) == pytest.approx(np.log2(6))


def test_the_shortest_text_prints_no_nan():
    assert "nan" not in str(satrnn.counting.pmi(b"ab"))


def test_all_foreign_bytes_are_named():
    with pytest.raises(satrnn.SatrnnError, match=r"'A'.*position 1.*'B', 'C'.*'L'"):
        satrnn.bpc(member("generalising"), b"aABCDEFGHIJKL")


def test_a_vocabulary_line_of_two_spaces_is_not_dropped(tmp_path):
    model = random_model(symbols=3)
    np.savez(tmp_path / "m.npz", Wxh=model.Wx, Whh=model.Wh, bh=model.bh, Why=model.Wy, by=model.by)
    (tmp_path / "vocab.txt").write_text("a\n  \nb\n")
    assert satrnn.load(tmp_path / "m.npz", vocab=tmp_path / "vocab.txt").vocab == b"a b"


def test_the_torch_extra_excludes_the_versions_that_can_run_a_files_code():
    (requirement,) = PROJECT["project"]["optional-dependencies"]["torch"]
    assert [*map(int, requirement.removeprefix("torch>=").split("."))] >= [2, 10]


def test_the_tests_of_a_wheel_can_be_collected_from_its_test_sources(tmp_path):
    for name in PROJECT["tool"]["cibuildwheel"]["test-sources"]:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / name)
    command = [sys.executable, "-m", "pytest", "-q", "--collect-only", "-m", "kernels"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
