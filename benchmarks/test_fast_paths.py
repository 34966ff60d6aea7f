"""Each fast path beside the same job with that path disabled. Each must gain at least 20%."""

import numpy as np
import pytest

import satrnn
from satrnn._kernels.batched_forward import BatchedForward
from satrnn.attribution import _sweep, gradient, short_cuts
from satrnn.construct import softmax
from satrnn.core import rerun, trajectory
from tests.builders import char_rnn, paper_model, shared


def build_batch_factory(option):
    def create_batch(*arguments):
        batch = BatchedForward(*arguments)
        setattr(batch, option, False)
        return batch

    return create_batch


class NumpyRegression:
    def __init__(self, X, targets):
        self.X, self.targets = X, targets

    def evaluate_loss(self, weights):
        logits, columns = weights @ self.X.T, np.arange(len(self.X))
        logits -= logits.max(0)
        loss = -logits[self.targets, columns].sum(dtype=np.float64)
        totals = np.exp(logits, out=logits).sum(0)
        logits /= totals
        logits[self.targets, columns] -= 1
        return loss + np.log(totals).sum(dtype=np.float64), logits @ self.X


def prepare_pruned_gradient():
    model = char_rnn()
    return lambda: satrnn.sweep(model).alpha, (_sweep, "skipping_pays", lambda *_: False)


def prepare_mixed_mode():
    model = satrnn.load(shared("tasks/dyck.safetensors"))
    return lambda: satrnn.sweep(model).alpha, (short_cuts, "_passes_every_gate", lambda _: False)


def prepare_sparse_float64():
    model = satrnn.load()
    return lambda: satrnn.sweep(model).alpha, (gradient, "_SPARSE", 0)


def prepare_early_exit():
    model = char_rnn(2000)
    patch = rerun, "BatchedForward", build_batch_factory("allows_early_exit")
    return lambda: satrnn.sweep(model, method="occlusion").alpha, patch


def prepare_blocked_recurrence():
    model = paper_model()
    data, rows = trajectory.trajectory(model, None).data, np.array([[0], [1024]])

    def run_one_row():
        with rerun.rerun(model, data, *rows, np.zeros((1, 128), np.float32)) as batch:
            return batch.compute_states(0)[1]

    patch = rerun, "BatchedForward", build_batch_factory("allows_blocking")
    return run_one_row, patch


def prepare_parallel_forward():
    """char-rnn with each neuron doubled, since the path starts at 288 neurons."""
    base = char_rnn()
    model = base.replace(
        Wx=np.tile(base.Wx, (2, 1)),
        Wh=np.tile(base.Wh / 2, (2, 2)),
        bh=np.tile(base.bh, 2),
        Wy=np.tile(base.Wy / 2, 2),
    )
    text = model.data.tobytes()
    return lambda: satrnn.run(model, text).h, (trajectory, "has_idle_thread", lambda: False)


def prepare_regression_kernel():
    model = paper_model()
    patch = softmax, "SoftmaxRegression", NumpyRegression
    return lambda: satrnn.bpc(satrnn.construct.fit_readout(model, l2=1e-3)), patch


JOBS = {
    "pruned gradient: sweep of char-rnn": prepare_pruned_gradient,
    "mixed mode: sweep of a bracket counter": prepare_mixed_mode,
    "sparse float64: sweep of the bundled model": prepare_sparse_float64,
    "early exit: occlusion of char-rnn": prepare_early_exit,
    "blocked recurrence: one rerun of the checkpoint": prepare_blocked_recurrence,
    "parallel forward: run of char-rnn, doubled": prepare_parallel_forward,
    "regression kernel: fit_readout on the checkpoint": prepare_regression_kernel,
}


@pytest.mark.parametrize("who", ["satrnn", "disabled"])
@pytest.mark.parametrize("job", JOBS)
def test_fast_path(race, monkeypatch, job, who):
    call, patch = JOBS[job]()
    expected = call()
    if who == "disabled":
        monkeypatch.setattr(*patch)
    actual = race(job, {who: call}, who, {"disabled": 1.2})
    assert np.abs(actual - expected).max() <= 1e-2 * np.abs(expected).max()
