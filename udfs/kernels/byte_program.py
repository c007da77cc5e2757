"""Lays trees out as steps on bytes, and their leaves as digits to look up.

A slot holds one byte for each row of a block: a constant, a byte to test, or a leaf's number.
Trees go a round at a time, so that the slots stay in cache.
"""

from typing import NamedTuple

import numpy as np

from trustsql.udfs.graph.trees import Trees
from trustsql.udfs.inputs import Array, Floats, Integers
from trustsql.udfs.kernels.byte_sorter import Tests
from trustsql.udfs.kernels.byte_vectors import (
    DIGIT_BITS,
    DIGITS_PER_PASS,
    LEAVES_PER_PAGE,
    as_page,
    as_steps,
)

MAX_LEAVES = 256
MAX_PAGES = 256  # as many bytes as 16 bits can add up
FIRST_TEST = 2 * MAX_LEAVES  # the slots before it: each leaf's number, then one tree's nodes
_PAGES_PER_ROUND = 16
_PASS = 2.0 ** (DIGIT_BITS * DIGITS_PER_PASS)
_FEWEST_PASSES, _MOST_PASSES = 2, 4  # the bits of a float32, and of a double
# The largest unit, as a share of a usual leaf. A model that has float32 leaves rounds far more.
_FOR_FLOATS, _FOR_DOUBLES = 2.0**-20, 2.0**-32
_LARGEST_UNIT = 1e-12  # for doubles, whatever their scale


class Layout(NamedTuple):
    """Nodes from the roots down, with each tree's leaves numbered from left to right."""

    nodes: Integers
    tree: Integers
    depth: Integers
    below: Integers  # [node, side]: a position in `nodes`, or -1 for a leaf
    first_leaf: Integers  # [node, side]
    leaf_count: Integers  # [node, side]
    first_page: Integers  # of each tree, and one past the last
    leaf_values: Floats  # by page, then place


class Program(NamedTuple):
    branches: Array  # see `branch`
    forks: Array  # see `fork`
    trees: Integers  # where its branches and forks start, its slot, its page; and one past the last
    rounds: Integers  # where its trees, pages and runs start; and one past the last
    pages: Integers  # its tree's slot, its first leaf, and the slot for its digits
    runs: Integers  # a feature's place in `features`, and where its lookups start and stop
    lookups: Array  # see `add_digits`
    features: Integers  # a feature, and how many lookups it has
    page_digits: Array  # [pass, page, digit, place]
    lookup_digits: Array  # [pass, lookup, digit, place]
    units: Floats  # what 1 is worth in each pass
    leaf_values: Floats
    slot_count: int


def lay_out(trees: Trees, roots: Integers) -> Layout:
    levels = list(trees.levels(roots))
    nodes, tree = map(np.concatenate, zip(*levels, strict=True))
    depth = np.repeat(np.arange(len(levels)), [len(level) for level, _ in levels])
    children = trees.children[nodes]
    below = np.full_like(children, -1)
    below[children >= 0] = np.arange(len(roots), len(nodes))
    leaf_count, first_leaf = np.ones_like(below), np.zeros_like(below)
    at_depth = [np.flatnonzero(depth == level) for level in range(len(levels))]
    for at in reversed(at_depth):
        leaf_count[at] = np.where(below[at] < 0, 1, leaf_count[below[at]].sum(axis=2))
    for at in at_depth:
        first_leaf[at, 1] = first_leaf[at, 0] + leaf_count[at, 0]
        first_leaf[below[at][below[at] >= 0], 0] = first_leaf[at][below[at] >= 0]
    first_page = np.cumsum([0, *page_counts(leaf_count[: len(roots)].sum(axis=1))])
    leaf_values = np.full(first_page[-1] * LEAVES_PER_PAGE, np.nan)
    places = first_page[tree, None] * LEAVES_PER_PAGE + first_leaf
    leaf_values[places[below < 0]] = trees.leaf_value[~children[below < 0]]
    return Layout(nodes, tree, depth, below, first_leaf, leaf_count, first_page, leaf_values)


