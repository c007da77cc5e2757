"""The tuned form of the what-if primitive, for trees and linear models."""

from collections.abc import Iterator, Sequence

import numpy as np

from trustsql.udfs.graph.stages import Core, split_stages
from trustsql.udfs.graph.trees import Trees
from trustsql.udfs.inputs import Floats, Input
from trustsql.udfs.kernels import bitmask, forks
from trustsql.udfs.kernels.extremes import extremes
from trustsql.udfs.kernels.kernel import Kernel
from trustsql.udfs.kernels.linear import LinearKernel
from trustsql.udfs.link import OrderKeepingLink, read_link
from trustsql.udfs.model import Contrast, Model, every_feature


class TunedModel(Model):
    """Computes the cores' margins in kernels, then the link.

    Raises `UnrecognisedError` for a graph of another shape.
    """

    def __init__(self, graph: bytes, inputs: Sequence[Input], typical: Floats) -> None:
        super().__init__(inputs, typical)
        stages = split_stages(graph, inputs)
        self._kernels: list[tuple[Kernel, slice]] = []
        self._width = 0
        for core in stages.cores:
            own = slice(self._width, self._width + core.width)
            self._kernels += [(kernel, own) for kernel in _kernels(core, inputs, typical)]
            self._width = own.stop
        self._link = read_link(stages.link, [core.width for core in stages.cores])
        self.path = ", ".join(sorted({kernel.name for kernel, _ in self._kernels}))

    def predict(self, rows: Floats) -> Floats:
        return self._link(self._margins(rows, None))

    def contrast(self, rows: Floats, top: int) -> Contrast:
        changes = np.zeros((self._width, *rows.T.shape))
        margins = self._margins(rows, changes)
        if isinstance(self._link, OrderKeepingLink) and 2 * top < rows.shape[1]:
            # The link keeps the order within each sign, though not between the signs.
            moved, features = extremes(margins[0], changes[0], top)
            last = self._link.last_output(moved)
            return Contrast(self._link.outputs(last[-1]), features, (last[-1] - last[:-1])[None])
        outputs = self._link(margins)
        changes += margins[:, None, :]
        at_typical = self._link(changes.reshape(self._width, -1)).T.reshape(-1, *rows.T.shape)
        return Contrast(outputs, every_feature(rows), outputs.T[:, None, :] - at_typical)

    def _margins(self, rows: Floats, changes: Floats | None) -> Floats:
        margins = np.zeros((self._width, len(rows)))
        # One layout, so that each loop is compiled once. Arrow's buffers are read-only.
        rows = np.ascontiguousarray(rows, np.float64).view()
        rows.flags.writeable = False
        for kernel, own in self._kernels:
            kernel.add(rows, margins[own], None if changes is None else changes[own])
        return margins


def _kernels(core: Core, inputs: Sequence[Input], typical: Floats) -> Iterator[Kernel]:
    if not isinstance(core.body, Trees):
        yield LinearKernel(core.columns, core.body, inputs, typical)
        return
    trees, shared = core.body, (core.columns, inputs, typical)
    leaf_counts, outputs = trees.leaf_counts_and_outputs()
    walked = leaf_counts > bitmask.MAX_LEAVES
    for output in np.unique(outputs[~walked]):
        small = np.flatnonzero(~walked & (outputs == output))
        for group in np.array_split(small, -(-len(small) // bitmask.MAX_TREES)):
            try:
                yield bitmask.BitmaskKernel(trees, trees.roots[group], output, *shared)
            except bitmask.IrregularFeatureError:
                walked[group] = True
    if walked.any():
        yield forks.ForksKernel(trees, trees.roots[walked], outputs[walked], *shared)
