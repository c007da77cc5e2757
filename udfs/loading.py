"""Turns a stored graph into a running model, once per process."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from threading import Lock

import numpy as np

from trustsql.coded_rows import Floats, Input
from trustsql.udfs.general import GeneralLink, GeneralModel
from trustsql.udfs.model import Model

_MODELS_KEPT = 16
_loaded: OrderedDict[Hashable, Model] = OrderedDict()
_loading = Lock()


class ChangedAnswersError(Exception):
    """The model no longer gives the answers that it gave when it was stored."""


@dataclass(frozen=True)
class StoredModel:
    """All that a worker needs to run a model."""

    graph_hash: str
    read_graph: Callable[[], bytes]
    inputs: tuple[Input, ...]
    typical: Floats
    check_rows: Floats
    check_outputs: Floats
    tolerance: float
    has_kernels: bool  # whether the graph can be split into preprocessing, cores and a link


def load(stored: StoredModel, *, tuned: bool) -> Model:
    """The model, verified against its stored check rows. Only `tuned` may load numba."""
    tuned = tuned and stored.has_kernels
    key = (stored.graph_hash, stored.inputs, stored.typical.tobytes(), stored.has_kernels, tuned)
    with _loading:
        model = _loaded.pop(key, None) or _start(stored, tuned=tuned)
        _loaded[key] = model
        if len(_loaded) > _MODELS_KEPT:
            _loaded.popitem(last=False)
    return model


def _start(stored: StoredModel, *, tuned: bool) -> Model:
    form: Callable[[bytes, tuple[Input, ...], Floats], Model] = GeneralModel
    if tuned:
        from trustsql.udfs.tuned import TunedModel  # slow to import

        form = TunedModel
    elif stored.has_kernels:
        form = without_numba
    model = form(stored.read_graph(), stored.inputs, stored.typical)
    gap = np.abs(model.predict(stored.check_rows) - stored.check_outputs).max()
    if not gap <= stored.tolerance:
        raise ChangedAnswersError(f"its answers for its check rows have moved by {gap:.3g}")
    return model


def without_numba(graph: bytes, inputs: Sequence[Input], typical: Floats) -> Model:
    """A small job's form of a graph that has kernels. onnxruntime is slow only with trees."""
    from trustsql.udfs.graph.stages import split_stages  # these are slow to import
    from trustsql.udfs.graph.trees import Trees

    stages = split_stages(graph, inputs)
    if not all(isinstance(core.body, Trees) for core in stages.cores):
        return GeneralModel(graph, inputs, typical)
    from trustsql.udfs.plain import PlainModel

    link = GeneralLink(stages.link, [core.width for core in stages.cores])
    return PlainModel(stages.cores, link, inputs, typical)
