"""Attribution in Captum, over all windows as one batch, and training in PyTorch."""

import torch
from captum.attr import InputXGradient
from torch.nn import functional


class Attributor:
    def __init__(self, model):
        self.columns = torch.tensor(model.Wx.T.copy())
        self.Wh, self.bh, self.Wy, self.by = map(
            torch.tensor, (model.Wh, model.bh, model.Wy, model.by)
        )
        self.method = InputXGradient(self._log_probabilities)

    def _log_probabilities(self, inputs, h, live):
        for drive in (inputs + live * self.bh).unbind(1):
            h = torch.addmm(drive, h, self.Wh.T).tanh()
        return functional.log_softmax(torch.addmm(self.by, h, self.Wy.T), 1)

    @torch.no_grad()
    def states(self, x):
        h = self.columns[x] + self.bh
        previous = torch.zeros_like(self.bh)
        for row in h:
            previous = row.addmv_(self.Wh, previous).tanh_()
        return h

    def attribute(self, h, x, positions, depth=50):
        """alpha[position, lag]. A window that starts before the text idles at h = 0 until it."""
        times = positions[:, None] + torch.arange(1 - depth, 1)
        live = (times >= 0)[:, :, None]
        inputs = (self.columns[x[times.clamp(0)]] * live).requires_grad_()
        start = h[(positions - depth).clamp(0)] * (positions >= depth)[:, None]
        parts = self.method.attribute(inputs, x[positions + 1], (start, live))
        return parts.detach().sum(2).flip(1)

    def sweep(self, x):
        return self.attribute(self.states(x), x, torch.arange(len(x) - 1))


class Trainer:
    """Looking the inputs up and stepping by hand is faster here than nn.RNN on one-hot rows."""

    def __init__(self, model):
        arrays = model.Wx.T, model.Wh, model.bh, model.Wy, model.by
        self.weights = [torch.tensor(array.copy(), requires_grad=True) for array in arrays]
        self.optimizer = torch.optim.SGD(self.weights, 0.01, fused=True)

    def epoch(self, x, window=50):
        columns, Wh, bh, Wy, by = self.weights
        h = torch.zeros_like(bh)
        for inputs, targets in zip(x[:-1].split(window), x[1:].split(window), strict=True):
            states = []
            for drive in (functional.embedding(inputs, columns) + bh).unbind():
                h = torch.addmv(drive, Wh, h).tanh()
                states.append(h)
            logits = functional.linear(torch.stack(states), Wy, by)
            self.optimizer.zero_grad()
            functional.cross_entropy(logits, targets, reduction="sum").backward()
            torch.nn.utils.clip_grad_norm_(self.weights, 5, foreach=True)
            self.optimizer.step()
            h = h.detach()
