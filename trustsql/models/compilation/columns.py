"""A number's preprocessing in SQL. A category needs none: each of its codes is looked up."""

import numpy as np

from trustsql.coded_rows import Floats
from trustsql.engines.quoting import Sql
from trustsql.models.compilation.operators import LARGEST, Operators, Term
from trustsql.udfs.graph.columns import Column, encode_values
from trustsql.udfs.graph.nodes import UnrecognisedError


def ranges(edges: Floats) -> tuple[Floats, Floats]:
    """The edges in order, and a value from each of the (low, high] ranges that they make."""
    edges = np.unique(edges[np.abs(edges) < LARGEST])
    return edges, np.append(edges, np.nextafter(edges[-1], np.inf) if len(edges) else 0.0)


def stepwise(operators: Operators, value: Sql, edges: Floats, heights: Floats) -> Term:
    if (heights == heights[0]).all():
        return float(heights[0])
    pieces = [operators.sql(each) for each in heights.tolist()]
    return operators.program.piecewise(value, edges.tolist(), pieces)


def encoded(operators: Operators, column: Column, value: Sql) -> Term:
    """The column, for a value that is not missing."""
    if column.is_flat:
        edges, points = ranges(np.array(column.breaks, np.float64))
        return stepwise(operators, value, edges, encode_values([column], points)[:, 0])
    if not column.operands:
        return value
    with np.errstate(all="ignore"):
        dtype = column.encode(np.ones(1)).dtype
    if column.operator == "Lookup":
        raise UnrecognisedError("a step of its preprocessing looks up a computed number")
    operands = [
        encoded(operators, each, value) if isinstance(each, Column) else float(each)
        for each in column.operands
    ]
    if column.operator == "Floor" and dtype.kind == "i":  # a cast, which rounds toward zero
        (given,) = operands
        below, above = operators("Max", given, 0.0), operators("Max", operators("Neg", given), 0.0)
        return operators("Sub", operators("Floor", below), operators("Floor", above))
    result = operators(column.operator, *operands)
    return operators.as_float32(result) if dtype == np.float32 else result
