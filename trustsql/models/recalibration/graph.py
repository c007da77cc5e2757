"""Adds a map to the end of a stored graph, in the forms that the tuned kernels already read."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto

from trustsql.catalog.version import Predictor, Version, hash_of
from trustsql.coded_rows import ROW_CELLS, Floats
from trustsql.errors import TrustError
from trustsql.models.conversion.builder import GraphBuilder
from trustsql.models.conversion.convert import TIE_OUTPUT, add_outputs
from trustsql.models.conversion.curves import add_calibration, add_curve
from trustsql.models.conversion.links import both_classes
from trustsql.models.prediction import load_model
from trustsql.models.recalibration.maps import NumberMap, ProbabilityMap
from trustsql.udfs.general import GeneralModel
from trustsql.udfs.graph.nodes import ancestors, attributes, is_float_cast
from trustsql.udfs.loading import without_numba
from trustsql.udfs.model import Model
from trustsql.udfs.tuned import TunedModel

_AXES_AS_INPUT_FROM = 13  # the operator set


class _Builder(GraphBuilder):
    """A registered graph keeps its own operator sets, which may be old."""

    def row_sums(self, matrix: str) -> str:
        if self._opsets[""] >= _AXES_AS_INPUT_FROM:
            return super().row_sums(matrix)
        return self.add("ReduceSum", matrix, axes=[1])


class StoredGraph:
    """A version's graph, read from its output back."""

    def __init__(self, version: Version) -> None:
        self._version = version
        self._model = onnx.load_model_from_string(version.require_predictor().read_graph())
        self._producers = {name: node for node in self._model.graph.node for name in node.output}
        outputs = {
            each.name: self._producers[each.name].input[0] for each in self._model.graph.output
        }
        self._answer = outputs[self._model.graph.output[-1].name]
        self._ties = [tensor for name, tensor in outputs.items() if name.startswith(TIE_OUTPUT)]

    @property
    def has_log_link(self) -> bool:
        return self._last_step("Exp") is not None

    def _last_step(self, operator: str) -> NodeProto | None:
        """The node that makes the answer, if it is of this kind. Casts and copies do not count."""
        node = self._producers.get(self._answer)
        while node is not None and _passes_on(node, has_two_classes=operator == "Concat"):
            node = self._producers.get(node.input[0])
        return node if node is not None and node.op_type == operator else None

    def _second_class(self) -> str | None:
        """The tensor `p`, if the answer is `1 - p` and `p` side by side."""
        node = self._last_step("Concat")
        if node is None or len(node.input) != 2:
            return None
        first = self._producers.get(node.input[0])
        is_complement = first and first.op_type == "Sub" and first.input[1] == node.input[1]
        return node.input[1] if is_complement else None

    def with_map(self, mapping: ProbabilityMap | NumberMap) -> bytes:
        model, target = self._model, self._version.target
        opsets = {each.domain: each.version for each in model.opset_import}
        graph = _Builder([each.input for each in self._version.features], opsets)
        kept = GraphProto(
            node=ancestors(model.graph.node, [self._answer, *self._ties]),
            initializer=model.graph.initializer,
        )
        for name in _names(kept):
            graph.fresh_name(name)
        graph.include(kept, {})
        graph.needs_cells(
            int({each.key: each.value for each in model.metadata_props}.get(ROW_CELLS, 1))
        )
        graph.ties = self._ties
        if isinstance(mapping, NumberMap):
            outputs = self._add_line(graph, mapping)
        elif target.task == "binary":
            second = self._second_class() or graph.pick(self._answer, 1)
            outputs = both_classes(graph, add_curve(graph, graph.double(second), mapping.curves[0]))
        else:
            outputs = add_calibration(graph, self._answer, mapping.curves)
        add_outputs(graph, outputs, target.labels)
        return graph.finish()

    def _add_line(self, graph: GraphBuilder, mapping: NumberMap) -> str:
        if mapping.method == "scale" and (link := self._last_step("Exp")):
            # As a shift of the margin, so that SHAP values stay exact.
            shifted = graph.by("Add", graph.double(link.input[0]), math.log(mapping.slope))
            return graph.add("Exp", shifted)
        return graph.by("Add", graph.by("Mul", self._answer, mapping.slope), mapping.intercept)


def _passes_on(node: NodeProto, *, has_two_classes: bool) -> bool:
    if node.op_type == "Normalizer":
        return has_two_classes and attributes(node).get("norm") == "L1"
    return node.op_type == "Identity" or is_float_cast(node)


def _names(graph: GraphProto) -> Iterator[str]:
    tensors: list[TensorProto] = list(graph.initializer)
    yield from (each.name for each in [*tensors, *graph.input])
    for node in graph.node:
        yield from node.output
        for entry in node.attribute:
            if entry.HasField("g"):
                yield from _names(entry.g)


def checked_predictor(
    version: Version, graph: bytes, mapping: ProbabilityMap | NumberMap, sample: Floats
) -> Predictor:
    """The new predictor, once it gives the map of the version's own outputs on every path."""
    old, inputs = version.require_predictor(), [each.input for each in version.features]
    check_outputs, typical = np.array(old.check.outputs), np.array(version.typical)
    rows = np.vstack([np.array(old.check.rows, np.float64), sample])
    before = load_model(version, tuned=False).predict(rows)
    forms: list[Model] = [GeneralModel(graph, inputs, typical)]
    if old.path != "general":
        forms += without_numba(graph, inputs, typical), TunedModel(graph, inputs, typical)
    errors = np.max([np.abs(form.predict(rows) - mapping(before)) for form in forms], axis=(0, 2))
    if not (errors <= _tolerances(mapping, before, old.check.tolerance)).all():
        raise TrustError(
            f"The recalibrated graph of {version} differs from its map by {errors.max():.3g}."
            " Nothing was stored. Recalibrate the model where it was fitted, and `register` it.",
            code="parity_failed",
        )
    check = replace(
        old.check,
        outputs=mapping(check_outputs).tolist(),
        tolerance=float(_tolerances(mapping, check_outputs, old.check.tolerance).max()),
    )
    unit = float(np.abs(mapping(before)).max()) if isinstance(mapping, NumberMap) else 1.0
    return replace(
        old,
        graph_hash=hash_of(graph),
        read_graph=lambda: graph,
        parity_error=max(old.parity_error, float(errors.max()) / (unit or 1)),
        path=forms[-1].path,
        check=check,
    )


def _tolerances(mapping: ProbabilityMap | NumberMap, outputs: Floats, tolerance: float) -> Floats:
    """For each row. Where a map is steep, it magnifies the error that the old graph was allowed."""
    mapped, moved = mapping(outputs), np.zeros(len(outputs))
    for step in np.eye(outputs.shape[1]) * tolerance:
        moved += np.max([np.abs(mapping(outputs + own) - mapped) for own in (step, -step)], (0, 2))
    return np.maximum(moved, tolerance)
