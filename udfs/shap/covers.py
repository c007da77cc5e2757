"""Lists trees' nodes for path-dependent SHAP, with the share of the background at each branch."""

from enum import IntEnum
from typing import Any

import numpy as np

from trustsql.coded_rows import Array, Floats, Integers
from trustsql.udfs.shap.branches import Branches
from trustsql.udfs.vectors import BLOCK, INDEX, Emitter, left_bits, native


class Step(IntEnum):
    """What is done at a node. The first three finish it, and count its children that are nodes."""

    TWO_LEAVES = 0  # which also enters it
    ONE_SUBTREE = 1
    TWO_SUBTREES = 2
    ENTER = 3


def _node_type(real: type) -> np.dtype[Any]:
    """A node's first child is its left one, unless only the right one is a subtree."""
    return np.dtype(
        [
            ("threshold", "f8"),
            ("share", real),  # of its first child
            ("cover", real),  # the product of the shares of earlier branches on the same feature
            ("own_share", real),  # of the branch that leads to it
            ("sign", real),  # 1 if that branch is its parent's first, or else -1
            ("first_value", real),
            ("second_value", real),
            ("line", "u4"),  # its column, plus the number of columns if missing values go left
            ("set_start", "u4"),
            ("set_stop", "u4"),
            ("feature", "u2"),
            ("level", "u2"),  # its depth, from 1
            ("passing", "u2"),  # of the last branch on its feature: 2 * level, plus 1 if second
            ("place", "u2"),  # on the stack, from 1
            ("parent_place", "u2"),
            ("is_swapped", "?"),
            ("missing_left", "?"),  # if it tests a set
        ],
        align=True,
    )


def list_nodes(trees: Branches, background: Floats, count: int, real: type) -> tuple[Array, Array]:
    """The nodes, and the steps through them, each as `node * len(Step) + step`.

    `background` is encoded, as [column, row], with `count` rows and then padding.
    """
    branches, sizes = trees.branches, trees.branches["size"].astype(np.int64)
    left = np.flatnonzero(branches["is_left"])
    right, splits = left + sizes[left], branches[left]
    is_swapped = (sizes[left] == 1) & (sizes[right] > 1)
    first, second = np.where(is_swapped, right, left), np.where(is_swapped, left, right)

    # Each of these is by branch, with one more at the end for the way into a root.
    shares = _shares(trees, left, right, background, count)
    covers, is_second = shares.copy(), np.zeros(len(shares), np.int64)
    is_second[second] = 1
    places, levels = np.ones(len(shares), np.int64), np.append(branches["depth"] + 1, 0)
    order = branches["depth"].argsort(kind="stable")
    for own in np.split(order, np.bincount(branches["depth"]).cumsum()[:-1]):
        covers[own] *= covers[branches["previous"][own]]
        places[own] = places[branches["parent"][own]] + 1 + is_second[own]

    nodes, parents, previous = (
        np.zeros(len(left), _node_type(real)),
        splits["parent"],
        splits["previous"],
    )
    for name in ("threshold", "set_start", "set_stop", "feature"):
        nodes[name] = splits[name]
    has_set = np.isnan(splits["threshold"])
    nodes["line"] = splits["column"] + len(background) * (splits["missing_left"] & ~has_set)
    nodes["missing_left"], nodes["is_swapped"] = splits["missing_left"] & has_set, is_swapped
    nodes["share"], nodes["cover"] = shares[first], covers[previous]
    nodes["own_share"], nodes["sign"] = shares[parents], 1 - 2 * is_second[parents]
    nodes["level"], nodes["passing"] = levels[left], 2 * levels[previous] + is_second[previous]
    nodes["place"] = places[parents]
    nodes["parent_place"] = places[parents] - 1 - is_second[parents]
    # Only the differences between a tree's leaves matter, and small numbers round less.
    lowest, highest = leaf_ranges(trees)
    values = branches["value"] - np.repeat((lowest + highest) / 2, np.diff(trees.bounds))
    nodes["first_value"] = np.where(sizes[first] == 1, values[first], 0)
    nodes["second_value"] = np.where(sizes[second] == 1, values[second], 0)

    # A node is finished after its last branch, and before the nodes above it that end there too.
    subtrees, numbers = (sizes[[left, right]] > 1).sum(axis=0), np.arange(len(left)) * len(Step)
    steps = np.append(numbers + subtrees, numbers[subtrees > 0] + Step.ENTER)
    times = np.append(2 * (right + sizes[right]) - 1, 2 * left[subtrees > 0])
    return nodes, steps[np.lexsort([-steps, times])].astype(np.uint32)


def leaf_ranges(trees: Branches) -> tuple[Floats, Floats]:
    """Each tree's lowest and highest leaf values."""
    values = np.where(trees.branches["size"] == 1, trees.branches["value"], np.nan)
    starts = trees.bounds[:-1]
    return np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)


def _shares(
    trees: Branches, left: Integers, right: Integers, background: Floats, count: int
) -> Floats:
    """Of a node's rows, the share that takes each branch; if it has none, of its leaves."""
    counts = count_rows(trees, background, count)
    both = np.array([left, right])
    weights = np.where(counts[both].any(axis=0), counts[both], trees.branches["size"][both] + 1)
    shares = np.ones(len(counts) + 1)
    shares[both] = weights / weights.sum(axis=0)
    return shares


def count_rows(trees: Branches, encoded: Floats, count: int) -> Integers:
    """How many of the rows take each branch."""
    counts, masks = np.zeros(len(trees.branches), np.int64), np.zeros(trees.levels + 1, np.uint64)
    rows, bounds = (encoded, encoded.shape[1], count), trees.bounds
    _count_rows(trees.branches, trees.members, bounds, len(bounds) - 1, *rows, masks, counts)
    return counts


@native
def _count_rows(
    emit: Emitter,
    branches: Any,
    members: Any,
    bounds: Any,
    trees: Any,
    encoded: Any,
    length: Any,
    count: Any,
    masks: Any,
    counts: Any,
) -> None:
    builder = emit.builder
    with emit.loop(0, trees) as tree, emit.loop(0, emit.blocks(count)) as block:
        first = emit.times(block, BLOCK)
        padding = builder.sub(emit.plus(first, BLOCK), count)
        padding = emit.call("llvm.smax.i64", INDEX, padding, INDEX(0))
        emit.set_item(masks, 0, builder.lshr(INDEX(-1), padding))
        own = emit.item(bounds, tree), emit.item(bounds, emit.plus(tree, 1))
        with emit.walk(*own) as (at, following):
            branch = emit.record(branches, at)
            left = left_bits(
                emit, emit.at(encoded, branch["column"], length), first, branch, members
            )
            side = builder.xor(left, emit.plus(branch["is_left"], -1))
            taking = builder.and_(emit.item(masks, branch["depth"]), side)
            emit.set_item(masks, emit.plus(branch["depth"], 1), taking)
            emit.set_item(counts, at, emit.plus(emit.item(counts, at), builder.ctpop(taking)))
            with builder.if_then(emit.compare(taking, "==", 0)):
                builder.store(emit.plus(at, branch["size"]), following)
