"""Writing weights down."""

import functools
import timeit

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import satrnn
from satrnn import construct
from satrnn.construct._shift_register import register_dynamics
from satrnn.construct.softmax import prior
from tests.builders import shared


def penalised_loss(logits, targets, l2, *weights):
    losses = np.logaddexp.reduce(logits, 1) - logits[np.arange(len(logits)), targets]
    return losses.mean() + l2 / 2 * sum(np.sum(np.square(w, dtype=float)) for w in weights)


@pytest.mark.parametrize("who", ["satrnn", "scikit-learn"])
@pytest.mark.parametrize("l2", [1e-2, 1e-4])
def test_solved_readout(race, paper, l2, who):
    """scikit-learn has no prior and fits only the bytes that occur, which is an easier problem.

    It gets its fastest solver, and the loosest tolerance that comes as near its own optimum as
    satrnn must come to its.
    """
    dynamics, text = register_dynamics(paper.data), paper.data
    h = satrnn.run(dynamics).h[:-1]
    X, classes = (
        np.column_stack([h, np.ones(len(h), np.float32)]),
        np.unique(text[1:], return_inverse=True)[1],
    )

    def fit(solver, tol):
        peer = LogisticRegression(
            alpha=l2 * len(X), fit_intercept=False, solver=solver, tol=tol, max_iter=5000
        )
        return peer.fit(X, classes).coef_

    def their_loss(W):
        return penalised_loss(X.astype(float) @ W.T, classes, l2, W)

    contenders = {"satrnn": lambda: construct.fit_readout(dynamics, text.tobytes(), l2=l2)}
    if who == "scikit-learn":
        best, candidates = their_loss(fit("newton-cg", 1e-7)), []
        for solver in ("lbfgs", "newton-cg"):
            tolerances = (
                tol
                for tol in np.logspace(-2, -7, 11)
                if their_loss(fit(solver, tol)) < 1.0001 * best
            )
            candidates.append(functools.partial(fit, solver, next(tolerances, 1e-7)))
        contenders[who] = min(
            candidates, key=lambda call: min(timeit.repeat(call, number=1, repeat=2))
        )
    fitted = race(f"solved readout, l2 = {l2:g}", contenders, who, {"scikit-learn": 2})
    if who == "satrnn":
        theta = np.column_stack([fitted.Wy, fitted.by - prior(text)]).astype(float)

        def objective(flat):
            logits = X @ flat.reshape(theta.shape).T + prior(text)
            errors = softmax(logits, 1) - np.eye(256)[text[1:]]
            gradient = (errors.T @ X / len(X)).ravel() + l2 * flat
            return penalised_loss(logits, text[1:], l2, flat), gradient

        optimum = minimize(objective, theta.ravel(), jac=True, method="L-BFGS-B", tol=1e-9).fun
        assert objective(theta.ravel())[0] < 1.0001 * optimum


@pytest.mark.parametrize("who", ["satrnn", "a training epoch"])
def test_context_automaton(race, who):
    text = shared("enwik_880k.txt").read_bytes()
    contenders = {
        "satrnn": lambda: construct.context_automaton(text, hidden=512),
        "a training epoch": lambda: satrnn.train(text, epochs=1),
    }
    race("512-unit context automaton, 880 KB", contenders, who, {"a training epoch": 1})
