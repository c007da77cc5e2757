"""Runs trees, linear models and one-layer networks in compiled kernels, not in onnxruntime."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from itertools import accumulate

import numpy as np

from trustsql.coded_rows import Floats, Input
from trustsql.udfs.compiling import read_only
from trustsql.udfs.graph.networks import read_hidden_layer
from trustsql.udfs.graph.protos import ModelProto
from trustsql.udfs.graph.stages import Core, Stages, split_stages
from trustsql.udfs.graph.trees import Trees
from trustsql.udfs.kernels import byte_layout, forks, hidden_layer
from trustsql.udfs.kernels.byte_encoder import IrregularFeatureError
from trustsql.udfs.kernels.byte_trees import ByteTreesKernel
from trustsql.udfs.kernels.extremes import extremes
from trustsql.udfs.kernels.kernel import Kernel
from trustsql.udfs.kernels.linear import LinearKernel, Terms
from trustsql.udfs.link import ChainLink, read_link
from trustsql.udfs.model import Contrast, Model, every_feature

_CELLS_PER_STEP = 1 << 18  # bounds the margins that are held at once, where there are many
_ROWS_PER_LINK = 1 << 13


class TunedModel(Model):
    """Computes the margins (raw scores) in kernels, then applies the link function.

    Raises `UnrecognisedError` for a graph of another shape.
    """

    def __init__(self, graph: bytes, inputs: Sequence[Input], typical: Floats) -> None:
        super().__init__(inputs, typical)
        self._kernels, link, widths = _plan(split_stages(graph, inputs), inputs, typical)
        self._width = sum(widths)
        self._link: Callable[[Floats], Floats] = read_link(link, widths)
        self.path = ", ".join(sorted({kernel.name for kernel, _ in self._kernels}))

    def predict(self, rows: Floats) -> Floats:
        parts = [self._link(self._margins(part, None)) for part in self._in_steps(rows, 1)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def contrast(self, rows: Floats, top: int) -> Contrast:
        parts = [self._contrast(part, top) for part in self._in_steps(rows, rows.shape[1])]
        if len(parts) == 1:
            return parts[0]
        outputs, features, effects = zip(*parts, strict=True)
        return Contrast(np.concatenate(outputs), np.hstack(features), np.dstack(effects))

    def _in_steps(self, rows: Floats, variants: int) -> list[Floats]:
        if self._width == 1:
            return [rows]
        step = max(_CELLS_PER_STEP // (self._width * variants), 16)
        return [rows[start : start + step] for start in range(0, len(rows) or 1, step)]

    def _contrast(self, rows: Floats, top: int) -> Contrast:
        changes = np.zeros((self._width, *rows.T.shape))
        margins, link = self._margins(rows, changes), self._link
        if isinstance(link, ChainLink):
            if link.keeps_order and 2 * top < rows.shape[1]:
                # The link keeps the order within each sign, though not between the signs.
                moved, features = extremes(margins[0], changes[0], top)
            else:
                moved, features = np.vstack([changes[0] + margins, margins]), every_feature(rows)
            outputs, effects = link.contrast(moved)
            return Contrast(outputs, features, effects)
        outputs, is_moved = link(margins), changes.any(axis=0)
        of_row, effects = np.nonzero(is_moved)[1], np.zeros((outputs.shape[1], *rows.T.shape))
        if len(of_row):
            at_typical = link(changes[:, is_moved] + margins[:, of_row])
            effects[:, is_moved] = (outputs[of_row] - at_typical).T
        return Contrast(outputs, every_feature(rows), effects)

    def varied(self, rows: Floats, features: Sequence[int], values: Floats) -> Floats:
        kernels = [(k, own) for k, own in self._kernels if isinstance(k, ByteTreesKernel)]
        if len(kernels) < len(self._kernels):
            return super().varied(rows, features, values)
        margins = np.zeros((self._width, len(values), len(rows)))
        for kernel, own in kernels:
            kernel.add_trials(read_only(rows.T), features, values, margins[own])
        flat = margins.reshape(self._width, -1)
        parts = np.split(flat, range(_ROWS_PER_LINK, flat.shape[1], _ROWS_PER_LINK), axis=1)
        return np.concatenate(list(map(self._link, parts))).reshape(*margins.shape[1:], -1)

    def with_link(self, link: Callable[[Floats], Floats]) -> "TunedModel":
        changed = copy(self)
        changed._link = link
        return changed

    def _margins(self, rows: Floats, changes: Floats | None) -> Floats:
        margins = np.zeros((self._width, len(rows)))
        batch = read_only(rows.T)
        for kernel, own in self._kernels:
            kernel.add(batch, margins[own], None if changes is None else changes[own])
        return margins


def _plan(
    stages: Stages, inputs: Sequence[Input], typical: Floats
) -> tuple[list[tuple[Kernel, slice]], ModelProto, list[int]]:
    """The kernels with the margins that each adds into, the link, and the widths of its inputs."""
    layer, first = read_hidden_layer(stages), stages.cores[0]
    if layer and layer.weights.shape[1] <= hidden_layer.MAX_OUTPUTS:
        terms = Terms(first.columns, np.asarray(first.body), inputs, typical)
        if not terms.curved:
            kernel = hidden_layer.HiddenLayerKernel(terms, layer.bias, layer.weights)
            return [(kernel, slice(None))], layer.link, [layer.weights.shape[1]]
    widths = [core.width for core in stages.cores]
    kernels = [
        (each, slice(end - core.width, end))
        for core, end in zip(stages.cores, accumulate(widths), strict=True)
        for each in _kernels(core, inputs, typical)
    ]
    return kernels, stages.link, widths


def _kernels(core: Core, inputs: Sequence[Input], typical: Floats) -> Iterator[Kernel]:
    if not isinstance(core.body, Trees):
        yield LinearKernel(Terms(core.columns, core.body, inputs, typical))
        return
    trees, shared = core.body, (core.columns, inputs, typical)
    leaf_counts, outputs = trees.leaf_counts_and_outputs()
    walked = leaf_counts > byte_layout.MAX_LEAVES
    for output in np.unique(outputs[~walked]):
        small = np.flatnonzero(~walked & (outputs == output))
        most = byte_layout.MAX_PAGES // byte_layout.page_counts(leaf_counts[small]).max()
        for group in np.array_split(small, -(-len(small) // most)):
            try:
                yield ByteTreesKernel(trees, trees.roots[group], output, *shared)
            except IrregularFeatureError:
                walked[group] = True
    if walked.any():
        yield forks.ForksKernel(trees, trees.roots[walked], outputs[walked], *shared)
