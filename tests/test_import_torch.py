"""Modules and files of the real PyTorch, against PyTorch."""

import json
import pickle
import string
import zipfile
from pathlib import Path

import pytest

import satrnn
from tests.builders import assert_close, random_model
from tests.frameworks import (
    SIZES,
    VOCAB,
    X,
    assert_same_logits,
    export,
    follow,
    torch_network,
)

TANH = {"vocab": VOCAB, "activation": "tanh"}
ELMAN = TANH | {"cell": "elman"}
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize(("kind", "bias"), [("RNN", True), ("RNNCell", True), ("RNN", False)])
def test_pytorch(torch, tmp_path, sizes, kind, bias):
    from safetensors.torch import save_file

    network = torch_network(torch, *sizes, kind, bias=bias)
    expected, state = network(torch.tensor(X)), network.state_dict()
    assert_same_logits(
        satrnn.from_torch(network.core, network.fc, network.emb, vocab=VOCAB), expected
    )
    save_file(state, tmp_path / "m.safetensors")
    torch.save(state, tmp_path / "pytorch_model.bin")
    moments = {"state": {0: {"exp_avg": network.fc.weight}}, "param_groups": [{"lr": 0.1}]}
    torch.save(
        {"epoch": 3, "loss": torch.tensor(1.0), "model": state, "optimizer": moments},
        tmp_path / "m.pt",
    )
    torch.save({"state_dict": state, "best_acc": torch.tensor(0.5)}, tmp_path / "m.pth.tar")
    for path in tmp_path.iterdir():
        assert_same_logits(follow(path, **TANH), expected)


