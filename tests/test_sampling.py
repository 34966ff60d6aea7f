import json

import numpy as np
import pytest

import satrnn
from tests import reference
from tests.builders import char_rnn, planted_register, random_model


@pytest.mark.kernels
@pytest.mark.parametrize("temperature", [0.5, 1, 3])
def test_each_byte_is_drawn_from_the_models_prediction(temperature):
    model = random_model(100, 5)
    prompt = model.data[:7].tobytes()
    text = satrnn.sample(model, 5000, prompt=prompt, temperature=temperature, seed=3)
    weights = np.exp(
        reference.logits(model, reference.states(model, prompt + text)[1][6:-1]) / temperature
    )
    bars = np.random.default_rng(3).random((5000, 1)) * weights.sum(1, keepdims=True)
    expected = np.sum(weights.cumsum(1) <= bars, axis=1)
    assert np.mean(expected == reference.tokens(model, text)) > 0.999


def test_temperature_zero_takes_the_likeliest_byte(cli):
    assert satrnn.sample(planted_register(None), 7, prompt=b"dab", temperature=0) == b"dabdabd"
    expected = satrnn.load().data[4:24].tobytes().decode()
    assert cli("sample -n 20 --prompt '<obs' --temperature 0") == expected
    assert len(json.loads(cli("sample --json"))["text"]) == 200
    assert "prompt is empty" in cli("sample --prompt ''", status=2)


def test_edits_steer_as_they_do_in_a_rerun(cli):
    model = random_model(scale=3)
    prompt = model.data[:5].tobytes()
    cut = satrnn.Cut("Wh", 1, slice(None))
    edits = [satrnn.Flip([2, 4, 9, 4200], 3), satrnn.Set(None, 7, 0.5), satrnn.Flip(20, [7, 8])]
    model = model.replace(Wh=model.Wh / 4)
    drawn = satrnn.sample(model, 4300, prompt=prompt, temperature=0, edits=[*edits, cut])
    assert drawn != satrnn.sample(model, 4300, prompt=prompt, temperature=0)
    h = satrnn.intervene(model, [*edits, cut], prompt + drawn).h[4:]
    assert drawn == bytes(model.vocab[y] for y in (h @ model.Wy.T + model.by).argmax(1))
    with pytest.raises(satrnn.SatrnnError, match="out of range"):
        satrnn.sample(model, 5, edits=satrnn.Zero(99, 0))
    planted_register(b"abcd").save("m")
    assert cli("sample -m m -n 9 --temperature 0 --set all:10=9") == "c" * 9


def test_one_neuron_steers_a_saturated_model_into_capitals():
    model = char_rnn(500)
    prompt = model.data.tobytes()

    def capitals(value):
        edit = satrnn.Set(slice(500, None), 43, value)
        return sum(map(str.isupper, satrnn.sample(model, 1000, prompt=prompt, edits=edit).decode()))

    assert capitals(-1) > 5 * capitals(1)
