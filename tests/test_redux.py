import json

import numpy as np
import pytest

import satrnn
from satrnn.analysis.pruning import joined
from tests import reference
from tests.builders import planted_register, random_model


def is_subset(small, model):
    kept = joined(small) != 0
    unchanged = np.array_equal(joined(small)[kept], joined(model)[kept])
    return unchanged and np.array_equal(small.bh, model.bh) and np.array_equal(small.by, model.by)


def test_attribution_keeps_only_the_planted_circuit():
    model = planted_register(b"abc" * 30, gain=1.0)
    found = satrnn.redux(model, threshold=1e-9)
    # The last group feeds nothing, and 'd' never occurs.
    assert (found.n_weights, model.n_weights) == (12 + 8 + 4, 16 + 12 + 4)
    assert found.bpc == found.full_bpc < found.random_bpc
    assert found.input_patterns == 12


@pytest.mark.kernels
@pytest.mark.parametrize("method", ["attribution", "magnitude", "random", "mask"])
def test_a_budget_keeps_so_many_unchanged_weights(method, tmp_path):
    model = random_model(8, 5, length=30)
    found = satrnn.redux(model, method=method, budget=70)
    assert found.n_weights == 70 == np.count_nonzero(joined(found.model))
    assert is_subset(found.model, model)
    assert found.bpc == pytest.approx(reference.bits(found.model, model.data).mean(), rel=1e-5)
    assert found.curve_bpc[found.curve_n_weights == 70] == found.bpc
    found.write_sn(tmp_path)
    assert satrnn.um.read_sn(tmp_path).bpc(model.data) == pytest.approx(found.bpc, rel=1e-5)


def test_reference_values_on_the_checkpoint(paper):
    found = satrnn.redux(paper, threshold=1e-3, depth=51)
    assert (found.n_weights, found.bpc) == (
        pytest.approx(27_589, abs=5),
        pytest.approx(0.0784, abs=5e-4),
    )
    second = satrnn.redux(paper, method="readout")
    assert np.count_nonzero(second.model.Wy.any(0)) == 20
    assert (np.count_nonzero(second.model.Wh), second.bpc) == (5898, pytest.approx(4.5, abs=0.3))
    assert satrnn.redux(paper, method="magnitude", budget=14_000).bpc > 3


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.slow
def test_a_learned_mask_on_the_checkpoint(paper, seed):
    found = satrnn.redux(paper, method="mask", budget=14_000, seed=seed)
    assert not found.astray
    assert found.n_weights == 14_000
    assert is_subset(found.model, paper)
    assert max(found.bpc, reference.bits(found.model, paper.data).mean()) <= 0.13


@pytest.mark.slow
def test_a_refit_on_the_checkpoint(paper):
    found = satrnn.redux(paper, budget=2000, refit=True)
    assert found.n_weights <= 2000
    assert max(found.bpc, reference.bits(found.model, paper.data).mean()) <= 0.079
    assert "a different model" in str(found)


def test_skipgram_matches_beat_chance_where_they_should():
    words = np.random.default_rng(0).choice(list(b"abcd"), (60, 3)).astype(np.uint8)
    found = satrnn.redux(planted_register(np.tile(words, 4).ravel(), gain=1.0), threshold=0)
    assert (found.input_patterns, found.skipgram_matches) == (16, 16)
    assert found.skipgram_chance == pytest.approx(16 * 8 / 30)


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 1, "budget": 1},
        {"method": "mask"},
        {"method": "magnitude", "tolerance": 1, "budget": 1},
        {"method": "readout", "budget": 3},
        {"method": "random", "threshold": 1},
    ],
)
def test_a_size_must_fit_the_method(options):
    with pytest.raises(satrnn.SatrnnError, match="takes"):
        satrnn.redux(random_model(), **options)


def test_commands(cli):
    found = json.loads(cli("redux --method magnitude --budget 900 -o small --sn out --json"))
    assert satrnn.bpc(satrnn.load("small")) == found["bpc"]
    assert "--force" in cli("um --sn out", status=2)
    assert "rounded patterns cost" in cli("um --sn out --force --rounded")
    assert "recurrent" in cli("um --threshold 0.25")
    for name in ("ngram --sn counted", "skipgram", "pmi --offsets 2", "synergy --offsets 1,2,3"):
        assert "held out" in cli(f"count {name} --figure f.svg --force")
