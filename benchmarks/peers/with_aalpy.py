"""AALpy's KV learner and its random W-method, on a network that is stepped in NumPy."""

import random

import numpy as np
from aalpy import SUL, MealyMachine, RandomWMethodEqOracle, run_KV

# For each state. Short walks recover the most true machines, and long ones find the most faults.
WALKS, TO_LEARN, TO_REFUTE = 100, 5, 200
ROUNDS = 25  # a faulty network has no end of counterexamples


class Network(SUL):
    def __init__(self, model):
        super().__init__()
        self.model, self.drives = model, model.Wx.T + model.bh
        self.alphabet = list(range(len(model.vocab)))

    def pre(self):
        self.h = np.zeros(self.model.hidden, np.float32)

    def post(self):
        pass

    def step(self, symbol):
        z = self.drives[symbol] + self.model.Wh @ self.h
        self.h = np.tanh(z) if self.model.activation == "tanh" else z.clip(0)
        return int((self.model.Wy @ self.h + self.model.by).argmax())

    def oracle(self, length):
        random.seed(0)
        return RandomWMethodEqOracle(self.alphabet, self, WALKS, length)


def learn(model):
    """The machine's transitions and outputs."""
    network = Network(model)
    options = {"max_learning_rounds": ROUNDS, "print_level": 0}
    learnt = run_KV(network.alphabet, network, network.oracle(TO_LEARN), "mealy", **options)
    states = sorted(learnt.states, key=lambda state: state is not learnt.initial_state)
    transitions = [[states.index(s.transitions[x]) for x in network.alphabet] for s in states]
    return np.array(transitions), np.array(
        [[s.output_fun[x] for x in network.alphabet] for s in states]
    )


def finds_a_fault(model, truth):
    setup = {
        f"s{state}": {
            x: (int(truth.outputs[state, x]), f"s{target}") for x, target in enumerate(row)
        }
        for state, row in enumerate(truth.transitions)
    }
    return (
        Network(model).oracle(TO_REFUTE).find_cex(MealyMachine.from_state_setup(setup)) is not None
    )
