"""Loads the model that gives one method's effects, and checks that they have not changed."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from threading import Lock
from weakref import WeakKeyDictionary

import numpy as np

from trustsql.coded_rows import Floats
from trustsql.udfs.averaged import AveragedModel
from trustsql.udfs.loading import ChangedAnswersError, StoredModel, load
from trustsql.udfs.model import Model, distinct_outputs
from trustsql.udfs.shap.model import Definition, ShapModel

SAMPLED_ROWS = 100  # of a background, for the methods whose cost grows with its size
_CHECK_ROWS = 8
_RELATIVE_TOLERANCE = 1e-5
_MODELS_KEPT = 4
_checked: WeakKeyDictionary[Model, bytes] = WeakKeyDictionary()
_checking = Lock()


class ChangedEffectsError(ChangedAnswersError):
    """The model's answers are as they were stored, but its reasons are not."""


@dataclass(frozen=True)
class Comparison:
    """The background rows that 'shap' or 'average' compares with."""

    method: str
    rows: Floats  # in random order
    definition: Definition | None  # of exact SHAP; None where it is known to be sampled
    check_effects: Floats | None = None  # what `effects_of_check_rows` gave when they were stored


def load_explainer(stored: StoredModel, comparison: Comparison | None, *, tuned: bool) -> Model:
    """The model whose `contrast` gives the comparison's effects or, with none, typical ones."""
    tuned = tuned and stored.has_kernels
    model = load(stored, tuned=tuned)
    if comparison is None:
        explainer = model
    elif comparison.method == "shap":
        explainer = shap_explainer(stored, model, comparison)
    else:
        explainer = _averaged(_Loaded(model, tuned, stored), comparison.rows.tobytes())
    if comparison is None and tuned:
        _replay(stored, model, None)
    elif comparison is not None and comparison.check_effects is not None:
        _replay(stored, explainer, comparison.check_effects)
    return explainer


def shap_explainer(stored: StoredModel, model: Model, comparison: Comparison) -> ShapModel:
    from trustsql.udfs.shap.loading import load_shap  # slow to import

    if comparison.definition is None:
        return load_shap(stored, model, comparison.rows[:SAMPLED_ROWS])
    return load_shap(stored, model, comparison.rows, comparison.definition)


def effects_of_check_rows(stored: StoredModel, explainer: Model) -> Floats:
    """Every feature's effect on a few of the model's synthetic check rows, as one flat array."""
    rows = stored.check_rows[:_CHECK_ROWS]
    return distinct_outputs(explainer.contrast(rows, rows.shape[1]).effects.T).ravel()


def _replay(stored: StoredModel, explainer: Model, expected: Floats | None) -> None:
    """Typical values can be changed, so a kernel's effects are compared with plain predictions."""
    key = b"" if expected is None else expected.tobytes()
    with _checking:
        if _checked.get(explainer) == key:
            return
        if expected is None:
            plain = Model.contrast(explainer, stored.check_rows[:_CHECK_ROWS], 0)
            expected = distinct_outputs(plain.effects.T).ravel()
        gaps = np.abs(effects_of_check_rows(stored, explainer) - expected)[np.isfinite(expected)]
        size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        if not (gap := gaps.max(initial=0)) <= 2 * stored.tolerance + _RELATIVE_TOLERANCE * size:
            raise ChangedEffectsError(f"its effects for its check rows have moved by {gap:.3g}")
        _checked[explainer] = key


@dataclass(frozen=True)
class _Loaded:
    """A cache key. `load` returns the same `model` object for the same graph and inputs."""

    model: Model
    tuned: bool
    stored: StoredModel = field(compare=False)


@lru_cache(_MODELS_KEPT)
def _averaged(loaded: _Loaded, background: bytes) -> Model:
    def with_typical(values: Floats) -> Model:
        return load(replace(loaded.stored, typical=values), tuned=True)

    rows = np.frombuffer(background).reshape(-1, len(loaded.model.inputs))
    return AveragedModel(loaded.model, rows, with_typical if loaded.tuned else None)
