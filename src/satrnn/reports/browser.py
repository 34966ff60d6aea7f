"""What a report's neuron browser reads."""

import base64
from typing import Any

import numpy as np

from satrnn._util.arrays import F64
from satrnn.attribution.question import Question
from satrnn.causal._explain import rules_around
from satrnn.core.constancy import constant_neurons
from satrnn.display.view import percent
from satrnn.display.views.rules import rule_words

_CONTEXTS = 8


def browser(question: Question, start: int, stop: int, importance: F64) -> dict[str, Any]:
    model, held = question.model, question.path.states(start, stop)
    z, h = (rows[start - held.origin : stop - held.origin] for rows in (held.z, held.h))
    constant = constant_neurons(model, question.path, range(start, stop))
    rules = rules_around(question, start, np.flatnonzero(~constant).tolist())
    ranked = start + np.argsort(z.T)  # by z, since h cannot tell saturated states apart
    reach = np.ones(model.hidden) if model.activation == "tanh" else h.max(0).clip(1e-30)

    def neuron(j: int) -> dict[str, Any]:
        rule = rules.get(j)
        return {
            "label": model.label(j),
            "rule": rule and rule_words(rule),
            "fit": rule
            and f"precision {percent(rule.precision, 0)}, recall {percent(rule.recall, 0)}",
            "importance": float(importance[j]),
            "isConstant": bool(constant[j]),
            "reach": float(reach[j]),
            "strongest": [ranked[j, ::-1][:_CONTEXTS].tolist(), ranked[j, :_CONTEXTS].tolist()],
        }

    return {
        "neurons": [neuron(j) for j in range(model.hidden)],
        "order": np.lexsort((-h.std(0), -importance)).tolist(),
        "lowest": -1 if model.activation == "tanh" else 0,
        "states": base64.b64encode(np.rint(127 * (h / reach).T).astype(np.int8).tobytes()).decode(),
    }
