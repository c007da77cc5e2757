"""Inspects an ONNX model that another tool wrote."""

from collections.abc import Iterator, Mapping, Sequence
from math import isqrt
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnx.version_converter
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, numpy_helper

from trustsql.coded_rows import Array
from trustsql.errors import TrustError
from trustsql.models.conversion.builder import MOST_FLAG_CELLS
from trustsql.udfs.general import start_session
from trustsql.udfs.graph.nodes import ancestors, attributes, reads

_OLDEST_OPSET = 9
# These pass text on as it is, or compare it with a list of their own.
_MOVING_TEXT = {
    *("ArrayFeatureExtractor", "Concat", "Flatten", "Gather", "Identity", "Reshape", "Shape"),
    *("Slice", "Split", "Squeeze", "Transpose", "Unsqueeze", "Where"),
}
_LOOKING_UP_TEXT = {"CategoryMapper", "Equal", "LabelEncoder", "OneHotEncoder"}
_LISTS_OF_TEXT = ("cats_strings", "classes_strings", "keys_strings", "keys_tensor")


def require_self_contained(model: ModelProto) -> None:
    if any(each.data_location == TensorProto.EXTERNAL for each in _tensors(model)):
        raise TrustError(
            "This ONNX model points to outside data, and a stored model must be one self-contained"
            " graph. Save it again without external data.",
            code="unsupported_model",
        )


def prepared(model: ModelProto) -> ModelProto:
    """A self-contained copy that takes any number of rows, and only the inputs that it reads."""
    require_self_contained(model)
    model = onnx.inliner.inline_local_functions(model) if model.functions else _copy(model)
    for node in model.graph.node:
        if node.op_type == "OneHotEncoder":
            _require_few_levels(node)
    graph, constants = model.graph, {each.name for each in model.graph.initializer}
    read = {name for node in graph.node for name in reads(node)} - constants
    inputs = [each for each in graph.input if each.name in read]
    del graph.input[:], graph.value_info[:]
    graph.input.extend(inputs)
    for value in [*graph.input, *graph.output]:
        for rows in value.type.tensor_type.shape.dim[:1]:
            rows.dim_param = "rows"
    model.ir_version = max(model.ir_version, 4)  # before it, constants had to be inputs too
    return model


def _require_few_levels(encoder: NodeProto) -> None:
    levels = sum(len(each.strings) + len(each.ints) for each in encoder.attribute)
    if levels**2 > MOST_FLAG_CELLS:
        raise TrustError(
            f"This ONNX model has a one-hot encoding of {levels:,} levels, and a file's may have at"
            f" most {isqrt(MOST_FLAG_CELLS):,}. Register the fitted pipeline, or its skops file.",
            code="limit_exceeded",
        )


def with_recent_opset(model: ModelProto) -> tuple[ModelProto, dict[str, int]]:
    """Upgrade a model that is too old to wrap. Also gives its operator sets."""
    opsets = {
        each.domain.replace("ai.onnx", "", each.domain == "ai.onnx"): each.version
        for each in model.opset_import
    }
    is_plain = all(node.domain or node.op_type == "Identity" for node in model.graph.node)
    if opsets.get("", 0) < _OLDEST_OPSET:
        if not is_plain:
            model = onnx.version_converter.convert_version(model, _OLDEST_OPSET)
        opsets[""] = _OLDEST_OPSET
    return model, {"ai.onnx.ml": 1} | opsets


def _copy(model: ModelProto) -> ModelProto:
    copied = ModelProto()
    copied.CopyFrom(model)
    return copied


def _tensors(message: Any) -> Iterator[TensorProto]:
    """Every tensor, at any depth."""
    if isinstance(message, TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for each in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors(each)


def session_for(model: ModelProto, tensors: Sequence[str]) -> Any:
    """A session whose outputs are these tensors, and which runs only what they need."""
    part = _copy(model)
    del part.graph.node[:], part.graph.output[:]
    part.graph.node.extend(ancestors(model.graph.node, tensors))
    part.graph.output.extend(ValueInfoProto(name=name) for name in dict.fromkeys(tensors))
    return start_session(part.SerializeToString())


def known_categories(
    model: ModelProto, feeds: Mapping[str, Array], marks: Sequence[str]
) -> dict[str, list[str]]:
    """Find each text column's categories, by tracing a unique marker value through the graph."""
    constants = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    carriers = {name: values for name, values in feeds.items() if values.dtype == object}
    known: dict[str, list[str]] = {mark: [] for mark in marks}
    for node in model.graph.node:
        met = [carriers[name] for name in node.input if name in carriers]
        if not met:
            continue
        if node.op_type in _LOOKING_UP_TEXT:
            for mark in known.keys() & {text for values in met for text in values.ravel()}:
                known[mark] += _texts_in(node, constants)
        elif node.op_type in _MOVING_TEXT or attributes(node).get("to") == TensorProto.STRING:
            made = session_for(model, node.output).run(None, feeds)
            pairs = zip(node.output, made, strict=True)
            carriers |= {name: values for name, values in pairs if values.dtype == object}
        else:
            raise TrustError(
                f"The model cannot be converted: its step {node.op_type} reads free text, and text"
                " can only be a category here. Nothing was stored.",
                code="unsupported_model",
            )
    return known


def _texts_in(node: NodeProto, constants: Mapping[str, Array]) -> list[str]:
    options = attributes(node)
    lists = [options.get(name) for name in _LISTS_OF_TEXT] + [*map(constants.get, node.input)]
    return [text for each in lists if each is not None for text in np.ravel(each).tolist()]


def find_classes(model: ModelProto, tensor: str) -> list[Any] | None:
    """Find the list of class labels that this output picks from."""
    constants = {each.name: each for each in model.graph.initializer}
    for node in ancestors(model.graph.node, [tensor])[::-1]:
        if node.op_type in {"ArrayFeatureExtractor", "Gather"} and node.input[0] in constants:
            return list(numpy_helper.to_array(constants[node.input[0]]).ravel().tolist())
        if node.op_type in {"ArgMax", "Greater"}:
            break
        for name, labels in attributes(node).items():
            if name.startswith("classlabels_"):
                return list(labels.tolist())
    return None
