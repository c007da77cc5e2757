"""Trees as CASE expressions, and how far each moves when a feature takes another value."""

from collections.abc import Callable, Sequence

import numpy as np

from trustsql.coded_rows import Input
from trustsql.engines.quoting import Sql
from trustsql.models.compilation.program import Program
from trustsql.models.compilation.splits import Conditions, read_splits, sides
from trustsql.udfs.graph.columns import Column, encode_values
from trustsql.udfs.graph.trees import Trees

Fixed = dict[int, bool]  # the nodes that test one feature, and whether its fixed value goes left


class Ensemble:
    """Trees, with what every dialect needs to know of them. A node below 0 is a leaf."""

    def __init__(self, trees: Trees, columns: Sequence[Column], inputs: Sequence[Input]) -> None:
        self._trees, self._columns = trees, columns
        self.splits = read_splits(trees, columns, inputs)
        self.children: list[list[int]] = trees.children.tolist()
        self.leaves: list[float] = trees.leaf_value.tolist()
        self.roots: list[int] = trees.roots.tolist()
        self.outputs: list[int] = trees.leaf_counts_and_outputs()[1].tolist()
        # At and below each node: how many splits there are, and a bit for each feature tested.
        self.sizes, self.features = [0] * len(self.splits), [0] * len(self.splits)
        for nodes, _ in reversed(list(trees.levels(trees.roots))):
            for node in nodes.tolist():
                self.sizes[node], self.features[node] = 1, 1 << self.splits[node].feature
                for child in self.children[node]:
                    if child >= 0:
                        self.sizes[node] += self.sizes[child]
                        self.features[node] |= self.features[child]

    def only_feature(self, root: int) -> int | None:
        bits = self.features[root]
        return bits.bit_length() - 1 if bits.bit_count() == 1 else None

    def tests(self, node: int, feature: int) -> bool:
        return node >= 0 and bool(self.features[node] >> feature & 1)

    def fixing(self, feature: int, value: float) -> Fixed:
        fixed: Fixed = {}
        for position, column in enumerate(self._columns):
            if column.feature == feature:
                nodes = np.flatnonzero(self._trees.column == position)
                lefts = sides(self._trees, nodes, encode_values([column], np.array([value]))[:, 0])
                fixed.update(zip(nodes.tolist(), lefts[:, 0].tolist(), strict=True))
        return fixed

    def past(self, node: int, fixed: Fixed) -> int:
        """The first node or leaf, from this one, that the fixed value does not decide."""
        while node in fixed:
            node = self.children[node][not fixed[node]]
        return node


class TreeWriter:
    def __init__(self, ensemble: Ensemble, program: Program, conditions: Conditions) -> None:
        self._ensemble, self._program, self._conditions = ensemble, program, conditions
        self._leaves = [program.dialect.value(each) for each in ensemble.leaves]

    def tree(self, node: int, fixed: Fixed | None = None) -> Sql:
        fixed = fixed or {}

        def ending(node: int) -> Sql | int:
            node = self._ensemble.past(node, fixed)
            return self._leaves[~node] if node < 0 else node

        return self._case(node, ending)

    def change(self, root: int, feature: int, fixed: Fixed) -> Sql:
        """The tree with the feature fixed, minus the tree.

        That is 0 until the row's path parts from the fixed value's, so only then are both walked.
        """
        ensemble, spell = self._ensemble, self._program.dialect
        zero = spell.value(0.0)

        def parted(node: int, child: int) -> Sql | None:
            if node not in fixed or child == ensemble.children[node][not fixed[node]]:
                return None
            return spell("subtract", self.tree(node, fixed), self.tree(child))

        return self._case(
            root, lambda node: node if ensemble.tests(node, feature) else zero, parted
        )

    def _case(
        self,
        node: int,
        ending: Callable[[int], Sql | int],
        parted: Callable[[int, int], Sql | None] = lambda node, child: None,
    ) -> Sql:
        """The smaller side of each split is nested, and the larger goes on in the same CASE.

        So however deep a tree is, its nesting is at most the logarithm of its leaves.
        """
        ensemble, branches, rest = self._ensemble, [], ending(node)
        while isinstance(rest, int):
            node, pair = rest, ensemble.children[rest]
            sizes = [0 if child < 0 else ensemble.sizes[child] for child in pair]
            is_left = sizes[0] <= sizes[1]
            nested, following = pair if is_left else pair[::-1]
            condition = self._conditions.goes(ensemble.splits[node], left=is_left)
            branches.append((condition, parted(node, nested) or self._case(nested, ending, parted)))
            rest = parted(node, following) or ending(following)
        return self._program.case(branches, rest)
