"""The tuned form of the what-if primitive, for trees and linear models."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from trustsql.udfs.general import start_session
from trustsql.udfs.graph.stages import Core, split_stages
from trustsql.udfs.graph.trees import Trees
from trustsql.udfs.inputs import Floats, Input
from trustsql.udfs.kernels.kernel import Kernel
from trustsql.udfs.kernels.linear import LinearKernel
from trustsql.udfs.model import Contrast, Model, every_feature
from trustsql.udfs.ranking import extremes, pick

# Links whose every step rises or falls strictly, whatever its constants.
_ORDER_KEEPING_STEPS = {"Add", "Sub", "Sigmoid", "Concat", "Identity", "Exp"}


class _Part(NamedTuple):
    """A core's kernels, and where its margins lie among all of them."""

    link_input: str
    outputs: slice
    kernels: list[Kernel]


class TunedModel(Model):
    """Computes the cores' margins in kernels, and runs only the link in onnxruntime.

    Raises `UnrecognisedError` for a graph of another shape.
    """

    def __init__(self, graph: bytes, inputs: Sequence[Input], typical: Floats) -> None:
        super().__init__(inputs, typical)
        stages = split_stages(graph, inputs)
        self._parts: list[_Part] = []
        self._width = 0
        for core in stages.cores:
            first = self._width
            self._width += core.body.width if isinstance(core.body, Trees) else core.body.shape[1]
            kernels = list(_kernels(core, inputs, typical))
            self._parts.append(_Part(core.output, slice(first, self._width), kernels))
        self.path = ", ".join(sorted({each.name for part in self._parts for each in part.kernels}))
        self._link = start_session(stages.link.SerializeToString())
        steps = {node.op_type for node in stages.link.graph.node}
        self._link_keeps_order = self._width == 1 and steps <= _ORDER_KEEPING_STEPS

    def predict(self, rows: Floats) -> Floats:
        return self._finish(self._margins(rows, None))

    def contrast(self, rows: Floats, top: int) -> Contrast:
        changes = np.zeros((self._width, *rows.shape))
        margins = self._margins(rows, changes)
        features = every_feature(rows)
        if self._link_keeps_order and 2 * top < rows.shape[1]:
            # The link keeps the order within each sign, though not between the signs.
            features = extremes(changes[0], top)
            changes = pick(changes[0], features)[None]
        changes += margins[:, :, None]
        at_typical = self._finish(changes.reshape(self._width, -1))
        return Contrast(self._finish(margins), features, at_typical.reshape(*features.shape, -1))

    def _margins(self, rows: Floats, changes: Floats | None) -> Floats:
        margins = np.zeros((self._width, len(rows)))
        for _, outputs, kernels in self._parts:
            for kernel in kernels:
                kernel.add(rows, margins[outputs], None if changes is None else changes[outputs])
        return margins

    def _finish(self, margins: Floats) -> Floats:
        feeds = {name: np.ascontiguousarray(margins[outputs].T) for name, outputs, _ in self._parts}
        return np.asarray(self._link.run(None, feeds)[0], dtype=np.float64)


def _kernels(core: Core, inputs: Sequence[Input], typical: Floats) -> Iterator[Kernel]:
    if not isinstance(core.body, Trees):
        yield LinearKernel(core.columns, core.body, inputs, typical)
        return
    # Imported here because numba is slow to load, and linear models do without it.
    from trustsql.udfs.kernels import bitmask, forks

    trees, shared = core.body, (core.columns, inputs, typical)
    leaf_counts, outputs = trees.leaf_counts_and_outputs()
    walked = leaf_counts > bitmask.MAX_LEAVES
    for output in np.unique(outputs[~walked]):
        small = np.flatnonzero(~walked & (outputs == output))
        for group in np.array_split(small, -(-len(small) // bitmask.MAX_TREES)):
            try:
                yield bitmask.BitmaskKernel(trees, trees.roots[group], output, *shared)
            except bitmask.TooManyBinsError:
                walked[group] = True
    if walked.any():
        yield forks.ForksKernel(trees, trees.roots[walked], outputs[walked], *shared)
