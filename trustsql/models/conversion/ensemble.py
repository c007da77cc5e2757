"""Writes trees as one `TreeEnsemble` node, which takes doubles, sets and missing values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
from onnx import numpy_helper

from trustsql.coded_rows import Array, Floats
from trustsql.models.conversion.builder import ML_DOMAIN, DryRun, GraphBuilder
from trustsql.models.conversion.fields import Field
from trustsql.udfs.graph.trees import BIN_NUMBER, BRANCH_LEQ, BRANCH_MEMBER

_BYTES_PER_NODE = 20  # the mean of a split's and a leaf's, in a large ensemble


@dataclass(frozen=True)
class Tree:
    """One tree, as arrays over all its nodes with the root first.

    A value goes left if it is at most the threshold or, for a node in `sets`, in its set.
    """

    is_leaf: Array
    left: Array
    right: Array
    column: Array
    threshold: Floats
    missing_left: Array
    value: Floats
    output: int = 0
    sets: Mapping[int, Array] = field(default_factory=dict)


def single_leaf(value: float, output: int) -> Tree:
    nothing = np.zeros(1, np.int64)
    return Tree(
        np.ones(1), nothing, nothing, nothing, np.zeros(1), nothing, np.array([value]), output
    )


def without_unused_levels(
    graph: GraphBuilder, columns: list[Field], trees: list[Tree]
) -> tuple[list[Field], list[Tree]]:
    """Drop the columns of a wide one-hot encoding that no tree reads, and renumber the rest."""
    is_kept = np.array([column.tensor not in graph.flags for column in columns])
    if is_kept.all():
        return columns, trees
    is_kept[0] = True  # a tree of one leaf is written as a split on column 0
    for tree in trees:
        is_kept[tree.column[np.flatnonzero(tree.is_leaf == 0)]] = True
    places = is_kept.cumsum() - 1
    renumbered = [replace(tree, column=places.take(tree.column, mode="clip")) for tree in trees]
    return list(compress(columns, is_kept)), renumbered


def add_ensemble(
    graph: GraphBuilder,
    matrix: str,
    trees: Sequence[Tree],
    width: int,
    dtype: type = np.float64,
    name: str | None = None,
) -> str:
    """The sums of the trees' leaves, as [rows, width]. The matrix and the sums have one dtype."""
    graph.reserve(_BYTES_PER_NODE * sum(len(tree.is_leaf) for tree in trees))
    if isinstance(graph, DryRun):
        return ""
    parts: list[dict[str, Array]] = []
    roots, members = [], []
    splits_before = leaves_before = 0
    for tree in trees:
        is_leaf = tree.is_leaf.astype(bool)
        # ONNX numbers splits and leaves apart. A lone leaf is a split with itself on both sides.
        ids = np.where(
            is_leaf, is_leaf.cumsum() + leaves_before, (~is_leaf).cumsum() + splits_before
        )
        splits = np.array([0]) if is_leaf[0] else np.flatnonzero(~is_leaf)
        left, right = (splits, splits) if is_leaf[0] else (tree.left[splits], tree.right[splits])
        parts.append(
            {
                "nodes_featureids": tree.column[splits].clip(0),
                "nodes_truenodeids": ids[left] - 1,
                "nodes_trueleafs": is_leaf[left],
                "nodes_falsenodeids": ids[right] - 1,
                "nodes_falseleafs": is_leaf[right],
                "nodes_missing_value_tracks_true": tree.missing_left[splits],
                "leaf_targetids": np.full(is_leaf.sum(), tree.output),
                "nodes_splits": tree.threshold[splits],
                "nodes_modes": np.where(
                    np.isin(splits, list(tree.sets)), BRANCH_MEMBER, BRANCH_LEQ
                ),
                "leaf_weights": tree.value[is_leaf],
            }
        )
        for _, own in sorted(tree.sets.items()):
            # onnxruntime needs a whole number as a member, and no category has this one.
            members.append(np.append(own if len(own) else -(2**24), np.nan))
        roots.append(splits_before)
        splits_before += len(splits)
        leaves_before += is_leaf.sum()

    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    tensors: dict[str, Array] = {
        "nodes_splits": joined.pop("nodes_splits").astype(dtype),
        "nodes_modes": joined.pop("nodes_modes").astype(np.uint8),
        "leaf_weights": joined.pop("leaf_weights").astype(dtype),
    }
    if members:
        tensors["membership_values"] = np.concatenate(members).astype(dtype)
    return graph.add(
        "TreeEnsemble",
        matrix,
        domain=ML_DOMAIN,
        name=name,
        n_targets=width,
        tree_roots=roots,
        **{name: numpy_helper.from_array(values) for name, values in tensors.items()},
        **{name: values.astype(np.int64).tolist() for name, values in joined.items()},
    )


def add_bin_number(graph: GraphBuilder, column: str, edges: Floats) -> str:
    """How many of these rising edges a value is above, as an integer. 0 for a missing value.

    ONNX has no binary search, so this is a balanced tree, under a name that the kernels know.
    """
    count = 1 << len(edges).bit_length()  # of leaves; the tree is laid out as a heap
    nodes = np.arange(1, 2 * count)
    depths = np.frexp(nodes)[1] - 1
    places = ((2 * (nodes - (1 << depths)) + 1) * count >> (depths + 1)) - 1
    padded = np.append(edges, np.inf)
    tree = Tree(
        is_leaf=nodes >= count,
        left=2 * nodes - 1,
        right=2 * nodes,
        column=np.zeros(len(nodes), np.int64),
        threshold=padded.take(places, mode="clip"),
        missing_left=np.ones(len(nodes), bool),
        value=(nodes - count).clip(0, len(edges)).astype(np.float64),
    )
    found = add_ensemble(graph, column, [tree], 1, name=graph.fresh_name(BIN_NUMBER))
    return graph.whole(found)
