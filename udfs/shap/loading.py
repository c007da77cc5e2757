"""Chooses the form of SHAP for a model, and builds it once per process and background."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from trustsql.coded_rows import Floats
from trustsql.udfs.graph.nodes import UnrecognisedError
from trustsql.udfs.loading import StoredModel
from trustsql.udfs.model import Model
from trustsql.udfs.shap.exact import ExactShap
from trustsql.udfs.shap.model import ShapModel
from trustsql.udfs.shap.sampled import SampledShap
from trustsql.udfs.shap.score import Score, find_score
from trustsql.udfs.tuned import TunedModel

_MODELS_KEPT = 4  # each may hold large tables


@dataclass(frozen=True)
class _Loaded:
    """A cache key. `load` returns the same `model` object for the same graph and inputs."""

    model: Model
    stored: StoredModel = field(compare=False)


def load_score(stored: StoredModel, model: Model) -> Score | None:
    """The model's additive score, such as its log-odds, if it has one."""
    return _score(_Loaded(model, stored))


def load_shap(stored: StoredModel, model: Model, background: Floats) -> ShapModel:
    return _shap(_Loaded(model, stored), background.tobytes())


@lru_cache(_MODELS_KEPT)
def _score(loaded: _Loaded) -> Score | None:
    model = loaded.model
    if isinstance(model, TunedModel):
        with suppress(UnrecognisedError):
            return find_score(loaded.stored.read_graph(), model)
    return None


@lru_cache(_MODELS_KEPT)
def _shap(loaded: _Loaded, background: bytes) -> ShapModel:
    rows = np.frombuffer(background).reshape(-1, len(loaded.model.inputs)).copy()
    if score := _score(loaded):
        with suppress(UnrecognisedError):
            return ExactShap(loaded.model, score, rows)
    return SampledShap(loaded.model, rows)
