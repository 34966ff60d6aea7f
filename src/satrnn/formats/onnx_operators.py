"""Ensures that each ONNX node is read as the file's opset defines it."""

from collections.abc import Iterable
from typing import Any

from satrnn._util.errors import FormatError
from satrnn.formats.contents import unsupported

_STANDARD_DOMAINS = ("", "ai.onnx")
_FIRST_OPSET_WITH_AXIS_SOFTMAX = 13
_REFUSED = {"LSTM": "an LSTM", "GRU": "a GRU"}
# Neither tanh nor ReLU reads activation_alpha or activation_beta.
_READ_ATTRIBUTES = {"hidden_size", "activations", "activation_alpha", "activation_beta"}
_REQUIRED_ATTRIBUTES = {"direction": b"forward", "layout": 0}


def get_opset(proto: Any) -> int:
    return next(entry.version for entry in proto.opset_import if entry.domain in _STANDARD_DOMAINS)


def get_attributes(onnx: Any, node: Any) -> dict[str, Any]:
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


def validate_recurrent_nodes(onnx: Any, nodes: list[Any]) -> None:
    """Raise FormatError unless the recurrent node, if there is one, is one forward Elman layer."""
    for node in nodes:
        if node.op_type in _REFUSED:
            raise unsupported(_REFUSED[node.op_type])
    rnn_nodes = [node for node in nodes if node.op_type == "RNN"]
    for node in rnn_nodes:
        for name, value in get_attributes(onnx, node).items():
            if name in _READ_ATTRIBUTES or value == _REQUIRED_ATTRIBUTES.get(name):
                continue
            if name == "direction":
                raise unsupported("an RNN in reverse" if value == b"reverse" else "bidirectional")
            raise unsupported(f"an RNN node with the attribute {name:.40}={value!r:.40}")
        if any(node.input[4:5]):
            raise unsupported("an RNN node with sequence_lens")
    if len(rnn_nodes) > 1:
        raise unsupported("a stacked RNN")


def validate_schemas(onnx: Any, nodes: Iterable[Any], opset: int) -> None:
    """The reference evaluator ignores unknown attributes, so running a node cannot detect them."""
    for node in nodes:
        if node.domain not in _STANDARD_DOMAINS or not onnx.defs.has(node.op_type, opset):
            name = f"{node.domain}.{node.op_type}".lstrip(".")
            raise FormatError(f"its graph has the unknown operator {name!r:.60}")
        known_names = onnx.defs.get_schema(node.op_type, opset).attributes
        for attribute in node.attribute:
            if attribute.name not in known_names:
                raise FormatError(
                    f"its {node.op_type} node has the attribute {attribute.name!r:.40}, which "
                    f"opset {opset} does not define"
                )


def expand_legacy_softmax(onnx: Any, node: Any, opset: int) -> list[Any]:
    """Return nodes that compute `node` in the reference evaluator, which assumes opset 13.

    An earlier softmax normalizes over all axes from `axis` on, by default from axis 1.
    """
    if node.op_type not in ("Softmax", "LogSoftmax") or opset >= _FIRST_OPSET_WITH_AXIS_SOFTMAX:
        return [node]
    make_node, axis = onnx.helper.make_node, get_attributes(onnx, node).get("axis", 1)
    shape, flat, normalized = (f"{node.output[0]}/satrnn/{index}" for index in range(3))
    return [
        make_node("Shape", node.input, [shape]),
        make_node("Flatten", node.input, [flat], axis=axis),
        make_node(node.op_type, [flat], [normalized], axis=1),
        make_node("Reshape", [normalized, shape], node.output),
    ]
