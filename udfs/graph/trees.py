"""Tree ensembles as flat arrays, in one normal form."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trustsql.coded_rows import Floats, Integers
from trustsql.udfs.graph.nodes import UnrecognisedError, attributes
from trustsql.udfs.graph.protos import NodeProto

BRANCH_LEQ, BRANCH_MEMBER = 0, 6
BIN_NUMBER = "trust_bin_number"  # starts the name of a tree that only searches sorted edges
_SUM = 1


@dataclass(frozen=True)
class Trees:
    """Trees whose leaves are summed into outputs; each tree feeds one output.

    A value goes left if it is at most the node's threshold or, where the node has a set, in it.
    """

    column: Integers
    threshold: Floats
    missing_left: NDArray[np.bool_]
    set_bounds: Integers  # node n's set is members[set_bounds[n] : set_bounds[n + 1]]
    members: Floats
    children: Integers  # [node, side]: a node, or ~leaf
    leaf_value: Floats
    leaf_output: Integers
    roots: Integers
    width: int

    def levels(self, roots: Integers) -> Iterator[tuple[Integers, Integers]]:
        """The nodes under these roots, a depth at a time, each with the position of its root."""
        nodes, trees, visited = roots, np.arange(len(roots)), 0
        while len(nodes):
            visited += len(nodes)
            if visited > len(self.column):
                raise UnrecognisedError("its trees share nodes")
            yield nodes, trees
            below = self.children[nodes].ravel()
            nodes, trees = below[below >= 0], np.repeat(trees, 2)[below >= 0]

    def leaf_counts_and_outputs(self) -> tuple[Integers, Integers]:
        """For each tree, how many leaves it has and which output it feeds."""
        nodes, trees = map(np.concatenate, zip(*self.levels(self.roots), strict=True))
        below = self.children[nodes].ravel()
        tree_of_leaf, outputs = np.repeat(trees, 2)[below < 0], self.leaf_output[~below[below < 0]]
        tree_output = np.zeros(len(self.roots), np.int64)
        tree_output[tree_of_leaf] = outputs
        if (tree_output[tree_of_leaf] != outputs).any():
            raise UnrecognisedError("one of its trees feeds several outputs")
        return np.bincount(tree_of_leaf), tree_output

    def set_of(self, node: int) -> Floats:
        return self.members[self.set_bounds[node] : self.set_bounds[node + 1]]

    def have_sets(self, nodes: Integers) -> NDArray[np.bool_]:
        return self.set_bounds[nodes + 1] > self.set_bounds[nodes]

    def cuts(self, nodes: Integers) -> Floats:
        """Upper edges of the (low, high] ranges within which these nodes all decide alike."""
        sets = [self.set_of(node) for node in nodes[self.have_sets(nodes)]]
        members = np.unique(np.concatenate([np.empty(0), *sets]))
        edges = np.concatenate([self.threshold[nodes], members, np.nextafter(members, -np.inf)])
        return np.unique(edges[~np.isnan(edges)])

    def goes_left(self, nodes: Integers, values: Floats) -> NDArray[np.bool_]:
        """Where each of these nodes sends its values, which are [value, node]."""
        left = values <= self.threshold[nodes]
        for position in np.flatnonzero(self.have_sets(nodes)):
            left[:, position] = (values[:, [position]] == self.set_of(nodes[position])).any(axis=1)
        return np.where(np.isnan(values), self.missing_left[nodes], left)


def is_bin_number(node: NodeProto) -> bool:
    return node.name.startswith(BIN_NUMBER)


def read_trees(node: NodeProto) -> Trees:
    """Read a `TreeEnsemble` node."""
    options = attributes(node)
    modes = options["nodes_modes"]
    if not np.isin(modes, [BRANCH_LEQ, BRANCH_MEMBER]).all():
        raise UnrecognisedError("its trees use comparisons other than <= and set membership")
    if options.get("aggregate_function", _SUM) != _SUM or options.get("post_transform", 0):
        raise UnrecognisedError("its trees are not simply added up")
    listed = options.get("membership_values", np.empty(0)).astype(np.float64)
    set_sizes = np.zeros(len(modes), np.int64)
    set_sizes[modes == BRANCH_MEMBER] = np.diff(np.flatnonzero(np.isnan(listed)), prepend=-1) - 1
    children = [
        np.where(options[f"nodes_{side}leafs"], ~ids, ids)
        for side in ("true", "false")
        for ids in [options[f"nodes_{side}nodeids"]]
    ]
    return Trees(
        column=options["nodes_featureids"],
        # No value is at most NaN, which is right for an empty set too.
        threshold=np.where(modes == BRANCH_LEQ, options["nodes_splits"].astype(np.float64), np.nan),
        missing_left=options.get("nodes_missing_value_tracks_true", np.zeros(len(modes))) != 0,
        set_bounds=np.concatenate([[0], np.cumsum(set_sizes)]),
        members=listed[~np.isnan(listed)],
        children=np.stack(children, axis=1),
        leaf_value=options["leaf_weights"].astype(np.float64),
        leaf_output=options["leaf_targetids"],
        roots=options["tree_roots"],
        width=options["n_targets"],
    )
