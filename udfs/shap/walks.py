"""SHAP for trees of any size.

A row goes down each tree with 64 background rows at once, held as bits. It skips a subtree when
none of them can reach it any longer.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from trustsql.udfs.compiling import compiled
from trustsql.udfs.inputs import Array, Floats, Integers
from trustsql.udfs.shap.branches import SHARES, Branches, find_left

_WORD = 64
_u = np.uint64


class TreeWalks:
    def __init__(self, trees: Branches, background: Floats) -> None:
        """`background` is encoded, as [column, row]."""
        self._trees, self._shares = trees, SHARES / background.shape[1]
        self._levels = trees.levels
        groups = np.split(background, range(_WORD, background.shape[1], _WORD), axis=1)
        self._groups = [
            (
                _u((1 << group.shape[1]) - 1),
                _failures(trees.branches, trees.members, self._levels, np.ascontiguousarray(group)),
            )
            for group in groups
        ]

    def add(self, encoded: Floats, values: Floats) -> None:
        """Add into `values` [output, feature, row]."""
        trees, rows = self._trees, np.ascontiguousarray(encoded.T)
        for everyone, failures in self._groups:
            _walk(
                trees.branches,
                trees.members,
                trees.bounds,
                self._levels,
                everyone,
                failures,
                self._shares,
                rows,
                values,
            )


@compiled
def _failures(branches: Array, members: Floats, levels: int, background: Floats) -> Array:
    """For each branch, the rows that have failed its feature so far, and those that just did."""
    failures = np.zeros((len(branches), 2), np.uint64)
    path, left = np.empty(levels, np.int64), np.empty(background.shape[1], np.bool_)
    for at in range(len(branches)):
        branch = branches[at]
        path[branch["depth"]] = at
        find_left(branch, members, background[branch["column"]], left)
        here, before = _u(0), _u(0)
        for row in range(len(left)):
            here |= _u(left[row] != branch["is_left"]) << _u(row)
        for above in path[: branch["depth"]]:
            if branches[above]["slot"] == branch["slot"]:
                before = failures[above, 0]
        failures[at, 0], failures[at, 1] = here | before, here & ~before
    return failures


@compiled
def _walk(
    branches: Array,
    members: Floats,
    bounds: Integers,
    levels: int,
    everyone: np.uint64,
    failures: Array,
    shares: Floats,
    rows: Floats,
    values: Floats,
) -> None:
    # The state above each depth: who can still get there, and the slots that the row has failed.
    alive, barred = np.full(levels + 1, everyone), np.zeros(levels + 1, np.uint64)
    losses, debits = np.zeros(levels + 1, np.int64), np.zeros(levels + 1)
    # The path's branches. Each is settled with its feature when another takes its place.
    features, needed = np.zeros(levels, np.uint16), np.zeros(levels, np.uint64)
    credits, is_debited = np.zeros(levels), np.zeros(levels)
    for tree in range(len(bounds) - 1):
        output = branches[bounds[tree + 1] - 1]["output"]
        for row in range(len(rows)):
            at, open_depths, debit = bounds[tree], 0, 0.0
            while True:
                is_done = at == bounds[tree + 1]
                branch = branches[_u(at - is_done)]
                depth = 0 if is_done else int(branch["depth"])
                while open_depths > depth:
                    open_depths -= 1
                    past = _u(open_depths)
                    change = credits[past] - is_debited[past] * (debit - debits[past])
                    values[output, features[past], row] += change
                if is_done:
                    break

                value, here, below = rows[row, branch["column"]], _u(depth), _u(depth + 1)
                left = value <= branch["threshold"]
                for member in range(branch["set_start"], branch["set_stop"]):
                    left |= members[_u(member)] == value
                left |= branch["missing_left"] & (value != value)
                slot = _u(branch["slot"])
                failed = barred[here] | _u(left != branch["is_left"]) << slot
                reaching = alive[here] & ~(failures[_u(at), 0] * (failed >> slot & _u(1)))
                if not reaching:
                    at += branch["size"]
                    continue
                is_new = failed != barred[here]
                alive[below], barred[below], losses[below] = reaching, failed, losses[here] + is_new
                features[here], needed[here] = branch["feature"], failures[_u(at), 1]
                credits[here], is_debited[here], debits[here] = 0.0, is_new, debit
                at, open_depths = at + 1, depth + 1

                while reaching and branch["size"] == 1:
                    other, gains, lost = _u(trailing_zeros(reaching)), _u(0), losses[below]
                    reaching &= reaching - _u(1)
                    for step in range(open_depths):
                        gains += needed[step] >> other & _u(1)
                    if lost:
                        debit += branch["value"] * shares[_u(lost - 1), gains]
                    if gains:
                        credit = branch["value"] * shares[gains - _u(1), _u(lost)]
                        for step in range(open_depths):
                            credits[step] += credit if needed[step] >> other & _u(1) else 0.0
