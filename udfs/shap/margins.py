"""A model's score in numpy alone, for a job too brief to repay compiling the tuned kernels."""

from collections.abc import Callable, Sequence

import numpy as np

from trustsql.coded_rows import Floats
from trustsql.udfs.graph.columns import encode_all
from trustsql.udfs.graph.stages import Core
from trustsql.udfs.graph.trees import Trees
from trustsql.udfs.model import Model

_PAIRS_PER_STEP = 1 << 15  # of a row and a tree


class PlainScore(Model):
    """`link` takes the cores' margins, as [margin, row], to the score."""

    path = "general"

    def __init__(
        self, model: Model, cores: Sequence[Core], link: Callable[[Floats], Floats]
    ) -> None:
        super().__init__(model.inputs, model.typical)
        self._cores, self._link = cores, link

    def predict(self, rows: Floats) -> Floats:
        return self._link(np.vstack([_margins(core, rows) for core in self._cores]))


def _margins(core: Core, rows: Floats) -> Floats:
    encoded, trees = encode_all(core.columns, rows), core.body
    if not isinstance(trees, Trees):
        return trees.T @ encoded
    # NaN sorts last, so every value has a place among the sets' distinct members.
    distinct, numbers = np.unique(np.append(trees.members, np.nan), return_inverse=True)
    owners = np.repeat(np.arange(len(trees.column)), np.diff(trees.set_bounds))
    has_set = np.diff(trees.set_bounds) > 0
    pairs = np.append(np.sort(owners * len(distinct) + numbers[:-1]), np.iinfo(np.int64).max)

    margins, step = np.zeros((trees.width, len(rows))), _PAIRS_PER_STEP // len(trees.roots) + 1
    for first in range(0, len(rows), step):
        own = np.arange(first, min(first + step, len(rows)))
        at, nodes = np.tile(own, len(trees.roots)), trees.roots.repeat(len(own))
        while len(nodes):
            values = encoded[trees.column[nodes], at]
            left = (values <= trees.threshold[nodes]) | np.isnan(values) & trees.missing_left[nodes]
            tested = np.flatnonzero(has_set[nodes])
            places = distinct.searchsorted(values[tested])
            asked = nodes[tested].astype(np.int64) * len(distinct) + places
            is_member = pairs[pairs.searchsorted(asked)] == asked
            left[tested] |= is_member & (distinct[places] == values[tested])
            nodes = trees.children[nodes, 1 - left]
            leaves, is_inner = ~nodes[nodes < 0], nodes >= 0
            np.add.at(margins, (trees.leaf_output[leaves], at[~is_inner]), trees.leaf_value[leaves])
            at, nodes = at[is_inner], nodes[is_inner]
    return margins
