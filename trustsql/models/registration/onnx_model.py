"""An ONNX model from another tool, wrapped so that it takes raw columns."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import onnx.compose
from onnx import ModelProto, TensorProto, ValueInfoProto, helper

from trustsql.coded_rows import MISSING_TEXT, Array, Floats, Integers
from trustsql.errors import TrustError, listed
from trustsql.models.conversion.builder import ML_DOMAIN, GraphBuilder
from trustsql.models.conversion.convert import add_outputs
from trustsql.models.conversion.fields import Usage, objects
from trustsql.models.conversion.links import both_classes
from trustsql.models.registration import onnx_reading as reading
from trustsql.models.registration.column_values import ModelColumn, text_of
from trustsql.models.registration.original import ModelInput, Original, Outputs
from trustsql.udfs.general import start_session

_PREFIX = "file/"
_FLOATS = {TensorProto.FLOAT, TensorProto.DOUBLE}
_LABELS = {TensorProto.INT64, TensorProto.INT32, TensorProto.STRING}
# These have no rule for a missing value, though some still give a number for it.
_ARITHMETIC = ("CDist", "Gemm", "Linear", "MatMul", "SVM", "TopK")


class _GraphInput(NamedTuple):
    name: str
    element_type: int
    shape: list[int]  # after the rows; 0 where it is not given

    @property
    def width(self) -> int:
        return int(np.prod(self.shape))


class OnnxModel(Original):
    algorithm = "onnx"

    def __init__(self, model: ModelProto) -> None:
        with _loading():  # from here on, onnxruntime has checked that the graph is well formed
            self._model = model = reading.prepared(model)
            start_session(model.SerializeToString())
        self._inputs = list(map(_read_input, model.graph.input))
        is_by_column = all(each.width == 1 for each in self._inputs)
        self.names = [each.name for each in self._inputs] if is_by_column else None
        self.width = sum(each.width for each in self._inputs) or None
        self._scores, self._label, self._classes = _find_outputs(model)
        self._has_probabilities, self._is_second_only = True, False
        self._usages: list[Usage] = []
        watched = [
            node.input[0] for node in model.graph.node if node.op_type.startswith(_ARITHMETIC)
        ]
        with _loading():
            self._session = reading.session_for(
                model, [*filter(None, (self._scores, self._label)), *watched]
            )

    def own_name(self, column: str) -> str:
        """skl2onnx replaces spaces and signs, and puts an underscore before a leading digit."""
        return re.sub(r"^(?=[0-9])", "_", re.sub(r"[^\w+]", "_", column))

    def _with_columns(self, columns: Sequence[Any]) -> Iterator[tuple[_GraphInput, Sequence[Any]]]:
        """Pair each input of the model with its slice of `columns`."""
        start = 0
        for graph_input in self._inputs:
            width = graph_input.width or len(columns) - (self.width or 0)
            yield graph_input, columns[start : start + width]
            start += width

    def survey(self, usages: list[Usage]) -> None:
        self._usages, marks = usages, {}
        for graph_input, own in self._with_columns(usages):
            for usage in own:
                usage.is_read, usage.is_category = (
                    True,
                    graph_input.element_type == TensorProto.STRING,
                )
                usage.is_number = not usage.is_category
                marks[usage.name] = (
                    objects([f"\x1f{usage.name}"]) if usage.is_category else np.ones(1)
                )
        texts = [each for each in usages if each.is_category]
        known = reading.known_categories(
            self._model, self._feeds(marks), [marks[each.name][0] for each in texts]
        )
        for usage, own in zip(texts, known.values(), strict=True):
            usage.known = [*own]

    def _feeds(self, given: ModelInput) -> dict[str, Array]:
        feeds = {}
        for graph_input, own in self._with_columns(self._usages):
            values = np.column_stack([given[each.name] for each in own])
            dtype = helper.tensor_dtype_to_np_dtype(graph_input.element_type)
            with np.errstate(all="ignore"):
                fed = _as_texts(values) if dtype.kind == "O" else values.astype(dtype)
            if dtype.kind in "biu" and (fed != values).any():
                raise ValueError(f"its input '{graph_input.name}' takes only {dtype}")
            feeds[graph_input.name] = fed.reshape(
                len(fed), *(size or -1 for size in graph_input.shape)
            )
        return feeds

    def _run(self, given: ModelInput) -> dict[str, Array]:
        feeds = self._feeds(given)
        count = len(next(iter(feeds.values())))
        names = [each.name for each in self._session.get_outputs()]
        made = dict(zip(names, self._session.run(None, feeds), strict=True))
        for name, values in made.items():
            if name not in {self._scores, self._label} and np.isnan(values).any():
                raise ValueError("a missing value reaches its arithmetic")
        return {name: made[name].reshape(count, -1) for name in (self._scores, self._label) if name}

    def describe_outputs(self, given: ModelInput, *, is_target_binary: bool) -> Outputs:
        scores = self._run(given).get(self._scores or "", np.full((1, 1), np.nan))
        width, are_shares = scores.shape[1], ((scores > -1e-6) & (scores < 1 + 1e-6)).all()
        is_classifier = bool(self._label or self._classes or width > 1)
        if not is_classifier and not (is_target_binary and are_shares):
            return Outputs(())
        self._is_second_only = width == 1
        self._classes = self._classes or list(range(max(width, 2)))
        is_whole = width == len(self._classes) and np.allclose(scores.sum(axis=1), 1, atol=1e-4)
        self._has_probabilities = bool(
            are_shares and (is_whole or (width, len(self._classes)) == (1, 2))
        )
        if not (self._has_probabilities or self._label):
            raise TrustError(
                f"The ONNX model's output '{self._scores}' has {width} columns that are not"
                " probabilities, and it gives no label. End it in a softmax, or in one prediction.",
                code="unsupported_model",
            )
        return Outputs(self._classes, self._has_probabilities)

    def outputs(self, given: ModelInput) -> Floats:
        made = self._run(given)
        if self._scores is None and not self._classes:
            return np.zeros(made[self._label or ""].shape)  # its classes are not yet described
        if self._scores is None or not self._has_probabilities:
            return np.asarray(made[self._label or ""] == objects(self._classes), np.float64)
        scores = made[self._scores].astype(np.float64)
        return np.hstack([1 - scores, scores]) if scores.shape[1] < len(self._classes) else scores

    def decisions(self, given: ModelInput) -> Integers | None:
        if self._label is None:
            return None
        return np.asarray((self._run(given)[self._label] == objects(self._classes)).argmax(axis=1))

    def graphs(
        self, columns: Sequence[ModelColumn], labels: Sequence[str], order: Sequence[int]
    ) -> Iterator[bytes]:
        with _loading():
            model, opsets = reading.with_recent_opset(self._model)
        graph = GraphBuilder([each.feature.input for each in columns], opsets)
        feeds = {
            _PREFIX + graph_input.name: _feed(graph, graph_input, own)
            for graph_input, own in self._with_columns(columns)
        }
        graph.include(onnx.compose.add_prefix_graph(model.graph, _PREFIX), feeds)
        if self._has_probabilities:
            width = 1 if not labels or self._is_second_only else len(labels)
            outputs = graph.double(_reshaped(graph, f"{_PREFIX}{self._scores}", [width]))
            outputs = both_classes(graph, outputs) if labels and width == 1 else outputs
        else:
            label, classes = _reshaped(graph, f"{_PREFIX}{self._label}", [1]), self._classes
            if isinstance(classes[0], str):
                label, classes = _positions(graph, label, classes), list(range(len(classes)))
            whole = graph.add("Cast", label, to=TensorProto.INT64)
            outputs = graph.double(graph.add("Equal", whole, graph.constant([classes], np.int64)))
        add_outputs(graph, outputs, labels, order)
        yield graph.finish()


@contextmanager
def _loading() -> Iterator[None]:
    try:
        yield
    except TrustError:
        raise
    except Exception as error:
        raise TrustError(
            f"onnxruntime cannot load this ONNX model: {error}", code="unsupported_model"
        ) from error


def _read_input(value: ValueInfoProto) -> _GraphInput:
    if not value.type.HasField("tensor_type"):
        raise TrustError(
            f"The ONNX model's input '{value.name}' is not a tensor. Export it with one input for"
            " each column, or with one matrix.",
            code="unsupported_model",
        )
    tensor = value.type.tensor_type
    shape = [each.dim_value for each in tensor.shape.dim[1:]] if tensor.HasField("shape") else [0]
    return _GraphInput(value.name, tensor.elem_type, shape)


def _find_outputs(model: ModelProto) -> tuple[str | None, str | None, list[Any]]:
    """Find the tensors of the scores (before any ZipMap) and of the label, and the classes."""
    zipped = [node for node in model.graph.node if node.op_type == "ZipMap"]
    kinds = {each.name: each.type.tensor_type.elem_type for each in model.graph.output}
    scores = [node.input[0] for node in zipped] or [one for one in kinds if kinds[one] in _FLOATS]
    scores = [name for name in scores if "prob" in name.lower()] or scores
    labels = [name for name in kinds if kinds[name] in _LABELS]
    if len(scores) > 1 or not (scores or labels):
        raise TrustError(
            f"The ONNX model has the outputs {listed(kinds)}, and must have one of probabilities or"
            " one prediction. Export it with just that, or name the right one 'probabilities'.",
            code="unsupported_model",
        )
    named = [*(node.output[0] for node in zipped), *labels]
    classes = reading.find_classes(model, named[0]) if named else None
    return next(iter(scores), None), next(iter(labels), None), classes or []


def _as_texts(values: Array) -> Array:
    texts = (text_of(each) if each == each else MISSING_TEXT for each in values.ravel())
    return objects(texts).reshape(values.shape)


def _positions(graph: GraphBuilder, tensor: str, texts: Sequence[str], default: int = -1) -> str:
    """Map texts to positions with CategoryMapper, which is the same in every operator set."""
    return graph.add(
        "CategoryMapper",
        tensor,
        domain=ML_DOMAIN,
        cats_strings=list(texts),
        cats_int64s=list(range(len(texts))),
        default_int64=default,
    )


def _reshaped(graph: GraphBuilder, tensor: str, shape: Sequence[int]) -> str:
    return graph.add("Reshape", tensor, graph.constant([-1, *shape], np.int64))


def _feed(graph: GraphBuilder, graph_input: _GraphInput, columns: Sequence[ModelColumn]) -> str:
    tensors = []
    for column in columns:
        tensor, codes = column.feature.name, column.feature.input
        if column.values is None:
            tensor = graph.add("Cast", tensor, to=graph_input.element_type)
        elif (spellings := _as_texts(column.values)).tolist() != codes.texts.tolist():
            positions = _positions(graph, tensor, codes.texts.tolist(), codes.unseen_code)
            tensor = graph.add("Gather", graph.constant(spellings, object), positions)
        tensors.append(tensor)
    joined = graph.side_by_side(tensors)
    return joined if len(graph_input.shape) == 1 else _reshaped(graph, joined, graph_input.shape)
