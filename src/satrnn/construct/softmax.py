"""Softmax regression on fixed features: gradient descent, and Newton's method."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satrnn._kernels.softmax_regression import SoftmaxRegression
from satrnn._util.arrays import F32, F64, Bytes, Codes
from satrnn._util.progress import silently
from satrnn._util.threads import for_each

_MEMORY = 20
_PATIENCE, _SETTLED = 5, 2e-5  # stop when so many steps have gained less than this share


class Linear(NamedTuple):
    """One layer of a readout: ``logits = W @ features + b``.

    Attributes
    ----------
    W : ndarray of shape (outputs, features)
        The weights.
    b : ndarray of shape (outputs,)
        The biases.
    """

    W: F64
    b: F64

    def bits(self, features: F32, targets: Codes | Bytes) -> F64:
        """Score some targets under the softmax of this layer.

        Parameters
        ----------
        features : ndarray of shape (n, features)
            The layer's input for each prediction.
        targets : ndarray of shape (n,)
            The index of each one's target.

        Returns
        -------
        ndarray of shape (n,)
            The costs, in bits.
        """
        logits = self.W.astype(np.float32) @ features.T + self.b.astype(np.float32)[:, None]
        return to_probabilities(logits, targets) / np.log(2)


class Schedule(NamedTuple):
    """A number of full-batch gradient steps, and their learning rates.

    Parameters
    ----------
    steps : int
        How many steps to take.
    rate : float
        The learning rate at the start.
    factor : float, default=1.0
        What the rate is multiplied by at each drop.
    drops : tuple of int, default=()
        The steps, counting from 0, after which the rate drops.

    See Also
    --------
    fit_readout : Follows one with ``readout="descent"``.
    write_back : Follows one too.

    Examples
    --------
    >>> satrnn.construct.Schedule(5, 0.4, factor=0.5, drops=(1, 3)).rates()
    [0.4, 0.4, 0.2, 0.2, 0.1]
    """

    steps: int
    rate: float
    factor: float = 1.0
    drops: tuple[int, ...] = ()

    def rates(self) -> list[float]:
        """List the learning rates.

        Returns
        -------
        list of float
            One for each step.
        """
        return [
            self.rate * self.factor ** sum(d < s for d in self.drops) for s in range(self.steps)
        ]


def to_probabilities(logits: F32, targets: NDArray[np.integer]) -> F64:
    """Overwrite logits[class, row] with the softmax, and return the targets' costs in nats.

    Classes come first so that every reduction runs along long rows.
    """
    logits -= logits.max(0)
    own = logits[targets, np.arange(len(targets))]
    # Clipping keeps subnormal probabilities out of the products that follow.
    np.exp(np.maximum(logits, -50, out=logits), out=logits)
    totals = logits.sum(0)
    logits *= 1 / totals
    return np.log(totals, dtype=np.float64) - own


def prior(symbols: Codes | Bytes, size: int = 256) -> F64:
    return np.log((np.bincount(symbols, minlength=size) + 0.5) / (len(symbols) + size / 2))


class Problem:
    """Mean cross-entropy as a function of theta[class, feature], a change to `start`.

    The last feature is the constant 1. Symbols that are never a target and start out alike stay
    alike, so they form one class that counts `copies` times. The features are rotated onto their
    principal axes: that changes no step and no penalty, and makes diagonal scaling effective.
    """

    def __init__(self, features: F32, targets: Codes | Bytes, start: Linear) -> None:
        rows, size = features.shape

        self._start = start
        absent = np.bincount(targets, minlength=len(start.b)) == 0
        first = absent.argmax()
        alike = absent & (start.b == start.b[first]) & np.all(start.W[first] == start.W, axis=1)
        firsts, self._slot, copies = np.unique(
            np.where(alike, first, np.arange(len(absent))), return_inverse=True, return_counts=True
        )
        self.copies = copies[:, None].astype(np.float32)
        self._targets = self._slot[targets]
        X = np.ones((rows, size + 1), np.float32)
        X[:, :size] = features
        squares, self._axes = np.linalg.eigh(X.T @ X)
        self.X, self.spreads = X @ self._axes, squares.clip(0) / rows
        step = max(512, -(-rows // 64))
        self._parts = [
            SoftmaxRegression(self.X[i : i + step], self._targets[i : i + step])
            for i in range(0, rows, step)
        ]
        origin = np.column_stack([start.W[firsts], start.b[firsts] + np.log(copies)]) @ self._axes
        self._origin = origin.astype(np.float32)

    def zeros(self) -> F32:
        return np.zeros(self._origin.shape, np.float32)

    def probabilities(self, theta: F32, rows: slice = slice(None)) -> F32:
        """P[class, row]."""
        P: F32 = np.matmul(self._origin + theta, self.X[rows].T, dtype=np.float32)
        to_probabilities(P, self._targets[rows])
        return P

    def evaluate(self, theta: F32, l2: float = 0.0) -> tuple[float, F32]:
        """The loss + l2 |theta|^2 / 2 over all symbols, and its gradient."""
        weights, found = self._origin + theta, {}

        def work(index: int) -> None:
            found[index] = self._parts[index].evaluate_loss(weights)

        for_each(work, range(len(self._parts)), len(self._parts))
        losses, gradients = zip(*(found[index] for index in sorted(found)), strict=True)
        pull = np.float32(l2) * self.copies * theta
        gradient = sum(gradients) / np.float32(len(self.X)) + pull
        return sum(losses) / len(self.X) + float(np.vdot(pull, theta)) / 2, gradient

    def linear(self, theta: F32) -> Linear:
        change = (theta @ self._axes.T)[self._slot]
        return Linear(self._start.W + change[:, :-1], self._start.b + change[:, -1])


def descend(problem: Problem, schedule: Schedule, advance: Callable[[], object]) -> F32:
    theta = problem.zeros()
    for rate in schedule.rates():
        theta -= rate * problem.evaluate(theta)[1] / problem.copies
        advance()
    return theta


def _backtrack(
    problem: Problem, l2: float, theta: F32, value: float, gradient: F32, step: F32
) -> tuple[F32, float, F32] | None:
    """(step, value, gradient) for the longest halving that gains; None if f32 resolves no gain."""
    for _ in range(20):
        trial, slope = problem.evaluate(theta + step, l2)
        if trial < value + 1e-3 * min(float(np.vdot(step, gradient)), 0):
            return step, trial, slope
        step = step / np.float32(2)
    return None


def newton(problem: Problem, l2: float, steps: int, advance: Callable[[], object]) -> F32:
    """Steps on the true Hessian, each solved by conjugate gradients."""
    from scipy.sparse.linalg import LinearOperator, cg

    theta, X, penalty = problem.zeros(), problem.X, np.float32(l2) * problem.copies
    value, gradient = problem.evaluate(theta, l2)
    for _ in range(steps):
        P = problem.probabilities(theta)

        def curvature(flat: F32, P: F32 = P) -> F32:
            direction = flat.reshape(len(P), -1)
            change = direction @ X.T
            change -= np.einsum("kt,kt->t", change, P)
            change *= P
            return (change @ X / np.float32(len(X)) + penalty * direction).ravel()

        hessian = LinearOperator((theta.size, theta.size), curvature, dtype=np.float32)
        step = cg(hessian, -gradient.ravel(), rtol=0.3, maxiter=100)[0].reshape(theta.shape)
        if not (taken := _backtrack(problem, l2, theta, value, gradient, step)):
            break
        step, value, gradient = taken
        theta += step
        advance()
    return theta


def solve(
    problem: Problem, l2: float, start: F32 | None = None, advance: Callable[[], object] = silently
) -> F32:
    """The minimum of the penalised loss, by L-BFGS in its compact form.

    scipy.optimize's L-BFGS-B spends as long on its own bookkeeping as this loss takes.
    """
    from scipy.linalg.blas import dtrsv

    theta = problem.zeros() if start is None else start.copy()
    metric = _metric(problem, l2, theta).ravel()
    value, gradient = problem.evaluate(theta, l2)
    # The recent steps and the changes in gradient that they made, oldest first by `order`.
    S, Y = np.zeros((2, _MEMORY, theta.size), np.float32)
    SY, YY = np.zeros((2, _MEMORY, _MEMORY))
    order: list[int] = []
    values = [value]
    while len(values) < _PATIENCE or values[-_PATIENCE] - value > _SETTLED * value:
        g = gradient.ravel()
        step = metric * g
        if order:
            pairs, newest = np.ix_(order, order), order[-1]
            R, gamma = SY[pairs], SY[newest, newest] / YY[newest, newest]
            a, b = np.zeros((2, _MEMORY), np.float32)
            a[order] = first = dtrsv(R, (S @ g)[order])
            bent = np.diag(R) * first + gamma * (YY[pairs] @ first - (Y @ step)[order])
            b[order] = dtrsv(R, bent, trans=1)
            step = np.float32(gamma) * (step - metric * (a @ Y)) + b @ S
        else:
            step *= min(1, value / 2 / (float(step @ g) or 1))
        if not (
            taken := _backtrack(problem, l2, theta, value, gradient, -step.reshape(theta.shape))
        ):
            break
        step, value, slope = taken
        change = (slope - gradient).ravel()
        if step.ravel() @ change > 0:
            order.append(slot := order.pop(0) if len(order) == _MEMORY else len(order))
            S[slot], Y[slot] = step.ravel(), change
            SY[:, slot] = S @ change
            YY[slot] = YY[:, slot] = Y @ (metric * change)
        theta += step
        gradient = slope
        values.append(value)
        advance()
    return theta


def _metric(problem: Problem, l2: float, theta: F32) -> F32:
    """A diagonal guess at the inverse Hessian.

    With fewer rows than unknowns, most directions feel only the penalty, and scaling would spread
    them out. So it counts for more as the rows outnumber the unknowns.
    """
    P = problem.probabilities(theta, slice(None, None, -(-len(problem.X) // 4096)))
    curvature = (P - P * P).mean(1, keepdims=True) / problem.copies * problem.spreads + l2
    trust = min(max(len(problem.X) / theta.size / 2, 0.15), 1)
    return (curvature**-trust / problem.copies).astype(np.float32)
