"""Reads ONNX's older tree operators, which skl2onnx and onnxmltools write."""

from typing import Any

import numpy as np

from trustsql.coded_rows import Array, Integers
from trustsql.udfs.graph.nodes import UnrecognisedError
from trustsql.udfs.graph.trees import Trees

_SWAPPED = ["BRANCH_GT", "BRANCH_GTE", "BRANCH_NEQ"]  # the opposites of <=, < and =


def read_legacy_trees(options: dict[str, Any], width: int) -> Trees:
    """A tree whose leaves feed several outputs is repeated for each."""
    if options.get("aggregate_function", "SUM") != "SUM":
        raise UnrecognisedError("its trees are not simply added up")

    def floats(name: str) -> Array:
        return np.asarray(options.get(name, options.get(f"{name}_as_tensor")), np.float64)

    tree_ids, modes = options["nodes_treeids"], options["nodes_modes"].astype(str)
    keys = tree_ids << 32 | options["nodes_nodeids"]
    order = keys.argsort()

    def find(trees: Integers, nodes: Integers) -> Integers:
        at = keys.searchsorted(trees << 32 | nodes, sorter=order)
        return np.asarray(order[at.clip(max=len(keys) - 1)])

    is_leaf, is_swapped = modes == "LEAF", np.isin(modes, _SWAPPED)
    children = np.column_stack(
        [find(tree_ids, options[f"nodes_{side}nodeids"]) for side in ("true", "false")]
    )
    children[is_swapped] = children[is_swapped, ::-1]
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
    tracks_true = options.get("nodes_missing_value_tracks_true", np.zeros(len(keys))) != 0
    missing_left = (tracks_true | (modes == "BRANCH_NEQ")) != is_swapped
    values, has_set = floats("nodes_values"), np.isin(modes, ["BRANCH_EQ", "BRANCH_NEQ"])
    is_strict = np.isin(modes, ["BRANCH_LT", "BRANCH_GTE"])
    threshold = np.where(is_strict, np.nextafter(values, -np.inf), values)
    roots = np.unique(tree_ids, return_index=True)[1]
    is_split = ~is_leaf
    is_split[roots] = True  # a lone leaf is a split with itself on both sides
    sets = {node: [values[node]] for node in np.flatnonzero(has_set).tolist()}
    is_split[_join_chains(sets, children, options["nodes_featureids"], missing_left)] = False

    prefix = "class" if "class_ids" in options else "target"
    leaves = find(options[f"{prefix}_treeids"], options[f"{prefix}_nodeids"])
    outputs = options[f"{prefix}_ids"] * (width > 1)
    leaf_values = np.zeros((width, len(keys)))
    np.add.at(leaf_values, (outputs, leaves), floats(f"{prefix}_weights"))

    feeds = np.array([np.isin(tree_ids, tree_ids[leaves[outputs == at]]) for at in range(width)])
    split_ids, leaf_ids = (
        (feeds & kind).cumsum().reshape(feeds.shape) - 1 for kind in (is_split, is_leaf)
    )
    output_of, splits = np.nonzero(feeds & is_split)
    below = output_of[:, None], children[splits]
    members, sizes = [sets[node] for node in splits[has_set[splits]]], np.zeros_like(splits)
    sizes[has_set[splits]] = [len(own) for own in members]
    return Trees(
        column=options["nodes_featureids"][splits],
        threshold=np.where(has_set, np.nan, threshold)[splits],
        missing_left=missing_left[splits],
        set_bounds=np.append(0, sizes.cumsum()),
        members=np.array([member for own in members for member in own], np.float64),
        children=np.where(is_leaf[children[splits]], ~leaf_ids[below], split_ids[below]),
        leaf_value=leaf_values[feeds & is_leaf],
        leaf_output=np.nonzero(feeds & is_leaf)[0],
        roots=split_ids[:, roots][feeds[:, roots]],
        width=width,
    )


def _join_chains(
    sets: dict[int, list[float]], children: Integers, column: Integers, missing_left: Array
) -> list[int]:
    """Make one test of membership from each chain of tests for equality that share a branch.

    Returns the nodes that are no longer needed.
    """
    parents, joined = np.bincount(children.ravel()), []
    for node in list(sets):
        while node in sets and (following := int(children[node, 1])) in sets:
            is_alike = (
                column[following] == column[node] and children[following, 0] == children[node, 0]
            )
            if not is_alike or parents[following] > 1:
                break
            sets[node] += sets.pop(following)
            missing_left[node] |= missing_left[following]
            children[node, 1] = children[following, 1]
            joined.append(following)
    return joined
