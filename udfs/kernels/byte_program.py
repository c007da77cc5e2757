"""Compiles trees into a program of byte operations, and tables of their leaves' digits.

A slot holds one byte for each row of a block: a constant, a byte to test, or a leaf's number.
Trees are run in small groups, called rounds, so that the slots stay in cache.
"""

from typing import NamedTuple

import numpy as np

from trustsql.coded_rows import Array, Floats, Integers
from trustsql.udfs.kernels.byte_digits import leaf_digits
from trustsql.udfs.kernels.byte_encoder import Tests
from trustsql.udfs.kernels.byte_forks import Forks, find_lookups
from trustsql.udfs.kernels.byte_layout import MAX_LEAVES, Layout, places_within
from trustsql.udfs.kernels.byte_steps import DIGITS_PER_PASS
from trustsql.udfs.kernels.byte_vectors import LEAVES_PER_PAGE, as_page, as_steps

FIRST_TEST = 2 * MAX_LEAVES  # the slots before it: each leaf's number, then one tree's nodes
_PAGES_PER_ROUND = 16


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


def write_program(layout: Layout, tests: Tests, forks: Forks) -> Program:
    tree, first_page = layout.tree, layout.first_page
    tree_count = len(first_page) - 1
    _, round_of_tree = np.unique(first_page[:-1] // _PAGES_PER_ROUND, return_inverse=True)

    # A node's slot gets the leaf that each row would reach from there, from the bottom up.
    node_slot = MAX_LEAVES + places_within(tree)
    free = FIRST_TEST + tests.byte.max() + 1
    root_slot = node_slot[:tree_count] = free + places_within(round_of_tree)
    side_slot = np.where(layout.below < 0, layout.first_leaf, node_slot[layout.below])
    steps, variant_slot = _fork_steps(forks, side_slot, root_slot, round_of_tree)
    step_tree = tree[forks.node[forks.is_step]]
    starts = (np.sort(each).searchsorted(np.arange(tree_count + 1)) for each in (tree, step_tree))

    tree_of_page = np.repeat(np.arange(tree_count), np.diff(first_page))
    round_of_page = round_of_tree[tree_of_page]
    page_leaf = places_within(tree_of_page) * LEAVES_PER_PAGE
    digit_slot = variant_slot.max() + 1 + DIGITS_PER_PASS * places_within(round_of_page)
    digits, units = leaf_digits(layout, tree_of_page)

    # A run is a round's lookups for one feature, whose sums stay in registers.
    lookups = find_lookups(layout, forks)
    features, feature = np.unique(forks.variant_feature[lookups.variant], return_inverse=True)
    run = round_of_page[lookups.page] * len(features) + feature
    variant, page, leaves = (each[run.argsort(kind="stable")] for each in lookups)
    runs, sizes = np.unique(run, return_counts=True)
    in_rounds = (round_of_tree, round_of_page, runs // len(features))
    return Program(
        branches=_branch_steps(layout, tests, node_slot, side_slot),
        forks=steps[step_tree.argsort(kind="stable")],
        trees=np.column_stack([*starts, np.append(root_slot, 0), first_page]),
        rounds=np.column_stack(
            [each.searchsorted(np.arange(round_of_tree[-1] + 2)) for each in in_rounds]
        ),
        pages=np.column_stack([root_slot[tree_of_page], page_leaf, digit_slot]),
        runs=np.column_stack([runs % len(features), sizes.cumsum() - sizes, sizes.cumsum()]),
        lookups=as_steps([variant_slot[variant], digit_slot[page]], page_leaf[page]),
        features=np.column_stack([features, np.bincount(feature)]),
        page_digits=_pages(digits, np.arange(digits.shape[2]).reshape(-1, LEAVES_PER_PAGE)),
        lookup_digits=_pages(digits, leaves),
        units=units,
        leaf_values=layout.leaf_values,
        slot_count=int(digit_slot.max()) + DIGITS_PER_PASS,
    )


def _branch_steps(layout: Layout, tests: Tests, node_slot: Integers, side_slot: Integers) -> Array:
    """The nodes' steps in post-order: children first, from left to right."""
    other = (layout.below[:, 1] < 0).astype(np.int64)  # the side that did not just run
    other_slot = side_slot[np.arange(len(other)), other]
    shift = np.where(other == tests.side, 128, 256) - tests.least
    first, count = layout.first_leaf[:, 0], layout.leaf_count.sum(axis=1)
    steps = as_steps([node_slot, FIRST_TEST + tests.byte, other_slot], tests.mask, shift, first)
    return steps[np.lexsort([count, first + count, layout.tree])]


def _fork_steps(
    forks: Forks, side_slot: Integers, root_slot: Integers, round_of_tree: Integers
) -> tuple[Array, Integers]:
    """The steps, and the slot for each variant's leaves. One with no step shares its tree's."""
    stepping = np.flatnonzero(forks.is_step)
    variant, count = forks.variant[stepping], forks.moved_count[stepping]
    stepped, opening = np.unique(variant, return_index=True)
    own_tree, slot = forks.variant_tree[stepped], root_slot[forks.variant_tree]
    slot[stepped] = root_slot.max() + 1 + places_within(round_of_tree[own_tree])
    before = slot[variant]
    before[opening] = root_slot[own_tree]
    typical = side_slot[forks.node[stepping], forks.side[stepping]]
    # Shifted to the top of the signed bytes, a range takes one comparison.
    shift = 128 - count - forks.first_moved[stepping]
    return as_steps([slot[variant], before, typical], shift, 127 - count), slot


def _pages(digits: Array, leaves: Integers) -> Array:
    return np.ascontiguousarray(as_page(digits[:, :, leaves]).swapaxes(1, 2))
