"""Chooses the form of SHAP for a model, and builds it once per process and background."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from threading import Lock

import numpy as np

from trustsql.coded_rows import Floats
from trustsql.udfs.graph.nodes import UnrecognisedError
from trustsql.udfs.loading import StoredModel
from trustsql.udfs.model import Model
from trustsql.udfs.shap.exact import ExactShap, fastest_definition
from trustsql.udfs.shap.model import Definition, ShapModel
from trustsql.udfs.shap.sampled import SampledShap
from trustsql.udfs.shap.score import Score, find_score

_MODELS_KEPT = 4  # each may hold large tables
_building = Lock()


@dataclass(frozen=True)
class _Loaded:
    """A cache key. `load` returns the same `model` object for the same graph and inputs."""

    model: Model
    stored: StoredModel = field(compare=False)


def load_score(stored: StoredModel, model: Model) -> Score | None:
    """The model's additive score, such as its log-odds, if it has one."""
    return _score(_Loaded(model, stored))


def exact_definition(stored: StoredModel, model: Model) -> Definition | None:
    """The definition under which the model's SHAP values are exact and fast. None if sampled."""
    if score := load_score(stored, model):
        with suppress(UnrecognisedError):
            return fastest_definition(score, model.inputs)
    return None


def load_shap(
    stored: StoredModel,
    model: Model,
    background: Floats,
    definition: Definition = Definition.INTERVENTIONAL,
) -> ShapModel:
    """Exact values under this definition if the model allows, and otherwise sampled ones."""
    with _building:
        return _shap(_Loaded(model, stored), background.tobytes(), definition)


@lru_cache(_MODELS_KEPT)
def _score(loaded: _Loaded) -> Score | None:
    if loaded.stored.has_kernels:
        with suppress(UnrecognisedError):
            return find_score(loaded.stored.read_graph(), loaded.model)
    return None


@lru_cache(_MODELS_KEPT)
def _shap(loaded: _Loaded, background: bytes, definition: Definition) -> ShapModel:
    rows = np.frombuffer(background).reshape(-1, len(loaded.model.inputs)).copy()
    if score := _score(loaded):
        with suppress(UnrecognisedError):
            return ExactShap(loaded.model, score, rows, definition)
    return SampledShap(loaded.model, rows)
