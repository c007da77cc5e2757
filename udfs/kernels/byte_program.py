"""Lays trees out as steps on bytes, and their leaves as digits to look up.

A slot holds one byte for each row of a block: a constant, a byte to test, or a leaf's number.
Trees go a round at a time, so that the slots stay in cache.
"""

from typing import NamedTuple

import numpy as np

from trustsql.udfs.graph.trees import Trees
from trustsql.udfs.inputs import Array, Floats, Integers
from trustsql.udfs.kernels.byte_sorter import Tests
from trustsql.udfs.kernels.byte_vectors import DIGIT_BITS, DIGITS_PER_PASS, LEAVES_PER_PAGE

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
    steps: Array  # see `choose`
    trees: Integers  # where its steps start, where its forks start and stop, its slot, its page
    rounds: Integers  # where its trees, pages and runs start; and one past the last
    pages: Integers  # its tree's slot, its first leaf, and the slot for its digits
    runs: Integers  # a feature's place in `features`, and where its lookups start and stop
    lookups: Array  # a slot of leaves, then the page's first leaf, number and slot for digits
    features: Integers  # a feature, and how many lookups it has
    digits: Array  # [pass, page, digit, place]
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
    branches = _steps(
        node_slot, FIRST_TEST + tests.byte, yes, no, tests.mask, tests.low, tests.high
    )

    # With a feature replaced, a row that is on the other side of one of its nodes than the typical
    # value moves to the leaf that it reaches on the typical side. These forks go from the top down.
    forks = np.flatnonzero(_can_be_reached(layout, owners, typical_side))
    pairs, opening, variant = np.unique(
        np.stack([tree[forks], owners[forks]]), axis=1, return_index=True, return_inverse=True
    )
    variant_slot = root_slot.max() + 1 + _places_within(round_of_tree[pairs[0]])
    before = variant_slot[variant]
    before[opening] = root_slot[pairs[0]]
    low = layout.first_leaf[forks, 1 - typical_side[forks]]
    high = low + layout.leaf_count[forks, 1 - typical_side[forks]] - 1
    typical = side_slot[forks, typical_side[forks]]
    moves = _steps(
        variant_slot[variant], before, typical, before, np.full_like(low, 255), low, high
    )

    step_tree = np.concatenate([tree, tree[forks]])
    order = np.lexsort([np.concatenate([-layout.depth - 1, layout.depth[forks]]), step_tree])
    starts = step_tree[order].searchsorted(np.arange(tree_count + 1))
    spans = [starts[:-1], starts[:-1] + np.bincount(tree), starts[1:]]

    # A variant is looked up in each page that its forks span.
    page_numbers = np.arange(MAX_LEAVES // LEAVES_PER_PAGE)
    last_leaf = layout.first_leaf[forks, 1] + layout.leaf_count[forks, 1] - 1
    fork, page = np.nonzero(
        (layout.first_leaf[forks, :1] // LEAVES_PER_PAGE <= page_numbers)
        & (page_numbers <= last_leaf[:, None] // LEAVES_PER_PAGE)
    )
    features, feature = np.unique(owners[forks[fork]], return_inverse=True)
    own_tree = tree[forks[fork]]
    of_round, feature, page, slot = np.unique(
        [
            round_of_tree[own_tree],
            feature,
            first_page[own_tree] + page,
            variant_slot[variant[fork]],
        ],
        axis=1,
    )
    (run_round, run_feature), run_starts = np.unique([of_round, feature], axis=1, return_index=True)
    page_leaf = _places_within(tree_of_page) * LEAVES_PER_PAGE
    round_of_page = round_of_tree[tree_of_page]
    digit_slot = variant_slot.max() + 1 + DIGITS_PER_PASS * _places_within(round_of_page)
    bounds = np.arange(round_of_tree[-1] + 2)
    digits, units = _digits(layout, tree_of_page)
    return Program(
        steps=np.concatenate([branches, moves])[order],
        trees=np.column_stack([*spans, root_slot, first_page[:-1]]),
        rounds=np.column_stack(
            [each.searchsorted(bounds) for each in (round_of_tree, round_of_page, run_round)]
        ),
        pages=np.column_stack([root_slot[tree_of_page], page_leaf, digit_slot]),
        runs=np.column_stack([run_feature, run_starts, [*run_starts[1:], len(page)]]),
        lookups=np.column_stack([slot, page_leaf[page], page, digit_slot[page]]).astype(np.uint16),
        features=np.column_stack([features, np.bincount(feature)]),
        digits=digits,
        units=units,
        leaf_values=layout.leaf_values,
        slot_count=int(digit_slot.max()) + DIGITS_PER_PASS,
    )


def _places_within(groups: Integers) -> Integers:
    """For each item, how many before it are in its group."""
    order, places = groups.argsort(kind="stable"), np.empty_like(groups)
    places[order] = np.arange(len(groups)) - groups[order].searchsorted(groups[order])
    return places


def _steps(
    target: Integers,
    tested: Integers,
    yes: Integers,
    no: Integers,
    mask: Integers,
    low: Integers,
    high: Integers,
) -> Array:
    """Shifted to the top of the signed bytes, a range takes one comparison."""
    shift, bound = (127 - high) % 256, (126 - (high - low)) % 256
    return np.column_stack([target, tested, yes, no, mask, shift, bound]).astype(np.uint16)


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
    digits = whole[None, :, None, :] >> shifts.reshape(passes, 1, -1, 1)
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
