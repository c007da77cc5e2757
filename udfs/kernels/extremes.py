"""Narrows a row's features to those that could be its reasons, before the link is computed."""

import numpy as np

from trustsql.coded_rows import MAX_FEATURES, Floats, Integers
from trustsql.udfs.compiling import compiled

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
    # Each feature reads one array and writes the other: in place, the loops would not vectorise.
    kept, spare = np.empty((2, top + 1, _ROWS_PER_BLOCK)), np.empty((2, top + 1, _ROWS_PER_BLOCK))
    kept[0, 0] = spare[0, 0] = np.inf  # so that each of the highest has one above it
    kept[1, 0] = spare[1, 0] = -np.inf
    new = np.zeros(_ROWS_PER_BLOCK)
    change_bits, new_bits = changes.view(np.int64), new.view(np.int64)
    for first in range(0, len(margins), _ROWS_PER_BLOCK):
        count = min(_ROWS_PER_BLOCK, len(margins) - first)
        kept[0, 1:], kept[1, 1:] = -np.inf, np.inf
        for feature in range(len(changes)):
            block = change_bits[feature, first:]
            for row in range(count):
                rounded = (block[row] + (1 << _ROUNDED_BITS - 1)) & -(1 << _ROUNDED_BITS)
                new_bits[row] = rounded | _LAST_FEATURE - feature
            for slot in range(top):
                for row in range(_ROWS_PER_BLOCK):
                    spare[0, slot + 1, row] = min(
                        kept[0, slot, row], max(kept[0, slot + 1, row], new[row])
                    )
                for row in range(_ROWS_PER_BLOCK):
                    spare[1, slot + 1, row] = max(
                        kept[1, slot, row], min(kept[1, slot + 1, row], new[row])
                    )
            kept, spare = spare, kept
        own = margins[first : first + count]
        for slot in range(2 * top):
            keys = kept[slot // top, slot % top + 1].view(np.int64)
            named, at_typical = features[slot, first:], moved[slot, first:]
            for row in range(count):
                # A feature past the last is left by a change that is not a number.
                feature = min(_LAST_FEATURE - (keys[row] & _LAST_FEATURE), len(changes) - 1)
                named[row] = feature
                at_typical[row] = own[row] + changes[np.uint64(feature), np.uint64(first + row)]
    for row in range(len(margins)):
        moved[2 * top, row] = margins[row]
    return moved, features
