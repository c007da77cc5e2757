"""Turns a stored graph into a running model, once per process."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from threading import Lock

import numpy as np

from trustsql.coded_rows import Floats, Input
from trustsql.udfs.general import GeneralModel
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


def load(stored: StoredModel, *, tuned: bool) -> Model:
    """The tuned or the general model, verified against its stored check rows and outputs."""
    key = (stored.graph_hash, stored.inputs, stored.typical.tobytes(), tuned)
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
    model = form(stored.read_graph(), stored.inputs, stored.typical)
    gap = np.abs(model.predict(stored.check_rows) - stored.check_outputs).max()
    if not gap <= stored.tolerance:
        raise ChangedAnswersError(f"its answers for its check rows have moved by {gap:.3g}")
    return model
