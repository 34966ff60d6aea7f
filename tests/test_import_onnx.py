"""Graphs that PyTorch exports, against ONNX Runtime."""

import numpy as np
import pytest

import satrnn
from tests.builders import random_model
from tests.frameworks import (
    SIZES,
    TEXT,
    VOCAB,
    X,
    assert_same_logits,
    export,
    torch_network,
)

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("activation", ["Tanh", "tanh"])
def test_onnx(torch, tmp_path, sizes, activation):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    export(torch, torch_network(torch, *sizes), path := tmp_path / "m.onnx")
    session = runtime.InferenceSession(path)
    expected = session.run(None, {session.get_inputs()[0].name: X[:, None]})[0]
    proto = onnx.load(path)
    (rnn,) = (node for node in proto.graph.node if node.op_type == "RNN")
    (attribute,) = (a for a in rnn.attribute if a.name == "activations")
    attribute.strings[:] = [activation.encode()]
    onnx.save(proto, path)
    assert_same_logits(satrnn.load(path, vocab=VOCAB), expected)


def test_onnx_with_another_layer_is_refused(torch, tmp_path):
    pytest.importorskip("onnx")
    network = torch_network(torch, 4, 10)
    network.fc = torch.nn.Sequential(torch.nn.ReLU(), network.fc)
    export(torch, network, tmp_path / "m.onnx")
    with pytest.raises(satrnn.SatrnnError, match="'Relu' after its RNN"):
        satrnn.load(tmp_path / "m.onnx", vocab=VOCAB)


@pytest.mark.parametrize("quirk", ["shifted input", "permuted output", "after softmax"])
def test_an_onnx_graph_that_does_more_is_refused(torch, tmp_path, quirk):
    pytest.importorskip("onnx")
    network = torch_network(torch, 4, 10)

    def forward(x):
        inputs = network.emb((x + 1) % 7 if quirk == "shifted input" else x)
        logits = network.fc(network.core(inputs)[0])
        if quirk == "permuted output":
            return logits[..., [1, 0, 2, 3, 4, 5, 6]]
        return logits.log_softmax(-1) * (4 if quirk == "after softmax" else 1)

    network.forward = forward
    export(torch, network, tmp_path / "m.onnx")
    with pytest.raises(satrnn.SatrnnError, match=r"computes more|'LogSoftmax' before its last"):
        satrnn.load(tmp_path / "m.onnx", vocab=VOCAB)


def exported(torch, network, forward, inputs, path, **options):
    """Writes the graph, and returns what ONNX Runtime computes on `inputs`."""
    runtime = pytest.importorskip("onnxruntime")
    network.forward = forward
    torch.onnx.export(network, inputs, path, dynamo=False, **options)
    session = runtime.InferenceSession(path)
    feeds = {
        given.name: each.numpy() for given, each in zip(session.get_inputs(), inputs, strict=True)
    }
    return session.run(None, feeds)


@pytest.mark.parametrize("steps", [100, 200])
@pytest.mark.parametrize("quirk", ["none", "halved", "reversed", "shifted", "rolled", "first step"])
def test_chaos_neither_hides_a_fault_nor_fakes_one(torch, tmp_path, steps, quirk):
    n = torch_network(torch, 4, 64)
    n.core.weight_hh_l0 *= 8
    changes = {
        "reversed": lambda x: x.flip(0),
        "shifted": lambda x: (x + 1) % 7,
        "rolled": lambda x: x.roll(1, 0),
    }

    def forward(x):
        logits = n.fc(n.core(n.emb(changes.get(quirk, lambda x: x)(x)))[0])
        return logits / 2 if quirk == "halved" else logits[0] if quirk == "first step" else logits

    x = torch.tensor(np.resize(X, steps))[:, None]
    (expected,) = exported(torch, n, forward, (x,), path := tmp_path / "m.onnx")
    if quirk not in ("none", "halved"):
        with pytest.raises(satrnn.SatrnnError, match="computes more"):
            satrnn.load(path, vocab=VOCAB)
        return
    model = satrnn.load(path, vocab=VOCAB, check=(x.T, expected))
    assert np.abs(satrnn.run(model, TEXT).logits[:5] - expected[:5, 0]).max() < 1e-3
    assert satrnn.boolean.lyapunov(model, TEXT * 9, k=1).chaotic