@pytest.mark.parametrize("kind", ["bfloat16", "float16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_floats(torch, tmp_path, kind):
    from safetensors.torch import save_file

    network = torch_network(torch, 4, 10).to(getattr(torch, kind))
    save_file(network.state_dict(), tmp_path / "m.safetensors")
    torch.save(network.state_dict(), tmp_path / "m.pt")
    for path in tmp_path.iterdir():
        assert_same_logits(satrnn.load(path, **TANH), network.float()(torch.tensor(X)))


def test_tensors_that_cannot_be_told_apart_are_listed_and_can_be_named(torch, cli):
    network = torch_network(torch, 7, 7)
    network.fc = torch.nn.Linear(7, 7, bias=False).requires_grad_(False)
    torch.save(network.state_dict(), "m.pt")
    Path("vocab.json").write_text(json.dumps(list(VOCAB)))
    error = cli("convert m.pt out --vocab vocab.json", status=2)
    assert all(part in error for part in ("'emb.weight' [7, 7]", "'fc.weight'", "--tensor head="))
    cli(
        "convert m.pt out --vocab vocab.json --activation tanh --tensor head=fc.weight --tensor "
        "embedding=emb.weight"
    )
    assert_same_logits(satrnn.load("out"), network(torch.tensor(X)))


@pytest.mark.parametrize("named", [{}, {"head": "fc.weight"}])
@pytest.mark.parametrize("extra", ["norm.weight", "temperature", "start", "lookup", "fc.mask"])
def test_no_tensor_is_dropped_unless_it_is_named(torch, tmp_path, named, extra):
    from safetensors.torch import save_file

    network = torch_network(torch, 4, 10)
    value = {
        "temperature": torch.tensor(4.0),
        "lookup": torch.arange(7),
        "fc.mask": torch.ones(7) > 0,
    }
    state = network.state_dict() | {extra: value.get(extra, torch.ones(10))}
    torch.save({"model": state}, tmp_path / "m.pt")
    save_file({f"model.{name}": value for name, value in state.items()}, tmp_path / "m.safetensors")
    named = {role: f"model.{name}" for role, name in named.items()}
    for path in tmp_path.iterdir():
        with pytest.raises(satrnn.SatrnnError, match=f"no role is left for 'model.{extra}'"):
            satrnn.load(path, **TANH, tensors=named)
        model = satrnn.load(path, **TANH, tensors=named | {"ignore": [f"*{extra}"]})
        assert_same_logits(model, network(torch.tensor(X)))


def test_a_tensor_beside_the_state_dict_is_listed_too(torch, tmp_path):
    state = torch_network(torch, 4, 10).state_dict()
    torch.save({"best_model": state, "temperature": torch.tensor(2.0)}, tmp_path / "m.pt")
    with pytest.raises(satrnn.SatrnnError, match="no role is left for 'temperature'"):
        satrnn.load(tmp_path / "m.pt", **TANH)


def test_a_learned_start_state(torch, cli):
    network, start = torch_network(torch, 4, 10), torch.rand(1, 1, 10)
    expected = network.fc(network.core(network.emb(torch.tensor(X))[:, None], start)[0])
    torch.save(network.state_dict() | {"start": start}, "m.pt")
    cli("convert m.pt out --activation tanh --vocab 'q,\\n,b,\\xff,a, ,e' --tensor h0=start")
    torch.save(network.state_dict(), "m.pt")
    for model in (
        satrnn.load("out"),
        satrnn.load("m.pt", **TANH, h0=start),
        satrnn.from_torch(network.core, network.fc, network.emb, vocab=VOCAB, h0=start),
    ):
        assert_same_logits(model, expected)


def test_a_state_dict_needs_its_activation(torch, tmp_path):
    network = torch_network(torch, 4, 10, nonlinearity="relu")
    expected = network(torch.tensor(X))
    torch.save(network.state_dict(), path := tmp_path / "m.pt")
    with pytest.raises(satrnn.SatrnnError, match=r"activation='tanh' or 'relu'") as raised:
        satrnn.load(path, vocab=VOCAB)
    assert all(
        unseen in str(raised.value)
        for unseen in ("mask_zero", "go_backwards", "max_norm", "temperature")
    )
    assert_same_logits(satrnn.load(path, vocab=VOCAB, activation="relu"), expected)
    assert_same_logits(
        satrnn.from_torch(network.core, network.fc, network.emb, vocab=VOCAB), expected
    )


def test_a_lightning_checkpoint_records_its_activation(torch, tmp_path):
    lightning = pytest.importorskip("pytorch_lightning")

    class Module(lightning.LightningModule):
        def __init__(self, nonlinearity):
            super().__init__()
            self.save_hyperparameters()
            self.net = torch_network(torch, 4, 10, nonlinearity=nonlinearity).requires_grad_()

        def training_step(self, x):
            self.log("cost", cost := self.net(x).square().mean())
            return cost

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    saver = lightning.callbacks.ModelCheckpoint(tmp_path, monitor="cost")
    options = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(max_epochs=1, callbacks=saver, accelerator="cpu", **options)
    trainer.fit(module := Module("relu"), torch.utils.data.DataLoader([torch.tensor(X)], None))
    expected = module.net(torch.tensor(X)).detach()
    assert_same_logits(satrnn.load(saver.best_model_path, vocab=VOCAB), expected)
    with pytest.raises(satrnn.SatrnnError, match="records the activation 'relu'"):
        satrnn.load(saver.best_model_path, **TANH)


def reparametrised(torch, kind, seed):
    from torch.nn import utils
    from torch.nn.utils import parametrizations, prune

    torch.manual_seed(seed)
    network = torch_network(torch, 4, 10).requires_grad_()
    for module, name in [
        (network.core, "weight_hh_l0"),
        (network.fc, "weight"),
        (network.emb, "weight"),
    ]:
        if kind == "prune":
            prune.random_unstructured(module, name, 0.4)
        else:
            getattr(parametrizations if "." in kind else utils, kind.strip("."))(module, name)
    for _ in range(20):  # spectral norm's estimate settles as it is used
        network(torch.tensor(X))
    return network


@pytest.mark.parametrize(
    "kind", ["prune", "weight_norm", "spectral_norm", ".weight_norm", ".spectral_norm"]
)
def test_pruned_and_normalised_modules(torch, tmp_path, kind):
    trained, fresh = (reparametrised(torch, kind, seed) for seed in (1, 2))
    torch.save(trained.state_dict(), tmp_path / "m.pt")
    with pytest.raises(satrnn.SatrnnError, match=r"pruned or normalised.*from_torch"):
        satrnn.load(tmp_path / "m.pt", **TANH, tensors={"head": "fc.weight_orig"})
    fresh.load_state_dict(torch.load(tmp_path / "m.pt"))
    model = satrnn.from_torch(fresh.core, fresh.fc, fresh.emb, vocab=VOCAB)
    assert fresh.core.training
    assert all(
        torch.equal(value, trained.state_dict()[name]) for name, value in fresh.state_dict().items()
    )
    assert_same_logits(model, trained.eval()(torch.tensor(X)).detach())


@pytest.mark.parametrize("part", ["core", "fc"])
def test_live_modules_that_do_more_than_their_weights_are_refused(torch, part):
    network = torch_network(torch, 4, 10)
    halve = {"fc": lambda out: out / 2, "core": lambda out: (out[0] / 2, out[1])}[part]
    getattr(network, part).register_forward_hook(lambda module, given, out: halve(out))
    with pytest.raises(satrnn.SatrnnError, match="computes something other than its weights say"):
        satrnn.from_torch(network.core, network.fc, network.emb, vocab=VOCAB)


@pytest.mark.parametrize("kind", ["float64", "float32", "bfloat16"])
def test_live_modules_that_are_chaotic_or_clip_their_embedding(torch, kind):
    network = torch_network(torch, 4, 64, batch_first=True).to(getattr(torch, kind))
    network.core.weight_hh_l0 *= 300
    network.emb.max_norm = 0.5
    before = network.emb.weight.clone()
    model = satrnn.from_torch(network.core, network.fc, network.emb, vocab=VOCAB)
    assert torch.equal(network.emb.weight, before)
    columns = network.emb(torch.arange(7)).double() @ network.core.weight_ih_l0.double().T
    assert_close(model.Wx.T, columns, 1e-6)


@pytest.mark.parametrize(("hidden", "bias"), [(10, True), (10, False), (7, True)])
def test_tied_weights_whose_twin_safetensors_drops(torch, tmp_path, hidden, bias):
    from safetensors.torch import save_model

    network = torch_network(torch, hidden, hidden)
    network.fc = torch.nn.Linear(hidden, 7, bias).requires_grad_(False)
    network.fc.weight = network.emb.weight
    save_model(network, tmp_path / "m.safetensors")
    assert_same_logits(follow(tmp_path / "m.safetensors", **TANH), network(torch.tensor(X)))


def test_a_lone_matrix_that_may_serve_as_embedding_and_head(torch, tmp_path):
    network = torch_network(torch, 7, 7)
    del network.fc
    expected = network.core(network.emb(torch.tensor(X)))[0] @ network.emb.weight.T
    torch.save(network.state_dict(), path := tmp_path / "m.pt")
    assert_same_logits(follow(path, **TANH), expected)


def test_a_hand_written_lstm_is_refused_by_name(torch, tmp_path):
    layers = {"i2h": (7, 20), "h2h": (5, 20), "h2o": (5, 7)}
    torch.save(
        torch.nn.ModuleDict({n: torch.nn.Linear(*s) for n, s in layers.items()}).state_dict(),
        tmp_path / "m.pt",
    )
    with pytest.raises(satrnn.SatrnnError, match="it is an LSTM"):
        satrnn.load(tmp_path / "m.pt", **TANH)


@pytest.mark.parametrize("wrapper", ["checkpoint", "DataParallel", "compile"])
@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_our_own_export_under_a_prefix(torch, tmp_path, wrapper, activation):
    model = random_model(9, 256).replace(activation=activation)
    module = satrnn.to_torch(model)
    saved = {"model": module.state_dict()}
    if wrapper != "checkpoint":
        saved = (torch.compile if wrapper == "compile" else torch.nn.DataParallel)(
            module
        ).state_dict()
    torch.save(saved, tmp_path / "m.pt")
    assert satrnn.bpc(satrnn.load(tmp_path / "m.pt"), model.data) == satrnn.bpc(model)


@pytest.mark.parametrize("place", ["on one-hots", "before the head"])
def test_a_square_linear_is_not_taken_for_the_embedding(torch, tmp_path, place):
    network = torch_network(torch, None, 7)
    network.embed = torch.nn.Linear(7, 7, bias=False).requires_grad_(False)
    torch.save(network.state_dict(), path := tmp_path / "m.pt")
    with pytest.raises(
        satrnn.SatrnnError, match=r"is square.*embed.weight.T if it is a Linear on one-hots"
    ):
        satrnn.load(path, **TANH)
    x, named = torch.eye(7)[X], {"embedding": "embed.weight.T"}
    if place == "on one-hots":
        assert_same_logits(
            satrnn.load(path, **TANH, tensors=named), network.fc(network.core(network.embed(x))[0])
        )
    else:
        with pytest.raises(satrnn.SatrnnError, match="does not give the logits"):
            satrnn.load(
                path,
                **TANH,
                tensors=named,
                check=(X, network.fc(network.embed(network.core(x)[0]))),
            )


def hand_written(torch, layers, step, hidden):
    """The modules, and their logits. `step` gives z from the modules, a one-hot and the state."""
    cell = torch.nn.ModuleDict(
        {n: torch.nn.Linear(*shape) for n, shape in layers.items()}
    ).requires_grad_(False)
    states = [torch.zeros(hidden)]
    for x in torch.eye(7)[X]:
        states.append(step(cell, x, states[-1]).tanh())
    return cell, [*cell.values()][-1](torch.stack(states[1:]))


@pytest.mark.parametrize(
    ("names", "hidden"), [(("i2h", "h2h", "h2o"), 7), (("i2h", "h2h", "h2o"), 5), ("UWV", 10)]
)
def test_a_hand_written_cell(torch, tmp_path, names, hidden):
    layers = dict(zip(names, [(7, hidden), (hidden, hidden, False), (hidden, 7)], strict=True))
    cell, expected = hand_written(
        torch, layers, lambda c, x, h: c[names[0]](x) + c[names[1]](h), hidden
    )
    torch.save(cell.state_dict(), tmp_path / "m.pt")
    assert_same_logits(satrnn.load(tmp_path / "m.pt", **ELMAN), expected)


@pytest.mark.parametrize("hidden", [7, 10])
@pytest.mark.parametrize("role", ["input_then_state", "state_then_input"])
def test_one_layer_over_the_input_and_the_state_joined(torch, tmp_path, role, hidden):
    order = 1 if role == "input_then_state" else -1
    layers = {"i2h": (7 + hidden, hidden), "h2o": (hidden, 7)}
    cell, expected = hand_written(
        torch, layers, lambda c, x, h: c.i2h(torch.cat([x, h][::order])), hidden
    )
    torch.save(cell.state_dict(), path := tmp_path / "m.pt")
    with pytest.raises(satrnn.SatrnnError, match=f"order cannot be seen.*{role}"):
        satrnn.load(path, **TANH)
    assert_same_logits(satrnn.load(path, **ELMAN, tensors={role: "i2h.weight"}), expected)
    cell.h2o = torch.nn.Linear(7 + hidden, 7)
    torch.save(cell.state_dict(), path)
    with pytest.raises(satrnn.SatrnnError, match="head reads the input as well"):
        satrnn.load(path, **TANH)


def test_bare_parameters_are_named_with_their_orientation(torch, tmp_path):
    state = {
        "U": torch.randn(7, 5),
        "W": torch.randn(5, 5) / 3,
        "V": torch.randn(5, 7),
        "c": torch.randn(1, 7),
    }
    states = [torch.zeros(5)]
    for x in X:
        states.append((state["U"][x] + states[-1] @ state["W"]).tanh())
    torch.save(state, path := tmp_path / "m.pt")
    named = {"input": "U", "rnn": "W", "head": "V", "head_bias": "c"}
    with pytest.raises(satrnn.SatrnnError, match=r"taken as \[to, from\].*NAME.T"):
        satrnn.load(path, **TANH, tensors=named)
    named |= {role: f"{named[role]}.T" for role in ("input", "rnn", "head")}
    assert_same_logits(
        satrnn.load(path, **ELMAN, tensors=named), torch.stack(states[1:]) @ state["V"] + state["c"]
    )


@pytest.mark.parametrize("classes", [18, 1])
def test_a_classifier_of_a_list_of_texts(torch, tmp_path, classes):
    letters, texts = string.ascii_letters + " .,;'é", ["Sato", "O'Neal", "Bélanger"]
    network = torch.nn.ModuleDict(
        {"rnn": torch.nn.RNN(58, 16), "h2o": torch.nn.Linear(16, classes)}
    )
    rows = [torch.eye(58)[[*map(letters.index, text)]] for text in texts]
    logits = torch.cat([network.h2o(network.rnn(row)[1]) for row in rows]).detach()
    torch.save(network.state_dict(), path := tmp_path / "m.pt")
    options = {"vocab": letters, "activation": "tanh", "check": (texts, logits)}
    if classes > 1:
        with pytest.raises(satrnn.SatrnnError, match="58 symbols but has 18 outputs: pass labels"):
            satrnn.load(path, **options)
    model = satrnn.load(path, labels=[f"country {i}" for i in range(max(classes, 2))], **options)
    with pytest.raises(satrnn.SatrnnError, match=r"satrnn.Sequences\(texts\)"):
        satrnn.run(model, texts)
    words = satrnn.Sequences(texts)
    found = satrnn.run(model, words, positions=[*map(words.position, range(3))]).probabilities
    assert_close(found[:, -classes:], logits.softmax(1) if classes > 1 else logits.sigmoid(), 1e-5)


def test_whole_modules_are_refused_with_advice_that_works(torch, tmp_path):
    network, path = torch_network(torch, 4, 10), tmp_path / "m.pt"
    torch.save(torch.nn.ModuleDict(dict(network.named_children())), path)
    with pytest.raises(satrnn.SatrnnError, match=r"pickled.*torch.save\(module.state_dict\(\)"):
        satrnn.load(path, **TANH)
    torch.save(torch.load(path, weights_only=False).state_dict(), path)
    assert_same_logits(satrnn.load(path, **TANH), network(torch.tensor(X)))


def test_torchscript_is_refused_by_name(torch, tmp_path):
    """PyTorch no longer writes it, but knows it by this record."""
    torch.save({}, path := tmp_path / "m.pt")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("m/constants.pkl", b"")
    with pytest.raises(satrnn.SatrnnError, match="it is a TorchScript program"):
        satrnn.load(path, **TANH)


def test_the_format_before_zip_is_refused_with_advice_that_works(torch, tmp_path):
    network, path = torch_network(torch, 4, 10), tmp_path / "old.tar"
    torch.save(network.state_dict(), path, _use_new_zipfile_serialization=False)
    with pytest.raises(satrnn.SatrnnError, match=r"zip format.*weights_only=False"):
        satrnn.load(path, **TANH)
    torch.save(torch.load(path, weights_only=False), path)
    assert_same_logits(satrnn.load(path, **TANH), network(torch.tensor(X)))


REFUSED = [
    ("RNN", {"num_layers": 2}, "stacked"),
    ("RNN", {"bidirectional": True}, "bidirectional"),
    ("LSTM", {}, "LSTM"),
    ("GRU", {}, "GRU"),
]


@pytest.mark.parametrize(("kind", "options", "name"), REFUSED)
def test_other_networks_are_refused_by_name(torch, tmp_path, kind, options, name):
    pytest.importorskip("onnx")
    network = torch_network(torch, 4, 10, kind, **options)
    with pytest.raises(satrnn.SatrnnError, match=f"it is .*{name}"):
        satrnn.from_torch(network.core, network.fc, network.emb, vocab=VOCAB)
    export(torch, network, tmp_path / "m.onnx")
    torch.save(network.state_dict(), tmp_path / "m.pt")
    for path in tmp_path.iterdir():
        with pytest.raises(satrnn.SatrnnError, match=f"it is .*{name}"):
            satrnn.load(path, vocab=VOCAB)


def test_to_torch_module_can_be_pickled(torch, tmp_path):
    model = random_model(9, 7).replace(vocab=VOCAB, data=None, h0=[0.5] * 9)
    module = satrnn.to_torch(model)
    torch.save(module, tmp_path / "m.pt")
    for copy in (
        pickle.loads(pickle.dumps(module)),
        torch.load(tmp_path / "m.pt", weights_only=False),
    ):
        assert_same_logits(model, copy(torch.tensor(X)).detach())
