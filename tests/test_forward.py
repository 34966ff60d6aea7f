import json

import numpy as np
import pytest
from hypothesis import given

import satrnn
from satrnn.core import trajectory
from tests import reference
from tests.builders import assert_close, char_rnn, models, random_model

pytestmark = pytest.mark.kernels


@given(models)
def test_states_and_bits_match_float64(model):
    run = satrnn.run(model)
    z, h = reference.states(model, model.data)
    assert_close(run.z, z, 1e-5)
    assert_close(run.h, h, 1e-5)
    assert_close(run.gate, reference.gates(z), 1e-5)
    assert_close(run.bits, reference.bits(model, model.data), 1e-5)
    assert satrnn.bpc(model) == pytest.approx(run.bpc, rel=1e-14)


def test_tanh_is_within_three_ulps():
    random = np.random.default_rng(0)
    Wx = (
        random.normal(size=(256, 256)) * np.logspace(-30, 2, 256) ** np.linspace(0, 1, 256)[:, None]
    )
    zeros = np.zeros((256, 256))
    run = satrnn.run(satrnn.Model(Wx, zeros, zeros[0], zeros, zeros[0]), bytes(range(256)))
    exact = np.tanh(run.z.astype(np.float64))
    assert (np.abs(run.h - exact) / np.spacing(np.abs(exact, dtype=np.float32))).max() < 3
    assert np.abs(run.h).max() == 1


def test_the_authors_checkpoint(paper):
    assert satrnn.bpc(paper) == pytest.approx(0.0792015, abs=1e-6)


def test_a_saturated_checkpoint_with_an_unsorted_vocabulary():
    assert satrnn.bpc(char_rnn()) == pytest.approx(2.65635, abs=1e-5)


def test_tiny_costs_keep_their_digits():
    model = satrnn.Model([[0, 0]], [[0]], [0], [[0], [0]], [60, 0], b"aaa", b"ab")
    assert satrnn.bpc(model) == pytest.approx(np.exp(-60) / np.log(2), rel=1e-6, abs=0)


@pytest.mark.parametrize("hidden", [20, 100, 128])
def test_restarts_repeat_the_same_bits_on_a_chaotic_model(monkeypatch, hidden):
    model = random_model(hidden, length=3000, gain=4)
    whole = satrnn.run(model, model.data.tobytes())
    monkeypatch.setattr(trajectory, "_WINDOW_FLOATS", 1)
    monkeypatch.setattr(trajectory, "_WHOLE_TEXT_FLOATS", 1)
    for t in [2900, 5, 1500, 1501, 1499, 256, 255, 2998, 0, 777]:
        assert np.array_equal(satrnn.run(model, positions=[t]).h[0], whole.h[t])
    assert satrnn.bpc(model) == pytest.approx(whole.bpc, rel=1e-14)


def test_the_own_text_is_run_once_and_only_as_far_as_needed():
    model = random_model(length=500)
    satrnn.attribute(model, 40)
    window = trajectory.trajectory(model, None).states(0, 1)
    assert window.state_count == 41
    satrnn.attribute(model, 90)
    assert window.state_count == 91


def test_positions_restrict_a_run():
    model = random_model()
    whole, chosen = satrnn.run(model), [30, 2, 30, 58]
    part = satrnn.run(model, positions=chosen)
    assert np.array_equal(part.z, whole.z[chosen])
    assert np.array_equal(part.bits, whole.bits[chosen])
    assert satrnn.bpc(model, positions=chosen) == pytest.approx(whole.bits[[2, 30, 58]].mean())
    assert np.array_equal(satrnn.run(model, positions=[59, 4]).bits, whole.bits[[4]])
    assert satrnn.bpc(model, positions=np.ones(60, bool)) == pytest.approx(whole.bpc)
    mask = np.arange(59) % 3 == 0
    assert satrnn.bpc(model, positions=mask) == pytest.approx(whole.bits[mask].mean())
    assert satrnn.bpc(model, positions=slice(9, None)) == pytest.approx(whole.bits[9:].mean())


def test_results_cannot_corrupt_the_cache_or_be_changed_from_outside():
    model = random_model()
    with pytest.raises(ValueError, match="read-only"):
        satrnn.run(model).h[0] = 0
    text = model.data.copy()
    run = satrnn.run(model, text)
    text[:] = text[0]
    assert run.bpc == satrnn.run(model).bpc
    assert json.loads(json.dumps(run.to_dict()))["bpc"] == run.bpc


def test_short_texts():
    model = random_model()
    one = model.vocab[:1]
    assert satrnn.run(model, one).h.shape == (1, 12)
    assert satrnn.run(model, one).bits.shape == (0,)
    assert satrnn.bpc(model, one * 2) == pytest.approx(reference.bits(model, one * 2)[0], rel=1e-5)
    for call in (lambda: satrnn.bpc(model, one), lambda: satrnn.run(model, one).bpc):
        with pytest.raises(satrnn.SatrnnError, match="at least 2"):
            call()
    with pytest.raises(satrnn.SatrnnError, match="empty"):
        satrnn.run(model, b"")
