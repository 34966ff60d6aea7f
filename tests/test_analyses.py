"""Each analysis on a model whose answer is known, and on the authors' checkpoint."""

import json
from pathlib import Path

import numpy as np
import pytest

import satrnn
from satrnn import analysis
from tests import reference
from tests.builders import assert_close, planted_register, random_model

approx = pytest.approx
RANDOM_TEXT = np.random.default_rng(0).choice(list(b"abcd"), 600).astype(np.uint8).tobytes()


@pytest.fixture(scope="module")
def register():
    """It predicts the byte at lag 2, on a text where that is mostly right."""
    text = b"".join(RANDOM_TEXT[i : i + 3] * 7 for i in range(0, 90, 3))
    return planted_register(text, gain=2.0)


@pytest.mark.kernels
@pytest.mark.parametrize("hidden", [5, 33])
def test_sparsity_matches_brute_force(hidden):
    model, levels = random_model(hidden, length=30, gain=1.5), [1e-3, 0.05]
    Wx, Wh, _, Wy, _ = reference.weights(model)
    z, h = reference.states(model, model.data)
    x, earlier = reference.tokens(model, model.data), np.vstack([0 * h[:1], h])
    found, peaks = analysis.sparsity(model, depth=8, thresholds=levels), [0, 0, 0]
    for t in range(29):
        p = np.exp(reference.log_probabilities(model, h[t]))
        scores = [0 * Wx, 0 * Wh, np.abs(((np.arange(9) == x[t + 1]) - p)[:, None] * Wy * h[t])]
        for lag, g in enumerate(reference.gradients(model, model.data, t, 8)):
            delta, b = g * reference.gates(z[t - lag]), x[t - lag]
            scores[0][:, b] = np.maximum(scores[0][:, b], np.abs(Wx[:, b] * delta))
            scores[1] = np.maximum(scores[1], np.abs(delta[:, None] * Wh * earlier[t - lag]))
        peaks = list(map(np.maximum, peaks, scores, strict=True))
        for counts, doubt in [(found.active, 1), (found.relative, 1 - p[x[t + 1]])]:
            expected = [[np.sum(s > level * doubt) for level in levels] for s in scores]
            assert np.abs(counts[t] - expected).max() <= 1
    for ours, expected in zip(found.peaks.values(), peaks, strict=True):
        assert_close(ours, expected, 1e-4)


def test_sparsity_of_a_register(register):
    found = analysis.sparsity(register, thresholds=[1e-30])
    assert found.active.max(0).ravel().tolist() == [4, 8, 4]


def test_sparsity_of_the_checkpoint(paper):
    found = analysis.sparsity(paper, depth=51, thresholds=[1e-3, 1e-2, 0.1])
    assert found.active.sum(1).mean(0) == approx([3751.1, 937.5, 116.9], rel=1e-3)
    # The reference means take Wh over one lag fewer than Wx.
    shorter = analysis.sparsity(paper, depth=50, thresholds=[1e-3, 1e-2, 0.1]).active[:, 1]
    totals = found.active[:, 0] + shorter + found.active[:, 2]
    assert totals.mean(0) == approx([3732.2, 931.1, 116.0], rel=1e-3)
    assert np.median(totals, axis=0) == approx([1221, 5, 0], rel=5e-3)
    assert found.ever_active.sum(0)[:2] == approx([27_589, 23_025], abs=5)


def test_offsets_of_a_register(register):
    found = analysis.offsets(register, depth=8)
    for profile in (found.gradient_mean, found.gradient_median, found.effect_mean, found.kl):
        assert np.flatnonzero(profile).tolist() == [2]
    assert found.dominant_lag.tolist() == np.repeat(range(4), 4).tolist()
    assert (found.greedy[0], found.effect_share) == (3, 1)


def test_offsets_of_the_checkpoint(paper):
    found = analysis.offsets(paper)
    assert (found.gradient_share, found.flat_share) == approx((0.111, 0.16), abs=5e-4)
    changes = analysis.offsets(paper, depth=31, positions=slice(30, None)).sign_changes
    # The reference swaps in an untrained byte, which is nearly an erasure.
    assert changes[[0, 1, 8, 14, 20, 30]] == approx(
        [3.53, 6.26, 13.71, 15.75, 16.08, 16.37], rel=0.01
    )