VARIANTS = [
    *("state first out", "state first in", "float indices", "opset 9", "opset 12", "classes first"),
    *(
        "float16",
        "dynamic squeeze",
        "batch first",
        "one-hots",
        "relu",
        "start",
        "softmax",
        "last step",
    ),
]


@pytest.mark.parametrize("variant", VARIANTS)
def test_ordinary_graphs(torch, tmp_path, variant):
    relu, hot = {"nonlinearity": "relu"} if variant == "relu" else {}, variant == "one-hots"
    n = torch_network(torch, None if hot else 4, 10, batch_first=variant == "batch first", **relu)
    x, options, start = torch.tensor(X)[:, None], {}, torch.rand(1, 1, 10)

    def plain(x, h=None):
        return n.fc(n.core(n.emb(x), h)[0])

    forward, inputs = {
        "state first out": (lambda x: ((both := n.core(n.emb(x)))[1], n.fc(both[0])), (x,)),
        "state first in": (lambda h, x: plain(x, h), (0 * start, x)),
        "float indices": (lambda x: plain(x.long()), (x.float(),)),
        "classes first": (lambda x: plain(x).permute(1, 2, 0), (x,)),
        "dynamic squeeze": (lambda x: n.fc(n.core(n.emb(x))[0].squeeze(1)), (x,)),
        "batch first": (plain, (x.T,)),
        "one-hots": (lambda x: n.fc(n.core(x)[0]), (torch.eye(7)[x],)),
        "start": (lambda x: plain(x, start.expand(1, x.shape[1], 10)), (x,)),
        "softmax": (lambda x: plain(x).softmax(-1), (x,)),
        "last step": (lambda x: plain(x)[-1], (x,)),
    }.get(variant, (lambda x: plain(x), (x,)))
    if variant.startswith("opset"):
        options = {"opset_version": int(variant[6:]), "do_constant_folding": False}
    if variant in ("dynamic squeeze", "start", "batch first", "classes first"):
        options = {"input_names": ["x"], "dynamic_axes": {"x": [0, 1]}}
    if variant == "float16":
        n.half()
    expected = exported(torch, n, forward, inputs, path := tmp_path / "m.onnx", **options)[-1]
    run = satrnn.run(satrnn.load(path, vocab=VOCAB), TEXT)
    found = run.probabilities if variant == "softmax" else run.logits
    expected = (expected[0].T if variant == "classes first" else expected).reshape(-1, 7)
    assert np.abs(found[-len(expected) :] - expected).max() < (
        1e-2 if variant == "float16" else 1e-5
    )


def test_a_start_state_that_depends_on_the_input_is_refused(torch, tmp_path):
    n = torch_network(torch, 10, 10)
    exported(
        torch,
        n,
        lambda x: n.fc(n.core(n.emb(x), n.emb(x[-1:]))[0]),
        (torch.tensor(X)[:, None],),
        path := tmp_path / "m.onnx",
    )
    with pytest.raises(satrnn.SatrnnError, match="start state depends on its input"):
        satrnn.load(path, vocab=VOCAB)


