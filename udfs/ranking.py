"""Orders each row's effects by size, ties in feature order, with one integer sort."""

import numpy as np

from trustsql.udfs.inputs import Floats, Integers

# The low bits of a size give way to the tie-breakers. Sizes then count as equal within one part in
# a billion, so the order does not depend on the order in which a path happened to add its terms.
_SLOT_BITS = 11
_TIE_BITS = 2 * _SLOT_BITS
_SLOT_MASK = (1 << _SLOT_BITS) - 1
MAX_FEATURES = _SLOT_MASK + 1


def _keys(values: Floats, features: Integers) -> Integers:
    keys: Integers = np.abs(values).view(np.int64)
    keys += 1 << (_TIE_BITS - 1)
    keys &= -(1 << _TIE_BITS)
    keys |= ((_SLOT_MASK - features) << _SLOT_BITS) | np.arange(values.shape[1])
    return keys


def largest(effects: Floats, features: Integers, top: int) -> Integers:
    """The slots of each row's `top` largest effects, largest first."""
    keys = _keys(effects, features)
    keys.sort(axis=1)
    return keys[:, : -top - 1 : -1] & _SLOT_MASK


def extremes(changes: Floats, top: int) -> Integers:
    """Each row's `top` most negative and `top` most positive features."""
    keys = _keys(changes, np.arange(changes.shape[1]))
    np.copysign(keys.view(np.float64), changes, out=keys.view(np.float64))
    keys.view(np.float64).sort(axis=1)
    return keys[:, np.r_[:top, -top:0]] & _SLOT_MASK


def pick(values: Floats, slots: Integers) -> Floats:
    """`values[row, slots[row]]`, several times faster than `take_along_axis`."""
    starts = np.arange(0, values.size, values.shape[1])
    return values.ravel().take(slots + starts[:, None])