def test_neurons_of_a_register(register):
    found = analysis.neurons(register, depth=4)
    assert set(found.ranking[:4]) == {8, 9, 10, 11}
    assert np.flatnonzero(np.abs(found.dynamics_knockout - found.bpc) > 1e-9).tolist() == [
        *range(12)
    ]
    assert found.keep_top[[0, found.k.tolist().index(5)]] == approx([2, found.bpc])
    assert found.effective_neurons[:3] == approx(4, abs=0.3)


@pytest.mark.kernels
def test_knockouts_match_interventions():
    model, chosen = random_model(100, length=400), [398, 7, 300]
    found = analysis.neurons(model, positions=chosen)
    for j in (0, 49, 50, 99):
        held = satrnn.intervene(model, satrnn.Zero(None, j), positions=chosen)
        assert found.dynamics_knockout[j] == approx(held.bpc)
        deaf = model.replace(Wy=model.Wy * (np.arange(100) != j))
        assert found.bpc + found.readout_knockout[j] == approx(satrnn.bpc(deaf, positions=chosen))


def test_neurons_of_the_checkpoint(paper):
    found = analysis.neurons(paper)
    assert found.ranking[:10].tolist() == [8, 56, 68, 99, 15, 52, 76, 90, 73, 50]
    assert found.readout_knockout[[8, 56, 68]] == approx([0.0348, 0.0250, 0.0245], abs=1e-4)
    at = np.searchsorted(found.k, [0, 1, 15, 20, 30, 120])
    assert found.keep_top[at] == approx([6.6586, 5.9279, 1.8862, 1.4117, 0.7072, 0.0787], abs=2e-4)
    assert found.keep_top_mean[at[[0, 1, 3]]] == approx([6.1605, 5.6825, 1.4996], abs=2e-4)
    assert found.gap_closed[at[1:4]] == approx([0.111, 0.725, 0.797], abs=1e-3)


def test_saturation_of_a_square_wave():
    text = b"aaabbb" * 2000 + b"a"
    model = satrnn.Model(
        [[9, -9], [-9, 9], [0.1, 0.2]],
        np.zeros((3, 3)),
        [0] * 3,
        np.zeros((2, 3)),
        [0, 0],
        text,
        b"ab",
    )
    found = analysis.saturation(model)
    assert found.flips.tolist() == [3999, 3999, 0]
    assert (found.mean_dwell, found.dwells[3], found.settled[2]) == (3, 2 * 3998, 12_000)
    assert (found.pairs[0].tolist(), found.jaccard[0]) == ([0, 1], 1)
    assert (found.independent_jaccard[0], found.saturated) == approx((0.2, 2 / 3), abs=1e-3)
    assert analysis.saturation(model, positions=[3, 4, 5, 6, 9]).dwells.sum() == 2


def test_saturation_of_the_checkpoint(paper):
    found = analysis.saturation(paper)
    assert [*found.gates_below[:3], found.saturated] == approx(
        [0.0394, 0.0981, 0.2421, 0.052], abs=2e-4
    )
    assert (found.mean_gate.mean(), found.mean_dwell) == approx((0.475, 2.448), abs=1e-3)
    assert [found.flips.min(), found.flips.max(), found.dwells[1]] == approx(
        [133, 667, 25_672], abs=8
    )
    assert (found.pairs[:2].tolist(), found.pairs_above_half) == ([[9, 37], [3, 36]], 17)
    assert found.jaccard[:2] == approx([0.667, 0.650], abs=2e-3)


