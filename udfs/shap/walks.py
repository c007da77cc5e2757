"""Interventional SHAP for deep trees, which skips most of their leaves if the background is small.

Rows go down each tree together. Rows that have failed the same features (see `branches`) form a
group. A group has a bit set of the background rows with which it could still reach the current
node. A group with none stops there, and at a leaf each group's values are computed once.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from trustsql.coded_rows import Array, Floats
from trustsql.udfs.compiling import compiled
from trustsql.udfs.shap.branches import MAX_PATH_FEATURES, SHARES, Branches

_WORD = 64
_ROWS_PER_BLOCK = 1024
_u = np.uint64


class TreeWalks:
    def __init__(self, trees: Branches, background: Floats, count: int) -> None:
        """`background` is encoded, as [column, row], with `count` rows and then padding."""
        self._trees, self._shares = (trees.branches, trees.members, trees.levels), SHARES / count
        words = [(1 << min(_WORD, count - first)) - 1 for first in range(0, count, _WORD)]
        self._all_background = np.array(words, np.uint64)
        self._failures = _failures(*self._trees, background[:, :count].copy(), len(words))

    def add(self, encoded: Floats, count: int, values: Floats) -> None:
        """Add into `values` [output, feature, row]. Both have `count` rows and then padding."""
        encoded, values = encoded[:, :count], values[:, :, :count]
        for first in range(0, encoded.shape[1], _ROWS_PER_BLOCK):
            block = np.ascontiguousarray(encoded[:, first : first + _ROWS_PER_BLOCK])
            found = np.zeros((len(values), block.shape[1], values.shape[1]))
            _walk(*self._trees, self._all_background, self._failures, self._shares, block, found)
            values[:, :, first : first + _ROWS_PER_BLOCK] += found.transpose(0, 2, 1)


@compiled
def _find_left(branch: Array, members: Floats, values: Floats, left: Array) -> None:
    """Which of these values the branch's node sends left."""
    threshold, missing_left = branch["threshold"], branch["missing_left"]
    for row in range(len(values)):
        left[row] = (values[row] <= threshold) | (missing_left & (values[row] != values[row]))
    for member in members[branch["set_start"] : branch["set_stop"]]:
        for row in range(len(values)):
            left[row] |= values[row] == member


@compiled
def _failures(
    branches: Array, members: Floats, levels: int, background: Floats, words: int
) -> Array:
    """The background rows that have failed each branch's feature so far, as [branch, word]."""
    failures = np.zeros((len(branches), words), np.uint64)
    path, left = np.empty(levels, np.int64), np.empty(background.shape[1], np.bool_)
    for at in range(len(branches)):
        branch = branches[at]
        path[branch["depth"]] = at
        _find_left(branch, members, background[branch["column"]], left)
        for row in range(len(left)):
            failures[at, row // _WORD] |= _u(left[row] != branch["is_left"]) << _u(row % _WORD)
        for above in path[: branch["depth"]]:
            if branches[above]["slot"] == branch["slot"]:
                for word in range(words):
                    failures[at, word] |= failures[above, word]
    return failures


@compiled
def _walk(
    branches: Array,
    members: Floats,
    levels: int,
    all_background: Array,
    failures: Array,
    shares: Floats,
    encoded: Floats,
    values: Floats,
) -> None:
    """Add into `values` [output, row, feature]."""
    size, words = encoded.shape[1], len(all_background)
    # Above each depth: the rows still going and their groups; each group's failed slots and bits.
    rows, groups = np.zeros((2, levels + 1, size + 1), np.uint16)
    row_failures = np.zeros((levels + 1, size + 1), np.uint64)
    alive = np.zeros((levels + 1, size + 1, words), np.uint64)
    row_counts, group_counts = np.full(levels + 1, size), np.ones(levels + 1, np.int64)
    rows[0], alive[0, 0] = np.arange(size + 1), all_background

    path, features = np.empty(levels, np.int64), np.empty(MAX_PATH_FEATURES, np.uint64)
    needed = np.empty((words, MAX_PATH_FEATURES), np.uint64)
    seen, left = np.empty(size), np.empty(size, np.bool_)
    states, successors = np.empty(size, np.uint32), np.zeros(2 * size, np.uint16)
    contributions = np.empty((size, MAX_PATH_FEATURES))
    at = 0
    while at < len(branches):
        branch = branches[at]
        here, below, slot = _u(branch["depth"]), _u(branch["depth"] + 1), _u(branch["slot"])
        count, column = row_counts[here], _u(branch["column"])
        path[here], features[slot] = at, branch["feature"]

        # A row's state is its group, and whether it has now failed this feature.
        for index in range(count):
            seen[index] = encoded[column, rows[here, index]]
        _find_left(branch, members, seen[:count], left)
        for state in range(2 * group_counts[here]):
            successors[state] = 0
        for index in range(count):
            group = _u(groups[here, index])
            fails = _u(left[index] != branch["is_left"]) | row_failures[here, group] >> slot & _u(1)
            states[index] = group + group + fails
            successors[states[index]] = 1
        formed = _u(0)
        for state in range(2 * group_counts[here]):
            group, fails, any_left = _u(state >> 1), _u(state & 1), _u(0)
            for word in range(words):
                remaining = alive[here, group, word] & ~(failures[_u(at), word] * fails)
                alive[below, formed, word] = remaining
                any_left |= remaining
            row_failures[below, formed] = row_failures[here, group] | fails << slot
            goes_on = _u(successors[state]) & _u(any_left != 0)
            formed += goes_on
            successors[state] = formed * goes_on  # from 1; 0 if it stops here
        going = _u(0)
        for index in range(count):
            successor = successors[states[index]]
            rows[below, going], groups[below, going] = rows[here, index], successor - 1
            going += _u(successor != 0)
        row_counts[below], group_counts[below] = going, formed

        if going and branch["size"] == 1:
            width, own = branch["width"], values[branch["output"]]
            for above in path[:below]:
                for word in range(words):
                    needed[word, branches[above]["slot"]] = failures[above, word]
            _share_leaf(
                branch, row_failures[below, :formed], alive[below], needed, shares, contributions
            )
            for index in range(going):
                row, group = _u(rows[below, index]), _u(groups[below, index])
                for place in range(width):
                    own[row, features[place]] += contributions[group, place]
        at += 1 if going else branch["size"]


@compiled
def _share_leaf(
    leaf: Array,
    row_failures: Array,
    alive: Array,
    needed: Array,
    shares: Floats,
    contributions: Floats,
) -> None:
    """Fill in `contributions` [group, slot]. `needed` [word, slot] has the failing rows."""
    width, value = leaf["width"], leaf["value"]
    for group in range(len(row_failures)):
        losses, debit = _u(0), 0.0
        for slot in range(width):
            losses += row_failures[group] >> _u(slot) & _u(1)
            contributions[group, slot] = 0.0
        for word in range(len(needed)):
            waiting = alive[group, word]
            while waiting:
                other, gains = _u(trailing_zeros(waiting)), _u(0)
                waiting &= waiting - _u(1)
                for slot in range(width):
                    gains += needed[word, slot] >> other & _u(1)
                debit += value * shares[losses - _u(losses > 0), gains]
                credit = value * shares[gains - _u(gains > 0), losses]
                for slot in range(width):
                    contributions[group, slot] += credit * np.int64(
                        needed[word, slot] >> other & _u(1)
                    )
        for slot in range(width):
            contributions[group, slot] -= debit * np.int64(row_failures[group] >> _u(slot) & _u(1))
