"""1 / (1 + exp(-x)), in loops that vectorise. numpy's `exp` does so only with AVX-512."""

import math

import numpy as np

from trustsql.udfs.compiling import compiled
from trustsql.udfs.inputs import Floats

_LIMIT = 708.0  # beyond it, `exp` leaves the normal doubles
_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32  # its small multiples are exact
_LN2_LOW = 1.9082149292705877e-10  # the rest of ln 2
_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_WHOLE = 2.0**52 + 1023  # adding it rounds, and leaves an exponent in the low bits


def sigmoid(margins: Floats) -> Floats:
    return _sigmoid(np.ascontiguousarray(margins).ravel()).reshape(margins.shape)


@compiled
def _sigmoid(margins: Floats) -> Floats:
    """exp(x) is 2 ** k times the series at x - k ln 2, which is small."""
    answers = np.empty(len(margins))
    for at in range(len(margins)):
        power = -margins[at]
        power = _LIMIT if power > _LIMIT else -_LIMIT if power < -_LIMIT else power
        shifted = power * (1 / math.log(2)) + _WHOLE
        rest = power - (shifted - _WHOLE) * _LN2_HIGH - (shifted - _WHOLE) * _LN2_LOW
        series = 0.0
        for term in _SERIES:
            series = series * rest + term
        scale = np.int64(np.float64(shifted).view(np.int64) << 52).view(np.float64)
        answers[at] = 1 / (1 + series * scale)
    return answers
