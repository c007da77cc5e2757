"""Builds the whole graph, from raw columns to the prediction."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from onnx import TensorProto

from trustsql.coded_rows import Input
from trustsql.models.conversion.builder import ML_DOMAIN, GraphBuilder
from trustsql.models.conversion.dispatch import refusing
from trustsql.models.conversion.estimators import add_estimator
from trustsql.models.conversion.fields import EstimatorOutput, Field
from trustsql.models.conversion.links import both_classes, winner

TIE_OUTPUT = "distance_tie"


def convert(estimator: Any, inputs: Sequence[Input], labels: Sequence[str]) -> bytes:
    """Convert an estimator that was fitted on coded rows. A regression has no labels."""
    graph = GraphBuilder(inputs)
    columns = [
        Field(each.name)
        if each.categories is None
        else Field(add_codes(graph, each), np.arange(each.missing_code + 1.0))
        for each in inputs
    ]
    with refusing():
        answer = add_estimator(graph, estimator, columns)
    add_outputs(graph, outputs_of(graph, answer, len(labels)), labels)
    return graph.finish()


def add_codes(graph: GraphBuilder, column: Input) -> str:
    """Add the node that maps a category's text to its integer code."""
    return graph.add(
        "LabelEncoder",
        column.name,
        domain=ML_DOMAIN,
        keys_strings=column.texts.tolist(),
        values_int64s=list(range(len(column.texts))),
        default_int64=column.unseen_code,
    )


def outputs_of(graph: GraphBuilder, answer: EstimatorOutput, classes: int) -> str:
    """The model's output: a regression's prediction, or one column for each class.

    A class's column holds its probability. Without probabilities, it is 1 for the predicted class.
    """
    output = answer.output or winner(graph, answer.votes or answer.margins or "", classes)
    return both_classes(graph, output) if classes == 2 else output


def add_outputs(
    graph: GraphBuilder, outputs: str, labels: Sequence[str], order: Sequence[int] = ()
) -> None:
    """Declare the graph's outputs. `order` gives each label's column in `outputs`."""
    if list(order) != sorted(order):
        outputs = graph.pick(outputs, *order)
    if labels:
        # Older operator sets have no ArgMax of doubles.
        compared = outputs if graph.has_current_opsets else graph.single(outputs)
        choice = graph.add("ArgMax", compared, axis=1)
        label = graph.add("Gather", graph.constant(labels, object), choice)
        graph.output("prediction", label, TensorProto.STRING, 1)
    if graph.ties:
        is_tied = reduce(lambda first, second: graph.add("Or", first, second), graph.ties)
        graph.output(TIE_OUTPUT, is_tied, TensorProto.BOOL, 1)
    name = "probabilities" if labels else "prediction"
    graph.output(name, outputs, TensorProto.DOUBLE, len(labels) or 1)
