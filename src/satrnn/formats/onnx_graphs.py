"""ONNX: a graph around one RNN node.

1. The data is traced from the RNN node back to the symbols, and from the outputs back to that node.
   Any operation on the way that the five arrays cannot hold is refused.
2. Tracing does not follow layouts, so each side is then run on random values, and must match.
   The RNN node itself is never run: no chaos can hide a fault, or fake one.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from satrnn._util import checks
from satrnn._util.errors import FormatError, SatrnnError, optional
from satrnn._util.messages import Parameter
from satrnn.core._model import WEIGHT_NAMES
from satrnn.formats import onnx_operators
from satrnn.formats.arguments import CHECK_OPTION
from satrnn.formats.contents import DESCRIPTION, Contents, Tensor, described, unsupported
from satrnn.formats.roles import Names, fold
from satrnn.formats.task_records import TaskRecord

VOCAB_KEY = "vocab_hex"

_RESHAPING = {
    "Squeeze",
    "Unsqueeze",
    "Transpose",
    "Reshape",
    "Flatten",
    "Identity",
    "Dropout",
    "Cast",
}
_PICKING_A_STEP = {"Gather", "Slice"}
_ENDINGS = {"Softmax", "LogSoftmax", "Sigmoid"}
_REFUSED = {
    "Loop": "a graph with a Loop, as tf2onnx writes, in place of an RNN node: load the Keras file",
    "Scan": "a graph with a Scan in place of an RNN node",
}
_MATRIX_PRODUCTS = {"MatMul", "Gemm", "RNN", *_REFUSED}
_MOST_PROBES = 64
_MORE = "a graph that computes more than an embedding, an RNN and a linear head"


class _Head(NamedTuple):
    """logits = W h + b, and then perhaps an `ending` such as a softmax."""

    W: Tensor
    b: Tensor
    mapped: bool = False
    ending: str = ""


class _Graph:
    def __init__(self, proto: Any) -> None:
        self.onnx, self.proto, self.nodes = optional("onnx", "onnx"), proto, list(proto.graph.node)
        self.opset = onnx_operators.get_opset(proto)
        self.producer = {name: node for node in self.nodes for name in node.output}
        self.stored = {t.name: self.onnx.numpy_helper.to_array(t) for t in proto.graph.initializer}
        self.inputs = {
            i.name: i.type.tensor_type for i in proto.graph.input if i.name not in self.stored
        }

    def attributes(self, node: Any) -> dict[str, Any]:
        return onnx_operators.get_attributes(self.onnx, node)

    def branches(self, node: Any) -> list[Any]:
        return [inner for attribute in node.attribute for inner in attribute.g.node]

    def sources(self, node: Any) -> list[str]:
        """With the outer values that its branches read."""
        inner = self.branches(node)
        own = {name for each in inner for name in each.output}
        captured = [name for each in inner for name in self.sources(each) if name not in own]
        return [name for name in (*node.input, *captured) if name]

    def upstream(self, names: list[str], stop: Any = (), through_shapes: bool = True) -> set[str]:
        seen, waiting = set(), list(names)
        while waiting:
            if (name := waiting.pop()) not in seen:
                seen.add(name)
                node = self.producer.get(name)
                if node and name not in stop and (through_shapes or node.op_type != "Shape"):
                    waiting += self.sources(node)
        return seen

    def evaluate(self, names: list[str], feeds: dict[str, Tensor]) -> list[Tensor]:
        make, needed = self.onnx.helper, self.upstream(names, feeds)
        nodes = [
            expanded
            for node in self.nodes
            if needed & set(node.output) - feeds.keys()
            for expanded in onnx_operators.expand_legacy_softmax(self.onnx, node, self.opset)
        ]
        known = self.stored | feeds
        given, wanted = (
            [make.make_empty_tensor_value_info(n) for n in each] for each in (known, names)
        )
        part = make.make_model(
            make.make_graph(nodes, "part", given, wanted), opset_imports=self.proto.opset_import
        )
        return optional("onnx.reference", "onnx").ReferenceEvaluator(part).run(names, known)

    def is_constant(self, name: str) -> bool:
        return not self.upstream([name]) & self.inputs.keys()

    def weights(self, name: str) -> Tensor:
        if not self.is_constant(name):
            raise unsupported(f"a network whose weights {name!r:.60} are computed as it runs")
        value = self.stored[name] if name in self.stored else self.evaluate([name], {})[0]
        return value.astype(np.float64)

    def reshaped(self, node: Any) -> str | None:
        """The value that a node only lays out anew. A squeeze of a dynamic axis is an If."""
        if node.op_type in _RESHAPING:
            return node.input[0]
        inner = [each for each in self.branches(node) if each.op_type != "Constant"]
        only_reshapes = node.op_type == "If" and all(each.op_type in _RESHAPING for each in inner)
        return inner[0].input[0] if only_reshapes else None

    def embedding(self, name: str) -> tuple[Tensor | None, bool]:
        """The table that gives the value `name`, if any; and whether the graph is fed one-hots."""
        if (node := self.producer.get(name)) is None:
            return None, True
        if source := self.reshaped(node):
            return self.embedding(source)
        if node.op_type in ("OneHot", "Equal"):
            return None, False
        if node.op_type == "Gather" and self.attributes(node).get("axis", 0) == 0:
            return self.weights(node.input[0]), False
        if node.op_type == "MatMul":
            (table, one_hot), matrix = self.embedding(node.input[0]), self.weights(node.input[1])
            return matrix if table is None else table @ matrix, one_hot
        raise unsupported(f"a network with {node.op_type!r:.40} before its RNN")

    def head(self, name: str, rnn: Any, hidden: int) -> _Head:
        """How the value `name` follows from the RNN's state."""
        node = self.producer.get(name)
        if node is None:
            raise unsupported("a network whose head reads more than the RNN's state")
        if name in rnn.output:
            return _Head(np.eye(hidden), np.zeros(hidden))
        kind, options = node.op_type, self.attributes(node)
        if source := self.reshaped(node) or (kind in _PICKING_A_STEP and node.input[0]):
            return self.head(source, rnn, hidden)
        moving = [each for each in node.input if each and not self.is_constant(each)]
        leads = moving == node.input[:1]
        if not (kind in ("Add", "Mul") and len(moving) == 1) and not (
            leads and kind in {"MatMul", "Gemm", "Div", *_ENDINGS}
        ):
            raise unsupported(f"a network with {kind!r:.40} after its RNN")
        W, b, mapped, ending = self.head(moving[0], rnn, hidden)
        others = [self.weights(each) for each in node.input if each and each not in moving]
        if ending or (kind in _ENDINGS and not mapped):
            raise unsupported(f"a network with {ending or kind!r:.40} before its last layer")
        if kind in _ENDINGS:
            return _Head(W, b, mapped, kind)
        if kind == "Add":
            return _Head(W, b + others[0].ravel(), mapped)
        if kind in ("Mul", "Div"):
            factors = others[0].ravel() if kind == "Mul" else 1 / others[0].ravel()
            return _Head(W * factors[:, None], b * factors, mapped)
        matrix = options.get("alpha", 1) * (others[0] if options.get("transB") else others[0].T)
        added = options.get("beta", 1) * sum(each.ravel() for each in others[1:])
        return _Head(matrix @ W, matrix @ b + added, True)


