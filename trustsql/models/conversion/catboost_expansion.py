"""Rewrites trees that split on combinations of columns as trees that split on one at a time.

The tuned kernels and exact SHAP need each split to read one feature.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trustsql.coded_rows import Array, Integers
from trustsql.models.conversion.catboost_splits import Variable

Values = tuple[int, ...]
Domains = dict[Variable, Values]  # the values that can reach a node, if not all


class TooLargeError(Exception):
    """The trees would grow too much."""


@dataclass(frozen=True, eq=False)
class Test:
    """A split, as whether it passes for each combination of its variables' values."""

    variables: Sequence[Variable]
    passes: Array


@dataclass(frozen=True, eq=False)
class Node:
    """A row's leaf is the sum of `step` over the tests that it passes. None ends the tree.

    In a symmetric tree, both sides are the same node.
    """

    test: Test
    failed: "Node | None"
    passed: "Node | None"
    step: int
    combined: tuple[Variable, ...]  # those that combinations read, here or below


def node_of(test: Test, failed: Node | None, passed: Node | None, step: int) -> Node:
    below = [variable for each in (failed, passed) if each for variable in each.combined]
    own = test.variables if len(test.variables) > 1 else ()
    return Node(test, failed, passed, step, tuple(dict.fromkeys([*own, *below])))


class _Edge(NamedTuple):
    target: int  # a fork, or -1 for a leaf
    step: int
    leaves: int


class Expansion:
    """One tree's splits on single variables, as forks that share their equal subtrees.

    `question` numbers the test of whether a variable has one of some values.
    """

    def __init__(
        self, root: Node, question: Callable[[Variable, Values], int], most_leaves: int
    ) -> None:
        self._question, self._most_leaves = question, most_leaves
        self._forks: list[tuple[int, int, int, int, int]] = []
        self._built: dict[object, _Edge] = {}
        self._root = self._edge(root, {}, 0)
        self.leaves = self._root.leaves

    def _edge(self, node: Node | None, domains: Domains, step: int) -> _Edge:
        if node is None:
            return _Edge(-1, step, 1)
        key = (node, *map(domains.get, node.combined))
        if key not in self._built:
            self._built[key] = self._decide(node, domains)
        found = self._built[key]
        return found._replace(step=found.step + step)

    def _decide(self, node: Node, domains: Domains) -> _Edge:
        variables, passes = node.test.variables, node.test.passes
        values = []
        for axis, variable in enumerate(variables):
            if variable in node.combined and variable in domains:
                values.append(domains[variable])
                passes = passes.take(values[-1], axis)
            else:
                values.append(tuple(range(passes.shape[axis])))
        count = np.count_nonzero(passes)
        if count == passes.size:
            return self._edge(node.passed, domains, node.step)
        if count == 0:
            return self._edge(node.failed, domains, 0)
        # Halve the variable whose values fall into the fewest groups that the test treats alike.
        options = [(axis, _groups(passes, axis, own)) for axis, own in enumerate(values)]
        axis, groups = min((each for each in options if each[1][1:]), key=lambda each: len(each[1]))
        halves = groups[: len(groups) // 2], groups[len(groups) // 2 :]
        first, second = (tuple(sorted(at for own in half for at in own)) for half in halves)
        variable = variables[axis]
        if len(variables) == 1:
            low = self._edge(node.failed, domains | {variable: first}, 0)
            high = self._edge(node.passed, domains | {variable: second}, node.step)
        else:
            low, high = (self._edge(node, domains | {variable: own}, 0) for own in (first, second))
        if low.leaves + high.leaves > self._most_leaves:
            raise TooLargeError
        if variable.border is not None and second == (0,):
            low, high, second = high, low, first
        self._forks.append((self._question(variable, second), *low[:2], *high[:2]))
        return _Edge(len(self._forks) - 1, 0, low.leaves + high.leaves)

    def unfolded(self) -> tuple[Integers, Integers]:
        """Level by level, each node's question (-1 for a leaf), and each leaf's original one."""
        forks = np.array([*self._forks, (-1,) * 5])
        nodes, steps = np.array([self._root.target]), np.array([self._root.step])
        questions, leaves = [], []
        while len(nodes):
            questions.append(forks[nodes, 0])
            leaves.append(steps)
            inner = forks[nodes[nodes >= 0]]
            nodes, steps = (
                inner[:, 1::2].ravel(),
                (steps[nodes >= 0, None] + inner[:, 2::2]).ravel(),
            )
        return np.concatenate(questions), np.concatenate(leaves)


def _groups(passes: Array, axis: int, values: Values) -> list[list[int]]:
    """One variable's values, in groups for which the test is the same, those that fail first."""
    slices = passes.swapaxes(0, axis).reshape(len(values), -1)
    groups: dict[bytes, list[int]] = {}
    for value, own in zip(values, slices, strict=True):
        groups.setdefault(own.tobytes(), []).append(value)
    return [groups[key] for key in sorted(groups, key=lambda key: key.count(1))]
