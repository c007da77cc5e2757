"""The whole graph: raw columns in, the answer out."""

from collections.abc import Sequence
from typing import Any

from onnx import TensorProto

from trustsql.export.builder import ML_DOMAIN, GraphBuilder
from trustsql.export.estimators import add_estimator
from trustsql.udfs.inputs import MISSING_TEXT, Input


def convert(estimator: Any, inputs: Sequence[Input], labels: Sequence[str]) -> bytes:
    """Convert an estimator that was fitted on coded rows. A regression has no labels."""
    graph = GraphBuilder(inputs)
    answer = add_estimator(graph, estimator, [_coded(graph, column) for column in inputs])
    if len(labels) == 2:
        answer = graph.side_by_side([graph.add("Sub", graph.constant(1), answer), answer])
    if labels:
        choice = graph.add("ArgMax", answer, axis=1)
        label = graph.add("Gather", graph.constant(labels, object), choice)
        graph.output("prediction", label, TensorProto.STRING, 1)
        graph.output("probabilities", answer, TensorProto.DOUBLE, len(labels))
    else:
        graph.output("prediction", answer, TensorProto.DOUBLE, 1)
    return graph.finish()


def _coded(graph: GraphBuilder, column: Input) -> str:
    if column.categories is None:
        return column.name
    codes = graph.add(
        "LabelEncoder",
        column.name,
        domain=ML_DOMAIN,
        keys_strings=[*column.categories, MISSING_TEXT],
        values_int64s=[*range(len(column.categories)), column.missing_code],
        default_int64=column.unseen_code,
    )
    return graph.double(codes)
