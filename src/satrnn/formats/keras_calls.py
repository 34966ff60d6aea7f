"""Validates how a functional Keras model calls its layers."""

from typing import Any, NamedTuple

import numpy as np

from satrnn.formats.contents import Tensor, unsupported

_RANDOMNESS_OPTIONS = ("rate", "stddev", "dropout", "recurrent_dropout")


class _LayerOutput(NamedTuple):
    layer_name: str


def _decode_argument(value: Any) -> Any:
    """Return `value` with a _LayerOutput for each symbolic tensor, and lists for constants."""
    match value:
        case {"config": {"keras_history": [name, *_]}} | [str(name), int(), int(), *_]:
            return _LayerOutput(name)
        case {"class_name": "__tensor__" | "__numpy__" | "__tuple__", "config": config}:
            return _decode_argument(config["value"] if isinstance(config, dict) else config)
        case list():
            items = [_decode_argument(item) for item in value]
            return items[0] if len(items) == 1 else items
    return value


def _parse_call(node: Any) -> tuple[Any, dict[str, Any]]:
    """Return the input and the other arguments of an entry of `inbound_nodes`."""
    if isinstance(node, dict):  # Keras 3
        positional, keywords = node["args"], node["kwargs"]
    else:  # Keras 2 lists [layer, node index, tensor index, keywords] for each input
        positional = [node] if isinstance(node[0], str) else node
        keywords = positional[0][3] if len(positional[0]) > 3 else {}
    inputs = _decode_argument(positional)
    source, *states = inputs if isinstance(inputs, list) and inputs else [inputs]
    arguments = {name: _decode_argument(value) for name, value in keywords.items()}
    if states:
        arguments["initial_state"] = states[0] if len(states) == 1 else states
    return source, {name: value for name, value in arguments.items() if value is not None}


def validate_calls(layers: list[dict[str, Any]], options: list[dict[str, Any]]) -> Tensor | None:
    """Require a chain of `layers`, whose `options` are unwrapped. Return its constant h0."""
    names, h0 = [layer["config"]["name"] for layer in layers], None
    for index, (name, layer) in enumerate(zip(names, layers, strict=True)):
        if not (nodes := layer.get("inbound_nodes")):
            continue
        if len(nodes) > 1:
            raise unsupported(f"a network that applies its layer {name!r:.40} twice")
        source, arguments = _parse_call(nodes[0])
        if index and source != _LayerOutput(names[index - 1]):
            raise unsupported("a network whose layers branch")
        state = arguments.pop("initial_state", None)
        if isinstance(state, _LayerOutput):  # a model input is taken as zero, or as `h0`
            if state.layer_name in names:
                raise unsupported("an RNN whose start state depends on its input")
        elif state is not None:
            rows = np.array(state, np.float64).reshape(-1, options[index]["units"])
            if (rows != rows[0]).any():
                raise unsupported("an RNN with a different initial_state for each batch row")
            h0 = rows[0]
        is_random = any(options[index].get(option) for option in _RANDOMNESS_OPTIONS)
        if arguments.pop("training", False) and is_random:
            raise unsupported(f"a network whose layer {name!r:.40} is random, with training=True")
        if arguments:
            raise unsupported(
                f"a network that calls its layer {name!r:.40} with the argument "
                f"{next(iter(arguments))!r:.40}"
            )
    return h0
