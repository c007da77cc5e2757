"""A sequence of elementwise operations, such as a shift and a sigmoid, in one compiled call."""

import math
from enum import IntEnum

import numpy as np

from trustsql.coded_rows import Floats
from trustsql.udfs.compiling import compiled

_LIMIT = 708.0  # beyond it, `exp` leaves the normal doubles
_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32  # its small multiples are exact
_LN2_LOW = 1.9082149292705877e-10  # the rest of ln 2
# Padé's exp(x) is p(x) / p(-x), to 2e-19 where it is used. These are p's, from the highest power.
_PADE = [math.comb(6, power) / math.perm(12, power) for power in range(6, -1, -1)]
_EVEN, _ODD = tuple(_PADE[::2]), tuple(_PADE[1::2])
_WHOLE = 2.0**52 + 1023  # adding it rounds, and leaves an exponent in the low bits


class Operation(IntEnum):
    ADD = 0
    MULTIPLY = 1
    DIVIDE = 2
    EXP = 3
    SIGMOID = 4


class Formula:
    """Each step is an operation and its other operand, if it has one."""

    keeps_order = True

    def __init__(self, steps: list[tuple[Operation, float]]) -> None:
        self._steps = np.array(steps, np.float64)

    def __call__(self, values: Floats) -> Floats:
        return _apply(self._steps, values)


@compiled
def _apply(steps: Floats, given: Floats) -> Floats:
    answers = np.empty(given.shape)
    for at in range(len(given)):
        source, values = given[at], answers[at]
        for row in range(len(values)):
            values[row] = source[row]
        for operation, operand in steps:
            for row in range(len(values)):
                if operation == Operation.ADD.value:
                    values[row] += operand
                elif operation == Operation.MULTIPLY.value:
                    values[row] *= operand
                elif operation == Operation.DIVIDE.value:
                    values[row] /= operand
            if operation == Operation.EXP.value:
                for row in range(len(values)):  # assigning to a slice takes 2 s to compile
                    values[row] = np.exp(values[row])
            elif operation == Operation.SIGMOID.value:
                _take_sigmoid(values)
    return answers


@compiled
def _take_sigmoid(values: Floats) -> None:
    """1 / (1 + exp(-x)), vectorised. It uses exp(x) = 2 ** k * exp(x - k ln 2) for a whole k."""
    for at in range(len(values)):
        power = -values[at]
        power = _LIMIT if power > _LIMIT else -_LIMIT if power < -_LIMIT else power
        shifted = power * (1 / math.log(2)) + _WHOLE
        rest = power - (shifted - _WHOLE) * _LN2_HIGH - (shifted - _WHOLE) * _LN2_LOW
        square, even, odd = rest * rest, _EVEN[0], _ODD[0]
        for term in _EVEN[1:]:
            even = even * square + term
        for term in _ODD[1:]:
            odd = odd * square + term
        above, below = even + odd * rest, even - odd * rest
        scale = np.int64(np.float64(shifted).view(np.int64) << 52).view(np.float64)
        values[at] = below / (below + above * scale)
