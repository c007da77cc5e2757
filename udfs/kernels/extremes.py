"""Narrows a row's features to those that could be its reasons, before the link is computed."""

import numpy as np

from trustsql.udfs.compiling import compiled
from trustsql.udfs.inputs import MAX_FEATURES, Floats, Integers

_ROWS_PER_BLOCK = 256
_LAST_FEATURE = MAX_FEATURES - 1
_ROUNDED_BITS = 22


@compiled
def extremes(margins: Floats, changes: Floats, top: int) -> tuple[Floats, Integers]:
    """Each row's `top` highest and `top` lowest changes, as margins and features, [slot, row].

    The margins have one more slot, the last, for the row as it is. A change is rounded and carries
    its feature in its low bits, so plain minima and maxima sort it, ties in feature order.
    """
    moved = np.empty((2 * top + 1, len(margins)))
    features = np.empty((2 * top, len(margins)), np.int64)
    kept = np.empty((2 * top, _ROWS_PER_BLOCK))
    rising, falling = np.zeros(_ROWS_PER_BLOCK), np.zeros(_ROWS_PER_BLOCK)
    change_bits, kept_bits = changes.view(np.int64), kept.view(np.int64)
    rising_bits, falling_bits = rising.view(np.int64), falling.view(np.int64)
    for first in range(0, len(margins), _ROWS_PER_BLOCK):
        count = min(_ROWS_PER_BLOCK, len(margins) - first)
        kept[:top], kept[top:] = -np.inf, np.inf
        for feature in range(len(changes)):
            block = change_bits[feature, first:]
            for row in range(count):
                rounded = (block[row] + (1 << _ROUNDED_BITS - 1)) & -(1 << _ROUNDED_BITS)
                rising_bits[row] = falling_bits[row] = rounded | _LAST_FEATURE - feature
            for slot in range(top):
                for row in range(_ROWS_PER_BLOCK):
                    held, new = kept[slot, row], rising[row]
                    kept[slot, row] = new if new > held else held
                    rising[row] = held if new > held else new
                for row in range(_ROWS_PER_BLOCK):
                    held, new = kept[top + slot, row], falling[row]
                    kept[top + slot, row] = new if new < held else held
                    falling[row] = held if new < held else new
        own = margins[first : first + count]
        for slot in range(2 * top):
            keys, named, at_typical = kept_bits[slot], features[slot, first:], moved[slot, first:]
            for row in range(count):
                # A feature past the last is left by a change that is not a number.
                feature = min(_LAST_FEATURE - (keys[row] & _LAST_FEATURE), len(changes) - 1)
                named[row] = feature
                at_typical[row] = own[row] + changes[np.uint64(feature), np.uint64(first + row)]
    for row in range(len(margins)):
        moved[2 * top, row] = margins[row]
    return moved, features
