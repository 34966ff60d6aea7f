"""Trains the bundled model on made-up logs. `make bundled` runs this, in a minute or two."""

import re
from pathlib import Path

import numpy as np

import satrnn
from satrnn.core._model import encoded_for
from satrnn.training.masks import full_masks
from satrnn.training.recipes import SHAPING
from satrnn.training.session import Session
from satrnn.training.shaping import Shaping
from satrnn.training.untrained import untrained_model
from tools.night_logs import logs

FOLDER = Path(__file__).parent.parent / "src" / "satrnn" / "bundled"
STEPS, RATE, FAN_IN, SEED = 30_000, 0.004, 3, 0
# A penalty on the weights keeps each memory in a neuron of its own, and so the circuits small.
L1 = 5e-5
# A closing tag is a sliver of the loss, so of the other bytes only a share is scored.
SCORED = 0.2


def examples() -> satrnn.Sequences:
    random, inputs, targets = np.random.default_rng(0), [], []
    for log in logs(1200, seed=0):
        scored = random.random(len(log)) < SCORED
        for tag in re.finditer(rb"</\w+>", log):
            scored[tag.start() + 1 : tag.end() - 1] = True
        symbols = np.array(list(log))
        inputs.append(symbols[:-1])
        targets.append(np.where(scored[:-1], symbols[1:], -1))
    return satrnn.Sequences.from_indices(inputs, targets)


def trained() -> satrnn.Model:
    every = [bytes([byte]) for byte in range(256)]
    model = untrained_model([examples()], every, every, None, SHAPING, 128, "tanh", SEED)
    shaping = Shaping(FAN_IN, False, full_masks({}, model))
    session = Session(
        shaping.beginning(model, untrained=True),
        encoded_for(model, None),
        window=200,
        streams=12,
        adam=True,
        clip=5.0,
        seed=SEED,
    )
    session.penalise_weights(L1)
    for step in range(STEPS):
        shaping.prepare(session, step / STEPS)
        session.step(RATE * SHAPING.schedule(step, 0, STEPS))
    model = shaping.finished(session.model())
    # The penalty leaves an unused weight jittering around zero.
    kept = {
        name: np.where(np.abs(w := getattr(model, name)) > 0.002, w, 0)
        for name in ("Wx", "Wh", "Wy")
    }
    return model.replace(**kept, data=FOLDER / "text.xml", labels=None)


if __name__ == "__main__":
    trained().save(FOLDER / "model.safetensors")
