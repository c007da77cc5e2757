"""Converts a smooth or piecewise smooth function of one number, by asking it for its values.

ONNX has no interpolation, splines or normal quantiles. So the function is stored as a table of
polynomials, one for each range of its input, that match it to about the last digit.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from trustsql.coded_rows import Floats
from trustsql.models.conversion.builder import DryRun, GraphBuilder, UnsupportedError
from trustsql.models.conversion.ensemble import add_bin_number

Function = Callable[[Floats], Floats]  # from [value] to [value, output]

_DEGREE = 5
_EXACT = 2e-14  # relative to the function's largest value
_NOISE = 1e-8  # an error below this that halving does not reduce is the function's own rounding
_MOST_PIECES = 100_000
_NODES = (1 - np.cos(np.pi * (np.arange(_DEGREE + 1) + 0.5) / (_DEGREE + 1))) / 2
_CHECKS = np.array([0, 0.08, 0.5, 0.92, 1])


class _Pieces(NamedTuple):
    """Polynomials in `(x - start) / width`, each for the values above the last piece's end."""

    ends: Floats
    starts: Floats
    widths: Floats
    coefficients: Floats  # [piece, power, output]


def add_pieces(
    graph: GraphBuilder, tensor: str, function: Function, knots: Floats, outer_degree: int = 0
) -> list[str]:
    """One tensor for each output of a function, which may jump or bend at its knots.

    Beyond the first and the last knot, it must be a polynomial of at most `outer_degree`.
    """
    knots = np.unique(knots)
    if isinstance(graph, DryRun):
        return [""] * function(knots[:1]).shape[1]
    pieces = _fit(function, knots, outer_degree)
    piece = add_bin_number(graph, tensor, pieces.ends[:-1])

    def looked_up(table: Floats) -> str:
        return graph.add("Gather", graph.constant(table), piece)

    along = graph.add("Sub", tensor, looked_up(pieces.starts))
    along = graph.add("Div", along, looked_up(pieces.widths))
    outputs = []
    for powers in pieces.coefficients.T:
        # Keeping a power of 1 makes the value NaN for a missing input.
        degree = max([1, *np.flatnonzero(powers.any(axis=1))])
        value = looked_up(powers[degree])
        for coefficients in powers[degree - 1 :: -1]:
            value = graph.add("Add", graph.add("Mul", value, along), looked_up(coefficients))
        outputs.append(value)
    return outputs


def _fit(function: Function, knots: Floats, outer_degree: int) -> _Pieces:
    at_knots = function(knots)
    tolerance = _EXACT * max(np.abs(at_knots).max(), 1e-300)
    points = np.zeros((len(knots), _DEGREE + 1, at_knots.shape[1]))
    points[:, 0] = at_knots
    found = [_Pieces(knots, knots, np.ones(len(knots)), points)]

    # Dividing by less than 1 could overflow, and a constant needs no particular scale.
    span = np.array([np.ptp(knots) if outer_degree and len(knots) > 1 else 1.0])
    sides = [(np.nextafter(knots[:1], -np.inf), knots[:1], -span), ([np.inf], knots[-1:], span)]
    for end, start, width in sides:
        own = _through(function, start, width, np.arange(1.0, outer_degree + 2))
        found.append(_Pieces(np.asarray(end), start, width, own))

    low, high = np.nextafter(knots[:-1], np.inf), np.nextafter(knots[1:], -np.inf)
    low, high = low[low <= high], high[low <= high]
    before = np.full(len(low), np.inf)
    while len(low):
        widths = np.where(high > low, high - low, 1.0)
        coefficients, errors = _lowest_degree(function, low, high, tolerance)
        is_noise = (errors > before / 2) & (errors < tolerance * _NOISE / _EXACT)
        done = (errors <= tolerance) | is_noise | (low == high)
        found.append(_Pieces(high[done], low[done], widths[done], coefficients[done]))
        low, high, before = low[~done], high[~done], np.tile(errors[~done], 2)
        middle = np.minimum(low + (high - low) / 2, np.nextafter(high, -np.inf))
        low, high = np.r_[low, np.nextafter(middle, np.inf)], np.r_[middle, high]
        if len(low) + sum(len(each.ends) for each in found) > _MOST_PIECES:
            raise UnsupportedError("is too irregular a function to store")
    joined = [np.concatenate(each) for each in zip(*found, strict=True)]
    return _Pieces(*(each[np.argsort(joined[0])] for each in joined))


def _lowest_degree(
    function: Function, low: Floats, high: Floats, tolerance: float
) -> tuple[Floats, Floats]:
    """For each range, a line if that fits and otherwise a full polynomial, with its error."""
    widths = high - low
    checked = np.minimum(low[:, None] + widths[:, None] * _CHECKS, high[:, None])
    wanted = function(checked.ravel()).reshape(*checked.shape, -1)
    along = (checked - low[:, None]) / np.where(widths > 0, widths, 1)[:, None]
    terms = along[:, :, None] ** np.arange(_DEGREE + 1)
    lines = np.zeros((len(low), _DEGREE + 1, wanted.shape[2]))
    lines[:, 0], lines[:, 1] = wanted[:, 0], wanted[:, -1] - wanted[:, 0]
    curves = _through(function, low, widths, _NODES)
    line_errors, curve_errors = (
        np.abs(terms @ each - wanted).max(axis=(1, 2)) for each in (lines, curves)
    )
    is_line = line_errors <= np.maximum(curve_errors, tolerance)
    return np.where(is_line[:, None, None], lines, curves), np.minimum(line_errors, curve_errors)


def _through(function: Function, starts: Floats, widths: Floats, nodes: Floats) -> Floats:
    """The polynomials through the function's values at these shares of each width."""
    points = starts[:, None] + widths[:, None] * nodes
    values = function(points.ravel()).reshape(*points.shape, -1)
    solved = np.linalg.solve(np.vander(nodes, increasing=True), values - values[:, :1])
    solved[:, 0] += values[:, 0]
    return np.pad(solved, [(0, 0), (0, _DEGREE + 1 - len(nodes)), (0, 0)])
