"""What a Keras model's configuration says that its weights cannot."""

import json
import re
from typing import Any

import numpy as np

from satrnn._util.errors import FormatError
from satrnn.formats.contents import unsupported
from satrnn.formats.keras_calls import validate_calls
from satrnn.formats.task_records import FinalActivation, TaskRecord

_INERT = {"Dropout", "SpatialDropout1D", "GaussianNoise", "GaussianDropout", "AlphaDropout"}
_CHAIN = re.compile(r"(Embedding |CategoryEncoding )?SimpleRNN Dense (Softmax |Sigmoid )?")
_ENDINGS = {"softmax": "Softmax", "log_softmax": "Softmax", "sigmoid": "Sigmoid"}
_FINAL_ACTIVATIONS: dict[str, FinalActivation] = {"Softmax": "softmax", "Sigmoid": "sigmoid"}
_REFUSED = {
    "LSTM": "an LSTM",
    "CuDNNLSTM": "an LSTM",
    "GRU": "a GRU",
    "CuDNNGRU": "a GRU",
    "Bidirectional": "bidirectional",
    "StackedRNN": "a stacked RNN",
}
_KERAS_MODULE = re.compile(r"(tf_|tensorflow\.(python\.)?)?keras\b")
_RECURRENT_CLASS = re.compile(r'"class_name": "\w*(RNN|LSTM|GRU)')
# Options that are checked below, that the weights show, or that do not affect inference.
_KNOWN_OPTION = re.compile(
    r"\w+_(initializer|regularizer|constraint)|name|trainable|dtype|autocast|seed"
    r"|batch_input_shape|batch_shape|input_shape|input_dim|input_length|output_dim|num_tokens"
    r"|units|use_bias|activation|axis|output_mode|sparse|use_one_hot_matmul|cell|layer"
    r"|return_sequences|return_state|stateful|unroll|implementation|zero_output_for_mask"
    r"|enable_caching_device|dropout|recurrent_dropout|rate|noise_shape|stddev"
    r"|lora_rank|lora_alpha|quantization_config"  # Keras saves merged or integer weights
)
# Options that change the function unless they are false.
_UNSUPPORTED_OPTIONS = ("go_backwards", "mask_zero", "time_major")


def _unwrapped(layer: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    kind, options = layer["class_name"], layer["config"]
    if not _KERAS_MODULE.match(layer.get("module", "keras") or ""):  # its name may be a built-in's
        return f"custom {kind}", options
    if kind in ("TimeDistributed", "RNN"):
        inner_kind, inner_options = _unwrapped(options["cell" if kind == "RNN" else "layer"])
        return re.sub(r"Cells?$", "", inner_kind), options | inner_options
    return kind, options


def _validate_options(kind: str, options: dict[str, Any]) -> None:
    for name, value in options.items():
        if name in _UNSUPPORTED_OPTIONS:
            if value and name == "time_major":
                raise FormatError(
                    "its RNN has time_major, so it reads its first axis as time. If your inputs "
                    "are [time, batch], save the weights alone and load those"
                )
            if value:
                raise unsupported(f"an RNN with {name}")
        elif not _KNOWN_OPTION.fullmatch(name):
            raise FormatError(
                f"its {kind} layer has the unknown option {name:.40}={value!r:.40}, which may "
                "change what it computes. If it does not, save the weights alone and load those"
            )
    if kind == "CategoryEncoding" and options["output_mode"] != "one_hot":
        raise unsupported("a network whose inputs are counted, not one-hot")


def _list_operations(layers: list[tuple[str, dict[str, Any]]]) -> list[str]:
    """Return the class of each layer that affects inference, and each final activation."""
    operations, has_time_axis = [], False
    for kind, options in layers:
        activation = options.get("activation") or "linear"
        if kind == "Softmax" and np.ravel(options["axis"]).tolist() not in (
            [-1],
            [1 + has_time_axis],
        ):
            raise unsupported("a network whose Softmax runs over another axis than the outputs")
        operations += [kind] * (kind not in (*_INERT, "Activation"))
        if kind == "SimpleRNN":
            has_time_axis = options["return_sequences"]
        elif kind.startswith("custom"):
            raise unsupported(f"a network with the {kind:.60} layer")
        elif activation in [*_ENDINGS]:
            operations.append(_ENDINGS[activation])
        elif activation != "linear":
            raise unsupported(f"a network with a {activation!r:.40} layer")
    return operations


def parse_model_config(config: dict[str, Any]) -> tuple[dict[str, Any], FinalActivation | None]:
    """Return Model's arguments and the final activation, if the layers form an Elman network."""
    match config.get("config"):
        case [*listed] | {"layers": [*listed]} if all(isinstance(item, dict) for item in listed):
            layers = [layer for layer in listed if layer["class_name"] != "InputLayer"]
        case _:
            return {}, None  # weights alone, or a subclassed model
    unwrapped = [_unwrapped(layer) for layer in layers]
    kinds = [kind for kind, _ in unwrapped]
    if refused := [_REFUSED[kind] for kind in kinds if kind in _REFUSED]:
        raise unsupported(refused[0])
    if not _RECURRENT_CLASS.search(json.dumps(layers)):
        raise unsupported(f"a network with no recurrent layer, only {', '.join(kinds)!r:.200}")
    if kinds.count("SimpleRNN") > 1:
        raise unsupported("a stacked RNN")
    operations = _list_operations(unwrapped)
    if not _CHAIN.fullmatch(" ".join([*operations, ""])):
        raise unsupported(f"a network of the layers {', '.join(operations)!r:.200}")
    for kind, options in unwrapped:
        _validate_options(kind, options)
    facts = {"activation": dict(unwrapped)["SimpleRNN"]["activation"], "cell": "elman"}
    if (h0 := validate_calls(layers, [options for _, options in unwrapped])) is not None:
        facts["h0"] = h0
    return facts, _FINAL_ACTIVATIONS.get(operations[-1], "linear")


def parse_loss(loss: Any) -> TaskRecord:
    """`loss` is a name, a serialized function or class, or a list or dict of those by output."""
    match loss:
        case str(name) | {"class_name": "function", "config": str(name)}:
            return TaskRecord(loss=name, from_logits=False)
        case {"class_name": "LossFunctionWrapper", "config": {"fn": function} as options}:
            return parse_loss(function)._replace(from_logits=bool(options.get("from_logits")))
        case {"class_name": "__tuple__", "config": {"value": losses}}:
            return parse_loss(losses)
        case {"class_name": str(name), "config": dict(options)}:
            return TaskRecord(loss=name, from_logits=bool(options.get("from_logits")))
        case list() | dict():
            losses = loss.values() if isinstance(loss, dict) else loss
            records = set(map(parse_loss, losses)) - {TaskRecord()}
            if len(records) > 1:
                raise unsupported("a network with several losses")
            return next(iter(records), TaskRecord())
    return TaskRecord()
