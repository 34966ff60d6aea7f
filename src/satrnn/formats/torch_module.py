"""The class that `to_torch` returns. It is at module level, so that pickle can find it."""

from typing import Any

from satrnn._util.errors import optional
from satrnn.core._model import Model
from satrnn.formats.contents import DESCRIPTION, describe

torch = optional("torch", "torch")


class TorchModel(torch.nn.Module):  # type: ignore[misc, name-defined]
    """Maps symbol indices, of shape (time,) or (time, batch), to logits."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        with torch.random.fork_rng([]):  # the discarded initial weights must not advance the RNG
            self.rnn = torch.nn.RNN(len(model.vocab), model.hidden, nonlinearity=model.activation)
            self.head = torch.nn.Linear(model.hidden, len(model.by))
        self.register_buffer("h0", None if model.h0 is None else torch.tensor(model.h0))
        description = describe(model)
        name, content = (
            ("vocab", model.vocab) if description is None else (DESCRIPTION, description.encode())
        )
        self.register_buffer(name, torch.tensor(list(content), dtype=torch.uint8))
        weights = model.Wx, model.Wh, model.bh, 0 * model.bh, model.Wy, model.by
        with torch.no_grad():
            for parameter, values in zip(self.parameters(), weights, strict=True):
                parameter.copy_(torch.tensor(values))

    def forward(self, indices: Any) -> Any:
        inputs = torch.nn.functional.one_hot(indices, self.rnn.input_size)
        start = None if self.h0 is None else self.h0.repeat(1, *indices.shape[1:], 1)
        return self.head(self.rnn(inputs.to(self.head.weight.dtype), start)[0])
