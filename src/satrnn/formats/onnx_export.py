"""The .onnx export."""

import numpy as np

from satrnn._util.errors import optional
from satrnn._util.spelling import raw_bytes
from satrnn.core._model import Model
from satrnn.formats.contents import DESCRIPTION, describe
from satrnn.formats.onnx_graphs import VOCAB_KEY


def encode(model: Model) -> bytes:
    """A graph from int64 `indices[time, batch]` to `logits[time, batch, O]`."""
    onnx = optional("onnx", "onnx")
    make, hidden = onnx.helper, model.hidden
    constants = {
        "columns": model.Wx.T,
        "W": np.eye(hidden, dtype=np.float32)[None],
        "R": model.Wh[None],
        "B": np.append(model.bh, 0 * model.bh)[None],
        "direction_axis": np.array([1]),
        "head": model.Wy.T,
        "head_bias": model.by,
    }
    nodes, inputs = (
        [make.make_node("Gather", ["columns", "indices"], ["inputs"])],
        ["inputs", "W", "R", "B"],
    )
    if model.h0 is not None:
        constants |= {"h0": model.h0[None, None], "one": np.array([1])}
        inputs += ["", "start"]
        nodes += [
            make.make_node("Shape", ["indices"], ["shape"]),
            make.make_node("Gather", ["shape", "one"], ["batch"]),
            make.make_node("Concat", ["one", "batch", "one"], ["start_shape"], axis=0),
            make.make_node("Expand", ["h0", "start_shape"], ["start"]),
        ]
    activations = [model.activation.capitalize()]
    nodes += [
        make.make_node("RNN", inputs, ["Y"], hidden_size=hidden, activations=activations),
        make.make_node("Squeeze", ["Y", "direction_axis"], ["states"]),
        make.make_node("MatMul", ["states", "head"], ["votes"]),
        make.make_node("Add", ["votes", "head_bias"], ["logits"]),
    ]
    shape = ["time", "batch"]
    graph = make.make_graph(
        nodes,
        "satrnn",
        [make.make_tensor_value_info("indices", onnx.TensorProto.INT64, shape)],
        [make.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, [*shape, len(model.by)])],
        [onnx.numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    proto = make.make_model(graph, opset_imports=[make.make_opsetid("", 14)], ir_version=7)
    if description := describe(model):
        make.set_model_props(proto, {DESCRIPTION: description})
    else:
        make.set_model_props(proto, {VOCAB_KEY: raw_bytes("".join(model._inputs.names)).hex()})
    return proto.SerializeToString()
