"""Friedman's H: how much of two features' joint effect is not the sum of their own."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from trustsql.catalog.explanations import Explanation
from trustsql.coded_rows import Floats
from trustsql.models.explanations.context import ExplanationContext, finite
from trustsql.models.explanations.finding import NotMeasuredError
from trustsql.models.explanations.grids import grid_of, texts_of
from trustsql.models.prediction import stored_model
from trustsql.results import Row
from trustsql.udfs.model import Model

CANDIDATES = 8  # features, whose pairs are all measured
SURFACES = 5
_SURFACE_POINTS = 8
_FAST_ROWS, _SLOW_ROWS, _MOST_ROWS = 200, 80, 500  # the work grows with their square
_SCREENING_ROWS = 1_000
_ROUNDING = 1e-6  # of the output's spread


def interactions(context: ExplanationContext) -> Explanation:
    from trustsql.udfs.shap.loading import load_score  # slow to import

    names = [feature.name for feature in context.version.features]
    if len(names) < 2:
        raise NotMeasuredError("an interaction needs two features")
    size = min(context.rows or (_FAST_ROWS if context.is_fast else _SLOW_ROWS), _MOST_ROWS)
    rows = context.reference[:size]
    # In probability, features that only add up in log-odds would seem to interact.
    score = load_score(stored_model(context.version), context.model)
    model = score.model if score else context.model
    chosen = _candidates(context, model)
    pairs = list(combinations(chosen, 2))

    groups = [*((at,) for at in chosen), *pairs]
    found = context.map("Interactions", lambda group: _dependence(model, rows, group), groups)
    dependence = dict(zip(groups, found, strict=True))
    noise = _ROUNDING * _root_mean_square(_centred(model.predict(rows)))
    measured: dict[tuple[int, int], Row] = {}
    for one, other in pairs:
        joint = dependence[one, other]
        strength = _root_mean_square(joint - dependence[one,] - dependence[other,])
        is_real = strength > noise and _root_mean_square(joint) > noise
        measured[one, other] = {
            "feature": names[one],
            "other_feature": names[other],
            "h": strength / _root_mean_square(joint) if is_real else 0.0,
            "strength": strength if is_real else 0.0,
        }
    # Not by H, which is large for any two features that hardly matter.
    ranked = sorted(pairs, key=lambda pair: -measured[pair]["strength"])
    surfaces = context.map(
        "Two-way dependence", lambda pair: _surfaces(context, rows, pair), ranked[:SURFACES]
    )
    note = (
        f"Interactions were measured among the {CANDIDATES} features, of {len(names):,}, that"
        " interact most."
    )
    return Explanation(
        row_count=len(rows),
        units=score.units.value if score else context.units,
        notes=[note] if len(names) > CANDIDATES else [],
        interactions=[measured[pair] | {"strength_rank": at} for at, pair in enumerate(ranked, 1)],
        surfaces=[surface for own in surfaces for surface in own],
    )


def _candidates(context: ExplanationContext, model: Model) -> list[int]:
    """The features whose effect depends most on the others.

    Pairs of rows swap one feature's value. If its effect is additive, one row gains exactly what
    the other loses, so any imbalance is interaction.
    """
    rows = context.reference[:_SCREENING_ROWS]
    features = range(rows.shape[1])
    if len(features) <= CANDIDATES:
        return list(features)
    outputs = model.predict(rows)

    def imbalance(feature: int) -> float:
        moved = finite(model.replaced(rows, feature, rows[::-1, feature])) - outputs
        return _root_mean_square(moved + moved[::-1])

    sizes = np.array(context.map("Screening", imbalance, features))
    return sorted((-sizes).argsort(kind="stable")[:CANDIDATES].tolist())


def _dependence(model: Model, rows: Floats, group: Sequence[int]) -> Floats:
    """The centred partial dependence at each row's own values, as [row, output]."""
    distinct, places = np.unique(rows[:, group], axis=0, return_inverse=True)
    means = finite(model.varied(rows, list(group), distinct[:, None, :])).mean(axis=1)
    return _centred(means[places])


def _centred(outputs: Floats) -> Floats:
    return np.asarray(outputs - outputs.mean(axis=0))


def _root_mean_square(values: Floats) -> float:
    return float(np.sqrt(np.square(values).mean()))


def _surfaces(context: ExplanationContext, rows: Floats, pair: tuple[int, int]) -> list[Row]:
    one, other = features = [context.version.features[at] for at in pair]
    grid, other_grid = (
        grid_of(feature, context.reference[:, at], _SURFACE_POINTS, _SURFACE_POINTS)
        for feature, at in zip(features, pair, strict=True)
    )
    points = np.stack(np.meshgrid(grid, other_grid, indexing="ij"), axis=-1).reshape(-1, 1, 2)
    means = finite(context.model.varied(rows, list(pair), points)).mean(axis=1)
    return [
        {
            "feature": one.name,
            "other_feature": other.name,
            "label": label,
            "texts": texts_of(one, grid),
            "other_texts": texts_of(other, other_grid),
            "effects": means[:, output].reshape(len(grid), -1).tolist(),
        }
        for output, label in context.outputs.items()
    ]
