"""Converts raw margins to probabilities and predicted classes."""

import numpy as np

from trustsql.models.conversion.builder import GraphBuilder


def logistic(graph: GraphBuilder, margins: str, classes: int) -> str:
    return graph.add("Sigmoid", margins) if classes == 2 else graph.add("Softmax", margins, axis=1)


def both_classes(graph: GraphBuilder, second: str) -> str:
    return graph.side_by_side([graph.add("Sub", graph.constant(1), second), second])


def normalised(graph: GraphBuilder, shares: str, classes: int, noise: float = 0) -> str:
    """Each class's own probability, scaled to add up to 1. If all are 0, they are equal."""
    if classes == 2:
        return shares
    total = graph.row_sums(shares)
    is_empty = graph.by("LessOrEqual", total, noise)
    return graph.add(
        "Where", is_empty, graph.constant(1 / classes), graph.add("Div", shares, total)
    )


def winner(graph: GraphBuilder, margins: str, classes: int) -> str:
    """1 for the class with the largest margin, the first of equals. NaN stays NaN."""
    if classes == 2:
        wins = graph.by("Greater", margins, 0)
    else:
        positions = graph.constant([np.arange(classes)], np.int64)
        wins = graph.add("Equal", graph.add("ArgMax", margins, axis=1), positions)
    return graph.add("Add", graph.double(wins), graph.by("Mul", graph.row_sums(margins), 0))
