"""Works out where rows go in each tree once a feature is at its typical value.

At a node of that feature, a row on the other side than the typical value moves to the leaf that it
reaches on the typical side. That is a fork. One tree's forks on one feature make a variant.
"""

from typing import NamedTuple

import numpy as np

from trustsql.coded_rows import Array, Integers
from trustsql.udfs.kernels.byte_layout import Layout
from trustsql.udfs.kernels.byte_vectors import LEAVES_PER_PAGE


class Forks(NamedTuple):
    """The forks of some trees, from the roots down."""

    node: Integers
    side: Integers  # the typical value's
    variant: Integers
    first_moved: Integers  # the leaves on the other side
    moved_count: Integers
    is_step: Array  # false for a fork to a lone leaf: the leaves that it moves get that one's value
    variant_tree: Integers
    variant_feature: Integers


class Lookups(NamedTuple):
    """Each page of a variant in which a leaf's value can change."""

    variant: Integers
    page: Integers
    leaves: Integers  # [lookup, place]: the leaf whose value counts there


def find_forks(layout: Layout, feature_of: Integers, typical_side: Integers) -> Forks:
    """For each node, `feature_of` has its feature and `typical_side` its typical value's side."""
    node = np.flatnonzero(_can_be_reached(layout, feature_of, typical_side))
    side = typical_side[node]
    pairs, variant = np.unique([layout.tree[node], feature_of[node]], axis=1, return_inverse=True)
    moved = layout.first_leaf[node, 1 - side], layout.leaf_count[node, 1 - side]
    return Forks(node, side, variant, *moved, layout.below[node, side] >= 0, *pairs)


def find_lookups(layout: Layout, forks: Forks) -> Lookups:
    # A step changes leaves on both sides of its node, and any other fork on one.
    fork, leaf = _ranges(
        np.where(forks.is_step, layout.first_leaf[forks.node, 0], forks.first_moved),
        np.where(forks.is_step, layout.leaf_count[forks.node].sum(axis=1), forks.moved_count),
    )
    first_page, page_count = layout.first_page[layout.tree[forks.node]], layout.first_page[-1]
    keys = forks.variant[fork] * page_count + first_page[fork] + leaf // LEAVES_PER_PAGE
    keys, lookup = np.unique(keys, return_inverse=True)
    variant, page = np.divmod(keys, page_count)
    leaves = page[:, None] * LEAVES_PER_PAGE + np.arange(LEAVES_PER_PAGE)
    lone_leaf = first_page * LEAVES_PER_PAGE + layout.first_leaf[forks.node, forks.side]
    is_lone = ~forks.is_step[fork]
    leaves[lookup[is_lone], leaf[is_lone] % LEAVES_PER_PAGE] = lone_leaf[fork[is_lone]]
    return Lookups(variant, page, leaves)


def _ranges(starts: Integers, counts: Integers) -> tuple[Integers, Integers]:
    """Every number of every range, and which range it is in."""
    which = np.repeat(np.arange(len(starts)), counts)
    return which, np.arange(len(which)) + (starts + counts - counts.cumsum())[which]


def _can_be_reached(layout: Layout, feature_of: Integers, typical_side: Integers) -> Array:
    """For each node, whether its own feature's typical value can get there."""
    parent, side = np.full((2, len(feature_of)), -1)
    parent[layout.below[layout.below >= 0]], side[layout.below[layout.below >= 0]] = np.nonzero(
        layout.below >= 0
    )
    is_reached, nodes = np.ones(len(feature_of), bool), np.flatnonzero(parent >= 0)
    at = nodes
    while len(at):
        above = parent[at]
        is_reached[nodes] &= (feature_of[above] != feature_of[nodes]) | (
            typical_side[above] == side[at]
        )
        nodes, at = nodes[parent[above] >= 0], above[parent[above] >= 0]
    return is_reached