def test_the_factor_map_of_a_register():
    found = analysis.factor_map(planted_register(RANDOM_TEXT), lags=[0, 1, 2, 3, 7])
    for fit in (found.in_sample, found.left_out):
        assert all(j // 4 in pair for j, pair in enumerate(fit.pairs))
        assert fit.r2 == approx(1, abs=1e-4)
        assert fit.bpc == approx(found.network_bpc, abs=1e-3)
    assert found.shuffled_states_r2 < 0.06
    # Two steps back the gradient is where the byte enters, not in the group that later holds it.
    assert found.share_at_own_lag[2] == 0


def test_the_factor_map_of_the_checkpoint(paper):
    found = analysis.factor_map(paper, positions=slice(27, None))
    assert (found.in_sample.r2.mean(), found.in_sample.bpc) == approx((0.849, 0.3827), abs=0.01)
    assert (found.left_out.r2.mean(), found.left_out.bpc) == approx((0.609, 1.770), abs=0.01)
    unshifted = analysis.factor_map(paper, lags=[1, 8, 20, 3, 27, 2, 12, 7])
    assert (unshifted.in_sample.r2.mean(), unshifted.in_sample.bpc) == approx(
        (0.837, 0.6771), abs=0.01
    )
    assert [cost for cost, _ in unshifted.features.values()][:3] == approx(
        [0.8527, 0.4990, 0.4298], abs=0.01
    )
    assert unshifted.shuffled_states_r2 == approx(0.45, abs=0.02)
    assert unshifted.share_at_own_lag[[0, 3, 4]] == approx([0.739, 0.502, 0.267], abs=0.02)


def test_the_backbone_of_a_register(register):
    found = analysis.backbone(register)
    assert np.argwhere(found.chain_edges).tolist() == [[j + 4, j] for j in range(8)]
    assert np.array_equal(found.tree_edges > 0, found.chain_edges > 0)
    assert (found.tree_share, found.source_share, found.opposed_share) == approx((1, 1, 0))


def test_the_backbone_of_the_checkpoint(paper):
    found = analysis.backbone(paper)
    assert found.first_neuron[[8, 52, 68]] == approx([186, 151, 111], abs=1)
    shares = found.tree_share, found.source_share, found.opposed_share, found.tree_bpc
    assert shares == approx((0.656, 0.159, 0.31, 1.757), abs=4e-3)
    tree = satrnn.explain(paper, 42).tree
    assert [branch.neuron for branch in tree] == [61, 56, 53, 124, 52]
    assert [branch.bits for branch in tree] == approx([0.033, 0.016, 0.015, 0.009, 0.007], abs=5e-4)


def test_the_alignment_of_a_register():
    found = analysis.alignment(planted_register(b"aab" * 100), depth=3)
    # Offset 3 always has a high PMI; at offsets 1 and 2 the pair (a, a) has a negative one.
    assert (found.aligned, found.base_rate) == approx((1, 7 / 9), abs=0.01)
    assert np.isnan(found.by_offset[:2]).all()
    assert found.aligned == approx(found.by_offset[2])


def test_the_alignment_of_the_checkpoint(paper):
    found = analysis.alignment(paper)
    shares = found.aligned, found.base_rate, found.left_out, found.left_out_base_rate
    assert (*shares, found.correlation) == approx((0.740, 0.773, 0.485, 0.568, 0.02), abs=2e-3)


@pytest.mark.parametrize("name", analysis.ANALYSES)
def test_every_analysis_has_a_command_and_a_figure(cli, name):
    found = json.loads(cli(f"analyse {name} --positions 30:120 --json --figure f.png"))
    assert found == analysis.ANALYSES[name](satrnn.load(), positions=range(30, 120)).to_dict()
    assert Path("f.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", analysis.ANALYSES)
@pytest.mark.parametrize(
    "model",
    [
        random_model(scale=1000),
        random_model(scale=0),
        random_model(1, length=5),
        random_model(length=2),
        random_model(3, 1),
    ],
)
def test_degenerate_models_and_texts(name, model):
    if name == "factor-map" and len(model.data) == 2:
        with pytest.raises(satrnn.SatrnnError, match="needs two lags"):
            analysis.factor_map(model)
        return
    found = analysis.ANALYSES[name](model)
    assert "nan" not in str(found).replace("dominant", "")
    assert json.dumps(found.to_dict(), allow_nan=False)
