"""Numbers each tree's leaves from left to right, so that each subtree's leaves are a range."""

from typing import NamedTuple

import numpy as np

from trustsql.coded_rows import Floats, Integers
from trustsql.udfs.graph.trees import Trees
from trustsql.udfs.kernels.byte_vectors import LEAVES_PER_PAGE

MAX_LEAVES = 256
MAX_PAGES = 256  # as many bytes as 16 bits can add up


class Layout(NamedTuple):
    """The trees' nodes in breadth-first order, and the numbers of their leaves."""

    nodes: Integers
    tree: Integers
    below: Integers  # [node, side]: a position in `nodes`, or -1 for a leaf
    first_leaf: Integers  # [node, side]
    leaf_count: Integers  # [node, side]
    first_page: Integers  # of each tree, and one past the last
    leaf_values: Floats  # by page, then place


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
    return Layout(nodes, tree, below, first_leaf, leaf_count, first_page, leaf_values)


def page_counts(leaf_counts: Integers) -> Integers:
    return -(-leaf_counts // LEAVES_PER_PAGE)


def places_within(groups: Integers) -> Integers:
    """For each item, how many before it are in its group."""
    order, places = groups.argsort(kind="stable"), np.empty_like(groups)
    places[order] = np.arange(len(groups)) - groups[order].searchsorted(groups[order])
    return places