def _only_head(graph: _Graph, rnn: Any, hidden: int) -> tuple[str, _Head]:
    """An output that gives the logits. Others may give the state, or what follows from logits."""
    heads, refusals = [], []
    for output in graph.proto.graph.output:
        try:
            heads.append((output.name, graph.head(output.name, rnn, hidden)))
        except FormatError as error:
            refusals.append(error)
    if not (heads := [(name, head) for name, head in heads if head.mapped]):
        raise refusals[0] if refusals else FormatError("its RNN has no linear head")
    first = heads[0][1]
    if not all(np.array_equal(h.W, first.W) and np.array_equal(h.b, first.b) for _, h in heads):
        raise unsupported("a network with several heads")
    return heads[0]


def _close(found: Tensor, expected: Tensor, scale: float) -> bool:
    if found.size != expected.size:
        return False
    rounding = 2e-2 if found.dtype.itemsize == 2 else 1e-4
    return bool(np.abs(found.ravel() - expected.ravel()).max() <= rounding * scale)


class _Probe:
    """Random values for a graph's inputs. Axes of no fixed size take their lengths from `free`."""

    def __init__(self, graph: _Graph, rnn: Any, free: tuple[int, int], hidden: int) -> None:
        self.graph, self.rnn, self.random = graph, rnn, np.random.default_rng(0)
        sources = graph.upstream([rnn.input[0]], through_shapes=False) & graph.inputs.keys()
        if len(sources) != 1:
            raise unsupported("a network with several inputs")
        self.source, self.free, self.hidden = sources.pop(), free, hidden
        self.step_count = 0

    def zeros(self, name: str, free: Iterable[int]) -> Tensor:
        kind, lengths = self.graph.inputs[name], iter(free)
        shape = [axis.dim_value or next(lengths, 1) for axis in kind.shape.dim]
        checks.model_file_size(8 * math.prod(shape))
        return np.zeros(shape, self.graph.onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))

    def start_state(self, table: Tensor | None, one_hot: bool, symbols: int) -> Tensor:
        """h0, once the RNN is seen to get each step's own symbol and always the same start."""
        given = self.zeros(self.source, self.free)
        shape, starts = given.shape[: given.ndim - one_hot], []
        size = math.prod(shape)
        probes = min(symbols // size + 4, _MOST_PROBES)
        for x in self.random.permutation(np.arange(probes * size) % symbols).reshape(-1, *shape):
            hot = x[..., None] == np.arange(symbols) if one_hot or table is None else x
            self.feeds = {self.source: (hot if one_hot else x).astype(given.dtype)}
            (self.read,) = self.graph.evaluate(self.rnn.input[:1], self.feeds)
            self.step_count = len(self.read)
            expected = hot * 1.0 if table is None else table[x]
            grid = expected.reshape(shape[0] if shape else 1, -1, expected.shape[-1])
            layouts = (
                each for each in (grid, grid.swapaxes(0, 1)) if each.shape == self.read.shape
            )
            if not any(_close(self.read, each, np.abs(expected).max()) for each in layouts):
                raise unsupported(_MORE)
            # Any other input is a start state, and stays zero. Its free axis is the batch.
            others = self.graph.inputs.keys() - {self.source}
            self.feeds |= {name: self.zeros(name, self.read.shape[1:2]) for name in others}
            if start := [name for name in self.rnn.input[5:6] if name]:
                starts += list(self.graph.evaluate(start, self.feeds)[0].reshape(-1, self.hidden))
        if any((each != starts[0]).any() for each in starts):
            raise unsupported("an RNN whose start state depends on its input")
        return starts[0].astype(np.float64) if starts else np.zeros(self.hidden)

    def check_head(self, output: str, head: _Head) -> None:
        steps, batch = self.read.shape[:2]
        states = self.random.uniform(-1, 1, (steps, 1, batch, self.hidden)).astype(self.read.dtype)
        states *= states.dtype.type(
            min(1, 4 / max(np.abs(head.W).sum(1).max(), 1e-30))
        )  # no softmax saturates
        injected = dict(zip(self.rnn.output, (states, states[-1]), strict=False))
        (found,) = self.graph.evaluate([output], self.feeds | injected)
        expected = states[:, 0].astype(np.float64) @ head.W.T + head.b
        if head.ending == "Sigmoid":
            expected = np.exp(-np.logaddexp(0, -expected))
        elif head.ending:
            expected = expected - np.logaddexp.reduce(expected, axis=-1, keepdims=True)
            expected = expected if head.ending == "LogSoftmax" else np.exp(expected)
        layouts = itertools.product((expected, expected[-1:]), itertools.permutations(range(3)))
        if not any(
            _close(found, part.transpose(axes), np.abs(expected).max()) for part, axes in layouts
        ):
            raise unsupported(_MORE)


def _confirmed_start(
    graph: _Graph, rnn: Any, tensors: dict[str, Tensor], one_hot: bool, output: str, head: _Head
) -> Tensor:
    table, (hidden, features) = tensors.get("embedding"), tensors["input"].shape
    symbols = features if table is None else len(table)
    long = min(max(symbols, 7), 512)
    failures, has_several_steps = [], False
    for free in [(long, 3), (long, 1), (1, long)]:  # a graph may work only on a batch of one
        probe = _Probe(graph, rnn, free, hidden)
        try:
            start = probe.start_state(table, one_hot, symbols)
            probe.check_head(output, head)
        except (ValueError, RuntimeError, TypeError) as error:
            failures.append(error)
        else:
            # A single step cannot detect an operation along the time axis.
            if probe.step_count > 1 or not has_several_steps:
                return start
        has_several_steps |= probe.step_count > 1
    raise next((error for error in failures if isinstance(error, FormatError)), failures[0])


def _traced(graph: _Graph) -> Contents:
    kinds = [node.op_type for node in graph.nodes]
    for kind, what in _REFUSED.items():
        if kind in kinds:
            raise unsupported(what)
    if "RNN" not in kinds:
        raise FormatError(
            "its graph has no RNN node: it has no recurrent layer, or one that was unrolled, as "
            "torch.onnx.export does by default. From PyTorch, export an nn.RNN with dynamo=False, "
            "or save the state dict"
        )
    onnx_operators.validate_schemas(graph.onnx, graph.nodes, graph.opset)
    rnn = graph.nodes[kinds.index("RNN")]
    source, inputs, recurrent, bias = [*rnn.input, ""][:4]
    tensors = {"input": graph.weights(inputs)[0], "rnn": graph.weights(recurrent)[0]}
    if bias:
        tensors["input_bias"], tensors["rnn_bias"] = np.split(graph.weights(bias)[0], 2)
    table, one_hot = graph.embedding(source)
    if table is not None:
        tensors["embedding"] = table
    output, head = _only_head(graph, rnn, len(tensors["rnn"]))
    tensors |= {"head": head.W, "head_bias": head.b}
    if (start := _confirmed_start(graph, rnn, tensors, one_hot, output, head)).any():
        tensors["h0"] = start
    return Contents(tensors, {role: role for role in tensors})


def _untraced(graph: _Graph) -> Contents:
    """For the user to name: the stored floats. An RNN node's lose their axis of directions."""
    tensors = {
        name: array.astype(np.float64)
        for name, array in graph.stored.items()
        if "float" in array.dtype.name  # bfloat16's kind is not "f"
    }
    for node in (node for node in graph.nodes if node.op_type == "RNN"):
        for name in (name for name in node.input[1:4] if len(tensors.get(name, ())) == 1):
            tensors[name] = tensors[name][0]
            if tensors[name].ndim == 1:  # its two biases, end to end
                tensors[name] = tensors[name].reshape(2, -1).sum(0)
    return Contents(tensors)


def _find_final_activation(graph: _Graph) -> TaskRecord:
    """Search all nodes after the last matrix product: the first output may be the raw logits."""
    products = [node for node in graph.nodes if node.op_type in _MATRIX_PRODUCTS]
    earlier = graph.upstream([name for node in products for name in graph.sources(node)])
    kinds = {node.op_type for node in graph.nodes if earlier.isdisjoint(node.output)}
    if "Sigmoid" in kinds:
        return TaskRecord("sigmoid")
    return TaskRecord("softmax" if kinds & _ENDINGS else None)


def _read_facts(graph: _Graph) -> dict[str, Any]:
    metadata = {entry.key: entry.value for entry in graph.proto.metadata_props}
    facts = described(metadata[DESCRIPTION]) if DESCRIPTION in metadata else {}
    if VOCAB_KEY in metadata:
        facts["vocab"] = bytes.fromhex(metadata[VOCAB_KEY])
    for node in (node for node in graph.nodes if node.op_type == "RNN"):
        activation = graph.attributes(node).get("activations", [b"tanh"])[0]
        facts |= {"activation": activation.decode().lower(), "cell": "elman"}
    return facts


def _fold_graph(graph: _Graph, named: Names, has_check: bool) -> dict[str, Any]:
    """Named tensors bypass the trace, so the trace or the user's check must confirm them."""
    onnx_operators.validate_recurrent_nodes(graph.onnx, graph.nodes)
    facts, record = _read_facts(graph), _find_final_activation(graph)

    def fold_contents(contents: Contents, names: Names) -> dict[str, Any]:
        return fold(dataclasses.replace(contents, facts=facts, task_record=record), names)

    try:
        traced = _traced(graph)
    except (ValueError, RuntimeError, TypeError) as error:
        if not named:
            raise
        if not has_check:
            raise FormatError(
                t"{Parameter('tensors')} needs {CHECK_OPTION}, with the graph's own outputs, "
                t"since the graph cannot be traced: {' '.join(str(error).split()):.400}"
            ) from error
        return fold_contents(_untraced(graph), named)
    arguments = fold_contents(traced, {})
    by_name = fold_contents(_untraced(graph), named) if named else arguments
    for name in WEIGHT_NAMES:
        if not _close(by_name[name], arguments[name], np.abs(arguments[name]).max()):
            raise FormatError(
                t"{Parameter('tensors')} gives another {name} than its graph uses; leave it out"
            )
    return arguments


def _load_proto(path: Path) -> Any:
    onnx = optional("onnx", "onnx")
    proto = onnx.load(path, format="protobuf", load_external_data=False)
    try:
        onnx.load_external_data_for_model(proto, str(path.absolute().parent))
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise FormatError(
            f"its weights are in a second file, which must be beside it ({error!r:.240})"
        ) from error
    if proto.functions:
        return optional("onnx.inliner", "onnx").inline_local_functions(proto)
    return proto


def read(path: Path, named: Names, has_check: bool) -> dict[str, Any]:
    """Model's arguments, and "cell" if the graph has an RNN node."""
    try:
        return _fold_graph(_Graph(_load_proto(path)), named, has_check)
    except SatrnnError:
        raise
    except Exception as error:  # protobuf and the evaluator report damage by many types
        raise FormatError(f"it is damaged, or its graph does not run ({error!r:.120})") from error