def test_a_loop_is_refused_by_name_but_its_tensors_can_be_named(tmp_path):
    """As tf2onnx and TorchScript write a hand-made cell. PyTorch no longer has the latter."""
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    looping = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 17]>
        looping (int64[T] x) => (float[7] logits) {
            steps = Size(x)
            zero = Constant<value = float[5] {0, 0, 0, 0, 0}>()
            last = Loop(steps, , zero) <body = step (int64 t, bool go, float[5] h)
                => (bool go_on, float[5] next) {
                    go_on = Identity(go)
                    symbol = Gather(x, t)
                    drive = Gather(U, symbol)
                    echo = MatMul(h, W)
                    z = Add(drive, echo)
                    next = Tanh(z)
                }>
            logits = MatMul(last, V)
        }""")
    random = np.random.default_rng(0)
    for name, shape in {"U": (7, 5), "W": (5, 5), "V": (5, 7)}.items():
        weights = random.normal(0, 1 / 3, shape).astype(np.float32)
        looping.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(looping, path := tmp_path / "m.onnx")
    (expected,) = runtime.InferenceSession(path).run(None, {"x": np.array(X, np.int64)})
    with pytest.raises(satrnn.SatrnnError, match="a graph with a Loop"):
        satrnn.load(path, vocab=VOCAB)
    named = {"input": "U.T", "rnn": "W.T", "head": "V.T"}
    options = {"vocab": VOCAB, "activation": "tanh", "tensors": named}
    with pytest.raises(satrnn.SatrnnError, match=r"tensors needs check=.*a graph with a Loop"):
        satrnn.load(path, **options, cell="elman")
    model = satrnn.load(path, **options, check=(X, expected))
    assert np.abs(satrnn.run(model, TEXT).logits[-1] - expected).max() < 1e-5


def test_the_tensors_of_an_rnn_node_can_be_named(tmp_path):
    pytest.importorskip("onnx")
    (model := random_model()).save(path := tmp_path / "m.onnx")
    named = {"embedding": "columns", "input": "W", "rnn": "R", "rnn_bias": "B", "head": "head.T"}
    with pytest.raises(satrnn.SatrnnError, match="no role is left for 'head_bias'"):
        satrnn.load(path, tensors=named)
    found = satrnn.load(path, model.data, tensors=named | {"head_bias": "head_bias"})
    assert satrnn.bpc(found) == satrnn.bpc(model)


EXPORTED_ROLES = {
    "embedding": "columns",
    "input": "W",
    "rnn": "R",
    "rnn_bias": "B",
    "head": "head.T",
    "head_bias": "head_bias",
}


def save_edited_export(path, edit):
    """Export a model, and call edit(onnx, proto, rnn_node) on the file."""
    onnx = pytest.importorskip("onnx")
    (model := random_model(5, 7).replace(vocab=VOCAB, data=None)).save(path)
    proto = onnx.load(path)
    edit(onnx, proto, next(node for node in proto.graph.node if node.op_type == "RNN"))
    onnx.save(proto, path)
    return model


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("direction", "reverse", "in reverse"),
        ("clip", 0.5, "the attribute clip=0.5"),
        ("layout", 1, "the attribute layout=1"),
        ("gain", 2, "the attribute gain=2"),
    ],
)
def test_load_rejects_rnn_attribute_with_and_without_tensors(tmp_path, name, value, cause):
    def add_attribute(onnx, proto, rnn):
        rnn.attribute.append(onnx.helper.make_attribute(name, value))

    save_edited_export(path := tmp_path / "m.onnx", add_attribute)
    for tensors in (EXPORTED_ROLES, None):
        with pytest.raises(satrnn.SatrnnError, match=cause):
            satrnn.load(path, tensors=tensors)


def test_load_rejects_unknown_attribute_and_operator(tmp_path):
    def add_attribute(onnx, proto, rnn):
        proto.graph.node[-1].attribute.append(onnx.helper.make_attribute("gain", 2))

    def change_domain(onnx, proto, rnn):
        rnn.domain = "example"

    for edit, cause in [(add_attribute, "attribute 'gain'"), (change_domain, "'example.RNN'")]:
        save_edited_export(path := tmp_path / "m.onnx", edit)
        with pytest.raises(satrnn.SatrnnError, match=cause):
            satrnn.load(path)


def test_named_tensors_do_not_bypass_trace(tmp_path):
    def append_relu(onnx, proto, rnn):
        proto.graph.node[-1].output[0] = "linear"
        proto.graph.node.append(onnx.helper.make_node("Relu", ["linear"], ["logits"]))

    save_edited_export(path := tmp_path / "m.onnx", append_relu)
    with pytest.raises(satrnn.SatrnnError, match=r"tensors needs check=.*'Relu' after its RNN"):
        satrnn.load(path, tensors=EXPORTED_ROLES)
    random_model().save(path)
    with pytest.raises(satrnn.SatrnnError, match="another Wh than its graph uses"):
        satrnn.load(path, tensors=EXPORTED_ROLES | {"rnn": "R.T"})


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize(
    ("batch_first", "axis", "opset", "is_over_outputs"),
    [
        (True, None, 11, False),
        (True, 2, 11, True),
        (True, None, 13, True),
        (False, 1, 11, True),  # with a batch of one
        (False, 1, 13, False),
    ],
)
def test_softmax_axis_follows_opset(
    torch, tmp_path, operator, batch_first, axis, opset, is_over_outputs
):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    network = torch_network(torch, 4, 10, batch_first=batch_first)
    inputs, path = X[None] if batch_first else X[:, None], tmp_path / "m.onnx"
    torch.onnx.export(network, (torch.tensor(inputs),), path, dynamo=False, opset_version=opset)
    proto = onnx.load(path)
    output = proto.graph.output[0]
    proto.graph.node.append(onnx.helper.make_node(operator, [output.name], ["y"], axis=axis))
    output.name = "y"
    onnx.save(proto, path)
    (expected,) = runtime.InferenceSession(path).run(None, {proto.graph.input[0].name: inputs})
    expected = (expected if operator == "Softmax" else np.exp(expected)).reshape(-1, 7)
    assert np.allclose(expected.sum(1), 1) == is_over_outputs
    if is_over_outputs:
        probabilities = satrnn.run(satrnn.load(path, vocab=VOCAB), TEXT).probabilities
        assert probabilities == pytest.approx(expected, abs=1e-5)
    else:
        with pytest.raises(satrnn.SatrnnError, match="computes more"):
            satrnn.load(path, vocab=VOCAB)


def test_load_rejects_time_reversal_with_dynamic_axes(torch, tmp_path):
    network = torch_network(torch, 4, 10, batch_first=True)
    forward, path = network.forward, tmp_path / "m.onnx"
    options = {"input_names": ["x"], "dynamic_axes": {"x": [0, 1]}}
    exported(
        torch, network, lambda x: forward(x.flip(1)), (torch.tensor(X)[None],), path, **options
    )
    with pytest.raises(satrnn.SatrnnError, match="computes more"):
        satrnn.load(path, vocab=VOCAB)


@pytest.mark.parametrize("dynamo", [False, True])
def test_unrolled_graph_gets_only_safe_advice(torch, tmp_path, dynamo):
    pytest.importorskip("onnxscript" if dynamo else "onnx")
    network = torch_network(torch, 4, 10, "RNN" if dynamo else "RNNCell")
    path = tmp_path / "m.onnx"
    torch.onnx.export(network, (torch.tensor(X[:4, None]),), path, dynamo=dynamo)
    with pytest.raises(satrnn.SatrnnError, match=r"unrolled.*dynamo=False.*state dict") as raised:
        satrnn.load(path, vocab=VOCAB)
    assert "tensors" not in raised.value.parameters
    with pytest.raises(satrnn.SatrnnError, match="tensors needs check="):
        satrnn.load(path, vocab=VOCAB, activation="tanh", tensors={"head": "fc.weight"})


def test_load_names_missing_external_data(tmp_path):
    onnx = pytest.importorskip("onnx")
    (model := random_model()).save(path := tmp_path / "m.onnx")
    options = {"save_as_external_data": True, "location": "m.onnx.data", "size_threshold": 0}
    onnx.save(onnx.load(path), path, **options)
    assert satrnn.bpc(satrnn.load(path, model.data)) == satrnn.bpc(model)
    (tmp_path / "m.onnx.data").unlink()
    with pytest.raises(satrnn.SatrnnError, match=r"in a second file.*m\.onnx\.data"):
        satrnn.load(path)


def test_load_inlines_local_functions(tmp_path):
    def wrap_last_node(onnx, proto, rnn):
        node = proto.graph.node[-1]
        proto.functions.append(
            onnx.helper.make_function(
                "local", "Bias", node.input, node.output, [node], proto.opset_import
            )
        )
        node.domain, node.op_type, proto.ir_version = "local", "Bias", 8
        proto.opset_import.append(onnx.helper.make_opsetid("local", 1))

    model = save_edited_export(path := tmp_path / "m.onnx", wrap_last_node)
    assert satrnn.bpc(satrnn.load(path), TEXT) == satrnn.bpc(model, TEXT)