def page_counts(leaf_counts: Integers) -> Integers:
    return -(-leaf_counts // LEAVES_PER_PAGE)


def write_program(
    layout: Layout, tests: Tests, owners: Integers, typical_side: Integers
) -> Program:
    """`owners` is each node's feature, and `typical_side` where that one's typical value goes."""
    tree, first_page = layout.tree, layout.first_page
    tree_count, every = len(first_page) - 1, np.arange(len(tree))
    _, round_of_tree = np.unique(first_page[:-1] // _PAGES_PER_ROUND, return_inverse=True)
    tree_of_page = np.repeat(np.arange(tree_count), np.diff(first_page))

    # A node's slot gets the leaf that each row would reach from there, from the bottom up.
    node_slot = MAX_LEAVES + _places_within(tree)
    free = FIRST_TEST + tests.byte.max() + 1
    root_slot = node_slot[:tree_count] = free + _places_within(round_of_tree)
    side_slot = np.where(layout.below < 0, layout.first_leaf, node_slot[layout.below])
    yes, no = side_slot[every, tests.side], side_slot[every, 1 - tests.side]
    branches = as_steps([node_slot, FIRST_TEST + tests.byte, yes, no], tests.mask, tests.bound)

    # With a feature replaced, a row that is on the other side of one of its nodes than the typical
    # value moves to the leaf that it reaches on the typical side. These forks go from the top down.
    forks = np.flatnonzero(_can_be_reached(layout, owners, typical_side))
    side = typical_side[forks]
    low, count = layout.first_leaf[forks, 1 - side], layout.leaf_count[forks, 1 - side]
    (variant_tree, variant_feature), variant = np.unique(
        np.stack([tree[forks], owners[forks]]), axis=1, return_inverse=True
    )
    # A fork to a lone leaf takes no step: the leaves that it moves get that one's digits.
    is_step = layout.below[forks, side] >= 0
    stepped, opening = np.unique(variant[is_step], return_index=True)
    variant_slot = root_slot[variant_tree]
    variant_slot[stepped] = (
        root_slot.max() + 1 + _places_within(round_of_tree[variant_tree[stepped]])
    )
    before = variant_slot[variant]
    before[np.flatnonzero(is_step)[opening]] = root_slot[variant_tree[stepped]]
    # Shifted to the top of the signed bytes, a range takes one comparison.
    moves = as_steps(
        [variant_slot[variant], before, side_slot[forks, side]], 128 - low - count, 127 - count
    )[is_step]

    # A variant is looked up in each page that has a leaf that its forks move from, or step to.
    first = np.where(is_step, layout.first_leaf[forks, 0], low)
    fork, leaf = _ranges(first, np.where(is_step, layout.leaf_count[forks].sum(axis=1), count))
    features, feature = np.unique(variant_feature, return_inverse=True)
    runs, run = np.unique(
        round_of_tree[variant_tree] * len(features) + feature, return_inverse=True
    )
    page_of = first_page[tree[forks[fork]]] + leaf // LEAVES_PER_PAGE
    keys, one, lookup = np.unique(
        run[variant[fork]] * first_page[-1] + page_of, return_index=True, return_inverse=True
    )
    looked_up, page = variant[fork[one]], page_of[one]
    run_starts = keys.searchsorted(np.arange(len(runs) + 1) * first_page[-1])
    leaves = page[:, None] * LEAVES_PER_PAGE + np.arange(LEAVES_PER_PAGE)
    lone_leaf = first_page[tree[forks]] * LEAVES_PER_PAGE + layout.first_leaf[forks, side]
    is_lone = ~is_step[fork]
    leaves[lookup[is_lone], leaf[is_lone] % LEAVES_PER_PAGE] = lone_leaf[fork[is_lone]]

    page_leaf = _places_within(tree_of_page) * LEAVES_PER_PAGE
    round_of_page = round_of_tree[tree_of_page]
    digit_slot = variant_slot.max() + 1 + DIGITS_PER_PASS * _places_within(round_of_page)
    digits, units = _digits(layout, tree_of_page)
    step_tree, bounds = tree[forks[is_step]], np.arange(round_of_tree[-1] + 2)
    starts = (np.sort(each).searchsorted(np.arange(tree_count + 1)) for each in (tree, step_tree))
    return Program(
        branches=branches[np.lexsort([-layout.depth, tree])],
        forks=moves[step_tree.argsort(kind="stable")],
        trees=np.column_stack([*starts, np.append(root_slot, 0), first_page]),
        rounds=np.column_stack(
            [
                each.searchsorted(bounds)
                for each in (round_of_tree, round_of_page, runs // len(features))
            ]
        ),
        pages=np.column_stack([root_slot[tree_of_page], page_leaf, digit_slot]),
        runs=np.column_stack([runs % len(features), run_starts[:-1], run_starts[1:]]),
        lookups=as_steps([variant_slot[looked_up], digit_slot[page]], page_leaf[page], page * 0),
        features=np.column_stack([features, np.bincount(feature[looked_up])]),
        page_digits=_pages(digits, np.arange(digits.shape[2]).reshape(-1, LEAVES_PER_PAGE)),
        lookup_digits=_pages(digits, leaves),
        units=units,
        leaf_values=layout.leaf_values,
        slot_count=int(digit_slot.max()) + DIGITS_PER_PASS,
    )


def _ranges(starts: Integers, counts: Integers) -> tuple[Integers, Integers]:
    """Every number of every range, and which range it is in."""
    which = np.repeat(np.arange(len(starts)), counts)
    return which, np.arange(len(which)) + (starts + counts - counts.cumsum())[which]


def _pages(digits: Array, leaves: Integers) -> Array:
    return np.ascontiguousarray(as_page(digits[:, :, leaves]).swapaxes(1, 2))


def _places_within(groups: Integers) -> Integers:
    """For each item, how many before it are in its group."""
    order, places = groups.argsort(kind="stable"), np.empty_like(groups)
    places[order] = np.arange(len(groups)) - groups[order].searchsorted(groups[order])
    return places


def _can_be_reached(layout: Layout, owners: Integers, typical_side: Integers) -> Array:
    """For each node, whether its own feature's typical value can get there."""
    parent, side = np.full((2, len(owners)), -1)
    parent[layout.below[layout.below >= 0]], side[layout.below[layout.below >= 0]] = np.nonzero(
        layout.below >= 0
    )
    is_reached, nodes = np.ones(len(owners), bool), np.flatnonzero(parent >= 0)
    at = nodes
    while len(at):
        above = parent[at]
        is_reached[nodes] &= (owners[above] != owners[nodes]) | (typical_side[above] == side[at])
        nodes, at = nodes[parent[above] >= 0], above[parent[above] >= 0]
    return is_reached


def _digits(layout: Layout, tree_of_page: Integers) -> tuple[Array, Floats]:
    """Each leaf's height above its tree's lowest, as a whole number of the smallest unit."""
    lowest = np.fmin.reduceat(layout.leaf_values, layout.first_page[:-1] * LEAVES_PER_PAGE)
    heights = np.nan_to_num(
        layout.leaf_values.reshape(-1, LEAVES_PER_PAGE) - lowest[tree_of_page, None]
    )
    passes = _passes(layout.leaf_values, 2.0 ** np.frexp(heights.max())[1])
    units = 2.0 ** np.frexp(heights.max())[1] / _PASS ** np.arange(passes, 0, -1)
    whole = np.minimum(np.rint(heights / units[0]).astype(np.uint64), int(_PASS) ** passes - 1)
    shifts = DIGIT_BITS * np.arange(passes * DIGITS_PER_PASS, dtype=np.uint64)
    digits = whole.ravel() >> shifts.reshape(passes, -1, 1)
    return (digits % (1 << DIGIT_BITS)).astype(np.uint8), units


def _passes(values: Floats, height: float) -> int:
    """How many passes it takes to keep these leaves as exact as the model's own sums are."""
    sizes = np.abs(values[np.abs(values) > 0])
    steps = np.abs(
        np.diff(values)
    )  # what an effect is made of, where leaves are all near one level
    usual = min((np.median(each) for each in (sizes, steps[steps > 0]) if len(each)), default=1.0)
    with np.errstate(over="ignore"):
        are_floats = np.array_equal(sizes, sizes.astype(np.float32))
    unit = usual * _FOR_FLOATS if are_floats else min(usual * _FOR_DOUBLES, _LARGEST_UNIT)
    return next(
        (count for count in range(_FEWEST_PASSES, _MOST_PASSES) if height / _PASS**count <= unit),
        _MOST_PASSES,
    )
